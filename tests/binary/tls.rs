//! HTTPS, for clients and between instances. Each certificate is its own authority.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use reqwest::blocking::Client;
use reqwest::{Certificate, Method};

use crate::counterparts::Certificates;
use crate::harness::{App, Instance, eventually, viewstream};

const TOPOLOGY: &str = "
application: APP
sources:
  notes: {topic: APP-notes, key: id, columns: {id: int}}
views:
  counts: SELECT id, count(*) AS notes FROM notes GROUP BY id
";
const TOKEN: &str = "sesame";

fn app() -> App {
    let app = App::new(TOPOLOGY);
    app.create_topic("notes", 4);
    app.send("notes", (0..20).map(|id| (Some(id.to_string()), Some("{}".to_owned()))));
    app
}

fn trusting(certificates: &Certificates, name: &str) -> Client {
    let authority = Certificate::from_pem(certificates.text(&format!("{name}.pem")).as_bytes()).unwrap();
    Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([authority]).build().unwrap()
}

/// It shows the certificate `name`, and trusts those in the file `authorities`.
fn start(app: &App, certificates: &Certificates, name: &str, authorities: &str) -> Instance {
    let flags = [
        format!("--token={TOKEN}"),
        format!("--tls-cert={}", certificates.path(&format!("{name}.pem"))),
        format!("--tls-key={}", certificates.path(&format!("{name}.key"))),
        format!("--tls-ca={}", certificates.path(authorities)),
    ];
    let mut instance = app.start(name, &flags.each_ref().map(String::as_str));
    instance.token = Some(TOKEN);
    instance.client = Some(trusting(certificates, name));
    instance
}

fn await_refusal(instance: &Instance, words: &str) {
    eventually(words, || {
        let answer = instance.request("/v1/views/counts/rows");
        (answer.status() == 503 && answer.text().unwrap().contains(words)).then_some(())
    });
}

#[test]
fn instances_check_each_other_and_take_up_new_files() {
    let app = app();
    let certificates = Certificates::new();
    let replace = |file: &str, text: String| fs::write(certificates.path(file), text).unwrap();
    replace("authorities.pem", certificates.text("server.pem"));
    let near = start(&app, &certificates, "server", "authorities.pem");
    let mut far = start(&app, &certificates, "stranger", "server.pem");
    far.await_tasks_at(2);
    assert_eq!(far.rows("counts").len(), 20);
    await_refusal(&near, "certificate verify failed");
    replace("authorities.pem", certificates.text("server.pem") + &certificates.text("stranger.pem"));
    assert_eq!(near.rows("counts").len(), 20);

    let query = |url: &str, authority: &str| {
        let mut command = viewstream();
        command.args(["query", "counts", "--output", "jsonl", "--token", TOKEN, "--url", url]);
        let output = command.arg("--tls-ca").arg(certificates.path(authority)).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(query(&near.url, "server.pem").lines().count(), 20);
    assert!(query(&near.url, "client.pem").contains("certificate verify failed"));
    assert!(query(&near.url.replace("127.0.0.1", "localhost"), "server.pem").contains("mismatch"));
    assert!(query(&near.url.replace("https", "http"), "server.pem").contains("this port has TLS"));

    replace("stranger.pem", certificates.text("client.pem"));
    eventually("the warning", || far.log().contains("it is not the key of").then_some(()));
    assert_eq!(far.get("/healthz").0, 200);
    replace("stranger.key", certificates.text("client.key"));
    far.client = Some(trusting(&certificates, "client"));
    eventually("the new certificate", || far.call(Method::GET, "/healthz").send().ok());
    assert_eq!(far.log().matches("stays in use").count(), 1);
}

#[test]
fn nothing_is_sent_in_the_clear_to_a_peer_beyond_loopback() {
    let app = app();
    let certificates = Certificates::new();
    // 0.0.0.0 does not count as loopback, but a connection to it would come here.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let advertised = format!("0.0.0.0:{}", listener.local_addr().unwrap().port());
    let _plain = app.start("plain", &["--token", TOKEN, "--advertise", &advertised]);
    let secured = start(&app, &certificates, "server", "server.pem");
    secured.await_tasks_at(2);
    await_refusal(&secured, "has no TLS");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_bad_file_stops_the_start() {
    let app = App::new(TOPOLOGY);
    let certificates = Certificates::new();
    fs::write(certificates.path("half.pem"), &certificates.text("server.pem")[..500]).unwrap();
    let flags = ["--tls-cert", "--tls-key", "--tls-ca"];
    for (files, wrong, message) in [
        (["absent.pem", "server.key", "server.pem"], 0, "No such file"),
        (["half.pem", "server.key", "server.pem"], 0, "it must hold one or more whole certificates"),
        (["server.pem", "server.pem", "server.pem"], 1, "it must hold a whole private key"),
        (["server.pem", "client.key", "server.pem"], 1, "it is not the key of"),
        (["server.pem", "server.key", "server.key"], 2, "it must hold one or more whole certificates"),
    ] {
        let paths = files.map(|file| certificates.path(file));
        let arguments = flags.iter().zip(&paths).map(|(flag, path)| format!("{flag}={path}"));
        let output = viewstream().arg("run").arg(app.file()).args(arguments).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        let expected = format!("{} {}: {message}", flags[wrong], paths[wrong]);
        assert!(output.status.code() == Some(2) && errors.contains(&expected), "{errors}");
    }
}
