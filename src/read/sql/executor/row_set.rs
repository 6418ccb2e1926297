//! Some rows, as columns. There can be rows with no columns.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array, new_null_array};
use arrow::compute::{FilterBuilder, concat, take};
use arrow::datatypes::DataType;

use crate::read::sql::error::Result;
use crate::row::{BATCH_BYTES, BATCH_ROWS, content_bytes};

#[derive(Clone, Default)]
pub struct RowSet {
    pub columns: Vec<ArrayRef>,
    pub len: usize,
}

impl RowSet {
    pub fn one_row() -> Self {
        Self { columns: Vec::new(), len: 1 }
    }

    pub fn nulls(types: &[DataType], len: usize) -> Self {
        Self { columns: types.iter().map(|ty| new_null_array(ty, len)).collect(), len }
    }

    pub fn concat(parts: &[Self], types: &[DataType]) -> Result<Self> {
        let column = |(place, ty): (usize, &DataType)| match parts {
            [] => Ok(new_empty_array(ty)),
            _ => concat(&Vec::from_iter(parts.iter().map(|part| part.columns[place].as_ref()))),
        };
        let columns = types.iter().enumerate().map(column).collect::<std::result::Result<_, _>>()?;
        Ok(Self { columns, len: parts.iter().map(|part| part.len).sum() })
    }

    pub fn select(&self, columns: &[usize]) -> Self {
        Self { columns: columns.iter().map(|&column| self.columns[column].clone()).collect(), len: self.len }
    }

    /// With the columns of `other`, which has as many rows, after its own.
    pub fn beside(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect(),
            len: rows.len(),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        let indices = UInt32Array::from(rows.to_vec());
        let columns = self.columns.iter().map(|column| take(column, &indices, None));
        Ok(Self { columns: columns.collect::<std::result::Result<_, _>>()?, len: rows.len() })
    }

    /// The rows for which the verdict is true.
    pub fn filter(self, verdicts: &BooleanArray) -> Result<Self> {
        let len = verdicts.true_count();
        if len == self.len {
            return Ok(self);
        }
        let filter = FilterBuilder::new(verdicts).optimize().build();
        let columns = self.columns.iter().map(|column| filter.filter(column));
        Ok(Self { columns: columns.collect::<std::result::Result<_, _>>()?, len })
    }

    pub fn bytes(&self) -> usize {
        let of_column = |column: &ArrayRef| {
            self.len * column.data_type().primitive_width().unwrap_or(size_of::<i32>())
                + content_bytes(column, 0..self.len)
        };
        self.columns.iter().map(of_column).sum()
    }

    /// No row has more bytes than this.
    pub fn widest_row(&self) -> usize {
        let of_column = |column: &ArrayRef| {
            let widest_content = || (0..self.len).map(|row| content_bytes(column, row..row + 1)).max().unwrap_or(0);
            column.data_type().primitive_width().unwrap_or_else(widest_content)
        };
        self.columns.iter().map(of_column).sum()
    }
}

/// How many rows of this width make a batch, where an operator repeats rows.
pub fn batch_rows(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}
