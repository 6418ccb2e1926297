//! A count, a sum and a sum of squares: all that the linear aggregates need.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use super::exact::Exact;
use crate::plan::{Call, Function};
use crate::row::packed;
use crate::row::packed::Value;
use crate::row::{ColumnPacker, Corrupt, Type, Weight};

/// Indexes into [`Rare::non_finite`].
const NAN: usize = 0;
const INFINITY: usize = 1;
const MINUS_INFINITY: usize = 2;

#[derive(Clone, Copy)]
pub enum Number {
    /// A decimal is its digits, and a boolean 0 or 1.
    Integer(i128),
    Double(f64),
    /// For a covariance.
    Pair(f64, f64),
}

impl Number {
    pub fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Integer(value) => Some(Self::Integer(value)),
            Value::Double(value) => Some(Self::Double(value)),
            Value::Nested(mut pair) => match (packed::take(&mut pair), packed::take(&mut pair)) {
                (Ok(Value::Double(first)), Ok(Value::Double(second))) => Some(Self::Pair(first, second)),
                _ => None,
            },
            _ => None,
        }
    }

    /// A row's argument, as this function sums it.
    #[inline]
    pub fn at(argument: &ColumnPacker, row: usize, function: Function) -> Option<Self> {
        if let Function::Covariance { .. } = function {
            let mut pair = Vec::new();
            argument.put(row, &mut pair);
            return Self::of(&packed::take(&mut pair.as_slice()).ok()?);
        }
        argument.integer(row).map(Self::Integer).or_else(|| argument.double(row).map(Self::Double))
    }
}

#[derive(Debug, Default)]
pub struct Moments {
    count: Weight,
    sum: Exact,
    rare: Option<Box<Rare>>,
}

#[derive(Debug, Default)]
struct Rare {
    /// For a covariance, products.
    squares: Exact,
    /// For a covariance: the sum of the pairs' second numbers.
    second_sum: Option<Exact>,
    /// NaN, infinity and minus infinity are counted apart, so that they too can be retracted.
    non_finite: [Weight; 3],
}

impl Moments {
    /// `number` is `None` for a value that can only be counted.
    #[inline]
    pub fn add(&mut self, number: Option<Number>, weight: Weight, function: Function) {
        self.count += weight;
        let value = match number.filter(|_| function != Function::Count) {
            None => return,
            Some(Number::Integer(value)) => Exact::from(value),
            Some(Number::Pair(first, second)) => return self.add_pair([first, second], weight),
            Some(Number::Double(value)) if value.is_finite() => Exact::from_finite(value),
            Some(Number::Double(value)) => {
                let kind = if value.is_nan() {
                    NAN
                } else if value < 0.0 {
                    MINUS_INFINITY
                } else {
                    INFINITY
                };
                self.rare.get_or_insert_default().non_finite[kind] += weight;
                return;
            }
        };
        let weighted = if weight == 1 { value.clone() } else { value.times(&weight.into()) };
        self.sum.add(&weighted);
        if matches!(function, Function::Variance { .. } | Function::Stddev { .. }) {
            self.rare.get_or_insert_default().squares.add(&weighted.times(&value));
        }
    }

    fn add_pair(&mut self, pair: [f64; 2], weight: Weight) {
        let rare = self.rare.get_or_insert_default();
        if !pair.iter().all(|value| value.is_finite()) {
            rare.non_finite[NAN] += weight;
            return;
        }
        let [first, second] = pair.map(Exact::from_finite);
        let weighted = first.times(&weight.into());
        self.sum.add(&weighted);
        rare.squares.add(&weighted.times(&second));
        rare.second_sum.get_or_insert_default().add(&second.times(&weight.into()));
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum.add(&other.sum);
        if let Some(other) = &other.rare {
            let rare = self.rare.get_or_insert_default();
            rare.squares.add(&other.squares);
            if let Some(sum) = &other.second_sum {
                rare.second_sum.get_or_insert_default().add(sum);
            }
            for (count, more) in rare.non_finite.iter_mut().zip(other.non_finite) {
                *count += more;
            }
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        packed::put_integer(out, self.count);
        self.sum.put(out);
        let more_sums = self.rare.as_ref().map_or(0, |rare| 1 + u8::from(rare.second_sum.is_some()));
        packed::put_integer(out, more_sums);
        if let Some(rare) = &self.rare {
            rare.squares.put(out);
            rare.second_sum.iter().for_each(|sum| sum.put(out));
            for count in rare.non_finite {
                packed::put_integer(out, count);
            }
        }
    }

    pub fn read(input: &mut &[u8]) -> Result<Self, Corrupt> {
        let mut moments = Self { count: packed::take_integer(input)?, sum: Exact::read(input)?, rare: None };
        let more_sums: u8 = packed::take_integer(input)?;
        if more_sums > 0 {
            let rare = moments.rare.insert(Box::new(Rare { squares: Exact::read(input)?, ..Rare::default() }));
            rare.second_sum = (more_sums > 1).then(|| Exact::read(input)).transpose()?;
            for count in &mut rare.non_finite {
                *count = packed::take_integer(input)?;
            }
        }
        Ok(moments)
    }

    /// Packs the call's result, or gives `None` if its type cannot hold it.
    pub fn put_result(&self, call: &Call, out: &mut Vec<u8>) -> Option<()> {
        let scale_of = |ty: &Type| if let Type::Decimal { scale, .. } = ty { u32::from(*scale) } else { 0 };
        let is_sample = matches!(
            call.function,
            Function::Variance { sample: true }
                | Function::Stddev { sample: true }
                | Function::Covariance { sample: true }
        );
        match (call.function, &call.result.ty) {
            (Function::Count, _) => packed::put_integer(out, i64::try_from(self.count).ok()?),
            _ if self.count <= Weight::from(is_sample) => packed::put_null(out),
            (Function::BoolAnd, _) => packed::put_integer(out, self.sum.small() == Some(self.count)),
            (Function::BoolOr, _) => packed::put_integer(out, self.sum.small() != Some(0)),
            (_, Type::Double) => {
                packed::put_double(out, self.double(call.function, is_sample, scale_of(&call.argument_type))?)
            }
            (function, Type::Decimal { precision, scale }) => {
                let digits = match function {
                    Function::Avg => self.rounded_mean(u32::from(*scale) - scale_of(&call.argument_type))?,
                    _ => self.sum.small()?,
                };
                if digits.unsigned_abs() >= 10_u128.pow((*precision).into()) {
                    return None;
                }
                packed::put_integer(out, digits);
            }
            _ => packed::put_integer(out, i64::try_from(self.sum.small()?).ok()?),
        }
        Some(())
    }

    /// The mean with `more_places` decimal places; a half rounds away from zero.
    fn rounded_mean(&self, more_places: u32) -> Option<i128> {
        let doubled: BigInt = self.sum.big() * 10_u64.pow(more_places) * 2;
        ((&doubled + doubled.signum() * self.count) / (2 * self.count)).to_i128()
    }

    fn double(&self, function: Function, is_sample: bool, scale: u32) -> Option<f64> {
        let is_spread =
            matches!(function, Function::Variance { .. } | Function::Stddev { .. } | Function::Covariance { .. });
        match self.rare.as_ref().map_or([0; 3], |rare| rare.non_finite) {
            [0, 0, 0] => {}
            [0, _, 0] if !is_spread => return Some(f64::INFINITY),
            [0, 0, _] if !is_spread => return Some(f64::NEG_INFINITY),
            _ => return Some(f64::NAN),
        }
        let count = self.count as f64;
        let value = match (function, &self.rare) {
            (Function::Sum, _) => self.sum.divided_by(1.0),
            (_, Some(rare)) if is_spread => {
                let mut spread = rare.squares.times(&self.count.into());
                spread.add(&self.sum.times(rare.second_sum.as_ref().unwrap_or(&self.sum)).times(&(-1).into()));
                let variance = spread.divided_by(count * (count - f64::from(is_sample)) * 100_f64.powi(scale as i32));
                if matches!(function, Function::Stddev { .. }) { variance.sqrt() } else { variance }
            }
            _ => self.sum.divided_by(count),
        };
        value.is_finite().then_some(value)
    }
}
