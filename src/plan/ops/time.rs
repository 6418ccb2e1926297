//! Watermarks, windows and timers in the plan. Every length is in microseconds.

use crate::plan::{Keyed, NodeId};
use crate::state::StoreId;

/// How a node gets its watermark. Only nodes that need it, and those that pass it to them, have one.
#[derive(Clone, Debug)]
pub struct Timing {
    /// Its name in the checkpoint.
    pub name: String,
    pub clock: Clock,
    /// How far behind the node's own watermark the rows that it emits can be.
    pub lag: i64,
}

#[derive(Clone, Debug)]
pub enum Clock {
    /// The partitions of the owner's source, in every task.
    Source,
    Wall,
    /// These nodes in the same task, but for those that are idle.
    Local(Vec<NodeId>),
    /// These nodes in every task, once all that they had sent by then has arrived.
    Exchanged {
        inputs: Vec<NodeId>,
        /// A lookup's table, of which it matters only whether it is loaded.
        table: Option<NodeId>,
    },
}

impl Clock {
    /// The nodes that its time comes from.
    pub fn inputs(&self) -> &[NodeId] {
        match self {
            Self::Source | Self::Wall => &[],
            Self::Local(inputs) | Self::Exchanged { inputs, .. } => inputs,
        }
    }

    /// Whether it can pass a partition or a node while that is idle.
    pub fn skips_idle_inputs(&self) -> bool {
        match self {
            Self::Source => true,
            Self::Local(inputs) => inputs.len() > 1,
            Self::Wall | Self::Exchanged { .. } => false,
        }
    }

    /// All that it reads.
    pub fn nodes(&self) -> Vec<NodeId> {
        let table = if let Self::Exchanged { table, .. } = self { *table } else { None };
        self.inputs().iter().copied().chain(table).collect()
    }
}

/// Gives each row the `window_start` and `window_end` of its time, and stops the late ones.
#[derive(Clone, Debug)]
pub struct Windowing {
    pub time: usize,
    pub shape: Shape,
    pub given: Option<[usize; 2]>,
    pub lateness: Option<Lateness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Fixed {
        size: i64,
        slide: i64,
        /// Otherwise a row comes once, with the start of its first window and the end of its last.
        is_spread: bool,
    },
    /// Each row comes with its bounds, in the columns of [`Windowing::given`].
    Given {
        /// No window is longer.
        longest: i64,
        /// Otherwise several windows have one start, as cumulating ones do.
        has_distinct_starts: bool,
    },
    /// Both bounds are the row's own time, until an aggregate makes sessions of them.
    Session { gap: i64 },
    /// The same, for a side of a join. A row with no time passes.
    Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Lateness {
    pub grace: i64,
    /// The column with the greatest event time that came earlier in the row's partition.
    pub prior: Option<usize>,
    /// Whether the node's own watermark makes a row late too.
    pub closes: bool,
    /// A digest of the source that the time has come from, and of its side in each join and union since.
    pub route: u64,
}

/// Makes an aggregate take each row once for all its windows.
#[derive(Clone, Debug)]
pub struct Hop {
    /// The place in the key of the first window's start.
    pub start: usize,
    /// The input column with the last window's end.
    pub end: usize,
    pub size: i64,
    pub slide: i64,
    pub backlog: StoreId,
}

#[derive(Clone, Debug)]
pub struct Sessions {
    pub time: usize,
    pub gap: i64,
    /// For input that retracts: what each instant has added.
    pub points: StoreId,
    /// How long after its end a session closes, and the timers that then free its elements.
    pub closing: Option<(i64, StoreId)>,
}

/// Holds each row back until, or takes it back at, a time of its own.
#[derive(Clone, Debug)]
pub struct Delay {
    pub timers: StoreId,
    pub time: usize,
    pub offset: i64,
    pub is_start: bool,
    /// Columns that tell rows apart, if there are any.
    pub identity: Option<Vec<usize>>,
    pub row: Vec<usize>,
    /// If rows go to the home of their timer's key. Otherwise they wait at the task that made them.
    pub keyed: Option<Keyed>,
}

/// The last record for each key.
#[derive(Clone, Debug)]
pub struct Latest {
    pub keyed: Keyed,
    /// Starts with the three columns of log order, and the event time.
    pub stored: Vec<usize>,
    pub deleted: usize,
    /// For Debezium: the column that says which of the last stored ones are as before.
    pub unchanged: Option<usize>,
    /// With the store of its timers.
    pub ttl: Option<(i64, StoreId)>,
}
