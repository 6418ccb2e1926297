//! What a task reads a source's topic for, and what it needs for that.

use super::journal_filter::JournalFilter;
use super::tombstones::TombstoneWatch;
use crate::plan::{Journal, Plan, RelationId, RelationRole};
use crate::task::TaskSettings;
use crate::topology::SourceKind;

pub enum InputRole {
    /// A stream as it is or was declared, or a declared journal that is only read.
    Stream,
    /// A declared table. It has a watch if its topic is compacted.
    Table { tombstones: Option<TombstoneWatch> },
    /// A declared journal that takes appends.
    Journal(Box<JournalFilter>),
    /// A stream or a table, read again to backfill the views of a later epoch.
    Copy {
        tombstones: Option<TombstoneWatch>,
        /// Whether it can find fault with a record that the original passed.
        is_stricter: bool,
    },
    /// The same, for a journal that takes appends. Nothing reads such a journal's indexes, so its copy has none.
    JournalCopy {
        /// Its log tells the journal's records from other writers'.
        original: Box<Journal>,
        is_stricter: bool,
    },
    /// The keys on a table's own topic, read to delete those that the table no longer has.
    Pruner,
}

impl InputRole {
    pub fn new(plan: &Plan, index: RelationId, settings: &TaskSettings, now_ms: i64) -> Self {
        let source = &plan.sources[index];
        let relation = &plan.relations[index];
        let is_stricter = relation.source_changes.is_stricter;
        let is_table = source.kind == SourceKind::Table;
        let tombstones = match settings.topics.tombstone_lives.get(source.topic.as_str()) {
            Some(&life_ms) if is_table => Some(TombstoneWatch::new(life_ms, now_ms)),
            _ => None,
        };
        match relation.role {
            RelationRole::Declared | RelationRole::Outgoing if is_table => Self::Table { tombstones },
            RelationRole::Declared | RelationRole::Outgoing => match JournalFilter::new(plan, index) {
                Some(filter) => Self::Journal(Box::new(filter)),
                None => Self::Stream,
            },
            RelationRole::CopyOf(original) => match plan.journal(original) {
                Some(journal) if source.append => {
                    Self::JournalCopy { original: Box::new(journal.clone()), is_stricter }
                }
                _ => Self::Copy { tombstones, is_stricter },
            },
            RelationRole::FormerOf(_) if plan.original_of_copy(index).is_some() => {
                Self::Copy { tombstones, is_stricter }
            }
            RelationRole::FormerOf(_) => Self::Stream,
            RelationRole::ScanOf(_) => unreachable!("a scan reads a store, and not a topic"),
            RelationRole::Pruning => Self::Pruner,
        }
    }

    /// Whether the topology names the source. The other roles read records that have been reported on before.
    pub fn is_declared(&self) -> bool {
        matches!(self, Self::Stream | Self::Table { .. } | Self::Journal(_))
    }

    pub fn is_pruner(&self) -> bool {
        matches!(self, Self::Pruner)
    }

    pub fn is_stricter_copy(&self) -> bool {
        matches!(self, Self::Copy { is_stricter: true, .. } | Self::JournalCopy { is_stricter: true, .. })
    }

    /// Later records are the pruned table's own, or reach a journal's copy as they are appended.
    pub fn stops_at_initial_end(&self) -> bool {
        matches!(self, Self::Pruner | Self::JournalCopy { .. })
    }

    pub fn tombstones(&mut self) -> Option<&mut TombstoneWatch> {
        match self {
            Self::Table { tombstones } | Self::Copy { tombstones, .. } => tombstones.as_mut(),
            Self::Stream | Self::Journal(_) | Self::JournalCopy { .. } | Self::Pruner => None,
        }
    }
}
