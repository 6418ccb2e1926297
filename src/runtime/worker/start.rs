//! From restored stores to running tasks.

use std::ops::Range;
use std::sync::Arc;

use typed_index_collections::TiSlice;

use super::restore::changelog_bounds;
use crate::broker::{Broker, Partition, is_same_topic};
use crate::plan::{Plan, RelationId};
use crate::runtime::local::lease::TAKEOVER_PAUSE;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::tasks::Tasks;
use crate::runtime::topic_state::{SourceTopics, TopicState};
use crate::runtime::{Clock, Manifest};
use crate::task::{Failure, Restore, SourcePartition, Task, TaskSettings};

pub struct TaskStarter {
    pub plan: Arc<Plan>,
    pub manifest: Arc<Manifest>,
    pub settings: TaskSettings,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
    pub topics: Arc<TopicState>,
}

/// A source's partition that one of the starting tasks reads.
struct InputPartition<'a> {
    source: RelationId,
    topic_id: &'a str,
    partition: Partition,
}

impl TaskStarter {
    /// Makes tasks of restored stores. Also gives the sources' topics as they were found.
    ///
    /// A store becomes current only with its task's first commit. Until then this may be a former owner,
    /// which has replayed some changelogs further than others while the real one was writing them.
    pub fn start(&self, restored: Vec<(u32, Restore)>) -> Result<(Tasks, SourceTopics), Failure> {
        let Self { plan, broker, replicas, clock, settings, .. } = self;
        let topics = self.topics.source_topic_names();
        let infos = self.topics.describe_sources(&topics.raw)?;
        let mut tasks = Tasks::new();
        for (index, restore) in restored {
            let task = Task::new(plan.clone(), index, settings, restore.store, clock.now_ms());
            tasks.insert(index, task.map_err(|failure| replicas[index as usize].record_failure(failure))?);
        }

        let inputs = self.attach_topics(&mut tasks, &topics, &infos)?;

        // One request gets the bounds of the source partitions, and then of each task's repartition partition.
        let mut partitions: Vec<Partition> = inputs.iter().map(|input| input.partition.clone()).collect();
        partitions.extend(tasks.keys().map(|&task| Partition::new(&plan.topics.repartition, task)));
        let mut all_bounds = broker.bounds(&partitions)?.into_iter();
        for (input, bounds) in inputs.iter().zip(&mut all_bounds) {
            let index = input.partition.index;
            let attached =
                SourcePartition { source: input.source, index, bounds, first_offset: self.first_offset(input) };
            if let Some(task) = tasks.get_mut(&replicas.task_of(index)) {
                task.attach(&attached)?;
            }
        }
        for ((&index, task), bounds) in tasks.iter().zip(all_bounds) {
            self.check_repartition_offset(index, task, bounds)?;
            let replayed = replicas[index as usize].update(|status| {
                // Another instance may have committed in between, and may still hold the read lease.
                if status.sequence != task.checkpoint().sequence {
                    status.alone_from = clock.uptime() + TAKEOVER_PAUSE;
                    status.owned_since = task.checkpoint().sequence;
                }
                status.restore_remaining = 0;
                std::mem::take(&mut status.restore_total)
            });
            tracing::info!("task {index} is running, after replaying {replayed} changelog offsets");
        }
        Ok((tasks, infos))
    }

    /// Tells the tasks which topic each source has now, and gives the partitions that they read.
    fn attach_topics<'a>(
        &self,
        tasks: &mut Tasks,
        topics: &TiSlice<RelationId, Arc<str>>,
        infos: &'a SourceTopics,
    ) -> Result<Vec<InputPartition<'a>>, Failure> {
        let mut inputs = Vec::new();
        for (source, topic) in topics.iter_enumerated() {
            let Some(info) = infos.get(topic) else {
                return Err(Failure::Fatal(format!("the source topic {topic} has been deleted")));
            };
            for index in 0..info.partitions {
                let partition = Partition::new(topic, index);
                if tasks.contains_key(&self.replicas.task_of(partition.index)) {
                    inputs.push(InputPartition { source, topic_id: &info.id, partition });
                }
            }
            for task in tasks.values_mut() {
                task.attach_topic(source, &info.id)?;
            }
        }
        Ok(inputs)
    }

    /// Where `start: latest` began in a partition, unless its topic has been created again since.
    fn first_offset(&self, input: &InputPartition) -> Option<i64> {
        let name = self.plan.sources[input.source].name.to_lowercase();
        let (topic_id, offsets) = self.manifest.first_offsets.get(&name)?;
        if !is_same_topic(topic_id, input.topic_id) {
            return None;
        }
        offsets.get(input.partition.index as usize).copied()
    }

    /// Fails if a task's offset in the repartition topic is outside the `bounds` of its partition.
    fn check_repartition_offset(&self, index: u32, task: &Task, bounds: Range<i64>) -> Result<(), Failure> {
        if (bounds.start..=bounds.end).contains(&task.checkpoint().repartition) {
            return Ok(());
        }
        let problem = format!("{} has lost records that task {index} had not yet read", self.plan.topics.repartition);
        // A newer owner purges the topic, so this is also what a former one sees. The first changelog has the checkpoints.
        let checkpoints_end = changelog_bounds(&self.plan, &*self.broker, &[index])?[0][0].end;
        let is_former_owner = checkpoints_end > task.checkpoint_end();
        Err(if is_former_owner { Failure::Retry(problem) } else { Failure::Fatal(problem) })
    }
}
