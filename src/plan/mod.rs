//! The dataflow plan: what `sql` makes and `operator` runs.
//!
//! One acyclic graph serves the whole topology, so a record is decoded once for all views. Every
//! node comes after its inputs, and names their columns by position.

mod appends;
mod clock_digests;
mod dependencies;
mod entry_placement;
mod evolution;
mod explain;
mod expression;
mod ids;
mod index;
mod kept_state;
mod keys;
mod lagging;
mod layout;
mod like_clocks;
mod node;
mod ops;
mod order;
mod rearrangement;
mod sink;
mod stored_order;
mod stores;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use typed_index_collections::{TiSlice, TiVec, ti_vec};

pub use clock_digests::digest;
pub use dependencies::Dependency;
pub use entry_placement::EntryPlacement;
pub use evolution::action::DeployAction;
pub use evolution::lineage::{
    BackfillSource, Build, Definition, FORMER_SUFFIX, JoinOrder, Lineage, PRUNING_SUFFIX, RelationRole, SCAN_SUFFIX,
    TopicStart,
};
pub use evolution::settlement::Settlement;
pub use explain::{explain_mermaid, explain_relation, explain_text};
pub use expression::{Correction, Effect, Expression, conformed, evaluate, failure_reason};
pub use ids::{ColumnId, NodeId, RelationId};
pub use index::{INDEX_INFIX, Index, Indexing};
pub use keys::{Keyed, Placement, SortKey};
pub use lagging::LookupTurn;
pub use layout::{FunctionVersions, Layout};
pub use node::{Node, Op, Prune, Publish, PublishedKey, PublishedKind};
pub use ops::aggregate::{Aggregate, Call, Function, Percentile};
pub use ops::join::{
    First, Grace, Join, LEFT, Method, Omissible, RIGHT, SharedTable, Side, TopN, UnchangedCheck, matching_time,
};
pub use ops::journal::{Event, Journal};
pub use ops::over::{Edge, Frame, FrameCall, FrameFunction, Over, OverMode};
pub use ops::time::{Clock, Delay, Hop, Lateness, Latest, Sessions, Shape, Timing, Windowing};
pub use rearrangement::Rearrangement;
pub use sink::{POSITIONS_TABLE, Sink, TableName};
pub use stored_order::{StoredOrder, StoredOrders};
pub use topics::InternalTopics;

use crate::format::{AvroWriter, ValueWriter};
use crate::row::{Column, find_name, packed};
use crate::state::{Expiry, StoreId};
use crate::topology::{OnError, Source};

#[derive(Debug)]
pub struct Plan {
    pub application: String,
    pub tasks: Option<u32>,
    pub definition: Definition,
    /// Whether it is compiled for `test` or `replay`, with a topic for every stream.
    pub captures_streams: bool,
    pub epoch: u32,
    pub lineage: Lineage,
    /// Those that are declared come first.
    pub sources: TiVec<RelationId, Source>,
    /// The sources, in their order, and then the views, each after those it reads.
    pub relations: TiVec<RelationId, Relation>,
    pub nodes: TiVec<NodeId, Node>,
    pub topics: InternalTopics,
    /// These are worked out when they are first needed.
    pub local_nodes: OnceLock<TiVec<NodeId, bool>>,
    pub like_clocks: OnceLock<like_clocks::LikeClocks>,
    pub lagging: OnceLock<BTreeSet<RelationId>>,
}

/// A source or a view.
#[derive(Debug)]
pub struct Relation {
    pub name: String,
    /// Its name in checkpoints, namespaces and topics.
    pub id: String,
    pub role: RelationRole,
    /// When its state began.
    pub epoch: u32,
    pub revision: u32,
    pub columns: Vec<Column>,
    /// `None` for a stream.
    pub table: Option<Table>,
    /// Whether its readers get no retractions, as from a stream, a table of final windows or a copy of a table's records.
    pub is_append_only: bool,
    /// Empty unless it is a declared table.
    pub indexes: Vec<Index>,
    pub output: Option<OutputTopic>,
    pub sink: Option<Sink>,
    /// As the topology has it. `None` for a source.
    pub sql: Option<String>,
    /// The relations that its SQL names.
    pub reads: Vec<RelationId>,
    pub usage: Usage,
    /// Changes when its own definition could make stored results differ.
    pub fingerprint: String,
    pub on_error: OnError,
    /// Empty for a view.
    pub source_changes: SourceChanges,
    /// Empty for a source.
    pub build: ViewBuild,
}

/// How a source's declaration has changed since its state began.
#[derive(Debug, Default)]
pub struct SourceChanges {
    /// The places of the columns that it has gained, the newest last.
    pub columns: Vec<usize>,
    /// See [`Lineage::is_stricter`].
    pub is_stricter: bool,
}

/// What decides how a view follows its last build.
#[derive(Debug, Default)]
pub struct ViewBuild {
    /// Its fingerprint before the views that it reads were renamed, if any was.
    pub former_fingerprint: Option<String>,
    /// In lower case.
    pub renamed_from: Option<String>,
    /// Whether a revision is to publish a stream's past rows again.
    pub republishes: bool,
    /// In microseconds.
    pub grace: Option<i64>,
    /// Whether it leaves its topic to the outgoing view of its name.
    pub is_muted: bool,
    /// See [`Build::join_orders`].
    pub join_orders: Option<Vec<JoinOrder>>,
    /// Whether only the planner finds its key, so that its state of format 1 has none.
    pub has_planned_key: bool,
}

impl Relation {
    pub fn is_declared(&self) -> bool {
        self.role == RelationRole::Declared
    }

    /// Whether a topology names it. The rest only repeat what such a one has reported.
    pub fn is_named(&self) -> bool {
        matches!(self.role, RelationRole::Declared | RelationRole::Outgoing)
    }
}

/// Columns, by numbers that are unique in the plan.
#[derive(Debug, Default)]
pub struct Usage {
    pub columns: Vec<ColumnId>,
    /// What else its rows carry, such as their log order.
    pub unselected: BTreeSet<ColumnId>,
    /// Those of other relations that its nodes read.
    pub read: BTreeSet<ColumnId>,
}

/// How to read a table's rows out of state.
#[derive(Clone, Debug)]
pub struct Table {
    /// Positions in the relation's columns, in the store's key order; `None` if some are not among them.
    pub key: Option<Vec<usize>>,
    /// Whether two rows can share a key that has a NULL in it, as a full join's unmatched rows can.
    pub may_collide: bool,
    /// Whether they can share any key, as after a full join of two single rows.
    pub may_share_any_key: bool,
    /// The keyed node whose store holds the rows.
    pub stored_by: NodeId,
    /// Which of that node's columns to decode.
    pub decoded: Vec<usize>,
    /// Filters and expressions to run on them. They spare a view over an aggregate a store of its own.
    pub steps: Vec<NodeId>,
    /// The relation's columns, in the result.
    pub columns: Vec<usize>,
}

impl Table {
    /// Whether its key is among its columns, and no two rows share one.
    pub fn has_unique_key(&self) -> bool {
        self.key.is_some() && !self.may_collide && !self.may_share_any_key
    }

    /// Whether several rows, or copies of one, can have this packed key in its store. Under any other, a second row is half of an update.
    pub fn is_shared(&self, key: &[u8]) -> bool {
        self.key.is_none() || self.may_share_any_key || (self.may_collide && key.contains(&packed::NULL))
    }

    pub fn store(&self, plan: &Plan) -> StoreId {
        plan.nodes[self.stored_by].op.keyed().expect("a table's rows are in a keyed store").store
    }

    /// `None` if its rows never expire.
    pub fn expiry(&self, plan: &Plan) -> Option<Expiry> {
        let store = self.store(plan);
        plan.nodes[self.stored_by].expiries.iter().find(|expiry| expiry.store == store).copied()
    }
}

#[derive(Debug)]
pub struct OutputTopic {
    pub name: Arc<str>,
    pub partitions: Option<u32>,
    pub config: BTreeMap<String, String>,
}

impl Plan {
    pub fn find(&self, name: &str) -> Option<RelationId> {
        let place = find_name(self.declared().map(|(_, relation)| relation.name.as_str()), name)?;
        self.declared().nth(place).map(|(index, _)| index)
    }

    pub fn declared(&self) -> impl Iterator<Item = (RelationId, &Relation)> + Clone {
        self.relations.iter_enumerated().filter(|(_, relation)| relation.is_declared())
    }

    /// What reads go to: the outgoing relations, and the declared ones whose names those do not have.
    pub fn served(&self) -> impl Iterator<Item = (RelationId, &Relation)> + Clone {
        self.relations.iter_enumerated().filter(|(_, relation)| match relation.role {
            RelationRole::Declared => !self.lineage.reads_outgoing(&relation.name, 0),
            role => role == RelationRole::Outgoing,
        })
    }

    pub fn served_sources(&self) -> impl Iterator<Item = (RelationId, &Source)> + Clone {
        self.served().filter_map(|(index, _)| Some((index, self.sources.get(index)?)))
    }

    pub fn find_served(&self, name: &str) -> Option<RelationId> {
        let place = find_name(self.served().map(|(_, relation)| relation.name.as_str()), name)?;
        self.served().nth(place).map(|(index, _)| index)
    }

    /// What has a relation's name in a later plan, if each of its rows is at the same task there, with the same columns and key.
    pub fn continuation(&self, relation: RelationId, later: &Self) -> Option<RelationId> {
        let next = later.find_served(&self.relations[relation].name)?;
        let [old, new] = [(self, relation), (later, next)].map(|(plan, index)| {
            let Relation { columns, table, .. } = &plan.relations[index];
            let keyed = table.as_ref().and_then(|table| plan.nodes[table.stored_by].op.keyed());
            let home = keyed.map(|keyed| {
                let journal = keyed.placement.as_ref().map(|placement| plan.build_of_source(placement.source));
                (Vec::from_iter(keyed.key_columns.iter().map(|column| &column.ty)), &keyed.unhashed, journal)
            });
            (columns, table.as_ref().map(|table| &table.key), home)
        });
        (old == new).then_some(next)
    }

    /// What a backfill's copy is a copy of, whether it has today's columns or the former ones.
    pub fn original_of_copy(&self, relation: RelationId) -> Option<RelationId> {
        match self.relations[relation].role {
            RelationRole::CopyOf(original) => Some(original),
            RelationRole::FormerOf(stream) => self.original_of_copy(stream),
            RelationRole::Declared | RelationRole::Outgoing | RelationRole::ScanOf(_) | RelationRole::Pruning => None,
        }
    }

    /// The name and the epoch of a source, or of the one that it is a copy of.
    fn build_of_source(&self, source: RelationId) -> (&str, u32) {
        match self.relations[source].role {
            RelationRole::CopyOf(original) | RelationRole::FormerOf(original) => self.build_of_source(original),
            _ => (&self.relations[source].name, self.relations[source].epoch),
        }
    }

    /// Whether compiling its definition under this lineage would give the same plan.
    pub fn follows(&self, lineage: &Lineage) -> bool {
        let has_its_joins = |relation: &Relation| {
            lineage.builds.get(&relation.id).is_none_or(|build| build.join_orders == relation.build.join_orders)
        };
        lineage.epoch == 0
            && self.relations.iter().all(has_its_joins)
            && self.dropped_columns(&lineage.stored_orders).is_none()
            && self.rearrangement(&lineage.stored_orders).is_none()
    }

    pub fn is_source(&self, relation: RelationId) -> bool {
        relation < self.sources.next_key()
    }

    /// The views that are published, with their topics.
    pub fn outputs(&self) -> impl Iterator<Item = (&Relation, &OutputTopic)> + Clone {
        let publishing = self.relations.iter().filter(|relation| !relation.build.is_muted);
        publishing.filter_map(|relation| Some((relation, relation.output.as_ref()?)))
    }

    /// Those that views publish to, and journals append to.
    pub fn written_topics(&self) -> impl Iterator<Item = String> {
        let of_journals = self.sources.iter().filter(|source| source.append).map(|source| source.topic.clone());
        self.outputs().map(|(_, output)| output.name.to_string()).chain(of_journals)
    }

    /// Those of the views that reads go to.
    pub fn sinks(&self) -> impl Iterator<Item = (RelationId, &Sink)> {
        self.served().filter_map(|(index, relation)| Some((index, relation.sink.as_ref()?)))
    }

    pub fn declared_sources(&self) -> &TiSlice<RelationId, Source> {
        let declared = self.relations[..self.sources.next_key()].partition_point(Relation::is_declared);
        &self.sources[..declared]
    }

    /// The view that publishes to a source's topic, if one does.
    pub fn publisher(&self, topic: &str) -> Option<RelationId> {
        let has_topic = |relation: &Relation| relation.output.as_ref().is_some_and(|output| *output.name == *topic);
        self.relations.position(|relation| !relation.build.is_muted && has_topic(relation))
    }

    /// The sources that a relation depends on through SQL.
    pub fn sources_of(&self, relation: RelationId) -> Vec<RelationId> {
        self.upstream_of(relation).take_while(|&index| self.is_source(index)).collect()
    }

    /// A relation, and all that it depends on, in order.
    pub fn upstream_of(&self, relation: RelationId) -> impl Iterator<Item = RelationId> + use<> {
        let mut needed: TiVec<RelationId, bool> = ti_vec![false; relation.0 + 1];
        needed[relation] = true;
        for index in needed.keys().rev() {
            if needed[index] {
                for &read in &self.relations[index].reads {
                    needed[read] = true;
                }
            }
        }
        needed.keys().filter(move |&index| needed[index])
    }

    pub fn journal(&self, source: RelationId) -> Option<&Journal> {
        let mut own = self.nodes.iter().filter(|node| node.owner == source);
        own.find_map(|node| if let Op::Journal(journal) = &node.op { Some(&**journal) } else { None })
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
    pub fn shows_appends(&self, relation: RelationId) -> bool {
        self.takes_appends() && self.sources_of(relation).into_iter().any(|source| self.sources[source].append)
    }

    /// The nodes that have a watermark, in order.
    pub fn timings(&self) -> impl Iterator<Item = (NodeId, &Timing)> {
        self.nodes.iter_enumerated().filter_map(|(id, node)| Some((id, node.timing.as_ref()?)))
    }

    /// The nodes that follow a source's event time.
    pub fn source_clocks(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter_enumerated().filter(|(_, node)| node.has_source_clock()).map(|(id, _)| id)
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_lookup())
    }

    /// The sources that are not read until the tables of these lookups are loaded: their streams, unless a table needs them.
    pub fn held_sources<'a>(&'a self, loading: impl Iterator<Item = &'a Node>) -> BTreeSet<RelationId> {
        let mut held = BTreeSet::new();
        for lookup in loading {
            let streams = self.sources_feeding([lookup.inputs[LEFT]].into()).into_iter();
            // An older source reaches it through a scan, and has other views to serve.
            held.extend(streams.filter(|&source| self.relations[source].epoch == self.relations[lookup.owner].epoch));
        }
        let tables = self.sources_feeding(self.lookups().map(|lookup| lookup.inputs[RIGHT]).collect());
        // A stream and its former declaration must stay at the same offsets.
        let stream_of = |source: RelationId| match self.relations[source].role {
            RelationRole::FormerOf(stream) => stream,
            _ => source,
        };
        let [held, tables] = [held, tables].map(|sources| BTreeSet::from_iter(sources.into_iter().map(stream_of)));
        let held = &held - &tables;
        // The copy of a journal that takes appends knows its events by the original's index.
        let waits = |&copy: &RelationId| {
            self.sources[copy].append
                && matches!(self.relations[copy].role, RelationRole::CopyOf(of) if held.contains(&of))
        };
        self.sources.keys().filter(|source| held.contains(&stream_of(*source)) || waits(source)).collect()
    }

    /// The sources whose records reach any of these nodes.
    fn sources_feeding(&self, mut nodes: BTreeSet<NodeId>) -> BTreeSet<RelationId> {
        let mut sources = BTreeSet::new();
        while let Some(id) = nodes.pop_last() {
            let node = &self.nodes[id];
            nodes.extend(&node.inputs);
            if matches!(node.op, Op::Source) {
                sources.insert(node.owner);
            }
        }
        sources
    }

    /// The most times that a change, or a watermark, can cross between tasks on its way into a relation.
    pub fn exchanges_to(&self, relation: RelationId) -> usize {
        let mut exchanges: TiVec<NodeId, usize> = TiVec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let before = node.inputs.iter().map(|&input| exchanges[input]).max().unwrap_or(0);
            let gathers_watermarks = node.has_source_clock();
            let is_answered = matches!(&node.op, Op::Journal(journal) if journal.version.is_none());
            let is_exchanged = node.op.keyed().is_some() || gathers_watermarks;
            exchanges.push(before + usize::from(is_exchanged) + usize::from(is_answered));
        }
        let own = self.nodes.iter().zip(exchanges).filter(|(node, _)| node.owner == relation);
        own.map(|(_, exchanges)| exchanges).max().unwrap_or(0)
    }
}
