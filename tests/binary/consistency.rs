//! Reads across two instances while input flows, and what tells a client which state it has seen.

use std::collections::BTreeSet;

use fastrand::Rng;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::{App, Instance, eventually};

const TOPOLOGY: &str = "
application: APP
sources:
  transfers: {topic: APP-transfers, columns: {payer: int, payee: int, amount: int}}
views:
  balances: |
    SELECT account, sum(amount) AS balance, count(*) AS entries
    FROM (SELECT payer AS account, -amount AS amount FROM transfers UNION ALL SELECT payee, amount FROM transfers)
    GROUP BY account
  alarm:
    sql: SELECT sum(balance) AS total FROM balances HAVING sum(balance) <> 0
    topic: APP-alarm
";

fn started() -> (App, [Instance; 2]) {
    let app = App::new(TOPOLOGY);
    app.create_topic("transfers", 4);
    let instances = ["a", "b"].map(|state| app.start(state, &[]));
    let is_shared = |status: Value| {
        status["members"].as_array().unwrap().iter().filter(|member| member["active"][1].is_number()).count() == 2
    };
    for instance in &instances {
        eventually("two tasks each", || is_shared(instance.get("/v1/status").1).then_some(()));
        assert!(instance.rows("balances").is_empty());
    }
    (app, instances)
}

/// Their keys spread them over the partitions.
fn transfers(seed: u64) -> impl Iterator<Item = (Option<String>, Option<String>)> {
    let mut dice = Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let transfer = json!({"payer": dice.u8(..50), "payee": dice.u8(..50), "amount": dice.u32(1..1000)});
        (Some(dice.u32(..).to_string()), Some(transfer.to_string()))
    })
}

/// The first that is not 503.
fn answer(instance: &Instance, path: &str) -> Response {
    eventually(path, || Some(instance.request(path)).filter(|response| response.status() != 503))
}

fn as_of(response: &Response) -> String {
    response.headers()["viewstream-as-of"].to_str().unwrap().to_owned()
}

fn round_of(as_of: &str) -> u64 {
    as_of.split('.').nth(1).unwrap().parse().unwrap()
}

/// Lists the balances, and checks that they add up. Gives how many transfers they stand for, and their state's name.
fn audit(instance: &Instance, query: &str) -> (i64, String) {
    let response = answer(instance, &format!("/v1/views/balances/rows?{query}"));
    assert_eq!(response.status(), 200, "{query}");
    let state = as_of(&response);
    let page: Value = response.json().unwrap();
    let rows = page["rows"].as_array().unwrap();
    let sum = |column: &str| rows.iter().map(|row| row[column].as_i64().unwrap()).sum::<i64>();
    assert_eq!((sum("balance"), sum("entries") % 2), (0, 0), "as of {state}: {page}");
    (sum("entries") / 2, state)
}

#[test]
fn a_ledger_holds_in_every_listing_while_input_flows() {
    const STATES: usize = 10;
    let (app, instances) = started();
    let mut seen = BTreeSet::new();
    let mut sent: usize = 0;
    // The producer sends in the background, so the reads between its records meet rounds at every stage.
    let flow = transfers(1).take(200_000).take_while(|_| {
        if sent.is_multiple_of(20) {
            let first = sent / 20 % 2;
            let (count, state) = audit(&instances[first], "");
            let (later_count, later_state) = audit(&instances[1 - first], &format!("at_least={state}"));
            assert!(later_count >= count && round_of(&later_state) >= round_of(&state), "{later_state} after {state}");
            seen.insert(count);
        }
        let goes_on = seen.len() < STATES;
        sent += usize::from(goes_on);
        goes_on
    });
    app.send("transfers", flow);
    assert_eq!(seen.len(), STATES, "reads do not advance while input flows");
    assert_eq!(audit(&instances[0], "fresh=true").0, sent as i64);
    assert_eq!(instances[0].get("/v1/status?fresh=true").0, 200);
    assert_eq!(app.committed("alarm").len(), 0);
}

#[test]
fn at_least_waits_for_the_state_that_an_answer_has_named() {
    let (app, [near, far]) = started();
    app.send("transfers", transfers(1).take(100));
    let (_, state) = audit(&near, "fresh=true");
    assert_eq!(audit(&far, &format!("at_least={state}")).0, 100);
    let absent = answer(&far, &format!("/v1/views/balances/rows/999?at_least={state}"));
    assert_eq!((absent.status().as_u16(), round_of(&as_of(&absent))), (404, round_of(&state)));

    let next_round = format!("0.{}", round_of(&state) + 1);
    for (at_least, expected) in [
        ("yesterday", 400),
        ("0", 400),
        ("0.1.2", 400),
        ("0.1.99-1", 400),
        (next_round.as_str(), 504),
        ("0.1.0-1000000", 504),
        ("7.1", 504),
    ] {
        let (status, problem) = far.get(&format!("/v1/views/balances/rows?at_least={at_least}&timeout=300ms"));
        assert_eq!(status, expected, "{at_least}: {problem}");
    }
    app.send("transfers", transfers(2).take(100));
    let (count, later) = audit(&far, &format!("at_least={next_round}"));
    assert!(count > 100 && round_of(&later) > round_of(&state), "{count} transfers as of {later}");
}

#[test]
fn the_status_and_the_metrics_say_what_a_round_waits_for() {
    let (app, [near, far]) = started();
    let round = || near.get("/v1/status").1["round"].clone();
    let metrics = || ["viewstream_round_age_seconds", "viewstream_round_awaited_tasks"].map(|name| near.metric(name));
    app.send("transfers", transfers(1).take(100));
    let shown = round_of(&audit(&near, "fresh=true").1);
    assert_eq!(round(), json!({"shown": shown, "age_ms": 0, "waits_for": []}));
    assert_eq!(metrics(), [0.0; 2]);

    let status = near.get("/v1/status").1;
    let members = status["members"].as_array().unwrap();
    let other = members.iter().find(|member| member["instance"] != status["instance"]).unwrap();
    let tasks = other["active"].as_array().unwrap();
    let awaited: Value = tasks.iter().map(|task| json!({"task": task, "reason": "input"})).collect();
    // Its tasks have no owner at work until the group has expelled it.
    drop(far);
    app.send("transfers", transfers(2).take(100));
    let is_waiting = |found: &Value| found["waits_for"] == awaited && found["age_ms"] != 0;
    assert_eq!(eventually("the round to wait", || Some(round()).filter(is_waiting))["shown"], shown);
    assert_eq!(near.metric("viewstream_round_awaited_tasks{reason=\"input\"}"), 2.0);
    assert!(near.metric("viewstream_round_age_seconds") > 0.0);

    assert_eq!(audit(&near, "fresh=true&timeout=100s").0, 200);
    eventually("the round to end", || (metrics() == [0.0; 2]).then_some(()));
    assert!(round()["shown"].as_u64().unwrap() > shown);
}

#[test]
fn a_lookup_in_its_own_topic_misses_nothing_in_a_backlog_that_goes_on_growing() {
    const SHOPS: usize = 40;
    const OTHERS: usize = 20_000;
    let app = App::new(
        "
application: APP
tasks: 4
sources:
  orders: {topic: APP-orders, columns: {shop: int, is_return: boolean}}
views:
  sales: SELECT shop, count(*) AS n FROM orders WHERE NOT is_return GROUP BY shop
  returns: |
    SELECT count(*) AS returns, count(s.n) AS matched
    FROM orders o LEFT JOIN sales FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.shop = o.shop WHERE o.is_return
  total: SELECT count(*) AS n FROM orders
",
    );
    app.create_topic("orders", 4);
    let start = || ["a", "b"].map(|state| app.start(state, &["--threads", "1"]));
    let order = |key: usize, shop: usize, is_return: bool| {
        (Some(key.to_string()), Some(json!({"shop": shop, "is_return": is_return}).to_string()))
    };
    // One partition has all the sales, behind many others. The returns are spread over all.
    let others = |count: usize| std::iter::repeat_n(order(0, 0, false), count);
    app.send("orders", others(1));
    let instances = start();
    assert_eq!(instances[0].rows("total"), [json!({"n": 1})]);
    instances.into_iter().for_each(Instance::stop);
    app.send("orders", others(OTHERS).chain((1..=SHOPS).map(|shop| order(0, shop, false))));
    app.send("orders", (1..=SHOPS).map(|shop| order(shop, shop, true)));

    let instances = start();
    let mut sent = 1 + OTHERS + 2 * SHOPS;
    eventually("the returns", || {
        app.send("orders", others(100));
        sent += 100;
        (instances[0].get("/v1/views/returns/rows").1["rows"][0]["returns"] == SHOPS).then_some(())
    });
    assert_eq!(instances[1].rows("returns"), [json!({"returns": SHOPS, "matched": SHOPS})]);
    assert_eq!(instances[1].rows("total"), [json!({"n": sent})]);
}
