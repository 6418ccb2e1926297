//! One instance on one thread, over the broker in memory: what `test` and `replay` run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::{Actor, Instance, ManualClock, Settings, Step, actor, actor_count, prepare};
use crate::broker::memory::MemoryBroker;
use crate::broker::{Broker, TopicSpec};
use crate::plan::Plan;
use crate::state::{StateDirectory, StateError};
use crate::task::Failure;

pub struct Embedded {
    actors: Vec<Box<dyn Actor>>,
    pub instance: Arc<Instance>,
    pub broker: MemoryBroker,
    _state: TempDir,
}

impl Embedded {
    /// Makes each source topic with `partitions` partitions.
    pub fn start(plan: &Arc<Plan>, partitions: u32) -> Result<Self, Failure> {
        let broker = MemoryBroker::default();
        let outside = plan.sources.iter().filter(|source| plan.publisher(&source.topic).is_none());
        let topics =
            outside.map(|source| TopicSpec { name: source.topic.as_str().into(), partitions, config: BTreeMap::new() });
        broker.create_topics(&topics.collect::<Vec<_>>())?;
        Self::start_on(plan, broker)
    }

    fn start_on(plan: &Arc<Plan>, broker: MemoryBroker) -> Result<Self, Failure> {
        let state = TempDir::with_prefix("viewstream-").map_err(|error| StateError::Disk(error.to_string()))?;
        let settings = Settings {
            threads: 1,
            memory: 256 << 20,
            commit_interval: Duration::ZERO,
            standbys: 0,
            accept_data_loss: false,
            address: String::new(),
        };
        let (manifest, directory) =
            (prepare(plan, &broker)?, StateDirectory::lock(state.path(), &plan.application, "embedded")?);
        let instance = Instance::new(
            plan.clone(),
            settings,
            manifest,
            directory,
            Arc::new(broker.clone()),
            Arc::new(ManualClock::default()),
        )?;
        let actors = (0..actor_count(&instance)).map(|number| actor(instance.clone(), number)).collect();
        let mut embedded = Self { actors, instance, broker, _state: state };
        embedded.settle().map(|()| embedded)
    }

    /// Throws the local state away, and restores it from the changelogs.
    pub fn restart(self) -> Result<Self, Failure> {
        let (plan, broker) = (self.instance.plan.clone(), self.broker.clone());
        drop(self);
        Self::start_on(&plan, broker)
    }

    /// Processes and commits all that there is to read.
    pub fn settle(&mut self) -> Result<(), Failure> {
        loop {
            let busy = self.actors.iter_mut().map(|actor| actor.step()).filter(|step| *step == Step::Busy).count();
            if let Some(reason) = self.instance.failure() {
                return Err(Failure::Fatal(reason.to_owned()));
            }
            // Nothing here fails for a while and then works, and the clock that would time a retry stands still.
            if self.instance.metrics.recoveries.get() > 0 {
                return Err(Failure::Fatal("the engine failed; its log says why".to_owned()));
            }
            if busy == 0 {
                return Ok(());
            }
        }
    }
}
