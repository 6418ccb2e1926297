//! A stream with the columns that it had, for the outgoing views that need those.

use super::relations::{Relations, blank};
use crate::plan::{RelationId, RelationRole, SourceChanges};
use crate::sql::graph::flow::Flow;

impl Relations<'_> {
    /// Call after the declared sources, and before any view. No view can name them yet.
    pub fn add_former_streams(&mut self) -> Vec<(RelationId, Flow)> {
        let mut added = Vec::new();
        let (Some(version), Some(outgoing)) = (self.outgoing, &self.lineage.outgoing) else { return added };
        for source in &version.topology.sources {
            let name = source.name.to_lowercase();
            let declared = self.topology.sources.iter().position(|own| own.name.eq_ignore_ascii_case(&name));
            let Some(stream) = declared.map(RelationId).filter(|_| outgoing.former_streams.contains(&name)) else {
                continue;
            };
            let epoch = self.relations[stream].epoch;
            let Some(declared_flow) = self.tables[&epoch].flows.get(&name).cloned() else { continue };
            let former = self.relations.next_key();
            let relation = blank(self.lineage, &self.relations[stream].name, epoch, RelationRole::FormerOf(stream));
            self.lower_source(source, relation, true);
            self.relations[former].source_changes = SourceChanges::default();
            self.graph.former_streams.insert(former, stream);
            let former_flow = self.tables.entry(epoch).or_default().flows.insert(name, declared_flow);
            added.extend(former_flow.map(|flow| (former, flow)));
        }
        added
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
