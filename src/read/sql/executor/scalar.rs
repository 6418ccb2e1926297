//! Evaluates expressions, with their subqueries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, UInt32Type};
use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::{Column, Literal};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::context::Context;
use super::keys::{RowIndex, keys};
use super::row_set::{RowSet, batch_rows};
use crate::plan::{self, conformed};
use crate::read::sql::error::{Result, SqlError};
use crate::read::sql::memory::Reservation;
use crate::row::{MAX_VALUE_BYTES, content_bytes};
use crate::sql::adhoc::{Bound, Computation, Scalar, Subquery, SubqueryCall, SubqueryKind};
use crate::sql::{sqlstate, with_value_bytes};

/// What starting a subquery's operators counts for, in rows of work.
pub const RUN_ROWS: usize = 32;

/// What the functions of one expression may make at a time.
const MAX_COMPUTED_BYTES: usize = 2 * MAX_VALUE_BYTES;

/// The rows of a subquery after `IN`.
pub struct ValueSet {
    pub values: ArrayRef,
    index: RowIndex,
    _memory: Reservation,
}

/// For an expression of one text column and nothing else.
pub fn evaluate_text(scalar: &Scalar, text: Option<&str>) -> Result<ScalarValue> {
    let Scalar::Computed(computation) = scalar else { return Ok(ScalarValue::from(text)) };
    let values =
        plan::evaluate(&computation.physical, &computation.schema, &[Arc::new(StringArray::from(vec![text]))], 1)?;
    Ok(ScalarValue::try_from_array(&conformed(values, &computation.result)?, 0)?)
}

impl Context {
    pub async fn evaluate(&self, scalar: &Scalar, rows: &RowSet) -> Result<ArrayRef> {
        let value = match scalar {
            Scalar::Column(column) => return Ok(rows.columns[*column].clone()),
            Scalar::Computed(computation) => return self.compute(computation, rows).await,
            Scalar::Constant(value) => value,
            Scalar::Slot(slot) => &self.slots[*slot],
        };
        self.repeated(value, rows.len)
    }

    fn repeated(&self, value: &ScalarValue, rows: usize) -> Result<ArrayRef> {
        self.reservation().grow((value.size() - size_of::<ScalarValue>()).saturating_mul(rows))?;
        Ok(value.to_array_of_size(rows)?)
    }

    /// The rows that meet all the conditions. Each is tried only on the rows that meet those before it.
    pub async fn filter(&self, conditions: &[Scalar], mut rows: RowSet) -> Result<RowSet> {
        for condition in conditions {
            if rows.len > 0 {
                let verdicts = self.evaluate(condition, &rows).await?;
                rows = rows.filter(verdicts.as_boolean())?;
            }
        }
        Ok(rows)
    }

    /// How many rows to skip, and the most to give then.
    pub async fn bound(&self, bound: &Bound) -> Result<(usize, Option<usize>)> {
        let skip = self.count(&bound.skip, "OFFSET", sqlstate::NEGATIVE_OFFSET).await?;
        let skip = skip.unwrap_or(0);
        let fetch = self.count(&bound.fetch, "LIMIT", sqlstate::NEGATIVE_LIMIT).await?;
        Ok(if bound.keeps_skipped { (0, fetch.map(|fetch| fetch.saturating_add(skip))) } else { (skip, fetch) })
    }

    /// How many of the first rows are needed, if not all are.
    pub async fn needed_rows(&self, bound: &Option<Bound>) -> Result<Option<usize>> {
        let Some(bound) = bound else { return Ok(None) };
        let (skip, fetch) = self.bound(bound).await?;
        Ok(fetch.map(|fetch| fetch.saturating_add(skip)))
    }

    async fn count(&self, scalar: &Option<Scalar>, clause: &str, code: &'static str) -> Result<Option<usize>> {
        let Some(scalar) = scalar else { return Ok(None) };
        let value = ScalarValue::try_from_array(&self.evaluate(scalar, &RowSet::one_row()).await?, 0)?;
        let ScalarValue::Int64(Some(count)) = value else { return Ok(None) };
        usize::try_from(count).map(Some).map_err(|_| SqlError::new(code, format!("{clause} must not be negative")))
    }

    async fn compute(&self, computation: &Computation, rows: &RowSet) -> Result<ArrayRef> {
        let mut input = rows.select(&computation.columns);
        if !computation.subqueries.is_empty() {
            let known = RowSet { columns: rows.columns[..computation.width].to_vec(), len: rows.len };
            input.columns.extend(self.subqueries(&computation.subqueries, known).await?);
        }
        let physical = self.with_slots(computation)?;
        // Each row can get a copy of a constant, so with a large one they go a few at a time.
        let slot_bytes = computation.slots.iter().map(|&slot| self.slots[slot].size());
        let mut step = batch_rows(slot_bytes.fold(computation.literal_bytes, usize::max));
        let mut memory = self.reservation();
        let mut parts = Vec::new();
        let mut start = 0;
        while start < input.len || parts.is_empty() {
            if start > 0 || (!computation.is_cheap && (input.len > 1 || !self.execution.is_long())) {
                self.end_turn().await;
            }
            let part = if step < input.len { &input.slice(start..input.len.min(start + step)) } else { &input };
            let values = with_value_bytes(MAX_COMPUTED_BYTES, || {
                plan::evaluate(&physical, &computation.schema, &part.columns, part.len)
            });
            let values = match values {
                // They may only be too large together.
                Err(_) if part.len > 1 => {
                    step = part.len / 2;
                    continue;
                }
                values => conformed(values?, &computation.result)?,
            };
            if part.len == input.len {
                return Ok(values);
            }
            memory.grow(2 * content_bytes(&values, 0..part.len))?;
            parts.push(values);
            start += part.len;
        }
        Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    }

    fn with_slots(&self, computation: &Computation) -> Result<Arc<dyn PhysicalExpr>> {
        if computation.slots.is_empty() {
            return Ok(computation.physical.clone());
        }
        let first_slot = computation.schema.fields().len();
        let replaced = computation.physical.clone().transform_up(|part| {
            Ok(match part.downcast_ref::<Column>().and_then(|column| column.index().checked_sub(first_slot)) {
                Some(place) => {
                    Transformed::yes(Arc::new(Literal::new(self.slots[computation.slots[place]].clone())) as _)
                }
                None => Transformed::no(part),
            })
        });
        Ok(replaced.data()?)
    }

    /// A column for each. It is boxed because expressions and subqueries hold each other.
    fn subqueries<'a>(&'a self, calls: &'a [SubqueryCall], mut rows: RowSet) -> BoxFuture<'a, Result<Vec<ArrayRef>>> {
        async move {
            let width = rows.columns.len();
            for call in calls {
                // The rows' places go through the guards with them.
                let mut guarded = rows.clone();
                guarded.columns.push(Arc::new(UInt32Array::from_iter_values(0..rows.len as u32)));
                let guarded = self.filter(&call.guards, guarded).await?;
                let values = match &call.sought {
                    Some(sought) => self.membership(call, &self.evaluate(sought, &guarded).await?, &guarded).await?,
                    None => self.values(call, &guarded).await?,
                };
                let mut sources = vec![None; rows.len];
                for (source, &place) in
                    (0_u32..).zip(guarded.columns[rows.columns.len()].as_primitive::<UInt32Type>().values())
                {
                    sources[place as usize] = Some(source);
                }
                rows.columns.push(take(&values, &UInt32Array::from(sources), None)?);
            }
            Ok(rows.columns.split_off(width))
        }
        .boxed()
    }

    async fn values(&self, SubqueryCall { subquery, captures, .. }: &SubqueryCall, rows: &RowSet) -> Result<ArrayRef> {
        if rows.len == 0 {
            let is_value = subquery.kind == SubqueryKind::Value;
            return Ok(new_empty_array(if is_value { &subquery.root.types[0] } else { &DataType::Boolean }));
        }
        if captures.is_empty() {
            return self.repeated(&self.value(subquery).await?, rows.len);
        }
        let arguments = keys(rows, &Vec::from_iter(captures.iter().map(|&(column, _)| column)))?;
        let mut known: HashMap<&[u8], usize> = HashMap::new();
        let mut values: Vec<ScalarValue> = Vec::with_capacity(rows.len);
        let mut memory = self.reservation();
        for (row, arguments) in arguments.iter().enumerate() {
            let value = match *known.entry(arguments.data()).or_insert(row) {
                earlier if earlier < row => values[earlier].clone(),
                _ => self.for_row(captures, rows, row)?.value(subquery).await?,
            };
            memory.grow(2 * value.size())?;
            values.push(value);
        }
        Ok(ScalarValue::iter_to_array(values)?)
    }

    async fn value(&self, subquery: &Subquery) -> Result<ScalarValue> {
        let is_constant = subquery.outer_slots.is_empty();
        if is_constant && let Some(known) = self.memo::<ScalarValue>(subquery.id) {
            return Ok(ScalarValue::clone(&known));
        }
        self.spend(RUN_ROWS).await;
        let rows = self.for_row(&[], &RowSet::one_row(), 0)?.collect(&subquery.root, &mut self.reservation()).await?;
        let value = match rows.len {
            _ if subquery.kind == SubqueryKind::Exists => ScalarValue::from(rows.len > 0),
            0 => ScalarValue::try_new_null(&subquery.root.types[0])?,
            1 => ScalarValue::try_from_array(&rows.columns[0], 0)?,
            _ => {
                return Err(SqlError::new(
                    sqlstate::TOO_MANY_ROWS,
                    "a subquery that is used as a value has more than one row",
                ));
            }
        };
        if is_constant {
            self.remember(subquery.id, value.clone());
        }
        Ok(value)
    }

    pub async fn value_set(&self, subquery: &Subquery) -> Result<Arc<ValueSet>> {
        let is_constant = subquery.outer_slots.is_empty();
        if is_constant && let Some(known) = self.memo(subquery.id) {
            return Ok(known);
        }
        self.spend(RUN_ROWS).await;
        let mut memory = self.reservation();
        let mut rows = self.for_row(&[], &RowSet::one_row(), 0)?.collect(&subquery.root, &mut memory).await?;
        let index = RowIndex::new(&rows, &[0], &mut memory)?;
        let set = ValueSet { values: rows.columns.remove(0), index, _memory: memory };
        Ok(if is_constant { self.remember(subquery.id, set) } else { Arc::new(set) })
    }

    async fn membership(&self, call: &SubqueryCall, sought: &ArrayRef, rows: &RowSet) -> Result<ArrayRef> {
        let sought_keys = keys(&RowSet { columns: vec![sought.clone()], len: rows.len }, &[0])?;
        let mut verdicts = Vec::with_capacity(rows.len);
        let mut shared = None;
        for (row, key) in sought_keys.iter().enumerate() {
            let set = match shared.take().filter(|_| call.captures.is_empty()) {
                Some(set) => set,
                None => self.for_row(&call.captures, rows, row)?.value_set(&call.subquery).await?,
            };
            let is_found = set.index.first(key.data()).is_some();
            let is_unknown = !set.values.is_empty() && (sought.is_null(row) || set.values.null_count() > 0);
            verdicts.push((is_found || !is_unknown).then_some(is_found));
            shared = Some(set);
        }
        Ok(Arc::new(BooleanArray::from(verdicts)))
    }
}
