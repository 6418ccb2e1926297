//! Gives a follower who resumes what it has missed, up to the states at which its new subscription begins.
//!
//! A stream's rows come as they were made. A table's changes are merged by key, so it is never given a row from within a
//! round. A follower who left on the way from one position to the next is first given the rest of that way.

use std::io;
use std::ops::Range;

use super::cursor::{Partial, TaskCursor};
use super::history::{HistoryReader, HistoryStart, expired};
use super::listing::Listing;
use super::merge::{ChangeMerger, MergedChanges};
use super::message::Message;
use super::request::Start;
use super::subscription::Subscription;
use crate::read::QueryError;
use crate::row::{ChangeList, Corrupt, RowChange};
use crate::task::history_name;

/// Takes a message, unless the client has gone.
pub type Deliver<'a> = dyn Fn(Message) -> bool + 'a;

pub struct CatchUp(Vec<Gap>);

/// What the client lacks of one task.
struct Gap {
    task: u32,
    cursor: TaskCursor,
    /// The position at which the subscription begins.
    end: i64,
    /// `None` if nothing has changed since the client's positions.
    history: Option<HistoryStart>,
}

fn damaged(error: Corrupt) -> QueryError {
    QueryError::gone(&format!("the view's history is damaged: {error}"))
}

fn no_room(error: io::Error) -> QueryError {
    QueryError::unavailable(format!("the missed changes cannot be sorted on disk: {error}"))
}

impl CatchUp {
    /// `None` if the client has missed nothing. Fails if what it has missed is no longer known. It asks the broker.
    pub fn prepare(subscription: &Subscription) -> Result<Option<Self>, QueryError> {
        let Start::After(cursor) = &subscription.follow.start else { return Ok(None) };
        let mut gaps = Vec::new();
        for (&task, followed) in &subscription.tasks {
            let cursor = cursor.of_task(task);
            let positions = Vec::from_iter(cursor.at.into_iter().chain(cursor.partial.as_ref().map(|it| it.to)));
            let Some(&first) = positions.first() else {
                // The subscription lists a table's rows, but a stream's follower always has a position.
                if followed.pin.is_none() {
                    return Err(expired());
                }
                continue;
            };
            let mark = followed.first_mark.ok_or_else(expired)?;
            if !positions.is_sorted() || !positions.iter().all(|it| (mark.since..=mark.position).contains(it)) {
                return Err(expired());
            }
            let has_changed = first < mark.position;
            let history = has_changed.then(|| HistoryStart::find(&subscription.instance, task, first)).transpose()?;
            if has_changed || cursor.at.is_none() {
                gaps.push(Gap { task, cursor, end: mark.position, history });
            }
        }
        Ok((!gaps.is_empty()).then_some(Self(gaps)))
    }

    /// Blocks until it has delivered all, or `is_wanted` no longer holds.
    pub fn run(
        self,
        subscription: &Subscription,
        deliver: &Deliver,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<(), QueryError> {
        let mut reader = HistoryReader::new(&subscription.instance, history_name(subscription.view()), is_wanted)?;
        for gap in &self.0 {
            let mut replay = Replay { subscription, gap, reader: &mut reader, deliver };
            if subscription.view().table.is_some() { replay.table()? } else { replay.stream()? }
        }
        Ok(())
    }
}

/// Gives the edits that lead to one position.
struct Output<'a> {
    subscription: &'a Subscription,
    deliver: &'a Deliver<'a>,
    task: u32,
    to: i64,
    /// Those that the client has had already.
    given: Option<Partial>,
    changes: ChangeList,
}

impl Output<'_> {
    fn push(&mut self, change: RowChange) -> Result<(), QueryError> {
        self.changes.push(change);
        if self.changes.has_whole_chunk() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), QueryError> {
        std::mem::take(&mut self.changes).into_chunks().iter().try_for_each(|chunk| self.send(chunk))
    }

    fn send(&mut self, chunk: &[u8]) -> Result<(), QueryError> {
        let mut edits = self.subscription.editor.edits(chunk).map_err(damaged)?;
        if let Some(given) = self.given.as_mut().filter(|given| given.to == self.to) {
            edits = edits.without(given).map_err(damaged)?;
        }
        self.subscription.confirm()?;
        let is_delivered = edits.bytes() == 0 || (self.deliver)(Message::Edits { task: self.task, to: self.to, edits });
        if is_delivered { Ok(()) } else { Err(QueryError::unavailable("the client has left")) }
    }
}

struct Replay<'a, 'r> {
    subscription: &'a Subscription,
    gap: &'a Gap,
    reader: &'a mut HistoryReader<'r>,
    deliver: &'a Deliver<'a>,
}

impl<'a> Replay<'a, '_> {
    fn output(&self, to: i64) -> Output<'a> {
        let Self { subscription, gap, deliver, .. } = *self;
        Output {
            subscription,
            deliver,
            task: gap.task,
            to,
            given: gap.cursor.partial.clone(),
            changes: ChangeList::default(),
        }
    }

    fn stream(&mut self) -> Result<(), QueryError> {
        let Gap { cursor, end, history, .. } = self.gap;
        let (Some(at), Some(history)) = (cursor.at, history) else { return Err(expired()) };
        let first = cursor.partial.as_ref().map_or(0, |partial| partial.to);
        let mut output = self.output(0);
        self.reader.read(history, at..*end, &mut |position, chunk| {
            output.to = position;
            // The commits before the one that it was in had nothing for it.
            if position < first { Ok(()) } else { output.send(chunk) }
        })
    }

    fn table(&mut self) -> Result<(), QueryError> {
        let Gap { cursor, end, .. } = self.gap;
        let mut at = cursor.at;
        if let Some(partial) = &cursor.partial {
            match at {
                Some(at) => self.changes(at..partial.to)?,
                None => self.rest_of_rows(partial)?,
            }
            at = Some(partial.to);
        }
        at.map_or(Ok(()), |at| self.changes(at..*end))
    }

    fn merged(&mut self, span: Range<i64>) -> Result<MergedChanges, QueryError> {
        let Subscription { instance, range, .. } = self.subscription;
        let mut merger = ChangeMerger::new(&instance.directory, instance.settings.follower_budget() / 4);
        if let Some(history) = &self.gap.history {
            self.reader.read(history, span, &mut |_, chunk| {
                let is_wanted = |change: &RowChange| (&*range.start..&*range.end).contains(&change.key);
                let mut wanted = RowChange::all_in(chunk).map_err(damaged)?.into_iter().filter(is_wanted);
                wanted.try_for_each(|change| merger.push(change)).map_err(no_room)
            })?;
        }
        merger.finish().map_err(no_room)
    }

    fn changes(&mut self, span: Range<i64>) -> Result<(), QueryError> {
        let mut output = self.output(span.end);
        let mut changes = self.merged(span)?;
        while let Some(change) = changes.pop().map_err(no_room)? {
            output.push(change.borrowed())?;
        }
        output.flush()
    }

    /// The rows that the table had at the position of an unfinished listing: those of the pin, with later changes undone.
    fn rest_of_rows(&mut self, partial: &Partial) -> Result<(), QueryError> {
        let subscription = self.subscription;
        let (Some((stores, pin)), Some(table)) = (subscription.stores_of(self.gap.task), &subscription.view().table)
        else {
            return Ok(());
        };
        let mut output = self.output(partial.to);
        let mut later = self.merged(partial.to..self.gap.end)?;
        // Gives the earlier rows of the changed keys up to `last`, and says whether that is one of them.
        let mut undo_until = |last: Option<&[u8]>, output: &mut Output| -> Result<bool, QueryError> {
            let mut has_last = false;
            while later.next_key().is_some_and(|key| last.is_none_or(|last| key <= last))
                && let Some(change) = later.pop().map_err(no_room)?
            {
                output.push(RowChange { key: &change.key, before: &[], after: &change.before })?;
                has_last = Some(&*change.key) == last;
            }
            Ok(has_last)
        };
        let start = partial.key.clone().max(subscription.range.start.clone());
        let mut listing = Listing { range: start..subscription.range.end.clone() };
        while !listing.is_done() {
            for chunk in listing.next(&stores, pin, table, subscription.editor.filter.as_ref())?.into_chunks() {
                for row in RowChange::all_in(&chunk).map_err(damaged)? {
                    if !undo_until(Some(row.key), &mut output)? {
                        output.push(row)?;
                    }
                }
            }
        }
        undo_until(None, &mut output)?;
        output.flush()
    }
}
