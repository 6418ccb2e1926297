//! What DataFusion's planner may see: our tables and functions.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Constraint, Constraints, DFSchema, Result, TableReference, plan_datafusion_err};
use datafusion_expr::logical_plan::builder::LogicalTableSource;
use datafusion_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion_expr::{AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast;

use super::plans;
use super::unbound::{self, FieldAccess};
use crate::row::Column;
use crate::sql::Problem;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::typed::Typed;
use crate::sql::functions::aggregates;
use crate::sql::syntax::names::Names;
use crate::sql::syntax::{calls, markers};

static OPTIONS: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::default);
/// A subquery's `ORDER BY` holds, as in PostgreSQL.
static AD_HOC_OPTIONS: LazyLock<ConfigOptions> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    options.sql_parser.enable_subquery_sort_elimination = false;
    options
});
static EXPR_PLANNERS: LazyLock<[Arc<dyn ExprPlanner>; 1]> = LazyLock::new(|| [Arc::new(FieldAccess)]);
static RELATION_PLANNERS: LazyLock<[Arc<dyn RelationPlanner>; 1]> =
    LazyLock::new(|| [Arc::new(markers::WindowPlanner)]);

/// Columns as DataFusion sees them.
pub fn schema_of(columns: &[Column], names: &Names) -> Schema {
    Schema::new(
        columns.iter().map(|column| column.field().with_name(names.folded(&column.name))).collect::<Vec<Field>>(),
    )
}

#[derive(Default)]
pub struct Catalog {
    /// By their names in lower case.
    tables: BTreeMap<String, Arc<dyn TableSource>>,
    placeholders: Vec<Placeholder>,
    is_ad_hoc: bool,
}

impl Catalog {
    pub fn new(schemas: BTreeMap<String, Arc<Schema>>) -> Self {
        let source = |schema| Arc::new(LogicalTableSource::new(schema)) as Arc<dyn TableSource>;
        Self { tables: schemas.into_iter().map(|(name, schema)| (name, source(schema))).collect(), ..Self::default() }
    }

    pub fn ad_hoc(placeholders: Vec<Placeholder>) -> Self {
        Self { placeholders, is_ad_hoc: true, ..Self::default() }
    }

    /// A query that groups by a table's key can select its other columns too.
    pub fn add_table(&mut self, name: &str, schema: Schema, key: Option<Vec<usize>>) {
        let constraints = Constraints::new_unverified(Vec::from_iter(key.map(Constraint::PrimaryKey)));
        let source = LogicalTableSource::new(Arc::new(schema)).with_constraints(constraints);
        self.tables.insert(name.to_lowercase(), Arc::new(source));
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new()
            .with_parse_float_as_decimal(true)
            .with_enable_ident_normalization(false)
            .with_map_string_types_to_utf8view(false)
            .with_collect_spans(true);
        SqlToRel::new_with_options(self, options)
    }

    pub fn plan_query(&self, mut query: Box<ast::Query>) -> Result<LogicalPlan, Vec<Problem>> {
        calls::rewrite(&mut query);
        let planned = self.planner().sql_statement_to_plan(ast::Statement::Query(query));
        plans::bind(&planned.map_err(|error| Problem::all_of(&error))?, &[]).map_err(|problem| vec![problem])
    }

    pub fn plan_expression(&self, mut expr: ast::Expr, input: &DFSchema) -> Result<Typed, Problem> {
        calls::rewrite(&mut expr);
        plans::scope(input, &[]).bind(&self.planner().sql_to_expr(expr, input, &mut PlannerContext::new())?)
    }
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let table = self.tables.get(&name.table().to_lowercase()).cloned();
        table.ok_or_else(|| plan_datafusion_err!("unknown table `{name}`"))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &*EXPR_PLANNERS
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &*RELATION_PLANNERS
    }

    /// Unknown functions have been refused by now.
    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if aggregates::find(name).is_some() || markers::WINDOW_FUNCTIONS.contains(&name) || name == "unnest" {
            return None;
        }
        if let Some(number) = name.strip_prefix('$') {
            let index = number.parse::<usize>().ok()?.checked_sub(1)?;
            return Some(Arc::new(self.placeholders.get(index)?.clone().into()));
        }
        Some(Arc::new(markers::scalar_named(name).unwrap_or_else(|| unbound::function(name))))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        aggregates::declaration(name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        markers::window_function_named(name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        if self.is_ad_hoc { &AD_HOC_OPTIONS } else { &OPTIONS }
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        aggregates::names().map(str::to_owned).collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
