//! A sink's table: what the database has, whether that fits the view, and how it is made or changed.

use std::collections::BTreeSet;

use tokio_postgres::Client;

use super::columns::{Definition, FoundType};
use super::error::{Result, SinkError};
use crate::plan::{Relation, TableName};
use crate::row::find_name;

const FIND_TABLE: &str = "
    SELECT oid, coalesce(pg_relation_filenode(oid), 0), relkind = 'r' AND relpersistence = 'p' AND NOT relhassubclass
    FROM pg_class WHERE oid = to_regclass($1)";
const FIND_CASCADE: &str = "SELECT FROM pg_constraint WHERE confrelid = $1 AND confdeltype IN ('c', 'n', 'd') LIMIT 1";
const FIND_COLUMNS: &str = "
    SELECT attname::text, attnum, atttypid, atttypmod, typtype = 'e', format_type(atttypid, atttypmod),
           format_type(atttypid, NULL), attnotnull, atthasdef OR attidentity <> '', attgenerated <> '' OR attidentity = 'a'
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
/// Those that `ON CONFLICT` can use. The last value says whether two NULLs conflict, as they can from version 15 on.
const FIND_KEYS: &str = "
    SELECT (indkey::int2[])[0:indnkeyatts - 1], coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::boolean, false)
    FROM pg_index AS i WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL";
const FIND_PRIMARY_KEY: &str =
    "SELECT conname::text FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'p'";

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub struct Table {
    pub schema: String,
    pub name: String,
    /// With its schema, and quoted.
    pub sql: String,
}

/// Tells a table from one that had its name before, and from itself before it was truncated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub oid: u32,
    pub file: u32,
}

pub struct FoundColumn {
    pub name: String,
    number: i16,
    pub ty: FoundType,
    type_name: String,
    /// With no length or scale, since a cast to those would cut a value short without an error.
    pub base_type: String,
    pub is_required: bool,
    has_default: bool,
    is_generated: bool,
}

/// How a table takes a view's rows.
pub struct ColumnMapping {
    /// One for each of the view's.
    pub columns: Vec<FoundColumn>,
    /// Whether deleting a row would lose more than the view has: other columns, or rows that refer to it.
    pub has_other_data: bool,
}

impl Table {
    pub async fn resolve(client: &Client, name: &TableName) -> Result<Self> {
        let usual: Option<String> = client.query_one("SELECT current_schema()::text", &[]).await?.get(0);
        let no_schema =
            || SinkError::Refused("the connection's search path has no schema; give the table one".to_owned());
        let schema = name.schema.clone().or(usual).ok_or_else(no_schema)?;
        Ok(Self { sql: format!("{}.{}", quoted(&schema), quoted(&name.name)), schema, name: name.name.clone() })
    }

    pub fn refusal(&self, reason: &str) -> SinkError {
        SinkError::Refused(format!("{}.{} {reason}", self.schema, self.name))
    }

    /// `None` if it does not exist.
    pub async fn find(&self, client: &Client) -> Result<Option<Identity>> {
        let Some(row) = client.query_opt(FIND_TABLE, &[&self.sql]).await? else { return Ok(None) };
        if !row.get::<_, bool>(2) {
            return Err(self.refusal("is partitioned, inherited from or unlogged, or is no table"));
        }
        Ok(Some(Identity { oid: row.get(0), file: row.get(1) }))
    }

    pub async fn require(&self, client: &Client) -> Result<Identity> {
        self.find(client).await?.ok_or_else(|| self.refusal("has been dropped"))
    }

    pub async fn is_empty(&self, client: &Client) -> Result<bool> {
        Ok(client.query_opt(&format!("SELECT FROM {} LIMIT 1", self.sql), &[]).await?.is_none())
    }

    /// A refusal names all that does not fit.
    pub async fn check(&self, client: &Client, identity: Identity, view: &Relation) -> Result<ColumnMapping> {
        let rows = client.query(FIND_COLUMNS, &[&identity.oid]).await?;
        let mut unused = Vec::from_iter(rows.iter().map(|row| FoundColumn {
            name: row.get(0),
            number: row.get(1),
            ty: FoundType { oid: row.get(2), modifier: row.get(3), is_enum: row.get(4) },
            type_name: row.get(5),
            base_type: row.get(6),
            is_required: row.get(7),
            has_default: row.get(8),
            is_generated: row.get(9),
        }));
        let definition = Definition::of(view);
        let mut columns = Vec::new();
        let mut misfits = Vec::new();
        for (column, (name, wanted)) in view.columns.iter().zip(&definition.columns) {
            let Some(place) = find_name(unused.iter().map(|found| found.name.as_str()), name) else {
                misfits.push(format!("it lacks the column `{name}`, of type {wanted}"));
                continue;
            };
            let found = unused.remove(place);
            if found.is_generated {
                misfits.push(format!("`{name}` is generated"));
            } else if !found.ty.holds(&column.ty) {
                misfits.push(format!("`{name}` is {}, and the view's is {wanted}", found.type_name));
            }
            columns.push(found);
        }
        let unfilled = unused.iter().filter(|found| found.is_required && !found.has_default);
        misfits.extend(unfilled.map(|found| format!("`{}` needs a value, and the view has none", found.name)));
        if columns.len() == view.columns.len() {
            let key = Vec::from_iter(definition.key.iter().map(|&place| &columns[place]));
            misfits.extend(key_misfit(client, identity, &key).await?);
        }
        if !misfits.is_empty() {
            return Err(self.refusal(&format!("does not fit: {}", misfits.join("; "))));
        }
        let has_cascade = client.query_opt(FIND_CASCADE, &[&identity.oid]).await?.is_some();
        Ok(ColumnMapping { columns, has_other_data: has_cascade || unused.iter().any(|found| !found.is_generated) })
    }

    /// `expiring` is the column by which old rows will be deleted.
    pub async fn create(&self, client: &Client, definition: &Definition, expiring: Option<usize>) -> Result<()> {
        let mut parts = Vec::from_iter(definition.columns.iter().map(|(name, ty)| format!("{} {ty}", quoted(name))));
        parts.extend(primary_key(definition));
        client.execute(&format!("CREATE TABLE {} ({})", self.sql, parts.join(", ")), &[]).await?;
        if let Some(column) = expiring.filter(|column| definition.key.first() != Some(column)) {
            let (name, _) = &definition.columns[column];
            client.execute(&format!("CREATE INDEX ON {} ({})", self.sql, quoted(name)), &[]).await?;
        }
        Ok(())
    }

    /// For a table that a sink has created. With another key, it is emptied.
    pub async fn alter(&self, client: &Client, old: &Definition, new: &Definition) -> Result<()> {
        let has_new_key = old.key_columns() != new.key_columns();
        let mut changes = Vec::new();
        if has_new_key {
            client.execute(&format!("DELETE FROM {}", self.sql), &[]).await?;
            let constraint = client.query_opt(FIND_PRIMARY_KEY, &[&self.sql]).await?;
            changes.extend(constraint.map(|row| format!("DROP CONSTRAINT {}", quoted(row.get(0)))));
            let kept = old.key_columns().into_iter().filter(|column| new.columns.contains(column));
            changes.extend(kept.map(|(name, _)| format!("ALTER {} DROP NOT NULL", quoted(name))));
        }
        let dropped = old.columns.iter().filter(|column| !new.columns.contains(column));
        changes.extend(dropped.map(|(name, _)| format!("DROP IF EXISTS {}", quoted(name))));
        let added = new.columns.iter().filter(|column| !old.columns.contains(column));
        changes.extend(added.map(|(name, ty)| format!("ADD IF NOT EXISTS {} {ty}", quoted(name))));
        changes.extend(primary_key(new).filter(|_| has_new_key).map(|key| format!("ADD {key}")));
        for change in changes {
            client.execute(&format!("ALTER TABLE {} {change}", self.sql), &[]).await?;
        }
        Ok(())
    }
}

/// `None` for a table of one row.
fn primary_key(definition: &Definition) -> Option<String> {
    let names = Vec::from_iter(definition.key_columns().into_iter().map(|(name, _)| quoted(name)));
    (!names.is_empty()).then(|| format!("PRIMARY KEY ({})", names.join(", ")))
}

async fn key_misfit(client: &Client, identity: Identity, key: &[&FoundColumn]) -> Result<Option<String>> {
    let wanted = BTreeSet::from_iter(key.iter().map(|column| column.number));
    let has_no_nulls = key.iter().all(|column| column.is_required);
    let keys = client.query(FIND_KEYS, &[&identity.oid]).await?;
    let fits = |row: &tokio_postgres::Row| {
        BTreeSet::from_iter(row.get::<_, Vec<i16>>(0)) == wanted && (has_no_nulls || row.get::<_, bool>(1))
    };
    if key.is_empty() || keys.iter().any(fits) {
        return Ok(None);
    }
    let names = Vec::from_iter(key.iter().map(|column| column.name.as_str())).join(", ");
    Ok(Some(format!("it needs PRIMARY KEY ({names}), or UNIQUE NULLS NOT DISTINCT ({names})")))
}
