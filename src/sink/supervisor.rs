//! Runs each sink on the instance that has its task, for as long as it has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::connection::Connections;
use super::error::SinkError;
use super::progress::Progress;
use super::session;
use crate::broker::murmur2;
use crate::plan::{RelationId, Sink};
use crate::read::service::ReadService;
use crate::runtime::{Instance, Role};

const TICK: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const REFUSAL_PAUSE: Duration = Duration::from_secs(3);

/// Dropping it closes the connection, and so rolls back what is not committed.
struct Running {
    progress: Arc<Progress>,
    _task: AbortOnDropHandle<()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.progress.instance.monitoring.sinks.lock().remove(&self.progress.view);
    }
}

/// Sinks are spread over the tasks by their views' names.
fn runs_at(instance: &Instance, view: RelationId) -> bool {
    let task = murmur2(instance.plan.relations[view].name.to_lowercase().as_bytes()) % instance.tasks();
    instance.replicas[task as usize].status().role == Role::Active && !instance.lifecycle.is_stopping()
}

/// It never ends. In a new epoch each sink begins again, from what its database has.
pub async fn supervise(reads: Arc<ReadService>, connections: Connections) {
    let connections = Arc::new(connections);
    let mut running: BTreeMap<RelationId, Running> = BTreeMap::new();
    loop {
        tokio::time::sleep(TICK).await;
        let Some(instance) = reads.any_instance() else {
            running.clear();
            continue;
        };
        running.retain(|&view, sink| Arc::ptr_eq(&sink.progress.instance, &instance) && runs_at(&instance, view));
        for (view, sink) in instance.plan.sinks().filter(|&(view, _)| runs_at(&instance, view)) {
            let start = || {
                let progress = Arc::new(Progress::new(instance.clone(), view, sink));
                let task =
                    tokio::spawn(keep_trying(reads.clone(), connections.clone(), sink.clone(), progress.clone()));
                Running { progress, _task: AbortOnDropHandle::new(task) }
            };
            running.entry(view).or_insert_with(start).progress.measure_lag();
        }
    }
}

async fn keep_trying(reads: Arc<ReadService>, connections: Arc<Connections>, sink: Sink, progress: Arc<Progress>) {
    // In a rolling upgrade, the running topology may have a sink that this instance's own file lacks.
    let Some(database) = connections.get(&sink.connection) else {
        return progress
            .note_failure(&SinkError::Refused(format!("this instance has no --connection {}", sink.connection)));
    };
    loop {
        let Err(error) = session::run(&reads, database, &sink, &progress).await;
        progress.note_failure(&error);
        tokio::time::sleep(if matches!(error, SinkError::Refused(_)) { REFUSAL_PAUSE } else { RETRY_PAUSE }).await;
    }
}
