//! Calls of aggregates. Many are expressions over simpler ones, so that the engine needs few.

use datafusion_expr::{Expr, SortExpr};

use super::Binder;
use super::term::{FunctionTerm, Term};
use super::typing::{Hoisted, as_key, call, has_equal_spellings};
use crate::plan::Function;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, mismatch};
use crate::sql::functions::{aggregates, composed, registry, to_json};
use crate::sql::logical::{AggregateCall, Variable, VariableSet, Variables};
use crate::sql::{Problem, sqlstate};

/// Where an aggregate, or a window function, can be written.
pub const GROUPED_CLAUSES: [&str; 4] = ["SELECT", "HAVING", "QUALIFY", "ORDER BY"];

/// A call whose arguments have their types.
#[derive(Clone, Default)]
pub struct TypedCall {
    pub name: String,
    pub arguments: Vec<Typed>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortExpr>,
    /// With whether it is ascending.
    pub within_group: Vec<(Typed, bool)>,
    pub ignores_nulls: bool,
}

/// Gathers the engine's calls that a written one is made of.
pub struct Parts<'a> {
    pub variables: &'a mut Variables,
    pub calls: &'a mut Vec<(Variable, AggregateCall)>,
    /// Whether an equal call that is there already will do.
    pub reuses_calls: bool,
}

impl TypedCall {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// The same, only for the rows that have these values.
    pub fn where_present(&self, values: &[&Typed]) -> Self {
        let present = values.iter().map(|value| value.expr.clone().is_not_null());
        let filter = self.filter.clone().map(Expr::is_true).into_iter().chain(present).reduce(Expr::and);
        Self { filter, ..self.clone() }
    }
}

impl Parts<'_> {
    /// With the `DISTINCT`, the `FILTER` and the `ORDER BY` of `written`.
    pub fn add(&mut self, function: Function, argument: Option<Typed>, written: &TypedCall) -> Result<Typed> {
        let is_rounded = |value: &Typed| value.ty == SqlType::Numeric || self.variables.has_rounded(&value.expr);
        let has_rounded_argument = argument.as_ref().is_some_and(is_rounded);
        let argument = argument.map(Typed::stored).transpose()?;
        let (ty, kind) = aggregates::result(&written.name, function, argument.as_ref())?;
        // An average has more places than its argument, but no more of a quotient's digits.
        let is_rounded = has_rounded_argument && matches!(ty, SqlType::Decimal { .. });
        let mut call = AggregateCall::new(&written.name, function, argument.map(|argument| argument.expr));
        call.distinct = written.distinct;
        if function.is_ordered() {
            call.order.clone_from(&written.order);
        }
        if let Some(filter) = &written.filter {
            call.restrict(filter.clone());
        }
        if written.ignores_nulls
            && function.is_ordered()
            && let Some(argument) = call.argument.clone()
        {
            call.filter = call.filter.map(Expr::is_true).into_iter().chain([argument.is_not_null()]).reduce(Expr::and);
        }
        let variable = match self.calls.iter().find(|(_, known)| self.reuses_calls && *known == call) {
            Some((variable, _)) => *variable,
            None => {
                let (variable, _) = self.variables.holding(Typed::new(Expr::default(), ty).with_kind(kind))?;
                if is_rounded {
                    self.variables.mark_rounded(variable);
                }
                self.calls.push((variable, call));
                variable
            }
        };
        Ok(self.variables.value(variable))
    }

    pub fn compose(&mut self, written: &TypedCall) -> Result<Typed> {
        let name = written.name.as_str();
        if !written.within_group.is_empty() && !aggregates::ORDERED_SETS.contains(&name) {
            return Err(Problem::unsupported(&format!("`{name}` with WITHIN GROUP"), "put `ORDER BY` inside the call"));
        }
        match (name, &written.arguments[..]) {
            ("count", []) => self.add(Function::Count, None, written),
            ("count", [value]) if written.distinct && has_equal_spellings(&value.ty) => {
                self.add(Function::Count, Some(as_key(value.clone())?), written)
            }
            ("sum" | "avg" | "mean", [length]) if length.ty == SqlType::Interval => self.of_intervals(length, written),
            (_, [value]) if let Some(function) = aggregates::find(name) => self.simple(function, value, written),
            ("any_value", [value]) => self.add(Function::First, Some(value.clone()), &written.where_present(&[value])),
            ("arg_min" | "min_by" | "arg_max" | "max_by", [value, key]) => {
                let key = as_key(key.clone())?;
                let mut first = written.where_present(&[&key]);
                first.order.insert(0, key.expr.sort(name.contains("min"), false));
                self.add(Function::First, Some(value.clone()), &first)
            }
            ("string_agg", [value, separator]) => self.string_agg(value, separator, written),
            ("json_agg" | "jsonb_agg", [value]) => to_json::of_value(self.array(value.clone(), written)?),
            ("json_object_agg" | "jsonb_object_agg", [key, value]) => {
                let pair = call("make_array", [to_json::of_value(key.clone())?, to_json::of_value(value.clone())?])?;
                to_json::object_of_pairs(to_json::of_value(call("flatten", [self.array(pair, written)?])?)?)
            }
            _ => self.statistic(written),
        }
    }

    fn simple(&mut self, function: Function, value: &Typed, written: &TypedCall) -> Result<Typed> {
        let name = &written.name;
        self.add(function, Some(value.clone()), written).map_err(|problem| {
            if value.ty != SqlType::Unknown || !value.is_untyped() {
                return problem;
            }
            Problem::new(
                format!("`{name}` cannot take a NULL that has no type"),
                "give it one, as in `CAST(NULL AS bigint)`",
            )
        })
    }

    /// As in PostgreSQL, distinct values with no order of their own are sorted.
    fn array(&mut self, value: Typed, written: &TypedCall) -> Result<Typed> {
        let value = value.stored()?;
        let mut written = written.clone();
        if written.distinct && written.order.is_empty() {
            written.order.push(value.expr.clone().sort(true, false));
        }
        self.add(Function::ArrayAgg, Some(value), &written)
    }

    fn string_agg(&mut self, value: &Typed, separator: &Typed, written: &TypedCall) -> Result<Typed> {
        if !written.arguments.iter().all(|argument| matches!(argument.ty, SqlType::Text | SqlType::Unknown)) {
            return Err(mismatch(&written.name, &written.arguments));
        }
        let value = value.clone().cast(&SqlType::Text)?;
        let separator = call("coalesce", [separator.clone(), Typed::text("")])?;
        let present = written.where_present(&[&value]);
        if !separator.expr.any_column_refs() {
            return call("array_to_string", [self.array(value, &present)?, separator]);
        }
        // Each value comes after its own separator, but for the first.
        let pairs = call("flatten", [self.array(call("make_array", [separator, value])?, &present)?])?;
        call(
            "array_to_string",
            [call("[:]", [pairs, Typed::integer(2), Typed::integer(i32::MAX.into())])?, Typed::text("")],
        )
    }

    fn of_intervals(&mut self, length: &Typed, written: &TypedCall) -> Result<Typed> {
        if written.distinct {
            return Err(Problem::unsupported("a sum of DISTINCT intervals", "select the distinct ones in a subquery"));
        }
        let parts =
            composed::interval_parts(length)?.into_iter().map(|part| self.add(Function::Sum, Some(part), written));
        let sum = composed::interval_of_parts(parts.collect::<Result<_>>()?)?;
        if written.name == "sum" {
            return Ok(sum);
        }
        call("/", [sum, self.add(Function::Count, Some(length.clone()), written)?])
    }
}

/// Whether it is written as a literal, and is not only computed from some.
fn is_literal(written: &Term) -> bool {
    match written {
        Term::Call(name, operands, _) if let [only] = &operands[..] => {
            matches!(name.as_str(), "+" | "EXPONENT") && is_literal(only)
        }
        _ => matches!(written, Term::Literal(_)),
    }
}

impl Binder<'_> {
    /// It belongs to the innermost query whose columns it reads.
    pub(super) fn aggregate(&mut self, mut written: FunctionTerm) -> Result<Term> {
        let mut read = VariableSet::new();
        written.terms_mut().for_each(|term| term.add_variables(&mut read));
        let owner = self.levels.iter().rposition(|level| !level.scope.variables().is_disjoint(&read));
        let level = owner.unwrap_or(self.levels.len() - 1);
        let is_nested = |part: &Term| matches!(*part, Term::Aggregate { level: own, .. } if own >= level);
        let has_aggregate = written.terms_mut().any(|term| term.has(is_nested));
        let clause = if has_aggregate { "another aggregate" } else { self.levels[level].clause };
        if !GROUPED_CLAUSES.contains(&clause) {
            let hint = if clause == "WHERE" { "put the condition in HAVING" } else { "compute it in a subquery" };
            let problem = Problem::new(format!("the aggregate `{}` cannot be used in {clause}", written.name), hint);
            return Err(problem.with_code(sqlstate::UNGROUPED).at(written.place.0));
        }
        if let Some(index) = self.levels[level].aggregates.iter().position(|(known, _)| *known == written) {
            return Ok(Term::Aggregate { level, index });
        }
        let mut hoisted = Hoisted::new();
        let mut typed = self.typed_call(&written, &mut hoisted)?;
        let own = &mut self.levels[level];
        if typed.order.is_empty() && !typed.distinct {
            typed.order.clone_from(&own.input_order);
        }
        // What format 1 stores has one call for each that is written.
        let reuses_calls = aggregates::find(&written.name).is_none();
        let value = Parts { variables: &mut self.variables, calls: &mut own.calls, reuses_calls }.compose(&typed);
        let value = value.map_err(|problem| problem.or_at(written.place.0))?;
        own.call_inputs.extend(hoisted);
        own.aggregates.push((written, value));
        Ok(Term::Aggregate { level, index: own.aggregates.len() - 1 })
    }

    pub(super) fn typed_call(&mut self, written: &FunctionTerm, hoisted: &mut Hoisted) -> Result<TypedCall> {
        let mut arguments: Vec<Typed> =
            written.arguments.iter().map(|term| self.plain(term, hoisted)).collect::<Result<_>>()?;
        let is_present_literal = matches!(&written.arguments[..], [only] if is_literal(only))
            && arguments[0].constant().is_some_and(|value| !value.is_null());
        if written.name == "count" && !written.distinct && is_present_literal {
            arguments.clear();
        }
        let filter = written.filter.as_ref().map(|term| registry::condition("FILTER", self.plain(term, hoisted)?));
        let filter = filter.transpose().map_err(|problem| problem.or_at(written.place.0))?;
        let within_group =
            written.within_group.iter().map(|key| Ok((self.plain(&key.term, hoisted)?, key.is_ascending)));
        Ok(TypedCall {
            name: written.name.clone(),
            arguments,
            distinct: written.distinct,
            filter: filter.map(|condition| condition.expr),
            within_group: within_group.collect::<Result<_>>()?,
            order: self.sort_keys(&written.order, hoisted)?,
            ignores_nulls: written.ignores_nulls,
        })
    }
}
