//! Stores a view's rows, and passes on one change for each key whose visible row has changed.
//!
//! State: `key -> (weight, row)...`. The halves of an update can come from different tasks in
//! either order; while a key has two rows, the older stays visible. A view with no key uses the
//! whole row as one, and the weight counts its copies.
//!
//! A full join can give two rows one key for good. A topic then has the older, and the other is reported.
//! A newer view's scan gets every row under such a key, and every copy.
//!
//! ```text
//! in:  +a=1   +a=2   -a=1
//! out: +a=1          -a=1 +a=2
//! ```

use crate::format::RowWriter;
use crate::operator::weights::WeightedRows;
use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending, Rejected};
use crate::plan::{Keyed, Op, Plan, Publish, RelationId};
use crate::row::{Batch, PackedRows, Weight, packed};
use crate::state::Result;

pub struct Materialize {
    keyed: Keyed,
    row: Vec<usize>,
    /// How the view is published, if two of its rows can have one record key.
    publish: Option<Publish>,
    pending: Pending<WeightedRows>,
    pending_bytes: usize,
}

impl Materialize {
    pub fn new(keyed: &Keyed, row: &[usize], plan: &Plan, view: RelationId) -> Self {
        let publish = plan.nodes.iter().filter(|node| node.owner == view).find_map(|node| match &node.op {
            Op::Publish(publish) if !publish.shared_if_null.is_empty() => Some(publish.clone()),
            _ => None,
        });
        Self { keyed: keyed.clone(), row: row.to_vec(), publish, pending: Pending::default(), pending_bytes: 0 }
    }

    /// Reports each row of `delta` that the view's topic does not get, since an older one of `rows` has its key.
    fn report_unpublished(
        &self,
        key: &[u8],
        rows: &WeightedRows,
        delta: &WeightedRows,
        cx: &mut Context,
    ) -> Result<()> {
        let Some(publish) = &self.publish else { return Ok(()) };
        let [(copies, visible), others @ ..] = rows.0.as_slice() else { return Ok(()) };
        if *copies == 1 && others.is_empty() {
            return Ok(());
        }
        // Under any other key, these are the halves of an update.
        if !is_null_at_any(key, &publish.shared_if_null)? {
            return Ok(());
        }
        for (weight, row) in &delta.0 {
            if *weight <= 0 || (row == visible && *copies == 1) {
                continue;
            }
            let reason = format!(
                "the row is not published to {} while another row of the FULL JOIN has the key {}; \
                 give each side a key that is never NULL, and select both",
                publish.topic,
                RowWriter::new(&self.keyed.key_columns).text(key)?
            );
            let row_json = RowWriter::new(&cx.relation().columns).text(row)?;
            let relation = cx.node.owner;
            cx.output.report(Rejected { relation, origin: None, row_json, reason, is_late: false });
        }
        Ok(())
    }

    fn pending_for(&mut self, key: &[u8], added_bytes: usize) -> &mut WeightedRows {
        self.pending_bytes += key.len() + added_bytes + PENDING_OVERHEAD;
        self.pending.entry(key.into()).or_default()
    }
}

/// The changes that a flush has for some of the node's consumers.
struct Changes {
    rows: PackedRows,
    is_for: fn(&Op) -> bool,
    is_wanted: bool,
}

impl Changes {
    fn new(is_for: fn(&Op) -> bool, cx: &Context) -> Self {
        Self { rows: PackedRows::default(), is_for, is_wanted: cx.has_consumer(is_for) }
    }

    fn push(&mut self, weight: Weight, row: &[u8]) {
        if self.is_wanted {
            self.rows.push(weight, None, &[row]);
        }
    }

    fn replace(&mut self, before: Option<&Vec<u8>>, after: Option<&Vec<u8>>) {
        if before != after {
            before.into_iter().for_each(|row| self.push(-1, row));
            after.into_iter().for_each(|row| self.push(1, row));
        }
    }

    fn emit(&mut self, cx: &mut Context) -> Result<()> {
        cx.emit_to(&self.rows.finish(&cx.node.columns, &cx.node.kept)?, self.is_for)
    }

    fn emit_if_full(&mut self, cx: &mut Context) -> Result<()> {
        if self.rows.is_full() { self.emit(cx) } else { Ok(()) }
    }
}

/// Whether a key is NULL at all the places of one of the sets.
fn is_null_at_any(mut key: &[u8], shared_if_null: &[Vec<usize>]) -> Result<bool> {
    let mut is_null = Vec::new();
    while !key.is_empty() {
        is_null.push(packed::take_packed(&mut key)? == [packed::NULL]);
    }
    Ok(shared_if_null.iter().any(|places| places.iter().all(|&place| is_null.get(place) == Some(&true))))
}

impl Operator for Materialize {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        let keys = changes.packer(&self.keyed.key);
        let rows = changes.packer(&self.row);
        let mut key = Vec::new();
        let mut buffer = Vec::new();
        for (index, &weight) in changes.weights.iter().enumerate() {
            let row = rows.pack(index, &mut buffer);
            self.pending_for(keys.pack(index, &mut key), row.len()).add(weight, row);
        }
        Ok(())
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        self.pending.retain(|_, delta| !delta.0.is_empty());
        cx.dispatch(&self.keyed, (&mut self.pending, &mut self.pending_bytes), |delta, out| delta.put(out))
    }

    fn receive(&mut self, key: &[u8], rows: &[u8]) -> Result<()> {
        Ok(self.pending_for(key, rows.len()).add_packed(rows)?)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let mut for_outputs = Changes::new(|op| !matches!(op, Op::Scan(_)), cx);
        let mut for_scans = Changes::new(|op| matches!(op, Op::Scan(_)), cx);
        let scanned = cx.relation().table.as_ref().filter(|_| for_scans.is_wanted);
        self.pending_bytes = 0;
        self.pending.retain(|_, delta| !delta.0.is_empty());
        cx.prefetch(&self.keyed, &self.pending)?;
        for (key, delta) in std::mem::take(&mut self.pending) {
            let store_key = self.keyed.store.key(&key);
            let mut rows = WeightedRows::default();
            rows.add_packed(cx.state.get(&store_key)?.unwrap_or_default())?;
            let before = rows.visible().cloned();
            for (weight, row) in &delta.0 {
                rows.add(*weight, row);
            }
            cx.state.set(&store_key, rows.to_stored()?.as_deref());
            self.report_unpublished(&key, &rows, &delta, cx)?;
            for_outputs.replace(before.as_ref(), rows.visible());
            match scanned {
                Some(table) if table.is_shared(&key) => {
                    delta.0.iter().for_each(|(weight, row)| for_scans.push(*weight, row));
                }
                Some(_) => for_scans.replace(before.as_ref(), rows.visible()),
                None => {}
            }
            for_outputs.emit_if_full(cx)?;
            for_scans.emit_if_full(cx)?;
        }
        for_outputs.emit(cx)?;
        for_scans.emit(cx)?;
        Ok(Flushed::Done)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
