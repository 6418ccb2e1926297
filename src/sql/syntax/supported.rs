//! Refuses, by name and at its place, what cannot be maintained. DataFusion would plan some of it,
//! and silently drop the rest.

use std::ops::ControlFlow;

use datafusion_expr::Volatility;
use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, Join,
    JoinConstraint, JoinOperator, LimitClause, Query, Select, SelectItem, SetExpr, SetOperator, Spanned, TableFactor,
    Visit, Visitor,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::build::plain_arguments;
use super::ctes::Ctes;
use super::dialects::WINDOW_SPELLING;
use super::expansion::planned_size;
use super::{as_of, forms, markers, nesting};
use crate::sql::binding::library::LIBRARY;
use crate::sql::functions::{aggregates, registry};
use crate::sql::{Problem, sqlstate};
use crate::topology::did_you_mean;

const USE_RANKING: &str = "rank with `row_number() OVER (PARTITION BY ... ORDER BY ...)`, and bound that in QUALIFY";
const MAX_PLANNED_SIZE: usize = 200_000;
/// A CTE is planned anew for each use, so a short text can ask for a vast plan.
const MAX_READS: usize = 200;

/// Gives the names of the tables read, other than CTEs.
pub fn check(tree: &impl Visit) -> Result<Vec<Ident>, Vec<Problem>> {
    nesting::check(tree).map_err(|problem| vec![problem])?;
    let mut checker = Checker::default();
    if tree.visit(&mut checker).is_continue() && planned_size(tree) > MAX_PLANNED_SIZE {
        let message = format!(
            "the expressions come to more than {MAX_PLANNED_SIZE} parts, as BETWEEN, IN, OVERLAPS and coalesce repeat their operands"
        );
        checker.problems.push(Problem::new(message, "compute such an operand in a subquery"));
    }
    if checker.problems.is_empty() { Ok(checker.tables) } else { Err(checker.problems) }
}

#[derive(Default)]
struct Checker {
    problems: Vec<Problem>,
    tables: Vec<Ident>,
    ctes: Ctes,
    /// The subqueries that are the first argument of a window function.
    windowed: Vec<*const Query>,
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
        if self.ctes.count_read(name) <= MAX_READS {
            return ControlFlow::Continue(());
        }
        let problem = Problem::new(
            format!("the query reads its tables more than {MAX_READS} times"),
            "split it into several views",
        );
        self.problems.push(problem.at(name.span));
        ControlFlow::Break(())
    }

    fn set_expression(&mut self, mut body: &SetExpr) {
        while let SetExpr::SetOperation { left, op, right, .. } = body {
            if *op != SetOperator::Union {
                self.refuse(&format!("`{op}`"), "use `EXISTS` or `NOT EXISTS`", right.span());
            }
            self.set_expression(right);
            body = left;
        }
        if !matches!(body, SetExpr::Select(_) | SetExpr::Query(_)) {
            self.report("only SELECT can be used here", "select from a source or a view", body.span());
        }
    }

    fn joins(&mut self, joins: &[Join], may_select_all: bool) {
        self.problems.extend(joins.iter().filter_map(|join| join_refusal(join, may_select_all)));
    }
}

fn join_refusal(Join { relation, join_operator, .. }: &Join, may_select_all: bool) -> Option<Problem> {
    use JoinOperator as J;
    let is_unnest = matches!(relation, TableFactor::UNNEST { .. } | TableFactor::Function { lateral: true, .. });
    let (what, hint) = match join_operator {
        J::CrossJoin(JoinConstraint::None) => return None,
        _ if is_unnest => ("this kind of `JOIN`", "write `CROSS JOIN UNNEST(...)`, and put the condition in WHERE"),
        J::Join(how)
        | J::Inner(how)
        | J::Left(how)
        | J::LeftOuter(how)
        | J::Right(how)
        | J::RightOuter(how)
        | J::FullOuter(how) => {
            // DataFusion takes a shared column from one side, even where that side is padding.
            let is_safe = matches!(join_operator, J::Join(_) | J::Inner(_))
                || !may_select_all && matches!(join_operator, J::Left(_) | J::LeftOuter(_));
            match how {
                JoinConstraint::On(_) => return None,
                JoinConstraint::Using(_) if is_safe => return None,
                JoinConstraint::Using(_) => ("`USING` in this outer join", "write the equalities after ON"),
                _ => ("a `JOIN` without ON", "write the equalities after ON"),
            }
        }
        _ => ("this kind of `JOIN`", "use INNER, LEFT, RIGHT or FULL JOIN, `IN` or `EXISTS`"),
    };
    Some(Problem::unsupported(what, hint).at(relation.span()))
}

pub fn function_refusal(function: &Function) -> Option<Problem> {
    let name = function.name.to_string().trim_matches(['"', '`']).to_lowercase();
    let span = function.name.span();
    let is_scalar = registry::names().any(|known| known == name) || markers::scalar_named(&name).is_some();
    let volatility = LIBRARY.get(&name).filter(|_| !is_scalar).map(|function| function.signature().volatility);
    let is_aggregate = aggregates::find(&name).is_some();
    let problem = if markers::RANKINGS.contains(&name.as_str()) {
        if function.over.is_some() && function.filter.is_none() {
            return None;
        }
        Problem::new(format!("`{name}` takes OVER, and no FILTER"), USE_RANKING)
    } else if function.over.is_some() {
        let hint = "`row_number` and `rank` are; for totals, use GROUP BY, in a window if need be";
        Problem::unsupported(&format!("the window function `{name}(...) OVER`"), hint)
    } else if name == "proctime" {
        Problem::new(
            "`proctime` has a meaning only in `FOR SYSTEM_TIME AS OF PROCTIME()`",
            "`_timestamp` is the record's own time",
        )
    } else if !is_aggregate && (aggregates::is_lacking(&name) || !function.within_group.is_empty()) {
        Problem::unsupported(
            &format!("the aggregate `{name}`"),
            &format!("use one of {}", aggregates::names().collect::<Vec<_>>().join(", ")),
        )
    } else if !function.within_group.is_empty() {
        Problem::unsupported("`WITHIN GROUP`", "put `ORDER BY` inside the call")
    } else if takes_all_of_a_table(function) {
        Problem::new(format!("`{name}` cannot take all of a table's columns"), "write `count(*)`, or name a column")
    } else if volatility == Some(Volatility::Volatile) {
        let hint = "a view must come out the same when its input is replayed; have the producer add the value";
        Problem::new(format!("`{name}` is volatile, so no view can use it"), hint)
    } else if volatility == Some(Volatility::Stable) {
        Problem::unsupported(&format!("`{name}`, which reads the clock,"), "compare a time with now() in WHERE")
    } else if is_aggregate || name == "unnest" || (is_scalar && function.filter.is_none()) {
        return None;
    } else if is_scalar {
        Problem::new(format!("`{name}` is not an aggregate, so it takes no FILTER"), "use CASE")
    } else if name.contains("json") {
        Problem::unsupported(&format!("the JSON function `{name}`"), forms::NO_JSON)
    } else if ["tumble", "hop", "session"].contains(&name.trim_end_matches("_start").trim_end_matches("_end")) {
        Problem::new(format!("`{name}` is not a function of a row"), WINDOW_SPELLING)
    } else {
        let known = registry::names().chain(aggregates::names());
        Problem::new(format!("unknown function `{name}`"), did_you_mean(&name, known))
            .with_code(sqlstate::UNKNOWN_FUNCTION)
    };
    Some(problem.at(span))
}

impl Visitor for Checker {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        self.ctes.enter(query);
        if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            self.refuse("`WITH RECURSIVE`", "views cannot form a cycle", with.with_token.0.span);
        }
        match (&query.order_by, &query.limit_clause) {
            (None, Some(limit)) => {
                self.report("`LIMIT` must say which rows it keeps", "add `ORDER BY`", limit.span());
            }
            (_, Some(limit @ LimitClause::LimitOffset { limit_by, .. })) if !limit_by.is_empty() => {
                self.refuse("`LIMIT BY`", USE_RANKING, limit.span())
            }
            (Some(order), None) => {
                let hint = "add `LIMIT`, or remove it: a table is listed in key order, and a stream is in log order";
                self.report("`ORDER BY` cannot order a view", hint, order.span());
            }
            _ => {}
        }
        if query.fetch.is_some()
            || !query.locks.is_empty()
            || query.settings.is_some()
            || !query.pipe_operators.is_empty()
        {
            self.refuse("`FETCH`, `FOR UPDATE`, `SETTINGS` or `|>`", "remove it", query.body.span());
        }
        self.set_expression(&query.body);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Self::Break> {
        let span = select.select_token.0.span;
        let has_modifiers =
            matches!(&select.group_by, GroupByExpr::All(more) | GroupByExpr::Expressions(_, more) if !more.is_empty());
        let clauses = [
            ("`DISTINCT ON`", matches!(select.distinct, Some(Distinct::On(_))), USE_RANKING),
            ("`TOP`", select.top.is_some(), "use `ORDER BY ... LIMIT`"),
            ("`SELECT INTO`", select.into.is_some(), "give the view a `topic`"),
            ("`PREWHERE`", select.prewhere.is_some(), "use WHERE"),
            ("`CONNECT BY`", !select.connect_by.is_empty(), "views cannot form a cycle"),
            ("`DISTRIBUTE BY`", !select.distribute_by.is_empty(), "give the view a `key`"),
            ("`WITH ROLLUP`, `CUBE` or `TOTALS`", has_modifiers, "write one view for each grouping"),
        ];
        for (what, is_present, hint) in clauses {
            if is_present {
                self.refuse(what, hint, span);
            }
        }

        if select.from.first().is_none_or(|from| matches!(from.relation, TableFactor::UNNEST { .. })) {
            self.report("this SELECT reads no source or view", "add `FROM name`", span);
        }
        let selects_all = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
        for from in &select.from {
            self.joins(&from.joins, selects_all);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        match factor {
            TableFactor::Table { name, .. } if as_of::marker_of(factor).is_some() => {
                let message = "`FOR SYSTEM_TIME AS OF` belongs on the right side of a JOIN or LEFT JOIN that has ON";
                self.report(message, "write `JOIN t FOR SYSTEM_TIME AS OF PROCTIME() AS x ON ...`", name.span());
            }
            TableFactor::Table { name, args: Some(arguments), .. } if markers::window_function(name).is_some() => {
                match plain_arguments(&arguments.args).as_deref() {
                    Some([Expr::Identifier(table), ..]) => return self.table(table),
                    Some([Expr::Subquery(query), ..]) => self.windowed.push(&**query),
                    _ => self.report("a window starts with the name of a source or view", WINDOW_SPELLING, name.span()),
                }
            }
            TableFactor::Table { name, args: Some(_), .. } => {
                self.refuse(
                    &format!("`{}(...)`", name.to_string().to_uppercase()),
                    "the windows are TUMBLE, HOP and SESSION",
                    name.span(),
                );
            }
            TableFactor::NestedJoin { table_with_joins, .. } => self.joins(&table_with_joins.joins, true),
            TableFactor::TableFunction { expr, .. } => self.refuse("`TABLE(...)`", WINDOW_SPELLING, expr.span()),
            TableFactor::Table { name, version: None, sample: None, with_hints, partitions, .. }
                if with_hints.is_empty() && partitions.is_empty() =>
            {
                match name.0.as_slice() {
                    [part] if let Some(name) = part.as_ident() => return self.table(name),
                    _ => self.report(&format!("`{name}` is not a source or view"), "names have no schema", name.span()),
                }
            }
            TableFactor::Function { name, .. } if name.to_string().eq_ignore_ascii_case("unnest") => {}
            TableFactor::Derived { lateral: false, sample: None, .. } | TableFactor::UNNEST { .. } => {}
            _ => self.refuse(
                &format!("`{:.60}`", factor.to_string()),
                "FROM takes a name, a subquery or UNNEST",
                factor.span(),
            ),
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Function(function) => self.problems.extend(function_refusal(function)),
            Expr::InSubquery { expr, subquery, .. } if matches!(**expr, Expr::Tuple(_)) => {
                self.refuse(
                    "`(a, b) IN (SELECT ...)`",
                    "use `EXISTS`, with an equality for each column",
                    subquery.span(),
                );
            }
            Expr::Subquery(subquery) if !self.windowed.contains(&std::ptr::from_ref(subquery)) => {
                self.refuse(
                    "a subquery as a value",
                    "use `IN` or `EXISTS`, or put it in FROM and join it",
                    subquery.span(),
                );
            }
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => {
                self.refuse("`GROUPING SETS`, `CUBE` or `ROLLUP`", "write one view for each grouping", expr.span());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        self.problems.extend(forms::refusal(expr));
        ControlFlow::Continue(())
    }
}

fn takes_all_of_a_table(function: &Function) -> bool {
    let is_all = |argument| matches!(argument, &FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)));
    matches!(&function.args, FunctionArguments::List(list) if list.args.iter().any(is_all))
}
