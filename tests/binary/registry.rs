//! Records that Confluent's serializers wrote, through a real registry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rdkafka::Message;
use rdkafka::message::Headers;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::counterparts::{Certificates, confluent, serve_https};
use crate::harness::{App, brokers, eventually, viewstream};
use crate::service::{Service, free_address};

const AT: &str = "2026-01-31T10:00:00.123456Z";

/// One test, since the registry takes a while to start.
#[test]
fn with_a_real_registry() {
    let address = free_address();
    let _registry = Service::start("scripts/registry", &[address.replace("127.0.0.1:", "")], &address);
    let url = format!("http://{address}/apis/ccompat/v6");
    eventually("the registry", || client().get(format!("{url}/subjects")).send().ok()?.error_for_status().ok());
    for part in [
        avro_is_read_and_written,
        protobuf_is_read,
        a_nested_message_after_a_map_is_read,
        json_with_a_header_is_read,
        an_outage_loses_nothing,
        a_lagging_registry_that_hides_unknown_ids_costs_only_bad_records,
    ] {
        part(&url);
    }
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

fn produced(app: &App, url: &str, what: &str) {
    confluent([what, &brokers(), url, &app.create_topic("in", 1)], "");
}

fn inferred(app: &App, url: &str) -> String {
    inferred_from(app, "in", &["--schema-registry", url])
}

/// What `infer` says of a topic, once that has been seen to validate.
fn inferred_from(app: &App, suffix: &str, flags: &[&str]) -> String {
    let output =
        viewstream().args(["infer", &app.topic(suffix), "--brokers", &brokers()]).args(flags).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let file = app.folder.path().join("inferred.yaml");
    std::fs::write(&file, &text).unwrap();
    let validated = viewstream().arg("validate").arg(file).output().unwrap();
    assert!(
        validated.status.success(),
        "{text}{}{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(&validated.stderr)
    );
    text
}

fn assert_has_lines(text: &str, lines: &[&str]) {
    lines.iter().for_each(|wanted| assert!(text.lines().any(|line| line.trim() == *wanted), "no {wanted} in\n{text}"));
}

fn avro_is_read_and_written(url: &str) {
    let topology = "
application: APP
sources:
  orders:
    kind: table
    topic: APP-in
    format: avro
    key: id
    key_format: avro
    columns: {id: bigint, customer: text, state: text, amount: 'decimal(10,2)', fee: double, at: timestamp, day: date, clock: time,
      token: text, address: 'struct<city text, floor int>', sizes: array<bigint>, rates: 'map<text,double>', either: text,
      count: bigint, dropped: boolean, note: text}
views:
  out: {sql: 'SELECT id, amount, at, day, clock, address, sizes, rates FROM orders', topic: APP-out, format: avro, key_format: avro}
";
    let app = App::new(topology);
    produced(&app, url, "avro");
    let instance = app.start("state", &["--schema-registry", url]);
    let first = json!({
        "id": 1, "customer": "Zoë", "state": "PAID", "amount": -12.5, "fee": 0.125, "at": AT, "day": "1969-12-31", "clock": "10:30:00.005",
        "token": "00000000-0000-0000-0000-000000000001", "address": {"city": "Oslo", "floor": null}, "sizes": [1, -2],
        "rates": {"vat": 0.1}, "either": "7", "count": 3, "dropped": true, "note": null
    });
    let mut second = first.clone();
    let changes = json!({"id": 2, "customer": "Ann", "address": null, "either": "x", "count": 1_u64 << 40, "dropped": null, "note": "new"});
    second.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    assert_eq!(instance.rows("orders"), [first, second]);
    instance.rows("out");
    instance.stop();

    let letters = app.committed("dead-letters");
    let reasons: Vec<_> = letters
        .iter()
        .map(|letter| String::from_utf8_lossy(letter.headers().unwrap().iter().last().unwrap().value.unwrap()))
        .collect();
    let causes = ["cut short", "the registry has no schema 1048575", "it is not avro", "the registry has no GUIDs"];
    assert_eq!(reasons.len(), causes.len(), "{reasons:?}");
    for (reason, expected) in reasons.iter().zip(causes) {
        assert!(reason.contains(expected), "{reason}");
    }
    let published: Value = serde_json::from_str(&confluent(["read", &brokers(), url, &app.topic("out")], "")).unwrap();
    let row = json!({
        "id": 1, "amount": "-12.50", "at": "2026-01-31 10:00:00.123456+00:00", "day": "1969-12-31", "clock": "10:30:00.005000",
        "address": {"city": "Oslo", "floor": null}, "sizes": [1, -2], "rates": {"vat": 0.1}
    });
    assert_eq!(published[0], json!([{"id": 1}, row]));
    let types = [
        "amount: decimal(10,2)",
        "address: struct<city text, floor int>",
        "count: bigint",
        "clock: time",
        "dropped: boolean",
    ];
    assert_has_lines(&inferred(&app, url), &[&types[..], &["format: avro", "key: id", "key_format: avro"]].concat());

    let rule =
        client().put(format!("{url}/config/{}-value", app.topic("out"))).json(&json!({"compatibility": "BACKWARD"}));
    rule.send().unwrap().error_for_status().unwrap();
    let changed = topology.replace("id, amount, at,", "id, count AS amount, at,");
    app.set_topology(&changed.replace("application: APP", "application: APP-changed"));
    let (code, log) = app.start("state", &["--schema-registry", url]).exit();
    assert!(
        code == Some(1) && log.contains(&format!("{}-value", app.topic("out"))) && log.contains("incompatible"),
        "{log}"
    );
}

fn protobuf_is_read(url: &str) {
    let app = App::new("
application: APP
sources:
  orders:
    kind: table
    topic: APP-in
    format: protobuf
    key: id
    key_format: protobuf
    columns: {id: bigint, customerName: text, state: text, amount: 'decimal(10,2)', at: timestamp, address: 'struct<city text, floor int>',
      sizes: array<int>, rates: 'map<text,double>', coupon: bigint, card: text, token: bytes}
");
    produced(&app, url, "protobuf");
    let empty = json!({
        "id": 0, "customerName": "", "state": "NEW", "amount": null, "at": null, "address": null, "sizes": [], "rates": {},
        "coupon": null, "card": null, "token": null
    });
    let full = json!({
        "id": 1, "customerName": "Zoë", "state": "PAID", "amount": -12.5, "at": AT, "address": {"city": "Oslo", "floor": null},
        "sizes": [1, -2], "rates": {"vat": 0.1}, "coupon": 0, "card": "visa", "token": null
    });
    assert_eq!(app.start("state", &["--schema-registry", url]).rows("orders"), [empty, full]);
    assert_has_lines(
        &inferred(&app, url),
        &["format: protobuf", "key_format: protobuf", "at: timestamp", "rates: map<text,double>", "coupon: bigint"],
    );
}

/// Its file also has Confluent's rules, and imports Google's types with no reference.
fn a_nested_message_after_a_map_is_read(url: &str) {
    let app = App::new(
        "{application: APP, sources: {deliveries: {kind: table, topic: APP-in, format: protobuf, key: id,
          columns: {id: bigint, day: text, share: 'struct<numerator bigint, denominator bigint>'}}}}",
    );
    produced(&app, url, "delivery");
    let row = json!({"id": 1, "day": "FRIDAY", "share": {"numerator": 1, "denominator": 3}});
    assert_eq!(app.start("state", &["--schema-registry", url]).rows("deliveries"), [row]);
}

fn json_with_a_header_is_read(url: &str) {
    let app = App::new(
        "{application: APP, sources: {notes: {kind: table, topic: APP-in, key: id, columns: {id: text, size: double}}}}",
    );
    produced(&app, url, "json_schema");
    assert_eq!(app.start("state", &[]).rows("notes"), [json!({"id": "a", "size": 1.5})]);
    assert_has_lines(&inferred(&app, url), &["format: json", "key: id", "size: double"]);
}

/// The registry is behind a front with TLS and a password, which can be switched off.
fn an_outage_loses_nothing(url: &str) {
    let app = App::new(
        "
application: APP
sources:
  numbers: {topic: APP-in, format: avro, columns: {n: bigint}}
  plain: {topic: APP-plain, columns: {n: bigint}}
views:
  total: SELECT count(*) AS count, sum(n) AS sum FROM numbers
  other: SELECT count(*) AS count FROM plain
",
    );
    produced(&app, url, "numbers");
    app.create_topic("plain", 1);
    let certificates = Certificates::new();
    let is_down = Arc::new(AtomicBool::new(false));
    let behind = url.to_owned();
    let client = client();
    let switch = is_down.clone();
    let front = serve_https(&certificates, move |head, _| match head.split(' ').nth(1).unwrap() {
        _ if !head.contains("Basic cmVhZGVyOnNlQGNyZXQ=") => (401, String::new()),
        // As a gateway with nothing behind it answers.
        _ if switch.load(Ordering::Relaxed) => (404, "default backend".to_owned()),
        path => client
            .get(format!("{behind}{path}"))
            .send()
            .map(|answer| (answer.status().as_u16(), answer.text().unwrap()))
            .unwrap(),
    });
    let start = |password: &str, authority: &str| {
        let url = front.replace("//", &format!("//reader:{password}@"));
        let authority = certificates.path(authority);
        app.start("state", &["--schema-registry", &url, "--schema-registry-ca", &authority])
    };
    for (password, authority, cause) in
        [("wrong-word", "server.pem", "401 Unauthorized"), ("se%40cret", "stranger.pem", "not trusted")]
    {
        let (code, log) = start(password, authority).exit();
        assert!(code == Some(1) && log.contains(cause) && !log.contains(password), "{log}");
    }
    let instance = start("se%40cret", "server.pem");
    let total = |rounds: i64| [json!({"count": rounds * 20_000, "sum": rounds * 199_990_000})];
    assert_eq!(instance.rows("total"), total(1));

    is_down.store(true, Ordering::Relaxed);
    (0..2).for_each(|_| _ = confluent(["numbers", &brokers(), url, &app.topic("in")], ""));
    eventually("several tries", || (instance.metric("viewstream_registry_failures_total") >= 2.0).then_some(()));
    app.send("plain", [(None, Some("{}".to_owned()))]);
    assert_eq!(instance.rows("other"), [json!({"count": 1})]);
    assert_eq!(instance.get("/v1/views/total/rows").1["rows"], json!(total(1)));
    is_down.store(false, Ordering::Relaxed);
    assert_eq!(instance.rows("total"), total(3));
    assert!(app.committed("dead-letters").is_empty() && !instance.log().contains("cret"));
}

/// The front answers its first requests as a follower that is behind, and an unknown id as Redpanda does under ACLs.
fn a_lagging_registry_that_hides_unknown_ids_costs_only_bad_records(url: &str) {
    let app = App::new(
        "{application: APP, sources: {numbers: {topic: APP-in, format: avro, columns: {n: bigint}}},
          views: {total: SELECT count(*) AS count FROM numbers}}",
    );
    produced(&app, url, "numbers");
    app.send("in", [(None, Some("\0\0\x0f\x7f\x7f\0".to_owned()))]);
    let certificates = Certificates::new();
    let requests = AtomicU32::new(0);
    let behind = url.to_owned();
    let client = client();
    let front = serve_https(&certificates, move |head, _| {
        let answer = client.get(format!("{behind}{}", head.split(' ').nth(1).unwrap())).send().unwrap();
        match answer.status().as_u16() {
            _ if requests.fetch_add(1, Ordering::Relaxed) < 4 => (404, json!({"error_code": 40403}).to_string()),
            404 => (403, json!({"error_code": 403, "message": "Forbidden"}).to_string()),
            status => (status, answer.text().unwrap()),
        }
    });
    let instance =
        app.start("state", &["--schema-registry", &front, "--schema-registry-ca", &certificates.path("server.pem")]);
    assert_eq!(instance.rows("total"), [json!({"count": 20_000})]);
    assert_eq!(instance.metric("viewstream_dead_letters_total"), 1.0);
}

/// Stands in for what Apicurio lacks. `answers` are by path and query, or else by path alone. Gives the flags to use it.
fn stand_in_registry(certificates: &Certificates, answers: Value) -> [String; 4] {
    let url = serve_https(certificates, move |head, _| {
        let target = head.split(' ').nth(1).unwrap();
        let path = target.split('?').next().unwrap();
        match answers.get(target).or(answers.get(path)) {
            Some(answer) if !answer.is_null() => (200, answer.to_string()),
            _ => (404, json!({"error_code": 40403}).to_string()),
        }
    });
    ["--schema-registry".to_owned(), url, "--schema-registry-ca".to_owned(), certificates.path("server.pem")]
}

#[test]
fn guids_in_headers_are_read() {
    let app = App::new(
        "
application: APP
sources:
  by_avro: {kind: table, topic: APP-avro, format: avro, key: id, key_format: avro, columns: {id: bigint, city: text}}
  by_protobuf:
    kind: table
    topic: APP-protobuf
    format: protobuf
    key: id
    key_format: protobuf
    columns: {id: bigint, address: struct<city text>}
  by_json: {kind: table, topic: APP-json, key: city, columns: {city: text}}
",
    );
    for suffix in ["avro", "protobuf", "json"] {
        app.create_topic(suffix, 1);
    }
    let answers = confluent(["ids_in_headers", &brokers(), "mock://", &app.name], "");
    let certificates = Certificates::new();
    let flags = stand_in_registry(&certificates, serde_json::from_str(&answers).unwrap());
    let flags = flags.each_ref().map(String::as_str);
    let instance = app.start("state", &flags);
    assert_eq!(instance.rows("by_avro"), [json!({"id": 1, "city": "Oslo"})]);
    assert_eq!(
        instance.rows("by_protobuf"),
        [json!({"id": 0, "address": null}), json!({"id": 1, "address": {"city": "Oslo"}})]
    );
    assert_eq!(instance.rows("by_json"), [json!({"city": "Oslo"})]);
    assert_has_lines(&inferred_from(&app, "avro", &flags), &["format: avro", "key_format: avro", "city: text"]);
    assert_has_lines(&inferred_from(&app, "protobuf", &flags), &["format: protobuf", "customer_name: text"]);
}

/// The same bytes, with the same id, are in three topics.
#[test]
fn an_id_and_its_references_are_those_of_the_subjects_context() {
    let app = App::new(
        "
application: APP
sources:
  in_context: {kind: table, topic: APP-context, format: avro, key: id, columns: {id: text, size: text}}
  in_default: {kind: table, topic: APP-default, format: avro, key: id, columns: {id: text, size: text}}
  no_subject: {kind: table, topic: APP-none, format: avro, key: id, columns: {id: text, size: text}}
",
    );
    for suffix in ["context", "default", "none"] {
        app.create_topic(suffix, 1);
        app.send(suffix, [(Some("a".to_owned()), Some("\0\0\0\0\x01\0".to_owned()))]);
    }
    let record = |subject: &str, reference: &str| {
        let schema = json!({"type": "record", "name": "R", "fields": [{"name": "size", "type": "Size"}]});
        let references = json!([{"name": "Size", "subject": reference, "version": 1}]);
        json!({"subject": subject, "schema": schema.to_string(), "references": references})
    };
    let size =
        |symbol: &str| json!({"schema": json!({"type": "enum", "name": "Size", "symbols": [symbol]}).to_string()});
    let id_in = |suffix: &str| format!("/schemas/ids/1?subject={}-value", app.topic(suffix));
    let answers = Value::from_iter([
        (id_in("context"), record(&format!(":.eu:{}-value", app.topic("context")), "size")),
        (id_in("default"), record(&format!("{}-value", app.topic("default")), "size")),
        (id_in("none"), Value::Null),
        ("/schemas/ids/1".to_owned(), record(":.eu:R", ":.us:size")),
        ("/subjects/size/versions/1".to_owned(), size("DEFAULT")),
        ("/subjects/:.eu:size/versions/1".to_owned(), size("EU")),
        ("/subjects/:.us:size/versions/1".to_owned(), size("US")),
    ]);
    let certificates = Certificates::new();
    let flags = stand_in_registry(&certificates, answers);
    let instance = app.start("state", &flags.each_ref().map(String::as_str));
    for (source, expected) in [("in_context", "EU"), ("in_default", "DEFAULT"), ("no_subject", "US")] {
        assert_eq!(instance.rows(source), [json!({"id": "a", "size": expected})]);
    }
}
