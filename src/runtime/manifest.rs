//! What an application records at its first start, and the topics that it needs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::control::ControlLog;
use super::journal_topics;
use crate::broker::{Broker, MAX_RECORD_BYTES, Partition, TopicInfo, TopicSpec};
use crate::exchange::Homes;
use crate::plan::Plan;
use crate::task::{FORMAT, Failure};
use crate::topology::Start;

const WEEK_MS: i64 = 7 * 86_400_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub tasks: u32,
    /// By the name of each source and view, in lower case.
    pub fingerprints: BTreeMap<String, String>,
    /// The topics that hold the application's state.
    pub topic_ids: BTreeMap<String, String>,
    /// Where each source with `start: latest` began: its topic's id, and an offset for each partition.
    pub first_offsets: BTreeMap<String, (String, Vec<i64>)>,
    /// By the name of each journal: how many partitions its entities are spread over.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub journal_partitions: BTreeMap<String, u32>,
    /// The least `delete.retention.ms` among the changelogs. It is read at every start.
    #[serde(skip)]
    pub tombstone_life_ms: i64,
}

impl Manifest {
    /// Tells this life of the application from any before its topics were deleted.
    pub fn incarnation(&self, plan: &Plan) -> String {
        let id = self.topic_ids.get(&**plan.topics.checkpoints()).map_or("", String::as_str);
        format!("state-{}", id.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }

    pub fn homes(&self, plan: &Plan) -> Homes {
        let counts = plan.sources.iter().map(|source| self.journal_partitions.get(&source.name.to_lowercase()));
        Homes {
            tasks: self.tasks,
            partitions: counts.enumerate().filter_map(|(at, count)| Some((at, *count?))).collect(),
        }
    }

    /// Checks that the topics which hold state are still the ones that were made.
    pub fn verify_topics(&self, broker: &dyn Broker) -> Result<(), Failure> {
        let names: Vec<Arc<str>> = self.topic_ids.keys().map(|name| name.as_str().into()).collect();
        for ((name, id), info) in self.topic_ids.iter().zip(broker.describe_topics(&names)?) {
            let problem = match info {
                None => "has been deleted".to_owned(),
                Some(info) if info.id != *id => "was deleted and created again".to_owned(),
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

    fn verify_topology(&self, plan: &Plan) -> Result<(), Failure> {
        let now = fingerprints(plan);
        let mut changes = Vec::new();
        for (name, fingerprint) in &now {
            match self.fingerprints.get(name) {
                None => changes.push(format!("`{name}` is new")),
                Some(recorded) if recorded != fingerprint => changes.push(format!("`{name}` has changed")),
                Some(_) => {}
            }
        }
        changes.extend(
            self.fingerprints.keys().filter(|name| !now.contains_key(*name)).map(|name| format!("`{name}` is gone")),
        );
        if plan.tasks.is_some_and(|tasks| tasks != self.tasks) {
            changes.push(format!("`tasks` was {}", self.tasks));
        }
        for source in &plan.sources {
            let recorded = self.journal_partitions.get(&source.name.to_lowercase());
            if let Some((_, recorded)) = source.partitions.zip(recorded).filter(|(now, recorded)| now != *recorded) {
                changes.push(format!("`{}` had {recorded} partitions", source.name));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        Err(Failure::Fatal(format!(
            "the topology differs from the one that built the stored state: {}. Changing a topology in place is not supported \
             yet: give it another `application` name, or run `viewstream reset` to start over",
            changes.join(", ")
        )))
    }
}

fn fingerprints(plan: &Plan) -> BTreeMap<String, String> {
    plan.relations.iter().map(|relation| (relation.name.to_lowercase(), relation.fingerprint.clone())).collect()
}

pub(super) fn spec(name: &Arc<str>, partitions: u32, config: &[(&str, &dyn ToString)]) -> TopicSpec {
    let config = config.iter().map(|(key, value)| ((*key).to_owned(), value.to_string())).collect();
    TopicSpec { name: name.clone(), partitions, config }
}

/// Small segments, because the cleaner never touches the one being written.
fn compacted(name: &Arc<str>, partitions: u32, segment_bytes: usize) -> TopicSpec {
    let (policy, size) = (("cleanup.policy", &"compact" as _), ("max.message.bytes", &MAX_RECORD_BYTES as _));
    spec(name, partitions, &[policy, size, ("delete.retention.ms", &WEEK_MS), ("segment.bytes", &segment_bytes)])
}

/// The repartition topic, then the changelogs.
fn state_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let keep_until_purged: [(&str, &dyn ToString); 4] = [
        ("cleanup.policy", &"delete"),
        ("retention.ms", &-1),
        ("retention.bytes", &-1),
        ("segment.bytes", &(50 << 20)),
    ];
    let changelogs = plan.topics.changelogs.iter();
    let changelogs = changelogs.map(|changelog| {
        let is_small = changelog.relation.is_none() || changelog.is_expiring;
        let mut topic = compacted(&changelog.topic, tasks, if is_small { 8 << 20 } else { 64 << 20 });
        if changelog.is_expiring {
            // Kafka lets only a topic with `delete` be trimmed. Its own retention goes by the wall clock, and would lose state.
            let settings = [("cleanup.policy", "compact,delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
            topic.config.extend(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        topic
    });
    [spec(&plan.topics.repartition, tasks, &keep_until_purged)].into_iter().chain(changelogs).collect()
}

fn output_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let mut specs = vec![spec(&plan.topics.dead_letters, 1, &[("max.message.bytes", &MAX_RECORD_BYTES)])];
    for (relation, output) in plan.relations.iter().filter_map(|relation| Some((relation, relation.output.as_ref()?))) {
        let policy = if relation.table.is_some() { "compact" } else { "delete" };
        let topic =
            specs.push_mut(spec(&output.name, output.partitions.unwrap_or(tasks), &[("cleanup.policy", &policy)]));
        topic.config.extend(output.config.clone());
    }
    specs
}

/// Creates those that are missing, and describes them all.
pub(super) fn ensure(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<Vec<TopicInfo>, Failure> {
    let names: Vec<Arc<str>> = specs.iter().map(|spec| spec.name.clone()).collect();
    let found = specs.iter().zip(broker.describe_topics(&names)?);
    broker
        .create_topics(&found.filter(|(_, info)| info.is_none()).map(|(spec, _)| spec.clone()).collect::<Vec<_>>())?;
    let described = names.iter().zip(broker.describe_topics(&names)?);
    described.map(|(name, info)| info.ok_or_else(|| Failure::Retry(format!("topic {name} is not there yet")))).collect()
}

/// Checks the sources, creates and verifies the application's topics, and gives its manifest.
pub fn prepare(plan: &Plan, broker: &dyn Broker) -> Result<Manifest, Failure> {
    journal_topics::prepare(plan, broker)?;
    let outside = plan.sources.iter().filter(|source| plan.publisher(&source.topic).is_none());
    let topics: Vec<Arc<str>> = outside.map(|source| source.topic.as_str().into()).collect();
    let sources = broker.describe_topics(&topics)?;
    let missing: Vec<&str> =
        topics.iter().zip(&sources).filter(|(_, info)| info.is_none()).map(|(topic, _)| &**topic).collect();
    if !missing.is_empty() {
        return Err(Failure::Fatal(format!(
            "a source topic does not exist: {}. Create it, or correct the source's `topic`",
            missing.join(", ")
        )));
    }
    let control = compacted(&plan.topics.control, 1, 8 << 20);
    if ensure(broker, std::slice::from_ref(&control))?[0].partitions != 1 {
        return Err(Failure::Fatal(format!("the internal topic {} must have one partition", control.name)));
    }
    let mut log = ControlLog::open(broker, &plan.topics.control)?;
    log.catch_up(broker, Duration::from_secs(10))?;
    if log.manifest()?.is_none() {
        let tasks = plan.tasks.or(sources.iter().flatten().map(|info| info.partitions).max()).unwrap_or(1);
        log.write_manifest(broker, &first_manifest(plan, broker, tasks)?)?;
        // Another instance may have got there first.
        log.catch_up(broker, Duration::from_secs(10))?;
    }
    let mut manifest = log.manifest()?.ok_or_else(|| Failure::Retry("the manifest is not there yet".to_owned()))?;
    manifest.verify_topology(plan)?;
    manifest.verify_topics(broker)?;
    manifest.tombstone_life_ms = verify_configs(broker, &[state_topics(plan, manifest.tasks), vec![control]].concat())?;
    ensure(broker, &output_topics(plan, manifest.tasks))?;
    Ok(manifest)
}

fn first_manifest(plan: &Plan, broker: &dyn Broker, tasks: u32) -> Result<Manifest, Failure> {
    let specs = state_topics(plan, tasks);
    let infos = ensure(broker, &specs)?;
    let partitions: Vec<Partition> =
        (0..infos[1].partitions).map(|task| Partition::new(plan.topics.checkpoints(), task)).collect();
    if broker.bounds(&partitions)?.iter().any(|bounds| bounds.end > 0) {
        // Usually another instance has just started, and its manifest is found on the next try.
        return Err(Failure::Retry(format!(
            "{} has state, but {} has no manifest; if it was deleted, run `viewstream reset`",
            plan.topics.checkpoints(),
            plan.topics.control
        )));
    }
    let mut first_offsets = BTreeMap::new();
    for source in plan.sources.iter().filter(|source| source.start == Start::Latest) {
        let topic: Arc<str> = source.topic.as_str().into();
        if let Some(info) = broker.describe_topics(std::slice::from_ref(&topic))?.remove(0) {
            let bounds =
                broker.bounds(&(0..info.partitions).map(|index| Partition::new(&topic, index)).collect::<Vec<_>>())?;
            first_offsets
                .insert(source.name.to_lowercase(), (info.id, bounds.into_iter().map(|bounds| bounds.end).collect()));
        }
    }
    let topic_ids = specs.iter().zip(infos).map(|(spec, info)| (spec.name.to_string(), info.id)).collect();
    let manifest = Manifest {
        format: FORMAT,
        tasks,
        fingerprints: fingerprints(plan),
        topic_ids,
        first_offsets,
        journal_partitions: journal_topics::partitions(plan, broker, tasks)?,
        tombstone_life_ms: 0,
    };
    manifest.verify_topics(broker).map(|()| manifest)
}

/// Refuses settings under which Kafka would delete state. Gives how long tombstones are kept.
fn verify_configs(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<i64, Failure> {
    let configs = broker.topic_configs(&specs.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>())?;
    let mut tombstone_life_ms = i64::MAX;
    for (spec, actual) in specs.iter().zip(&configs) {
        for key in ["cleanup.policy", "retention.ms", "retention.bytes"] {
            if let Some((wanted, found)) =
                spec.config.get(key).zip(actual.get(key)).filter(|(wanted, found)| wanted != found)
            {
                return Err(Failure::Fatal(format!(
                    "the internal topic {} has {key}={found}, which would lose state; set it to {wanted}",
                    spec.name
                )));
            }
        }
        let life = actual.get("delete.retention.ms").filter(|_| spec.name.ends_with("-changelog"));
        tombstone_life_ms = tombstone_life_ms.min(life.and_then(|life| life.parse().ok()).unwrap_or(i64::MAX));
    }
    Ok(tombstone_life_ms)
}
