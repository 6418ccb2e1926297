//! Runs a statement for many rows, such that a row that the table will not take costs only itself.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::error::Result;
use crate::server::postgres::values::TextRows;

/// What is sent of a `COPY` at once, so that the server works while the rest is written.
const COPY_ROWS: usize = 512;
/// The class of SQLSTATEs for a value that its type cannot have.
const BAD_VALUE: &str = "22";
/// Those that can be a row's fault: that, two rows with one key, a constraint, an index entry's size, and a trigger's `RAISE`.
const ROW_FAULTS: [&str; 5] = [BAD_VALUE, "21000", "23", "54000", "P0001"];

type Outcome = std::result::Result<(), tokio_postgres::Error>;

pub fn is_bad_value(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| code.code().starts_with(BAD_VALUE))
}

fn may_be_a_rows_fault(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| ROW_FAULTS.iter().any(|prefix| code.code().starts_with(prefix)))
}

/// A statement, and the rows that it can be run for, by their numbers.
pub enum Bulk<'a> {
    Copy {
        sql: String,
        rows: &'a TextRows,
    },
    /// It takes an array for each of these columns.
    Columns {
        sql: String,
        rows: &'a TextRows,
        columns: &'a [usize],
    },
    /// It takes one array.
    Values {
        sql: String,
        values: &'a [&'a str],
    },
}

impl Bulk<'_> {
    pub async fn execute(&self, client: &Client, numbers: &[usize]) -> Outcome {
        let (sql, arrays): (_, Vec<Vec<Option<&str>>>) = match self {
            Self::Copy { sql, rows } => return copy(client, sql, rows, numbers).await,
            Self::Columns { sql, rows, columns } => {
                let array_of = |&column: &usize| numbers.iter().map(|&row| rows.value(row, column)).collect();
                (sql, columns.iter().map(array_of).collect())
            }
            Self::Values { sql, values } => (sql, vec![numbers.iter().map(|&row| Some(values[row])).collect()]),
        };
        let parameters = Vec::from_iter(arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)));
        client.execute_typed(sql, &parameters).await.map(drop)
    }

    /// Halves what fails until the rows at fault are alone. Gives those.
    pub async fn apply(&self, client: &Client, numbers: &[usize]) -> Result<Vec<(usize, tokio_postgres::Error)>> {
        let mut failures = Vec::new();
        let mut pieces = vec![numbers];
        while let Some(piece) = pieces.pop().filter(|piece| !piece.is_empty()) {
            let Err(error) = attempt(client, self.execute(client, piece)).await? else { continue };
            match piece.split_at(piece.len() / 2) {
                ([], &[row]) => failures.push((row, error)),
                (first, second) => pieces.extend([second, first]),
            }
        }
        Ok(failures)
    }
}

/// The inner error may be a row's fault, and the transaction goes on after it.
pub async fn attempt(client: &Client, statement: impl Future<Output = Outcome>) -> Result<Outcome> {
    client.batch_execute("SAVEPOINT attempt").await?;
    let outcome = match statement.await {
        Err(error) if !may_be_a_rows_fault(&error) => return Err(error.into()),
        outcome => outcome,
    };
    client
        .batch_execute(if outcome.is_ok() { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" })
        .await?;
    Ok(outcome)
}

async fn copy(client: &Client, sql: &str, rows: &TextRows, numbers: &[usize]) -> Outcome {
    let mut copy = pin!(client.copy_in::<_, Bytes>(sql).await?);
    for numbers in numbers.chunks(COPY_ROWS) {
        let mut lines = Vec::new();
        numbers.iter().for_each(|&row| rows.write_line(row, &mut lines));
        copy.send(lines.into()).await?;
    }
    copy.finish().await.map(drop)
}
