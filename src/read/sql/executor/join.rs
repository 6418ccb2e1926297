//! A hash join. It keeps whichever side turns out smaller, and lets the other stream past that.
//!
//! If the first side has few rows, their keys go to the second side's scan, which may then look them up.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use async_stream::try_stream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::context::{Batches, Context};
use super::domains::MAX_SOUGHT_VALUES;
use super::keys::{RowIndex, keys, packed_values};
use super::row_set::{RowSet, batch_rows};
use crate::read::sql::error::Result;
use crate::read::sql::memory::Reservation;
use crate::sql::adhoc::Join;

/// A side, while it is not known which is the smaller.
struct Side {
    rest: Batches,
    read: Vec<RowSet>,
    rows: usize,
    bytes: usize,
    has_ended: bool,
    memory: Reservation,
}

impl Side {
    fn new(rest: Batches, cx: &Context) -> Self {
        Self { rest, read: Vec::new(), rows: 0, bytes: 0, has_ended: false, memory: cx.reservation() }
    }

    async fn read_more(&mut self) -> Result<()> {
        match self.rest.try_next().await? {
            Some(rows) => {
                self.rows += rows.len;
                // A row with no columns still takes room in the index.
                self.bytes += rows.bytes() + rows.len;
                self.memory.resize(self.bytes)?;
                self.read.push(rows);
            }
            None => self.has_ended = true,
        }
        Ok(())
    }

    fn into_batches(self) -> Batches {
        let Self { rest, read, has_ended, memory, .. } = self;
        let read = stream::iter(read).map(move |rows| {
            let _held_until_all_are_given = &memory;
            Ok(rows)
        });
        if has_ended { read.boxed() } else { read.chain(rest).boxed() }
    }
}

/// The side that is kept.
struct HashTable<'a> {
    join: &'a Join,
    side: usize,
    rows: RowSet,
    widest_row: usize,
    index: RowIndex,
    is_matched: Vec<bool>,
    _memory: Reservation,
}

pub fn join<'a>(join: &'a Join, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let (mut table, mut input) = HashTable::build(join, cx).await?;
        let streamed = 1 - table.side;
        while let Some(rows) = input.try_next().await? {
            let mut is_matched = vec![false; rows.len];
            let step = batch_rows(table.widest_row + rows.widest_row());
            let keys = keys(&rows, &join.keys[streamed])?;
            let mut next = Candidate { row: 0, kept: table.index.first(keys.row(0).data()) };
            while next.row < rows.len {
                let pairs = table.next_pairs(&keys, &mut next, step);
                cx.spend(pairs[0].len()).await;
                yield table.matches(&rows, pairs, &mut is_matched, cx).await?;
            }
            if join.is_preserved[streamed] {
                yield table.padded(rows, streamed, &is_matched)?;
            }
        }
        if join.is_preserved[table.side] {
            let step = batch_rows(table.widest_row);
            for (start, is_matched) in (0..).step_by(step).zip(table.is_matched.chunks(step)) {
                yield table.padded(table.rows.slice(start..start + is_matched.len()), table.side, is_matched)?;
                cx.spend(is_matched.len()).await;
            }
        }
    }
}

/// A streamed row, and the next of the kept rows that has its key.
struct Candidate {
    row: usize,
    kept: Option<u32>,
}

impl<'a> HashTable<'a> {
    /// Also gives the other side.
    async fn build(join: &'a Join, cx: &Context) -> Result<(Self, Batches)> {
        let mut first = Side::new(cx.open(&join.sides[0]), cx);
        while !first.has_ended && first.rows <= MAX_SOUGHT_VALUES {
            first.read_more().await?;
        }
        let second = match first.rows {
            0 if !join.is_preserved[1] => stream::empty().boxed(),
            _ if first.has_ended => with_keys_of(&first.read, join, cx).open(&join.sides[1]),
            _ => cx.open(&join.sides[1]),
        };
        let mut sides = [first, Side::new(second, cx)];
        while !sides.iter().any(|side| side.has_ended) {
            let smaller = usize::from(sides[1].bytes < sides[0].bytes);
            sides[smaller].read_more().await?;
        }
        let side = usize::from(!sides[0].has_ended);
        sides.swap(0, side);
        let [Side { read, mut memory, .. }, streamed] = sides;
        let rows = cx.concat(read, &join.sides[side].types)?;
        let index = RowIndex::new(&rows, &join.keys[side], &mut memory)?;
        let table = Self {
            join,
            side,
            widest_row: rows.widest_row(),
            is_matched: vec![false; rows.len],
            rows,
            index,
            _memory: memory,
        };
        Ok((table, streamed.into_batches()))
    }

    /// Up to `most` pairs of rows with equal keys: the streamed ones, and the kept ones.
    fn next_pairs(&self, keys: &arrow::row::Rows, next: &mut Candidate, most: usize) -> [Vec<u32>; 2] {
        let [mut streamed, mut kept] = [Vec::new(), Vec::new()];
        while next.row < keys.num_rows() && kept.len() < most {
            if let Some(row) = next.kept {
                streamed.push(next.row as u32);
                kept.push(row);
                next.kept = self.index.next(row);
            } else {
                next.row += 1;
                next.kept = (next.row < keys.num_rows()).then(|| self.index.first(keys.row(next.row).data())).flatten();
            }
        }
        [streamed, kept]
    }

    /// The pairs that meet the conditions too. It notes which rows have a match.
    async fn matches(
        &mut self,
        rows: &RowSet,
        [streamed, kept]: [Vec<u32>; 2],
        is_matched: &mut [bool],
        cx: &Context,
    ) -> Result<RowSet> {
        let mut joined = in_order(self.rows.take(&kept)?, self.side, rows.take(&streamed)?);
        // The pairs' places go through the conditions with them.
        joined.columns.extend([streamed, kept].map(|places| Arc::new(UInt32Array::from(places)) as ArrayRef));
        let mut joined = cx.filter(&self.join.conditions, joined).await?;
        let places = joined.columns.split_off(joined.columns.len() - 2);
        for (places, is_matched) in places.iter().zip([is_matched, &mut self.is_matched]) {
            for &place in places.as_primitive::<UInt32Type>().values() {
                is_matched[place as usize] = true;
            }
        }
        Ok(joined)
    }

    /// Those of one side's rows that have no match, with NULL for the other side.
    fn padded(&self, rows: RowSet, side: usize, is_matched: &[bool]) -> Result<RowSet> {
        let unmatched =
            rows.filter(&BooleanArray::from(Vec::from_iter(is_matched.iter().map(|is_matched| !is_matched))))?;
        let nulls = RowSet::nulls(&self.join.sides[1 - side].types, unmatched.len);
        Ok(in_order(unmatched, side, nulls))
    }
}

/// `own` is of this side, and `other` of the other.
fn in_order(own: RowSet, side: usize, other: RowSet) -> RowSet {
    if side == 0 { own.beside(other) } else { other.beside(own) }
}

fn with_keys_of(first_side: &[RowSet], join: &Join, cx: &Context) -> Context {
    let mut cx = cx.clone();
    for (&column, number) in join.keys[0].iter().zip(&join.passed_keys) {
        if let Some(number) = *number {
            let values = first_side.iter().flat_map(|rows| packed_values(&rows.columns[column]).flatten());
            cx.join_keys.push((number, Arc::new(values.collect())));
        }
    }
    cx
}
