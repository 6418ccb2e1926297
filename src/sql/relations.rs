//! Sources and views as relations of the plan.

use std::sync::Arc;

use datafusion_sql::sqlparser::tokenizer::Token;

use super::catalog::{Catalog, schema_of};
use super::graph::{Graph, position};
use super::lower::{Lowering, Tables};
use super::lower_source::LoweredSource;
use super::names::{Names, alias_outputs};
use super::output::complete;
use super::parse::Parsed;
use super::{Problem, Streams, fingerprint};
use crate::change::{Column, find_name};
use crate::plan::{InternalTopics, Op, OutputTopic, Plan, Relation};
use crate::topology::{Action, OnError, Source, Topology, View, did_you_mean};

pub struct Relations<'a> {
    topology: &'a Topology,
    streams: Streams,
    graph: Graph,
    relations: Vec<Relation>,
    tables: Tables,
    topics: InternalTopics,
}

impl<'a> Relations<'a> {
    pub fn new(topology: &'a Topology, streams: Streams) -> Self {
        let topics = InternalTopics::new(&topology.application);
        Self { topology, streams, graph: Graph::default(), relations: Vec::new(), tables: Tables::default(), topics }
    }

    /// Gives what is wrong with its `time`.
    pub fn add_source(&mut self, source: &Source) -> Vec<Problem> {
        let (owner, names, name) = (self.relations.len(), Names::default(), source.name.to_lowercase());
        let mut lowering = Lowering::new(&mut self.graph, &self.tables, &names, owner, &source.name);
        let lowered = lowering.source(source).expect("a source has few stores, and its `time` has been checked");
        let (LoweredSource { flow, table, versioned, problems }, kinds) = (lowered, lowering.stores.kinds);
        let (table, history) = table.unzip();
        self.add_changelogs(&source.name, 1, kinds);
        self.tables.histories.extend(history.map(|history| (name.clone(), history)));
        self.tables.versioned.extend(versioned.map(|flow| (name.clone(), flow)));
        self.tables.flows.insert(name, flow);
        self.relations.push(Relation {
            name: source.name.clone(),
            revision: 1,
            columns: source.columns.clone(),
            table,
            output: None,
            reads: Vec::new(),
            fingerprint: fingerprint::of_source(source),
            on_error: source.on_error,
        });
        problems
    }

    fn add_changelogs(&mut self, name: &str, revision: u32, kinds: [bool; 2]) {
        for is_expiring in [false, true].into_iter().filter(|&is_expiring| kinds[usize::from(is_expiring)]) {
            self.topics.add_changelog(self.relations.len(), name, revision, is_expiring);
        }
    }

    /// A relation's columns as SQL sees them: for a source, with the built-in ones that the query mentions.
    fn visible_columns(&self, relation: usize, names: &Names) -> Vec<Column> {
        let name = self.relations[relation].name.to_lowercase();
        let flow = self.tables.versioned.get(&name).unwrap_or(&self.tables.flows[&name]);
        let built_in = names.built_in.get(&name).map_or(&[][..], Vec::as_slice);
        let declared = self.relations[relation].columns.len();
        let visible = flow
            .columns
            .iter()
            .enumerate()
            .filter(|(at, (_, name))| *at < declared || built_in.contains(&name.as_str()));
        visible.map(|(_, (id, name))| Column::new(name, self.graph.columns[*id].ty.clone())).collect()
    }

    /// Gives its warnings.
    pub fn add_view(&mut self, view: &View, parsed: Parsed) -> Result<Vec<Problem>, Vec<Problem>> {
        let steps_before = self.graph.steps.len();
        self.try_add_view(view, parsed).inspect_err(|_| self.graph.steps.truncate(steps_before))
    }

    fn try_add_view(
        &mut self,
        view: &View,
        Parsed { mut query, tables, tokens }: Parsed,
    ) -> Result<Vec<Problem>, Vec<Problem>> {
        let (mut reads, mut names, mut problems) = (Vec::new(), Names::default(), Vec::new());
        for table in tables {
            match find_name(self.relations.iter().map(|relation| relation.name.as_str()), &table.value) {
                Some(relation) if reads.contains(&relation) => {}
                Some(relation) => reads.push(relation),
                None => {
                    let Topology { sources, views, .. } = self.topology;
                    let hint = did_you_mean(
                        &table.value,
                        sources.iter().map(|s| &s.name).chain(views.iter().map(|v| &v.name)),
                    );
                    problems
                        .push(Problem::new(format!("`{}` is not a source or view", table.value), hint).at(table.span));
                }
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        reads.iter().for_each(|&relation| names.declare(&self.relations[relation].columns));
        let is_mentioned = |name: &&str| {
            tokens.iter().any(|token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)))
        };
        for source in reads.iter().filter_map(|&relation| self.topology.sources.get(relation)) {
            let mentioned: Vec<_> = source.built_in_columns().filter(is_mentioned).collect();
            names.built_in.extend((!mentioned.is_empty()).then(|| (source.name.to_lowercase(), mentioned)));
        }
        let schemas = reads.iter().map(|&relation| {
            (
                self.relations[relation].name.to_lowercase(),
                Arc::new(schema_of(&self.visible_columns(relation, &names), &names)),
            )
        });
        let catalog = Catalog(schemas.collect());
        alias_outputs(&mut query);
        names.rewrite(&mut query);
        let logical = catalog.plan_query(query).map_err(|error| Problem::all_of(&error))?;

        let mut lowering =
            Lowering::new(&mut self.graph, &self.tables, &names, self.relations.len(), &view.name).with_settings(view);
        let mut flow = lowering.lower(&logical).map_err(|problem| vec![problem])?;
        let mut steps = self.topology.tests.iter().flat_map(|test| &test.steps);
        let is_checked = steps.any(|(step, _)| matches!(step, Action::Check(check) if check.published.iter().any(|(name, _)| *name == view.name)));
        let captured = (self.streams == Streams::Captured && (flow.is_stream() || is_checked))
            .then(|| format!("{}{}-rows", self.topics.prefix, view.name));
        let topic = view.topic.as_ref().map(|(topic, _)| topic.clone()).or(captured).map(Arc::from);
        let (columns, table) =
            complete(&mut lowering, view, &mut flow, topic.as_ref()).map_err(|problem| vec![problem])?;
        let (warnings, kinds) = (lowering.warnings, lowering.stores.kinds);
        self.add_changelogs(&view.name, view.revision, kinds);
        self.tables.flows.insert(view.name.to_lowercase(), flow);

        let inputs: Vec<&Relation> = reads.iter().map(|&relation| &self.relations[relation]).collect();
        let on_error = if inputs.iter().any(|input| input.on_error == OnError::Fail) {
            OnError::Fail
        } else {
            OnError::DeadLetter
        };
        let output =
            topic.map(|name| OutputTopic { name, partitions: view.partitions, config: view.topic_config.clone() });

        let mut relation = Relation {
            name: view.name.clone(),
            revision: view.revision,
            columns,
            table,
            output,
            reads,
            fingerprint: String::new(),
            on_error,
        };
        relation.fingerprint = fingerprint::of_view(&tokens, view, &relation, &inputs);
        self.relations.push(relation);
        Ok(warnings)
    }

    /// The plan, unless some relation has an expression that cannot run.
    pub fn finish(mut self) -> (Option<Plan>, Vec<(usize, Problem)>) {
        let (nodes, outputs) = match self.graph.finish() {
            Ok(finished) => finished,
            Err(problems) => return (None, problems),
        };
        for relation in &mut self.relations {
            if let Some(table) =
                relation.table.as_mut().filter(|table| matches!(nodes[table.stored_by].op, Op::Aggregate(_)))
            {
                let flow = &self.tables.flows[&relation.name.to_lowercase()];
                table.decoded.clone_from(&nodes[table.stored_by].kept);
                table.columns = flow.ids().into_iter().map(|id| position(&outputs[flow.step], id)).collect();
            }
        }
        let Topology { application, tasks, sources, .. } = self.topology;
        let (application, sources) = (application.clone(), sources.clone());
        (
            Some(Plan { application, tasks: *tasks, sources, relations: self.relations, nodes, topics: self.topics }),
            Vec::new(),
        )
    }
}
