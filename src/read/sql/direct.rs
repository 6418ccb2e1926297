//! Answers a query that only fetches a few rows, by a key or an index, without the executor.
//!
//! Such a read takes less time than starting the operators would. Whatever is unusual about a run is left to the
//! executor: a wait, another instance's task, many rows, or any failure.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_physical_expr::expressions::{CastExpr, Column};
use parking_lot::Mutex;

use super::executor::{BRIEF_ROWS, RowSet, packed_values};
use super::page::{Position, Selection};
use super::path::{Direction, Path, after, likely_domains};
use super::peer::read_page;
use crate::plan::{Plan, RelationId};
use crate::read::Scope;
use crate::read::stores::Stores;
use crate::row::packed;
use crate::runtime::Instance;
use crate::sql::SqlType;
use crate::sql::adhoc::{Bound, Computation, NOW_SLOT, Node, Op, Scalar, Scan, Test};
use crate::task::Pin;

/// The rows are not counted towards the queries' memory, so they must be few.
const MAX_BYTES: usize = 256 << 10;
/// And fewer still to be kept with their statement.
const MAX_KEPT_BYTES: usize = 8 << 10;

pub struct DirectRead {
    relation: RelationId,
    /// The place of the index among the relation's.
    index: Option<usize>,
    /// For the first columns of the index or the key.
    values: Vec<Value>,
    is_by_key: bool,
    direction: Option<Direction>,
    limit: Option<Value>,
    /// The relation's columns that are read, and the places among those of the result's.
    columns: Vec<usize>,
    result: Vec<usize>,
    /// Once a run has found too many rows, later ones do not try.
    has_overflowed: AtomicBool,
    top_rows: Mutex<Option<TopRows>>,
}

/// The last answer of a read with no condition. Clients poll such a read, and only a commit changes it.
struct TopRows {
    pins: Vec<Weak<Pin>>,
    limit: usize,
    rows: RowSet,
}

impl TopRows {
    fn is_answer(&self, pins: &[(u32, Arc<Pin>)], limit: usize) -> bool {
        self.limit == limit && self.pins.iter().map(Weak::as_ptr).eq(pins.iter().map(|(_, pin)| Arc::as_ptr(pin)))
    }
}

#[derive(Clone)]
enum Value {
    Constant(ScalarValue),
    /// By its place among the arguments.
    Argument(usize),
}

impl Value {
    fn of(scalar: &Scalar, parameters: &[SqlType]) -> Option<Self> {
        let argument = |slot: usize| slot.checked_sub(NOW_SLOT + 1).filter(|&place| place < parameters.len());
        match scalar {
            Scalar::Constant(value) => Some(Self::Constant(value.clone())),
            Scalar::Slot(slot) => argument(*slot).map(Self::Argument),
            // Drivers send a small number as an `int`, which is packed as a `bigint` is.
            Scalar::Computed(computation) => {
                let place = argument(slot_cast_to_bigint(computation)?)?;
                (parameters[place] == SqlType::Int).then_some(Self::Argument(place))
            }
            Scalar::Column(_) => None,
        }
    }

    fn get<'a>(&'a self, arguments: &'a [ScalarValue]) -> &'a ScalarValue {
        match self {
            Self::Constant(value) => value,
            Self::Argument(place) => &arguments[*place],
        }
    }
}

fn slot_cast_to_bigint(computation: &Computation) -> Option<usize> {
    let cast = computation.physical.downcast_ref::<CastExpr>()?;
    let is_plain = cast.expr().is::<Column>() && computation.result == DataType::Int64;
    match computation.slots[..] {
        [slot] if is_plain && computation.subqueries.is_empty() => Some(slot),
        _ => None,
    }
}

/// `None` for NULL.
fn put_packed(value: &ScalarValue, out: &mut Vec<u8>) -> Option<()> {
    match value {
        ScalarValue::Int32(number) => packed::put_integer(out, (*number)?),
        ScalarValue::Int64(number) => packed::put_integer(out, (*number)?),
        ScalarValue::Utf8(text) => packed::put_bytes(out, text.as_ref()?.as_bytes()),
        _ if value.is_null() => return None,
        _ => out.extend(packed_values(&value.to_array().ok()?).next()??),
    }
    Some(())
}

/// The query's one scan, its limit, and the places of the result's columns among the scan's.
fn limited_scan(root: &Node) -> Option<(&Scan, Option<&Scalar>, Vec<usize>)> {
    match &root.op {
        Op::Scan(scan) if scan.bound.is_none() => Some((scan, None, root.kept.clone())),
        Op::Limit(input, Bound { skip: None, fetch, .. }) if let Op::Scan(scan) = &input.op => {
            Some((scan, fetch.as_ref(), root.kept.iter().map(|&column| input.kept[column]).collect()))
        }
        _ => None,
    }
}

impl DirectRead {
    /// `None` unless the rows of one range of a key or an index, in their own order, are the query's answer.
    pub fn new(root: &Node, parameters: &[SqlType], plan: &Plan) -> Option<Self> {
        let (scan, limit, result) = limited_scan(root).filter(|(scan, ..)| scan.has_only_equalities)?;
        let relation = &plan.relations[scan.relation];
        let domains = likely_domains(scan, false);
        let path = Path::by_key(relation, &domains, &scan.order).or_index(plan, scan, &domains, |_| true);
        let has_order = scan.order.is_empty() || path.direction.is_some();
        let is_short = !scan.constraints.is_empty() || (path.direction.is_some() && limit.is_some());
        // No filter is run, so the range must stand for each. An entry can have a column twice.
        let has_all_conditions =
            domains.len() == scan.constraints.len() && domains.keys().all(|column| path.narrowed_by.contains(column));
        if !has_all_conditions || !has_order || !is_short {
            return None;
        }
        let value_of = |&column: &usize| match &scan.constraints.iter().find(|it| it.column == column)?.test {
            Test::OneOf(values) if let [value] = &values[..] => Value::of(value, parameters),
            _ => None,
        };
        Some(Self {
            relation: scan.relation,
            index: path.index_place(relation),
            values: path.narrowed_by.iter().map(value_of).collect::<Option<_>>()?,
            is_by_key: path.is_by_key,
            direction: path.direction,
            limit: match limit {
                Some(limit) => Some(Value::of(limit, parameters)?),
                None => None,
            },
            columns: scan.columns.clone(),
            result,
            has_overflowed: AtomicBool::new(false),
            top_rows: Mutex::default(),
        })
    }

    /// `instance` has the plan that it was made for.
    pub fn run(&self, instance: &Instance, arguments: &[ScalarValue]) -> Option<RowSet> {
        if self.has_overflowed.load(Ordering::Relaxed) {
            return None;
        }
        let limit = match self.limit.as_ref().map(|limit| limit.get(arguments)) {
            None => usize::MAX,
            Some(ScalarValue::Int64(count)) => usize::try_from((*count)?).ok()?,
            Some(ScalarValue::Int32(count)) => usize::try_from((*count)?).ok()?,
            Some(_) => return None,
        };
        let mut prefix = Vec::new();
        for value in &self.values {
            put_packed(value.get(arguments), &mut prefix)?;
        }
        let home = if self.is_by_key { Some(self.home(instance, &prefix)?) } else { None };
        let pins = self.pins(instance, home)?;
        if !self.values.is_empty() {
            return self.read(instance, &pins, prefix, home, limit);
        }
        if let Some(last) = self.top_rows.lock().as_ref().filter(|last| last.is_answer(&pins, limit)) {
            return Some(last.rows.clone());
        }
        let rows = self.read(instance, &pins, prefix, home, limit)?;
        if rows.columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>() <= MAX_KEPT_BYTES {
            let pins = pins.iter().map(|(_, pin)| Arc::downgrade(pin)).collect();
            *self.top_rows.lock() = Some(TopRows { pins, limit, rows: rows.clone() });
        }
        Some(rows)
    }

    fn read(
        &self,
        instance: &Instance,
        pins: &[(u32, Arc<Pin>)],
        prefix: Vec<u8>,
        home: Option<u32>,
        limit: usize,
    ) -> Option<RowSet> {
        let end = after(&prefix);
        let selection = Selection {
            columns: self.columns.clone(),
            index: self.index,
            ranges: vec![(prefix..end, home)],
            direction: self.direction,
            has_keys: false,
        };
        let entries = limit.min(BRIEF_ROWS);
        let page = read_page(instance, self.relation, &selection, pins, Position::default(), entries).ok()?;
        let [batch] = &page.batches[..] else { return None };
        let is_cut_short = page.next.is_some() && batch.len() < limit;
        let has_overflowed = (is_cut_short && entries == BRIEF_ROWS) || batch.column_bytes() > MAX_BYTES;
        if has_overflowed {
            self.has_overflowed.store(true, Ordering::Relaxed);
        }
        if has_overflowed || is_cut_short || batch.len() > limit || batch.weights.iter().any(|&copies| copies != 1) {
            return None;
        }
        let columns: Vec<ArrayRef> = self.result.iter().map(|&column| batch.columns[column].clone()).collect();
        Some(RowSet { columns, len: batch.len() })
    }

    fn home(&self, instance: &Instance, key: &[u8]) -> Option<u32> {
        let plan = &instance.plan;
        let keyed = plan.nodes[plan.relations[self.relation].table.as_ref()?.stored_by].op.keyed()?;
        instance.partitioner.of(keyed, key, &mut Vec::new()).ok()
    }

    /// Of one task, or of all. `None` unless they are this instance's, agree on a round, and have the index.
    fn pins(&self, instance: &Instance, home: Option<u32>) -> Option<Vec<(u32, Arc<Pin>)>> {
        let tasks = home.map_or(0..instance.tasks(), |home| home..home + 1);
        let assignment = instance.cluster.assignment()?;
        if !tasks.clone().all(|task| assignment.owner(task).is_some_and(|owner| owner.instance == instance.id())) {
            return None;
        }
        let scope = Scope { tasks: tasks.map(|task| (task, 0)).collect(), ..Scope::default() };
        let stores = Stores::find(instance, self.relation, &scope).ok()?;
        if let Some(place) = self.index {
            let index = &instance.plan.relations[self.relation].indexes[place];
            if !stores.checkpoints().all(|checkpoint| checkpoint.has_built(index)) {
                return None;
            }
            instance.monitoring.metrics.index_reads.with_label_values(&[&index.name]).inc();
        }
        Some(stores.pins().map(|(task, pin)| (task, pin.clone())).collect())
    }
}
