//! The keys of `ORDER BY` and `DISTINCT ON`. Only a bare name or a number means one of the SELECT's columns.

use sqlparser::ast::{Expr, OrderBy, OrderByExpr, OrderByKind, Value};

use super::grouping::Grouping;
use super::resolve::sort_term;
use super::scope::{best_match, is_named};
use super::term::{SortTerm, Term};
use super::typing::RIVAL_ALIAS;
use super::{Binder, Purpose};
use crate::sql::binding::typed::Result;
use crate::sql::syntax::build::null;
use crate::sql::{Problem, sqlstate};

impl<'a> Binder<'a> {
    /// `outputs` are the SELECT's columns, with their names.
    pub(super) fn order(
        &mut self,
        written: Option<&'a OrderBy>,
        outputs: &[(String, Term)],
        grouping: Option<&Grouping>,
        is_distinct: bool,
    ) -> Result<Vec<SortTerm>> {
        self.level().clause = "ORDER BY";
        match written.map(|order| &order.kind) {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => {
                let key = OrderByExpr { expr: null(), options: options.clone(), with_fill: None };
                outputs.iter().map(|(_, term)| sort_term(term.clone(), &key)).collect()
            }
            Some(OrderByKind::Expressions(keys)) => keys
                .iter()
                .map(|key| sort_term(self.order_key(&key.expr, outputs, grouping, is_distinct)?, key))
                .collect(),
        }
    }

    pub(super) fn order_key(
        &mut self,
        expr: &'a Expr,
        outputs: &[(String, Term)],
        grouping: Option<&Grouping>,
        is_distinct: bool,
    ) -> Result<Term> {
        if let Expr::Nested(inner) = expr {
            return self.order_key(inner, outputs, grouping, is_distinct);
        }
        if let Some(place) = self.position(expr, "ORDER BY", outputs.len())? {
            return Ok(outputs[place].1.clone());
        }
        if let Expr::Identifier(name) = expr {
            let named = Vec::from_iter(outputs.iter().filter(|(own, _)| is_named(own, &name.value)));
            if let Some((_, term)) = best_match(named, name, |(own, _)| own, |(_, term)| term.clone())? {
                return Ok(term.clone());
            }
        }
        self.level().has_met_rival_alias = false;
        let of_columns = self.resolve(expr).or_else(|problem| named_by_function(expr, outputs).ok_or(problem))?;
        if !self.level().has_met_rival_alias || self.purpose == Purpose::AdHoc {
            return Ok(of_columns);
        }
        // Where PostgreSQL refuses the key, a view has always taken the name for the alias.
        self.level().prefers_aliases = true;
        let of_aliases = self.resolve(expr)?;
        self.level().prefers_aliases = false;
        let is_refused = match grouping {
            _ if is_distinct => !outputs.iter().any(|(_, term)| *term == of_columns),
            Some(grouping) if grouping.is_written() || !self.level().aggregates.is_empty() => {
                !self.ungrouped(&of_columns, grouping).is_empty()
            }
            _ => false,
        };
        Ok(if is_refused || of_aliases == of_columns { of_aliases } else { Term::call(RIVAL_ALIAS, [of_columns]) })
    }

    /// The place that a number names among the SELECT's columns.
    pub(super) fn position(&self, expr: &Expr, clause: &str, count: usize) -> Result<Option<usize>> {
        let Expr::Value(literal) = expr else { return Ok(None) };
        let Value::Number(digits, _) = &literal.value else { return Ok(None) };
        match digits.parse::<usize>() {
            Ok(number) if (1..=count).contains(&number) => Ok(Some(number - 1)),
            _ => {
                let problem =
                    Problem::new(format!("`{clause} {digits:.20}` names no column"), format!("the SELECT has {count}"));
                Err(problem.with_code(sqlstate::BAD_COLUMN_REFERENCE).at(literal.span))
            }
        }
    }
}

/// A view names a column `count(*)`, where PostgreSQL names it `count`.
fn named_by_function(expr: &Expr, outputs: &[(String, Term)]) -> Option<Term> {
    let Expr::Identifier(name) = expr else { return None };
    let is_its_call = |own: &str| own.split_once('(').is_some_and(|(function, _)| is_named(function, &name.value));
    let mut calls = outputs.iter().filter(|(own, _)| is_its_call(own));
    calls.next().filter(|_| calls.next().is_none()).map(|(_, term)| term.clone())
}
