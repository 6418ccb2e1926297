//! Functions that never run. They carry what DataFusion has no plan for through its planner, to
//! where the lowering finds them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::tree_node::TreeNode;
use datafusion_common::{Result, not_impl_err, plan_datafusion_err};
use datafusion_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{
    ColumnarValue, Expr, LogicalPlan, PartitionEvaluator, Projection, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, TypeSignature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion_sql::sqlparser::ast::{self, Ident, ObjectName, TableAlias, TableFactor};

use super::build::plain_arguments;
use crate::row::Type;

pub const NOW: &str = "now";
/// In a join's condition: with the time, or with nothing for `PROCTIME()`.
pub const AS_OF: &str = "for system_time as of";
pub const WINDOW_COLUMNS: [&str; 2] = ["window_start", "window_end"];
pub const RANKINGS: [&str; 2] = ["row_number", "rank"];
/// The window functions that give another row's value.
pub const NEIGHBOURS: [&str; 2] = ["lag", "lead"];
/// Only an ad hoc query has all of these. It can also call an aggregate with OVER.
pub const WINDOW_FUNCTIONS: [&str; 7] =
    ["row_number", "rank", "dense_rank", "lag", "lead", "first_value", "last_value"];
/// Each with the lengths that it takes.
const WINDOWS: [(&str, &[&str]); 3] = [("tumble", &["size"]), ("hop", &["slide", "size"]), ("session", &["gap"])];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    signature: Signature,
    result: DataType,
}

/// The marker that a call of this name is, if any.
pub fn scalar_named(name: &str) -> Option<ScalarUDF> {
    match name {
        NOW | "current_timestamp" => Some(scalar(NOW)),
        AS_OF => Some(scalar(AS_OF)),
        _ => None,
    }
}

fn scalar(name: &'static str) -> ScalarUDF {
    let result = if name == AS_OF { DataType::Boolean } else { Type::Timestamp.arrow() };
    let takes = if name == NOW {
        vec![TypeSignature::Nullary]
    } else {
        vec![TypeSignature::Nullary, TypeSignature::VariadicAny]
    };
    ScalarUDF::new_from_impl(Marker { name, signature: Signature::one_of(takes, Volatility::Immutable), result })
}

pub fn window_function_named(name: &str) -> Option<Arc<WindowUDF>> {
    let name = WINDOW_FUNCTIONS.into_iter().find(|known| *known == name)?;
    let is_ranking = RANKINGS.contains(&name) || name == "dense_rank";
    let takes = if is_ranking { TypeSignature::Nullary } else { TypeSignature::VariadicAny };
    let signature = Signature::new(takes, Volatility::Immutable);
    Some(Arc::new(WindowUDF::new_from_impl(Marker { name, signature, result: DataType::Int64 })))
}

/// The arguments, if `expr` is this marker.
pub fn arguments<'a>(expr: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    match expr {
        Expr::Alias(alias) => arguments(&alias.expr, name),
        Expr::ScalarFunction(call) if call.name() == name => Some(&call.args),
        _ => None,
    }
}

pub fn reads_clock(expr: &Expr) -> bool {
    expr.exists(|part| Ok(arguments(part, NOW).is_some())).unwrap_or_default()
}

/// The name of the window function that `name` is.
pub fn window_function(name: &ObjectName) -> Option<&'static str> {
    let name = name.to_string();
    WINDOWS.iter().map(|(known, _)| *known).find(|known| known.eq_ignore_ascii_case(&name))
}

/// If a projection is that of a window function: its name, and the time and lengths.
pub fn window_of(projection: &Projection) -> Option<(&'static str, &[Expr])> {
    WINDOWS.iter().find_map(|(name, _)| Some((*name, arguments(projection.expr.last()?, name)?)))
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_impl_err!("`{}` cannot be used here", self.name)
    }
}

impl WindowUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        not_impl_err!("`{}` is run by our own operators, not by DataFusion", self.name)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        let ty = arguments.input_fields().first().map_or(&self.result, |value| value.data_type());
        Ok(Arc::new(Field::new(arguments.name(), ty.clone(), true)))
    }
}

/// Plans `TUMBLE(t, ...)` and its like as `t`'s columns, and two markers for the window's bounds.
#[derive(Debug)]
pub struct WindowPlanner;

impl RelationPlanner for WindowPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let mut input = relation;
        let TableFactor::Table { name, args: arguments @ Some(_), alias, .. } = &mut input else {
            return Ok(RelationPlanning::Original(Box::new(input)));
        };
        let function = window_function(name);
        let arguments = arguments.take().map(|list| list.args);
        let mut alias = alias.take();
        let (function, lengths) = WINDOWS.into_iter().find(|(known, _)| Some(*known) == function).unwrap_or(WINDOWS[0]);
        let usage =
            || plan_datafusion_err!("`{}` takes (table, time, {})", function.to_uppercase(), lengths.join(", "));
        let arguments = plain_arguments(arguments.as_deref().unwrap_or_default()).ok_or_else(usage)?;
        if arguments.len() != 2 + lengths.len() {
            return Err(usage());
        }
        match arguments[0] {
            ast::Expr::Identifier(table) => {
                *name = ObjectName::from(vec![table.clone()]);
                alias.get_or_insert_with(|| named(table));
            }
            ast::Expr::Subquery(subquery) => {
                input = TableFactor::Derived { lateral: false, subquery: subquery.clone(), alias: None, sample: None };
            }
            _ => return Err(usage()),
        }
        let input = context.plan(input)?;
        let arguments = arguments[1..].iter().map(|&argument| context.sql_to_expr(argument.clone(), input.schema()));
        let marker = scalar(function).call(arguments.collect::<Result<_>>()?);
        // A window over windows replaces their bounds.
        let columns = input.schema().columns().into_iter().filter(|column| !WINDOW_COLUMNS.contains(&column.name()));
        let columns = columns.map(Expr::Column).chain(WINDOW_COLUMNS.map(|name| marker.clone().alias(name)));
        let plan = LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(input))?);
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn named(name: &Ident) -> TableAlias {
    TableAlias { explicit: false, name: name.clone(), columns: Vec::new(), at: None }
}
