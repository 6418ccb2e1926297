//! What a join's conditions say: its key, its bounds in time, and the keys of its result.

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::{BinaryExpr, Expr, Operator};

use super::Result;

use crate::plan::{LEFT, RIGHT};
use crate::row::Type;
use crate::sql::graph::flow::{Flow, without_repeats};
use crate::sql::graph::{ColumnId, Graph, column_id, ids_in};

use crate::sql::logical::{Difference, differences};

/// More ways to identify a row than this are not worth telling apart.
const MAX_KEYS: usize = 64;

/// Every expression has its columns named by id, and each pair has the left side first.
#[derive(Default)]
pub struct Conditions {
    pub equalities: Vec<[Expr; 2]>,
    /// How many of them, from the first, hold where both sides are NULL.
    pub null_safe: usize,
    /// The two times, and the least and the most by which the right one exceeds the left.
    pub bounds: Option<([Expr; 2], (i64, i64))>,
    pub rest: Vec<Expr>,
}

/// What is looked for besides plain equalities.
#[derive(Clone, Copy)]
pub struct JoinKeyRules {
    pub finds_bounds: bool,
    /// Whether `IS NOT DISTINCT FROM` can be part of the key.
    pub matches_nulls: bool,
}

/// A lower bound is `right - left >= at_least`, and an upper one `left - right >= at_least`.
struct TimeBound {
    times: [Expr; 2],
    is_upper: bool,
    at_least: i64,
}

/// The side that has all of an expression's columns. `left` is the left side's.
fn side_of(expr: &Expr, left: &[ColumnId]) -> Option<usize> {
    let mut sides = ids_in(expr).map(|id| if left.contains(&id) { LEFT } else { RIGHT });
    let first = sides.next()?;
    sides.all(|side| side == first).then_some(first)
}

/// Expressions of opposite sides with the left one first, and whether that swapped them.
fn left_first(a: Expr, b: Expr, left: &[ColumnId]) -> Option<([Expr; 2], bool)> {
    match (side_of(&a, left)?, side_of(&b, left)?) {
        (LEFT, RIGHT) => Some(([a, b], false)),
        (RIGHT, LEFT) => Some(([b, a], true)),
        _ => None,
    }
}

/// The bounds between the two sides' times, if a condition says nothing else.
fn time_bounds(condition: &Expr, schema: &DFSchema, left: &[ColumnId]) -> Option<Vec<TimeBound>> {
    let mut bounds = Vec::new();
    for Difference { later, earlier, at_least } in differences(condition, schema)? {
        let (times, is_upper) = left_first(earlier, later, left)?;
        bounds.push(TimeBound { times, is_upper, at_least });
    }
    Some(bounds)
}

/// The first pair of times that is bounded both ways, with its tightest bounds.
fn first_interval(bounds: &[Vec<TimeBound>]) -> Option<([Expr; 2], (i64, i64))> {
    let tightest = |times: &[Expr; 2], is_upper: bool| {
        let alike = bounds.iter().flatten().filter(|bound| bound.times == *times && bound.is_upper == is_upper);
        alike.map(|bound| bound.at_least).max()
    };
    bounds.iter().flatten().find_map(|bound| {
        let low = tightest(&bound.times, false)?;
        let high = -tightest(&bound.times, true)?;
        Some((bound.times.clone(), (low, high)))
    })
}

impl Conditions {
    pub fn new(conditions: Vec<Expr>, sides: &[Flow; 2], graph: &Graph, reading: JoinKeyRules) -> Result<Self> {
        let left_ids = sides[LEFT].carried();
        let mut equalities = Vec::new();
        let mut null_safe = 0;
        let mut others = Vec::new();
        let mut bounds_of_others: Vec<Vec<TimeBound>> = Vec::new();
        for condition in conditions {
            if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &condition
                && (*op == Operator::Eq || (*op == Operator::IsNotDistinctFrom && reading.matches_nulls))
                && let Some((pair, _)) = left_first(Expr::clone(left), Expr::clone(right), &left_ids)
            {
                if *op == Operator::Eq {
                    equalities.push(pair);
                } else {
                    equalities.insert(null_safe, pair);
                    null_safe += 1;
                }
                continue;
            }
            let schema = graph.schema_for(&condition)?;
            let found = if reading.finds_bounds { time_bounds(&condition, &schema, &left_ids) } else { None };
            bounds_of_others.push(found.unwrap_or_default());
            others.push(condition);
        }
        let bounds = first_interval(&bounds_of_others);
        let mut rest = Vec::new();
        for (condition, own) in others.into_iter().zip(&bounds_of_others) {
            let is_implied_by_bounds = match &bounds {
                Some((times, _)) => !own.is_empty() && own.iter().all(|bound| bound.times == *times),
                None => false,
            };
            if !is_implied_by_bounds {
                rest.push(condition);
            }
        }
        Ok(Self { equalities, null_safe, bounds, rest })
    }

    /// The columns of one side that the equalities fix.
    pub fn fixed(&self, side: usize, graph: &Graph) -> Vec<ColumnId> {
        self.equalities.iter().filter_map(|pair| column_behind(&pair[side], graph)).collect()
    }

    /// A key of one side that the equalities fix whole.
    pub fn whole_key(&self, side: usize, flow: &Flow, graph: &Graph) -> Option<Vec<ColumnId>> {
        let fixed = self.fixed(side, graph);
        flow.keys.iter().find(|key| key.iter().all(|id| fixed.contains(id))).cloned()
    }

    /// Puts the equalities in the order of the right side's key, so that the join has its rows' homes.
    pub fn follow_key_of(&mut self, right: &Flow, graph: &Graph) {
        if let Some(key) = self.whole_key(RIGHT, right, graph).filter(|_| self.null_safe == 0) {
            self.equalities
                .sort_by_key(|pair| key.iter().position(|&id| column_behind(&pair[RIGHT], graph) == Some(id)));
        }
    }

    /// The keys of the result: with one side's whole key fixed, those of the other side; else both together.
    pub fn keys(&self, sides: &[Flow; 2], preserved: [bool; 2], graph: &Graph) -> Vec<Vec<ColumnId>> {
        // Several rows of a full join can have a NULL key.
        let can_match_several = |side: usize| self.null_safe > 0 && sides[side].may_collide;
        let matches_one = |side: usize| self.whole_key(side, &sides[side], graph).is_some() && !can_match_several(side);
        let is_enough = |side: usize| !preserved[1 - side] && matches_one(1 - side);
        let mut keys: Vec<Vec<ColumnId>> = Vec::new();
        for side in [LEFT, RIGHT] {
            if is_enough(side) {
                keys.extend_from_slice(&sides[side].keys);
            }
        }
        if !is_enough(LEFT) && !is_enough(RIGHT) {
            let both = sides[LEFT]
                .keys
                .iter()
                .flat_map(|left| sides[RIGHT].keys.iter().map(move |right| [&left[..], right].concat()));
            keys.extend(both.take(MAX_KEYS));
        }
        self.add_equivalent_keys(&mut keys, preserved, graph);
        keys
    }

    /// A column can be replaced in a key by its equal, unless an outer join can pad that one with NULL.
    fn add_equivalent_keys(&self, keys: &mut Vec<Vec<ColumnId>>, preserved: [bool; 2], graph: &Graph) {
        for [left, right] in &self.equalities {
            let (Some(left), Some(right)) = (column_behind(left, graph), column_behind(right, graph)) else { continue };
            for (side, own, equal) in [(LEFT, left, right), (RIGHT, right, left)] {
                if preserved[side] {
                    continue;
                }
                let with_own: Vec<Vec<ColumnId>> = keys.iter().filter(|key| key.contains(&own)).cloned().collect();
                for key in with_own {
                    let replaced: Vec<ColumnId> = key.iter().map(|&id| if id == own { equal } else { id }).collect();
                    let replaced = without_repeats(&replaced);
                    if !keys.contains(&replaced) && keys.len() < MAX_KEYS {
                        keys.push(replaced);
                    }
                }
            }
        }
    }
}

/// The column that an expression is, if only under a cast that keeps its values apart.
pub fn column_behind(expr: &Expr, graph: &Graph) -> Option<ColumnId> {
    let Expr::Cast(cast) = expr else { return column_id(expr) };
    let column = column_id(&cast.expr)?;
    let is_wider = match (&graph.columns[column].ty, cast.field.data_type()) {
        (Type::Int, DataType::Int64 | DataType::Float64) => true,
        (Type::Int | Type::BigInt, DataType::Decimal128(_, wider) | DataType::Decimal256(_, wider)) => *wider >= 0,
        (Type::Decimal { scale, .. }, DataType::Decimal128(_, wider) | DataType::Decimal256(_, wider)) => {
            *wider >= *scale as i8
        }
        (Type::Date, DataType::Timestamp(..)) => true,
        (ty, wider) => ty.arrow() == *wider,
    };
    is_wider.then_some(column)
}
