//! One task's operators, wired as the plan says. A batch goes through depth first.

use std::sync::Arc;

use typed_index_collections::{TiVec, ti_vec};

use super::aggregate::{Aggregator, Hopping, Sessionizer};
use super::backfill::compare::TopicDigests;
use super::backfill::prune::Pruner;
use super::backfill::scan::Scanner;
use super::context::{Context, Flushed, Operator, Wiring};
use super::effects::{CommitState, OperatorOutput};
use super::first::KeepFirst;
use super::output::index::IndexWriter;
use super::output::materialize::Materialize;
use super::output::muted::Muted;
use super::output::notify::Notify;
use super::output::publish_stream::StreamPublisher;
use super::output::publish_table::TablePublisher;
use super::source::journal::Indexer;
use super::source::latest::KeepLatest;
use super::source::widen::widened_value;
use super::stateless::Stateless;
use super::time::delay::Delayer;
use super::time::window::TrackEventTime;
use super::top_n::Ranker;
use super::unnest::Unnest;
use super::{join, over};
use crate::plan::{NodeId, Op, Plan, RelationId};
use crate::row::{Corrupt, PackedRows, Watermark};
use crate::state::{Overlay, Result, StoreId};

/// A flush's allowance is its step, plus this many times the input that the operator holds.
const USUAL_GROWTH: usize = 8;
/// That addition is capped at twice the step or this, whichever is more: a hot key's task holds more than its share.
const LEAST_GROWTH_BYTES: usize = 1 << 20;

pub struct Dataflow {
    plan: Arc<Plan>,
    operators: TiVec<NodeId, Box<dyn Operator>>,
    /// For each node, the nodes that read it, and as which of their inputs.
    consumers: TiVec<NodeId, Vec<(NodeId, usize)>>,
    /// The watermark that each node has reached.
    pub times: TiVec<NodeId, Watermark>,
}

impl Dataflow {
    pub fn new(plan: Arc<Plan>, watermarks: TiVec<NodeId, Watermark>) -> Self {
        let mut consumers: TiVec<NodeId, Vec<_>> = ti_vec![Vec::new(); plan.nodes.len()];
        for (id, node) in plan.nodes.iter_enumerated() {
            for (port, &input) in node.inputs.iter().enumerate() {
                consumers[input].push((id, port));
            }
        }
        let operators = plan.nodes.keys().map(|id| operator_for(&plan, id)).collect();
        Self { operators, plan, consumers, times: watermarks }
    }

    /// Feeds the rows of a source's node.
    pub fn apply(
        &mut self,
        node: NodeId,
        rows: &mut PackedRows,
        state: &mut Overlay,
        output: &mut dyn OperatorOutput,
    ) -> Result<()> {
        let (_, mut cx) = self.operator_and_context(node, state, output);
        cx.emit_rows(rows)
    }

    /// Says whether the plan has the operator. Its view can have been removed or rebuilt while the summary was on its way.
    pub fn receive(&mut self, store: StoreId, key: &[u8], summary: &[u8]) -> Result<bool> {
        let node = self.plan.nodes.position(|node| node.op.keyed().is_some_and(|keyed| keyed.store == store));
        match node {
            // It may have been sent before the source gained columns.
            Some(id) if let Op::Latest(latest) = &self.plan.nodes[id].op => {
                let source = &self.plan.relations[self.plan.nodes[id].owner];
                self.operators[id].receive(key, &widened_value(summary, source, latest.stored.len())?)?;
            }
            Some(id) => self.operators[id].receive(key, summary)?,
            None if self.plan.epoch > 0 => return Ok(false),
            None => return Err(Corrupt("the exchange addressed an unknown operator").into()),
        }
        Ok(true)
    }

    pub fn dispatch(&mut self, node: NodeId, state: &mut Overlay, output: &mut dyn OperatorOutput) -> Result<()> {
        let (operator, mut cx) = self.operator_and_context(node, state, output);
        cx.timed(|cx| operator.dispatch(cx))
    }

    /// Inputs come before their readers, so dispatching and flushing each node in turn leaves nothing in memory.
    pub fn flush(
        &mut self,
        node: NodeId,
        target: Watermark,
        step_bytes: usize,
        state: &mut Overlay,
        output: &mut dyn OperatorOutput,
    ) -> Result<Flushed> {
        let (operator, mut cx) = self.operator_and_context(node, state, output);
        let growth = (USUAL_GROWTH * operator.pending_bytes()).min(LEAST_GROWTH_BYTES.max(2 * step_bytes));
        cx.target = target;
        cx.allowance = step_bytes + growth;
        let flushed = cx.timed(|cx| operator.flush(cx))?;
        match flushed {
            Flushed::Done => self.times[node] = target,
            Flushed::Ongoing => {}
            // Rows are still to come, so its readers' time must not pass it.
            Flushed::Lagging | Flushed::Waiting | Flushed::More => self.times[node].is_idle = false,
        }
        Ok(flushed)
    }

    /// Call once every node is flushed.
    pub fn finish(&mut self, state: &mut Overlay, output: &mut dyn OperatorOutput) -> Result<()> {
        for node in self.plan.nodes.keys() {
            let (operator, mut cx) = self.operator_and_context(node, state, output);
            cx.timed(|cx| operator.finish(cx))?;
        }
        Ok(())
    }

    /// Each table with changes that are still to be published, and the first commit that made one.
    pub fn unpublished(&self) -> impl Iterator<Item = (RelationId, u64)> {
        self.plan
            .nodes
            .iter()
            .zip(&self.operators)
            .filter_map(|(node, operator)| Some((node.owner, operator.unpublished_since()?)))
    }

    pub fn can_publish(&self, commit: CommitState) -> bool {
        self.operators.iter().any(|operator| operator.can_publish(commit))
    }

    pub fn has_table_changes(&self, node: NodeId) -> bool {
        self.operators[node].has_table_changes()
    }

    pub fn next_due(&self, node: NodeId) -> Option<i64> {
        self.operators[node].next_due()
    }

    pub fn pending_bytes(&self) -> usize {
        self.operators.iter().map(|operator| operator.pending_bytes()).sum()
    }

    fn operator_and_context<'a>(
        &'a mut self,
        id: NodeId,
        state: &'a mut Overlay,
        output: &'a mut dyn OperatorOutput,
    ) -> (&'a mut dyn Operator, Context<'a>) {
        let (upto, later) = self.operators.raw.split_at_mut(id.0 + 1);
        let wiring = Wiring { plan: &self.plan, consumers: &self.consumers, watermarks: &self.times };
        (upto[id.0].as_mut(), Context::new(wiring, id, later, state, output))
    }
}

/// Whether a node's rows reach an `UNNEST`.
fn leads_to_unnest(plan: &Plan, id: NodeId) -> bool {
    let mut is_reached: TiVec<NodeId, bool> = ti_vec![false; plan.nodes.len()];
    is_reached[id] = true;
    for (later, node) in plan.nodes.iter_enumerated().skip(id.0 + 1) {
        is_reached[later] = node.inputs.iter().any(|&input| is_reached[input]);
        if is_reached[later] && matches!(node.op, Op::Unnest(_)) {
            return true;
        }
    }
    false
}

fn operator_for(plan: &Plan, id: NodeId) -> Box<dyn Operator> {
    let node = &plan.nodes[id];
    match &node.op {
        Op::TrackEventTime(time) => Box::new(TrackEventTime(*time)),
        Op::Latest(latest) => Box::new(KeepLatest::new(latest)),
        Op::Journal(journal) => Box::new(Indexer::new(journal)),
        Op::Scan(key) => Box::new(Scanner::new(key, &plan.relations[node.owner].id)),
        Op::Index(indexing) => Box::new(IndexWriter::new(indexing)),
        Op::Prune(prune) => Box::new(Pruner::new(prune)),
        Op::Compare(compare) => Box::new(TopicDigests::new(compare)),
        Op::Notify(row) => Box::new(Notify(row.clone())),
        Op::Window(windowing) => Box::new(windowing.clone()),
        Op::Aggregate(aggregate) => match &aggregate.hop {
            None => Box::new(Aggregator::new(aggregate)),
            Some(hop) => Box::new(Hopping::new(aggregate, hop)),
        },
        Op::Session(aggregate, sessions) => Box::new(Sessionizer::new(aggregate, sessions)),
        Op::Delay(delay) => Box::new(Delayer::new(delay, node)),
        Op::Join(plan) => join::operator(plan),
        Op::TopN(top) => Box::new(Ranker::new(top)),
        Op::Over(plan) => over::operator(plan),
        Op::First(first) => Box::new(KeepFirst::new(first)),
        Op::Materialize { keyed, row } => Box::new(Materialize::new(keyed, row, plan, node.owner)),
        Op::Publish(_) if plan.relations[node.owner].build.is_muted => Box::new(Muted),
        Op::Publish(publish) if publish.is_table() => Box::new(TablePublisher::new(publish, plan, node.owner)),
        Op::Publish(publish) => Box::new(StreamPublisher::new(publish)),
        Op::Unnest(arrays) => Box::new(Unnest { arrays: arrays.clone(), is_chained: leads_to_unnest(plan, id) }),
        Op::Source | Op::Compute(_) | Op::Filter(_) | Op::Union(_) => Box::new(Stateless),
    }
}
