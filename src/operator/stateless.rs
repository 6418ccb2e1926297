//! Operators with no state: expressions, filters and `UNION ALL`.
//!
//! A row whose expression fails is left out for both signs, so the result does not depend on where
//! batches are cut. Only its insert is reported.

use std::convert::Infallible;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::concat;

use super::{Context, Operator};
use crate::format::RowWriter;
use crate::plan::{Expression, Node, Op};
use crate::row::{BATCH_BYTES, Batch, RowPacker, content_bytes};
use crate::state::Result;

/// After a failure, rows are retried this many at a time and then singly: three passes at worst.
const RETRY_ROWS: usize = 32;

pub struct Stateless;

impl Operator for Stateless {
    fn apply(&mut self, input: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        let node = cx.node;
        if let Op::Union(columns) = &node.op {
            return cx.emit(&changes.select(&columns[input]));
        }
        let failures = run(node, changes, &mut |output| cx.emit(output))?;
        reject_inserts(changes, failures, cx)
    }
}

/// The rows that failed, and why.
pub(super) type Failures = Vec<(usize, String)>;

pub(super) fn reject_inserts(input: &Batch, failures: Failures, cx: &mut Context) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let writer = RowWriter::new(cx.input_columns());
    let packer = RowPacker::new(&input.columns);
    for (row, reason) in failures.into_iter().filter(|(row, _)| input.weights[*row] > 0) {
        cx.reject(&writer, packer.pack(row, &mut Vec::new()), input.origins.get(row).copied(), reason)?;
    }
    Ok(())
}

/// Runs a filter or a computation, and gives `each` the output. Other nodes pass their input through.
pub(super) fn run(node: &Node, input: &Batch, each: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<Failures> {
    match &node.op {
        Op::Compute(expressions) => evaluate_in_pieces(expressions, input, BATCH_BYTES, |mut evaluated| {
            evaluated.columns = node.kept.iter().map(|&column| evaluated.columns[column].clone()).collect();
            each(&evaluated)
        }),
        Op::Filter(predicate) => {
            let (evaluated, failures) = evaluate(std::slice::from_ref(predicate), input);
            let verdicts = evaluated.columns[input.columns.len()].as_boolean();
            if verdicts.true_count() == evaluated.len() {
                each(&evaluated.select(&node.kept))?;
            } else {
                let passed = (0..).zip(verdicts).filter_map(|(row, verdict)| verdict?.then_some(row));
                each(&evaluated.take(&node.kept, passed.collect()))?;
            }
            Ok(failures)
        }
        Op::Source
        | Op::TrackEventTime(_)
        | Op::Latest(_)
        | Op::Journal(_)
        | Op::Scan(_)
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_)
        | Op::Window(_)
        | Op::Session(..)
        | Op::Delay(_)
        | Op::Join(_)
        | Op::TopN(_)
        | Op::Over(_)
        | Op::First(_)
        | Op::Unnest(_)
        | Op::Union(_)
        | Op::Aggregate(_)
        | Op::Materialize { .. }
        | Op::Publish(_)
        | Op::Notify(_) => {
            each(input)?;
            Ok(Vec::new())
        }
    }
}

/// The rows on which every expression succeeds, with a column added for each. It is for small results, such as verdicts.
pub fn evaluate(expressions: &[Expression], input: &Batch) -> (Batch, Failures) {
    let mut output = Batch::default();
    let Ok(failures) = evaluate_in_pieces::<Infallible>(expressions, input, usize::MAX, |evaluated| {
        output = evaluated;
        Ok(())
    });
    (output, failures)
}

/// The same, in pieces whose results take about `piece_bytes`. A function also fails if its results are too large.
fn evaluate_in_pieces<E>(
    expressions: &[Expression],
    input: &Batch,
    piece_bytes: usize,
    mut each: impl FnMut(Batch) -> std::result::Result<(), E>,
) -> std::result::Result<Failures, E> {
    let on_rows = |rows: &Range<usize>| -> std::result::Result<Vec<ArrayRef>, String> {
        let columns: Vec<ArrayRef> = input.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect();
        expressions.iter().map(|expression| expression.evaluate(&columns, rows.len())).collect()
    };
    if let Ok(values) = on_rows(&(0..input.len())) {
        let mut output = input.clone();
        output.columns.extend(values);
        each(output)?;
        return Ok(Vec::new());
    }
    let mut piece = Piece::default();
    let mut failures = Vec::new();
    let starts = (0..input.len()).step_by(RETRY_ROWS);
    // A stack, so the first rows are on top.
    let mut untried = Vec::from_iter(starts.map(|start| start..input.len().min(start + RETRY_ROWS)).rev());
    while let Some(rows) = untried.pop() {
        match on_rows(&rows) {
            Ok(values) => piece.add(&rows, values),
            Err(reason) if rows.len() == 1 => failures.push((rows.start, reason)),
            Err(_) => {
                untried.extend(rows.map(|row| row..row + 1).rev());
                continue;
            }
        }
        // The halves of an update must stay side by side.
        let is_within_update = input.weights[rows.end - 1] < 0 && input.weights.get(rows.end) > Some(&0);
        if piece.bytes > piece_bytes && !is_within_update {
            each(std::mem::take(&mut piece).into_batch(expressions, input))?;
        }
    }
    each(piece.into_batch(expressions, input))?;
    Ok(failures)
}

/// Rows that have been evaluated a few at a time.
#[derive(Default)]
struct Piece {
    rows: Vec<u32>,
    /// For each range of rows that was added: a column for each expression.
    values: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

impl Piece {
    fn add(&mut self, rows: &Range<usize>, values: Vec<ArrayRef>) {
        self.rows.extend(rows.clone().map(|row| row as u32));
        self.bytes += values.iter().map(|column| content_bytes(column, 0..column.len())).sum::<usize>();
        self.values.push(values);
    }

    fn into_batch(self, expressions: &[Expression], input: &Batch) -> Batch {
        let mut output = input.take(&Vec::from_iter(0..input.columns.len()), self.rows);
        for (column, expression) in expressions.iter().enumerate() {
            // `concat` needs at least one array.
            let empty = new_empty_array(&expression.result);
            let parts: Vec<&dyn Array> =
                self.values.iter().map(|values| values[column].as_ref()).chain([&*empty]).collect();
            output.columns.push(concat(&parts).expect("every part has the expression's type"));
        }
        output
    }
}
