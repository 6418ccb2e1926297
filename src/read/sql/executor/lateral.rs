//! What runs once for each row of another query.

use std::sync::Arc;

use arrow::array::BooleanArray;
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
use crate::sql::sqlstate;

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

struct Materialized {
    rows: RowSet,
    index: RowIndex,
    _memory: Reservation,
}

/// What the earlier runs of a lookup have left.
enum Memo {
    /// A subquery that runs only once needs no table.
    HasRun,
    TooLarge,
    Materialized(Materialized),
}

pub fn lookup<'a>(lookup: &'a Lookup, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut sought = RowSet::one_row();
        for value in &lookup.values {
            sought.columns.push(cx.evaluate(value, &RowSet::one_row()).await?);
        }
        if sought.columns.iter().any(|value| value.is_null(0)) {
            return;
        }
        let sought = keys(&sought, &Vec::from_iter(0..lookup.key.len()))?;
        let memo = memo(lookup, cx).await?;
        let Memo::Materialized(table) = &*memo else {
            let mut input = cx.open(&lookup.input);
            while let Some(rows) = input.try_next().await? {
                let is_sought = Vec::from_iter(keys(&rows, &lookup.key)?.iter().map(|key| key == sought.row(0)));
                yield rows.filter(&BooleanArray::from(is_sought))?;
            }
            return;
        };
        let mut found = std::iter::successors(table.index.first(sought.row(0).data()), |&row| table.index.next(row));
        // The first rows are all that `EXISTS` or a value needs.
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

async fn memo(lookup: &Lookup, cx: &Context) -> Result<Arc<Memo>> {
    let next = match cx.memo::<Memo>(lookup.id) {
        None => Memo::HasRun,
        Some(memo) if !matches!(*memo, Memo::HasRun) => return Ok(memo),
        Some(_) => match read_table(lookup, cx).await {
            Err(error) if error.code == sqlstate::OUT_OF_MEMORY => Memo::TooLarge,
            table => Memo::Materialized(table?),
        },
    };
    Ok(cx.remember(lookup.id, next))
}

async fn read_table(lookup: &Lookup, cx: &Context) -> Result<Materialized> {
    let mut memory = cx.reservation();
    let rows = cx.collect(&lookup.input, &mut memory).await?;
    Ok(Materialized { index: RowIndex::new(&rows, &lookup.key, &mut memory)?, rows, _memory: memory })
}
