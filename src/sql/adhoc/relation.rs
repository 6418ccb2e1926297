//! A query's operators while conditions, orders and limits are still moved towards its scans.

use arrow::array::ArrayRef;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::Expr;

use super::columns::{Columns, Ids};
use super::constraints::implied;
use super::node::{Bound, WindowCalls};
use crate::plan::{Call, ColumnId, RelationId, SortKey};
use crate::sql::graph::{column_id, column_reference};

pub struct Relation {
    pub step: RelationOp,
    /// The columns that it can give.
    pub ids: Ids,
}

/// As in [`super::node::Op`]. Columns in calls and sort keys are ids.
pub enum RelationOp {
    Scan(ScanStep),
    Constant {
        ids: Vec<ColumnId>,
        columns: Vec<ArrayRef>,
        rows: usize,
    },
    Compute(Box<Relation>, Vec<(ColumnId, Expr)>),
    Filter(Box<Relation>, Vec<Expr>),
    /// Its inputs can be joined in any order.
    InnerJoin(Vec<Relation>, Vec<Expr>),
    /// For each side: whether its rows stay when they have no match. The right's do only if the left's do.
    Join {
        left: Box<Relation>,
        right: Box<Relation>,
        conditions: Vec<Expr>,
        is_preserved: [bool; 2],
    },
    /// Its conditions are correlated, and its input is not.
    Lookup(Box<Relation>, Vec<Expr>),
    Lateral {
        left: Box<Relation>,
        right: Box<Relation>,
        captures: Vec<(ColumnId, usize)>,
        conditions: Vec<Expr>,
        is_outer: bool,
    },
    Aggregate {
        input: Box<Relation>,
        key: Vec<ColumnId>,
        calls: Vec<(ColumnId, Call)>,
    },
    Distinct(Box<Relation>, Vec<ColumnId>),
    Sort {
        input: Box<Relation>,
        order: Vec<SortKey>,
        bound: Option<Bound>,
    },
    Limit(Box<Relation>, Bound),
    /// Each input with its columns, and then the output's.
    Union(Vec<(Relation, Vec<ColumnId>)>, Vec<ColumnId>),
    /// Each array with its element.
    Unnest(Box<Relation>, Vec<(ColumnId, ColumnId)>),
    Window(Box<Relation>, Vec<ColumnId>, Box<WindowCalls>),
}

pub struct ScanStep {
    pub relation: RelationId,
    /// One for each of its columns.
    pub ids: Vec<ColumnId>,
    pub filters: Vec<Expr>,
    /// Columns for which a join may pass values, each with the number of those.
    pub join_keys: Vec<(ColumnId, usize)>,
    pub order: Vec<SortKey>,
    pub bound: Option<Bound>,
}

impl ScanStep {
    pub fn new(relation: RelationId, ids: Vec<ColumnId>) -> Self {
        Self { relation, ids, filters: Vec::new(), join_keys: Vec::new(), order: Vec::new(), bound: None }
    }
}

impl Relation {
    pub fn new(step: RelationOp) -> Self {
        let with =
            |input: &Self, more: &mut dyn Iterator<Item = ColumnId>| input.ids.iter().copied().chain(more).collect();
        let ids = match &step {
            RelationOp::Scan(ScanStep { ids, .. }) | RelationOp::Constant { ids, .. } | RelationOp::Union(_, ids) => {
                ids.iter().copied().collect()
            }
            RelationOp::Compute(input, computed) => with(input, &mut computed.iter().map(|(id, _)| *id)),
            RelationOp::Unnest(input, arrays) => with(input, &mut arrays.iter().map(|(_, element)| *element)),
            RelationOp::Window(input, ids, _) => with(input, &mut ids.iter().copied()),
            RelationOp::Filter(input, _)
            | RelationOp::Lookup(input, _)
            | RelationOp::Distinct(input, _)
            | RelationOp::Sort { input, .. }
            | RelationOp::Limit(input, _) => input.ids.clone(),
            RelationOp::InnerJoin(inputs, _) => inputs.iter().flat_map(|input| &input.ids).copied().collect(),
            RelationOp::Join { left, right, .. } | RelationOp::Lateral { left, right, .. } => &left.ids | &right.ids,
            RelationOp::Aggregate { key, calls, .. } => {
                key.iter().chain(calls.iter().map(|(id, _)| id)).copied().collect()
            }
        };
        Self { step, ids }
    }

    pub fn one_row() -> Self {
        Self::new(RelationOp::Constant { ids: Vec::new(), columns: Vec::new(), rows: 1 })
    }

    pub fn computing(self, computed: Vec<(ColumnId, Expr)>) -> Self {
        if computed.is_empty() { self } else { Self::new(RelationOp::Compute(Box::new(self), computed)) }
    }

    pub fn inner_join(self, other: Self) -> Self {
        let mut inputs = Vec::new();
        let mut conditions = Vec::new();
        for side in [self, other] {
            if let RelationOp::InnerJoin(own_inputs, own_conditions) = side.step {
                inputs.extend(own_inputs);
                conditions.extend(own_conditions);
            } else {
                inputs.push(side);
            }
        }
        Self::new(RelationOp::InnerJoin(inputs, conditions))
    }

    /// The input that can take a condition on these columns in its place.
    fn input_for(&mut self, read: &Ids) -> Option<&mut Self> {
        let is_within = |ids: &[ColumnId]| !ids.is_empty() && read.iter().all(|id| ids.contains(id));
        let input = match &mut self.step {
            RelationOp::Compute(input, _)
            | RelationOp::Unnest(input, _)
            | RelationOp::Sort { input, bound: None, .. }
            | RelationOp::Join { left: input, is_preserved: [_, false], .. }
            | RelationOp::Lateral { left: input, .. } => input,
            RelationOp::Aggregate { input, key, .. } | RelationOp::Distinct(input, key) if is_within(key) => input,
            RelationOp::Window(input, _, call) if read.iter().all(|id| call.partition.contains(&id.0)) => input,
            RelationOp::InnerJoin(inputs, _) => return inputs.iter_mut().find(|input| read.is_subset(&input.ids)),
            RelationOp::Filter(input, _) => input,
            _ => return None,
        };
        read.is_subset(&input.ids).then_some(&mut **input)
    }

    /// Applies a condition as early as it can be.
    pub fn filter(&mut self, condition: Expr, columns: &Columns) {
        let read = columns.read_by(&condition);
        self.filter_reading(condition, &read, columns);
    }

    /// A left join is an inner one, if a condition rules out the rows that it pads.
    fn drop_padding(&mut self, condition: &Expr, columns: &Columns) {
        let RelationOp::Join { right, is_preserved: [true, false], .. } = &self.step else { return };
        if !implied(columns, condition).iter().any(|(id, test)| right.ids.contains(id) && test.rules_out_null()) {
            return;
        }
        if let RelationOp::Join { left, right, conditions, .. } = std::mem::replace(self, Self::one_row()).step {
            *self = left.inner_join(*right);
            for condition in conditions {
                self.filter(condition, columns);
            }
        }
    }

    fn filter_reading(&mut self, condition: Expr, read: &Ids, columns: &Columns) {
        self.drop_padding(&condition, columns);
        if let RelationOp::Union(inputs, ids) = &mut self.step
            && !columns.has_subquery(&condition)
        {
            for (input, own) in inputs {
                input.filter(renamed(condition.clone(), ids, own), columns);
            }
            return;
        }
        // Beneath a filter that cannot itself go further down, it would run before the conditions that guard it.
        if let RelationOp::Filter(input, conditions) = &mut self.step
            && input.input_for(read).is_none()
        {
            return conditions.push(condition);
        }
        if let Some(input) = self.input_for(read) {
            return input.filter_reading(condition, read, columns);
        }
        if let RelationOp::Scan(ScanStep { filters: conditions, .. }) | RelationOp::InnerJoin(_, conditions) =
            &mut self.step
        {
            return conditions.push(condition);
        }
        let input = std::mem::replace(self, Self::one_row());
        *self = Self::new(RelationOp::Filter(Box::new(input), vec![condition]));
    }

    /// The scan in which rows may be passed over by their value in this column.
    pub fn scan_of(&mut self, id: ColumnId) -> Option<&mut ScanStep> {
        if let RelationOp::Scan(_) = self.step {
            return self.as_scan();
        }
        self.input_for(&Ids::from([id]))?.scan_of(id)
    }

    fn as_scan(&mut self) -> Option<&mut ScanStep> {
        if let RelationOp::Scan(scan) = &mut self.step { Some(scan) } else { None }
    }

    pub fn sort(&mut self, order: Vec<SortKey>) {
        let is_sorted_by = |input: &Self| order.iter().all(|key| input.ids.contains(&ColumnId(key.column)));
        match &mut self.step {
            // Only the rows that are left after a limit then need to be computed.
            RelationOp::Compute(input, _) | RelationOp::Filter(input, _)
                if is_sorted_by(input) && input.can_sort_itself() =>
            {
                input.sort(order)
            }
            RelationOp::Scan(scan) => scan.order = order,
            _ => {
                let input = std::mem::replace(self, Self::one_row());
                *self = Self::new(RelationOp::Sort { input: Box::new(input), order, bound: None });
            }
        }
    }

    fn can_sort_itself(&self) -> bool {
        match &self.step {
            RelationOp::Compute(input, _) => input.can_sort_itself(),
            step => matches!(step, RelationOp::Scan(_)),
        }
    }

    pub fn limited(mut self, bound: Bound) -> Self {
        self.pass_bound(&bound);
        Self::new(RelationOp::Limit(Box::new(self), bound))
    }

    fn pass_bound(&mut self, passed: &Bound) {
        match &mut self.step {
            RelationOp::Compute(input, _) => input.pass_bound(passed),
            RelationOp::Scan(scan) => scan.bound = Some(passed.clone()),
            RelationOp::Sort { input, order, bound } => {
                *bound = Some(passed.clone());
                input.limit_left_side(order, passed);
            }
            _ => {}
        }
    }

    /// Each row of a left join's left side gives at least one, so its first rows give all the first of the join's.
    fn limit_left_side(&mut self, order: &[SortKey], bound: &Bound) {
        let is_sorted_by = |input: &Self| order.iter().all(|key| input.ids.contains(&ColumnId(key.column)));
        match &mut self.step {
            RelationOp::Compute(input, _) => input.limit_left_side(order, bound),
            RelationOp::Join { left, is_preserved: [true, false], .. }
                if bound.fetch.is_some() && is_sorted_by(left) =>
            {
                left.sort(order.to_vec());
                **left = std::mem::replace(&mut **left, Self::one_row())
                    .limited(Bound { keeps_skipped: true, ..bound.clone() });
            }
            _ => {}
        }
    }
}

/// With each of the ids in `from` replaced by the one at its place in `to`.
fn renamed(expr: Expr, from: &[ColumnId], to: &[ColumnId]) -> Expr {
    let rename = |part: Expr| {
        Ok(match column_id(&part).and_then(|id| from.iter().position(|&own| own == id)) {
            Some(place) => Transformed::yes(column_reference(to[place])),
            None => Transformed::no(part),
        })
    };
    expr.transform_up(rename).expect("renaming cannot fail").data
}
