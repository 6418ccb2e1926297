//! The plan while it is being made. Every column has an id that is unique in the topology, and is
//! available everywhere downstream. Only at the end is it decided which ones each node passes on.

use std::collections::BTreeSet;

use arrow::datatypes::Schema;
use datafusion_expr::Expr;

use super::{Problem, physical};
use crate::change::{Column, Type};
use crate::plan::{Node, Op, PublishedKey};

pub type ColumnId = usize;

/// An expression whose columns are named by id, and its text for people.
pub type Formula = (Expr, String);

pub fn column_reference(id: ColumnId) -> Expr {
    Expr::Column(datafusion_common::Column::new_unqualified(id.to_string()))
}

fn ids_in((expr, _): &Formula) -> impl Iterator<Item = ColumnId> {
    expr.column_refs().into_iter().filter_map(|column| column.name.parse().ok())
}

pub enum Draft {
    Compute(Vec<Formula>),
    Filter(Formula),
    /// With ids where positions will be.
    Op(Op),
}

pub struct Step {
    pub draft: Draft,
    pub inputs: Vec<usize>,
    pub makes: Vec<ColumnId>,
    pub owner: usize,
    /// Columns to keep whether or not a later step reads them.
    pub pinned: Vec<ColumnId>,
}

impl Step {
    fn passes_input_on(&self) -> bool {
        matches!(self.draft, Draft::Compute(_) | Draft::Filter(_) | Draft::Op(Op::Unnest(_)))
    }
}

#[derive(Default)]
pub struct Graph {
    pub columns: Vec<Column>,
    pub steps: Vec<Step>,
}

/// The plan's nodes, and the ids of each one's output.
pub type Finished = (Vec<Node>, Vec<Vec<ColumnId>>);

impl Graph {
    pub fn column(&mut self, column: Column) -> ColumnId {
        self.columns.push(column);
        self.columns.len() - 1
    }

    pub fn add(&mut self, draft: Draft, inputs: Vec<usize>, makes: Vec<ColumnId>, owner: usize) -> usize {
        self.steps.push(Step { draft, inputs, makes, owner, pinned: Vec::new() });
        self.steps.len() - 1
    }

    /// Fails with the relations whose expressions cannot run.
    pub fn finish(mut self) -> Result<Finished, Vec<(usize, Problem)>> {
        let live = self.prune();
        let (mut nodes, mut outputs, mut problems) = (Vec::new(), Vec::<Vec<ColumnId>>::new(), Vec::new());
        for (step, live) in self.steps.into_iter().zip(live) {
            let input = step.inputs.first().map_or(&[][..], |&input| &outputs[input]);
            let ids = [if step.passes_input_on() { input } else { &[] }, &step.makes].concat();
            let mut compile = |(expr, text): Formula, result: &Type| {
                let fields: Vec<_> =
                    input.iter().map(|&id| self.columns[id].field().with_name(id.to_string())).collect();
                physical::compile(expr, &text, Schema::new(fields), result)
                    .map_err(|problem| problems.push((step.owner, problem)))
                    .ok()
            };
            let op = match step.draft {
                Draft::Compute(formulas) => {
                    let typed = formulas.into_iter().zip(&step.makes);
                    Some(Op::Compute(
                        typed.filter_map(|(formula, &id)| compile(formula, &self.columns[id].ty)).collect(),
                    ))
                }
                Draft::Filter(formula) => compile(formula, &Type::Boolean).map(Op::Filter),
                Draft::Op(mut op) => {
                    for (port, id) in columns_read(&mut op) {
                        *id = position(&outputs[step.inputs[port]], *id);
                    }
                    Some(op)
                }
            };
            let kept: Vec<usize> =
                (0..ids.len()).filter(|&at| live.contains(&ids[at]) && position(&ids, ids[at]) == at).collect();
            outputs.push(kept.iter().map(|&at| ids[at]).collect());
            let columns = ids.iter().map(|&id| self.columns[id].clone()).collect();
            nodes.extend(op.map(|op| Node { op, inputs: step.inputs, columns, kept, owner: step.owner }));
        }
        if problems.is_empty() { Ok((nodes, outputs)) } else { Err(problems) }
    }

    /// Drops the expressions that nothing reads, and gives the columns read from each step.
    fn prune(&mut self) -> Vec<BTreeSet<ColumnId>> {
        let mut live: Vec<BTreeSet<ColumnId>> =
            self.steps.iter().map(|step| step.pinned.iter().copied().collect()).collect();
        for (index, step) in self.steps.iter_mut().enumerate().rev() {
            let wanted = live[index].clone();
            let mut read: Vec<(usize, ColumnId)> = Vec::new();
            if step.passes_input_on() {
                read.extend(wanted.iter().filter(|id| !step.makes.contains(id)).map(|&id| (0, id)));
            }
            let is_wanted: Vec<bool> = step.makes.iter().map(|id| wanted.contains(id)).collect();
            match &mut step.draft {
                Draft::Compute(formulas) => {
                    keep(formulas, &is_wanted);
                    keep(&mut step.makes, &is_wanted);
                    read.extend(formulas.iter().flat_map(ids_in).map(|id| (0, id)));
                }
                Draft::Filter(formula) => read.extend(ids_in(formula).map(|id| (0, id))),
                Draft::Op(op) => {
                    if let Op::Union(inputs) = op {
                        inputs.iter_mut().chain([&mut step.makes]).for_each(|columns| keep(columns, &is_wanted));
                    }
                    read.extend(columns_read(op).into_iter().map(|(port, id)| (port, *id)));
                }
            }
            read.into_iter().for_each(|(port, id)| _ = live[step.inputs[port]].insert(id));
        }
        live
    }
}

fn keep<T>(items: &mut Vec<T>, flags: &[bool]) {
    let mut flags = flags.iter();
    items.retain(|_| flags.next() == Some(&true));
}

pub fn position(ids: &[ColumnId], id: ColumnId) -> usize {
    ids.iter().position(|&candidate| candidate == id).expect("a column that is read has been kept")
}

/// Every input column that an operator names, with the input that it is in.
fn columns_read(op: &mut Op) -> Vec<(usize, &mut usize)> {
    let columns: Vec<&mut usize> = match op {
        Op::Source | Op::Compute(_) | Op::Filter(_) => Vec::new(),
        Op::Union(inputs) => {
            return inputs
                .iter_mut()
                .enumerate()
                .flat_map(|(port, columns)| columns.iter_mut().map(move |id| (port, id)))
                .collect();
        }
        Op::Latest { keyed, stored, deleted } => keyed.key.iter_mut().chain(stored).chain([deleted]).collect(),
        Op::Unnest(arrays) => arrays.iter_mut().collect(),
        Op::Materialize { keyed, row } => keyed.key.iter_mut().chain(row).collect(),
        Op::Aggregate(aggregate) => {
            let of_calls = aggregate.calls.iter_mut().flat_map(|call| {
                call.argument.iter_mut().chain(&mut call.filter).chain(call.order.iter_mut().map(|key| &mut key.column))
            });
            aggregate.keyed.key.iter_mut().chain(of_calls).collect()
        }
        Op::Publish(publish) => {
            let key = match &mut publish.key {
                PublishedKey::Columns(columns, _) => columns.as_mut_slice(),
                PublishedKey::Record(column) => std::slice::from_mut(column),
            };
            key.iter_mut().chain(&mut publish.timestamp).chain(&mut publish.row).collect()
        }
    };
    columns.into_iter().map(|id| (0, id)).collect()
}
