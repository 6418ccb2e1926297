//! Preparing and running queries, for any protocol.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions, StringArray};
use datafusion_common::ScalarValue;
use futures_util::{StreamExt, stream};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::error::{Result, SqlError};
use super::executor::{Batches, Context, Execution, QueryInputs, RowSet, evaluate_text, open};
use super::explain::Explainer;
use super::point::{Point, Recency, Wanted};
use super::rows::{Rows, timed_out};
use super::statement::{Client, Planned, Statement};
use crate::plan::RelationId;
use crate::read::service::Consistency;
use crate::read::service::{Lane, ReadService};
use crate::read::{AsOf, Goal};
use crate::row::UTC;
use crate::runtime::Instance;
use crate::sql::adhoc::NOW_SLOT;
use crate::sql::{SqlType, sqlstate};

#[derive(Clone, Default)]
pub struct Options {
    pub goal: Goal,
    pub at_least: Option<AsOf>,
    /// It can only be shorter than the server's.
    pub timeout: Option<Duration>,
    /// Whether the caller's thread may wait for a few reads of the disk.
    pub may_block: bool,
}

/// Queries that share one `now()`. Those of a repeatable one also share one point.
pub struct Transaction {
    is_repeatable: bool,
    now_micros: Option<i64>,
    point: Option<Arc<Point>>,
}

impl Transaction {
    pub fn new(is_repeatable: bool) -> Self {
        Self { is_repeatable, now_micros: None, point: None }
    }
}

/// A statement with all that it is to run with.
struct Query {
    statement: Arc<Statement>,
    arguments: Vec<Option<String>>,
    client: Client,
    recency: Recency,
    timeout: Duration,
    may_block: bool,
}

impl ReadService {
    /// `declared` has the types that the client gives for the first parameters.
    pub async fn prepare(&self, sql: &str, declared: Vec<Option<SqlType>>, client: &Client) -> Result<Arc<Statement>> {
        let plan = self.planning_instance(false).await?.plan.clone();
        let text = sql.to_owned();
        let client = client.clone();
        Lane::Planning.run(move || Statement::new(text, &declared, &plan, &client).map(Arc::new)).await?
    }

    /// All the rows that [`Self::execute`] would give, if they can be [read directly](super::direct). It may block briefly.
    pub fn read_directly(
        &self,
        statement: &Statement,
        arguments: &[Option<String>],
        client: &Client,
        options: &Options,
        transaction: &mut Transaction,
    ) -> Option<RecordBatch> {
        let recency = Recency { goal: options.goal.clone(), at_least: options.at_least.clone() };
        if recency.waits() || transaction.is_repeatable || arguments.len() != statement.parameters().len() {
            return None;
        }
        let instance = self.reading_instance(false).ok()?;
        let planned = statement.current(&instance.plan, client)?;
        let direct = planned.direct.as_ref().filter(|_| !statement.is_explained())?;
        let RowSet { columns, len } = direct.run(&instance, &argument_values(statement, arguments).ok()?)?;
        transaction.now_micros.get_or_insert_with(|| instance.clock.now_ms() * 1000);
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        RecordBatch::try_new_with_options(planned.schema.clone(), columns, &options).ok()
    }

    /// Each argument is in PostgreSQL's text form, or `None` for NULL.
    pub async fn execute(
        self: &Arc<Self>,
        statement: &Arc<Statement>,
        arguments: Vec<Option<String>>,
        client: &Client,
        options: Options,
        transaction: &mut Transaction,
    ) -> Result<Rows> {
        let timeout = options.timeout.map_or(self.queries.timeout, |timeout| timeout.min(self.queries.timeout));
        if arguments.len() != statement.parameters().len() {
            let message = format!(
                "the query has {} parameters, and {} were given",
                statement.parameters().len(),
                arguments.len()
            );
            return Err(SqlError::new(sqlstate::PROTOCOL_VIOLATION, message));
        }
        let recency = Recency { goal: options.goal, at_least: options.at_least };
        let statement = statement.clone();
        let client = client.clone();
        let query = Query { statement, arguments, client, recency, timeout, may_block: options.may_block };
        let mut rows = self.start(&query, transaction).await?;
        if !transaction.is_repeatable {
            let shared = Arc::new((self.clone(), query));
            let now_micros = transaction.now_micros;
            rows.restart = Some(Box::new(move || {
                let shared = shared.clone();
                let mut transaction = Transaction { is_repeatable: false, now_micros, point: None };
                Box::pin(async move { shared.0.start(&shared.1, &mut transaction).await })
            }));
        }
        Ok(rows)
    }

    async fn start(self: &Arc<Self>, query: &Query, transaction: &mut Transaction) -> Result<Rows> {
        let began = Instant::now();
        let &Query { ref statement, timeout, may_block, .. } = query;
        let mut slots = argument_values(statement, &query.arguments)?;
        let planning = async {
            loop {
                if let Some(planned) = self.plan(query, transaction).await? {
                    return Ok::<_, SqlError>(planned);
                }
            }
        };
        let planned = tokio::time::timeout(timeout, planning).await.map_err(|_| timed_out(timeout))??;
        slots.insert(NOW_SLOT, ScalarValue::TimestampMicrosecond(transaction.now_micros, Some(UTC.into())));
        slots.resize(planned.query.slot_count, ScalarValue::Null);
        let mut relations = planned.query.relations.clone();
        relations.sort_unstable();
        relations.dedup();
        let point = OnceCell::new_with(transaction.point.clone());
        let recency = query.recency.clone();
        let reading = QueryInputs {
            plan: planned.plan.clone(),
            relations,
            recency,
            is_one_scan: planned.query.is_one_scan,
            point,
        };
        let execution = Execution::new(self.clone(), reading, may_block);
        let cx = Context { execution: execution.clone(), slots: Arc::new(slots), join_keys: Vec::new(), opener: open };
        let batches =
            if statement.is_explained() { explained(planned.clone(), cx) } else { cx.open(&planned.query.root) };
        Ok(Rows::new(batches, execution, planned, timeout, began.elapsed()))
    }

    async fn planning_instance(&self, waits: bool) -> Result<Arc<Instance>> {
        Ok(self.with_retries(&Consistency::default(), || async { self.reading_instance(waits) }).await?)
    }

    /// Also gives a repeatable transaction its point. `None` if the topology has changed meanwhile.
    async fn plan(&self, query: &Query, transaction: &mut Transaction) -> Result<Option<Arc<Planned>>> {
        let Query { statement, arguments, client, recency, .. } = query;
        let instance = self.planning_instance(recency.waits()).await?;
        transaction.now_micros.get_or_insert_with(|| instance.clock.now_ms() * 1000);
        let plan = transaction.point.as_ref().map_or(&instance.plan, |point| &point.plan).clone();
        let planned = match statement.current(&plan, client) {
            Some(planned) => planned,
            None => {
                let statement = statement.clone();
                let arguments = arguments.clone();
                let plan = plan.clone();
                let client = client.clone();
                Lane::Planning.run(move || statement.plan_again(&arguments, &plan, &client)).await??
            }
        };
        let mut relations = Vec::new();
        if transaction.is_repeatable && transaction.point.is_none() {
            let tables =
                plan.served().filter(|(_, relation)| relation.table.is_some() && client.grant.may_read(&relation.name));
            // Only a query that reads a view which is backfilling or standing still has to wait for it.
            let is_partial = instance.cluster.has_partial_round();
            let is_behind =
                |index: RelationId| instance.backfill(index).is_some() || (is_partial && plan.is_lagging(index));
            let is_wanted = |index: &RelationId| !is_behind(*index) || planned.query.relations.contains(index);
            relations.extend(tables.map(|(index, _)| index).filter(is_wanted));
        }
        drop(instance);
        if relations.is_empty() {
            return Ok(Some(planned));
        }
        let wanted = Wanted { plan: &plan, relations: &relations, tasks: None, recency };
        transaction.point = Point::take_unless_changed(self, wanted).await?.map(Arc::new);
        Ok(transaction.point.is_some().then_some(planned))
    }
}

fn argument_values(statement: &Statement, arguments: &[Option<String>]) -> Result<Vec<ScalarValue>> {
    let mut values = Vec::with_capacity(arguments.len() + 1);
    let readers = statement.readers.iter().flatten().zip(statement.parameters());
    for (number, ((reader, ty), text)) in (1..).zip(readers.zip(arguments)) {
        // The usual keys, the quick way.
        values.push(match (ty, text.as_deref().map(str::parse::<i32>)) {
            (SqlType::Int, Some(Ok(key))) => ScalarValue::from(key),
            (SqlType::BigInt, Some(Ok(key))) => ScalarValue::from(i64::from(key)),
            _ => evaluate_text(reader, text.as_deref())
                .map_err(|error| SqlError { message: format!("${number}: {error}"), ..error })?,
        });
    }
    Ok(values)
}

fn explained(planned: Arc<Planned>, cx: Context) -> Batches {
    let lines = async move {
        let point = if planned.query.relations.is_empty() { None } else { Some(&**cx.point(None).await?) };
        let mut explainer = Explainer { plan: &planned.plan, point, lines: Vec::new() };
        explainer.node(&planned.query.root, 0);
        if planned.direct.is_some() {
            explainer.lines.push("Can be read directly".to_owned());
        }
        Ok(RowSet { len: explainer.lines.len(), columns: vec![Arc::new(StringArray::from(explainer.lines))] })
    };
    stream::once(lines).boxed()
}
