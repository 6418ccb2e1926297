//! The other programs of a Kafka estate: servers, certificates, and Confluent's Python client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::service::ROOT;

/// Runs a Java class that comes with Kafka, or with the JDK.
pub fn kafka_tool(arguments: &[&str]) {
    let output = Command::new(Path::new(ROOT).join("scripts/kafka"))
        .arg("tool")
        .args(arguments)
        .current_dir(ROOT)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

pub fn confluent(arguments: [&str; 4], input: &str) -> String {
    let mut command = Command::new("python3");
    command.args(["-B", "tests/interop/client.py"]).args(arguments).current_dir(ROOT);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "scripts/test installs what this needs\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Self-signed certificates for 127.0.0.1: `NAME.pem` and `NAME.key`, for `server`, `client` and `stranger`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["server", "client", "stranger"] {
            let arguments = format!(
                "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
            );
            assert!(
                Command::new("openssl")
                    .args(arguments.split(' '))
                    .current_dir(&folder)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    pub fn text(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }
}

/// Serves HTTPS as `server`. `answer` takes a request's head and body, and gives a status and a body.
pub fn serve_https(
    certificates: &Certificates,
    answer: impl Fn(&str, Vec<u8>) -> (u16, String) + Send + 'static,
) -> String {
    let [certificate, key] = ["server.pem", "server.key"].map(|file| certificates.text(file));
    let identity = native_tls::Identity::from_pkcs8(certificate.as_bytes(), key.as_bytes()).unwrap();
    let acceptor = native_tls::TlsAcceptor::new(identity).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in
            listener.incoming().flatten().filter_map(|stream| acceptor.accept(stream).ok()).map(BufReader::new)
        {
            let head: Vec<String> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            if !head.is_empty() && stream.read_exact(&mut body).is_ok() {
                let (status, body) = answer(&head.join("\n"), body);
                let headers =
                    format!("connection: close\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
                _ = write!(stream.get_mut(), "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}");
            }
        }
    });
    url
}
