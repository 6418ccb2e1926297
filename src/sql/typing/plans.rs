//! Binds the expressions of a logical plan, from its tables up. Each column keeps the name that the planner gave it.

use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{
    Aggregate, Distinct, DistinctOn, Expr, Filter, Join, LogicalPlan, Projection, Sort, Subquery, Union, Window,
};

use super::expressions::{Scope, is_rounded, literal, meaning_of, of_field};
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::binding::unify::{Scales, comparable, unified, with_typed_null_fields};
use crate::sql::functions::registry::condition;

pub fn scope<'a>(schema: &'a DFSchema, outer: &'a [&'a DFSchema]) -> Scope<'a> {
    Scope { schema, outer, bind_subquery }
}

/// `outer` has the columns of the enclosing queries.
pub fn bind(plan: &LogicalPlan, outer: &[&DFSchema]) -> Result<LogicalPlan> {
    let bound = match plan {
        LogicalPlan::Join(join) => return bind_join(join, outer),
        LogicalPlan::Union(union) => return bind_union(union, outer),
        LogicalPlan::Subquery(subquery) => return Ok(LogicalPlan::Subquery(bind_subquery(subquery, None, outer)?.0)),
        _ => plan.inputs().first().map(|input| bind(input, outer)).transpose()?,
    };
    let Some(input) = bound.map(Arc::new) else { return Ok(plan.clone()) };
    let schema = input.schema().clone();
    let scope = scope(&schema, outer);
    let named =
        |exprs: &[Expr]| -> Result<Vec<Expr>> { exprs.iter().map(|expr| named_as(expr, scope.bind(expr)?)).collect() };
    Ok(match plan {
        LogicalPlan::Projection(projection) => {
            LogicalPlan::Projection(Projection::try_new(named(&projection.expr)?, input)?)
        }
        LogicalPlan::Filter(filter) => {
            LogicalPlan::Filter(Filter::try_new(condition("WHERE", scope.bind(&filter.predicate)?)?.expr, input)?)
        }
        LogicalPlan::Aggregate(aggregate) => LogicalPlan::Aggregate(Aggregate::try_new(
            input,
            named(&aggregate.group_expr)?,
            named(&aggregate.aggr_expr)?,
        )?),
        LogicalPlan::Window(window) => LogicalPlan::Window(Window::try_new(named(&window.window_expr)?, input)?),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let keys = distinct.on_expr.iter().map(|key| scope.bind_stored(key)).collect::<Result<_>>()?;
            let order = distinct.sort_expr.as_deref().map(|order| scope.bind_order(order)).transpose()?;
            LogicalPlan::Distinct(Distinct::On(DistinctOn::try_new(keys, named(&distinct.select_expr)?, order, input)?))
        }
        LogicalPlan::Sort(sort) => {
            LogicalPlan::Sort(Sort { expr: scope.bind_order(&sort.expr)?, input, fetch: sort.fetch })
        }
        _ => {
            plan.clone().map_children(|_| Ok(Transformed::yes(LogicalPlan::clone(&input))))?.data.recompute_schema()?
        }
    })
}

fn named_as(written: &Expr, value: Typed) -> Result<Expr> {
    let was_untyped = value.is_untyped();
    let value = value.stored()?;
    if matches!(written, Expr::Column(_)) && value.expr == *written {
        return Ok(value.expr);
    }
    let (table, name) = written.qualified_name();
    let meaning = meaning_of(&value, was_untyped);
    Ok(value.expr.alias_qualified_with_metadata(table, name, Some(meaning)))
}

/// Whether the planner has marked a join's right side as one that names the left's columns. It leaves out one that
/// does so only in a subquery, so they are still tried last.
pub fn reads_left_side(right: &LogicalPlan) -> bool {
    match right {
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) => reads_left_side(right.inputs()[0]),
        _ => matches!(right, LogicalPlan::Subquery(_)),
    }
}

fn bind_join(join: &Join, outer: &[&DFSchema]) -> Result<LogicalPlan> {
    let left = Arc::new(bind(&join.left, outer)?);
    let beside = [left.schema().as_ref()];
    let scopes = if reads_left_side(&join.right) { [outer, &beside] } else { [&beside, outer] };
    let right = Arc::new(bind(&join.right, &scopes.concat())?);
    let mut on = Vec::new();
    for (left_key, right_key) in &join.on {
        let keys = vec![scope(left.schema(), outer).bind(left_key)?, scope(right.schema(), outer).bind(right_key)?];
        let mut keys = comparable("USING", keys)?;
        on.push((keys.remove(0), keys.remove(0)));
    }
    let mut filter = None;
    if let Some(written) = &join.filter {
        let both = left.schema().join(right.schema())?;
        filter = Some(condition("ON", scope(&both, outer).bind(written)?)?.expr);
    }
    Ok(LogicalPlan::Join(Join { left, right, on, filter, ..join.clone() }).recompute_schema()?)
}

fn output_column(plan: &LogicalPlan, place: usize) -> Typed {
    let (table, field) = plan.schema().qualified_field(place);
    of_field(Expr::from((table, field)), field)
}

/// A literal that a SELECT gives as it is, and whose type the other side of a union can still decide.
fn untyped_literal(written: &LogicalPlan, place: usize) -> Option<Typed> {
    let LogicalPlan::Projection(projection) = written else { return None };
    match projection.expr[place].clone().unalias_nested().data {
        Expr::Literal(value @ (ScalarValue::Null | ScalarValue::Utf8(_)), _) => literal(&value).ok(),
        _ => None,
    }
}

/// What makes a column, as far as the plan's last step shows.
fn selected_expr(plan: &LogicalPlan, place: usize) -> Expr {
    match plan {
        LogicalPlan::Projection(projection) => projection.expr[place].clone(),
        _ => output_column(plan, place).expr,
    }
}

/// A parameter that one side selects as it is takes the type of the other side's column.
fn infer_parameters(union: &Union, outer: &[&DFSchema]) -> Result<()> {
    let [left, right] = &union.inputs[..] else { return Ok(()) };
    for (own, other) in [(right, left), (left, right)] {
        let selected =
            Vec::from_iter((0..own.schema().fields().len()).map(|place| selected_expr(own, place).unalias()));
        let placeholders =
            selected.iter().enumerate().filter_map(|(place, expr)| Some((place, Placeholder::of(expr)?)));
        let untyped = Vec::from_iter(placeholders.filter(|(_, placeholder)| placeholder.ty() == SqlType::Unknown));
        if !untyped.is_empty() {
            let other = bind(other, outer)?;
            for (place, placeholder) in untyped {
                placeholder.infer(&output_column(&other, place).ty);
            }
        }
    }
    Ok(())
}

fn bind_union(union: &Union, outer: &[&DFSchema]) -> Result<LogicalPlan> {
    infer_parameters(union, outer)?;
    let inputs = union.inputs.iter().map(|input| bind(input, outer)).collect::<Result<Vec<_>>>()?;
    let mut conformed = vec![Vec::new(); inputs.len()];
    for place in 0..union.schema.fields().len() {
        let sides = union.inputs.iter().zip(&inputs);
        let values = sides
            .map(|(written, bound)| untyped_literal(written, place).unwrap_or_else(|| output_column(bound, place)));
        let selected: Vec<Expr> = inputs.iter().map(|input| selected_expr(input, place)).collect();
        let values = with_typed_null_fields(values.collect(), &selected)?;
        let was_untyped = values.iter().all(Typed::is_untyped);
        for ((exprs, input), value) in conformed.iter_mut().zip(&inputs).zip(unified("UNION", values, Scales::Padded)?)
        {
            let (table, field) = input.schema().qualified_field(place);
            let value = value.stored()?;
            let meaning = meaning_of(&value, was_untyped);
            exprs.push(value.expr.alias_qualified_with_metadata(table.cloned(), field.name(), Some(meaning)));
        }
    }
    let mut projections = Vec::new();
    for (exprs, input) in conformed.into_iter().zip(inputs) {
        projections.push(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?)));
    }
    let fields = projections[0].schema().fields().iter().zip(union.schema.iter());
    let fields = fields
        .map(|(bound, (table, written))| (table.cloned(), Arc::new(bound.as_ref().clone().with_name(written.name()))));
    let schema = Arc::new(DFSchema::new_with_metadata(fields.collect(), union.schema.metadata().clone())?);
    Ok(LogicalPlan::Union(Union { inputs: projections, schema }))
}

fn bind_subquery(subquery: &Subquery, sought: Option<Typed>, outer: &[&DFSchema]) -> Result<(Subquery, Option<Expr>)> {
    let mut plan = bind(&subquery.subquery, outer)?;
    let mut sought_expr = None;
    if let Some(sought) = sought {
        let sought = if is_rounded(plan.schema().field(0)) { sought.rounded_as_stored()? } else { sought };
        let mut selected = output_column(&plan, 0);
        let name = plan.schema().field(0).name().clone();
        // The lowering looks for the subquery's WHERE just beneath its SELECT.
        let own_projection = if let LogicalPlan::Projection(projection) = &plan { Some(projection) } else { None };
        if let Some(projection) = own_projection {
            selected.expr = projection.expr[0].clone().unalias();
        }
        let mut sides = comparable("IN", vec![sought, selected.clone()])?;
        sought_expr = Some(sides.remove(0));
        if sides[0] != selected.expr {
            let input = own_projection.map_or_else(|| Arc::new(plan.clone()), |projection| projection.input.clone());
            plan = LogicalPlan::Projection(Projection::try_new(vec![sides.remove(0).alias(name)], input)?);
        }
    }
    Ok((subquery.with_plan(Arc::new(plan)), sought_expr))
}
