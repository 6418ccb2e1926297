//! Keeps state in use when another version of the planner would number its stores or order their columns otherwise, or
//! would leave a column out.
//!
//! The lineage records those choices for each operator. A plan that differs only in them is rearranged to match, so no
//! stored byte changes, and both versions can run side by side. Any other difference may be one of meaning, and is left
//! for the layout's digest to find.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::stores::{NodeStores, describe};
use super::{Node, NodeId, Plan, RelationId, StoredOrder, StoredOrders};
use crate::row::Column;

/// How to make a plan again, so that it has the recorded order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Rearrangement {
    /// For a node whose stores differ from those recorded: the recorded lists, whose columns it must keep.
    kept: BTreeMap<NodeId, Vec<Vec<String>>>,
    /// By a view's id: the number to use in place of each that the planner gives.
    pub stores: BTreeMap<String, BTreeMap<u8, u8>>,
    pub clocks: BTreeMap<NodeId, String>,
    /// For each of a node's lists: the planner's places, in the recorded order.
    pub lists: BTreeMap<NodeId, Vec<Vec<usize>>>,
}

impl Rearrangement {
    /// Whether a node stores this column in one of its lists, though nothing may read it.
    pub fn keeps(&self, node: NodeId, list: usize, column: &Column) -> bool {
        let recorded = self.kept.get(&node).and_then(|lists| lists.get(list));
        recorded.is_some_and(|digests| digests.contains(&short_digest(&describe(column))))
    }

    /// Without the columns of the nodes that still differ when they have those.
    pub fn without_those_of(mut self, differing: &Self) -> Self {
        self.kept.retain(|node, _| !differing.kept.contains_key(node));
        self
    }

    /// With the columns that `earlier` keeps.
    pub fn after(self, earlier: Self) -> Self {
        Self { kept: earlier.kept, ..self }
    }
}

/// Letter case is left out, since a topology can change it and keep its state.
fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text.to_lowercase())[..4])
}

impl Plan {
    pub fn stored_orders(&self) -> StoredOrders {
        let mut orders = StoredOrders::new();
        for (index, view) in self.relations.iter_enumerated().skip(self.sources.len()) {
            let own = Vec::from_iter(self.orders_of(index).map(|(_, order)| order));
            if !own.is_empty() {
                orders.insert(view.id.clone(), own);
            }
        }
        orders
    }

    fn orders_of(&self, view: RelationId) -> impl Iterator<Item = (NodeId, StoredOrder)> {
        let own = self.nodes.iter_enumerated().filter(move |(_, node)| node.owner == view);
        own.filter_map(|(id, node)| Some((id, self.order_of(node)?)))
    }

    fn order_of(&self, node: &Node) -> Option<StoredOrder> {
        let stores = NodeStores::of(self, node);
        let mut specs = stores.specs.iter().filter(|spec| !self.is_index(node.owner, spec.id)).peekable();
        if specs.peek().is_none() && node.timing.is_none() {
            return None;
        }
        let mut shape = String::new();
        for spec in specs.clone() {
            let mut columns = Vec::from_iter(spec.key.iter().chain(&spec.value).map(|column| column.to_lowercase()));
            columns.sort();
            shape += &format!("{} {columns:?}\n", spec.kind);
        }
        let digests = |list: Vec<String>| list.iter().map(|item| short_digest(item)).collect();
        Some(StoredOrder {
            shape: short_digest(&shape),
            stores: specs.map(|spec| spec.id.index()).collect(),
            clock: node.timing.as_ref().map(|timing| timing.name.clone()),
            lists: stores.ordered_lists().into_iter().map(digests).collect(),
        })
    }

    /// The first step, since it changes the nodes' shapes. `None` if each has a shape that is recorded.
    pub fn dropped_columns(&self, recorded: &StoredOrders) -> Option<Rearrangement> {
        let mut kept = BTreeMap::new();
        for (index, view) in self.relations.iter_enumerated() {
            let Some(recorded) = recorded.get(&view.id) else { continue };
            let planned = Vec::from_iter(self.orders_of(index));
            let new = planned.iter().filter(|(_, now)| recorded.iter().all(|then| then.shape != now.shape));
            let gone = recorded.iter().filter(|then| planned.iter().all(|(_, now)| now.shape != then.shape));
            // A wrong pair does not give the recorded shape, and is dropped for that.
            kept.extend(new.zip(gone).map(|((node, _), then)| (*node, then.lists.clone())));
        }
        (!kept.is_empty()).then(|| Rearrangement { kept, ..Rearrangement::default() })
    }

    /// `None` if every view has its recorded order, or cannot be given it.
    pub fn rearrangement(&self, recorded: &StoredOrders) -> Option<Rearrangement> {
        let mut all = Rearrangement::default();
        for (index, view) in self.relations.iter_enumerated() {
            let Some(recorded) = recorded.get(&view.id) else { continue };
            let planned = Vec::from_iter(self.orders_of(index));
            if planned.iter().map(|(_, order)| order).eq(recorded) {
                continue;
            }
            if let Some(mut own) = rearrange(&view.id, &planned, recorded) {
                all.stores.append(&mut own.stores);
                all.clocks.append(&mut own.clocks);
                all.lists.append(&mut own.lists);
            }
        }
        (all != Rearrangement::default()).then_some(all)
    }
}

fn rearrange(view: &str, planned: &[(NodeId, StoredOrder)], recorded: &[StoredOrder]) -> Option<Rearrangement> {
    let planned_shapes = Vec::from_iter(planned.iter().map(|(_, order)| &order.shape));
    let recorded_shapes = Vec::from_iter(recorded.iter().map(|order| &order.shape));
    let mut found = Rearrangement::default();
    for (place, then) in permutation(&planned_shapes, &recorded_shapes)?.into_iter().zip(recorded) {
        let (node, now) = &planned[place];
        if now.clock.is_some() != then.clock.is_some() {
            return None;
        }
        let numbers = now.stores.iter().copied().zip(then.stores.iter().copied());
        found.stores.entry(view.to_owned()).or_default().extend(numbers);
        if let Some(clock) = &then.clock {
            found.clocks.insert(*node, clock.clone());
        }
        let mut lists = Vec::new();
        for (now, then) in now.lists.iter().zip(&then.lists) {
            lists.push(if now == then { Vec::from_iter(0..now.len()) } else { permutation(now, then)? });
        }
        found.lists.insert(*node, lists);
    }
    Some(found)
}

/// The place in `now` of each of `then`. `None` unless they have the same items, of which no two are alike.
fn permutation<T: Ord>(now: &[T], then: &[T]) -> Option<Vec<usize>> {
    let places: Vec<usize> = then.iter().map(|item| now.iter().position(|own| own == item)).collect::<Option<_>>()?;
    let is_one_to_one = BTreeSet::from_iter(&places).len() == now.len() && then.len() == now.len();
    is_one_to_one.then_some(places)
}
