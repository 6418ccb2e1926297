//! An expression to a [`Term`]. Operators and special forms have been written as calls by now.

use std::rc::Rc;

use datafusion_common::ScalarValue;
use sqlparser::ast::{
    AccessExpr, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, NullTreatment, OrderByExpr, OrderBySort, Query, Subscript, UnaryOperator,
};

use super::scope::{Entry, best_match, is_named};
use super::term::{BoundSubquery, FunctionTerm, Place, SortTerm, SubqueryUse, Term};
use super::{Binder, Purpose, literals};
use crate::sql::binding::typed::Result;
use crate::sql::functions::{aggregates, registry};
use crate::sql::logical::Logical;
use crate::sql::syntax::build::function_name;
use crate::sql::syntax::dialects;
use crate::sql::{Problem, limits, sqlstate};
use crate::topology::did_you_mean;

/// The call that `a.b` becomes.
pub const FIELD: &str = ".";

fn field(value: Term, name: &Ident) -> Term {
    Term::Call(FIELD.to_owned(), vec![value, Term::text(&name.value)], Place(name.span))
}

impl<'a> Binder<'a> {
    pub(super) fn resolve(&mut self, expr: &'a Expr) -> Result<Term> {
        limits::check_deadline()?;
        let negated_if = |is_negated: bool, term: Term| if is_negated { Term::call("NOT", [term]) } else { term };
        Ok(match expr {
            Expr::Nested(inner) => self.resolve(inner)?,
            Expr::Identifier(name) => self.path(&[name])?,
            Expr::CompoundIdentifier(path) => self.path(&Vec::from_iter(path))?,
            Expr::CompoundFieldAccess { root, access_chain } => self.accesses(root, access_chain)?,
            Expr::Value(literal) => literals::resolve(literal, "")?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if let Expr::Value(literal) = &**expr => {
                literals::resolve(literal, "-")?
            }
            Expr::Function(function) => self.function(function)?,
            Expr::Subquery(query) => self.subquery(query, SubqueryUse::Value)?,
            Expr::Exists { subquery, negated } => negated_if(*negated, self.subquery(subquery, SubqueryUse::Exists)?),
            Expr::InSubquery { expr, subquery, negated } => {
                let sought = Box::new(self.resolve(expr)?);
                negated_if(*negated, self.subquery(subquery, SubqueryUse::In(sought))?)
            }
            _ => return Err(Problem::unsupported("this kind of expression", "see docs/expressions.md")),
        })
    }

    pub(super) fn resolve_all(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.resolve(expr)).collect()
    }

    /// A column, with or without its table, and then any fields.
    pub(super) fn path(&mut self, path: &[&Ident]) -> Result<Term> {
        let place = Place(path[0].span.union(&path[path.len().min(2) - 1].span));
        // A table further out comes before a column's field. Format 1's views have it the other way round.
        let is_of_table = self.purpose != Purpose::ViewAsWritten
            && path.len() > 1
            && self.levels.iter().any(|level| matches!(level.scope.find(Some(&path[0].value), path[1]), Ok(Some(_))));
        for depth in (0..self.levels.len()).rev() {
            let scope = &self.levels[depth].scope;
            let column = |found: usize| Term::Column(scope.0[found].variable, place);
            if let [table, name, fields @ ..] = path
                && let Some(found) = scope.find(Some(&table.value), name)?
            {
                return Ok(fields.iter().copied().fold(column(found), field));
            }
            let found = scope.find(None, path[0]).map(|found| found.map(column));
            let found = if depth + 1 == self.levels.len() { self.or_alias(found, path[0]) } else { found };
            if !is_of_table && let Some(term) = found? {
                return Ok(path[1..].iter().copied().fold(term, field));
            }
            if path.len() > 1 && self.levels[depth].scope.has_table(&path[0].value) {
                break;
            }
        }
        let row = self.row_named(&path[0].value, place).filter(|_| path.len() == 1);
        row.ok_or_else(|| self.unknown_column(path).at(place.0))
    }

    fn row_named(&self, table: &str, place: Place) -> Option<Term> {
        let mut rows = self.levels.iter().rev().map(|level| level.scope.row_of(table));
        rows.find(|row| !row.is_empty()).map(|row| whole_row(&row, place))
    }

    fn or_alias(&mut self, column: Result<Option<Term>>, name: &Ident) -> Result<Option<Term>> {
        let level = self.level();
        let aliases = Vec::from_iter(level.aliases.iter().filter(|(alias, _)| is_named(alias, &name.value)));
        let alias = best_match(aliases, name, |(alias, _)| alias, |(_, term)| term.clone());
        let alias = alias.map(|found| found.map(|(_, term)| term.clone()));
        match (column, alias) {
            (Ok(None), alias) => alias,
            (column, Ok(Some(alias))) if column.as_ref().is_ok_and(|column| *column != Some(alias.clone())) => {
                level.has_met_rival_alias = true;
                if level.prefers_aliases { Ok(Some(alias)) } else { column }
            }
            // Of several columns, the SELECT has chosen one.
            (Err(_), Ok(Some(alias))) => Ok(Some(alias)),
            (column, _) => column,
        }
    }

    fn unknown_column(&self, path: &[&Ident]) -> Problem {
        let entries = self.levels.iter().flat_map(|level| &level.scope.0);
        let mut known = Vec::from_iter(entries.map(|entry| entry.name.as_str()));
        known.sort_unstable();
        known.dedup();
        let names = Vec::from_iter(path.iter().take(2).map(|name| name.value.as_str()));
        let is_table_unknown = names.len() > 1 && !self.levels.iter().any(|level| level.scope.has_table(names[0]));
        let (hint, code) = if is_table_unknown {
            (format!("no table here goes by `{}`", names[0]), sqlstate::UNKNOWN_TABLE)
        } else {
            let name = names[names.len() - 1];
            (
                dialects::column_equivalent(name).map_or_else(|| did_you_mean(name, known), str::to_owned),
                sqlstate::UNKNOWN_COLUMN,
            )
        };
        Problem::new(format!("unknown column `{}`", names.join(".")), hint).with_code(code)
    }

    fn accesses(&mut self, root: &'a Expr, accesses: &'a [AccessExpr]) -> Result<Term> {
        let name_in = |access: &'a AccessExpr| {
            if let AccessExpr::Dot(Expr::Identifier(name)) = access { Some(name) } else { None }
        };
        let (mut term, taken) = if let Expr::Identifier(first) = root {
            let path = Vec::from_iter([first].into_iter().chain(accesses.iter().map_while(name_in)));
            (self.path(&path)?, path.len() - 1)
        } else {
            (self.resolve(root)?, 0)
        };
        for access in &accesses[taken..] {
            term = match access {
                _ if let Some(name) = name_in(access) => Term::call("[]", [term, Term::text(&name.value)]),
                AccessExpr::Dot(key) | AccessExpr::Subscript(Subscript::Index { index: key }) => {
                    Term::call("[]", [term, self.resolve(key)?])
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, .. }) => {
                    let mut bound = |written: &'a Option<Expr>, default: i32| match written {
                        Some(expr) => self.resolve(expr),
                        None => Ok(Term::Literal(i64::from(default).into())),
                    };
                    Term::call("[:]", [term, bound(lower_bound, 1)?, bound(upper_bound, i32::MAX)?])
                }
            };
        }
        Ok(term)
    }

    fn function(&mut self, function: &'a Function) -> Result<Term> {
        let name = function_name(&function.name);
        if let FunctionArguments::Subquery(query) = &function.args
            && name == "array"
        {
            let plan = self.array_of_rows(query)?;
            return Ok(subquery_term(format!("ARRAY({query})"), plan, SubqueryUse::Value));
        }
        let is_aggregate = aggregates::is_known(&name);
        if function.over.is_some() || is_aggregate {
            let preferred_aliases = std::mem::take(&mut self.level().prefers_aliases);
            let call = self.function_term(name, function)?;
            let term = match &function.over {
                Some(over) => self.window_function(call, over)?,
                None => self.aggregate(call)?,
            };
            self.level().prefers_aliases = preferred_aliases;
            return Ok(term);
        }
        let call = self.function_term(name, function)?;
        if call.distinct || call.ignores_nulls || !call.order.is_empty() {
            let message =
                format!("`{}` is not an aggregate, so it takes no DISTINCT, ORDER BY or IGNORE NULLS", call.name);
            return Err(Problem::new(message, "remove it").at(call.place.0));
        }
        let FunctionTerm { name, mut arguments, place, .. } = call;
        Ok(match (name.as_str(), &arguments[..]) {
            ("unnest", [Term::Unnest(series)]) if matches!(&**series, Term::Call(name, ..) if name == "generate_series") => {
                arguments.remove(0)
            }
            ("unnest", [_]) => Term::Unnest(Box::new(arguments.remove(0))),
            ("unnest", _) => {
                return Err(Problem::new("`unnest` takes one array here", "for several, put it in FROM").at(place.0));
            }
            ("grouping", _) => Term::Grouping(arguments, place),
            _ if registry::gives_rows(&name) => Term::Unnest(Box::new(Term::Call(name, arguments, place))),
            _ => Term::Call(name, arguments, place),
        })
    }

    fn function_term(&mut self, name: String, function: &'a Function) -> Result<FunctionTerm> {
        let place =
            Place(function.name.0.last().and_then(|part| part.as_ident()).map_or(Place::default().0, |name| name.span));
        let refusal =
            |what: &str| Problem::unsupported(&format!("`{name}` with {what}"), "see docs/sql.md").at(place.0);
        let mut arguments = Vec::new();
        let mut distinct = false;
        let mut order = Vec::new();
        let mut null_treatment = function.null_treatment;
        match &function.args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => arguments.push(self.subquery(query, SubqueryUse::Value)?),
            FunctionArguments::List(list) => {
                for argument in &list.args {
                    arguments.push(match argument {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.resolve(expr)?,
                        FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => self
                            .row_named(&table.0[0].as_ident().map_or(String::new(), |name| name.value.clone()), place)
                            .filter(|_| table.0.len() == 1)
                            .ok_or_else(|| refusal("`.*` of anything but a table"))?,
                        _ => return Err(refusal("`*` or named arguments")),
                    });
                }
                distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                for clause in &list.clauses {
                    match clause {
                        FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => null_treatment = Some(*treatment),
                        FunctionArgumentClause::OrderBy(keys) => order = self.sort_terms(keys)?,
                        other => return Err(refusal(&format!("`{:.60}`", other.to_string()))),
                    }
                }
            }
        }
        Ok(FunctionTerm {
            arguments,
            distinct,
            filter: function.filter.as_deref().map(|filter| self.resolve(filter)).transpose()?,
            order,
            within_group: self.sort_terms(&function.within_group)?,
            ignores_nulls: null_treatment == Some(NullTreatment::IgnoreNulls),
            name,
            place,
        })
    }

    pub(super) fn sort_terms(&mut self, keys: &'a [OrderByExpr]) -> Result<Vec<SortTerm>> {
        keys.iter().map(|key| sort_term(self.resolve(&key.expr)?, key)).collect()
    }

    fn subquery(&mut self, query: &'a Query, usage: SubqueryUse) -> Result<Term> {
        let rows = self.query(query)?;
        if usage != SubqueryUse::Exists && rows.outputs.len() != 1 {
            let message = format!("the subquery has {} columns, where one is needed", rows.outputs.len());
            let span = query.body.as_select().map(|select| select.select_token.0.span);
            return Err(Problem::new(message, "select one").with_code(sqlstate::SYNTAX).at(span));
        }
        Ok(subquery_term(query.to_string(), rows.into_plan(), usage))
    }
}

fn subquery_term(text: String, mut plan: Logical, usage: SubqueryUse) -> Term {
    Term::Subquery(Rc::new(BoundSubquery { text, outer: plan.outer_variables(), plan }), usage)
}

pub fn sort_term(term: Term, key: &OrderByExpr) -> Result<SortTerm> {
    if key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_))) {
        return Err(Problem::unsupported("`ORDER BY` with USING or WITH FILL", "write ASC or DESC").at(term.span()));
    }
    let is_ascending = key.options.sort != Some(OrderBySort::Desc);
    Ok(SortTerm { term, is_ascending, nulls_first: key.options.nulls_first.unwrap_or(!is_ascending) })
}

/// A table's name as a value.
fn whole_row(row: &[Entry], place: Place) -> Term {
    let columns = row.iter().map(|entry| Term::Column(entry.variable, place));
    let fields = row.iter().zip(columns.clone()).flat_map(|(entry, column)| [Term::text(&entry.name), column]);
    let value = Term::call("named_struct", fields);
    if !row[0].is_padded {
        return value;
    }
    let is_present = Term::call(">", [Term::call("num_nonnulls", columns), Term::Literal(0_i64.into())]);
    Term::call("CASE", [is_present, value, Term::Literal(ScalarValue::Null)])
}
