//! `fresh` and `after`: waiting until a view reflects some input.
//!
//! First the sources' checkpoints must pass the input. Then the round that has it must end, and for some reads its
//! rows must be published. The checkpoints seen at the round's end are the least that a read may see.

use std::sync::Arc;

use super::{AsOf, QueryError};
use crate::plan::RelationId;
use crate::runtime::Instance;
use crate::task::{Checkpoint, PropagationWait, Stage, ended_round};

#[derive(Clone, Default)]
pub struct Goal {
    /// All that the sources hold now.
    pub fresh: bool,
    /// Topic, partition and offset.
    pub after: Vec<(String, i32, i64)>,
}

/// The position that a source's checkpoint must reach in one partition.
struct Target {
    source: RelationId,
    partition: i32,
    position: i64,
}

pub struct Wait {
    /// The sources to wait for, step by step, with the next step at the end. A source that reads a view's topic
    /// is waited for after that view's own sources.
    steps: Vec<Vec<RelationId>>,
    goal: Goal,
    hops: usize,
    /// Whether any of the relations that it waits for is lagging.
    counts_lagging: bool,
    targets: Option<Vec<Target>>,
    relation: Option<RelationId>,
    /// The latest epoch among the relations that it waits for.
    epoch: u32,
    phase: Phase,
}

enum Phase {
    Input(PropagationWait),
    Round(u64),
    /// Of each task's commits up to these.
    Publishing(Vec<u64>),
}

/// What every task must be at for a read of the relation to be no older than `as_of`. `None` until the instance has
/// heard of those commits, and of the round that has their appends.
pub fn least_state(as_of: &AsOf, instance: &Instance, relation: RelationId) -> Result<Option<AsOf>, QueryError> {
    let (epoch, _) = as_of.round;
    if epoch > instance.plan.epoch && instance.plan.settlement().is_some() {
        return Ok(None);
    }
    if as_of.commits.keys().any(|&task| task >= instance.tasks()) {
        return Err(QueryError::Invalid("`at_least` is not from an answer of this application".to_owned()));
    }
    let awaits_release = as_of.has_deferred && !instance.plan.is_local(relation);
    let is_lagging = instance.plan.is_lagging(relation);
    let mut least = as_of.clone();
    // Every state of a later epoch is newer, though after a move its commits count on from an earlier one.
    if epoch < instance.plan.epoch && !awaits_release {
        least.commits.clear();
    }
    for (task, known) in (0u32..).zip(instance.cluster.checkpoints().iter()) {
        if let Some(&seen) = least.commits.get(&task) {
            let has_reached = |known: &&Arc<Checkpoint>| {
                seen <= if awaits_release { known.last_drained(is_lagging) } else { known.sequence }
            };
            let Some(known) = known.as_ref().filter(has_reached) else { return Ok(None) };
            if awaits_release {
                least.round = least.round.max((known.epoch, known.round));
            }
        }
        // A task that was not read can have had a part in the same commit.
        if let Some(shown) = known.as_ref().filter(|known| known.stage == Stage::Ended) {
            least.commits.insert(task, shown.sequence);
        }
    }
    Ok(Some(least))
}

impl Wait {
    /// For one relation, or for all.
    pub fn new(instance: &Instance, relation: Option<RelationId>, goal: Goal) -> Result<Self, QueryError> {
        let plan = &instance.plan;
        for (topic, ..) in &goal.after {
            let mut sources = plan.declared_sources().iter().chain(plan.served_sources().map(|(_, source)| source));
            if !sources.any(|source| source.topic == *topic) {
                return Err(QueryError::Invalid(format!("`after` names the topic {topic}, which no source reads")));
            }
        }
        let mut relations: Vec<RelationId> = match relation {
            Some(one) => vec![one],
            None => plan.declared().map(|(index, _)| index).collect(),
        };
        let mut steps = Vec::new();
        let mut hops = 0;
        let mut epoch = 0;
        let mut counts_lagging = false;
        while !relations.is_empty() {
            epoch = relations.iter().map(|&relation| plan.relations[relation].epoch).fold(epoch, u32::max);
            counts_lagging |= relations.iter().any(|&relation| plan.is_lagging(relation));
            // The deletes that prune a topic take one hop.
            let least = hops.max(usize::from(relation.is_none() && plan.epoch > 0));
            hops = relations.iter().map(|&relation| plan.exchanges_to(relation)).fold(least, usize::max);
            let mut sources: Vec<RelationId> =
                relations.iter().flat_map(|&relation| plan.sources_of(relation)).collect();
            sources.sort_unstable();
            sources.dedup();
            relations = sources.iter().filter_map(|&source| plan.publisher(&plan.sources[source].topic)).collect();
            steps.push(sources);
        }
        // A round's end covers every hop. One is still needed for the tasks of a worker, which commit together.
        if instance.has_rounds() {
            hops = 1;
        }
        let phase = Phase::Input(PropagationWait::new(0, counts_lagging));
        Ok(Self { steps, goal, hops, counts_lagging, targets: None, relation, epoch, phase })
    }

    /// Whether `poll` has to ask the broker, and so can block.
    pub fn will_block(&self) -> bool {
        self.targets.is_none() && !self.steps.is_empty()
    }

    /// Gives each task's least checkpoint sequence once the goal is met. Poll again when checkpoints change.
    pub fn poll(&mut self, instance: &Instance) -> Result<Option<Vec<u64>>, QueryError> {
        if self.will_block() {
            self.targets = Some(self.targets_of_next_step(instance)?);
            self.phase = Phase::Input(PropagationWait::new(self.hops, self.counts_lagging));
            self.steps.pop();
        }
        let known = instance.cluster.checkpoints().clone();
        let Some(checkpoints) = known.iter().cloned().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let plan = &instance.plan;
        let is_read = |target: &Target| {
            let checkpoint = &checkpoints[instance.task_of(target.partition) as usize];
            checkpoint.position(&plan.relations[target.source].id, target.partition) >= Some(target.position)
        };
        // The instance's successor ends such a wait.
        let has_next_step = self.relation.is_none() && instance.has_rounds() && plan.settlement().is_some();
        let is_backfilled = |checkpoint: &Arc<Checkpoint>| match self.relation {
            Some(_) => checkpoint.backfilled_epoch >= self.epoch,
            None => checkpoint.backfilled_epoch >= plan.epoch && checkpoint.scans.is_empty() && !has_next_step,
        };
        if let Phase::Input(propagation) = &mut self.phase
            && self.targets.iter().flatten().all(is_read)
            && checkpoints.iter().all(is_backfilled)
            && propagation.poll(plan, &checkpoints)
        {
            self.phase = Phase::Round(checkpoints.iter().map(|checkpoint| checkpoint.round).max().unwrap_or(0));
        }
        if let Phase::Round(round) = self.phase
            && ended_round(plan, &known, instance.clock.moment()) >= round
        {
            self.phase = Phase::Publishing(checkpoints.iter().map(|checkpoint| checkpoint.sequence).collect());
        }
        let Phase::Publishing(sequences) = &self.phase else { return Ok(None) };
        let needs_topics = self.relation.is_none() || !self.steps.is_empty();
        let is_unpublished = |(checkpoint, &sequence): (&Arc<Checkpoint>, &u64)| {
            checkpoint.unpublished_since.is_some_and(|since| since <= sequence)
        };
        if needs_topics && checkpoints.iter().zip(sequences).any(is_unpublished) {
            return Ok(None);
        }
        self.targets = None;
        Ok(self.steps.is_empty().then(|| sequences.clone()))
    }

    fn targets_of_next_step(&self, instance: &Instance) -> Result<Vec<Target>, QueryError> {
        let sources = &instance.plan.sources;
        let mut targets = Vec::new();
        let step = self.steps.last().map_or(&[][..], Vec::as_slice);
        let reads_a_view = |source: RelationId| instance.plan.publisher(&sources[source].topic).is_some();
        let to_the_end: Vec<RelationId> =
            step.iter().copied().filter(|&source| self.goal.fresh || reads_a_view(source)).collect();
        if !to_the_end.is_empty() {
            let topics: Vec<Arc<str>> =
                to_the_end.iter().map(|&source| sources[source].topic.as_str().into()).collect();
            for (partition, end) in instance.topics.refresh_source_ends(&topics)? {
                let readers = to_the_end.iter().filter(|&&source| sources[source].topic == *partition.topic);
                targets.extend(readers.map(|&source| Target { source, partition: partition.index, position: end }));
            }
        }
        for (topic, partition, offset) in &self.goal.after {
            let readers = step.iter().filter(|&&source| sources[source].topic == *topic);
            let position = offset.saturating_add(1);
            targets.extend(readers.map(|&source| Target { source, partition: *partition, position }));
        }
        Ok(targets)
    }
}
