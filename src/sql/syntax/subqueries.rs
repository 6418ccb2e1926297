//! Rewrites `VALUES`, and the comparisons with a subquery, in terms of values, `IN` and `EXISTS`.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArguments, Ident, Query, Select, SelectItem, SetExpr, TableAliasColumnDef,
    TableFactor, Values, VisitMut, VisitorMut,
};
use sqlparser::parser::Parser;

use super::build::{binary, call, function_name, negated_if, null};
use super::grammar::Grammar;
use super::spelling::{fields_of, joined};

static NO_TABLE: LazyLock<Box<Query>> = LazyLock::new(|| template("SELECT 1"));
static SOME_ROWS: LazyLock<Box<Query>> = LazyLock::new(|| template(r#"SELECT 1 FROM (SELECT 1) AS "(rows)""#));
/// Any comparison with these has the result that it has with all the rows.
static EXTREMES: LazyLock<Box<Query>> = LazyLock::new(|| {
    template(
        r#"SELECT (ARRAY[min(v), max(v), CASE WHEN count(v) = count(*) THEN min(v) END])[1:least(3 * count(*), 3)]
           FROM (SELECT 1) AS "(rows)"(v)"#,
    )
});

fn template(text: &str) -> Box<Query> {
    Parser::new(&Grammar).try_with_sql(text).and_then(|mut parser| parser.parse_query()).expect("it is a query")
}

pub fn rewrite(tree: &mut impl VisitMut) {
    _ = tree.visit(&mut Rewriter);
}

/// A template, with `rows` for the subquery in its FROM, and as `change` leaves it.
fn over(template: &Query, rows: &Query, change: impl FnOnce(&mut Select)) -> Box<Query> {
    let mut query = Box::new(template.clone());
    if let SetExpr::Select(select) = &mut *query.body {
        if let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation {
            **subquery = rows.clone();
        }
        change(select);
    }
    query
}

/// A SELECT from a subquery. `change` is also given the comparison of `fields` with its row, and whether that has a NULL.
fn comparing(
    fields: &[&Expr],
    op: &BinaryOperator,
    rows: &Query,
    change: impl FnOnce(&mut Select, Expr, Expr),
) -> Box<Query> {
    let names = Vec::from_iter((1..=fields.len()).map(|place| Ident::with_quote('"', format!("(field {place})"))));
    let columns = Vec::from_iter(names.iter().cloned().map(Expr::Identifier));
    let own = Expr::Tuple(fields.iter().copied().cloned().collect());
    over(&SOME_ROWS, rows, |select| {
        change(select, binary(own, op.clone(), Expr::Tuple(columns.clone())), has_null(&columns));
        if let TableFactor::Derived { alias: Some(alias), .. } = &mut select.from[0].relation {
            alias.columns = names.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
        }
    })
}

fn has_row(fields: &[&Expr], op: &BinaryOperator, rows: &Query, test: impl FnOnce(Expr, Expr) -> Expr) -> Expr {
    let subquery =
        comparing(fields, op, rows, |select, comparison, has_null| select.selection = Some(test(comparison, has_null)));
    Expr::Exists { subquery, negated: false }
}

fn has_null<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Expr {
    let tests = values.into_iter().map(|value| Expr::IsNull(Box::new(value.clone())));
    joined(tests.collect(), &BinaryOperator::Or).unwrap_or_else(null)
}

/// `(a, b) = ANY (SELECT ...)` is NULL if it holds for no row, and a NULL leaves that open for one.
fn any_row(fields: &[&Expr], op: &BinaryOperator, rows: &Query) -> Expr {
    use BinaryOperator::{And, Or};
    let is_open = |comparison: Expr| Expr::IsUnknown(Box::new(comparison));
    // The first searches only the rows that have a NULL. The second searches all, but only for fields that have one.
    let by_its_null = has_row(fields, op, rows, |comparison, has_null| binary(has_null, And, is_open(comparison)));
    let by_our_null =
        binary(has_null(fields.iter().copied()), And, has_row(fields, op, rows, |comparison, _| is_open(comparison)));
    let holds = has_row(fields, op, rows, |comparison, _| comparison);
    binary(holds, Or, binary(binary(by_its_null, Or, by_our_null), And, null()))
}

/// Where NULL counts as false, the search for a row that leaves it open can be spared.
fn rewrite_row_conditions(condition: &mut Expr) {
    match condition {
        Expr::Nested(inner) => rewrite_row_conditions(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            rewrite_row_conditions(left);
            rewrite_row_conditions(right);
        }
        Expr::InSubquery { expr, subquery, negated: false } if let Some(fields) = fields_of(expr) => {
            *condition = has_row(&fields, &BinaryOperator::Eq, subquery, |comparison, _| comparison);
        }
        _ => {}
    }
}

fn opposite(op: &BinaryOperator) -> BinaryOperator {
    use BinaryOperator as B;
    let pairs = [(B::Eq, B::NotEq), (B::Lt, B::GtEq), (B::Gt, B::LtEq)];
    let other =
        pairs.into_iter().find_map(|(one, other)| if one == *op { Some(other) } else { (other == *op).then_some(one) });
    other.unwrap_or_else(|| op.clone())
}

fn replacement(expr: &mut Expr) -> Option<Expr> {
    let is_any = matches!(expr, Expr::AnyOp { .. });
    match expr {
        Expr::InSubquery { expr, subquery, negated } => {
            Some(negated_if(*negated, any_row(&fields_of(expr)?, &BinaryOperator::Eq, subquery)))
        }
        Expr::BinaryOp { left, op, right }
            if let Expr::Subquery(rows) = &**right
                && opposite(op) != *op =>
        {
            let select_it =
                |select: &mut Select, comparison, _| select.projection = vec![SelectItem::UnnamedExpr(comparison)];
            Some(Expr::Subquery(comparing(&fields_of(left)?, op, rows, select_it)))
        }
        Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
            let Expr::Subquery(subquery) = &**right else { return None };
            // ALL fails where ANY of the opposite holds.
            let op = if is_any { compare_op.clone() } else { opposite(compare_op) };
            if let Some(fields) = fields_of(left) {
                return Some(negated_if(!is_any, any_row(&fields, &op, subquery)));
            }
            if op == BinaryOperator::Eq {
                return Some(Expr::InSubquery { expr: left.clone(), subquery: subquery.clone(), negated: !is_any });
            }
            **right = Expr::Subquery(over(&EXTREMES, subquery, |_| {}));
            None
        }
        _ => None,
    }
}

/// Each column becomes an array, which gives its values one type.
fn as_select(values: &Values) -> Option<SetExpr> {
    let width = values.rows.first()?.len();
    if values.rows.iter().any(|row| row.len() != width) {
        return None;
    }
    let mut select = NO_TABLE.body.as_select()?.clone();
    select.projection.clear();
    for column in 0..width {
        let expr = match &values.rows[..] {
            [only] => only[column].clone(),
            rows => call("unnest", [call("make_array", rows.iter().map(|row| row[column].clone()))]),
        };
        select.projection.push(SelectItem::ExprWithAlias { expr, alias: Ident::new(format!("column{}", column + 1)) });
    }
    Some(SetExpr::Select(Box::new(select)))
}

fn rewrite_values(body: &mut SetExpr) {
    match body {
        SetExpr::Values(values) if let Some(select) = as_select(values) => *body = select,
        SetExpr::SetOperation { left, right, .. } => {
            rewrite_values(left);
            rewrite_values(right);
        }
        _ => {}
    }
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        rewrite_values(&mut query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select.selection.iter_mut().chain(&mut select.having).for_each(rewrite_row_conditions);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr
            && let Expr::Function(Function { name, args: FunctionArguments::Subquery(rows), .. }) = &**right
            && function_name(name) == "array"
        {
            **right = Expr::Subquery(rows.clone());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(rewritten) = replacement(expr) {
            *expr = rewritten;
        }
        ControlFlow::Continue(())
    }
}
