//! Answers a connection's messages: simple queries, and the steps of extended ones.
//!
//! Answers are sent at a Sync or a Flush, after an error, and when the buffer is full. So a query costs one write.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, TARGET_TYPE_BYTE_PORTAL,
    TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::simplequery::Query;
use tokio::time::timeout;

use super::command::Command;
use super::connection::Connection;
use super::limits::{MAX_HELD_BYTES, MAX_MESSAGE_BYTES, SNAPSHOT_IDLE_TIMEOUT};
use super::messages::{check_strings, decode, put_error, put_row_description};
use super::portal::{Portal, Prepared};
use super::script;
use super::values::{Formats, PgType, argument_text};
use super::wire::Failure;
use crate::read::sql::SqlError;

const QUERY: u8 = b'Q';
const PARSE: u8 = b'P';
const BIND: u8 = b'B';
const DESCRIBE: u8 = b'D';
const EXECUTE: u8 = b'E';
const CLOSE: u8 = b'C';
const FLUSH: u8 = b'H';
const SYNC: u8 = b'S';
const FUNCTION_CALL: u8 = b'F';
const TERMINATE: u8 = b'X';
const COPY_DATA: u8 = b'd';
const COPY_DONE: u8 = b'c';
const COPY_FAIL: u8 = b'f';

impl Connection {
    pub async fn serve(mut self) {
        if let Err(failure) = self.answer_all().await {
            // The snapshots need not wait for a slow client.
            self.portals.close_all();
            self.transaction = None;
            self.wire.close(failure).await;
        }
    }

    async fn answer_all(&mut self) -> Result<(), Failure> {
        self.become_ready().await?;
        let mut skips_to_sync = false;
        loop {
            let frame = self.receive().await?;
            let kind = frame[0];
            if kind == TERMINATE {
                return Ok(());
            }
            if skips_to_sync && kind != SYNC {
                continue;
            }
            self.portals.close_idle();
            let has_failed = match self.answer(frame).await {
                Ok(()) => false,
                Err(Failure::Error(error)) => {
                    put_error("ERROR", &error, &mut self.wire.output);
                    self.fail_transaction();
                    true
                }
                Err(failure) => return Err(failure),
            };
            let is_last = matches!(kind, SYNC | QUERY | FUNCTION_CALL);
            skips_to_sync = has_failed && !is_last;
            if is_last {
                self.become_ready().await?;
            } else if has_failed || kind == FLUSH || self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
    }

    async fn receive(&mut self) -> Result<BytesMut, Failure> {
        let Some(limit) = self.idle_timeout() else { return self.wire.receive(MAX_MESSAGE_BYTES).await };
        timeout(limit, self.wire.receive(MAX_MESSAGE_BYTES)).await.unwrap_or_else(|_| {
            let message =
                format!("terminating connection: it was idle for {limit:?} in a transaction or with a cursor");
            Err(Failure::fatal("25P03", message))
        })
    }

    fn idle_timeout(&self) -> Option<Duration> {
        let effects = self.settings.effects();
        let keeps_snapshot = self.portals.keep_a_snapshot() || (effects.is_repeatable && self.transaction.is_some());
        let chosen = effects.idle_timeout.filter(|_| self.is_in_block());
        chosen.into_iter().chain(keeps_snapshot.then_some(SNAPSHOT_IDLE_TIMEOUT)).min()
    }

    async fn become_ready(&mut self) -> Result<(), Failure> {
        if !self.is_in_block() {
            self.end_transaction(true);
        }
        self.is_in_script = false;
        self.settings.report(&mut self.wire.output);
        self.wire.put(&ReadyForQuery::new(self.status));
        self.wire.flush().await
    }

    async fn answer(&mut self, frame: BytesMut) -> Result<(), Failure> {
        match frame[0] {
            QUERY => {
                check_strings(&frame, 1)?;
                self.simple_query(decode(frame)?).await
            }
            PARSE => {
                check_strings(&frame, 2)?;
                self.parse(decode(frame)?).await
            }
            BIND => Ok(self.bind(decode(frame)?)?),
            DESCRIBE => Ok(self.describe(decode(frame)?)?),
            EXECUTE => self.execute(decode(frame)?).await,
            CLOSE => Ok(self.close(decode(frame)?)?),
            // The protocol has a server pass over what is left of a COPY that failed.
            FLUSH | SYNC | COPY_DATA | COPY_DONE | COPY_FAIL => Ok(()),
            FUNCTION_CALL => Err(Failure::error("0A000", "function call messages are not supported; use SELECT")),
            kind => Err(Failure::fatal("08P01", format!("invalid frontend message type {kind}"))),
        }
    }

    async fn simple_query(&mut self, message: Query) -> Result<(), Failure> {
        self.statements.remove("");
        self.portals.close("");
        let commands = script::parse(&message.query)?;
        if commands.is_empty() {
            // Pools test a connection with an empty query.
            self.grant()?;
            self.wire.put(&EmptyQueryResponse::new());
        }
        self.is_in_script = commands.len() > 1;
        for command in commands {
            let prepared = Arc::new(self.prepare(command, &[], 0).await?);
            if !prepared.parameters.is_empty() {
                return Err(Failure::error("42P02", "a simple query cannot have parameters such as $1"));
            }
            let formats = match &prepared.command {
                Command::Fetch { name, .. } => self.portals.get(name)?.formats.clone(),
                _ => Formats::default(),
            };
            if let Some(columns) = self.source_of(&prepared).columns() {
                put_row_description(columns, &formats, &mut self.wire.output);
            }
            let mut portal = Portal::new(String::new(), prepared, Vec::new(), formats);
            self.run(&mut portal, u64::MAX).await?;
            if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
        Ok(())
    }

    async fn parse(&mut self, message: Parse) -> Result<(), Failure> {
        let name = message.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        }
        let mut commands = script::parse(&message.query)?;
        if commands.len() > 1 {
            return Err(Failure::error("42601", "cannot insert multiple commands into a prepared statement"));
        }
        let command = commands.pop().unwrap_or(Command::Empty);
        let bytes = message.query.len() + 4 * message.type_oids.len();
        let prepared = self.prepare(command, &message.type_oids, bytes).await?;
        self.statements.insert(name, prepared)?;
        self.wire.put(&ParseComplete::new());
        Ok(())
    }

    fn bind(&mut self, message: Bind) -> Result<(), SqlError> {
        let prepared = self.statements.get(message.statement_name.as_deref().unwrap_or_default())?.clone();
        self.check_not_failed(&prepared.command)?;
        let parameter_formats = Formats::new(message.parameter_format_codes)?;
        let arguments = arguments(&prepared.parameters, &parameter_formats, &message.parameters)?;
        let formats = Formats::new(message.result_column_format_codes)?;
        if let Some(columns) = self.source_of(&prepared).columns() {
            formats.check_count(columns.len(), "columns")?;
        }
        let name = message.portal_name.unwrap_or_default();
        if name.is_empty() {
            self.portals.close("");
        }
        self.portals.insert(Portal::new(name, prepared, arguments, formats))?;
        self.wire.put(&BindComplete::new());
        Ok(())
    }

    fn describe(&mut self, message: Describe) -> Result<(), SqlError> {
        let name = message.name.as_deref().unwrap_or_default();
        let text = Formats::default();
        let (prepared, formats): (&Arc<Prepared>, &Formats) = match message.target_type {
            TARGET_TYPE_BYTE_STATEMENT => (self.statements.get(name)?, &text),
            TARGET_TYPE_BYTE_PORTAL => self.portals.get(name).map(|portal| (&portal.prepared, &portal.formats))?,
            other => return Err(SqlError::new("08P01", format!("invalid DESCRIBE message subtype {other}"))),
        };
        let source = self.source_of(prepared);
        if source.columns().is_some() {
            self.check_not_failed(&prepared.command)?;
        }
        if message.target_type == TARGET_TYPE_BYTE_STATEMENT {
            self.wire.put(&ParameterDescription::new(prepared.parameters.iter().map(|ty| ty.oid()).collect()));
        }
        match source.columns() {
            Some(columns) => put_row_description(columns, formats, &mut self.wire.output),
            None => self.wire.put(&NoData::new()),
        }
        Ok(())
    }

    async fn execute(&mut self, message: Execute) -> Result<(), Failure> {
        let name = message.name.as_deref().unwrap_or_default();
        let limit = u64::try_from(message.max_rows).ok().filter(|&limit| limit > 0).unwrap_or(u64::MAX);
        // Checked before the portal is taken, since a rollback to a savepoint can make it usable again.
        self.check_not_failed(&self.portals.get(name)?.prepared.command)?;
        let mut portal = self.portals.take(name)?;
        self.run(&mut portal, limit).await?;
        if !matches!(portal.prepared.command, Command::End { .. } | Command::DiscardAll) {
            self.portals.put_back(portal);
        }
        Ok(())
    }

    fn close(&mut self, message: Close) -> Result<(), SqlError> {
        let name = message.name.as_deref().unwrap_or_default();
        match message.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.statements.remove(name),
            TARGET_TYPE_BYTE_PORTAL => self.portals.close(name),
            other => return Err(SqlError::new("08P01", format!("invalid CLOSE message subtype {other}"))),
        }
        self.wire.put(&CloseComplete::new());
        Ok(())
    }
}

fn arguments(types: &[PgType], formats: &Formats, values: &[Option<Bytes>]) -> Result<Vec<Option<String>>, SqlError> {
    if values.len() != types.len() {
        let message = format!("bind message supplies {} parameters, but {} are required", values.len(), types.len());
        return Err(SqlError::new("08P01", message));
    }
    formats.check_count(values.len(), "parameters")?;
    let mut arguments = Vec::with_capacity(values.len());
    let mut bytes = 0;
    for (index, (&ty, value)) in types.iter().zip(values).enumerate() {
        let text = value.as_deref().map(|value| argument_text(ty, formats.is_binary(index), value)).transpose();
        let text = text.map_err(|error| {
            let message = format!("parameter ${}: {}", index + 1, error.message);
            SqlError { message, ..error }
        })?;
        bytes += text.as_ref().map_or(0, String::len);
        if bytes > MAX_HELD_BYTES {
            return Err(SqlError::new("54000", format!("the parameters' text is over {} MiB", MAX_HELD_BYTES >> 20)));
        }
        arguments.push(text);
    }
    Ok(arguments)
}
