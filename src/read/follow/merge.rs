//! Makes one change for each key out of many commits' changes, in key order and in bounded memory.
//!
//! What does not fit is written to files in sorted runs, which are then merged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use crate::row::RowChange;
use crate::state::StateDirectory;

const ENTRY_OVERHEAD: usize = 128;

pub struct OwnedChange {
    pub key: Vec<u8>,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

impl OwnedChange {
    pub fn borrowed(&self) -> RowChange<'_> {
        RowChange { key: &self.key, before: &self.before, after: &self.after }
    }
}

/// In key order, each key once.
type Run = Box<dyn Iterator<Item = io::Result<OwnedChange>>>;

pub struct ChangeMerger<'a> {
    directory: &'a StateDirectory,
    max_bytes: usize,
    /// The rows before and after, by key.
    held: BTreeMap<Vec<u8>, [Vec<u8>; 2]>,
    held_bytes: usize,
    /// The oldest first.
    runs: Vec<Run>,
}

impl<'a> ChangeMerger<'a> {
    pub fn new(directory: &'a StateDirectory, max_bytes: usize) -> Self {
        Self { directory, max_bytes, held: BTreeMap::new(), held_bytes: 0, runs: Vec::new() }
    }

    /// Changes must come in the order in which they were made.
    pub fn push(&mut self, change: RowChange) -> io::Result<()> {
        self.held_bytes += change.after.len();
        if let Some([_, after]) = self.held.get_mut(change.key) {
            self.held_bytes -= after.len();
            *after = change.after.to_vec();
        } else {
            self.held_bytes += change.key.len() + change.before.len() + ENTRY_OVERHEAD;
            self.held.insert(change.key.to_vec(), [change.before.to_vec(), change.after.to_vec()]);
        }
        if self.held_bytes > self.max_bytes { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut out = BufWriter::new(self.directory.scratch_file()?);
        for (key, [before, after]) in std::mem::take(&mut self.held) {
            for part in [key, before, after] {
                out.write_all(&part.len().to_ne_bytes())?;
                out.write_all(&part)?;
            }
        }
        self.held_bytes = 0;
        let mut file = out.into_inner()?;
        file.rewind()?;
        let mut input = BufReader::new(file);
        self.runs.push(Box::new(std::iter::from_fn(move || read_change(&mut input).transpose())));
        Ok(())
    }

    /// It also gives the keys that have come back to their first rows.
    pub fn finish(mut self) -> io::Result<MergedChanges> {
        let held = self.held.into_iter().map(|(key, [before, after])| Ok(OwnedChange { key, before, after }));
        self.runs.push(Box::new(held));
        let mut merged = MergedChanges { runs: self.runs, heads: BinaryHeap::new() };
        for run in 0..merged.runs.len() {
            merged.advance(run)?;
        }
        Ok(merged)
    }
}

fn read_change(input: &mut BufReader<File>) -> io::Result<Option<OwnedChange>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut part = || -> io::Result<Vec<u8>> {
        let mut length = [0; size_of::<usize>()];
        input.read_exact(&mut length)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        input.read_exact(&mut bytes)?;
        Ok(bytes)
    };
    Ok(Some(OwnedChange { key: part()?, before: part()?, after: part()? }))
}

/// A run's next change: its key, the run's number, and its rows before and after.
type Head = (Vec<u8>, usize, [Vec<u8>; 2]);

pub struct MergedChanges {
    runs: Vec<Run>,
    heads: BinaryHeap<Reverse<Head>>,
}

impl MergedChanges {
    fn advance(&mut self, run: usize) -> io::Result<()> {
        if let Some(OwnedChange { key, before, after }) = self.runs[run].next().transpose()? {
            self.heads.push(Reverse((key, run, [before, after])));
        }
        Ok(())
    }

    pub fn next_key(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse((key, ..))| key.as_slice())
    }

    pub fn pop(&mut self) -> io::Result<Option<OwnedChange>> {
        let Some(Reverse((key, run, [before, mut after]))) = self.heads.pop() else { return Ok(None) };
        self.advance(run)?;
        while self.next_key() == Some(&key)
            && let Some(Reverse((_, run, [_, later]))) = self.heads.pop()
        {
            after = later;
            self.advance(run)?;
        }
        Ok(Some(OwnedChange { key, before, after }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_its_first_and_its_last_rows_however_much_is_spilled() {
        let folder = tempfile::tempdir().unwrap();
        let directory = StateDirectory::lock(folder.path(), "app", "id").unwrap();
        for max_bytes in [0, 1000, usize::MAX] {
            let mut merger = ChangeMerger::new(&directory, max_bytes);
            for number in 0..250u8 {
                let change = RowChange { key: &[number.wrapping_mul(7) % 32], before: &[number], after: &[0, number] };
                merger.push(change).unwrap();
            }
            let mut merged = merger.finish().unwrap();
            for key in 0..32 {
                let numbers = Vec::from_iter((0..250u8).filter(|number| number.wrapping_mul(7) % 32 == key));
                let OwnedChange { key: found, before, after } = merged.pop().unwrap().unwrap();
                assert_eq!([found, before, after], [vec![key], vec![numbers[0]], vec![0, *numbers.last().unwrap()]]);
            }
            assert!(merged.pop().unwrap().is_none());
        }
    }
}
