//! Rows whose values are in PostgreSQL's text form, for writing to a database.

use std::ops::Range;

use arrow::array::ArrayRef;
use bytes::BytesMut;

use super::rows::Encoder;
use crate::read::sql::SqlError;
use crate::row::Column;
use crate::sql::SqlType;

#[derive(Default)]
pub struct TextRows {
    text: String,
    /// By column, and then by row. `None` is NULL.
    values: Vec<Vec<Option<Range<usize>>>>,
}

impl TextRows {
    /// There is an array for each column.
    pub fn new(columns: &[Column], arrays: &[ArrayRef]) -> Result<Self, SqlError> {
        let mut text = BytesMut::new();
        let mut values = Vec::new();
        for (column, array) in columns.iter().zip(arrays) {
            let unsupported = || SqlError::new("0A000", format!("cannot write `{}` as {}", column.name, column.ty));
            let encoder = Encoder::new(&SqlType::from(column.ty.clone()), array).ok_or_else(unsupported)?;
            let mut ranges = vec![None; array.len()];
            for (row, range) in ranges.iter_mut().enumerate().filter(|&(row, _)| !encoder.is_null(row)) {
                let start = text.len();
                encoder.write_text(row, &mut text)?;
                *range = Some(start..text.len());
            }
            values.push(ranges);
        }
        let text = String::from_utf8(text.into()).map_err(|error| SqlError::new("XX000", error.to_string()))?;
        Ok(Self { text, values })
    }

    pub fn value(&self, row: usize, column: usize) -> Option<&str> {
        self.values[column][row].clone().map(|range| &self.text[range])
    }

    /// Adds a line of `COPY`'s text format.
    pub fn write_line(&self, row: usize, out: &mut Vec<u8>) {
        for column in 0..self.values.len() {
            if column > 0 {
                out.push(b'\t');
            }
            let Some(value) = self.value(row, column) else {
                out.extend_from_slice(b"\\N");
                continue;
            };
            for byte in value.bytes() {
                match byte {
                    b'\\' => out.extend_from_slice(b"\\\\"),
                    b'\t' => out.extend_from_slice(b"\\t"),
                    b'\n' => out.extend_from_slice(b"\\n"),
                    b'\r' => out.extend_from_slice(b"\\r"),
                    _ => out.push(byte),
                }
            }
        }
        out.push(b'\n');
    }
}
