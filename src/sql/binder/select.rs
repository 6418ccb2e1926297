//! One SELECT, clause by clause.

use datafusion_expr::lit;
use indexmap::IndexSet;
use sqlparser::ast::{Distinct, Expr, OrderBy, Select, SelectItem};

use super::term::{SortTerm, Term};
use super::typing::Hoisted;
use super::{Binder, Rows};
use crate::sql::binding::typed::Result;
use crate::sql::logical::{Limit, Logical, Scalar, Variable, variables_in};
use crate::sql::syntax::build::{arguments_of, function_name};
use crate::sql::{Problem, sqlstate};

/// Each level of `SELECT *, *` doubles them.
const MAX_COLUMNS: usize = 10_000;

pub struct Item {
    pub term: Term,
    /// By which an outer query finds it.
    pub name: String,
    /// Whether a view's column has that name too. Otherwise it is named after its expression.
    pub is_aliased: bool,
}

/// What is computed from the groups, or from the rows if there are none.
struct Clauses {
    items: Vec<Item>,
    having: Option<Term>,
    qualify: Option<Term>,
    order: Vec<SortTerm>,
    distinct_on: Vec<Term>,
}

impl Clauses {
    fn keys_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        self.order.iter_mut().map(|key| &mut key.term).chain(&mut self.distinct_on)
    }

    fn terms_mut(&mut self) -> Vec<&mut Term> {
        let items = self.items.iter_mut().map(|item| &mut item.term);
        let keys = self.order.iter_mut().map(|key| &mut key.term).chain(&mut self.distinct_on);
        items.chain(&mut self.having).chain(&mut self.qualify).chain(keys).collect()
    }
}

fn implicit_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(path) => path[path.len() - 1].value.clone(),
        Expr::Nested(inner) => implicit_name(inner),
        _ if let Some([operand, _]) = arguments_of(expr, "CAST").as_deref() => implicit_name(operand),
        Expr::Function(call) => function_name(&call.name).to_lowercase(),
        _ => "?column?".to_owned(),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn select(&mut self, select: &'a Select, order: Option<&'a OrderBy>) -> Result<Rows> {
        self.count_part()?;
        let input = self.tables(&select.from)?;
        self.within(input.scope, "WHERE", |binder| {
            binder.level().named_windows = &select.named_window;
            binder.level().input_order = input.order;
            let mut plan = input.plan;
            if let Some(condition) = &select.selection {
                let condition = binder.resolve(condition)?;
                plan = plan.filtered(binder.conditions("WHERE", &condition)?);
            }
            binder.after_where(plan, select, order)
        })
    }

    fn after_where(&mut self, mut plan: Logical, select: &'a Select, order: Option<&'a OrderBy>) -> Result<Rows> {
        self.level().clause = "SELECT";
        let items = self.items(&select.projection)?;
        let names = Vec::from_iter(items.iter().map(|item| (item.name.clone(), item.term.clone())));
        let aliased = items.iter().zip(&names).filter(|(item, _)| item.is_aliased);
        self.level().aliases = aliased.map(|(_, name)| name.clone()).collect();
        let having = self.clause("HAVING", select.having.as_ref())?;
        let qualify = self.clause("QUALIFY", select.qualify.as_ref())?;
        self.level().clause = "GROUP BY";
        let grouping = self.grouping(&select.group_by, &Vec::from_iter(items.iter().map(|item| item.term.clone())))?;
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        let order = self.order(order, &names, Some(&grouping), is_distinct)?;
        let keys = if let Some(Distinct::On(keys)) = &select.distinct { &keys[..] } else { &[] };
        let distinct_on =
            keys.iter().map(|key| self.order_key(key, &names, Some(&grouping), false)).collect::<Result<_>>()?;
        let mut clauses = Clauses { items, having, qualify, order, distinct_on };

        if grouping.is_written() || !self.level().aggregates.is_empty() || clauses.having.is_some() {
            let mut windows = std::mem::take(&mut self.level().windows);
            let mut terms = clauses.terms_mut();
            terms.extend(windows.iter_mut().flat_map(|window| window.terms_mut()));
            plan = self.grouped(plan, grouping, &mut terms, &names)?;
            self.level().windows = windows;
            self.level().input_order.clear();
        }
        if let Some(condition) = clauses.having.take() {
            plan = plan.filtered(self.conditions("HAVING", &condition)?);
        }
        plan = self.windowed(plan)?;
        if let Some(condition) = clauses.qualify.take() {
            plan = plan.filtered(self.conditions("QUALIFY", &condition)?);
        }
        self.output(plan, clauses, is_distinct)
    }

    fn clause(&mut self, name: &'static str, written: Option<&'a Expr>) -> Result<Option<Term>> {
        self.level().clause = name;
        written.map(|condition| self.resolve(condition)).transpose()
    }

    fn items(&mut self, written: &'a [SelectItem]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in written {
            match item {
                SelectItem::UnnamedExpr(expr) => items.push(self.unnamed_item(expr)?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(Item { term: self.resolve(expr)?, name: alias.value.clone(), is_aliased: true });
                }
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options)?),
                SelectItem::QualifiedWildcard(owner, options) => items.extend(self.wildcard(Some(owner), options)?),
                SelectItem::ExprWithAliases { .. } => {
                    return Err(Problem::unsupported("a list of aliases", "give each column its own"));
                }
            }
            if items.len() > MAX_COLUMNS {
                let problem = Problem::new(format!("a SELECT has over {MAX_COLUMNS} columns"), "select fewer");
                return Err(problem.with_code(sqlstate::TOO_COMPLEX));
            }
        }
        Ok(items)
    }

    fn unnamed_item(&mut self, expr: &'a Expr) -> Result<Item> {
        let term = self.resolve(expr)?;
        let name = implicit_name(expr);
        let entries = self.levels.iter().flat_map(|level| &level.scope.0);
        let mut own =
            entries.filter(|entry| term == Term::column(entry.variable) && super::scope::is_named(&entry.name, &name));
        Ok(match own.next() {
            Some(entry) => Item { name: entry.name.clone(), term, is_aliased: true },
            None => Item { term, name, is_aliased: false },
        })
    }

    /// The SELECT's own columns, and what `DISTINCT` leaves of its rows.
    fn output(&mut self, plan: Logical, mut clauses: Clauses, is_distinct: bool) -> Result<Rows> {
        let selected = Vec::from_iter(
            clauses.items.iter().enumerate().map(|(place, item)| (item.term.clone(), Term::Output(place))),
        );
        clauses.keys_mut().for_each(|key| key.substitute(&selected));
        let plan = self.with_unnests(plan, &mut clauses.terms_mut())?;
        let mut columns = Vec::new();
        let mut outputs = Vec::new();
        for Item { term, name, is_aliased } in &clauses.items {
            let (variable, value) = self.held(term)?;
            self.variables.set_alias(variable, is_aliased.then(|| name.clone()));
            columns.push((variable, value));
            outputs.push((name.clone(), variable));
        }
        let variables =
            Vec::from_iter((0..).map(Term::Output).zip(columns.iter().map(|(variable, _)| Term::column(*variable))));
        clauses.keys_mut().for_each(|key| key.substitute(&variables));
        let mut hoisted = Hoisted::new();
        let mut order = self.sort_keys(&clauses.order, &mut hoisted)?;
        if order.is_empty() && !is_distinct {
            order = std::mem::take(&mut self.level().input_order);
        }
        let partition = self.keys(&clauses.distinct_on, &mut hoisted)?;

        let read = order.iter().map(|key| &key.expr).chain(&partition).flat_map(variables_in);
        let mut unselected: IndexSet<Variable> =
            read.chain(hoisted.iter().flat_map(|(_, value)| value.read())).collect();
        let available = plan.columns();
        unselected.retain(|variable| available.contains(variable));
        if is_distinct && !unselected.is_empty() {
            let problem = Problem::new(
                "with `SELECT DISTINCT`, what ORDER BY names must be selected",
                "select it, or use GROUP BY",
            );
            return Err(problem.with_code(sqlstate::BAD_COLUMN_REFERENCE));
        }
        columns.extend(unselected.into_iter().map(|variable| (variable, Scalar::from(variable.expr()))));
        let mut plan = plan.projected(columns);
        if is_distinct {
            plan = self.distinct(plan)?;
        }
        plan = plan.extended(hoisted);
        if !partition.is_empty() {
            let first =
                Limit { input: plan, partition, order: order.clone(), skip: None, fetch: Some(lit(1_i64).into()) };
            plan = Logical::Limit(Box::new(first));
        }
        Ok(Rows { plan, outputs, order })
    }
}
