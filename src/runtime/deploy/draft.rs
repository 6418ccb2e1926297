//! Makes an application's first manifest, and each next one.

use std::collections::{BTreeMap, BTreeSet};

use super::journal_topics;
use super::manifest::{Manifest, StateTopic, served_by};
use super::starts::{Starts, add_start, first_offsets, log_start};
use super::topics::{TopicBounds, bounds_of, checkpoints_in_use, ensure, state_topics};
use crate::broker::{Broker, is_same_topic};
use crate::plan::{DeployAction, Lineage, Plan, RelationId, RelationRole, Settlement};
use crate::sql;
use crate::task::{FORMAT, Failure};
use crate::topology::Start;

/// The name of the action on the number of tasks.
pub const TASKS: &str = "tasks";

/// Why a revised stream cannot go on from its predecessor, by its name in lower case.
pub type Obstacles = BTreeMap<String, String>;

/// The next epoch, before any of it is written.
pub struct Draft {
    pub manifest: Manifest,
    pub plan: Plan,
    pub actions: Vec<(String, DeployAction)>,
    pub obstacles: Obstacles,
}

impl Manifest {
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
        Ok(Draft { manifest, plan, actions, obstacles: Obstacles::new() })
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
        let suspended = self.lineage.suspended_ids();
        self.lineage.stored_orders.retain(|id, _| suspended.contains(id));
        self.lineage.stored_orders.extend(plan.stored_orders());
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

    /// Creates the topics that `plan` adds, and those that its state is to move to.
    pub fn create_topics(&mut self, plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
        add_state_topics(&mut self.topics, plan, self.tasks, broker)?;
        if let Some(Settlement::Move(tasks)) = plan.settlement() {
            add_state_topics(&mut self.next_topics, &sql::settled(plan).map_err(Failure::Fatal)?, tasks, broker)?;
        }
        self.verify_topics(broker)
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
