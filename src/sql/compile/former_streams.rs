//! A stream with the columns that it had, for the outgoing views that need those.

use std::collections::BTreeMap;

use super::relations::{Relations, blank};
use crate::plan::{RelationId, RelationRole, SourceChanges};
use crate::sql::graph::flow::Flow;

#[derive(Default)]
pub struct FormerStreams {
    /// Until the outgoing views are lowered, so that no other view reads one.
    waiting: Vec<(RelationId, Flow)>,
    /// From then on, by the declared stream.
    in_use: BTreeMap<RelationId, RelationId>,
}

impl FormerStreams {
    /// What the view that is being lowered reads when it names this relation.
    pub fn read_for(&self, relation: RelationId) -> RelationId {
        self.in_use.get(&relation).copied().unwrap_or(relation)
    }
}

impl Relations<'_> {
    /// Call after the declared sources, and before any view.
    pub fn add_former_streams(&mut self) {
        let (Some(version), Some(outgoing)) = (self.outgoing, &self.lineage.outgoing) else { return };
        for source in &version.topology.sources {
            let name = source.name.to_lowercase();
            let declared = self.topology.sources.iter().position(|own| own.name.eq_ignore_ascii_case(&name));
            let Some(stream) = declared.map(RelationId).filter(|_| outgoing.former_streams.contains(&name)) else {
                continue;
            };
            let epoch = self.relations[stream].epoch;
            let Some(declared_flow) = self.tables[&epoch].flows.get(&name).cloned() else { continue };
            let former = self.relations.next_key();
            self.lower_source(source, blank(self.lineage, &name, epoch, RelationRole::FormerOf(stream)), true);
            self.relations[former].source_changes = SourceChanges::default();
            let former_flow = self.tables.entry(epoch).or_default().flows.insert(name, declared_flow);
            self.former_streams.waiting.extend(former_flow.map(|flow| (former, flow)));
        }
    }

    /// Call after the declared views, and before the outgoing ones.
    pub fn use_former_streams(&mut self) {
        for (former, flow) in std::mem::take(&mut self.former_streams.waiting) {
            let relation = &self.relations[former];
            let RelationRole::FormerOf(stream) = relation.role else { continue };
            self.tables.entry(relation.epoch).or_default().flows.insert(relation.name.clone(), flow);
            self.former_streams.in_use.insert(stream, former);
        }
    }
}
