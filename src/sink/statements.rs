//! The SQL that writes a sink's rows. Values come as parameters: an array of text for each column.

use chrono::{DateTime, Utc};

use super::columns::FoundType;
use super::table::{ColumnMapping, Table, quoted};
use crate::server::postgres::values::TextRows;

/// While a table that has rows is loaded: the keys that the view has.
pub const LOADED_KEYS: &str = "pg_temp.viewstream_loaded_keys";

pub struct Statements {
    table: String,
    /// Quoted, in the view's order, each with the type that its text is cast to.
    columns: Vec<(String, String)>,
    types: Vec<FoundType>,
    /// Places among them. There are none in a table of one row.
    pub key: Vec<usize>,
    /// Whether the table takes a key that has a NULL in it.
    pub has_null_keys: bool,
}

impl Statements {
    pub fn new(table: &Table, ColumnMapping { columns, .. }: &ColumnMapping, key: Vec<usize>) -> Self {
        Self {
            table: table.sql.clone(),
            columns: columns.iter().map(|column| (quoted(&column.name), column.base_type.clone())).collect(),
            types: columns.iter().map(|column| column.ty).collect(),
            has_null_keys: key.iter().any(|&place| !columns[place].is_required),
            key,
        }
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// Why one of these columns would not keep a row's value as it is.
    pub fn misfit_of(&self, rows: &TextRows, row: usize, columns: &[usize]) -> Option<String> {
        columns.iter().find_map(|&column| {
            let misfit = self.types[column].misfit_of(rows.value(row, column)?, self.key.contains(&column))?;
            Some(format!("{} {misfit}", self.columns[column].0))
        })
    }

    fn list(&self, prefix: &str, places: &[usize]) -> String {
        Vec::from_iter(places.iter().map(|&place| format!("{prefix}{}", self.columns[place].0))).join(", ")
    }

    /// A query for the rows in the parameters.
    fn given(&self, places: &[usize]) -> String {
        let arrays = Vec::from_iter((1..=places.len()).map(|number| format!("${number}"))).join(", ");
        let columns = places.iter().map(|&place| &self.columns[place]);
        let casts = Vec::from_iter(columns.map(|(name, ty)| format!("u.{name}::{ty} AS {name}"))).join(", ");
        format!("SELECT {casts} FROM unnest({arrays}) AS u ({})", self.list("", places))
    }

    pub fn copy(&self) -> String {
        format!("COPY {} ({}) FROM STDIN", self.table, self.list("", &self.all_columns()))
    }

    /// With `skips_equal_rows`, it takes longer, and writes less.
    pub fn upsert(&self, skips_equal_rows: bool) -> String {
        let all = self.all_columns();
        let Self { table, key, .. } = self;
        let given = self.given(&all);
        let columns = self.list("", &all);
        if key.is_empty() {
            let update =
                format!("UPDATE {table} SET ({columns}) = ROW({}) FROM given RETURNING 1", self.list("given.", &all));
            let insert =
                format!("INSERT INTO {table} ({columns}) SELECT * FROM given WHERE NOT EXISTS (TABLE updated)");
            return format!("WITH given AS ({given}), updated AS ({update}) {insert}");
        }
        let values = Vec::from_iter(all.iter().copied().filter(|place| !key.contains(place)));
        let [old, new] = ["t.", "excluded."].map(|prefix| self.list(prefix, &values));
        let update = format!("UPDATE SET ({}) = ROW({new})", self.list("", &values));
        let action = match skips_equal_rows {
            _ if values.is_empty() => "NOTHING".to_owned(),
            // As text, since not every type can be compared.
            true => format!("{update} WHERE ROW({old})::text <> ROW({new})::text"),
            false => update,
        };
        format!("INSERT INTO {table} AS t ({columns}) {given} ON CONFLICT ({}) DO {action}", self.list("", key))
    }

    /// That the rows `t` and `k` have the same key. Without NULLs, an index or a hash can find them.
    fn same_key(&self, has_nulls: bool) -> String {
        let same = |&place: &usize| {
            let name = &self.columns[place].0;
            let equal = format!("t.{name} = k.{name}");
            if has_nulls { format!("({equal} OR (t.{name} IS NULL AND k.{name} IS NULL))") } else { equal }
        };
        Vec::from_iter(self.key.iter().map(same)).join(" AND ")
    }

    /// It takes the key's columns.
    pub fn delete(&self, has_nulls: bool) -> String {
        if self.key.is_empty() {
            return format!("DELETE FROM {}", self.table);
        }
        format!(
            "DELETE FROM {} AS t USING ({}) AS k WHERE {}",
            self.table,
            self.given(&self.key),
            self.same_key(has_nulls)
        )
    }

    pub fn begin_reload(&self) -> String {
        let keys = self.list("", &self.key);
        format!("CREATE TEMP TABLE {LOADED_KEYS} ON COMMIT DROP AS SELECT {keys} FROM {} WITH NO DATA", self.table)
    }

    /// It takes the key's columns.
    pub fn note_loaded(&self) -> String {
        if self.key.is_empty() {
            return format!("INSERT INTO {LOADED_KEYS} DEFAULT VALUES");
        }
        format!("INSERT INTO {LOADED_KEYS} {}", self.given(&self.key))
    }

    /// What follows `FROM`, for the rows that were not loaded.
    pub fn unloaded_rows(&self) -> Vec<String> {
        let table = &self.table;
        if self.key.is_empty() {
            return vec![format!("{table} AS t WHERE NOT EXISTS (TABLE {LOADED_KEYS})")];
        }
        let [own, loaded] = ["t.", "k."].map(|prefix| self.list(prefix, &self.key));
        let lacking = |condition: String| format!("NOT EXISTS (SELECT FROM {LOADED_KEYS} AS k WHERE {condition})");
        let mut rows = vec![format!("{table} AS t WHERE num_nulls({own}) = 0 AND {}", lacking(self.same_key(false)))];
        if self.has_null_keys {
            let is_same = format!("num_nulls({loaded}) > 0 AND ROW({own})::text = ROW({loaded})::text");
            rows.push(format!("{table} AS t WHERE num_nulls({own}) > 0 AND {}", lacking(is_same)));
        }
        rows
    }

    /// The same, for those that have expired.
    pub fn expired_rows(&self, column: usize, until: DateTime<Utc>) -> String {
        format!("{} AS t WHERE {} <= '{}'", self.table, self.columns[column].0, until.to_rfc3339())
    }

    /// A query for the address and the JSON of each of those rows.
    pub fn select(&self, rows: &str) -> String {
        let columns = self.list("t.", &self.all_columns());
        format!("SELECT t.ctid::text, (SELECT to_json(own)::text FROM (SELECT {columns}) AS own) FROM {rows}")
    }

    /// It takes such addresses.
    pub fn delete_at(&self) -> String {
        format!("DELETE FROM {} WHERE ctid = ANY ($1::tid[])", self.table)
    }
}
