//! Which task owns a key. Stored state depends on it, so it must never change.

use crate::broker::partition_for;
use crate::change::{Corrupt, packed};
use crate::format::KeyWriter;
use crate::plan::Keyed;

/// One column hashes as its text form, where Java's producer would put that text: a topic keyed
/// that way is already home. Several hash as they are packed, so that their names play no part.
///
/// Whatever follows the key's columns in `key` is ignored.
pub fn home(keyed: &Keyed, mut key: &[u8], tasks: u32, scratch: &mut Vec<u8>) -> Result<u32, Corrupt> {
    if tasks == 1 {
        return Ok(0);
    }
    let is_single = keyed.key_columns.len() - keyed.unhashed.len() == 1;
    scratch.clear();
    for (place, column) in keyed.key_columns.iter().enumerate() {
        let value = packed::take_packed(&mut key)?;
        match keyed.unhashed.contains(&place) {
            true => {}
            false if is_single => KeyWriter::write_text(&column.ty, value, scratch)?,
            false => scratch.extend_from_slice(value),
        }
    }
    Ok(partition_for(scratch, tasks))
}
