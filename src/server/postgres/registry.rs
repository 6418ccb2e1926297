//! The connections that have signed in, by the keys that cancel their queries.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use super::limits::MAX_CONNECTIONS;
use crate::read::sql::SqlError;

/// By process id.
#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<HashMap<i32, Entry>>>);

struct Entry {
    secret: i32,
    canceller: watch::Sender<()>,
}

/// A connection's place, until it is dropped.
pub struct Registration {
    pub process_id: i32,
    pub secret: i32,
    registry: Registry,
}

impl Registry {
    pub fn register(&self, canceller: watch::Sender<()>) -> Result<Registration, SqlError> {
        let mut entries = self.0.lock();
        if entries.len() >= MAX_CONNECTIONS {
            let message = format!("sorry, too many clients already: an instance takes {MAX_CONNECTIONS}");
            return Err(SqlError::new("53300", message));
        }
        let mut process_id = 0;
        while process_id <= 0 || entries.contains_key(&process_id) {
            process_id = random();
        }
        let secret = random();
        entries.insert(process_id, Entry { secret, canceller });
        Ok(Registration { process_id, secret, registry: self.clone() })
    }

    pub fn cancel(&self, process_id: i32, secret: i32) {
        if let Some(entry) = self.0.lock().get(&process_id)
            && entry.secret == secret
        {
            entry.canceller.send_replace(());
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.registry.0.lock().remove(&self.process_id);
    }
}

/// A uuid's first field is all from the system's secure source.
fn random() -> i32 {
    Uuid::new_v4().as_fields().0.cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_key_cancels() {
        let registry = Registry::default();
        let (canceller, cancels) = watch::channel(());
        let registration = registry.register(canceller).unwrap();
        registry.cancel(registration.process_id, !registration.secret);
        assert!(!cancels.has_changed().unwrap());
        registry.cancel(registration.process_id, registration.secret);
        assert!(cancels.has_changed().unwrap());
    }

    #[test]
    fn a_closed_connection_makes_room() {
        let registry = Registry::default();
        let register = || registry.register(watch::channel(()).0).map_err(|error| error.code);
        let mut open: Vec<Registration> = (0..MAX_CONNECTIONS).map(|_| register().unwrap()).collect();
        assert_eq!(register().err(), Some("53300"));
        open.pop();
        assert!(register().is_ok());
    }
}
