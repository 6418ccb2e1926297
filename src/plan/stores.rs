//! What each store holds, and at which task.
//!
//! The manifest records a digest of a relation's specs, and `tests/engine/store_specs.txt` has those of every test
//! query. So a change to the planner cannot give stored bytes another meaning unnoticed.

use std::collections::BTreeSet;
use std::fmt;

use datafusion_physical_expr::utils::collect_columns;

use super::{
    Aggregate, Call, Edge, Frame, FrameCall, FrameFunction, Function, Indexing, Join, Journal, Keyed, LEFT, Method,
    Node, NodeId, Op, Over, OverMode, Plan, RIGHT, RelationId, SortKey,
};
use crate::row::Column;
use crate::state::{Expiry, StoreId, TimeField};

pub struct StoreSpec {
    pub id: StoreId,
    /// Which of its operator's stores it is. `docs/formats.md` has the bytes of each.
    pub kind: &'static str,
    pub key: Vec<String>,
    pub value: Vec<String>,
    pub placement: StorePlacement,
    pub expiry: Option<Expiry>,
    /// The columns that are tested on the way to it. A planner that moves a condition past a store gives that other rows.
    pub filtered_by: BTreeSet<String>,
}

/// Which task has an entry.
#[derive(Clone)]
pub enum StorePlacement {
    /// By the hash of these columns.
    ByKey(Vec<String>),
    /// The task that reads the entity's partition of this journal.
    WithJournal(String),
    BySourcePartition,
    /// Every task while the table is small, and otherwise as given.
    Broadcast(Box<StorePlacement>),
    /// The task that made it.
    Local,
}

impl Plan {
    pub fn store_specs(&self, relation: RelationId) -> Vec<StoreSpec> {
        let own = self.nodes.iter().filter(|node| node.owner == relation);
        own.flat_map(|node| NodeStores::of(self, node).specs).collect()
    }

    /// Indexes come and go while their relation's own state stays.
    pub(super) fn is_index(&self, relation: RelationId, store: StoreId) -> bool {
        self.relations[relation].indexes.iter().any(|index| index.store == store)
    }
}

pub(super) struct NodeStores<'a> {
    plan: &'a Plan,
    node: &'a Node,
    pub specs: Vec<StoreSpec>,
}

impl<'a> NodeStores<'a> {
    pub fn of(plan: &'a Plan, node: &'a Node) -> Self {
        let mut stores = Self { plan, node, specs: Vec::new() };
        stores.add_all();
        stores
    }

    /// The columns and calls that it stores in whatever order the planner has met them.
    pub fn ordered_lists(&self) -> Vec<Vec<String>> {
        match &self.node.op {
            Op::Aggregate(aggregate) | Op::Session(aggregate, _) => vec![self.calls(aggregate)],
            Op::Join(join) => vec![self.side_row(join, LEFT), self.side_row(join, RIGHT)],
            Op::Delay(delay) => vec![self.columns(&delay.row)],
            Op::TopN(top) => vec![self.columns(&top.row)],
            Op::Over(over) => vec![self.columns(&over.row), self.frame_calls(over)],
            // Its rows are stored nowhere, but can be on their way to another task.
            Op::First(first) => vec![self.columns(&first.row)],
            Op::Source
            | Op::TrackEventTime(_)
            | Op::Latest(_)
            | Op::Journal(_)
            | Op::Window(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Union(_)
            | Op::Materialize { .. }
            | Op::Publish(_)
            | Op::Notify(_)
            | Op::Scan(_)
            | Op::Prune(_)
            | Op::Compare(_)
            | Op::Index(_) => Vec::new(),
        }
    }

    fn calls(&self, aggregate: &Aggregate) -> Vec<String> {
        aggregate.calls.iter().map(|call| self.call(call)).collect()
    }

    fn frame_calls(&self, over: &Over) -> Vec<String> {
        over.calls.iter().map(|call| format!("{} over {}", self.frame_call(call), self.frame(&call.frame))).collect()
    }

    fn side_row(&self, join: &Join, side: usize) -> Vec<String> {
        join.sides[side].row.iter().map(|&column| self.column(side, column)).collect()
    }

    fn add_all(&mut self) {
        match &self.node.op {
            Op::Latest(latest) => {
                self.add_keyed("table source", &latest.keyed, self.columns(&latest.stored));
                if let Some((_, timers)) = latest.ttl {
                    self.add_beside("timers", timers, &latest.keyed, Vec::new());
                }
            }
            Op::Journal(journal) => self.add_journal(journal),
            Op::Aggregate(aggregate) => {
                self.add_aggregate("groups", aggregate);
                if let Some(hop) = &aggregate.hop {
                    self.add_backlog(hop.backlog);
                }
            }
            Op::Session(aggregate, sessions) => {
                self.add_aggregate("sessions", aggregate);
                self.add_beside("session points", sessions.points, &aggregate.keyed, Vec::new());
                if let Some((_, timers)) = sessions.closing {
                    self.add_beside("timers", timers, &aggregate.keyed, Vec::new());
                }
            }
            Op::Delay(delay) => {
                let key = self.columns(delay.identity.as_ref().unwrap_or(&delay.row));
                let placement = delay.keyed.as_ref().map_or(StorePlacement::Local, |keyed| self.placement(keyed));
                let filtered_by = self.filtered_by(self.node.inputs[0]);
                self.add("delayed rows", delay.timers, key, self.columns(&delay.row), placement).filtered_by =
                    filtered_by;
            }
            Op::Join(join) => self.add_join(join),
            Op::TopN(top) => {
                let kind = if top.keeps_one() { "top 1" } else { "top n" };
                let value = [self.order(&top.order), self.columns(&top.log_order), self.columns(&top.row)];
                self.add_keyed(kind, &top.keyed, value.concat());
                self.add_backlog(top.backlog);
            }
            Op::Over(over) => self.add_over(over),
            Op::First(first) => self.add_keyed("seen keys", &first.keyed, Vec::new()),
            Op::Materialize { keyed, row } => self.add_keyed("rows", keyed, self.columns(row)),
            Op::Prune(prune) => self.add_keyed("published keys", &prune.keyed, Vec::new()),
            Op::Compare(compare) => self.add_keyed("published rows", &compare.keyed, Vec::new()),
            Op::Index(indexing) => self.add_index(indexing),
            // What a scan or a publisher has left to do is beside the checkpoint, and holds no columns.
            Op::Scan(_) | Op::Publish(_) => {}
            Op::Source
            | Op::TrackEventTime(_)
            | Op::Window(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Union(_)
            | Op::Notify(_) => {}
        }
    }

    fn add_journal(&mut self, journal: &Journal) {
        let event = self.columns(&journal.row[..journal.event_width]);
        self.add_keyed("events", &journal.keyed, event.clone());
        self.add_beside("last versions", journal.heads, &journal.keyed, Vec::new());
        self.add_beside("event ids", journal.ids, &journal.keyed, Vec::new());
        self.add("event log", journal.log, Vec::new(), event, StorePlacement::BySourcePartition);
    }

    fn add_aggregate(&mut self, kind: &'static str, aggregate: &Aggregate) {
        let input = if aggregate.append_only { "over inserts" } else { "over inserts and deletes" };
        let mut calls = self.calls(aggregate);
        calls.push(input.to_owned());
        self.add_keyed(kind, &aggregate.keyed, calls);
        self.add_beside("elements", aggregate.elements, &aggregate.keyed, Vec::new());
    }

    fn add_over(&mut self, over: &Over) {
        let value =
            [self.order(&over.order), self.columns(&over.log_order), self.columns(&over.row), self.frame_calls(over)];
        self.add_keyed("ordered rows", &over.keyed, value.concat());
        match over.mode {
            OverMode::Revised { stale, backlog } => {
                self.add_beside("stale rows", stale, &over.keyed, Vec::new());
                self.add_backlog(backlog);
            }
            OverMode::Final { timers, .. } => {
                self.add_beside("timers", timers, &over.keyed, Vec::new());
            }
        }
    }

    fn frame_call(&self, FrameCall { function, call, .. }: &FrameCall) -> String {
        match function {
            FrameFunction::Aggregate => self.call(call),
            FrameFunction::RowNumber => "row_number".to_owned(),
            FrameFunction::Rank => "rank".to_owned(),
            FrameFunction::DenseRank => "dense_rank".to_owned(),
            FrameFunction::Nth(place) => format!("value {place} of {}", self.call(call)),
        }
    }

    fn frame(&self, frame: &Frame<usize>) -> String {
        let edges = [&frame.start, &frame.end].map(|edge| match edge {
            Edge::Unbounded => "unbounded".to_owned(),
            Edge::Rows(distance) => format!("row {distance}"),
            Edge::Groups(distance) => format!("group {distance}"),
            Edge::Value { value, .. } => self.column(0, *value),
        });
        edges.join(" to ")
    }

    fn add_join(&mut self, join: &Join) {
        let by_key = self.placement(&join.keyed);
        let (kinds, right_placement, grace) = match &join.method {
            Method::Symmetric { grace, .. } => (["left rows", "right rows"], by_key.clone(), *grace),
            Method::Lookup => (["table size", "lookup table"], StorePlacement::Broadcast(by_key.clone().into()), None),
            Method::AsOf { history, grace, .. } => {
                self.add_beside("replaced versions", *history, &join.keyed, Vec::new());
                (["events", "versions"], by_key.clone(), *grace)
            }
        };
        for (index, placement) in [(LEFT, by_key), (RIGHT, right_placement)] {
            let side = &join.sides[index];
            let key = side.key.iter().chain(&side.time).map(|&column| self.column(index, column)).collect();
            let row = self.side_row(join, index);
            let kind =
                if index == RIGHT && join.shared.is_some() { "nothing, for a shared table" } else { kinds[index] };
            let filtered_by = self.filtered_by(self.node.inputs[index]);
            self.add(kind, side.store, key, row, placement).filtered_by = filtered_by;
        }
        if let Some(grace) = grace {
            self.add_beside("timers", grace.timers, &join.keyed, Vec::new());
        }
        self.add_backlog(join.backlog);
    }

    /// It is placed, and expires, as its table's rows are.
    fn add_index(&mut self, indexing: &Indexing) {
        let Some(table) = &self.plan.relations[self.node.owner].table else { return };
        let stored_by = &self.plan.nodes[table.stored_by];
        let Some(keyed) = stored_by.op.keyed() else { return };
        let id = indexing.index.store;
        let key = self.columns(&indexing.entry);
        let placement = self.placement(keyed);
        let expiry = stored_by.expiries.iter().find(|expiry| expiry.store == id).copied();
        self.add("index", id, key, Vec::new(), placement).expiry = expiry;
    }

    fn add_backlog(&mut self, id: StoreId) {
        self.add("backlog", id, Vec::new(), Vec::new(), StorePlacement::Local);
    }

    /// For an operator's main store.
    fn add_keyed(&mut self, kind: &'static str, keyed: &Keyed, value: Vec<String>) {
        let filtered_by = self.filtered_by(self.node.inputs[0]);
        self.add_beside(kind, keyed.store, keyed, value).filtered_by = filtered_by;
    }

    /// For a store whose entries belong to the keys of `keyed`.
    fn add_beside(&mut self, kind: &'static str, id: StoreId, keyed: &Keyed, value: Vec<String>) -> &mut StoreSpec {
        let key = keyed.key_columns.iter().map(describe).collect();
        self.add(kind, id, key, value, self.placement(keyed))
    }

    fn add(
        &mut self,
        kind: &'static str,
        id: StoreId,
        key: Vec<String>,
        value: Vec<String>,
        placement: StorePlacement,
    ) -> &mut StoreSpec {
        let expiry = self.node.expiries.iter().find(|expiry| expiry.store == id).copied();
        self.specs.push_mut(StoreSpec { id, kind, key, value, placement, expiry, filtered_by: BTreeSet::new() })
    }

    /// Goes back from an input as far as its relation's earlier stores, which answer for what comes before them.
    fn filtered_by(&self, input: NodeId) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let mut visited = BTreeSet::new();
        let mut unvisited = vec![input];
        while let Some(id) = unvisited.pop() {
            let node = &self.plan.nodes[id];
            if node.owner != self.node.owner || node.op.keyed().is_some() || !visited.insert(id) {
                continue;
            }
            if let Op::Filter(condition) = &node.op {
                let tested = collect_columns(&condition.physical).into_iter();
                names.extend(tested.map(|column| stable_name(&node.columns[column.index()]).to_lowercase()));
            }
            unvisited.extend(&node.inputs);
        }
        names
    }

    fn placement(&self, keyed: &Keyed) -> StorePlacement {
        if let Some(placement) = &keyed.placement {
            return StorePlacement::WithJournal(self.plan.sources[placement.source].name.clone());
        }
        let hashed = keyed.key_columns.iter().enumerate().filter(|(place, _)| !keyed.unhashed.contains(place));
        StorePlacement::ByKey(hashed.map(|(_, column)| stable_name(column).to_owned()).collect())
    }

    fn call(&self, call: &Call) -> String {
        let distinct = if call.distinct { "distinct " } else { "" };
        let argument = call.argument.map_or("*".to_owned(), |column| self.column(0, column));
        let mut text = format!("{}({distinct}{argument})", function_name(call.function));
        if !call.order.is_empty() {
            text += &format!(" order by ({})", self.order(&call.order).join(", "));
        }
        if let Some(filter) = call.filter {
            text += &format!(" filter ({})", self.column(0, filter));
        }
        text
    }

    fn order(&self, keys: &[SortKey]) -> Vec<String> {
        let describe_key = |key: &SortKey| {
            let direction = if key.descending { " desc" } else { "" };
            let nulls = if key.nulls_first { " nulls first" } else { "" };
            format!("{}{direction}{nulls}", self.column(0, key.column))
        };
        keys.iter().map(describe_key).collect()
    }

    /// Of the first input.
    fn columns(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.column(0, column)).collect()
    }

    fn column(&self, input: usize, column: usize) -> String {
        let input = &self.plan.nodes[self.node.inputs[input]];
        describe(&input.columns[input.kept[column]])
    }
}

/// DataFusion names a computed column, and may word that otherwise in its next version.
fn stable_name(column: &Column) -> &str {
    let is_plain = column.name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { &column.name } else { "_" }
}

pub(super) fn describe(column: &Column) -> String {
    format!("{} {}", stable_name(column), column.ty)
}

fn function_name(function: Function) -> &'static str {
    match function {
        Function::Count => "count",
        Function::Sum => "sum",
        Function::Avg => "avg",
        Function::Min => "min",
        Function::Max => "max",
        Function::Variance { .. } => "variance",
        Function::Stddev { .. } => "stddev",
        Function::BoolAnd => "bool_and",
        Function::BoolOr => "bool_or",
        Function::ArrayAgg => "array_agg",
        Function::First => "first_value",
        Function::Last => "last_value",
        Function::Covariance { .. } => "covariance",
        Function::Percentile(_) => "percentile",
        Function::Mode { .. } => "mode",
    }
}

/// The digest is of this text, so it is part of the stored format.
impl fmt::Display for StoreSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: ({})", self.id.index(), self.kind, self.key.join(", "))?;
        if !self.value.is_empty() {
            write!(f, " -> ({})", self.value.join(", "))?;
        }
        if !self.filtered_by.is_empty() {
            write!(f, "; filtered by ({})", Vec::from_iter(self.filtered_by.iter().map(String::as_str)).join(", "))?;
        }
        write!(f, "; {}", self.placement)?;
        match self.expiry {
            Some(Expiry { place: TimeField::Key(at), after, .. }) => write!(f, "; expires {after} us after key {at}"),
            Some(Expiry { place: TimeField::Value, after, .. }) => write!(f, "; expires {after} us after its value"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for StorePlacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ByKey(columns) => write!(f, "by key ({})", columns.join(", ")),
            Self::WithJournal(journal) => write!(f, "with journal {journal}"),
            Self::BySourcePartition => write!(f, "by source partition"),
            Self::Broadcast(otherwise) => write!(f, "broadcast, or {otherwise}"),
            Self::Local => write!(f, "local"),
        }
    }
}
