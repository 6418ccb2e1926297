//! How an application's topology came to be what it is. With the topology's text, it decides the plan.
//!
//! Each change of the text, and each [`Settlement`](crate::plan::Settlement), is an *epoch*.
//! What is built in a later epoch than its input has missed that input's
//! history, so it does not read the input itself: it gets a [`BackfillSource`], which the views of that epoch share.
//!
//! What a topology loses is *suspended*. If it comes back it is *resumed*: it gets a new epoch, and with that backfill
//! sources of its own, which begin where it left off. Its state keeps the id that it had.
//!
//! What a revision replaces is *outgoing*. It goes on beside the new build, until an epoch of its own switches to that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::plan::{RelationId, StoredOrders};
use crate::topology::Source;

/// All that a topology is compiled from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub text: String,
    /// The environment variables that it names, and that were set.
    pub variables: BTreeMap<String, String>,
    /// For an outgoing topology: the names that its views have been given since, by those in its text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: BTreeMap<String, String>,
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
    pub supplies: BTreeMap<u32, BTreeMap<String, BackfillSource>>,
    /// By the first epoch that lacked them. An entry stays for good, as a task may not have been through its epoch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suspensions: BTreeMap<u32, Suspension>,
    /// By the epoch that they were given. These stay too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resumptions: BTreeMap<u32, Resumption>,
    /// By the first epoch that had the new names: the name that each had before.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: BTreeMap<u32, BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outgoing: Option<Outgoing>,
    /// How many tasks the state is to move to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_tasks: Option<u32>,
    /// In the names of the topics that hold the state, once it has moved to more tasks.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub topic_suffix: String,
    /// Of the state that is in use or suspended.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stored_orders: StoredOrders,
}

/// The sources and views of the last topology that go on while their successors are built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outgoing {
    pub definition: Definition,
    /// The first epoch that has the successors.
    pub since: u32,
    pub builds: BTreeMap<String, Build>,
    /// The successors that publish nothing until the switch.
    pub muted: BTreeSet<String>,
    /// The new views that read a successor, and so cannot stay if it is abandoned.
    pub dependants: BTreeSet<String>,
    /// The streams that the outgoing views read with the columns of their own topology.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former_streams: BTreeSet<String>,
    /// What the switch suspends.
    pub suspension: Option<Suspension>,
}

/// The sources and views that one change took away.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    /// Those that can still come back.
    pub names: BTreeSet<String>,
    /// All that the lineage had, just before the change.
    pub builds: BTreeMap<String, Build>,
    pub supplies: BTreeMap<u32, BTreeMap<String, BackfillSource>>,
    /// The topics that have been written to since. A table's is then no longer a copy of it, and a journal would take
    /// the later events for another writer's.
    pub published_since: BTreeSet<String>,
}

/// Sources and views of one epoch that came back together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumption {
    pub suspended_in: u32,
    pub former_epoch: u32,
    /// Those whose state, or whose backfill sources' state, goes on.
    pub resumed: BTreeSet<String>,
    /// The stateless inputs that ran on meanwhile, and are copied.
    pub copied: BTreeSet<String>,
    /// The inputs that they had come to read directly, each with its epoch then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub direct: BTreeMap<String, u32>,
}

/// Where reading began in a topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicStart {
    pub topic_id: String,
    /// By partition. One that is not here is read from 0.
    pub offsets: Vec<i64>,
}

/// Places among a join's inputs, as they are written. Each pair is joined, and the result takes the place of the first.
pub type JoinOrder = Vec<(usize, usize)>;

/// One build of a source's or view's state, from its backfill until it is rebuilt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub epoch: u32,
    pub revision: u32,
    pub fingerprint: String,
    /// A source's columns, each with the epoch that declared it.
    pub columns: Vec<(String, u32)>,
    /// The units that a source declares for single columns.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
    /// The columns that have been `not null` all along.
    pub required: BTreeSet<String>,
    /// Whether it is a table whose topic may have keys from before it.
    pub prunes: bool,
    /// The epoch in which it reads its topic, to publish the rows that differ there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compared_in: Option<u32>,
    /// The topics that had lost their oldest records when it began to read them.
    pub missing_history: Vec<String>,
    /// If it was resumed: the epoch in which its state began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_epoch: Option<u32>,
    /// The history that it holds, by topic. The first release did not record it.
    #[serde(default)]
    pub starts: Option<BTreeMap<String, TopicStart>>,
    /// The epoch that added each of a table's indexes, by the index's signature.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub indexes: BTreeMap<String, u32>,
    /// For a view: one for each of its inner joins. `None` for state of format 1, whose joins are as they are written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub join_orders: Option<Vec<JoinOrder>>,
    /// Why this binary builds it again, though its definition is the same.
    #[serde(skip)]
    pub stale_reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackfillSource {
    /// A table's stored rows, and then its changes.
    Scan,
    /// A source's topic, read again.
    Records,
    /// Both, for a table that is also joined `AS OF` an event time.
    ScanAndRecords,
    /// The whole relation once more, with stores of its own.
    Copy,
    /// The relation itself, since its copy has caught up with it.
    Original,
    /// A table's stored rows, and its own records, since their copy has caught up with them.
    ScanAndOriginal,
}

impl BackfillSource {
    pub(super) fn without_copy(self) -> Self {
        if self == Self::ScanAndRecords { Self::ScanAndOriginal } else { Self::Original }
    }
}

/// What a relation is in the plan for. Only the first two kinds can be named from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationRole {
    Declared,
    /// It is of the last topology, and answers to its name until the switch.
    Outgoing,
    /// It computes this relation again, for a later epoch.
    CopyOf(RelationId),
    /// It reads the records of this stream, or of this copy of one, in step with it, but with the columns that the outgoing views know.
    FormerOf(RelationId),
    ScanOf(RelationId),
    /// It reads a table's topic, to make that equal to the table.
    Pruning,
}

impl Lineage {
    pub fn epoch_of(&self, name: &str) -> u32 {
        self.builds.get(&name.to_lowercase()).map_or(0, |build| build.epoch)
    }

    /// What a relation was called in an epoch.
    pub fn name_in(&self, name: &str, epoch: u32) -> String {
        let later = self.renames.range(epoch + 1..).rev();
        later.fold(name.to_lowercase(), |name, (_, renames)| renames.get(&name).cloned().unwrap_or(name))
    }

    /// How many epochs the suspended relations would need, were they all to come back.
    fn suspended_groups(&self) -> u32 {
        let mut groups = 0;
        for suspension in self.suspensions.values() {
            let builds = suspension.names.iter().filter_map(|name| suspension.builds.get(name));
            let epochs = BTreeSet::from_iter(builds.map(|build| build.epoch));
            groups += epochs.len() as u32;
        }
        groups
    }

    /// Rivals that start from one lineage must come to one epoch, so each group that could come back takes a number.
    pub fn next_epoch(&self) -> u32 {
        self.epoch + 1 + self.suspended_groups()
    }

    /// What the state of a relation in an epoch goes by. No name has a dot, so no two relations share one.
    pub fn state_id(&self, name: &str, epoch: u32) -> String {
        let name = self.name_in(name, epoch);
        match self.resumptions.get(&epoch).filter(|resumption| resumption.resumed.contains(&name)) {
            Some(resumption) => self.state_id(&name, resumption.former_epoch),
            None if epoch == 0 => name,
            None => format!("{name}.e{epoch}"),
        }
    }

    /// The epoch that added a table's index, and whether the table had state by then.
    pub fn index_start(&self, table: &str, signature: &str) -> (u32, bool) {
        let Some(build) = self.builds.get(&table.to_lowercase()) else { return (0, false) };
        let epoch = build.indexes.get(signature).copied().unwrap_or(build.epoch);
        (epoch, epoch > build.first_epoch.unwrap_or(build.epoch))
    }

    pub fn suspended_names(&self) -> BTreeSet<String> {
        let coming = self.outgoing.iter().flat_map(|outgoing| &outgoing.suspension);
        self.suspensions.values().chain(coming).flat_map(|suspension| suspension.names.iter().cloned()).collect()
    }

    /// Every id under which a suspended relation, or a backfill source of it, can have state.
    pub fn suspended_ids(&self) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        for suspension in self.suspensions.values() {
            for name in &suspension.names {
                ids.extend(suspension.builds.values().map(|build| self.state_id(name, build.epoch)));
            }
        }
        ids
    }

    /// The last build of this name that was suspended, and can still come back.
    pub fn suspended_build(&self, name: &str) -> Option<&Build> {
        let mut suspensions = self.suspensions.values().rev();
        suspensions.find(|suspension| suspension.names.contains(name))?.builds.get(name)
    }

    /// Keeps what has this name from coming back.
    pub fn abandon(&mut self, name: &str) {
        for suspension in self.suspensions.values_mut() {
            suspension.release(name);
        }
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

impl Suspension {
    pub fn release(&mut self, name: &str) {
        self.names.remove(name);
        if self.names.is_empty() {
            *self = Self::default();
        }
    }
}

pub fn required_columns(source: &Source) -> BTreeSet<String> {
    let required = source.columns.iter().zip(&source.required).filter(|(_, is_required)| **is_required);
    required.map(|(column, _)| column.name.to_lowercase()).collect()
}

impl Build {
    /// Has a table compare its topic with its rows, in this epoch.
    pub fn compare_in(&mut self, epoch: u32) {
        self.prunes = true;
        self.compared_in = Some(epoch);
    }

    pub fn added_columns(&self) -> Vec<usize> {
        let began = self.first_epoch.unwrap_or(self.epoch);
        let declared_in = |column: usize| self.columns[column].1;
        let mut added = Vec::from_iter((0..self.columns.len()).filter(|&column| declared_in(column) > began));
        added.sort_by_key(|&column| declared_in(column));
        added
    }
}

/// What follows a relation's id in that of a scan of it, of what prunes its topic, and of its former declaration.
pub const FORMER_SUFFIX: &str = ".former";
pub const SCAN_SUFFIX: &str = ".scan";
pub const PRUNING_SUFFIX: &str = ".pruning";
