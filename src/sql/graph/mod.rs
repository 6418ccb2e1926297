//! The plan while it is being made. Every column has an id that is unique in the topology, and is
//! available everywhere downstream. Only at the end is it decided which ones each node passes on.

pub mod columns_read;
pub mod finish;
pub mod flow;
pub mod hoisting;
mod ids;
mod pruning;
mod rearranging;

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use datafusion_common::DFSchema;
use datafusion_expr::Expr;
use typed_index_collections::TiVec;

pub use self::ids::{Formula, column_id, column_reference, ids_in, op_columns, position};
pub use crate::plan::ColumnId;

use self::columns_read::read_by_call;
use self::flow::Window;
use super::Problem;
use crate::plan::{Call, Join, NodeId, Op, Placement, RelationId, Timing};
use crate::row::Column;
use crate::state::{Expiry, StoreId};

#[expect(clippy::large_enum_variant, reason = "most steps are operators")]
pub enum Draft {
    Compute(Vec<Formula>),
    Filter(Formula),
    /// With ids where positions will be.
    Op(Op),
    /// The same, with its condition.
    Join(Box<Join>, Option<Formula>),
}

pub struct DraftNode {
    pub draft: Draft,
    pub inputs: Vec<NodeId>,
    pub makes: Vec<ColumnId>,
    pub owner: RelationId,
    /// Columns to keep whether or not a later step reads them.
    pub pinned: Vec<ColumnId>,
    pub timing: Option<Timing>,
    pub expiries: Vec<Expiry>,
}

impl DraftNode {
    fn passes_input_on(&self) -> bool {
        match &self.draft {
            Draft::Compute(_) | Draft::Filter(_) => true,
            Draft::Join(..) => false,
            Draft::Op(op) => match op {
                Op::Unnest(_) | Op::TrackEventTime(_) | Op::Window(_) | Op::Scan(_) => true,
                Op::Source
                | Op::Latest(_)
                | Op::Journal(_)
                | Op::Session(..)
                | Op::Delay(_)
                | Op::TopN(_)
                | Op::Over(_)
                | Op::First(_)
                | Op::Union(_)
                | Op::Aggregate(_)
                | Op::Materialize { .. }
                | Op::Publish(_)
                | Op::Notify(_)
                | Op::Prune(_)
                | Op::Compare(_)
                | Op::Index(_) => false,
                // These have drafts of their own.
                Op::Compute(_) | Op::Filter(_) | Op::Join(_) => false,
            },
        }
    }

    /// For a step that holds a table's rows: their store, and the ids that its output has for that store's key.
    pub fn store_and_key(&self) -> Option<(StoreId, Vec<usize>)> {
        let Draft::Op(op) = &self.draft else { return None };
        let keyed = op.keyed()?;
        let is_aggregate = matches!(op, Op::Aggregate(_));
        let key = if is_aggregate { op_columns(&self.makes[..keyed.key.len()]) } else { keyed.key.clone() };
        Some((keyed.store, key))
    }

    /// Whether it stores the columns that later steps read.
    pub fn carries_rows(&self) -> bool {
        match &self.draft {
            Draft::Compute(_) | Draft::Filter(_) => false,
            Draft::Join(..) => true,
            Draft::Op(op) => match op {
                Op::Delay(_) | Op::TopN(_) | Op::Over(_) | Op::First(_) => true,
                Op::Source
                | Op::TrackEventTime(_)
                | Op::Latest(_)
                | Op::Journal(_)
                | Op::Window(_)
                | Op::Session(..)
                | Op::Unnest(_)
                | Op::Union(_)
                | Op::Aggregate(_)
                | Op::Materialize { .. }
                | Op::Publish(_)
                | Op::Notify(_)
                | Op::Scan(_)
                | Op::Prune(_)
                | Op::Compare(_)
                | Op::Index(_) => false,
                // These have drafts of their own.
                Op::Compute(_) | Op::Filter(_) | Op::Join(_) => false,
            },
        }
    }
}

#[derive(Default)]
pub struct Graph {
    pub columns: TiVec<ColumnId, Column>,
    pub steps: TiVec<NodeId, DraftNode>,
    /// For a key column of an aggregate: the column that it comes from, through any number of aggregates.
    pub originals: BTreeMap<ColumnId, ColumnId>,
    /// Each journal's own placement, with the ids of its key where the places will be. They are in the order of their
    /// relations' ids, so that reordering the file moves no key.
    pub journals: BTreeMap<String, Placement>,
    /// The declared stream that each former declaration is of.
    pub former_streams: BTreeMap<RelationId, RelationId>,
}

impl Graph {
    pub fn column(&mut self, column: Column) -> ColumnId {
        self.columns.push_and_get_key(column)
    }

    pub fn add(&mut self, draft: Draft, inputs: Vec<NodeId>, makes: Vec<ColumnId>, owner: RelationId) -> NodeId {
        self.steps.push_and_get_key(DraftNode {
            draft,
            inputs,
            makes,
            owner,
            pinned: Vec::new(),
            timing: None,
            expiries: Vec::new(),
        })
    }

    pub fn original(&self, id: ColumnId) -> ColumnId {
        self.originals.get(&id).copied().unwrap_or(id)
    }

    /// Beside the first journal whose whole key is in `key`.
    pub fn placement(&self, key: &[ColumnId]) -> Option<Placement> {
        self.journals.values().find_map(|journal| {
            let place_in_key = |&wanted: &usize| key.iter().position(|&id| self.original(id) == ColumnId(wanted));
            let places = journal.places.iter().map(place_in_key).collect::<Option<_>>()?;
            Some(Placement { places, ..journal.clone() })
        })
    }

    fn schema_of(&self, ids: impl IntoIterator<Item = ColumnId>) -> Schema {
        Schema::new(ids.into_iter().map(|id| self.columns[id].field().with_name(id.to_string())).collect::<Vec<_>>())
    }

    /// The schema of an expression whose columns are named by id.
    pub fn schema_for(&self, expr: &Expr) -> Result<DFSchema, Problem> {
        Ok(DFSchema::try_from(self.schema_of(ids_in(expr)))?)
    }

    /// Whether a window's bounds are needed row by row: by these calls, or on the way to them at `step`.
    pub fn reads_window(&self, mut step: NodeId, window: Window, calls: &[Call]) -> bool {
        let mut read: Vec<ColumnId> =
            calls.to_vec().iter_mut().flat_map(read_by_call).map(|id| ColumnId(*id)).collect();
        while Some(step) != window.made_by {
            match &self.steps[step].draft {
                Draft::Compute(formulas) => read.extend(formulas.iter().flat_map(|(expr, _)| ids_in(expr))),
                Draft::Filter((expr, _)) => read.extend(ids_in(expr)),
                Draft::Op(Op::Unnest(_)) => {}
                _ => return true,
            }
            step = self.steps[step].inputs[0];
        }
        read.into_iter().any(|id| window.has(id))
    }
}
