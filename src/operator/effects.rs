//! What operators ask of the task that runs them.

use super::output::row_changes::RowChanges;
use super::time::reading::Reading;
use crate::broker::ProducerRecord;
use crate::plan::{Keyed, RelationId};
use crate::row::{ChangeList, Origin};
use crate::state::Result;

/// Where the commit under way stands in its round.
#[derive(Clone, Copy, Default)]
pub struct CommitState {
    pub sequence: u64,
    pub now_ms: i64,
    /// How far the clock had come when the commit began. In a `finish`, how far it has come.
    pub clock_ms: Option<i64>,
    /// The last epoch whose views have all been backfilled.
    pub backfilled_epoch: u32,
    /// Whether new work may begin, as a backfill's next step is.
    pub takes_input: bool,
    /// Whether the state was that of a round's end when the commit began. In a `finish`, whether it is now.
    pub is_consistent: bool,
    /// Whether that round left the [lagging](crate::plan::Plan::is_lagging) relations out.
    pub is_partial: bool,
    /// In a `finish`: whether no row has come to the worker or left it since then, and no work is left. Only time can
    /// still change its rows in this round.
    pub is_isolated: bool,
    /// For a lookup: whether its events need not wait for more of this round's changes to its table.
    pub is_table_settled: bool,
}

/// Where an operator's effects go, other than its rows and its state.
pub trait OperatorOutput {
    /// The task that owns `key`, if it is not this one.
    fn home_elsewhere(&mut self, keyed: &Keyed, key: &[u8]) -> Result<Option<u32>>;
    /// All the tasks but this one.
    fn other_tasks(&self) -> Vec<u32>;
    /// The task that reads a source's partition.
    fn reader_of(&self, partition: i32) -> u32;
    fn reading(&mut self) -> &mut Reading;
    fn commit(&self) -> CommitState;
    /// Says whose cost the work from now on is. Gives whose it was.
    fn work_for(&mut self, relation: Option<RelationId>) -> Option<RelationId>;
    /// Whether it must store nothing that format 1 lacks.
    fn keeps_to_format_1(&self) -> bool;
    fn send(&mut self, task: u32, keyed: &Keyed, key: &[u8], summary: &[u8]);
    /// Fails if what is held for the next commit, with `other_bytes` more, has outgrown its memory.
    fn check_room(&self, other_bytes: usize) -> Result<()>;
    /// Gives the reason if a view's topic would refuse the record.
    fn check_record(&self, relation: RelationId, record: &ProducerRecord) -> std::result::Result<(), String>;
    fn publish(&mut self, relation: RelationId, record: ProducerRecord);
    /// This commit's changes to a published table.
    fn row_changes(&mut self, relation: RelationId) -> &mut RowChanges;
    /// Where a stream's new rows go, while someone follows it.
    fn followed(&mut self, relation: RelationId) -> Option<&mut ChangeList>;
    fn reject(&mut self, rejected: Rejected);
    /// Makes a dead letter of a row that the view still has, so `on_error` does not apply.
    fn report(&mut self, row: Rejected);
}

/// A row that a view is without, because it failed or came late.
pub struct Rejected {
    pub relation: RelationId,
    pub origin: Option<Origin>,
    pub row_json: String,
    pub reason: String,
    pub is_late: bool,
}
