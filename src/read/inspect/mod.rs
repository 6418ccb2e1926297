//! What an application says of itself: its views, their cost, its status and its dead letters.

pub mod catalog;
pub mod cost;
pub mod dead_letters;
pub mod details;
pub mod graph;
pub mod status;
pub mod usage;
