//! Rewrites what only an ad hoc query has in terms of what the binder has.

use std::ops::ControlFlow;

use sqlparser::ast::{
    CastKind, DataType, Expr, FunctionArguments, Query, SelectItem, SetExpr, TimezoneInfo, visit_expressions_mut,
};

use crate::sql::logical::markers::NOW;
use crate::sql::syntax::build::{call, function_name};

pub fn rewrite(query: &mut Query) {
    _ = visit_expressions_mut(query, |expr| {
        if let Some(value) = in_terms_of_now(expr) {
            *expr = value;
        }
        ControlFlow::<()>::Continue(())
    });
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

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None }
}

fn in_terms_of_now(expr: &Expr) -> Option<Expr> {
    let Expr::Function(function) = expr else { return None };
    if function.args != FunctionArguments::None
        && !matches!(&function.args, FunctionArguments::List(list) if list.args.is_empty())
    {
        return None;
    }
    let now = call(NOW, []);
    Some(match function_name(&function.name).as_str() {
        "transaction_timestamp" => now,
        "current_date" => cast(now, DataType::Date),
        "localtime" => cast(now, DataType::Time(None, TimezoneInfo::None)),
        "localtimestamp" => cast(now, DataType::Timestamp(None, TimezoneInfo::None)),
        _ => return None,
    })
}
