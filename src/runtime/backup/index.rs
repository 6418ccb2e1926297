//! The file that describes a backup. It is written last, so a backup that was cut short has none.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use super::services::{Archive, Result};
use crate::runtime::deploy::manifest::Manifest;
use crate::task::{Checkpoint, FORMAT, Failure};

const NAME: &str = "backup.json";

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub application: String,
    pub taken_at_ms: i64,
    pub manifest: Manifest,
    /// By task. One that has never committed has none.
    pub checkpoints: Vec<Option<Checkpoint>>,
    /// The topics of the journals that take appends.
    pub journals: BTreeMap<String, JournalTopic>,
    /// For each view's topic: the sum of its partitions' ends when the backup began.
    pub published: BTreeMap<String, i64>,
    /// The checksum of each.
    pub segments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct JournalTopic {
    pub id: String,
    pub partitions: Vec<Range<i64>>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    sha256: String,
    backup: Box<RawValue>,
}

pub fn checksum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn damaged(reason: impl std::fmt::Display) -> Failure {
    Failure::Fatal(format!("the backup is damaged: {reason}"))
}

impl Index {
    pub fn exists(archive: &dyn Archive) -> Result<bool> {
        Ok(archive.get(NAME)?.is_some())
    }

    pub fn write(&self, archive: &dyn Archive) -> Result<()> {
        let backup = to_raw_value(self).expect("an index is plain data");
        let envelope = Envelope { format: FORMAT, sha256: checksum(backup.get().as_bytes()), backup };
        archive.put(NAME, serde_json::to_vec(&envelope).expect("an index is plain data"))
    }

    /// Also gives its checksum, which tells this backup from any other.
    pub fn read(archive: &dyn Archive) -> Result<(Self, String)> {
        let missing = || Failure::Fatal(format!("there is no {NAME}, so this is no backup, or one that was cut short"));
        let unreadable = |error| damaged(format!("{NAME} is unreadable: {error}"));
        let bytes = archive.get(NAME)?.ok_or_else(missing)?;
        let Envelope { format, sha256, backup } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Failure::Fatal(format!(
                "the backup is in format {format}, and this version reads up to {FORMAT}; upgrade viewstream"
            )));
        }
        if checksum(backup.get().as_bytes()) != sha256 {
            return Err(damaged(format!("{NAME} does not match its checksum")));
        }
        Ok((serde_json::from_str(backup.get()).map_err(unreadable)?, sha256))
    }
}
