//! How to tell, from an entry's key, which task must have it. That is what moves state to more tasks.

use std::collections::BTreeMap;

use super::{Grace, Join, Journal, Keyed, LEFT, Method, Node, Op, OverMode, Plan, RIGHT};
use crate::state::StoreId;

#[derive(Clone, Debug)]
pub enum EntryPlacement {
    /// That of the key which follows so many values.
    OfKey {
        keyed: Keyed,
        skipped: usize,
    },
    /// A lookup's table. Every task has it while it is broadcast, which the entry in `size` tells.
    OfLookup {
        keyed: Keyed,
        size: StoreId,
    },
    /// The reader of the partition that the key starts with.
    OfLog(Box<Journal>),
    Everywhere,
}

type Placements = Vec<(StoreId, EntryPlacement)>;

fn of_key(store: StoreId, keyed: &Keyed, skipped: usize) -> (StoreId, EntryPlacement) {
    (store, EntryPlacement::OfKey { keyed: keyed.clone(), skipped })
}

impl Plan {
    /// Of each store that has entries when no work is left. The plan must be the one after a move.
    pub fn placements(&self) -> BTreeMap<StoreId, EntryPlacement> {
        self.nodes.iter().flat_map(|node| self.placements_of(node)).collect()
    }

    fn placements_of(&self, node: &Node) -> Placements {
        let beside = |keyed: &Keyed, others: &[StoreId]| -> Placements {
            others.iter().chain([&keyed.store]).map(|&store| of_key(store, keyed, 0)).collect()
        };
        // A timer's key starts with its time.
        let with_timers = |mut placements: Placements, keyed: &Keyed, timers: Option<StoreId>, skipped: usize| {
            placements.extend(timers.map(|timers| of_key(timers, keyed, skipped)));
            placements
        };
        match &node.op {
            Op::Latest(latest) => {
                with_timers(beside(&latest.keyed, &[]), &latest.keyed, latest.ttl.map(|(_, timers)| timers), 1)
            }
            Op::Journal(journal) => {
                let mut placements = beside(&journal.keyed, &[journal.heads, journal.ids]);
                placements.push((journal.log, EntryPlacement::OfLog(journal.clone())));
                placements
            }
            Op::Aggregate(aggregate) => beside(&aggregate.keyed, &[aggregate.elements]),
            Op::Session(aggregate, sessions) => {
                let placements = beside(&aggregate.keyed, &[aggregate.elements, sessions.points]);
                with_timers(placements, &aggregate.keyed, sessions.closing.map(|(_, timers)| timers), 1)
            }
            Op::Delay(delay) => delay.keyed.iter().flat_map(|keyed| beside(keyed, &[])).collect(),
            Op::Join(join) => placements_of_join(join),
            Op::Over(over) => match over.mode {
                OverMode::Revised { stale, .. } => beside(&over.keyed, &[stale]),
                OverMode::Final { timers, .. } => with_timers(beside(&over.keyed, &[]), &over.keyed, Some(timers), 2),
            },
            Op::TopN(top) => beside(&top.keyed, &[]),
            Op::First(first) => beside(&first.keyed, &[]),
            Op::Materialize { keyed, .. } => beside(keyed, &[]),
            Op::Index(indexing) => {
                let table = self.relations[node.owner].table.as_ref();
                let keyed = table.and_then(|table| self.nodes[table.stored_by].op.keyed());
                Vec::from_iter(keyed.map(|keyed| of_key(indexing.index.store, keyed, indexing.index.columns.len())))
            }
            Op::Prune(_)
            | Op::Compare(_)
            | Op::Scan(_)
            | Op::Publish(_)
            | Op::Source
            | Op::TrackEventTime(_)
            | Op::Window(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Union(_)
            | Op::Notify(_) => Vec::new(),
        }
    }
}

fn placements_of_join(join: &Join) -> Placements {
    let keyed = &join.keyed;
    let [left, right] = [LEFT, RIGHT].map(|side| join.sides[side].store);
    let timers = |grace: &Option<Grace>, skipped: usize| grace.map(|grace| of_key(grace.timers, keyed, skipped));
    let mut placements = vec![of_key(left, keyed, 0), of_key(right, keyed, 0)];
    match &join.method {
        // After its time, a timer has its side.
        Method::Symmetric { grace, .. } => placements.extend(timers(grace, 2)),
        Method::AsOf { history, grace, .. } => {
            placements.extend(timers(grace, 1).into_iter().chain([of_key(*history, keyed, 0)]))
        }
        Method::Lookup => {
            placements = vec![
                (left, EntryPlacement::Everywhere),
                (right, EntryPlacement::OfLookup { keyed: keyed.clone(), size: left }),
            ]
        }
    }
    placements
}
