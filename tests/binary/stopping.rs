//! Whatever stops a run says why.

use std::net::TcpListener;

use crate::harness::{App, Instance, brokers, eventually, viewstream};

const TOPOLOGY: &str = "
application: APP
sources:
  notes: {topic: APP-notes, key: k, columns: {k: text, note: text, n: int}}
views:
  last:
    sql: SELECT k, last_value(note) AS note FROM notes GROUP BY k
    topic: APP-last
    topic_config: {max.message.bytes: 2000}
";

fn with_note(topology: &str, value: &str) -> App {
    let app = App::new(topology);
    app.create_topic("notes", 1);
    app.send("notes", [(Some("the-key".to_owned()), Some(value.to_owned()))]);
    app
}

fn assert_fails(instance: Instance, message: &str) {
    let (code, log) = instance.exit();
    assert!(code == Some(1) && log.contains(message), "{code:?}: {log}");
}

#[test]
fn a_missing_topic() {
    let app = App::new(TOPOLOGY);
    assert_fails(app.start("state", &[]), &format!("a source topic does not exist: {}", app.topic("notes")));
}

#[test]
fn an_unreachable_broker() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let app = App::new(TOPOLOGY);
    assert_fails(
        app.start("state", &["--brokers", &closed, "--connect-timeout", "1s"]),
        &format!("cannot reach Kafka at {closed}"),
    );
}

#[test]
fn a_bad_record_with_on_error_fail() {
    let app = with_note(&format!("on_error: fail{TOPOLOGY}"), "{\"n\": 1.5}");
    assert_fails(app.start("state", &[]), "source notes, partition 0, offset 0: `n`: cannot read `1.5` as int");
}

#[test]
fn a_record_larger_than_its_topic_takes() {
    let note: String = std::iter::repeat_with(fastrand::alphanumeric).take(20_000).collect();
    let app = with_note(TOPOLOGY, &format!("{{\"note\": \"{note}\"}}"));
    // Twice, because the first run must not have committed past it.
    (0..2).for_each(|_| assert_fails(app.start("state", &[]), "`last`, key the-key: topic"));
}

#[test]
fn a_shared_state_directory_and_a_changed_topology_until_reset() {
    let app = with_note(TOPOLOGY, "{\"note\": \"old\"}");
    let reset = || viewstream().arg("reset").arg(app.file()).args(["--brokers", &brokers(), "--yes"]).output().unwrap();
    let instance = app.start("state", &[]);
    assert_eq!(instance.rows("last")[0]["note"], "old");
    assert_fails(app.start("state", &[]), "is in use by another viewstream process");
    assert!(String::from_utf8_lossy(&reset().stderr).contains("still has running instances"));
    instance.stop();

    app.set_topology(&TOPOLOGY.replace("last_value(note)", "upper(max(note))"));
    assert_fails(app.start("state", &[]), "`last`: its meaning has changed");
    assert!(reset().status.success());
    eventually("the topics to go", || {
        (!String::from_utf8_lossy(&reset().stdout).contains("deleted topic")).then_some(())
    });
    assert_eq!(app.start("state", &[]).rows("last")[0]["note"], "OLD");
}

#[test]
fn bad_settings_are_refused_without_showing_secrets() {
    let app = App::new(TOPOLOGY);
    for (flags, message) in [
        (["-X", "sasl.pasword=hunter2"], "`sasl.pasword` is not a librdkafka property"),
        (["-X", "isolation.level=read_uncommitted"], "is set by viewstream"),
        (["--listen", "0.0.0.0:0"], "needs --token, or --no-auth"),
        (["--memory", "1MiB"], "must be at least"),
    ] {
        let output = viewstream().arg("run").arg(app.file()).args(flags).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && errors.contains(message) && !errors.contains("hunter2"), "{errors}");
    }
}
