//! Whether a revised stream gives each row at the same event time as the old one did.
//!
//! Else the rows between the two times would be lost at the switch, or published twice.

use std::collections::BTreeSet;

use crate::plan::{Method, Op, OverMode, Plan, RelationId};

/// What decides how long after its input a stream's row comes.
pub struct StreamDelay {
    /// Those of the view and of its inputs, sorted.
    graces: Vec<i64>,
    /// The names of their sources of event time.
    pub timed_sources: BTreeSet<String>,
    /// The time bounds of their joins with `grace`, sorted. `None` if no row waits for event time.
    join_bounds: Option<Vec<(i64, i64)>>,
}

impl StreamDelay {
    pub fn of(plan: &Plan, view: RelationId) -> Self {
        let upstream = BTreeSet::from_iter(plan.upstream_of(view));
        let mut graces = Vec::from_iter(upstream.iter().filter_map(|&input| plan.relations[input].build.grace));
        graces.sort_unstable();
        let sources = plan.sources_of(view).into_iter().map(|source| &plan.sources[source]);
        let timed = sources.filter(|source| source.time.is_some() && !graces.is_empty());
        let timed_sources = timed.map(|source| source.name.to_lowercase()).collect();
        let mut ops = plan.nodes.iter().filter(|node| upstream.contains(&node.owner)).map(|node| &node.op);
        let mut join_bounds = Vec::from_iter(ops.clone().filter_map(bounds_with_grace));
        join_bounds.sort_unstable();
        Self { graces, timed_sources, join_bounds: ops.any(holds_rows_back).then_some(join_bounds) }
    }

    pub fn matches(&self, other: &Self) -> bool {
        let join_bounds = self.join_bounds.as_ref().zip(other.join_bounds.as_ref());
        self.graces == other.graces
            && self.timed_sources == other.timed_sources
            && join_bounds.is_none_or(|(own, others)| own == others)
    }
}

fn bounds_with_grace(op: &Op) -> Option<(i64, i64)> {
    let Op::Join(join) = op else { return None };
    let Method::Symmetric { bounds, grace: Some(_) } = join.method else { return None };
    bounds
}

fn holds_rows_back(op: &Op) -> bool {
    match op {
        Op::Delay(_) | Op::Session(..) => true,
        Op::Over(over) => matches!(over.mode, OverMode::Final { .. }),
        Op::Join(join) => match join.method {
            Method::Symmetric { grace, .. } => grace.is_some() && join.sides.iter().any(|side| side.is_preserved),
            Method::AsOf { grace, .. } => grace.is_some(),
            Method::Lookup => false,
        },
        _ => false,
    }
}
