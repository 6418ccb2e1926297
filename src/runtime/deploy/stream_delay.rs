//! Whether a revised stream gives each row at the same event time as the old one did.
//!
//! Else the rows between the two times would be lost at the switch, or published twice.

use std::collections::BTreeSet;

use crate::plan::{LEFT, Method, Node, NodeId, Op, OverMode, Plan, RelationId, Shape};

/// What decides how long after its input a stream's row comes.
pub struct StreamDelay {
    /// Those of the views that its rows pass through, sorted.
    graces: Vec<i64>,
    /// Their steps that go by event time, in the plan's order, each with the digest of its clock.
    steps: Vec<(TimedStep, u64)>,
    /// A window or an inner join gives each row at once, so it matters only if another step holds rows back.
    holds_rows_back: bool,
    /// The names of the sources that such rows wait for.
    pub awaited_sources: BTreeSet<String>,
}

#[derive(PartialEq, Eq)]
enum TimedStep {
    /// It drops late rows, and so comes before each of the others.
    Window {
        shape: Shape,
        grace: i64,
        route: u64,
    },
    FinalWindow,
    Over,
    AsOf,
    /// Inner or outer, so that one can be revised to the other.
    Join {
        bounds: Option<(i64, i64)>,
    },
}

impl StreamDelay {
    pub fn of(plan: &Plan, view: RelationId) -> Self {
        let own = plan.nodes.keys().filter(|&node| plan.nodes[node].owner == view);
        // A row does not wait for changes of a table that it looks up.
        let passed = reached(plan, own, |node| if node.is_lookup() { &node.inputs[LEFT..=LEFT] } else { &node.inputs });
        let owners = BTreeSet::from_iter(passed.iter().map(|&node| plan.nodes[node].owner));
        let mut graces = Vec::from_iter(owners.into_iter().filter_map(|owner| plan.relations[owner].build.grace));
        graces.sort_unstable();
        let digests = plan.clock_digests();
        let steps = passed.iter().filter_map(|&node| timed_step(&plan.nodes[node].op).zip(digests[node])).collect();
        let holding = Vec::from_iter(passed.into_iter().filter(|&node| holds_rows_back(&plan.nodes[node].op)));
        let holds_rows_back = !holding.is_empty();
        let clocks = reached(plan, holding, Node::clock_inputs);
        let sources = clocks.into_iter().map(|node| &plan.nodes[node]).filter(|node| node.has_source_clock());
        let awaited_sources = sources.map(|node| plan.relations[node.owner].name.to_lowercase()).collect();
        Self { graces, steps, holds_rows_back, awaited_sources }
    }

    /// Why its rows could come at other times than the `old` one's did.
    pub fn difference_from(&self, old: &Self) -> Option<&'static str> {
        if self.graces != old.graces {
            Some("its `grace` has changed, or that of a view which its rows pass through")
        } else if !self.holds_rows_back && !old.holds_rows_back {
            None
        } else if self.steps != old.steps {
            Some("its rows would wait for event time in other steps, within other bounds or by other sources")
        } else if self.has_final_calendar_windows() {
            Some("it has final windows with months, a time zone, an offset, `CUMULATE` or `date_trunc`")
        } else {
            None
        }
    }

    /// Expressions give their bounds, so two such steps cannot be compared.
    fn has_final_calendar_windows(&self) -> bool {
        self.steps.iter().any(|(step, _)| matches!(step, TimedStep::Window { shape: Shape::Given { .. }, .. }))
            && self.steps.iter().any(|(step, _)| *step == TimedStep::FinalWindow)
    }
}

/// These nodes, and all before them.
fn reached(plan: &Plan, last: impl IntoIterator<Item = NodeId>, inputs_of: fn(&Node) -> &[NodeId]) -> BTreeSet<NodeId> {
    let mut reached = BTreeSet::from_iter(last);
    for (id, node) in plan.nodes.iter_enumerated().rev() {
        if reached.contains(&id) {
            reached.extend(inputs_of(node));
        }
    }
    reached
}

fn timed_step(op: &Op) -> Option<TimedStep> {
    match op {
        Op::Window(window) => {
            window.lateness.map(|late| TimedStep::Window { shape: window.shape, grace: late.grace, route: late.route })
        }
        Op::Delay(_) => Some(TimedStep::FinalWindow),
        Op::Over(over) if matches!(over.mode, OverMode::Final { .. }) => Some(TimedStep::Over),
        Op::Join(join) => match join.method {
            Method::Symmetric { bounds, grace: Some(_) } => Some(TimedStep::Join { bounds }),
            Method::AsOf { grace: Some(_), .. } => Some(TimedStep::AsOf),
            _ => None,
        },
        _ => None,
    }
}

fn holds_rows_back(op: &Op) -> bool {
    match timed_step(op) {
        None | Some(TimedStep::Window { .. }) => false,
        Some(TimedStep::Join { .. }) => matches!(op, Op::Join(join) if join.sides.iter().any(|side| side.is_preserved)),
        Some(TimedStep::FinalWindow | TimedStep::Over | TimedStep::AsOf) => true,
    }
}
