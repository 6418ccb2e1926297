//! What a rebuild would do harm to, though its topics have all their history. That counts only if nobody asked for it.

use std::collections::{BTreeMap, BTreeSet};

use super::data_loss::Losses;
use super::draft::Draft;
use super::manifest::Manifest;
use super::topics::bounds_of;
use crate::broker::Broker;
use crate::plan::{DeployAction, Plan, RelationId};
use crate::task::Failure;

const JOINS_AGAIN: &str = "building it again would join old events with today's rows, in a `PROCTIME()` lookup";

/// The names, in lower case, that the file itself gives no reason to rebuild.
pub struct UnrequestedRebuilds(BTreeSet<String>);

impl UnrequestedRebuilds {
    /// No build of `manifest` may have been marked as stale yet.
    pub fn new(manifest: &Manifest, own: &Plan) -> Self {
        let mut actions = manifest.actions(own);
        actions.retain(|(_, action)| matches!(action, DeployAction::Keep | DeployAction::Refuse(_)));
        Self(actions.into_iter().map(|(name, _)| name.to_lowercase()).collect())
    }

    /// Those that a draft's plan builds again all the same.
    fn rebuilt(&self, plan: &Plan) -> Vec<(RelationId, String)> {
        let built = plan.declared().filter(|(_, relation)| relation.epoch == plan.epoch);
        let named = built.map(|(index, relation)| (index, relation.name.to_lowercase()));
        named.filter(|(_, name)| self.0.contains(name)).collect()
    }

    /// Of the tables that hold what a lookup found at the time.
    pub fn losses_to_lookups(&self, plan: &Plan) -> Losses {
        let mut owners = BTreeSet::from_iter(plan.lookups().map(|lookup| lookup.owner));
        owners.retain(|&owner| plan.relations[owner].epoch == plan.epoch);
        let mut losses = Losses::new();
        for (index, name) in self.rebuilt(plan) {
            if plan.relations[index].table.is_some() && plan.upstream_of(index).any(|input| owners.contains(&input)) {
                losses.insert(name, JOINS_AGAIN.to_owned());
            }
        }
        losses
    }
}

/// The rebuilt streams whose consumers would get their rows twice, and that do not ask for that. Each has its topic.
pub fn repeated_streams(draft: &Draft, broker: &dyn Broker) -> Result<BTreeMap<String, String>, Failure> {
    let mut repeated = BTreeMap::new();
    for (name, _) in draft.actions.iter().filter(|(_, action)| matches!(action, DeployAction::Rebuild(_))) {
        let Some(view) = draft.plan.find(name).map(|index| &draft.plan.relations[index]) else { continue };
        let would_repeat = view.table.is_none() && !view.build.is_muted && !view.build.republishes;
        let Some(output) = view.output.as_ref().filter(|_| would_repeat) else { continue };
        let topic = bounds_of(&output.name, broker)?.unwrap_or_default();
        let is_shared = draft.plan.outputs().filter(|(_, other)| other.name == output.name).count() > 1;
        if is_shared || topic.partitions.iter().any(|bounds| bounds.end > 0) {
            repeated.insert(name.to_lowercase(), output.name.to_string());
        }
    }
    Ok(repeated)
}
