//! Incremental operators. They know no clock, no commit and no thread, and do no I/O but the store.
//!
//! A keyed operator has two halves. The first combines its input by key, in memory. On `flush`,
//! each key's summary is either merged into the store or, if its home is another task, sent there,
//! where the same operator `receive`s it. So a key costs one store access per commit.

mod aggregate;
mod dataflow;
mod latest;
mod materialize;
mod publish;
mod stateless;
mod stored;

use indexmap::IndexMap;
use smallvec::SmallVec;

pub use dataflow::Dataflow;
pub use stateless::evaluate;
pub use stored::StoredRows;

use self::dataflow::Context;
use crate::broker::Outgoing;
use crate::change::{Batch, Corrupt, Origin};
use crate::plan::Keyed;
use crate::state::Result;

trait Operator: Send {
    /// Takes changes from one of the node's inputs.
    fn apply(&mut self, input: usize, changes: &Batch, cx: &mut Context) -> Result<()>;

    /// Takes a summary that this operator sent from another task.
    fn receive(&mut self, _key: &[u8], _summary: &[u8]) -> Result<()> {
        Err(Corrupt("the exchange addressed an operator that has no keys").into())
    }

    /// Works off all that `apply` and `receive` have held back.
    fn flush(&mut self, _cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// An estimate of what is held back.
    fn pending_bytes(&self) -> usize {
        0
    }
}

/// Where an operator's effects go, other than its rows and its state.
pub trait Surroundings {
    /// The task that owns `key`, if it is not this one.
    fn home_elsewhere(&mut self, keyed: &Keyed, key: &[u8]) -> Result<Option<u32>>;
    fn send(&mut self, task: u32, keyed: &Keyed, key: &[u8], summary: &[u8]);
    fn publish(&mut self, relation: usize, record: Outgoing);
    fn reject(&mut self, rejected: Rejected);
}

/// A row that a view could not evaluate, and is without.
pub struct Rejected {
    pub relation: usize,
    pub origin: Option<Origin>,
    pub row_json: String,
    pub reason: String,
}

/// Summaries by packed key. Kept in order of arrival, so that a run can be repeated exactly.
type Pending<T> = IndexMap<SmallVec<[u8; 24]>, T, foldhash::fast::RandomState>;

/// What a key in [`Pending`] costs beyond its bytes.
const PENDING_OVERHEAD: usize = 96;
