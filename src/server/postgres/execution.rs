//! Preparing a command and running a portal, which are the same for simple and extended queries.

use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::EmptyQueryResponse;
use tokio::time::Instant;

use super::command::{Command, Sql};
use super::connection::Connection;
use super::messages::put_command_complete;
use super::portal::{Cursor, Portal, Prepared, Progress, Statements};
use super::setting_rules::display_name;
use super::values::{Formats, PgType, write_rows};
use super::wire::{FLUSH_BYTES, Failure, Wire};
use crate::read::Grant;
use crate::read::sql::{ResultColumn, Rows, SqlError, Statement, Transaction};
use crate::sql::SqlType;

/// A message counts them in 16 bits.
const MAX_COLUMNS: usize = i16::MAX as usize;
const MAX_PARAMETERS: usize = u16::MAX as usize;

impl Connection {
    /// `declared` has the oids that the client gave the parameters, and `bytes` is the length of the command's text.
    pub async fn prepare(&mut self, command: Command, declared: &[u32], bytes: usize) -> Result<Prepared, Failure> {
        let grant = self.grant()?;
        self.check_not_failed(&command)?;
        let declared = declared.iter().map(|&oid| PgType::declared(oid)).collect::<Result<Vec<_>, _>>()?;
        let mut statement = None;
        if let Command::Query(sql) | Command::Declare { query: sql, .. } = &command {
            let client = self.client(grant);
            let types = declared.iter().map(|ty| ty.and_then(PgType::sql_type)).collect();
            let planning = self.server.reads.prepare(&sql.text, types, &client);
            let planned = self.wire.during(planning).await.map_err(|failure| locate(failure, sql))?;
            if planned.columns().len() > MAX_COLUMNS || planned.parameters().len() > MAX_PARAMETERS {
                let message = format!("a query may have {MAX_COLUMNS} columns and {MAX_PARAMETERS} parameters");
                return Err(Failure::error("54000", message));
            }
            statement = Some(planned);
        }
        let inferred = statement.as_ref().map(|statement| statement.parameters()).unwrap_or_default();
        let parameter = |index: usize| {
            let given = declared.get(index).copied().flatten();
            given.unwrap_or_else(|| PgType::of(inferred.get(index).unwrap_or(&SqlType::Text)))
        };
        let parameters = (0..declared.len().max(inferred.len())).map(parameter).collect();
        let shown = match &command {
            Command::Show(Some(key)) => {
                self.settings.get(key)?;
                vec![text_column(display_name(key))]
            }
            Command::Show(None) => Vec::from(["name", "setting", "description"].map(text_column)),
            _ => Vec::new(),
        };
        let bytes = bytes + statement.as_deref().map_or(0, Statement::constant_bytes);
        Ok(Prepared { command, statement, parameters, shown, bytes })
    }

    /// The statement whose columns a run of `prepared` gives.
    pub fn source_of(&self, prepared: &Arc<Prepared>) -> Arc<Prepared> {
        if let Command::Fetch { name, is_move: false, .. } = &prepared.command
            && let Some(cursor) = self.portals.find(name)
        {
            return cursor.prepared.clone();
        }
        prepared.clone()
    }

    /// Sends up to `limit` rows, and then the message that ends an Execute.
    pub async fn run(&mut self, portal: &mut Portal, limit: u64) -> Result<(), Failure> {
        let grant = self.grant()?;
        let prepared = portal.prepared.clone();
        self.check_not_failed(&prepared.command)?;
        match &prepared.command {
            Command::Empty => self.wire.put(&EmptyQueryResponse::new()),
            Command::Query(_) | Command::Show(_) => {
                // Rows that are not sent at once must count towards the queries' memory.
                let has_read = limit == u64::MAX && self.open_directly(portal, &grant);
                if !has_read {
                    self.open(portal, &grant).await?;
                }
                let count = send_rows(&mut self.wire, portal, Destination::Own, limit, &grant).await?;
                let out = &mut self.wire.output;
                match &prepared.command {
                    _ if count == limit => self.wire.put(&PortalSuspended::new()),
                    Command::Query(Sql { is_explain: true, .. }) => put_command_complete("EXPLAIN", None, out),
                    Command::Query(_) => put_command_complete("SELECT", Some(count), out),
                    _ => put_command_complete("SHOW", None, out),
                }
            }
            Command::Fetch { name, count, is_move } => {
                let wanted = if let Progress::Fetching(left) = portal.progress { left } else { *count };
                // MOVE gives no rows, so a limit on them is nothing to it.
                let (destination, limit) =
                    if *is_move { (Destination::Nowhere, u64::MAX) } else { (Destination::As(&portal.formats), limit) };
                let count = self.fetch(name, destination, wanted.min(limit), &grant).await?;
                if count == limit {
                    portal.progress = Progress::Fetching(wanted - count);
                    self.wire.put(&PortalSuspended::new());
                } else {
                    portal.progress = Progress::Fetching(0);
                    put_command_complete(if *is_move { "MOVE" } else { "FETCH" }, Some(count), &mut self.wire.output);
                }
            }
            command => {
                let Progress::Bound(arguments) = mem::replace(&mut portal.progress, Progress::Done) else {
                    return Err(cannot_run(&portal.name));
                };
                let tag = if let Command::Declare { name, is_binary, is_held, query } = command {
                    let formats = if *is_binary { Formats::binary() } else { Formats::default() };
                    let mut cursor = Portal::new(name.clone(), query_of(&prepared, query), arguments, formats);
                    cursor.is_held = *is_held;
                    self.declare(cursor, &grant).await?
                } else {
                    self.carry_out(command)?
                };
                put_command_complete(tag, None, &mut self.wire.output);
            }
        }
        Ok(())
    }

    /// Gives a portal that has not been started all its rows, if they can be read directly. Says whether it has.
    fn open_directly(&mut self, portal: &mut Portal, grant: &Arc<Grant>) -> bool {
        let (Progress::Bound(arguments), Some(statement)) = (&portal.progress, &portal.prepared.statement) else {
            return false;
        };
        let client = self.client(grant.clone());
        let effects = self.settings.effects();
        let transaction = self.transaction.get_or_insert_with(|| Transaction::new(effects.is_repeatable));
        let batch = self.server.reads.read_directly(statement, arguments, &client, &effects.options, transaction);
        let has_read = batch.is_some();
        if has_read {
            portal.progress = Progress::Open(Cursor::new(None, batch, client.grant));
        }
        has_read
    }

    /// Starts a portal that gives rows, unless it has been started.
    async fn open(&mut self, portal: &mut Portal, grant: &Arc<Grant>) -> Result<(), Failure> {
        let Progress::Bound(arguments) = &mut portal.progress else { return Ok(()) };
        let (rows, batch) = match (&portal.prepared.command, &portal.prepared.statement) {
            (Command::Query(sql), Some(statement)) => {
                let mut arguments = mem::take(arguments);
                // A client may declare more parameters than the query uses.
                arguments.truncate(statement.parameters().len());
                let client = self.client(grant.clone());
                let options = self.settings.effects().options.clone();
                let is_repeatable = self.settings.effects().is_repeatable;
                let transaction = self.transaction.get_or_insert_with(|| Transaction::new(is_repeatable));
                let starting = self.server.reads.execute(statement, arguments, &client, options, transaction);
                (Some(self.wire.during(starting).await.map_err(|failure| locate(failure, sql))?), None)
            }
            (Command::Show(key), _) => (None, Some(self.show(key.as_deref())?)),
            _ => return Err(cannot_run(&portal.name)),
        };
        portal.progress = Progress::Open(Cursor::new(rows, batch, grant.clone()));
        Ok(())
    }

    fn show(&self, key: Option<&str>) -> Result<RecordBatch, SqlError> {
        let settings = &self.settings.session().settings;
        let columns: Vec<Vec<&str>> = match key {
            Some(key) => vec![vec![self.settings.get(key)?]],
            None => vec![
                settings.keys().map(|key| display_name(key)).collect(),
                settings.values().map(String::as_str).collect(),
                vec![""; settings.len()],
            ],
        };
        let arrays = columns.into_iter().map(|texts| ("", Arc::new(StringArray::from(texts)) as ArrayRef));
        RecordBatch::try_from_iter(arrays).map_err(|error| SqlError::new("XX000", error.to_string()))
    }

    async fn declare(&mut self, mut cursor: Portal, grant: &Arc<Grant>) -> Result<&'static str, Failure> {
        if !cursor.is_held {
            self.check_in_block_or_script("DECLARE CURSOR")?;
        }
        if cursor.name.is_empty() {
            return Err(Failure::error("34000", "invalid cursor name: must not be empty"));
        }
        self.open(&mut cursor, grant).await?;
        self.portals.insert(cursor)?;
        Ok("DECLARE CURSOR")
    }

    async fn fetch(
        &mut self,
        name: &str,
        destination: Destination<'_>,
        limit: u64,
        grant: &Arc<Grant>,
    ) -> Result<u64, Failure> {
        let mut cursor = self.portals.take(name)?;
        self.open(&mut cursor, grant).await?;
        let count = send_rows(&mut self.wire, &mut cursor, destination, limit, grant).await?;
        self.portals.put_back(cursor);
        Ok(count)
    }

    /// Carries out a command that reads no rows, and gives its tag.
    fn carry_out(&mut self, command: &Command) -> Result<&'static str, SqlError> {
        match command {
            Command::Begin { tag, isolation } => self.begin(*isolation).map(|()| *tag),
            Command::End { is_commit, chains } => self.end_block(*is_commit, *chains),
            Command::Savepoint(name) => self.add_savepoint(name).map(|()| "SAVEPOINT"),
            Command::Release(name) => self.release(name).map(|()| "RELEASE"),
            Command::RollbackTo(name) => self.roll_back_to(name).map(|()| "ROLLBACK"),
            Command::SetTransaction { isolation } => {
                self.warn_outside_block("SET TRANSACTION");
                self.set_isolation(*isolation).map(|()| "SET")
            }
            Command::Set { key, value, is_local } => {
                if *is_local {
                    self.warn_outside_block("SET LOCAL");
                }
                self.set(key, value.as_deref(), *is_local).map(|()| "SET")
            }
            Command::Reset(Some(key)) => self.set(key, None, false).map(|()| "RESET"),
            Command::Reset(None) => self.settings.reset_all().map(|()| "RESET"),
            Command::Close(Some(name)) => self.portals.take(name).map(|_| "CLOSE CURSOR"),
            Command::Close(None) => {
                self.portals.close_all();
                Ok("CLOSE CURSOR ALL")
            }
            Command::Deallocate(Some(name)) => {
                self.statements.get(name)?;
                self.statements.remove(name);
                Ok("DEALLOCATE")
            }
            Command::Deallocate(None) => {
                self.statements = Statements::default();
                Ok("DEALLOCATE ALL")
            }
            Command::DiscardAll => self.discard_all().map(|()| "DISCARD ALL"),
            Command::Nothing(tag) => Ok(*tag),
            Command::Empty | Command::Query(_) | Command::Show(_) | Command::Declare { .. } | Command::Fetch { .. } => {
                Err(SqlError::new("XX000", "a command that reads rows was run as one that does not"))
            }
        }
    }

    fn discard_all(&mut self) -> Result<(), SqlError> {
        if self.is_in_block() || self.is_in_script {
            return Err(SqlError::new("25001", "DISCARD ALL cannot run inside a transaction block"));
        }
        self.portals.close_all();
        self.statements = Statements::default();
        self.settings.reset_all()?;
        self.end_transaction(true);
        Ok(())
    }
}

fn text_column(name: &str) -> ResultColumn {
    ResultColumn { name: name.to_owned(), ty: SqlType::Text }
}

fn cannot_run(name: &str) -> Failure {
    Failure::error("55000", format!("portal \"{name:.100}\" cannot be run"))
}

fn locate(failure: Failure, sql: &Sql) -> Failure {
    match failure {
        Failure::Error(error) => Failure::Error(sql.locate(error)),
        other => other,
    }
}

/// The query of a prepared DECLARE.
fn query_of(declaration: &Prepared, query: &Sql) -> Arc<Prepared> {
    Arc::new(Prepared {
        command: Command::Query(query.clone()),
        statement: declaration.statement.clone(),
        parameters: Vec::new(),
        shown: Vec::new(),
        bytes: query.text.len(),
    })
}

/// How a portal's rows are sent.
#[derive(Clone, Copy)]
enum Destination<'a> {
    /// In the formats that it was made with.
    Own,
    As(&'a Formats),
    Nowhere,
}

/// Gives the number of rows, which is less than `limit` only if there are no more.
async fn send_rows(
    wire: &mut Wire,
    portal: &mut Portal,
    destination: Destination<'_>,
    limit: u64,
    grant: &Arc<Grant>,
) -> Result<u64, Failure> {
    let (Progress::Open(cursor), Some(columns)) = (&mut portal.progress, portal.prepared.columns()) else {
        return Err(cannot_run(&portal.name));
    };
    if cursor.grant != *grant {
        return Err(Failure::error("42501", "what the token may read has changed since this query began"));
    }
    let formats = match destination {
        Destination::Own => Some(&portal.formats),
        Destination::As(formats) => Some(formats),
        Destination::Nowhere => None,
    };
    let mut sent = 0;
    while sent < limit {
        let Some(batch) = cursor.batch.as_ref().filter(|batch| cursor.next_row < batch.num_rows()) else {
            cursor.batch = None;
            cursor.next_row = 0;
            let Some(rows) = &mut cursor.rows else { break };
            cursor.batch = wire.during(rows.next()).await?;
            if cursor.batch.is_none() {
                cursor.rows = None;
            }
            continue;
        };
        let wanted = usize::try_from(limit - sent).unwrap_or(usize::MAX);
        let rows = cursor.next_row..batch.num_rows().min(cursor.next_row.saturating_add(wanted));
        let columns = cursor.rows.as_deref().map_or(columns, Rows::columns);
        let count = match formats {
            Some(formats) => write_rows(columns, formats, batch, rows, FLUSH_BYTES, &mut wire.output)?,
            None => rows.len(),
        };
        cursor.next_row += count;
        sent += count as u64;
        if wire.is_full() {
            wire.flush().await?;
            wire.check_cancel()?;
        }
    }
    cursor.last_read = Instant::now();
    Ok(sent)
}
