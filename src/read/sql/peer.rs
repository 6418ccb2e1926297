//! An instance's part in a query: it holds its tasks' states, and gives pages of their rows.
//!
//! During an upgrade the instance that asks runs another version, so these routes and bodies must stay.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::page::{Page, PageReader, Position, Selection};
use crate::plan::{Plan, RelationId};
use crate::read::offers::Offer;
use crate::read::service::{Lane, ReadService, confirmed};
use crate::read::stores::Stores;
use crate::read::{AsOf, QueryError, Scope, find_view};
use crate::row::{BATCH_ROWS, Corrupt, Origin, PackedRows, RowPacker, packed};
use crate::runtime::Instance;
use crate::state::StateError;
use crate::task::Pin;

pub const HOLD_ROUTE: &str = "/v1/internal/hold";
pub const PAGE_ROUTE: &str = "/v1/internal/page";
/// How long states are kept after another instance has last asked for that.
pub const HOLD_TIME: Duration = Duration::from_secs(4);

#[derive(Clone, Serialize, Deserialize)]
pub enum HoldRequest {
    /// The states that a read of this view would see. With `has_local`, local relations are read beside it.
    Newest { epoch: u32, view: String, scope: Scope, has_local: bool },
    /// Tasks and their commits, which are held already.
    Again(Vec<(u32, u64)>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Holdings {
    pub(super) offers: Vec<Offer>,
    /// For each of those: the commit at which local relations are read.
    pub(super) local_sequences: Vec<u64>,
    /// The ids of the indexes that some task has not built.
    pub(super) unbuilt: Vec<String>,
    pub(super) backfilled_epoch: u32,
    pub(super) is_partial: bool,
    pub(super) as_of: AsOf,
}

/// It does not keep its store from being closed.
pub struct HeldPin {
    pub task: u32,
    pub pin: Weak<Pin>,
    _lease: Arc<()>,
}

#[derive(Serialize, Deserialize)]
pub struct PageRequest {
    pub(super) epoch: u32,
    pub(super) view: String,
    /// Each with its commit.
    pub(super) tasks: Vec<(u32, u64)>,
    pub(super) selection: Selection,
    pub(super) at: Position,
    pub(super) entries: usize,
}

fn other_topology() -> QueryError {
    QueryError::unavailable("the instances have different topologies; it is changing")
}

/// Also gives the pins: for each task, the one for most relations and then the one for local relations.
pub fn hold(
    instance: &Instance,
    relation: RelationId,
    scope: &Scope,
    has_local: bool,
    time: Duration,
) -> Result<(Holdings, Vec<[HeldPin; 2]>), QueryError> {
    let (stores, offers) = Stores::newest(instance, relation, scope)?;
    let mut holdings = Holdings { offers, backfilled_epoch: u32::MAX, as_of: stores.as_of(), ..Holdings::default() };
    let mut held = Vec::new();
    let now = instance.clock.uptime();
    for (task, pin) in stores.pins() {
        let mut pins = instance.replicas[task as usize].pins.lock();
        let local = if has_local { pins.without_deferred(pin).ok_or(QueryError::Unshown(task))? } else { pin.clone() };
        held.push([pin, &local].map(|pin| HeldPin {
            task,
            pin: Arc::downgrade(pin),
            _lease: pins.hold(pin, now, time),
        }));
        drop(pins);
        holdings.is_partial |= pin.checkpoint.is_partial;
        holdings.local_sequences.push(local.checkpoint.sequence);
        holdings.backfilled_epoch = holdings.backfilled_epoch.min(local.checkpoint.backfilled_epoch);
        let indexes = instance.plan.relations.iter().flat_map(|relation| &relation.indexes);
        holdings
            .unbuilt
            .extend(indexes.filter(|index| !local.checkpoint.has_built(index)).map(|index| index.id.clone()));
    }
    Ok((holdings, held))
}

/// Has a store rebuilt if it is corrupt.
pub fn read_page(
    instance: &Instance,
    relation: RelationId,
    selection: &Selection,
    tasks: &[(u32, Arc<Pin>)],
    at: Position,
    entries: usize,
) -> Result<Page, QueryError> {
    let reader = PageReader::new(&instance.plan, relation, selection).ok_or_else(other_topology)?;
    reader.read(tasks, at, entries).map_err(|(task, error)| {
        if let StateError::Corrupt(reason) = &error {
            instance.replicas[task as usize].mark_corrupt(reason.clone());
        }
        error.into()
    })
}

fn find_pins(instance: &Instance, tasks: &[(u32, u64)]) -> Result<Vec<(u32, Arc<Pin>)>, QueryError> {
    let now = instance.clock.uptime();
    let find = |&(task, sequence): &(u32, u64)| {
        let mut pins = instance.replicas.get(task as usize)?.pins.lock();
        let pin = pins.find(sequence)?;
        pins.hold(&pin, now, HOLD_TIME);
        Some((task, pin))
    };
    tasks.iter().map(find).collect::<Option<_>>().ok_or(QueryError::Superseded)
}

impl ReadService {
    pub async fn hold_for_peer(&self, request: HoldRequest) -> Result<Holdings, QueryError> {
        match request {
            HoldRequest::Again(tasks) => find_pins(&*self.instance()?, &tasks).map(|_| Holdings::default()),
            HoldRequest::Newest { epoch, view, scope, has_local } => {
                let instance = &self.instance_at(Some(epoch))?;
                let (relation, _) = find_view(&instance.plan, &view)?;
                confirmed(instance, || async { Ok(hold(instance, relation, &scope, has_local, HOLD_TIME)?.0) }).await
            }
        }
    }

    pub async fn page_for_peer(&self, request: PageRequest) -> Result<Vec<u8>, QueryError> {
        let PageRequest { epoch, view, tasks, selection, at, entries } = request;
        let instance = self.instance_at(Some(epoch))?;
        let read = move || {
            let (relation, _) = find_view(&instance.plan, &view)?;
            let tasks = find_pins(&instance, &tasks)?;
            Ok(encode(&read_page(&instance, relation, &selection, &tasks, at, entries)?))
        };
        // A full page is part of a long scan, which takes its turn with this instance's own.
        if entries < BATCH_ROWS {
            return Lane::Point.run(read).await?;
        }
        self.queries.threads.spawn(async { read() }).await.map_err(|_| QueryError::Failed)?
    }
}

/// The next position as JSON, and then each row: its copies, its entry's key and its packed values.
fn encode(page: &Page) -> Vec<u8> {
    let mut body = Vec::new();
    let mut buffer = Vec::new();
    packed::put_blob(&mut body, &serde_json::to_vec(&page.next).expect("a position is plain data"));
    for batch in &page.batches {
        let packer = RowPacker::new(&batch.columns);
        for (row, &weight) in batch.weights.iter().enumerate() {
            let key = batch.origins.get(row).and_then(|origin| page.keys.get(origin.offset as usize));
            packed::put_integer(&mut body, weight);
            packed::put_blob(&mut body, key.map_or(&[], Vec::as_slice));
            packed::put_blob(&mut body, packer.pack(row, &mut buffer));
        }
    }
    body
}

pub fn decode(plan: &Plan, relation: RelationId, selection: &Selection, mut body: &[u8]) -> Result<Page, Corrupt> {
    let next =
        serde_json::from_slice(packed::take_blob(&mut body)?).map_err(|_| Corrupt("a peer's page has no position"))?;
    let mut rows = PackedRows::default();
    let mut keys = Vec::new();
    while !body.is_empty() {
        let copies = packed::take_integer(&mut body)?;
        let origin = Origin { source: 0, partition: 0, offset: keys.len() as i64 };
        let key = packed::take_blob(&mut body)?;
        keys.extend(selection.has_keys.then(|| key.to_vec()));
        rows.push(copies, Some(origin), &[packed::take_blob(&mut body)?]);
    }
    let columns =
        Vec::from_iter(selection.columns.iter().map(|&column| plan.relations[relation].columns[column].clone()));
    let batch = rows.finish(&columns, &Vec::from_iter(0..columns.len()))?;
    Ok(Page { batches: vec![batch], keys, next })
}
