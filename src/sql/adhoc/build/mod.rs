//! A logical plan to a [`Relation`].

mod calls;
mod expressions;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow::array::ArrayRef;

use super::columns::{Columns, Origin};
use super::finish::Finisher;
use super::node::{Bound, Scalar};
use super::relation::{Relation, RelationOp, ScanStep};
use crate::plan::{ColumnId, Plan, RelationId};
use crate::sql::binding::typed::Result;
use crate::sql::logical::{self, Logical, Variable, Variables};

pub enum Table {
    Stored(RelationId),
    Constant(Vec<ArrayRef>),
}

pub struct Builder<'a> {
    pub plan: &'a Plan,
    /// By their names in lower case.
    tables: &'a BTreeMap<String, Table>,
    variables: &'a Variables,
    pub columns: Columns,
    /// Each variable's column, and how many queries are around the one that has it.
    ids: HashMap<Variable, (ColumnId, usize)>,
    /// The queries around the one that is being built, the innermost last.
    enclosing: Vec<Enclosing>,
    /// For each column that a subquery reads: its slot, and its id in there.
    outer_slots: BTreeMap<ColumnId, (usize, ColumnId)>,
    pub slot_count: usize,
    /// One for each scan.
    pub relations: Vec<RelationId>,
    /// By their slots.
    parameters: BTreeMap<usize, ColumnId>,
    /// For each time that an outer column has been named: the place of its query among the enclosing ones.
    outer_reads: Vec<usize>,
}

#[derive(Default)]
struct Enclosing {
    /// Its columns that the inner query reads, with their slots.
    captures: BTreeSet<(ColumnId, usize)>,
    /// Those slots, and those of the queries further out that the inner query reads.
    slots: BTreeSet<usize>,
}

impl<'a> Builder<'a> {
    /// `slot_count` slots are taken by `now()` and the parameters.
    pub fn new(
        plan: &'a Plan,
        tables: &'a BTreeMap<String, Table>,
        variables: &'a Variables,
        slot_count: usize,
    ) -> Self {
        Self {
            plan,
            tables,
            variables,
            columns: Columns::default(),
            ids: HashMap::new(),
            enclosing: Vec::new(),
            outer_slots: BTreeMap::new(),
            slot_count,
            relations: Vec::new(),
            parameters: BTreeMap::new(),
            outer_reads: Vec::new(),
        }
    }

    pub fn id_of(&self, variable: Variable) -> ColumnId {
        self.ids[&variable].0
    }

    fn ids_of(&self, plan: &Logical) -> Vec<ColumnId> {
        plan.columns().into_iter().map(|variable| self.id_of(variable)).collect()
    }

    fn define(&mut self, variables: impl IntoIterator<Item = Variable>, ids: &[ColumnId]) {
        self.ids.extend(variables.into_iter().zip(ids.iter().map(|&id| (id, self.enclosing.len()))));
    }

    fn define_anew(&mut self, variables: &[Variable]) -> Vec<ColumnId> {
        let ids = Vec::from_iter(
            variables.iter().map(|&variable| self.columns.add(self.variables.ty(variable).arrow(), Origin::Row)),
        );
        self.define(variables.iter().copied(), &ids);
        ids
    }

    pub fn build(&mut self, plan: &Logical) -> Result<Relation> {
        Ok(match plan {
            Logical::OneRow => Relation::one_row(),
            Logical::Scan { table, columns, .. } => self.table(table, columns),
            Logical::Project(input, items) => {
                let mut input = self.build(input)?;
                let exprs = items.iter().map(|(_, item)| self.scalar(item)).collect::<Result<_>>()?;
                let ids = self.computed(exprs, &mut input)?;
                self.define(items.iter().map(|(variable, _)| *variable), &ids);
                input
            }
            Logical::Filter(input, conditions) => self.filter(input, conditions)?,
            Logical::Join(join) => self.join(join)?,
            Logical::Aggregate { input, key, calls } => self.aggregate(input, key, calls)?,
            Logical::Distinct(input) => {
                Relation::new(RelationOp::Distinct(Box::new(self.build(input)?), self.ids_of(input)))
            }
            Logical::Window(window) => self.window(window)?,
            Logical::Sort(input, order) => {
                let mut input = self.build(input)?;
                self.sort(order, &mut input)?;
                input
            }
            Logical::Limit(limit) => self.limit(limit)?,
            Logical::Union(inputs, columns) => {
                let inputs =
                    inputs.iter().map(|input| Ok((self.build(input)?, self.ids_of(input)))).collect::<Result<_>>()?;
                Relation::new(RelationOp::Union(inputs, self.define_anew(columns)))
            }
            Logical::Unnest(unnest) => {
                let mut input = self.build(&unnest.input)?;
                let arrays = self.values(unnest.arrays.iter().map(|(_, array)| array), &mut input)?;
                let elements = self.define_anew(&Vec::from_iter(unnest.arrays.iter().map(|(element, _)| *element)));
                Relation::new(RelationOp::Unnest(Box::new(input), arrays.into_iter().zip(elements).collect()))
            }
            Logical::InnerJoin(..) | Logical::TimeWindow(_) | Logical::Domain(..) | Logical::Shared(..) => {
                unreachable!("only a view has it")
            }
        })
    }

    fn table(&mut self, name: &str, columns: &[Variable]) -> Relation {
        let ids = self.define_anew(columns);
        Relation::new(match &self.tables[name] {
            &Table::Stored(relation) => {
                self.relations.push(relation);
                RelationOp::Scan(ScanStep::new(relation, ids))
            }
            Table::Constant(columns) => RelationOp::Constant {
                ids,
                columns: columns.clone(),
                rows: columns.first().map_or(0, |column| column.len()),
            },
        })
    }

    fn filter(&mut self, input: &Logical, conditions: &[logical::Scalar]) -> Result<Relation> {
        let earlier_reads = self.outer_reads.len();
        let mut relation = self.build(input)?;
        let is_constant = self.outer_reads[earlier_reads..].iter().all(|&depth| depth >= self.enclosing.len());
        let mut conditions = self.conditions(conditions)?;
        let finisher = Finisher { plan: self.plan, columns: &mut self.columns };
        let is_kept = is_constant && finisher.is_worth_keeping(&mut relation, &conditions);
        let correlated =
            Vec::from_iter(conditions.extract_if(.., |condition| is_kept && self.columns.is_correlated(condition)));
        for condition in conditions {
            relation.filter(condition, &self.columns);
        }
        Ok(if correlated.is_empty() {
            relation
        } else {
            Relation::new(RelationOp::Lookup(Box::new(relation), correlated))
        })
    }

    fn limit(&mut self, limit: &logical::Limit) -> Result<Relation> {
        let mut input = self.build(&limit.input)?;
        let key = self.values(&limit.partition, &mut input)?;
        self.sort(&limit.order, &mut input)?;
        if !key.is_empty() {
            return Ok(Relation::new(RelationOp::Distinct(Box::new(input), key)));
        }
        Ok(input.limited(Bound {
            skip: self.count(&limit.skip)?,
            fetch: self.count(&limit.fetch)?,
            keeps_skipped: false,
        }))
    }

    fn count(&mut self, written: &Option<logical::Scalar>) -> Result<Option<Scalar>> {
        let Some(written) = written else { return Ok(None) };
        let count = self.scalar(written)?;
        self.columns.compile(&count, &[]).map(Some)
    }

    /// Builds a query that can read the columns so far. Also gives what it has read of the queries around it.
    fn build_within(&mut self, plan: &Logical) -> Result<(Relation, Enclosing)> {
        self.enclosing.push(Enclosing::default());
        let built = self.build(plan);
        let enclosing = self.enclosing.pop().expect("it has just been pushed");
        Ok((built?, enclosing))
    }

    fn join(&mut self, join: &logical::Join) -> Result<Relation> {
        let mut left = self.build(&join.left)?;
        let (mut right, Enclosing { captures, .. }) = self.build_within(&join.right)?;
        self.define(join.right.columns(), &self.ids_of(&join.right));
        let mut conditions = self.conditions(&join.conditions)?;
        let is_inner = join.is_preserved == [false; 2];
        if is_inner && captures.is_empty() {
            let mut joined = left.inner_join(right);
            for condition in conditions {
                joined.filter(condition, &self.columns);
            }
            return Ok(joined);
        }
        if join.is_preserved == [false, true] {
            std::mem::swap(&mut left, &mut right);
        }
        let is_full = join.is_preserved == [true; 2];
        let right_ids = right.ids.clone();
        let is_of_right =
            |condition: &mut datafusion_expr::Expr| !is_full && self.columns.read_by(condition).is_subset(&right_ids);
        for condition in Vec::from_iter(conditions.extract_if(.., is_of_right)) {
            right.filter(condition, &self.columns);
        }
        let left = Box::new(left);
        let right = Box::new(right);
        Ok(Relation::new(if captures.is_empty() {
            RelationOp::Join { left, right, conditions, is_preserved: [true, is_full] }
        } else {
            RelationOp::Lateral { left, right, captures: Vec::from_iter(captures), conditions, is_outer: !is_inner }
        }))
    }
}
