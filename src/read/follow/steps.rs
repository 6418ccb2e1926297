//! Orders the frames of a subscription's parts into *steps*, after each of which the client's copy is consistent.
//!
//! It is when no frame is half given, and all tasks are at one round. So a part that has come to the latest round is not
//! listened to again until the others have too.

use std::collections::BTreeMap;

use super::message::{Message, TaskState};

pub struct Steps {
    /// By part.
    is_in_frame: Vec<bool>,
    /// By task, with its part.
    tasks: BTreeMap<u32, (usize, TaskState)>,
}

impl Steps {
    pub fn new(parts: usize) -> Self {
        Self { is_in_frame: vec![true; parts], tasks: BTreeMap::new() }
    }

    fn states(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks.values().map(|(_, state)| state)
    }

    fn behind(&self) -> Vec<usize> {
        let latest = self.states().map(|state| state.round).max();
        let mut is_behind = self.is_in_frame.clone();
        for (part, state) in self.tasks.values() {
            is_behind[*part] |= Some(state.round) < latest;
        }
        (0..is_behind.len()).filter(|&part| is_behind[part]).collect()
    }

    /// The parts whose next message may be taken.
    pub fn awaited(&self) -> Vec<usize> {
        let behind = self.behind();
        if behind.is_empty() { (0..self.is_in_frame.len()).collect() } else { behind }
    }

    /// Says whether the message ends a step.
    pub fn note(&mut self, part: usize, message: &Message) -> bool {
        self.is_in_frame[part] = !matches!(message, Message::FrameEnd);
        if let Message::Reached(state) = message {
            self.tasks.insert(state.task, (part, *state));
        }
        !self.is_in_frame[part]
            && self.behind().is_empty()
            && self.states().fold(0u64, |sum, state| sum.wrapping_add(state.balance)) == 0
    }

    /// As of the last step.
    pub fn expired_until(&self) -> Option<i64> {
        self.states().map(|state| state.expired_until).min().flatten()
    }
}
