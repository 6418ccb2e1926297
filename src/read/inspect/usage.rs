//! The room that each view, and each leftover, takes. The comments on fields are also their descriptions in the OpenAPI document.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::RelationRole;
use crate::read::QueryError;
use crate::runtime::{Instance, TaskReplica, bounds_of};

#[derive(Serialize, JsonSchema)]
pub struct Usage {
    topics: Vec<TopicUsage>,
    /// Folders in the state directories that nothing uses.
    folders: Vec<Folder>,
    /// The instances whose disks are not counted, since they did not answer.
    unreachable: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct TopicUsage {
    /// The sources and views that it is for, separated by commas.
    name: String,
    role: Role,
    topic: String,
    /// From each partition's start to its end. Compaction may have left fewer records.
    offsets: i64,
    /// What its state takes in the files of all instances, standbys included.
    disk_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    Internal,
    State,
    Published,
    Journal,
    Outgoing,
    Copy,
    Removed,
    Leftover,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Folder {
    instance: String,
    path: String,
    disk_bytes: u64,
}

/// One instance's.
#[derive(Serialize, Deserialize)]
pub struct DiskUsage {
    by_topic: BTreeMap<String, u64>,
    folders: Vec<Folder>,
}

impl DiskUsage {
    pub fn of(instance: &Instance) -> Self {
        let stores = Vec::from_iter(instance.replicas.iter().filter_map(TaskReplica::store));
        let by_topic = instance.plan.topics.changelogs.iter().map(|changelog| {
            (changelog.topic.to_string(), stores.iter().map(|store| store.file_bytes(changelog.namespace)).sum())
        });
        let (_, unused) = instance.directory.incarnation(&instance.manifest.incarnation(&instance.plan));
        let folders = unused.into_iter().map(|path| {
            let files = walkdir::WalkDir::new(&path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
            let disk_bytes = files.map(|file| file.len()).sum();
            Folder { instance: instance.id().to_owned(), path: path.display().to_string(), disk_bytes }
        });
        Self { by_topic: by_topic.collect(), folders: folders.collect() }
    }
}

/// Every topic that the application writes or has written, with what it is for.
fn topics_of(instance: &Instance) -> Vec<(String, Role, String)> {
    let Instance { plan, manifest, .. } = instance;
    let own = [&plan.topics.control, &plan.topics.history, &plan.topics.dead_letters];
    let mut topics = Vec::from_iter(own.map(|topic| (String::new(), Role::Internal, topic.to_string())));
    topics.extend(plan.outputs().map(|(view, output)| (view.name.clone(), Role::Published, output.name.to_string())));
    let journals = plan.served_sources().map(|(_, source)| source).filter(|source| source.append);
    topics.extend(journals.map(|journal| (journal.name.clone(), Role::Journal, journal.topic.clone())));
    let suspended = manifest.suspended_topics();
    let role_of = |topic: &String| {
        let changelog = plan.topics.changelogs.iter().find(|changelog| *changelog.topic == **topic);
        match changelog.and_then(|changelog| changelog.relation).map(|relation| plan.relations[relation].role) {
            Some(RelationRole::Declared) => Role::State,
            Some(RelationRole::Outgoing | RelationRole::FormerOf(_)) => Role::Outgoing,
            Some(RelationRole::CopyOf(_) | RelationRole::ScanOf(_) | RelationRole::Pruning) => Role::Copy,
            None if manifest.topics.contains_key(topic) => Role::Internal,
            None if manifest.next_topics.contains_key(topic) => Role::Copy,
            None if suspended.contains(topic) => Role::Removed,
            None => Role::Leftover,
        }
    };
    for (topic, state) in
        [&manifest.topics, &manifest.next_topics, &manifest.retired, &manifest.obsolete].into_iter().flatten()
    {
        topics.push((
            Vec::from_iter(state.serves.iter().map(String::as_str)).join(", "),
            role_of(topic),
            topic.clone(),
        ));
    }
    topics
}

impl Usage {
    /// It asks the broker, and so can block.
    pub fn of(instance: &Instance, disks: Vec<DiskUsage>, unreachable: Vec<String>) -> Result<Self, QueryError> {
        let mut topics = Vec::new();
        for (name, role, topic) in topics_of(instance) {
            let Some(bounds) = bounds_of(&topic, &*instance.broker)? else { continue };
            let offsets = bounds.partitions.iter().map(|bounds| bounds.end - bounds.start).sum();
            let disk_bytes = disks.iter().filter_map(|disk| disk.by_topic.get(&topic)).sum();
            topics.push(TopicUsage { name, role, topic, offsets, disk_bytes });
        }
        topics.sort_by_key(|usage| usage.name.to_lowercase());
        Ok(Self { topics, folders: disks.into_iter().flat_map(|disk| disk.folders).collect(), unreachable })
    }
}
