//! A [`Relation`] to a [`Node`], with only the columns that are needed.

mod joins;
mod scans;

use std::sync::Arc;

use super::columns::{Columns, Ids};
use super::node::{Lateral, Node, Op, WindowCalls};
use super::relation::{Relation, RelationOp};
use crate::plan::{ColumnId, FrameCall, Plan, SortKey};
use crate::sql::binding::typed::Result;
use crate::sql::graph::columns_read::read_by_call;
use crate::sql::graph::position;

pub struct Finisher<'a> {
    pub plan: &'a Plan,
    pub columns: &'a mut Columns,
}

/// An operator, and the ids of its columns.
type Finished = (Op, Vec<ColumnId>);

fn positions(layout: &[ColumnId], ids: &[ColumnId]) -> Vec<usize> {
    ids.iter().map(|&id| position(layout, id)).collect()
}

fn sorted_by(order: &mut [SortKey]) -> impl Iterator<Item = &mut usize> {
    order.iter_mut().map(|key| &mut key.column)
}

fn read_by_window(window: &mut WindowCalls) -> Vec<&mut usize> {
    let calls = window.calls.iter_mut().flat_map(FrameCall::columns_mut);
    window.partition.iter_mut().chain(sorted_by(&mut window.order)).chain(calls).collect()
}

impl Finisher<'_> {
    /// The node has these columns, in this order.
    pub fn finish(&mut self, relation: Relation, output: &[ColumnId]) -> Result<Arc<Node>> {
        let finished = self.operator(relation, &output.iter().copied().collect())?;
        Ok(self.node(finished, output))
    }

    fn node(&self, (op, layout): Finished, output: &[ColumnId]) -> Arc<Node> {
        let types = output.iter().map(|&id| self.columns.ty(id).clone()).collect();
        Arc::new(Node { op, kept: positions(&layout, output), types })
    }

    /// A node with those of `needed` that the relation has, and their order.
    fn input(&mut self, relation: Relation, needed: &Ids) -> Result<(Arc<Node>, Vec<ColumnId>)> {
        let layout = Vec::from_iter(needed & &relation.ids);
        Ok((self.finish(relation, &layout)?, layout))
    }

    /// As [`Self::input`], for an operator that also reads the ids in `read`. Those become positions.
    fn input_reading(
        &mut self,
        relation: Relation,
        needed: &Ids,
        read: Vec<&mut usize>,
    ) -> Result<(Arc<Node>, Vec<ColumnId>)> {
        let needed = needed.iter().copied().chain(read.iter().map(|id| ColumnId(**id))).collect();
        let (node, layout) = self.input(relation, &needed)?;
        for id in read {
            *id = position(&layout, ColumnId(*id));
        }
        Ok((node, layout))
    }

    fn operator(&mut self, relation: Relation, needed: &Ids) -> Result<Finished> {
        let and = |more: &[ColumnId]| -> Ids { needed.iter().chain(more).copied().collect() };
        Ok(match relation.step {
            RelationOp::Scan(scan) => self.scan(scan, needed)?,
            RelationOp::Constant { ids, columns, rows } => (Op::Constant(columns, rows), ids),
            RelationOp::Compute(input, mut computed) => {
                computed.retain(|(id, _)| needed.contains(id));
                if computed.is_empty() {
                    return self.operator(*input, needed);
                }
                let (ids, exprs): (Vec<_>, Vec<_>) = computed.into_iter().unzip();
                let (input, layout) = self.input(*input, &(needed | &self.columns.read_by_all(&exprs)))?;
                (Op::Compute(input, self.columns.compile_all(&exprs, &layout)?), [layout, ids].concat())
            }
            RelationOp::Filter(input, conditions) => {
                let (input, layout) = self.input(*input, &(needed | &self.columns.read_by_all(&conditions)))?;
                (Op::Filter(input, self.columns.compile_all(&conditions, &layout)?), layout)
            }
            RelationOp::InnerJoin(inputs, conditions) => self.operator(self.ordered(inputs, conditions)?, needed)?,
            RelationOp::Join { left, right, conditions, is_preserved } => {
                self.join([*left, *right], conditions, is_preserved, needed)?
            }
            RelationOp::Lookup(input, conditions) => self.lookup(*input, conditions, needed)?,
            RelationOp::Lateral { left, right, captures, conditions, is_outer } => {
                let captured = Vec::from_iter(captures.iter().map(|&(id, _)| id));
                let needed = &and(&captured) | &self.columns.read_by_all(&conditions);
                let (left, left_layout) = self.input(*left, &needed)?;
                let (right, right_layout) = self.input(*right, &needed)?;
                let layout = [left_layout, right_layout].concat();
                let captures = captures.into_iter().map(|(id, slot)| (position(&layout, id), slot)).collect();
                let conditions = self.columns.compile_all(&conditions, &layout)?;
                (Op::Lateral(Lateral { left, right, captures, conditions, is_outer }), layout)
            }
            RelationOp::Aggregate { input, key, mut calls } => {
                calls.retain(|(id, _)| needed.contains(id));
                let (ids, mut calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
                let read = calls.iter_mut().flat_map(read_by_call).collect();
                let (input, layout) = self.input_reading(*input, &key.iter().copied().collect(), read)?;
                (Op::Aggregate { input, key: positions(&layout, &key), calls }, [key, ids].concat())
            }
            RelationOp::Distinct(input, key) => {
                let (input, layout) = self.input(*input, &and(&key))?;
                (Op::Distinct(input, positions(&layout, &key)), layout)
            }
            RelationOp::Sort { input, mut order, bound } => {
                let (input, layout) = self.input_reading(*input, needed, sorted_by(&mut order).collect())?;
                (Op::Sort { input, order, bound }, layout)
            }
            RelationOp::Limit(input, bound) => {
                let (input, layout) = self.input(*input, needed)?;
                (Op::Limit(input, bound), layout)
            }
            RelationOp::Union(inputs, ids) => {
                let layout = Vec::from_iter(ids.iter().copied().filter(|id| needed.contains(id)));
                let places = positions(&ids, &layout);
                let mut nodes = Vec::new();
                for (input, own) in inputs {
                    nodes.push(self.finish(input, &Vec::from_iter(places.iter().map(|&place| own[place])))?);
                }
                (Op::Union(nodes), layout)
            }
            RelationOp::Unnest(input, arrays) => {
                let (arrays, elements): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
                let (input, layout) = self.input(*input, &and(&arrays))?;
                let carried = Vec::from_iter(layout.iter().copied().filter(|id| needed.contains(id)));
                let op =
                    Op::Unnest { input, carried: positions(&layout, &carried), arrays: positions(&layout, &arrays) };
                (op, [carried, elements].concat())
            }
            RelationOp::Window(input, ids, _) if !ids.iter().any(|id| needed.contains(id)) => {
                self.operator(*input, needed)?
            }
            RelationOp::Window(input, ids, mut call) => {
                let (input, layout) = self.input_reading(*input, needed, read_by_window(&mut call))?;
                (Op::Window(input, call), [layout, ids].concat())
            }
        })
    }
}
