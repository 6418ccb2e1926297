//! A sink's work over one connection: it takes the table over, and then writes step after step.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_postgres::Client;
use tokio_util::task::AbortOnDropHandle;

use super::columns::Definition;
use super::connection::Database;
use super::error::{Result, SinkError};
use super::feed::{Delivery, feed};
use super::position::{PositionRow, Recorded};
use super::progress::Progress;
use super::statements::Statements;
use super::table::{Identity, Table};
use super::writer::{Destination, Mode, Writer};
use crate::plan::{POSITIONS_TABLE, Relation, Sink};
use crate::read::QueryError;
use crate::read::follow::{Follow, FollowCursor, Start};
use crate::read::service::{Consistency, Lane, ReadService};
use crate::state::TimeField;

/// How often an idle sink looks whether its table is as it has left it.
const CHECK_PAUSE: Duration = Duration::from_secs(2);
/// A subscription fails for a moment whenever a task moves.
const USUAL_INTERRUPTION: Duration = Duration::from_secs(10);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(200);

/// What the table is known to have, and how it is written.
struct Written {
    cursor: FollowCursor,
    statements: Statements,
}

struct Session<'a> {
    client: &'a Client,
    table: &'a Table,
    row: PositionRow<'a>,
    progress: &'a Progress,
    view: &'a Relation,
    /// `None` while the table must be loaded.
    written: Option<Written>,
    /// When its subscription first failed, if it has committed nothing since.
    interrupted_at: Option<Instant>,
}

/// A table that exists, and that the sink may write.
struct OwnedTable {
    identity: Identity,
    /// If a sink has created it.
    definition: Option<Definition>,
    /// `None` if its rows may not be those of any position.
    position: Option<String>,
}

/// It ends only with a failure.
pub async fn run(reads: &ReadService, database: &Database, sink: &Sink, progress: &Progress) -> Result<Infallible> {
    let connection = database.connect().await?;
    let client = &connection.client;
    let table = &Table::resolve(client, &sink.table).await?;
    let view = &progress.instance.plan.relations[progress.view];
    let mut session = Session {
        client,
        table,
        row: PositionRow::new(client, table),
        progress,
        view,
        written: None,
        interrupted_at: None,
    };
    session.take_over().await?;
    loop {
        let Err(error) = session.follow(reads).await;
        let SinkError::Subscription(reason) = &error else { return Err(error) };
        tracing::debug!("the sink of `{}` subscribes again: {reason}", view.name);
        if matches!(reason, QueryError::Gone(_)) {
            session.written = None;
        }
        let interrupted_at = *session.interrupted_at.get_or_insert_with(Instant::now);
        if progress.instance.backfill(progress.view).is_some() {
            session.interrupted_at = None;
        } else if interrupted_at.elapsed() > USUAL_INTERRUPTION {
            progress.note_failure(&error);
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}

impl Session<'_> {
    /// An instance that was frozen may not know yet that it has lost its tasks, so it asks Kafka.
    async fn confirm_membership(&self) -> Result<()> {
        let instance = self.progress.instance.clone();
        let assignment = instance.cluster.assignment();
        let own = assignment.as_ref().and_then(|it| it.of_member(instance.id())).map(|own| own.member.clone());
        let members = Lane::Broker.run(move || instance.broker.group_members()).await?;
        let members =
            members.map_err(|error| SinkError::Trouble(format!("Kafka cannot confirm the sink's owner: {error}")))?;
        if members.into_iter().any(|known| Some(known.member) == own) {
            return Ok(());
        }
        Err(SinkError::Trouble("the instance is not in its group at present".to_owned()))
    }

    async fn take_over(&mut self) -> Result<()> {
        // Asked first as well, so that no other application's transaction is ended.
        self.find_own().await?;
        self.confirm_membership().await?;
        self.row.end_earlier_transaction().await?;
        self.row.lock().await?;
        self.confirm_membership().await?;
        let definition = Definition::of(self.view);
        let is_not_to_be_altered = |own: &OwnedTable| own.definition.as_ref().is_none_or(|made| *made == definition);
        if let Some(own) = self.find_own().await?.filter(is_not_to_be_altered) {
            let statements = self.statements(own.identity).await?;
            let cursor = own.position.as_deref().and_then(FollowCursor::parse);
            self.written = cursor.map(|cursor| Written { cursor, statements });
        }
        self.row.claim(&self.progress.instance.plan.application, &self.view.name).await?;
        Ok(self.client.batch_execute("COMMIT").await?)
    }

    /// `None` if the table does not exist. Refuses one that has someone else's rows.
    async fn find_own(&self) -> Result<Option<OwnedTable>> {
        let Some(identity) = self.table.find(self.client).await? else { return Ok(None) };
        let is_of_this_table = |it: &Recorded| it.identity.oid == identity.oid || it.is_restored;
        match self.row.read().await?.filter(is_of_this_table) {
            Some(recorded) if recorded.application != self.progress.instance.plan.application => Err(self.table.refusal(&format!(
                "is kept by the application `{}`; if that has ended, empty the table and delete its row in {POSITIONS_TABLE}",
                recorded.application
            ))),
            Some(Recorded { view, .. }) if self.is_rival(&view) => {
                Err(self.table.refusal(&format!("is kept equal to `{view}` already; give each view its own table")))
            }
            Some(Recorded { position, identity: recorded, definition, .. }) => {
                Ok(Some(OwnedTable { identity, definition, position: Some(position).filter(|_| recorded == identity) }))
            }
            None if self.table.is_empty(self.client).await? => Ok(Some(OwnedTable { identity, definition: None, position: None })),
            None => Err(self.table.refusal("has rows that this sink has not written; empty it, or name another table")),
        }
    }

    /// Whether this is another view, which still has a sink to a table of this name.
    fn is_rival(&self, name: &str) -> bool {
        let plan = &self.progress.instance.plan;
        let other = plan.find_served(name).filter(|&view| view != self.progress.view);
        other.and_then(|view| plan.relations[view].sink.as_ref()).is_some_and(|sink| sink.table.name == self.table.name)
    }

    async fn statements(&self, identity: Identity) -> Result<Statements> {
        let fit = self.table.check(self.client, identity, self.view).await?;
        Ok(Statements::new(self.table, &fit, Definition::of(self.view).key))
    }

    /// The column by which the view's rows expire.
    fn expiring_column(&self) -> Option<usize> {
        let table = self.view.table.as_ref()?;
        let TimeField::Key(place) = table.expiry(&self.progress.instance.plan)?.place else { return None };
        table.key.as_ref()?.get(place).copied()
    }

    /// Creates the table, or fits it to a revised view, in the transaction that loads it.
    async fn prepare_load(&self) -> Result<(Statements, Mode)> {
        let Self { client, table, .. } = *self;
        let definition = Definition::of(self.view);
        if table.find(client).await?.is_some() {
            // Nobody may add rows between the look at them and the load.
            client.batch_execute(&format!("LOCK {} IN SHARE ROW EXCLUSIVE MODE", table.sql)).await?;
        }
        let is_created = match self.find_own().await? {
            None => table.create(client, &definition, self.expiring_column()).await.map(|()| true)?,
            Some(OwnedTable { definition: Some(made), .. }) => {
                table.alter(client, &made, &definition).await.map(|()| true)?
            }
            Some(_) => false,
        };
        let identity = table.require(client).await?;
        self.row.adopt(identity, is_created.then_some(&definition)).await?;
        let mode = if table.is_empty(client).await? { Mode::Load } else { Mode::Reload };
        Ok((self.statements(identity).await?, mode))
    }

    fn position(&self) -> Option<String> {
        self.written.as_ref().map(|written| written.cursor.to_string())
    }

    async fn follow(&mut self, reads: &ReadService) -> Result<Infallible> {
        let cursor = self.written.as_ref().map(|written| &written.cursor);
        self.progress.note_written(cursor);
        if cursor.is_none() {
            self.progress.note_loading();
        }
        let start = cursor.cloned().map_or(Start::Snapshot, Start::After);
        let follow =
            Follow { view: self.view.name.clone(), start, is_resumable: true, is_for_sink: true, ..Follow::default() };
        let following = reads.follow(follow, &Consistency::default()).await?;
        if following.plan.epoch != self.progress.instance.plan.epoch {
            return Err(QueryError::unavailable("the topology has changed").into());
        }
        let (sender, mut deliveries) = mpsc::channel(1);
        let feeder = AbortOnDropHandle::new(tokio::spawn(feed(following, sender)));
        loop {
            let Ok(first) = tokio::time::timeout(CHECK_PAUSE, deliveries.recv()).await else {
                self.row.confirm(self.position().as_deref()).await?;
                continue;
            };
            let Some(first) = first else { return Err(feeder.await.unwrap_or(QueryError::Failed.into())) };
            self.write_transaction(first, &mut deliveries).await?;
        }
    }

    /// It is rolled back if the deliveries end before a step does.
    async fn write_transaction(&mut self, first: Delivery, deliveries: &mut mpsc::Receiver<Delivery>) -> Result<()> {
        self.row.lock().await?;
        self.row.confirm(self.position().as_deref()).await?;
        let mut prepared = None;
        let (statements, mode) = match &self.written {
            Some(written) => (&written.statements, Mode::Changes),
            None => {
                let (statements, mode) = self.prepare_load().await?;
                (&*prepared.insert(statements), mode)
            }
        };
        let Progress { instance, view, .. } = self.progress;
        let destination = Destination { client: self.client, table: self.table, statements, instance, view: *view };
        let mut writer = Writer::begin(destination, mode).await?;
        let mut delivery = first;
        let end = loop {
            writer.write(&delivery.batch).await?;
            if let Some(end) = delivery.end {
                break end;
            }
            let Some(next) = deliveries.recv().await else {
                return Ok(self.client.batch_execute("ROLLBACK").await?);
            };
            delivery = next;
        };
        writer.finish(self.expiring_column().zip(end.expired_until)).await?;
        self.row.commit(&end.cursor.to_string()).await?;
        self.progress.note_written(Some(&end.cursor));
        self.progress.note_commit();
        self.interrupted_at = None;
        let statements = prepared.or(self.written.take().map(|written| written.statements));
        self.written = statements.map(|statements| Written { cursor: end.cursor, statements });
        Ok(())
    }
}
