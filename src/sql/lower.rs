//! DataFusion's unoptimised logical plan, lowered to steps of the [`Graph`].

use std::collections::BTreeMap;

use datafusion_common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Unnest, cast, lit};
use datafusion_functions::core::expr_fn::get_field;

use super::Problem;
use super::graph::{ColumnId, Draft, Formula, Graph, column_reference};
use super::names::Names;
use crate::change::{Column, Type};
use crate::plan::{Keyed, Op};
use crate::state::{Namespace, StoreId};

pub type Result<T> = std::result::Result<T, Problem>;

/// A relation part-way through a query.
#[derive(Clone, Default)]
pub struct Flow {
    pub step: usize,
    /// In the order of DataFusion's schema, each with its spelling.
    pub columns: Vec<(ColumnId, String)>,
    pub append_only: bool,
    /// Columns that identify a row, whether or not they are still selected.
    pub key: Option<Vec<ColumnId>>,
    /// Columns that sort rows into log order. None once rows no longer come from single records.
    pub order: Vec<ColumnId>,
    /// A stream's record key and timestamp.
    pub record: Option<(ColumnId, ColumnId)>,
}

impl Flow {
    pub fn ids(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|(id, _)| *id).collect()
    }
}

/// Lowers one view.
pub struct Lowering<'a> {
    pub graph: &'a mut Graph,
    /// By name in lower case.
    pub tables: &'a BTreeMap<String, Flow>,
    pub names: &'a Names,
    pub owner: usize,
    pub namespace: Namespace,
    pub stores: u8,
    /// While lowering the right side of `FROM t, UNNEST(...)`: the left side.
    pub outer: Option<(Flow, DFSchema)>,
}

/// Expressions gathered to be computed in one step.
#[derive(Default)]
pub struct Computed {
    formulas: Vec<Formula>,
    ids: Vec<ColumnId>,
}

impl Lowering<'_> {
    pub fn lower(&mut self, plan: &LogicalPlan) -> Result<Flow> {
        match plan {
            LogicalPlan::TableScan(scan) => Ok(self.tables[&scan.table_name.table().to_lowercase()].clone()),
            LogicalPlan::SubqueryAlias(alias) => self.lower(&alias.input),
            LogicalPlan::Subquery(subquery) => self.lower(&subquery.subquery),
            LogicalPlan::Projection(projection) => {
                let (mut flow, mut computed) = (self.lower(&projection.input)?, Computed::default());
                let schema = projection.input.schema();
                let columns = projection.expr.iter().map(|expr| self.value(expr, &flow, schema, &mut computed));
                flow.columns = columns.collect::<Result<_>>()?;
                self.compute(&mut flow, computed);
                Ok(flow)
            }
            LogicalPlan::Filter(filter) => {
                let mut flow = self.lower(&filter.input)?;
                let formula = self.formula(&filter.predicate, &flow, filter.input.schema())?;
                flow.step = self.graph.add(Draft::Filter(formula), vec![flow.step], Vec::new(), self.owner);
                Ok(flow)
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let flow = self.lower(input)?;
                self.group(&flow, flow.columns.clone(), Vec::new())
            }
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.lower(input)).collect::<Result<_>>()?;
                self.union(inputs, &union.schema)
            }
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            // The only join that gets this far has an UNNEST on its right, which runs on the left side's rows.
            LogicalPlan::Join(join) if join.on.is_empty() && join.filter.is_none() => {
                let left = self.lower(&join.left)?;
                self.outer = Some((left.clone(), join.left.schema().as_ref().clone()));
                let right = self.lower(&join.right)?;
                self.outer = None;
                Ok(Flow { columns: [left.columns, right.columns].concat(), ..right })
            }
            LogicalPlan::EmptyRelation(_) if let Some((left, _)) = &self.outer => {
                Ok(Flow { columns: Vec::new(), ..left.clone() })
            }
            other => {
                let text = other.display().to_string();
                Err(Problem::unsupported(
                    text.split(':').next().unwrap_or(&text),
                    "see docs/sql.md for what a view can use",
                ))
            }
        }
    }

    /// The column that holds `expr`, and its spelling. It is added to `computed` unless it exists.
    pub fn value(
        &mut self,
        expr: &Expr,
        flow: &Flow,
        schema: &DFSchema,
        computed: &mut Computed,
    ) -> Result<(ColumnId, String)> {
        match expr {
            Expr::Column(column) => Ok(flow.columns[schema.index_of_column(column)?].clone()),
            Expr::Alias(alias) => {
                let before = computed.ids.len();
                let (id, inner) = self.value(&alias.expr, flow, schema, computed)?;
                let name = self.names.spelling(&alias.name).map_or(inner, str::to_owned);
                if computed.ids.len() > before {
                    self.graph.columns[id].name.clone_from(&name);
                }
                Ok((id, name))
            }
            _ => {
                let formula = self.formula(expr, flow, schema)?;
                let name = match expr {
                    Expr::ScalarFunction(call)
                        if call.name() == "get_field"
                            && let Some(Expr::Literal(field, _)) = call.args.last() =>
                    {
                        field.to_string()
                    }
                    _ => formula.1.clone(),
                };
                let ty = storable(&expr.get_type(schema)?, &formula.1)?;
                Ok((self.add_formula(formula, Column::new(&name, ty), computed), name))
            }
        }
    }

    fn add_formula(&mut self, formula: Formula, column: Column, computed: &mut Computed) -> ColumnId {
        if let Some(at) = computed.formulas.iter().position(|(known, _)| *known == formula.0)
            && self.graph.columns[computed.ids[at]].ty == column.ty
        {
            return computed.ids[at];
        }
        computed.formulas.push(formula);
        *computed.ids.push_mut(self.graph.column(column))
    }

    pub fn compute(&mut self, flow: &mut Flow, computed: Computed) {
        if !computed.ids.is_empty() {
            flow.step = self.graph.add(Draft::Compute(computed.formulas), vec![flow.step], computed.ids, self.owner);
        }
    }

    fn formula(&self, expr: &Expr, flow: &Flow, schema: &DFSchema) -> Result<Formula> {
        let replace_columns = |with: &dyn Fn(&(ColumnId, String)) -> Expr| {
            let replaced = expr.clone().transform_up(|expr| {
                Ok(Transformed::yes(match (expr, &self.outer) {
                    (Expr::Column(column), _) => with(&flow.columns[schema.index_of_column(&column)?]),
                    (Expr::OuterReferenceColumn(_, column), Some((left, schema))) => {
                        with(&left.columns[schema.index_of_column(&column)?])
                    }
                    (Expr::Alias(alias), _) => *alias.expr,
                    (other, _) => other,
                }))
            });
            replaced.data()
        };
        let named = replace_columns(&|(_, name)| Expr::Column(datafusion_common::Column::new_unqualified(name)))?;
        Ok((replace_columns(&|(id, _)| column_reference(*id))?, readable(named)?))
    }

    /// A view's stores are numbered as they are met in its unoptimised plan.
    pub fn next_store(&mut self) -> Result<StoreId> {
        let index = self.stores;
        self.stores = index
            .checked_add(1)
            .ok_or_else(|| Problem::new("the view has too many aggregations", "split it into several views"))?;
        Ok(self.namespace.store(index))
    }

    pub fn keyed(&mut self, key: &[(ColumnId, String)]) -> Result<Keyed> {
        let key_columns = key.iter().map(|(id, name)| Column::new(name, self.graph.columns[*id].ty.clone())).collect();
        Ok(Keyed { store: self.next_store()?, key: key.iter().map(|(id, _)| *id).collect(), key_columns })
    }

    fn union(&mut self, mut inputs: Vec<Flow>, schema: &DFSchema) -> Result<Flow> {
        let append_only = inputs.iter().all(|input| input.append_only);
        let order_width = inputs.iter().map(|input| input.order.len()).max().unwrap_or(0);
        let mut made = Vec::new();
        for ((_, name), field) in inputs[0].columns.iter().zip(schema.fields()) {
            made.push(Column::new(name, storable(field.data_type(), name)?));
        }
        made.extend((0..order_width).map(|_| Column::new("_order", Type::BigInt)));
        if append_only {
            made.extend([Column::new("_key", Type::Bytes), Column::new("_timestamp", Type::Timestamp)]);
        }
        let mut picks = Vec::new();
        for input in &mut inputs {
            let order = (0..order_width).map(|at| input.order.get(at).copied());
            let record = input.record.into_iter().flat_map(|(key, timestamp)| [Some(key), Some(timestamp)]);
            let mut computed = Computed::default();
            let conformed =
                input.ids().into_iter().map(Some).chain(order).chain(record).zip(&made).map(|(id, column)| match id {
                    Some(id) if self.graph.columns[id].ty == column.ty => id,
                    _ => {
                        let value = cast(id.map_or(lit(ScalarValue::Null), column_reference), column.ty.arrow());
                        self.add_formula(
                            (value, format!("{} as {}", column.name, column.ty)),
                            column.clone(),
                            &mut computed,
                        )
                    }
                });
            picks.push(conformed.collect());
            self.compute(input, computed);
        }
        let ids: Vec<ColumnId> = made.into_iter().map(|column| self.graph.column(column)).collect();
        let (selected, hidden) = ids.split_at(schema.fields().len());
        Ok(Flow {
            columns: selected.iter().map(|&id| (id, self.graph.columns[id].name.clone())).collect(),
            append_only,
            key: None,
            order: hidden[..order_width].to_vec(),
            record: append_only.then(|| (hidden[order_width], hidden[order_width + 1])),
            step: self.graph.add(
                Draft::Op(Op::Union(picks)),
                inputs.iter().map(|input| input.step).collect(),
                ids,
                self.owner,
            ),
        })
    }

    fn unnest(&mut self, unnest: &Unnest) -> Result<Flow> {
        let mut flow = self.lower(&unnest.input)?;
        let lists = &unnest.list_type_columns;
        let mut elements: Vec<ColumnId> = lists.iter().map(|(column, _)| flow.columns[*column].0).collect();
        let depth = lists.first().map_or(0, |(_, list)| list.depth);
        if lists.iter().any(|(_, list)| list.depth != depth) {
            return Err(Problem::unsupported(
                "`UNNEST` to different depths in one SELECT",
                "unnest one level in a subquery",
            ));
        }
        for _ in 0..depth {
            let arrays = std::mem::take(&mut elements);
            for &array in &arrays {
                let Column { name, ty: Type::Array(element) } = self.graph.columns[array].clone() else {
                    return Err(Problem::new("`UNNEST` takes an array", "for a map, unnest `map_entries(...)`"));
                };
                elements.push(self.graph.column(Column::new(name, *element)));
            }
            let index = self.graph.column(Column::new("_index", Type::BigInt));
            flow.step = self.graph.add(
                Draft::Op(Op::Unnest(arrays)),
                vec![flow.step],
                [&elements[..], &[index]].concat(),
                self.owner,
            );
            flow.order.push(index);
            flow.key = None;
        }

        let (mut columns, mut computed) = (Vec::new(), Computed::default());
        for (at, (id, name)) in flow.columns.iter().enumerate() {
            let unnested: Vec<_> = lists.iter().zip(&elements).filter(|((column, _), _)| *column == at).collect();
            match self.graph.columns[*id].ty.clone() {
                Type::Struct(fields) if unnest.struct_type_columns.contains(&at) => {
                    for field in fields {
                        let formula =
                            (get_field(column_reference(*id), field.name.as_str()), format!("{name}.{}", field.name));
                        columns.push((self.add_formula(formula, field.clone(), &mut computed), field.name));
                    }
                }
                _ if unnested.is_empty() => columns.push((*id, name.clone())),
                _ => columns.extend(unnested.iter().map(|(_, element)| (**element, name.clone()))),
            }
        }
        flow.columns = columns;
        self.compute(&mut flow, computed);
        Ok(flow)
    }
}

pub fn storable(arrow: &arrow::datatypes::DataType, what: &str) -> Result<Type> {
    let hint = "for a length of time, subtract `date_part('epoch', ...)` of its two ends";
    Type::holding(arrow)
        .ok_or_else(|| Problem::new(format!("`{what}` is of type {arrow}, which no column can hold"), hint))
}

/// An expression much as it was written: without casts, and with plain literals.
fn readable(expr: Expr) -> Result<String> {
    let plain = |text: String| Transformed::yes(Expr::Column(datafusion_common::Column::new_unqualified(text)));
    let expr = expr.transform_up(|expr| {
        Ok(match expr {
            Expr::Cast(cast) => Transformed::yes(*cast.expr),
            Expr::Literal(ScalarValue::Utf8(Some(text)), _) => plain(format!("'{text}'")),
            Expr::Literal(value, _) => plain(value.to_string()),
            other => Transformed::no(other),
        })
    });
    Ok(format!("{:.200}", expr.data()?.to_string()))
}
