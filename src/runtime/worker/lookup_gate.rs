//! Holds a lookup's events back until its table has all that was written before them.
//!
//! It asks where the events' partitions end, and then where the table's do. Once every task has read the table that
//! far, and the round of that reading has ended, the events up to those ends may be taken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::broker::{Broker, FetchedBatch, Partition};
use crate::plan::{Plan, RelationId};
use crate::runtime::Clock;
use crate::runtime::topic_state::TopicState;
use crate::task::{Checkpoint, Failure};

/// While events wait, it asks this many times in a commit interval.
const QUESTIONS_PER_INTERVAL: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct GateParts {
    pub plan: Arc<Plan>,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub topics: Arc<TopicState>,
}

pub struct LookupGate {
    parts: GateParts,
    tables: BTreeSet<RelationId>,
    /// Those whose input stops at the same moment as the events'. The events wait for these in their lookups instead.
    stopping_tables: BTreeSet<RelationId>,
    pause: Duration,
    /// If a [whole round](super::catch_up) needs these events to be read, they cannot wait for its end. They wait in their lookups instead.
    waits_for_round: bool,
    /// The last that the tables have reached.
    passed: Ends,
    /// The oldest that they have not, and the latest. Under load the latest may never be reached.
    awaited: Vec<Ends>,
    asked_at: Option<Duration>,
}

#[derive(Default)]
struct Ends {
    events: BTreeMap<Partition, i64>,
    tables: BTreeMap<(RelationId, i32), i64>,
    /// The round by whose end the tables had been read that far, once they have.
    round: Option<u64>,
}

impl Ends {
    fn round_of_reading(&self, plan: &Plan, passed: &Self, checkpoints: &[Option<Arc<Checkpoint>>]) -> Option<u64> {
        let mut round = 0;
        for (place, &end) in
            self.tables.iter().filter(|(place, end)| **end > passed.tables.get(place).copied().unwrap_or(0))
        {
            let &(source, partition) = place;
            let checkpoint = checkpoints[partition as usize % checkpoints.len()].as_ref()?;
            let position = checkpoint.partition(&plan.relations[source].id, partition)?;
            // Only new views read a new table, and they wait for its first load by themselves.
            let is_new = plan.relations[source].epoch > 0 && position.is_before_initial_end();
            if position.next < end && !is_new {
                return None;
            }
            round = round.max(checkpoint.round);
        }
        Some(round)
    }
}

impl LookupGate {
    pub fn new(parts: GateParts, tables: BTreeSet<RelationId>, commit_interval: Duration) -> Self {
        let pause = LONGEST_PAUSE.min(commit_interval / QUESTIONS_PER_INTERVAL);
        let waits_for_round = parts.plan.unawaited_sources().is_empty();
        Self {
            parts,
            tables,
            stopping_tables: BTreeSet::new(),
            pause,
            waits_for_round,
            passed: Ends::default(),
            awaited: Vec::new(),
            asked_at: None,
        }
    }

    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// Call when the topics that have [stopping offsets](super::catch_up) change. `own` are those of its events.
    pub fn note_stopping_topics(&mut self, own: &BTreeSet<String>, stopping: BTreeSet<&str>) {
        let do_events_stop = own.iter().all(|topic| stopping.contains(topic.as_str()));
        let stops =
            |table: &RelationId| do_events_stop && stopping.contains(self.parts.plan.sources[*table].topic.as_str());
        let stopping_tables = self.tables.iter().copied().filter(stops).collect();
        if stopping_tables != self.stopping_tables {
            self.stopping_tables = stopping_tables;
            self.passed = Ends::default();
            self.awaited.clear();
        }
    }

    pub fn admits(&self, batch: &FetchedBatch) -> bool {
        let is_passed = |offset: i64| self.passed.events.get(batch.partition).is_some_and(|&end| offset < end);
        self.tables.is_empty() || batch.records.last().is_none_or(|last| is_passed(last.offset()))
    }

    /// Call while events wait. The worker's tasks know the rounds up to `ended_round` to have ended.
    pub fn advance(&mut self, checkpoints: &[Option<Arc<Checkpoint>>], ended_round: u64) {
        for ends in self.awaited.iter_mut().filter(|ends| ends.round.is_none()) {
            ends.round = ends.round_of_reading(&self.parts.plan, &self.passed, checkpoints);
        }
        let has_passed = |ends: &Ends| ends.round.is_some_and(|round| round <= ended_round || !self.waits_for_round);
        if let Some(last) = self.awaited.iter().rposition(has_passed) {
            self.passed = self.awaited.drain(..=last).next_back().unwrap_or_default();
        }
    }

    /// Asks the broker for new ends, unless it has just done so.
    pub fn ask(&mut self, events: Vec<Partition>) -> Result<(), Failure> {
        let GateParts { broker, clock, topics, .. } = &self.parts;
        if self.asked_at.is_some_and(|at| clock.uptime() < at + self.pause) {
            return Ok(());
        }
        let event_ends = broker.bounds(&events)?.into_iter().map(|bounds| bounds.end);
        let mut ends = Ends { events: events.into_iter().zip(event_ends).collect(), ..Ends::default() };
        let of_table =
            |&source: &RelationId| topics.partitions_of(source).into_iter().map(move |partition| (source, partition));
        let (sources, partitions): (Vec<RelationId>, Vec<Partition>) =
            self.tables.difference(&self.stopping_tables).flat_map(of_table).unzip();
        for ((source, partition), bounds) in sources.into_iter().zip(&partitions).zip(broker.bounds(&partitions)?) {
            ends.tables.insert((source, partition.index), bounds.end);
        }
        self.awaited.truncate(1);
        self.awaited.push(ends);
        self.asked_at = Some(clock.uptime());
        Ok(())
    }
}
