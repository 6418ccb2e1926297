//! A broker with TLS, SASL and ACLs on.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::Method;
use serde_json::json;

use crate::counterparts::{Certificates, confluent, serve_https};
use crate::harness::{App, Instance, eventually, viewstream};
use crate::service::{Service, free_address};

const TOPOLOGY: &str = "
application: APP
sources:
  numbers: {topic: APP-in, columns: {n: int}}
  ledger: {kind: journal, append: true, topic: APP-ledger, key: id, columns: {id: text}}
views:
  total: {sql: SELECT sum(n) AS total FROM numbers, topic: APP-out}
";
const PASSWORD: &str = "open-sesame";

struct Secured {
    /// Whoever comes by this address may do anything.
    open: String,
    sasl: String,
    mutual: String,
    certificates: Certificates,
    _broker: Service,
}

impl Secured {
    fn start() -> Self {
        let [open, sasl, mutual] = [(); 3].map(|()| free_address());
        let certificates = Certificates::new();
        std::fs::write(
            certificates.path("store.pem"),
            certificates.text("server.key") + &certificates.text("server.pem"),
        )
        .unwrap();
        let login = |mechanism: &str, module: &str, options: &str| {
            format!(
                "listener.name.sasl_ssl.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module} required {options};"
            )
        };
        let mut arguments = vec![
            format!("ssl.keystore.location={}", certificates.path("store.pem")),
            format!("ssl.truststore.location={}", certificates.path("client.pem")),
            login("plain", "plain.PlainLoginModule", &format!("user_ann=\"{PASSWORD}\"")),
            login("scram-sha-512", "scram.ScramLoginModule", ""),
            login("oauthbearer", "oauthbearer.OAuthBearerLoginModule", "unsecuredLoginStringClaim_sub=\"broker\""),
        ];
        let settings = "ssl.keystore.type=PEM ssl.truststore.type=PEM ssl.client.auth=required super.users=User:ANONYMOUS \
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT \
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER ssl.principal.mapping.rules=RULE:^CN=client$/ann/ \
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
        arguments.extend(settings.split(' ').map(str::to_owned));
        let listeners = format!("SASL_SSL://{sasl},SSL://{mutual}");
        let _broker = Service::kafka(certificates.path("node").as_ref(), &open, &listeners, &arguments);
        confluent(["add_scram_user", &open, "http://unused", "ann"], PASSWORD);
        Self { open, sasl, mutual, certificates, _broker }
    }

    /// An application whose user has those ACLs that `explain` lists and that do not have `withheld` in them.
    fn app(&self, withheld: &str) -> App {
        let mut app = App::new(TOPOLOGY);
        app.brokers = Some(self.open.clone());
        app.create_topic("in", 1);
        app.send("in", [(None, Some(r#"{"n": 7}"#.to_owned())), (None, Some("bad".to_owned()))]);
        let explained =
            String::from_utf8(viewstream().arg("explain").arg(app.file()).output().unwrap().stdout).unwrap();
        let acls = explained.split_once("\nACLs\n").unwrap().1.lines().filter(|line| !line.contains(withheld));
        confluent(["grant", &self.open, "http://unused", "ann"], &acls.collect::<Vec<_>>().join("\n"));
        app
    }

    /// Later properties override earlier ones.
    fn flags(&self, properties: &str) -> Vec<String> {
        let (address, protocol) =
            if properties.contains("sasl.") { (&self.sasl, "sasl_ssl") } else { (&self.mutual, "ssl") };
        let all = format!("security.protocol={protocol} ssl.ca.location=./server.pem {properties}");
        let all =
            all.split_whitespace().map(|property| format!("-X{}", property.replace("./", &self.certificates.path(""))));
        all.chain([format!("--brokers={address}")]).collect()
    }

    fn run(&self, app: &App, properties: &str) -> Instance {
        app.start("state", &self.flags(properties).iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn assert_refused(&self, app: &App, properties: &str, words: &[&str]) {
        let (code, log) = self.run(app, properties).exit();
        let complaints: Vec<&str> =
            log.lines().filter(|line| line.contains("ERROR") || line.contains("WARN")).collect();
        let names_it = matches!(&*complaints, [line] if words.iter().all(|word| line.contains(word)));
        assert!(code == Some(1) && names_it && !log.contains("sesame"), "{properties}: no {words:?} in\n{log}");
    }
}

/// One test, since the broker takes a while to start.
#[test]
fn with_a_secured_broker() {
    let broker = Secured::start();
    let issuer = serve_https(&broker.certificates, |_, body| {
        assert!(String::from_utf8(body).unwrap().contains("grant_type=client_credentials"));
        let parts = [json!({"alg": "none"}), json!({"sub": "ann", "exp": 4_000_000_000_u64})];
        let [head, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        (200, json!({"access_token": format!("{head}.{claims}.")}).to_string())
    });
    let scram = format!("sasl.mechanism=SCRAM-SHA-512 sasl.username=ann sasl.password={PASSWORD}");
    let plain = format!("{scram} sasl.mechanism=PLAIN");
    let oidc = format!(
        "sasl.mechanism=OAUTHBEARER sasl.oauthbearer.method=oidc sasl.oauthbearer.client.id=ann \
         sasl.oauthbearer.client.secret={PASSWORD} sasl.oauthbearer.token.endpoint.url={issuer} https.ca.location=./server.pem"
    );
    let app = broker.app("nothing");
    for (round, properties) in
        (1..).zip([&*scram, &plain, &oidc, "ssl.certificate.location=./client.pem ssl.key.location=./client.key"])
    {
        let instance = broker.run(&app, properties);
        assert_eq!(instance.rows("total"), [json!({"total": 7 * round})], "{properties}");
        assert_eq!(
            instance.post("/v1/journals/ledger/streams/a", &json!({"events": [{"value": {}}]})).1["version"],
            round
        );
        assert!(!instance.log().contains("sesame") && !instance.log().contains("ACL"), "{}", instance.log());
        instance.stop();
        app.send("in", [(None, Some(r#"{"n": 7}"#.to_owned()))]);
    }

    app.set_topology(&TOPOLOGY.replace("topic: APP-out", "topic: APP-out, revision: 2"));
    broker.assert_refused(&app, &scram, &["-out", "an ACL is missing"]);
    confluent(["grant", &broker.open, "http://unused", "ann"], &format!("topic {}: Read", app.topic("out")));
    let instance = broker.run(&app, &scram);
    assert_eq!(instance.rows("total"), [json!({"total": 35})]);
    assert!(instance.log().contains("`total` will be rebuilt"), "the refused start had already changed the topology");
    instance.stop();

    a_revoked_right_stalls_it_until_it_is_back(&broker, &scram);

    for (properties, words) in [
        (format!("{scram} sasl.password=shut-sesame"), "invalid credentials"),
        (format!("{plain} sasl.password=shut-sesame"), "Invalid username or password"),
        (format!("{scram} ssl.ca.location=./stranger.pem"), "certificate is not trusted"),
        (String::new(), "does not accept our certificate"),
    ] {
        broker.assert_refused(&app, &properties, &[words]);
    }
    for (withheld, resource) in [
        ("-in:", "-in"),
        ("-out:", "-out"),
        ("topics prefixed", "-vs-"),
        ("group", "group"),
        ("transactional", "transactions"),
    ] {
        broker.assert_refused(&broker.app(withheld), &scram, &[resource, "an ACL is missing"]);
    }
}

fn a_revoked_right_stalls_it_until_it_is_back(broker: &Secured, properties: &str) {
    let app = broker.app("nothing");
    let instance = broker.run(&app, properties);
    let path = "/v1/journals/ledger/streams/a";
    assert_eq!(instance.post(path, &json!({"events": [{"value": {}}]})).0, 201);
    let acl = format!("topic {}: Write", app.topic("ledger"));
    confluent(["revoke", &broker.open, "http://unused", "ann"], &acl);
    let reason = eventually("the stall", || {
        let answer = instance.call(Method::POST, path).json(&json!({"events": [{"value": {}}]})).send().unwrap();
        assert!(!answer.status().is_client_error(), "{answer:?}");
        instance.stall()
    });
    assert!(reason.contains("an ACL is missing"), "{reason}");
    confluent(["grant", &broker.open, "http://unused", "ann"], &acl);
    assert_eq!(instance.post(path, &json!({"events": [{"value": {}}]})).0, 201);
}
