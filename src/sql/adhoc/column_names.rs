//! Names a query's columns as PostgreSQL does, before its expressions are rewritten.

use std::ops::ControlFlow;

use sqlparser::ast::{AccessExpr, DataType, Expr, Ident, Select, SelectItem, VisitMut, VisitorMut};

const UNNAMED: &str = "?column?";

pub fn assign(tree: &mut impl VisitMut) {
    _ = tree.visit(&mut Namer);
}

fn spelling(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

fn name_of(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(name) => spelling(name),
        Expr::CompoundIdentifier(path) => spelling(path.last()?),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                AccessExpr::Dot(field) => Some(field),
                AccessExpr::Subscript(_) => None,
            });
            name_of(field.unwrap_or(root))?
        }
        Expr::Function(function) => spelling(function.name.0.last()?.as_ident()?),
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => name_of(inner)?,
        Expr::Cast { expr, data_type, .. } => name_of(expr).unwrap_or_else(|| type_name(data_type)),
        Expr::TypedString(typed) => type_name(&typed.data_type),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::ExprWithAlias { alias, .. } => spelling(alias),
            SelectItem::UnnamedExpr(expr) => name_of(expr)?,
            _ => return None,
        },
        _ => syntax_name(expr)?.to_owned(),
    })
}

fn syntax_name(expr: &Expr) -> Option<&'static str> {
    Some(match expr {
        Expr::Array(_) => "array",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Case { .. } => "case",
        Expr::Ceil { .. } => "ceil",
        Expr::Exists { negated: false, .. } => "exists",
        Expr::Extract { .. } => "extract",
        Expr::Floor { .. } => "floor",
        Expr::Interval(_) => "interval",
        Expr::Overlay { .. } => "overlay",
        Expr::Position { .. } => "position",
        Expr::Substring { shorthand: true, .. } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { .. } => "btrim",
        Expr::Tuple(_) => "row",
        _ => return None,
    })
}

fn type_name(ty: &DataType) -> String {
    let written = ty.to_string().to_lowercase();
    let name = match written.split(['(', '[']).next().unwrap_or_default() {
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "smallint" => "int2",
        "boolean" => "bool",
        "decimal" => "numeric",
        "double precision" => "float8",
        "timestamp with time zone" => "timestamptz",
        other => other,
    };
    name.to_owned()
}

struct Namer;

impl VisitorMut for Namer {
    type Break = ();

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => alias.value = spelling(alias),
                // A column keeps the spelling that it was declared with.
                SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {}
                SelectItem::UnnamedExpr(expr) => {
                    let alias = Ident::with_quote('"', name_of(expr).unwrap_or_else(|| UNNAMED.to_owned()));
                    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}
