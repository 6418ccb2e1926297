//! Names that have a schema.

use sqlparser::ast::{Expr, Ident, ObjectName, ObjectNamePart};

use super::definitions::CATALOG;

pub const SCHEMAS: [(&str, i64); 3] = [("pg_catalog", 11), ("public", 2200), ("information_schema", 13000)];

/// What a table's name refers to, unless it is a CTE's.
pub enum Table {
    /// A source or a view, if there is one of that name.
    Unqualified,
    Public,
    /// By its name in [`CATALOG`].
    Catalog(String),
    Unknown,
}

pub fn table(name: &ObjectName) -> Table {
    let parts: Vec<String> =
        name.0.iter().filter_map(ObjectNamePart::as_ident).map(|part| part.value.to_lowercase()).collect();
    let in_catalog = |name: String| if CATALOG.has_table(&name) { Table::Catalog(name) } else { Table::Unknown };
    match &parts[..] {
        // As in PostgreSQL, pg_catalog is searched before public.
        [table] if table.starts_with("pg_") && CATALOG.has_table(table) => Table::Catalog(table.clone()),
        [_] => Table::Unqualified,
        // Any database's name will do.
        [schema, table] | [_, schema, table] => match schema.as_str() {
            "public" => Table::Public,
            "pg_catalog" => in_catalog(table.clone()),
            _ => in_catalog(format!("{schema}.{table}")),
        },
        _ => Table::Unknown,
    }
}

pub fn is_schema(name: &Ident) -> bool {
    SCHEMAS.iter().any(|(schema, _)| name.value.eq_ignore_ascii_case(schema))
}

pub fn last(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

/// The name of a function, a type or a collation, unless it is in a schema that we do not have.
pub fn without_schema(name: &ObjectName) -> Option<&Ident> {
    match &name.0[..] {
        [only] => only.as_ident(),
        [schema, own] if schema.as_ident().is_some_and(is_schema) => own.as_ident(),
        _ => None,
    }
}

/// Of `a` or `t.a`.
pub fn column(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        Expr::Nested(inner) => column(inner),
        _ => None,
    }
}

/// A name of our own making. An error about it points at `written`.
pub fn in_place_of(written: &Ident, name: String) -> Ident {
    Ident::with_quote_and_span('"', written.span, name)
}
