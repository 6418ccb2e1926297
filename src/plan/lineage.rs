//! How an application's topology came to be what it is. With the topology's text, it decides the plan.
//!
//! Each change of the text is an *epoch*. What is built in a later epoch than its input has missed that input's
//! history, so it does not read the input itself: it gets a [`Supply`], which the views of that epoch share.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::topology::Source;

/// All that a topology is compiled from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub text: String,
    /// The environment variables that it names, and that were set.
    pub variables: BTreeMap<String, String>,
}

impl Definition {
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::to_vec(self).expect("a definition is plain data"))[..12])
    }
}

/// Names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub epoch: u32,
    pub builds: BTreeMap<String, Build>,
    /// For each epoch: how its views get the older relations that they read.
    pub supplies: BTreeMap<u32, BTreeMap<String, Supply>>,
}

/// The life of one source's or view's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub epoch: u32,
    pub revision: u32,
    pub fingerprint: String,
    /// A source's columns, each with the epoch that declared it.
    pub columns: Vec<(String, u32)>,
    /// Those that have been `not null` all along.
    pub required: BTreeSet<String>,
    /// Whether it is a table whose topic may have keys from before it.
    pub prunes: bool,
    /// The topics that had lost their oldest records when it began to read them.
    pub missing_history: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Supply {
    /// A table's stored rows, and then its changes.
    Scan,
    /// A source's topic, read again.
    Records,
    /// Both, for a table that is also joined `AS OF` an event time.
    ScanAndRecords,
    /// The whole relation once more, with stores of its own.
    Copy,
}

/// What a relation is in the plan for. Only the first kind can be named from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Declared,
    /// It computes this relation again, for a later epoch.
    CopyOf(usize),
    ScanOf(usize),
    /// It reads a table's topic, to delete the keys that the table no longer has.
    Pruning,
}

impl Lineage {
    pub fn epoch_of(&self, name: &str) -> u32 {
        self.builds.get(&name.to_lowercase()).map_or(0, |build| build.epoch)
    }

    /// The places of a source's columns that came after it was built, the newest last.
    pub fn added_columns(&self, name: &str) -> Vec<usize> {
        self.builds.get(&name.to_lowercase()).map(Build::added_columns).unwrap_or_default()
    }

    /// Whether a source can now find fault with a record that it once passed.
    pub fn is_stricter(&self, source: &Source) -> bool {
        let build = self.builds.get(&source.name.to_lowercase());
        build.is_some_and(|build| !build.added_columns().is_empty() || build.required != required_columns(source))
    }
}

pub(super) fn required_columns(source: &Source) -> BTreeSet<String> {
    let required = source.columns.iter().zip(&source.required).filter(|(_, is_required)| **is_required);
    required.map(|(column, _)| column.name.to_lowercase()).collect()
}

impl Build {
    pub fn added_columns(&self) -> Vec<usize> {
        let mut added = Vec::from_iter((0..self.columns.len()).filter(|&at| self.columns[at].1 > self.epoch));
        added.sort_by_key(|&at| self.columns[at].1);
        added
    }
}

/// What a relation's state goes by. No name has a dot, so no two relations share one.
pub fn state_id(name: &str, epoch: u32) -> String {
    let name = name.to_lowercase();
    if epoch == 0 { name } else { format!("{name}.e{epoch}") }
}
