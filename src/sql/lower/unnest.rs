//! Lowers `UNNEST`.

use super::{Computed, Lowering, Result};
use crate::plan::Op;
use crate::row::{Column, Type};
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{Draft, op_columns};
use crate::sql::logical::Unnest;

impl Lowering<'_> {
    pub fn unnest(&mut self, unnest: &Unnest) -> Result<Flow> {
        let mut flow = self.lower(&unnest.input)?;
        let scope = unnest.input.columns();
        let variables = &self.query.variables;
        let mut computed = Computed::default();
        let mut arrays = Vec::new();
        let mut elements = Vec::new();
        let mut ordinal = None;
        for (element, array) in &unnest.arrays {
            let (array, name) = self.value(array, &flow, &scope, &mut computed)?;
            let name = variables.alias(*element).map_or(name, str::to_owned);
            let id = self.graph.column(Column::new(&name, variables.column_type(*element)));
            arrays.push(array);
            elements.push((id, name));
            if unnest.ordinal == Some(*element) {
                ordinal = Some(id);
            }
        }
        self.compute(&mut flow, computed);
        let index = self.graph.column(Column::new("_index", Type::BigInt));
        // An empty step, which `hoist_above_unnests` fills.
        flow.step = self.graph.add(Draft::Compute(Vec::new()), vec![flow.step], Vec::new(), self.owner);
        let makes = elements.iter().map(|(id, _)| *id).chain([index]).collect();
        flow.step = self.graph.add(Draft::Op(Op::Unnest(op_columns(&arrays))), vec![flow.step], makes, self.owner);
        flow.columns.extend(elements);
        flow.order.push(index);
        match ordinal {
            Some(ordinal) => flow.keys.iter_mut().for_each(|key| key.push(ordinal)),
            None => flow.keys.clear(),
        }
        Ok(flow)
    }
}
