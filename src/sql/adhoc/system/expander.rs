//! Puts the catalog's views and functions into a query, and takes the schemas off its names.
//!
//! A definition is expanded by itself, and only then put in place, so the query's own names never change its meaning.

use std::fmt::Display;
use std::mem;
use std::ops::ControlFlow;

use sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, FunctionArguments, Ident, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor, Visit, VisitMut, VisitorMut, visit_expressions,
    visit_expressions_mut,
};
use sqlparser::parser::Parser;

use super::definitions::{CATALOG, Macro};
use super::names::{self, Table};
use super::quoting::KEYWORDS;
use super::survey::Survey;
use super::{casts, session, vectors};
use crate::sql::functions::registry;
use crate::sql::syntax::build::{binary, call, null, number, plain_arguments, text};
use crate::sql::syntax::ctes::Ctes;
use crate::sql::syntax::grammar::Grammar;
use crate::sql::{Problem, Session, sqlstate};

/// Of SQL text. A function can repeat its argument, so calls within calls grow exponentially.
const MAX_ADDED_BYTES: usize = 256 << 10;

/// Rewrites PostgreSQL's spellings into ad hoc SQL, and puts each catalog view and function in place.
/// Says whether the result depends on `session`.
pub fn expand(query: &mut Query, session: &Session) -> Result<bool, Problem> {
    let survey = Survey::of(query);
    show_results(&mut query.body, &survey);
    let mut expander =
        Expander { session, survey, ctes: Ctes::default(), added_bytes: 0, reads_session: false, problem: None };
    expander.walk(query)?;
    Ok(expander.reads_session)
}

/// Casts to text those of the result's columns that a client would get as names or as vectors.
fn show_results(body: &mut SetExpr, survey: &Survey) {
    let SetExpr::Select(select) = body else { return };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && let Some(alias) = names::column(expr).filter(|column| survey.is_vector(column)).cloned()
        {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
            && (casts::object(expr).is_some() || vectors::is_vector(expr, survey))
        {
            *expr = casts::to_text(mem::replace(expr, null()));
        }
    }
}

/// It holds the problem because an unoptimized visit takes stack in proportion to the size of `Break`.
struct Expander<'a> {
    session: &'a Session,
    survey: Survey,
    ctes: Ctes,
    added_bytes: usize,
    reads_session: bool,
    problem: Option<Problem>,
}

impl Expander<'_> {
    fn walk(&mut self, tree: &mut impl VisitMut) -> Result<(), Problem> {
        _ = VisitMut::visit(tree, self);
        self.problem.take().map_or(Ok(()), Err)
    }

    fn stop_at(&mut self, outcome: Result<(), Problem>) -> ControlFlow<()> {
        self.problem = outcome.err();
        if self.problem.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn count(&mut self, added: &impl Display, copies: usize) -> Result<(), Problem> {
        self.added_bytes += added.to_string().len() * copies;
        if self.added_bytes <= MAX_ADDED_BYTES {
            return Ok(());
        }
        let message = format!("the catalog's views and functions add more than {MAX_ADDED_BYTES} bytes to the query");
        let hint = "use fewer of them, or compute a function's argument in a subquery";
        Err(Problem::new(message, hint).with_code(sqlstate::TOO_COMPLEX))
    }

    fn expanded<T: Clone + Display + VisitMut>(&mut self, definition: &T) -> Result<T, Problem> {
        self.count(definition, 1)?;
        let mut copy = definition.clone();
        let outer = (mem::take(&mut self.survey), mem::take(&mut self.ctes));
        let outcome = self.walk(&mut copy);
        (self.survey, self.ctes) = outer;
        outcome.map(|()| copy)
    }

    fn table(&mut self, factor: &mut TableFactor) -> Result<(), Problem> {
        let TableFactor::Table { name, alias, args: None, sample, .. } = factor else { return Ok(()) };
        let Some(own) = names::last(name).cloned() else { return Ok(()) };
        let renamed = if name.0.len() == 1 && self.ctes.contains(&own) {
            if !self.survey.is_read_from_public(&own) {
                return Ok(());
            }
            renamed_cte(&own)
        } else {
            match names::table(name) {
                Table::Unqualified => return Ok(()),
                Table::Public => {
                    *name = ObjectName::from(vec![own]);
                    return Ok(());
                }
                Table::Catalog(table) if let Some(view) = CATALOG.views.get(&table) => {
                    let alias = Some(alias.take().unwrap_or_else(|| alias_of(own)));
                    let subquery = self.expanded(view)?;
                    *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: sample.take() };
                    return Ok(());
                }
                Table::Catalog(table) => names::in_place_of(&own, format!("({table})")),
                // No table has such a name, and the planner will say so.
                Table::Unknown => names::in_place_of(&own, name.to_string().replace('"', "")),
            }
        };
        *name = ObjectName::from(vec![renamed]);
        alias.get_or_insert_with(|| alias_of(own));
        Ok(())
    }

    fn column(&self, expr: &mut Expr) {
        match expr {
            Expr::CompoundIdentifier(path) if path.len() > 2 && self.survey.is_schema_and_table(&path[0], &path[1]) => {
                path.remove(0);
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                if let Expr::Identifier(schema) = &mut **root
                    && let [AccessExpr::Dot(Expr::Identifier(table)), AccessExpr::Dot(_), ..] = &access_chain[..]
                    && self.survey.is_schema_and_table(schema, table)
                {
                    *schema = table.clone();
                    access_chain.remove(0);
                }
            }
            // A source or a view may have a column of either name.
            Expr::Identifier(word) if word.quote_style.is_none() && !self.survey.reads_others => {
                if word.value.eq_ignore_ascii_case("current_schema") {
                    *expr = call("current_schema", []);
                } else if self.survey.reads_catalog && word.value.eq_ignore_ascii_case("user") {
                    *expr = call("current_user", []);
                }
            }
            _ => {}
        }
    }

    fn function(&mut self, expr: &mut Expr) -> Result<(), Problem> {
        let Expr::Function(function) = expr else { return Ok(()) };
        let Some(own) = names::without_schema(&function.name).cloned() else { return Ok(()) };
        let name = own.value.to_lowercase();
        let span = own.span;
        function.name = ObjectName::from(vec![own]);
        let arguments = match &function.args {
            FunctionArguments::None => Some(Vec::new()),
            FunctionArguments::List(list) => plain_arguments(&list.args),
            FunctionArguments::Subquery(_) => None,
        };
        let is_plain = function.over.is_none() && function.filter.is_none();
        let Some(arguments) = arguments.filter(|_| is_plain) else { return Ok(()) };
        let counts_from_zero = vectors::gives_subscript(&name, &arguments, &self.survey);
        if arguments.is_empty()
            && let Some(value) = session::value(&name, self.session)
        {
            self.reads_session = true;
            self.count(&value, 1)?;
            *expr = value;
        } else if name == "(keywords)" {
            self.count(&KEYWORDS, 1)?;
            *expr = text(KEYWORDS);
        } else if CATALOG.macros.contains_key(&name) {
            *expr = self.apply(&name, &arguments).map_err(|problem| problem.at(span))?;
        }
        if counts_from_zero {
            *expr = operand(binary(mem::replace(expr, null()), BinaryOperator::Minus, number(1)));
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, arguments: &[&Expr]) -> Result<Expr, Problem> {
        let mut overloads = CATALOG.macros.get(name).into_iter().flatten();
        let Some(Macro { parameters, body }) = overloads.find(|known| known.parameters.len() == arguments.len()) else {
            let message = format!("`{name}` does not take {} arguments", arguments.len());
            let hint = "see PostgreSQL's manual for its arguments";
            return Err(Problem::new(message, hint).with_code(sqlstate::UNKNOWN_FUNCTION));
        };
        let mut body = self.expanded(body)?;
        for (parameter, &argument) in parameters.iter().zip(arguments) {
            self.count(argument, occurrences(&body, |part| is_parameter(part, parameter)))?;
        }
        // This visits a node after its children, so it never looks into an argument.
        _ = visit_expressions_mut(&mut body, |part| {
            if let Some(place) = parameters.iter().position(|parameter| is_parameter(part, parameter)) {
                *part = operand(arguments[place].clone());
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(operand(body))
    }
}

impl VisitorMut for Expander<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.ctes.enter(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.ctes.leave();
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if self.survey.is_read_from_public(&cte.alias.name) {
                cte.alias.name = renamed_cte(&cte.alias.name);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item
                && let [first, second] = &name.0[..]
                && let (Some(schema), Some(table)) = (first.as_ident(), second.as_ident())
                && self.survey.is_schema_and_table(schema, table)
            {
                name.0.remove(0);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        self.stop_at(function_in_from(factor))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        let outcome = self.table(factor);
        self.stop_at(outcome)
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        casts::rewrite(expr);
        self.column(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        vectors::rewrite(expr, &self.survey);
        let outcome = self.function(expr);
        self.stop_at(outcome)
    }
}

/// In PostgreSQL any function can stand in FROM. One that gives a value is a table of one row.
fn function_in_from(factor: &mut TableFactor) -> Result<(), Problem> {
    if let TableFactor::Table { name, args, .. } = factor
        && args.as_ref().is_some_and(|given| given.args.is_empty())
        && matches!(names::table(name), Table::Catalog(_))
    {
        *args = None;
    }
    let (name, arguments, alias, with_ordinality) = match factor {
        TableFactor::Table { name, args: Some(given), alias, with_ordinality, .. } => {
            (name, &given.args, alias, *with_ordinality)
        }
        TableFactor::Function { name, args, alias, with_ordinality, .. } => (name, &*args, alias, *with_ordinality),
        _ => return Ok(()),
    };
    let Some(own) = names::without_schema(name).cloned() else { return Ok(()) };
    *name = ObjectName::from(vec![own.clone()]);
    let Some(arguments) = plain_arguments(arguments) else { return Ok(()) };
    let arguments: Vec<Expr> = arguments.into_iter().cloned().collect();
    let function = own.value.to_lowercase();
    let is_scalar = CATALOG.macros.contains_key(&function)
        || function == "current_database"
        || registry::names().any(|known| known == function);
    if is_scalar && function != "generate_series" && !with_ordinality {
        let alias = alias.take().unwrap_or_else(|| alias_of(own));
        let lateral = occurrences(&arguments, |part| names::column(part).is_some()) > 0;
        let subquery = select_of(call(&function, arguments), alias.name.clone())?;
        *factor = TableFactor::Derived { lateral, subquery, alias: Some(alias), sample: None };
    }
    Ok(())
}

fn select_of(expr: Expr, alias: Ident) -> Result<Box<Query>, Problem> {
    let parsed = Parser::new(&Grammar).try_with_sql("SELECT NULL").and_then(|mut parser| parser.parse_query());
    let mut query = parsed?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = vec![SelectItem::ExprWithAlias { expr, alias }];
    }
    Ok(query)
}

/// Without its schema, `public.orders` would be taken for a CTE called `orders`.
fn renamed_cte(name: &Ident) -> Ident {
    names::in_place_of(name, format!("{} (cte)", name.value.to_lowercase()))
}

fn alias_of(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

/// In parentheses if need be, so that its text reads as its tree does.
fn operand(expr: Expr) -> Expr {
    match expr {
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Value(_)
        | Expr::Function(_)
        | Expr::Cast { .. }
        | Expr::Nested(_)
        | Expr::Subquery(_) => expr,
        _ => Expr::Nested(Box::new(expr)),
    }
}

fn is_parameter(expr: &Expr, parameter: &Ident) -> bool {
    matches!(expr, Expr::Identifier(name) if name.value == parameter.value)
}

fn occurrences(tree: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> usize {
    let mut count = 0;
    _ = visit_expressions(tree, |part| {
        count += usize::from(is_wanted(part));
        ControlFlow::<()>::Continue(())
    });
    count
}
