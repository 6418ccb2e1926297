//! Works out each node's watermark from the tasks' checkpoints.
//!
//! A watermark crosses the exchange with no message of its own. A checkpoint says what watermark each node had
//! reached, and how many messages had been sent by then; a receiver adopts it once it has them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Checkpoint, Halt, Position};
use crate::broker::{Partition, TopicInfo};
use crate::plan::{Clock, NodeId, Op, Plan, RelationId, Timing};
use crate::row::Watermark;
use crate::topology::Source;

/// What a clock says, when a task asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub now_ms: i64,
    /// An event time past this, in microseconds, does not move time forward.
    pub event_limit: i64,
    /// Time that follows the wall clock moves in steps of this, since each step costs a commit.
    pub tick_ms: i64,
    /// The clock is never behind the greatest event time.
    pub follows_events: bool,
    /// A clock that follows events starts with the first record, so the silence before that does not count.
    pub has_started: bool,
    pub has_input_ended: bool,
    pub allows_idleness: bool,
}

/// Where a source partition ended, as the broker said no earlier than `seen_at_ms`.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub offset: i64,
    pub seen_at_ms: i64,
}

/// What a task can learn of the time, the other tasks and the broker.
#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub moment: Moment,
    /// By the instance's own clock, which tests set apart from that of the views.
    pub now_ms: i64,
    pub checkpoints: &'a [Option<Arc<Checkpoint>>],
    pub ends: &'a BTreeMap<Partition, End>,
    /// How far [`Plan::bounded_sources`] can be read, which is short of any open transaction.
    pub stable_ends: &'a BTreeMap<Partition, End>,
}

pub struct WatermarkTracker {
    pub moment: Moment,
    task: u32,
    /// By task.
    peers: Vec<Peer>,
    started_at_ms: Option<i64>,
    /// By source: how many partitions its topic was last seen to have.
    partition_counts: BTreeMap<RelationId, usize>,
}

/// Another task's checkpoints.
#[derive(Clone, Default)]
struct Peer {
    /// The latest whose messages to this task have all arrived.
    adopted: Option<Arc<Checkpoint>>,
    /// The next one to be adopted.
    awaited: Option<Arc<Checkpoint>>,
}

impl WatermarkTracker {
    pub fn new(task: u32, tasks: u32) -> Self {
        let peers = vec![Peer::default(); tasks as usize];
        Self { moment: Moment::default(), task, peers, started_at_ms: None, partition_counts: BTreeMap::new() }
    }

    /// A source's watermark stands still until all these partitions are being read.
    /// Records in a new one would be late otherwise.
    pub fn note_partitions(&mut self, plan: &Plan, topics: &BTreeMap<Arc<str>, TopicInfo>) {
        for (index, source) in plan.sources.iter_enumerated() {
            if let Some(topic) = topics.get(source.topic.as_str()) {
                self.partition_counts.insert(index, topic.partitions as usize);
            }
        }
    }

    pub fn lacks_partitions(&self, plan: &Plan, node: NodeId, checkpoints: &[&Checkpoint]) -> bool {
        let source = plan.nodes[node].owner;
        let read = checkpoints.iter().map(|checkpoint| checkpoint.positions_of(&plan.relations[source].id).count());
        self.partition_counts.get(&source).is_some_and(|&count| read.sum::<usize>() < count)
    }

    pub fn observe(&mut self, plan: &Plan, cluster: &ClusterView, own: &Checkpoint) {
        self.moment = cluster.moment;
        let keeps_time = plan.timings().next().is_some();
        if keeps_time {
            self.adopt_checkpoints(cluster, own);
        }
    }

    fn adopt_checkpoints(&mut self, cluster: &ClusterView, own: &Checkpoint) {
        let task = self.task;
        for ((sender, peer), latest) in (0u32..).zip(&mut self.peers).zip(cluster.checkpoints) {
            let has_arrived = |theirs: &&Arc<Checkpoint>| own.received.get(&sender) >= theirs.sent.get(&task);
            let arrived = [latest.as_ref(), peer.awaited.as_ref()].into_iter().flatten().find(has_arrived).cloned();
            if let Some(arrived) = arrived {
                peer.adopted = Some(arrived);
                peer.awaited = None;
            }
            // Under load the latest may never have arrived in full, so the awaited one is not replaced until it has.
            if peer.awaited.is_none()
                && let Some(latest) = latest
                && !has_arrived(&latest)
            {
                peer.awaited = Some(latest.clone());
            }
        }
    }

    /// Says whether any partition's idleness has changed.
    pub fn update_idleness(&mut self, plan: &Plan, cluster: &ClusterView, own: &mut Checkpoint) -> bool {
        if self.moment.has_started {
            for position in own.sources.values_mut().flat_map(|source| source.partitions.values_mut()) {
                position.heard_at_ms.get_or_insert(self.moment.now_ms);
            }
        }
        let started_at_ms = *self.started_at_ms.get_or_insert(self.moment.now_ms);
        let mut has_changed = false;
        for node in plan.source_clocks() {
            let owner = plan.nodes[node].owner;
            let source = &plan.sources[owner];
            let topic = Arc::from(source.topic.as_str());
            let Some(progress) = own.sources.get_mut(&plan.relations[owner].id) else { continue };
            for (&index, position) in &mut progress.partitions {
                let Some(end) = cluster.ends.get(&Partition::new(&topic, index)) else { continue };
                let is_read = end.offset <= position.next;
                let is_silent =
                    idle_from_ms(source, position).is_some_and(|from| end.seen_at_ms >= from.max(started_at_ms));
                let is_idle = self.moment.allows_idleness && is_read && (position.is_idle || is_silent);
                if position.is_idle != is_idle {
                    position.is_idle = is_idle;
                    has_changed = true;
                }
            }
        }
        has_changed
    }

    /// The latest checkpoint of another task whose messages to this one have all arrived.
    pub fn adopted(&self, task: u32) -> Option<&Checkpoint> {
        self.peers[task as usize].adopted.as_deref()
    }
}

/// The watermark that a node can move on to, unless it is on the wall clock. `given` is its [`global_watermark`].
pub fn own_target(plan: &Plan, node: NodeId, own: &Checkpoint, given: Option<Watermark>) -> Watermark {
    let reached = own.time(&plan.nodes[node]);
    let found = match plan.nodes[node].timing.as_ref().map(|timing| &timing.clock) {
        Some(Clock::Local(inputs)) => {
            let inputs = Vec::from_iter(inputs.iter().map(|&input| output_watermark(plan, input, own)));
            Some(Watermark::least_active(&inputs).following(given.unwrap_or_default()))
        }
        _ => given,
    };
    found.map_or(reached, |found| found.following(reached))
}

/// Whether a commit would move such a node on to its `target`.
pub fn is_due(plan: &Plan, id: NodeId, own: &Checkpoint, target: Watermark) -> bool {
    let node = &plan.nodes[id];
    let is_lookup = matches!(node.timing, Some(Timing { clock: Clock::Exchanged { table: Some(_), .. }, .. }));
    // A lookup with events that wait for its table does not reach its target.
    let is_awaited = || own.awaited_lookup.is_some_and(|first| first <= plan.lookup_turn(id));
    let may_wait = is_lookup && (!target.has_table || is_awaited());
    // Nor does a scan, until its end.
    let is_scanning = matches!(node.op, Op::Scan(_)) && own.scans.contains(&plan.relations[node.owner].id);
    !may_wait && !is_scanning && target != own.time(node)
}

fn idle_from_ms(source: &Source, position: &Position) -> Option<i64> {
    Some(position.heard_at_ms?.saturating_add(source.idle_after?.as_millis() as i64))
}

fn output_watermark(plan: &Plan, node: NodeId, checkpoint: &Checkpoint) -> Watermark {
    let node = &plan.nodes[node];
    let watermark = checkpoint.time(node);
    let lag = node.timing.as_ref().map_or(0, |timing| timing.lag);
    Watermark { at: watermark.at.map(|at| at.saturating_sub(lag)), ..watermark }
}

fn least_of_all_tasks(plan: &Plan, inputs: &[NodeId], checkpoints: &[&Checkpoint]) -> Watermark {
    let of_task = |checkpoint| inputs.iter().map(move |&input| output_watermark(plan, input, checkpoint));
    Watermark::least(&Vec::from_iter(checkpoints.iter().copied().flat_map(of_task)))
}

/// The watermark that every task's checkpoint gives a node. For one that goes by its own task, it is a lower bound.
pub fn global_watermark(
    plan: &Plan,
    node: NodeId,
    checkpoints: &[&Checkpoint],
    moment: Moment,
    clock_ms: Option<i64>,
) -> Option<Watermark> {
    let aligned = || Watermark { at: aligned_time(plan, node, checkpoints), ..Watermark::default() };
    match &plan.nodes[node].timing.as_ref()?.clock {
        Clock::Wall => None,
        Clock::Local(_) => Some(aligned()),
        Clock::Source => {
            Some(source_watermark(plan, plan.nodes[node].owner, checkpoints, moment, clock_ms).following(aligned()))
        }
        Clock::Exchanged { inputs, table: None } => Some(least_of_all_tasks(plan, inputs, checkpoints)),
        Clock::Exchanged { inputs, table: Some(table) } => {
            let watermark = least_of_all_tasks(plan, inputs, checkpoints);
            let has_table = least_of_all_tasks(plan, &[*table], checkpoints).is_loaded;
            Some(Watermark { is_loaded: watermark.is_loaded && has_table, has_table, ..watermark })
        }
    }
}

/// The latest time of any of [`Plan::clocks_like`], in any task.
fn latest_like(plan: &Plan, node: NodeId, checkpoints: &[&Checkpoint]) -> Option<i64> {
    let of_task =
        |own: &&Checkpoint| plan.clocks_like(node).iter().filter_map(|&like| own.time(&plan.nodes[like]).at).max();
    checkpoints.iter().filter_map(of_task).max()
}

/// Whether any task has the node behind its inputs, or behind a like one.
fn is_behind(plan: &Plan, node: NodeId, checkpoints: &[&Checkpoint]) -> bool {
    let inputs = plan.nodes[node].clock_inputs();
    let expected = least_of_all_tasks(plan, inputs, checkpoints).at.max(latest_like(plan, node, checkpoints));
    checkpoints.iter().any(|own| own.time(&plan.nodes[node]).at < expected)
}

/// Whether a settlement must wait for the node's time to move.
pub fn is_unaligned(plan: &Plan, node: NodeId, checkpoints: &[&Checkpoint]) -> bool {
    !plan.clocks_like(node).is_empty() && is_behind(plan, node, checkpoints)
}

/// The time that a node must come to, now that every task has halted. Idleness can have moved a node further than its
/// copy or successor. Neither may go on from the other until they agree, or the rows in between would come twice or never.
fn aligned_time(plan: &Plan, node: NodeId, checkpoints: &[&Checkpoint]) -> Option<i64> {
    let have_halted = checkpoints.iter().all(|checkpoint| checkpoint.halt > Halt::None);
    let must_move = have_halted && is_unaligned(plan, node, checkpoints);
    // The rows that its inputs still have to give would be late, so those come first.
    let is_source = plan.nodes[node].has_source_clock();
    let mut before = plan.timings().take_while(|&(earlier, _)| earlier < node);
    let may_move = must_move && (is_source || !before.any(|(earlier, _)| is_behind(plan, earlier, checkpoints)));
    may_move.then(|| latest_like(plan, node, checkpoints)).flatten()
}

/// A whole round waits for an [unawaited source](Plan::unawaited_sources), but not for a backfill's copy of it. So
/// the lookup's events wait until the copy has caught up with its original.
fn is_lookup_copy_behind(plan: &Plan, index: RelationId, checkpoints: &[&Checkpoint]) -> bool {
    let Some(original) = plan.original_of_copy(index) else { return false };
    let is_behind = |checkpoint: &&Checkpoint| {
        let mut positions = checkpoint.positions_of(&plan.relations[index].id);
        positions.any(|(partition, own)| Some(own.next) < checkpoint.position(&plan.relations[original].id, partition))
    };
    // A journal's copy takes appends as they come, and so never reads to its original's position.
    !plan.sources[original].append && checkpoints.iter().any(is_behind) && plan.unawaited_sources().contains(&original)
}

fn source_watermark(
    plan: &Plan,
    index: RelationId,
    checkpoints: &[&Checkpoint],
    moment: Moment,
    clock_ms: Option<i64>,
) -> Watermark {
    let source = &plan.sources[index];
    let id = &plan.relations[index].id;
    let positions = checkpoints.iter().flat_map(|checkpoint| checkpoint.positions_of(id)).map(|(_, position)| position);
    let watermarks = positions.clone().map(|position| Watermark {
        at: position.event_time,
        is_idle: position.is_idle,
        is_loaded: position.next >= position.initial_end_offset,
        has_table: false,
        has_ended: moment.has_input_ended,
    });
    let mut watermark = Watermark::least_active(&watermarks.collect::<Vec<_>>());
    watermark.is_loaded &= !is_lookup_copy_behind(plan, index, checkpoints);
    if watermark.is_idle
        && source.advance_when_idle
        && let Some(clock_ms) = clock_ms
        && let Some(idle_from_ms) = positions.filter_map(|position| idle_from_ms(source, position)).max()
    {
        let last_tick_ms = clock_ms - clock_ms.rem_euclid(moment.tick_ms);
        let idle_ms = (last_tick_ms - idle_from_ms).max(0);
        watermark.at = watermark.at.map(|at| at.saturating_add(idle_ms.saturating_mul(1000)));
    }
    watermark
}
