//! State entries that are too large for one changelog record. Each is written as several, and joined again by a restore.
//!
//! ```text
//! key:     FF FF | the entry's key's digest | part
//! value:   parts | the payload's checksum | a slice of the payload
//! payload: the entry's key, as a blob | 1 and its value, or 0 if it is deleted
//! ```
//!
//! The store has the whole entry. Under the first part's key it also notes how many parts there are, and the entry's
//! key: the writer must delete each part in the end, and a reader must know what that deletes.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::broker::{ProducerRecord, Record};
use crate::row::packed;
use crate::state::{Namespace, Overlay, Replay, Result, Scan, Store};

const PREFIX: [u8; 2] = [0xFF, 0xFF];
/// Well under the smallest record limit that brokers are commonly given.
const PART_BYTES: usize = 256 << 10;
/// More than a part's key and header take.
const HEADER_BYTES: usize = 64;

type KeyDigest = [u8; 24];
type Checksum = [u8; 8];

fn digest<const BYTES: usize>(bytes: &[u8]) -> [u8; BYTES] {
    let sha256 = Sha256::digest(bytes);
    std::array::from_fn(|at| sha256[at])
}

fn part_key(digest: &KeyDigest, part: u32) -> Vec<u8> {
    [&PREFIX[..], digest, &part.to_be_bytes()].concat()
}

fn read_part_key(key: &[u8]) -> Option<(KeyDigest, u32)> {
    let (digest, part) = key.strip_prefix(&PREFIX)?.split_first_chunk()?;
    Some((*digest, u32::from_be_bytes(part.try_into().ok()?)))
}

fn note(parts: u32, key: &[u8]) -> Vec<u8> {
    [&packed::integer(parts.into()), key].concat()
}

/// Makes one changelog's records.
pub struct Splitter {
    namespace: Namespace,
    max_record_bytes: usize,
    /// How many parts each entry that has any has.
    split: BTreeMap<KeyDigest, u32>,
}

impl Splitter {
    pub fn new(namespace: Namespace, max_record_bytes: usize, state: &Overlay) -> Result<Self> {
        let mut split = BTreeMap::new();
        let in_store = |key: Vec<u8>| [&namespace.0[..], &key].concat();
        let from = in_store(part_key(&[0; 24], 0));
        let to = in_store(part_key(&[0xFF; 24], u32::MAX));
        state.scan(&from, &to, &mut |key, mut note| {
            let (digest, _) = read_part_key(&key[namespace.0.len()..]).ok_or(packed::WRONG_TYPE)?;
            split.insert(digest, packed::take_integer(&mut note)?);
            Ok(true)
        })?;
        Ok(Self { namespace, max_record_bytes, split })
    }

    /// For a changelog that has no records yet.
    pub fn empty(namespace: Namespace, max_record_bytes: usize) -> Self {
        Self { namespace, max_record_bytes, split: BTreeMap::new() }
    }

    /// For an entry that its changelog has never had.
    pub fn add_first_records(&self, key: &[u8], value: &[u8], records: &mut Vec<ProducerRecord>) {
        if key.len() + value.len() <= self.max_record_bytes {
            records.push(ProducerRecord::new(Some(key.to_vec()), Some(value.to_vec())));
        } else {
            self.add_parts(&digest(key), key, Some(value), records);
        }
    }

    /// The records for the overlay's writes. Call once, when they have all been made.
    pub fn records(&mut self, state: &mut Overlay) -> Vec<ProducerRecord> {
        let mut records = Vec::new();
        let mut notes = Vec::new();
        for (key, value) in state.changes(self.namespace) {
            let unsplit = || ProducerRecord::new(Some(key.to_vec()), value.map(<[u8]>::to_vec));
            let fits = key.len() + value.map_or(0, <[u8]>::len) <= self.max_record_bytes;
            if fits && self.split.is_empty() {
                records.push(unsplit());
                continue;
            }
            let digest = digest(key);
            let old_parts = self.split.remove(&digest).unwrap_or(0);
            let delete_part = |part| ProducerRecord::new(Some(part_key(&digest, part)), None);
            let deletes_split_entry = value.is_none() && old_parts > 0;
            if fits || deletes_split_entry {
                records.extend((0..old_parts).map(delete_part));
                if fits {
                    records.push(unsplit());
                }
                if old_parts > 0 {
                    notes.push((part_key(&digest, 0), None));
                }
                continue;
            }
            // The entry may have had a record of its own, which compaction must remove.
            if old_parts == 0 && key.len() <= self.max_record_bytes {
                records.push(ProducerRecord::new(Some(key.to_vec()), None));
            }
            let parts = self.add_parts(&digest, key, value, &mut records);
            records.extend((parts..old_parts).map(delete_part));
            notes.push((part_key(&digest, 0), Some(note(parts, key))));
            self.split.insert(digest, parts);
        }
        for (key, note) in notes {
            state.set(&[&self.namespace.0[..], &key].concat(), note.as_deref());
        }
        records
    }

    /// Gives how many there are.
    fn add_parts(
        &self,
        digest: &KeyDigest,
        key: &[u8],
        value: Option<&[u8]>,
        records: &mut Vec<ProducerRecord>,
    ) -> u32 {
        let mut payload = Vec::new();
        packed::put_blob(&mut payload, key);
        payload.push(value.is_some().into());
        payload.extend_from_slice(value.unwrap_or_default());
        let slices = payload.chunks(self.max_record_bytes.saturating_sub(HEADER_BYTES).clamp(1, PART_BYTES));
        let parts = slices.len() as u32;
        let checksum: Checksum = self::digest(&payload);
        let header = [&packed::integer(parts.into())[..], &checksum].concat();
        for (part, slice) in (0..).zip(slices) {
            records.push(ProducerRecord::new(Some(part_key(digest, part)), Some([&header, slice].concat())));
        }
        parts
    }
}

/// Reads one changelog's records. Compaction can leave some parts of an entry that has since been replaced.
#[derive(Default)]
pub struct Joiner(Option<Unfinished>);

struct Unfinished {
    first_offset: i64,
    checksum: Checksum,
    parts: u32,
    payload: Vec<u8>,
}

impl Joiner {
    /// Where a restart must go on from, having read up to `next`.
    pub fn resume_offset(&self, next: i64) -> i64 {
        self.0.as_ref().map_or(next, |entry| entry.first_offset)
    }

    /// Adds what a record means to `replay`.
    #[inline]
    pub fn read(
        &mut self,
        namespace: Namespace,
        record: &dyn Record,
        replay: &mut Replay,
        store: &Store,
    ) -> Result<()> {
        let key = record.key().unwrap_or_default();
        let earlier = self.0.take();
        match (read_part_key(key), record.value()) {
            (None, value) => replay.push(namespace, key, value),
            (Some((_, 0)), None) => {
                // The note may be among the writes that are held back.
                replay.write_to(store, std::iter::empty())?;
                if let Some(note) = store.get(&[&namespace.0, key].concat())? {
                    let mut entry_key = note.as_slice();
                    packed::take(&mut entry_key)?;
                    replay.push(namespace, entry_key, None);
                    replay.push(namespace, key, None);
                }
            }
            (Some(_), None) => {}
            (Some((digest, part)), Some(mut value)) => {
                let parts: u32 = packed::take_integer(&mut value)?;
                let (&checksum, slice) = value.split_first_chunk().ok_or(packed::WRONG_TYPE)?;
                let mut entry = match earlier {
                    _ if part == 0 => {
                        Unfinished { first_offset: record.offset(), checksum, parts: 0, payload: Vec::new() }
                    }
                    Some(entry) if entry.checksum == checksum && entry.parts == part => entry,
                    // It is left over from an entry that has been replaced.
                    _ => return Ok(()),
                };
                entry.payload.extend_from_slice(slice);
                entry.parts += 1;
                if entry.parts < parts {
                    self.0 = Some(entry);
                    return Ok(());
                }
                let mut payload = entry.payload.as_slice();
                let entry_key = packed::take_blob(&mut payload)?;
                replay.push(namespace, entry_key, payload.strip_prefix(&[1]));
                replay.push(namespace, &part_key(&digest, 0), Some(&note(parts, entry_key)));
            }
        }
        Ok(())
    }
}
