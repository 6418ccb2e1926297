//! Turns the graph's steps into the plan's nodes, and column ids into positions.

use std::collections::{BTreeMap, BTreeSet};

use typed_index_collections::TiVec;

use super::columns_read::{columns_read, read_by_join};
use super::pruning::ColumnUse;
use super::{ColumnId, Draft, DraftNode, Formula, Graph, ids_in, position};
use crate::plan::{Expression, Node, NodeId, Op, Rearrangement, RelationId};
use crate::row::Type;
use crate::sql::Problem;
use crate::sql::binding::physical;

pub struct Finished {
    pub nodes: TiVec<NodeId, Node>,
    /// The ids of each node's output.
    pub outputs: TiVec<NodeId, Vec<ColumnId>>,
    /// For each relation: what its steps read from those of others.
    pub borrowed: BTreeMap<RelationId, BTreeSet<ColumnId>>,
}

impl Graph {
    /// Fails with the relations whose expressions cannot run.
    pub fn finish(mut self, rearrangement: &Rearrangement) -> Result<Finished, Vec<(RelationId, Problem)>> {
        self.hoist_above_unnests();
        self.pin_recorded_columns(rearrangement);
        let ColumnUse { live, borrowed } = self.prune_columns();
        self.prune_clocks();
        self.rearrange(rearrangement);
        let mut nodes = TiVec::new();
        let mut outputs = TiVec::<NodeId, Vec<ColumnId>>::new();
        let mut problems = Vec::new();
        for (step, live) in std::mem::take(&mut self.steps).into_iter().zip(live) {
            let passes_input_on = step.passes_input_on();
            let DraftNode { draft, inputs, makes, owner, timing, expiries, .. } = step;
            let input_ids: Vec<&[ColumnId]> = inputs.iter().map(|&input| outputs[input].as_slice()).collect();
            let mut ids: Vec<ColumnId> = Vec::new();
            if passes_input_on && let Some(input) = input_ids.first() {
                ids.extend_from_slice(input);
            }
            ids.extend_from_slice(&makes);
            let compiled = self.compile_step(draft, &input_ids, &makes, &ids);

            let is_first_copy = |at: usize| position(&ids, ids[at]) == at;
            let kept: Vec<usize> = (0..ids.len()).filter(|&at| live.contains(&ids[at]) && is_first_copy(at)).collect();
            outputs.push(kept.iter().map(|&at| ids[at]).collect());
            let columns = ids.iter().map(|&id| self.columns[id].clone()).collect();
            match compiled {
                Ok(op) => nodes.push(Node { op, inputs, columns, kept, owner, timing, expiries }),
                Err(found) => problems.extend(found.into_iter().map(|problem| (owner, problem))),
            }
        }
        if problems.is_empty() { Ok(Finished { nodes, outputs, borrowed }) } else { Err(problems) }
    }

    /// Compiles a step's expressions, and turns its ids into positions.
    /// `inputs` has the columns of each input, and `all` those of the step itself.
    fn compile_step(
        &self,
        draft: Draft,
        inputs: &[&[ColumnId]],
        makes: &[ColumnId],
        all: &[ColumnId],
    ) -> Result<Op, Vec<Problem>> {
        match draft {
            Draft::Compute(formulas) => {
                let mut expressions = Vec::new();
                let mut problems = Vec::new();
                for (formula, &id) in formulas.into_iter().zip(makes) {
                    match self.compile_formula(formula, inputs[0], &self.columns[id].ty) {
                        Ok(expression) => expressions.push(expression),
                        Err(problem) => problems.push(problem),
                    }
                }
                if problems.is_empty() { Ok(Op::Compute(expressions)) } else { Err(problems) }
            }
            Draft::Filter(formula) => {
                let condition =
                    self.compile_formula(formula, inputs[0], &Type::Boolean).map_err(|problem| vec![problem])?;
                Ok(Op::Filter(condition))
            }
            Draft::Op(mut op) => {
                ids_to_positions(columns_read(&mut op), inputs);
                Ok(op)
            }
            Draft::Join(mut join, condition) => {
                ids_to_positions(read_by_join(&mut join), inputs);
                if let Some(formula) = condition {
                    let wanted: Vec<ColumnId> = ids_in(&formula.0).collect();
                    let places: Vec<usize> = (0..all.len()).filter(|&at| wanted.contains(&all[at])).collect();
                    let read: Vec<ColumnId> = places.iter().map(|&at| all[at]).collect();
                    let compiled =
                        self.compile_formula(formula, &read, &Type::Boolean).map_err(|problem| vec![problem])?;
                    join.condition = Some((places, compiled));
                }
                Ok(Op::Join(join))
            }
        }
    }

    fn compile_formula(&self, (expr, text): Formula, input: &[ColumnId], result: &Type) -> Result<Expression, Problem> {
        physical::compile(expr, &text, self.schema_of(input.iter().copied()), result)
    }
}

fn ids_to_positions(read: Vec<(usize, &mut usize)>, inputs: &[&[ColumnId]]) {
    for (port, id) in read {
        *id = position(inputs[port], ColumnId(*id));
    }
}
