//! Subscriptions: a view's rows, and then its changes.
//!
//! Each instance that runs some of the tasks has a [`Subscription`], which gives [`Message`]s in *frames*. The first frame
//! brings the client to the states that the instances have agreed on: with all rows, or with what the history says that it
//! has missed. Each later frame is one commit of a stream, or the states that a worker has shown at once. [`Steps`] puts the
//! frames of all instances in an order in which the client's copy keeps coming to a consistent state.

mod catch_up;
mod cursor;
mod difference;
mod edits;
mod handover;
mod history;
mod listing;
mod merge;
mod message;
mod request;
mod steps;
mod subscription;

pub use self::catch_up::CatchUp;
pub use self::cursor::FollowCursor;
pub use self::edits::{EditKind, Edits};
pub use self::message::{Message, decode_messages, encode_message};
pub use self::request::{Follow, Start};
pub use self::steps::Steps;
pub use self::subscription::Subscription;
