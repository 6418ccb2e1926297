//! `GROUP BY`, with its grouping sets, and `DISTINCT`.
//!
//! For several sets, each row is repeated once for each, with NULL for the keys that are not in it. One aggregate then
//! serves them all.

use std::collections::BTreeSet;

use datafusion_expr::{Expr, lit};
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::term::Term;
use super::typing::{Hoisted, as_key, call, has_equal_spellings};
use super::{Binder, Purpose};
use crate::plan::Function;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::logical::{AggregateCall, Logical, TableKeys, Variable, VariableSet, dependent_columns, only_if};
use crate::sql::syntax::build::arguments_of;
use crate::sql::{Problem, sqlstate};

/// Each row changes this many groups.
const MAX_SETS: usize = 4096;

/// Places among the keys.
type Set = BTreeSet<usize>;

pub struct Grouping {
    pub keys: Vec<Term>,
    sets: Vec<Set>,
    /// Whether the keys go by the names that the SELECT gives them.
    is_named: bool,
}

impl Grouping {
    /// Whether the query has `GROUP BY`.
    pub fn is_written(&self) -> bool {
        !self.sets.is_empty()
    }

    fn place_of(&mut self, key: Term) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

fn too_many_sets() -> Problem {
    Problem::new(
        format!("`GROUP BY` comes to more than {MAX_SETS} grouping sets"),
        "list those that are needed in GROUPING SETS",
    )
    .with_code(sqlstate::TOO_COMPLEX)
}

fn rollup(parts: &[Set]) -> Vec<Set> {
    (0..=parts.len()).rev().map(|count| parts[..count].iter().flatten().copied().collect()).collect()
}

fn cube(parts: &[Set]) -> Result<Vec<Set>> {
    parts.iter().try_fold(vec![Set::new()], |sets, part| product(&sets, &[part.clone(), Set::new()]))
}

fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    if left.len() * right.len() > MAX_SETS {
        return Err(too_many_sets());
    }
    Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
}

fn is_computed_after_grouping(term: &Term) -> bool {
    term.has(|part| matches!(part, Term::Aggregate { .. } | Term::Window(_) | Term::Grouping(..)))
}

impl<'a> Binder<'a> {
    /// `items` are what the SELECT gives.
    pub(super) fn grouping(&mut self, written: &'a GroupByExpr, items: &[Term]) -> Result<Grouping> {
        let mut grouping =
            Grouping { keys: Vec::new(), sets: Vec::new(), is_named: matches!(written, GroupByExpr::All(_)) };
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = written;
        let mut factors: Vec<Vec<Set>> = Vec::new();
        match written {
            GroupByExpr::All(_) => {
                for item in items.iter().filter(|item| !is_computed_after_grouping(item)) {
                    factors.push(vec![Set::from([grouping.place_of(item.clone())])]);
                }
            }
            GroupByExpr::Expressions(exprs, _) => {
                for expr in exprs {
                    factors.push(self.sets_of(expr, items, &mut grouping)?);
                }
            }
        }
        match &modifiers[..] {
            [] => {}
            [GroupByWithModifier::Rollup] => factors = vec![rollup(&factors.concat())],
            [GroupByWithModifier::Cube] => factors = vec![cube(&factors.concat())?],
            [GroupByWithModifier::GroupingSets(sets)] => factors.push(self.sets_of(sets, items, &mut grouping)?),
            _ => return Err(Problem::unsupported("this form of `GROUP BY`", "use ROLLUP, CUBE or GROUPING SETS")),
        }
        if !factors.is_empty() {
            grouping.sets = factors.iter().try_fold(vec![Set::new()], |sets, factor| product(&sets, factor))?;
        }
        Ok(grouping)
    }

    fn sets_of(&mut self, expr: &'a ast::Expr, items: &[Term], grouping: &mut Grouping) -> Result<Vec<Set>> {
        let each_alone =
            |name: &str| Some(Vec::from_iter(arguments_of(expr, name)?.into_iter().map(std::slice::from_ref)));
        let lists = match expr {
            ast::Expr::GroupingSets(lists) => {
                let mut sets = Vec::new();
                for list in lists {
                    let mut factors = list.iter().map(|expr| self.sets_of(expr, items, grouping));
                    sets.extend(factors.try_fold(vec![Set::new()], |sets, factor| product(&sets, &factor?))?);
                    if sets.len() > MAX_SETS {
                        return Err(too_many_sets());
                    }
                }
                return Ok(sets);
            }
            ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) => Vec::from_iter(lists.iter().map(Vec::as_slice)),
            // Within GROUPING SETS, the parser takes these for functions.
            _ if let Some(lists) = each_alone("rollup").or(each_alone("cube")) => lists,
            _ => return Ok(vec![self.set_of(std::slice::from_ref(expr), items, grouping)?]),
        };
        let parts = lists.into_iter().map(|list| self.set_of(list, items, grouping)).collect::<Result<Vec<_>>>()?;
        if matches!(expr, ast::Expr::Cube(_)) || arguments_of(expr, "cube").is_some() {
            cube(&parts)
        } else {
            Ok(rollup(&parts))
        }
    }

    fn set_of(&mut self, exprs: &'a [ast::Expr], items: &[Term], grouping: &mut Grouping) -> Result<Set> {
        let mut set = Set::new();
        for expr in exprs {
            let key = match self.position(expr, "GROUP BY", items.len())? {
                Some(place) => items[place].clone(),
                None => self.resolve(expr)?,
            };
            if is_computed_after_grouping(&key) {
                let problem = Problem::new(
                    "`GROUP BY` cannot have an aggregate or a window function",
                    "compute it in a subquery",
                );
                return Err(problem.with_code(sqlstate::UNGROUPED).at(key.span()));
            }
            // `(a, b)` is a list of keys, unless it is selected as one value.
            match key {
                Term::Call(ref name, ref fields, _)
                    if name == "struct" && !items.iter().any(|item| item.has(|part| *part == key)) =>
                {
                    set.extend(fields.iter().map(|field| grouping.place_of(field.clone())));
                }
                _ => _ = set.insert(grouping.place_of(key)),
            }
        }
        Ok(set)
    }

    /// The input's columns that a term reads outside its aggregates and the keys.
    pub(super) fn ungrouped(&mut self, term: &Term, grouping: &Grouping) -> VariableSet {
        let mut read = VariableSet::new();
        let mut rest = term.clone();
        let is_grouped = |part: &Term| grouping.keys.contains(part) || matches!(part, Term::Grouping(..));
        _ = rest.replace(&mut |part| Ok(is_grouped(part).then(|| Term::text(""))));
        rest.add_variables(&mut read);
        read.retain(|&variable| !grouping.keys.contains(&Term::column(variable)));
        &read & &self.level().scope.variables()
    }

    /// Groups the rows, and makes `terms` read the groups. `names` are the SELECT's items with their aliases.
    pub(super) fn grouped(
        &mut self,
        plan: Logical,
        mut grouping: Grouping,
        terms: &mut [&mut Term],
        names: &[(String, Term)],
    ) -> Result<Logical> {
        self.add_dependent_keys(&plan, &mut grouping, terms)?;
        let mut calls = std::mem::take(&mut self.level().calls);
        let mut hoisted: Hoisted = std::mem::take(&mut self.level().call_inputs);
        let mut unnested_keys = grouping.keys.clone();
        let plan = self.with_unnests(plan, &mut Vec::from_iter(&mut unnested_keys))?;
        let mut key = Vec::new();
        for (written, term) in grouping.keys.iter().zip(&unnested_keys) {
            let value = self.plain(term, &mut hoisted)?;
            // A subquery then finds the key under the variable that it names.
            let own = Variable::of(&value.expr).filter(|variable| self.level().scope.variables().contains(variable));
            let (variable, expr) =
                if let Some(variable) = own { (variable, value.expr) } else { self.variables.holding(value)? };
            if let Some((name, _)) =
                names.iter().find(|(_, item)| grouping.is_named && own.is_none() && item == written)
            {
                self.variables.set_alias(variable, Some(name.clone()));
            }
            key.push((variable, expr));
        }
        let mut plan = plan.extended(hoisted);
        let mut known =
            Vec::from_iter(grouping.keys.iter().cloned().zip(key.iter().map(|(variable, _)| Term::column(*variable))));
        let bits = grouping_bits(&grouping, terms)?;
        if grouping.sets.len() > 1 {
            plan = self.for_each_set(plan, &grouping.sets, &bits, &mut key, &mut calls, &mut known)?;
        } else {
            known.extend(
                bits.into_iter().map(|(term, _)| (term, Term::call("CAST", [Term::text("0"), Term::text("int")]))),
            );
        }
        terms.iter_mut().for_each(|term| term.substitute(&known));
        self.aggregated(plan, key, calls)
    }

    /// A query that groups by a table's key can select its other columns too.
    fn add_dependent_keys(&mut self, plan: &Logical, grouping: &mut Grouping, terms: &[&mut Term]) -> Result<()> {
        let columns = grouping
            .keys
            .iter()
            .filter_map(|key| if let Term::Column(variable, _) = key { Some(*variable) } else { None });
        let deciding = if grouping.sets.len() == 1 { columns.collect() } else { VariableSet::new() };
        let needed = VariableSet::from_iter(terms.iter().flat_map(|term| self.ungrouped(term, grouping)));
        let mut added = dependent_columns(plan, &deciding, TableKeys::Ignored);
        self.has_dependent_keys |= !added.is_empty();
        // Format 1 has these in its keys, whether or not they are needed.
        added.retain(|column| self.purpose == Purpose::ViewAsWritten || needed.contains(column));
        added.extend(
            dependent_columns(plan, &deciding, TableKeys::Known).into_iter().filter(|column| needed.contains(column)),
        );
        for &column in &added {
            grouping.place_of(Term::column(column));
        }
        let Some(&column) = needed.iter().find(|column| !added.contains(column)) else { return Ok(()) };
        let place_of = |part: &Term| if *part == Term::column(column) { part.span() } else { None };
        let span = terms
            .iter()
            .filter(|term| self.ungrouped(term, grouping).contains(&column))
            .find_map(|term| term.find(&place_of));
        let name = self.level().scope.0.iter().find(|entry| entry.variable == column).map_or("", |entry| &entry.name);
        let hint = format!("add it to GROUP BY, or take one of its values, as in `max({name})`");
        Err(Problem::new(format!("`{name}` must appear in GROUP BY, or be in an aggregate"), hint)
            .with_code(sqlstate::UNGROUPED)
            .at(span))
    }

    fn for_each_set(
        &mut self,
        plan: Logical,
        sets: &[Set],
        bits: &[(Term, Vec<i64>)],
        key: &mut Vec<(Variable, Expr)>,
        calls: &mut [(Variable, AggregateCall)],
        known: &mut Vec<(Term, Term)>,
    ) -> Result<Logical> {
        let numbers = |is_wanted: &dyn Fn(&Set) -> bool| {
            Vec::from_iter((1..).zip(sets).filter(|(_, set)| is_wanted(set)).map(|(number, _)| Typed::integer(number)))
        };
        // Each key is computed once, and not for each set.
        let mut computed = Vec::new();
        for (variable, expr) in key.iter_mut().filter(|(_, expr)| Variable::of(expr).is_none()) {
            let value = self.variables.like(*variable);
            computed.push((value, std::mem::replace(expr, value.expr()).into()));
        }
        let number = self.variables.add_named(SqlType::BigInt, crate::sql::logical::GROUPING_SET);
        let mut plan = plan.extended(computed).unnested(vec![(number, call("make_array", numbers(&|_| true))?.expr)]);
        if sets.iter().any(Set::is_empty) {
            let is_real;
            (plan, is_real) = self.with_row_for_totals(plan, number, call("make_array", numbers(&Set::is_empty))?)?;
            calls.iter_mut().for_each(|(_, call)| call.restrict(is_real.expr()));
        }
        for (place, (_, expr)) in
            key.iter_mut().enumerate().filter(|(place, _)| sets.iter().any(|set| !set.contains(place)))
        {
            let own_sets = numbers(&|set| set.contains(&place)).into_iter().map(|number| number.expr);
            *expr = only_if(number.expr().in_list(own_sets.collect(), false), expr.clone());
        }
        for (term, values) in bits {
            let values = call("make_array", values.iter().map(|&value| Typed::integer(value)))?;
            let value = call("[]", [values, self.variables.value(number)])?.cast(&SqlType::Int)?;
            let (variable, expr) = self.variables.holding(value)?;
            self.variables.set_alias(variable, Some("grouping".to_owned()));
            key.push((variable, expr));
            known.push((term.clone(), Term::column(variable)));
        }
        // If the selected `grouping` calls tell the sets apart, the view has a key.
        let signatures =
            BTreeSet::from_iter((0..sets.len()).map(|set| Vec::from_iter(bits.iter().map(|(_, values)| values[set]))));
        if signatures.len() < sets.len() {
            key.push((number, number.expr()));
        }
        Ok(plan)
    }

    /// An empty set has a group even with no input. So it gets a row that no call counts, and the flag tells which.
    fn with_row_for_totals(
        &mut self,
        plan: Logical,
        number: Variable,
        empty_sets: Typed,
    ) -> Result<(Logical, Variable)> {
        let is_real = self.variables.add_named(SqlType::Boolean, "is input");
        let plan = plan.extended(vec![(is_real, lit(true).into())]);
        let columns = plan.columns();
        let own_number = self.variables.like(number);
        let mut values = Vec::new();
        for &column in &columns {
            let value = match column {
                _ if column == number => own_number.expr(),
                _ if column == is_real => lit(false),
                _ => Typed::null(self.variables.ty(column).clone())?.expr,
            };
            values.push((self.variables.like(column), value.into()));
        }
        let extra = Logical::OneRow.unnested(vec![(own_number, empty_sets.expr)]).projected(values);
        Ok((Logical::Union(vec![plan, extra], columns), is_real))
    }

    /// A key whose equal values can be spelled differently is grouped by its value, and shows one of its spellings.
    pub(super) fn aggregated(
        &mut self,
        plan: Logical,
        mut key: Vec<(Variable, Expr)>,
        mut calls: Vec<(Variable, AggregateCall)>,
    ) -> Result<Logical> {
        for (variable, expr) in &mut key {
            let ty = self.variables.ty(*variable).clone();
            if has_equal_spellings(&ty) {
                calls.push((*variable, AggregateCall::new("min", Function::Min, Some(expr.clone()))));
                (*variable, *expr) = self.variables.holding(as_key(Typed::new(expr.clone(), ty))?)?;
            }
        }
        Ok(plan.aggregated(key, calls))
    }

    pub(super) fn distinct(&mut self, plan: Logical) -> Result<Logical> {
        let columns = plan.columns();
        if !columns.iter().any(|&column| has_equal_spellings(self.variables.ty(column))) {
            return Ok(Logical::Distinct(Box::new(plan)));
        }
        let key = columns.iter().map(|&column| (column, column.expr())).collect();
        Ok(self.aggregated(plan, key, Vec::new())?.narrowed(&columns))
    }
}

/// Each call of `grouping`, with its value for each set.
fn grouping_bits(grouping: &Grouping, terms: &mut [&mut Term]) -> Result<Vec<(Term, Vec<i64>)>> {
    let mut found: Vec<(Term, Vec<i64>)> = Vec::new();
    let mut note = |part: &Term| {
        let Term::Grouping(arguments, place) = part else { return Ok(None) };
        let places: Option<Vec<usize>> =
            arguments.iter().map(|argument| grouping.keys.iter().position(|key| key == argument)).collect();
        let Some(places) = places.filter(|places| (1..32).contains(&places.len())) else {
            let problem =
                Problem::new("`grouping` takes 1 to 31 of the keys in GROUP BY", "write them as they are there");
            return Err(problem.with_code(sqlstate::UNGROUPED).at(place.0));
        };
        if found.iter().all(|(known, _)| known != part) {
            let bits = |set: &Set| places.iter().fold(0, |bits, place| 2 * bits + i64::from(!set.contains(place)));
            found.push((part.clone(), grouping.sets.iter().map(bits).collect()));
        }
        Ok(None)
    };
    terms.iter_mut().try_for_each(|term| term.replace(&mut note))?;
    Ok(found)
}
