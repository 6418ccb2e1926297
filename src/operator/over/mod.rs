//! Window functions: `OVER`.
//!
//! A partition's rows are stored in their order, each with its results and with the state of its frames. A *sweep* goes
//! from one row to the next, and takes only the rows that enter or leave a frame. It can begin at any row, from the
//! state of the row before. So it need cover only the rows whose results can have changed.
//!
//! State: `partition, entry -> results, states`. [`entry`] has the parts of both.

mod changes;
mod edge;
mod entry;
mod frame;
mod in_order;
mod partition;
mod revised;
mod sweep;

pub use self::entry::{EntryPacker, Window};
pub use self::sweep::Sweep;

use super::Operator;
use crate::plan::{Over, OverMode};

pub(super) fn operator(plan: &Over) -> Box<dyn Operator> {
    match plan.mode {
        OverMode::Revised { stale, backlog } => Box::new(revised::Revised::new(plan, stale, backlog)),
        OverMode::Final { grace, ttl, timers } => Box::new(in_order::InOrder::new(plan, grace, ttl, timers)),
    }
}
