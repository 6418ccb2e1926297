//! The records of the history topic. A value is a chunk of changes, or a part of one that is too large for the topic.

use crate::broker::ProducerRecord;
use crate::plan::Relation;
use crate::row::{Chunk, Corrupt, packed};

/// It differs wherever the same state would give other rows. A new version may have corrected a function.
pub fn history_name(relation: &Relation) -> String {
    format!("{}/{}/{}", relation.id, relation.columns.len(), env!("CARGO_PKG_VERSION"))
}

#[derive(Clone, Copy)]
pub struct HistoryKey<'a> {
    pub name: &'a [u8],
    pub task: u32,
    pub position: i64,
    /// The position before, or 0 for the first.
    pub previous: i64,
    /// Among the records of its position, from 0.
    pub number: usize,
    pub ends_chunk: bool,
    pub ends_position: bool,
}

impl<'a> HistoryKey<'a> {
    pub fn read(mut key: &'a [u8]) -> Result<Self, Corrupt> {
        let key = &mut key;
        Ok(Self {
            name: packed::take_blob(key)?,
            task: packed::take_integer(key)?,
            position: packed::take_integer(key)?,
            previous: packed::take_integer(key)?,
            number: packed::take_integer(key)?,
            ends_chunk: packed::take_integer::<u8>(key)? != 0,
            ends_position: packed::take_integer::<u8>(key)? != 0,
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let mut key = Vec::new();
        packed::put_blob(&mut key, self.name);
        let flags = [self.ends_chunk, self.ends_position].map(i64::from);
        for number in [self.task.into(), self.position, self.previous, self.number as i64].into_iter().chain(flags) {
            packed::put_integer(&mut key, number);
        }
        key
    }

    /// All the records of its position. There is one even with no changes.
    pub(super) fn records(self, chunks: &[Chunk], max_record_bytes: usize) -> Vec<ProducerRecord> {
        let longest_key = Self { number: i64::MAX as usize, ends_chunk: true, ends_position: true, ..self };
        let room = max_record_bytes.saturating_sub(longest_key.to_bytes().len()).max(1);
        let mut parts = Vec::new();
        for chunk in chunks {
            let count = chunk.len().div_ceil(room);
            parts.extend(chunk.chunks(room).zip(1..).map(|(part, place)| (part, place == count)));
        }
        if parts.is_empty() {
            parts.push((&[], true));
        }
        let count = parts.len();
        let record = |(number, (part, ends_chunk)): (usize, (&[u8], bool))| {
            let key = Self { number, ends_chunk, ends_position: number + 1 == count, ..self };
            ProducerRecord {
                timestamp: Some(self.position),
                ..ProducerRecord::new(Some(key.to_bytes()), Some(part.to_vec()))
            }
        };
        parts.into_iter().enumerate().map(record).collect()
    }
}
