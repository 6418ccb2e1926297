//! What runs once for each row of another query.

use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::context::Context;
use super::keys::{RowIndex, keys};
use super::row_set::{RowSet, batch_rows};
use super::scalar::RUN_ROWS;
use crate::read::sql::error::Result;
use crate::read::sql::memory::Reservation;
use crate::row::BATCH_ROWS;
use crate::sql::adhoc::{Lateral, Lookup};

pub fn lateral<'a>(lateral: &'a Lateral, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut input = cx.open(&lateral.left);
        while let Some(rows) = input.try_next().await? {
            for row in 0..rows.len {
                cx.spend(RUN_ROWS).await;
                let left = rows.slice(row..row + 1);
                let step = batch_rows(left.widest_row());
                let mut is_matched = false;
                let mut right = cx.for_row(&lateral.captures, &rows, row)?.open(&lateral.right);
                while let Some(found) = right.try_next().await? {
                    for start in (0..found.len).step_by(step) {
                        let found = found.slice(start..found.len.min(start + step));
                        let joined = cx.filter(&lateral.conditions, left.take(&vec![0; found.len])?.beside(found)).await?;
                        is_matched |= joined.len > 0;
                        yield joined;
                    }
                }
                if lateral.is_outer && !is_matched {
                    yield left.beside(RowSet::nulls(&lateral.right.types, 1));
                }
            }
        }
    }
}

struct Table {
    rows: RowSet,
    index: RowIndex,
    _memory: Reservation,
}

pub fn lookup<'a>(lookup: &'a Lookup, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let table = match cx.memo::<Table>(lookup.id) {
            Some(table) => table,
            None => cx.remember(lookup.id, read_table(lookup, cx).await?),
        };
        let mut sought = RowSet::one_row();
        for value in &lookup.values {
            sought.columns.push(cx.evaluate(value, &RowSet::one_row()).await?);
        }
        let first = table.index.first(keys(&sought, &Vec::from_iter(0..lookup.key.len()))?.row(0).data());
        let mut found = std::iter::successors(first, |&row| table.index.next(row));
        // The first row is all that `EXISTS` needs.
        let mut step = 2;
        loop {
            let places = Vec::from_iter(found.by_ref().take(step));
            if places.is_empty() {
                break;
            }
            yield table.rows.take(&places)?;
            cx.spend(places.len()).await;
            step = BATCH_ROWS;
        }
    }
}

async fn read_table(lookup: &Lookup, cx: &Context) -> Result<Table> {
    let mut memory = cx.reservation();
    let rows = cx.collect(&lookup.input, &mut memory).await?;
    Ok(Table { index: RowIndex::new(&rows, &lookup.key, &mut memory)?, rows, _memory: memory })
}
