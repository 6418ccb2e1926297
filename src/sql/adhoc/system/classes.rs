//! Tables and their indexes, which PostgreSQL lists together in `pg_class`.

use super::quoting::quoted;
use crate::plan::{Relation, RelationId};
use crate::row::Column;

/// PostgreSQL keeps lower oids for itself.
const FIRST_OID: i64 = 16_384;
/// A table has the first, its key the second, and its indexes the rest.
const OIDS_PER_TABLE: i64 = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Table,
    PrimaryKey,
    Index,
}

pub struct Class<'a> {
    pub oid: i64,
    pub name: String,
    pub kind: Kind,
    pub table: &'a Relation,
    pub table_oid: i64,
    /// Positions in the table's columns.
    pub positions: Vec<usize>,
}

impl<'a> Class<'a> {
    /// A table, and then its indexes.
    pub fn all_of(id: RelationId, table: &'a Relation) -> Vec<Self> {
        let table_oid = FIRST_OID + id.0 as i64 * OIDS_PER_TABLE;
        let class = |offset: i64, name: String, kind: Kind, positions: Vec<usize>| Self {
            oid: table_oid + offset,
            name,
            kind,
            table,
            table_oid,
            positions,
        };
        let mut classes = vec![class(0, table.name.clone(), Kind::Table, (0..table.columns.len()).collect())];
        if let Some(key) = primary_key(table) {
            classes.push(class(1, format!("{}_pkey", table.name), Kind::PrimaryKey, key.to_vec()));
        }
        for (offset, index) in (2..OIDS_PER_TABLE).zip(&table.indexes) {
            classes.push(class(offset, index.name.clone(), Kind::Index, index.columns.clone()));
        }
        classes
    }

    pub fn relkind(&self) -> &'static str {
        if self.kind == Kind::Table { "r" } else { "i" }
    }

    pub fn has_index(&self) -> bool {
        self.kind == Kind::Table && (primary_key(self.table).is_some() || !self.table.indexes.is_empty())
    }

    pub fn columns(&self) -> Vec<&'a Column> {
        let table = self.table;
        self.positions.iter().map(|&position| &table.columns[position]).collect()
    }

    pub fn column_list(&self) -> String {
        Vec::from_iter(self.columns().into_iter().map(|column| quoted(&column.name))).join(", ")
    }

    pub fn index_definition(&self) -> String {
        let unique = if self.kind == Kind::PrimaryKey { "UNIQUE " } else { "" };
        let name = quoted(&self.name);
        let table = quoted(&self.table.name);
        let columns = self.column_list();
        format!("CREATE {unique}INDEX {name} ON public.{table} USING btree ({columns})")
    }
}

/// None if the columns do not tell the rows apart.
fn primary_key(relation: &Relation) -> Option<&[usize]> {
    let table = relation.table.as_ref()?;
    table.key.as_deref().filter(|key| !key.is_empty() && table.has_unique_key())
}
