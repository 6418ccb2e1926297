//! This instance's copies of the tasks, and the reads and followers that use them.

pub mod follower_queue;
pub mod followers;
pub mod lease;
pub mod pins;
pub mod replica;
pub mod replicas;
