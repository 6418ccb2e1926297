//! A stream with the columns that it had, for the outgoing views that need those.

use super::relations::{Relations, blank};
use crate::plan::{Relation, RelationId, RelationRole, SourceChanges};
use crate::sql::graph::flow::Flow;

impl Relations<'_> {
    /// Call after the declared and the hidden sources, and before any view. No view can name them yet.
    pub fn add_former_streams(&mut self) -> Vec<(RelationId, Flow)> {
        let mut added = Vec::new();
        let (Some(version), Some(outgoing)) = (self.outgoing, &self.lineage.outgoing) else { return added };
        for stream in self.sources.keys() {
            let &Relation { epoch, role, .. } = &self.relations[stream];
            let name = self.relations[stream].name.clone();
            let id = name.to_lowercase();
            // An old view that is still being backfilled reads a copy.
            let is_read = matches!(role, RelationRole::Declared | RelationRole::CopyOf(_)) && epoch < outgoing.since;
            if !is_read || !outgoing.former_streams.contains(&id) {
                continue;
            }
            let mut old_sources = version.topology.sources.iter();
            let Some(source) = old_sources.find(|source| source.name.eq_ignore_ascii_case(&name)) else { continue };
            let Some(declared_flow) = self.tables[&epoch].flows.get(&id).cloned() else { continue };
            let former = self.relations.next_key();
            self.lower_source(source, blank(self.lineage, &name, epoch, RelationRole::FormerOf(stream)), true);
            self.relations[former].source_changes = SourceChanges::default();
            self.graph.former_streams.insert(former, stream);
            let former_flow = self.tables.entry(epoch).or_default().flows.insert(id, declared_flow);
            added.extend(former_flow.map(|flow| (former, flow)));
        }
        added
    }

    /// A relation as the views that are now being added know it.
    pub fn in_use(&self, relation: RelationId) -> RelationId {
        self.former_streams.get(&relation).copied().unwrap_or(relation)
    }

    /// Call after the declared views, and before the outgoing ones.
    pub fn use_former_streams(&mut self, added: Vec<(RelationId, Flow)>) {
        for (former, flow) in added {
            let relation = &self.relations[former];
            let RelationRole::FormerOf(stream) = relation.role else { continue };
            self.tables.entry(relation.epoch).or_default().flows.insert(relation.name.to_lowercase(), flow);
            self.former_streams.insert(stream, former);
        }
    }
}
