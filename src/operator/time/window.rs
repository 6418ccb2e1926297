//! Event time at a source, and the windows of a row.
//!
//! Lateness is judged here, in the task that has the record, by what came before it in its own
//! partition. So it does not depend on how evenly partitions are read. The node's watermark is also a
//! promise: no window that it has closed gets another row from this task.
//!
//! ```text
//! windows of 10 with a grace of 5; times in:  3      16       8     12
//!                                windows out: 0..10  10..20   late  10..20
//! ```

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, TimestampMicrosecondArray};
use chrono::{DateTime, SecondsFormat};

use crate::format::RowWriter;
use crate::operator::{Context, Operator, Rejected};
use crate::plan::{Shape, Windowing};
use crate::row::{BATCH_ROWS, Batch, Origin, RowPacker, UTC};
use crate::state::Result;

/// Leaves room to add any lengths that a topology can give.
const FURTHEST: u64 = 1 << 62;

fn timestamps(times: TimestampMicrosecondArray) -> ArrayRef {
    Arc::new(times.with_timezone(UTC))
}

/// Follows the event time in this column.
pub struct TrackEventTime(pub usize);

impl Operator for TrackEventTime {
    fn apply(&mut self, _: usize, records: &Batch, cx: &mut Context) -> Result<()> {
        let reading = cx.output.reading();
        let mut stamped = records.clone();
        let times = records.times(self.0);
        // Gives the greatest time before this one.
        let mut advance = |(time, origin): (Option<i64>, &Origin)| {
            let prior = reading.greatest;
            if let Some(time) = time {
                reading.advance(time, origin.offset);
            }
            prior
        };
        let rows = times.iter().zip(&records.origins);
        let wants_priors = cx.node.kept.last() == Some(&records.columns.len());
        if wants_priors {
            stamped.columns.push(timestamps(rows.map(advance).collect()));
        } else {
            for row in rows {
                advance(row);
            }
        }
        stamped.columns = cx.node.kept.iter().map(|&column| stamped.columns[column].clone()).collect();
        cx.emit(&stamped)
    }
}

/// Rows of the input, each with a window.
#[derive(Default)]
struct Windows {
    rows: Vec<u32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
}

impl Windows {
    fn push(&mut self, row: usize, start: i64, end: i64) {
        self.rows.push(row as u32);
        self.starts.push(start);
        self.ends.push(end);
    }

    fn emit(&mut self, input: &Batch, cx: &mut Context) -> Result<()> {
        let Self { rows, starts, ends } = std::mem::take(self);
        let mut bounds = [starts, ends];
        let width = input.columns.len();
        let (passed, made) = cx.node.kept.split_at(cx.node.kept.partition_point(|&column| column < width));
        let has_every_row = rows.iter().copied().eq(0..input.len() as u32);
        let mut output = if has_every_row { input.select(passed) } else { input.take(passed, rows) };
        for &column in made {
            let times = std::mem::take(&mut bounds[column - width]);
            output.columns.push(timestamps(times.into()));
        }
        cx.emit(&output)
    }
}

fn shown(time: i64) -> String {
    DateTime::from_timestamp_micros(time)
        .map_or_else(|| time.to_string(), |at| at.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

/// A row that is left out of some or all of its windows.
struct Refusal {
    row: usize,
    is_late: bool,
    reason: String,
}

impl Refusal {
    fn no_time(row: usize) -> Self {
        Self { row, is_late: false, reason: "the row has no time, so it is in no window".to_owned() }
    }

    /// `missed` says which windows, if not all.
    fn late(row: usize, time: i64, watermark: Option<i64>, missed: &str) -> Self {
        let reached = shown(watermark.unwrap_or(time));
        let reason = format!("late{missed}: its time is {}, and event time was at {reached}", shown(time));
        Self { row, is_late: true, reason }
    }
}

/// Only a row's insert is reported.
fn report(refused: Vec<Refusal>, input: &Batch, cx: &mut Context) -> Result<()> {
    if refused.is_empty() {
        return Ok(());
    }
    let writer = RowWriter::new(cx.input_columns());
    let packer = RowPacker::new(&input.columns);
    for Refusal { row, is_late, reason } in refused {
        if input.weights[row] > 0 {
            let row_json = writer.text(packer.pack(row, &mut Vec::new()))?;
            let origin = input.origins.get(row).copied();
            cx.output.reject(Rejected { relation: cx.node.owner, origin, row_json, reason, is_late });
        }
    }
    Ok(())
}

impl Operator for Windowing {
    fn apply(&mut self, _: usize, input: &Batch, cx: &mut Context) -> Result<()> {
        let priors = self.lateness.and_then(|lateness| lateness.prior).map(|column| input.times(column));
        let closed = self.lateness.filter(|lateness| lateness.closes).and(cx.watermark.at);
        let mut windows = Windows::default();
        let mut refused = Vec::new();
        for (row, time) in input.times(self.time).iter().enumerate() {
            let Some(time) = time.filter(|time| time.unsigned_abs() < FURTHEST) else {
                match self.shape {
                    Shape::Instant => windows.push(row, 0, 0),
                    _ => refused.push(Refusal::no_time(row)),
                }
                continue;
            };
            let prior = priors.filter(|priors| priors.is_valid(row)).map(|priors| priors.value(row));
            let watermark = closed.max(prior);
            let cutoff = self.lateness.zip(watermark).map(|(lateness, at)| at.saturating_sub(lateness.grace));
            if let Some([start, end]) = self.given.map(|columns| columns.map(|column| input.times(column).value(row))) {
                if Some(end) <= cutoff {
                    refused.push(Refusal::late(
                        row,
                        time,
                        watermark,
                        &format!(" for the window that ends at {}", shown(end)),
                    ));
                } else {
                    windows.push(row, start, end);
                }
                continue;
            }
            let Shape::Fixed { size, slide, is_spread } = self.shape else {
                if Some(time) < cutoff {
                    refused.push(Refusal::late(row, time, watermark, ""))
                } else {
                    windows.push(row, time, time)
                }
                continue;
            };
            // Windows are named by their starts.
            let first_ending_after = |time: i64| (time - size).div_euclid(slide) * slide + slide;
            let mut first = first_ending_after(time);
            let last = time.div_euclid(slide) * slide;
            if let Some(cutoff) = cutoff
                && first <= last
                && first + size <= cutoff
            {
                first = first_ending_after(cutoff.min(last + size));
                let missed = if first > last { "" } else { " for some of its windows, and counted in the others" };
                refused.push(Refusal::late(row, time, watermark, missed));
            }
            while first <= last {
                let end = if is_spread { first } else { last } + size;
                windows.push(row, first, end);
                first = end - size + slide;
                if is_spread && windows.rows.len() >= BATCH_ROWS {
                    windows.emit(input, cx)?;
                }
            }
        }
        report(refused, input, cx)?;
        windows.emit(input, cx)
    }
}
