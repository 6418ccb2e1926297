//! A table's rows, made from the entries of the store that holds them.

use crate::operator::aggregate::Groups;
use crate::operator::source::latest;
use crate::operator::source::widen::widened_value;
use crate::operator::weights::take_row;
use crate::operator::{stateless, top_n};
use crate::plan::{NodeId, Op, Plan, RelationId, Table};
use crate::row::{Batch, Origin, PackedRows, packed};
use crate::state::{Result, Scan};

pub struct StoredRows<'a> {
    plan: &'a Plan,
    table: &'a Table,
    groups: Option<Groups>,
    rows: PackedRows,
}

impl<'a> StoredRows<'a> {
    pub fn new(plan: &'a Plan, table: &'a Table) -> Self {
        let op = &plan.nodes[table.stored_by].op;
        let groups = if let Op::Aggregate(aggregate) = op { Some(Groups::new(aggregate)) } else { None };
        Self { plan, table, groups, rows: PackedRows::default() }
    }

    /// Adds a store entry's row, if it has one. Its `tag` comes back as the offset of the row's origin.
    pub fn push(&mut self, tag: usize, key: &[u8], mut value: &[u8], state: &dyn Scan) -> Result<()> {
        let origin = Some(Origin { source: 0, partition: 0, offset: tag as i64 });
        let node = &self.plan.nodes[self.table.stored_by];
        if let Some(groups) = &self.groups {
            let mut results = Vec::new();
            if groups.put_results(key, &groups.read_state(value)?, state, &mut results)?.is_ok() {
                self.rows.push(1, origin, &[key, &results]);
            }
        } else if let Op::Materialize { .. } = node.op {
            let (copies, row) = take_row(&mut value)?;
            let is_shared = self.table.is_shared(key);
            self.rows.push(if is_shared { copies } else { 1 }, origin, &[row]);
            while is_shared && !value.is_empty() {
                let (copies, row) = take_row(&mut value)?;
                self.rows.push(copies, origin, &[row]);
            }
        } else if let Op::TopN(top) = &node.op {
            self.rows.push(1, origin, &[top_n::row_of(value, top)?, &packed::integer(1)]);
        } else if let Op::Latest(_) = node.op {
            if latest::origin(value, RelationId(0))?.is_some() {
                let row = widened_value(value, &self.plan.relations[node.owner], node.columns.len())?;
                self.rows.push(1, origin, &[&row]);
            }
        } else {
            unreachable!("no table is read from the store of this operator");
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    /// Gives `each` the rows added since the last call, in the table's columns. A weight counts copies.
    pub fn finish(&mut self, mut each: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        let stored = self.rows.finish(&self.plan.nodes[self.table.stored_by].columns, &self.table.decoded)?;
        self.run_steps(&self.table.steps, &stored, &mut each)
    }

    fn run_steps(&self, steps: &[NodeId], rows: &Batch, each: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let Some((&step, later)) = steps.split_first() else { return each(&rows.select(&self.table.columns)) };
        stateless::run(&self.plan.nodes[step], rows, &mut |rows| self.run_steps(later, rows, each))?;
        Ok(())
    }
}
