//! Writes an expression in terms of ids. Its parameters, outer columns and subqueries get ids too.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{Expr, SortExpr};

use super::Builder;
use crate::plan::{ColumnId, SortKey};
use crate::row::Type;
use crate::sql::adhoc::columns::Origin;
use crate::sql::adhoc::finish::Finisher;
use crate::sql::adhoc::node::{Bound, NOW_SLOT, Subquery, SubqueryKind};
use crate::sql::adhoc::relation::Relation;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::typed::Result;
use crate::sql::graph::column_reference;
use crate::sql::logical::{self, Scalar, Variable, markers};

impl Builder<'_> {
    pub(super) fn scalar(&mut self, written: &Scalar) -> Result<Expr> {
        for subquery in &written.subqueries {
            let id = self.subquery(subquery)?;
            self.define([subquery.result], &[id]);
        }
        self.expression(&written.expr)
    }

    pub(super) fn conditions(&mut self, written: &[Scalar]) -> Result<Vec<Expr>> {
        let conditions = written.iter().map(|condition| self.scalar(condition)).collect::<Result<Vec<_>>>()?;
        Ok(conditions.into_iter().flat_map(split_conjunction_owned).collect())
    }

    fn expression(&mut self, written: &Expr) -> Result<Expr> {
        let rewritten = written.clone().transform_up(|part| {
            Ok(match self.id_for(&part) {
                Some(id) => Transformed::yes(column_reference(id)),
                None => Transformed::no(part),
            })
        });
        Ok(rewritten?.data)
    }

    fn id_for(&mut self, part: &Expr) -> Option<ColumnId> {
        if let Some(placeholder) = Placeholder::of(part) {
            let ty = Some(placeholder.ty().arrow()).filter(|ty| !ty.is_null()).unwrap_or(DataType::Utf8);
            return Some(self.parameter(NOW_SLOT + 1 + placeholder.index, ty));
        }
        if markers::arguments(part, markers::NOW).is_some() {
            return Some(self.parameter(NOW_SLOT, Type::Timestamp.arrow()));
        }
        let (id, depth) = self.ids[&Variable::of(part)?];
        Some(if depth < self.enclosing.len() { self.outer_column(id, depth) } else { id })
    }

    fn parameter(&mut self, slot: usize, ty: DataType) -> ColumnId {
        *self.parameters.entry(slot).or_insert_with(|| self.columns.add(ty, Origin::Parameter(slot)))
    }

    fn outer_column(&mut self, id: ColumnId, depth: usize) -> ColumnId {
        let (slot, inner_id) = *self.outer_slots.entry(id).or_insert_with(|| {
            let slot = self.slot_count;
            self.slot_count += 1;
            (slot, self.columns.add(self.columns.ty(id).clone(), Origin::Outer(slot)))
        });
        self.outer_reads.push(depth);
        self.enclosing[depth].captures.insert((id, slot));
        for query in &mut self.enclosing[depth..] {
            query.slots.insert(slot);
        }
        inner_id
    }

    fn subquery(&mut self, written: &logical::Subquery) -> Result<ColumnId> {
        let (mut relation, enclosing) = self.build_within(&written.plan)?;
        let mut output = self.ids_of(&written.plan);
        let mut sought_value = None;
        let kind = match &written.kind {
            logical::SubqueryKind::Exists => {
                relation = relation.limited(Bound::first(1));
                output.clear();
                SubqueryKind::Exists
            }
            logical::SubqueryKind::Value => {
                // A second row is all that it takes to tell that there are too many.
                relation = relation.limited(Bound::first(2));
                SubqueryKind::Value
            }
            logical::SubqueryKind::In { sought, selected } => {
                output = self.values([selected], &mut relation)?;
                sought_value = Some(self.expression(sought)?);
                SubqueryKind::In
            }
        };
        let root = Finisher { plan: self.plan, columns: &mut self.columns }.finish(relation, &output)?;
        let ty = if kind == SubqueryKind::Value { root.types[0].clone() } else { DataType::Boolean };
        let outer_slots = Vec::from_iter(enclosing.slots);
        let subquery = Arc::new(Subquery { id: self.columns.next_number(), kind, root, outer_slots });
        Ok(self
            .columns
            .add(ty, Origin::Subquery { subquery, captures: Vec::from_iter(enclosing.captures), sought: sought_value }))
    }

    /// A column for each expression. It adds to the input what has to be computed.
    pub(super) fn values<'e>(
        &mut self,
        written: impl IntoIterator<Item = &'e Expr>,
        input: &mut Relation,
    ) -> Result<Vec<ColumnId>> {
        let exprs = written.into_iter().map(|expr| self.expression(expr)).collect::<Result<_>>()?;
        self.computed(exprs, input)
    }

    /// The same, for expressions in terms of ids.
    pub(super) fn computed(&mut self, exprs: Vec<Expr>, input: &mut Relation) -> Result<Vec<ColumnId>> {
        let mut computed = Vec::new();
        let ids = exprs.into_iter().map(|expr| self.columns.column_for(expr, &mut computed)).collect();
        *input = std::mem::replace(input, Relation::one_row()).computing(computed);
        ids
    }

    pub(super) fn order(&mut self, written: &[SortExpr], input: &mut Relation) -> Result<Vec<SortKey>> {
        let ids = self.values(written.iter().map(|key| &key.expr), input)?;
        let key = |(key, id): (&SortExpr, ColumnId)| SortKey {
            column: id.0,
            descending: !key.asc,
            nulls_first: key.nulls_first,
        };
        Ok(written.iter().zip(ids).map(key).collect())
    }

    pub(super) fn sort(&mut self, written: &[SortExpr], input: &mut Relation) -> Result<()> {
        if !written.is_empty() {
            let order = self.order(written, input)?;
            input.sort(order);
        }
        Ok(())
    }
}
