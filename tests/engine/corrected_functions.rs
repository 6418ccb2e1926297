//! What an upgrade does with state that was computed with a function from before its correction.
//! `tests/fixtures/corrected-functions/README.md` says what the first release stored.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::dumped_topics::with_dumped_topics;
use super::plan;
use super::shop::{rows, send, topology};
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::plan::{DeployAction, Lineage, explain_text};
use crate::runtime::{Accepted, Agreement, DeployRequest, preview};
use crate::sql::{self, Streams};
use crate::topology::{Diagnostics, read};

const OLD_RESULTS: Accepted = Accepted { data_loss: false, old_results: true };
const DATA_LOSS: Accepted = Accepted { data_loss: true, old_results: false };

fn left_by_first_release() -> Cluster {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/corrected-functions");
    with_dumped_topics(&fixture, plan(&fs::read_to_string(fixture.join("topology.yaml")).unwrap()))
}

/// Gives the names of what it has rebuilt.
fn upgrade(cluster: &mut Cluster, accepted: Accepted) -> Vec<String> {
    let request = DeployRequest { instance: "new", agreement: Agreement::Unknown, accepted };
    cluster.deploy(&cluster.plan, &cluster.broker, request).unwrap();
    // What was accepted once need not be again.
    let instance = cluster.start(0).unwrap();
    let builds = instance.manifest.lineage.builds.iter();
    builds.filter(|(_, build)| build.epoch > 0).map(|(name, _)| name.clone()).collect()
}

fn send_event(cluster: &Cluster) {
    let event = json!({"k": "a", "at": "2026-03-02T11:00:00Z", "d": "2.50"});
    send(cluster, "events", 0, event);
}

fn delete_item(cluster: &Cluster, id: &str) {
    let tombstone = ProducerRecord::new(Some(id.into()), None);
    cluster.broker.append(ProduceBatch::to(Partition::new(&"items".into(), 0), vec![tombstone])).unwrap();
}

#[test]
fn wrong_state_that_nothing_can_compute_again_stops_the_upgrade_before_anything_is_written() {
    let mut cluster = left_by_first_release();
    let records = cluster.broker.committed("app-vs-control").len();
    let refusal = cluster.start(0).err().unwrap().to_string();
    assert_eq!(cluster.broker.committed("app-vs-control").len(), records);
    assert!(cluster.broker.describe_topics(&["app-vs-item_days.e1-changelog".into()]).unwrap()[0].is_none());
    for words in ["`event_days`", "to_char(", "`event_total`", "--accept-old-results", "--accept-data-loss"] {
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn the_preview_shows_what_an_upgrade_would_do() {
    let cluster = left_by_first_release();
    let mut previews = preview(&cluster.plan, &cluster.broker, Accepted::default()).unwrap().unwrap();
    previews.retain(|preview| preview.action != DeployAction::Keep || !preview.notes.is_empty());
    let outcomes = previews.iter().map(|preview| match &preview.action {
        DeployAction::Refuse(_) => format!("refuse {}", preview.name),
        DeployAction::Rebuild(_) => format!("rebuild {}", preview.name),
        _ => format!("warn of {}", preview.name),
    });
    let expected = [
        "refuse event_days",
        "warn of event_means",
        "refuse event_total",
        "rebuild item_dates",
        "rebuild item_days",
        "rebuild item_total",
    ];
    assert_eq!(Vec::from_iter(outcomes), expected);
}

#[test]
fn views_of_a_table_are_rebuilt_from_its_stored_rows() {
    let mut cluster = left_by_first_release();
    assert_eq!(upgrade(&mut cluster, OLD_RESULTS), ["item_dates", "item_days", "item_total"]);
    assert_eq!(rows(&mut cluster, "item_days"), "{day:2026-03-01,n:2}{day:2026-03-02,n:1}{day:9999-12-31,n:1}");
    assert_eq!(rows(&mut cluster, "item_total"), "{total:13}");
    assert!(rows(&mut cluster, "item_dates").ends_with("{day:9999-12-31T00:00:00Z,n:1}"));

    delete_item(&cluster, "1");
    delete_item(&cluster, "4");
    assert_eq!(rows(&mut cluster, "item_days"), "{day:2026-03-01,n:1}{day:2026-03-02,n:1}");
    assert_eq!(rows(&mut cluster, "item_total"), "{total:6}");
    assert_eq!(rows(&mut cluster, "item_dates"), "{day:2026-03-01T00:00:00Z,n:1}{day:2026-03-02T00:00:00Z,n:1}");
}

#[test]
fn views_of_a_trimmed_stream_can_keep_their_old_results() {
    let mut cluster = left_by_first_release();
    upgrade(&mut cluster, OLD_RESULTS);
    send_event(&cluster);
    assert_eq!(rows(&mut cluster, "event_days"), "{day:2026-03-02,n:1}{day:YYYY-MM-DD,n:3}");
    assert_eq!(rows(&mut cluster, "event_total"), "{total:6}");
}

#[test]
fn accepting_the_loss_rebuilds_only_the_views_whose_state_is_wrong() {
    let mut cluster = left_by_first_release();
    let rebuilt = upgrade(&mut cluster, DATA_LOSS);
    assert_eq!(rebuilt, ["event_days", "event_total", "item_dates", "item_days", "item_total"]);
    send_event(&cluster);
    assert_eq!(rows(&mut cluster, "event_days"), "{day:2026-03-02,n:1}");
    assert_eq!(rows(&mut cluster, "event_total"), "{total:3}");

    assert_eq!(rows(&mut cluster, "event_count"), "{n:4}");
    assert_eq!(rows(&mut cluster, "event_dates"), "{day:2026-03-01T00:00:00Z,n:2}{day:2026-03-02T00:00:00Z,n:2}");
    let published = cluster.broker.committed("means").pop().unwrap();
    let row: Value = serde_json::from_slice(published.record.value.as_ref().unwrap()).unwrap();
    assert_eq!(row["mean"].as_f64(), Some(1.875));
}

#[test]
fn state_depends_only_on_the_expressions_upstream_of_it() {
    let sources = [
        "events: {columns: {k: text, at: timestamp}}",
        "items: {kind: table, key: k, columns: {k: text, at: timestamp}}",
    ];
    let years = "years: SELECT k, to_char(at, 'YYYY') AS y FROM events";
    let latest = "latest: SELECT k, to_char(max(at), 'YYYY') AS y FROM events GROUP BY k";
    for (sql, is_dependent) in [
        ("SELECT k, to_char(max(at), 'YYYY') AS y FROM events GROUP BY k", false),
        ("SELECT y, count(*) AS n FROM latest GROUP BY y", true),
        ("SELECT y, count(*) AS n FROM years GROUP BY y", true),
        ("SELECT y.y, i.at FROM years y JOIN items FOR SYSTEM_TIME AS OF PROCTIME() AS i ON i.k = y.k", false),
        ("SELECT k, to_char(at, 'YYYY') AS y FROM items", true),
        ("SELECT e.k FROM events e JOIN items i ON e.k = i.k AND to_char(greatest(e.at, i.at), 'YYYY') > e.k", true),
        ("SELECT max(date_trunc('day', at)) AS day FROM events", false),
        ("SELECT max(date_trunc('day', at)) AS day FROM items", true),
    ] {
        let view = format!("v: {sql}");
        let layouts = topology(&sources, &[years, latest, view.as_str()]).layouts();
        assert_eq!(!layouts["v"].functions.is_empty(), is_dependent, "{sql}");
    }
}

#[test]
fn state_depends_only_on_the_columns_that_it_reads() {
    let sources = [
        "events: {columns: {k: text, at: timestamp, d: 'decimal(10,2)'}}",
        "items: {kind: table, key: k, columns: {k: text, at: timestamp}}",
    ];
    let wide = "wide: SELECT k, d / 3 AS third, to_char(at, 'YYYY') AS y FROM events";
    let latest = "latest: SELECT k, to_char(max(at), 'YYYY') AS y FROM events GROUP BY k";
    let lookup = "FROM wide w JOIN items FOR SYSTEM_TIME AS OF PROCTIME() AS i ON i.k";
    let union = "FROM (SELECT k, upper(k) AS y FROM events UNION ALL SELECT k, y FROM wide)";
    let first = "FROM wide QUALIFY row_number() OVER (PARTITION BY k) = 1";
    let year = Some("to_char(timestamp, text)");
    let quotient = Some("/(numeric, numeric)");
    for (query, expected) in [
        ("SELECT k, count(*) AS n FROM wide GROUP BY k", None),
        ("SELECT max(upper(y)) AS y FROM wide", year),
        ("SELECT count(*) AS n FROM wide WHERE third > 1", quotient),
        ("SELECT count(*) FILTER (WHERE y > k) AS n FROM wide", year),
        (format!("SELECT max(k) AS k {union}").as_str(), None),
        (format!("SELECT max(y) AS y {union}").as_str(), year),
        (format!("SELECT max(w.k) AS k {lookup} = w.k").as_str(), None),
        (format!("SELECT max(w.y) AS y {lookup} = w.k").as_str(), year),
        (format!("SELECT max(w.k) AS k {lookup} = w.y").as_str(), year),
        // These are not stored, but may be on their way to another task.
        (format!("SELECT k, y {first}").as_str(), None),
        (format!("SELECT k, third {first}").as_str(), quotient),
        // A row for which `y` failed was never counted, and would now be retracted.
        ("SELECT count(k) AS n FROM latest", year),
        // The changelog lists these as exceptions.
        ("SELECT max(initcap(k)) AS k, max(CAST(k AS timestamp)) AS at FROM events", None),
    ] {
        let view = format!("v: {query}");
        let layouts = topology(&sources, &[wide, latest, view.as_str()]).layouts();
        let functions = Vec::from_iter(layouts["v"].functions.keys().map(String::as_str));
        assert_eq!(functions, expected.as_slice(), "{query}");
    }
}

#[test]
fn a_source_that_reads_a_published_quotient_with_too_few_places_is_warned_of() {
    for (third, is_warned) in [("d / 3", true), ("CAST(d / 3 AS decimal(20,6))", false)] {
        let text = format!(
            "application: app
sources:
  events: {{columns: {{d: 'decimal(10,2)'}}}}
  again: {{topic: thirds, columns: {{third: 'decimal(20,6)'}}}}
views:
  thirds: {{sql: 'SELECT {third} AS third FROM events', topic: thirds}}
"
        );
        let mut diagnostics = Diagnostics::default();
        let declared = read(&text, &|_| None, &mut diagnostics);
        assert!(sql::compile(&declared, &text, Streams::AsDeclared, &mut diagnostics).is_some());
        let report = diagnostics.render("topology", &text, false);
        assert_eq!(report.contains("CAST(... AS decimal(20,6))"), is_warned, "{report}");
    }
}

#[test]
fn a_setting_that_confirms_how_a_source_was_read_keeps_its_state() {
    let with = |settings: &str| {
        let source = format!("items: {{kind: table, key: id, {settings}, columns: {{id: int, at: timestamp}}}}");
        topology(&[source.as_str()], &["n: SELECT count(*) AS n FROM items"])
    };
    let debezium = "format: debezium-json";
    let millis = "format: debezium-json, timestamp_unit: {at: millis}";
    let micros = "format: debezium-json, timestamp_unit: {at: micros}";
    for (before, after, is_kept) in [
        ("format: json", "envelope: none", true),
        ("envelope: connect", "envelope: none", false),
        ("format: json", "timestamp_unit: {at: millis}", true),
        ("format: json", "timestamp_unit: {at: micros}", false),
        (debezium, millis, true),
        (debezium, micros, true),
        (debezium, "format: debezium-json, timestamp_unit: {at: nanos}", false),
        (micros, millis, false),
    ] {
        let (_, actions) = Lineage::first(&with(before)).evolve(&with(after));
        assert_eq!(actions.iter().all(|(_, action)| *action == DeployAction::Keep), is_kept, "{before} to {after}");
    }
}

#[test]
fn a_computed_event_time_matters_only_to_what_uses_it() {
    let source = r#"events: {time: "CAST(to_char(at, 'YYYY-MM-DD') AS timestamp)", columns: {at: timestamp}}"#;
    let count = "n: SELECT count(*) AS n FROM events";
    let days = "days: SELECT max(CAST(to_char(at, 'YYYY-MM-DD') AS timestamp)) AS day FROM events";
    let layouts = topology(&[source], &[count, days]).layouts();
    assert!(layouts["n"].functions.is_empty());
    assert!(!layouts["days"].functions.is_empty());
}

#[test]
fn explain_names_the_corrections_in_a_view() {
    let views = ["years: SELECT to_char(at, 'YYYY') AS y FROM events", "n: SELECT count(*) AS n FROM years"];
    let text = explain_text(&topology(&["events: {columns: {at: timestamp}}"], &views));
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("changed since")));
    assert_eq!(lines, ["  changed since 0.1.0: to_char(timestamp, text) (values)"]);
}
