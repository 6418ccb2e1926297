//! In `ORDER BY` and `DISTINCT ON`, only a bare name or a number means an output column. DataFusion takes any name for
//! one, even inside an expression. So such a key is selected under a name of its own, which an outer SELECT drops.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, Ident, ObjectName, OrderByKind, Query, Select, SelectItem, SetExpr,
    TableFactor, VisitMut, VisitorMut,
};

use super::column_names::shown;
use super::spelling::template;

pub fn rewrite(query: &mut Query) {
    _ = query.visit(&mut Rewriter);
}

fn expression_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

fn aliased<'a>(select: &'a Select, name: &Ident) -> Option<&'a Expr> {
    select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if shown(&alias.value).eq_ignore_ascii_case(&name.value) => {
            Some(expr)
        }
        _ => None,
    })
}

/// The expression over the input that a key stands for, unless the planner can be left to find it.
fn meaning(key: &Expr, select: &Select) -> Option<Expr> {
    let has_keys_to_match = matches!(select.distinct, Some(Distinct::On(_)));
    let is_selected = || select.projection.iter().filter_map(expression_of).any(|expr| expr == key);
    match key {
        Expr::Nested(inner) => meaning(inner, select),
        Expr::Value(number) if has_keys_to_match => {
            let items = select.projection.get(..number.to_string().parse().ok()?)?;
            items.iter().map(expression_of).collect::<Option<Vec<_>>>()?.pop().cloned()
        }
        Expr::Identifier(name) if has_keys_to_match => aliased(select, name).cloned(),
        Expr::Value(_) | Expr::Identifier(_) => None,
        Expr::CompoundIdentifier(path) if aliased(select, path.last()?).is_none() && !has_keys_to_match => None,
        // Selecting anything else would change what is distinct.
        _ if select.distinct == Some(Distinct::Distinct) && !is_selected() => None,
        _ => Some(key.clone()),
    }
}

/// Gives the names of the columns that it has added.
fn select_keys<'a>(keys: impl Iterator<Item = &'a mut Expr>, select: &mut Select) -> Vec<Ident> {
    let mut added: Vec<(Expr, Ident)> = Vec::new();
    for key in keys {
        let Some(expr) = meaning(key, select) else { continue };
        let place = added.iter().position(|(earlier, _)| *earlier == expr).unwrap_or_else(|| {
            added.push((expr, Ident::with_quote('"', format!("(key {})", added.len() + 1))));
            added.len() - 1
        });
        *key = Expr::Identifier(added[place].1.clone());
    }
    let names = added.iter().map(|(_, name)| name.clone()).collect();
    select.projection.extend(added.into_iter().map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias }));
    names
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        if matches!(select.group_by, GroupByExpr::All(_)) {
            return ControlFlow::Continue(());
        }
        let mut distinct_on = if let Some(Distinct::On(keys)) = &select.distinct { keys.clone() } else { Vec::new() };
        let order = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => &mut keys[..],
            _ => &mut [],
        };
        let added = select_keys(distinct_on.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)), select);
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            *keys = distinct_on;
        }
        if added.is_empty() {
            return ControlFlow::Continue(());
        }
        // With no name, a subquery's columns keep their tables, and so can share a name.
        let inner = std::mem::replace(query, *template("SELECT * FROM (SELECT 1)"));
        if let SetExpr::Select(outer) = &mut *query.body
            && let ([SelectItem::Wildcard(options)], [from]) = (&mut outer.projection[..], &mut outer.from[..])
            && let TableFactor::Derived { subquery, .. } = &mut from.relation
        {
            options.opt_exclude =
                Some(ExcludeSelectItem::Multiple(added.into_iter().map(|name| ObjectName::from(vec![name])).collect()));
            **subquery = inner;
        }
        ControlFlow::Continue(())
    }
}
