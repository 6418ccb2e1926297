//! Names a query's columns as PostgreSQL does. Those names can repeat, which DataFusion's cannot.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    AccessExpr, DataType, Expr, Ident, Query, Select, SelectItem, SetExpr, VisitMut, VisitorMut,
};

/// What follows it in a name only tells the name from an equal one.
const DISTINGUISHER: char = '\u{1}';
const UNNAMED: &str = "?column?";

/// Gives the quoted names that differ from another of their SELECT only in case.
pub fn assign(tree: &mut impl VisitMut) -> Vec<String> {
    let mut namer = Namer::default();
    _ = tree.visit(&mut namer);
    namer.contested
}

/// A name as the client gets it.
pub fn shown(name: &str) -> &str {
    name.split(DISTINGUISHER).next().unwrap_or(name)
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
            SelectItem::ExprWithAlias { alias, .. } => shown(&alias.value).to_owned(),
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

#[derive(Default)]
struct Namer {
    /// For each query that it is in: whether that is a set operation, whose sides are matched by their plain names.
    queries: Vec<bool>,
    contested: Vec<String>,
}

impl VisitorMut for Namer {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.queries.push(matches!(*query.body, SetExpr::SetOperation { .. }));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.queries.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let is_wildcard = |item: &_| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        // A subquery's columns must keep the names by which they are read.
        let has_wildcard = self.queries.len() == 1 && select.projection.iter().any(is_wildcard);
        let is_operand = self.queries.last() == Some(&true);
        let quoted = Vec::from_iter(select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } if alias.quote_style.is_some() => Some(alias.value.clone()),
            _ => None,
        }));
        let is_contested =
            |name: &&String| quoted.iter().any(|other| other != *name && other.eq_ignore_ascii_case(name));
        let contested = Vec::from_iter(quoted.iter().filter(is_contested));
        self.contested.extend(contested.iter().copied().cloned());
        // By each name in lower case: the tables of the qualified columns that have it, or `None` for any other.
        let mut taken: HashMap<String, Vec<Option<String>>> = HashMap::new();
        for (place, item) in select.projection.iter_mut().enumerate() {
            let (expr, mut name, is_named) = match &*item {
                SelectItem::UnnamedExpr(expr) => (expr, name_of(expr).unwrap_or_else(|| UNNAMED.to_owned()), false),
                SelectItem::ExprWithAlias { expr, alias } => (expr, spelling(alias), true),
                _ => continue,
            };
            let (is_column, table) = match expr {
                Expr::Identifier(_) => (!is_named, None),
                Expr::CompoundIdentifier(path) if !is_named && path.len() == 2 => {
                    (true, Some(path[0].value.to_lowercase()))
                }
                _ => (false, None),
            };
            let rivals =
                taken.entry(if contested.contains(&&name) { name.clone() } else { name.to_lowercase() }).or_default();
            let is_told_apart =
                |rival: &Option<String>| !is_operand && rival.is_some() && table.is_some() && *rival != table;
            if !rivals.iter().all(is_told_apart) || (has_wildcard && !is_named) {
                name = format!("{name}{DISTINGUISHER}{place}");
            } else {
                rivals.push(table);
                if is_column {
                    continue;
                }
            }
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
        }
        ControlFlow::Continue(())
    }
}
