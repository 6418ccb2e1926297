//! What clients see of a round that is under way, while instances die or stand still.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::sync::oneshot::{Receiver, error::TryRecvError};

use super::cluster::Cluster;
use super::instances::{home, listing, row, running_tasks, shown_round, start_all, values_on};
use super::ledger::{ACCOUNTS, BALANCES, TRANSFERS, send_transfer, sum_of};
use super::seeds;
use super::shop::{ORDERS, TOTALS, order, topology};
use crate::read::AppendRequest;
use crate::runtime::Cadence;
use crate::runtime::{Clock, Role};
use crate::task::{Outcome, Outstanding};

const JOURNAL: &str =
    "transfers: {kind: journal, append: true, key: payer, columns: {payer: text, payee: text, amount: int}}";
const TOTAL: &str = "total: {sql: 'SELECT coalesce(sum(balance), 0) AS total FROM balances', topic: total}";
const ALARM: &str = "alarm: {sql: 'SELECT total FROM total WHERE total <> 0', topic: alarm}";
const LOCAL_SNAPSHOT: &str = "snapshot: SELECT payer, max(_version) AS version FROM transfers GROUP BY payer";
/// It has the same rows, but a top-N is not local.
const RANKED_SNAPSHOT: &str = "snapshot: SELECT payer, _version AS version FROM transfers \
    QUALIFY row_number() OVER (PARTITION BY payer ORDER BY _version DESC) = 1";

/// Too short for the group to expel the instance.
const FREEZE_MS: i64 = 5000;
const WRITER_PATIENCE_MS: i64 = 8000;

/// Appends one transfer, however many tries that takes, and then reads it in the snapshot.
struct Writer {
    request: AppendRequest,
    version: i64,
    answer: Option<Receiver<Outcome>>,
    sent_at_ms: i64,
    is_acknowledged: bool,
}

impl Writer {
    /// The transfer is to be the payer's event of this version.
    fn new(payer: &str, version: i64, payee: &str, amount: i64) -> Self {
        let event = json!({"id": version.to_string(), "value": {"payee": payee, "amount": amount}});
        let body = json!({"expected_version": version - 1, "events": [event]}).to_string();
        let request = AppendRequest { journal: "transfers".to_owned(), key: vec![payer.to_owned()], body };
        Self { request, version, answer: None, sent_at_ms: 0, is_acknowledged: false }
    }

    /// Says whether it is done.
    fn poll(&mut self, cluster: &Cluster) -> bool {
        if !self.is_acknowledged {
            self.append(cluster);
        }
        if self.is_acknowledged
            && let Some(snapshot) = row(cluster, "snapshot", &self.request.key[0])
        {
            assert_eq!(snapshot["version"], self.version, "the snapshot lacks an acknowledged append");
            return true;
        }
        false
    }

    fn append(&mut self, cluster: &Cluster) {
        let now_ms = cluster.clock.now_ms();
        match self.answer.as_mut().map(Receiver::try_recv) {
            Some(Ok(Outcome::Stored { version, .. })) => {
                assert_eq!(version, self.version);
                self.is_acknowledged = true;
            }
            Some(Err(TryRecvError::Empty)) if now_ms < self.sent_at_ms + WRITER_PATIENCE_MS => {}
            None | Some(Ok(Outcome::NotReady) | Err(_)) => {
                let mut instances = cluster.nodes.values().map(|node| &node.instance);
                self.answer = instances.find_map(|it| crate::runtime::submit(it, self.request.check(it).unwrap()).ok());
                self.sent_at_ms = now_ms;
            }
            Some(Ok(refusal)) => panic!("{refusal:?}"),
        }
    }

    fn finish(mut self, cluster: &mut Cluster) {
        cluster.run_until(|cluster| self.poll(cluster).then_some(())).unwrap();
    }
}

/// Lists the ledger's views every few steps from now on. Counts the listings of balances that have rows.
fn audit_reads(cluster: &mut Cluster, seed: u64) -> Rc<Cell<usize>> {
    let count = Rc::new(Cell::new(0));
    let counted = count.clone();
    let mut dice = Rng::with_seed(seed);
    cluster.after_step = Some(Box::new(move |cluster| {
        let Some(&view) = ["balances", "total", "alarm"].get(dice.usize(..6)) else { return };
        let Some(found) = listing(cluster, view, dice.bool()) else { return };
        let holds = match view {
            "balances" => sum_of(&found.rows) == 0,
            "total" => found.rows.iter().all(|row| row["total"] == 0),
            _ => found.rows.is_empty(),
        };
        assert!(holds, "seed {seed}: {view} has {:?}", found.rows);
        counted.set(counted.get() + usize::from(view == "balances" && !found.rows.is_empty()));
    }));
    count
}

fn start_absent(cluster: &mut Cluster) {
    for node in 0..3 {
        if cluster.nodes.get(&node).is_none_or(|it| it.instance.lifecycle.is_stopping()) {
            cluster.start(node).unwrap();
        }
    }
}

fn append_under_faults(snapshot: &str, can_defer: bool, seed: u64) {
    let plan = topology(&[JOURNAL], &[BALANCES, TOTAL, ALARM, snapshot]);
    assert_eq!(plan.can_defer_appends(), can_defer);
    let mut cluster = Cluster::new(plan, &[("transfers", 3)], seed);
    cluster.settings.standbys = (seed % 2) as usize;
    start_all(&mut cluster, 3);
    let listings = audit_reads(&mut cluster, seed);
    let mut dice = Rng::with_seed(!seed);
    let mut balances = BTreeMap::<&str, i64>::new();
    for version in 1..=6 {
        start_absent(&mut cluster);
        let mut writers = Vec::new();
        for &payer in &ACCOUNTS[..6] {
            let payee = ACCOUNTS[dice.usize(..ACCOUNTS.len())];
            let amount = dice.i64(1..1000);
            *balances.entry(payer).or_default() -= amount;
            *balances.entry(payee).or_default() += amount;
            writers.push(Writer::new(payer, version, payee, amount));
        }
        let mut poll_writers = |cluster: &Cluster| {
            writers.retain_mut(|writer| !writer.poll(cluster));
            writers.len()
        };
        // The fault comes when some appends have been answered, so their round is likely to be under way.
        let unanswered = dice.usize(1..6);
        cluster.run_until(|cluster| (poll_writers(cluster) <= unanswered).then_some(())).unwrap();
        let node = dice.usize(..3);
        match version % 3 {
            0 => _ = cluster.start(node).unwrap(),
            1 => _ = cluster.nodes.remove(&node),
            _ => cluster.nodes[&node].instance.stop(),
        }
        cluster.run_until(|cluster| (poll_writers(cluster) == 0).then_some(())).unwrap();
    }
    start_absent(&mut cluster);
    let expected = balances.iter().map(|(account, sum)| json!({"account": account, "balance": sum}).to_string());
    assert_eq!(cluster.fresh(0, &["balances"]).unwrap().concat(), Vec::from_iter(expected), "seed {seed}");
    assert_eq!(values_on(&cluster, "total").concat(), [json!({"total": 0})], "seed {seed}");
    assert_eq!(values_on(&cluster, "alarm").concat(), Vec::<Value>::new(), "seed {seed}");
    assert!(listings.get() > 0, "seed {seed} checks no read");
}

#[test]
fn a_ledger_holds_while_appends_are_deferred() {
    seeds(2).for_each(|seed| append_under_faults(LOCAL_SNAPSHOT, true, seed));
}

#[test]
fn a_ledger_holds_while_appends_wait_for_their_rounds() {
    seeds(2).for_each(|seed| append_under_faults(RANKED_SNAPSHOT, false, seed));
}

/// An account whose rows in these views are all at this task.
fn account_at(cluster: &Cluster, views: &[&str], task: u32) -> &'static str {
    ACCOUNTS.into_iter().find(|&account| views.iter().all(|view| home(cluster, view, &[account]) == task)).unwrap()
}

/// Gives the time at which the second instance goes on.
fn freeze_second(cluster: &mut Cluster) -> i64 {
    let until_ms = cluster.clock.now_ms() + FREEZE_MS;
    cluster.nodes.get_mut(&1).unwrap().frozen_until_ms = until_ms;
    until_ms
}

#[test]
fn appends_and_point_reads_go_on_while_a_round_waits_for_a_frozen_instance() {
    let mut cluster = Cluster::new(topology(&[JOURNAL], &[BALANCES, LOCAL_SNAPSHOT]), &[("transfers", 2)], 1);
    start_all(&mut cluster, 2);
    let [live_task, frozen_task] = [0, 1].map(|node| running_tasks(&cluster.nodes[&node])[0]);
    let payer = account_at(&cluster, &["snapshot", "balances"], live_task);
    let payee = account_at(&cluster, &["balances"], frozen_task);
    Writer::new(payer, 1, payee, 10).finish(&mut cluster);
    cluster.fresh(0, &["balances"]).unwrap();
    let shown = shown_round(&cluster);

    let thaw_ms = freeze_second(&mut cluster);
    let instance = cluster.nodes[&0].instance.clone();
    let awaited = [(frozen_task, Outstanding::Input)];
    Writer::new(payer, 2, payee, 10).finish(&mut cluster);
    let earlier = cluster
        .run_until(|_| Some(instance.cluster.round_status()).filter(|status| status.waits_for == awaited))
        .unwrap();
    (3..5).for_each(|version| Writer::new(payer, version, payee, 10).finish(&mut cluster));
    assert_eq!(cluster.run_until(|cluster| row(cluster, "balances", payer)).unwrap()["balance"], -10);
    let later = instance.cluster.round_status();
    assert!(cluster.clock.now_ms() < thaw_ms, "the clients have waited for the frozen instance");
    assert_eq!(later.shown, shown);
    assert_eq!(later.waits_for, awaited);
    assert!(later.age > earlier.age);

    cluster.fresh(0, &["balances"]).unwrap();
    assert_eq!(cluster.run_until(|cluster| row(cluster, "balances", payee)).unwrap()["balance"], 40);
    let status = instance.cluster.round_status();
    assert!(status.shown > shown && status.waits_for.is_empty() && status.age.is_zero());
}

#[test]
fn rows_that_stay_in_their_task_are_shown_while_another_instance_is_frozen() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[TOTALS]), &[("orders", 2)], 1);
    start_all(&mut cluster, 2);
    cluster.fresh(0, &["totals"]).unwrap();
    let task = running_tasks(&cluster.nodes[&0])[0];
    let shop = account_at(&cluster, &["totals"], task);
    let shown = shown_round(&cluster);

    let thaw_ms = freeze_second(&mut cluster);
    for total in 1..=3 {
        order(&cluster, task as usize, shop, 1);
        let expected = json!({"shop": shop, "total": total});
        cluster.run_until(|cluster| row(cluster, "totals", shop).filter(|found| *found == expected)).unwrap();
        assert_eq!(values_on(&cluster, "totals").concat().last(), Some(&expected), "one commit shows and publishes it");
    }
    assert!(cluster.clock.now_ms() < thaw_ms, "the rows have waited for the frozen instance");
    assert_eq!(shown_round(&cluster), shown);
}

fn have_standbys_pinned(cluster: &Cluster, round: u64) -> bool {
    let replicas = cluster.nodes.values().flat_map(|node| node.instance.replicas.iter());
    let standbys = replicas.filter(|replica| replica.status().role == Role::Standby);
    let rounds =
        standbys.map(|replica| replica.pins.lock().readable(Cadence::Round).next().map(|pin| pin.checkpoint.round));
    Vec::from_iter(rounds) == [Some(round); 3]
}

#[test]
fn standbys_answer_for_a_dead_owner_at_the_round_of_the_other_tasks() {
    for seed in seeds(3) {
        let mut dice = Rng::with_seed(!seed);
        let mut cluster = Cluster::new(topology(&[TRANSFERS], &[BALANCES]), &[("transfers", 3)], seed);
        cluster.settings.standbys = 1;
        start_all(&mut cluster, 3);
        (0..30).for_each(|number| send_transfer(&cluster, number % 3, &mut dice));
        cluster.catch_up(0).unwrap();
        let shown = shown_round(&cluster);
        cluster.run_until(|cluster| have_standbys_pinned(cluster, shown).then_some(())).unwrap();
        let before = cluster.run_until(|cluster| listing(cluster, "balances", false)).unwrap().rows;

        (0..30).for_each(|number| send_transfer(&cluster, number % 3, &mut dice));
        let task = running_tasks(&cluster.nodes[&2])[0] as usize;
        let has_committed = |cluster: &Cluster| {
            let checkpoint = cluster.nodes[&2].instance.cluster.checkpoints()[task].clone()?;
            (checkpoint.round > shown).then_some(())
        };
        cluster.run_until(has_committed).unwrap();
        cluster.nodes.remove(&2);

        let first = listing(&cluster, "balances", true).expect("no standby answers");
        assert!(first.is_stale, "seed {seed}");
        assert_eq!(first.rows, before, "seed {seed}");
        let after_takeover = |cluster: &Cluster| {
            let found = listing(cluster, "balances", true)?;
            assert_eq!(sum_of(&found.rows), 0, "seed {seed}: {:?}", found.rows);
            (!found.is_stale && found.rows != before).then_some(())
        };
        cluster.run_until(after_takeover).unwrap();
    }
}
