//! Incremental operators. They read no clock, know no commit and no thread, and do no I/O but the store.
//!
//! A keyed operator has two halves. The first combines its input by key, in memory, and on `dispatch`
//! sends each summary whose home is another task there, where the same operator `receive`s it. The
//! second, on `flush`, merges the summaries into the store. So a key costs one store access per commit.

mod aggregate;
mod backfill;
mod backlog;
mod context;
mod dataflow;
mod effects;
mod first;
mod join;
mod output;
mod over;
mod pending;
mod sort_key;
mod source;
mod stateless;
mod time;
mod top_n;
mod unnest;
mod weights;

pub use aggregate::{Moments, Number, put_percentile};
pub use backfill::compare::record_digest;
pub use context::Flushed;
pub use dataflow::Dataflow;
pub use effects::{CommitState, OperatorOutput, Rejected};
pub use join::is_broadcast;
pub use output::entry_changes::{EntryChanges, TableState};
pub use output::row_changes::RowChanges;
pub use output::stored::StoredRows;
pub use over::{EntryPacker, Sweep, Window};
pub use source::widen::widened;
pub use stateless::evaluate;
pub use time::reading::Reading;

use self::context::{Context, Operator};
use self::pending::{PENDING_OVERHEAD, Pending};

/// The stores beside the checkpoint that say how far scans and timers have come.
pub const CURSOR_STORES: [u8; 2] = [time::timers::CURSORS_STORE, backfill::cursor::CURSORS_STORE];
