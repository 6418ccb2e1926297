//! A syntax tree to a [`Logical`] plan. Views and ad hoc queries share this, so that one query has one meaning.
//!
//! An expression is first *resolved* to a [`Term`], whose names are variables. Terms can be compared, which is how
//! `GROUP BY` finds its keys in the other clauses. Then it is *typed*, which gives it its value.

mod aggregates;
mod from;
mod grouping;
mod literals;
mod ordering;
mod over;
mod query;
mod resolve;
mod scope;
mod select;
mod sets;
mod statistics;
mod term;
mod time_windows;
mod typing;
mod unnest;
mod wildcards;

use std::collections::BTreeMap;

use sqlparser::ast::{self, NamedWindowDefinition};

use self::scope::{Entry, Scope};
use self::term::{FunctionTerm, Term, WindowTerm};
use super::binding::placeholder::Placeholder;
use super::binding::typed::{Result, Typed};
use super::logical::{AggregateCall, Logical, Scalar, Subquery, Variable, Variables};
use super::{Problem, limits, sqlstate};
use crate::row::Column;

/// Of tables and SELECTs together. A CTE counts for each use, as it is bound anew for each.
const MAX_PARTS: usize = 2000;

/// By names in lower case.
pub type Catalog = BTreeMap<String, Table>;

#[derive(Clone, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    /// How many of them, at the end, are built in. `*` leaves those out.
    pub built_in: usize,
    /// Empty unless it is known to tell all rows apart.
    pub key: Vec<usize>,
    pub is_stream: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    AdHoc,
    View,
    /// A view whose state has the layout of format 1.
    ViewAsWritten,
}

/// A query's result.
pub struct Rows {
    /// It can have more columns than the outputs, for the order to name.
    pub plan: Logical,
    pub outputs: Vec<(String, Variable)>,
    order: Vec<datafusion_expr::SortExpr>,
}

pub struct Binder<'a> {
    catalog: &'a Catalog,
    purpose: Purpose,
    placeholders: &'a [Placeholder],
    pub variables: Variables,
    /// Whether a `GROUP BY` decides columns that it does not name.
    pub has_dependent_keys: bool,
    /// Whether a subquery's column keeps all the digits of a `numeric`.
    keeps_digits: bool,
    /// The innermost last.
    levels: Vec<Level<'a>>,
    /// Each with the number of levels around it.
    ctes: Vec<(&'a ast::Cte, usize)>,
    /// Those of the expression that is being typed.
    subqueries: Vec<Subquery>,
    parts: usize,
}

/// What the expressions of one SELECT, or of one join, can name; and the calls that have been found in them.
#[derive(Default)]
struct Level<'a> {
    scope: Scope,
    /// Empty once the rows are grouped.
    input_order: InputOrder,
    /// The one that is being resolved.
    clause: &'static str,
    aliases: Vec<(String, Term)>,
    /// Whether an alias hides a column of its name. Otherwise it is the other way round.
    prefers_aliases: bool,
    /// Whether a name has been met for which that matters.
    has_met_rival_alias: bool,
    named_windows: &'a [NamedWindowDefinition],
    aggregates: Vec<(FunctionTerm, Typed)>,
    calls: Vec<(Variable, AggregateCall)>,
    /// Values with subqueries in them, which the calls read.
    call_inputs: Vec<(Variable, Scalar)>,
    windows: Vec<WindowTerm>,
    window_values: Vec<Typed>,
}

/// What FROM gives, or a part of it.
#[derive(Default)]
struct Input {
    plan: Logical,
    scope: Scope,
    order: InputOrder,
}

/// A view's rows have no order, so what would see a subquery's order is given its keys.
type InputOrder = Vec<datafusion_expr::SortExpr>;

impl Rows {
    fn variables(&self) -> Vec<Variable> {
        self.outputs.iter().map(|(_, variable)| *variable).collect()
    }

    /// With only the outputs.
    pub fn into_plan(self) -> Logical {
        let outputs = self.variables();
        if self.plan.columns() == outputs { self.plan } else { self.plan.narrowed(&outputs) }
    }

    fn into_input(self) -> Input {
        let entries = self.outputs.iter().map(|(name, variable)| Entry::new(name, *variable));
        Input { scope: Scope(entries.collect()), plan: self.into_plan(), order: Vec::new() }
    }
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, purpose: Purpose, placeholders: &'a [Placeholder]) -> Self {
        Self {
            catalog,
            purpose,
            placeholders,
            variables: Variables::default(),
            has_dependent_keys: false,
            keeps_digits: false,
            levels: Vec::new(),
            ctes: Vec::new(),
            subqueries: Vec::new(),
            parts: 0,
        }
    }

    /// Binds a whole statement's query.
    pub fn statement(&mut self, query: &'a ast::Query) -> Result<Rows> {
        self.keeps_digits = self.purpose != Purpose::ViewAsWritten;
        let mut rows = self.query(query);
        // Whatever brings rows together stores their values rounded, and a value must equal its stored copy.
        if self.variables.has_encoded() && rows.as_mut().ok().is_none_or(|rows| rows.plan.has(&combines_rows)) {
            *self = Self::new(self.catalog, self.purpose, self.placeholders);
            return self.query(query);
        }
        rows
    }

    /// A subquery's or a CTE's rows, as FROM gives them.
    fn table_of(&mut self, mut rows: Rows) -> Result<Input> {
        if self.keeps_digits
            && rows.order.is_empty()
            && let Logical::Project(_, items) = &mut rows.plan
        {
            // Nothing reads these columns yet, so they can still change their type.
            for (variable, value) in items.iter_mut().filter(|(_, value)| Variable::of(&value.expr).is_none()) {
                if let Some(exact) = self.variables.hold_exactly(*variable)? {
                    value.expr = exact;
                }
            }
        }
        if self.purpose != Purpose::View || rows.order.is_empty() {
            return Ok(rows.into_input());
        }
        let entries = rows.outputs.iter().map(|(name, variable)| Entry::new(name, *variable));
        Ok(Input { scope: Scope(entries.collect()), plan: rows.plan, order: rows.order })
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("an expression is bound within a level")
    }

    /// Binds what can name the columns of `scope`.
    fn within<T>(
        &mut self,
        scope: Scope,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.levels.push(Level { scope, clause, ..Level::default() });
        let bound = bind(self);
        self.levels.pop();
        bound
    }

    fn count_part(&mut self) -> Result<()> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            let message = format!("the query comes to more than {MAX_PARTS} tables and SELECTs");
            return Err(Problem::new(message, "split it up").with_code(sqlstate::TOO_COMPLEX));
        }
        limits::check_deadline()
    }
}

/// Whether it can give a row the values of another. After an aggregate, its input's own values are gone.
fn combines_rows(plan: &Logical) -> bool {
    let has_subquery = |scalar: &Scalar| !scalar.subqueries.is_empty();
    match plan {
        Logical::OneRow | Logical::Scan { .. } | Logical::Aggregate { .. } | Logical::Sort(..) => false,
        Logical::Project(_, items) => items.iter().any(|(_, value)| has_subquery(value)),
        Logical::Filter(_, conditions) => conditions.iter().any(has_subquery),
        _ => true,
    }
}

/// An expression by itself, over these columns. Each is the variable whose number is its place.
pub fn bind_expression(expr: &ast::Expr, columns: &[Column]) -> Result<Typed> {
    let catalog = Catalog::new();
    let mut binder = Binder::new(&catalog, Purpose::View, &[]);
    let entries = columns.iter().map(|column| Entry::new(&column.name, binder.variables.add(column.ty.clone().into())));
    let scope = Scope(entries.collect());
    binder.within(scope, "this expression", |binder| {
        let term = binder.resolve(expr)?;
        let (value, subqueries) = binder.typed(&term)?;
        if !subqueries.is_empty() {
            return Err(Problem::new("this expression cannot use a subquery", "compute it from the columns"));
        }
        Ok(value)
    })
}
