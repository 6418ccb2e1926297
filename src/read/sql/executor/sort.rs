//! `ORDER BY`. With a limit, it keeps little more than the rows that can still be among the first.

use arrow::datatypes::DataType;
use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::context::Context;
use super::keys::sort_keys;
use super::row_set::RowSet;
use crate::plan::SortKey;
use crate::read::sql::error::Result;
use crate::row::BATCH_ROWS;

/// What a row takes while it is sorted, besides its values.
const KEY_OVERHEAD: usize = 32;

/// The places of the first `needed` rows in this order. Rows that tie stay in theirs.
pub fn sorted_places(rows: &RowSet, order: &[SortKey], needed: Option<usize>, cx: &Context) -> Result<Vec<u32>> {
    let mut memory = cx.reservation();
    let key_columns = rows.select(&Vec::from_iter(order.iter().map(|key| key.column)));
    memory.grow(key_columns.bytes() + rows.len * KEY_OVERHEAD)?;
    let keys = sort_keys(rows, order)?;
    let mut keyed = Vec::from_iter(keys.iter().map(|key| key.data()).zip(0_u32..));
    if let Some(needed) = needed.filter(|&needed| needed < keyed.len()) {
        keyed.select_nth_unstable(needed);
        keyed.truncate(needed);
    }
    keyed.sort_unstable();
    Ok(keyed.into_iter().map(|(_, place)| place).collect())
}

pub fn sorted<'a>(
    input: impl Stream<Item = Result<RowSet>> + 'a,
    types: Vec<DataType>,
    order: Vec<SortKey>,
    needed: Option<usize>,
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut input = std::pin::pin!(input);
        let mut memory = cx.reservation();
        let mut parts = Vec::new();
        let mut count = 0;
        while let Some(rows) = input.try_next().await? {
            memory.grow(rows.bytes())?;
            count += rows.len;
            parts.push(rows);
            if needed.is_some_and(|needed| count >= needed.saturating_mul(2).max(BATCH_ROWS)) {
                let all = cx.concat(std::mem::take(&mut parts), &types)?;
                let first = all.take(&sorted_places(&all, &order, needed, cx)?)?;
                memory.resize(first.bytes())?;
                count = first.len;
                parts.push(first);
            }
        }
        let all = cx.concat(parts, &types)?;
        for places in sorted_places(&all, &order, needed, cx)?.chunks(BATCH_ROWS) {
            yield all.take(places)?;
            cx.spend(places.len()).await;
        }
    }
}
