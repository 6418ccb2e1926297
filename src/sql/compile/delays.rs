//! Gives a home to the rows that wait for a time of their own, in an application that has moved to more tasks.
//!
//! Such a row must meet its retraction. At first both come from one task, and wait there. But a move sends the key that
//! made the row to another task, and the row need not have that key's columns.

use typed_index_collections::TiSlice;

use crate::plan::{Clock, Keyed, Node, NodeId, Op};
use crate::row::{Column, Type};

pub fn exchange_delays(nodes: &mut TiSlice<NodeId, Node>) {
    for id in (0..nodes.len()).map(NodeId) {
        let Op::Delay(delay) = &nodes[id].op else { continue };
        let input = &nodes[nodes[id].inputs[0]];
        let identity = delay.identity.as_ref().unwrap_or(&delay.row).iter();
        let identity = identity.map(|&column| input.columns[input.kept[column]].clone());
        let key_columns = [Column::new("due", Type::BigInt)].into_iter().chain(identity).collect();
        let keyed = Keyed { store: delay.timers, key: Vec::new(), key_columns, unhashed: Vec::new(), placement: None };
        let Node { op: Op::Delay(delay), timing, .. } = &mut nodes[id] else { continue };
        delay.keyed = Some(keyed);
        if let Some(timing) = timing
            && let Clock::Local(inputs) = &timing.clock
        {
            timing.clock = Clock::Exchanged { inputs: inputs.clone(), table: None };
        }
    }
}
