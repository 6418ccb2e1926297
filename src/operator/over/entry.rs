//! A row of a partition, as bytes that sort in the window's order.
//!
//! An entry is the sort key, the log order, the row, what each call reads, and the number of the copy. A call reads its
//! argument, which is NULL where the call passes the row over, and the sort keys of its frame's edges.

use std::ops::Range;

use arrow::array::{Array, AsArray, BooleanArray};
use smallvec::SmallVec;

use crate::operator::sort_key::SortKeys;
use crate::plan::{Edge, FrameCall, SortKey};
use crate::row::{Batch, ColumnPacker, Corrupt, RowPacker, packed};

/// The order of a partition's rows, and what is computed over them.
pub struct Window {
    pub order: Vec<SortKey>,
    pub log_order: Vec<usize>,
    pub calls: Vec<FrameCall>,
}

fn edge_columns(call: &FrameCall) -> [Option<usize>; 2] {
    [&call.frame.start, &call.frame.end]
        .map(|edge| if let Edge::Value { value, .. } = edge { Some(*value) } else { None })
}

pub struct EntryPacker<'a> {
    order: SortKeys<'a>,
    log_order: RowPacker<'a>,
    row: RowPacker<'a>,
    calls: Vec<CallPacker<'a>>,
    sort_key: Vec<u8>,
}

struct CallPacker<'a> {
    argument: Option<ColumnPacker<'a>>,
    filter: Option<&'a BooleanArray>,
    keeps_nulls: bool,
    edges: Vec<SortKeys<'a>>,
}

impl<'a> EntryPacker<'a> {
    pub fn new(window: &Window, row: &[usize], rows: &'a Batch) -> Self {
        let edge_keys = |column| SortKeys::new(&[SortKey { column, ..window.order[0] }], rows);
        let calls = window.calls.iter().map(|call| CallPacker {
            argument: call.call.argument.map(|column| ColumnPacker::new(&rows.columns[column])),
            filter: call.call.filter.map(|column| rows.columns[column].as_boolean()),
            keeps_nulls: call.call.function.is_ordered(),
            edges: edge_columns(call).into_iter().flatten().map(edge_keys).collect(),
        });
        Self {
            order: SortKeys::new(&window.order, rows),
            log_order: rows.packer(&window.log_order),
            row: rows.packer(row),
            calls: calls.collect(),
            sort_key: Vec::new(),
        }
    }

    /// Without the number of its copy.
    pub fn pack(&mut self, row: usize) -> Vec<u8> {
        let mut entry = Vec::new();
        self.order.pack(row, &mut self.sort_key);
        packed::put_bytes(&mut entry, &self.sort_key);
        self.log_order.put(row, &mut entry);
        packed::put_nested(&mut entry, |entry| self.row.put(row, entry));
        for CallPacker { argument, filter, keeps_nulls, edges } in &self.calls {
            let is_filtered = filter.is_some_and(|filter| filter.is_null(row) || !filter.value(row));
            if is_filtered || (!keeps_nulls && argument.as_ref().is_some_and(|argument| argument.is_null(row))) {
                packed::put_null(&mut entry);
            } else {
                packed::put_nested(&mut entry, |entry| argument.iter().for_each(|argument| argument.put(row, entry)));
            }
            for edge in edges {
                edge.pack(row, &mut self.sort_key);
                packed::put_bytes(&mut entry, &self.sort_key);
            }
        }
        entry
    }
}

#[derive(Clone)]
pub struct Entry {
    pub key: Vec<u8>,
    /// Empty until a sweep has come by.
    pub stored: Vec<u8>,
    sort_key_end: usize,
    row: Range<usize>,
    /// For each call: its argument, and its two edges.
    inputs: SmallVec<[[Range<usize>; 3]; 2]>,
}

impl Entry {
    pub fn read(window: &Window, key: &[u8], stored: &[u8]) -> Result<Self, Corrupt> {
        let mut rest = key;
        let mut take = |count: usize| -> Result<Range<usize>, Corrupt> {
            let start = key.len() - rest.len();
            Ok(start..start + packed::take_values(&mut rest, count)?.len())
        };
        let sort_key_end = take(1)?.end;
        take(window.log_order.len())?;
        let row = take(1)?;
        let mut inputs = SmallVec::new();
        for call in &window.calls {
            let [start, end] = edge_columns(call).map(|column| usize::from(column.is_some()));
            inputs.push([take(1)?, take(start)?, take(end)?]);
        }
        Ok(Self { key: key.to_vec(), stored: stored.to_vec(), sort_key_end, row, inputs })
    }

    /// What the entries of its peers start with too.
    pub fn sort_key(&self) -> &[u8] {
        &self.key[..self.sort_key_end]
    }

    pub fn row(&self) -> &[u8] {
        self.inside(&self.row).unwrap_or_default()
    }

    /// `None` if the call passes this row over.
    pub fn argument(&self, call: usize) -> Option<&[u8]> {
        self.inside(&self.inputs[call][0])
    }

    /// The sort key at which the call's frame starts, or ends.
    pub fn edge(&self, call: usize, is_end: bool) -> &[u8] {
        &self.key[self.inputs[call][1 + usize::from(is_end)].clone()]
    }

    fn inside(&self, nested: &Range<usize>) -> Option<&[u8]> {
        (nested.len() > 1).then(|| &self.key[nested.start + 1..nested.end - 1])
    }

    /// `None` until a sweep has come by.
    pub fn outcome(&self) -> Result<Option<Outcome<'_>>, Corrupt> {
        let mut rest = self.stored.as_slice();
        if rest.is_empty() {
            return Ok(None);
        }
        let has_row = packed::take_integer::<u8>(&mut rest)? == 1;
        let results = packed::take_blob(&mut rest)?;
        Ok(Some(Outcome { results: has_row.then_some(results), states: rest }))
    }
}

/// What a sweep has left at an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Outcome<'a> {
    /// `None` if one has overflowed. The row is then left out.
    pub results: Option<&'a [u8]>,
    pub states: &'a [u8],
}

impl Outcome<'_> {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = packed::integer(self.results.is_some().into());
        packed::put_blob(&mut bytes, self.results.unwrap_or_default());
        bytes.extend_from_slice(self.states);
        bytes
    }
}
