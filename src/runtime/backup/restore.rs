//! Makes an application's internal topics anew from a backup.
//!
//! The manifest is written last, and nothing starts without it. So a restore that is cut short can be run again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::copier::{Copier, Offsets, ends_of};
use super::index::{Index, damaged};
use super::journals::JournalWriter;
use super::save::plan_of;
use super::segments::{Batch, for_each_batch, verified};
use super::services::{Result, Services};
use super::sources;
use crate::broker::{Partition, ProduceBatch, ProducerRecord, is_same_topic};
use crate::plan::Plan;
use crate::runtime::deploy::ManifestLog;
use crate::runtime::deploy::manifest::Manifest;
use crate::runtime::deploy::topics::{
    bounds_of, checkpoints_in_use, control_topic, ensure, journal_topic, state_topic, verify_configs,
};
use crate::task::{Checkpoint, Failure, RECORD_OVERHEAD, SuspendedProgress};

/// In the control topic. Its value tells which backup has begun to be restored.
const MARKER_KEY: &[u8] = b"restore";
/// Of the records that are sent at once.
const SENT_BYTES: usize = 4 << 20;

/// A restore that has been checked, and has written nothing yet.
pub struct Restoration<'a> {
    services: Services<'a>,
    plan: Plan,
    index: Index,
    checksum: String,
    /// The journals' topics that are gone.
    pub recreated: BTreeSet<String>,
    /// Why the sources no longer fit the saved offsets.
    pub misfits: BTreeSet<String>,
    /// What will be published a second time.
    pub repeats: Vec<String>,
}

/// The ids of the topics that are made anew, by those that they had.
type TopicIds = BTreeMap<String, String>;

impl<'a> Restoration<'a> {
    /// `own` names the application.
    pub fn check(own: &Plan, services: Services<'a>) -> Result<Self> {
        let Services { broker, archive, .. } = services;
        let (index, checksum) = Index::read(archive)?;
        if index.application != own.application {
            return Err(Failure::Fatal(format!(
                "the backup is of {}, and not of {}",
                index.application, own.application
            )));
        }
        let plan = plan_of(&index.manifest, own)?;
        services.retried(|| refuse_state(&index, &checksum, &plan, services))?;
        for (number, expected) in index.segments.iter().enumerate() {
            verified(archive, number, expected)?;
        }
        let recreated = services.retried(|| lost_journals(&index, services))?;
        let misfits = services.retried(|| sources::misfits(&index, &plan, &recreated, broker))?;
        let repeats = services.retried(|| sources::repeats(&index, &plan, broker))?;
        Ok(Self { services, plan, index, checksum, recreated, misfits, repeats })
    }

    pub fn taken_at_ms(&self) -> i64 {
        self.index.taken_at_ms
    }

    pub fn write(self) -> Result<()> {
        let services @ Services { broker, .. } = self.services;
        let (ids, manifest) = services.retried(|| self.create_topics())?;
        let marker = ProducerRecord::new(Some(MARKER_KEY.into()), Some(self.checksum.clone().into()));
        let marker = ProduceBatch::to(Partition::new(&self.plan.topics.control, 0), vec![marker]);
        services.retried(|| Ok(broker.append(marker.clone())?))?;
        // These come first, since checkpoints with no manifest keep an instance from starting afresh.
        services.retried(|| self.write_checkpoints(&ids))?;
        self.write_records(&ids)?;
        let gone = || Failure::Retry(format!("{} has just been deleted", self.plan.topics.control));
        if services.retried(|| ManifestLog::find(&self.plan, broker)?.ok_or_else(gone)?.propose(&manifest))? != manifest
        {
            return Err(Failure::Fatal(
                "an instance was started during the restore; run `viewstream reset`, and restore again".to_owned(),
            ));
        }
        Ok(())
    }

    /// Also gives the manifest that names them.
    fn create_topics(&self) -> Result<(TopicIds, Manifest)> {
        let broker = self.services.broker;
        let mut ids = TopicIds::new();
        for (name, saved) in self.index.journals.iter().filter(|(name, _)| self.recreated.contains(*name)) {
            let spec = journal_topic(&name.as_str().into(), saved.partitions.len() as u32);
            ids.insert(saved.id.clone(), ensure(broker, &[spec])?.remove(0).id);
        }
        let mut manifest: Manifest = with_new_ids(&self.index.manifest, &ids)?;
        manifest.is_restored = true;
        let names = manifest.topics.keys().chain(manifest.retired.keys());
        let mut specs =
            Vec::from_iter(names.map(|name| state_topic(&self.plan, &name.as_str().into(), manifest.tasks)));
        specs.push(control_topic(&self.plan));
        for (topic, info) in
            manifest.topics.values_mut().chain(manifest.retired.values_mut()).zip(ensure(broker, &specs)?)
        {
            topic.id = info.id;
        }
        manifest.verify_topics(broker)?;
        verify_configs(broker, &specs)?;
        Ok((ids, manifest))
    }

    fn write_checkpoints(&self, ids: &TopicIds) -> Result<()> {
        let broker = self.services.broker;
        for (task, saved) in self.index.checkpoints.iter().enumerate() {
            let mut checkpoint = restored(&saved.clone().unwrap_or_default(), ids)?;
            self.take_in_later_events(&mut checkpoint)?;
            // Past the messages of an earlier try.
            checkpoint.repartition = broker.bounds(&[Partition::new(&self.plan.topics.repartition, task)])?[0].end;
            let record = ProducerRecord::new(Some(Checkpoint::RECORD_KEY.into()), Some(checkpoint.to_bytes()));
            broker.append(ProduceBatch::to(Partition::new(self.plan.topics.checkpoints(), task), vec![record]))?;
        }
        Ok(())
    }

    /// Appends after the backup were acknowledged too, so each journal indexes them before it takes more.
    fn take_in_later_events(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let sources = self.plan.sources.iter_enumerated();
        for (index, source) in sources.filter(|(index, _)| self.plan.journal(*index).is_some()) {
            let progress = checkpoint.sources.get_mut(&self.plan.relations[index].id).filter(|_| source.append);
            for (&partition, position) in progress.into_iter().flat_map(|progress| &mut progress.partitions) {
                let partition = Partition::new(&source.topic.as_str().into(), partition);
                position.initial_end_offset = self.journal_end(&partition)?;
            }
        }
        Ok(())
    }

    fn journal_end(&self, partition: &Partition) -> Result<i64> {
        if !self.recreated.contains(&*partition.topic) {
            return Ok(self.services.broker.bounds(std::slice::from_ref(partition))?[0].end);
        }
        let saved = self.index.journals[&*partition.topic].partitions.get(partition.index as usize);
        Ok(saved.ok_or_else(|| damaged("a journal lacks a partition"))?.end)
    }

    fn write_records(&self, ids: &TopicIds) -> Result<()> {
        let Services { broker, archive, .. } = self.services;
        let transactional_id = format!("{}restore", self.plan.topics.prefix);
        let mut journals = self
            .recreated
            .iter()
            .flat_map(|topic| {
                let name: Arc<str> = topic.as_str().into();
                self.index.journals[topic]
                    .partitions
                    .iter()
                    .enumerate()
                    .map(move |(index, bounds)| (Partition::new(&name, index), bounds))
            })
            .collect::<BTreeMap<_, _>>();
        let mut journal: Option<JournalWriter> = None;
        let mut finish = |writer: JournalWriter| {
            let bounds =
                journals.remove(&writer.partition).ok_or_else(|| damaged("a journal's events are out of order"))?;
            writer.finish(bounds)
        };
        let mut unsent: BTreeMap<Partition, Vec<ProducerRecord>> = BTreeMap::new();
        let mut unsent_bytes = 0;
        let send = |unsent: BTreeMap<_, _>| {
            unsent.into_iter().try_for_each(|(to, records)| broker.append(ProduceBatch::to(to, records)))
        };
        for_each_batch(archive, &self.index.segments, |(partition, records): Batch| {
            if self.recreated.contains(&*partition.topic) {
                journal.take_if(|writer| writer.partition != partition).map(&mut finish).transpose()?;
                let writer = journal
                    .take()
                    .map_or_else(|| JournalWriter::new(partition, &transactional_id, self.services), Ok)?;
                return journal.insert(writer).write(&records);
            }
            if self.index.journals.contains_key(&*partition.topic) {
                return Ok(());
            }
            let is_of_checkpoints = partition.topic == *self.plan.topics.checkpoints();
            let own = unsent.entry(partition).or_default();
            for mut record in records.into_iter().map(|placed| placed.record) {
                if is_of_checkpoints
                    && SuspendedProgress::is_in(record.key.as_deref().unwrap_or_default())
                    && let Some(value) = &mut record.value
                {
                    *value = restored(&Checkpoint::parse(value)?, ids)?.to_bytes();
                }
                unsent_bytes += record.size() + RECORD_OVERHEAD;
                own.push(ProducerRecord { timestamp: None, ..record });
            }
            if unsent_bytes > SENT_BYTES {
                unsent_bytes = 0;
                send(std::mem::take(&mut unsent))?;
            }
            Ok(())
        })?;
        send(unsent)?;
        journal.map(finish).transpose()?;
        // These have no events.
        journals.into_iter().try_for_each(|(partition, bounds)| {
            JournalWriter::new(partition, &transactional_id, self.services)?.finish(bounds)
        })
    }
}

fn restored(saved: &Checkpoint, ids: &TopicIds) -> Result<Checkpoint> {
    let mut checkpoint: Checkpoint = with_new_ids(saved, ids)?;
    checkpoint.forget_own_offsets();
    Ok(checkpoint)
}

/// A topic's id is in many places, in the lineage above all, and nothing else looks like one.
fn with_new_ids<T: serde::Serialize + serde::de::DeserializeOwned>(saved: &T, ids: &TopicIds) -> Result<T> {
    fn replace(value: &mut Value, ids: &TopicIds) {
        match value {
            Value::String(text) if let Some(new) = ids.get(text) => text.clone_from(new),
            Value::Array(values) => values.iter_mut().for_each(|value| replace(value, ids)),
            Value::Object(members) => members.values_mut().for_each(|value| replace(value, ids)),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(saved).map_err(damaged)?;
    replace(&mut value, ids);
    serde_json::from_value(value).map_err(damaged)
}

/// Only what an earlier try with the same backup has left may be there.
fn refuse_state(index: &Index, checksum: &str, plan: &Plan, services: Services) -> Result<()> {
    let broker = services.broker;
    let application = &plan.application;
    let running = broker.group_members()?.len();
    if running > 0 {
        return Err(Failure::Fatal(format!(
            "{application} has state, and running instances ({running}); a restore overwrites nothing"
        )));
    }
    let has_state = |topic: &str| {
        Failure::Fatal(format!(
            "{application} has state in {topic}, and a restore overwrites nothing; `viewstream reset` deletes it"
        ))
    };
    if let Some(log) = ManifestLog::find(plan, broker)? {
        if log.manifest()?.is_some() {
            return Err(has_state(&plan.topics.control));
        }
        let mut is_own_try = false;
        let ends = ends_of(&[Partition::new(&plan.topics.control, 0)], services)?;
        Copier::new(services, Offsets::new()).read_to(&ends, &mut |_, records| {
            is_own_try |= records
                .iter()
                .any(|record| record.key() == Some(MARKER_KEY) && record.value() == Some(checksum.as_bytes()));
            Ok(())
        })?;
        if is_own_try {
            return Ok(());
        }
    }
    if let Some(topic) = checkpoints_in_use(plan, broker)? {
        return Err(has_state(&topic));
    }
    for topic in index.manifest.topics.keys().chain(index.manifest.retired.keys()) {
        if bounds_of(topic, broker)?.is_some_and(|found| found.partitions.iter().any(|bounds| bounds.end > 0)) {
            return Err(has_state(topic));
        }
    }
    Ok(())
}

/// A journal's topic that is still there has the backup's events, and perhaps later ones, so it is left as it is.
fn lost_journals(index: &Index, services: Services) -> Result<BTreeSet<String>> {
    let mut lost = BTreeSet::new();
    for (name, saved) in &index.journals {
        match bounds_of(name, services.broker)? {
            Some(found)
                if found.partitions.len() == saved.partitions.len()
                    && found.partitions.iter().all(|bounds| bounds.end == 0) => {}
            Some(found) if is_same_topic(&found.id, &saved.id) => continue,
            Some(_) => {
                return Err(Failure::Fatal(format!(
                    "{name} is another topic than the journal that was saved, and a restore overwrites nothing. If an earlier \
                     restore was cut short, or nothing in it is needed, delete it"
                )));
            }
            None => {}
        }
        lost.insert(name.clone());
    }
    Ok(lost)
}
