//! Writes `USING` and `NATURAL` joins with `ON`, and spells out what their shared columns and `*` stand for.
//! DataFusion takes a shared column from one side, even where that side is padding.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, Distinct, Expr, Ident, Join, JoinConstraint, JoinOperator, OrderByKind, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, Spanned, TableAlias, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut,
};

use super::build::{arguments_of, binary, call};
use crate::sql::{Problem, limits, sqlstate};

const MAX_COLUMNS: usize = 10_000;

/// A table's columns, by its name.
pub type ColumnsOf<'a> = &'a dyn Fn(&str) -> Vec<String>;

/// Says whether it has changed anything.
pub fn rewrite(query: &mut Query, columns_of: ColumnsOf) -> Result<bool, Problem> {
    if query.visit(&mut Search).is_continue() {
        return Ok(false);
    }
    let mut rewriter = Rewriter {
        tables: Tables { columns_of, ctes: Vec::new(), is_substituting: true },
        scopes: Vec::new(),
        problem: None,
    };
    _ = query.visit(&mut rewriter);
    rewriter.problem.map_or(Ok(true), Err)
}

/// Stops at the first join that shares columns.
struct Search;

impl VisitorMut for Search {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.from.iter_mut().any(shares_columns) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// A column that FROM shows.
#[derive(Clone)]
struct Shown {
    name: String,
    value: Expr,
    /// Whether `USING` has made it of two.
    is_shared: bool,
}

fn is_named(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

fn constraint(join: &mut Join) -> Option<&mut JoinConstraint> {
    use JoinOperator as J;
    match &mut join.join_operator {
        J::Join(how)
        | J::Inner(how)
        | J::Left(how)
        | J::LeftOuter(how)
        | J::Right(how)
        | J::RightOuter(how)
        | J::FullOuter(how) => Some(how),
        _ => None,
    }
}

fn shares_columns(from: &mut TableWithJoins) -> bool {
    let is_nested = |factor: &mut TableFactor| {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            shares_columns(table_with_joins)
        } else {
            false
        }
    };
    let shares = |join: &mut Join| {
        matches!(constraint(join), Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
            || is_nested(&mut join.relation)
    };
    is_nested(&mut from.relation) || from.joins.iter_mut().any(shares)
}

fn renamed(mut names: Vec<String>, alias: Option<&TableAlias>) -> Vec<String> {
    for (place, column) in alias.iter().flat_map(|alias| &alias.columns).enumerate() {
        match names.get_mut(place) {
            Some(name) => name.clone_from(&column.name.value),
            None => names.push(column.name.value.clone()),
        }
    }
    names
}

/// Its name, and its columns.
type Cte = (String, Vec<String>);

struct Tables<'a> {
    columns_of: ColumnsOf<'a>,
    /// The innermost last.
    ctes: Vec<Cte>,
    is_substituting: bool,
}

impl Tables<'_> {
    /// Gives how many CTEs there were before.
    fn enter(&mut self, query: &Query) -> usize {
        let before = self.ctes.len();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let columns = renamed(self.outputs(&cte.query), Some(&cte.alias));
            self.ctes.push((cte.alias.name.value.clone(), columns));
        }
        before
    }

    fn outputs(&mut self, query: &Query) -> Vec<String> {
        let before = self.enter(query);
        let mut body = &*query.body;
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        let names = match body {
            SetExpr::Query(inner) => self.outputs(inner),
            SetExpr::Select(select) => self.selected(select),
            _ => Vec::new(),
        };
        self.ctes.truncate(before);
        names
    }

    fn selected(&mut self, select: &Select) -> Vec<String> {
        let mut names = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                    names.push(name.value.clone())
                }
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => {
                    names.extend(path.last().map(|name| name.value.clone()))
                }
                SelectItem::Wildcard(_) => names.extend(self.shown_by(select).into_iter().map(|column| column.name)),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    let factors = select.from.iter().flat_map(|from| {
                        [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
                    });
                    let is_own = |column: &Shown| matches!(&column.value, Expr::CompoundIdentifier(path) if is_named(&path[0].value, table.to_string().trim_matches('"')));
                    for factor in factors {
                        let columns = self.without_substituting(|tables| tables.factor(&mut factor.clone()));
                        names.extend(columns.into_iter().filter(is_own).map(|column| column.name));
                    }
                }
                other => names.push(other.to_string()),
            }
            // Each level of `*, *` doubles them. The planner refuses what is cut off here.
            names.truncate(MAX_COLUMNS);
        }
        names
    }

    /// What is wrong with its joins shows when they themselves are rewritten.
    fn shown_by(&mut self, select: &Select) -> Vec<Shown> {
        select
            .from
            .iter()
            .flat_map(|from| self.without_substituting(|tables| tables.joined(&mut from.clone())))
            .collect()
    }

    /// For the names alone. Substituting asks for the names of subqueries, so it would repeat the work at each level.
    fn without_substituting(&mut self, find: impl FnOnce(&mut Self) -> Result<Vec<Shown>, Problem>) -> Vec<Shown> {
        let was_substituting = std::mem::replace(&mut self.is_substituting, false);
        let columns = find(self).unwrap_or_default();
        self.is_substituting = was_substituting;
        columns
    }

    /// A subquery gets a name, if it has none.
    fn factor(&mut self, factor: &mut TableFactor) -> Result<Vec<Shown>, Problem> {
        limits::check_deadline()?;
        let start = factor.span().start;
        let (names, table, alias) = match factor {
            TableFactor::Table { name, alias, .. } => {
                let Some(table) = name.0.last().and_then(|part| part.as_ident()) else { return Ok(Vec::new()) };
                let cte = self.ctes.iter().rev().find(|(name, _)| is_named(name, &table.value));
                (
                    cte.map_or_else(|| (self.columns_of)(&table.value), |(_, columns)| columns.clone()),
                    Some(table.clone()),
                    alias,
                )
            }
            TableFactor::Derived { subquery, alias, .. } => {
                let name = Ident::with_quote('"', format!("(subquery at {}:{})", start.line, start.column));
                alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
                (self.outputs(subquery), None, alias)
            }
            TableFactor::UNNEST { alias, .. } => {
                (Vec::from_iter(alias.iter().map(|alias| alias.name.value.clone())), None, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                if shares_columns(table_with_joins) {
                    return Err(Problem::unsupported(
                        "a name for a join that has `USING`",
                        "put the join in a subquery",
                    ));
                }
                (self.joined(table_with_joins)?.into_iter().map(|column| column.name).collect(), None, alias)
            }
            _ => return Ok(Vec::new()),
        };
        let table = alias.as_ref().map(|alias| alias.name.clone()).or(table);
        let shown = |name: String| {
            let path = table.iter().cloned().chain([Ident::with_quote('"', &name)]).collect();
            Shown { name, value: Expr::CompoundIdentifier(path), is_shared: false }
        };
        Ok(renamed(names, alias.as_ref()).into_iter().map(shown).collect())
    }

    /// Also rewrites its joins.
    fn joined(&mut self, from: &mut TableWithJoins) -> Result<Vec<Shown>, Problem> {
        let mut left = self.factor(&mut from.relation)?;
        for join in &mut from.joins {
            self.substitute_if_lateral(&mut join.relation, &left);
            let mut right = self.factor(&mut join.relation)?;
            let operator = join.join_operator.clone();
            let span = join.relation.span();
            let names = match constraint(join) {
                Some(JoinConstraint::Using(names)) => {
                    Vec::from_iter(names.iter().map(|name| name.to_string().trim_matches('"').to_owned()))
                }
                Some(JoinConstraint::Natural) => {
                    let is_common = |name: &String| right.iter().any(|column| is_named(&column.name, name));
                    left.iter().map(|column| column.name.clone()).filter(is_common).collect()
                }
                other => {
                    left.extend(right);
                    if let Some(JoinConstraint::On(condition)) = other {
                        self.substitute(condition, &left);
                    }
                    continue;
                }
            };
            let mut shared = Vec::new();
            let mut equalities = Vec::new();
            for name in names {
                let first = take_column(&mut left, &name, "left").map_err(|problem| problem.at(span))?;
                let second = take_column(&mut right, &name, "right").map_err(|problem| problem.at(span))?;
                equalities.push(binary(first.value.clone(), BinaryOperator::Eq, second.value.clone()));
                let value = match operator {
                    JoinOperator::Right(_) | JoinOperator::RightOuter(_) => second.value,
                    JoinOperator::FullOuter(_) => {
                        let earlier = arguments_of(&first.value, "coalesce").unwrap_or_else(|| vec![&first.value]);
                        call("coalesce", earlier.into_iter().cloned().chain([second.value]))
                    }
                    _ => first.value,
                };
                shared.push(Shown { name: first.name, value, is_shared: true });
            }
            let condition = equalities.into_iter().reduce(|all, next| binary(all, BinaryOperator::And, next));
            if let Some(how) = constraint(join) {
                *how = JoinConstraint::On(condition.unwrap_or_else(|| Expr::value(Value::Boolean(true))));
            }
            left = [shared, left, right].concat();
        }
        Ok(left)
    }

    fn substitute_if_lateral(&mut self, factor: &mut TableFactor, earlier: &[Shown]) {
        if let TableFactor::Derived { lateral: true, .. } | TableFactor::UNNEST { .. } = factor {
            self.substitute(factor, earlier);
        }
    }

    /// Replaces each plain name of a shared column.
    fn substitute(&mut self, tree: &mut impl VisitMut, columns: &[Shown]) {
        let is_unique =
            |column: &&Shown| columns.iter().filter(|other| is_named(&other.name, &column.name)).count() == 1;
        let shared = Vec::from_iter(columns.iter().filter(|column| column.is_shared).filter(is_unique));
        if self.is_substituting && !shared.is_empty() {
            _ = tree.visit(&mut Substitution { tables: self, shared, subqueries: Vec::new() });
        }
    }
}

fn take_column(columns: &mut Vec<Shown>, name: &str, side: &str) -> Result<Shown, Problem> {
    let mut found = Vec::from_iter(columns.extract_if(.., |column| is_named(&column.name, name)));
    let (count, code) = match found.len() {
        1 => return Ok(found.remove(0)),
        0 => ("no", sqlstate::UNKNOWN_COLUMN),
        _ => ("more than one", sqlstate::AMBIGUOUS_COLUMN),
    };
    Err(Problem::new(format!("the join's {side} side has {count} column `{name}`"), "write the equalities after ON")
        .with_code(code))
}

fn selects(body: &SetExpr) -> Vec<&Select> {
    match body {
        SetExpr::Select(select) => vec![select],
        SetExpr::SetOperation { left, right, .. } => [selects(left), selects(right)].concat(),
        _ => Vec::new(),
    }
}

struct Substitution<'a, 'b> {
    tables: &'a mut Tables<'b>,
    shared: Vec<&'a Shown>,
    /// For each that it is in: how many CTEs there were before it, and its own columns, which hide the outer ones.
    subqueries: Vec<(usize, Vec<Shown>)>,
}

impl VisitorMut for Substitution<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let before = self.tables.enter(query);
        let own = selects(&query.body).into_iter().flat_map(|select| self.tables.shown_by(select)).collect();
        self.subqueries.push((before, own));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.tables.ctes.truncate(self.subqueries.pop().map_or(0, |(before, _)| before));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expr
            && let Some(column) = self.shared.iter().find(|column| is_named(&column.name, &name.value))
            && !self.subqueries.iter().flat_map(|(_, own)| own).any(|own| is_named(&own.name, &name.value))
        {
            *expr = column.value.clone();
        }
        ControlFlow::Continue(())
    }
}

struct Rewriter<'a> {
    tables: Tables<'a>,
    /// For each query that it is in: how many CTEs there were before it, and those of its own that are yet to be visited.
    scopes: Vec<(usize, std::vec::IntoIter<Cte>)>,
    problem: Option<Problem>,
}

impl Rewriter<'_> {
    fn body(&mut self, body: &mut SetExpr, order: &mut [&mut Expr]) -> Result<(), Problem> {
        match body {
            SetExpr::Select(select) => self.select(select, order),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(left, &mut []).and_then(|()| self.body(right, &mut []))
            }
            _ => Ok(()),
        }
    }

    fn select(&mut self, select: &mut Select, order: &mut [&mut Expr]) -> Result<(), Problem> {
        if !select.from.iter_mut().any(shares_columns) {
            return Ok(());
        }
        let outputs = self.tables.selected(select);
        let mut from = std::mem::take(&mut select.from);
        let mut shown = Vec::new();
        for item in &mut from {
            self.tables.substitute_if_lateral(&mut item.relation, &shown);
            shown.extend(self.tables.joined(item)?);
        }
        let named = |expr: Expr, name: &str| SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) };
        for item in std::mem::take(&mut select.projection) {
            match item {
                SelectItem::Wildcard(options) if !options.to_string().is_empty() => {
                    return Err(Problem::unsupported(
                        "`*` with options over a join that has `USING`",
                        "name the columns",
                    ));
                }
                SelectItem::Wildcard(_) => {
                    select.projection.extend(shown.iter().map(|column| match column.is_shared {
                        true => named(column.value.clone(), &column.name),
                        false => SelectItem::UnnamedExpr(column.value.clone()),
                    }))
                }
                SelectItem::UnnamedExpr(Expr::Identifier(name))
                    if shown.iter().any(|column| column.is_shared && is_named(&column.name, &name.value)) =>
                {
                    select.projection.push(named(Expr::Identifier(name.clone()), &name.value));
                }
                other => select.projection.push(other),
            }
        }
        let mut distinct = select.distinct.take();
        self.tables.substitute(select, &shown);
        select.from = from;
        let distinct_on = if let Some(Distinct::On(keys)) = &mut distinct { &mut keys[..] } else { &mut [] };
        for key in distinct_on.iter_mut().chain(order.iter_mut().map(|key| &mut **key)) {
            let is_output =
                matches!(key, Expr::Identifier(name) if outputs.iter().any(|output| is_named(output, &name.value)));
            if !is_output {
                self.tables.substitute(key, &shown);
            }
        }
        select.distinct = distinct;
        Ok(())
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let before = self.tables.enter(query);
        let mut order = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => Vec::from_iter(keys.iter_mut().map(|key| &mut key.expr)),
            _ => Vec::new(),
        };
        self.problem = self.body(&mut query.body, &mut order).err();
        // Each CTE comes into scope again once its own query has been visited.
        let pending = self.tables.ctes.split_off(before);
        self.scopes.push((before, pending.into_iter()));
        if self.problem.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.tables.ctes.truncate(self.scopes.pop().map_or(0, |(before, _)| before));
        // A query's first children are its CTEs, in order.
        self.tables.ctes.extend(self.scopes.last_mut().and_then(|(_, pending)| pending.next()));
        ControlFlow::Continue(())
    }
}
