//! The second half of an aggregate: deltas into stored groups, and stored groups into results.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::accumulator::{Accumulator, Strategy, keep_least, put_state};
use super::combine::put_value_of;
use super::elements::{Elements, in_order};
use super::moments::Number;
use crate::operator::Pending;
use crate::operator::weights::{add_stored, packed_weight};
use crate::plan::{Aggregate, Call, Function};
use crate::row::{Corrupt, MAX_VALUE_BYTES, Weight, packed};
use crate::state::{Overlay, Result, Scan};

pub struct Groups {
    pub(super) plan: Aggregate,
    pub(super) strategies: Vec<Strategy>,
}

pub struct GroupState {
    pub(super) rows: Weight,
    accumulators: SmallVec<[Accumulator; 4]>,
}

impl GroupState {
    /// Packs it into `buffer`, in place of what that held.
    pub(super) fn pack<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        put_state(self.rows, &self.accumulators, buffer);
        buffer
    }
}

impl Groups {
    pub fn new(plan: &Aggregate) -> Self {
        Self {
            strategies: plan.calls.iter().map(|call| Strategy::of(call, plan.append_only)).collect(),
            plan: plan.clone(),
        }
    }

    pub(super) fn empty_state(&self) -> GroupState {
        GroupState { rows: 0, accumulators: self.strategies.iter().map(|strategy| strategy.empty_state()).collect() }
    }

    pub fn read_state(&self, mut value: &[u8]) -> std::result::Result<GroupState, Corrupt> {
        let mut state = self.empty_state();
        state.rows = packed::take_integer(&mut value)?;
        for accumulator in &mut state.accumulators {
            accumulator.read(&mut value)?;
        }
        Ok(state)
    }

    fn elements(&self, key: &[u8], call: usize) -> Elements {
        let mut prefix = self.plan.elements.key(key);
        packed::put_integer(&mut prefix, call as u64);
        Elements { prefix }
    }

    /// For `mode`. They are under the number of a call that there is not.
    fn elements_by_count(&self, key: &[u8], call: usize) -> Elements {
        self.elements(key, self.strategies.len() + call)
    }

    /// Moves `deltas` into a group's state and its elements.
    pub(super) fn merge(
        &self,
        key: &[u8],
        group: &mut GroupState,
        rows: Weight,
        deltas: &mut [Accumulator],
        state: &mut Overlay,
    ) -> Result<()> {
        group.rows += rows;
        for (call, (held, delta)) in group.accumulators.iter_mut().zip(deltas).enumerate() {
            match (held, delta.take()) {
                (Accumulator::Moments(moments), Accumulator::Weights(values)) => {
                    let add = if self.plan.append_only { Elements::add_new } else { Elements::add };
                    add(&self.elements(key, call), &values, state, |mut value: &[u8], sign| {
                        moments.add(Number::of(&packed::take(&mut value)?), sign, self.plan.calls[call].function);
                        Ok(())
                    })?;
                }
                (Accumulator::Position(position), Accumulator::Weights(weights))
                    if let Function::Percentile(percentile) = self.plan.calls[call].function =>
                {
                    position.merge(percentile, &weights, &self.elements(key, call), state)?;
                }
                (Accumulator::Least(least), Accumulator::Weights(weights))
                    if self.strategies[call] == Strategy::Mode =>
                {
                    let by_count = add_counted(&weights, &self.elements(key, call), state)?;
                    merge_least(least, &by_count, &self.elements_by_count(key, call), state)?;
                }
                (Accumulator::Least(least), Accumulator::Weights(weights)) => {
                    merge_least(least, &weights, &self.elements(key, call), state)?;
                }
                (_, Accumulator::Weights(weights)) => self.elements(key, call).add(&weights, state, |_, _| Ok(()))?,
                (_, Accumulator::FirstSeen(seen)) => {
                    let elements = self.elements(key, call);
                    for (value, order) in seen {
                        let key = elements.key(&value);
                        if state.get(&key)?.is_none_or(|held| *order < *held) {
                            state.put(&key, &order);
                        }
                    }
                }
                (held, delta) => held.merge(delta),
            }
        }
        Ok(())
    }

    /// Takes a group's elements out of the store, and gives the deltas that would make it again.
    pub(super) fn take_as_deltas(
        &self,
        key: &[u8],
        group: GroupState,
        state: &mut Overlay,
    ) -> Result<Vec<Accumulator>> {
        let mut deltas = Vec::new();
        for (call, (strategy, held)) in self.strategies.iter().zip(group.accumulators).enumerate() {
            if !strategy.has_elements() {
                deltas.push(held);
                continue;
            }
            let elements = self.elements(key, call);
            let mut delta = strategy.empty_delta();
            let mut keys = Vec::new();
            elements.scan(state, &[], |element, mut value| {
                keys.push(elements.key(element));
                match &mut delta {
                    Accumulator::Weights(weights) => {
                        weights.insert(element.into(), packed::take_integer(&mut value)?);
                    }
                    Accumulator::FirstSeen(seen) => {
                        seen.insert(element.to_vec(), value.to_vec());
                    }
                    _ => unreachable!("the other deltas take no elements"),
                }
                Ok(true)
            })?;
            if *strategy == Strategy::Mode {
                let by_count = self.elements_by_count(key, call);
                by_count.scan(state, &[], |element, _| {
                    keys.push(by_count.key(element));
                    Ok(true)
                })?;
            }
            for key in keys {
                state.delete(&key);
            }
            deltas.push(delta);
        }
        Ok(deltas)
    }

    /// Packs each call's result into `out`, in place of what it held. The inner error is an overflow.
    pub fn put_results(
        &self,
        key: &[u8],
        group: &GroupState,
        state: &dyn Scan,
        out: &mut Vec<u8>,
    ) -> Result<std::result::Result<(), String>> {
        out.clear();
        for (index, (call, accumulator)) in self.plan.calls.iter().zip(&group.accumulators).enumerate() {
            match (self.strategies[index], accumulator) {
                (Strategy::List | Strategy::FirstSeen, _) => {
                    let fits = self.put_array(key, index, state, out)?;
                    if !fits {
                        let reason = format!("{}: the result has over {} MiB", call.result.name, MAX_VALUE_BYTES >> 20);
                        return Ok(Err(reason));
                    }
                }
                (_, Accumulator::Count(count)) => match i64::try_from(*count) {
                    Ok(count) => packed::put_integer(out, count),
                    Err(_) => return Ok(Err(overflow(call))),
                },
                (_, Accumulator::Position(position)) if let Function::Percentile(percentile) = call.function => {
                    position.put_result(percentile, out)?;
                }
                (Strategy::Mode, Accumulator::Least(counted)) if !counted.is_empty() => {
                    let mut element = counted.as_slice();
                    packed::skip(&mut element)?;
                    put_value_of(call.function, element, out)?;
                }
                (_, Accumulator::Least(element)) if !element.is_empty() => put_value_of(call.function, element, out)?,
                (_, Accumulator::Moments(moments)) => {
                    if moments.put_result(call, out).is_none() {
                        return Ok(Err(overflow(call)));
                    }
                }
                _ => packed::put_null(out),
            }
        }
        Ok(Ok(()))
    }

    /// Says whether it is within the limit on a value's size.
    fn put_array(&self, key: &[u8], index: usize, state: &dyn Scan, out: &mut Vec<u8>) -> Result<bool> {
        let call = &self.plan.calls[index];
        let elements = self.elements(key, index);
        let mut values = Vec::new();
        let mut bytes: usize = 0;
        if self.strategies[index] == Strategy::FirstSeen {
            let mut seen = Vec::new();
            elements.scan(state, &[], |value, order| {
                seen.push((order.to_vec(), value.to_vec()));
                bytes += value.len();
                Ok(bytes <= MAX_VALUE_BYTES)
            })?;
            seen.sort_unstable();
            values.extend(seen.into_iter().flat_map(|(_, value)| value));
        } else {
            let mut seen = HashSet::new();
            elements.scan(state, &[], |mut element, mut weight| {
                packed::take(&mut element)?;
                let copies = if call.distinct {
                    let is_first = seen.insert(element.to_vec());
                    usize::from(is_first)
                } else {
                    packed::take_integer::<Weight>(&mut weight)?.try_into().unwrap_or(usize::MAX)
                };
                bytes = bytes.saturating_add(element.len().saturating_mul(copies));
                if bytes <= MAX_VALUE_BYTES {
                    for _ in 0..copies {
                        values.extend_from_slice(element);
                    }
                }
                Ok(bytes <= MAX_VALUE_BYTES)
            })?;
        }
        if values.is_empty() {
            packed::put_null(out)
        } else {
            packed::put_nested(out, |out| out.extend(values))
        }
        Ok(bytes <= MAX_VALUE_BYTES)
    }
}

fn overflow(call: &Call) -> String {
    format!("{}: the result overflows {}", call.result.name, call.result.ty)
}

/// Applies the weights. Gives the changes to the same elements with their counts before them, negated.
fn add_counted(weights: &Pending<Weight>, elements: &Elements, state: &mut Overlay) -> Result<Pending<Weight>> {
    let mut by_count = Pending::default();
    for (element, weight) in in_order(weights) {
        let before = add_stored(state, &elements.key(element), weight)?;
        for (count, sign) in [(before, -1), (before + weight, 1)] {
            if count > 0 {
                by_count.insert([&packed_weight(-count), element].concat().into(), sign);
            }
        }
    }
    Ok(by_count)
}

fn merge_least(least: &mut Vec<u8>, weights: &Pending<Weight>, elements: &Elements, state: &mut Overlay) -> Result<()> {
    let mut removed_least = None;
    // Elements come in order, so by the time the old least goes, a lesser one has replaced it.
    elements.add(weights, state, |element, sign| {
        if sign > 0 {
            keep_least(least, element);
        } else if element == least.as_slice() {
            removed_least = Some(element.to_vec());
        }
        Ok(())
    })?;
    // Starting at the old least skips the tombstones of all that went before it.
    let Some(removed_least) = removed_least else { return Ok(()) };
    least.clear();
    elements.scan(state, &removed_least, |element, _| {
        least.extend_from_slice(element);
        Ok(false)
    })
}
