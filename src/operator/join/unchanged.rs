//! A Debezium table's version can lack a value that has not changed. The table fills that in from its last record.
//! A join cannot, since it keeps versions in order of time, and not of the log.

use arrow::array::AsArray;

use crate::format::{RowWriter, slot};
use crate::operator::Context;
use crate::plan::{Join, LEFT, RIGHT, UnchangedCheck};
use crate::row::Batch;
use crate::state::Result;

/// Gives the versions that have all that the join needs, and rejects the others.
pub fn complete_versions(check: &UnchangedCheck, plan: &Join, versions: &Batch, cx: &mut Context) -> Result<Batch> {
    let row = &plan.sides[RIGHT].row;
    let columns = &cx.node.columns[plan.sides[LEFT].row.len()..][..row.len()];
    let mut complete = Vec::with_capacity(versions.len());
    for (index, mask) in versions.columns[check.mask].as_binary::<i32>().iter().enumerate() {
        let is_left_out = |place: usize| mask.and_then(|mask| mask.get(place)) == Some(&slot::IS_UNCHANGED);
        let Some(missing) = check.needed.iter().find(|column| is_left_out(column.place)) else {
            complete.push(index as u32);
            continue;
        };
        let reason = format!(
            "`{}` has Debezium's placeholder for an unchanged value, which `AS OF` cannot look up; give the table REPLICA IDENTITY FULL",
            missing.name
        );
        let mut packed_row = Vec::new();
        versions.packer(row).put(index, &mut packed_row);
        cx.reject(&RowWriter::new(columns), &packed_row, versions.origins.get(index).copied(), reason)?;
    }
    Ok(versions.take(&Vec::from_iter(0..versions.columns.len()), complete))
}
