//! Takes a parsed query through each stage, to the nodes that run.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use datafusion_sql::sqlparser::ast::Ident;

use super::build::{Builder, Table};
use super::columns::{Columns, Origin};
use super::finish::Finisher;
use super::node::{NOW_SLOT, Node, Scalar};
use super::parse::ParsedQuery;
use super::session::Session;
use super::{check, column_names, ordering, spelling, system};
use crate::plan::{Plan, Relation, RelationId};
use crate::row::{Column, Type, find_name};
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::graph::column_reference;
use crate::sql::syntax::names::Names;
use crate::sql::syntax::using;
use crate::sql::typing::catalog::{Catalog, schema_of};
use crate::sql::typing::expressions::of_field;
use crate::sql::{Problem, limits, sqlstate};
use crate::topology::did_you_mean;

/// The protocol counts a row's values in two bytes, and PostgreSQL's clients expect no more than this.
const MAX_COLUMNS: usize = 1664;
/// Planning cannot be cancelled, and others wait for its threads.
const PLANNING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct ResultColumn {
    pub name: String,
    pub ty: SqlType,
}

pub struct Query {
    pub root: Arc<Node>,
    pub columns: Vec<ResultColumn>,
    /// The tables that it reads, once for each time that it names them.
    pub relations: Vec<RelationId>,
    /// Whether it has just one scan, which runs once.
    pub is_one_scan: bool,
    pub slot_count: usize,
    /// What its computed constants take, beyond its text.
    pub constant_bytes: usize,
    /// Whether it holds what the session's settings were.
    pub depends_on_session: bool,
}

pub struct Planner<'a> {
    pub plan: &'a Plan,
    pub may_read: &'a dyn Fn(&str) -> bool,
    pub session: &'a Session,
}

/// Makes a value of this type from the text in the first column.
pub fn argument_reader(ty: &SqlType) -> Result<Scalar> {
    let mut columns = Columns::default();
    let text = columns.add(SqlType::Text.arrow(), Origin::Row);
    columns.compile(&Typed::new(column_reference(text), SqlType::Text).cast(ty)?.expr, &[text])
}

impl Planner<'_> {
    /// The type of each parameter: the declared one, else the first that the query casts it to, else text.
    pub fn parameter_types(&self, parsed: &ParsedQuery, declared: &[Option<SqlType>]) -> Vec<SqlType> {
        let count = parsed.parameter_count.max(declared.len());
        let placeholder = |index: usize| Placeholder::new(index, declared.get(index).cloned().flatten(), None);
        let placeholders = Vec::from_iter((0..count).map(placeholder));
        if placeholders.iter().any(|placeholder| placeholder.ty() == SqlType::Unknown) {
            // What is wrong with the query shows again when it is planned with these types.
            _ = self.plan_with(parsed, placeholders.clone());
        }
        let known = |ty: SqlType| match ty {
            SqlType::Unknown => SqlType::Text,
            SqlType::Array(element) if *element == SqlType::Unknown => SqlType::array_of(SqlType::Text),
            ty => ty,
        };
        placeholders.iter().map(|placeholder| known(placeholder.ty())).collect()
    }

    /// With `arguments`, the plan has them as literals. Otherwise it reads them from their slots.
    pub fn plan(&self, parsed: &ParsedQuery, types: &[SqlType], arguments: Option<&[Option<String>]>) -> Result<Query> {
        let placeholder = |(index, ty): (usize, &SqlType)| {
            Placeholder::new(index, Some(ty.clone()), arguments.map(|arguments| arguments[index].clone()))
        };
        self.plan_with(parsed, types.iter().enumerate().map(placeholder).collect())
    }

    fn plan_with(&self, parsed: &ParsedQuery, placeholders: Vec<Placeholder>) -> Result<Query> {
        limits::reset_constant_bytes();
        let _in_time = limits::Deadline::after(PLANNING_TIMEOUT);
        let mut query = parsed.query.clone();
        let contested = column_names::assign(&mut query);
        let depends_on_session = system::expand(&mut query, self.session)?;
        spelling::rewrite(&mut query);

        let mut names = Names::default();
        names.declare(&Vec::from_iter(contested.into_iter().map(|name| Column::new(name, Type::Text))));
        let checked = check::check(&query)?;
        let mut found = BTreeMap::new();
        for name in checked.tables {
            if let Entry::Vacant(entry) = found.entry(name.value.to_lowercase()) {
                names.declare(&entry.insert(self.table(&name)?).0);
            }
        }
        let columns_of = |table: &str| {
            let columns = found.get(&table.to_lowercase()).into_iter().flat_map(|(columns, _)| columns);
            columns.map(|column| column.name.clone()).collect()
        };
        if using::rewrite(&mut query, &columns_of)? {
            column_names::assign(&mut query);
            check::check(&query)?;
        }
        spelling::number_subqueries(&mut query);
        ordering::rewrite(&mut query);
        let slot_count = NOW_SLOT + 1 + placeholders.len();
        let mut catalog = Catalog::ad_hoc(placeholders);
        let mut tables = BTreeMap::new();
        let mut declared_names = HashMap::new();
        for (name, (columns, table)) in found {
            catalog.add_table(&name, schema_of(&columns, &names), self.unique_key(&table));
            declared_names.extend(columns.into_iter().map(|column| (names.folded(&column.name), column.name)));
            tables.insert(name, table);
        }
        names.rewrite(&mut query);
        let logical = catalog
            .plan_query(query)
            .map_err(|mut problems| limits::check_deadline().err().unwrap_or_else(|| problems.remove(0)))?;

        let mut builder = Builder::new(self.plan, &tables, slot_count, checked.has_inner_cte);
        let built = builder.build(&logical)?;
        let root =
            Finisher { plan: self.plan, columns: &mut builder.columns }.finish(built.relation, &built.names.ids)?;
        let mut columns = Vec::new();
        for (field, held) in logical.schema().fields().iter().zip(&root.types) {
            let spelled = names.spelling(field.name()).or(declared_names.get(field.name()).map(String::as_str));
            let name = column_names::shown(spelled.unwrap_or(field.name())).to_owned();
            let is_local = of_field(Default::default(), field).ty == SqlType::LocalTimestamp;
            let ty = if is_local { Some(SqlType::LocalTimestamp) } else { SqlType::holding(held) };
            let ty = ty.filter(|ty| *ty == SqlType::Interval || ty.column_type().is_some());
            let ty = ty
                .ok_or_else(|| Problem::unsupported(&format!("the type of `{name}` in a result"), "cast it to text"))?;
            columns.push(ResultColumn { name, ty });
        }
        if columns.len() > MAX_COLUMNS {
            let problem = Problem::new(format!("the result has over {MAX_COLUMNS} columns"), "select fewer");
            return Err(problem.with_code(sqlstate::TOO_COMPLEX));
        }
        let is_one_scan = builder.relations.len() == 1 && builder.slot_count == slot_count;
        Ok(Query {
            root,
            columns,
            relations: builder.relations,
            is_one_scan,
            constant_bytes: limits::constant_bytes(),
            slot_count: builder.slot_count,
            depends_on_session,
        })
    }

    fn unique_key(&self, table: &Table) -> Option<Vec<usize>> {
        let &Table::Stored(relation) = table else { return None };
        let table = self.plan.relations[relation].table.as_ref()?;
        table.key.clone().filter(|key| !key.is_empty() && !table.may_collide && !table.may_share_any_key)
    }

    /// A name that the client may not read gets the same answer whether or not it exists.
    fn table(&self, name: &Ident) -> Result<(Vec<Column>, Table)> {
        let readable = self.plan.declared().filter(|(_, relation)| (self.may_read)(&relation.name));
        let (tables, streams): (Vec<(RelationId, &Relation)>, Vec<_>) =
            readable.partition(|(_, relation)| relation.table.is_some());
        let place_in = |relations: &[(RelationId, &Relation)]| {
            find_name(relations.iter().map(|(_, relation)| relation.name.as_str()), &name.value)
        };
        if let Some(place) = place_in(&tables) {
            let (index, relation) = tables[place];
            return Ok((relation.columns.clone(), Table::Stored(index)));
        }
        if let Some((columns, values)) = system::base_table(&name.value, &tables) {
            return Ok((columns, Table::Constant(values)));
        }
        let written = &name.value;
        let problem = if place_in(&streams).is_some() {
            let hint = "follow its changes, read its topic, or define a view that groups it";
            Problem::new(format!("`{written}` is a stream, which is not stored"), hint)
                .with_code(sqlstate::WRONG_OBJECT_TYPE)
        } else if (self.may_read)(written) {
            let hint = did_you_mean(written, tables.iter().map(|(_, relation)| &relation.name));
            Problem::new(format!("there is no view `{written}`"), hint).with_code(sqlstate::UNKNOWN_TABLE)
        } else {
            Problem::new(format!("this token may not read `{written}`"), "").with_code(sqlstate::FORBIDDEN)
        };
        Err(problem.at(name.span))
    }
}
