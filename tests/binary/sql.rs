//! Ad hoc queries across instances, while input flows. `scripts/clients` has the rest.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{App, Instance};

const TRANSFERS: &str = "
application: APP
tasks: 6
sources:
  transfers: {topic: APP-transfers, columns: {payer: int, payee: int, amount: bigint}}
views:
  credits: SELECT payee AS account, sum(amount) AS amount, count(*) AS entries FROM transfers GROUP BY payee
  debits: SELECT payer AS account, sum(amount) AS amount FROM transfers GROUP BY payer
";

/// `balances` changes in the commit of an append, and `kinds` only in a later round.
const JOURNAL: &str = "
application: APP
sources:
  events: {kind: journal, topic: APP-events, partitions: 4, append: true, key: account, columns: {account: int, kind: int}}
views:
  balances: SELECT account, count(*) AS events FROM events GROUP BY account
  kinds: SELECT kind, count(*) AS events FROM events GROUP BY kind
";

fn only_row(instance: &Instance, request: &Value) -> Value {
    let (status, mut result) = instance.post("/v1/sql", request);
    assert_eq!((status, result["rows"].as_array().map(Vec::len)), (200, Some(1)), "{result}");
    result["rows"][0].take()
}

/// Gives how many transfers the views stand for.
fn audit(instance: &Instance, is_fresh: bool) -> i64 {
    let sql = "SELECT coalesce(sum(coalesce(c.amount, 0) - coalesce(d.amount, 0)), 0) AS difference, coalesce(sum(entries), 0) AS entries
               FROM credits c FULL JOIN debits d USING (account)";
    let row = only_row(instance, &json!({"sql": sql, "fresh": is_fresh}));
    assert_eq!(row["difference"], 0, "{row}");
    row["entries"].as_i64().unwrap()
}

#[test]
fn a_join_of_credits_and_debits_balances_while_input_flows_through_three_instances() {
    const STATES: usize = 15;
    let app = App::new(TRANSFERS);
    app.create_topic("transfers", 6);
    let instances = ["a", "b", "c"].map(|state| app.start(state, &["--threads", "1"]));
    instances[0].await_tasks_at(3);
    let mut dice = Rng::with_seed(1);
    let transfers = std::iter::repeat_with(|| {
        let transfer = json!({"payer": dice.u16(..500), "payee": dice.u16(..500), "amount": dice.u32(1..1000)});
        (Some(dice.u32(..).to_string()), Some(transfer.to_string()))
    });
    let mut seen = BTreeSet::new();
    let mut sent: usize = 0;
    // The producer sends in the background, so the queries between its records meet rounds at every stage.
    let flow = transfers.take(200_000).take_while(|_| {
        if sent.is_multiple_of(20) {
            seen.insert(audit(&instances[sent / 20 % 3], false));
        }
        let goes_on = seen.len() < STATES;
        sent += usize::from(goes_on);
        goes_on
    });
    app.send("transfers", flow);
    assert_eq!(seen.len(), STATES, "queries do not advance while input flows");
    assert_eq!(audit(&instances[1], true), sent as i64);
}

#[test]
fn a_query_sees_the_same_appends_in_every_view_and_its_writers_own() {
    const WRITERS: i64 = 4;
    const APPENDS: i64 = 25;
    let app = App::new(JOURNAL);
    let instances = ["a", "b"].map(|state| app.start(state, &["--threads", "1"]));
    instances[0].await_tasks_at(2);
    let sql = "SELECT (SELECT sum(events) FROM balances) AS by_account, (SELECT sum(events) FROM kinds) AS by_kind,
                      (SELECT events FROM balances WHERE account = $1) AS own";
    let append = |instance: &Instance, account: i64, number: i64| {
        let events = json!({"events": [{"id": format!("{account}-{number}"), "value": {"kind": number % 7}}]});
        assert_eq!(instance.post(&format!("/v1/journals/events/streams/{account}"), &events).0, 201);
    };
    std::thread::scope(|threads| {
        let writers = Vec::from_iter((0..WRITERS).map(|account| {
            let instance = &instances[account as usize % 2];
            threads.spawn(move || {
                for number in 1..=APPENDS {
                    append(instance, account, number);
                    let row = only_row(instance, &json!({"sql": sql, "parameters": [account]}));
                    assert_eq!((&row["own"], &row["by_account"]), (&json!(number), &row["by_kind"]), "{row}");
                }
            })
        }));
        // These come in the middle of rounds, which defers what they change in `kinds`.
        let mut number = 0;
        while !writers.iter().all(|writer| writer.is_finished()) {
            number += 1;
            append(&instances[0], WRITERS + number % 8, number);
        }
    });
}

#[test]
fn a_scan_that_is_repeated_sees_each_change() {
    const KEYS: u32 = 6000;
    let app = App::new(
        "{application: APP, tasks: 2, sources: {items: {kind: table, topic: APP-items, key: id, \
         columns: {id: int, n: int}, indexes: [[n]]}}, views: {by_n: 'SELECT n, array_agg(id) AS ids FROM items GROUP BY n'}}",
    );
    app.create_topic("items", 2);
    let instances = ["a", "b"].map(|state| app.start(state, &["--threads", "1"]));
    instances[0].await_tasks_at(2);
    let sql = "SELECT (SELECT count(*) FROM items) AS items, (SELECT sum(id * n::bigint) FROM items) AS total,
                      (SELECT sum(ids[1]) FILTER (WHERE n < 0) FROM by_n) AS marked";
    let mut dice = Rng::with_seed(1);
    let mut model = BTreeMap::new();
    let mut marked = KEYS;
    for turn in 0..12 {
        let count = if turn == 0 { 2 * KEYS } else { dice.u32(..4) };
        let mut changes = Vec::from_iter((0..count).map(|_| (dice.u32(..KEYS), dice.bool().then(|| dice.i64(0..900)))));
        // The group keeps its count, and only its element changes.
        changes.extend([(marked, None), (marked + 1, Some(-1))]);
        marked += 1;
        model.extend(changes.iter().copied());
        app.send("items", changes.iter().map(|(id, n)| (Some(id.to_string()), n.map(|n| json!({"n": n}).to_string()))));
        let products = model.iter().filter_map(|(&id, n)| Some(i64::from(id) * (*n)?));
        let expected = json!({"items": products.clone().count(), "total": products.sum::<i64>(), "marked": marked});
        for instance in &instances {
            assert_eq!(only_row(instance, &json!({"sql": sql, "fresh": true})), expected, "turn {turn}");
        }
    }
}
