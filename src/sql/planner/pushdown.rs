//! Moves conditions towards the tables, and gathers inner joins so that their order can be chosen.

use datafusion_expr::Expr;

use super::conditions::factored;
use crate::sql::logical::{Join, Logical, Scalar, Variable, VariableSet, markers, substituted, variables_in};

/// The rows of `plan` that meet the conditions.
pub fn pushed(mut plan: Logical, mut conditions: Vec<Expr>) -> Logical {
    for subquery in plan.parts().subqueries {
        *subquery = pushed(std::mem::take(subquery), Vec::new());
    }
    match plan {
        Logical::Filter(input, own) => {
            let (plain, with_subqueries): (Vec<Scalar>, Vec<Scalar>) =
                own.into_iter().partition(|own| own.subqueries.is_empty());
            let plain = plain.iter().flat_map(|condition| factored(&condition.expr));
            pushed(*input, plain.chain(conditions).collect()).filtered(with_subqueries)
        }
        Logical::Join(join) if can_be_reordered(&join) => inner_join(Logical::Join(join), conditions),
        Logical::Join(join) if !join.is_as_of() => other_join(*join, conditions),
        Logical::Union(inputs, columns) => {
            let passed = Vec::from_iter(conditions.extract_if(.., |condition| !markers::reads_clock(condition)));
            let inputs = inputs.into_iter().map(|input| {
                let values =
                    Vec::from_iter(columns.iter().copied().zip(input.columns().into_iter().map(Variable::expr)));
                pushed(input, passed.iter().filter_map(|condition| translated(condition, &values)).collect())
            });
            Logical::Union(inputs.collect(), columns).filtered(conditions)
        }
        _ => {
            let values = passed_values(&plan);
            let mut passed = Vec::new();
            conditions
                .retain(|condition| translated(condition, &values).map(|condition| passed.push(condition)).is_none());
            for input in plan.parts().inputs {
                *input = pushed(std::mem::take(input), std::mem::take(&mut passed));
            }
            plan.filtered(conditions)
        }
    }
}

/// The columns by which an operator's rows can be filtered before it, each with its value there.
fn passed_values(plan: &Logical) -> Vec<(Variable, Expr)> {
    let as_they_are = |columns: Vec<Variable>| columns.into_iter().map(|column| (column, column.expr())).collect();
    let mut values: Vec<(Variable, Expr)> = match plan {
        Logical::Project(_, items) => items
            .iter()
            .filter(|(_, item)| item.subqueries.is_empty())
            .map(|(variable, item)| (*variable, item.expr.clone()))
            .collect(),
        Logical::Aggregate { key, .. } => key.clone(),
        Logical::Distinct(input) => as_they_are(input.columns()),
        Logical::Unnest(unnest) => as_they_are(unnest.input.columns()),
        Logical::Window(window) => as_they_are(window.partition.iter().filter_map(Variable::of).collect()),
        Logical::Limit(limit) => as_they_are(limit.partition.iter().filter_map(Variable::of).collect()),
        _ => Vec::new(),
    };
    // Any other would be computed twice.
    values.retain(|(_, value)| matches!(value, Expr::Column(_) | Expr::Literal(..)));
    values
}

/// A condition on `now()` stores the rows that it tests, so it stays where there are fewest.
fn translated(condition: &Expr, values: &[(Variable, Expr)]) -> Option<Expr> {
    let value_of = |variable: Variable| values.iter().find(|(own, _)| *own == variable).map(|(_, value)| value.clone());
    let can_pass = !values.is_empty() && !markers::reads_clock(condition);
    (can_pass && variables_in(condition).into_iter().all(|variable| value_of(variable).is_some()))
        .then(|| substituted(condition.clone(), &value_of))
}

fn can_be_reordered(join: &Join) -> bool {
    join.is_preserved == [false; 2] && join.domain.is_none() && !join.is_as_of()
}

/// Takes out the conditions that read only this input.
fn own_conditions(input: &Logical, conditions: &mut Vec<Expr>) -> Vec<Expr> {
    let columns = VariableSet::from_iter(input.columns());
    conditions.extract_if(.., |condition| variables_in(condition).is_subset(&columns)).collect()
}

fn gather(plan: Logical, inputs: &mut Vec<Logical>, conditions: &mut Vec<Expr>) {
    match plan {
        Logical::Join(join) if can_be_reordered(&join) => {
            gather(join.left, inputs, conditions);
            gather(join.right, inputs, conditions);
            conditions.extend(join.conditions.iter().flat_map(|condition| factored(&condition.expr)));
        }
        _ => inputs.push(plan),
    }
}

fn inner_join(plan: Logical, above: Vec<Expr>) -> Logical {
    let mut inputs = Vec::new();
    let mut conditions = Vec::new();
    gather(plan, &mut inputs, &mut conditions);
    conditions.extend(above);
    let inputs = inputs.into_iter().map(|input| {
        let own = own_conditions(&input, &mut conditions);
        pushed(input, own)
    });
    let inputs = inputs.collect();
    let (on_clock, others): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().partition(markers::reads_clock);
    Logical::InnerJoin(inputs, others).filtered(on_clock)
}

fn other_join(mut join: Join, mut above: Vec<Expr>) -> Logical {
    let mut on = Vec::from_iter(join.conditions.iter().flat_map(|condition| factored(&condition.expr)));
    let [keeps_left, keeps_right] = join.is_preserved;
    for (side, is_preserved, is_padded) in
        [(&mut join.left, keeps_left, keeps_right), (&mut join.right, keeps_right, keeps_left)]
    {
        let mut own = if is_preserved { Vec::new() } else { own_conditions(side, &mut on) };
        if !is_padded {
            own.extend(own_conditions(side, &mut above));
        }
        *side = pushed(std::mem::take(side), own);
    }
    join.conditions = on.into_iter().map(Scalar::from).collect();
    Logical::Join(Box::new(join)).filtered(above)
}
