//! A running query's result, a batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, poll_fn};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::error::{Result, SqlError};
use super::executor::{Batches, Execution, RowSet};
use super::memory::Reservation;
use super::statement::Planned;
use crate::read::{AsOf, QueryError};
use crate::sql::adhoc::ResultColumn;
use crate::sql::sqlstate;

/// A result is held back up to this size, so that its query can run again if a task changes hands.
const READ_AHEAD_BYTES: usize = 64 << 10;
const MAX_RESTARTS: usize = 5;

/// Runs the query anew, at another point.
pub(super) type Restart = Box<dyn Fn() -> BoxFuture<'static, Result<Rows>> + Send + Sync>;

/// It holds no thread between batches. Dropping it, or the future of a batch, cancels the query.
pub struct Rows {
    /// `None` once it has ended or failed.
    batches: Option<Batches>,
    execution: Arc<Execution>,
    planned: Arc<Planned>,
    /// For the batch last given, which its caller keeps until it asks for the next.
    given: Reservation,
    timeout: Duration,
    /// The time that a client takes between batches does not count.
    time_used: Duration,
    /// Until the first batch is asked for.
    pub(super) restart: Option<Restart>,
    ahead: VecDeque<Result<RecordBatch>>,
}

pub fn timed_out(timeout: Duration) -> SqlError {
    let error = SqlError::new(
        sqlstate::CANCELLED,
        format!("the query did not end within {}", humantime::format_duration(timeout)),
    );
    error.with_hint("EXPLAIN shows what it scans, and /v1/status what a wait is for")
}

impl Rows {
    pub(super) fn new(
        batches: Batches,
        execution: Arc<Execution>,
        planned: Arc<Planned>,
        timeout: Duration,
        time_used: Duration,
    ) -> Self {
        let given = execution.reservation();
        Self {
            batches: Some(batches),
            execution,
            planned,
            given,
            timeout,
            time_used,
            restart: None,
            ahead: VecDeque::new(),
        }
    }

    pub fn columns(&self) -> &[ResultColumn] {
        &self.planned.columns
    }

    /// Known once the first batch has been asked for, if the query reads a table.
    pub fn as_of(&self) -> Option<&AsOf> {
        self.execution.reading.point.get().map(|point| &point.as_of)
    }

    /// No batch is empty.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(restart) = self.restart.take() {
            self.read_ahead().await;
            for _ in 0..MAX_RESTARTS {
                if !matches!(self.ahead.back(), Some(Err(error)) if error.code == sqlstate::SERIALIZATION_FAILURE) {
                    break;
                }
                let again = restart().await?;
                if again.planned.schema != self.planned.schema {
                    break;
                }
                *self = Self { time_used: self.time_used + again.time_used, ..again };
                self.read_ahead().await;
            }
        }
        match self.ahead.pop_front() {
            Some(batch) => batch.map(Some),
            None => self.compute_next().await,
        }
    }

    /// One batch, or a few if other instances have a part in the query.
    async fn read_ahead(&mut self) {
        let mut bytes = 0;
        while let Some(batch) = self.compute_next().await.transpose() {
            bytes += batch.as_ref().map_or(0, RecordBatch::get_array_memory_size);
            self.ahead.push_back(batch);
            if bytes > READ_AHEAD_BYTES || !self.execution.reading.point.get().is_some_and(|point| point.has_peers()) {
                break;
            }
        }
    }

    async fn compute_next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batches) = self.batches.take() else { return Ok(None) };
        self.given.resize(0)?;
        let began = Instant::now();
        let time_left = self.timeout.checked_sub(self.time_used).ok_or_else(|| timed_out(self.timeout))?;
        let (next, batches) = tokio::time::timeout(time_left, next_of(batches, &self.execution))
            .await
            .map_err(|_| timed_out(self.timeout))??;
        self.time_used += began.elapsed();
        let Some(rows) = next.transpose()? else { return Ok(None) };
        self.given.resize(rows.bytes())?;
        let RowSet { columns, len } = rows;
        self.batches = Some(batches);
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        Ok(Some(RecordBatch::try_new_with_options(self.planned.schema.clone(), columns, &options)?))
    }
}

/// A brief query runs on its caller's thread, which spares it two hand-overs. Any other moves to the query threads.
async fn next_of(mut batches: Batches, execution: &Execution) -> Result<(Option<Result<RowSet>>, Batches)> {
    let here = poll_fn(|waker| {
        if execution.is_long() {
            return Poll::Ready(None);
        }
        batches.poll_next_unpin(waker).map(Some)
    });
    if let Some(next) = here.await {
        return Ok((next, batches));
    }
    let elsewhere = execution.reads.queries.threads.spawn(async { (batches.next().await, batches) });
    Ok(AbortOnDropHandle::new(elsewhere).await.map_err(|_| QueryError::Failed)?)
}
