//! Writes an expression in terms of ids. Its parameters, outer columns and subqueries get ids too.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DataFusionError};
use datafusion_expr::{Expr, SortExpr};

use super::{Builder, Built, Nesting, Scope};
use crate::plan::{ColumnId, SortKey};
use crate::row::Type;
use crate::sql::adhoc::columns::Origin;
use crate::sql::adhoc::finish::Finisher;
use crate::sql::adhoc::node::{Bound, NOW_SLOT, Subquery, SubqueryKind};
use crate::sql::adhoc::relation::Relation;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::typed::Result;
use crate::sql::graph::column_reference;
use crate::sql::syntax::markers;
use crate::sql::{Problem, sqlstate};

impl Scope {
    fn find(&self, column: &Column) -> Option<ColumnId> {
        self.schema.maybe_index_of_column(column).map(|place| self.ids[place])
    }
}

fn unknown(column: &Column) -> Problem {
    let problem = Problem::new(format!("`{column}` cannot be read here"), "select it in a subquery");
    problem.with_code(sqlstate::UNKNOWN_COLUMN)
}

impl Builder<'_> {
    pub(super) fn expression(&mut self, written: &Expr, names: &Scope) -> Result<Expr> {
        let mut problem = None;
        let rewritten = written.clone().transform_up(|part| match self.part(part, names) {
            Ok(part) => Ok(Transformed::yes(part)),
            Err(found) => Err(DataFusionError::Plan(problem.insert(found).message.clone())),
        });
        match problem {
            Some(problem) => Err(problem),
            None => Ok(rewritten?.data),
        }
    }

    /// What is beneath it has been rewritten.
    fn part(&mut self, part: Expr, names: &Scope) -> Result<Expr> {
        let negated_if = |is_negated: bool, id| if is_negated { !column_reference(id) } else { column_reference(id) };
        let id = match part {
            Expr::Alias(alias) => return Ok(*alias.expr),
            Expr::Column(column) => names.find(&column).ok_or_else(|| unknown(&column))?,
            Expr::OuterReferenceColumn(_, column) => self.outer_column(&column)?,
            Expr::ScalarSubquery(subquery) => self.subquery(SubqueryKind::Value, &subquery, None, names)?,
            Expr::Exists(test) => {
                return Ok(negated_if(test.negated, self.subquery(SubqueryKind::Exists, &test.subquery, None, names)?));
            }
            Expr::InSubquery(test) => {
                let id = self.subquery(SubqueryKind::In, &test.subquery, Some(*test.expr), names)?;
                return Ok(negated_if(test.negated, id));
            }
            _ if let Some(placeholder) = Placeholder::of(&part) => {
                let ty = Some(placeholder.ty().arrow()).filter(|ty| !ty.is_null()).unwrap_or(DataType::Utf8);
                self.parameter(NOW_SLOT + 1 + placeholder.index, ty)
            }
            _ if markers::arguments(&part, markers::NOW).is_some() => self.parameter(NOW_SLOT, Type::Timestamp.arrow()),
            other => return Ok(other),
        };
        Ok(column_reference(id))
    }

    fn parameter(&mut self, slot: usize, ty: DataType) -> ColumnId {
        *self.parameters.entry(slot).or_insert_with(|| self.columns.add(ty, Origin::Parameter(slot)))
    }

    fn outer_column(&mut self, column: &Column) -> Result<ColumnId> {
        let queries = self.enclosing.iter().enumerate().rev();
        let found = queries.filter_map(|(depth, query)| Some((depth, query.names.find(column)?)));
        let (beside, around): (Vec<_>, Vec<_>) =
            found.partition(|&(depth, _)| self.enclosing[depth].kind == Nesting::Beside);
        // A CTE is planned where it is used, and so could mean a query that is further out.
        if self.has_inner_cte && around.len() > 1 {
            let problem = Problem::new(
                format!("`{column}` is a column of two enclosing queries"),
                "give their tables different aliases",
            );
            return Err(problem.with_code(sqlstate::AMBIGUOUS_COLUMN));
        }
        let (mut depth, id) = *around.first().or(beside.first()).ok_or_else(|| unknown(column))?;
        // A query that shares these rows has them as its own, so a subquery of that one captures them there.
        while self.enclosing.get(depth).is_some_and(|query| query.kind == Nesting::Shared) {
            depth += 1;
        }
        if depth == self.enclosing.len() {
            return Ok(id);
        }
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
        Ok(inner_id)
    }

    fn subquery(
        &mut self,
        kind: SubqueryKind,
        written: &datafusion_expr::Subquery,
        sought: Option<Expr>,
        names: &Scope,
    ) -> Result<ColumnId> {
        let (Built { mut relation, names: inner }, enclosing) =
            self.build_within(names, Nesting::Correlated, &written.subquery)?;
        let output = if kind == SubqueryKind::Exists { &[][..] } else { &inner.ids[..] };
        match kind {
            SubqueryKind::Exists => relation = relation.limited(Bound::first(1)),
            // A second row is all that it takes to tell that there are too many.
            SubqueryKind::Value => relation = relation.limited(Bound::first(2)),
            SubqueryKind::In => {}
        }
        let root = Finisher { plan: self.plan, columns: &mut self.columns }.finish(relation, output)?;
        let ty = if kind == SubqueryKind::Value { root.types[0].clone() } else { DataType::Boolean };
        let outer_slots = Vec::from_iter(enclosing.slots);
        let subquery = Arc::new(Subquery { id: self.columns.next_number(), kind, root, outer_slots });
        Ok(self.columns.add(ty, Origin::Subquery { subquery, captures: Vec::from_iter(enclosing.captures), sought }))
    }

    /// A column for each expression. It adds to the input what has to be computed.
    pub(super) fn values(&mut self, written: &[Expr], input: &mut Built) -> Result<Vec<ColumnId>> {
        let mut ids = Vec::new();
        let mut computed = Vec::new();
        for expr in written {
            let expr = self.expression(expr, &input.names)?;
            ids.push(self.columns.column_for(expr, &mut computed)?);
        }
        input.relation = std::mem::replace(&mut input.relation, Relation::one_row()).computing(computed);
        Ok(ids)
    }

    pub(super) fn order(&mut self, written: &[SortExpr], input: &mut Built) -> Result<Vec<SortKey>> {
        let ids = self.values(&Vec::from_iter(written.iter().map(|key| key.expr.clone())), input)?;
        let key = |(key, id): (&SortExpr, ColumnId)| SortKey {
            column: id.0,
            descending: !key.asc,
            nulls_first: key.nulls_first,
        };
        Ok(written.iter().zip(ids).map(key).collect())
    }
}
