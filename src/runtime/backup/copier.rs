//! Reads partitions up to given offsets, each from where it left off.

use std::collections::BTreeMap;

use super::services::{PATIENCE, Result, Services};
use crate::broker::{BrokerError, Partition, Reader, Record};
use crate::task::Failure;

pub type Offsets = BTreeMap<Partition, i64>;
pub type Visit<'a> = dyn FnMut(&Partition, &[&dyn Record]) -> Result<()> + 'a;

pub struct Copier<'a> {
    services: Services<'a>,
    /// `None` after a failure.
    reader: Option<Box<dyn Reader>>,
    pub positions: Offsets,
    /// Whether a partition has been trimmed past its position.
    pub has_skipped: bool,
}

/// Their high watermarks.
pub fn ends_of(partitions: &[Partition], services: Services) -> Result<Offsets> {
    let bounds = services.broker.bounds(partitions)?;
    Ok(partitions.iter().cloned().zip(bounds.into_iter().map(|bounds| bounds.end)).collect())
}

impl<'a> Copier<'a> {
    pub fn new(services: Services<'a>, positions: Offsets) -> Self {
        Self { services, reader: None, positions, has_skipped: false }
    }

    pub fn read_to(&mut self, ends: &Offsets, visit: &mut Visit) -> Result<()> {
        let mut moved_at = self.services.clock.uptime();
        loop {
            let before = self.positions.clone();
            let Err(failure) = self.try_reading_to(ends, visit) else { return Ok(()) };
            if self.positions != before {
                moved_at = self.services.clock.uptime();
            }
            if !matches!(failure, Failure::Retry(_)) || self.services.clock.uptime() > moved_at + PATIENCE {
                return Err(failure);
            }
            (self.services.pause)();
        }
    }

    /// Those that are short of their ends, with where to go on.
    fn unread(&mut self, ends: &Offsets) -> Result<Offsets> {
        let partitions = Vec::from_iter(ends.keys().cloned());
        let mut unread = Offsets::new();
        for ((partition, &end), bounds) in ends.iter().zip(self.services.broker.bounds(&partitions)?) {
            let position = self.positions.entry(partition.clone()).or_insert(bounds.start);
            self.has_skipped |= *position < bounds.start.min(end);
            *position = bounds.start.max(*position);
            if *position < end {
                unread.insert(partition.clone(), *position);
            }
        }
        Ok(unread)
    }

    fn try_reading_to(&mut self, ends: &Offsets, visit: &mut Visit) -> Result<()> {
        let Services { broker, clock, pause, .. } = self.services;
        let mut unread = self.unread(ends)?;
        let mut reader = self.reader.take().map_or_else(|| broker.reader(), Ok)?;
        reader.assign(&Vec::from_iter(unread.clone()))?;
        let mut moved_at = clock.uptime();
        while let Some((waiting, _)) = unread.first_key_value() {
            if clock.uptime() > moved_at + PATIENCE {
                return Err(Failure::Retry(format!("{waiting} could not be read")));
            }
            let batches = reader.poll().map_err(|error| match error {
                BrokerError::UnreadableBatch { .. } => Failure::Fatal(error.to_string()),
                other => other.into(),
            })?;
            if batches.is_empty() {
                pause();
            }
            let mut finished = Vec::new();
            for batch in batches {
                let end = ends[batch.partition];
                visit(
                    batch.partition,
                    &batch.records[..batch.records.partition_point(|record| record.offset() < end)],
                )?;
                self.positions.insert(batch.partition.clone(), batch.next.min(end));
                if batch.next >= end && unread.remove(batch.partition).is_some() {
                    finished.push(batch.partition.clone());
                }
                moved_at = clock.uptime();
            }
            reader.unassign(&finished)?;
        }
        self.reader = Some(reader);
        Ok(())
    }
}
