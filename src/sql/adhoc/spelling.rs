//! Rewrites what only an ad hoc query has in terms of what the planner has.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArguments, Ident, LimitClause, ObjectName, Query,
    Select, SelectItem, SetExpr, TableAlias, TableAliasColumnDef, TableFactor, TimezoneInfo, Value, Values, VisitMut,
    VisitorMut, visit_expressions_mut,
};
use datafusion_sql::sqlparser::parser::Parser;
use indexmap::IndexSet;

use crate::sql::functions::registry::BESIDE;
use crate::sql::syntax::build::{arguments, binary, call, negated_if, null, number, plain_arguments, text};
use crate::sql::syntax::grammar::Grammar;
use crate::sql::syntax::markers::NOW;

static NO_TABLE: LazyLock<Box<Query>> = LazyLock::new(|| template("SELECT 1"));
static SOME_ROWS: LazyLock<Box<Query>> = LazyLock::new(|| template(r#"SELECT 1 FROM (SELECT 1) AS "(rows)""#));
/// Any comparison with these has the result that it has with all the rows.
static EXTREMES: LazyLock<Box<Query>> = LazyLock::new(|| {
    template(
        r#"SELECT unnest(ARRAY[min(v), max(v), CASE WHEN count(v) = count(*) THEN min(v) END]) AS v
           FROM (SELECT 1) AS "(rows)"(v) HAVING count(*) > 0"#,
    )
});
static ARRAY_OF_ROWS: LazyLock<Box<Query>> = LazyLock::new(|| {
    template(r#"SELECT coalesce(array_agg("(element)"), '{}') FROM (SELECT 1) AS "(rows)"("(element)")"#)
});

pub fn template(text: &str) -> Box<Query> {
    Parser::new(&Grammar).try_with_sql(text).and_then(|mut parser| parser.parse_query()).expect("it is a query")
}

pub fn rewrite(query: &mut Query) {
    _ = query.visit(&mut Rewriter);
    let SetExpr::Select(select) = &mut *query.body else { return };
    // We hold a literal as a `bigint`, which some drivers give as text. `SELECT 1` is how programs try a connection.
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { expr: expr @ Expr::Value(_), .. } = item
            && expr.to_string().parse::<i32>().is_ok()
        {
            *expr = cast(expr.clone(), DataType::Int(None));
        }
    }
}

/// Whether a subquery has a row that meets `test`. That is given the row's comparison with `fields`, and whether it has a NULL.
fn has_row(fields: &[Expr], rows: &Query, test: impl Fn(Expr, Expr) -> Expr) -> Expr {
    let names = Vec::from_iter((1..=fields.len()).map(|place| Ident::with_quote('"', format!("(field {place})"))));
    let columns = Vec::from_iter(names.iter().cloned().map(Expr::Identifier));
    let equalities =
        columns.iter().zip(fields).map(|(column, field)| binary(column.clone(), BinaryOperator::Eq, field.clone()));
    let mut query = over(&SOME_ROWS, Box::new(rows.clone()));
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Derived { alias: Some(alias), .. } = &mut select.from[0].relation
    {
        select.selection = Some(test(joined(equalities, &BinaryOperator::And), has_null(&columns)));
        alias.columns = names.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
    }
    Expr::Exists { subquery: query, negated: false }
}

fn joined(conditions: impl Iterator<Item = Expr>, op: &BinaryOperator) -> Expr {
    conditions.reduce(|all, next| binary(all, op.clone(), next)).unwrap_or_else(null)
}

fn has_null(values: &[Expr]) -> Expr {
    joined(values.iter().map(|value| Expr::IsNull(Box::new(value.clone()))), &BinaryOperator::Or)
}

/// `(a, b) IN (SELECT ...)` is NULL if no row is equal, and a NULL leaves that open for one.
fn row_in(fields: &[Expr], rows: &Query) -> Expr {
    use BinaryOperator::{And, Or};
    let is_open = |comparison: Expr| Expr::IsUnknown(Box::new(comparison));
    // The first searches only the rows that have a NULL. The second searches all, but only for fields that have one.
    let by_its_null = has_row(fields, rows, |comparison, has_null| binary(has_null, And, is_open(comparison)));
    let by_our_null = binary(has_null(fields), And, has_row(fields, rows, |comparison, _| is_open(comparison)));
    binary(
        has_row(fields, rows, |comparison, _| comparison),
        Or,
        binary(binary(by_its_null, Or, by_our_null), And, null()),
    )
}

/// Where NULL counts as false, the search for a row that leaves it open can be spared.
fn rewrite_row_conditions(condition: &mut Expr) {
    match condition {
        Expr::Nested(inner) => rewrite_row_conditions(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            rewrite_row_conditions(left);
            rewrite_row_conditions(right);
        }
        Expr::InSubquery { expr, subquery, negated: false } if let Expr::Tuple(fields) = &**expr => {
            *condition = has_row(fields, subquery, |comparison, _| comparison);
        }
        _ => {}
    }
}

/// The planner takes two aggregates, or two keys, for one if they differ only in their subqueries. A number tells them apart.
pub fn number_subqueries(query: &mut Query) {
    let mut texts = IndexSet::new();
    _ = visit_expressions_mut(query, |expr| {
        if let Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } = expr {
            let (place, _) = texts.insert_full(expr.to_string());
            *expr = call(BESIDE, [std::mem::replace(expr, null()), number(place as i32)]);
        }
        ControlFlow::<()>::Continue(())
    });
}

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None }
}

/// A template, with `rows` for the subquery in its FROM.
fn over(template: &Query, rows: Box<Query>) -> Box<Query> {
    let mut query = Box::new(template.clone());
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        *subquery = rows;
    }
    query
}

/// Each column becomes an array, so that its values get one type by our rules and not by DataFusion's.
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

fn string_agg(function: &Function) -> Option<Expr> {
    let mut aggregate = function.clone();
    let FunctionArguments::List(list) = &mut aggregate.args else { return None };
    let [value, separator] = plain_arguments(&list.args)?[..] else { return None };
    let (value, separator) = (value.clone(), separator.clone());
    list.args = arguments([value.clone()]);
    let mut is_counted = Expr::IsNotNull(Box::new(value));
    if let Some(filter) = aggregate.filter.take() {
        is_counted = binary(*filter, BinaryOperator::And, is_counted);
    }
    aggregate.filter = Some(Box::new(is_counted));
    aggregate.name = ObjectName::from(vec![Ident::new("array_agg")]);
    Some(call("array_to_string", [Expr::Function(aggregate), call("coalesce", [separator, text("")])]))
}

fn function_replacement(function: &Function) -> Option<Expr> {
    let now_as = |ty: DataType| cast(call(NOW, []), ty);
    let has_no_arguments = match &function.args {
        FunctionArguments::None => true,
        FunctionArguments::List(list) => list.args.is_empty(),
        FunctionArguments::Subquery(_) => false,
    };
    Some(match (function.name.to_string().to_lowercase().as_str(), &function.args) {
        ("array", FunctionArguments::Subquery(rows)) => Expr::Subquery(over(&ARRAY_OF_ROWS, rows.clone())),
        ("string_agg", _) => string_agg(function)?,
        ("transaction_timestamp", _) if has_no_arguments => call(NOW, []),
        ("current_date", _) if has_no_arguments => now_as(DataType::Date),
        ("localtime", _) if has_no_arguments => now_as(DataType::Time(None, TimezoneInfo::None)),
        ("localtimestamp", _) if has_no_arguments => now_as(DataType::Timestamp(None, TimezoneInfo::None)),
        _ => return None,
    })
}

fn replacement(expr: &mut Expr) -> Option<Expr> {
    let is_any = matches!(expr, Expr::AnyOp { .. });
    match expr {
        Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => Some(call(name, [])),
        Expr::InSubquery { expr, subquery, negated } if let Expr::Tuple(fields) = &**expr => {
            Some(negated_if(*negated, row_in(fields, subquery)))
        }
        Expr::Function(function) => function_replacement(function),
        Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
            let Expr::Subquery(subquery) = &**right else { return None };
            let subquery = subquery.clone();
            if *compare_op == if is_any { BinaryOperator::Eq } else { BinaryOperator::NotEq } {
                return Some(Expr::InSubquery { expr: left.clone(), subquery, negated: !is_any });
            }
            **right = Expr::Subquery(over(&ARRAY_OF_ROWS, over(&EXTREMES, subquery)));
            None
        }
        _ => None,
    }
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        rewrite_values(&mut query.body);
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            cte.materialized = None;
        }
        let no_limit = || LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
        if query.fetch.as_ref().is_some_and(|fetch| !fetch.with_ties && !fetch.percent)
            && let LimitClause::LimitOffset { limit: limit @ None, .. } =
                query.limit_clause.get_or_insert_with(no_limit)
        {
            *limit = query.fetch.take().map(|fetch| fetch.quantity.unwrap_or_else(|| number(1)));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if let Some(condition) = &mut select.selection {
            rewrite_row_conditions(condition);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        let (name, given, alias) = match factor {
            TableFactor::Table { name, args: Some(list), alias, with_ordinality: false, .. } => {
                (name.to_string(), &list.args, alias)
            }
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => {
                (name.to_string(), &*args, alias)
            }
            TableFactor::UNNEST { alias, .. } => {
                alias.get_or_insert_with(|| alias_named("unnest"));
                return ControlFlow::Continue(());
            }
            _ => return ControlFlow::Continue(()),
        };
        let name = name.trim_matches('"').to_lowercase();
        let Some(given) = plain_arguments(given) else { return ControlFlow::Continue(()) };
        let array_exprs = match name.as_str() {
            "unnest" => given.into_iter().cloned().collect(),
            "generate_series" => vec![call(&name, given.into_iter().cloned())],
            _ => return ControlFlow::Continue(()),
        };
        let alias = Some(alias.take().unwrap_or_else(|| alias_named(&name)));
        *factor = TableFactor::UNNEST {
            alias,
            array_exprs,
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: false,
        };
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr
            && let Expr::Function(Function { name, args: FunctionArguments::Subquery(rows), .. }) = &**right
            && name.to_string().eq_ignore_ascii_case("array")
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

fn alias_named(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: Ident::new(name), columns: Vec::new(), at: None }
}
