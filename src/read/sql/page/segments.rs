//! Reads a page of a whole table by way of the column cache.

use std::sync::Arc;

use super::{Page, PageReader, Position, Selection, TaskResult};
use crate::row::packed::{self, just_after};
use crate::row::{BATCH_BYTES, Batch};
use crate::state::{Cached, Projection, Segment};
use crate::task::Pin;

impl PageReader<'_> {
    /// Whether it reads all of one store in any order, and a row changes only when its entry is written.
    pub(super) fn is_cacheable(&self) -> bool {
        let Selection { ranges, direction, .. } = self.selection;
        let is_whole = matches!(&ranges[..], [(range, None)] if range.start.is_empty() && range.end == [packed::AFTER]);
        is_whole && direction.is_none() && self.expiry.is_none() && (self.index.is_none() || self.index_only.is_some())
    }

    pub(super) fn read_segments(
        &self,
        tasks: &[(u32, Arc<Pin>)],
        mut at: Position,
        entries: usize,
    ) -> TaskResult<Page> {
        let mut page = Page::default();
        let mut rows = 0;
        let mut bytes = 0;
        while let Some(task) = tasks.get(at.tasks_done) {
            if rows >= entries || bytes >= BATCH_BYTES {
                page.next = Some(at);
                break;
            }
            let start = at.last_key.take().map_or(Vec::new(), |last| just_after(&last));
            let (Segment { keys, batches }, work) = self.segment(task, start, entries)?;
            rows += work;
            bytes += batches.iter().map(Batch::column_bytes).sum::<usize>();
            page.batches.extend(batches.into_iter().filter(|batch| !batch.is_empty()));
            at.last_key = keys.end.strip_suffix(&[0]).map(<[u8]>::to_vec);
            at.tasks_done += usize::from(at.last_key.is_none());
        }
        Ok(page)
    }

    /// It ends just after a key, or with the store. Also gives how many entries it counts for.
    fn segment(&self, task: &(u32, Arc<Pin>), start: Vec<u8>, entries: usize) -> TaskResult<(Segment, usize)> {
        let (number, pin) = task;
        let cache = &pin.store().columns;
        let columns = self.selection.columns.clone();
        let projection = Projection { store: self.store(), epoch: self.plan.epoch, relation: self.relation.0, columns };
        let boundary = match cache.find(&projection, &start, pin.version()) {
            Cached::Found(segment) => {
                let rows = segment.batches.iter().map(Batch::len).sum::<usize>();
                return Ok((segment, rows.max(1)));
            }
            Cached::Missing { boundary } => boundary,
        };
        let mut keys = start..boundary.unwrap_or(vec![packed::AFTER]);
        let mut partial = self.empty_page(entries);
        if let Some(last_key) = self.read_range(std::slice::from_ref(task), &keys, None, &mut partial)? {
            keys.end = just_after(&last_key);
        }
        // Large rows fill a page, however little of them is selected.
        let work = if partial.is_full() { entries } else { entries - partial.room };
        let mut segment = Segment { keys, batches: self.finish(&mut partial).map_err(|error| (*number, error))? };
        cache.offer(&projection, &mut segment, pin.version());
        Ok((segment, work))
    }
}
