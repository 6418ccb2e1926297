//! One task's operators, wired as the plan says. A batch goes through depth first.

use std::sync::Arc;

use super::aggregate::Aggregator;
use super::latest::Latest;
use super::materialize::Materialize;
use super::stateless::Stateless;
use super::{Operator, Rejected, Surroundings};
use crate::change::{Batch, Column, Corrupt, Origin, PackedRows};
use crate::format::RowWriter;
use crate::plan::{Keyed, Node, Op, Plan};
use crate::state::{Overlay, Result, StoreId};

pub struct Dataflow {
    plan: Arc<Plan>,
    operators: Vec<Box<dyn Operator>>,
    /// For each node, the nodes that read it, and as which of their inputs.
    consumers: Vec<Vec<(usize, usize)>>,
}

impl Dataflow {
    pub fn new(plan: Arc<Plan>) -> Self {
        let mut consumers = vec![Vec::new(); plan.nodes.len()];
        for (id, node) in plan.nodes.iter().enumerate() {
            node.inputs.iter().enumerate().for_each(|(port, &input)| consumers[input].push((id, port)));
        }
        Self { operators: plan.nodes.iter().map(operator_for).collect(), plan, consumers }
    }

    /// Feeds the rows of a source's node.
    pub fn apply(
        &mut self,
        node: usize,
        rows: &mut PackedRows,
        state: &mut Overlay,
        outside: &mut dyn Surroundings,
    ) -> Result<()> {
        self.at(node, state, outside).1.emit_rows(rows)
    }

    pub fn receive(&mut self, store: StoreId, key: &[u8], summary: &[u8]) -> Result<()> {
        let node = self.plan.nodes.iter().position(|node| node.op.keyed().is_some_and(|keyed| keyed.store == store));
        self.operators[node.ok_or(Corrupt("the exchange addressed an unknown operator"))?].receive(key, summary)
    }

    /// Inputs come before their readers, so one pass leaves nothing pending.
    pub fn flush(&mut self, state: &mut Overlay, outside: &mut dyn Surroundings) -> Result<()> {
        (0..self.operators.len()).try_for_each(|node| {
            let (operator, mut cx) = self.at(node, state, outside);
            operator.flush(&mut cx)
        })
    }

    pub fn pending_bytes(&self) -> usize {
        self.operators.iter().map(|operator| operator.pending_bytes()).sum()
    }

    fn at<'a>(
        &'a mut self,
        id: usize,
        state: &'a mut Overlay,
        outside: &'a mut dyn Surroundings,
    ) -> (&'a mut dyn Operator, Context<'a>) {
        let (upto, later) = self.operators.split_at_mut(id + 1);
        let (plan, consumers) = (&*self.plan, &self.consumers);
        (upto[id].as_mut(), Context { node: &plan.nodes[id], state, outside, plan, id, consumers, later })
    }
}

fn operator_for(node: &Node) -> Box<dyn Operator> {
    match &node.op {
        Op::Latest { keyed, stored, deleted } => Box::new(Latest::new(keyed, stored, *deleted)),
        Op::Aggregate(aggregate) => Box::new(Aggregator::new(aggregate)),
        Op::Materialize { keyed, row } => Box::new(Materialize::new(keyed, row)),
        Op::Publish(publish) => Box::new(publish.clone()),
        Op::Source | Op::Compute(_) | Op::Filter(_) | Op::Unnest(_) | Op::Union(_) => Box::new(Stateless),
    }
}

/// What an operator can reach while it runs.
pub(super) struct Context<'a> {
    pub node: &'a Node,
    pub state: &'a mut Overlay,
    pub outside: &'a mut dyn Surroundings,
    plan: &'a Plan,
    id: usize,
    consumers: &'a [Vec<(usize, usize)>],
    later: &'a mut [Box<dyn Operator>],
}

impl<'a> Context<'a> {
    pub fn emit(&mut self, changes: &Batch) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        for &(id, input) in &self.consumers[self.id] {
            let (upto, later) = self.later.split_at_mut(id - self.id);
            let (plan, consumers) = (self.plan, self.consumers);
            let mut cx =
                Context { node: &plan.nodes[id], state: self.state, outside: self.outside, plan, id, consumers, later };
            upto[id - self.id - 1].apply(input, changes, &mut cx)?;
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
        !self.consumers[self.id].is_empty()
    }

    /// If `key` belongs to another task, sends it the summary that `put` writes, and says so.
    pub fn send_home(&mut self, keyed: &Keyed, key: &[u8], put: impl FnOnce(&mut Vec<u8>)) -> Result<bool> {
        let Some(task) = self.outside.home_elsewhere(keyed, key)? else { return Ok(false) };
        let mut summary = Vec::with_capacity(64);
        put(&mut summary);
        self.outside.send(task, keyed, key, &summary);
        Ok(true)
    }

    pub fn input_columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        self.plan.nodes[self.node.inputs[0]].output()
    }

    pub fn reject(&mut self, writer: &RowWriter, row: &[u8], origin: Option<Origin>, reason: String) -> Result<()> {
        self.outside.reject(Rejected { relation: self.node.owner, origin, row_json: writer.text(row)?, reason });
        Ok(())
    }
}
