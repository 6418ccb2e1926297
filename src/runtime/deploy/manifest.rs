//! What an application records of itself: the topology that all its instances run, and where its state is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::broker::{Broker, is_same_topic};
use crate::exchange::Partitioner;
use crate::plan::{
    Definition, INDEX_INFIX, Layout, Lineage, PRUNING_SUFFIX, Plan, RelationId, RelationRole, TopicStart,
};
use crate::task::Failure;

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
    /// Those that hold nothing but a copy of other topics' data, or of other state. The application deletes them.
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeforeSuspension {
    pub definition: Option<Definition>,
    pub layouts: BTreeMap<String, Layout>,
    pub(super) first_offsets: BTreeMap<String, (String, Vec<i64>)>,
    pub(super) journal_partitions: BTreeMap<String, u32>,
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
            let is_outgoing = plan.lineage.reads_outgoing(&source.name, plan.relations[index].epoch);
            let counts = match &self.before_revision {
                Some(before) if is_outgoing => &before.journal_partitions,
                _ => &self.journal_partitions,
            };
            let count = counts.get(&source.name.to_lowercase())?;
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

    pub(super) fn as_saved(&self) -> BeforeSuspension {
        BeforeSuspension {
            definition: self.definition.clone(),
            layouts: self.layouts.clone(),
            first_offsets: self.first_offsets.clone(),
            journal_partitions: self.journal_partitions.clone(),
        }
    }

    /// Where a source with a `start` began.
    pub(super) fn first_start(&self, source: &str) -> Option<TopicStart> {
        let (topic_id, offsets) = self.first_offsets.get(&source.to_lowercase())?.clone();
        Some(TopicStart { topic_id, offsets })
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
