//! `fresh` and `after`: waiting until a view reflects some input.
//!
//! A commit holds all that follows from its input, up to the messages to other tasks. So first the
//! sources' checkpoints must pass the input. Then, once for each hop, every message sent by then
//! must have been received, the time must have crossed too, and the work that both cause must be
//! done. The checkpoints seen at the end are the least that a read may see.

use std::sync::Arc;

use super::QueryError;
use crate::plan::Plan;
use crate::runtime::Instance;
use crate::task::{Checkpoint, gathered};

#[derive(Clone, Default)]
pub struct Goal {
    /// All that the sources hold now.
    pub fresh: bool,
    /// Topic, partition and offset.
    pub after: Vec<(String, i32, i64)>,
}

/// A source, a partition, and the position to reach.
type Target = (usize, i32, i64);

pub struct Wait {
    /// Last first. A source that a view of this topology publishes to is read only after that view's own.
    rounds: Vec<Vec<usize>>,
    goal: Goal,
    hops: usize,
    targets: Option<Vec<Target>>,
    hops_left: usize,
    senders: Vec<Arc<Checkpoint>>,
    /// Whether the senders had work left over, so that they are not yet a hop.
    is_draining: bool,
}

impl Wait {
    /// For one relation, or for all.
    pub fn new(instance: &Instance, relation: Option<usize>, goal: Goal) -> Result<Self, QueryError> {
        let plan = &instance.plan;
        if let Some((topic, ..)) =
            goal.after.iter().find(|(topic, ..)| plan.sources.iter().all(|source| source.topic != *topic))
        {
            return Err(QueryError::Invalid(format!("`after` names the topic {topic}, which no source reads")));
        }
        let (mut relations, mut rounds, mut hops) =
            (relation.map_or_else(|| (0..plan.relations.len()).collect(), |one| vec![one]), Vec::new(), 0);
        while !relations.is_empty() {
            hops = relations.iter().map(|&relation| plan.hops_to(relation)).fold(hops, usize::max);
            let mut sources: Vec<usize> = relations.iter().flat_map(|&relation| plan.sources_of(relation)).collect();
            sources.sort_unstable();
            sources.dedup();
            relations = sources.iter().filter_map(|&source| plan.publisher(&plan.sources[source].topic)).collect();
            rounds.push(sources);
        }
        Ok(Self { rounds, goal, hops, targets: None, hops_left: 0, senders: Vec::new(), is_draining: false })
    }

    /// Whether `poll` has to ask the broker, and so can block.
    pub fn will_block(&self) -> bool {
        self.targets.is_none() && !self.rounds.is_empty()
    }

    /// Gives each task's least checkpoint sequence once the goal is met. Poll again when checkpoints change.
    pub fn poll(&mut self, instance: &Instance) -> Result<Option<Vec<u64>>, QueryError> {
        if self.will_block() {
            (self.targets, self.hops_left) = (Some(self.aim(instance)?), self.hops);
            self.rounds.pop();
        }
        let Some(checkpoints) = instance.checkpoints.borrow().iter().cloned().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let is_read = |&(source, partition, target): &Target| {
            checkpoints[instance.task_of(partition) as usize].position(&instance.plan.sources[source].name, partition)
                >= Some(target)
        };
        let is_received = |(sender, sent): (u32, &Arc<Checkpoint>)| {
            sent.sent.iter().all(|(&receiver, count)| {
                checkpoints.get(receiver as usize).and_then(|at| at.received.get(&sender)) >= Some(count)
            })
        };
        let is_drained = |(now, then): (&Arc<Checkpoint>, &Arc<Checkpoint>)| now.drained >= then.sequence;
        while self.targets.iter().flatten().all(is_read)
            && (0..).zip(&self.senders).all(is_received)
            && checkpoints.iter().zip(&self.senders).all(is_drained)
            && has_time_crossed(&instance.plan, &self.senders, &checkpoints)
        {
            self.is_draining = !self.is_draining && !checkpoints.iter().zip(&checkpoints).all(is_drained);
            if !self.is_draining && self.hops_left == 0 {
                self.targets = None;
                return Ok(self
                    .rounds
                    .is_empty()
                    .then(|| checkpoints.iter().map(|checkpoint| checkpoint.sequence).collect()));
            }
            self.hops_left -= usize::from(!self.is_draining);
            self.senders.clone_from(&checkpoints);
        }
        Ok(None)
    }

    fn aim(&self, instance: &Instance) -> Result<Vec<Target>, QueryError> {
        let (sources, mut targets) = (&instance.plan.sources, Vec::new());
        let round = self.rounds.last().map_or(&[][..], Vec::as_slice);
        let is_relayed = |source: usize| instance.plan.publisher(&sources[source].topic).is_some();
        let to_the_end: Vec<usize> =
            round.iter().copied().filter(|&source| self.goal.fresh || is_relayed(source)).collect();
        if !to_the_end.is_empty() {
            for (partition, end) in instance
                .refresh_source_ends(to_the_end.iter().map(|&source| sources[source].topic.as_str().into()).collect())?
            {
                let readers = to_the_end.iter().filter(|&&source| sources[source].topic == *partition.topic);
                targets.extend(readers.map(|&source| (source, partition.index, end)));
            }
        }
        for (topic, partition, offset) in &self.goal.after {
            let readers = round.iter().filter(|&&source| sources[source].topic == *topic);
            targets.extend(readers.map(|&source| (source, *partition, offset.saturating_add(1))));
        }
        Ok(targets)
    }
}

/// Whether every node has the time that `senders` gave it. A partition that has since stopped being idle
/// can lower that.
fn has_time_crossed(plan: &Plan, senders: &[Arc<Checkpoint>], now: &[Arc<Checkpoint>]) -> bool {
    let [senders, now] = [senders, now].map(|checkpoints| checkpoints.iter().map(Arc::as_ref).collect::<Vec<_>>());
    plan.timings().all(|(node, _)| {
        let [then, since] =
            [&senders, &now].map(|checkpoints| gathered(plan, node, checkpoints, None).and_then(|time| time.at));
        now.iter().all(|checkpoint| checkpoint.time(&plan.nodes[node]).at >= then.min(since))
    })
}
