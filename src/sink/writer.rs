//! Writes batches to a sink's table, within a transaction. A row that the table will not take costs only itself.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Datelike};
use futures_util::SinkExt;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::batch::{Batch, OpenBatch};
use super::error::{Result, SinkError, reason_of};
use super::statements::Statements;
use crate::format::RowWriter;
use crate::plan::RelationId;
use crate::read::service::Lane;
use crate::row::Column;
use crate::runtime::Instance;

/// What is sent of a `COPY` at once, so that the server works while the rest is written.
const COPY_ROWS: usize = 512;
/// The class of SQLSTATEs for a value that its type cannot have.
const BAD_VALUE: &str = "22";
/// Those that blame a row: that, two rows with one key, a constraint, an index entry's size, and a trigger's `RAISE`.
const ROW_FAULTS: [&str; 5] = [BAD_VALUE, "21000", "23", "54000", "P0001"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// All rows, into an empty table.
    Load,
    /// All rows, into a table that has some.
    Reload,
    Changes,
}

#[derive(Clone, Copy)]
enum Action {
    Copy,
    Upsert,
    Delete { has_nulls: bool },
}

pub struct Writer<'a> {
    client: &'a Client,
    instance: &'a Arc<Instance>,
    view: RelationId,
    statements: &'a Statements,
    mode: Mode,
    /// They are tried once more at the end, since a row that was in their way may be gone by then.
    rejected: OpenBatch,
}

fn has_code(error: &tokio_postgres::Error, prefixes: &[&str]) -> bool {
    error.code().is_some_and(|code| prefixes.iter().any(|prefix| code.code().starts_with(prefix)))
}

impl<'a> Writer<'a> {
    pub async fn begin(
        client: &'a Client,
        instance: &'a Arc<Instance>,
        view: RelationId,
        statements: &'a Statements,
        mut mode: Mode,
    ) -> Result<Self> {
        if mode == Mode::Reload && statements.key.is_empty() {
            client.execute(&statements.delete(false), &[]).await?;
            mode = Mode::Load;
        }
        if mode == Mode::Reload {
            client.execute(&statements.begin_reload(), &[]).await?;
        }
        Ok(Self { client, instance, view, statements, mode, rejected: OpenBatch::default() })
    }

    fn columns(&self) -> &'a [Column] {
        &self.instance.plan.relations[self.view].columns
    }

    pub async fn write(&mut self, batch: &Batch) -> Result<()> {
        if !self.rejected.is_empty() {
            batch.edits.iter().for_each(|(key, _)| self.rejected.remove(key));
        }
        let (deleted, written): (Vec<usize>, Vec<usize>) =
            (0..batch.edits.len()).partition(|&row| batch.edits[row].1.is_delete);
        self.delete(batch, &deleted).await?;
        let action = if self.mode == Mode::Load { Action::Copy } else { Action::Upsert };
        let failed = Vec::from_iter(self.apply(action, batch, &written).await?.into_iter().map(|(row, _)| row));
        // A row that is missing is better than one that the view no longer has.
        self.delete(batch, &failed).await?;
        for (key, edit) in failed.into_iter().map(|row| &batch.edits[row]) {
            self.rejected.push(key, &edit.row, false);
        }
        if self.rejected.is_full() { self.retry_rejected().await } else { Ok(()) }
    }

    /// `expired` is a column, and the time up to which its rows are to go.
    pub async fn finish(mut self, expired: Option<(usize, i64)>) -> Result<()> {
        if self.mode == Mode::Reload {
            self.client.batch_execute(&self.statements.end_reload()).await?;
        }
        self.retry_rejected().await?;
        if let Some((column, micros)) = expired
            && let Some(time) = DateTime::from_timestamp_micros(micros).filter(|time| time.year() > 0)
        {
            let time = time.to_rfc3339();
            self.client.execute_typed(&self.statements.delete_expired(column), &[(&time, Type::TEXT)]).await?;
        }
        Ok(())
    }

    async fn retry_rejected(&mut self) -> Result<()> {
        let columns = self.columns();
        let batch = self.rejected.seal(columns)?;
        let failures = self.apply(Action::Upsert, &batch, &Vec::from_iter(0..batch.edits.len())).await?;
        self.report(&batch, failures, "the row is not in the sink's table").await
    }

    async fn delete(&self, batch: &Batch, rows: &[usize]) -> Result<()> {
        let has_null =
            |&row: &usize| self.statements.key.iter().any(|&column| batch.texts.value(row, column).is_none());
        let (with_nulls, without): (Vec<usize>, Vec<usize>) = rows.iter().copied().partition(has_null);
        let mut failures = self.apply(Action::Delete { has_nulls: false }, batch, &without).await?;
        if self.statements.has_null_keys {
            failures.extend(self.apply(Action::Delete { has_nulls: true }, batch, &with_nulls).await?);
        }
        // A key that the table cannot have is not in it.
        failures.retain(|(_, error)| !has_code(error, &[BAD_VALUE]));
        self.report(batch, failures, "the row's key is not deleted from the sink's table").await
    }

    /// Halves what fails until the rows at fault are alone. Gives those.
    async fn apply(
        &self,
        action: Action,
        batch: &Batch,
        rows: &[usize],
    ) -> Result<Vec<(usize, tokio_postgres::Error)>> {
        let mut failures = Vec::new();
        let mut pieces = vec![rows];
        while let Some(rows) = pieces.pop().filter(|rows| !rows.is_empty()) {
            self.client.batch_execute("SAVEPOINT piece").await?;
            match self.execute(action, batch, rows).await {
                Ok(()) => self.client.batch_execute("RELEASE piece").await?,
                Err(error) if has_code(&error, &ROW_FAULTS) => {
                    self.client.batch_execute("ROLLBACK TO piece; RELEASE piece").await?;
                    match rows.split_at(rows.len() / 2) {
                        ([], &[row]) => failures.push((row, error)),
                        (first, second) => pieces.extend([second, first]),
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(failures)
    }

    async fn execute(
        &self,
        action: Action,
        batch: &Batch,
        rows: &[usize],
    ) -> std::result::Result<(), tokio_postgres::Error> {
        let (statement, columns) = match action {
            Action::Copy => return self.copy(batch, rows).await,
            Action::Upsert => (self.statements.upsert(self.mode == Mode::Reload), self.statements.all_columns()),
            Action::Delete { has_nulls } => (self.statements.delete(has_nulls), self.statements.key.clone()),
        };
        let array_of = |&column: &usize| Vec::from_iter(rows.iter().map(|&row| batch.texts.value(row, column)));
        let arrays = Vec::from_iter(columns.iter().map(array_of));
        let parameters = Vec::from_iter(arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)));
        self.client.execute_typed(&statement, &parameters).await.map(drop)
    }

    async fn copy(&self, batch: &Batch, rows: &[usize]) -> std::result::Result<(), tokio_postgres::Error> {
        let mut copy = pin!(self.client.copy_in::<_, Bytes>(&self.statements.copy()).await?);
        for rows in rows.chunks(COPY_ROWS) {
            let mut lines = Vec::new();
            rows.iter().for_each(|&row| batch.texts.write_line(row, &mut lines));
            copy.send(lines.into()).await?;
        }
        copy.finish().await.map(drop)
    }

    /// Before the commit, so that a crash can repeat a dead letter, but not lose it.
    async fn report(&self, batch: &Batch, failures: Vec<(usize, tokio_postgres::Error)>, what: &str) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        let writer = RowWriter::new(self.columns());
        let mut letters = Vec::new();
        for (row, error) in failures {
            let json = writer.text(&batch.edits[row].1.row).map_err(|error| unwritten(&error))?;
            letters.push((json, format!("{what}; {}", reason_of(&error))));
        }
        let instance = self.instance.clone();
        let view = self.view;
        let written = Lane::Broker.run(move || instance.write_dead_letters(view, letters)).await;
        written.map_err(|error| unwritten(&error))?.map_err(|failure| unwritten(&failure))
    }
}

fn unwritten(reason: &dyn Display) -> SinkError {
    SinkError::Trouble(format!("a dead letter cannot be written: {reason}"))
}
