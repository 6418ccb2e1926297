//! What must have been read before something else may happen: a lookup's table before its events, and the sources
//! before the clock moves on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Clock, LEFT, Node, Op, OverMode, Plan, RIGHT, RelationId, RelationRole};

/// Source topics that are read together.
#[derive(Default)]
pub struct ReadingLevel {
    pub topics: BTreeSet<String>,
    /// The declared sources that their lookups' tables come from. They are all on earlier levels.
    pub tables: BTreeSet<RelationId>,
}

/// By a topic: the topics that it waits for.
type Waits<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn leads_to(waits: &Waits, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::from([from]);
    let mut unvisited = vec![from];
    while let Some(topic) = unvisited.pop() {
        let awaited = waits.get(topic).into_iter().flatten().copied();
        unvisited.extend(awaited.filter(|&awaited| seen.insert(awaited)));
    }
    seen.contains(to)
}

impl Plan {
    /// The first level waits for nothing.
    pub fn reading_levels(&self) -> Vec<ReadingLevel> {
        let waits = self.waits();
        let feeding = self.sources_feeding(self.lookups().map(|lookup| lookup.inputs[RIGHT]).collect());
        let table_sources = self.originals_of(feeding);
        let mut unplaced: BTreeSet<&str> = self.sources.iter().map(|source| source.topic.as_str()).collect();
        let mut levels = Vec::new();
        while !unplaced.is_empty() {
            let is_ready = |topic: &&str| waits.get(topic).is_none_or(|awaited| awaited.is_disjoint(&unplaced));
            let ready: Vec<&str> = unplaced.iter().copied().filter(is_ready).collect();
            let awaited: BTreeSet<&str> =
                ready.iter().filter_map(|topic| waits.get(topic)).flatten().copied().collect();
            let tables =
                table_sources.iter().copied().filter(|&source| awaited.contains(self.sources[source].topic.as_str()));
            unplaced.retain(|topic| !ready.contains(topic));
            let topics = ready.into_iter().map(str::to_owned).collect();
            levels.push(ReadingLevel { topics, tables: tables.collect() });
        }
        levels
    }

    fn waits(&self) -> Waits<'_> {
        let mut waits = Waits::new();
        for lookup in self.lookups() {
            let [streams, tables] = [LEFT, RIGHT].map(|side| self.sources_feeding([lookup.inputs[side]].into()));
            for stream in self.topics_of(streams) {
                for table in self.topics_of(tables.iter().copied()) {
                    // A topic cannot wait for one that is waiting for it.
                    if !leads_to(&waits, table, stream) {
                        waits.entry(stream).or_default().insert(table);
                    }
                }
            }
        }
        waits
    }

    /// Those of all lookups.
    pub fn unawaited_sources(&self) -> BTreeSet<RelationId> {
        self.lookups().flat_map(|lookup| self.unawaited_sources_of(lookup)).collect()
    }

    /// The declared sources whose input stops at one moment when a round has to catch up. They are those on the topics
    /// of a lookup that cannot wait, and of any level that those need and that waits for one of them.
    pub fn bounded_sources(&self) -> BTreeSet<RelationId> {
        let mut bounded = self.topics_of(self.unawaited_sources());
        for lookup in self.lookups().filter(|lookup| !self.unawaited_sources_of(lookup).is_empty()) {
            bounded.extend(self.topics_of(self.sources_feeding([lookup.inputs[LEFT]].into())));
        }
        let levels = self.reading_levels();
        let mut needed_topics = bounded.clone();
        let mut needed_levels = Vec::new();
        for level in levels.iter().rev() {
            if level.topics.iter().any(|topic| needed_topics.contains(topic.as_str())) {
                needed_topics.extend(self.topics_of(level.tables.iter().copied()));
                needed_levels.push(level);
            }
        }
        for level in needed_levels.into_iter().rev() {
            if !self.topics_of(level.tables.iter().copied()).is_disjoint(&bounded) {
                bounded.extend(level.topics.iter().map(String::as_str));
            }
        }
        self.originals_of(self.sources.keys().filter(|&source| bounded.contains(self.sources[source].topic.as_str())))
    }

    /// The declared sources of a lookup's table that its events cannot wait for: those of the events' own topic, or of
    /// a topic that is waiting for theirs.
    pub fn unawaited_sources_of(&self, lookup: &Node) -> BTreeSet<RelationId> {
        let waits = self.waits();
        let is_awaited = |stream: &str, table: &str| waits.get(stream).is_some_and(|awaited| awaited.contains(table));
        let [streams, tables] = [LEFT, RIGHT].map(|side| self.sources_feeding([lookup.inputs[side]].into()));
        let streams = self.topics_of(streams);
        let is_unawaited =
            |&table: &RelationId| !streams.iter().all(|stream| is_awaited(stream, &self.sources[table].topic));
        self.originals_of(tables.into_iter().filter(is_unawaited))
    }

    /// The topics of some sources, as the broker's clients take them.
    pub fn topic_names(&self, sources: BTreeSet<RelationId>) -> Vec<Arc<str>> {
        self.topics_of(sources).into_iter().map(Arc::from).collect()
    }

    pub(super) fn topics_of(&self, sources: impl IntoIterator<Item = RelationId>) -> BTreeSet<&str> {
        sources.into_iter().map(|source| self.sources[source].topic.as_str()).collect()
    }

    /// The declared sources among these, and those that the others are copies of.
    fn originals_of(&self, sources: impl IntoIterator<Item = RelationId>) -> BTreeSet<RelationId> {
        let original = |source: RelationId| match self.relations[source].role {
            RelationRole::Declared | RelationRole::Outgoing => Some(source),
            RelationRole::CopyOf(original) => Some(original),
            RelationRole::FormerOf(stream) => self.original_of_copy(stream).or(Some(stream)),
            RelationRole::ScanOf(_) | RelationRole::Pruning => None,
        };
        sources.into_iter().filter_map(original).collect()
    }

    /// Whether a lookup's table can have rows in the middle of a round that no prefix of its sources gives it.
    pub fn has_derived_table(&self, lookup: &Node) -> bool {
        let mut node = &self.nodes[lookup.inputs[RIGHT]];
        while matches!(node.op, Op::Compute(_) | Op::Filter(_) | Op::Scan(_)) {
            node = &self.nodes[node.inputs[0]];
        }
        !matches!(node.op, Op::Latest(_))
    }

    /// Whether a relation's rows can change just because the clock has moved.
    pub fn follows_clock(&self, relation: RelationId) -> bool {
        let upstream: BTreeSet<RelationId> = self.upstream_of(relation).collect();
        self.timings().any(|(node, timing)| {
            let owner = self.nodes[node].owner;
            upstream.contains(&owner)
                && match timing.clock {
                    Clock::Wall => true,
                    Clock::Source => self.sources[owner].advance_when_idle,
                    Clock::Local(_) | Clock::Exchanged { .. } => false,
                }
        })
    }

    /// Whether a relation's rows can change just because a watermark or the clock has moved. Expiry is no such change.
    pub fn follows_time(&self, relation: RelationId) -> bool {
        let upstream: BTreeSet<RelationId> = self.upstream_of(relation).collect();
        let mut timed = self.timings().map(|(node, _)| &self.nodes[node]).filter(|node| upstream.contains(&node.owner));
        timed.any(|node| match &node.op {
            Op::Latest(latest) => latest.ttl.is_some(),
            Op::Over(over) => matches!(over.mode, OverMode::Final { .. }),
            Op::Delay(_) | Op::Join(_) | Op::Session(..) | Op::First(_) | Op::Scan(_) => true,
            Op::Source
            | Op::TrackEventTime(_)
            | Op::Journal(_)
            | Op::Window(_)
            | Op::TopN(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Union(_)
            | Op::Aggregate(_)
            | Op::Materialize { .. }
            | Op::Publish(_)
            | Op::Notify(_)
            | Op::Prune(_)
            | Op::Compare(_)
            | Op::Index(_) => false,
        })
    }

    /// The declared sources of the relations that follow the clock.
    pub fn clock_sources(&self) -> BTreeSet<RelationId> {
        let followers = self.relations.keys().filter(|&relation| self.follows_clock(relation));
        self.originals_of(followers.flat_map(|relation| self.sources_of(relation)))
    }
}
