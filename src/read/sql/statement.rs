//! A query that has been checked and planned, and can be run with any arguments.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use parking_lot::Mutex;

use super::direct::DirectRead;
use super::error::{Result, SqlError};
use crate::plan::Plan;
use crate::read::Grant;
use crate::sql::adhoc::{self, ParsedQuery, Planner, Query, ResultColumn, Scalar};
use crate::sql::{Problem, Session, SqlType, sqlstate};

#[derive(Clone)]
pub struct Client {
    pub grant: Arc<Grant>,
    pub session: Arc<Session>,
}

pub struct Statement {
    text: String,
    parsed: ParsedQuery,
    parameters: Vec<SqlType>,
    /// For each parameter: what makes its value from its text. `None` if the query is planned for each execution.
    pub(super) readers: Option<Vec<Scalar>>,
    columns: Vec<ResultColumn>,
    planned: Mutex<Arc<Planned>>,
}

/// A query's plan, with all that it depends on.
pub struct Planned {
    pub query: Query,
    /// Those of the query, or of its `EXPLAIN`.
    pub columns: Vec<ResultColumn>,
    pub schema: SchemaRef,
    pub plan: Arc<Plan>,
    pub(super) direct: Option<DirectRead>,
    grant: Arc<Grant>,
}

/// A `numeric` has a type by its digits, and only then can it be compared with a key.
fn is_typed_by_value(ty: &SqlType) -> bool {
    *ty.element().unwrap_or(ty) == SqlType::Numeric
}

/// Whether clients are told of the two as one type.
fn is_described_alike(old: &SqlType, new: &SqlType) -> bool {
    match (old, new) {
        (SqlType::Decimal { .. }, SqlType::Decimal { .. }) | (SqlType::Composite(_), SqlType::Composite(_)) => true,
        (SqlType::Array(old), SqlType::Array(new)) => is_described_alike(old, new),
        _ => old == new,
    }
}

impl Statement {
    /// It blocks, and needs a large stack.
    pub(super) fn new(text: String, declared: &[Option<SqlType>], plan: &Arc<Plan>, client: &Client) -> Result<Self> {
        let in_text = |problem| SqlError::in_query(problem, &text);
        let parsed = adhoc::parse(&text).map_err(in_text)?;
        let parameters = with_planner(plan, client, |planner| planner.parameter_types(&parsed, declared));
        let planned = |arguments| Planned::new(&parsed, &parameters, arguments, plan, client);
        // Some arguments, such as the places that `round` keeps, must be known for the query to have a type.
        let generic = || -> std::result::Result<_, Problem> {
            Ok((
                planned(None)?,
                Some(parameters.iter().map(adhoc::argument_reader).collect::<std::result::Result<_, _>>()?),
            ))
        };
        let nulls = vec![None; parameters.len()];
        let name = |(number, ty): (usize, &SqlType)| (*ty == SqlType::Text).then(|| number.to_string());
        let names = Vec::from_iter(parameters.iter().enumerate().map(name));
        let (planned, readers) = match (!parameters.iter().any(is_typed_by_value)).then(generic) {
            Some(Ok(generic)) => generic,
            Some(Err(problem)) if parameters.is_empty() => return Err(in_text(problem)),
            // A struct's field cannot be named NULL.
            _ => (
                planned(Some(&nulls)).or_else(|problem| planned(Some(&names)).or(Err(problem))).map_err(in_text)?,
                None,
            ),
        };
        let columns = planned.columns.clone();
        Ok(Self { text, parsed, parameters, readers, columns, planned: Mutex::new(Arc::new(planned)) })
    }

    pub fn parameters(&self) -> &[SqlType] {
        &self.parameters
    }

    /// The number of the last that its text names. A client can declare more.
    pub fn named_parameters(&self) -> usize {
        self.parsed.parameter_count
    }

    /// A result's own can differ from these in a decimal's digits or a struct's fields, which arguments can decide.
    pub fn columns(&self) -> &[ResultColumn] {
        &self.columns
    }

    /// What its plan keeps, beyond its text.
    pub fn constant_bytes(&self) -> usize {
        self.planned.lock().query.constant_bytes
    }

    pub(super) fn is_explained(&self) -> bool {
        self.parsed.is_explained
    }

    /// Its plan, if that can still be run.
    pub(super) fn current(&self, plan: &Arc<Plan>, client: &Client) -> Option<Arc<Planned>> {
        let planned = self.planned.lock().clone();
        let is_current =
            Arc::ptr_eq(&planned.plan, plan) && planned.grant == client.grant && !planned.query.depends_on_session;
        (is_current && self.readers.is_some()).then_some(planned)
    }

    /// It blocks, and needs a large stack.
    pub(super) fn plan_again(
        &self,
        arguments: &[Option<String>],
        plan: &Arc<Plan>,
        client: &Client,
    ) -> Result<Arc<Planned>> {
        let arguments = self.readers.is_none().then_some(arguments);
        let planned = Planned::new(&self.parsed, &self.parameters, arguments, plan, client);
        let mut planned = planned.map_err(|problem| SqlError::in_query(problem, &self.text))?;
        // A direct read's rows are taken to have the statement's own columns.
        let has_same_types = self.columns.iter().zip(&planned.columns).all(|(old, new)| old.ty == new.ty);
        planned.direct = planned.direct.filter(|_| has_same_types);
        let planned = Arc::new(planned);
        let is_alike = |(old, new): (&ResultColumn, &ResultColumn)| is_described_alike(&old.ty, &new.ty);
        let columns = &planned.columns;
        if columns.len() != self.columns.len() || !self.columns.iter().zip(columns).all(is_alike) {
            // These are PostgreSQL's own words, by which drivers know to prepare the statement again.
            return Err(SqlError::new(sqlstate::UNSUPPORTED, "cached plan must not change result type"));
        }
        // A plan with the arguments in it serves no other run.
        if self.readers.is_some() {
            *self.planned.lock() = planned.clone();
        }
        Ok(planned)
    }
}

fn with_planner<T>(plan: &Plan, client: &Client, work: impl FnOnce(&Planner) -> T) -> T {
    work(&Planner { plan, may_read: &|name| client.grant.may_read(name), session: &client.session })
}

impl Planned {
    fn new(
        parsed: &ParsedQuery,
        parameters: &[SqlType],
        arguments: Option<&[Option<String>]>,
        plan: &Arc<Plan>,
        client: &Client,
    ) -> std::result::Result<Self, Problem> {
        let query = with_planner(plan, client, |planner| planner.plan(parsed, parameters, arguments))?;
        let lines = || vec![ResultColumn { name: "QUERY PLAN".to_owned(), ty: SqlType::Text }];
        let columns = if parsed.is_explained { lines() } else { query.columns.clone() };
        let fields = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let direct = DirectRead::new(&query.root, parameters, plan);
        Ok(Self { query, columns, schema, direct, plan: plan.clone(), grant: client.grant.clone() })
    }
}
