//! The SQL that writes a sink's rows. Values come as parameters: an array of text for each column.

use super::table::{FoundColumn, Table, quoted};

/// While a table that has rows is loaded: the keys that the view has.
const LOADED_KEYS: &str = "pg_temp.viewstream_loaded_keys";

pub struct Statements {
    table: String,
    /// Quoted, in the view's order, each with the type that its text is cast to.
    columns: Vec<(String, String)>,
    /// Places among them. There are none in a table of one row.
    pub key: Vec<usize>,
    /// Whether the table takes a key that has a NULL in it.
    pub has_null_keys: bool,
}

impl Statements {
    pub fn new(table: &Table, columns: &[FoundColumn], key: Vec<usize>) -> Self {
        Self {
            table: table.sql.clone(),
            columns: columns.iter().map(|column| (quoted(&column.name), column.base_type.clone())).collect(),
            has_null_keys: key.iter().any(|&place| !columns[place].is_required),
            key,
        }
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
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

    /// With `is_reload`, it notes the keys, and leaves alone the rows that are right already.
    pub fn upsert(&self, is_reload: bool) -> String {
        let all = self.all_columns();
        let Self { table, key, .. } = self;
        let given = self.given(&all);
        let insert = format!("INSERT INTO {table} AS t ({}) SELECT * FROM given", self.list("", &all));
        if key.is_empty() {
            return format!("WITH given AS ({given}), earlier AS (DELETE FROM {table}) {insert}");
        }
        let keys = self.list("", key);
        let values = Vec::from_iter(all.iter().copied().filter(|place| !key.contains(place)));
        let [old, new] = ["t.", "excluded."].map(|prefix| self.list(prefix, &values));
        let update = format!("UPDATE SET ({}) = ROW({new})", self.list("", &values));
        let action = match is_reload {
            _ if values.is_empty() => "NOTHING".to_owned(),
            // As text, since not every type can be compared.
            true => format!("{update} WHERE ROW({old})::text <> ROW({new})::text"),
            false => update,
        };
        let noting = format!(", noted AS (INSERT INTO {LOADED_KEYS} SELECT {keys} FROM given)");
        let noting = if is_reload { noting.as_str() } else { "" };
        format!("WITH given AS ({given}){noting} {insert} ON CONFLICT ({keys}) DO {action}")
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

    /// It takes a time.
    pub fn delete_expired(&self, column: usize) -> String {
        format!("DELETE FROM {} WHERE {} <= $1::timestamptz", self.table, self.columns[column].0)
    }

    pub fn begin_reload(&self) -> String {
        let keys = self.list("", &self.key);
        format!("CREATE TEMP TABLE {LOADED_KEYS} ON COMMIT DROP AS SELECT {keys} FROM {} WITH NO DATA", self.table)
    }

    /// Deletes the rows that the view lacks.
    pub fn end_reload(&self) -> String {
        let table = &self.table;
        let [own, loaded] = ["t.", "k."].map(|prefix| self.list(prefix, &self.key));
        let mut statements = format!(
            "ANALYZE {LOADED_KEYS}; DELETE FROM {table} AS t WHERE num_nulls({own}) = 0
             AND NOT EXISTS (SELECT FROM {LOADED_KEYS} AS k WHERE {})",
            self.same_key(false)
        );
        if self.has_null_keys {
            statements += &format!(
                "; DELETE FROM {table} AS t WHERE num_nulls({own}) > 0 AND NOT EXISTS
                 (SELECT FROM {LOADED_KEYS} AS k WHERE num_nulls({loaded}) > 0 AND ROW({own})::text = ROW({loaded})::text)"
            );
        }
        statements
    }
}
