//! Whatever stops a run says why.

use std::net::TcpListener;

use crate::harness::{App, Instance, brokers, eventually, noise, viewstream};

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
fn a_record_larger_than_its_topic_takes_with_on_error_fail() {
    let app = with_note(&format!("on_error: fail{TOPOLOGY}"), &format!("{{\"note\": \"{}\"}}", noise(20_000)));
    // Twice, because the first run must not have committed past it.
    (0..2).for_each(|_| assert_fails(app.start("state", &[]), "view last: "));
}

#[test]
fn a_reset_that_would_lose_history() {
    let app = with_note(TOPOLOGY, "{\"note\": \"old\"}");
    let instance = app.start("state", &[]);
    instance.rows("last");
    instance.stop();
    app.trim("notes", 1);
    // The flag must win over the file.
    let properties = app.folder.path().join("kafka.properties");
    std::fs::write(&properties, "bootstrap.servers=127.0.0.1:1").unwrap();
    let reset = |flags: &[&str]| {
        let mut command = viewstream();
        command.arg("reset").arg(app.file()).arg("--kafka-config").arg(&properties);
        command.args(["--brokers", &brokers(), "--yes"]).args(flags).output().unwrap()
    };
    let refusal = String::from_utf8(reset(&[]).stderr).unwrap();
    assert!(
        refusal.starts_with("error: `last` would lose up to 1 records") && refusal.contains("--accept-data-loss"),
        "{refusal}"
    );
    assert!(reset(&["--accept-data-loss"]).status.success());
}

#[test]
fn a_users_kafka_properties_hold_under_any_name() {
    let app = with_note(TOPOLOGY, "{\"note\": \"old\"}");
    let properties =
        ["compression.type=zstd", "message.max.bytes=10000000", "session.timeout.ms=90000", "acks=all", "debug=msg"];
    let mut command = viewstream();
    command.env("VIEWSTREAM_LOG", "viewstream=debug");
    let instance =
        app.start_with(command, "state", &Vec::from_iter(properties.iter().flat_map(|property| ["-X", property])));
    assert_eq!(instance.rows("last")[0]["note"], "old");
    let log = instance.log();
    assert!(log.contains(", zstd)") && !log.contains(", lz4)"), "{log}");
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
        (["-X", "topic.auto.offset.reset=earliest"], "is set by viewstream"),
        (["-X", "acks=1"], "is set by viewstream"),
        (["--advertise", "https://views.example:8080"], "give HOST:PORT"),
        (["--listen", "0.0.0.0:0"], "needs --token, or --no-auth"),
        (["--memory", "1MiB"], "must be at least"),
    ] {
        let output = viewstream().arg("run").arg(app.file()).args(flags).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && errors.contains(message) && !errors.contains("hunter2"), "{errors}");
    }
    let in_the_clear = ["--listen", "0.0.0.0:0", "--token", "hunter2", "--access", "missing.yaml"];
    for (more, message) in [(None, "needs --tls-cert and --tls-key"), (Some("--no-tls"), "missing.yaml")] {
        let output = viewstream().arg("run").arg(app.file()).args(in_the_clear).args(more).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && errors.contains(message), "{errors}");
    }
}
