//! Checks reads and published records, as they happen, against the batch answer at the offsets that they stand for.
//!
//! The offsets come from the checkpoints on the broker. Nothing here asks the engine whether a round has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;

use super::cluster::Cluster;
use super::oracle::{Oracle, assert_rows, comparable};
use super::suite::Suite;
use crate::broker::{Broker, Partition, ProducerRecord};
use crate::plan::{Clock, Plan, Relation, RelationId};
use crate::read::{OfferSearch, Query, QueryError, Read, Scope, choose, row_texts};
use crate::task::{Checkpoint, has_closed};

/// How far each source partition has been read, and what `now()` gives if all tasks agree on that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Prefix {
    ends: BTreeMap<Partition, i64>,
    now_ms: Option<i64>,
}

/// An epoch, and a round in it.
type Round = (u32, u64);

fn round_of(checkpoint: &Checkpoint) -> Round {
    (checkpoint.epoch, checkpoint.round)
}

pub struct Auditor {
    suite: Suite,
    seed: u64,
    dice: Rng,
    pub reads_standbys: bool,
    /// Each task's last commit before the last compaction. That does not wait as Kafka's does, so it can take records
    /// of an earlier state from under a standby.
    compacted_at: BTreeMap<u32, u64>,
    /// Whose instances are read, and its topic of checkpoints.
    epoch: u32,
    topic: Arc<str>,
    /// By task, and then by sequence.
    checkpoints: Vec<BTreeMap<u64, Arc<Checkpoint>>>,
    offsets: BTreeMap<Partition, BTreeSet<i64>>,
    log_size: i64,
    /// Those at which a round has closed its input, and the first that a record published now can stand for.
    prefixes: Vec<(Round, Prefix)>,
    oldest_unpublished: usize,
    answers: BTreeMap<Prefix, BTreeMap<String, Vec<String>>>,
    /// By view and record key.
    published: BTreeMap<(RelationId, Vec<u8>), Value>,
    /// The tasks, sequences and instances that have been read.
    reads: BTreeSet<(u32, u64, String)>,
    pub checked_reads: usize,
    pub checked_partial_rounds: usize,
    pub checked_records: usize,
}

/// The oracle cannot tell which rows a prefix of that topic has.
pub fn reads_a_views_topic(plan: &Plan, view: RelationId) -> bool {
    plan.sources_of(view).iter().any(|&source| plan.sources[source].name == "again")
}

impl Auditor {
    pub fn new(suite: &Suite, cluster: &Cluster, seed: u64) -> Self {
        Self {
            suite: suite.clone(),
            seed,
            dice: Rng::with_seed(seed),
            reads_standbys: true,
            compacted_at: BTreeMap::new(),
            epoch: 0,
            topic: suite.plan.topics.checkpoints().clone(),
            checkpoints: vec![BTreeMap::new(); cluster.nodes[&0].instance.tasks() as usize],
            offsets: BTreeMap::new(),
            log_size: 0,
            prefixes: Vec::new(),
            oldest_unpublished: 0,
            answers: BTreeMap::new(),
            published: BTreeMap::new(),
            reads: BTreeSet::new(),
            checked_reads: 0,
            checked_partial_rounds: 0,
            checked_records: 0,
        }
    }

    /// Call after every step.
    pub fn check(&mut self, cluster: &Cluster, oracle: &Oracle) {
        self.follow_epoch(cluster);
        let committed = self.read_checkpoints(cluster);
        if !committed.is_empty() {
            self.note_prefixes();
            self.check_published(cluster, oracle, self.own_prefix(&committed));
        }
        let allow_stale = self.reads_standbys && self.dice.bool();
        self.check_read(cluster, oracle, allow_stale);
    }

    pub fn note_compaction(&mut self) {
        let lasts = (0..).zip(&self.checkpoints).filter_map(|(task, own)| Some((task, *own.keys().last()?)));
        self.compacted_at = lasts.collect();
    }

    fn new_records(&mut self, cluster: &Cluster, topic: &Arc<str>) -> Vec<(usize, ProducerRecord)> {
        let mut found = Vec::new();
        for (index, records) in cluster.broker.partitions(topic).into_iter().enumerate() {
            // A transaction can commit after another whose records lie further on.
            let seen = self.offsets.entry(Partition::new(topic, index)).or_default();
            found.extend(
                records.iter().filter(|stored| seen.insert(stored.offset)).map(|stored| (index, stored.record.clone())),
            );
        }
        found
    }

    /// Gives the tasks that have committed.
    fn read_checkpoints(&mut self, cluster: &Cluster) -> Vec<usize> {
        let topic = &self.topic.clone();
        let partitions = Vec::from_iter((0..self.checkpoints.len()).map(|task| Partition::new(topic, task)));
        let size = cluster.broker.bounds(&partitions).unwrap_or_default().iter().map(|bounds| bounds.end).sum();
        if std::mem::replace(&mut self.log_size, size) == size {
            return Vec::new();
        }
        let mut records = self.new_records(cluster, topic);
        records.retain(|(_, stored)| stored.key.as_deref() == Some(Checkpoint::RECORD_KEY));
        for (task, stored) in &records {
            let checkpoint = Checkpoint::parse(stored.value.as_deref().unwrap()).unwrap();
            self.checkpoints[*task].insert(checkpoint.sequence, Arc::new(checkpoint));
        }
        records.into_iter().map(|(task, _)| task).collect()
    }

    fn prefix_of(&self, checkpoints: &[&Arc<Checkpoint>]) -> Prefix {
        let plan = &self.suite.plan;
        let mut ends = BTreeMap::new();
        for (source, relation) in plan.sources.iter().zip(&plan.relations).filter(|(source, _)| source.name != "again")
        {
            for (index, position) in checkpoints.iter().flat_map(|checkpoint| checkpoint.positions_of(&relation.id)) {
                let other = ends.insert(Partition::new(&source.topic.as_str().into(), index), position.next);
                assert!(other.is_none_or(|next| next == position.next), "sources of one topic are read apart");
            }
        }
        let now_ms = checkpoints.iter().map(|checkpoint| checkpoint.read_as_of_ms).min().flatten();
        // Until the sources have been read once, each task's time is that of its own first start.
        let mut on_the_wall = plan.timings().filter(|(_, timing)| matches!(timing.clock, Clock::Wall));
        let is_ahead = on_the_wall
            .any(|(node, _)| checkpoints.iter().any(|it| it.time(&plan.nodes[node]).at > now_ms.map(|ms| 1000 * ms)));
        Prefix { ends, now_ms: now_ms.filter(|_| !is_ahead) }
    }

    /// The last round's input, and what these tasks have read since.
    fn own_prefix(&self, tasks: &[usize]) -> Option<Prefix> {
        let round = round_of(self.checkpoints[tasks[0]].last_key_value()?.1);
        let is_part = |task: usize, checkpoint: &Checkpoint| tasks.contains(&task) || round_of(checkpoint) < round;
        let parts = self.checkpoints.iter().enumerate().map(|(task, own)| own.values().rfind(|it| is_part(task, it)));
        Some(self.prefix_of(&parts.collect::<Option<Vec<_>>>()?))
    }

    fn note_prefixes(&mut self) {
        let lasts = self.checkpoints.iter().filter_map(BTreeMap::last_key_value);
        let (epoch, latest) = lasts.map(|(_, last)| round_of(last)).max().unwrap_or_default();
        for number in latest.saturating_sub(1)..=latest {
            let round = (epoch, number);
            let of_round = self.checkpoints.iter().map(|own| {
                own.values().rfind(|it| round_of(it) <= round).filter(|it| it.epoch == epoch && has_closed(it, number))
            });
            let Some(checkpoints) = of_round.collect::<Option<Vec<_>>>() else { continue };
            let prefix = self.prefix_of(&checkpoints);
            if self.prefixes.iter().rfind(|(known, _)| *known == round).is_none_or(|(_, known)| *known != prefix) {
                self.prefixes.push((round, prefix));
            }
        }
    }

    /// `None` for a view that the offsets say too little about.
    fn answer(&mut self, oracle: &Oracle, prefix: &Prefix, view: RelationId) -> Option<Vec<String>> {
        let suite = &self.suite;
        if reads_a_views_topic(&suite.plan, view) || (prefix.now_ms.is_none() && suite.plan.follows_clock(view)) {
            return None;
        }
        let answers = self.answers.entry(prefix.clone()).or_insert_with(|| {
            let answers = oracle.answers_over(suite, prefix.now_ms.unwrap_or(0), |partition| {
                prefix.ends.get(partition).copied().unwrap_or(0)
            });
            answers.into_iter().map(|(view, _, rows)| (view.name.clone(), rows)).collect()
        });
        answers.get(&suite.plan.relations[view].name).cloned()
    }

    /// `sequences` has a commit of each task.
    pub fn answer_at(
        &mut self,
        oracle: &Oracle,
        sequences: &BTreeMap<u32, u64>,
        view: RelationId,
    ) -> Option<Vec<String>> {
        let checkpoints = sequences.iter().map(|(&task, sequence)| &self.checkpoints[task as usize][sequence]);
        let prefix = self.prefix_of(&Vec::from_iter(checkpoints));
        self.answer(oracle, &prefix, view)
    }

    /// The records that tables have published since the last call: the view, the key's columns, and any row.
    fn newly_published(&mut self, cluster: &Cluster) -> Vec<(RelationId, Value, Option<String>)> {
        let plan = self.suite.plan.clone();
        let mut found = Vec::new();
        for (index, view) in plan.declared().filter(|(_, view)| view.table.is_some()) {
            let Some(topic) = &view.output else { continue };
            for (_, stored) in self.new_records(cluster, &topic.name) {
                let row = stored
                    .value
                    .as_deref()
                    .map(|json| comparable([String::from_utf8(json.to_vec()).unwrap()]).remove(0));
                let place = (index, stored.key.as_deref().unwrap().to_vec());
                let key = match &row {
                    Some(row) => self.published.entry(place).insert_entry(key_of(view, row)).get().clone(),
                    None => match self.published.remove(&place) {
                        Some(key) => key,
                        // A table that is comparing itself with its topic can delete a key that is not there.
                        None if self.epoch > 0 => continue,
                        None => panic!("seed {}: a row is deleted that was never published", self.seed),
                    },
                };
                found.push((index, key, row));
            }
        }
        found
    }

    /// After a restore, the topics have records of rounds that are forgotten.
    pub fn skip_published(&mut self, cluster: &Cluster) {
        self.newly_published(cluster);
    }

    /// A stream takes no row back, so the comparison at the end covers its every record.
    fn check_published(&mut self, cluster: &Cluster, oracle: &Oracle, own_prefix: Option<Prefix>) {
        let plan = self.suite.plan.clone();
        for (index, key, row) in self.newly_published(cluster) {
            let view = &plan.relations[index];
            let of_rounds = self.prefixes[self.oldest_unpublished..].iter().map(|(_, prefix)| prefix.clone());
            let prefixes =
                Vec::from_iter(own_prefix.clone().filter(|_| !plan.follows_time(index)).into_iter().chain(of_rounds));
            let is_possible = prefixes.iter().rev().any(|prefix| {
                self.answer(oracle, prefix, index)
                    .is_none_or(|rows| rows.iter().find(|row| key_of(view, row) == key) == row.as_ref())
            });
            assert!(
                is_possible,
                "seed {}: {} has published {row:?} for {key}, which no round gives it",
                self.seed, view.name
            );
            self.checked_records += 1;
        }
        let is_all_published = self
            .checkpoints
            .iter()
            .flat_map(BTreeMap::last_key_value)
            .all(|(_, last)| last.unpublished_since.is_none());
        if is_all_published {
            self.oldest_unpublished = self.prefixes.len().saturating_sub(2);
        }
    }

    fn follow_epoch(&mut self, cluster: &Cluster) {
        let instances = cluster.nodes.values().map(|node| &node.instance);
        let Some(newest) = instances.max_by_key(|it| it.plan.epoch).filter(|it| it.plan.epoch > self.epoch) else {
            return;
        };
        self.epoch = newest.plan.epoch;
        self.checkpoints.resize(newest.tasks() as usize, BTreeMap::new());
        if *newest.plan.topics.checkpoints() != self.topic {
            self.topic = newest.plan.topics.checkpoints().clone();
            self.checkpoints.iter_mut().for_each(BTreeMap::clear);
            self.reads.clear();
        }
    }

    /// Reads each task at any instance that will answer, a standby or a former owner too.
    fn check_read(&mut self, cluster: &Cluster, oracle: &Oracle, allow_stale: bool) {
        let plan = self.suite.plan.clone();
        let tasks = self.checkpoints.len() as u32;
        let lagging = plan.declared().find(|(index, view)| view.table.is_some() && plan.is_lagging(*index));
        let leading = lagging.filter(|_| self.dice.bool()).map_or(super::suite::COUNTER, |(_, view)| &view.name);
        let search = OfferSearch { view: leading.to_owned() };
        let mut instances =
            Vec::from_iter(cluster.nodes.values().map(|node| &node.instance).filter(|it| it.plan.epoch == self.epoch));
        let mut holders = Vec::new();
        let mut offers = Vec::new();
        for task in 0..tasks {
            self.dice.shuffle(&mut instances);
            let scope = Scope { allow_stale, tasks: vec![(task, 0)], ..Scope::default() };
            let Some((instance, own)) =
                instances.iter().find_map(|&it| Some((it, search.answer_here(it, &scope).ok()?)))
            else {
                return;
            };
            holders.extend(own.iter().map(|_| instance));
            offers.extend(own.into_iter().map(|(_, offer)| offer));
        }
        let Ok(chosen) = choose(&offers, tasks, allow_stale) else { return };
        if allow_stale
            && chosen.iter().any(|&place| self.compacted_at.get(&offers[place].task) > Some(&offers[place].sequence))
        {
            return;
        }
        // Each copy of each state is read once, in whatever company.
        let copies =
            chosen.iter().map(|&place| (offers[place].task, offers[place].sequence, holders[place].id().to_owned()));
        if copies.filter(|copy| self.reads.insert(copy.clone())).count() == 0 {
            return;
        }
        let checkpoints = Vec::from_iter(
            chosen.iter().map(|&place| &self.checkpoints[offers[place].task as usize][&offers[place].sequence]),
        );
        let is_partial = checkpoints[0].is_partial;
        let prefix = self.prefix_of(&checkpoints);
        self.checked_partial_rounds += usize::from(is_partial);
        'views: for (index, view) in plan.declared().filter(|(_, view)| view.table.is_some()) {
            let Some(expected) = self.answer(oracle, &prefix, index) else { continue };
            let expires = view.table.as_ref().is_some_and(|table| table.expiry(&plan).is_some());
            let read = Read { view: view.name.clone(), limit: 10_000, ..Read::default() };
            let mut rows = Vec::new();
            for &place in &chosen {
                let tasks = vec![(offers[place].task, offers[place].sequence)];
                let scope = Scope { allow_stale, tasks, is_exact: true, ..Scope::default() };
                match read.answer_here(holders[place], &scope) {
                    // The round was chosen for another view, and this one's rows may have been freed since.
                    Err(QueryError::Superseded) if allow_stale && expires => continue 'views,
                    Err(_) if is_partial && plan.is_lagging(index) => continue 'views,
                    page => rows.extend(row_texts(&page.unwrap().rows)),
                }
            }
            assert_rows(&comparable(rows), &expected, &format!("seed {}: {} at {prefix:?}", self.seed, view.name));
            self.checked_reads += 1;
        }
    }
}

fn key_of(view: &Relation, row: &str) -> Value {
    let row: Value = serde_json::from_str(row).unwrap();
    let key = view.table.as_ref().unwrap().key.as_ref().unwrap();
    key.iter().map(|&column| row[&view.columns[column].name].clone()).collect()
}
