//! What all connections share.

use std::sync::Arc;

use super::registry::Registry;
use super::scram::Scram;
use crate::read::service::ReadService;
use crate::server::access::Tokens;
use crate::server::tls::Tls;

pub struct Server {
    pub(super) reads: Arc<ReadService>,
    pub(super) tokens: Arc<Tokens>,
    pub(super) tls: Option<Arc<Tls>>,
    pub(super) scram: Scram,
    pub(super) registry: Registry,
}

impl Server {
    pub fn new(reads: Arc<ReadService>, tokens: Arc<Tokens>, tls: Option<Arc<Tls>>) -> Arc<Self> {
        Arc::new(Self { reads, tokens, tls, scram: Scram::default(), registry: Registry::default() })
    }
}
