//! Sources and views as relations of the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sqlparser::ast::Ident;
use sqlparser::tokenizer::Token;
use typed_index_collections::TiVec;

use super::delays::exchange_delays;
use super::fingerprint;
use super::indexes::{DeclaredIndex, add_indexes, indexes_of_view};
use super::query::{self, Planned};
use super::shared_tables::share_tables;
use super::sinks::sink_of_view;
use crate::plan::{
    Definition, FORMER_SUFFIX, InternalTopics, Lineage, Op, OutputTopic, PRUNING_SUFFIX, Plan, Rearrangement, Relation,
    RelationId, RelationRole, SCAN_SUFFIX, SourceChanges, Usage, ViewBuild,
};
use crate::row::{Column, find_name};
use crate::sql::Problem;
use crate::sql::graph::finish::Finished;
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{Graph, position};
use crate::sql::lower::output::complete;
use crate::sql::lower::source::LoweredSource;
use crate::sql::lower::{Lowering, Query, Tables};
use crate::sql::syntax::forms;

use crate::sql::binder::{self, Catalog};
use crate::sql::syntax::parse::Parsed;
use crate::topology::{Action, OnError, Source, Topology, View, did_you_mean};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    AsDeclared,
    /// A stream with no `topic` gets one, so that `test` and `replay` can see its rows. So does a
    /// table whose publishing a test checks.
    Captured,
}

pub struct Relations<'a> {
    pub topology: &'a Topology,
    pub lineage: &'a Lineage,
    /// What the outgoing relations are compiled from, if there are any.
    pub outgoing: Option<Version<'a>>,
    rearrangement: &'a Rearrangement,
    streams: Streams,
    pub graph: Graph,
    pub sources: TiVec<RelationId, Source>,
    pub relations: TiVec<RelationId, Relation>,
    /// What the SQL of each epoch's views can name.
    pub tables: BTreeMap<u32, Tables>,
    /// By a declared stream: what the views that are lowered from now on read in its place.
    pub former_streams: BTreeMap<RelationId, RelationId>,
    views: Vec<DeclaredView<'a>>,
    indexes: Vec<DeclaredIndex<'a>>,
    topics: InternalTopics,
}

/// A topology, and the lineage that has its builds.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub topology: &'a Topology,
    pub lineage: &'a Lineage,
}

struct DeclaredView<'a> {
    relation: RelationId,
    view: &'a View,
    /// Of its SQL, for its fingerprint.
    words: Vec<String>,
    /// Those that it had before the views that it reads were renamed.
    former_words: Vec<String>,
}

/// A relation with nothing in it yet.
pub fn blank(lineage: &Lineage, name: &str, epoch: u32, role: RelationRole) -> Relation {
    let suffix = match role {
        RelationRole::Declared | RelationRole::Outgoing | RelationRole::CopyOf(_) => "",
        RelationRole::FormerOf(_) => FORMER_SUFFIX,
        RelationRole::ScanOf(_) => SCAN_SUFFIX,
        RelationRole::Pruning => PRUNING_SUFFIX,
    };
    Relation {
        name: name.to_owned(),
        id: lineage.state_id(name, epoch) + suffix,
        role,
        epoch,
        revision: 1,
        columns: Vec::new(),
        table: None,
        is_append_only: false,
        indexes: Vec::new(),
        output: None,
        sink: None,
        sql: None,
        reads: Vec::new(),
        usage: Usage::default(),
        fingerprint: String::new(),
        on_error: OnError::DeadLetter,
        source_changes: SourceChanges::default(),
        build: ViewBuild::default(),
    }
}

fn usage(flow: &Flow) -> Usage {
    let columns = flow.ids();
    let unselected = flow.carried().into_iter().filter(|id| !columns.contains(id)).collect();
    Usage { columns, unselected, ..Usage::default() }
}

impl<'a> Relations<'a> {
    pub fn new(
        Version { topology, lineage }: Version<'a>,
        outgoing: Option<Version<'a>>,
        rearrangement: &'a Rearrangement,
        streams: Streams,
    ) -> Self {
        Self {
            topology,
            lineage,
            outgoing,
            rearrangement,
            streams,
            graph: Graph::default(),
            sources: TiVec::new(),
            relations: TiVec::new(),
            tables: BTreeMap::new(),
            former_streams: BTreeMap::new(),
            views: Vec::new(),
            indexes: Vec::new(),
            topics: InternalTopics::new(&topology.application, &lineage.topic_suffix),
        }
    }

    /// Where the relation of this name that an epoch's views read is declared.
    pub fn version_of(&self, name: &str, epoch: u32) -> Version<'a> {
        let outgoing = self.outgoing.filter(|_| self.lineage.reads_outgoing(name, epoch));
        outgoing.unwrap_or(Version { topology: self.topology, lineage: self.lineage })
    }

    /// `role` is that of a declared or an outgoing one.
    fn named(&self, name: &str, role: RelationRole) -> Relation {
        let lineage = self.outgoing.filter(|_| role == RelationRole::Outgoing).map_or(self.lineage, |it| it.lineage);
        blank(lineage, name, lineage.epoch_of(name), role)
    }

    /// The declared and outgoing relations that an epoch's views can name.
    pub fn readable_in(&self, epoch: u32) -> impl Iterator<Item = RelationId> + Clone {
        let is_readable = move |relation: &Relation| {
            relation.is_named() && relation.is_declared() != self.lineage.reads_outgoing(&relation.name, epoch)
        };
        self.relations.keys().filter(move |&index| is_readable(&self.relations[index]))
    }

    /// Gives what is wrong with its `time`.
    pub fn add_source(&mut self, source: &Source, role: RelationRole) -> Vec<Problem> {
        let relation = self.named(&source.name, role);
        self.declare_indexes(&relation, source.indexes.clone());
        self.lower_source(source, relation, true)
    }

    /// For the relation that is added next.
    fn declare_indexes(&mut self, relation: &Relation, indexes: Vec<Vec<usize>>) {
        let table = self.relations.next_key();
        let lineage = self.version_of(&relation.name, relation.epoch).lineage;
        self.indexes.extend(indexes.into_iter().map(|columns| DeclaredIndex { table, columns, lineage }));
    }

    pub fn lower_source(&mut self, source: &Source, mut relation: Relation, is_stored: bool) -> Vec<Problem> {
        let owner = self.relations.next_key();
        let query = Query::default();
        let name = source.name.to_lowercase();
        let tables = self.tables.entry(relation.epoch).or_default();
        let mut lowering = Lowering::new(&mut self.graph, tables, &query, owner, &relation.id);
        let lowered =
            lowering.source(source, is_stored).expect("a source has few stores, and its `time` has been checked");
        let LoweredSource { flow, table, history, versioned, problems } = lowered;
        let kinds = lowering.stores.kinds;
        relation.usage = flow.as_ref().map(usage).unwrap_or_default();
        relation.is_append_only = flow.as_ref().is_none_or(|flow| flow.append_only);
        if let Some(history) = history {
            tables.histories.insert(name.clone(), history);
        }
        if let Some(versioned) = versioned {
            tables.versioned.insert(name.clone(), versioned);
        }
        if let Some(flow) = flow {
            tables.flows.insert(name, flow);
        }
        self.add_changelogs(owner, &relation.id, kinds);
        self.sources.push(source.clone());
        let lineage = self.version_of(&source.name, relation.epoch).lineage;
        self.relations.push(Relation {
            columns: source.columns.clone(),
            table,
            fingerprint: fingerprint::of_source(source),
            on_error: source.on_error,
            source_changes: SourceChanges {
                columns: lineage.added_columns(&source.name),
                is_stricter: lineage.is_stricter(source),
            },
            ..relation
        });
        problems
    }

    /// `kinds` says whether the relation has lasting stores, and whether it has expiring ones.
    pub fn add_changelogs(&mut self, relation: RelationId, id: &str, kinds: [bool; 2]) {
        let [has_lasting, has_expiring] = kinds;
        if has_lasting {
            self.topics.add_changelog(relation, id, false);
        }
        if has_expiring {
            self.topics.add_changelog(relation, id, true);
        }
    }

    /// A relation as a view of `topology` sees it. A source has the columns that are declared there, and the built-in
    /// ones that the query mentions.
    fn visible_table(&self, relation: RelationId, topology: &Topology, tokens: &[Token]) -> binder::Table {
        let Relation { name, epoch, columns: declared, table, .. } = &self.relations[relation];
        let tables = &self.tables[epoch];
        let flow = tables.versioned.get(&name.to_lowercase()).unwrap_or(&tables.flows[&name.to_lowercase()]);
        let is_mentioned = |name: &str| {
            tokens.iter().any(|token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)))
        };
        let source = topology.sources.iter().find(|source| source.name.eq_ignore_ascii_case(name));
        let built_in = Vec::from_iter(source.into_iter().flat_map(Source::built_in_columns));
        let known =
            BTreeSet::from_iter(source.map_or(declared, |source| &source.columns).iter().map(|column| &column.name));
        let (own, others) = flow.columns.split_at(declared.len());
        let own = own.iter().filter(|(_, name)| known.contains(name));
        let others = others.iter().filter(|(_, name)| built_in.contains(&name.as_str()) && is_mentioned(name));
        let built_in = others.clone().count();
        let columns = own.chain(others).map(|(id, name)| Column::new(name, self.graph.columns[*id].ty.clone()));
        let key = table.as_ref().filter(|table| !table.may_collide).and_then(|table| table.key.as_ref());
        let place_of =
            |&column: &usize| declared[..column].iter().filter(|column| known.contains(&column.name)).count();
        let key = key.into_iter().flatten().map(place_of).collect();
        binder::Table { built_in, columns: columns.collect(), key, is_stream: flow.is_stream() }
    }

    /// The words of a view's SQL, with each renamed view under the name that it had.
    fn former_words(&self, words: &[String], parsed: &Parsed) -> Vec<String> {
        let mut former = words.to_vec();
        for view in &self.topology.views {
            let Some(old) = &view.renamed_from else { continue };
            for &place in parsed.table_places.iter().filter(|&&place| view.name.eq_ignore_ascii_case(&words[place])) {
                former[place] = old.text.to_lowercase();
            }
        }
        former
    }

    /// Gives its warnings.
    pub fn add_view(
        &mut self,
        view: &'a View,
        parsed: Parsed,
        role: RelationRole,
    ) -> Result<Vec<Problem>, Vec<Problem>> {
        let steps_before = self.graph.steps.len();
        let words = fingerprint::words(&parsed.tokens);
        let former_words = self.former_words(&words, &parsed);
        let muted = self.lineage.outgoing.as_ref().filter(|_| role == RelationRole::Declared).map(|it| &it.muted);
        let is_muted = muted.is_some_and(|muted| muted.contains(&view.name.to_lowercase()));
        let mut relation = self.named(&view.name, role);
        relation.build.is_muted = is_muted;
        let lowered = self.lower_view(view, relation, parsed);
        if lowered.is_err() {
            self.graph.steps.truncate(steps_before);
        }
        let warnings = lowered?;
        let index = self.relations.last_key().expect("the view has just been added");
        self.views.push(DeclaredView { relation: index, view, words, former_words });
        self.complete_pruning(index);
        Ok(warnings)
    }

    pub fn lower_view(
        &mut self,
        view: &View,
        relation: Relation,
        Parsed { mut query, tables, tokens, .. }: Parsed,
    ) -> Result<Vec<Problem>, Vec<Problem>> {
        let reads = self.resolve_tables(&tables, relation.epoch)?;
        let version = self.version_of(&view.name, relation.epoch);
        let name_of = |read: RelationId| self.relations[read].name.to_lowercase();
        let catalog = Catalog::from_iter(
            reads.iter().map(|&read| (name_of(read), self.visible_table(read, version.topology, &tokens))),
        );
        let mut warnings = forms::warnings(&query);
        query::prepare(&mut query);
        let build = version.lineage.builds.get(&view.name.to_lowercase());
        let join_orders = build.map_or(Some(Vec::new()), |build| build.join_orders.clone());
        let planned = query::plan(&query, catalog.clone(), view, join_orders).map_err(|problem| vec![problem])?;
        let mut inputs = Vec::new();
        for &read in &reads {
            inputs.extend(self.supply(read, relation.epoch)?);
        }
        let as_written = planned.may_have_other_keys.then(|| query::plan(&query, catalog, view, None).ok()).flatten();
        let written_keys = as_written.and_then(|as_written| self.selected_keys(view, &relation, &as_written));
        let is_checked = self.is_publishing_checked(view);
        let owner = self.relations.next_key();
        let tables = self.tables.entry(relation.epoch).or_default();
        let mut lowering =
            Lowering::new(&mut self.graph, tables, &planned.query, owner, &relation.id).with_settings(view);
        lowering.stores.numbers = self.rearrangement.stores.get(&relation.id).cloned().unwrap_or_default();
        let mut flow = lowering.lower(&planned.plan).map_err(|problem| vec![problem])?;
        let ids = flow.ids();
        flow.keys.splice(..0, written_keys.iter().flatten().map(|key| key.iter().map(|&place| ids[place]).collect()));
        let is_copy = !relation.is_named();
        let is_captured = self.streams == Streams::Captured && (flow.is_stream() || is_checked);
        let topic: Option<Arc<str>> = match &view.topic {
            _ if is_copy => None,
            Some((topic, _)) => Some(topic.as_str().into()),
            None if is_captured => Some(format!("{}{}-rows", self.topics.prefix, view.name).into()),
            None => None,
        };
        let (columns, table) =
            complete(&mut lowering, view, &mut flow, topic.as_ref(), is_copy).map_err(|problem| vec![problem])?;
        let indexes = if is_copy { Vec::new() } else { indexes_of_view(view, &columns, table.as_ref())? };
        let sink = sink_of_view(view, &columns, table.as_ref()).map_err(|problem| vec![problem])?.filter(|_| !is_copy);
        warnings.extend(lowering.warnings);
        let kinds = lowering.stores.kinds;
        let join_orders = planned.query.join_orders.as_ref().map(|_| lowering.join_orders);
        let has_key = table.as_ref().is_some_and(|table| table.key.is_some());
        let usage = usage(&flow);
        let is_append_only = flow.append_only;
        tables.flows.insert(view.name.to_lowercase(), flow);
        self.add_changelogs(owner, &relation.id, kinds);
        self.declare_indexes(&relation, indexes);

        let build = ViewBuild {
            renamed_from: view.renamed_from.as_ref().map(|old| old.text.to_lowercase()),
            republishes: view.republishes,
            grace: view.grace.as_ref().map(|grace| grace.micros),
            is_muted: relation.build.is_muted,
            join_orders,
            has_planned_key: has_key && written_keys.is_some_and(|keys| keys.is_empty()),
            former_fingerprint: None,
        };
        let fails = reads.iter().any(|&read| self.relations[read].on_error == OnError::Fail);
        self.relations.push(Relation {
            revision: view.revision,
            columns,
            table,
            is_append_only,
            output: topic.map(|name| OutputTopic {
                name,
                partitions: view.partitions,
                config: view.topic_config.clone(),
            }),
            sink,
            sql: Some(view.sql.text.clone()),
            reads: inputs,
            usage,
            build,
            on_error: if fails { OnError::Fail } else { OnError::DeadLetter },
            ..relation
        });
        Ok(warnings)
    }

    /// The relations that a query of this epoch names, each once.
    fn resolve_tables(&self, tables: &[Ident], epoch: u32) -> Result<Vec<RelationId>, Vec<Problem>> {
        let declared = Vec::from_iter(self.readable_in(epoch));
        let mut reads = Vec::new();
        let mut problems = Vec::new();
        for table in tables {
            let known = declared.iter().map(|&at| self.relations[at].name.as_str());
            match find_name(known, &table.value).map(|place| self.in_use(declared[place])) {
                Some(relation) if reads.contains(&relation) => {}
                Some(relation) => reads.push(relation),
                None => {
                    let Topology { sources, views, .. } = self.topology;
                    let candidates =
                        sources.iter().map(|source| &source.name).chain(views.iter().map(|view| &view.name));
                    let hint = did_you_mean(&table.value, candidates);
                    let message = format!("`{}` is not a source or view", table.value);
                    problems.push(Problem::new(message, hint).at(table.span));
                }
            }
        }
        if problems.is_empty() { Ok(reads) } else { Err(problems) }
    }

    /// The places of the keys that a plan would give a view. Its topic and its readers rely on those of the plan as
    /// written, so they come first whatever the planner does.
    fn selected_keys(&mut self, view: &View, relation: &Relation, planned: &Planned) -> Option<Vec<Vec<usize>>> {
        let steps_before = self.graph.steps.len();
        let tables = self.tables.entry(relation.epoch).or_default();
        let lowering = Lowering::new(&mut self.graph, tables, &planned.query, self.relations.next_key(), &relation.id);
        let flow = lowering.with_settings(view).lower(&planned.plan);
        self.graph.steps.truncate(steps_before);
        Some(flow.ok()?.selected_keys())
    }

    /// Whether a test checks what a view publishes.
    fn is_publishing_checked(&self, view: &View) -> bool {
        let mut steps = self.topology.tests.iter().flat_map(|test| &test.steps);
        steps.any(|(step, _)| {
            let Action::Check(check) = step else { return false };
            check.published.iter().any(|(name, _)| *name == view.name)
        })
    }

    /// The plan, unless some views have expressions that cannot run. `text` is the topology's.
    pub fn finish(mut self, text: &str) -> Result<Plan, Vec<(&'a View, Problem)>> {
        add_indexes(&self.indexes, &mut self.relations, &mut self.graph, &mut self.topics);
        let view_of = |relation: RelationId| {
            self.views.iter().find(|declared| declared.relation == relation).map(|declared| declared.view)
        };
        let Finished { mut nodes, outputs, mut borrowed } =
            self.graph.finish(self.rearrangement).map_err(|problems| {
                Vec::from_iter(
                    problems.into_iter().filter_map(|(relation, problem)| Some((view_of(relation)?, problem))),
                )
            })?;
        share_tables(&mut nodes, &self.relations);
        if !self.lineage.topic_suffix.is_empty() {
            exchange_delays(&mut nodes);
        }
        for (index, relation) in self.relations.iter_mut_enumerated() {
            relation.usage.read = borrowed.remove(&index).unwrap_or_default();
            if let Some(table) = &mut relation.table
                && matches!(nodes[table.stored_by].op, Op::Aggregate(_) | Op::TopN(_))
            {
                let flow = &self.tables[&relation.epoch].flows[&relation.name.to_lowercase()];
                table.decoded.clone_from(&nodes[table.stored_by].kept);
                table.columns = flow.ids().into_iter().map(|id| position(&outputs[flow.step], id)).collect();
            }
        }
        for DeclaredView { relation: index, view, words, former_words } in self.views {
            let sources = self.relations[index].reads.iter().filter(|&&read| read < self.sources.next_key());
            let sources = Vec::from_iter(sources.map(|&read| &self.relations[read]));
            let of_words = |words| fingerprint::of_view(words, view, &self.relations[index], &sources);
            let former_fingerprint = (former_words != words).then(|| of_words(former_words));
            self.relations[index].fingerprint = of_words(words);
            self.relations[index].build.former_fingerprint = former_fingerprint;
        }
        Ok(Plan {
            application: self.topology.application.clone(),
            tasks: self.topology.tasks,
            definition: Definition {
                text: text.to_owned(),
                variables: self.topology.variables.clone(),
                renames: self.topology.renames.clone(),
            },
            captures_streams: self.streams == Streams::Captured,
            epoch: self.lineage.epoch,
            lineage: self.lineage.clone(),
            sources: self.sources,
            relations: self.relations,
            nodes,
            topics: self.topics,
            local_nodes: std::sync::OnceLock::new(),
            like_clocks: std::sync::OnceLock::new(),
            lagging: std::sync::OnceLock::new(),
        })
    }
}
