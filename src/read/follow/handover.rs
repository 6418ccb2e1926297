//! Takes a subscription over into its instance's next epoch.

use std::sync::Arc;

use super::difference::Difference;
use super::message::Message;
use super::subscription::{Subscription, Work};
use crate::read::{QueryError, Scope};
use crate::runtime::{FollowerQueue, Instance, TableNews};

fn ended(reason: &str) -> QueryError {
    QueryError::Invalid(format!("{reason}; subscribe again"))
}

impl Subscription {
    /// The instance to go on in, if there is one, and the client is between two frames.
    pub fn successor(&self) -> Result<Option<Arc<Instance>>, QueryError> {
        let Some(successor) = self.instance.epochs.successor.get().filter(|_| self.work.is_empty()) else {
            return Ok(None);
        };
        self.confirm()?;
        successor.upgrade().map(Some).ok_or_else(|| QueryError::unavailable("the topology has changed"))
    }

    /// A table's client gets the difference between what it has and what the view has now.
    pub fn hand_over(&self, successor: &Arc<Instance>) -> Result<Self, QueryError> {
        let plan = &self.instance.plan;
        let relation = plan.continuation(self.relation, &successor.plan);
        let relation = relation.ok_or_else(|| {
            ended("the view has been removed, or has other columns, another key or a rebuilt journal now")
        })?;
        if successor.plan.lineage.topic_suffix != plan.lineage.topic_suffix {
            return Err(ended("the state has moved to more tasks"));
        }
        let scope = Scope { tasks: self.tasks.keys().map(|&task| (task, 0)).collect(), ..Scope::default() };
        if self.view().table.is_none() {
            // Asked first, since attaching would make it so.
            let is_told = |&task: &u32| successor.replicas[task as usize].followers.lock().has(relation, &self.queue);
            if !self.tasks.keys().all(is_told) {
                return Err(ended(
                    "the stream is being built again, or its topology changed as the subscription began",
                ));
            }
            let next = Self::attach(successor, &self.follow, &scope, self.queue.clone())?;
            let has_missed = |&task: &u32| {
                let [old, new] = [&self.instance, successor].map(|instance| instance.replicas[task as usize].status());
                new.owned_since != old.sequence
            };
            if self.tasks.keys().any(has_missed) {
                return Err(ended("another instance has had a task meanwhile"));
            }
            return Ok(next);
        }
        let queue = FollowerQueue::new(successor.settings.follower_budget(), self.follow.is_resumable);
        let mut next = Self::attach(successor, &self.follow, &scope, queue)?;
        let is_replaced = self.view().id != next.view().id;
        for ((&task, old), new) in self.tasks.iter().zip(next.tasks.values()) {
            let Some((before, pin)) = old.pin.clone().zip(new.pin.clone()) else { continue };
            let position = new.first_mark.map_or(0, |mark| mark.position);
            let state = next.state_of(task, position, Some(&pin));
            let difference = Difference::new(before, TableNews::of_any_keys(task, pin), next.range.clone());
            next.work.push_back(if is_replaced {
                // No history has the way from one table to the other.
                Work::Compare { task, to: 0, difference: difference.of_replaced(plan.clone(), self.relation) }
            } else {
                Work::Compare { task, to: position, difference }
            });
            next.work.push_back(Work::Say(Message::Reached(state)));
        }
        next.work.push_back(Work::Say(Message::FrameEnd));
        Ok(next)
    }
}
