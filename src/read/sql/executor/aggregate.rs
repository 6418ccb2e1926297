//! `GROUP BY`. Groups come out in the order of their first rows.

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::accumulator::{Accumulator, Arguments, Results};
use super::context::Context;
use super::keys::{KeyNumbers, keys};
use super::row_set::RowSet;
use crate::plan::Call;
use crate::read::sql::error::Result;
use crate::read::sql::memory::Reservation;
use crate::sql::adhoc::Node;

struct Groups<'a> {
    key: &'a [usize],
    calls: &'a [Call],
    numbers: KeyNumbers,
    /// The groups' keys, in the order of their numbers.
    keys: Vec<RowSet>,
    /// For each call, and in that for each group.
    accumulators: Vec<Vec<Accumulator>>,
    memory: Reservation,
}

pub fn aggregate<'a>(
    input: &'a Arc<Node>,
    key: &'a [usize],
    calls: &'a [Call],
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut groups = Groups::new(key, calls, cx)?;
        let mut input = cx.open(input);
        while let Some(rows) = input.try_next().await? {
            groups.add(&rows)?;
        }
        let mut first = 0;
        for keys in std::mem::take(&mut groups.keys) {
            let count = keys.len;
            yield groups.with_results(keys, first)?;
            first += count;
            cx.spend(count).await;
        }
    }
}

impl<'a> Groups<'a> {
    fn new(key: &'a [usize], calls: &'a [Call], cx: &Context) -> Result<Self> {
        let accumulators = calls.iter().map(|_| Vec::new()).collect();
        let mut groups = Self {
            key,
            calls,
            numbers: KeyNumbers::default(),
            keys: Vec::new(),
            accumulators,
            memory: cx.reservation(),
        };
        // With no key there is one group, even of no rows.
        if key.is_empty() {
            groups.add_groups(RowSet::one_row())?;
        }
        Ok(groups)
    }

    fn add_groups(&mut self, keys: RowSet) -> Result<()> {
        self.memory.grow(keys.bytes() + keys.len * self.calls.len() * size_of::<Accumulator>())?;
        for accumulators in &mut self.accumulators {
            accumulators.resize_with(accumulators.len() + keys.len, Accumulator::default);
        }
        self.keys.push(keys);
        Ok(())
    }

    /// The number of each row's group.
    fn numbers_of(&mut self, rows: &RowSet) -> Result<Vec<u32>> {
        if self.key.is_empty() {
            return Ok(vec![0; rows.len]);
        }
        let bytes_before = self.numbers.bytes();
        let mut numbers = Vec::with_capacity(rows.len);
        let mut first_rows = Vec::new();
        for (row, key) in (0_u32..).zip(&keys(rows, self.key)?) {
            let (number, is_new) = self.numbers.insert(key.data());
            numbers.push(number);
            if is_new {
                first_rows.push(row);
            }
        }
        if !first_rows.is_empty() {
            self.memory.grow(self.numbers.bytes() - bytes_before)?;
            self.add_groups(rows.select(self.key).take(&first_rows)?)?;
        }
        Ok(numbers)
    }

    fn add(&mut self, rows: &RowSet) -> Result<()> {
        let numbers = self.numbers_of(rows)?;
        for (call, accumulators) in self.calls.iter().zip(&mut self.accumulators) {
            let mut arguments = Arguments::new(call, rows)?;
            if self.key.is_empty() && arguments.counts_all() {
                accumulators[0].add_rows(rows.len);
                continue;
            }
            for (row, &number) in numbers.iter().enumerate() {
                accumulators[number as usize].add(&mut arguments, row);
            }
            self.memory.grow(arguments.grown_bytes)?;
        }
        Ok(())
    }

    /// `first` is the number of the first of these groups.
    fn with_results(&mut self, mut keys: RowSet, first: usize) -> Result<RowSet> {
        for (call, accumulators) in self.calls.iter().zip(&mut self.accumulators) {
            let mut results = Results::new(call);
            for accumulator in &mut accumulators[first..first + keys.len] {
                results.push(&mut std::mem::take(accumulator))?;
            }
            keys.columns.push(results.finish()?);
        }
        Ok(keys)
    }
}
