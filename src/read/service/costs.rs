//! Asks every instance what its tasks' views cost.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::instances::peers_of;
use super::{COSTS_ROUTE, Lane, ReadService};
use crate::plan::RelationId;
use crate::read::inspect::cost::TaskCosts;
use crate::read::{QueryError, find_view};
use crate::runtime::Instance;

/// How long an answer waits for rows to be counted again. It then gives the last counts.
const PATIENCE_FOR_ALL: Duration = Duration::from_millis(300);
const PATIENCE_FOR_ONE: Duration = Duration::from_secs(3);
/// For the way to a peer and back.
const PEER_MARGIN: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
pub struct CostRequest {
    /// `None` for all.
    pub view: Option<String>,
}

impl CostRequest {
    fn patience(&self) -> Duration {
        if self.view.is_some() { PATIENCE_FOR_ONE } else { PATIENCE_FOR_ALL }
    }

    /// Counts the rows again if that is due, and gives the relations that it is for.
    pub async fn refresh(&self, instance: &Arc<Instance>) -> Result<Vec<RelationId>, QueryError> {
        let relations = match &self.view {
            Some(name) => vec![find_view(&instance.plan, name)?.0],
            None => instance.plan.served().map(|(relation, _)| relation).collect(),
        };
        let counted = relations.clone();
        let instance = instance.clone();
        _ = tokio::time::timeout(
            self.patience(),
            Lane::Counting.run(move || instance.monitoring.sizes.refresh(&counted)),
        )
        .await;
        Ok(relations)
    }
}

impl ReadService {
    pub async fn own_costs(&self, request: &CostRequest) -> Result<TaskCosts, QueryError> {
        let instance = &self.instance()?;
        Ok(TaskCosts::of(instance, &request.refresh(instance).await?))
    }

    /// Also gives the instances that did not answer.
    pub(super) async fn all_costs(
        &self,
        instance: &Instance,
        request: &CostRequest,
    ) -> Result<(TaskCosts, Vec<String>), QueryError> {
        let peers = peers_of(instance);
        let timeout = request.patience() + PEER_MARGIN;
        let asked = peers.iter().map(|peer| tokio::time::timeout(timeout, self.peers.ask(peer, COSTS_ROUTE, request)));
        let (own, answers) = tokio::join!(self.own_costs(request), join_all(asked));
        let mut costs = own?;
        let mut unreachable = Vec::new();
        for (peer, answer) in peers.iter().zip(answers) {
            match answer {
                Ok(Ok(theirs)) => costs.add(theirs),
                _ => unreachable.push(peer.instance.clone()),
            }
        }
        Ok((costs, unreachable))
    }
}
