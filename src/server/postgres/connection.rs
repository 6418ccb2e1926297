//! The state of a connection that has signed in. `protocol`, `execution` and `transactions` act on it.

use std::sync::Arc;

use pgwire::messages::response::TransactionStatus;

use super::portal::{Portals, Statements};
use super::settings::{Settings, Values};
use super::shared::Server;
use super::wire::{Failure, Wire};
use crate::read::Grant;
use crate::read::sql::{Client, Transaction};

pub struct Savepoint {
    pub name: String,
    pub settings: Values,
    pub portals_made: u64,
}

pub struct Connection {
    pub wire: Wire,
    pub server: Arc<Server>,
    token: Arc<str>,
    pub settings: Settings,
    pub statements: Statements,
    pub portals: Portals,
    /// Without BEGIN it is `Idle`, and the transaction ends with the simple query or at the next Sync.
    pub status: TransactionStatus,
    /// Whether a simple query of several statements is running. They are allowed some of what a block is.
    pub is_in_script: bool,
    /// From the transaction's first query.
    pub transaction: Option<Transaction>,
    pub savepoints: Vec<Savepoint>,
    /// How many portals had been made when the transaction began.
    pub earlier_portals: u64,
}

impl Connection {
    pub fn new(wire: Wire, server: Arc<Server>, token: Arc<str>, settings: Settings) -> Self {
        Self {
            wire,
            server,
            token,
            settings,
            statements: Statements::default(),
            portals: Portals::default(),
            status: TransactionStatus::Idle,
            is_in_script: false,
            transaction: None,
            savepoints: Vec::new(),
            earlier_portals: 0,
        }
    }

    /// What the token allows at this moment.
    pub fn grant(&self) -> Result<Arc<Grant>, Failure> {
        let revoked = || Failure::fatal("28000", "terminating connection because its token has been revoked");
        self.server.tokens.grant_of(&self.token).ok_or_else(revoked)
    }

    pub fn client(&self, grant: Arc<Grant>) -> Client {
        Client { grant, session: self.settings.session().clone() }
    }
}
