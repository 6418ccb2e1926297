//! The dataflow plan: what `sql` makes and `operator` runs.
//!
//! One acyclic graph serves the whole topology, so a record is decoded once for all views. Every
//! node comes after its inputs, and names their columns by position.

mod explain;
mod expression;
mod join;
mod journal;
mod node;
mod time;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use explain::{explain_mermaid, explain_text};
pub use expression::Expression;
pub use join::{First, Grace, Join, LEFT, Method, RIGHT, Side, TopN, matching_time};
pub use journal::{Event, Journal, Placement};
pub use node::{Aggregate, Call, Function, Keyed, Node, Op, Publish, PublishedKey, SortKey};
pub use time::{Clock, Delay, Hop, Lateness, Latest, Sessions, Shape, Timing, Windowing};
pub use topics::{Changelog, InternalTopics};

use crate::change::{Column, find_name};
use crate::format::{AvroWriter, ValueWriter};
use crate::topology::{OnError, Source};

#[derive(Debug)]
pub struct Plan {
    pub application: String,
    pub tasks: Option<u32>,
    pub sources: Vec<Source>,
    /// The sources, in their order, and then the views, each after those it reads.
    pub relations: Vec<Relation>,
    pub nodes: Vec<Node>,
    pub topics: InternalTopics,
}

/// A source or a view.
#[derive(Debug)]
pub struct Relation {
    pub name: String,
    pub revision: u32,
    pub columns: Vec<Column>,
    /// `None` for a stream.
    pub table: Option<Table>,
    pub output: Option<OutputTopic>,
    /// The relations that its SQL names.
    pub reads: Vec<usize>,
    /// Changes when, and only when, stored results could differ.
    pub fingerprint: String,
    pub on_error: OnError,
}

/// How to read a table's rows out of state.
#[derive(Debug)]
pub struct Table {
    /// Positions in the relation's columns, in the store's key order; `None` if some are not among them.
    pub key: Option<Vec<usize>>,
    /// Whether two rows can share a key that has a NULL in it, as a full join's unmatched rows can.
    pub may_collide: bool,
    /// The keyed node whose store holds the rows.
    pub stored_by: usize,
    /// Which of that node's columns to decode.
    pub decoded: Vec<usize>,
    /// Filters and expressions to run on them. They spare a view over an aggregate a store of its own.
    pub steps: Vec<usize>,
    /// The relation's columns, in the result.
    pub columns: Vec<usize>,
}

#[derive(Debug)]
pub struct OutputTopic {
    pub name: Arc<str>,
    pub partitions: Option<u32>,
    pub config: BTreeMap<String, String>,
}

impl Plan {
    pub fn find(&self, name: &str) -> Option<usize> {
        find_name(self.relations.iter().map(|relation| relation.name.as_str()), name)
    }

    /// The view that publishes to a source's topic, if one does.
    pub fn publisher(&self, topic: &str) -> Option<usize> {
        self.relations.iter().position(|relation| relation.output.as_ref().is_some_and(|output| *output.name == *topic))
    }

    /// The sources that a relation depends on through SQL.
    pub fn sources_of(&self, relation: usize) -> Vec<usize> {
        let mut needed = vec![false; self.relations.len()];
        needed[relation] = true;
        for index in (0..=relation).rev() {
            if needed[index] {
                self.relations[index].reads.iter().for_each(|&read| needed[read] = true);
            }
        }
        (0..self.sources.len()).filter(|&source| needed[source]).collect()
    }

    pub fn journal(&self, source: usize) -> Option<&Journal> {
        let mut own = self.nodes.iter().filter(|node| node.owner == source);
        own.find_map(|node| if let Op::Journal(journal) = &node.op { Some(&**journal) } else { None })
    }

    /// Whether a table's records go anywhere but to its store: to a join `AS OF` an event time.
    pub fn reads_history(&self, source: usize) -> bool {
        let latest = self.nodes.iter().find(|node| node.owner == source && matches!(node.op, Op::Latest(_)));
        latest.is_some_and(|latest| {
            self.nodes.iter().any(|node| node.owner != source && node.inputs.contains(&latest.inputs[0]))
        })
    }

    /// Each Avro schema that views write, with its subject in the registry.
    pub fn written_schemas(&self) -> Vec<(String, &AvroWriter)> {
        let mut schemas = Vec::new();
        for node in &self.nodes {
            let Op::Publish(Publish { topic, key, writer, .. }) = &node.op else { continue };
            if let PublishedKey::Columns(_, key) = key {
                schemas.extend(key.avro.iter().map(|avro| (format!("{topic}-key"), avro)));
            }
            if let ValueWriter::Avro(avro) = writer {
                schemas.push((format!("{topic}-value"), avro));
            }
        }
        schemas
    }

    pub fn takes_appends(&self) -> bool {
        self.sources.iter().any(|source| source.append)
    }

    /// Whether a client may expect to read its own appends in a relation.
    pub fn shows_appends(&self, relation: usize) -> bool {
        self.takes_appends() && self.sources_of(relation).into_iter().any(|source| self.sources[source].append)
    }

    /// The nodes that keep time, in order.
    pub fn timings(&self) -> impl Iterator<Item = (usize, &Timing)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.timing.as_ref()?)))
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| matches!(&node.op, Op::Join(join) if matches!(join.method, Method::Lookup)))
    }

    /// The topics that are not read until the lookups' tables are loaded: their streams, unless a table needs them.
    pub fn held_topics(&self) -> BTreeSet<&str> {
        let behind = |side: usize| {
            let mut feeds = vec![false; self.nodes.len()];
            self.lookups().for_each(|lookup| feeds[lookup.inputs[side]] = true);
            let mut topics = BTreeSet::new();
            for (id, node) in self.nodes.iter().enumerate().rev() {
                if feeds[id] {
                    node.inputs.iter().for_each(|&input| feeds[input] = true);
                    topics.extend(node.inputs.is_empty().then(|| self.sources[node.owner].topic.as_str()));
                }
            }
            topics
        };
        &behind(LEFT) - &behind(RIGHT)
    }

    /// The most times that a change, or the time, can cross between tasks on its way into a relation.
    pub fn hops_to(&self, relation: usize) -> usize {
        let mut hops = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let before = node.inputs.iter().map(|&input| hops[input]).max().unwrap_or(0);
            let gathers_time = matches!(node.timing, Some(Timing { clock: Clock::Source, .. }));
            let is_answered = matches!(&node.op, Op::Journal(journal) if journal.version.is_none());
            hops.push(before + usize::from(node.op.keyed().is_some() || gathers_time) + usize::from(is_answered));
        }
        let own = self.nodes.iter().zip(hops).filter(|(node, _)| node.owner == relation);
        own.map(|(_, hops)| hops).max().unwrap_or(0)
    }
}
