//! Chooses how each operator of the logical plan is lowered.

use super::{Computed, Lowering, Result};
use crate::plan::{Clock, Op};
use crate::sql::graph::Draft;
use crate::sql::graph::flow::Flow;
use crate::sql::logical::{Logical, Scalar, Variable};
use crate::topology::VERSION_COLUMN;

impl Lowering<'_> {
    /// The flow has a column for each of the plan's.
    pub fn lower(&mut self, plan: &Logical) -> Result<Flow> {
        match plan {
            Logical::OneRow => self.one_row(),
            Logical::Scan { table, .. } => {
                let versioned = self.tables.versioned.get(table).filter(|_| self.has_column(table, VERSION_COLUMN));
                Ok(self.scanned(versioned.unwrap_or(&self.tables.flows[table]), table))
            }
            Logical::Project(input, items) => self.project(input, items),
            Logical::Filter(input, conditions) => self.filtered(input, conditions.clone()),
            Logical::Join(_) => self.filtered(plan, Vec::new()),
            Logical::InnerJoin(inputs, conditions) => self.inner_join(inputs, conditions),
            Logical::Aggregate { input, key, calls } => self.aggregate(input, key, calls),
            Logical::Distinct(input) => {
                let flow = self.lower(input)?;
                self.group(&flow, flow.columns.clone(), Vec::new())
            }
            Logical::Window(window) => self.over(window),
            Logical::Sort(input, _) => self.lower(input),
            Logical::Limit(limit) => self.limit(limit),
            Logical::Union(inputs, columns) => {
                let inputs = inputs.iter().map(|input| self.lower(input)).collect::<Result<_>>()?;
                self.union(inputs, columns)
            }
            Logical::Unnest(unnest) => self.unnest(unnest),
            Logical::TimeWindow(window) => self.window(window),
            Logical::Domain(number, _) => Ok(self.domains[number].clone()),
            Logical::Shared(number, input) => {
                if !self.shared.contains_key(number) {
                    let flow = self.lower(input)?;
                    self.shared.insert(*number, flow);
                }
                Ok(self.shared[number].clone())
            }
        }
    }

    /// An aggregate with no key has its row even with no input, and stores that it has given it.
    fn one_row(&mut self) -> Result<Flow> {
        let step =
            self.add_timed(Draft::Op(Op::Union(Vec::new())), Vec::new(), Vec::new(), Clock::Local(Vec::new()), 0);
        let nothing = Flow { step, clock: step, append_only: true, ..Flow::default() };
        Ok(Flow { append_only: true, ..self.group(&nothing, Vec::new(), Vec::new())? })
    }

    fn project(&mut self, input: &Logical, items: &[(Variable, Scalar)]) -> Result<Flow> {
        let mut flow = self.lower(input)?;
        let mut scope = input.columns();
        for (_, item) in items {
            self.add_subqueries(item, false, &mut flow, &mut scope)?;
        }
        let mut computed = Computed::default();
        let columns =
            items.iter().map(|(variable, item)| self.value_of(*variable, &item.expr, &flow, &scope, &mut computed));
        flow.columns = columns.collect::<Result<_>>()?;
        self.compute(&mut flow, computed);
        Ok(flow)
    }
}
