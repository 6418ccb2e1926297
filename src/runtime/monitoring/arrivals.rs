//! When a partition's records were first seen to be there, which tells how long the unread ones have waited.

/// Past this many, the older ones are thinned out.
const MAX_SIGHTINGS: usize = 64;

/// The partition's ends, in rising order, each with the time at which it was first seen.
#[derive(Default)]
pub struct Arrivals(Vec<(i64, i64)>);

impl Arrivals {
    pub fn note_end(&mut self, end: i64, now_ms: i64) {
        // A topic that was created again can end earlier.
        self.0.retain(|&(earlier, _)| earlier <= end);
        if self.0.last().is_none_or(|&(last, _)| last < end) {
            self.0.push((end, now_ms));
        }
        if self.0.len() > MAX_SIGHTINGS {
            let mut place = 0usize;
            self.0.retain(|_| {
                place += 1;
                place > MAX_SIGHTINGS / 2 || !place.is_multiple_of(2)
            });
        }
    }

    /// `None` if no record has been seen at this offset.
    pub fn seen_at_ms(&self, offset: i64) -> Option<i64> {
        self.0.iter().find(|&&(end, _)| end > offset).map(|&(_, at_ms)| at_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_and_the_newest_sightings_stay_exact() {
        let mut arrivals = Arrivals::default();
        (1..=10_000).for_each(|end| arrivals.note_end(end, 2000 * end));
        assert!(arrivals.0.len() <= MAX_SIGHTINGS);
        assert_eq!([0, 9_989, 10_000].map(|offset| arrivals.seen_at_ms(offset)), [Some(2000), Some(19_980_000), None]);
    }
}
