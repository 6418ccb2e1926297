//! One instance on one thread, over the broker in memory: what `test` and `replay` run.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{
    Accepted, Activity, Actor, Agreement, Cause, Clock, DeployRequest, Instance, Settings, actor, actor_count, prepare,
};
use crate::broker::memory::MemoryBroker;
use crate::broker::{Broker, TopicSpec};
use crate::plan::Plan;
use crate::state::{StateDirectory, StateError};
use crate::task::{Failure, Moment};

/// A wall clock that moves only when it is set. Its uptime counts a second for each time the engine settles.
struct ScriptedClock {
    moment: Mutex<Moment>,
    uptime: Mutex<Duration>,
}

impl Clock for ScriptedClock {
    fn now_ms(&self) -> i64 {
        self.moment().now_ms
    }

    fn uptime(&self) -> Duration {
        *self.uptime.lock()
    }

    fn moment(&self) -> Moment {
        *self.moment.lock()
    }
}

pub struct Embedded {
    actors: Vec<Box<dyn Actor>>,
    pub instance: Arc<Instance>,
    pub broker: MemoryBroker,
    clock: Arc<ScriptedClock>,
    _state: TempDir,
}

impl Embedded {
    /// Makes each source topic with `partitions` partitions.
    pub fn start(plan: &Arc<Plan>, partitions: u32, moment: Moment) -> Result<Self, Failure> {
        let broker = MemoryBroker::default();
        let outside = plan.sources.iter().filter(|source| plan.publisher(&source.topic).is_none());
        let topics = outside.map(|source| TopicSpec::new(source.topic.as_str(), partitions));
        broker.create_topics(&topics.collect::<Vec<_>>())?;
        Self::start_on(plan, broker, moment)
    }

    fn start_on(plan: &Arc<Plan>, broker: MemoryBroker, moment: Moment) -> Result<Self, Failure> {
        let clock = Arc::new(ScriptedClock {
            moment: Mutex::new(Moment { tick_ms: 1, ..moment }),
            uptime: Mutex::new(Duration::ZERO),
        });
        let state = TempDir::with_prefix("viewstream-").map_err(|error| StateError::Disk(error.to_string()))?;
        let settings = Settings {
            threads: 1,
            memory: 256 << 20,
            commit_interval: Duration::ZERO,
            step_bytes: None,
            standbys: 0,
            accept_data_loss: false,
            address: String::new(),
            schemas: Arc::default(),
        };
        let directory = StateDirectory::lock(state.path(), &plan.application, "embedded")?;
        let request = DeployRequest {
            instance: &directory.instance,
            agreement: Agreement::Unknown,
            accepted: Accepted::default(),
        };
        let deployment = prepare(plan, &broker, request, &|_| Ok(()))?;
        let instance = Instance::new(deployment, settings, directory, Arc::new(broker.clone()), clock.clone())?;
        let actors = (0..actor_count(&instance)).map(|number| actor(instance.clone(), number)).collect();
        let mut embedded = Self { actors, instance, broker, clock, _state: state };
        embedded.settle()?;
        Ok(embedded)
    }

    /// Throws the local state away, and restores it from the changelogs.
    pub fn restart(self) -> Result<Self, Failure> {
        let plan = self.instance.plan.clone();
        let broker = self.broker.clone();
        let moment = self.clock.moment();
        drop(self);
        Self::start_on(&plan, broker, moment)
    }

    pub fn set_clock(&self, change: impl FnOnce(&mut Moment)) {
        change(&mut self.clock.moment.lock());
    }

    /// Processes and commits all that there is to read, and all that the time makes due.
    pub fn settle(&mut self) -> Result<(), Failure> {
        *self.clock.uptime.lock() += Duration::from_secs(1);
        loop {
            self.instance.topics.refresh_all_source_ends()?;
            self.step_until_idle()?;
            let checkpoints = self.instance.cluster.checkpoints().clone();
            let positions = checkpoints.iter().flatten().flat_map(|checkpoint| checkpoint.positions());
            let greatest_ms = positions.filter_map(|position| position.event_time).max().map(|at| at.div_euclid(1000));
            let Some(greatest_ms) = greatest_ms else { return Ok(()) };
            let is_clock_behind = self.clock.moment().follows_events && greatest_ms > self.clock.now_ms();
            if !is_clock_behind {
                return Ok(());
            }
            self.set_clock(|moment| moment.now_ms = greatest_ms);
        }
    }

    fn step_until_idle(&mut self) -> Result<(), Failure> {
        loop {
            let mut is_busy = false;
            for actor in &mut self.actors {
                if actor.step() == Activity::Busy {
                    is_busy = true;
                }
            }
            if let Some(failure) = self.instance.lifecycle.failure() {
                return Err(failure.clone());
            }
            if let Some(reason) = self.instance.monitoring.health.stalls(self.clock.uptime()).remove(&Cause::Disk) {
                return Err(Failure::Fatal(reason));
            }
            // Nothing here fails for a while and then works, and the clock that would time a retry is standing.
            if self.instance.monitoring.metrics.recoveries.get() > 0 {
                return Err(Failure::Fatal("the engine failed; its log says why".to_owned()));
            }
            if !is_busy {
                return Ok(());
            }
        }
    }
}
