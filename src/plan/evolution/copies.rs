//! Which of a backfill's copies its views can do without, once it has ended.
//!
//! A copy that has had its original's input and time has given all that the original has, so its readers can go on
//! from the original. But the two can have had different histories: a copy lacks deleted records, counts some that
//! were late, and looks up today's rows. A copy stays wherever that would show in the rows still to come.

use std::collections::BTreeSet;

use typed_index_collections::TiVec;

use crate::plan::{Method, NodeId, Op, Plan, Relation, RelationId, RelationRole};

/// Whether its rows follow from each input row alone.
fn ignores_history(op: &Op) -> bool {
    matches!(op, Op::Source | Op::TrackEventTime(_) | Op::Compute(_) | Op::Filter(_) | Op::Unnest(_) | Op::Union(_))
}

impl Plan {
    /// A table that retracts rows is never one, since its readers must take back the very rows that they were given.
    pub(super) fn needless_copies(&self) -> Vec<&Relation> {
        let mut copies = Vec::from_iter(self.relations.iter_enumerated());
        copies.retain(|(_, copy)| matches!(copy.role, RelationRole::CopyOf(_)) && copy.is_append_only);
        if !copies.is_empty() {
            let diverging = self.diverging_relations();
            copies.retain(|&(index, copy)| {
                let mut inputs = self.upstream_of(index).filter(|&input| self.relations[input].epoch == copy.epoch);
                !inputs.any(|input| diverging.contains(&input) || self.is_journal_beside_scan(input))
            });
        }
        copies.into_iter().map(|(_, copy)| copy).collect()
    }

    /// Those whose originals could still give a row that conflicts with one that their copies have given.
    fn diverging_relations(&self) -> BTreeSet<RelationId> {
        let mut has_history: TiVec<NodeId, bool> = TiVec::new();
        let mut diverging = BTreeSet::new();
        for node in &self.nodes {
            let has_input_history = node.inputs.iter().any(|&input| has_history[input]);
            has_history.push(has_input_history || !ignores_history(&node.op));
            let diverges = match &node.op {
                // One more record can extend a session, or match a row that the original will give as unmatched.
                Op::Session(..) => true,
                Op::Join(join) if matches!(join.method, Method::Symmetric { grace: Some(_), .. }) => {
                    join.sides.iter().any(|side| side.is_preserved)
                }
                // The copy can have passed a key that the original has not yet seen.
                Op::First(_) => has_input_history,
                _ => false,
            };
            diverging.extend(diverges.then_some(node.owner));
        }
        diverging
    }

    /// Whether it is a journal's copy, whose epoch also scans a table made from the journal. Keys are placed by the
    /// first column that comes from a journal's key, and that could be another once both came from the original.
    fn is_journal_beside_scan(&self, copy: RelationId) -> bool {
        let original = self.original_of_copy(copy).filter(|&original| self.journal(original).is_some());
        let Some(journal) = original else { return false };
        let mut beside = self.relations.iter().filter(|other| other.epoch == self.relations[copy].epoch);
        beside.any(|other| match other.role {
            RelationRole::ScanOf(table) => self.upstream_of(table).any(|input| input == journal),
            _ => false,
        })
    }
}
