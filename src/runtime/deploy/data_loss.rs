//! Finds the history that a change of topology or a reset would lose: what a state holds, and its topics no longer do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::manifest::Manifest;
use super::stale;
use super::starts::{Starts, log_start};
use crate::broker::{Broker, NO_TOPIC_ID, Partition, is_same_topic};
use crate::plan::{DeployAction, Lineage, Plan, RelationId, TopicStart};
use crate::sql;
use crate::task::{Checkpoint, Failure, SuspendedProgress};
use crate::topology::SourceKind;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_PAUSE: Duration = Duration::from_millis(20);
const DELETED_TOPIC_ID: &str = "deleted";

/// What each source or view would lose, by its name in lower case.
pub type Losses = BTreeMap<String, String>;

/// The log start of a topic that has been read before, so that if it is missing it was deleted.
fn remaining_start(topic: &str, broker: &dyn Broker) -> Result<TopicStart, Failure> {
    let start = log_start(topic, broker)?;
    Ok(if start.offsets.is_empty() { TopicStart { topic_id: DELETED_TOPIC_ID.to_owned(), ..start } } else { start })
}

/// For state whose beginning was not recorded: it is taken to hold all that its sources ever had.
fn assumed_starts(manifest: &Manifest, plan: &Plan, relation: RelationId) -> Starts {
    let from_zero = || TopicStart { topic_id: NO_TOPIC_ID.to_owned(), offsets: Vec::new() };
    let sources = plan.sources_of(relation).into_iter().map(|source| &plan.sources[source]);
    sources.map(|source| (source.topic.clone(), manifest.first_start(&source.name).unwrap_or_else(from_zero))).collect()
}

/// The running topology, compiled as if it were the file. After `reset --view` there is none.
fn running_topology(manifest: &Manifest, like: &Plan) -> Option<Plan> {
    sql::recompile(manifest.definition.as_ref()?, &Lineage::default(), like).ok()
}

/// Fills in what the first release did not record.
pub fn assume_starts(manifest: &mut Manifest, own: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
    if manifest.lineage.builds.values().all(|build| build.starts.is_some()) {
        return Ok(());
    }
    let running = running_topology(manifest, own);
    let plan = running.as_ref().unwrap_or(own);
    let checkpoints = read_checkpoints(plan, broker)?;
    for (index, relation) in plan.declared() {
        let mut starts = assumed_starts(manifest, plan, index);
        for source in plan.sources_of(index) {
            let id = &plan.relations[source].id;
            let progress = checkpoints.iter().find_map(|(checkpoint, _)| checkpoint.sources.get(id));
            if let Some(progress) = progress
                && let Some(start) = starts.get_mut(&plan.sources[source].topic)
            {
                start.topic_id.clone_from(&progress.topic_id);
            }
        }
        if let Some(build) = manifest.lineage.builds.get_mut(&relation.id)
            && build.starts.is_none()
        {
            build.starts = Some(starts);
        }
    }
    Ok(())
}

/// The history that the state of this name holds, if there is any state.
fn held_history(manifest: &Manifest, name: &str, plan: &Plan) -> Option<Starts> {
    if !manifest.has_state(name) {
        return None;
    }
    let build = manifest.lineage.builds.get(name).or_else(|| manifest.lineage.suspended_build(name));
    if let Some(recorded) = build.and_then(|build| build.starts.as_ref()) {
        return Some(recorded.clone());
    }
    Some(assumed_starts(manifest, plan, plan.find(name)?))
}

fn describe_loss(held: &Starts, available: &Starts) -> Option<String> {
    let mut lost = Vec::new();
    for (topic, then) in held {
        let Some(now) = available.get(topic) else { continue };
        let gaps = now.offsets.iter().enumerate().map(|(at, start)| start - then.offsets.get(at).unwrap_or(&0));
        let records: i64 = gaps.filter(|gap| *gap > 0).sum();
        if now.topic_id == DELETED_TOPIC_ID {
            lost.push(format!("all that {topic} had before it was deleted"));
        } else if !is_same_topic(&then.topic_id, &now.topic_id) {
            lost.push(format!("all that {topic} had before it was created again"));
        } else if records > 0 {
            lost.push(format!("up to {records} records that {topic} no longer has"));
        }
    }
    if lost.is_empty() { None } else { Some(lost.join(", and ")) }
}

/// Of what is built anew in place of earlier state.
fn losses_of_rebuilding(before: &Manifest, draft: &Draft) -> Losses {
    let builds = draft.manifest.lineage.builds.iter().filter(|(_, build)| build.epoch == draft.plan.epoch);
    let losses = builds.filter_map(|(name, build)| {
        let lost = describe_loss(&held_history(before, name, &draft.plan)?, build.starts.as_ref()?)?;
        Some((name.clone(), lost))
    });
    losses.collect()
}

/// Of what an upgrade would build from a compacted stream, which loses records while its first offset stays.
/// Nobody has asked for such a rebuild, so that it may lose some is enough.
fn losses_to_compaction(before: &Manifest, draft: &Draft, broker: &dyn Broker) -> Result<Losses, Failure> {
    let plan = &draft.plan;
    let is_new = |index: RelationId| plan.relations[index].epoch == plan.epoch;
    let is_stale = |index: RelationId| {
        let build = before.lineage.builds.get(&plan.relations[index].name.to_lowercase());
        build.is_some_and(|build| build.stale_reason.is_some())
    };
    let mut losses = Losses::new();
    for (index, relation) in plan.declared() {
        let name = relation.name.to_lowercase();
        if !is_new(index) || !before.has_state(&name) || !plan.upstream_of(index).any(is_stale) {
            continue;
        }
        for source in plan.sources_of(index) {
            if !is_new(source) || plan.sources[source].kind != SourceKind::Stream {
                continue;
            }
            let topic: Arc<str> = plan.sources[source].topic.as_str().into();
            let config = broker.topic_configs(std::slice::from_ref(&topic))?.remove(0);
            if config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
                losses.insert(name.clone(), format!("whatever compaction has removed from {topic}"));
            }
        }
    }
    Ok(losses)
}

/// Each task's latest checkpoint, and those that it keeps for what is suspended.
fn read_checkpoints(plan: &Plan, broker: &dyn Broker) -> Result<Vec<(Checkpoint, SuspendedProgress)>, Failure> {
    let topic = plan.topics.checkpoints();
    let Some(info) = broker.describe_topics(std::slice::from_ref(topic))?.remove(0) else { return Ok(Vec::new()) };
    let partitions = Vec::from_iter((0..info.partitions).map(|task| Partition::new(topic, task)));
    let mut unread = broker.bounds(&partitions)?;
    let mut reader = broker.reader()?;
    reader.assign(&Vec::from_iter(partitions.iter().cloned().zip(unread.iter().map(|bounds| bounds.start))))?;
    let mut tasks: Vec<(Option<Vec<u8>>, SuspendedProgress)> =
        vec![(None, SuspendedProgress::default()); partitions.len()];
    let mut waited = Duration::ZERO;
    while unread.iter().any(|offsets| !offsets.is_empty()) {
        let batches = reader.poll()?;
        if batches.is_empty() {
            std::thread::park_timeout(POLL_PAUSE);
            waited += POLL_PAUSE;
        }
        if waited > READ_TIMEOUT {
            return Err(Failure::Retry(format!("{topic} could not be read to its end")));
        }
        for batch in batches {
            let (latest, suspended) = &mut tasks[batch.partition.index as usize];
            unread[batch.partition.index as usize].start = batch.next;
            for record in batch.records {
                match record.key().unwrap_or_default() {
                    Checkpoint::RECORD_KEY => *latest = record.value().map(<[u8]>::to_vec),
                    key => suspended.read_record(key, record.value())?,
                }
            }
        }
    }
    let mut checkpoints = Vec::new();
    for (latest, suspended) in tasks {
        let checkpoint = match latest {
            Some(bytes) => Checkpoint::parse(&bytes)?,
            None => Checkpoint::default(),
        };
        checkpoints.push((checkpoint, suspended));
    }
    Ok(checkpoints)
}

/// Each task's checkpoint, as it would be at the start of the plan's epoch.
fn adopted_checkpoints(plan: &Plan, broker: &dyn Broker) -> Result<Vec<Checkpoint>, Failure> {
    let mut checkpoints = Vec::new();
    for (mut checkpoint, mut suspended) in read_checkpoints(plan, broker)? {
        suspended.advance(&mut checkpoint, plan)?;
        checkpoints.push(checkpoint);
    }
    Ok(checkpoints)
}

/// Of what comes back, and whose topics have lost records that came while it was away.
fn losses_of_resuming(draft: &Draft, broker: &dyn Broker) -> Result<Losses, Failure> {
    let mut losses = Losses::new();
    let resumed = draft.actions.iter().filter(|(_, action)| *action == DeployAction::Resume);
    let resumed = Vec::from_iter(resumed.filter_map(|(name, _)| draft.plan.find(name)));
    if resumed.is_empty() {
        return Ok(losses);
    }
    let plan = &draft.plan;
    let checkpoints = adopted_checkpoints(plan, broker)?;
    for index in resumed {
        let mut wanted = Starts::new();
        let mut available = Starts::new();
        for source in plan.sources_of(index) {
            if plan.relations[source].epoch != plan.relations[index].epoch {
                continue;
            }
            let topic = &plan.sources[source].topic;
            let now = log_start(topic, broker)?;
            wanted.insert(topic.clone(), resume_position(&checkpoints, &plan.relations[source].id, &now));
            available.insert(topic.clone(), now);
        }
        if let Some(lost) = describe_loss(&wanted, &available) {
            losses.insert(plan.relations[index].name.to_lowercase(), lost);
        }
    }
    Ok(losses)
}

/// Where a source left off. A partition that no checkpoint has is taken to be at `log_start`.
fn resume_position(checkpoints: &[Checkpoint], source_id: &str, log_start: &TopicStart) -> TopicStart {
    let mut start = log_start.clone();
    for progress in checkpoints.iter().filter_map(|checkpoint| checkpoint.sources.get(source_id)) {
        start.topic_id.clone_from(&progress.topic_id);
        for (&partition, position) in &progress.partitions {
            if let Some(offset) = start.offsets.get_mut(partition as usize) {
                *offset = position.next;
            }
        }
    }
    start
}

/// Of what is removed, were it to come back at once. It could not take up its state if it reads a table that goes on.
fn losses_of_removing(before: &Manifest, draft: &Draft, broker: &dyn Broker) -> Result<Losses, Failure> {
    let is_removed =
        |name: &str| draft.actions.iter().any(|(other, action)| other == name && *action == DeployAction::Remove);
    let has_removals = before.lineage.builds.keys().any(|name| is_removed(name));
    if !has_removals {
        return Ok(Losses::new());
    }
    let Some(definition) = &before.definition else { return Ok(Losses::new()) };
    let running = sql::recompile_partly(definition, &Lineage::default(), &draft.plan, &[]).map_err(Failure::Fatal)?;
    let restored = draft.manifest.draft_with(&running.plan, broker, &|lineage| {
        sql::recompile_partly(definition, lineage, &draft.plan, &running.left_out).map(|partial| partial.plan)
    })?;
    let mut losses = losses_of_rebuilding(before, &restored);
    for name in running.left_out.iter().map(|name| name.to_lowercase()) {
        if let Some(lost) = loss_of_refused_view(before, &name, &running.plan, broker)? {
            losses.insert(name, lost);
        }
    }
    losses.retain(|name, _| is_removed(name));
    Ok(losses)
}

/// Of a view that `running` lacks, as this binary refuses its SQL. Unless its history was recorded, it may hold that of
/// any stream.
fn loss_of_refused_view(
    before: &Manifest,
    name: &str,
    running: &Plan,
    broker: &dyn Broker,
) -> Result<Option<String>, Failure> {
    if !before.has_state(name) {
        return Ok(None);
    }
    let held = held_history(before, name, running).unwrap_or_else(|| {
        let streams = running.sources.keys().filter(|&source| running.sources[source].kind != SourceKind::Table);
        streams.flat_map(|source| assumed_starts(before, running, source)).collect()
    });
    describe_remaining_loss(&held, broker)
}

/// What a state holds, and its topics no longer do.
fn describe_remaining_loss(held: &Starts, broker: &dyn Broker) -> Result<Option<String>, Failure> {
    let mut available = Starts::new();
    for topic in held.keys() {
        available.insert(topic.clone(), remaining_start(topic, broker)?);
    }
    Ok(describe_loss(held, &available))
}

/// Of the removed sources and views, whose state stays behind when the rest moves to more tasks.
pub fn loss_of_moving(before: &Manifest, own: &Plan, broker: &dyn Broker) -> Result<Option<String>, Failure> {
    let mut losses = Vec::new();
    for name in before.lineage.evolve(own).0.suspended_names() {
        if let Some(held) = held_history(before, &name, own)
            && let Some(lost) = describe_remaining_loss(&held, broker)?
        {
            losses.push(format!("the state of `{name}`, which is removed, cannot move, and that would lose {lost}"));
        }
    }
    Ok((!losses.is_empty()).then(|| losses.join("; ")))
}

pub fn losses_of_change(before: &Manifest, draft: &Draft, broker: &dyn Broker) -> Result<Losses, Failure> {
    let mut losses = Losses::new();
    for (name, lost) in
        losses_to_compaction(before, draft, broker)?.into_iter().chain(losses_of_rebuilding(before, draft))
    {
        losses.insert(name, format!("building it again would lose {lost}"));
    }
    for (name, lost) in losses_of_resuming(draft, broker)? {
        losses.insert(name, format!("going on where it left off would miss {lost}"));
    }
    for (name, lost) in losses_of_removing(before, draft, broker)? {
        losses.insert(name, format!("it could not come back as it is, so removing it would lose {lost}"));
    }
    Ok(losses)
}

/// What a reset of one name, or of all, would lose. With no manifest, the file's views are taken to hold everything.
pub fn losses_of_reset(
    manifest: Option<&Manifest>,
    own: &Plan,
    only: Option<&str>,
    broker: &dyn Broker,
) -> Result<Losses, Failure> {
    let mut manifest = manifest.cloned().unwrap_or_default();
    assume_starts(&mut manifest, own, broker)?;
    let mut held: BTreeMap<String, Starts> = BTreeMap::new();
    if manifest.topics.is_empty() {
        let stateful = own.declared().filter(|(index, _)| own.topics.changelogs_of(*index).next().is_some());
        held.extend(stateful.map(|(index, relation)| (relation.id.clone(), assumed_starts(&manifest, own, index))));
    }
    for name in manifest.topics.values().chain(manifest.retired.values()).flat_map(|topic| &topic.serves) {
        if let Some(starts) = held_history(&manifest, name, own) {
            held.insert(name.clone(), starts);
        }
    }
    let mut losses = Losses::new();
    if let Some(name) = only.map(str::to_lowercase) {
        // What the file declares is built again, perhaps from stored tables, and with it the views that read it.
        held.retain(|held, _| *held == name && own.find(held).is_none());
        let mut after = manifest.clone();
        // For its fingerprints.
        stale::examine(&mut after, own)?;
        after.forget(&name);
        let draft = after.draft(own, broker)?;
        losses = losses_of_rebuilding(&manifest, &draft);
        let reads_it =
            |index: RelationId| own.find(&name).is_some_and(|reset| own.upstream_of(index).any(|input| input == reset));
        losses.retain(|other, _| own.find(other).is_some_and(reads_it));
    }
    for (name, starts) in held {
        if let Some(lost) = describe_remaining_loss(&starts, broker)? {
            losses.insert(name, lost);
        }
    }
    Ok(losses)
}
