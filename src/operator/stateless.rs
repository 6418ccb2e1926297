//! Operators with no state: expressions, filters, `UNNEST` and `UNION ALL`.
//!
//! A row whose expression fails is left out for both signs, so the result does not depend on where
//! batches are cut. Only its insert is reported.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};

use super::{Context, Operator};
use crate::change::{BATCH_ROWS, Batch, RowPacker};
use crate::format::RowWriter;
use crate::plan::{Expression, Node, Op};
use crate::state::Result;

/// After a failure, rows are retried this many at a time and then singly: three passes at worst.
const RETRY_ROWS: usize = 32;

pub struct Stateless;

impl Operator for Stateless {
    fn apply(&mut self, input: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        let node = cx.node;
        match &node.op {
            Op::Union(columns) => return cx.emit(&changes.select(&columns[input])),
            Op::Unnest(arrays) => return unnest(arrays, changes, cx),
            _ => {}
        }
        let (output, failures) = run(node, changes);
        if !failures.is_empty() {
            let (writer, packer) = (RowWriter::new(cx.input_columns()), RowPacker::new(&changes.columns));
            for (row, reason) in failures.into_iter().filter(|(row, _)| changes.weights[*row] > 0) {
                cx.reject(&writer, packer.pack(row, &mut Vec::new()), changes.origins.get(row).copied(), reason)?;
            }
        }
        cx.emit(&output)
    }
}

/// The rows that failed, and why.
type Failures = Vec<(usize, String)>;

/// Runs a filter or a computation. Other nodes pass their input through.
pub(super) fn run(node: &Node, input: &Batch) -> (Batch, Failures) {
    match &node.op {
        Op::Compute(expressions) => {
            let (mut whole, failures) = evaluate(expressions, input);
            whole.columns = node.kept.iter().map(|&column| whole.columns[column].clone()).collect();
            (whole, failures)
        }
        Op::Filter(predicate) => {
            let (whole, failures) = evaluate(std::slice::from_ref(predicate), input);
            let verdicts = whole.columns[input.columns.len()].as_boolean();
            if verdicts.true_count() == whole.len() {
                return (whole.select(&node.kept), failures);
            }
            let passed = (0..).zip(verdicts).filter_map(|(row, verdict)| verdict?.then_some(row));
            (whole.take(&node.kept, passed.collect()), failures)
        }
        _ => (input.clone(), Vec::new()),
    }
}

/// The rows on which every expression succeeds, with a column added for each.
pub fn evaluate(expressions: &[Expression], input: &Batch) -> (Batch, Failures) {
    let on_rows = |start: usize, length: usize| -> std::result::Result<Vec<ArrayRef>, String> {
        let columns: Vec<ArrayRef> = input.columns.iter().map(|column| column.slice(start, length)).collect();
        expressions.iter().map(|expression| expression.evaluate(&columns, length)).collect()
    };
    if let Ok(values) = on_rows(0, input.len()) {
        let mut output = input.clone();
        output.columns.extend(values);
        return (output, Vec::new());
    }
    let mut pieces = vec![expressions.iter().map(|expression| new_empty_array(&expression.result)).collect()];
    let (mut survivors, mut failures) = (Vec::new(), Vec::new());
    for start in (0..input.len()).step_by(RETRY_ROWS) {
        let rows = start..input.len().min(start + RETRY_ROWS);
        if let Ok(values) = on_rows(start, rows.len()) {
            pieces.push(values);
            survivors.extend(rows.map(|row| row as u32));
            continue;
        }
        for row in rows {
            match on_rows(row, 1) {
                Ok(values) => {
                    pieces.push(values);
                    survivors.push(row as u32);
                }
                Err(reason) => failures.push((row, reason)),
            }
        }
    }
    let mut output = input.take(&Vec::from_iter(0..input.columns.len()), survivors);
    output.columns.extend((0..expressions.len()).map(|column| {
        let parts: Vec<&dyn Array> = pieces.iter().map(|piece| piece[column].as_ref()).collect();
        concat(&parts).expect("every piece has the expression's type")
    }));
    (output, failures)
}

/// Several arrays go side by side, the shorter ones padded with NULL. A NULL array has no elements.
fn unnest(arrays: &[usize], input: &Batch, cx: &mut Context) -> Result<()> {
    let lists: Vec<_> = arrays.iter().map(|&column| input.columns[column].as_list::<i32>()).collect();
    let length = |list: usize, row: usize| if lists[list].is_null(row) { 0 } else { lists[list].value_length(row) };
    let longest = |row: usize| (0..lists.len()).map(|list| length(list, row)).max().unwrap_or(0);
    let mut places = (0..input.len()).flat_map(|row| (0..longest(row)).map(move |index| (row, index)));

    let (passed, made) = cx.node.kept.split_at(cx.node.kept.partition_point(|&column| column < input.columns.len()));
    loop {
        let chunk: Vec<(usize, i32)> = places.by_ref().take(BATCH_ROWS).collect();
        if chunk.is_empty() {
            return Ok(());
        }
        let mut output = input.take(passed, chunk.iter().map(|&(row, _)| row as u32).collect());
        output.columns.extend(made.iter().map(|column| -> ArrayRef {
            let list = column - input.columns.len();
            let Some(array) = lists.get(list) else {
                return std::sync::Arc::new(Int64Array::from_iter_values(chunk.iter().map(|&(_, index)| index.into())));
            };
            let element = |&(row, index): &(usize, i32)| {
                (index < length(list, row)).then(|| (array.value_offsets()[row] + index) as u32)
            };
            take(array.values(), &chunk.iter().map(element).collect::<UInt32Array>(), None)
                .expect("elements are in range")
        }));
        cx.emit(&output)?;
    }
}
