//! `DISTINCT`, `INTERSECT` and `EXCEPT`. They keep keys, and give their input's rows in its order.

use std::sync::Arc;

use arrow::array::BooleanArray;
use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::context::Context;
use super::keys::{KeyNumbers, keys};
use super::row_set::RowSet;
use crate::read::sql::error::Result;
use crate::sql::adhoc::Node;

pub fn distinct<'a>(
    input: &'a Arc<Node>,
    key: &'a [usize],
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut input = cx.open(input);
        let mut seen = KeyNumbers::default();
        let mut memory = cx.reservation();
        while let Some(rows) = input.try_next().await? {
            let is_new = Vec::from_iter(keys(&rows, key)?.iter().map(|key| seen.insert(key.data()).1));
            memory.resize(seen.bytes())?;
            yield rows.filter(&BooleanArray::from(is_new))?;
        }
    }
}

/// How many copies of each row a node has.
#[derive(Default)]
struct Copies {
    numbers: KeyNumbers,
    counts: Vec<u64>,
}

impl Copies {
    fn add(&mut self, key: &[u8]) {
        let (number, is_new) = self.numbers.insert(key);
        if is_new {
            self.counts.push(0);
        }
        self.counts[number as usize] += 1;
    }

    /// Whether there was one to take.
    fn take(&mut self, key: &[u8]) -> bool {
        let Some(number) = self.numbers.get(key) else { return false };
        let count = &mut self.counts[number as usize];
        std::mem::replace(count, count.saturating_sub(1)) > 0
    }
}

pub fn matched<'a>(
    [left, right]: [&'a Arc<Node>; 2],
    key: &'a [usize],
    gives_matched: bool,
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut copies = Copies::default();
        let mut memory = cx.reservation();
        let mut input = cx.open(right);
        while let Some(rows) = input.try_next().await? {
            for key in &keys(&rows, &Vec::from_iter(0..key.len()))? {
                copies.add(key.data());
            }
            memory.resize(copies.numbers.bytes() + size_of_val(&copies.counts[..]))?;
        }
        input = cx.open(left);
        while let Some(rows) = input.try_next().await? {
            let is_given = Vec::from_iter(keys(&rows, key)?.iter().map(|key| copies.take(key.data()) == gives_matched));
            yield rows.filter(&BooleanArray::from(is_given))?;
        }
    }
}
