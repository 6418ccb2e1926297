//! Takes a backup, whether or not the application is running.
//!
//! Compaction removes a record once a later one has its key. So it first copies the changelogs to their ends, and then
//! on to a state that is no older than all of that, before compaction can have touched it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::copier::{Copier, Offsets, ends_of};
use super::cut::{Commits, latest_cut};
use super::index::{Index, JournalTopic};
use super::segments::SegmentWriter;
use super::services::{Result, Services};
use crate::broker::{Partition, Placed, ProducerRecord, Record};
use crate::plan::Plan;
use crate::runtime::deploy::ManifestLog;
use crate::runtime::deploy::compaction_lag::{COMPACTION_LAG, COMPACTION_LAG_MS, changelogs_without_lag};
use crate::runtime::deploy::manifest::Manifest;
use crate::runtime::deploy::topics::bounds_of;
use crate::sql;
use crate::task::{Checkpoint, Failure};

/// A state that was replaced less than this long ago is whole. Changelogs ask for a longer `min.compaction.lag.ms`.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// A round can be long, but one that waits for a task that is down never ends.
const LONGEST_SEARCH: Duration = Duration::from_secs(600);

/// The topology that a manifest has, as far as this version accepts it.
pub fn plan_of(manifest: &Manifest, own: &Plan) -> Result<Plan> {
    let was_reset = || Failure::Fatal("a view has just been reset; start the application first".to_owned());
    let definition = manifest.definition.as_ref().ok_or_else(was_reset)?;
    Ok(sql::recompile_partly(definition, &manifest.lineage, own, &[]).map_err(Failure::Fatal)?.plan)
}

fn read_manifest(own: &Plan, services: Services) -> Result<Manifest> {
    let manifest = ManifestLog::find(own, services.broker)?.map(|log| log.manifest()).transpose()?.flatten();
    manifest.ok_or_else(|| Failure::Fatal(format!("{} has no state", own.application)))
}

/// Of the application that `own` names. Gives the time of the state that it has saved.
pub fn save(own: &Plan, services: Services) -> Result<i64> {
    let Services { broker, archive, clock, .. } = services;
    if Index::exists(archive)? {
        return Err(Failure::Fatal("there is a backup there already; give each a folder of its own".to_owned()));
    }
    let recorded = read_manifest(own, services)?;
    recorded.verify_topics(broker)?;
    let mut manifest = recorded.clone();
    manifest.abandon_deleted(broker)?;
    let suspended = manifest.suspended_topics();
    manifest.retired.retain(|name, _| suspended.contains(name));
    let plan = plan_of(&manifest, own)?;
    let mut published = BTreeMap::new();
    for (_, output) in plan.outputs() {
        let partitions = bounds_of(&output.name, broker)?.unwrap_or_default().partitions;
        published.insert(output.name.to_string(), partitions.iter().map(|bounds| bounds.end).sum());
    }

    let mut saver = Saver::new(&plan, &manifest, services);
    let checkpoints = saver.copy_state()?;
    let taken_at_ms = clock.now_ms();
    // After the state, so that they have every event that it has.
    let journals = saver.copy_journals()?;
    let segments = saver.segments.finish()?;
    if read_manifest(own, services)? != recorded {
        return Err(Failure::Retry("the topology was changed during the backup; take it again".to_owned()));
    }
    let application = own.application.clone();
    Index { application, taken_at_ms, manifest, checkpoints, journals, published, segments }.write(archive)?;
    Ok(taken_at_ms)
}

struct Saver<'a> {
    plan: &'a Plan,
    manifest: &'a Manifest,
    services: Services<'a>,
    copier: Copier<'a>,
    segments: SegmentWriter<'a>,
    /// Each task's last checkpoint that has been copied. The index has those, and the segments have none.
    checkpoints: Vec<Option<Placed<ProducerRecord>>>,
}

impl<'a> Saver<'a> {
    fn new(plan: &'a Plan, manifest: &'a Manifest, services: Services<'a>) -> Self {
        let copier = Copier::new(services, Offsets::new());
        let checkpoints = (0..manifest.tasks).map(|_| None).collect();
        Self { plan, manifest, services, copier, segments: SegmentWriter::new(services.archive), checkpoints }
    }

    fn partitions_of(&self, topic: &Arc<str>) -> Vec<Partition> {
        (0..self.manifest.tasks).map(|task| Partition::new(topic, task)).collect()
    }

    fn copy_to(&mut self, ends: &Offsets) -> Result<()> {
        self.copier.read_to(ends, &mut |partition, records| {
            if partition.topic != *self.plan.topics.checkpoints() {
                return self.segments.add(partition, records);
            }
            let (checkpoints, others): (Vec<&dyn Record>, _) =
                records.iter().partition(|record| record.key() == Some(Checkpoint::RECORD_KEY));
            if let Some(&last) = checkpoints.last() {
                self.checkpoints[partition.index as usize] =
                    Some(Placed { offset: last.offset(), record: ProducerRecord::copy_of(last) });
            }
            self.segments.add(partition, &others)
        })
    }

    fn last_checkpoints(&self) -> Result<Vec<Option<Checkpoint>>> {
        let parse = |last: &Placed<ProducerRecord>| Checkpoint::parse(last.value().unwrap_or_default());
        self.checkpoints.iter().map(|last| last.as_ref().map(parse).transpose()).collect()
    }

    /// Gives the checkpoints that go with what it has copied.
    fn copy_state(&mut self) -> Result<Vec<Option<Checkpoint>>> {
        let topics = self.manifest.topics.keys().chain(self.manifest.retired.keys());
        let all = Vec::from_iter(topics.flat_map(|topic| self.partitions_of(&topic.as_str().into())));
        let mut deadline = None;
        loop {
            let ends = ends_of(&all, self.services)?;
            let (messages, changelogs): (Offsets, Offsets) =
                ends.clone().into_iter().partition(|(partition, _)| partition.topic == self.plan.topics.repartition);
            self.copy_to(&changelogs)?;
            // An application that is at work is then seen to be.
            (self.services.pause)();
            let now = self.services.clock.uptime();
            let ends_now = ends_of(&all, self.services)?;
            if ends_now == ends {
                return self.copy_messages(&messages);
            }
            if let Some(topic) = changelogs_without_lag(self.plan, self.services.broker)?.first() {
                return Err(Failure::Fatal(format!(
                    "compaction could remove a part of the state while it is saved. Give {topic} and the other changelogs \
                     {COMPACTION_LAG}={COMPACTION_LAG_MS} and grant DescribeConfigs on them, or stop the application first"
                )));
            }
            if self.copy_to_cut(&ends_now, now)? {
                return self.last_checkpoints();
            }
            if now > *deadline.get_or_insert(now + LONGEST_SEARCH) {
                let reason = "the application has had no consistent state for ten minutes; /v1/status says what its round waits for";
                return Err(Failure::Retry(reason.to_owned()));
            }
        }
    }

    /// An application that stands still is saved as it is. If that is within a round, a restore ends the round.
    fn copy_messages(&mut self, ends: &Offsets) -> Result<Vec<Option<Checkpoint>>> {
        let checkpoints = self.last_checkpoints()?;
        for (partition, checkpoint) in ends.keys().zip(&checkpoints) {
            self.copier.positions.insert(partition.clone(), checkpoint.as_ref().map_or(0, |known| known.repartition));
        }
        self.copier.has_skipped = false;
        self.copy_to(ends)?;
        if self.copier.has_skipped {
            return Err(Failure::Retry("the application went on just as the backup ended; take it again".to_owned()));
        }
        Ok(checkpoints)
    }

    /// Goes on to a cut that no commit before the `floors` has replaced. They were read after `began`.
    /// Says whether it has found one, and has copied it in time.
    fn copy_to_cut(&mut self, floors: &Offsets, began: Duration) -> Result<bool> {
        let Services { clock, pause, .. } = self.services;
        let partitions = self.partitions_of(self.plan.topics.checkpoints());
        let mut commits = Vec::from_iter(partitions.iter().map(|_| Commits::default()));
        for (own, last) in commits.iter_mut().zip(&self.checkpoints) {
            last.iter().try_for_each(|last| own.add(&[last], began))?;
        }
        let mut watcher = Copier::new(self.services, self.copier.positions.clone());
        let mut last_looked_at = began;
        while last_looked_at < began + LONGEST_DELAY {
            let looked_at = clock.uptime();
            watcher.read_to(&ends_of(&partitions, self.services)?, &mut |partition, records| {
                commits[partition.index as usize].add(records, last_looked_at)
            })?;
            last_looked_at = looked_at;
            let epoch = self.manifest.lineage.epoch;
            let states = commits.iter().zip(&partitions).map(|(own, partition)| own.states(epoch, floors[partition]));
            let Some(cut) = latest_cut(states.collect()) else {
                pause();
                continue;
            };
            let mut ends = Offsets::new();
            for (task, state) in cut.iter().enumerate() {
                let changelogs =
                    self.plan.topics.changelogs.iter().map(|changelog| Partition::new(&changelog.topic, task));
                ends.extend(changelogs.zip(state.ends.iter().copied()));
            }
            self.copier.has_skipped = false;
            self.copy_to(&ends)?;
            let replaced_after = cut.iter().filter_map(|state| state.replaced_after).min().unwrap_or(looked_at);
            return Ok(!self.copier.has_skipped && clock.uptime() < replaced_after + LONGEST_DELAY);
        }
        Ok(false)
    }

    /// One partition after another, which is how they are restored.
    fn copy_journals(&mut self) -> Result<BTreeMap<String, JournalTopic>> {
        let mut journals = BTreeMap::new();
        for source in self.plan.sources.iter().filter(|source| source.append) {
            if journals.contains_key(&source.topic) {
                continue;
            }
            let deleted = || Failure::Fatal(format!("the topic {} of a journal has been deleted", source.topic));
            let topic = bounds_of(&source.topic, self.services.broker)?.ok_or_else(deleted)?;
            for (index, bounds) in topic.partitions.iter().enumerate() {
                self.copy_to(&Offsets::from([(Partition::new(&source.topic.as_str().into(), index), bounds.end)]))?;
            }
            journals.insert(source.topic.clone(), JournalTopic { id: topic.id, partitions: topic.partitions });
        }
        Ok(journals)
    }
}
