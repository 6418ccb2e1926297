//! A worker's reading of its tasks' input.
//!
//! Several sources can share a partition. The *lead* reader serves those that have come furthest. The *trail* serves
//! any that are behind it, such as the copy that a new view backfills from, until they have caught up.

use std::collections::BTreeMap;

use super::Instance;
use super::commit::Tasks;
use super::outage::Outage;
use crate::broker::{Partition, Reader};
use crate::task::{Failure, Task};

type Offsets = BTreeMap<Partition, i64>;

#[derive(Default)]
pub struct Intake {
    lead: Lane,
    trail: Lane,
    outage: Outage,
    /// Whether the lanes are known to be where the tasks want them.
    is_steered: bool,
}

#[derive(Default)]
struct Lane {
    reader: Option<Box<dyn Reader>>,
    /// Where it is in each of its partitions.
    offsets: Offsets,
}

impl Lane {
    /// A partition that it has stays where it is, unless that is past the wanted offset.
    fn steer(&mut self, instance: &Instance, mut wanted: Offsets, may_go_back: bool) -> Result<(), Failure> {
        let is_wrong =
            |partition: &Partition, at: &mut i64| wanted.get(partition).is_none_or(|to| may_go_back && to < at);
        let dropped = Vec::from_iter(self.offsets.extract_if(.., is_wrong).map(|(partition, _)| partition));
        if wanted.is_empty() {
            self.reader = None;
            return Ok(());
        }
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(instance.broker.reader()?),
        };
        wanted.retain(|partition, _| !self.offsets.contains_key(partition));
        if !dropped.is_empty() {
            reader.unassign(&dropped)?;
        }
        if !wanted.is_empty() {
            reader.assign(&Vec::from_iter(wanted.clone()))?;
            self.offsets.extend(wanted);
        }
        Ok(())
    }

    /// Gives the tasks what has arrived, up to the offsets in `ends`. Says whether anything had.
    fn read(
        &mut self,
        instance: &Instance,
        tasks: &mut Tasks,
        outage: &mut Outage,
        ends: &Offsets,
    ) -> Result<bool, Failure> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let (runs, event_limit) = (reader.poll()?, instance.clock.moment().event_limit);
        for run in &runs {
            let index = instance.task_of(run.partition.index);
            if let Some((task, at)) = tasks.get_mut(&index).zip(self.offsets.get_mut(run.partition))
                && outage.admits(instance, task, run)?
            {
                // Asked after the poll, so that a follower gets whatever is produced once it has subscribed.
                let slot = &instance.slots[index as usize];
                task.keep_rows_of(&slot.followers.lock().relations());
                let stretch = *at..ends.get(run.partition).copied().unwrap_or(i64::MAX);
                task.process(run, stretch, event_limit).map_err(|failure| slot.blame(failure))?;
                *at = run.next.max(*at);
            }
        }
        Ok(!runs.is_empty())
    }
}

impl Intake {
    /// Call when tasks have started, or committed.
    pub fn reconsider(&mut self) {
        self.is_steered = false;
    }

    /// Says whether anything was read.
    pub fn step(&mut self, instance: &Instance, tasks: &mut Tasks) -> Result<bool, Failure> {
        if self.outage.has_changed(instance) | !std::mem::replace(&mut self.is_steered, true) {
            let wanted = tasks.values().flat_map(Task::wanted);
            let wanted = Vec::from_iter(wanted.filter(|(partition, _)| !self.outage.stalls(partition)));
            let furthest = wanted.iter().map(|(partition, [_, greatest])| (partition.clone(), *greatest));
            self.lead.steer(instance, furthest.collect(), false)?;
            let behind = wanted.into_iter().map(|(partition, [least, _])| (partition, least));
            let behind = behind.filter(|(partition, least)| *least < self.lead.offsets[partition]);
            self.trail.steer(instance, behind.collect(), true)?;
        }
        let has_led = self.lead.read(instance, tasks, &mut self.outage, &Offsets::new())?;
        Ok(has_led | self.trail.read(instance, tasks, &mut self.outage, &self.lead.offsets)?)
    }
}
