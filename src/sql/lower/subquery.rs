//! Lowers `IN (SELECT ...)` and `EXISTS`, as joins that tell each row whether it has a match.

use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Expr, lit, when};

use super::join::Kind;
use super::{Computed, Lowering, Result, place_of};
use crate::sql::graph::flow::{Flow, without_repeats};
use crate::sql::graph::{ColumnId, column_id, column_reference, ids_in};
use crate::sql::logical::{Domain, Scalar, Subquery, SubqueryKind, Variable};

impl Lowering<'_> {
    /// Adds to `flow` and `scope` a column for each subquery of `scalar`.
    /// Where that is a condition, and no more than its subquery, it does not matter whether it is false or NULL.
    pub fn add_subqueries(
        &mut self,
        scalar: &Scalar,
        is_condition: bool,
        flow: &mut Flow,
        scope: &mut Vec<Variable>,
    ) -> Result<()> {
        for subquery in &scalar.subqueries {
            let wants_null = !is_condition || scalar.expr != subquery.result.expr();
            let found = self.subquery_value(flow, scope, subquery, wants_null)?;
            flow.columns.push((found, format!("subquery {}", flow.columns.len())));
            scope.push(subquery.result);
        }
        Ok(())
    }

    /// Makes the distinct values that a subquery takes from these rows readable in it.
    pub fn add_domain(&mut self, domain: Option<&Domain>, flow: &Flow, scope: &[Variable]) -> Result<()> {
        if let Some(Domain { number, columns }) = domain {
            let key = columns.iter().map(|&column| flow.columns[place_of(scope, column)].clone()).collect();
            let values = self.group(&Flow { window: None, ..flow.clone() }, key, Vec::new())?;
            self.domains.insert(*number, values);
        }
        Ok(())
    }

    /// Gives the column with the value of `IN` or `EXISTS`.
    fn subquery_value(
        &mut self,
        flow: &mut Flow,
        scope: &[Variable],
        subquery: &Subquery,
        wants_null: bool,
    ) -> Result<ColumnId> {
        self.add_domain(subquery.domain.as_ref(), flow, scope)?;
        let mut inner = self.lower(&subquery.plan)?;
        if inner.shares_columns_with(flow) {
            inner = self.renamed(inner);
        }
        let both = Flow { columns: [&flow.columns[..], &inner.columns].concat(), ..Flow::default() };
        let scope = [scope, &subquery.plan.columns()].concat();
        let conditions =
            Vec::from_iter(subquery.conditions.iter().map(|condition| self.resolve(condition, &both, &scope)));
        let SubqueryKind::In { sought, selected } = &subquery.kind else { return self.mark(flow, inner, conditions) };
        let [tested, selected] = [sought, selected].map(|value| self.resolve(value, &both, &scope));
        let mut with_equality = conditions.clone();
        with_equality.push(tested.clone().eq(selected.clone()));
        let found = self.mark(flow, inner.clone(), with_equality)?;
        if !wants_null {
            return Ok(found);
        }
        // With no match, a NULL on either side leaves the answer unknown. `found` must get through the next join.
        let mut computed = Computed::default();
        let has_null = column_reference(self.resolved_value(selected.is_null(), &inner, &mut computed)?);
        self.compute(&mut inner, computed);
        flow.columns.push((found, String::new()));
        let is_unknown = self.mark(flow, inner, [conditions, vec![has_null.or(tested.is_null())]].concat())?;
        flow.columns.pop();
        let unless_unknown = when(column_reference(found), lit(true))
            .when(column_reference(is_unknown), lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false))?;
        let mut computed = Computed::default();
        let answer = self.resolved_value(unless_unknown, flow, &mut computed)?;
        self.compute(flow, computed);
        Ok(answer)
    }

    /// Gives the column that tells whether `inner` has a row that meets the conditions.
    fn mark(&mut self, flow: &mut Flow, mut inner: Flow, conditions: Vec<Expr>) -> Result<ColumnId> {
        // Only the first and the last of equal rows can change an answer, so the others do not reach the join.
        let outer = flow.carried();
        let mut computed = Computed::default();
        let mut read: Vec<ColumnId> = conditions.iter().flat_map(ids_in).filter(|id| !outer.contains(id)).collect();
        if read.is_empty() {
            read.push(self.resolved_value(lit(true), &inner, &mut computed)?);
            self.compute(&mut inner, computed);
        }
        let read = without_repeats(&read);
        let key = read.iter().map(|&id| (id, self.graph.columns[id].name.clone())).collect();
        let distinct = self.group(&inner, key, Vec::new())?;
        let mut on_distinct = Vec::new();
        for condition in conditions {
            let renamed = condition.transform_up(|part| {
                let place = column_id(&part).and_then(|id| read.iter().position(|&known| known == id));
                Ok(Transformed::yes(place.map_or(part, |place| column_reference(distinct.columns[place].0))))
            });
            on_distinct.push(renamed?.data);
        }
        let (marked, matched) = self.connect([flow.clone(), distinct], [true, false], &Kind::Mark, on_distinct)?;
        *flow = marked;
        Ok(matched)
    }
}
