//! The recent changes of the views that are followed, from which a follower resumes.
//!
//! While a view has a follower, and for the topic's retention after that, each commit writes the view's changes to the
//! history topic. They get a *position*: the time in milliseconds, or more if that would not rise. It is the records'
//! timestamp too, so Kafka can find it. Each commit's records also name the position before, so a gap is noticed.

mod record;
mod recorder;

pub use self::record::{HistoryKey, history_name};
pub(super) use self::recorder::HistoryRecorder;
