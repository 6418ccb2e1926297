//! A table's scan, and how many rows to expect of a relation.

use datafusion_expr::Expr;

use super::{Finished, Finisher, positions};
use crate::plan::{ColumnId, SortKey};
use crate::sql::adhoc::columns::Ids;
use crate::sql::adhoc::constraints::{equality, equates_column, implied};
use crate::sql::adhoc::node::{Constraint, Lookup, Op, Scan, Test};
use crate::sql::adhoc::relation::{Relation, RelationOp, ScanStep};
use crate::sql::binding::typed::Result;
use crate::sql::graph::position;

/// There are no statistics, so it goes by what narrows a relation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    FewRows,
    /// It is looked up by a part of its key, or by an index.
    LookedUp,
    Filtered,
    Whole,
}

impl Finisher<'_> {
    /// Whether the rows with one value of this column can be found without reading the others.
    pub(super) fn leads_an_order(&self, scan: &ScanStep, id: ColumnId) -> bool {
        let relation = &self.plan.relations[scan.relation];
        let key = relation.table.iter().filter_map(|table| table.key.as_ref());
        let mut orders = key.chain(relation.indexes.iter().map(|index| &index.columns));
        orders.any(|columns| columns.first().is_some_and(|&first| scan.ids[first] == id))
    }

    fn equated<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> Ids {
        let all = conditions.into_iter().flat_map(|condition| implied(self.columns, condition));
        all.filter(|(_, test)| test.is_equality()).map(|(id, _)| id).collect()
    }

    pub(super) fn size(&self, relation: &Relation) -> Size {
        match &relation.step {
            RelationOp::Scan(scan) => {
                let equated = self.equated(&scan.filters);
                let key = self.plan.relations[scan.relation].table.as_ref().and_then(|table| table.key.as_ref());
                if key.is_some_and(|key| key.iter().all(|&column| equated.contains(&scan.ids[column]))) {
                    Size::FewRows
                } else if equated.iter().any(|&id| self.leads_an_order(scan, id)) {
                    Size::LookedUp
                } else if scan.filters.is_empty() {
                    Size::Whole
                } else {
                    Size::Filtered
                }
            }
            RelationOp::Constant { .. } | RelationOp::Limit(..) => Size::FewRows,
            RelationOp::Aggregate { key, .. } if key.is_empty() => Size::FewRows,
            RelationOp::Lookup(input, _) => self.size(input).min(Size::LookedUp),
            RelationOp::Filter(input, _) | RelationOp::Aggregate { input, .. } => self.size(input).min(Size::Filtered),
            RelationOp::InnerJoin(inputs, _) => {
                inputs.iter().map(|input| self.size(input)).min().unwrap_or(Size::Whole)
            }
            RelationOp::Union(inputs, _) => {
                inputs.iter().map(|(input, _)| self.size(input)).max().unwrap_or(Size::Whole)
            }
            RelationOp::Compute(input, _)
            | RelationOp::Distinct(input, _)
            | RelationOp::Sort { input, .. }
            | RelationOp::Unnest(input, _)
            | RelationOp::Window(input, ..)
            | RelationOp::Join { left: input, .. }
            | RelationOp::Lateral { left: input, .. } => self.size(input),
        }
    }

    pub(super) fn scan(&mut self, mut scan: ScanStep, needed: &Ids) -> Result<Finished> {
        let correlated = Vec::from_iter(scan.filters.iter().filter(|filter| self.columns.is_correlated(filter)));
        let mut narrowing = correlated.iter().flat_map(|filter| implied(self.columns, filter));
        let has_lookup_key = correlated.iter().any(|filter| self.lookup_key(filter).is_some());
        let is_direct =
            narrowing.any(|(id, test)| self.leads_an_order(&scan, id) && (test.is_equality() || !has_lookup_key));
        if !correlated.is_empty() && !is_direct {
            let correlated = Vec::from_iter(scan.filters.extract_if(.., |filter| self.columns.is_correlated(filter)));
            // Its rows serve every run, whatever the first one needs.
            scan.join_keys.clear();
            scan.bound = None;
            return self.lookup(Relation::new(RelationOp::Scan(scan)), correlated, needed);
        }
        let mut read = needed | &self.columns.read_by_all(&scan.filters);
        read.extend(scan.order.iter().map(|key| ColumnId(key.column)));
        let layout = Vec::from_iter(scan.ids.iter().copied().filter(|id| read.contains(id)));
        let mut constraints = Vec::new();
        for (id, test) in scan.filters.iter().flat_map(|filter| implied(self.columns, filter)) {
            constraints.push(Constraint { column: position(&scan.ids, id), test: test.compile(self.columns)? });
        }
        for &(id, number) in &scan.join_keys {
            constraints.push(Constraint { column: position(&scan.ids, id), test: Test::JoinKey(number) });
        }
        let in_relation = |key: &SortKey| SortKey { column: position(&scan.ids, ColumnId(key.column)), ..*key };
        let op = Op::Scan(Scan {
            relation: scan.relation,
            columns: positions(&scan.ids, &layout),
            has_only_equalities: constraints.len() == scan.filters.len()
                && scan.filters.iter().all(|filter| equates_column(self.columns, filter)),
            constraints,
            filters: self.columns.compile_all(&scan.filters, &layout)?,
            order: scan.order.iter().map(in_relation).collect(),
            bound: scan.bound,
        });
        Ok((op, layout))
    }

    /// Whether a correlated subquery should compute this relation once, and not run it with these conditions for each row.
    /// A scan decides that for itself, and so does each scan of a join.
    pub fn is_worth_keeping(&self, relation: &mut Relation, conditions: &[Expr]) -> bool {
        let equated = self.equated(conditions.iter().filter(|condition| self.columns.is_correlated(condition)));
        let is_direct =
            equated.into_iter().any(|id| relation.scan_of(id).is_some_and(|scan| self.leads_an_order(scan, id)));
        !is_direct
            && !matches!(relation.step, RelationOp::Scan(_) | RelationOp::InnerJoin(..) | RelationOp::Join { .. })
    }

    /// For `a = b`, where `a` is of the row alone and `b` of the enclosing queries alone: those two.
    fn lookup_key(&self, condition: &Expr) -> Option<(Expr, Expr)> {
        let [left, right] = equality(condition)?;
        let fits = |&(own, outer): &(&Expr, &Expr)| {
            !self.columns.is_correlated(own)
                && self.columns.read_by(outer).is_empty()
                && self.columns.is_correlated(outer)
        };
        [(left, right), (right, left)].into_iter().find(fits).map(|(own, outer)| (own.clone(), outer.clone()))
    }

    /// Without a key or an index to go by, a correlated subquery would scan the table for each outer row.
    pub(super) fn lookup(&mut self, input: Relation, conditions: Vec<Expr>, needed: &Ids) -> Result<Finished> {
        let mut key = Vec::new();
        let mut values = Vec::new();
        let mut computed = Vec::new();
        let mut others = Vec::new();
        for filter in conditions {
            match self.lookup_key(&filter) {
                Some((own, outer)) => {
                    key.push(self.columns.column_for(own, &mut computed)?);
                    values.push(outer);
                }
                None => others.push(filter),
            }
        }
        let mut read = needed | &self.columns.read_by_all(&others);
        read.extend(&key);
        let (input, layout) = self.input(input.computing(computed), &read)?;
        let values = self.columns.compile_all(&values, &[])?;
        let lookup =
            Op::Lookup(Lookup { id: self.columns.next_number(), input, key: positions(&layout, &key), values });
        if others.is_empty() {
            return Ok((lookup, layout));
        }
        let found = self.node((lookup, layout.clone()), &layout);
        Ok((Op::Filter(found, self.columns.compile_all(&others, &layout)?), layout))
    }
}
