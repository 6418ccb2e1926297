//! Writes one transaction's batches to a sink's table, and makes dead letters of the rows that it will not take.

use std::fmt::Display;
use std::sync::Arc;

use chrono::{DateTime, Datelike};
use tokio_postgres::Client;

use super::batch::{Batch, OpenBatch};
use super::dead_letters::write_dead_letters;
use super::error::{Result, SinkError, reason_of};
use super::halving::{Bulk, attempt, is_bad_value};
use super::statements::{LOADED_KEYS, Statements};
use super::table::{ColumnMapping, Table};
use crate::format::RowWriter;
use crate::plan::{Relation, RelationId};
use crate::read::service::Lane;
use crate::runtime::Instance;

const NOT_WRITTEN: &str = "the row is not in the sink's table";
const NOT_REPLACED: &str = "the row is not in the sink's table, which keeps any earlier row of its key";
const NOT_DELETED: &str = "the row's key is not deleted from the sink's table";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// All rows, into an empty table.
    Load,
    /// All rows, into a table that has some.
    Reload,
    Changes,
}

/// Each row's number in its batch, and the reason.
type Failures = Vec<(usize, String)>;

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub client: &'a Client,
    pub table: &'a Table,
    pub statements: &'a Statements,
    pub instance: &'a Arc<Instance>,
    pub view: RelationId,
}

pub struct Writer<'a> {
    to: Destination<'a>,
    mode: Mode,
    /// They are tried again at the end, since a row that was in their way may be gone by then.
    rejected: OpenBatch,
}

fn rows_of(failures: &Failures) -> Vec<usize> {
    failures.iter().map(|&(row, _)| row).collect()
}

impl<'a> Writer<'a> {
    pub async fn begin(to: Destination<'a>, mode: Mode) -> Result<Self> {
        if mode == Mode::Reload {
            to.client.execute(&to.statements.begin_reload(), &[]).await?;
        }
        Ok(Self { to, mode, rejected: OpenBatch::default() })
    }

    fn view(&self) -> &'a Relation {
        &self.to.instance.plan.relations[self.to.view]
    }

    pub async fn write(&mut self, batch: &Batch) -> Result<()> {
        let Destination { client, statements, .. } = self.to;
        if !self.rejected.is_empty() {
            batch.edits.iter().for_each(|(key, _)| self.rejected.remove(key));
        }
        let (deleted, written): (Vec<usize>, Vec<usize>) =
            (0..batch.edits.len()).partition(|&row| batch.edits[row].1.is_delete);
        self.delete(batch, &deleted).await?;
        if self.mode == Mode::Reload {
            // A key that cannot be noted is not in the table either.
            let noting = Bulk::Columns { sql: statements.note_loaded(), rows: &batch.texts, columns: &statements.key };
            noting.apply(client, &self.with_fitting_keys(batch, &written)).await?;
        }
        for (row, _) in self.put(batch, &written, self.mode).await? {
            let (key, edit) = &batch.edits[row];
            self.rejected.push(key, &edit.row, false);
        }
        if self.rejected.is_full() { self.settle_rejected().await } else { Ok(()) }
    }

    /// `expired` is a column, and the time up to which its rows are to go.
    pub async fn finish(mut self, expired: Option<(usize, i64)>) -> Result<()> {
        let Destination { client, statements, .. } = self.to;
        if self.mode == Mode::Reload {
            client.batch_execute(&format!("ANALYZE {LOADED_KEYS}")).await?;
            for rows in statements.unloaded_rows() {
                self.delete_all(&rows, true).await?;
            }
        }
        self.settle_rejected().await?;
        if let Some((column, micros)) = expired
            && let Some(until) =
                DateTime::from_timestamp_micros(micros).filter(|time| (1..=9999).contains(&time.year()))
        {
            // One that stays would be reported in every transaction.
            self.delete_all(&statements.expired_rows(column, until), false).await?;
        }
        Ok(())
    }

    async fn put(&self, batch: &Batch, rows: &[usize], mode: Mode) -> Result<Failures> {
        let Destination { client, statements, .. } = self.to;
        let columns = &statements.all_columns();
        let mut failures = Failures::new();
        let mut fitting = Vec::with_capacity(rows.len());
        for &row in rows {
            match statements.misfit_of(&batch.texts, row, columns) {
                Some(reason) => failures.push((row, reason)),
                None => fitting.push(row),
            }
        }
        let bulk = match mode {
            Mode::Load => Bulk::Copy { sql: statements.copy(), rows: &batch.texts },
            _ => Bulk::Columns { sql: statements.upsert(mode == Mode::Reload), rows: &batch.texts, columns },
        };
        let refused = bulk.apply(client, &fitting).await?;
        if !refused.is_empty() {
            // What fails with no rows, or in a table that no longer fits, is not their fault.
            bulk.execute(client, &[]).await?;
            self.check_fit().await?;
        }
        failures.extend(refused.iter().map(|(row, error)| (*row, reason_of(error))));
        Ok(failures)
    }

    async fn check_fit(&self) -> Result<ColumnMapping> {
        let Destination { client, table, .. } = self.to;
        let identity = table.require(client).await?;
        table.check(client, identity, self.view()).await
    }

    async fn settle_rejected(&mut self) -> Result<()> {
        let columns = &self.view().columns;
        let batch = &self.rejected.seal(columns)?;
        let failures = self.put(batch, &Vec::from_iter(0..batch.edits.len()), Mode::Changes).await?;
        if failures.is_empty() {
            return Ok(());
        }
        // A row that is missing is better than one that the view no longer has, unless more would go with it.
        if self.check_fit().await?.has_other_data {
            return self.report_rows(batch, failures, NOT_REPLACED).await;
        }
        self.delete(batch, &rows_of(&failures)).await?;
        // Two rows that swap a unique value have been in each other's way.
        let failures = self.put(batch, &rows_of(&failures), Mode::Changes).await?;
        self.report_rows(batch, failures, NOT_WRITTEN).await
    }

    fn with_fitting_keys(&self, batch: &Batch, rows: &[usize]) -> Vec<usize> {
        let statements = self.to.statements;
        rows.iter().copied().filter(|&row| statements.misfit_of(&batch.texts, row, &statements.key).is_none()).collect()
    }

    /// A key that the table cannot have is not in it, and is passed over.
    async fn delete(&self, batch: &Batch, rows: &[usize]) -> Result<()> {
        let Destination { client, statements, .. } = self.to;
        let has_null = |&row: &usize| statements.key.iter().any(|&column| batch.texts.value(row, column).is_none());
        let (with_nulls, without): (Vec<usize>, Vec<usize>) =
            self.with_fitting_keys(batch, rows).into_iter().partition(has_null);
        let with_nulls = if statements.has_null_keys { with_nulls } else { Vec::new() };
        for (rows, has_nulls) in [(without, false), (with_nulls, true)] {
            let bulk =
                Bulk::Columns { sql: statements.delete(has_nulls), rows: &batch.texts, columns: &statements.key };
            let mut refused = bulk.apply(client, &rows).await?;
            refused.retain(|(_, error)| !is_bad_value(error));
            if !refused.is_empty() && !statements.key.is_empty() {
                bulk.execute(client, &[]).await?;
            }
            self.report_rows(batch, refused.iter().map(|(row, error)| (*row, reason_of(error))).collect(), NOT_DELETED)
                .await?;
        }
        Ok(())
    }

    /// `rows` is what follows `FROM`. Those that cannot be deleted stay.
    async fn delete_all(&self, rows: &str, reports: bool) -> Result<()> {
        let Destination { client, statements, .. } = self.to;
        if attempt(client, client.batch_execute(&format!("DELETE FROM {rows}"))).await?.is_ok() {
            return Ok(());
        }
        client.execute(&format!("DECLARE unwanted CURSOR FOR {}", statements.select(rows)), &[]).await?;
        loop {
            let found = client.query_typed("FETCH 1000 FROM unwanted", &[]).await?;
            if found.is_empty() {
                return Ok(client.batch_execute("CLOSE unwanted").await?);
            }
            let addresses = Vec::from_iter(found.iter().map(|row| row.get::<_, &str>(0)));
            let bulk = Bulk::Values { sql: statements.delete_at(), values: &addresses };
            bulk.execute(client, &[]).await?;
            let refused = bulk.apply(client, &Vec::from_iter(0..found.len())).await?;
            if reports {
                let letter =
                    |(row, error): &(usize, _)| (found[*row].get(1), format!("{NOT_DELETED}; {}", reason_of(error)));
                self.report(refused.iter().map(letter).collect()).await?;
            }
        }
    }

    async fn report_rows(&self, batch: &Batch, failures: Failures, what: &str) -> Result<()> {
        let writer = RowWriter::new(&self.view().columns);
        let mut letters = Vec::new();
        for (row, reason) in failures {
            let json = writer.text(&batch.edits[row].1.row).map_err(|error| unwritten(&error))?;
            letters.push((json, format!("{what}; {reason}")));
        }
        self.report(letters).await
    }

    /// Before the commit, so that a crash can repeat a dead letter, but not lose it.
    async fn report(&self, letters: Vec<(String, String)>) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let instance = self.to.instance.clone();
        let view = self.to.view;
        let written = Lane::Broker.run(move || write_dead_letters(&instance, view, letters)).await;
        written.map_err(|error| unwritten(&error))?.map_err(|failure| unwritten(&failure))
    }
}

fn unwritten(reason: &dyn Display) -> SinkError {
    SinkError::Trouble(format!("a dead letter cannot be written: {reason}"))
}
