//! Tests that reach inside the library. `src/lib.rs` includes them, so that nothing need be public.

mod assignor;
mod backlogs;
mod backups;
mod changing;
mod cluster;
mod codec;
mod contract;
mod copies;
mod corrected_functions;
mod costs;
mod debezium;
mod dumped_topics;
mod erasure;
mod flaky;
mod flat_records;
mod follower;
mod following;
mod format_1;
mod format_1_under_way;
mod format_2;
mod format_2_under_way;
mod formats;
mod fuzz;
mod history;
mod indexes;
mod instances;
mod journal;
mod layers;
mod layouts;
mod ledger;
mod linearizability;
mod long_rounds;
mod nexmark;
mod oracle;
mod own_topic_lookups;
mod prefixes;
mod properties;
mod random_queries;
mod read_ahead;
mod recovery;
mod refusals;
mod registry_lag;
mod rescaling;
mod resuming;
mod revised_streams;
mod revisions;
mod rounds;
mod settlements;
mod shop;
mod simulation;
mod state;
mod steps;
mod stored_order;
mod suite;
mod trouble;
mod upgrades;
mod writers;

use std::sync::Arc;
use std::time::Duration;

use crate::plan::Plan;
use crate::read::service::{Peers, ReadService};
use crate::read::sql::QueryPool;
use crate::sql;
use crate::sql::Streams;
use crate::topology;
use crate::topology::Diagnostics;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn plan(text: &str) -> Arc<Plan> {
    let mut diagnostics = Diagnostics::default();
    let topology = topology::read(text, &|_| None, &mut diagnostics);
    let plan = sql::compile(&topology, text, Streams::Captured, &mut diagnostics);
    Arc::new(plan.unwrap_or_else(|| panic!("{}", diagnostics.render("topology", text, false))))
}

/// `scripts/test --long` runs ten times as many, and `VIEWSTREAM_SEEDS=FIRST..END` any others.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let count = if std::env::var_os("VIEWSTREAM_LONG").is_some() { 10 * usual } else { usual };
    let range = std::env::var("VIEWSTREAM_SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// It runs no SQL, and asks no peer.
pub fn read_service() -> ReadService {
    let (queries, _) = QueryPool::start(1 << 20, Duration::ZERO).unwrap();
    ReadService::new(Arc::new(Peers::new(None, false).unwrap()), queries)
}
