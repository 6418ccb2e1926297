//! A broker that refuses topic settings as managed services do, and checks MSK's IAM tokens.

use serde_json::json;
use tempfile::TempDir;

use crate::counterparts::kafka_tool;
use crate::harness::{App, noise, viewstream};
use crate::service::{Service, free_address};

const TOPOLOGY: &str = "
application: APP-SERVICE
sources:
  notes: {topic: APP-in, time: at, columns: {note: text, at: timestamp}}
  ledger: {kind: journal, append: true, topic: APP-SERVICE-ledger, key: id, columns: {id: text}}
views:
  copy: {sql: SELECT note FROM notes, topic: APP-SERVICE-copy}
  longest: {sql: SELECT max(length(note)) AS n FROM notes, topic: APP-SERVICE-longest}
  hourly:
    sql: SELECT window_start, count(*) AS n FROM TUMBLE(notes, at, INTERVAL '1 hour') GROUP BY window_start
    grace: 1s
    retention: 1d
";
const LENGTH: usize = 5 << 20;

/// One test, since the broker takes a while to start.
#[test]
fn with_the_rules_of_managed_services() {
    let [open, iam] = [(); 2].map(|()| free_address());
    let folder = TempDir::new().unwrap();
    let classes = folder.path().join("classes").display().to_string();
    let plugins = ["tests/interop/ServicePolicy.java", "tests/interop/IamValidator.java"];
    kafka_tool(&[&["com.sun.tools.javac.Main", "-d", &classes], &plugins[..]].concat());
    let settings = [
        "create.topic.policy.class.name=ServicePolicy",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,IAM:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms=OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.server.callback.handler.class=IamValidator",
        "listener.name.iam.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;",
    ];
    let _kafka = Service::kafka(folder.path(), &open, &format!("IAM://{iam}"), &settings.map(str::to_owned));
    let mut app = App::new("");
    app.brokers = Some(open);
    app.create_topic_with("in", 1, &[("max.message.bytes", "8388608")]);
    app.send("in", [(None, Some(json!({"note": noise(LENGTH), "at": 0}).to_string()))]);

    for service in ["confluent", "express", "serverless", "redpanda"] {
        app.set_topology(&TOPOLOGY.replace("SERVICE", service));
        let instance = app.start(service, &[]);
        assert_eq!(instance.rows("longest"), [json!({"n": LENGTH})]);
        assert_eq!(instance.metric("viewstream_dead_letters_total"), 0.0);
        assert_eq!(instance.log().contains("does without"), service != "confluent", "{}", instance.log());
        instance.stop();
    }
    app.set_topology(&TOPOLOGY.replace("SERVICE", "uncompacted"));
    let (code, log) = app.start("uncompacted", &[]).exit();
    assert!(code == Some(1) && log.contains("Ask the platform team for compacted topics"), "{log}");

    app.set_topology(&TOPOLOGY.replace("SERVICE", "serverless"));
    let start_with_key = |secret_key: &str| {
        let mut command = viewstream();
        command.env("AWS_ACCESS_KEY_ID", "ann").env("AWS_SECRET_ACCESS_KEY", secret_key);
        command.env("AWS_REGION", "eu-west-1").env("AWS_EC2_METADATA_DISABLED", "true");
        let flags = ["--brokers", &iam, "-Xsasl.mechanism=AWS_MSK_IAM", "-Xsecurity.protocol=sasl_plaintext"];
        app.start_with(command, "serverless", &flags)
    };
    let (code, log) = start_with_key("shut-sesame").exit();
    assert!(code == Some(1) && log.contains("invalid_token") && !log.contains("sesame"), "{log}");
    let instance = start_with_key("open-sesame");
    assert_eq!(instance.post("/v1/journals/ledger/streams/a", &json!({"events": [{"value": {}}]})).0, 201);
}
