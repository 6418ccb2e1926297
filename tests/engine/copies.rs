//! The end of a backfill's copies.

use serde_json::json;

use super::cluster::Cluster;
use super::journal::append_all;
use super::seeds;
use super::shop::*;
use crate::broker::Broker;
use crate::plan::RelationRole;

const TIMED: &str = "orders: {time: at, idle_after: 20s, columns: {id: int, at: timestamp}}";
const RANKED: &str =
    "ranked: {sql: 'SELECT id, count(*) OVER (ORDER BY at) AS n FROM orders', grace: 1s, topic: ranked}";
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const UNION: &str = "SELECT * FROM orders UNION ALL SELECT * FROM shops";
const SUM: &str = "sum: SELECT sum(id) AS n FROM ranked WHERE id >= 10";
const FIRSTS: &str = "firsts: SELECT id, shop FROM orders QUALIFY row_number() OVER (PARTITION BY id) = 1";
const PLACED: &str =
    "placed: SELECT id, city FROM firsts o JOIN shops FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.shop = o.shop";

fn deploy(cluster: &mut Cluster, sources: &[&str], views: &[&str]) {
    redeploy(cluster, topology(sources, views));
    cluster.catch_up(0).unwrap();
}

fn hidden(cluster: &Cluster) -> Vec<String> {
    let relations = cluster.nodes[&0].instance.plan.relations.iter();
    relations.filter(|relation| relation.role != RelationRole::Declared).map(|relation| relation.id.clone()).collect()
}

#[test]
fn copies_of_streams_go_when_their_backfills_end_and_their_readers_can_still_resume() {
    let views = [
        "large: SELECT * FROM orders WHERE amount > 1",
        "n0: SELECT count(*) AS n FROM large",
        "n1: SELECT count(*) AS n FROM large",
        "n2: SELECT count(*) AS n FROM large",
    ];
    let mut cluster = started(topology(&[ORDERS], &views[..1]));
    let deploy_and_order = |cluster: &mut Cluster, count: usize| {
        deploy(cluster, &[ORDERS], &views[..count]);
        [1, 2].into_iter().for_each(|amount| order(cluster, count, "a", amount));
    };
    (1..=4).for_each(|count| deploy_and_order(&mut cluster, count));
    assert_eq!(hidden(&cluster), [""; 0]);
    forget_history(&mut cluster, "orders");
    [2, 4].into_iter().for_each(|count| deploy_and_order(&mut cluster, count));
    assert_eq!(["n0", "n1", "n2"].map(|view| rows(&mut cluster, view)), ["{n:6}"; 3]);
}

#[test]
fn copies_that_have_state_go_with_their_changelogs() {
    let views = [FIRSTS, PLACED, "cities: SELECT city, count(*) AS n FROM placed GROUP BY city"];
    let mut cluster = started(topology(&[ORDERS, SHOPS], &views[..2]));
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "oslo"}));
    [1, 2, 1].into_iter().for_each(|id| order(&cluster, id, "a", 1));
    deploy(&mut cluster, &[ORDERS, SHOPS], &views);
    assert_eq!(hidden(&cluster), [""; 0]);
    [2, 3].into_iter().for_each(|id| order(&cluster, id, "a", 1));
    assert_eq!(rows(&mut cluster, "cities"), "{city:oslo,n:3}");
    let of_backfill = |cluster: &Cluster| {
        Vec::from_iter(cluster.broker.list_topics().unwrap().into_iter().filter(|topic| topic.contains(".e1")))
    };
    cluster.run_until(|cluster| (of_backfill(cluster) == ["app-vs-cities.e1-changelog"]).then_some(())).unwrap();
}

#[test]
fn a_view_that_comes_back_with_a_stream_that_has_state_reads_that_stream() {
    let views = [COUNT, FIRSTS, "ids: SELECT id FROM firsts", "sum: SELECT sum(id) AS n FROM ids"];
    let mut cluster = started(topology(&[ORDERS], &views[..3]));
    order(&cluster, 1, "a", 1);
    deploy(&mut cluster, &[ORDERS], &views);
    order(&cluster, 20, "a", 1);
    forget_history(&mut cluster, "orders");
    deploy(&mut cluster, &[ORDERS], &views[..1]);
    [1, 20, 300].into_iter().for_each(|id| order(&cluster, id, "a", 1));
    deploy(&mut cluster, &[ORDERS], &views);
    assert_eq!(rows(&mut cluster, "sum"), "{n:321}");
    assert_eq!(hidden(&cluster), [""; 0]);
}

#[test]
fn the_copy_of_a_tables_versions_goes_and_its_reader_can_still_resume() {
    let rates = "rates: {kind: table, topic: shops, key: id, time: at, columns: {id: int, rate: int, at: timestamp}}";
    let sql = "SELECT o.id, r.rate FROM orders o JOIN rates FOR SYSTEM_TIME AS OF o.at AS r ON r.id = least(o.id, 1)";
    let views = [COUNT, &format!("priced: {sql}")];
    let sources = [TIMED, rates];
    let at = |second: usize| format!("1970-01-01T00:00:{second:02}Z");
    let send_rate_and_order = |cluster: &Cluster, id: usize| {
        send(cluster, "shops", 0, json!({"id": 1, "rate": 10 * id, "at": at(2 * id)}));
        send(cluster, "orders", id, json!({"id": id, "at": at(2 * id + 1)}));
    };
    let sum = "sum: SELECT count(*) AS n, sum(rate) AS total FROM priced";
    let mut cluster = started(topology(&sources, &views[..1]));
    (1..=2).for_each(|id| send_rate_and_order(&cluster, id));
    deploy(&mut cluster, &sources, &[views[0], views[1], sum]);
    assert_eq!(hidden(&cluster), ["rates.e1.scan"]);
    send_rate_and_order(&cluster, 3);
    assert_eq!(rows(&mut cluster, "sum"), "{n:3,total:60}");

    forget_history(&mut cluster, "shops");
    deploy(&mut cluster, &[TIMED], &views[..1]);
    send_rate_and_order(&cluster, 4);
    deploy(&mut cluster, &sources, &[views[0], views[1], sum]);
    assert_eq!(rows(&mut cluster, "sum"), "{n:4,total:100}");
}

#[test]
fn the_copy_of_a_debezium_tables_versions_goes_and_only_a_view_that_lacks_a_value_reports_it() {
    let shops = "shops: {kind: table, format: debezium-json, key: id, columns: {id: int, note: text, n: int}}";
    let view_of = |column: &str| {
        format!("of_{column}: SELECT s.{column} FROM orders o JOIN shops FOR SYSTEM_TIME AS OF o.at s ON s.id = o.id")
    };
    let send_shop = |cluster: &Cluster, note: &str, n: i32| {
        let after = json!({"id": 1, "note": note, "n": n});
        send(cluster, "shops", 0, json!({"op": "u", "source": {}, "before": null, "after": after}));
    };
    let mut cluster = started(topology(&[TIMED, shops], &[COUNT]));
    send_timed(&cluster, 0, 1);
    send_shop(&cluster, "long", 1);
    send_shop(&cluster, PLACEHOLDER, 2);
    deploy(&mut cluster, &[TIMED, shops], &[COUNT, &view_of("n"), &view_of("note")]);
    assert_eq!(rows(&mut cluster, "of_n"), "{n:2}");
    assert_eq!(hidden(&cluster), ["shops.e1.scan"]);

    send_shop(&cluster, PLACEHOLDER, 3);
    let all = ["shops", "of_n", "of_note"].map(|view| rows(&mut cluster, view));
    assert_eq!(all, ["{id:1,note:long,n:3}", "{n:3}", "{note:long}"]);
    let letters = dead_letters(&cluster);
    assert_eq!(letters.len(), 2, "{letters:?}");
    assert!(letters.iter().all(|letter| letter.contains("view=of_note") && letter.contains("`note` has Debezium's")));
}

#[test]
fn tables_whose_rows_share_keys_are_scanned_with_no_copy() {
    let left = "left_rows: {kind: table, topic: orders, key: id, columns: {id: int, a: int, b: int}}";
    let right = "right_rows: {kind: table, topic: shops, key: id, columns: {id: int, a: int, b: int}}";
    let tables = [
        "keyless: {sql: 'SELECT a, b FROM left_rows', indexes: [a]}",
        "paired: {topic: paired, sql: 'SELECT x.a, y.a AS b, x.n, y.n AS m FROM \
         (SELECT a, count(*) AS n FROM left_rows GROUP BY a) x FULL JOIN \
         (SELECT a, count(*) AS n FROM right_rows GROUP BY a) y ON x.a = y.a AND x.n < y.n'}",
        "totals: SELECT a, b FROM (SELECT count(*) AS a FROM left_rows) FULL JOIN (SELECT count(*) AS b FROM right_rows) ON a = b",
        "matched: SELECT l.id, l.a, f.n AS b FROM left_rows l JOIN (SELECT coalesce(x.a, y.a) AS a, x.n FROM \
         (SELECT a, count(*) AS n FROM left_rows GROUP BY a) x FULL JOIN \
         (SELECT a FROM right_rows GROUP BY a) y ON x.a = y.a) f ON l.a IS NOT DISTINCT FROM f.a",
    ];
    let names = ["keyless", "matched", "paired", "totals"];
    let readers =
        |age: &str| names.map(|name| format!("{age}_{name}: SELECT a, b, count(*) AS n FROM {name} GROUP BY a, b"));
    let [old, new] = ["old", "new"].map(readers);
    let views = Vec::from_iter(tables.into_iter().chain(old.iter().chain(&new).map(String::as_str)));
    for seed in seeds(3) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut change_row = |cluster: &Cluster| {
            let id = dice.usize(..30);
            let [a, b] = [6, 2].map(|count| Some(dice.u8(..count)).filter(|&value| value > 0));
            send(cluster, dice.choice(["orders", "shops"]).unwrap(), id, json!({"id": id, "a": a, "b": b}));
        };
        let mut cluster =
            Cluster::new(topology(&[left, right], &views[..2 * names.len()]), &[("orders", 2), ("shops", 2)], seed);
        cluster.start(0).unwrap();
        (0..60).for_each(|_| change_row(&cluster));
        cluster.settings.step_bytes = Some(1);
        redeploy(&mut cluster, topology(&[left, right], &views));
        assert_eq!(hidden(&cluster), names.map(|name| format!("{name}.e1.scan")));
        for _ in 0..4 {
            for _ in 0..15 {
                change_row(&cluster);
                cluster.run_for(200);
            }
            for name in names {
                let [old, new] = ["old", "new"].map(|age| rows(&mut cluster, &format!("{age}_{name}")));
                assert_eq!(new, old, "{name}, seed {seed}");
            }
        }
    }
}

#[test]
fn a_copy_that_must_stay_goes_when_its_original_is_revised() {
    let windows = |revision: u32| {
        let sql = "SELECT window_start, count(*) AS n FROM TUMBLE(orders, at, INTERVAL '1 hour') GROUP BY window_start";
        format!("windows: {{revision: {revision}, sql: \"{sql}\", grace: 1s, retention: 1d}}")
    };
    let busiest = "busiest: SELECT max(n) AS n FROM windows";
    let mut cluster = started(topology(&[TIMED], &[&windows(1)]));
    (1..=3).for_each(|second| send_timed(&cluster, 0, second));
    deploy(&mut cluster, &[TIMED], &[&windows(1), busiest]);
    assert_eq!(hidden(&cluster), ["windows.e1"]);
    deploy(&mut cluster, &[TIMED], &[&windows(2), busiest]);
    assert_eq!(hidden(&cluster), [""; 0]);
    assert_eq!(rows(&mut cluster, "busiest"), "{n:3}");
}

#[test]
fn a_journals_copy_goes() {
    let views = [COUNT, "heads: SELECT k, max(_version) AS v, sum(n) AS n FROM ledger GROUP BY k"];
    let mut cluster = started(topology(&[ORDERS, LEDGER], &views[..1]));
    append_all(&mut cluster, &[(None, &[None; 2])]);
    deploy(&mut cluster, &[ORDERS, LEDGER], &views);
    assert_eq!(hidden(&cluster), [""; 0]);
    append_all(&mut cluster, &[(None, &[None])]);
    assert_eq!(rows(&mut cluster, "heads"), "{k:a,v:3,n:3}");
}

#[test]
fn a_view_of_a_journal_and_of_a_table_beside_it_keeps_its_keys_where_they_are() {
    let heads = "heads: SELECT k, sum(n) AS n FROM ledger GROUP BY k";
    let pairs =
        "pairs: SELECT l.k, h.k AS peer, count(*) AS n FROM ledger l LEFT JOIN heads h ON h.n = l.n GROUP BY l.k, h.k";
    let mut cluster = started(topology(&[LEDGER], &[heads]));
    redeploy(&mut cluster, topology(&[LEDGER], &[heads, pairs]));
    let places = |cluster: &Cluster| {
        let plan = &cluster.nodes[&0].instance.plan;
        let table = plan.relations[plan.find("pairs").unwrap()].table.as_ref().unwrap();
        plan.nodes[table.stored_by].op.keyed().unwrap().placement.clone().map(|placement| placement.places)
    };
    let during_backfill = places(&cluster);
    cluster.catch_up(0).unwrap();
    assert_eq!(places(&cluster), during_backfill);
}

#[test]
fn a_key_comes_once_though_a_copy_has_looked_up_other_rows_than_its_original() {
    let seen = "seen: SELECT city FROM placed QUALIFY row_number() OVER (PARTITION BY city) = 1";
    let views = [FIRSTS, PLACED, seen, "cities: SELECT city, count(*) AS n FROM seen GROUP BY city"];
    let mut cluster = started(topology(&[ORDERS, SHOPS], &views[..3]));
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "oslo"}));
    order(&cluster, 1, "a", 1);
    cluster.catch_up(0).unwrap();
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "rome"}));
    deploy(&mut cluster, &[ORDERS, SHOPS], &views);
    order(&cluster, 2, "a", 1);
    assert_eq!(rows(&mut cluster, "cities"), "{city:rome,n:1}");
}

#[test]
fn a_copy_of_final_windows_goes_unless_they_are_sessions() {
    for (window, expected) in [("TUMBLE", &[][..]), ("SESSION", &["windows.e1"])] {
        let rows = format!("{window}(orders, at, INTERVAL '1 second')");
        let sql = format!("SELECT window_start, window_end FROM {rows} GROUP BY window_start, window_end");
        let windows = format!("windows: {{sql: \"{sql}\", grace: 1s, emit: final, retention: 1h}}");
        let mut cluster = started(topology(&[TIMED], &[&windows]));
        deploy(&mut cluster, &[TIMED], &[&windows, "n: SELECT count(*) AS n FROM windows"]);
        assert_eq!(hidden(&cluster), expected);
    }
}

fn send_timed(cluster: &Cluster, partition: usize, seconds: i64) {
    send(cluster, "orders", partition, json!({"id": seconds, "at": seconds * 1000}));
}

#[test]
fn copies_go_when_their_originals_time_is_from_records_that_are_gone() {
    let orders = TIMED.replace("20s", "never");
    let mut cluster = Cluster::new(topology(&[&orders], &[RANKED]), &[("orders", 2)], 1);
    cluster.settings.threads = 2;
    cluster.start(0).unwrap();
    (0..2).for_each(|partition| send_timed(&cluster, partition, 10));
    forget_history(&mut cluster, "orders");
    deploy(&mut cluster, &[&orders], &[RANKED, &RANKED.replace("ranked", "again")]);
    assert_eq!(hidden(&cluster), [""; 0]);
}

fn timed_shops() -> String {
    TIMED.replace("orders", "shops")
}

fn ranked_over(events: &str) -> String {
    RANKED.replace("FROM orders", &format!("FROM ({events}) AS events"))
}

fn revised(view: &str) -> String {
    view.replace("grace", "revision: 2, grace")
}

/// The time of `ranked` has passed order 10 while `shops` was idle.
fn past_an_idle_source(views: &[&str], seed: u64) -> Cluster {
    let plan = topology(&[TIMED, &timed_shops()], views);
    let mut cluster = Cluster::new(plan, &[("orders", 2), ("shops", 2)], seed);
    cluster.start(0).unwrap();
    [10, 100].into_iter().for_each(|seconds| send_timed(&cluster, 0, seconds));
    cluster.run_until(|cluster| cluster.broker.committed("ranked").first().map(drop)).unwrap();
    cluster
}

fn with_a_copy_of_a_union(seed: u64) -> Cluster {
    let mut cluster = past_an_idle_source(&[&ranked_over(UNION)], seed);
    redeploy(&mut cluster, topology(&[TIMED, &timed_shops()], &[&ranked_over(UNION), SUM]));
    cluster
}

fn send_old_shop(cluster: &Cluster, partition: usize) {
    send(cluster, "shops", partition, json!({"id": 5, "at": 5000}));
}

fn pass_shop_100(cluster: &mut Cluster) {
    (0..2).for_each(|partition| send(cluster, "shops", partition, json!({"id": 200, "at": 200_000})));
    pass_order_100(cluster);
}

fn assert_has_lost_no_order(mut cluster: Cluster) {
    cluster.run_until(|cluster| hidden(cluster).is_empty().then_some(())).unwrap();
    pass_shop_100(&mut cluster);
    assert_eq!(rows(&mut cluster, "sum"), "{n:110}");
}

#[test]
fn a_unions_copy_goes_though_one_of_its_sources_stays_behind_it() {
    let mut cluster = with_a_copy_of_a_union(1);
    for _ in 0..20 {
        send_old_shop(&cluster, 0);
        cluster.run_for(1000);
    }
    assert_eq!(hidden(&cluster), [""; 0]);
    assert_has_lost_no_order(cluster);
}

#[test]
fn a_unions_copy_loses_no_row_if_an_idle_source_wakes_as_the_tasks_halt() {
    for (seed, partition) in (0..3).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        let mut cluster = with_a_copy_of_a_union(seed);
        let has_backfilled = |cluster: &Cluster| {
            let checkpoints = cluster.nodes[&0].instance.cluster.checkpoints();
            checkpoints.iter().flatten().any(|checkpoint| checkpoint.backfilled_epoch > 0).then_some(())
        };
        cluster.run_until(has_backfilled).unwrap();
        send_old_shop(&cluster, partition);
        assert_has_lost_no_order(cluster);
    }
}

#[test]
fn a_new_union_keeps_its_own_time_beside_an_older_one_of_the_same_sources() {
    let mut cluster = past_an_idle_source(&[&ranked_over(UNION)], 1);
    send_old_shop(&cluster, 0);
    let [old, new] = ["ranked", "again"].map(|name| ranked_over(UNION).replace("ranked", name));
    deploy(&mut cluster, &[TIMED, &timed_shops()], &[&old, &new]);
    send(&cluster, "shops", 0, json!({"id": 50, "at": 50_000}));
    pass_shop_100(&mut cluster);
    assert_eq!(cluster.broker.committed("again").len(), 4);
}

#[test]
fn streams_that_are_revised_together_keep_their_own_times() {
    let mut cluster = past_an_idle_source(&[&ranked_over(UNION)], 1);
    send_old_shop(&cluster, 0);
    let [old, new] = ["ranked", "again"].map(|name| ranked_over(UNION).replace("ranked", name));
    deploy(&mut cluster, &[TIMED, &timed_shops()], &[&old, &new]);
    deploy(&mut cluster, &[TIMED, &timed_shops()], &[&revised(&old), &revised(&new)]);
    send(&cluster, "shops", 0, json!({"id": 50, "at": 50_000}));
    pass_shop_100(&mut cluster);
    assert_eq!(cluster.broker.committed("again").len(), 4);
}

#[test]
fn a_revision_that_moves_a_union_to_another_view_repeats_no_row() {
    let mut cluster = past_an_idle_source(&[&ranked_over(UNION)], 1);
    send_old_shop(&cluster, 0);
    let revised = revised(RANKED).replace("FROM orders", "FROM events");
    deploy(&mut cluster, &[TIMED, &timed_shops()], &[&format!("events: {UNION}"), &revised]);
    pass_shop_100(&mut cluster);
    assert_eq!(cluster.broker.committed("ranked").len(), 2);
}

#[test]
fn a_revision_does_not_move_the_time_of_a_view_that_is_kept() {
    let old = ranked_over(UNION);
    let mut cluster = past_an_idle_source(&[&old], 1);
    send_old_shop(&cluster, 0);
    let events = format!("events: {UNION}");
    let over_events = RANKED.replace("FROM orders", "FROM events");
    let again = over_events.replace("ranked", "again");
    deploy(&mut cluster, &[TIMED, &timed_shops()], &[&old, &events, &again]);
    let plan = topology(&[TIMED, &timed_shops()], &[&revised(&over_events), &events, &again]);
    let reason = refusal(&mut cluster, plan);
    assert!(reason.contains("a second time"), "{reason}");
    assert!(reason.contains("the event time of the `UNION ALL` in `events`"), "{reason}");
}

/// Event time has passed order 10 while partition 1 was idle. A copy finds that partition active, and behind.
fn with_time_ahead_of_a_partition() -> Cluster {
    let mut cluster = started(topology(&[TIMED], &[RANKED]));
    [10, 100].into_iter().for_each(|seconds| send_timed(&cluster, 0, seconds));
    cluster.run_until(|cluster| cluster.broker.committed("ranked").first().map(drop)).unwrap();
    send_timed(&cluster, 1, 5);
    cluster
}

fn pass_order_100(cluster: &mut Cluster) {
    (0..2).for_each(|partition| send_timed(cluster, partition, 200));
    cluster.catch_up(0).unwrap();
}

#[test]
fn a_revised_stream_repeats_no_row_that_idleness_has_let_the_old_one_publish() {
    let mut cluster = with_time_ahead_of_a_partition();
    deploy(&mut cluster, &[TIMED], &[&revised(RANKED)]);
    pass_order_100(&mut cluster);
    let published = cluster.broker.committed("ranked");
    let rows =
        published.iter().map(|it| serde_json::from_slice::<serde_json::Value>(it.record.value.as_ref().unwrap()));
    let mut ids = Vec::from_iter(rows.map(|row| row.unwrap()["id"].as_i64().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, [10, 100]);
}

#[test]
fn a_copy_gives_all_that_its_original_has_given_before_it_goes() {
    let mut cluster = with_time_ahead_of_a_partition();
    deploy(&mut cluster, &[TIMED], &[RANKED, SUM]);
    assert_eq!(hidden(&cluster), [""; 0]);
    pass_order_100(&mut cluster);
    assert_eq!(rows(&mut cluster, "sum"), "{n:110}");
}
