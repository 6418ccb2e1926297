//! Takes a parsed query through each stage, to the nodes that run.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use sqlparser::ast::Ident;

use super::build::{Builder, Table};
use super::columns::{Columns, Origin};
use super::finish::Finisher;
use super::node::{NOW_SLOT, Node, Scalar};
use super::parse::ParsedQuery;
use super::session::Session;
use super::{check, column_names, spelling, system};
use crate::plan::{Plan, Relation, RelationId};
use crate::row::{Column, find_name};
use crate::sql::binder::{self, Binder, Catalog, Purpose};
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::graph::column_reference;
use crate::sql::{Problem, limits, sqlstate, syntax};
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
        column_names::assign(&mut query);
        let depends_on_session = system::expand(&mut query, self.session)?;
        spelling::rewrite(&mut query);
        let mut catalog = Catalog::new();
        let mut tables = BTreeMap::new();
        for name in check::check(&query)? {
            if let Entry::Vacant(entry) = tables.entry(name.value.to_lowercase()) {
                let (columns, table) = self.table(&name)?;
                let key = self.unique_key(&table).unwrap_or_default();
                catalog.insert(entry.key().clone(), binder::Table { columns, key, ..binder::Table::default() });
                entry.insert(table);
            }
        }
        syntax::simplify(&mut query);
        let mut binder = Binder::new(&catalog, Purpose::AdHoc, &placeholders);
        let rows = binder.statement(&query)?;

        let slot_count = NOW_SLOT + 1 + placeholders.len();
        let mut builder = Builder::new(self.plan, &tables, &binder.variables, slot_count);
        let relation = builder.build(&rows.plan)?;
        let output = Vec::from_iter(rows.outputs.iter().map(|&(_, variable)| builder.id_of(variable)));
        let root = Finisher { plan: self.plan, columns: &mut builder.columns }.finish(relation, &output)?;
        let column = |(name, variable)| ResultColumn { name, ty: binder.variables.ty(variable).clone() };
        let columns = Vec::from_iter(rows.outputs.into_iter().map(column));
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
        table.key.clone().filter(|key| !key.is_empty() && table.has_unique_key())
    }

    /// A name that the client may not read gets the same answer whether or not it exists.
    fn table(&self, name: &Ident) -> Result<(Vec<Column>, Table)> {
        let readable = self.plan.served().filter(|(_, relation)| (self.may_read)(&relation.name));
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
