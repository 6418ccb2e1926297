//! What each call keeps: as a delta between commits, and in the store.
//!
//! `min`, `max`, `first_value` and `last_value` are all "the least element", under an encoding that
//! sorts the wanted one first.

use std::collections::BTreeMap;

use super::moments::Moments;
use super::percentile::Position;
use crate::operator::Pending;
use crate::plan::{Call, Function};
use crate::row::{Corrupt, Weight, packed};

pub const ELEMENT_OVERHEAD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Count,
    Moments,
    /// An entry for each value. The moments change only when its first copy comes or its last goes.
    DistinctMoments,
    /// Only the least element, which is enough when nothing is retracted.
    Least,
    /// An entry for each element, and the least of them.
    RetractableLeast,
    /// An entry for each element, read out in order.
    List,
    /// An entry for each value, holding where it first came: `array_agg(DISTINCT x)` on a stream.
    FirstSeen,
    /// An entry for each value, and the place among them of the one that is wanted.
    Percentile,
    /// An entry for each value, another for it by its count, and the least of those.
    Mode,
}

impl Strategy {
    pub fn of(call: &Call, append_only: bool) -> Self {
        match call.function {
            Function::Min | Function::Max | Function::First | Function::Last if append_only => Self::Least,
            Function::Min | Function::Max | Function::First | Function::Last => Self::RetractableLeast,
            Function::ArrayAgg if call.distinct && append_only && !call.ordered_by_argument => Self::FirstSeen,
            Function::ArrayAgg => Self::List,
            Function::Percentile(_) => Self::Percentile,
            Function::Mode { .. } => Self::Mode,
            _ if call.distinct => Self::DistinctMoments,
            Function::Count => Self::Count,
            _ => Self::Moments,
        }
    }

    pub fn has_elements(self) -> bool {
        !matches!(self, Self::Count | Self::Moments | Self::Least)
    }

    pub fn empty_delta(self) -> Accumulator {
        match self {
            Self::DistinctMoments | Self::RetractableLeast | Self::List | Self::Percentile | Self::Mode => {
                Accumulator::Weights(Box::default())
            }
            Self::FirstSeen => Accumulator::FirstSeen(BTreeMap::new()),
            Self::Count | Self::Moments | Self::Least => self.empty_state(),
        }
    }

    pub fn empty_state(self) -> Accumulator {
        match self {
            Self::Count | Self::List | Self::FirstSeen => Accumulator::Count(0),
            Self::Moments | Self::DistinctMoments => Accumulator::Moments(Moments::default()),
            Self::Least | Self::RetractableLeast | Self::Mode => Accumulator::Least(Vec::new()),
            Self::Percentile => Accumulator::Position(Box::default()),
        }
    }
}

#[derive(Debug)]
pub enum Accumulator {
    Count(Weight),
    Moments(Moments),
    /// Empty until there is an element.
    Least(Vec<u8>),
    /// By element. Some may have come to zero.
    Weights(Box<Pending<Weight>>),
    /// Each value's least sort key.
    FirstSeen(BTreeMap<Vec<u8>, Vec<u8>>),
    Position(Box<Position>),
}

pub fn keep_least(least: &mut Vec<u8>, element: &[u8]) {
    if !element.is_empty() && (least.is_empty() || element < least.as_slice()) {
        element.clone_into(least);
    }
}

impl Accumulator {
    /// Moves it out, and leaves a placeholder that holds no memory.
    #[inline]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Count(0))
    }

    /// Adds another of the same kind.
    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Moments(moments), Self::Moments(more)) => moments.merge(&more),
            (Self::Least(least), Self::Least(element)) => keep_least(least, &element),
            (Self::Weights(weights), Self::Weights(more)) if weights.is_empty() => *weights = more,
            (Self::Weights(weights), Self::Weights(more)) => {
                for (element, weight) in *more {
                    *weights.entry(element).or_default() += weight;
                }
            }
            (Self::FirstSeen(seen), Self::FirstSeen(more)) => {
                for (value, order) in more {
                    keep_least(seen.entry(value).or_default(), &order);
                }
            }
            _ => unreachable!("both come from one strategy"),
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => packed::put_integer(out, *count),
            Self::Moments(moments) => moments.put(out),
            Self::Position(position) => position.put(out),
            Self::Least(element) => packed::put_blob(out, element),
            Self::Weights(weights) => {
                let changed = weights.iter().filter(|(_, weight)| **weight != 0);
                packed::put_integer(out, changed.clone().count() as u64);
                for (element, weight) in changed {
                    packed::put_blob(out, element);
                    packed::put_integer(out, *weight);
                }
            }
            Self::FirstSeen(seen) => {
                packed::put_integer(out, seen.len() as u64);
                for (value, order) in seen {
                    packed::put_blob(out, value);
                    packed::put_blob(out, order);
                }
            }
        }
    }

    /// Fills an empty accumulator from what `put` wrote.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<(), Corrupt> {
        match self {
            Self::Count(count) => *count = packed::take_integer(input)?,
            Self::Moments(moments) => *moments = Moments::read(input)?,
            Self::Position(position) => **position = Position::read(input)?,
            Self::Least(element) => *element = packed::take_blob(input)?.to_vec(),
            Self::Weights(weights) => {
                for _ in 0..packed::take_integer::<u64>(input)? {
                    let element = packed::take_blob(input)?;
                    let weight = packed::take_integer(input)?;
                    weights.insert(element.into(), weight);
                }
            }
            Self::FirstSeen(seen) => {
                for _ in 0..packed::take_integer::<u64>(input)? {
                    let value = packed::take_blob(input)?;
                    let order = packed::take_blob(input)?;
                    seen.insert(value.to_vec(), order.to_vec());
                }
            }
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Count(_) | Self::Moments(_) | Self::Position(_) => 0,
            Self::Least(element) => element.len(),
            Self::Weights(weights) => weights.keys().map(|element| element.len() + ELEMENT_OVERHEAD).sum(),
            Self::FirstSeen(seen) => {
                seen.iter().map(|(value, order)| value.len() + order.len() + ELEMENT_OVERHEAD).sum()
            }
        }
    }
}

pub(super) fn put_state(rows: Weight, accumulators: &[Accumulator], out: &mut Vec<u8>) {
    packed::put_integer(out, rows);
    for accumulator in accumulators {
        accumulator.put(out);
    }
}
