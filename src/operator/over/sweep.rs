//! Computes the results of one row after another.

use super::edge::EdgeTracker;
use super::entry::{Entry, Outcome, Window};
use super::frame::FrameState;
use super::partition::{Cursor, Entries, Partition};
use crate::plan::Edge;
use crate::row::Corrupt;
use crate::state::Result;

pub struct Sweep<'a> {
    window: &'a Window,
    rows: Cursor,
    frames: Vec<MovingFrame>,
    /// The key of the row that the frames are of. Empty before a partition's first.
    current: Vec<u8>,
}

/// It holds the entries between its two cursors.
struct MovingFrame {
    start: EdgeTracker,
    end: EdgeTracker,
    leaving: Cursor,
    entering: Cursor,
    state: FrameState,
    /// Empty if that has changed since.
    result: Vec<u8>,
}

pub struct ComputedRow {
    pub entry: Entry,
    /// The error is an overflow.
    pub results: std::result::Result<Vec<u8>, String>,
    states: Vec<u8>,
}

impl ComputedRow {
    pub fn outcome(&self) -> Outcome<'_> {
        Outcome { results: self.results.as_deref().ok(), states: &self.states }
    }
}

impl MovingFrame {
    /// A frame that would end before it starts is empty.
    fn end_key(&self) -> &[u8] {
        (&self.end.key).max(&self.start.key)
    }
}

impl<'a> Sweep<'a> {
    /// The rows before `from` must be up to date.
    pub fn new(window: &'a Window, from: &[u8], entries: &dyn Entries) -> Result<Self> {
        let partition = Partition { window, entries };
        let mut sweep = Self { window, rows: Cursor::at(from), frames: Vec::new(), current: Vec::new() };
        let Some(first) = sweep.rows.peek(partition)?.cloned() else { return Ok(sweep) };
        let previous = if from.is_empty() { None } else { partition.last_before(from)? };
        let mut states = None;
        if let Some(previous) = &previous {
            states = Some(previous.outcome()?.ok_or(Corrupt("a row of a window has no results"))?.states);
            sweep.current.clone_from(&previous.key);
        }
        for (index, call) in window.calls.iter().enumerate() {
            let edge = |is_end| EdgeTracker::at(previous.as_ref().unwrap_or(&first), index, is_end, partition);
            let start = edge(false)?;
            let [leaving, entering] = [(); 2].map(|()| Cursor::at(&start.key));
            let mut frame = MovingFrame {
                start,
                end: edge(true)?,
                leaving,
                entering,
                state: FrameState::new(call),
                result: Vec::new(),
            };
            if let Some(states) = &mut states
                && frame.state.is_stored()
            {
                frame.state.read(states)?;
                frame.entering = Cursor::at(frame.end_key());
            }
            sweep.frames.push(frame);
        }
        Ok(sweep)
    }

    /// Goes on to the next row, if that is before `end`.
    pub fn next_before(&mut self, end: &[u8], entries: &dyn Entries) -> Result<Option<ComputedRow>> {
        let partition = Partition { window: self.window, entries };
        let Some(entry) = self.rows.next_before(end, partition)? else { return Ok(None) };
        let mut results = Vec::new();
        let mut states = Vec::new();
        let mut overflow = None;
        for (index, (frame, call)) in self.frames.iter_mut().zip(&self.window.calls).enumerate() {
            frame.start.move_to(&entry, partition)?;
            frame.end.move_to(&entry, partition)?;
            let end = (&frame.end.key).max(&frame.start.key);
            while let Some(member) = frame.entering.next_before(end, partition)? {
                frame.state.add(call, index, &member, 1);
                frame.result.clear();
            }
            while let Some(member) = frame.leaving.next_before(&frame.start.key, partition)? {
                frame.state.add(call, index, &member, -1);
                frame.result.clear();
            }
            frame.state.put(&mut states);
            if frame.result.is_empty() && frame.state.put_result(call, &mut frame.result).is_none() {
                frame.result.clear();
                overflow =
                    Some(format!("{}: the result is too large for {}", call.call.result.name, call.call.result.ty));
            }
            results.extend_from_slice(&frame.result);
        }
        self.current.clone_from(&entry.key);
        Ok(Some(ComputedRow { entry, results: overflow.map_or(Ok(results), Err), states }))
    }

    /// The current row and the later ones depend on entries before this key only through the stored states.
    pub fn earliest_needed(&self) -> &[u8] {
        let needed = self.frames.iter().zip(&self.window.calls).map(|(frame, call)| {
            let only_grows = call.frame.start == Edge::Unbounded && frame.state.is_stored();
            if only_grows { &frame.end.key } else { (&frame.start.key).min(&frame.end.key) }
        });
        needed.map(Vec::as_slice).fold(&self.current[..], Ord::min)
    }
}
