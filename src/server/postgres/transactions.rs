//! Transaction blocks and savepoints. Nothing is written, so a rollback only undoes settings and closes portals.

use pgwire::messages::response::TransactionStatus;

use super::command::Command;
use super::connection::{Connection, Savepoint};
use super::limits::MAX_SAVEPOINTS;
use super::messages::put_warning;
use super::setting_rules::ISOLATION;
use crate::read::sql::SqlError;

fn outside_block(what: &str) -> SqlError {
    SqlError::new("25P01", format!("{what} can only be used in transaction blocks"))
}

impl Connection {
    pub fn is_in_block(&self) -> bool {
        self.status != TransactionStatus::Idle
    }

    pub fn check_not_failed(&self, command: &Command) -> Result<(), SqlError> {
        if self.status == TransactionStatus::Error && !command.may_follow_failure() {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(SqlError::new("25P02", message));
        }
        Ok(())
    }

    /// For what has no effect beyond its transaction.
    pub fn check_in_block_or_script(&self, what: &str) -> Result<(), SqlError> {
        if self.is_in_block() || self.is_in_script { Ok(()) } else { Err(outside_block(what)) }
    }

    pub fn warn_outside_block(&mut self, what: &str) {
        if let Err(warning) = self.check_in_block_or_script(what) {
            put_warning(&warning, &mut self.wire.output);
        }
    }

    pub fn end_transaction(&mut self, is_commit: bool) {
        if !is_commit {
            self.portals.close_after(self.earlier_portals);
        }
        self.portals.close_unheld();
        self.earlier_portals = self.portals.made();
        self.settings.end_transaction(is_commit);
        self.savepoints.clear();
        self.transaction = None;
        self.status = TransactionStatus::Idle;
    }

    pub fn fail_transaction(&mut self) {
        if self.is_in_block() {
            self.status = TransactionStatus::Error;
        } else {
            self.end_transaction(false);
        }
    }

    pub fn begin(&mut self, isolation: Option<&str>) -> Result<(), SqlError> {
        if self.is_in_block() {
            put_warning(&SqlError::new("25001", "there is already a transaction in progress"), &mut self.wire.output);
        }
        self.set_isolation(isolation)?;
        self.status = TransactionStatus::Transaction;
        Ok(())
    }

    /// Carries out COMMIT or ROLLBACK, and gives its tag.
    pub fn end_block(&mut self, is_commit: bool, chains: bool) -> Result<&'static str, SqlError> {
        if !self.is_in_block() {
            if chains {
                return Err(outside_block("AND CHAIN"));
            }
            put_warning(&SqlError::new("25P01", "there is no transaction in progress"), &mut self.wire.output);
        }
        let is_commit = is_commit && self.status != TransactionStatus::Error;
        let chained = if chains { Some(self.settings.get(ISOLATION)?.to_owned()) } else { None };
        self.end_transaction(is_commit);
        if chains {
            self.begin(chained.as_deref())?;
        }
        Ok(if is_commit { "COMMIT" } else { "ROLLBACK" })
    }

    pub fn set_isolation(&mut self, isolation: Option<&str>) -> Result<(), SqlError> {
        if isolation.is_none() { Ok(()) } else { self.set(ISOLATION, isolation, true) }
    }

    /// With no value, it resets.
    pub fn set(&mut self, key: &str, value: Option<&str>, is_local: bool) -> Result<(), SqlError> {
        let before = self.settings.save();
        let was_repeatable = self.settings.effects().is_repeatable;
        self.settings.set(key, value, is_local)?;
        let has_begun = self.transaction.is_some() || !self.savepoints.is_empty();
        if has_begun && self.settings.effects().is_repeatable != was_repeatable {
            self.settings.restore(before);
            return Err(SqlError::new("25001", "the isolation level must be set before any query or savepoint"));
        }
        Ok(())
    }

    pub fn add_savepoint(&mut self, name: &str) -> Result<(), SqlError> {
        if !self.is_in_block() {
            return Err(outside_block("SAVEPOINT"));
        }
        if self.savepoints.len() >= MAX_SAVEPOINTS {
            let message = format!("a transaction may have {MAX_SAVEPOINTS} savepoints; release some");
            return Err(SqlError::new("54000", message));
        }
        let settings = self.settings.save();
        self.savepoints.push(Savepoint { name: name.to_owned(), settings, portals_made: self.portals.made() });
        Ok(())
    }

    fn find_savepoint(&self, name: &str, what: &str) -> Result<usize, SqlError> {
        if !self.is_in_block() {
            return Err(outside_block(what));
        }
        let place = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        place.ok_or_else(|| SqlError::new("3B001", format!("savepoint \"{name}\" does not exist")))
    }

    pub fn release(&mut self, name: &str) -> Result<(), SqlError> {
        let place = self.find_savepoint(name, "RELEASE SAVEPOINT")?;
        self.savepoints.truncate(place);
        Ok(())
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result<(), SqlError> {
        let place = self.find_savepoint(name, "ROLLBACK TO SAVEPOINT")?;
        self.savepoints.truncate(place + 1);
        let savepoint = &self.savepoints[place];
        self.settings.restore(savepoint.settings.clone());
        self.portals.close_after(savepoint.portals_made);
        self.status = TransactionStatus::Transaction;
        Ok(())
    }
}
