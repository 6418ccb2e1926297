//! A session's commits for clients: their appends, and the renewal of read leases.

use super::{SessionParts, WorkerSession, note_followers};
use crate::runtime::Activity;
use crate::runtime::append::batcher::AppendBatcher;
use crate::runtime::worker::commit::Commit;
use crate::runtime::worker::pacing::Pacing;
use crate::task::{Failure, RoundInput, Stage, Task};

impl WorkerSession {
    pub(super) fn may_append(&self) -> bool {
        let is_input_open = self.schedule.stage() != Stage::Closed && !self.tasks.values().any(Task::has_deferred);
        is_input_open || (self.can_defer_appends && self.tasks.values().all(Task::can_defer_more))
    }

    /// Begins a commit at once if a client is waiting for one. Otherwise gives how soon that may change.
    pub(super) fn serve_clients(&mut self, pacing: &Pacing) -> Result<Activity, Failure> {
        // Tasks that have just been started are not in the round yet.
        if self.observer.has_new_tasks(&self.tasks) {
            return Ok(Activity::Busy);
        }
        let gathered = if self.may_append() {
            self.batcher.gather(&self.parts.replicas, &*self.parts.clock, &self.tasks)
        } else {
            AppendBatcher::commit_requests(&self.parts.replicas, &self.tasks)
        };
        let appends = match gathered {
            Ok(appends) => appends,
            Err(pause) => return Ok(Activity::Idle(pause)),
        };
        let now = self.parts.clock.uptime();
        let defers = self.can_defer_appends
            && (self.schedule.puts_appends_off(now) || self.tasks.values().any(Task::has_deferred));
        let round_input = if defers && !self.schedule.is_due(now) { RoundInput::None } else { self.round_input(false) };
        let mut commit = Commit::new(&*self.parts.clock, round_input);
        let is_suspect = appends.values().flatten().any(|(append, _)| append.is_suspect);
        self.observer.observe(&mut self.tasks, round_input, !is_suspect)?;
        if appends.values().all(Vec::is_empty) {
            self.observer.rest_if_idle(&mut self.tasks);
        }
        note_followers(&self.parts.replicas, &mut self.tasks);
        if defers {
            commit.flushed = Some(self.flush(round_input, pacing)?);
        }
        let SessionParts { plan, clock, replicas, topics, .. } = &self.parts;
        let commit = self.commit.insert(commit);
        let producer = &mut *self.connection.producer.client;
        match commit.appends.process(&**clock, replicas, &mut self.tasks, producer, &mut self.batcher, appends) {
            Ok(()) => Ok(Activity::Busy),
            Err(failure) => Err(commit.appends.isolate(plan, topics, replicas, failure)),
        }
    }

    pub(super) fn answer_clients(&mut self) {
        let SessionParts { clock, replicas, observers, .. } = &self.parts;
        self.unanswered.answer(&mut self.batcher, &**clock, replicas, &self.tasks, &observers.metrics);
    }
}
