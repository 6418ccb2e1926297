//! Real Kafka that is away, far off or throttled.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use crate::counterparts::kafka_tool;
use crate::faults::{TOPOLOGY, balances, check_topics, send};
use crate::harness::{App, brokers, eventually, noise};
use crate::relay::{Link, relay};
use crate::service::{Service, free_address};

#[test]
fn an_outage_and_a_slow_link_are_outlasted() {
    let [direct, behind] = [(); 2].map(|()| free_address());
    let link = Arc::<Link>::default();
    let mut app = App::new(TOPOLOGY);
    let relayed = relay(behind.clone(), link.clone());
    let settings = [
        format!("advertised.listeners=PLAINTEXT://{direct},RELAYED://{relayed}"),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT".to_owned(),
    ];
    let _kafka = Service::kafka(&app.folder.path().join("kafka"), &direct, &format!("RELAYED://{behind}"), &settings);
    app.brokers = Some(direct);
    app.create_topic("payments", 2);
    let [staying, leaving] = ["a", "b"].map(|state| app.start(state, &["--brokers", &relayed]));
    staying.await_members(2);
    send(&app, 0);
    assert_eq!(staying.rows("balances"), balances(1));

    link.is_cut.store(true, Ordering::Relaxed);
    send(&app, 1);
    eventually("the stall", || staying.stall().filter(|reason| reason.contains("out of reach")));
    // The status can have it from the other instance first.
    eventually("its metric", || (staying.metric("viewstream_stalled{cause=\"kafka\"}") == 1.0).then_some(()));
    assert_eq!(staying.get("/healthz").0, 200, "a restart would not help");
    leaving.stop();
    link.is_cut.store(false, Ordering::Relaxed);
    assert_eq!(staying.rows("balances"), balances(2));
    eventually("the stall to end", || (staying.metric("viewstream_stalled") == 0.0).then_some(()));

    link.delay_ms.store(150, Ordering::Relaxed);
    send(&app, 2);
    assert_eq!(staying.rows("balances"), balances(3));
    check_topics(&app, 3);
}

#[test]
fn under_a_quota_commits_are_not_done_over_and_over() {
    const RECORDS: usize = 4000;
    let app = App::new(
        "{application: APP, sources: {notes: {topic: APP-in, columns: {note: text}}},
          views: {copy: {sql: SELECT * FROM notes, topic: APP-out}, n: SELECT count(*) AS n FROM notes}}",
    );
    app.create_topic("in", 1);
    app.send("in", (0..RECORDS).map(|_| (None, Some(json!({"note": noise(1000)}).to_string()))));
    let quota = "--alter --add-config producer_byte_rate=100000 --entity-type clients --entity-name";
    let command = format!("org.apache.kafka.tools.ConfigCommand --bootstrap-server {} {quota} {}", brokers(), app.name);
    kafka_tool(&Vec::from_iter(command.split(' ')));
    let instance = app.start("state", &["-X", &format!("client.id={}", app.name)]);
    assert_eq!(instance.rows("n"), [json!({"n": RECORDS})]);
    assert!(instance.metric("viewstream_recoveries_total") <= 2.0);
    eventually("the last markers", || (app.committed("out").len() == RECORDS).then_some(()));
}
