//! Which corrected functions a relation's state, and its topic, were computed with.
//!
//! A store depends on the expressions that decide which rows reach it, and on those that compute the columns which it
//! reads, across relations. So any other column can be corrected freely, as can what a view computes when it is read.

use std::collections::{BTreeMap, BTreeSet};

use datafusion_physical_expr::utils::collect_columns;
use typed_index_collections::{TiVec, ti_vec};

use super::{
    Aggregate, Clock, Correction, Effect, Expression, Join, LEFT, Method, Node, NodeId, Op, OverMode, Plan,
    PublishedKey, RIGHT, RelationId, Side, Timing,
};

/// One correction, as an expression uses it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub function: String,
    pub version: u32,
    pub effect: Effect,
    /// Whether the expression is evaluated again to retract a row, and must then give what it gave before.
    pub is_evaluated_again: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    pub of_state: BTreeSet<Dependency>,
    /// Only a table's topic has any, since a stream's rows are not revised.
    pub of_topic: BTreeSet<Dependency>,
}

/// What a node's output depends on.
#[derive(Default)]
struct Output {
    /// Which rows there are. After a store, this includes all that the store depends on.
    rows: BTreeSet<Dependency>,
    columns: Vec<BTreeSet<Dependency>>,
}

impl Output {
    fn of_columns(&self, columns: impl IntoIterator<Item = usize>) -> BTreeSet<Dependency> {
        columns.into_iter().flat_map(|column| self.columns[column].iter().cloned()).collect()
    }

    fn of_arguments(&self, expression: &Expression) -> BTreeSet<Dependency> {
        self.of_columns(collect_columns(&expression.physical).into_iter().map(|column| column.index()))
    }

    fn of_join_side(&self, side: &Side) -> BTreeSet<Dependency> {
        &self.rows | &self.of_columns(side.key.iter().chain(&side.time).chain(&side.row).copied())
    }

    fn select(&self, columns: &[usize]) -> Vec<BTreeSet<Dependency>> {
        columns.iter().map(|&column| self.columns[column].clone()).collect()
    }
}

impl Plan {
    pub fn dependencies(&self) -> TiVec<RelationId, Dependencies> {
        let mut relations: TiVec<RelationId, Dependencies> = ti_vec![Dependencies::default(); self.relations.len()];
        let mut only_adds: TiVec<NodeId, bool> = TiVec::new();
        let mut outputs: TiVec<NodeId, Output> = TiVec::new();
        // A source's only expression is its `time`, which most of its readers do not use.
        let mut of_event_time: BTreeMap<RelationId, BTreeSet<Dependency>> = BTreeMap::new();
        for node in &self.nodes {
            let inputs_only_add = node.inputs.iter().all(|&input| only_adds[input]);
            let is_evaluated_again = match &node.op {
                Op::Join(join) => tests_pairs_again(join, inputs_only_add),
                _ => !inputs_only_add,
            };
            let is_source = self.is_source(node.owner);
            if is_source {
                let of_time = dependencies_of(corrections_of(&node.op), is_evaluated_again);
                of_event_time.entry(node.owner).or_default().extend(of_time);
            }
            let own = |expression: &Expression| {
                if is_source { BTreeSet::new() } else { dependencies_of(&expression.corrections, is_evaluated_again) }
            };
            let inputs: Vec<&Output> = node.inputs.iter().map(|&input| &outputs[input]).collect();
            let mut output = output_of(&node.op, &inputs, &own);
            for &input in &node.inputs {
                output.rows.extend(outputs[input].rows.iter().cloned());
                let owner = self.nodes[input].owner;
                if let Some(of_time) = of_event_time.get(&owner)
                    && self.may_use_event_time(node, owner)
                {
                    output.rows.extend(of_time.iter().cloned());
                }
            }

            let relation = &mut relations[node.owner];
            relation.of_state.extend(stored_by(&node.op, &inputs, &output));
            if matches!(&node.op, Op::Publish(publish) if publish.is_table()) {
                relation.of_topic.extend(output.rows.iter().cloned());
            }
            output.columns.resize(node.columns.len(), BTreeSet::new());
            output.columns = output.select(&node.kept);
            only_adds.push(only_adds_rows(node, inputs_only_add));
            outputs.push(output);
        }
        relations
    }

    /// A computed event time is one of the columns that a source carries without declaring them.
    fn may_use_event_time(&self, node: &Node, source: RelationId) -> bool {
        if node.owner == source {
            return matches!(node.op, Op::Latest(_));
        }
        let read = &self.relations[node.owner].usage.read;
        !read.is_disjoint(&self.relations[source].usage.unselected)
    }
}

/// Those of an operator's own expressions.
pub fn corrections_of(op: &Op) -> Vec<&Correction> {
    match op {
        Op::Compute(expressions) => expressions.iter().flat_map(|expression| &expression.corrections).collect(),
        Op::Filter(predicate) => predicate.corrections.iter().collect(),
        Op::Join(join) => join.condition.iter().flat_map(|(_, condition)| &condition.corrections).collect(),
        Op::Source
        | Op::TrackEventTime(_)
        | Op::Latest(_)
        | Op::Journal(_)
        | Op::Window(_)
        | Op::Session(..)
        | Op::Delay(_)
        | Op::TopN(_)
        | Op::Over(_)
        | Op::First(_)
        | Op::Unnest(_)
        | Op::Union(_)
        | Op::Aggregate(_)
        | Op::Materialize { .. }
        | Op::Publish(_)
        | Op::Notify(_)
        | Op::Scan(_)
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_) => Vec::new(),
    }
}

fn dependencies_of<'a>(
    corrections: impl IntoIterator<Item = &'a Correction>,
    is_evaluated_again: bool,
) -> BTreeSet<Dependency> {
    let mut dependencies = BTreeSet::new();
    for Correction { function, version, effect } in corrections.into_iter().cloned() {
        // A row that failed is a dead letter. That does harm only if its retraction now gets through.
        if effect != Effect::Failures || is_evaluated_again {
            dependencies.insert(Dependency { function, version, effect, is_evaluated_again });
        }
    }
    dependencies
}

/// Gives the corrections in one of a node's own expressions.
type Own<'a> = &'a dyn Fn(&Expression) -> BTreeSet<Dependency>;

/// Its `rows` lack those of the inputs, and its `columns` lack the last ones if those depend on no more than `rows`.
fn output_of(op: &Op, inputs: &[&Output], own: Own<'_>) -> Output {
    let Some(&input) = inputs.first() else { return Output::default() };
    let passed_on = |rows: BTreeSet<Dependency>| Output { rows, columns: input.columns.clone() };
    let made_from = |read: Vec<usize>| Output { rows: input.of_columns(read), columns: Vec::new() };
    match op {
        Op::Compute(expressions) => {
            let mut output = passed_on(BTreeSet::new());
            for expression in expressions {
                let corrected = own(expression);
                // Any correction may change which rows fail, and those are missing for every reader.
                for dependency in corrected.iter().filter(|dependency| dependency.is_evaluated_again) {
                    output.rows.insert(Dependency { effect: Effect::Failures, ..dependency.clone() });
                }
                output.columns.push(&corrected | &input.of_arguments(expression));
            }
            output
        }
        Op::Filter(predicate) => passed_on(&own(predicate) | &input.of_arguments(predicate)),
        Op::TrackEventTime(time) => passed_on(input.of_columns([*time])),
        Op::Window(windowing) => {
            let prior = windowing.lateness.and_then(|lateness| lateness.prior);
            passed_on(
                input
                    .of_columns(prior.into_iter().chain([windowing.time]).chain(windowing.given.into_iter().flatten())),
            )
        }
        Op::Unnest(columns) | Op::Scan(columns) => passed_on(input.of_columns(columns.iter().copied())),
        Op::Union(places) => output_of_union(places, inputs),
        Op::Join(join) => output_of_join(join, inputs, own),
        Op::First(first) => {
            let times = first.ttl.iter().flat_map(|(_, times)| times);
            let read = first.keyed.key.iter().chain(&first.log_order).chain(times);
            Output { rows: input.of_columns(read.copied()), columns: input.select(&first.row) }
        }
        Op::Aggregate(aggregate) => made_from(read_by_aggregate(aggregate)),
        Op::Session(aggregate, sessions) => made_from([read_by_aggregate(aggregate), vec![sessions.time]].concat()),
        Op::Delay(delay) => {
            made_from(delay.identity.iter().flatten().chain(&delay.row).copied().chain([delay.time]).collect())
        }
        Op::TopN(top) => {
            let order = top.order.iter().map(|key| key.column);
            made_from(top.keyed.key.iter().chain(&top.log_order).chain(&top.row).copied().chain(order).collect())
        }
        Op::Over(over) => made_from(over.clone().columns_mut().map(|column| *column).collect()),
        Op::Materialize { keyed, row } => made_from(keyed.key.iter().chain(row).copied().collect()),
        Op::Index(indexing) => made_from(indexing.entry.clone()),
        Op::Publish(publish) => {
            let key = match &publish.key {
                PublishedKey::Columns(columns, _) => columns.as_slice(),
                PublishedKey::Record(column) => std::slice::from_ref(column),
            };
            made_from(key.iter().chain(&publish.timestamp).chain(&publish.row).copied().collect())
        }
        // These read only a topic's own columns, or give no rows.
        Op::Source | Op::Latest(_) | Op::Journal(_) | Op::Prune(_) | Op::Compare(_) | Op::Notify(_) => {
            Output::default()
        }
    }
}

fn read_by_aggregate(aggregate: &Aggregate) -> Vec<usize> {
    let mut read = aggregate.keyed.key.clone();
    for call in &aggregate.calls {
        read.extend(call.argument);
        read.extend(call.filter);
        read.extend(call.order.iter().map(|key| key.column));
    }
    read.extend(aggregate.hop.as_ref().map(|hop| hop.end));
    read
}

fn output_of_union(places: &[Vec<usize>], inputs: &[&Output]) -> Output {
    let mut output = Output::default();
    for (input, places) in inputs.iter().zip(places) {
        output.columns.resize(places.len(), BTreeSet::new());
        for (column, of_input) in output.columns.iter_mut().zip(input.select(places)) {
            column.extend(of_input);
        }
    }
    output
}

fn output_of_join(join: &Join, inputs: &[&Output], own: Own<'_>) -> Output {
    let mut output = Output::default();
    for (index, side) in join.sides.iter().enumerate() {
        let input = inputs[index];
        if index == LEFT && matches!(join.method, Method::Lookup) {
            output.rows.extend(input.of_columns(side.key.iter().chain(&side.time).copied()));
        } else {
            output.rows.extend(input.of_join_side(side));
        }
        output.columns.extend(input.select(&side.row));
    }
    // Whether they matched.
    output.columns.push(BTreeSet::new());
    if let Some((read, condition)) = &join.condition {
        let of_condition = &own(condition) | &output.of_columns(read.iter().copied());
        output.rows.extend(of_condition);
    }
    output
}

/// What an operator's stores depend on. A row that it does not store may be on its way to another task, in the old type.
fn stored_by(op: &Op, inputs: &[&Output], output: &Output) -> BTreeSet<Dependency> {
    let of_types = |mut dependencies: BTreeSet<Dependency>| {
        dependencies.retain(|dependency| dependency.effect == Effect::Type);
        dependencies
    };
    match op {
        Op::Join(join) if matches!(join.method, Method::Lookup) => {
            let of_events = of_types(inputs[LEFT].of_join_side(&join.sides[LEFT]));
            &inputs[RIGHT].of_join_side(&join.sides[RIGHT]) | &of_events
        }
        Op::First(first) => &output.rows | &of_types(inputs[0].of_columns(first.row.iter().copied())),
        Op::Latest(_)
        | Op::Journal(_)
        | Op::Session(..)
        | Op::Delay(_)
        | Op::Join(_)
        | Op::TopN(_)
        | Op::Over(_)
        | Op::Aggregate(_)
        | Op::Materialize { .. }
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_) => output.rows.clone(),
        Op::Source
        | Op::TrackEventTime(_)
        | Op::Window(_)
        | Op::Compute(_)
        | Op::Filter(_)
        | Op::Unnest(_)
        | Op::Union(_)
        | Op::Publish(_)
        | Op::Notify(_)
        | Op::Scan(_) => BTreeSet::new(),
    }
}

fn tests_pairs_again(join: &Join, inputs_only_add: bool) -> bool {
    match &join.method {
        Method::Symmetric { .. } => !inputs_only_add,
        Method::Lookup => false,
        Method::AsOf { grace, .. } => grace.is_none(),
    }
}

/// Whether a node never retracts a row.
fn only_adds_rows(node: &Node, inputs_only_add: bool) -> bool {
    match &node.op {
        Op::Source => true,
        Op::Over(over) => matches!(over.mode, OverMode::Final { .. }),
        Op::Latest(_) | Op::Aggregate(_) | Op::Session(..) | Op::TopN(_) | Op::Materialize { .. } | Op::Scan(_) => {
            false
        }
        Op::Delay(delay) => {
            let waits_for_window = matches!(node.timing, Some(Timing { clock: Clock::Local(_), .. }));
            delay.is_start && (inputs_only_add || waits_for_window)
        }
        Op::Join(join) => match &join.method {
            Method::Symmetric { grace: Some(_), .. } | Method::Lookup => true,
            Method::Symmetric { grace: None, .. } => {
                inputs_only_add && !join.is_mark && join.sides.iter().all(|side| !side.is_preserved)
            }
            Method::AsOf { grace, .. } => grace.is_some(),
        },
        Op::TrackEventTime(_)
        | Op::Journal(_)
        | Op::Window(_)
        | Op::First(_)
        | Op::Compute(_)
        | Op::Filter(_)
        | Op::Unnest(_)
        | Op::Union(_)
        | Op::Publish(_)
        | Op::Notify(_)
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_) => inputs_only_add,
    }
}
