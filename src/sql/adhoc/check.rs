//! Refuses, by name and at its place, what an ad hoc query cannot have. DataFusion would silently drop some of it.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    Expr, Function, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, Query, Select, SetExpr, Spanned,
    TableFactor, Visit, Visitor,
};

use super::parse::read_only;
use crate::sql::functions::aggregates;
use crate::sql::syntax::ctes::Ctes;
use crate::sql::syntax::expansion::planned_size;
use crate::sql::syntax::supported::function_refusal;
use crate::sql::syntax::{forms, markers, nesting};
use crate::sql::{Problem, sqlstate};

const MAX_PLANNED_SIZE: usize = 200_000;
/// Of tables and SELECTs together. A CTE counts for each use, as it is planned anew for each.
const MAX_PARTS: usize = 1200;
const SEE_MANUAL: &str = "see docs/queries.md for what a query can use";

pub struct Checked {
    /// Other than CTEs.
    pub tables: Vec<Ident>,
    /// Whether a subquery has a CTE, which can then read the queries around it.
    pub has_inner_cte: bool,
}

pub fn check(query: &Query) -> Result<Checked, Problem> {
    nesting::check(query)?;
    let mut checker = Checker::default();
    _ = query.visit(&mut checker);
    if let Some(problem) = checker.problem {
        return Err(problem);
    }
    if planned_size(query) > MAX_PLANNED_SIZE {
        return Err(too_complex(format!("the expressions come to more than {MAX_PLANNED_SIZE} parts")));
    }
    Ok(Checked { tables: checker.tables, has_inner_cte: checker.with_count > usize::from(query.with.is_some()) })
}

fn too_complex(message: String) -> Problem {
    Problem::new(message, "split the query up").with_code(sqlstate::TOO_COMPLEX)
}

#[derive(Default)]
struct Checker {
    problem: Option<Problem>,
    tables: Vec<Ident>,
    ctes: Ctes,
    with_count: usize,
}

impl Checker {
    fn stop_at(&mut self, problem: Option<Problem>) -> ControlFlow<()> {
        self.problem = problem;
        if self.problem.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn count_part(&mut self, name: &Ident) -> Option<Problem> {
        let is_too_many = self.ctes.count_read(name) > MAX_PARTS;
        is_too_many.then(|| too_complex(format!("the query has more than {MAX_PARTS} tables and SELECTs")))
    }
}

fn only_reads(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => only_reads(left) && only_reads(right),
        SetExpr::Select(select) => select.into.is_none(),
        _ => matches!(body, SetExpr::Query(_) | SetExpr::Values(_) | SetExpr::Table(_)),
    }
}

fn refused_join(joins: &[Join]) -> Option<Problem> {
    use JoinOperator as J;
    let is_supported = |join: &&Join| match &join.join_operator {
        J::CrossJoin(how) => *how == JoinConstraint::None,
        J::Join(how)
        | J::Inner(how)
        | J::Left(how)
        | J::LeftOuter(how)
        | J::Right(how)
        | J::RightOuter(how)
        | J::FullOuter(how) => *how != JoinConstraint::None,
        _ => false,
    };
    let refused = joins.iter().find(|join| !is_supported(join))?;
    let hint = "use CROSS JOIN, or INNER, LEFT, RIGHT or FULL JOIN with ON or USING";
    Some(Problem::unsupported("this kind of `JOIN`", hint).at(refused.relation.span()))
}

fn refused_function(function: &Function) -> Option<Problem> {
    let name = function.name.to_string().trim_matches(['"', '`']).to_lowercase();
    let is_window_function = markers::WINDOW_FUNCTIONS.contains(&name.as_str());
    let is_aggregate = aggregates::find(&name).is_some();
    let problem = match &function.over {
        // A parameter.
        _ if name.starts_with('$') => return None,
        Some(_) if is_window_function || is_aggregate => return None,
        Some(_) => Problem::unsupported(&format!("the window function `{name}`"), SEE_MANUAL),
        None if is_window_function && !is_aggregate => {
            Problem::new(format!("`{name}` needs OVER"), "add `OVER (ORDER BY ...)`")
        }
        None => return function_refusal(function),
    };
    Some(problem.at(function.name.span()))
}

impl Visitor for Checker {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.ctes.enter(query);
        self.with_count += usize::from(query.with.is_some());
        let has_other_clause = query.fetch.is_some()
            || query.settings.is_some()
            || query.for_clause.is_some()
            || query.format_clause.is_some()
            || !query.pipe_operators.is_empty();
        let problem = if !query.locks.is_empty() || !only_reads(&query.body) {
            Some(read_only())
        } else if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            Some(Problem::unsupported("`WITH RECURSIVE`", SEE_MANUAL).at(with.with_token.0.span))
        } else {
            has_other_clause
                .then(|| Problem::unsupported("`WITH TIES`, `PERCENT`, `SETTINGS`, `FORMAT` or `|>`", "remove it"))
        };
        self.stop_at(problem)
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let has_modifiers =
            matches!(&select.group_by, GroupByExpr::All(more) | GroupByExpr::Expressions(_, more) if !more.is_empty());
        let has_other_clause = has_modifiers
            || select.prewhere.is_some()
            || !select.connect_by.is_empty()
            || !select.distribute_by.is_empty();
        if has_other_clause {
            let problem =
                Problem::unsupported("`WITH ROLLUP`, `PREWHERE`, `CONNECT BY` or `DISTRIBUTE BY`", SEE_MANUAL);
            return self.stop_at(Some(problem.at(select.select_token.0.span)));
        }
        let problem = select.from.iter().find_map(|from| refused_join(&from.joins));
        let problem = problem.or_else(|| self.count_part(&Ident::new("")));
        self.stop_at(problem)
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        let problem =
            match factor {
                TableFactor::Table {
                    name, args: None, version: None, sample: None, with_hints, partitions, ..
                } if with_hints.is_empty() && partitions.is_empty() => match &name.0[..] {
                    [part] if let Some(name) = part.as_ident() => {
                        if !self.ctes.contains(name) {
                            self.tables.push(name.clone());
                        }
                        self.count_part(name)
                    }
                    _ => {
                        let problem =
                            Problem::new(format!("there is no table `{name}`"), "views are in the schema `public`");
                        Some(problem.with_code(sqlstate::UNKNOWN_TABLE).at(name.span()))
                    }
                },
                TableFactor::NestedJoin { table_with_joins, .. } => refused_join(&table_with_joins.joins),
                TableFactor::Derived { sample: None, .. } | TableFactor::UNNEST { .. } => None,
                _ => {
                    let hint = "FROM takes a name, a subquery, `unnest` or `generate_series`";
                    Some(Problem::unsupported(&format!("`{:.60}`", factor.to_string()), hint).at(factor.span()))
                }
            };
        self.stop_at(problem)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let problem = match expr {
            Expr::Function(function) => refused_function(function),
            Expr::Subquery(subquery) | Expr::InSubquery { subquery, .. }
                if subquery.body.as_select().is_some_and(|select| select.projection.is_empty()) =>
            {
                Some(Problem::new("the subquery has no column", "select one").with_code(sqlstate::SYNTAX))
            }
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => {
                Some(Problem::unsupported("`GROUPING SETS`, `CUBE` or `ROLLUP`", "use UNION ALL").at(expr.span()))
            }
            _ => forms::refusal(expr),
        };
        self.stop_at(problem)
    }
}
