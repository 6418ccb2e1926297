//! Follows a table across instances, and checks each step against the batch answer at the offsets that it stands for.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::cluster::Cluster;
use super::follower::{Follower, follow};
use super::oracle::{Oracle, assert_rows, comparable};
use super::prefixes::{Auditor, reads_a_views_topic};
use crate::plan::{Plan, RelationId};
use crate::read::QueryError;
use crate::read::follow::Steps;

pub struct StepAuditor {
    plan: Arc<Plan>,
    seed: u64,
    dice: Rng,
    client: Option<Client>,
    pub checked_steps: usize,
}

struct Client {
    view: RelationId,
    /// Each with its node.
    parts: Vec<(usize, Follower)>,
    steps: Steps,
    copy: Vec<String>,
}

impl StepAuditor {
    pub fn new(plan: Arc<Plan>, seed: u64) -> Self {
        Self { plan, seed, dice: Rng::with_seed(seed), client: None, checked_steps: 0 }
    }

    /// Call before a node is killed, since a subscription keeps its instance alive.
    pub fn leave(&mut self, node: usize) {
        self.client.take_if(|client| client.parts.iter().any(|(own, _)| *own == node));
    }

    /// Call after [`Auditor::check`].
    pub fn check(&mut self, cluster: &Cluster, auditor: &mut Auditor, oracle: &Oracle) {
        let Some(mut client) = self.client.take().or_else(|| self.subscribe(cluster)) else { return };
        let is_alive =
            |(node, part): &(usize, Follower)| cluster.nodes.contains_key(node) && part.subscription.confirm().is_ok();
        // A client that lags gets several rounds at once.
        let lags = self.dice.u8(..20) > 0;
        if client.parts.iter().all(is_alive) && (lags || self.receive(&mut client, auditor, oracle).is_ok()) {
            self.client = Some(client);
        }
    }

    /// Each task is followed at any instance that will have it, a former owner too.
    fn subscribe(&mut self, cluster: &Cluster) -> Option<Client> {
        let plan = &self.plan;
        // Expiry retracts nothing.
        let tables = plan.declared().filter(|(_, it)| it.table.as_ref().is_some_and(|it| it.expiry(plan).is_none()));
        let tables = tables.filter(|(view, _)| !plan.is_source(*view) && !reads_a_views_topic(plan, *view));
        let (view, relation) = self.dice.choice(Vec::from_iter(tables))?;
        let request = follow(&relation.name);
        let mut nodes = Vec::from_iter(&cluster.nodes);
        let mut shares = BTreeMap::<usize, Vec<u32>>::new();
        for task in 0..nodes.first()?.1.instance.tasks() {
            self.dice.shuffle(&mut nodes);
            let (&holder, _) =
                *nodes.iter().find(|(_, node)| Follower::new(&node.instance, &request, [task]).is_ok())?;
            shares.entry(holder).or_default().push(task);
        }
        let begin = |(node, tasks)| Some((node, Follower::new(&cluster.nodes[&node].instance, &request, tasks).ok()?));
        let parts = shares.into_iter().map(begin).collect::<Option<Vec<_>>>()?;
        Some(Client { view, steps: Steps::new(parts.len()), parts, copy: Vec::new() })
    }

    fn receive(&mut self, client: &mut Client, auditor: &mut Auditor, oracle: &Oracle) -> Result<(), QueryError> {
        let relation = &self.plan.relations[client.view];
        loop {
            let mut ready = client.steps.awaited();
            ready.retain(|&index| client.parts[index].1.subscription.has_work());
            let Some(index) = self.dice.choice(ready) else { return Ok(()) };
            let part = &mut client.parts[index].1;
            let mut ends_step = false;
            for message in part.subscription.advance()? {
                part.events_of(&message).iter().for_each(|event| event.apply(relation, &mut client.copy));
                ends_step = client.steps.note(index, &message);
            }
            let sequences = BTreeMap::from_iter(client.parts.iter().flat_map(|(_, it)| it.subscription.sequences()));
            if ends_step && let Some(expected) = auditor.answer_at(oracle, &sequences, client.view) {
                let what = format!("seed {}: a follower of {} at {sequences:?}", self.seed, relation.name);
                assert_rows(&comparable(client.copy.clone()), &expected, &what);
                self.checked_steps += 1;
            }
        }
    }
}
