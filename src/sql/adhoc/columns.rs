//! Every value that a query names, by a number that stays the same wherever its expression is moved.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, ExprSchemable};

use super::guards::guarded;
use super::node::{Computation, Scalar, Subquery, SubqueryCall};
use crate::plan::ColumnId;
use crate::sql::binding::call::{CAST, SORTABLE};
use crate::sql::binding::executable;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::Result;
use crate::sql::graph::{column_id, position};
use crate::sql::limits;

pub type Ids = BTreeSet<ColumnId>;

const CHEAP_CALLS: [&str; 5] = [CAST, SORTABLE, "corrected", "coalesce", "ANY"];

pub enum Origin {
    Row,
    /// `now()` or a parameter.
    Parameter(usize),
    /// A slot with a column of an enclosing query.
    Outer(usize),
    Subquery {
        subquery: Arc<Subquery>,
        captures: Vec<(ColumnId, usize)>,
        sought: Option<Expr>,
    },
}

#[derive(Default)]
pub struct Columns {
    all: Vec<(DataType, Origin)>,
    /// How many subqueries, lookups and passed keys have been numbered.
    numbered: usize,
}

pub fn named_in(expr: &Expr) -> Ids {
    let mut ids = Ids::new();
    _ = expr.apply(|part| {
        ids.extend(column_id(part));
        Ok(TreeNodeRecursion::Continue)
    });
    ids
}

impl Columns {
    pub fn add(&mut self, ty: DataType, origin: Origin) -> ColumnId {
        self.all.push((ty, origin));
        ColumnId(self.all.len() - 1)
    }

    pub fn next_number(&mut self) -> usize {
        self.numbered += 1;
        self.numbered
    }

    pub fn ty(&self, id: ColumnId) -> &DataType {
        &self.all[id.0].0
    }

    pub fn origin(&self, id: ColumnId) -> &Origin {
        &self.all[id.0].1
    }

    /// The column of its input that an expression is, if it is no more.
    pub fn as_row_column(&self, expr: &Expr) -> Option<ColumnId> {
        column_id(expr).filter(|&id| matches!(self.origin(id), Origin::Row))
    }

    /// The column that holds an expression. If that is a new one, it is added to `computed`.
    pub fn column_for(&mut self, expr: Expr, computed: &mut Vec<(ColumnId, Expr)>) -> Result<ColumnId> {
        if let Some(id) = self.as_row_column(&expr) {
            return Ok(id);
        }
        let id = self.add(self.type_of(&expr)?, Origin::Row);
        computed.push((id, expr));
        Ok(id)
    }

    /// The columns of its input that it needs.
    pub fn read_by(&self, expr: &Expr) -> Ids {
        let mut read = Ids::new();
        for id in named_in(expr) {
            match self.origin(id) {
                Origin::Row => read.extend([id]),
                Origin::Parameter(_) | Origin::Outer(_) => {}
                Origin::Subquery { captures, sought, .. } => {
                    read.extend(captures.iter().map(|&(id, _)| id));
                    read.extend(sought.iter().flat_map(|sought| self.read_by(sought)));
                }
            }
        }
        read
    }

    pub fn read_by_all<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Ids {
        exprs.into_iter().flat_map(|expr| self.read_by(expr)).collect()
    }

    pub fn has_subquery(&self, expr: &Expr) -> bool {
        named_in(expr).into_iter().any(|id| matches!(self.origin(id), Origin::Subquery { .. }))
    }

    /// Whether it depends on a row of an enclosing query.
    pub fn is_correlated(&self, expr: &Expr) -> bool {
        named_in(expr).into_iter().any(|id| match self.origin(id) {
            Origin::Row | Origin::Parameter(_) => false,
            Origin::Outer(_) => true,
            Origin::Subquery { subquery, captures, sought } => {
                subquery.outer_slots.len() > captures.len() || sought.iter().any(|sought| self.is_correlated(sought))
            }
        })
    }

    fn schema(&self, ids: impl IntoIterator<Item = ColumnId>) -> Schema {
        Schema::new(Vec::from_iter(ids.into_iter().map(|id| Field::new(id.to_string(), self.ty(id).clone(), true))))
    }

    /// A library's function can spell a nested type otherwise than our columns do.
    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        let ty = expr.get_type(&DFSchema::try_from(self.schema(named_in(expr)))?)?;
        let is_only_compared = matches!(ty, DataType::Decimal256(..));
        Ok(SqlType::holding(&ty).filter(|_| !is_only_compared).map_or(ty, |ty| ty.arrow()))
    }

    /// `layout` has its input's columns, in their order.
    pub fn compile(&self, expr: &Expr, layout: &[ColumnId]) -> Result<Scalar> {
        limits::check_deadline()?;
        if let Expr::Literal(value, _) = expr {
            return Ok(Scalar::Constant(value.cast_to(&self.type_of(expr)?)?));
        }
        let mut columns = Vec::new();
        let mut slots = Vec::new();
        let mut has_subqueries = false;
        for id in named_in(expr) {
            match self.origin(id) {
                Origin::Parameter(slot) | Origin::Outer(slot) => slots.push((id, *slot)),
                Origin::Subquery { .. } if !layout.contains(&id) => has_subqueries = true,
                Origin::Row | Origin::Subquery { .. } => columns.push((id, position(layout, id))),
            }
        }
        let subqueries = if has_subqueries { self.subquery_calls(expr, layout)? } else { Vec::new() };
        match (expr, &columns[..], &slots[..]) {
            (Expr::Column(_), [(_, column)], _) => return Ok(Scalar::Column(*column)),
            (Expr::Column(_), _, [(_, slot)]) => return Ok(Scalar::Slot(*slot)),
            _ => {}
        }
        let (mut ids, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let (subquery_ids, subqueries): (Vec<_>, Vec<_>) = subqueries.into_iter().unzip();
        let (slot_ids, slots): (Vec<_>, Vec<_>) = slots.into_iter().unzip();
        ids.extend(subquery_ids);
        let with_slots = DFSchema::try_from(self.schema(ids.iter().copied().chain(slot_ids)))?;
        let mut literal_bytes = 0;
        let mut is_cheap = true;
        expr.apply(|part| {
            match part {
                Expr::Literal(value, _) => literal_bytes = value.size().max(literal_bytes),
                Expr::ScalarFunction(call) => is_cheap &= CHEAP_CALLS.contains(&call.name()),
                Expr::Like(_) => is_cheap = false,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Scalar::Computed(Arc::new(Computation {
            physical: executable::create(expr.clone(), &with_slots)?,
            schema: Arc::new(self.schema(ids)),
            columns,
            width: layout.len(),
            subqueries,
            slots,
            result: self.type_of(expr)?,
            literal_bytes,
            is_cheap,
        })))
    }

    /// Those whose results are not in `layout` yet.
    fn subquery_calls(&self, expr: &Expr, layout: &[ColumnId]) -> Result<Vec<(ColumnId, SubqueryCall)>> {
        let is_wanted = |id| matches!(self.origin(id), Origin::Subquery { .. }) && !layout.contains(&id);
        let mut layout = layout.to_vec();
        let mut calls = Vec::new();
        for (id, guards) in guarded(expr, &is_wanted) {
            let Origin::Subquery { subquery, captures, sought } = self.origin(id) else { continue };
            let call = SubqueryCall {
                subquery: subquery.clone(),
                captures: captures.iter().map(|&(id, slot)| (position(&layout, id), slot)).collect(),
                sought: sought.as_ref().map(|sought| self.compile(sought, &layout)).transpose()?,
                guards: self.compile_all(&guards, &layout)?,
            };
            calls.push((id, call));
            layout.push(id);
        }
        Ok(calls)
    }

    pub fn compile_all(&self, exprs: &[Expr], layout: &[ColumnId]) -> Result<Vec<Scalar>> {
        exprs.iter().map(|expr| self.compile(expr, layout)).collect()
    }
}
