//! Sources and views as relations of the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion_common::DFSchema;
use datafusion_expr::ExprSchemable;

use super::catalog::{Catalog, schema_of};
use super::graph::{ColumnId, Draft, Graph, position};
use super::lower::{Flow, Lowering};
use super::names::{Names, alias_outputs};
use super::output::{complete, stored_as_is};
use super::parse::{self, Parsed};
use super::{Problem, Streams, fingerprint};
use crate::change::{Column, Type, find_name};
use crate::format::{record_columns, slot};
use crate::plan::{InternalTopics, Keyed, Op, OutputTopic, Plan, Relation};
use crate::state::Namespace;
use crate::topology::{Action, META_COLUMNS, OnError, Scalar, Source, SourceKind, Topology, View, did_you_mean};

pub struct Relations<'a> {
    topology: &'a Topology,
    streams: Streams,
    graph: Graph,
    relations: Vec<Relation>,
    /// By name in lower case.
    flows: BTreeMap<String, Flow>,
    topics: InternalTopics,
}

impl<'a> Relations<'a> {
    pub fn new(topology: &'a Topology, streams: Streams) -> Self {
        let topics = InternalTopics::new(&topology.application);
        let mut this =
            Self { topology, streams, graph: Graph::default(), relations: Vec::new(), flows: BTreeMap::new(), topics };
        topology.sources.iter().for_each(|source| this.add_source(source));
        this
    }

    fn add_source(&mut self, source: &Source) {
        let owner = self.relations.len();
        let ids: Vec<ColumnId> = record_columns(source).into_iter().map(|column| self.graph.column(column)).collect();
        let (declared, slots) = ids.split_at(source.columns.len());
        let named =
            ids[..declared.len() + META_COLUMNS.len()].iter().map(|&id| (id, self.graph.columns[id].name.clone()));
        let mut flow =
            Flow { columns: named.collect(), order: slot::LOG_ORDER.map(|slot| slots[slot]).into(), ..Flow::default() };
        flow.step = self.graph.add(Draft::Op(Op::Source), Vec::new(), ids.clone(), owner);
        let mut table = None;
        if source.kind == SourceKind::Table {
            let key: Vec<ColumnId> = source.key.iter().map(|&column| declared[column]).collect();
            let key_columns = source.key.iter().map(|&column| source.columns[column].clone()).collect();
            let keyed = Keyed { store: Namespace::of(&source.name, 1).store(0), key: key.clone(), key_columns };
            let stored =
                [&flow.order[..], &[slot::TIMESTAMP, slot::KEY, slot::HEADERS].map(|slot| slots[slot]), declared]
                    .concat();
            let latest = Op::Latest { keyed, stored: stored.clone(), deleted: slots[slot::DELETED] };
            let decoded = (stored.len() - declared.len()..stored.len()).collect();
            flow.step = self.graph.add(Draft::Op(latest), vec![flow.step], stored, owner);
            flow.key = Some(key);
            table = Some(stored_as_is(flow.step, Some(source.key.clone()), decoded));
            self.topics.add_changelog(owner, &source.name, 1);
        } else {
            flow.append_only = true;
            flow.record = Some((slots[slot::KEY], slots[slot::TIMESTAMP]));
        }
        self.flows.insert(source.name.to_lowercase(), flow);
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
    }

    /// A relation's columns as SQL sees them: for a source, with the built-in ones.
    fn visible_columns(&self, relation: usize) -> Vec<Column> {
        let flow = &self.flows[&self.relations[relation].name.to_lowercase()];
        flow.columns.iter().map(|(id, name)| Column::new(name, self.graph.columns[*id].ty.clone())).collect()
    }

    pub fn check_event_time(&self, source: usize, time: &Scalar) -> Result<(), Vec<Problem>> {
        let (columns, mut names) = (self.visible_columns(source), Names::default());
        let mut expr = parse::expression(&time.text)?;
        names.declare(&columns);
        names.rewrite(&mut expr, &|_| false);
        let ty = DFSchema::try_from(schema_of(&columns, &names))
            .and_then(|schema| Catalog::default().plan_expression(expr, &schema)?.get_type(&schema))
            .map_err(|error| Problem::all_of(&error))?;
        if Type::holding(&ty) == Some(Type::Timestamp) {
            return Ok(());
        }
        let hint = "declare the column as `timestamp`, which also reads numbers, in `timestamp_unit`";
        Err(vec![Problem::new("the event time must be a timestamp", hint)])
    }

    pub fn add_view(&mut self, view: &View, parsed: Parsed) -> Result<(), Vec<Problem>> {
        let steps_before = self.graph.steps.len();
        self.try_add_view(view, parsed).inspect_err(|_| self.graph.steps.truncate(steps_before))
    }

    fn try_add_view(&mut self, view: &View, Parsed { mut query, tables, tokens }: Parsed) -> Result<(), Vec<Problem>> {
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
        let schemas = reads.iter().map(|&relation| {
            (self.relations[relation].name.to_lowercase(), Arc::new(schema_of(&self.visible_columns(relation), &names)))
        });
        let catalog = Catalog(schemas.collect());
        alias_outputs(&mut query);
        names.rewrite(&mut query, &|name| {
            self.topology.sources.iter().any(|source| source.name.eq_ignore_ascii_case(name))
        });
        let logical = catalog.plan_query(query).map_err(|error| Problem::all_of(&error))?;

        let (owner, namespace) = (self.relations.len(), Namespace::of(&view.name, view.revision));
        let mut lowering = Lowering {
            graph: &mut self.graph,
            tables: &self.flows,
            names: &names,
            owner,
            namespace,
            stores: 0,
            outer: None,
        };
        let flow = lowering.lower(&logical).map_err(|problem| vec![problem])?;
        let mut steps = self.topology.tests.iter().flat_map(|test| &test.steps);
        let is_checked = steps.any(|(step, _)| matches!(step, Action::Check(check) if check.published.iter().any(|(name, _)| *name == view.name)));
        let captured = (self.streams == Streams::Captured && (flow.append_only || is_checked))
            .then(|| format!("{}{}-rows", self.topics.prefix, view.name));
        let topic = view.topic.as_ref().map(|(topic, _)| topic.clone()).or(captured).map(Arc::from);
        let (columns, table) = complete(&mut lowering, view, &flow, topic.as_ref()).map_err(|problem| vec![problem])?;
        if lowering.stores > 0 {
            self.topics.add_changelog(owner, &view.name, view.revision);
        }
        // Every expression is evaluated even if nothing reads it: a row for which one fails is not in the view.
        self.graph.steps[flow.step].pinned.extend(flow.ids());
        self.flows.insert(view.name.to_lowercase(), flow);

        let inputs: Vec<&Relation> = reads.iter().map(|&relation| &self.relations[relation]).collect();
        let on_error = if inputs.iter().any(|input| input.on_error == OnError::Fail) {
            OnError::Fail
        } else {
            OnError::DeadLetter
        };
        let output =
            topic.map(|name| OutputTopic { name, partitions: view.partitions, config: view.topic_config.clone() });
        // A table's topic is a copy of the table, so where and how it is keyed is part of its meaning.
        let published_as =
            view.topic.as_ref().filter(|_| table.is_some()).map(|(topic, _)| {
                format!("{topic} {}", view.key_format.as_ref().map_or("", |(format, _)| format.name()))
            });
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
        relation.fingerprint = fingerprint::of_view(&tokens, &relation, &inputs, published_as);
        self.relations.push(relation);
        Ok(())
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
                let flow = &self.flows[&relation.name.to_lowercase()];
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
