//! A sink's row in the table of positions, which says whose the table is, who may write it, and what it has.
//!
//! Each of a sink's transactions takes an advisory lock, and then checks the row. Whoever takes over changes the row's
//! `writer` under that lock, so an earlier writer commits nothing more.

use sha2::{Digest, Sha256};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::columns::Definition;
use super::error::{Result, SinkError};
use super::table::{Identity, Table, quoted};
use crate::plan::POSITIONS_TABLE;

const COLUMNS: &str = "
    table_name text PRIMARY KEY, application text NOT NULL, view text NOT NULL, writer text NOT NULL,
    position text, table_oid oid, table_file oid, own_oid oid, definition text";
const END_LOCK_HOLDER: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid()";

/// What the last transaction of a sink has left.
pub struct Recorded {
    pub application: String,
    pub view: String,
    /// A follower's cursor.
    pub position: String,
    pub identity: Identity,
    /// Whether the table of positions has been made again since, as by a restore from a dump.
    pub is_restored: bool,
    /// If a sink has created the table.
    pub definition: Option<Definition>,
}

pub struct PositionRow<'a> {
    client: &'a Client,
    table: &'a Table,
    /// The table of positions, quoted.
    positions: String,
    lock: i64,
    writer: String,
}

impl<'a> PositionRow<'a> {
    pub fn new(client: &'a Client, table: &'a Table) -> Self {
        let digest = Sha256::digest(&table.sql);
        let lock = digest[..7].iter().fold(0, |lock, &byte| lock << 8 | i64::from(byte));
        let positions = format!("{}.{POSITIONS_TABLE}", quoted(&table.schema));
        Self { client, table, positions, lock, writer: uuid::Uuid::new_v4().to_string() }
    }

    async fn has_positions(&self) -> Result<bool> {
        Ok(self.client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&self.positions]).await?.get(0))
    }

    /// `None` if no sink has ever loaded the table.
    pub async fn read(&self) -> Result<Option<Recorded>> {
        if !self.has_positions().await? {
            return Ok(None);
        }
        let query = format!(
            "SELECT application, position, table_oid, table_file, own_oid <> tableoid, definition, view FROM {}
             WHERE table_name = $1 AND position IS NOT NULL",
            self.positions
        );
        let Some(row) = self.client.query_opt(&query, &[&self.table.name]).await? else { return Ok(None) };
        Ok(Some(Recorded {
            application: row.try_get(0)?,
            view: row.try_get(6)?,
            position: row.try_get(1)?,
            identity: Identity { oid: row.try_get(2)?, file: row.try_get(3)? },
            is_restored: row.try_get(4)?,
            definition: row.try_get::<_, Option<&str>>(5)?.and_then(|text| serde_json::from_str(text).ok()),
        }))
    }

    /// An earlier writer may be frozen in the middle of a transaction.
    pub async fn end_earlier_transaction(&self) -> Result<()> {
        self.client.execute(END_LOCK_HOLDER, &[&self.lock]).await?;
        Ok(())
    }

    /// Begins a transaction in which no other sink writes the table.
    pub async fn lock(&self) -> Result<()> {
        // A constraint must fail with its row and not at the commit, and no policy may hide someone's rows.
        let statements = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL row_security = off;
             SET LOCAL jit = off; SELECT pg_advisory_xact_lock({})",
            self.lock
        );
        Ok(self.client.batch_execute(&statements).await?)
    }

    /// Call under the lock.
    pub async fn claim(&self, application: &str, view: &str) -> Result<()> {
        if !self.has_positions().await? {
            self.client.execute(&format!("CREATE TABLE IF NOT EXISTS {} ({COLUMNS})", self.positions), &[]).await?;
        }
        let statement = format!(
            "INSERT INTO {} (table_name, application, view, writer) VALUES ($1, $2, $3, $4)
             ON CONFLICT (table_name) DO UPDATE SET application = $2, view = $3, writer = $4",
            self.positions
        );
        self.client.execute(&statement, &[&self.table.name, &application, &view, &self.writer]).await?;
        Ok(())
    }

    /// Checks that it is still the writer. With a `position`, also that the table is as it was left there.
    pub async fn confirm(&self, position: Option<&str>) -> Result<()> {
        let query = format!(
            "SELECT $3 IS NULL OR (position = $3 AND table_oid = to_regclass($4)
                 AND table_file = pg_relation_filenode(table_oid))
             FROM {} WHERE table_name = $1 AND writer = $2",
            self.positions
        );
        let parameters = [
            (&self.table.name as _, Type::TEXT),
            (&self.writer as _, Type::TEXT),
            (&position as _, Type::TEXT),
            (&self.table.sql as _, Type::TEXT),
        ];
        let reason = match self.client.query_typed_opt(&query, &parameters).await? {
            Some(row) if row.get::<_, Option<bool>>(0) == Some(true) => return Ok(()),
            Some(_) => "the table has been truncated, rewritten, dropped or restored",
            None => "another instance has taken the sink over, or the database has been restored",
        };
        Err(SinkError::Trouble(reason.to_owned()))
    }

    /// For a load: notes which table it is.
    pub async fn adopt(&self, identity: Identity, definition: Option<&Definition>) -> Result<()> {
        let statement = format!(
            "UPDATE {} SET table_oid = $2, table_file = $3, own_oid = tableoid, definition = $4 WHERE table_name = $1",
            self.positions
        );
        let definition = definition.map(|it| serde_json::to_string(it).expect("a definition is plain data"));
        self.client.execute(&statement, &[&self.table.name, &identity.oid, &identity.file, &definition]).await?;
        Ok(())
    }

    pub async fn commit(&self, position: &str) -> Result<()> {
        let statement = format!("UPDATE {} SET position = $2 WHERE table_name = $1", self.positions);
        self.client.execute_typed(&statement, &[(&self.table.name, Type::TEXT), (&position, Type::TEXT)]).await?;
        Ok(self.client.batch_execute("COMMIT").await?)
    }
}
