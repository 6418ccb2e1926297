//! Makes names match in any letter case.
//!
//! DataFusion sees every name in lower case, except names that differ from another only in case:
//! those stay as written, so that an exact match wins. Output gets its spelling back afterwards.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, TableFactor, VisitMut, VisitorMut,
};

use super::spelling;
use super::supported::Ctes;
use crate::change::{Column, Type};
use crate::topology::META_COLUMNS;

#[derive(Default)]
pub struct Names {
    /// Lower-cased names that have several spellings within one relation or struct.
    contested: HashSet<String>,
    /// The spelling of each alias, by the name that DataFusion sees.
    aliases: HashMap<String, String>,
}

impl Names {
    pub fn declare(&mut self, columns: &[Column]) {
        let mut seen = HashSet::new();
        for column in columns {
            self.contested.extend(seen.replace(column.name.to_lowercase()));
            let mut ty = &column.ty;
            while let Type::Array(inner) | Type::Map(inner) = ty {
                ty = inner;
            }
            if let Type::Struct(fields) = ty {
                self.declare(fields);
            }
        }
    }

    pub fn folded(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        if self.contested.contains(&lower) { name.to_owned() } else { lower }
    }

    pub fn spelling(&self, alias: &str) -> Option<&str> {
        self.aliases.get(alias).map(String::as_str)
    }

    /// `is_source` tells which tables have the built-in columns, which `*` must leave out.
    pub fn rewrite(&mut self, tree: &mut impl VisitMut, is_source: &dyn Fn(&str) -> bool) {
        spelling::mend(tree);
        _ = tree.visit(&mut Rewriter { names: self, is_source, ctes: Ctes::default() });
    }
}

/// Names each output expression that has no alias by its own text, such as `count(*)`.
pub fn alias_outputs(query: &mut Query) {
    let mut body = &mut *query.body;
    let select = loop {
        body = match body {
            SetExpr::Select(select) => break select,
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return,
        };
    };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
        }
    }
}

struct Rewriter<'a> {
    names: &'a mut Names,
    is_source: &'a dyn Fn(&str) -> bool,
    ctes: Ctes,
}

impl Rewriter<'_> {
    fn note_alias(&mut self, alias: &Ident) {
        self.names.aliases.entry(self.names.folded(&alias.value)).or_insert_with(|| alias.value.clone());
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.ctes.enter(query);
        // A query's own aliases come before those of its CTEs, so that the outermost spelling wins.
        let own = query.body.as_select().into_iter().flat_map(|select| &select.projection);
        let own =
            own.filter_map(|item| if let SelectItem::ExprWithAlias { alias, .. } = item { Some(alias) } else { None });
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables).flat_map(|cte| &cte.alias.columns);
        own.chain(ctes.map(|column| &column.name)).for_each(|alias| self.note_alias(alias));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let source = select.from.first().and_then(|from| match &from.relation {
            TableFactor::Table { name, alias, .. } => {
                let name = name
                    .0
                    .first()?
                    .as_ident()
                    .filter(|name| !self.ctes.contains(name) && (self.is_source)(&name.value))?;
                Some(alias.as_ref().map_or(name, |alias| &alias.name).value.clone())
            }
            _ => None,
        });
        for item in &mut select.projection {
            if let SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) = item {
                options
                    .opt_replace
                    .iter()
                    .flat_map(|replace| &replace.items)
                    .for_each(|item| self.note_alias(&item.column_name));
            }
            let options = match (item, &source) {
                (SelectItem::ExprWithAlias { alias, .. }, _) => {
                    self.note_alias(alias);
                    continue;
                }
                (SelectItem::Wildcard(options), Some(_)) => options,
                (SelectItem::QualifiedWildcard(table, options), Some(source))
                    if table.to_string().trim_end_matches(".*").trim_matches('"').eq_ignore_ascii_case(source) =>
                {
                    options
                }
                _ => continue,
            };
            let mut excluded = match options.opt_exclude.take() {
                Some(ExcludeSelectItem::Single(name)) => vec![name],
                Some(ExcludeSelectItem::Multiple(names)) => names,
                None => Vec::new(),
            };
            excluded.extend(META_COLUMNS.map(|name| ObjectName::from(vec![Ident::new(name)])));
            options.opt_exclude = Some(ExcludeSelectItem::Multiple(excluded));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. } = factor
        {
            alias.columns.iter().for_each(|column| self.note_alias(&column.name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<()> {
        ident.value = self.names.folded(&ident.value);
        ControlFlow::Continue(())
    }
}
