//! Which task owns a key. Stored state depends on it, so it must never change.

use crate::broker::partition_for;
use crate::change::{Column, Corrupt};
use crate::format::KeyWriter;

/// One column hashes as its text form, where Java's producer would put that text: a topic keyed
/// that way is already home. Several hash as they are packed, so that their names play no part.
pub fn home(columns: &[Column], key: &[u8], tasks: u32, scratch: &mut Vec<u8>) -> Result<u32, Corrupt> {
    match columns {
        _ if tasks == 1 => Ok(0),
        [column] => {
            scratch.clear();
            KeyWriter::write_text(&column.ty, key, scratch)?;
            Ok(partition_for(scratch, tasks))
        }
        _ => Ok(partition_for(key, tasks)),
    }
}
