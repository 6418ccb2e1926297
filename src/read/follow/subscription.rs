//! One instance's part of a subscription. It has no thread: each call does a little work, and none waits.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::difference::Difference;
use super::edits::Editor;
use super::listing::Listing;
use super::message::{Message, TaskState};
use super::request::{Follow, Start};
use crate::plan::{Relation, RelationId};
use crate::read::stores::{HeldStore, Stores, cadence, confirm, reads_latest};
use crate::read::{QueryError, Read, Scope, Selection, compile_filter};
use crate::row::Chunk;
use crate::runtime::{Cadence, FollowerQueue, Instance, News, TableNews};
use crate::state::StateError;
use crate::task::{HistoryMark, Pin, history_name};

pub struct Subscription {
    pub(super) instance: Arc<Instance>,
    pub(super) follow: Follow,
    pub(super) relation: RelationId,
    pub(super) editor: Editor,
    /// The keys that the filter can match.
    pub(super) range: Range<Vec<u8>>,
    pub queue: Arc<FollowerQueue>,
    pub(super) tasks: BTreeMap<u32, FollowedTask>,
    /// The rest of the frame.
    pub(super) work: VecDeque<Work>,
    history_name: String,
}

pub(super) struct FollowedTask {
    invalidations: u64,
    /// For a table: what the client has, once the frame has ended.
    pub pin: Option<Arc<Pin>>,
    /// As it was when the subscription began.
    pub first_mark: Option<HistoryMark>,
}

/// `to` is the position that the edits lead to.
pub(super) enum Work {
    List { task: u32, to: i64, listing: Listing },
    Compare { task: u32, to: i64, difference: Difference },
    Edit { task: u32, to: i64, chunk: Chunk },
    Say(Message),
}

impl Subscription {
    /// The client is to be brought to the states in `scope`. What it has missed since its cursor is left to a `CatchUp`.
    pub fn begin(instance: &Arc<Instance>, follow: &Follow, scope: &Scope) -> Result<Self, QueryError> {
        let queue = FollowerQueue::new(instance.settings.follower_budget(), follow.is_resumable);
        let mut this = Self::attach(instance, follow, scope, queue)?;
        let unrecorded =
            Vec::from_iter(this.tasks.iter().filter(|(_, it)| it.first_mark.is_none()).map(|(&task, _)| task));
        if follow.needs_history && instance.history_settings().is_some() && !unrecorded.is_empty() {
            unrecorded.into_iter().for_each(|task| instance.request_history(task, this.relation));
            return Err(QueryError::Unrecorded);
        }
        for (&task, followed) in &this.tasks {
            let to = followed.first_mark.map_or(0, |mark| mark.position);
            let lacks_rows = match &follow.start {
                Start::Snapshot => true,
                Start::Now => false,
                Start::After(cursor) => cursor.of_task(task) == Default::default(),
            };
            if lacks_rows && followed.pin.is_some() {
                this.work.push_back(Work::List { task, to, listing: Listing { range: this.range.clone() } });
            }
            let state = this.state_of(task, to, followed.pin.as_deref());
            this.work.push_back(Work::Say(Message::Reached(state)));
        }
        this.work.push_back(Work::Say(Message::FrameEnd));
        Ok(this)
    }

    /// `queue` gets every change after the states in `scope`, for as long as [`Self::confirm`] holds.
    pub(super) fn attach(
        instance: &Arc<Instance>,
        follow: &Follow,
        scope: &Scope,
        queue: Arc<FollowerQueue>,
    ) -> Result<Self, QueryError> {
        let index = follow.locate(&instance.plan)?;
        let relation = &instance.plan.relations[index];
        let read = Read { view: follow.view.clone(), filter: follow.filter.clone(), ..Read::default() };
        let range = match relation.table {
            Some(_) => Selection::new(&instance.plan, &read)?.range,
            None => Range::default(),
        };
        let stores = Stores::find(instance, index, scope)?.into_held();
        let editor = Editor::new(relation, compile_filter(follow.filter.as_ref(), relation)?);
        instance.monitoring.metrics.followers.inc();
        let mut this = Self {
            instance: instance.clone(),
            follow: follow.clone(),
            relation: index,
            editor,
            range,
            queue,
            tasks: BTreeMap::new(),
            work: VecDeque::new(),
            history_name: history_name(relation),
        };
        this.register(stores);
        this.confirm()?;
        Ok(this)
    }

    fn register(&mut self, stores: Vec<HeldStore>) {
        let is_table = self.view().table.is_some();
        let cadence = cadence(&self.instance, self.relation);
        let mut missed = Vec::new();
        let _showing = self.instance.replicas.showing.read();
        for HeldStore { task, invalidations, pin } in stores {
            let replica = &self.instance.replicas[task as usize];
            let mut followers = replica.followers.lock();
            followers.add(self.relation, is_table.then_some(cadence), &self.queue);
            let pins = replica.pins.lock();
            let newest = pins.readable(cadence).next();
            if let Some(newest) = newest.filter(|it| is_table && it.checkpoint.sequence > pin.checkpoint.sequence) {
                missed.push(TableNews::of_any_keys(task, newest.clone()));
            }
            // A local table is shown under the followers' lock alone, so its next state could come first.
            if cadence == Cadence::Commit && !missed.is_empty() {
                self.queue.push(News::Tables(std::mem::take(&mut missed)));
            }
            let first_mark = if is_table { self.mark_of(&pin) } else { followers.mark(self.relation) };
            self.tasks.insert(task, FollowedTask { invalidations, pin: is_table.then_some(pin), first_mark });
        }
        if !missed.is_empty() {
            self.queue.push(News::Tables(missed));
        }
    }

    pub(super) fn view(&self) -> &Relation {
        &self.instance.plan.relations[self.relation]
    }

    fn mark_of(&self, pin: &Pin) -> Option<HistoryMark> {
        pin.checkpoint.histories.get(&self.history_name).copied()
    }

    pub(super) fn state_of(&self, task: u32, position: i64, pin: Option<&Pin>) -> TaskState {
        let mut state = TaskState { task, position, ..TaskState::default() };
        let plan = &self.instance.plan;
        let Some((pin, table)) = pin.zip(self.view().table.as_ref()) else { return state };
        let watermark = pin.checkpoint.time(&plan.nodes[table.stored_by]).at;
        state.expired_until = table.expiry(plan).zip(watermark).map(|(expiry, at)| at.saturating_sub(expiry.after));
        if !reads_latest(&self.instance, self.relation) {
            state.round = (plan.epoch, pin.checkpoint.round);
            state.balance = pin.balance;
        }
        state
    }

    /// Fails once a change could have been missed.
    pub fn confirm(&self) -> Result<(), QueryError> {
        self.tasks.iter().try_for_each(|(&task, followed)| confirm(&self.instance, task, followed.invalidations))
    }

    /// For a table: each task, and the commit whose state the client has once the frame has ended.
    #[cfg(test)]
    pub fn sequences(&self) -> impl Iterator<Item = (u32, u64)> {
        self.tasks.iter().filter_map(|(&task, followed)| Some((task, followed.pin.as_ref()?.checkpoint.sequence)))
    }

    pub fn resumes(&self) -> bool {
        matches!(self.follow.start, Start::After(_))
    }

    pub fn has_work(&self) -> bool {
        !self.work.is_empty() || !self.queue.is_empty()
    }

    /// The next messages, which may be none even if it has work. It reads the disk.
    pub fn advance(&mut self) -> Result<Vec<Message>, QueryError> {
        if self.work.is_empty() {
            self.begin_frame()?;
        }
        let mut messages = Vec::new();
        let mut has_done_enough = false;
        while let Some(work) = self.work.pop_front_if(|work| !has_done_enough || matches!(work, Work::Say(_))) {
            match work {
                Work::Say(message) => messages.push(message),
                Work::Edit { task, to, chunk } => {
                    let edits = self.editor.edits(&chunk).map_err(StateError::from)?;
                    has_done_enough = true;
                    messages.extend((edits.bytes() > 0).then_some(Message::Edits { task, to, edits }));
                }
                Work::List { .. } | Work::Compare { .. } => {
                    self.find_changes(work)?;
                    has_done_enough = !matches!(self.work.front(), Some(Work::Edit { .. } | Work::Say(_)));
                }
            }
        }
        // Checked afterwards: if changes were missed before these, the store was disturbed before them too.
        self.confirm()?;
        Ok(messages)
    }

    /// A follower that is too far behind still gets the frame that it is in, so resuming always takes it further.
    fn begin_frame(&mut self) -> Result<(), QueryError> {
        let news = self.queue.pop().map_err(|_| {
            self.instance.monitoring.metrics.slow_followers.inc();
            QueryError::unavailable("the client fell too far behind")
        })?;
        match news {
            None => return Ok(()),
            Some(News::Rows { task, position, chunks }) => {
                self.work.extend(chunks.into_iter().map(|chunk| Work::Edit { task, to: position, chunk }));
                self.work.push_back(Work::Say(Message::Reached(self.state_of(task, position, None))));
            }
            Some(News::Tables(tables)) => tables.into_iter().for_each(|news| self.move_task_on(news)),
        }
        self.work.push_back(Work::Say(Message::FrameEnd));
        Ok(())
    }

    fn move_task_on(&mut self, news: TableNews) {
        let task = news.task;
        let to = self.mark_of(&news.pin).map_or(0, |mark| mark.position);
        let state = self.state_of(task, to, Some(&news.pin));
        let Some(before) = self.tasks.get_mut(&task).and_then(|it| it.pin.replace(news.pin.clone())) else { return };
        self.work.push_back(Work::Compare { task, to, difference: Difference::new(before, news, self.range.clone()) });
        self.work.push_back(Work::Say(Message::Reached(state)));
    }

    /// The task's store, with the pin that the frame leads to. `None` for a stream.
    pub(super) fn stores_of(&self, task: u32) -> Option<(Stores<'_>, &Pin)> {
        let FollowedTask { invalidations, pin, .. } = self.tasks.get(&task)?;
        let held = HeldStore { task, invalidations: *invalidations, pin: pin.clone()? };
        Some((Stores::of_one(&self.instance, self.relation, held), pin.as_ref()?))
    }

    /// Puts some of a listing's or a comparison's changes first in the frame, and the rest of it behind them.
    fn find_changes(&mut self, mut work: Work) -> Result<(), QueryError> {
        let (Work::List { task, to, .. } | Work::Compare { task, to, .. }) = work else { return Ok(()) };
        let (Some((stores, pin)), Some(table)) = (self.stores_of(task), &self.view().table) else { return Ok(()) };
        let (changes, is_done) = match &mut work {
            Work::List { listing, .. } if !listing.is_done() => {
                (listing.next(&stores, pin, table, self.editor.filter.as_ref())?, listing.is_done())
            }
            Work::Compare { difference, .. } if !difference.is_done() => {
                let changes = difference.next(&self.instance.plan, table);
                (changes.map_err(|error| stores.record_failure(0, error))?, difference.is_done())
            }
            _ => return Ok(()),
        };
        if !is_done {
            self.work.push_front(work);
        }
        for chunk in changes.into_chunks().into_iter().rev() {
            self.work.push_front(Work::Edit { task, to, chunk });
        }
        Ok(())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.instance.monitoring.metrics.followers.dec();
    }
}
