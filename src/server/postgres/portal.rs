//! Prepared statements, and portals: statements with their arguments, part of the way through their rows.
//! A declared cursor is a portal too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::time::Instant;

use super::command::Command;
use super::limits::{MAX_HELD_BYTES, MAX_PORTALS, MAX_STATEMENTS, SNAPSHOT_IDLE_TIMEOUT};
use super::messages::with_hint;
use super::values::{Formats, PgType};
use crate::read::Grant;
use crate::read::sql::{ResultColumn, Rows, SqlError, Statement};

pub struct Prepared {
    pub command: Command,
    /// The plan of a query, or of a cursor's query.
    pub statement: Option<Arc<Statement>>,
    pub parameters: Vec<PgType>,
    /// The result of SHOW has these.
    pub shown: Vec<ResultColumn>,
    /// The length of its text.
    pub bytes: usize,
}

impl Prepared {
    /// Those of its own rows. FETCH gives another's.
    pub fn columns(&self) -> Option<&[ResultColumn]> {
        match self.command {
            Command::Query(_) => self.statement.as_deref().map(Statement::columns),
            Command::Show(_) => Some(self.shown.as_slice()),
            _ => None,
        }
    }
}

fn too_many(count: usize, what: &str, hint: &str) -> SqlError {
    let message = format!("a connection may have {count} {what}, of {} MiB in all", MAX_HELD_BYTES >> 20);
    with_hint(SqlError::new("54000", message), hint)
}

/// By name. The unnamed statement has the empty one.
#[derive(Default)]
pub struct Statements {
    by_name: HashMap<String, Arc<Prepared>>,
    bytes: usize,
}

impl Statements {
    pub fn get(&self, name: &str) -> Result<&Arc<Prepared>, SqlError> {
        let missing = || SqlError::new("26000", format!("prepared statement \"{name:.100}\" does not exist"));
        self.by_name.get(name).ok_or_else(missing)
    }

    pub fn insert(&mut self, name: String, prepared: Prepared) -> Result<(), SqlError> {
        if self.by_name.contains_key(&name) {
            return Err(SqlError::new("42P05", format!("prepared statement \"{name:.100}\" already exists")));
        }
        let bytes = self.bytes + name.len() + prepared.bytes;
        // There is always room for the unnamed one, which a driver needs in order to send DEALLOCATE.
        if !name.is_empty() && (self.by_name.len() >= MAX_STATEMENTS || bytes > MAX_HELD_BYTES) {
            return Err(too_many(MAX_STATEMENTS, "prepared statements", "close some, or use DEALLOCATE"));
        }
        self.bytes = bytes;
        self.by_name.insert(name, Arc::new(prepared));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(prepared) = self.by_name.remove(name) {
            self.bytes -= name.len() + prepared.bytes;
        }
    }
}

/// The rows that have not been sent.
pub struct Cursor {
    /// `None` once they have all come, which frees their snapshot.
    pub rows: Option<Box<Rows>>,
    pub batch: Option<RecordBatch>,
    /// In `batch`.
    pub next_row: usize,
    /// What the query was allowed to read.
    pub grant: Arc<Grant>,
    pub last_read: Instant,
}

impl Cursor {
    pub fn new(rows: Option<Rows>, batch: Option<RecordBatch>, grant: Arc<Grant>) -> Self {
        Self { rows: rows.map(Box::new), batch, next_row: 0, grant, last_read: Instant::now() }
    }
}

pub enum Progress {
    /// It has these arguments, and has not run.
    Bound(Vec<Option<String>>),
    Open(Cursor),
    /// A FETCH that may still give this many rows.
    Fetching(u64),
    Done,
}

pub struct Portal {
    pub name: String,
    pub prepared: Arc<Prepared>,
    pub formats: Formats,
    pub progress: Progress,
    /// Whether it outlives a commit.
    pub is_held: bool,
    /// Counts the connection's portals, so that a rollback can close those made since some moment.
    number: u64,
    bytes: usize,
}

impl Portal {
    pub fn new(name: String, prepared: Arc<Prepared>, arguments: Vec<Option<String>>, formats: Formats) -> Self {
        let argument_bytes: usize = arguments.iter().flatten().map(String::len).sum();
        let bytes = name.len() + prepared.bytes + argument_bytes;
        Self { name, prepared, formats, progress: Progress::Bound(arguments), is_held: false, number: 0, bytes }
    }
}

/// There is seldom more than one.
#[derive(Default)]
pub struct Portals {
    open: Vec<Portal>,
    made: u64,
}

impl Portals {
    fn place_of(&self, name: &str) -> Result<usize, SqlError> {
        let missing = || SqlError::new("34000", format!("portal or cursor \"{name:.100}\" does not exist"));
        self.open.iter().position(|portal| portal.name == name).ok_or_else(missing)
    }

    pub fn find(&self, name: &str) -> Option<&Portal> {
        self.open.iter().find(|portal| portal.name == name)
    }

    pub fn get(&self, name: &str) -> Result<&Portal, SqlError> {
        Ok(&self.open[self.place_of(name)?])
    }

    pub fn insert(&mut self, mut portal: Portal) -> Result<(), SqlError> {
        if self.find(&portal.name).is_some() {
            return Err(SqlError::new("42P03", format!("portal or cursor \"{:.100}\" already exists", portal.name)));
        }
        let bytes = portal.bytes + self.open.iter().map(|other| other.bytes).sum::<usize>();
        // There is always room for the unnamed one, which a driver needs in order to send CLOSE or ROLLBACK.
        if !portal.name.is_empty() && (self.open.len() >= MAX_PORTALS || bytes > MAX_HELD_BYTES) {
            return Err(too_many(MAX_PORTALS, "portals and cursors", "close some, or end the transaction"));
        }
        self.made += 1;
        portal.number = self.made;
        self.open.push(portal);
        Ok(())
    }

    /// A portal is taken out while it runs, so one that fails is closed.
    pub fn take(&mut self, name: &str) -> Result<Portal, SqlError> {
        let place = self.place_of(name)?;
        Ok(self.open.swap_remove(place))
    }

    pub fn put_back(&mut self, portal: Portal) {
        self.open.push(portal);
    }

    pub fn close(&mut self, name: &str) {
        self.open.retain(|portal| portal.name != name);
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    pub fn close_unheld(&mut self) {
        self.open.retain(|portal| portal.is_held);
    }

    /// How many have ever been made.
    pub fn made(&self) -> u64 {
        self.made
    }

    /// Closes all but the first `made`.
    pub fn close_after(&mut self, made: u64) {
        self.open.retain(|portal| portal.number <= made);
    }

    /// A pool's health checks keep a connection busy, so a cursor that was left open in it would keep its snapshot.
    pub fn close_idle(&mut self) {
        self.open.retain(|portal| match &portal.progress {
            Progress::Open(cursor) => cursor.rows.is_none() || cursor.last_read.elapsed() < SNAPSHOT_IDLE_TIMEOUT,
            _ => true,
        });
    }

    pub fn keep_a_snapshot(&self) -> bool {
        self.open.iter().any(|portal| matches!(portal.progress, Progress::Open(Cursor { rows: Some(_), .. })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepared(bytes: usize) -> Prepared {
        Prepared { command: Command::Empty, statement: None, parameters: Vec::new(), shown: Vec::new(), bytes }
    }

    #[test]
    fn a_closed_statement_gives_back_its_bytes() {
        let mut statements = Statements::default();
        let half = MAX_HELD_BYTES / 2;
        statements.insert("a".to_owned(), prepared(half)).unwrap();
        assert_eq!(statements.insert("a".to_owned(), prepared(1)).unwrap_err().code, "42P05");
        assert_eq!(statements.insert("b".to_owned(), prepared(half)).unwrap_err().code, "54000");
        statements.remove("a");
        statements.insert("b".to_owned(), prepared(half)).unwrap();
    }

    #[test]
    fn named_portals_are_limited_and_a_rollback_closes_the_later_ones() {
        let portal = |name: String| Portal::new(name, Arc::new(prepared(1)), Vec::new(), Formats::default());
        let mut portals = Portals::default();
        for number in 1..=MAX_PORTALS {
            portals.insert(portal(number.to_string())).unwrap();
        }
        assert_eq!(portals.insert(portal("more".to_owned())).unwrap_err().code, "54000");
        portals.insert(portal(String::new())).unwrap();
        portals.close_after(2);
        assert!(portals.find("2").is_some());
        assert!(portals.find("3").is_none());
    }
}
