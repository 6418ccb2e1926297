//! Chooses the order of inner joins. There are no statistics, so it goes by keys: a join on one side's whole key has no
//! more rows than the other side.
//!
//! It starts from the input whose keys lead to the most others. Each of those is first joined with what its own keys
//! lead to, so that the widest rows pass the fewest joins. Ties are broken by names, and not by the order in FROM.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use datafusion_expr::{Expr, Operator};

use super::join::Kind;
use super::join_condition::column_behind;
use super::{Lowering, Result};
use crate::plan::JoinOrder;
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{ColumnId, Graph, ids_in};
use crate::sql::logical::Logical;

/// Places among a join's inputs.
type Inputs = BTreeSet<usize>;

struct Input<'a> {
    flow: &'a Flow,
    is_filtered: bool,
    /// Its tables, and the columns that it is joined to.
    name: (Vec<String>, BTreeSet<&'a str>),
}

/// One direction of an equality: a value of some inputs, and one of a single other.
struct Link {
    from: Inputs,
    to: usize,
    /// The column that the latter is.
    column: Option<ColumnId>,
}

struct JoinGraph<'a> {
    inputs: Vec<Input<'a>>,
    links: Vec<Link>,
    /// What each condition reads.
    conditions: Vec<Inputs>,
    remaining: Inputs,
    order: JoinOrder,
}

fn inputs_of(expr: &Expr, flows: &[Flow]) -> Inputs {
    let has = |flow: &Flow, id: ColumnId| flow.columns.iter().any(|(own, _)| *own == id);
    ids_in(expr).filter_map(|id| flows.iter().position(|flow| has(flow, id))).collect()
}

fn add_tables(plan: &mut Logical, tables: &mut Vec<String>) {
    if let Logical::Scan { table, .. } = plan {
        tables.push(table.clone());
    }
    plan.children().into_iter().for_each(|child| add_tables(child, tables));
}

impl<'a> JoinGraph<'a> {
    fn new(plans: &[Logical], flows: &'a [Flow], conditions: &[Expr], graph: &'a Graph) -> Self {
        let mut inputs = Vec::new();
        for (mut plan, flow) in plans.iter().cloned().zip(flows) {
            let mut tables = Vec::new();
            add_tables(&mut plan, &mut tables);
            tables.sort();
            let is_filtered = plan.has(&|part| matches!(part, Logical::Filter(..) | Logical::Limit(_)));
            inputs.push(Input { flow, is_filtered, name: (tables, BTreeSet::new()) });
        }
        let mut links = Vec::new();
        for condition in conditions {
            let Expr::BinaryExpr(equality) = condition else { continue };
            if !matches!(equality.op, Operator::Eq | Operator::IsNotDistinctFrom) {
                continue;
            }
            for (near, far) in [(&equality.left, &equality.right), (&equality.right, &equality.left)] {
                if let [to] = Vec::from_iter(inputs_of(far, flows))[..]
                    && near.any_column_refs()
                {
                    inputs[to].name.1.extend(ids_in(near).map(|id| graph.columns[id].name.as_str()));
                    links.push(Link { from: inputs_of(near, flows), to, column: column_behind(far, graph) });
                }
            }
        }
        let conditions = conditions.iter().map(|condition| inputs_of(condition, flows)).collect();
        Self { remaining: (0..inputs.len()).collect(), inputs, links, conditions, order: JoinOrder::new() }
    }

    fn links(&self, joined: &Inputs, next: usize) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.to == next && link.from.is_subset(joined))
    }

    fn has_one_row(&self, input: usize) -> bool {
        self.inputs[input].flow.keys.iter().any(Vec::is_empty)
    }

    fn is_found_by_key(&self, joined: &Inputs, next: usize) -> bool {
        let fixed = Vec::from_iter(self.links(joined, next).filter_map(|link| link.column));
        self.inputs[next].flow.keys.iter().any(|key| !key.is_empty() && key.iter().all(|id| fixed.contains(id)))
    }

    fn has_condition(&self, joined: &Inputs, next: usize) -> bool {
        self.conditions
            .iter()
            .any(|read| read.contains(&next) && read.iter().all(|input| *input == next || joined.contains(input)))
    }

    /// Whether joining it can only leave rows out.
    fn adds_no_rows(&self, joined: &Inputs, next: usize) -> bool {
        self.is_found_by_key(joined, next) || (self.has_one_row(next) && self.has_condition(joined, next))
    }

    /// An input, and the remaining ones that its keys lead to.
    fn reach(&self, start: usize) -> Inputs {
        let mut reached = Inputs::from([start]);
        while let Some(&next) = self.remaining.difference(&reached).find(|&&next| self.is_found_by_key(&reached, next))
        {
            reached.insert(next);
        }
        reached
    }

    fn by_keys(mut self) -> JoinOrder {
        let rank =
            |&input: &usize| (self.has_one_row(input), Reverse(self.reach(input).len()), &self.inputs[input].name);
        if let Some(root) = self.remaining.iter().copied().min_by_key(rank) {
            self.grow(root, true);
        }
        self.order
    }

    /// Joins others to `root`: all of them, or only those that add no rows. Gives what it then stands for.
    fn grow(&mut self, root: usize, takes_all: bool) -> Inputs {
        self.remaining.remove(&root);
        let mut joined = Inputs::from([root]);
        loop {
            let rank = |&next: &usize| {
                let adds_rows = !self.adds_no_rows(&joined, next);
                let equalities = if adds_rows { self.links(&joined, next).count() } else { 0 };
                let is_unlinked = !self.has_condition(&joined, next);
                let keeps_all = !self.reach(next).iter().any(|&input| self.inputs[input].is_filtered);
                (
                    adds_rows,
                    Reverse(equalities),
                    is_unlinked,
                    !self.has_one_row(next),
                    keeps_all,
                    &self.inputs[next].name,
                )
            };
            let candidates =
                self.remaining.iter().copied().filter(|&next| takes_all || self.adds_no_rows(&joined, next));
            let Some(next) = candidates.min_by_key(rank) else { return joined };
            joined.extend(self.grow(next, false));
            self.order.push((root, next));
        }
    }

    /// For streams and windows, whose first input gives the result its order, its key and its time.
    fn in_written_order(mut self) -> JoinOrder {
        let mut joined = Inputs::from_iter(self.remaining.pop_first());
        while let Some(&next) = self.remaining.iter().min_by_key(|&&next| !self.has_condition(&joined, next)) {
            self.remaining.remove(&next);
            joined.insert(next);
            self.order.push((0, next));
        }
        self.order
    }
}

/// Whether it makes one of so many inputs.
fn is_complete(order: &JoinOrder, count: usize) -> bool {
    let mut left = Inputs::from_iter(0..count);
    order.iter().all(|(first, second)| left.remove(second) && left.contains(first)) && left.len() == 1
}

impl Lowering<'_> {
    pub fn inner_join(&mut self, inputs: &[Logical], conditions: &[Expr]) -> Result<Flow> {
        let mut flows: Vec<Flow> = Vec::new();
        for input in inputs {
            let flow = self.lower(input)?;
            let is_repeated = flows.iter().any(|earlier| earlier.shares_columns_with(&flow));
            flows.push(if is_repeated { self.renamed(flow) } else { flow });
        }
        let all = Flow { columns: flows.iter().flat_map(|flow| flow.columns.clone()).collect(), ..Flow::default() };
        let scope = Vec::from_iter(inputs.iter().flat_map(Logical::columns));
        let conditions = Vec::from_iter(conditions.iter().map(|condition| self.resolve(condition, &all, &scope)));
        let order = self.join_order(inputs, &flows, &conditions);
        let mut conditions =
            Vec::from_iter(conditions.into_iter().map(|condition| (inputs_of(&condition, &flows), condition)));
        let mut parts =
            Vec::from_iter(flows.into_iter().enumerate().map(|(place, flow)| (Inputs::from([place]), flow)));
        for &(first, second) in &order {
            let [(left_inputs, left), (right_inputs, right)] =
                [first, second].map(|part| std::mem::take(&mut parts[part]));
            let joined = &left_inputs | &right_inputs;
            let on = conditions
                .extract_if(.., |(read, _)| read.is_subset(&joined))
                .map(|(_, condition)| condition)
                .collect();
            parts[first] = (joined, self.connect([left, right], [false; 2], &Kind::Plain, on)?.0);
        }
        let (root, _) = order[order.len() - 1];
        self.join_orders.push(order);
        Ok(Flow { columns: all.columns, ..parts.swap_remove(root).1 })
    }

    fn join_order(&self, inputs: &[Logical], flows: &[Flow], conditions: &[Expr]) -> JoinOrder {
        let recorded = self.query.join_orders.as_ref().and_then(|orders| orders.get(self.join_orders.len()));
        if let Some(order) = recorded.filter(|order| is_complete(order, inputs.len())) {
            return order.clone();
        }
        let graph = JoinGraph::new(inputs, flows, conditions, self.graph);
        if flows.iter().any(|flow| flow.is_stream() || flow.window.is_some()) {
            graph.in_written_order()
        } else {
            graph.by_keys()
        }
    }
}
