//! What the planner has chosen of a view's state: the numbers of its stores, and the order of their columns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By the id of each view that has state: one for each of its nodes that has a store or a watermark.
pub type StoredOrders = BTreeMap<String, Vec<StoredOrder>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredOrder {
    /// A digest of its stores' specs, without their numbers, their placement and the order of their columns.
    pub shape: String,
    pub stores: Vec<u8>,
    /// The name of its watermark in the checkpoint.
    pub clock: Option<String>,
    /// The lists whose order the planner chooses, such as a join's two rows. Each item is a digest of its description.
    pub lists: Vec<Vec<String>>,
}
