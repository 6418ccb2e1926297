//! Warnings about a source that reads without error, and is probably still not what was meant. Each is given once.

use std::sync::Once;

use parking_lot::Mutex;
use typed_index_collections::TiSlice;

use crate::format::Sample;
use crate::plan::{Relation, RelationId};
use crate::task::{Checkpoint, CommitStats};
use crate::topology::{Source, TimestampUnit};

/// The log's target for them, which `replay` shows too.
pub const SOURCE_WARNINGS: &str = "advice";

pub struct SourceWarnings {
    source: Source,
    id: String,
    unit_warning: Once,
    sample: Mutex<Sample>,
}

impl SourceWarnings {
    pub fn new((source, relation): (&Source, &Relation)) -> Self {
        Self { source: source.clone(), id: relation.id.clone(), unit_warning: Once::new(), sample: Mutex::default() }
    }

    pub fn consider(all: &TiSlice<RelationId, Self>, checkpoint: &Checkpoint, stats: &CommitStats) {
        for (source_warnings, stats) in all.iter().zip(&stats.relations) {
            source_warnings.check_time_unit(checkpoint);
            if stats.sample.records > 0 {
                source_warnings.check_columns(&stats.sample);
            }
        }
    }

    /// Seconds land in early 1970 when they are read as milliseconds.
    fn check_time_unit(&self, checkpoint: &Checkpoint) {
        const SECONDS_AS_MILLIS: std::ops::Range<i64> = 500_000_000_000..5_000_000_000_000;
        let greatest = checkpoint.positions_of(&self.id).filter_map(|(_, position)| position.event_time).max();
        if self.source.timestamp_unit == TimestampUnit::Millis
            && greatest.is_some_and(|at| SECONDS_AS_MILLIS.contains(&at))
        {
            self.unit_warning.call_once(|| {
                tracing::warn!(
                    "the event times of `{}` are in early 1970; if they count seconds, set `timestamp_unit: seconds`",
                    self.source.name
                );
            });
        }
    }

    fn check_columns(&self, more: &Sample) {
        let mut sample = self.sample.lock();
        let was_small = sample.records < Sample::LARGE;
        sample.add(more.records, more.has_seen.iter().copied());
        if was_small && sample.records >= Sample::LARGE {
            for (column, _) in self.source.columns.iter().zip(&sample.has_seen).filter(|(_, is_seen)| !**is_seen) {
                tracing::warn!(
                    target: SOURCE_WARNINGS,
                    "none of {} records of `{}` has a field `{}`, so that column is NULL; check its spelling",
                    sample.records, self.source.name, column.name
                );
            }
        }
    }
}
