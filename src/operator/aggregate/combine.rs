//! The first half of an aggregate: input rows into per-group deltas.

use arrow::array::{Array, AsArray};

use super::accumulator::{Accumulator, ELEMENT_OVERHEAD, Strategy, keep_least, put_state};
use super::moments::Number;
use crate::operator::sort_key::SortKeys;
use crate::operator::{Context, PENDING_OVERHEAD, Pending};
use crate::plan::{Aggregate, Call, Function, Keyed};
use crate::row::{Batch, ColumnPacker, Weight, packed};
use crate::state::Result;

pub struct Combiner {
    key: Vec<usize>,
    calls: Vec<Call>,
    strategies: Vec<Strategy>,
    pub pending: Pending<Group>,
    /// One for each call of each group since the last drain, a group's side by side.
    deltas: Vec<Accumulator>,
    pub bytes: usize,
}

pub struct Group {
    /// The change in its row count.
    rows: Weight,
    first_delta: usize,
}

impl Combiner {
    /// Groups by the plan's key, and then by the column `also`.
    pub fn new(plan: &Aggregate, also: Option<usize>) -> Self {
        Self {
            key: plan.keyed.key.iter().copied().chain(also).collect(),
            strategies: plan.calls.iter().map(|call| Strategy::of(call, plan.append_only)).collect(),
            calls: plan.calls.clone(),
            pending: Pending::default(),
            deltas: Vec::new(),
            bytes: 0,
        }
    }

    /// Gives where the group's deltas start.
    #[inline]
    pub fn add_group(&mut self, key: &[u8], rows: Weight) -> usize {
        if let Some(group) = self.pending.get_mut(key) {
            group.rows += rows;
            return group.first_delta;
        }
        let first_delta = self.deltas.len();
        self.deltas.extend(self.strategies.iter().map(|strategy| strategy.empty_delta()));
        self.bytes += key.len() + PENDING_OVERHEAD + self.strategies.len() * size_of::<Accumulator>();
        self.pending.insert(key.into(), Group { rows, first_delta });
        first_delta
    }

    pub fn add_changes(&mut self, changes: &Batch) {
        // With the keys packed first, the lookups follow each other closely, and their cache misses overlap.
        // That takes them from about 17% of a regrouping's CPU time to 10%.
        let packer = changes.packer(&self.key);
        let mut keys = Vec::new();
        let spans = Vec::from_iter((0..changes.weights.len()).map(|row| {
            let start = keys.len();
            packer.put(row, &mut keys);
            start..keys.len()
        }));
        let rows = spans.into_iter().zip(&changes.weights);
        let first_deltas = Vec::from_iter(rows.map(|(span, &weight)| self.add_group(&keys[span], weight)));
        if first_deltas.is_empty() {
            return;
        }
        for (index, call) in self.calls.iter().enumerate() {
            self.bytes += add_rows(call, changes, &first_deltas, &mut self.deltas[index..]);
        }
    }

    pub fn add_summary(&mut self, key: &[u8], mut summary: &[u8]) -> Result<()> {
        let first = self.add_group(key, packed::take_integer(&mut summary)?);
        for (delta, strategy) in self.deltas[first..].iter_mut().zip(&self.strategies) {
            let mut received = strategy.empty_delta();
            received.read(&mut summary)?;
            self.bytes += received.heap_bytes();
            delta.merge(received);
        }
        Ok(())
    }

    pub fn dispatch(&mut self, keyed: &Keyed, cx: &mut Context) -> Result<()> {
        cx.dispatch(keyed, (&mut self.pending, &mut self.bytes), |group, out| {
            let deltas = &mut self.deltas[group.first_delta..][..self.strategies.len()];
            put_state(group.rows, deltas, out);
            // Frees what they hold. They keep their slots until the next drain.
            deltas.fill_with(|| Accumulator::Count(0));
        })
    }

    /// Gives `each` every group's key, change in rows and deltas, and forgets them.
    pub fn drain(&mut self, mut each: impl FnMut(&[u8], Weight, &mut [Accumulator]) -> Result<()>) -> Result<()> {
        let width = self.strategies.len();
        // This counts the groups that were dispatched too.
        let count = self.deltas.len().checked_div(width).unwrap_or(self.pending.len());
        for (key, group) in &self.pending {
            each(key, group.rows, &mut self.deltas[group.first_delta..][..width])?;
        }
        // The next commit is likely to be as large as this one, and an idle task holds nothing.
        self.pending.clear();
        self.pending.shrink_to(count);
        self.deltas.clear();
        self.deltas.shrink_to(count * width);
        self.bytes = 0;
        Ok(())
    }
}

/// Adds each row to `deltas[slots[row]]`. Gives an estimate of the bytes that this took.
fn add_rows(call: &Call, changes: &Batch, slots: &[usize], deltas: &mut [Accumulator]) -> usize {
    let filter = call.filter.map(|column| changes.columns[column].as_boolean());
    let argument = call.argument.map(|column| ColumnPacker::new(&changes.columns[column]));
    let is_ordered = call.function.is_ordered();
    let order = SortKeys::new(&call.order, changes);
    let mut element = Vec::new();
    let mut sort_key = Vec::new();
    let mut added_bytes = 0;

    for (row, (&slot, &weight)) in slots.iter().zip(&changes.weights).enumerate() {
        if filter.is_some_and(|filter| filter.is_null(row) || !filter.value(row)) {
            continue;
        }
        // Only the ordered functions keep NULLs.
        if !is_ordered && argument.as_ref().is_some_and(|argument| argument.is_null(row)) {
            continue;
        }
        match (&mut deltas[slot], &argument) {
            (Accumulator::Count(count), _) => *count += weight,
            (Accumulator::Moments(moments), Some(argument)) => {
                moments.add(Number::at(argument, row, call.function), weight, call.function);
            }
            (Accumulator::FirstSeen(seen), Some(argument)) => {
                element.clear();
                argument.put(row, &mut element);
                order.pack(row, &mut sort_key);
                match seen.get_mut(&element) {
                    Some(least) => keep_least(least, &sort_key),
                    None => {
                        added_bytes += element.len() + sort_key.len() + ELEMENT_OVERHEAD;
                        seen.insert(element.clone(), sort_key.clone());
                    }
                }
            }
            (delta, Some(argument)) => {
                element.clear();
                if is_ordered {
                    order.pack(row, &mut sort_key);
                    if call.function == Function::Last {
                        packed::invert(&mut sort_key);
                    }
                    packed::put_bytes(&mut element, &sort_key);
                }
                let value_start = element.len();
                argument.put(row, &mut element);
                if call.function.is_descending() {
                    packed::invert(&mut element[value_start..]);
                }
                added_bytes += add_element(delta, &element, weight);
            }
            (_, None) => unreachable!("only `count` goes without an argument"),
        }
    }
    added_bytes
}

/// The packed value that an element stands for.
pub fn put_value_of(function: Function, mut element: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if function.is_ordered() {
        packed::take(&mut element)?;
    }
    let start = out.len();
    out.extend_from_slice(element);
    if function.is_descending() {
        packed::invert(&mut out[start..]);
    }
    Ok(())
}

/// Gives an estimate of the bytes that this took.
fn add_element(delta: &mut Accumulator, element: &[u8], weight: Weight) -> usize {
    match delta {
        Accumulator::Least(least) => {
            let before = least.capacity();
            keep_least(least, element);
            least.capacity() - before
        }
        Accumulator::Weights(weights) => match weights.get_mut(element) {
            Some(held) => {
                *held += weight;
                0
            }
            None => {
                weights.insert(element.into(), weight);
                element.len() + ELEMENT_OVERHEAD
            }
        },
        _ => unreachable!("the other deltas take no elements"),
    }
}
