//! A view's syntax tree to the logical plan that is lowered.

use sqlparser::ast::{self, Expr, Ident, SelectItem, SetExpr};

use crate::plan::JoinOrder;
use crate::sql::binder::{Binder, Catalog, Purpose};
use crate::sql::logical::Logical;
use crate::sql::lower::Query;
use crate::sql::planner::{self, Freedom};
use crate::sql::{Problem, syntax};
use crate::topology::View;

pub struct Planned {
    pub plan: Logical,
    pub query: Query,
    /// Whether the planner can have changed which keys are found for its rows.
    pub may_have_other_keys: bool,
}

/// Names each output expression that has no alias by its own text, such as `count(*)`, and then simplifies the tree.
pub fn prepare(query: &mut ast::Query) {
    let mut body = &mut *query.body;
    let items = loop {
        body = match body {
            SetExpr::Select(select) => break &mut select.projection[..],
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => break &mut [],
        };
    };
    for item in items {
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
        }
    }
    syntax::simplify(query);
}

/// See [`Query::join_orders`].
pub fn plan(
    tree: &ast::Query,
    catalog: Catalog,
    view: &View,
    join_orders: Option<Vec<JoinOrder>>,
) -> Result<Planned, Problem> {
    let uses_event_time =
        view.grace.is_some() || view.ttl.is_some() || view.retention.is_some() || view.emits_final.is_some();
    let (purpose, freedom) = match join_orders {
        None => (Purpose::ViewAsWritten, Freedom::AsWritten),
        Some(_) if uses_event_time => (Purpose::View, Freedom::KeepsOrder),
        Some(_) => (Purpose::View, Freedom::Full),
    };
    let mut binder = Binder::new(&catalog, purpose, &[]);
    let bound = binder.statement(tree)?.into_plan();
    let Binder { mut variables, has_dependent_keys, .. } = binder;
    let mut plan = planner::plan(bound, &mut variables, freedom)?;
    let has_joins = plan.has(&|part| matches!(part, Logical::InnerJoin(..)));
    let may_have_other_keys = join_orders.is_some() && (has_joins || has_dependent_keys);
    Ok(Planned { plan, query: Query { variables, catalog, join_orders }, may_have_other_keys })
}
