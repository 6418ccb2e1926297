//! An exact percentile. A group remembers where among its values the wanted one is, and steps from there, so a change
//! costs about the same however many values there are.

use super::elements::{Elements, in_order};
use crate::operator::Pending;
use crate::operator::weights::add_stored;
use crate::plan::Percentile;
use crate::row::packed::{self, Value};
use crate::row::{Corrupt, Weight};
use crate::state::{Overlay, Result};

#[derive(Debug, Default)]
pub struct Position {
    count: Weight,
    /// How many values sort before `element`.
    before: Weight,
    element: Vec<u8>,
    /// The value after the wanted one, if the result lies between the two.
    next: Vec<u8>,
}

impl Position {
    pub fn merge(
        &mut self,
        plan: Percentile,
        weights: &Pending<Weight>,
        elements: &Elements,
        state: &mut Overlay,
    ) -> Result<()> {
        for (element, weight) in in_order(weights) {
            add_stored(state, &elements.key(element), weight)?;
            self.count += weight;
            if element < self.element.as_slice() {
                self.before += weight;
            }
        }
        if self.count == 0 {
            *self = Self::default();
            return Ok(());
        }
        let (index, beyond) = plan.place(self.count);
        if index < self.before {
            elements.scan_back(state, &self.element.clone(), |element, mut copies| {
                self.before -= packed::take_integer::<Weight>(&mut copies)?;
                element.clone_into(&mut self.element);
                Ok(index < self.before)
            })?;
        }
        let last_index = index + Weight::from(beyond > 0.0);
        let mut passed = self.before;
        elements.scan(state, &self.element.clone(), |element, mut copies| {
            if passed <= index {
                self.before = passed;
                element.clone_into(&mut self.element);
            }
            element.clone_into(&mut self.next);
            passed += packed::take_integer::<Weight>(&mut copies)?;
            Ok(passed <= last_index)
        })
    }

    pub fn put_result(&self, plan: Percentile, out: &mut Vec<u8>) -> std::result::Result<(), Corrupt> {
        if self.count == 0 {
            packed::put_null(out);
            return Ok(());
        }
        let mut values = [self.element.clone(), self.next.clone()];
        if plan.descending {
            values.iter_mut().for_each(|value| packed::invert(value));
        }
        put_percentile(&values[0], &values[1], plan.place(self.count).1, out)
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        packed::put_integer(out, self.count);
        packed::put_integer(out, self.before);
        packed::put_blob(out, &self.element);
        packed::put_blob(out, &self.next);
    }

    pub fn read(input: &mut &[u8]) -> std::result::Result<Self, Corrupt> {
        let count = packed::take_integer(input)?;
        let before = packed::take_integer(input)?;
        let element = packed::take_blob(input)?.to_vec();
        Ok(Self { count, before, element, next: packed::take_blob(input)?.to_vec() })
    }
}

/// Packs what lies so far `beyond` one packed value, on the way to the next.
pub fn put_percentile(value: &[u8], next: &[u8], beyond: f64, out: &mut Vec<u8>) -> std::result::Result<(), Corrupt> {
    match (packed::take(&mut { value })?, packed::take(&mut { next })?) {
        (Value::Double(value), Value::Double(next)) if beyond > 0.0 => {
            packed::put_double(out, value + (next - value) * beyond);
        }
        _ => out.extend_from_slice(value),
    }
    Ok(())
}
