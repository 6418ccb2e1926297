//! A bound logical plan to a [`Relation`].

mod calls;
mod expressions;

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, DFSchemaRef};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Distinct, Expr, JoinType, LogicalPlan};

use super::columns::{Columns, Origin};
use super::finish::Finisher;
use super::node::{Bound, Scalar};
use super::relation::{Relation, ScanStep, Step};
use crate::plan::{ColumnId, Plan, RelationId};
use crate::sql::Problem;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::Result;
use crate::sql::typing::plans::{reads_left_side, scope};

pub enum Table {
    Stored(RelationId),
    Constant(Vec<ArrayRef>),
}

pub struct Builder<'a> {
    pub plan: &'a Plan,
    /// By their names in lower case.
    tables: &'a BTreeMap<String, Table>,
    pub columns: Columns,
    /// The queries around the one that is being built, the innermost last.
    enclosing: Vec<Enclosing>,
    /// For each column that a subquery reads: its slot, and its id in there.
    outer_slots: BTreeMap<ColumnId, (usize, ColumnId)>,
    pub slot_count: usize,
    /// One for each scan.
    pub relations: Vec<RelationId>,
    /// The rows on which an `UNNEST` in FROM runs.
    unnested: Option<Relation>,
    has_inner_cte: bool,
    /// By their slots.
    parameters: BTreeMap<usize, ColumnId>,
    /// For each time that an outer column has been named: the place of its query among the enclosing ones.
    outer_reads: Vec<usize>,
}

/// A relation with the columns of its logical plan.
pub struct Built {
    pub relation: Relation,
    pub names: Scope,
}

#[derive(Clone)]
pub struct Scope {
    schema: DFSchemaRef,
    /// One for each of the schema's fields.
    pub ids: Vec<ColumnId>,
}

/// How a query is inside another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    /// As a subquery, or a lateral one.
    Correlated,
    /// It runs on the other's very rows, and so needs no slots.
    Shared,
    /// As a join's right side, which is not known to name the left's columns.
    Beside,
}

struct Enclosing {
    names: Scope,
    kind: Nesting,
    /// Its columns that the inner query reads, with their slots.
    captures: BTreeSet<(ColumnId, usize)>,
    /// Those slots, and those of the queries further out that the inner query reads.
    slots: BTreeSet<usize>,
}

/// Whether it only makes rows of the arrays in one row.
fn only_unnests(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        LogicalPlan::Subquery(subquery) => only_unnests(&subquery.subquery),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) | LogicalPlan::Unnest(_) => {
            only_unnests(plan.inputs()[0])
        }
        _ => false,
    }
}

impl<'a> Builder<'a> {
    /// `slot_count` slots are taken by `now()` and the parameters.
    pub fn new(plan: &'a Plan, tables: &'a BTreeMap<String, Table>, slot_count: usize, has_inner_cte: bool) -> Self {
        Self {
            plan,
            tables,
            columns: Columns::default(),
            enclosing: Vec::new(),
            outer_slots: BTreeMap::new(),
            slot_count,
            relations: Vec::new(),
            unnested: None,
            has_inner_cte,
            parameters: BTreeMap::new(),
            outer_reads: Vec::new(),
        }
    }

    pub fn build(&mut self, plan: &LogicalPlan) -> Result<Built> {
        let (relation, ids) = match plan {
            LogicalPlan::TableScan(scan) => self.table(scan),
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {
                (self.unnested.take().unwrap_or_else(Relation::one_row), Vec::new())
            }
            LogicalPlan::Subquery(subquery) => return self.build(&subquery.subquery),
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Union(union) => self.union(union)?,
            LogicalPlan::Filter(filter) => self.filter(filter)?,
            _ => match plan.inputs()[..] {
                [input] => {
                    let input = self.build(input)?;
                    self.on_input(plan, input)?
                }
                _ => return Err(unsupported(plan)),
            },
        };
        Ok(Built { relation, names: Scope { schema: plan.schema().clone(), ids } })
    }

    fn on_input(&mut self, plan: &LogicalPlan, mut input: Built) -> Result<(Relation, Vec<ColumnId>)> {
        let mut ids = input.names.ids.clone();
        let relation = match plan {
            LogicalPlan::SubqueryAlias(_) => input.relation,
            LogicalPlan::Projection(projection) => {
                ids = self.values(&projection.expr, &mut input)?;
                input.relation
            }
            LogicalPlan::Sort(sort) => {
                let order = self.order(&sort.expr, &mut input)?;
                input.relation.sort(order);
                input.relation
            }
            LogicalPlan::Limit(limit) => {
                let bound = Bound {
                    skip: self.count(limit.skip.as_deref())?,
                    fetch: self.count(limit.fetch.as_deref())?,
                    keeps_skipped: false,
                };
                input.relation.limited(bound)
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                Relation::new(Step::Distinct(Box::new(input.relation), ids.clone()))
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let key = self.values(&distinct.on_expr, &mut input)?;
                if let Some(order) = &distinct.sort_expr {
                    let order = self.order(order, &mut input)?;
                    input.relation.sort(order);
                }
                input.relation = Relation::new(Step::Distinct(Box::new(input.relation), key));
                ids = self.values(&distinct.select_expr, &mut input)?;
                input.relation
            }
            LogicalPlan::Aggregate(aggregate) => return self.aggregate(aggregate, input),
            LogicalPlan::Window(window) => {
                for expr in &window.window_expr {
                    let (id, call) = self.window_call(expr, &mut input)?;
                    input.relation = Relation::new(Step::Window(Box::new(input.relation), id, Box::new(call)));
                    ids.push(id);
                }
                input.relation
            }
            LogicalPlan::Unnest(unnest) => return self.unnest(unnest, input),
            _ => return Err(unsupported(plan)),
        };
        Ok((relation, ids))
    }

    fn filter(&mut self, filter: &datafusion_expr::Filter) -> Result<(Relation, Vec<ColumnId>)> {
        let earlier_reads = self.outer_reads.len();
        let Built { mut relation, names } = self.build(&filter.input)?;
        let is_constant = self.outer_reads[earlier_reads..].iter().all(|&depth| depth >= self.enclosing.len());
        let mut conditions = self.conditions(Some(&filter.predicate), &names)?;
        let finisher = Finisher { plan: self.plan, columns: &mut self.columns };
        let is_kept = is_constant && finisher.is_worth_keeping(&mut relation, &conditions);
        let correlated =
            Vec::from_iter(conditions.extract_if(.., |condition| is_kept && self.columns.is_correlated(condition)));
        for condition in conditions {
            relation.filter(condition, &self.columns);
        }
        if !correlated.is_empty() {
            relation = Relation::new(Step::Lookup(Box::new(relation), correlated));
        }
        Ok((relation, names.ids))
    }

    fn fresh_ids(&mut self, schema: &DFSchema) -> Vec<ColumnId> {
        let held = |ty: &DataType| SqlType::holding(ty).map_or_else(|| ty.clone(), |ty| ty.arrow());
        schema.fields().iter().map(|field| self.columns.add(held(field.data_type()), Origin::Row)).collect()
    }

    fn table(&mut self, scan: &datafusion_expr::TableScan) -> (Relation, Vec<ColumnId>) {
        let ids = self.fresh_ids(&scan.projected_schema);
        let step = match &self.tables[&scan.table_name.table().to_lowercase()] {
            &Table::Stored(relation) => {
                self.relations.push(relation);
                Step::Scan(ScanStep::new(relation, ids.clone()))
            }
            Table::Constant(columns) => {
                let rows = columns.first().map_or(0, |column| column.len());
                Step::Constant { ids: ids.clone(), columns: columns.clone(), rows }
            }
        };
        (Relation::new(step), ids)
    }

    /// For `LIMIT` or `OFFSET`.
    fn count(&mut self, written: Option<&Expr>) -> Result<Option<Scalar>> {
        let Some(written) = written else { return Ok(None) };
        let names = Scope { schema: DFSchema::empty().into(), ids: Vec::new() };
        let outer = Vec::from_iter(self.enclosing.iter().map(|query| query.names.schema.as_ref()));
        let bound = scope(&names.schema, &outer).bind(written)?.cast(&SqlType::BigInt)?;
        let expr = self.expression(&bound.expr, &names)?;
        if !self.columns.read_by(&expr).is_empty() {
            return Err(Problem::new("`LIMIT` and `OFFSET` cannot read a column", "write a number"));
        }
        self.columns.compile(&expr, &[]).map(Some)
    }

    fn conditions(&mut self, written: Option<&Expr>, names: &Scope) -> Result<Vec<Expr>> {
        written.into_iter().flat_map(split_conjunction).map(|condition| self.expression(condition, names)).collect()
    }

    fn union(&mut self, union: &datafusion_expr::Union) -> Result<(Relation, Vec<ColumnId>)> {
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let Built { relation, names } = self.build(input)?;
            inputs.push((relation, names.ids));
        }
        let ids = self.fresh_ids(&union.schema);
        Ok((Relation::new(Step::Union(inputs, ids.clone())), ids))
    }

    fn unnest(&mut self, unnest: &datafusion_expr::Unnest, input: Built) -> Result<(Relation, Vec<ColumnId>)> {
        let refusal = || Problem::unsupported("`UNNEST` of anything but an array", "unnest one level in each subquery");
        let mut ids = input.names.ids;
        let mut arrays = Vec::new();
        for (place, list) in &unnest.list_type_columns {
            let array = ids[*place];
            let (DataType::List(element), 1) = (self.columns.ty(array), list.depth) else { return Err(refusal()) };
            ids[*place] = self.columns.add(element.data_type().clone(), Origin::Row);
            arrays.push((array, ids[*place]));
        }
        if !unnest.struct_type_columns.is_empty() || ids.len() != unnest.schema.fields().len() {
            return Err(refusal());
        }
        Ok((Relation::new(Step::Unnest(Box::new(input.relation), arrays)), ids))
    }

    /// Builds a query that can read the columns of `names`. Also gives what it has read of the queries around it.
    fn build_within(&mut self, names: &Scope, kind: Nesting, plan: &LogicalPlan) -> Result<(Built, Enclosing)> {
        self.enclosing.push(Enclosing {
            names: names.clone(),
            kind,
            captures: BTreeSet::new(),
            slots: BTreeSet::new(),
        });
        let built = self.build(plan);
        let enclosing = self.enclosing.pop().expect("it has just been pushed");
        Ok((built?, enclosing))
    }

    fn join(&mut self, join: &datafusion_expr::Join) -> Result<(Relation, Vec<ColumnId>)> {
        let mut left = self.build(&join.left)?;
        if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
            return self.set_operation(join, left);
        }
        let is_shared = join.join_type == JoinType::Inner && only_unnests(&join.right);
        if is_shared {
            self.unnested = Some(std::mem::replace(&mut left.relation, Relation::one_row()));
        }
        let nesting = match reads_left_side(&join.right) {
            _ if is_shared => Nesting::Shared,
            true => Nesting::Correlated,
            false => Nesting::Beside,
        };
        let (right, Enclosing { captures, .. }) = self.build_within(&left.names, nesting, &join.right)?;
        let ids = [&left.names.ids[..], &right.names.ids].concat();
        let both = Scope { schema: left.names.schema.join(&right.names.schema)?.into(), ids: ids.clone() };
        let mut conditions = Vec::new();
        for (left_key, right_key) in &join.on {
            conditions.push(self.expression(left_key, &left.names)?.eq(self.expression(right_key, &right.names)?));
        }
        conditions.extend(self.conditions(join.filter.as_ref(), &both)?);
        let (mut left, mut right) = (left.relation, right.relation);
        let is_inner = join.join_type == JoinType::Inner;
        if is_inner && captures.is_empty() {
            let mut joined = if is_shared { right } else { left.inner_join(right) };
            for condition in conditions {
                joined.filter(condition, &self.columns);
            }
            return Ok((joined, ids));
        }
        if join.join_type == JoinType::Right {
            std::mem::swap(&mut left, &mut right);
        }
        let is_full = join.join_type == JoinType::Full;
        if !captures.is_empty() && !is_inner && join.join_type != JoinType::Left {
            return Err(Problem::unsupported("`LATERAL` in a RIGHT or FULL JOIN", "use a LEFT JOIN"));
        }
        let right_ids = right.ids.clone();
        let is_of_right = |condition: &mut Expr| !is_full && self.columns.read_by(condition).is_subset(&right_ids);
        for condition in Vec::from_iter(conditions.extract_if(.., is_of_right)) {
            right.filter(condition, &self.columns);
        }
        let (left, right) = (Box::new(left), Box::new(right));
        let step = if captures.is_empty() {
            Step::Join { left, right, conditions, is_preserved: [true, is_full] }
        } else {
            Step::Lateral { left, right, captures: Vec::from_iter(captures), conditions, is_outer: !is_inner }
        };
        Ok((Relation::new(step), ids))
    }

    /// The planner writes `INTERSECT` and `EXCEPT` as these joins, after a `DISTINCT` of the left side unless they have `ALL`.
    fn set_operation(&mut self, join: &datafusion_expr::Join, mut left: Built) -> Result<(Relation, Vec<ColumnId>)> {
        let mut right = self.build(&join.right)?;
        let (left_keys, right_keys): (Vec<Expr>, Vec<Expr>) = join.on.iter().cloned().unzip();
        let keys = [self.values(&left_keys, &mut left)?, self.values(&right_keys, &mut right)?];
        let gives_matched = join.join_type == JoinType::LeftSemi;
        let step = Step::Match { left: Box::new(left.relation), right: Box::new(right.relation), keys, gives_matched };
        Ok((Relation::new(step), left.names.ids))
    }
}

fn unsupported(plan: &LogicalPlan) -> Problem {
    let text = plan.display().to_string();
    Problem::unsupported(text.split(':').next().unwrap_or(&text), "see docs/queries.md for what a query can use")
}
