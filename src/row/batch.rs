//! A batch of changes. An insert has weight 1, a delete -1, and an update is one of each.

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::take;

use super::{Column, Corrupt, RowPacker, packed, unpack};

/// Operators that make rows emit them in batches of about this many.
pub const BATCH_ROWS: usize = 2048;
/// Or of about this much, if that comes first.
pub const BATCH_BYTES: usize = 4 << 20;

/// How many copies of a row come or go. A join gives at most `i64::MAX` of one row, so no sum of these overflows.
pub type Weight = i128;

/// How many rows a weight adds or takes away, for what gives them one by one, and so would never get past this.
pub fn copies_of(weight: Weight) -> u64 {
    weight.unsigned_abs().try_into().unwrap_or(u64::MAX)
}

/// The source record behind a row, for its dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub source: u32,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub weights: Vec<Weight>,
    /// One for each row, or none at all where rows do not come from single records.
    pub origins: Vec<Origin>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub fn column_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_buffer_memory_size()).sum()
    }

    pub fn packer(&self, columns: &[usize]) -> RowPacker<'_> {
        RowPacker::new(columns.iter().map(|&column| &self.columns[column]))
    }

    pub fn times(&self, column: usize) -> &TimestampMicrosecondArray {
        self.columns[column].as_primitive()
    }

    /// The same rows with only these columns.
    pub fn select(&self, columns: &[usize]) -> Self {
        Self {
            columns: columns.iter().map(|&column| self.columns[column].clone()).collect(),
            weights: self.weights.clone(),
            origins: self.origins.clone(),
        }
    }

    /// These columns of these rows, which may repeat.
    pub fn take(&self, columns: &[usize], rows: Vec<u32>) -> Self {
        let weights = rows.iter().map(|&row| self.weights[row as usize]).collect();
        let origins = rows.iter().filter_map(|&row| self.origins.get(row as usize).copied()).collect();
        let rows = UInt32Array::from(rows);
        let take_rows = |&column: &usize| take(&self.columns[column], &rows, None).expect("rows are in range");
        Self { columns: columns.iter().map(take_rows).collect(), weights, origins }
    }
}

/// Changes gathered row by row, to become a [`Batch`].
#[derive(Default)]
pub struct PackedRows {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    weights: Vec<Weight>,
    origins: Vec<Origin>,
}

impl PackedRows {
    /// Adds the row that `put` writes, or nothing if it fails.
    #[inline]
    pub fn try_push<E>(
        &mut self,
        weight: Weight,
        origin: Option<Origin>,
        put: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.bytes.len();
        if let Err(error) = put(&mut self.bytes) {
            self.bytes.truncate(start);
            return Err(error);
        }
        self.starts.push(start);
        self.weights.push(weight);
        if let Some(origin) = origin {
            self.origins.push(origin);
        }
        Ok(())
    }

    pub fn push(&mut self, weight: Weight, origin: Option<Origin>, parts: &[&[u8]]) {
        let Ok(()) = self.try_push::<std::convert::Infallible>(weight, origin, |out| {
            for part in parts {
                out.extend_from_slice(part);
            }
            Ok(())
        });
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.weights.len() >= BATCH_ROWS || self.bytes.len() >= BATCH_BYTES
    }

    /// Moves the rows into a batch. `columns` describes them; `wanted` lists those to keep, in ascending order.
    pub fn finish(&mut self, columns: &[Column], wanted: &[usize]) -> Result<Batch, Corrupt> {
        let mut rows: Vec<&[u8]> = self.starts.iter().map(|&start| &self.bytes[start..]).collect();
        let mut arrays = Vec::with_capacity(wanted.len());
        let columns_to_read = wanted.last().map_or(0, |last| last + 1);
        for (index, column) in columns.iter().enumerate().take(columns_to_read) {
            if wanted[arrays.len()] == index {
                arrays.push(unpack::column(&column.ty, &mut rows)?);
            } else {
                for row in &mut rows {
                    packed::skip(row)?;
                }
            }
        }
        self.bytes.clear();
        self.starts.clear();
        Ok(Batch {
            columns: arrays,
            weights: std::mem::take(&mut self.weights),
            origins: std::mem::take(&mut self.origins),
        })
    }
}
