//! Comparisons, logic, and the functions that choose among their arguments.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, make_comparator, new_null_array};
use arrow::compute::{SortOptions, interleave};
use chrono::NaiveDate;
use datafusion_expr::expr::InList;
use datafusion_expr::{Between, Case, Expr, Operator, binary_expr};

use crate::plan::Effect;
use crate::row::with_normal_doubles;
use crate::sql::Problem;
use crate::sql::binding::kernel::{self, Invocation, Kernel};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply, mismatch, signature, types};
use crate::sql::binding::unify::{Scales, comparable, in_packed_order, sortable, unified};

fn is_nested(value: &Typed) -> bool {
    matches!(value.ty, SqlType::Array(_) | SqlType::Composite(_))
}

fn boolean(expr: Expr) -> Result<Typed> {
    Typed::computed(expr, SqlType::Boolean)
}

/// `place` is what needs it, such as `WHERE`.
pub fn condition(place: &str, value: Typed) -> Result<Typed> {
    if !matches!(value.ty, SqlType::Boolean | SqlType::Unknown) {
        return Err(Problem::new(
            format!("`{place}` takes a condition, and this is {}", value.ty),
            "compare it with something",
        ));
    }
    value.cast(&SqlType::Boolean)
}

pub fn logic(name: &str, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    boolean(binary_expr(condition(name, left)?.expr, operator, condition(name, right)?.expr))
}

/// `NOT`, `IS TRUE` and their like.
pub fn test(name: &str, make: fn(Box<Expr>) -> Expr, value: Typed) -> Result<Typed> {
    boolean(make(Box::new(condition(name, value)?.expr)))
}

pub fn null_test(make: fn(Box<Expr>) -> Expr, value: Typed) -> Result<Typed> {
    boolean(make(Box::new(value.expr)))
}

fn ordered(name: &str, values: Vec<Typed>) -> Result<Vec<Expr>> {
    if !values.iter().any(is_nested) {
        return comparable(name, values);
    }
    unified(name, values, Scales::Padded)?.into_iter().map(|value| Ok(in_packed_order(value)?.expr)).collect()
}

pub fn compare(name: &str, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let is_order = matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
    let mut sides = if is_order { ordered(name, vec![left, right])? } else { comparable(name, vec![left, right])? };
    boolean(binary_expr(sides.remove(0), operator, sides.remove(0)))
}

/// The operands are the value and its two bounds.
pub fn between(operands: Vec<Typed>, is_negated: bool) -> Result<Typed> {
    // With bounds of two types, each comparison has its own common type.
    let has_double_bound = types(&operands).any(|ty| *ty == SqlType::Double) && operands[0].ty != SqlType::Double;
    let is_read_twice = has_literal_of_two_types(&operands);
    if let [value, low, high] = &operands[..]
        && (has_double_bound || is_read_twice)
    {
        let is_above = compare("BETWEEN", Operator::GtEq, value.clone(), low.clone())?;
        let is_below = compare("BETWEEN", Operator::LtEq, value.clone(), high.clone())?;
        let mut is_within = logic("BETWEEN", Operator::And, is_above, is_below)?;
        if is_read_twice {
            is_within =
                is_within.corrected("BETWEEN with a quoted literal and two types".to_owned(), Effect::Values)?;
        }
        return if is_negated { test("NOT", Expr::Not, is_within) } else { Ok(is_within) };
    }
    let mut operands = ordered("BETWEEN", operands)?.into_iter().map(Box::new);
    let mut next = || operands.next().unwrap_or_default();
    boolean(Expr::Between(Between::new(next(), is_negated, next(), next())))
}

/// Whether a quoted literal would take another type in its own comparison than among all three operands.
fn has_literal_of_two_types(operands: &[Typed]) -> bool {
    let is_quoted = |value: &Typed| value.ty == SqlType::Unknown && value.constant_text().is_some();
    // A bare date means the same as a timestamp.
    let is_bare_date = |bound: &Typed| bound.constant_text().is_some_and(|text| text.parse::<NaiveDate>().is_ok());
    match operands {
        [value, low, high] if is_quoted(value) => low.ty != high.ty && !(low.ty.is_integer() && high.ty.is_integer()),
        [value, bound, other] | [value, other, bound] if is_quoted(bound) => {
            value.ty == SqlType::Date && other.ty.is_timestamp() && !is_bare_date(bound)
        }
        _ => false,
    }
}

/// The first operand is the value that is looked for.
pub fn in_list(mut operands: Vec<Typed>, is_negated: bool) -> Result<Typed> {
    // The constants are compared in one type, and every other item on its own.
    let is_double = |item: &Typed| item.ty == SqlType::Double;
    let has_double_constant = operands[1..].iter().any(|item| is_double(item) && item.constant().is_some());
    let is_approximate = |item: &Typed| is_double(item) || (has_double_constant && item.constant().is_some());
    let approximate_count = operands[1..].iter().filter(|item| is_approximate(item)).count();
    let is_exact = operands[0].ty.is_number() && !is_double(&operands[0]);
    // A double holds every `int` exactly.
    let is_int = |item: &Typed| {
        item.ty == SqlType::Int || item.constant_integer().is_some_and(|number| i32::try_from(number).is_ok())
    };
    let loses_nothing = operands.iter().all(|item| is_double(item) || is_int(item));
    if !is_exact || loses_nothing || approximate_count == 0 || approximate_count == operands.len() - 1 {
        return in_list_of_one_type(operands, is_negated);
    }
    let mut approximate = vec![operands[0].clone()];
    approximate.extend(operands.extract_if(1.., |item| is_approximate(item)));
    let operator = if is_negated { Operator::And } else { Operator::Or };
    let among_exact = in_list_of_one_type(operands, is_negated)?;
    let among_doubles = in_list_of_one_type(approximate, is_negated)?;
    logic("IN", operator, among_exact, among_doubles)?
        .corrected("IN with doubles and exact numbers".to_owned(), Effect::Failures)
}

fn in_list_of_one_type(operands: Vec<Typed>, is_negated: bool) -> Result<Typed> {
    let mut list = comparable("IN", operands)?;
    let value = list.remove(0);
    boolean(Expr::InList(InList::new(Box::new(value), list, is_negated)))
}

/// `parts` are each `WHEN` and its `THEN`, and last the `ELSE`.
pub fn case(operand: Option<Typed>, parts: Vec<Typed>, scales: Scales) -> Result<Typed> {
    let mut tests = Vec::new();
    let mut results = Vec::new();
    let count = parts.len();
    for (place, part) in parts.into_iter().enumerate() {
        if place % 2 == 0 && place + 1 < count { tests.push(part) } else { results.push(part) }
    }
    let mut compared = None;
    let tests = match operand {
        None => tests.into_iter().map(|test| Ok(condition("WHEN", test)?.expr)).collect::<Result<_>>()?,
        Some(operand) => {
            let operand = if operand.ty == SqlType::Unknown { operand.stored()? } else { operand };
            let mut values = comparable("CASE", [vec![operand], tests].concat())?;
            compared = Some(Box::new(values.remove(0)));
            values
        }
    };
    let mut results = unified("CASE", results, scales)?;
    let Some(otherwise) = results.pop() else { return Err(mismatch("CASE", &[])) };
    let branches = tests.into_iter().zip(results).map(|(test, result)| (Box::new(test), Box::new(result.expr)));
    let expr = Expr::Case(Case::new(compared, branches.collect(), Some(Box::new(otherwise.expr.clone()))));
    Ok(Typed { expr: Typed::computed(expr, otherwise.ty.clone())?.expr, whole_double: None, ..otherwise })
}

/// `greatest`, `least` and `nullif`. Where values are not compared as they are held, their keys come after them.
pub fn choose(name: &'static str, values: Vec<Typed>, scales: Scales) -> Result<Typed> {
    // PostgreSQL compares a date with a timestamp as they are, so `nullif` gives its first argument unconverted.
    if let ("nullif", [value, other]) = (name, &values[..])
        && (value.ty == SqlType::Date || value.ty == SqlType::LocalTimestamp)
        && other.ty.is_timestamp()
        && value.ty != other.ty
    {
        let found = choose(name, vec![value.clone().cast(&other.ty)?, other.clone()], scales)?.cast(&value.ty)?;
        let written = signature(name, types(&values));
        return if value.ty == SqlType::Date { found.corrected(written, Effect::Type) } else { Ok(found) };
    }
    let mut values = unified(name, values, scales)?;
    let Some(Typed { ty, kind, .. }) = values.first().cloned() else { return Err(mismatch(name, &[])) };
    let effect = match ty {
        SqlType::Interval | SqlType::Array(_) => Some(Effect::Values),
        SqlType::Double => Some(Effect::Failures),
        _ => None,
    };
    let kernel: Kernel = match name {
        "nullif" => null_if,
        "greatest" => |invocation| extreme(invocation, Ordering::Greater),
        _ => |invocation| extreme(invocation, Ordering::Less),
    };
    if has_keys(&ty) {
        let keys = values.iter().cloned().map(sortable).collect::<Result<Vec<_>>>()?;
        values.extend(keys);
    }
    Ok(apply(name, ty, kernel).changed(effect).to(values)?.with_kind(kind))
}

fn has_keys(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Numeric | SqlType::Interval | SqlType::Json)
}

/// The arguments of a call that gives one of them.
struct Candidates<'a> {
    invocation: &'a Invocation<'a>,
    count: usize,
    keys: Vec<ArrayRef>,
}

impl<'a> Candidates<'a> {
    fn new(invocation: &'a Invocation) -> Self {
        let operands = invocation.operands;
        let count = if has_keys(invocation.result) { operands.len() / 2 } else { operands.len() };
        let keys = operands[operands.len() - count..].iter().map(|key| with_normal_doubles(key.array.clone()));
        Self { invocation, count, keys: keys.collect() }
    }

    /// Gives, for each row, the argument that `pick` prefers. `pick` is given how a later one compares with the
    /// choice so far, unless that is NULL.
    fn pick(&self, pick: impl Fn(Option<Ordering>) -> Choice) -> kernel::Result<ArrayRef> {
        let operands = &self.invocation.operands[..self.count];
        let null = new_null_array(operands[0].array.data_type(), 1);
        let mut chosen: Vec<(usize, usize)> =
            (0..self.invocation.rows).map(|row| (0, operands[0].index(row))).collect();
        let mut best_keys = gather(&self.keys, &chosen)?;
        for (later, operand) in operands.iter().enumerate().skip(1) {
            let options = SortOptions { descending: false, nulls_first: false };
            let compare = make_comparator(&self.keys[later], &best_keys, options).map_err(|error| error.to_string())?;
            for (row, choice) in chosen.iter_mut().enumerate() {
                let index = operand.index(row);
                if operand.is_null(index) {
                    continue;
                }
                let order = best_keys.is_valid(row).then(|| compare(index, row));
                match pick(order) {
                    Choice::Earlier => {}
                    Choice::Later => *choice = (later, index),
                    Choice::Null => *choice = (self.count, 0),
                }
            }
            if later + 1 < self.count {
                best_keys = gather(&self.keys, &chosen)?;
            }
        }
        let values: Vec<ArrayRef> = operands.iter().map(|operand| operand.array.clone()).chain([null]).collect();
        gather(&values, &chosen)
    }
}

fn gather(arrays: &[ArrayRef], chosen: &[(usize, usize)]) -> kernel::Result<ArrayRef> {
    interleave(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)), chosen).map_err(|error| error.to_string())
}

enum Choice {
    Earlier,
    Later,
    Null,
}

fn extreme(invocation: &Invocation, wanted: Ordering) -> kernel::Result<ArrayRef> {
    Candidates::new(invocation)
        .pick(|order| if order.is_none_or(|order| order == wanted) { Choice::Later } else { Choice::Earlier })
}

fn null_if(invocation: &Invocation) -> kernel::Result<ArrayRef> {
    Candidates::new(invocation)
        .pick(|order| if order == Some(Ordering::Equal) { Choice::Null } else { Choice::Earlier })
}

pub fn count_nulls(name: &str, values: Vec<Typed>, make: fn(Box<Expr>) -> Expr) -> Result<Typed> {
    let mut total: Option<Expr> = None;
    for value in values {
        let one = null_test(make, value)?.cast(&SqlType::Int)?.expr;
        total = Some(match total {
            Some(total) => Typed::computed(total + one, SqlType::Int)?.expr,
            None => one,
        });
    }
    Ok(Typed::new(total.ok_or_else(|| mismatch(name, &[]))?, SqlType::Int))
}
