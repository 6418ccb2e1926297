//! Window functions. Their rows come out in the window's order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::Int64Type;
use async_stream::try_stream;
use futures_util::Stream;

use super::accumulator::{Accumulator, Arguments, Results};
use super::context::Context;
use super::keys::keys;
use super::row_set::RowSet;
use super::sort::sorted_places;
use crate::plan::SortKey;
use crate::read::sql::error::Result;
use crate::read::sql::memory::Reservation;
use crate::row::BATCH_ROWS;
use crate::sql::adhoc::{AggregateCall, Frame, Node, WindowCall, WindowFunction};

/// Where a row is among the sorted rows.
struct Place {
    partition: Range<usize>,
    /// The rows that sort as it does.
    peers: Range<usize>,
}

pub fn window<'a>(
    input: &'a Arc<Node>,
    call: &'a WindowCall,
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut memory = cx.reservation();
        let rows = with_results(input, call, &mut memory, cx).await?;
        for start in (0..rows.len).step_by(BATCH_ROWS) {
            yield rows.slice(start..rows.len.min(start + BATCH_ROWS));
            cx.spend(BATCH_ROWS.min(rows.len)).await;
        }
    }
}

async fn with_results(input: &Arc<Node>, call: &WindowCall, memory: &mut Reservation, cx: &Context) -> Result<RowSet> {
    let mut unsorted_memory = cx.reservation();
    let unsorted = cx.collect(input, &mut unsorted_memory).await?;
    let partition = call.partition.iter().map(|&column| SortKey { column, descending: false, nulls_first: false });
    let order = Vec::from_iter(partition.chain(call.order.iter().copied()));
    memory.grow(unsorted.bytes() + unsorted.len * size_of::<Place>())?;
    let mut rows = unsorted.take(&sorted_places(&unsorted, &order, None, cx)?)?;
    drop((unsorted, unsorted_memory));
    let partitions = runs(&rows, &call.partition)?;
    let peers = runs(&rows, &Vec::from_iter(order.iter().map(|key| key.column)))?;
    let places = Vec::from_iter(partitions.zip(peers).map(|(partition, peers)| Place { partition, peers }));
    let values = match &call.function {
        WindowFunction::RowNumber => numbered(&places, |row, place| row - place.partition.start + 1),
        WindowFunction::Rank => numbered(&places, |_, place| place.peers.start - place.partition.start + 1),
        WindowFunction::DenseRank => {
            let mut rank = 0;
            numbered(&places, |row, place| {
                rank = if row == place.partition.start { 1 } else { rank + usize::from(row == place.peers.start) };
                rank
            })
        }
        &WindowFunction::Neighbour { value, distance, fallback, is_ahead } => {
            memory.grow(rows.len.saturating_mul(rows.select(&[value]).widest_row()))?;
            neighbours(&rows.select(&[value, distance, fallback]), &places, is_ahead)?
        }
        WindowFunction::Aggregate(call, frame) => aggregated(&rows, &places, call, *frame, memory, cx).await?,
    };
    rows.columns.push(values);
    Ok(rows)
}

/// For each row: the rows around it that have the same values in these columns.
fn runs(rows: &RowSet, columns: &[usize]) -> Result<impl Iterator<Item = Range<usize>> + use<>> {
    let keys = keys(rows, columns)?;
    let is_start = |&row: &usize| row == 0 || row == rows.len || keys.row(row) != keys.row(row - 1);
    let starts = Vec::from_iter((0..=rows.len).filter(is_start));
    Ok((1..starts.len()).flat_map(move |next| {
        let run = starts[next - 1]..starts[next];
        std::iter::repeat_n(run.clone(), run.len())
    }))
}

fn numbered(places: &[Place], mut number: impl FnMut(usize, &Place) -> usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(places.iter().enumerate().map(|(row, place)| number(row, place) as i64)))
}

/// `arguments` has the value, the distance and the fallback.
fn neighbours(arguments: &RowSet, places: &[Place], is_ahead: bool) -> Result<ArrayRef> {
    const VALUE: usize = 0;
    const FALLBACK: usize = 1;
    const NULL: usize = 2;
    let [values, distances, fallbacks] = [0, 1, 2].map(|column| &arguments.columns[column]);
    let source = |(row, distance): (usize, Option<i64>)| {
        let Some(distance) = distance else { return (NULL, 0) };
        let other = row.checked_add_signed(if is_ahead { distance } else { distance.saturating_neg() } as isize);
        other.filter(|other| places[row].partition.contains(other)).map_or((FALLBACK, row), |other| (VALUE, other))
    };
    let sources = Vec::from_iter(distances.as_primitive::<Int64Type>().iter().enumerate().map(source));
    Ok(interleave(&[values, fallbacks, &new_null_array(values.data_type(), 1)], &sources)?)
}

fn frame_of(frame: Frame, row: usize, Place { partition, peers }: &Place) -> Range<usize> {
    let own = if frame.has_peers { peers.clone() } else { row..row + 1 };
    let moved = |from: usize, distance: i64| {
        from.saturating_add_signed(distance as isize).clamp(partition.start, partition.end)
    };
    let start = frame.start.map_or(partition.start, |distance| moved(own.start, distance));
    start..frame.end.map_or(partition.end, |distance| moved(own.end, distance)).max(start)
}

/// A frame that has the start of the one before it only adds to that. Any other is aggregated anew.
async fn aggregated(
    rows: &RowSet,
    places: &[Place],
    call: &AggregateCall,
    frame: Frame,
    memory: &mut Reservation,
    cx: &Context,
) -> Result<ArrayRef> {
    let mut arguments = Arguments::new(call, rows)?;
    let mut results = Results::new(call);
    let mut accumulator = Accumulator::default();
    let mut held = cx.reservation();
    let mut added = 0..0;
    for (row, place) in places.iter().enumerate() {
        let frame = frame_of(frame, row, place);
        if frame.start != added.start || frame.end < added.end {
            accumulator = Accumulator::default();
            arguments.grown_bytes = 0;
            added = frame.start..frame.start;
        }
        for row in added.end..frame.end {
            accumulator.add(&mut arguments, row);
        }
        results.push(&mut accumulator)?;
        held.resize(arguments.grown_bytes + results.bytes())?;
        cx.spend(1 + frame.end - added.end).await;
        added = frame;
    }
    memory.grow(results.bytes())?;
    results.finish()
}
