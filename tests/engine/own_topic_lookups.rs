//! A lookup whose events cannot wait for its table misses no earlier row, and holds up only the views that read it.

use std::sync::Arc;
use std::time::Duration;

use arrow::util::display::array_value_to_string;
use fastrand::Rng;
use serde_json::{Value, json};

use super::backlogs::{LOCATED, by_id, stop_both};
use super::cluster::Cluster;
use super::follower::{Follower, follow};
use super::instances::{listing, running_tasks, send_at, start_all, values_on};
use super::journal::append_all;
use super::shop::{COUNT, LEDGER, ORDERS, SHOPS, dead_letters, order, redeploy, send, started, topology};
use super::{plan, seeds};
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord, ProducerSettings};
use crate::plan::Plan;
use crate::read::service::{Peers, ReadService};
use crate::read::sql::{Client, Options, QueryPool, SqlError, Transaction};
use crate::read::{Goal, Grant, Wait};
use crate::runtime::Clock;
use crate::task::Halt;

const OPENINGS: &str = "openings: SELECT shop, min(id) AS id FROM orders GROUP BY shop";
const RETURNS: &str = "returns: {topic: returns, sql: 'SELECT o.id, f.id AS first FROM orders o \
    LEFT JOIN openings FOR SYSTEM_TIME AS OF PROCTIME() AS f ON f.shop = o.shop WHERE o.amount < 0'}";
/// It has no row in a consistent state.
const UNMATCHED: &str = "unmatched: {topic: unmatched, sql: 'SELECT id, sum(n) AS n FROM \
    (SELECT id, 1 AS n FROM orders WHERE amount < 0 UNION ALL SELECT id, -1 FROM returns) GROUP BY id HAVING sum(n) <> 0'}";

/// One partition has each shop's first order behind many others, and the other has only the returns. Gives `returns`.
fn send_orders_and_returns(cluster: &Cluster) -> Vec<Value> {
    (0..200).for_each(|_| order(cluster, 0, "other", 1));
    for shop in 1..=10 {
        order(cluster, 2 * shop, &shop.to_string(), 1);
        order(cluster, 2 * shop + 1, &shop.to_string(), -1);
    }
    (1..=10).map(|shop| json!({"id": 2 * shop + 1, "first": 2 * shop})).collect()
}

#[test]
fn after_a_stop_a_lookup_finds_the_earlier_rows_of_its_own_topic() {
    for seed in seeds(4) {
        let mut cluster = Cluster::new(topology(&[ORDERS], &[OPENINGS, RETURNS]), &[("orders", 2)], seed);
        cluster.settings.threads = 1;
        let instances = 1 + seed as usize % 2;
        start_all(&mut cluster, instances);
        order(&cluster, 0, "other", 1);
        cluster.catch_up(0).unwrap();
        (0..instances).for_each(|node| cluster.stop(node));
        let expected = send_orders_and_returns(&cluster);
        cluster.broker.set_poll_limit(1);
        start_all(&mut cluster, instances);
        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "returns"), expected, "seed {seed}");

        // Input that never pauses does not hold the events back.
        cluster.broker.set_poll_limit(100);
        for _ in 0..100 {
            order(&cluster, 3, "1", -1);
            cluster.run_for(100);
        }
        assert!(by_id(&cluster, "returns").len() > 60, "seed {seed}");
    }
}

#[test]
fn a_backfilled_lookup_finds_the_rows_of_its_own_topic_that_came_during_the_backfill() {
    let mut cluster = started(topology(&[ORDERS], &[COUNT]));
    (0..400).for_each(|_| order(&cluster, 0, "other", 1));
    cluster.catch_up(0).unwrap();
    cluster.broker.set_poll_limit(1);
    redeploy(&mut cluster, topology(&[ORDERS], &[COUNT, OPENINGS, RETURNS]));
    while cluster.nodes[&0].instance.backfill(cluster.plan.find("returns").unwrap()).is_none_or(|it| it.total == 0) {
        cluster.step().unwrap();
    }
    let expected = send_orders_and_returns(&cluster);
    cluster.catch_up(0).unwrap();
    assert_eq!(by_id(&cluster, "returns"), expected);
}

#[test]
fn an_open_transaction_upstream_holds_back_no_lookup_in_its_topic() {
    let mut cluster = started(topology(&[ORDERS], &[OPENINGS, RETURNS]));
    cluster.catch_up(0).unwrap();
    let mut upstream = cluster.broker.producer("upstream", ProducerSettings::USUAL).unwrap();
    let record = ProducerRecord::new(None, Some(b"{}".into()));
    upstream.send(&[ProduceBatch::to(Partition::new(&"orders".into(), 0), vec![record])]).unwrap();
    cluster.run_for(5000);
    order(&cluster, 1, "a", -1);
    cluster.run_for(2000);
    assert_eq!(by_id(&cluster, "returns"), [json!({"id": 1, "first": 1})]);
}

#[test]
fn a_lookup_in_its_own_topic_goes_on_and_misses_nothing_while_input_comes_faster_than_it_is_read() {
    for seed in seeds(2) {
        let mut cluster = Cluster::new(topology(&[ORDERS], &[OPENINGS, RETURNS]), &[("orders", 2)], seed);
        cluster.settings.threads = 1;
        start_all(&mut cluster, 2);
        order(&cluster, 0, "other", 1);
        stop_both(&mut cluster);
        cluster.broker.set_poll_limit(1);
        let mut shops = 1..;
        // The partition with the first orders falls behind, and the one with the returns does not.
        let mut open_shop = |cluster: &Cluster| {
            let shop = shops.next().unwrap();
            (0..8).for_each(|_| order(cluster, 0, "other", 1));
            order(cluster, 2 * shop, &shop.to_string(), 1);
            order(cluster, 2 * shop + 1, &shop.to_string(), -1);
        };
        (0..10).for_each(|_| open_shop(&cluster));
        start_all(&mut cluster, 2);
        let has_published = (0..2000).any(|number| {
            // A worker that comes back does not know where the other was to stop.
            if number == 15 && seed % 2 == 1 {
                cluster.start(seed as usize / 2 % 2).unwrap();
            }
            open_shop(&cluster);
            cluster.run_for(640);
            by_id(&cluster, "returns").len() >= 10
        });
        assert!(has_published, "seed {seed}");
        // The last few were written just as the round's input stopped.
        let returns = by_id(&cluster, "returns");
        let missed = returns[..returns.len() - 4].iter().find(|row| row["first"].is_null());
        assert_eq!(missed, None, "seed {seed}");
    }
}

#[test]
fn a_lookup_in_its_own_topic_misses_nothing_through_kills_and_failed_calls() {
    const SHOP_COUNT: usize = 12;
    for seed in seeds(2) {
        let mut dice = Rng::with_seed(!seed);
        let mut cluster = Cluster::new(topology(&[ORDERS], &[OPENINGS, RETURNS]), &[("orders", 2)], seed);
        cluster.settings.threads = dice.usize(1..3);
        start_all(&mut cluster, 2);
        order(&cluster, 0, "other", 1);
        cluster.catch_up(0).unwrap();
        cluster.broker.set_poll_limit(1);
        cluster.faults.set().failures_per_thousand = dice.u32(..10);
        for shop in 1..=SHOP_COUNT {
            (0..dice.u8(..80)).for_each(|_| order(&cluster, 0, "other", 1));
            order(&cluster, 2 * shop, &shop.to_string(), 1);
            // The tasks share a moment only to within a second and three commits.
            cluster.run_for(6000);
            order(&cluster, 2 * shop + 1, &shop.to_string(), -1);
            let node = dice.usize(..2);
            if dice.u8(..4) == 0 {
                cluster.nodes.remove(&node);
            } else if dice.bool() {
                cluster.start(node).unwrap();
            }
        }
        cluster.faults.set().failures_per_thousand = 0;
        start_all(&mut cluster, 2);
        cluster.catch_up(0).unwrap();
        let expected = (1..=SHOP_COUNT).map(|shop| json!({"id": 2 * shop + 1, "first": 2 * shop}));
        assert_eq!(by_id(&cluster, "returns"), Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn a_topic_that_looks_itself_up_still_waits_for_another_table() {
    for seed in seeds(2) {
        let views = [OPENINGS, RETURNS, LOCATED];
        let mut cluster = Cluster::new(topology(&[ORDERS, SHOPS], &views), &[("orders", 2), ("shops", 2)], seed);
        start_all(&mut cluster, 2);
        send(&cluster, "shops", 0, json!({"shop": "s0", "city": "rome"}));
        stop_both(&mut cluster);
        (0..600).for_each(|id| send(&cluster, "shops", id, json!({"shop": format!("s{id}"), "city": "oslo"})));
        order(&cluster, 1, "s599", 1);
        cluster.broker.set_poll_limit(1);
        start_all(&mut cluster, 2);
        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "located"), [json!({"id": 1, "city": "oslo"})], "seed {seed}");
    }
}

#[test]
fn after_a_stop_two_topics_that_look_each_other_up_miss_no_earlier_row() {
    let stream = |name: &str| format!("{name}: {{columns: {{id: int}}}}");
    let table = |name: &str| format!("{name}_ids: SELECT id, count(*) AS n FROM {name} GROUP BY id");
    let lookup = |own: &str, other: &str| {
        format!(
            "{own}_seen: {{topic: {own}_seen, sql: 'SELECT e.id, t.n FROM {own} e \
             LEFT JOIN {other}_ids FOR SYSTEM_TIME AS OF PROCTIME() AS t ON t.id = e.id'}}"
        )
    };
    let views = [table("bids"), table("asks"), lookup("bids", "asks"), lookup("asks", "bids")];
    for (earlier, later) in [("bids", "asks"), ("asks", "bids")] {
        let topology = topology(&[&stream("bids"), &stream("asks")], &views.each_ref().map(String::as_str));
        let mut cluster = Cluster::new(topology, &[("bids", 2), ("asks", 2)], 0);
        start_all(&mut cluster, 2);
        send(&cluster, earlier, 0, json!({"id": 0}));
        stop_both(&mut cluster);
        for id in 1..=10 {
            send(&cluster, earlier, id, json!({"id": id}));
            send(&cluster, later, id + 1, json!({"id": id}));
        }
        cluster.broker.stall(Some(earlier));
        start_all(&mut cluster, 2);
        cluster.run_for(3000);
        cluster.broker.stall(None);
        cluster.catch_up(0).unwrap();
        let expected = (1..=10).map(|id| json!({"id": id, "n": 1}));
        assert_eq!(by_id(&cluster, &format!("{later}_seen")), Vec::from_iter(expected), "{earlier} first");
    }
}

/// Its last round was whole, and has one order. A backlog waits behind a stall.
fn before_backlog(instances: usize) -> (Cluster, Vec<Value>) {
    before_backlog_of(topology(&[ORDERS, SHOPS], &[COUNT, OPENINGS, RETURNS, UNMATCHED, LOCATED]), instances)
}

fn before_backlog_of(plan: Arc<Plan>, instances: usize) -> (Cluster, Vec<Value>) {
    let mut cluster = Cluster::new(plan, &[("orders", 2), ("shops", 2)], 1);
    start_all(&mut cluster, instances);
    order(&cluster, 0, "other", 1);
    cluster.catch_up(0).unwrap();
    cluster.broker.stall(Some("orders"));
    (0..600).for_each(|_| order(&cluster, 0, "other", 1));
    let expected = send_orders_and_returns(&cluster);
    cluster.run_for(3000);
    cluster.broker.set_poll_limit(1);
    cluster.broker.stall(None);
    (cluster, expected)
}

fn order_count(cluster: &Cluster) -> Option<u64> {
    listing(cluster, "n", false)?.rows[0]["n"].as_u64()
}

fn write_and_await_a_shop(cluster: &mut Cluster) {
    send(cluster, "shops", 0, json!({"shop": "a", "city": "oslo"}));
    let instance = cluster.nodes[&0].instance.clone();
    let goal = Goal { fresh: false, after: vec![("shops".to_owned(), 0, 0)] };
    let mut wait = Wait::new(&instance, instance.plan.find("shops"), goal).unwrap();
    cluster.run_until(|_| wait.poll(&instance).unwrap()).unwrap();
}

#[test]
fn other_views_go_on_in_the_backlog_of_a_topic_that_looks_itself_up() {
    for instances in [1, 2] {
        let (mut cluster, expected) = before_backlog(instances);
        for least in [50, 200] {
            let count = cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > least)).unwrap();
            assert!(count < 500, "it stood still until {count}");
            assert!(by_id(&cluster, "located").len() as u64 >= count);
        }
        assert_eq!(by_id(&cluster, "returns"), [] as [Value; 0]);
        let instance = &cluster.nodes[&0].instance;
        let lag = instance.cluster.round_status().lagging_age;
        assert!(lag > Duration::from_secs(3));
        assert!(instance.monitoring.freshness(instance.plan.find("shops").unwrap()).unwrap() < lag / 2);

        write_and_await_a_shop(&mut cluster);
        assert_eq!(by_id(&cluster, "returns"), [] as [Value; 0]);

        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "returns"), expected);
        assert_eq!(values_on(&cluster, "unmatched").concat(), [] as [Value; 0]);
    }
}

#[test]
fn a_view_of_such_a_lookup_is_read_and_followed_at_the_last_whole_round() {
    let (mut cluster, _) = before_backlog(1);
    let instance = cluster.nodes[&0].instance.clone();
    let mut follower = Follower::of_all_tasks(&instance, &follow("unmatched")).unwrap();
    cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > 200)).unwrap();
    assert_eq!(listing(&cluster, "unmatched", false).unwrap().rows, [] as [Value; 0]);
    assert_eq!(follower.texts(), [] as [&str; 0]);
    cluster.catch_up(0).unwrap();
    assert_eq!(follower.texts(), [] as [&str; 0]);
}

/// The first value of each query's answer, or its error, in one repeatable-read transaction.
fn in_transaction(cluster: &Cluster, queries: &[&str]) -> Vec<String> {
    let (pool, runtime) = QueryPool::start(16 << 20, Duration::from_secs(60)).unwrap();
    let service = Arc::new(ReadService::new(Arc::new(Peers::new(None, false).unwrap()), pool));
    service.set_instance(cluster.nodes[&0].instance.clone());
    let client = Client { grant: Arc::new(Grant::everything()), session: Arc::default() };
    let mut transaction = Transaction::new(true);
    let mut ask = async |sql: &str| {
        let statement = service.prepare(sql, Vec::new(), &client).await?;
        let mut rows = service.execute(&statement, Vec::new(), &client, Options::default(), &mut transaction).await?;
        Ok::<_, SqlError>(array_value_to_string(rows.next().await?.unwrap().column(0), 0).unwrap())
    };
    queries.iter().map(|sql| runtime.block_on(ask(sql)).unwrap_or_else(|error| error.message)).collect()
}

#[test]
fn a_transaction_has_the_last_whole_round_only_if_it_begins_with_such_a_view() {
    let (mut cluster, _) = before_backlog(1);
    let count = cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > 200)).unwrap();
    let [orders, unmatched] = ["SELECT n FROM n", "SELECT count(*) FROM unmatched"];
    assert_eq!(in_transaction(&cluster, &[unmatched, orders]), ["0", "1"]);
    let answers = in_transaction(&cluster, &[orders, unmatched]);
    assert_eq!(answers[0], count.to_string());
    assert!(answers[1].starts_with("`unmatched` is behind"), "{answers:?}");
}

#[test]
fn a_writer_reads_its_record_of_another_topic_during_the_first_load() {
    let plan = topology(&[ORDERS, SHOPS], &[COUNT, OPENINGS, RETURNS]);
    let mut cluster = Cluster::new(plan, &[("orders", 2), ("shops", 2)], 1);
    order(&cluster, 1, "other", -1);
    (0..600).for_each(|_| order(&cluster, 0, "other", 1));
    cluster.broker.set_poll_limit(1);
    cluster.start(0).unwrap();
    cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > 10)).unwrap();
    write_and_await_a_shop(&mut cluster);
    assert!(order_count(&cluster).unwrap() < 500);
}

#[test]
fn an_append_that_waits_for_a_round_is_answered_in_such_a_backlog() {
    let recent = "recent: SELECT count(*) AS n FROM ledger WHERE _timestamp > now() - INTERVAL '1 hour'";
    let plan = topology(&[ORDERS, LEDGER], &[COUNT, OPENINGS, RETURNS, recent]);
    assert!(!plan.can_defer_appends());
    let (mut cluster, _) = before_backlog_of(plan, 1);
    cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > 10)).unwrap();
    assert_eq!(append_all(&mut cluster, &[(None, &[None])]), [("stored", 1)]);
    assert!(order_count(&cluster).unwrap() < 500);
}

#[test]
fn tasks_do_not_halt_for_a_move_in_the_middle_of_such_a_backlog() {
    for instances in [1, 2] {
        let (mut cluster, expected) = before_backlog(instances);
        cluster.run_until(|cluster| order_count(cluster).filter(|&count| count > 50)).unwrap();
        cluster.plan = plan(&format!("tasks: 4\n{}", cluster.plan.definition.text));
        (0..instances).for_each(|node| _ = cluster.start(node).unwrap());
        cluster.run_until(|cluster| (cluster.nodes[&0].instance.tasks() == 4).then_some(())).unwrap();
        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "returns"), expected);
    }
}

#[test]
fn a_task_reads_no_more_of_such_a_topic_once_another_has_halted() {
    let views = [OPENINGS, RETURNS, LOCATED];
    let mut checked_runs = 0;
    for seed in seeds(6) {
        let mut cluster = Cluster::new(topology(&[ORDERS, SHOPS], &views), &[("orders", 2), ("shops", 2)], seed);
        start_all(&mut cluster, 2);
        (0..2).for_each(|id| order(&cluster, id, "other", 1));
        send(&cluster, "shops", 0, json!({"shop": "other", "city": "rome"}));
        cluster.catch_up(0).unwrap();
        cluster.plan = plan(&format!("tasks: 4\n{}", cluster.plan.definition.text));
        (0..2).for_each(|node| _ = cluster.start(node).unwrap());
        let (node, halted) = cluster.run_until(first_halted).unwrap();
        if running_tasks(&cluster.nodes[&node]).len() > 1 {
            continue;
        }
        cluster.nodes.remove(&(1 - node));
        send(&cluster, "shops", halted, json!({"shop": "a", "city": "oslo"}));
        order(&cluster, 10 + halted, "a", 1);
        cluster.pass(3000);
        order(&cluster, 21 - halted, "a", -1);
        cluster.start(1 - node).unwrap();
        cluster.run_until(|cluster| (cluster.nodes[&0].instance.tasks() == 4).then_some(())).unwrap();
        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "returns"), [json!({"id": 21 - halted, "first": 10 + halted})], "seed {seed}");
        checked_runs += 1;
    }
    assert!(checked_runs > 0);
}

#[test]
fn a_task_that_was_frozen_as_another_halted_reads_no_more_of_such_a_topic() {
    let mut checked_runs = 0;
    for seed in seeds(24) {
        let mut cluster = Cluster::new(topology(&[ORDERS], &[OPENINGS, RETURNS]), &[("orders", 2)], seed);
        start_all(&mut cluster, 2);
        (0..2).for_each(|id| order(&cluster, id, "other", 1));
        cluster.catch_up(0).unwrap();
        cluster.plan = plan(&format!("tasks: 4\n{}", cluster.plan.definition.text));
        (0..2).for_each(|node| _ = cluster.start(node).unwrap());
        let (node, halted) = cluster.run_until(first_halted).unwrap();
        let other = cluster.nodes.get_mut(&(1 - node)).unwrap();
        let has_seen_halt = other.instance.cluster.checkpoints().iter().flatten().any(|it| it.halt > Halt::None);
        if has_seen_halt || running_tasks(other).len() != 1 {
            continue;
        }
        other.frozen_until_ms = cluster.clock.now_ms() + 4000;
        order(&cluster, 10 + halted, "a", 1);
        cluster.run_for(3000);
        order(&cluster, 21 - halted, "a", -1);
        cluster.run_until(|cluster| (cluster.nodes[&0].instance.tasks() == 4).then_some(())).unwrap();
        cluster.catch_up(0).unwrap();
        assert_eq!(by_id(&cluster, "returns"), [json!({"id": 21 - halted, "first": 10 + halted})], "seed {seed}");
        checked_runs += 1;
    }
    assert!(checked_runs > 0);
}

/// The node and the task.
fn first_halted(cluster: &Cluster) -> Option<(usize, usize)> {
    cluster.nodes.iter().find_map(|(&id, node)| {
        let checkpoints = node.instance.cluster.checkpoints().clone();
        let mut tasks = running_tasks(node).into_iter().map(|task| task as usize);
        let halted = tasks.find(|&task| checkpoints[task].as_ref().is_some_and(|own| own.halt > Halt::None))?;
        Some((id, halted))
    })
}

#[test]
fn events_that_wait_in_a_lookup_hold_time_back_though_their_source_was_idle() {
    let source = |name: &str| format!("{name}: {{idle_after: 5s, columns: {{id: int}}}}");
    let views = [
        "ids: SELECT id, count(*) AS n FROM orders GROUP BY id",
        "found: SELECT o.id, o._timestamp AS at FROM orders o JOIN ids FOR SYSTEM_TIME AS OF PROCTIME() i ON i.id = o.id",
        "events: SELECT at FROM found UNION ALL SELECT _timestamp FROM shops",
        "n: {grace: 1s, sql: \"SELECT window_start, count(*) AS n FROM TUMBLE(events, at, INTERVAL '1 second') GROUP BY 1\"}",
    ];
    let mut cluster =
        Cluster::new(topology(&[&source("orders"), &source("shops")], &views), &[("orders", 1), ("shops", 1)], 1);
    let send_now =
        |cluster: &Cluster, topic: &str| send_at(cluster, topic, 0, cluster.clock.now_ms(), &json!({"id": 1}));
    let keep_shops_busy = |cluster: &mut Cluster| {
        for _ in 0..20 {
            send_now(cluster, "shops");
            cluster.run_for(500);
        }
    };
    cluster.start(0).unwrap();
    send_now(&cluster, "orders");
    keep_shops_busy(&mut cluster);
    cluster.stop(0);
    cluster.broker.set_poll_limit(1);
    (0..300).for_each(|_| send_now(&cluster, "orders"));
    cluster.start(0).unwrap();
    keep_shops_busy(&mut cluster);
    cluster.catch_up(0).unwrap();
    assert_eq!(dead_letters(&cluster).first(), None);
}
