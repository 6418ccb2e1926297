//! Aggregates in the plan.

use crate::plan::{Hop, Keyed, SortKey};
use crate::row::{Column, Type, Weight};
use crate::state::StoreId;

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub keyed: Keyed,
    /// Holds the members of per-group collections, an entry each.
    pub elements: StoreId,
    pub calls: Vec<Call>,
    /// Whether the input never retracts a row.
    pub append_only: bool,
    pub hop: Option<Hop>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    /// `None` for `count(*)`.
    pub argument: Option<usize>,
    pub argument_type: Type,
    pub distinct: bool,
    pub filter: Option<usize>,
    /// The call's `ORDER BY`, then log order.
    pub order: Vec<SortKey>,
    /// Whether `order` depends on nothing but the argument.
    pub ordered_by_argument: bool,
    pub result: Column,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance {
        sample: bool,
    },
    Stddev {
        sample: bool,
    },
    BoolAnd,
    BoolOr,
    ArrayAgg,
    First,
    Last,
    /// Its argument is an array of two doubles.
    Covariance {
        sample: bool,
    },
    Percentile(Percentile),
    /// Of equally frequent values, the first in the order.
    Mode {
        descending: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Percentile {
    /// The bits of a double from 0 to 1.
    pub fraction: u64,
    /// Whether it lies between two values, or is one of them.
    pub is_continuous: bool,
    pub descending: bool,
}

impl Function {
    /// Whether the order of its rows matters. Only these keep NULLs.
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::ArrayAgg | Self::First | Self::Last)
    }

    /// Whether it needs only counts and sums.
    pub fn is_summed(self) -> bool {
        !self.is_ordered() && !matches!(self, Self::Min | Self::Max | Self::Percentile(_) | Self::Mode { .. })
    }

    /// Whether its elements are inverted, so that the greatest sorts first.
    pub fn is_descending(self) -> bool {
        matches!(
            self,
            Self::Max
                | Self::Last
                | Self::Mode { descending: true }
                | Self::Percentile(Percentile { descending: true, .. })
        )
    }
}

impl Percentile {
    /// Among `count` values in order: the index of one, and how far it is from there to the next.
    pub fn place(self, count: Weight) -> (Weight, f64) {
        let fraction = f64::from_bits(self.fraction);
        if !self.is_continuous {
            return (((fraction * count as f64).ceil() as Weight - 1).clamp(0, count - 1), 0.0);
        }
        let place = fraction * (count - 1) as f64;
        ((place as Weight).min(count - 1), place.fract())
    }
}
