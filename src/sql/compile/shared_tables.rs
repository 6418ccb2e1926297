//! Lets joins read a table source's own store, so that the table is stored once however many joins it is in.
//! Also finds the sides that are such a table's rows with their key, and so have no copies.

use typed_index_collections::TiSlice;

use crate::plan::{Join, Keyed, LEFT, Method, Node, NodeId, Op, RIGHT, Relation, RelationId, SharedTable, Side};

/// A view of format 1 keeps its copies.
pub fn share_tables(nodes: &mut TiSlice<NodeId, Node>, relations: &TiSlice<RelationId, Relation>) {
    for id in (0..nodes.len()).map(NodeId) {
        let node = &nodes[id];
        let Op::Join(join) = &node.op else { continue };
        let shared =
            shared_table(join, node.inputs[RIGHT], nodes).filter(|_| relations[node.owner].build.join_orders.is_some());
        let are_unique = [LEFT, RIGHT].map(|side| has_table_key(&join.sides[side], node.inputs[side], nodes));
        if let Op::Join(join) = &mut nodes[id].op {
            join.shared = shared;
            for (side, is_unique) in join.sides.iter_mut().zip(are_unique) {
                side.is_unique = is_unique;
            }
        }
    }
}

fn has_table_key(side: &Side, input: NodeId, nodes: &TiSlice<NodeId, Node>) -> bool {
    let Some(table) = traced(input, &[&side.key[..], &side.row].concat(), nodes) else { return false };
    let Op::Latest(latest) = &nodes[table.node].op else { return false };
    let is_stored = |column: &usize| table.places.iter().any(|&place| latest.stored[place] == *column);
    side.time.is_none() && latest.keyed.key.iter().all(is_stored)
}

fn shared_table(join: &Join, right: NodeId, nodes: &TiSlice<NodeId, Node>) -> Option<SharedTable> {
    let side = &join.sides[RIGHT];
    // A preserved side stores each row's matches.
    if !matches!(join.method, Method::Symmetric { bounds: None, .. }) || side.is_preserved || join.null_safe > 0 {
        return None;
    }
    let mut table = traced(right, &[&side.key[..], &side.row].concat(), nodes)?;
    let Op::Latest(latest) = &nodes[table.node].op else { return None };
    let key = table.places.drain(..side.key.len()).map(|place| latest.stored[place]);
    (key.eq(latest.keyed.key.iter().copied()) && have_same_homes(&join.keyed, &latest.keyed)).then_some(table)
}

/// Follows some of a node's output columns back, through the nodes that change no row.
fn traced(id: NodeId, columns: &[usize], nodes: &TiSlice<NodeId, Node>) -> Option<SharedTable> {
    let node = &nodes[id];
    let places = Vec::from_iter(columns.iter().map(|&column| node.kept[column]));
    match &node.op {
        Op::Union(inputs) if let [picked] = &inputs[..] => {
            traced(node.inputs[0], &Vec::from_iter(places.iter().map(|&place| picked[place])), nodes)
        }
        Op::Scan(_) => {
            let table = traced(node.inputs[0], &places, nodes).filter(|table| table.scan.is_none())?;
            Some(SharedTable { scan: Some(node.owner), ..table })
        }
        _ => Some(SharedTable { node: id, places, scan: None }),
    }
}

fn have_same_homes(join: &Keyed, table: &Keyed) -> bool {
    let is_by_whole_key = |keyed: &Keyed| keyed.placement.is_none() && keyed.unhashed.is_empty();
    let has_same_types = join.key_columns.iter().zip(&table.key_columns).all(|(own, other)| own.ty == other.ty);
    is_by_whole_key(join) && is_by_whole_key(table) && has_same_types
}
