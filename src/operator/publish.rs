//! A view's changes as records on its topic.
//!
//! A table's input comes from one keyed operator's flush, so each key appears once per commit, with
//! the two halves of its update side by side.
//!
//! ```text
//! in:  -a=1 +a=2   -b=5 +b=5   -c=7
//! out: a -> 2                  c -> null
//! ```

use arrow::array::{Array, AsArray};
use arrow::datatypes::TimestampMicrosecondType;

use super::{Context, Operator};
use crate::broker::Outgoing;
use crate::change::{Batch, packed};
use crate::format::RowWriter;
use crate::plan::{Publish, PublishedKey};
use crate::state::Result;

impl Operator for Publish {
    fn apply(&mut self, _: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        let key_columns = if let PublishedKey::Columns(columns, _) = &self.key { columns.as_slice() } else { &[] };
        let (keys, rows) = (changes.packer(key_columns), changes.packer(&self.row));
        let timestamps =
            self.timestamp.map(|column| changes.columns[column].as_primitive::<TimestampMicrosecondType>());
        let (mut key, mut row, mut other) = (Vec::new(), Vec::new(), Vec::new());
        let mut indexes = (0..changes.len()).peekable();
        while let Some(mut index) = indexes.next() {
            let key = keys.pack(index, &mut key);
            let completes_update = |&next: &usize| changes.weights[index] < 0 && keys.pack(next, &mut other) == key;
            if self.is_table
                && let Some(next) = indexes.next_if(completes_update)
            {
                if rows.pack(index, &mut other) == rows.pack(next, &mut row) {
                    continue;
                }
                index = next;
            }
            let mut record = Outgoing::default();
            match &self.key {
                PublishedKey::Record(column) => {
                    let keys = changes.columns[*column].as_binary::<i32>();
                    record.key = keys.is_valid(index).then(|| keys.value(index).to_vec());
                }
                PublishedKey::Columns(..) if !self.is_table && key == [packed::NULL] => {}
                PublishedKey::Columns(_, writer) => {
                    if let Err(unfit) = writer.write(key, record.key.insert(Vec::new())) {
                        // A bigint too large for an `int32` key.
                        let reason = format!("the key does not fit `key_format: {}` ({unfit})", writer.format.name());
                        cx.reject(&RowWriter::new(&writer.columns), key, changes.origins.get(index).copied(), reason)?;
                        continue;
                    }
                }
            }
            if changes.weights[index] > 0 {
                let row = rows.pack(index, &mut row);
                self.writer.write(row, record.value.insert(Vec::with_capacity(2 * row.len() + 16 * self.row.len())))?;
            }
            record.timestamp = timestamps.filter(|times| times.is_valid(index)).map(|times| times.value(index) / 1000);
            // A join gives a stream's equal rows as one, with a weight.
            let copies = if self.is_table { 1 } else { changes.weights[index].unsigned_abs() as usize };
            std::iter::repeat_n(record, copies).for_each(|record| cx.outside.publish(cx.node.owner, record));
        }
        Ok(())
    }
}
