//! Rewrites what only an ad hoc query has in terms of what the planner has.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArguments, Ident, LimitClause, ObjectName, Query, SelectItem, SetExpr,
    TableAlias, TableFactor, Value, Values, VisitMut, VisitorMut,
};
use datafusion_sql::sqlparser::parser::Parser;

use crate::sql::syntax::build::{arguments, binary, call, number, plain_arguments, text};
use crate::sql::syntax::grammar::Grammar;
use crate::sql::syntax::markers::NOW;

static NO_TABLE: LazyLock<Box<Query>> = LazyLock::new(|| template("SELECT 1"));
static ARRAY_OF_ROWS: LazyLock<Box<Query>> = LazyLock::new(|| {
    template(r#"SELECT coalesce(array_agg("(element)"), '{}') FROM (SELECT 1) AS "(rows)"("(element)")"#)
});

fn template(text: &str) -> Box<Query> {
    Parser::new(&Grammar).try_with_sql(text).and_then(|mut parser| parser.parse_query()).expect("it is a query")
}

pub fn rewrite(query: &mut Query) {
    _ = query.visit(&mut Rewriter);
}

/// `ARRAY(query)`.
fn array_of(rows: Box<Query>) -> Expr {
    let mut query = ARRAY_OF_ROWS.clone();
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        *subquery = rows;
    }
    Expr::Subquery(query)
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
    let now_as = |ty: &str| call("CAST", [call(NOW, []), text(ty)]);
    let has_no_arguments = match &function.args {
        FunctionArguments::None => true,
        FunctionArguments::List(list) => list.args.is_empty(),
        FunctionArguments::Subquery(_) => false,
    };
    Some(match (function.name.to_string().to_lowercase().as_str(), &function.args) {
        ("array", FunctionArguments::Subquery(rows)) => array_of(rows.clone()),
        ("string_agg", _) => string_agg(function)?,
        ("transaction_timestamp", _) if has_no_arguments => call(NOW, []),
        ("current_date", _) if has_no_arguments => now_as("date"),
        ("localtime", _) if has_no_arguments => now_as("time"),
        ("localtimestamp", _) if has_no_arguments => now_as("timestamp"),
        _ => return None,
    })
}

fn replacement(expr: &mut Expr) -> Option<Expr> {
    let is_any = matches!(expr, Expr::AnyOp { .. });
    match expr {
        Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => Some(call(name, [])),
        Expr::Function(function) => function_replacement(function),
        Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
            let Expr::Subquery(subquery) = &**right else { return None };
            let subquery = subquery.clone();
            if *compare_op == if is_any { BinaryOperator::Eq } else { BinaryOperator::NotEq } {
                return Some(Expr::InSubquery { expr: left.clone(), subquery, negated: !is_any });
            }
            **right = array_of(subquery);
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
