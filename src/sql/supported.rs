//! Refuses, by name and at its place, what cannot be maintained. DataFusion would plan some of it,
//! and silently drop the rest.

use std::ops::ControlFlow;

use datafusion_expr::Volatility;
use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, JoinConstraint,
    JoinOperator, Query, Select, SetExpr, SetOperator, Spanned, TableFactor, Visit, Visitor,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::catalog::FUNCTIONS;
use super::{Problem, aggregates};
use crate::topology::did_you_mean;

pub const NO_JOINS: &str = "a view reads one source or view, or a UNION ALL of them";
const NO_RANKING: &str = "`first_value` and `last_value` with `ORDER BY` pick one row of each group";
const MAX_DEPTH: usize = 500;
/// A CTE is planned anew for each use, so a short text can ask for a vast plan.
const MAX_READS: usize = 200;
/// Calls that the planner handles itself.
const BUILT_IN: [&str; 2] = ["unnest", "make_map"];

/// Gives the names of the tables read, other than CTEs.
pub fn check(tree: &impl Visit) -> Result<Vec<Ident>, Vec<Problem>> {
    let mut checker = Checker::default();
    _ = tree.visit(&mut checker);
    if checker.problems.is_empty() { Ok(checker.tables) } else { Err(checker.problems) }
}

/// The CTEs in scope during a walk of a query. One is in scope only after its own definition.
#[derive(Default)]
pub struct Ctes(Vec<Scope>);

struct Scope {
    names: Vec<String>,
    /// How many tables each of the CTEs defined so far reads, and then how many the query's body does.
    defined: Vec<usize>,
    reads: usize,
}

impl Ctes {
    pub fn enter(&mut self, query: &Query) {
        let names = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase());
        self.0.push(Scope { names: names.collect(), defined: Vec::new(), reads: 0 });
    }

    pub fn leave(&mut self) {
        let reads = self.0.pop().map_or(0, |scope| scope.reads);
        // A query's first children are its CTEs, in order.
        match self.0.last_mut() {
            Some(scope) if scope.defined.len() < scope.names.len() => scope.defined.push(reads),
            Some(scope) => scope.reads += reads,
            None => {}
        }
    }

    pub fn contains(&self, name: &Ident) -> bool {
        self.reads_of(name).is_some()
    }

    fn reads_of(&self, name: &Ident) -> Option<usize> {
        let mut defined = self.0.iter().rev().flat_map(|scope| scope.names.iter().zip(&scope.defined));
        defined.find(|(known, _)| **known == name.value.to_lowercase()).map(|(_, reads)| *reads)
    }

    /// Counts a use of `name`, and gives how many tables the queries around it now read.
    fn count_read(&mut self, name: &Ident) -> usize {
        let reads = self.reads_of(name).unwrap_or(1);
        self.0.last_mut().into_iter().for_each(|scope| scope.reads += reads);
        self.0.iter().map(|scope| scope.reads).sum()
    }
}

#[derive(Default)]
struct Checker {
    problems: Vec<Problem>,
    tables: Vec<Ident>,
    ctes: Ctes,
    depth: usize,
}

impl Checker {
    fn refuse(&mut self, what: &str, hint: &str, span: Span) {
        self.problems.push(Problem::unsupported(what, hint).at(span));
    }

    fn table(&mut self, name: &Ident) -> ControlFlow<()> {
        self.tables.extend((!self.ctes.contains(name)).then(|| name.clone()));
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
                self.refuse(&format!("`{op}`"), NO_JOINS, right.span());
            }
            self.set_expression(right);
            body = left;
        }
        if !matches!(body, SetExpr::Select(_) | SetExpr::Query(_)) {
            self.problems
                .push(Problem::new("only SELECT can be used here", "select from a source or a view").at(body.span()));
        }
    }

    fn function(&mut self, function: &Function) {
        let (name, span) = (function.name.to_string().trim_matches(['"', '`']).to_lowercase(), function.name.span());
        let volatility = FUNCTIONS.scalar.get(&name).map(|function| function.signature().volatility);
        let is_aggregate = aggregates::find(&name).is_some();
        let problem = if function.over.is_some() {
            Problem::unsupported(&format!("the window function `{name}(...) OVER`"), NO_RANKING)
        } else if !function.within_group.is_empty() {
            Problem::unsupported("`WITHIN GROUP`", "put `ORDER BY` inside the call")
        } else if matches!(&function.args, FunctionArguments::List(list) if list.args.iter().any(|argument| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)))))
        {
            Problem::new(format!("`{name}` cannot take all of a table's columns"), "write `count(*)`, or name a column")
        } else if volatility == Some(Volatility::Volatile) {
            let hint = "a view must come out the same when its input is replayed; have the producer add the value";
            Problem::new(format!("`{name}` is volatile, so no view can use it"), hint)
        } else if volatility == Some(Volatility::Stable) || name == "proctime" {
            Problem::unsupported(&format!("`{name}`, which reads the clock,"), "`_timestamp` is the record's own time")
        } else if is_aggregate || BUILT_IN.contains(&name.as_str()) {
            return;
        } else if volatility.is_some() {
            if function.filter.is_none() {
                return;
            }
            Problem::new(format!("`{name}` is not an aggregate, so it takes no FILTER"), "use CASE")
        } else if FUNCTIONS.other_aggregates.contains(&name) {
            Problem::unsupported(
                &format!("the aggregate `{name}`"),
                &format!("use one of {}", aggregates::names().collect::<Vec<_>>().join(", ")),
            )
        } else {
            let known =
                FUNCTIONS.scalar.keys().map(String::as_str).chain(aggregates::names().map(|name| -> &str { name }));
            Problem::new(format!("unknown function `{name}`"), did_you_mean(&name, known))
        };
        self.problems.push(problem.at(span));
    }
}

impl Visitor for Checker {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        self.ctes.enter(query);
        if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            self.refuse("`WITH RECURSIVE`", "views cannot form a cycle", with.with_token.0.span);
        }
        match (&query.order_by, &query.limit_clause) {
            (_, Some(limit)) => self.refuse("`LIMIT` or `OFFSET`", NO_RANKING, limit.span()),
            (Some(order), None) => {
                let hint = "remove it: a table is listed in key order, and a stream is in log order";
                self.problems.push(Problem::new("`ORDER BY` cannot order a view", hint).at(order.span()));
            }
            (None, None) => {}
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
            ("`DISTINCT ON`", matches!(select.distinct, Some(Distinct::On(_))), NO_RANKING),
            ("`QUALIFY`", select.qualify.is_some(), NO_RANKING),
            ("`TOP`", select.top.is_some(), NO_RANKING),
            ("`SELECT INTO`", select.into.is_some(), "give the view a `topic`"),
            ("`PREWHERE`", select.prewhere.is_some(), "use WHERE"),
            ("`CONNECT BY`", !select.connect_by.is_empty(), "views cannot form a cycle"),
            ("`DISTRIBUTE BY`", !select.distribute_by.is_empty(), "give the view a `key`"),
            ("`WITH ROLLUP`, `CUBE` or `TOTALS`", has_modifiers, "write one view for each grouping"),
        ];
        clauses.iter().filter(|(_, present, _)| *present).for_each(|(what, _, hint)| self.refuse(what, hint, span));

        if select.from.first().is_none_or(|from| matches!(from.relation, TableFactor::UNNEST { .. })) {
            self.problems.push(Problem::new("this SELECT reads no source or view", "add `FROM name`").at(span));
        }
        let listed = select.from.iter().skip(1).map(|from| (&from.relation, true));
        let joined = select.from.iter().flat_map(|from| &from.joins);
        let joined =
            joined.map(|join| (&join.relation, join.join_operator == JoinOperator::CrossJoin(JoinConstraint::None)));
        for (relation, is_cross) in listed.chain(joined) {
            if !matches!(relation, TableFactor::UNNEST { .. } | TableFactor::Function { lateral: true, .. }) {
                self.refuse("`JOIN`", NO_JOINS, relation.span());
            } else if !is_cross {
                self.refuse(
                    "this kind of `JOIN`",
                    "write `CROSS JOIN UNNEST(...)`, and put the condition in WHERE",
                    relation.span(),
                );
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        match factor {
            TableFactor::Table { name, args: Some(_), .. } => {
                let hint = "for fixed periods, group by `date_trunc` or `date_bin` of the time";
                self.refuse(&format!("`{}(...)`", name.to_string().to_uppercase()), hint, name.span());
            }
            TableFactor::Table { name, version: None, sample: None, with_hints, partitions, .. }
                if with_hints.is_empty() && partitions.is_empty() =>
            {
                match name.0.as_slice() {
                    [part] if let Some(name) = part.as_ident() => return self.table(name),
                    _ => self.problems.push(
                        Problem::new(format!("`{name}` is not a source or view"), "names have no schema")
                            .at(name.span()),
                    ),
                }
            }
            TableFactor::Function { name, .. } if name.to_string().eq_ignore_ascii_case("unnest") => {}
            TableFactor::Derived { lateral: false, sample: None, .. }
            | TableFactor::UNNEST { .. }
            | TableFactor::NestedJoin { .. } => {}
            _ => self.refuse(
                &format!("`{:.60}`", factor.to_string()),
                "FROM takes a name, a subquery or UNNEST",
                factor.span(),
            ),
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.problems.push(Problem::new(
                format!("an expression is nested more than {MAX_DEPTH} deep"),
                "use `IN (...)` for a long list of ORs",
            ));
            return ControlFlow::Break(());
        }
        match expr {
            Expr::Function(function) => self.function(function),
            Expr::InSubquery { subquery, .. } => self.refuse("`IN (SELECT ...)`", NO_JOINS, subquery.span()),
            Expr::Exists { subquery, .. } => self.refuse("`EXISTS`", NO_JOINS, subquery.span()),
            Expr::Subquery(subquery) => self.refuse("a subquery inside an expression", NO_JOINS, subquery.span()),
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => {
                self.refuse("`GROUPING SETS`, `CUBE` or `ROLLUP`", "write one view for each grouping", expr.span());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
