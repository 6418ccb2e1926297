//! What a call keeps of the rows in its frame. They leave in the order in which they came.

use std::collections::{BTreeMap, VecDeque};

use super::entry::Entry;
use crate::operator::aggregate::{Moments, Number, put_percentile};
use crate::plan::{Call, Edge, FrameCall, FrameFunction, Function};
use crate::row::{Corrupt, MAX_VALUE_BYTES, Weight, packed};

pub enum FrameState {
    Sums(Moments),
    /// For a frame that no row leaves: how many have counted, and the value that is chosen so far.
    Running {
        count: i64,
        value: Vec<u8>,
    },
    /// It is too large to store with each row, so a sweep makes it anew.
    Members(Box<Members>),
}

#[derive(Default)]
pub struct Members {
    /// For a function that depends on their order.
    in_order: VecDeque<Vec<u8>>,
    /// For any other: each value's copies.
    copies: BTreeMap<Vec<u8>, Weight>,
    distinct: Moments,
}

fn number(mut value: &[u8]) -> Option<Number> {
    Number::of(&packed::take(&mut value).ok()?)
}

impl FrameState {
    pub fn new(FrameCall { function, call, frame }: &FrameCall) -> Self {
        let chooses_one = matches!(call.function, Function::Min | Function::Max | Function::First | Function::Last);
        match function {
            FrameFunction::Aggregate if call.function.is_summed() && !call.distinct => Self::Sums(Moments::default()),
            FrameFunction::Aggregate | FrameFunction::Nth(_) if !chooses_one || frame.start != Edge::Unbounded => {
                Self::Members(Box::default())
            }
            _ => Self::Running { count: 0, value: Vec::new() },
        }
    }

    pub fn is_stored(&self) -> bool {
        !matches!(self, Self::Members(_))
    }

    /// The call is at this `index` of the window's. A `sign` of -1 takes the oldest row out.
    pub fn add(&mut self, plan: &FrameCall, index: usize, entry: &Entry, sign: Weight) {
        let Some(argument) = entry.argument(index) else { return };
        let function = plan.call.function;
        match self {
            Self::Sums(moments) => moments.add(number(argument), sign, function),
            Self::Members(members) => members.add(&plan.call, argument, sign),
            Self::Running { count, value } => {
                let (counts, chosen) = match (plan.function, function) {
                    (FrameFunction::RowNumber | FrameFunction::Rank, _) => (true, None),
                    (FrameFunction::DenseRank, _) => (value != entry.sort_key(), Some(entry.sort_key())),
                    (FrameFunction::Nth(place), _) => (*count < place, (*count + 1 == place).then_some(argument)),
                    (_, Function::Last) => (false, Some(argument)),
                    _ if value.is_empty() => (false, Some(argument)),
                    (_, Function::Min) => (false, Some(argument).filter(|&new| new < value.as_slice())),
                    (_, Function::Max) => (false, Some(argument).filter(|&new| new > value.as_slice())),
                    _ => (false, None),
                };
                *count += i64::from(counts);
                if let Some(chosen) = chosen {
                    chosen.clone_into(value);
                }
            }
        }
    }

    /// Gives `None` if the result's type cannot hold it.
    pub fn put_result(&self, plan: &FrameCall, out: &mut Vec<u8>) -> Option<()> {
        match (self, plan.function) {
            (Self::Sums(moments), _) => moments.put_result(&plan.call, out)?,
            (Self::Members(members), _) => members.put_result(plan, out)?,
            (Self::Running { count, .. }, FrameFunction::Rank) => packed::put_integer(out, count + 1),
            (Self::Running { count, .. }, FrameFunction::RowNumber | FrameFunction::DenseRank) => {
                packed::put_integer(out, *count);
            }
            (Self::Running { value, .. }, _) if value.is_empty() => packed::put_null(out),
            (Self::Running { value, .. }, _) => out.extend_from_slice(value),
        }
        Some(())
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Sums(moments) => moments.put(out),
            Self::Running { count, value } => {
                packed::put_integer(out, *count);
                packed::put_blob(out, value);
            }
            Self::Members(_) => {}
        }
    }

    pub fn read(&mut self, input: &mut &[u8]) -> Result<(), Corrupt> {
        match self {
            Self::Sums(moments) => *moments = Moments::read(input)?,
            Self::Running { count, value } => {
                *count = packed::take_integer(input)?;
                *value = packed::take_blob(input)?.to_vec();
            }
            Self::Members(_) => {}
        }
        Ok(())
    }
}

impl Members {
    fn add(&mut self, call: &Call, value: &[u8], sign: Weight) {
        if call.function.is_ordered() && !(call.distinct && call.function == Function::ArrayAgg) {
            if sign > 0 {
                self.in_order.push_back(value.to_vec());
            } else {
                self.in_order.pop_front();
            }
            return;
        }
        let before = self.copies.remove(value).unwrap_or(0);
        if before + sign > 0 {
            self.copies.insert(value.to_vec(), before + sign);
        }
        if before == 0 || before + sign == 0 {
            self.distinct.add(number(value), sign, call.function);
        }
    }

    fn put_result(&self, FrameCall { function, call, .. }: &FrameCall, out: &mut Vec<u8>) -> Option<()> {
        let sorted = || -> Box<dyn Iterator<Item = (&Vec<u8>, &Weight)>> {
            if call.function.is_descending() {
                Box::new(self.copies.iter().rev())
            } else {
                Box::new(self.copies.iter())
            }
        };
        let chosen = match (function, call.function) {
            (FrameFunction::Nth(place), _) => self.in_order.get(*place as usize - 1),
            (_, Function::First) => self.in_order.front(),
            (_, Function::Last) => self.in_order.back(),
            (_, Function::Min | Function::Max) => sorted().next().map(|(value, _)| value),
            (_, Function::Mode { .. }) => sorted().min_by_key(|(_, copies)| -**copies).map(|(value, _)| value),
            (_, function) if function.is_summed() => return self.distinct.put_result(call, out),
            _ if self.copies.is_empty() && self.in_order.is_empty() => None,
            (_, Function::Percentile(percentile)) => {
                let (index, beyond) = percentile.place(self.copies.values().sum());
                let all = sorted().flat_map(|(value, &copies)| std::iter::repeat_n(value, copies as usize));
                let mut wanted = all.skip(index as usize);
                let value = wanted.next()?;
                return put_percentile(value, wanted.next().unwrap_or(value), beyond, out).ok();
            }
            _ => {
                let start = out.len();
                packed::put_nested(out, |out| out.extend(self.in_order.iter().chain(self.copies.keys()).flatten()));
                return (out.len() - start <= MAX_VALUE_BYTES).then_some(());
            }
        };
        out.extend_from_slice(chosen.map_or(&[packed::NULL][..], Vec::as_slice));
        Some(())
    }
}
