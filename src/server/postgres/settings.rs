//! A connection's settings. A rollback undoes changes to them, and the end of a transaction undoes SET LOCAL.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use pgwire::messages::startup::ParameterStatus;

use super::limits::MAX_SETTINGS_BYTES;
use super::messages::put;
use super::setting_rules::{
    AFTER, DEFAULT_ISOLATION, DEFINITIONS, FRESH, IDLE_TIMEOUT, ISOLATION, REPORTED, SESSION_USER, STATEMENT_TIMEOUT,
    TIME_ZONE, checked, display_name, key_of, positions, rule_of, timeout, unrecognized,
};
use crate::read::Goal;
use crate::read::sql::{Options, SqlError};
use crate::sql::Session;

/// The values at one moment of a transaction. Each set of values is shared until it changes.
#[derive(Clone)]
pub struct Values {
    current: Arc<Session>,
    /// What a commit leaves.
    lasting: Arc<Session>,
}

/// What the current values mean, worked out when they change and not for each query.
pub struct Effects {
    pub options: Options,
    pub is_repeatable: bool,
    pub idle_timeout: Option<Duration>,
}

impl Effects {
    fn of(session: &Session) -> Self {
        let goal =
            Goal { fresh: value(session, FRESH) == "on", after: positions(value(session, AFTER)).unwrap_or_default() };
        Self {
            options: Options {
                goal,
                at_least: None,
                timeout: timeout(value(session, STATEMENT_TIMEOUT)),
                may_block: true,
            },
            is_repeatable: matches!(value(session, ISOLATION), "repeatable read" | "serializable"),
            idle_timeout: timeout(value(session, IDLE_TIMEOUT)),
        }
    }
}

pub struct Settings {
    /// What RESET goes back to.
    initial: Arc<Session>,
    committed: Arc<Session>,
    values: Values,
    /// What the client was last told.
    reported: Arc<Session>,
    effects: Effects,
}

impl Settings {
    /// `given` has the names and values that came with the start-up message.
    pub fn new(
        user: String,
        database: String,
        process_id: i32,
        given: Vec<(String, String)>,
    ) -> Result<Self, SqlError> {
        let settings = DEFINITIONS.iter().map(|&(name, value, _)| (name.to_owned(), value.to_owned())).collect();
        let mut initial = Arc::new(Session { user: user.clone(), database, process_id, settings });
        assign(&mut initial, SESSION_USER, &user)?;
        for (name, value) in given {
            let key = key_of(&name);
            // JDBC always sends its machine's zone. It is told that the session is in UTC, and copes.
            if key != TIME_ZONE {
                assign_lasting(&mut initial, &key, &checked(&key, &value)?)?;
            }
        }
        Ok(Self {
            committed: initial.clone(),
            values: Values { current: initial.clone(), lasting: initial.clone() },
            reported: Arc::default(),
            effects: Effects::of(&initial),
            initial,
        })
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.values.current
    }

    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    pub fn get(&self, key: &str) -> Result<&str, SqlError> {
        self.values.current.settings.get(key).map(String::as_str).ok_or_else(|| unrecognized(key))
    }

    /// With no value, it goes back to what it was at the start.
    pub fn set(&mut self, key: &str, given: Option<&str>, is_local: bool) -> Result<(), SqlError> {
        let new = match given {
            Some(given) => checked(key, given)?,
            None => {
                rule_of(key)?;
                value(&self.initial, key).to_owned()
            }
        };
        let mut values = self.values.clone();
        assign(&mut values.current, key, &new)?;
        if !is_local {
            assign_lasting(&mut values.lasting, key, &new)?;
        }
        self.restore(values);
        Ok(())
    }

    pub fn reset_all(&mut self) -> Result<(), SqlError> {
        let mut current = self.initial.clone();
        assign(&mut current, ISOLATION, value(&self.values.current, ISOLATION))?;
        self.restore(Values { current, lasting: self.initial.clone() });
        Ok(())
    }

    pub fn save(&self) -> Values {
        self.values.clone()
    }

    pub fn restore(&mut self, values: Values) {
        if !Arc::ptr_eq(&values.current, &self.values.current) {
            self.effects = Effects::of(&values.current);
        }
        self.values = values;
    }

    pub fn end_transaction(&mut self, is_commit: bool) {
        if is_commit {
            self.committed = self.values.lasting.clone();
        }
        self.restore(Values { current: self.committed.clone(), lasting: self.committed.clone() });
    }

    /// Writes a ParameterStatus for each value that the client has yet to learn.
    pub fn report(&mut self, out: &mut BytesMut) {
        let current = &self.values.current;
        if Arc::ptr_eq(current, &self.reported) {
            return;
        }
        for key in REPORTED {
            if current.settings.get(key) != self.reported.settings.get(key) {
                put(&ParameterStatus::new(display_name(key).to_owned(), value(current, key).to_owned()), out);
            }
        }
        self.reported = current.clone();
    }
}

fn value<'a>(session: &'a Session, key: &str) -> &'a str {
    session.settings.get(key).map_or("", String::as_str)
}

fn assign(session: &mut Arc<Session>, key: &str, new: &str) -> Result<(), SqlError> {
    if session.settings.get(key).is_some_and(|old| old == new) {
        return Ok(());
    }
    let settings = &mut Arc::make_mut(session).settings;
    settings.insert(key.to_owned(), new.to_owned());
    if settings.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_SETTINGS_BYTES {
        let message = format!("a connection's settings may take up to {} KiB", MAX_SETTINGS_BYTES >> 10);
        return Err(SqlError::new("54000", message));
    }
    Ok(())
}

/// Sets a value for the transactions to come. Each of them starts with the default isolation.
fn assign_lasting(session: &mut Arc<Session>, key: &str, new: &str) -> Result<(), SqlError> {
    if key == DEFAULT_ISOLATION {
        assign(session, ISOLATION, new)?;
    }
    if key == ISOLATION || key == "transaction_deferrable" { Ok(()) } else { assign(session, key, new) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(given: &[(&str, &str)]) -> Settings {
        let given = given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Settings::new("ann".to_owned(), "shop".to_owned(), 1, given).unwrap()
    }

    #[test]
    fn a_change_lasts_if_it_is_committed_and_not_local() {
        for (is_local, is_commit, lasts) in [(false, true, true), (false, false, false), (true, true, false)] {
            let mut settings = settings(&[]);
            settings.set(FRESH, Some("on"), is_local).unwrap();
            assert!(settings.effects().options.goal.fresh);
            settings.end_transaction(is_commit);
            assert_eq!(settings.effects().options.goal.fresh, lasts);
        }
    }

    #[test]
    fn reset_goes_back_to_the_value_at_start_up() {
        let mut settings = settings(&[("statement_timeout", "2000"), ("TimeZone", "Asia/Tokyo")]);
        settings.set(STATEMENT_TIMEOUT, Some("0"), false).unwrap();
        assert_eq!(settings.effects().options.timeout, None);
        settings.set(STATEMENT_TIMEOUT, None, false).unwrap();
        assert_eq!(settings.effects().options.timeout, Some(Duration::from_secs(2)));
        assert_eq!(settings.get(TIME_ZONE).unwrap(), "UTC");
    }

    #[test]
    fn the_default_isolation_is_for_later_transactions() {
        let mut settings = settings(&[]);
        settings.set(DEFAULT_ISOLATION, Some("serializable"), false).unwrap();
        assert!(!settings.effects().is_repeatable);
        settings.end_transaction(true);
        assert!(settings.effects().is_repeatable);
        settings.set(ISOLATION, Some("read committed"), false).unwrap();
        assert!(!settings.effects().is_repeatable);
        settings.end_transaction(true);
        assert!(settings.effects().is_repeatable);
    }

    #[test]
    fn only_changes_are_reported() {
        let mut settings = settings(&[]);
        let mut out = BytesMut::new();
        settings.report(&mut out);
        out.clear();
        settings.set("application_name", Some("a"), false).unwrap();
        settings.report(&mut out);
        settings.report(&mut out);
        assert_eq!(&out[..], b"S\0\0\0\x17application_name\0a\0");
    }

    #[test]
    fn a_value_that_is_too_long_changes_nothing() {
        let mut settings = settings(&[]);
        let long = "a".repeat(MAX_SETTINGS_BYTES);
        assert_eq!(settings.set("application_name", Some(&long), false).unwrap_err().code, "54000");
        assert_eq!(settings.get("application_name").unwrap(), "");
    }
}
