//! Rows as bytes that are equal, and that sort, as SQL's values do.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, NullArray};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::row_set::RowSet;
use crate::plan::SortKey;
use crate::read::sql::error::Result;
use crate::read::sql::memory::Reservation;
use crate::row::{BATCH_ROWS, ColumnPacker};

/// What an entry of a [`KeyNumbers`] takes besides its key, with the room that the table keeps free.
const ENTRY_BYTES: usize = 64;

/// Each value packed. It is for the types that a column can have.
pub fn packed_values(column: &ArrayRef) -> impl Iterator<Item = Option<Vec<u8>>> {
    let packer = ColumnPacker::new(column);
    (0..column.len()).map(move |row| {
        let mut value = Vec::new();
        packer.put(row, &mut value);
        Some(value).filter(|_| !packer.is_null(row))
    })
}

fn comparable(column: &ArrayRef) -> ArrayRef {
    if column.data_type().is_nested() {
        Arc::new(BinaryArray::from_iter(packed_values(column)))
    } else {
        column.clone()
    }
}

fn encode(rows: &RowSet, columns: impl Iterator<Item = (usize, SortOptions)>) -> Result<Rows> {
    let mut arrays = Vec::new();
    let mut fields = Vec::new();
    for (column, options) in columns {
        let array = comparable(&rows.columns[column]);
        fields.push(SortField::new_with_options(array.data_type().clone(), options));
        arrays.push(array);
    }
    // With no columns, all rows are equal.
    if arrays.is_empty() {
        arrays.push(Arc::new(NullArray::new(rows.len)));
        fields.push(SortField::new(DataType::Null));
    }
    Ok(RowConverter::new(fields)?.convert_columns(&arrays)?)
}

/// NULL equals NULL in these.
pub fn keys(rows: &RowSet, columns: &[usize]) -> Result<Rows> {
    encode(rows, columns.iter().map(|&column| (column, SortOptions::default())))
}

pub fn sort_keys(rows: &RowSet, order: &[SortKey]) -> Result<Rows> {
    encode(
        rows,
        order.iter().map(|key| (key.column, SortOptions { descending: key.descending, nulls_first: key.nulls_first })),
    )
}

/// Which rows have no NULL in these columns, unless all have none.
pub fn without_null(rows: &RowSet, columns: &[usize]) -> Option<NullBuffer> {
    columns
        .iter()
        .fold(None, |all, &column| NullBuffer::union(all.as_ref(), rows.columns[column].logical_nulls().as_ref()))
}

/// Numbers keys, from 0, in the order in which they first come.
#[derive(Default)]
pub struct KeyNumbers {
    numbers: HashMap<SmallVec<[u8; 24]>, u32, foldhash::fast::RandomState>,
    key_bytes: usize,
}

impl KeyNumbers {
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<u32> {
        self.numbers.get(key).copied()
    }

    /// Also says whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> (u32, bool) {
        if let Some(number) = self.get(key) {
            return (number, false);
        }
        let number = self.numbers.len() as u32;
        let key = SmallVec::from_slice(key);
        self.key_bytes += if key.spilled() { key.len() } else { 0 };
        self.numbers.insert(key, number);
        (number, true)
    }

    pub fn bytes(&self) -> usize {
        self.numbers.len() * ENTRY_BYTES + self.key_bytes
    }
}

/// Finds rows by their key. One with a NULL in it is never found.
pub struct RowIndex {
    numbers: KeyNumbers,
    /// By a key's number.
    first_rows: Vec<Option<u32>>,
    /// For each row: the next with its key.
    next_rows: Vec<Option<u32>>,
}

impl RowIndex {
    pub fn new(rows: &RowSet, columns: &[usize], memory: &mut Reservation) -> Result<Self> {
        memory.grow(rows.len * 2 * size_of::<Option<u32>>())?;
        let mut index =
            Self { numbers: KeyNumbers::default(), first_rows: Vec::new(), next_rows: vec![None; rows.len] };
        // From the last, so that a key's rows are found in their order.
        for start in (0..rows.len).step_by(BATCH_ROWS).rev() {
            let part = rows.slice(start..rows.len.min(start + BATCH_ROWS));
            let is_whole = without_null(&part, columns);
            let before = index.numbers.bytes();
            for (row, key) in keys(&part, columns)?.iter().enumerate().rev() {
                if is_whole.as_ref().is_none_or(|is_whole| is_whole.is_valid(row)) {
                    index.add(key.data(), start + row);
                }
            }
            memory.grow(index.numbers.bytes() - before)?;
        }
        Ok(index)
    }

    fn add(&mut self, key: &[u8], row: usize) {
        let (number, is_new) = self.numbers.insert(key);
        if is_new {
            self.first_rows.push(None);
        }
        self.next_rows[row] = self.first_rows[number as usize].replace(row as u32);
    }

    #[inline]
    pub fn first(&self, key: &[u8]) -> Option<u32> {
        self.first_rows[self.numbers.get(key)? as usize]
    }

    #[inline]
    pub fn next(&self, row: u32) -> Option<u32> {
        self.next_rows[row as usize]
    }
}
