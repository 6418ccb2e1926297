//! Window functions, by the sweep that views use. Their rows come out in the window's order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int64Array;
use async_stream::try_stream;
use futures_util::Stream;

use super::context::Context;
use super::keys::keys;
use super::row_set::RowSet;
use super::sort::sorted_places;
use crate::operator::{EntryPacker, Sweep, Window};
use crate::plan::SortKey;
use crate::read::sql::error::{Result, SqlError};
use crate::read::sql::memory::Reservation;
use crate::row::{Batch, PackedRows, packed};
use crate::sql::adhoc::{Node, WindowCalls};
use crate::sql::sqlstate;

/// What an entry takes besides its bytes.
const ENTRY_OVERHEAD: usize = 48;

pub fn window<'a>(
    input: &'a Arc<Node>,
    plan: &'a WindowCalls,
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut memory = cx.reservation();
        let rows = sorted(input, plan, &mut memory, cx).await?;
        let window = Window { order: plan.order.clone(), log_order: vec![rows.columns.len()], calls: plan.calls.clone() };
        let entries = entries(&rows, &window, &mut memory)?;
        let columns = Vec::from_iter(plan.calls.iter().map(|call| call.call.result.clone()));
        let all = Vec::from_iter(0..columns.len());
        let mut results = PackedRows::default();
        let mut given = 0;
        for partition in runs(&rows, &plan.partition)? {
            let own = &entries[partition.clone()];
            let mut sweep = Sweep::new(&window, &[], &own)?;
            for row in partition {
                let step = sweep.next_before(&[packed::AFTER], &own)?.expect("each row has an entry");
                results.push(1, None, &[&step.results.map_err(|reason| SqlError::new(sqlstate::OUT_OF_RANGE, reason))?]);
                if results.is_full() || row + 1 == rows.len {
                    let len = row + 1 - given;
                    let columns = results.finish(&columns, &all)?.columns;
                    yield rows.slice(given..row + 1).beside(RowSet { columns, len });
                    given = row + 1;
                }
                cx.spend(1).await;
            }
        }
    }
}

async fn sorted(input: &Arc<Node>, plan: &WindowCalls, memory: &mut Reservation, cx: &Context) -> Result<RowSet> {
    let mut unsorted_memory = cx.reservation();
    let unsorted = cx.collect(input, &mut unsorted_memory).await?;
    let partition = plan.partition.iter().map(|&column| SortKey { column, descending: false, nulls_first: false });
    let order = Vec::from_iter(partition.chain(plan.order.iter().copied()));
    memory.grow(unsorted.bytes())?;
    unsorted.take(&sorted_places(&unsorted, &order, None, cx)?)
}

/// A row's place stands for its log order, so the entries are in order too.
fn entries(rows: &RowSet, window: &Window, memory: &mut Reservation) -> Result<Vec<Vec<u8>>> {
    let places = Arc::new(Int64Array::from_iter_values(0..rows.len as i64));
    let batch = Batch { columns: [&rows.columns[..], &[places]].concat(), ..Batch::default() };
    let mut packer = EntryPacker::new(window, &[], &batch);
    let mut entries = Vec::new();
    for row in 0..rows.len {
        let entry = packer.pack(row);
        // A frame can hold another copy.
        memory.grow(2 * (entry.len() + ENTRY_OVERHEAD))?;
        entries.push(entry);
    }
    Ok(entries)
}

/// The stretches of rows that have the same values in these columns.
fn runs(rows: &RowSet, columns: &[usize]) -> Result<Vec<Range<usize>>> {
    let keys = keys(rows, columns)?;
    let is_start = |&row: &usize| row == 0 || row == rows.len || keys.row(row) != keys.row(row - 1);
    let starts = Vec::from_iter((0..=rows.len).filter(is_start));
    Ok(starts.windows(2).map(|pair| pair[0]..pair[1]).collect())
}
