//! What a query reads. A walk meets the columns before their tables, so this is found first.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{Ident, Query, Select, SelectItem, TableFactor, Visit, Visitor};

use super::names::{self, Table};

/// The columns of `pg_index` that are vectors in PostgreSQL.
const VECTORS: [&str; 4] = ["indkey", "indcollation", "indclass", "indoption"];

/// Names are in lower case.
#[derive(Default)]
pub struct Survey {
    pub reads_catalog: bool,
    pub reads_others: bool,
    reads_pg_index: bool,
    /// Without their schemas.
    tables: HashSet<String>,
    /// Those that are written with `public.`.
    public_tables: HashSet<String>,
    vector_aliases: HashSet<String>,
}

impl Survey {
    pub fn of(query: &Query) -> Self {
        let mut survey = Self::default();
        _ = query.visit(&mut survey);
        survey
    }

    /// Whether a column's path starts with a schema, and not with a table that has a schema's name.
    pub fn is_schema_and_table(&self, first: &Ident, second: &Ident) -> bool {
        names::is_schema(first) && self.tables.contains(&second.value.to_lowercase())
    }

    pub fn is_read_from_public(&self, table: &Ident) -> bool {
        !self.public_tables.is_empty() && self.public_tables.contains(&table.value.to_lowercase())
    }

    pub fn is_vector(&self, column: &Ident) -> bool {
        self.reads_pg_index && (has_vector_name(column) || self.vector_aliases.contains(&column.value.to_lowercase()))
    }
}

fn has_vector_name(column: &Ident) -> bool {
    VECTORS.iter().any(|name| column.value.eq_ignore_ascii_case(name))
}

impl Visitor for Survey {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, .. } = factor
            && let Some(own) = names::last(name)
        {
            match names::table(name) {
                Table::Catalog(table) => {
                    self.reads_catalog = true;
                    self.reads_pg_index |= table == "pg_index";
                }
                Table::Public => {
                    self.reads_others = true;
                    self.public_tables.insert(own.value.to_lowercase());
                }
                Table::Unqualified | Table::Unknown => self.reads_others = true,
            }
            self.tables.insert(own.value.to_lowercase());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && names::column(expr).is_some_and(has_vector_name)
            {
                self.vector_aliases.insert(alias.value.to_lowercase());
            }
        }
        ControlFlow::Continue(())
    }
}
