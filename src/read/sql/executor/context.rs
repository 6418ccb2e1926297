//! What a query's operators share.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::row_set::RowSet;
use crate::plan::{Plan, RelationId};
use crate::read::service::ReadService;
use crate::read::sql::error::Result;
use crate::read::sql::memory::{QueryMemory, Reservation};
use crate::read::sql::point::{Point, Recency, Wanted};
use crate::row::BATCH_ROWS;
use crate::sql::adhoc::Node;

/// A query that has done more rows of work than this leaves the thread of its connection.
pub const BRIEF_ROWS: usize = 512;

pub type Batches = BoxStream<'static, Result<RowSet>>;

/// What one run of a query reads.
pub struct QueryInputs {
    pub plan: Arc<Plan>,
    /// Each once.
    pub relations: Vec<RelationId>,
    pub recency: Recency,
    /// Whether it has just one scan, which runs once. That can then do without the tasks that it does not read.
    pub is_one_scan: bool,
    /// Taken by the first scan, unless the transaction has one.
    pub point: OnceCell<Arc<Point>>,
}

/// One run of a query.
pub struct Execution {
    pub reads: Arc<ReadService>,
    pub reading: QueryInputs,
    memory: Arc<QueryMemory>,
    /// What is computed once for all the runs of a subquery, by the number that the plan gives it.
    memos: Mutex<HashMap<usize, Arc<dyn Any + Send + Sync>>>,
    rows_in_turn: AtomicUsize,
    is_long: AtomicBool,
}

impl Execution {
    pub fn new(reads: Arc<ReadService>, reading: QueryInputs, may_block: bool) -> Arc<Self> {
        let memory = QueryMemory::new(&reads.queries.memory);
        Arc::new(Self {
            reads,
            reading,
            memory,
            memos: Mutex::default(),
            rows_in_turn: AtomicUsize::new(0),
            is_long: AtomicBool::new(!may_block),
        })
    }

    pub fn reservation(&self) -> Reservation {
        self.memory.reservation()
    }

    /// Whether it belongs on the query threads.
    pub fn is_long(&self) -> bool {
        self.is_long.load(Ordering::Relaxed)
    }
}

/// An execution, as one of its operators sees it.
#[derive(Clone)]
pub struct Context {
    pub execution: Arc<Execution>,
    pub slots: Arc<Vec<ScalarValue>>,
    /// The packed values that joins pass to scans, each list with its number.
    pub join_keys: Vec<(usize, Arc<Vec<Vec<u8>>>)>,
    /// Operators open each other through this, so that none needs to know the rest.
    pub opener: fn(&Arc<Node>, &Context) -> Batches,
}

impl Context {
    pub fn open(&self, node: &Arc<Node>) -> Batches {
        (self.opener)(node, self)
    }

    pub fn reservation(&self) -> Reservation {
        self.execution.reservation()
    }

    /// For a subquery, with the values that it takes from this row. `captures` has each column with its slot.
    pub fn for_row(&self, captures: &[(usize, usize)], rows: &RowSet, row: usize) -> Result<Self> {
        let mut slots = Vec::clone(&self.slots);
        for &(column, slot) in captures {
            slots[slot] = ScalarValue::try_from_array(&rows.columns[column], row)?;
        }
        Ok(Self {
            execution: self.execution.clone(),
            slots: Arc::new(slots),
            join_keys: Vec::new(),
            opener: self.opener,
        })
    }

    /// All of a node's rows. `memory` grows by their size.
    pub async fn collect(&self, node: &Arc<Node>, memory: &mut Reservation) -> Result<RowSet> {
        let mut input = self.open(node);
        let mut parts = Vec::new();
        while let Some(rows) = input.try_next().await? {
            memory.grow(rows.bytes())?;
            parts.push(rows);
        }
        self.concat(parts, &node.types)
    }

    /// For a moment, the rows are there twice.
    pub fn concat(&self, parts: Vec<RowSet>, types: &[DataType]) -> Result<RowSet> {
        let mut copy = self.reservation();
        copy.grow(parts.iter().map(RowSet::bytes).sum())?;
        RowSet::concat(&parts, types)
    }

    /// Counts work, and lets other queries have their turn after each batch of it. The query can be cancelled then.
    pub async fn spend(&self, rows: usize) {
        let execution = &self.execution;
        let turn = if execution.is_long() { BATCH_ROWS } else { BRIEF_ROWS };
        if execution.rows_in_turn.fetch_add(rows, Ordering::Relaxed).saturating_add(rows) >= turn {
            execution.rows_in_turn.store(0, Ordering::Relaxed);
            execution.is_long.store(true, Ordering::Relaxed);
            tokio::task::yield_now().await;
        }
    }

    /// Comes before work that can take long even for one row.
    pub async fn end_turn(&self) {
        self.spend(BATCH_ROWS).await;
    }

    /// `tasks` are those that the scan needs, if it does not need all.
    pub async fn point(&self, tasks: Option<Vec<u32>>) -> Result<&Arc<Point>> {
        let QueryInputs { plan, relations, recency, is_one_scan, point } = &self.execution.reading;
        let wanted = Wanted { plan, relations, tasks: tasks.filter(|_| *is_one_scan), recency };
        point.get_or_try_init(|| async { Point::take(&self.execution.reads, wanted).await.map(Arc::new) }).await
    }

    pub fn memo<T: Any + Send + Sync>(&self, id: usize) -> Option<Arc<T>> {
        self.execution.memos.lock().get(&id)?.clone().downcast().ok()
    }

    pub fn remember<T: Any + Send + Sync>(&self, id: usize, value: T) -> Arc<T> {
        let value = Arc::new(value);
        self.execution.memos.lock().insert(id, value.clone());
        value
    }
}
