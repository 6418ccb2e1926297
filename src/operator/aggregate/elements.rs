//! The values that a call remembers of a group, an entry each.

use crate::operator::Pending;
use crate::operator::weights::add_stored;
use crate::row::{Weight, packed};
use crate::state::{Overlay, Result, Scan, sort_by_key};

/// The keys of one call's elements in one group.
pub struct Elements {
    pub prefix: Vec<u8>,
}

impl Elements {
    pub fn key(&self, element: &[u8]) -> Vec<u8> {
        [&self.prefix, element].concat()
    }

    /// Visits the elements from `first` on, each with its entry's value.
    pub fn scan(
        &self,
        state: &dyn Scan,
        first: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        state.scan(&self.key(first), &self.key(&[packed::AFTER]), &mut |key, value| {
            visit(&key[self.prefix.len()..], value)
        })
    }

    /// Visits the elements before `end`, the last first.
    pub fn scan_back(
        &self,
        state: &Overlay,
        end: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        state.scan_back(&self.prefix, &self.key(end), &mut |key, value| visit(&key[self.prefix.len()..], value))
    }

    /// Applies the weights, and tells `on_change` of each element that came (1) or went (-1).
    pub fn add(
        &self,
        weights: &Pending<Weight>,
        state: &mut Overlay,
        mut on_change: impl FnMut(&[u8], Weight) -> Result<()>,
    ) -> Result<()> {
        for (element, weight) in in_order(weights) {
            let before = add_stored(state, &self.key(element), weight)?;
            if before == 0 || before + weight == 0 {
                on_change(element, weight.signum())?;
            }
        }
        Ok(())
    }

    /// As [`Self::add`], where nothing is retracted. Copies then do not matter, so a known element needs no write.
    pub fn add_new(
        &self,
        weights: &Pending<Weight>,
        state: &mut Overlay,
        mut on_change: impl FnMut(&[u8], Weight) -> Result<()>,
    ) -> Result<()> {
        let once = packed::integer(1);
        for (element, _) in in_order(weights) {
            let key = self.key(element);
            if state.get(&key)?.is_none() {
                state.put(&key, &once);
                on_change(element, 1)?;
            }
        }
        Ok(())
    }
}

/// The elements whose weights change.
pub fn in_order(weights: &Pending<Weight>) -> Vec<(&[u8], Weight)> {
    let changed = weights.iter().filter(|(_, weight)| **weight != 0);
    let mut changed = Vec::from_iter(changed.map(|(element, &weight)| (element.as_slice(), weight)));
    sort_by_key(&mut changed, |&(element, _)| element);
    changed
}
