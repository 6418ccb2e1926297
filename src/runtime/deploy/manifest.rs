//! What an application records of itself: the topology that all its instances run, and where its state is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::journal_topics;
use super::starts::{Starts, add_start, first_offsets, log_start};
use super::topics::{TopicBounds, bounds_of, checkpoints_in_use, ensure, state_topics};
use crate::broker::{Broker, is_same_topic};
use crate::exchange::Partitioner;
use crate::plan::{
    Definition, DeployAction, INDEX_INFIX, Layout, Lineage, PRUNING_SUFFIX, Plan, RelationId, RelationRole, Settlement,
    TopicStart,
};
use crate::sql;
use crate::task::{FORMAT, Failure};
use crate::topology::Start;

/// The name of the action on the number of tasks.
pub const TASKS: &str = "tasks";

/// Names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub tasks: u32,
    /// `None` after a view was reset, until the next start.
    pub definition: Option<Definition>,
    pub lineage: Lineage,
    /// The topics that hold the application's state.
    pub topics: BTreeMap<String, StateTopic>,
    /// Those that held the state of what has since been removed or rebuilt.
    pub retired: BTreeMap<String, StateTopic>,
    /// Those that the state is moving to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub next_topics: BTreeMap<String, StateTopic>,
    /// Those that hold nothing but a copy of other topics' data. The application deletes them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub obsolete: BTreeMap<String, StateTopic>,
    /// Where each source with a `start` began: its topic's id, and an offset for each partition.
    pub first_offsets: BTreeMap<String, (String, Vec<i64>)>,
    /// By the name of each journal: how many partitions its entities are spread over.
    pub journal_partitions: BTreeMap<String, u32>,
    /// See [`Partitioner::spreads_registry_keys`]. It is set only at a first start, since stored keys must not move.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spreads_registry_keys: bool,
    /// Of each relation that has state, by its id.
    #[serde(default)]
    pub layouts: BTreeMap<String, Layout>,
    /// While there is no `definition`: what the layouts are of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_reset: Option<(Definition, Lineage)>,
    /// What the manifest had before each suspension, by its epoch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub before_suspensions: BTreeMap<u32, BeforeSuspension>,
    /// The same, before the revision that is being built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_revision: Option<BeforeSuspension>,
    /// It is from a backup, so the tables' topics may have rows from after it. The next epoch sees to that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    /// The least `delete.retention.ms` among the changelogs. It is read at every start.
    #[serde(skip)]
    pub tombstone_life_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateTopic {
    pub id: String,
    /// Its source or view. For a copy: the views that it backfills.
    pub serves: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeforeSuspension {
    pub definition: Option<Definition>,
    pub layouts: BTreeMap<String, Layout>,
    pub(super) first_offsets: BTreeMap<String, (String, Vec<i64>)>,
    journal_partitions: BTreeMap<String, u32>,
}

/// The next epoch, before any of it is written.
pub struct Draft {
    pub manifest: Manifest,
    pub plan: Plan,
    pub actions: Vec<(String, DeployAction)>,
}

/// The folder of the stores that go with a checkpoints topic. Older brokers give every topic the same id.
fn folder_of((name, topic): (&String, &StateTopic)) -> Option<String> {
    let (_, suffix) = name.rsplit_once("-vs-checkpoints").filter(|_| !name.ends_with("-changelog"))?;
    Some(format!("state-{}{suffix}", topic.id.replace(|c: char| !c.is_ascii_alphanumeric(), "_")))
}

impl Manifest {
    /// Tells this incarnation of the application from any before its topics were deleted.
    pub fn incarnation(&self, plan: &Plan) -> String {
        self.topics.get_key_value(&**plan.topics.checkpoints()).and_then(folder_of).unwrap_or_default()
    }

    /// The incarnations whose state has moved on.
    pub fn obsolete_incarnations(&self) -> impl Iterator<Item = String> {
        self.obsolete.iter().filter_map(folder_of)
    }

    pub fn partitioner(&self, plan: &Plan) -> Partitioner {
        let journals = plan.sources.iter_enumerated().filter_map(|(index, source)| {
            let count = self.journal_partitions.get(&source.name.to_lowercase())?;
            Some((index, *count))
        });
        Partitioner {
            tasks: self.tasks,
            partitions: journals.collect(),
            spreads_registry_keys: self.spreads_registry_keys,
        }
    }

    /// Checks that the topics which hold state are still the ones that were made.
    pub fn verify_topics(&self, broker: &dyn Broker) -> Result<(), Failure> {
        let names: Vec<Arc<str>> = self.topics.keys().map(|name| name.as_str().into()).collect();
        for ((name, StateTopic { id, .. }), info) in self.topics.iter().zip(broker.describe_topics(&names)?) {
            let problem = match info {
                None => "has been deleted".to_owned(),
                Some(info) if !is_same_topic(&info.id, id) => "was deleted and created again".to_owned(),
                Some(info) if info.partitions != self.tasks => {
                    format!("has {} partitions, and must have {}", info.partitions, self.tasks)
                }
                Some(_) => continue,
            };
            return Err(Failure::Fatal(format!(
                "the internal topic {name} {problem}. The state directories may hold the last copy of its data, so they are \
                 left as they are. To compute everything again from the sources, run `viewstream reset`"
            )));
        }
        Ok(())
    }

    /// What deploying a topology would do, going by the definitions alone. `own` is compiled with no lineage.
    pub fn actions(&self, own: &Plan) -> Vec<(String, DeployAction)> {
        let (_, mut actions) = self.lineage.evolve(own);
        if let Some(tasks) = own.tasks.filter(|&tasks| tasks != self.tasks) {
            let old = self.tasks;
            let refusal = format!("it was {old}, and can be raised only to a multiple of that, such as {}", 2 * old);
            let action =
                if tasks.is_multiple_of(old) { DeployAction::Move(tasks) } else { DeployAction::Refuse(refusal) };
            actions.push((TASKS.to_owned(), action));
        }
        for (source, (name, action)) in own.sources.iter().zip(&mut actions) {
            if let Some(&recorded) = self.journal_partitions.get(&name.to_lowercase())
                && source.partitions.is_some_and(|declared| declared != recorded)
                && *action == DeployAction::Keep
            {
                *action = DeployAction::Refuse(format!("it had {recorded} partitions"));
            }
        }
        actions
    }

    /// The manifest of a first start, with its topics created.
    pub fn first(own: &Plan, broker: &dyn Broker, tasks: u32) -> Result<Self, Failure> {
        let mut manifest = Self { tasks, lineage: Lineage::first(own), spreads_registry_keys: true, ..Self::default() };
        manifest.record(own, broker)?;
        manifest.create_topics(own, broker)?;
        if let Some(topic) = checkpoints_in_use(own, broker)? {
            // Usually another instance has just started, and its manifest is found on the next try.
            return Err(Failure::Retry(format!(
                "{topic} has state, but {} has no manifest; if it was deleted, run `viewstream reset`",
                own.topics.control
            )));
        }
        Ok(manifest)
    }

    /// The retired topics whose state can still come back.
    pub fn suspended_topics(&self) -> BTreeSet<String> {
        let suffix = &self.lineage.topic_suffix;
        let endings = |id: &String| {
            [suffix.clone(), format!("{suffix}.expiring"), format!("{PRUNING_SUFFIX}{suffix}")]
                .map(|kind| format!("-vs-{id}{kind}-changelog"))
        };
        let endings = Vec::from_iter(self.lineage.suspended_ids().iter().flat_map(endings));
        self.retired.keys().filter(|name| endings.iter().any(|ending| name.ends_with(ending))).cloned().collect()
    }

    /// Forgets the topics that have been deleted, and gives up the suspended state that they held.
    pub fn abandon_deleted(&mut self, broker: &dyn Broker) -> Result<(), Failure> {
        let suspended = self.suspended_topics();
        for name in deleted_among(&self.retired, broker)? {
            let topic = self.retired.remove(&name).filter(|_| suspended.contains(&name));
            for served in topic.iter().flat_map(|topic| &topic.serves) {
                self.lineage.abandon(served);
            }
        }
        for name in deleted_among(&self.obsolete, broker)? {
            self.obsolete.remove(&name);
        }
        Ok(())
    }

    /// Nothing is written.
    pub fn draft(&self, own: &Plan, broker: &dyn Broker) -> Result<Draft, Failure> {
        self.draft_with(own, broker, &|lineage| sql::recompile(&own.definition, lineage, own))
    }

    /// `recompile` gives the plan of `own`'s sources and views under a lineage.
    pub(super) fn draft_with(
        &self,
        own: &Plan,
        broker: &dyn Broker,
        recompile: &dyn Fn(&Lineage) -> Result<Plan, String>,
    ) -> Result<Draft, Failure> {
        let (mut lineage, actions) = self.lineage.evolve(own);
        lineage.next_tasks = own.tasks.filter(|&tasks| tasks > self.tasks);
        if self.is_restored {
            lineage.compare_topics(own);
        }
        for (relation, output) in own.outputs() {
            let is_new =
                !self.lineage.builds.contains_key(&relation.id) && lineage.epoch_of(&relation.id) == lineage.epoch;
            if !is_new {
                continue;
            }
            // A new view's topic is usually new too, and then it need not be read.
            let topic = bounds_of(&output.name, broker)?.unwrap_or_default();
            if topic.partitions.iter().all(|bounds| bounds.end == 0) {
                lineage.builds.entry(relation.id.clone()).or_default().prunes = false;
            }
        }
        let plan = recompile(&lineage).map_err(Failure::Fatal)?;
        let truncated = self.truncated_sources(&plan, broker)?;
        for (index, relation) in plan.declared().filter(|(_, relation)| relation.epoch == plan.epoch) {
            let sources = plan.sources_of(index).into_iter().filter(|source| truncated.contains(source));
            let topics = BTreeSet::from_iter(sources.map(|source| plan.sources[source].topic.clone()));
            lineage.builds.entry(relation.name.to_lowercase()).or_default().missing_history.extend(topics);
        }
        let mut manifest = Self { lineage, is_restored: false, ..self.clone() };
        manifest.carry_suspensions(self);
        manifest.record(&plan, broker)?;
        Ok(Draft { manifest, plan, actions })
    }

    /// The sources of the plan's own epoch whose topics no longer have the records that they should begin with.
    fn truncated_sources(&self, plan: &Plan, broker: &dyn Broker) -> Result<BTreeSet<RelationId>, Failure> {
        let mut truncated = BTreeSet::new();
        for (index, source) in plan.sources.iter_enumerated() {
            let relation = &plan.relations[index];
            if relation.epoch != plan.epoch {
                continue;
            }
            let TopicBounds { id, partitions } = bounds_of(&source.topic, broker)?.unwrap_or_default();
            let began =
                self.first_offsets.get(&source.name.to_lowercase()).filter(|(known, _)| is_same_topic(known, &id));
            let first_offsets: &[i64] = match (relation.role, began) {
                (RelationRole::Declared, _) if source.start == Start::Earliest => &[],
                (RelationRole::Declared | RelationRole::CopyOf(_), Some((_, offsets))) => offsets,
                (RelationRole::CopyOf(_), None) => &[],
                _ => continue,
            };
            let first_offset = |partition: usize| first_offsets.get(partition).copied().unwrap_or(0);
            if partitions.iter().enumerate().any(|(partition, bounds)| bounds.start > first_offset(partition)) {
                truncated.insert(index);
            }
        }
        Ok(truncated)
    }

    pub(super) fn as_saved(&self) -> BeforeSuspension {
        BeforeSuspension {
            definition: self.definition.clone(),
            layouts: self.layouts.clone(),
            first_offsets: self.first_offsets.clone(),
            journal_partitions: self.journal_partitions.clone(),
        }
    }

    /// Saves what a suspended source would need to come back, and restores it for those that do.
    fn carry_suspensions(&mut self, before: &Self) {
        let Self { lineage, first_offsets, journal_partitions, before_suspensions, .. } = self;
        before_suspensions.insert(before.lineage.epoch + 1, before.as_saved());
        for (epoch, resumption) in lineage.resumptions.range(before.lineage.epoch + 1..) {
            let Some(saved) = before_suspensions.get(&resumption.suspended_in) else { continue };
            for name in resumption.resumed.iter().filter(|name| lineage.epoch_of(name) == *epoch) {
                first_offsets.remove(name);
                if let Some(offsets) = saved.first_offsets.get(name) {
                    first_offsets.insert(name.clone(), offsets.clone());
                }
                journal_partitions.remove(name);
                if let Some(&count) = saved.journal_partitions.get(name) {
                    journal_partitions.insert(name.clone(), count);
                }
            }
        }
        before_suspensions.retain(|epoch, _| lineage.suspensions.get(epoch).is_some_and(|left| !left.names.is_empty()));
    }

    /// Brings the other fields in line with the lineage. `plan` must be compiled with that lineage.
    pub(super) fn record(&mut self, plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
        self.format = FORMAT;
        self.layouts = plan.layouts();
        self.before_reset = None;
        // Input goes on in a new epoch, so what has been moved is out of date.
        self.obsolete.append(&mut self.next_topics);
        self.definition = Some(plan.definition.clone());
        let is_kept = |name: &String| self.lineage.builds.get(name).is_some_and(|build| build.epoch < plan.epoch);
        let mut began = BTreeMap::from_iter(self.first_offsets.extract_if(.., |name, _| !is_kept(name)));
        self.journal_partitions.retain(|name, _| is_kept(name));
        for (name, count) in journal_topics::partitions(plan, broker, self.tasks)? {
            self.journal_partitions.entry(name).or_insert(count);
        }
        for source in plan.declared_sources().iter().filter(|source| source.start != Start::Earliest) {
            let name = source.name.to_lowercase();
            if !is_kept(&name)
                && let Some(TopicBounds { id, partitions }) = bounds_of(&source.topic, broker)?
            {
                // One that is read again keeps its beginning.
                let began = began.remove(&name).filter(|(known, _)| is_same_topic(known, &id));
                let offsets = match began {
                    Some((_, offsets)) => offsets,
                    None => first_offsets(source, &partitions, broker)?,
                };
                self.first_offsets.insert(name, (id, offsets));
            }
        }
        let specs = state_topics(plan, self.tasks);
        let is_in_use = |topic: &String| specs.iter().any(|spec| *spec.name == **topic);
        self.retired.extend(self.topics.extract_if(.., |topic, _| !is_in_use(topic)));
        self.topics.extend(self.retired.extract_if(.., |topic, _| is_in_use(topic)));
        self.record_starts(plan, broker)
    }

    /// Notes where each build of the plan's own epoch will begin.
    fn record_starts(&mut self, plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
        let mut log_starts = Starts::new();
        for (index, relation) in plan.declared().filter(|(_, relation)| relation.epoch == plan.epoch) {
            let mut starts = Starts::new();
            for input in plan.upstream_of(index).filter(|&input| plan.relations[input].epoch == plan.epoch) {
                if let Some(source) = plan.sources.get(input) {
                    if !log_starts.contains_key(&source.topic) {
                        log_starts.insert(source.topic.clone(), log_start(&source.topic, broker)?);
                    }
                    add_start(&mut starts, &source.topic, &log_starts[&source.topic]);
                    if let Some(first) = self.first_start(&source.name) {
                        add_start(&mut starts, &source.topic, &first);
                    }
                } else if let RelationRole::ScanOf(table) = plan.relations[input].role {
                    let scanned = &self.lineage.builds[&plan.relations[table].name.to_lowercase()];
                    for (topic, start) in scanned.starts.iter().flatten() {
                        add_start(&mut starts, topic, start);
                    }
                }
            }
            self.lineage.builds.entry(relation.name.to_lowercase()).or_default().starts = Some(starts);
        }
        Ok(())
    }

    /// Where a source with a `start` began.
    pub(super) fn first_start(&self, source: &str) -> Option<TopicStart> {
        let (topic_id, offsets) = self.first_offsets.get(&source.to_lowercase())?.clone();
        Some(TopicStart { topic_id, offsets })
    }

    /// Creates the topics that `plan` adds, and those that its state is to move to.
    pub fn create_topics(&mut self, plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
        add_state_topics(&mut self.topics, plan, self.tasks, broker)?;
        if let Some(Settlement::Move(tasks)) = plan.settlement() {
            add_state_topics(&mut self.next_topics, &sql::settled(plan).map_err(Failure::Fatal)?, tasks, broker)?;
        }
        self.verify_topics(broker)
    }

    /// The changelogs of the indexes that are no longer in use. Nothing reads them again.
    pub fn retired_indexes(&self) -> impl Iterator<Item = &str> {
        let is_of_index = |name: &str, topic: &StateTopic| {
            topic.serves.iter().any(|table| name.contains(&format!("-vs-{table}{INDEX_INFIX}")))
        };
        self.retired.iter().filter(move |(name, topic)| is_of_index(name, topic)).map(|(name, _)| name.as_str())
    }

    /// Whether a changelog holds state of this name, or once did.
    pub fn has_state(&self, name: &str) -> bool {
        self.topics.values().chain(self.retired.values()).any(|topic| topic.serves.contains(name))
    }

    /// Forgets the state of a source or view, so that the next start builds it anew if it is still declared.
    /// Gives the topics to delete.
    pub fn forget(&mut self, name: &str) -> Vec<String> {
        let name = name.to_lowercase();
        let retired = self.retired.extract_if(.., |_, topic| topic.serves.contains(&name));
        let mut topics = Vec::from_iter(retired.map(|(topic, _)| topic));
        if self.lineage.builds.contains_key(&name)
            && let Some(definition) = self.definition.take()
        {
            self.before_reset = Some((definition, self.lineage.clone()));
        }
        self.lineage.abandon(&name);
        if self.lineage.builds.remove(&name).is_some() {
            let own = self.topics.extract_if(.., |_, topic| topic.serves.iter().eq([&name]));
            topics.extend(own.map(|(topic, _)| topic));
            self.first_offsets.remove(&name);
        }
        self.lineage.epoch += 1;
        topics
    }
}

fn add_state_topics(
    topics: &mut BTreeMap<String, StateTopic>,
    plan: &Plan,
    tasks: u32,
    broker: &dyn Broker,
) -> Result<(), Failure> {
    let mut specs = state_topics(plan, tasks);
    specs.retain(|spec| !topics.contains_key(&*spec.name));
    for (spec, info) in specs.iter().zip(ensure(broker, &specs)?) {
        let changelog = plan.topics.changelogs.iter().find(|changelog| changelog.topic == spec.name);
        let serves = changelog.and_then(|changelog| changelog.relation).map(|relation| served_by(plan, relation));
        topics.insert(spec.name.to_string(), StateTopic { id: info.id, serves: serves.unwrap_or_default() });
    }
    Ok(())
}

/// Also those that have been created again.
pub fn deleted_among(topics: &BTreeMap<String, StateTopic>, broker: &dyn Broker) -> Result<Vec<String>, Failure> {
    let names: Vec<Arc<str>> = topics.keys().map(|name| name.as_str().into()).collect();
    let described = topics.iter().zip(broker.describe_topics(&names)?);
    let deleted =
        described.filter(|((_, topic), info)| info.as_ref().is_none_or(|info| !is_same_topic(&info.id, &topic.id)));
    Ok(deleted.map(|((name, _), _)| name.clone()).collect())
}

/// The declared relations that have their state in this one.
pub fn served_by(plan: &Plan, relation: RelationId) -> BTreeSet<String> {
    let owner = &plan.relations[relation];
    if !matches!(owner.role, RelationRole::CopyOf(_)) {
        return [owner.name.to_lowercase()].into();
    }
    let readers = plan.declared().filter(|(index, _)| plan.upstream_of(*index).any(|read| read == relation));
    readers.map(|(_, reader)| reader.name.to_lowercase()).collect()
}
