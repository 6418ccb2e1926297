//! Refuses, by name and at its place, what the parser takes and the binder would not look at.

use std::ops::ControlFlow;

use datafusion_expr::Volatility;
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArguments, Ident, LimitClause, ObjectName, Query, Select, Spanned,
    TableFactor, Value, Visit, Visitor,
};
use sqlparser::tokenizer::Span;

use super::build::{function_name, plain_arguments};
use super::ctes::Ctes;
use super::dialects::{self, WINDOW_SPELLING};
use super::expansion::planned_size;
use super::{as_of, forms, nesting, time_windows};
use crate::sql::binding::library::LIBRARY;
use crate::sql::functions::{aggregates, registry};
use crate::sql::logical::markers;
use crate::sql::{Problem, sqlstate};
use crate::topology::did_you_mean;

const MAX_PLANNED_SIZE: usize = 200_000;
/// What the binder knows besides the registry's functions.
const SPECIAL_FORMS: [&str; 8] =
    [markers::NOW, "current_timestamp", markers::AS_OF, "unnest", "grouping", "array", "rollup", "cube"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    View,
    AdHoc,
}

impl Use {
    /// A CTE is planned anew for each use, so a short text can ask for a vast plan.
    fn max_reads(self) -> usize {
        if self == Self::View { 200 } else { 1200 }
    }
}

/// Gives the names of the tables read, other than CTEs.
pub fn check(tree: &impl Visit, usage: Use) -> Result<Vec<Ident>, Vec<Problem>> {
    nesting::check(tree).map_err(|problem| vec![problem])?;
    let mut checker = Checker { usage, problems: Vec::new(), tables: Vec::new(), ctes: Ctes::default() };
    if tree.visit(&mut checker).is_continue() && planned_size(tree) > MAX_PLANNED_SIZE {
        let message = format!(
            "the expressions come to more than {MAX_PLANNED_SIZE} parts, as BETWEEN, IN, OVERLAPS and coalesce repeat their operands"
        );
        checker
            .problems
            .push(Problem::new(message, "compute such an operand in a subquery").with_code(sqlstate::TOO_COMPLEX));
    }
    if checker.problems.is_empty() { Ok(checker.tables) } else { Err(checker.problems) }
}

struct Checker {
    usage: Use,
    problems: Vec<Problem>,
    tables: Vec<Ident>,
    ctes: Ctes,
}

impl Checker {
    fn refuse(&mut self, what: &str, hint: &str, span: Span) {
        self.problems.push(Problem::unsupported(what, hint).at(span));
    }

    fn report(&mut self, message: &str, hint: &str, span: Span) {
        self.problems.push(Problem::new(message, hint).at(span));
    }

    fn table(&mut self, name: &Ident) -> ControlFlow<()> {
        if !self.ctes.contains(name) {
            self.tables.push(name.clone());
        }
        let limit = self.usage.max_reads();
        if self.ctes.count_read(name) <= limit {
            return ControlFlow::Continue(());
        }
        let problem = Problem::new(format!("the query reads its tables more than {limit} times"), "split it up");
        self.problems.push(problem.with_code(sqlstate::TOO_COMPLEX).at(name.span));
        ControlFlow::Break(())
    }

    fn table_function(&mut self, name: &ObjectName, arguments: &[FunctionArg]) -> ControlFlow<()> {
        let function = function_name(name);
        if time_windows::named(name).is_none() {
            if function != "unnest" && !registry::names().any(|known| known == function) {
                let hint =
                    "FROM takes TUMBLE, HOP, CUMULATE, SESSION, and functions such as `unnest` and `generate_series`";
                self.refuse(&format!("`{}(...)`", function.to_uppercase()), hint, name.span());
            }
            return ControlFlow::Continue(());
        }
        match plain_arguments(arguments).as_deref() {
            _ if self.usage == Use::AdHoc => {
                self.refuse("a window in an ad hoc query", "group by `date_bin` or `date_trunc`", name.span())
            }
            Some([Expr::Identifier(table), ..]) => return self.table(table),
            Some([Expr::Subquery(_), ..]) => {}
            _ => self.report("a window starts with the name of a source or view", WINDOW_SPELLING, name.span()),
        }
        ControlFlow::Continue(())
    }
}

fn function_refusal(function: &Function) -> Option<Problem> {
    let name = function_name(&function.name);
    let is_scalar = registry::names().any(|known| known == name) || SPECIAL_FORMS.contains(&name.as_str());
    let volatility = LIBRARY.get(&name).filter(|_| !is_scalar).map(|function| function.signature().volatility);
    let needs_over = aggregates::WINDOW_FUNCTIONS.contains(&name.as_str());
    let has_group_syntax = function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty();
    let problem = if function.parameters != FunctionArguments::None {
        Problem::unsupported(&format!("`{name}` with two lists of arguments"), "give it one")
    } else if needs_over && (function.over.is_none() || function.filter.is_some()) {
        Problem::new(format!("`{name}` needs OVER, and takes no FILTER"), "add `OVER (ORDER BY ...)`")
            .with_code(sqlstate::WRONG_OBJECT_TYPE)
    } else if needs_over || aggregates::is_known(&name) || (is_scalar && !has_group_syntax) {
        return None;
    } else if is_scalar {
        Problem::new(format!("`{name}` is not an aggregate, so it takes no FILTER, WITHIN GROUP or OVER"), "use CASE")
            .with_code(sqlstate::WRONG_OBJECT_TYPE)
    } else if name == "proctime" {
        Problem::new(
            "`proctime` has a meaning only in `FOR SYSTEM_TIME AS OF PROCTIME()`",
            "`_timestamp` is the record's own time",
        )
    } else if volatility == Some(Volatility::Volatile) {
        let hint = "a view must come out the same when its input is replayed; have the producer add the value";
        Problem::new(format!("`{name}` is volatile, so no view can use it"), hint)
    } else if volatility == Some(Volatility::Stable) {
        Problem::unsupported(&format!("`{name}`, which reads the clock,"), "compare a time with now() in WHERE")
    } else if ["tumble", "hop", "cumulate", "session"]
        .contains(&name.trim_end_matches("_start").trim_end_matches("_end"))
    {
        Problem::new(format!("`{name}` is not a function of a row"), WINDOW_SPELLING)
    } else {
        let known = registry::names().chain(aggregates::names()).chain(aggregates::WINDOW_FUNCTIONS);
        let hint = dialects::equivalent(&name)
            .map_or_else(|| did_you_mean(&name, known), |spelling| format!("write `{spelling}`"));
        Problem::new(format!("unknown function `{name}`"), hint).with_code(sqlstate::UNKNOWN_FUNCTION)
    };
    Some(problem.at(function.name.span()))
}

impl Visitor for Checker {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.ctes.enter(query);
        if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            self.refuse(
                "`WITH RECURSIVE`",
                "for a known depth, join the table to itself once for each level",
                with.with_token.0.span,
            );
            return ControlFlow::Break(());
        }
        let has_limit_by =
            matches!(&query.limit_clause, Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty());
        let has_output_clause = query.settings.is_some() || query.for_clause.is_some() || query.format_clause.is_some();
        let clauses = [
            ("`LIMIT BY`", has_limit_by, "use DISTINCT ON, or bound `row_number()` in QUALIFY"),
            ("`PERCENT`", query.fetch.as_ref().is_some_and(|fetch| fetch.percent), "bound `cume_dist()` in QUALIFY"),
            ("`FOR UPDATE`", !query.locks.is_empty(), "remove it"),
            ("`SETTINGS`, `FORMAT` or `FOR`", has_output_clause, "remove it"),
            ("`|>`", !query.pipe_operators.is_empty(), "write subqueries"),
        ];
        for (what, _, hint) in clauses.into_iter().filter(|(_, is_present, _)| *is_present) {
            self.refuse(what, hint, query.body.span());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_distributed =
            !select.distribute_by.is_empty() || !select.cluster_by.is_empty() || !select.sort_by.is_empty();
        let clauses = [
            ("`TOP`", select.top.is_some(), "use `ORDER BY ... LIMIT`"),
            ("`SELECT INTO`", select.into.is_some(), "give the view a `topic`"),
            ("`PREWHERE`", select.prewhere.is_some(), "use WHERE"),
            ("`CONNECT BY`", !select.connect_by.is_empty(), "views cannot form a cycle"),
            ("`LATERAL VIEW`", !select.lateral_views.is_empty(), "write `CROSS JOIN UNNEST(...)`"),
            ("`DISTRIBUTE BY`, `CLUSTER BY` or `SORT BY`", is_distributed, "give the view a `key`"),
        ];
        for (what, _, hint) in clauses.into_iter().filter(|(_, is_present, _)| *is_present) {
            self.refuse(what, hint, select.select_token.0.span);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { name, .. } if as_of::marker_of(factor).is_some() => {
                let message = "`FOR SYSTEM_TIME AS OF` belongs on the right side of a JOIN or LEFT JOIN that has ON";
                self.report(message, "write `JOIN t FOR SYSTEM_TIME AS OF PROCTIME() AS x ON ...`", name.span());
            }
            TableFactor::Table { name, args: Some(arguments), .. } => {
                return self.table_function(name, &arguments.args);
            }
            TableFactor::Function { name, args, .. } if time_windows::named(name).is_none() => {
                return self.table_function(name, args);
            }
            TableFactor::TableFunction { expr, .. } => self.refuse("`TABLE(...)`", WINDOW_SPELLING, expr.span()),
            TableFactor::MatchRecognize { .. } => {
                self.refuse(
                    "`MATCH_RECOGNIZE`",
                    "compare a row with its neighbours by `lag` and `lead`, or use SESSION",
                    factor.span(),
                );
            }
            TableFactor::Table { name, version: None, sample: None, with_hints, partitions, .. }
                if with_hints.is_empty() && partitions.is_empty() =>
            {
                match name.0.as_slice() {
                    [part] if let Some(name) = part.as_ident() => return self.table(name),
                    [schema, part]
                        if schema.to_string().eq_ignore_ascii_case("public")
                            && let Some(name) = part.as_ident() =>
                    {
                        return self.table(name);
                    }
                    _ => {
                        let problem =
                            Problem::new(format!("`{name}` is not a source or view"), "the only schema is `public`");
                        self.problems.push(problem.with_code(sqlstate::UNKNOWN_TABLE).at(name.span()));
                    }
                }
            }
            TableFactor::NestedJoin { .. }
            | TableFactor::Derived { sample: None, .. }
            | TableFactor::UNNEST { with_offset: false, .. } => {}
            _ => self.refuse(
                &format!("`{:.60}`", factor.to_string()),
                "FROM takes a name, a subquery or a function",
                factor.span(),
            ),
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Function(function) => self.problems.extend(function_refusal(function)),
            Expr::Value(literal) if self.usage == Use::View && matches!(literal.value, Value::Placeholder(_)) => {
                self.refuse("a parameter", "write its value", literal.span);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.problems.extend(forms::refusal(expr));
        ControlFlow::Continue(())
    }
}
