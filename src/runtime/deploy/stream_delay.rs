//! Whether a revised stream gives each row at the same event time as the old one did.
//!
//! Else the rows between the two times would be lost at the switch, or published twice.

use std::collections::BTreeSet;

use crate::plan::{Method, Op, OverMode, Plan, RelationId, Shape, SourceLags};

/// What decides how long after its input a stream's row comes.
pub struct StreamDelay {
    /// Those of the view and of its inputs, sorted.
    graces: Vec<i64>,
    /// The names of their sources of event time.
    pub timed_sources: BTreeSet<String>,
    /// Their steps that go by event time, in the plan's order, each with where that time comes from.
    waits: Vec<(Wait, SourceLags)>,
    /// A window or an inner join gives each row at once, so it matters only if another step holds rows back.
    holds_rows_back: bool,
}

/// Lengths are in microseconds.
#[derive(PartialEq, Eq)]
enum Wait {
    /// It decides when a final window's rows come.
    Window(Shape),
    Delay {
        offset: i64,
    },
    Over {
        grace: i64,
    },
    AsOf {
        grace: i64,
    },
    /// Inner or outer, so that one can be revised to the other.
    Join {
        bounds: Option<(i64, i64)>,
        grace: i64,
    },
}

impl StreamDelay {
    pub fn of(plan: &Plan, view: RelationId) -> Self {
        let upstream = BTreeSet::from_iter(plan.upstream_of(view));
        let mut graces = Vec::from_iter(upstream.iter().filter_map(|&input| plan.relations[input].build.grace));
        graces.sort_unstable();
        let sources = plan.sources_of(view).into_iter().map(|source| &plan.sources[source]);
        let timed = sources.filter(|source| source.time.is_some() && !graces.is_empty());
        let timed_sources = timed.map(|source| source.name.to_lowercase()).collect();
        let mut delay = Self { graces, timed_sources, waits: Vec::new(), holds_rows_back: false };
        for (node, lags) in plan.nodes.iter().zip(plan.source_lags()) {
            if upstream.contains(&node.owner)
                && let Some(lags) = lags
                && let Some(wait) = wait_of(&node.op)
            {
                delay.holds_rows_back |=
                    !matches!(wait, Wait::Window(_) | Wait::Join { .. }) || is_outer_join(&node.op);
                delay.waits.push((wait, lags));
            }
        }
        delay
    }

    pub fn matches(&self, other: &Self) -> bool {
        let holds_rows_back = self.holds_rows_back || other.holds_rows_back;
        self.graces == other.graces
            && self.timed_sources == other.timed_sources
            && (!holds_rows_back || self.waits == other.waits)
    }
}

fn wait_of(op: &Op) -> Option<Wait> {
    match op {
        Op::Delay(delay) => Some(Wait::Delay { offset: delay.offset }),
        Op::Window(windowing) => Some(Wait::Window(windowing.shape)),
        Op::Over(over) => match over.mode {
            OverMode::Final { grace, .. } => Some(Wait::Over { grace }),
            OverMode::Revised { .. } => None,
        },
        Op::Join(join) => match &join.method {
            Method::Symmetric { bounds, grace } => Some(Wait::Join { bounds: *bounds, grace: grace.as_ref()?.length }),
            Method::AsOf { grace, .. } => Some(Wait::AsOf { grace: grace.as_ref()?.length }),
            Method::Lookup => None,
        },
        _ => None,
    }
}

fn is_outer_join(op: &Op) -> bool {
    matches!(op, Op::Join(join) if join.sides.iter().any(|side| side.is_preserved))
}
