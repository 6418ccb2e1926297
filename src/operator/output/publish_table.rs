//! A table's changes as records on its topic: only rows that it has had in a consistent state, and each once.
//!
//! Its input comes from one keyed operator's flush, so the two halves of an update are side by side. A commit that
//! ends in a consistent state publishes its changes itself. Any other leaves them [`Unpublished`].
//!
//! ```text
//! in:  -a=1 +a=2  -b=5 +b=6  |  -b=6 +b=5  -c=7  |  the round ends
//! out:                       |                   |  a -> 2, c -> null
//! ```

use super::publish_stream::unfit_key;
use super::row_changes::KeyChange;
use super::unpublished::Unpublished;
use crate::broker::ProducerRecord;
use crate::format::RowWriter;
use crate::operator::backfill::compare::{IS_PUBLISHED, record_digest};
use crate::operator::backfill::cursor::{END, ScanCursor};
use crate::operator::{CommitState, Context, Flushed, Operator};
use crate::plan::{Op, Plan, Publish, PublishedKey, PublishedKind, RelationId};
use crate::row::RowPacker;
use crate::row::{Batch, packed};
use crate::state::{Namespace, Result, StoreId};

/// The clock is usually a moment behind the wall. Further behind, it is waiting for a backlog.
const CLOCK_TOLERANCE_MS: i64 = 1000;

pub struct TablePublisher {
    plan: Publish,
    namespace: Namespace,
    holds: Holds,
    /// `None` until the first flush.
    unpublished: Option<Unpublished>,
    comparison: Option<Comparison>,
}

/// One pass through the table, which publishes the rows that its topic does not have as they are.
struct Comparison {
    cursor: ScanCursor,
    digests: StoreId,
    /// The key from which the digests that it has not used are still to be deleted.
    swept_to: Vec<u8>,
    /// The digests are all there once this epoch is backfilled.
    epoch: u32,
}

/// What decides whether a table's rows may be published.
#[derive(Clone, Copy)]
struct Holds {
    epoch: u32,
    is_local: bool,
    is_lagging: bool,
    follows_clock: bool,
    follows_time: bool,
}

impl Holds {
    /// Whether the rows as they are may be published, if the oldest change to them was made at `changed_ms`.
    fn allow(self, commit: CommitState, changed_ms: i64) -> bool {
        // In a backlog the clock stands still while rows go on arriving, which no live run would have seen.
        let has_clock_caught_up = commit.clock_ms >= Some(changed_ms - CLOCK_TOLERANCE_MS);
        (commit.is_consistent || self.is_local || (commit.is_isolated && !self.follows_time))
            && !(commit.is_partial && self.is_lagging)
            && commit.backfilled_epoch >= self.epoch
            && (has_clock_caught_up || !self.follows_clock)
    }
}

/// The key that a row's changes are ordered by, from its own packed key.
pub fn ordering_key(plan: &Publish, key: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    if let PublishedKind::Windows { start } = plan.kind {
        let mut rest = key;
        packed::take_values(&mut rest, start)?;
        out.extend_from_slice(packed::take_packed(&mut rest)?);
    }
    out.extend_from_slice(key);
    Ok(())
}

/// `digests` are given while the table is being compared with its topic.
fn publish(plan: &Publish, digests: Option<StoreId>, change: KeyChange, cx: &mut Context) -> Result<()> {
    let (Some(row), PublishedKey::Columns(_, key_writer)) = (change.news(), &plan.key) else { return Ok(()) };
    let mut key = change.key;
    if matches!(plan.kind, PublishedKind::Windows { .. }) {
        packed::skip(&mut key)?;
    }
    if let Some(digests) = digests.filter(|_| change.rows.is_some_and(|[before, after]| before != after)) {
        cx.state.put(&digests.key(key), IS_PUBLISHED);
    }
    let key_row = || RowWriter::new(&key_writer.columns);
    let mut record = ProducerRecord::default();
    if let Err(unfit) = key_writer.write(key, record.key.insert(Vec::new())) {
        return cx.reject(&key_row(), key, None, unfit_key(key_writer, &unfit));
    }
    if !row.is_empty() {
        let capacity = 2 * row.len() + 16 * plan.row.len();
        plan.writer.write(row, record.value.insert(Vec::with_capacity(capacity)))?;
    }
    match cx.output.check_record(cx.node.owner, &record) {
        Ok(()) => cx.output.publish(cx.node.owner, record),
        Err(reason) if row.is_empty() => cx.reject(&key_row(), key, None, reason)?,
        Err(reason) => cx.reject(&RowWriter::new(&cx.relation().columns), row, None, reason)?,
    }
    Ok(())
}

impl TablePublisher {
    pub fn new(publish: &Publish, plan: &Plan, view: RelationId) -> Self {
        let relation = &plan.relations[view];
        let comparison = plan.nodes.iter().find_map(|node| match &node.op {
            Op::Compare(compare) if compare.table == view => {
                let pruning = &plan.relations[node.owner];
                Some(Comparison {
                    cursor: ScanCursor::new(&pruning.id).without_expired(),
                    digests: compare.keyed.store,
                    swept_to: Vec::new(),
                    epoch: pruning.epoch,
                })
            }
            _ => None,
        });
        let table = relation.table.as_ref().expect("the view is a table");
        Self {
            plan: publish.clone(),
            namespace: table.store(plan).namespace(),
            holds: Holds {
                epoch: relation.epoch,
                is_local: plan.is_local(view),
                is_lagging: plan.is_lagging(view),
                follows_clock: plan.follows_clock(view),
                follows_time: plan.follows_time(view),
            },
            unpublished: None,
            comparison,
        }
    }

    fn compare_rows(&mut self, cx: &mut Context) -> Result<Flushed> {
        let comparison = self.comparison.as_mut().filter(|it| it.epoch <= cx.output.commit().backfilled_epoch);
        let (Some(Comparison { cursor, digests, swept_to, .. }), PublishedKey::Columns(key_columns, key_writer)) =
            (comparison, &self.plan.key)
        else {
            return Ok(Flushed::Done);
        };
        let columns = [&key_columns[..], &self.plan.row].concat();
        let [mut key, mut ordered, mut row] = [const { Vec::new() }; 3];
        let flushed = cursor.step(cx.relation().table.as_ref(), &columns, cx, |rows, cx| {
            let (keys, values) = rows.columns.split_at(key_columns.len());
            let [keys, values] = [keys, values].map(RowPacker::new);
            // Of a full join's rows that share a key, the topic has the first.
            let mut previous = None;
            for index in 0..rows.len() {
                if previous.as_deref() == Some(keys.pack(index, &mut key)) {
                    continue;
                }
                previous = Some(key.clone());
                ordering_key(&self.plan, &key, &mut ordered)?;
                let row = values.pack(index, &mut row);
                let [mut record_key, mut value] = [const { Vec::new() }; 2];
                self.plan.writer.write(row, &mut value)?;
                let digest = key_writer.write(&key, &mut record_key).ok().map(|_| record_digest(&record_key, &value));
                let stored = cx.state.get(&digests.key(&key))?;
                let is_on_topic = digest.is_some_and(|digest| stored == Some(&digest));
                let is_published = stored == Some(IS_PUBLISHED);
                if stored.is_some() {
                    cx.state.delete(&digests.key(&key));
                }
                if is_published {
                    continue;
                }
                // The row may be one that the round will take back, so any change beside it is published.
                let rows = (!is_on_topic).then_some([row; 2]);
                cx.output.row_changes(cx.node.owner).push(KeyChange {
                    key: &ordered,
                    rows,
                    was_on_topic: false,
                    is_repeated: true,
                });
            }
            Ok(())
        })?;
        if flushed != Flushed::Done {
            return Ok(flushed);
        }
        // These are of keys that the table does not have.
        let unused = cx.entries(*digests, swept_to)?;
        for (key, _) in &unused {
            cx.state.delete(&digests.key(key));
            swept_to.clone_from(key);
        }
        if unused.is_empty() {
            self.comparison = None;
        }
        Ok(if unused.is_empty() { Flushed::Done } else { Flushed::Ongoing })
    }

    /// The store of the digests, until every row has been compared.
    fn digests(&mut self, cx: &mut Context) -> Result<Option<StoreId>> {
        let Some(comparison) = &mut self.comparison else { return Ok(None) };
        Ok((comparison.cursor.position(cx)? != END).then_some(comparison.digests))
    }

    fn unpublished(&mut self, cx: &mut Context) -> Result<(&mut Unpublished, &Publish)> {
        let unpublished = match self.unpublished.take() {
            Some(unpublished) => unpublished,
            None => Unpublished::load(self.namespace, cx)?,
        };
        Ok((self.unpublished.insert(unpublished), &self.plan))
    }
}

impl Operator for TablePublisher {
    fn apply(&mut self, _: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        let is_comparing = self.digests(cx)?.is_some();
        let PublishedKey::Columns(key_columns, _) = &self.plan.key else { return Ok(()) };
        let keys = changes.packer(key_columns);
        let rows = changes.packer(&self.plan.row);
        let held = cx.output.row_changes(cx.node.owner);
        let [mut key, mut next_key, mut ordered, mut before, mut after] = [const { Vec::new() }; 5];
        let mut indexes = (0..changes.len()).peekable();
        while let Some(index) = indexes.next() {
            let key = keys.pack(index, &mut key);
            let rows: [&[u8]; 2] = if changes.weights[index] > 0 {
                [&[], rows.pack(index, &mut after)]
            } else {
                let other_half = indexes.next_if(|&next| keys.pack(next, &mut next_key) == key);
                [rows.pack(index, &mut before), other_half.map_or(&[], |next| rows.pack(next, &mut after))]
            };
            if rows[0] != rows[1] {
                ordering_key(&self.plan, key, &mut ordered)?;
                // The comparison may pass its place before the round brings the same row back.
                let is_repeated = is_comparing && rows[1].is_empty();
                held.push(KeyChange { key: &ordered, rows: Some(rows), was_on_topic: false, is_repeated });
            }
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let holds = self.holds;
        let digests = self.digests(cx)?;
        let (unpublished, plan) = self.unpublished(cx)?;
        let may_release = unpublished.open_since_ms().is_some_and(|since| holds.allow(cx.output.commit(), since));
        unpublished.publish(may_release, cx, &mut |change, cx| publish(plan, digests, change, cx))?;
        let flushed = match unpublished {
            _ if unpublished.is_backfill_ready() => Flushed::Ongoing,
            _ if unpublished.has_ready() => Flushed::More,
            _ => Flushed::Done,
        };
        Ok(flushed.max(self.compare_rows(cx)?))
    }

    fn finish(&mut self, cx: &mut Context) -> Result<()> {
        let changes = std::mem::take(cx.output.row_changes(cx.node.owner));
        if changes.bytes() == 0 {
            return Ok(());
        }
        let commit = cx.output.commit();
        // Format 1 has no place for changes that wait.
        let may_publish = self.holds.allow(commit, commit.now_ms) || cx.output.keeps_to_format_1();
        let digests = self.digests(cx)?;
        let (unpublished, plan) = self.unpublished(cx)?;
        if may_publish && unpublished.since().is_none() {
            return changes.iter().try_for_each(|change| publish(plan, digests, change, cx));
        }
        unpublished.add(&changes, cx)
    }

    fn unpublished_since(&self) -> Option<u64> {
        self.unpublished.as_ref()?.since()
    }

    fn can_publish(&self, commit: CommitState) -> bool {
        let since = self.unpublished.as_ref().filter(|it| !it.has_ready()).and_then(Unpublished::open_since_ms);
        since.is_some_and(|since| self.holds.allow(commit, since))
    }
}
