//! What a running sink reports of itself.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::error::SinkError;
use crate::plan::{RelationId, Sink};
use crate::read::follow::FollowCursor;
use crate::runtime::{Instance, SinkState, SinkStatus};
use crate::task::history_name;

pub struct Progress {
    pub instance: Arc<Instance>,
    pub view: RelationId,
    lag: Mutex<Lag>,
}

/// Positions are in the view's history, one for each task.
#[derive(Default)]
struct Lag {
    /// `None` until the table is known to have a state of the view.
    written: Option<Vec<Option<i64>>>,
    /// Positions that the table was seen to lack, and the uptime then.
    awaited: Option<(Vec<Option<i64>>, Duration)>,
}

impl Lag {
    fn has_written(&self, positions: &[Option<i64>]) -> bool {
        self.written.as_ref().is_some_and(|written| written.iter().zip(positions).all(|(own, wanted)| own >= wanted))
    }
}

impl Progress {
    pub fn new(instance: Arc<Instance>, view: RelationId, sink: &Sink) -> Self {
        instance
            .monitoring
            .sinks
            .lock()
            .insert(view, SinkStatus::connecting(&instance.plan.relations[view].name, sink));
        Self { instance, view, lag: Mutex::default() }
    }

    fn update(&self, change: impl FnOnce(&mut SinkStatus)) {
        self.instance.monitoring.sinks.lock().get_mut(&self.view).map(change);
    }

    /// A failure stays in the status until a transaction has committed, so that an alert on it does not flap.
    pub fn note_loading(&self) {
        self.update(|status| {
            if !status.state.is_failing() {
                status.state = SinkState::Loading;
            }
        });
    }

    pub fn note_commit(&self) {
        self.update(|status| {
            if status.state != SinkState::Following {
                tracing::info!("the sink of `{}` is writing to {}", status.view, status.table);
            }
            status.state = SinkState::Following;
            status.reason = None;
        });
    }

    pub fn note_failure(&self, error: &SinkError) {
        self.update(|status| {
            let reason = error.to_string();
            if status.reason.as_ref() != Some(&reason) {
                tracing::warn!("the sink of `{}` cannot write, and keeps trying: {reason}", status.view);
            }
            status.state =
                if matches!(error, SinkError::Refused(_)) { SinkState::Refused } else { SinkState::Retrying };
            status.reason = Some(reason);
        });
    }

    /// `None` if the table must be loaded.
    pub fn note_written(&self, cursor: Option<&FollowCursor>) {
        self.lag.lock().written = cursor.map(|cursor| cursor.positions().collect());
        self.measure_lag();
    }

    pub fn measure_lag(&self) {
        let name = history_name(&self.instance.plan.relations[self.view]);
        let checkpoints = self.instance.cluster.checkpoints().clone();
        let latest = Vec::from_iter(checkpoints.iter().map(|it| Some(it.as_ref()?.histories.get(&name)?.position)));
        let now = self.instance.clock.uptime();
        let mut lag = self.lag.lock();
        if lag.awaited.as_ref().is_none_or(|(awaited, _)| lag.has_written(awaited)) {
            lag.awaited = (!lag.has_written(&latest)).then_some((latest, now));
        }
        let behind = lag.awaited.as_ref().map_or(Duration::ZERO, |&(_, since)| now.saturating_sub(since));
        self.update(|status| status.lag_ms = Some(behind.as_millis() as u64));
    }
}
