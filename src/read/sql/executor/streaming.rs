//! The operators that keep no rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, UInt32Array};
use arrow::compute::take;
use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::context::Context;
use super::row_set::{RowSet, batch_rows};
use crate::read::sql::error::Result;
use crate::row::content_bytes;
use crate::sql::adhoc::{Bound, Node, Scalar};

pub async fn compute(scalars: &[Scalar], mut rows: RowSet, cx: &Context) -> Result<RowSet> {
    let mut memory = cx.reservation();
    for scalar in scalars {
        let values = cx.evaluate(scalar, &rows).await?;
        memory.grow(content_bytes(&values, 0..rows.len))?;
        rows.columns.push(values);
    }
    Ok(rows)
}

pub fn limit<'a>(input: &'a Arc<Node>, bound: &'a Bound, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let (mut to_skip, fetch) = cx.bound(bound).await?;
        let mut to_give = fetch.unwrap_or(usize::MAX);
        let mut input = cx.open(input);
        while to_give > 0 {
            let Some(rows) = input.try_next().await? else { break };
            let skipped = to_skip.min(rows.len);
            let given = to_give.min(rows.len - skipped);
            to_skip -= skipped;
            to_give -= given;
            yield if given == rows.len { rows } else { rows.slice(skipped..skipped + given) };
        }
    }
}

/// Several arrays are read side by side, and the shorter ones padded with NULL.
pub fn unnest<'a>(
    input: &'a Arc<Node>,
    carried: &'a [usize],
    arrays: &'a [usize],
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut input = cx.open(input);
        while let Some(rows) = input.try_next().await? {
            let lists = Vec::from_iter(arrays.iter().map(|&array| rows.columns[array].as_list::<i32>()));
            let others = rows.select(carried);
            let step = batch_rows(others.widest_row());
            let longest = |row: usize| lists.iter().map(|list| length(list, row)).max().unwrap_or(0);
            let mut places = (0..rows.len).flat_map(|row| (0..longest(row)).map(move |place| (row, place)));
            loop {
                let next = Vec::from_iter(places.by_ref().take(step));
                if next.is_empty() {
                    break;
                }
                yield elements(&others, &lists, &next)?;
                cx.spend(next.len()).await;
            }
        }
    }
}

fn length(list: &ListArray, row: usize) -> usize {
    if list.is_valid(row) { list.value_length(row) as usize } else { 0 }
}

fn elements(rows: &RowSet, lists: &[&ListArray], places: &[(usize, usize)]) -> Result<RowSet> {
    let mut output = rows.take(&Vec::from_iter(places.iter().map(|&(row, _)| row as u32)))?;
    for list in lists {
        let offset = |&(row, place): &(usize, usize)| {
            (place < length(list, row)).then(|| list.value_offsets()[row] as u32 + place as u32)
        };
        output.columns.push(take(list.values(), &UInt32Array::from_iter(places.iter().map(offset)), None)?);
    }
    Ok(output)
}
