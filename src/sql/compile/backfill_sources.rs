//! The relations that only a changed topology has: what supplies a later epoch's views, and what prunes their topics.

use super::relations::{Relations, blank};
use crate::plan::{BackfillSource, Clock, Keyed, Op, Prune, PublishedKey, Relation, RelationId, RelationRole};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::graph::Draft;
use crate::sql::graph::flow::Flow;
use crate::sql::lower::{Lowering, Query};

use crate::sql::syntax::parse;
use crate::state::Namespace;
use crate::topology::Source;

impl Relations<'_> {
    /// Call after the declared and the outgoing sources, since sources come before views.
    pub fn add_hidden_sources(&mut self) {
        for (&epoch, supplies) in &self.lineage.supplies {
            for index in Vec::from_iter(self.readable_in(epoch)) {
                let source = self.sources[index].clone();
                if let Some(&supply) = supplies.get(&source.name.to_lowercase())
                    && matches!(supply, BackfillSource::Records | BackfillSource::ScanAndRecords | BackfillSource::Copy)
                {
                    let copy = blank(self.lineage, &source.name, epoch, RelationRole::CopyOf(index));
                    self.lower_source(&source, copy, supply == BackfillSource::Copy);
                }
            }
        }
        let outgoing = self.lineage.outgoing.iter().flat_map(|outgoing| &outgoing.builds);
        for (name, build) in self.lineage.builds.iter().chain(outgoing).filter(|(_, build)| build.prunes) {
            let views = &self.version_of(name, build.epoch).topology.views;
            if let Some(view) = views.iter().find(|view| view.name.eq_ignore_ascii_case(name)) {
                let epoch = build.compared_in.unwrap_or(build.epoch);
                self.sources.push(Source::of_keys(&view.name, &view.span));
                self.relations.push(blank(self.lineage, &view.name, epoch, RelationRole::Pruning));
            }
        }
    }

    /// Makes a declared relation readable in an epoch. Gives the relations that stand for it there.
    pub fn supply(&mut self, index: RelationId, epoch: u32) -> Result<Vec<RelationId>, Vec<Problem>> {
        let name = self.relations[index].name.clone();
        let topology = self.version_of(&name, epoch).topology;
        let supplies = self.lineage.supplies.get(&epoch);
        let Some(supply) = supplies.and_then(|supplies| supplies.get(&name.to_lowercase())) else {
            return Ok(vec![index]);
        };
        if *supply == BackfillSource::Original {
            let name = name.to_lowercase();
            let originals = &self.tables[&self.relations[index].epoch];
            let (flow, versioned) = (originals.flows[&name].clone(), originals.versioned.get(&name).cloned());
            let tables = self.tables.entry(epoch).or_default();
            tables.versioned.extend(versioned.map(|versioned| (name.clone(), versioned)));
            tables.flows.insert(name, flow);
            return Ok(vec![index]);
        }
        if *supply == BackfillSource::ScanAndOriginal {
            let name = name.to_lowercase();
            let history = self.tables[&self.relations[index].epoch].histories[&name].clone();
            self.tables.entry(epoch).or_default().histories.insert(name, history);
        }
        let is_readable = self.tables.get(&epoch).is_some_and(|tables| tables.flows.contains_key(&name.to_lowercase()));
        if !is_readable {
            if *supply == BackfillSource::Copy
                && let Some(view) = topology.views.iter().find(|view| view.name == name)
            {
                let copy = blank(self.lineage, &name, epoch, RelationRole::CopyOf(index));
                self.lower_view(view, copy, parse::query(&view.sql, &topology.renames)?)?;
            } else {
                self.add_scan(index, epoch)?;
            }
        }
        let stands_for = |relation: &Relation| {
            relation.epoch == epoch
                && matches!(relation.role, RelationRole::CopyOf(of) | RelationRole::ScanOf(of) if self.in_use(of) == index)
        };
        Ok(self.relations.keys().filter(|&at| stands_for(&self.relations[at])).map(|at| self.in_use(at)).collect())
    }

    /// It reads the table after its store, so that a row's changes pass it at the task that has the row.
    fn add_scan(&mut self, index: RelationId, epoch: u32) -> Result<(), Vec<Problem>> {
        let original = &self.relations[index];
        let query = Query::default();
        let not_stored = || vec![Problem::new(format!("`{}` is no longer a table", original.name), "reset it")];
        let table = original.table.as_ref().ok_or_else(not_stored)?;
        let name = original.name.to_lowercase();
        let flow = self.tables[&original.epoch].flows[&name].clone();
        let (_, key) = self.graph.steps[table.stored_by].store_and_key().ok_or_else(not_stored)?;
        let scan =
            Relation { reads: vec![index], ..blank(self.lineage, &original.name, epoch, RelationRole::ScanOf(index)) };
        let input = *table.steps.last().unwrap_or(&table.stored_by);
        let clock = Clock::Local(vec![table.stored_by]);
        let tables = self.tables.entry(epoch).or_default();
        let mut lowering = Lowering::new(&mut self.graph, tables, &query, self.relations.next_key(), &scan.id);
        let step = lowering.add_timed(Draft::Op(Op::Scan(key)), vec![input], Vec::new(), clock, 0);
        tables.flows.insert(name, Flow { step, clock: step, ..flow });
        self.relations.push(scan);
        Ok(())
    }

    /// Once a view has been lowered, it is known how the keys on its topic are written.
    pub fn complete_pruning(&mut self, table: RelationId) {
        let view = &self.relations[table];
        let is_own = |other: &Relation| {
            let is_of_outgoing = self.lineage.reads_outgoing(&other.name, other.epoch);
            other.role == RelationRole::Pruning && other.name == view.name && is_of_outgoing != view.is_declared()
        };
        let Some(owner) = self.relations.position(is_own) else { return };
        let Some(stored) = &view.table else { return };
        let builds = &self.version_of(&view.name, view.epoch).lineage.builds;
        let compares = builds.get(&view.name.to_lowercase()).is_some_and(|build| build.compared_in.is_some());
        let Draft::Op(store) = &self.graph.steps[stored.stored_by].draft else { return };
        let Some(keyed) = store.keyed() else { return };
        let Some(Draft::Op(Op::Publish(publish))) = self.graph.steps.last().map(|step| &step.draft) else { return };
        let PublishedKey::Columns(_, key) = &publish.key else { return };
        let source = &mut self.sources[owner];
        let id = self.relations[owner].id.clone();
        source.topic = publish.topic.to_string();
        source.key_format = key.format;
        source.columns.clone_from(&key.columns);
        source.key = (0..key.columns.len()).collect();
        source.required = vec![false; key.columns.len()];

        let [prune, compare] = [0, 1]
            .map(|store| Prune { keyed: Keyed { store: Namespace::of(&id).store(store), ..keyed.clone() }, table });
        let columns =
            [("record_key", Type::Bytes), ("key", Type::Bytes), ("is_deleted", Type::Boolean), ("digest", Type::Bytes)];
        let ids = columns.map(|(name, ty)| self.graph.column(Column::new(name, ty))).to_vec();
        let records = self.graph.add(Draft::Op(Op::Source), Vec::new(), ids.clone(), owner);
        self.graph.steps[records].pinned = ids;
        self.graph.add(Draft::Op(Op::Prune(prune)), vec![records], Vec::new(), owner);
        if compares {
            self.graph.add(Draft::Op(Op::Compare(compare)), vec![records], Vec::new(), owner);
        }
        self.add_changelogs(owner, &id, [true, false]);
    }
}
