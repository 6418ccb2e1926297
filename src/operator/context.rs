//! The [`Operator`] trait, and the [`Context`] through which one operator feeds the next.

use typed_index_collections::TiSlice;

use super::effects::{CommitState, OperatorOutput, Rejected};
use super::pending::Pending;
use crate::broker::ProducerRecord;
use crate::format::RowWriter;
use crate::plan::{Keyed, Node, NodeId, Op, Plan, Relation};
use crate::row::{Batch, Column, Corrupt, Origin, PackedRows, Watermark, packed};
use crate::state::{Overlay, Result, Scan, StoreId};

/// What a row of work costs beyond its bytes, on its way through the later operators to the producer.
pub(super) const WORK_OVERHEAD: usize = 400;
/// About how much [`Context::entries`] reads at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) trait Operator: Send {
    /// Takes changes from one of the node's inputs.
    fn apply(&mut self, input: usize, changes: &Batch, cx: &mut Context) -> Result<()>;

    /// Sends away what `apply` has held back for other tasks. It comes before any flush that follows an `apply`.
    fn dispatch(&mut self, _cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Takes a summary that this operator sent from another task.
    fn receive(&mut self, _key: &[u8], _summary: &[u8]) -> Result<()> {
        Err(Corrupt("the exchange addressed an operator that has no keys").into())
    }

    /// Processes, or stores, all that `apply` and `receive` have held back, and moves on to `cx.target`.
    fn flush(&mut self, _cx: &mut Context) -> Result<Flushed> {
        Ok(Flushed::Done)
    }

    /// Comes once every node is flushed, when it is known whether the state is consistent.
    fn finish(&mut self, _cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// For a published table: the first commit whose changes are not on its topic yet.
    fn unpublished_since(&self) -> Option<u64> {
        None
    }

    /// Whether such a commit would publish any of them.
    fn can_publish(&self, _commit: CommitState) -> bool {
        false
    }

    /// For an operator on the wall clock: when it next has something to do.
    fn next_due(&self) -> Option<i64> {
        None
    }

    /// For a lookup: whether it has changes to its table that no other task has been told of.
    fn has_table_changes(&self) -> bool {
        false
    }

    /// An estimate of what is held back.
    fn pending_bytes(&self) -> usize {
        0
    }
}

/// How far a flush has come. What is left is in the store, so it outlives the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flushed {
    Done,
    /// A backfill goes on in the next commit. Input need not wait for it.
    Ongoing,
    /// A [lagging](Plan::is_lagging) lookup's events wait for the end of a whole round.
    Lagging,
    /// The rest can go on only once the watermark has changed.
    Waiting,
    /// It has done as much as one commit should hold.
    More,
}

#[derive(Clone, Copy)]
pub(super) struct Wiring<'a> {
    pub plan: &'a Plan,
    pub consumers: &'a TiSlice<NodeId, Vec<(NodeId, usize)>>,
    pub watermarks: &'a TiSlice<NodeId, Watermark>,
}

/// What an operator can reach while it runs.
pub(super) struct Context<'a> {
    pub node: &'a Node,
    pub state: &'a mut Overlay,
    pub output: &'a mut dyn OperatorOutput,
    /// The watermark that the node has reached.
    pub watermark: Watermark,
    /// In a flush: the watermark that it is to reach.
    pub target: Watermark,
    /// Into how many rows earlier `UNNEST`s have expanded the row that each of the current ones came from.
    pub siblings: usize,
    /// The bytes of work that this flush may still do: see [`Self::spend`].
    pub allowance: usize,
    /// A buffer for [`Self::send_home`].
    summary: Vec<u8>,
    wiring: Wiring<'a>,
    id: NodeId,
    later: &'a mut [Box<dyn Operator>],
}

impl<'a> Context<'a> {
    pub fn new(
        wiring: Wiring<'a>,
        id: NodeId,
        later: &'a mut [Box<dyn Operator>],
        state: &'a mut Overlay,
        output: &'a mut dyn OperatorOutput,
    ) -> Self {
        let node = &wiring.plan.nodes[id];
        let watermark = wiring.watermarks[id];
        Self {
            node,
            state,
            output,
            watermark,
            target: watermark,
            siblings: 1,
            allowance: 0,
            summary: Vec::new(),
            wiring,
            id,
            later,
        }
    }

    /// Counts `work` as a cost of the node's relation.
    pub fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let previous = self.output.work_for(Some(self.node.owner));
        let outcome = work(self);
        self.output.work_for(previous);
        outcome
    }

    pub fn emit(&mut self, changes: &Batch) -> Result<()> {
        self.emit_to(changes, |_| true)
    }

    /// Gives the changes only to the consumers that are `chosen`.
    pub fn emit_to(&mut self, changes: &Batch, chosen: impl Fn(&Op) -> bool) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let Wiring { plan, consumers, .. } = self.wiring;
        for &(id, input) in consumers[self.id].iter().filter(|&&(id, _)| chosen(&plan.nodes[id].op)) {
            let (upto, later) = self.later.split_at_mut(id.0 - self.id.0);
            let mut cx = Context::new(self.wiring, id, later, self.state, self.output);
            cx.siblings = self.siblings;
            let consumer = &mut upto[id.0 - self.id.0 - 1];
            cx.timed(|cx| consumer.apply(input, changes, cx))?;
            self.output.check_room(self.state.written_bytes() + consumer.pending_bytes())?;
        }
        Ok(())
    }

    /// Emits and empties `rows`, which have all the node's columns.
    pub fn emit_rows(&mut self, rows: &mut PackedRows) -> Result<()> {
        self.emit(&rows.finish(&self.node.columns, &self.node.kept)?)
    }

    pub fn emit_if_full(&mut self, rows: &mut PackedRows) -> Result<()> {
        if rows.is_full() { self.emit_rows(rows) } else { Ok(()) }
    }

    pub fn has_consumers(&self) -> bool {
        !self.wiring.consumers[self.id].is_empty()
    }

    pub fn has_consumer(&self, chosen: impl Fn(&Op) -> bool) -> bool {
        self.wiring.consumers[self.id].iter().any(|&(id, _)| chosen(&self.wiring.plan.nodes[id].op))
    }

    /// Counts a row of work that is not bounded by the input, such as a join's match.
    pub fn spend(&mut self, bytes: usize) {
        self.allowance = self.allowance.saturating_sub(bytes + WORK_OVERHEAD);
    }

    /// Whether the rest of such work should be left for the next commit.
    pub fn is_spent(&self) -> bool {
        self.allowance == 0
    }

    /// If `key` belongs to another task, sends it the summary that `put` writes, and says so.
    pub fn send_home(&mut self, keyed: &Keyed, key: &[u8], put: impl FnOnce(&mut Vec<u8>)) -> Result<bool> {
        let Some(task) = self.output.home_elsewhere(keyed, key)? else { return Ok(false) };
        self.summary.clear();
        put(&mut self.summary);
        self.output.send(task, keyed, key, &self.summary);
        Ok(true)
    }

    /// Takes the keys that belong to other tasks out of `pending`, and their share out of its `bytes`,
    /// and sends the summaries that `put` writes.
    pub fn dispatch<T>(
        &mut self,
        keyed: &Keyed,
        (pending, bytes): (&mut Pending<T>, &mut usize),
        mut put: impl FnMut(&mut T, &mut Vec<u8>),
    ) -> Result<()> {
        let bytes_per_key = *bytes / pending.len().max(1);
        let mut outcome = Ok(());
        pending.retain(|key, held| match self.send_home(keyed, key, |out| put(held, out)) {
            Ok(is_sent) => !is_sent,
            Err(error) => {
                outcome = Err(error);
                true
            }
        });
        *bytes = bytes_per_key * pending.len();
        outcome
    }

    /// Reads ahead what is stored for the pending keys.
    pub fn prefetch<T>(&mut self, keyed: &Keyed, pending: &Pending<T>) -> Result<()> {
        self.state.prefetch(keyed.store, pending.keys().map(|key| key.as_slice()))
    }

    /// A store's next entries from the key `from` on, without the store's id. It is empty only at the store's end.
    pub fn entries(&self, store: StoreId, from: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        self.state.scan(&store.key(from), &store.key(&[packed::AFTER]), &mut |key, value| {
            entries.push((key[store.0.len()..].to_vec(), value.to_vec()));
            bytes += key.len() + value.len();
            Ok(bytes < CHUNK_BYTES)
        })?;
        Ok(entries)
    }

    pub fn watermark_of(&self, node: NodeId) -> Watermark {
        self.wiring.watermarks[node]
    }

    pub fn plan(&self) -> &'a Plan {
        self.wiring.plan
    }

    /// The one that the node belongs to.
    pub fn relation(&self) -> &'a Relation {
        &self.wiring.plan.relations[self.node.owner]
    }

    pub fn input_columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        self.wiring.plan.nodes[self.node.inputs[0]].output()
    }

    /// For a record of the view's topic whose row is no longer at hand.
    pub fn reject_record(&mut self, record: &ProducerRecord, reason: String) {
        let shown = record.value.as_ref().or(record.key.as_ref());
        let row_json = String::from_utf8_lossy(shown.map_or(&[], Vec::as_slice)).into_owned();
        self.output.reject(Rejected { relation: self.node.owner, origin: None, row_json, reason, is_late: false });
    }

    pub fn reject(&mut self, writer: &RowWriter, row: &[u8], origin: Option<Origin>, reason: String) -> Result<()> {
        let relation = self.node.owner;
        self.output.reject(Rejected { relation, origin, row_json: writer.text(row)?, reason, is_late: false });
        Ok(())
    }
}
