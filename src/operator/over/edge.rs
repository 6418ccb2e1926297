//! Where a frame starts or ends, as a key. A frame has the entries from its start's key up to its end's, and both only
//! move forward from one row to the next.

use super::entry::Entry;
use super::partition::{Cursor, Partition};
use crate::plan::Edge;
use crate::row::packed::{self, just_after};
use crate::state::Result;

#[derive(Clone, Copy)]
enum Unit {
    Row,
    Group,
}

impl Unit {
    /// The least key of the one that an entry is in.
    fn start(self, entry: &Entry) -> &[u8] {
        match self {
            Self::Row => &entry.key,
            Self::Group => entry.sort_key(),
        }
    }

    /// A key after the one that starts here, and before the next.
    fn end(self, start: &[u8]) -> Vec<u8> {
        match self {
            Self::Row => just_after(start),
            Self::Group => [start, &[packed::AFTER]].concat(),
        }
    }

    /// The start of the one that is `count` before an entry's, or of the first; and by how many that falls short.
    fn back(self, entry: &Entry, count: u64, partition: Partition) -> Result<(Vec<u8>, u64)> {
        let mut start = self.start(entry).to_vec();
        let mut missing = count;
        if count > 0 {
            partition.entries.scan_back(self.start(entry), &mut |key, _| {
                if !key.starts_with(&start) {
                    start = self.start(&Entry::read(partition.window, key, &[])?).to_vec();
                    missing -= 1;
                }
                Ok(missing > 0)
            })?;
        }
        Ok((start, missing))
    }
}

pub struct EdgeTracker {
    way: Way,
    pub key: Vec<u8>,
}

enum Way {
    Fixed,
    /// In the row's entry.
    Value {
        call: usize,
        is_end: bool,
    },
    OwnStart(Unit),
    OwnEnd(Unit),
    Distant(Box<Distant>),
}

/// The start of the row, or group, that is some way from the current one.
struct Distant {
    unit: Unit,
    current: Vec<u8>,
    start: Vec<u8>,
    /// How far that would be before the partition's first.
    missing: u64,
    cursor: Cursor,
}

impl Distant {
    fn step(&mut self, partition: Partition) -> Result<()> {
        if self.missing > 0 {
            self.missing -= 1;
            return Ok(());
        }
        let end = self.unit.end(&self.start);
        while self.cursor.next_before(&end, partition)?.is_some() {}
        self.start = self.cursor.peek(partition)?.map_or(&[packed::AFTER][..], |next| self.unit.start(next)).to_vec();
        Ok(())
    }
}

impl EdgeTracker {
    pub fn at(row: &Entry, call: usize, is_end: bool, partition: Partition) -> Result<Self> {
        let frame = &partition.window.calls[call].frame;
        let (unit, distance) = match *if is_end { &frame.end } else { &frame.start } {
            Edge::Unbounded => {
                return Ok(Self { way: Way::Fixed, key: if is_end { vec![packed::AFTER] } else { Vec::new() } });
            }
            Edge::Value { .. } => return Self::of(Way::Value { call, is_end }, row, partition),
            Edge::Rows(distance) => (Unit::Row, distance),
            Edge::Groups(distance) => (Unit::Group, distance),
        };
        // A frame ends where the one after its last begins.
        let way = match distance.saturating_add(is_end.into()) {
            0 => Way::OwnStart(unit),
            1 => Way::OwnEnd(unit),
            distance => {
                let (start, missing) = unit.back(row, distance.min(0).unsigned_abs(), partition)?;
                let current = unit.start(row).to_vec();
                let mut distant = Distant { unit, current, cursor: Cursor::at(&start), start, missing };
                for _ in 0..distance {
                    distant.step(partition)?;
                    if distant.start == [packed::AFTER] {
                        break;
                    }
                }
                Way::Distant(Box::new(distant))
            }
        };
        Self::of(way, row, partition)
    }

    fn of(way: Way, row: &Entry, partition: Partition) -> Result<Self> {
        let mut tracker = Self { way, key: Vec::new() };
        tracker.move_to(row, partition)?;
        Ok(tracker)
    }

    /// `row` is the current one, or the next.
    pub fn move_to(&mut self, row: &Entry, partition: Partition) -> Result<()> {
        match &mut self.way {
            Way::Fixed => {}
            &mut Way::Value { call, is_end: true } => self.key = Unit::Group.end(row.edge(call, true)),
            &mut Way::Value { call, is_end: false } => row.edge(call, false).clone_into(&mut self.key),
            Way::OwnStart(unit) => unit.start(row).clone_into(&mut self.key),
            Way::OwnEnd(unit) => self.key = unit.end(unit.start(row)),
            Way::Distant(distant) => {
                if distant.current != distant.unit.start(row) {
                    distant.unit.start(row).clone_into(&mut distant.current);
                    distant.step(partition)?;
                }
                self.key = if distant.missing > 0 { Vec::new() } else { distant.start.clone() };
            }
        }
        Ok(())
    }
}

/// No row before this key has a frame that a change to `changed` touches.
pub fn first_reaching(changed: &Entry, partition: Partition) -> Result<Vec<u8>> {
    let mut first = changed.key.clone();
    for (index, call) in partition.window.calls.iter().enumerate() {
        let start = match call.frame.end {
            Edge::Unbounded => return Ok(Vec::new()),
            Edge::Rows(..=0) | Edge::Groups(..0) => continue,
            Edge::Rows(distance) => Unit::Row.back(changed, distance as u64, partition)?.0,
            Edge::Groups(distance) => Unit::Group.back(changed, distance as u64, partition)?.0,
            Edge::Value { is_ahead: false, .. } => changed.sort_key().to_vec(),
            Edge::Value { is_ahead: true, .. } => {
                let mut start = changed.sort_key().to_vec();
                partition.entries.scan_back(changed.sort_key(), &mut |key, _| {
                    let reaches = Entry::read(partition.window, key, &[])?.edge(index, true) >= changed.sort_key();
                    if reaches {
                        key.clone_into(&mut start);
                    }
                    Ok(reaches)
                })?;
                start
            }
        };
        first = first.min(start);
    }
    Ok(first)
}
