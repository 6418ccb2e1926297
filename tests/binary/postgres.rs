//! A throwaway PostgreSQL, for sinks to write to.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::eventually;

pub const PASSWORD: &str = "open-sesame";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub folder: TempDir,
    pub port: u16,
    server: Option<Child>,
}

fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    pub fn new() -> Self {
        let mut this = Self::unstarted();
        this.start(&[]);
        this
    }

    pub fn unstarted() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let this = Self { folder: TempDir::new().unwrap(), port, server: None };
        let password = this.folder.path().join("password");
        fs::write(&password, PASSWORD).unwrap();
        this.give_to_server(this.folder.path());
        let mut initdb = this.command("initdb");
        initdb.args(["-D", "data", "-U", "shop", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N", "--pwfile"]);
        let output = initdb.arg(password).output().expect("this needs PostgreSQL's server: use scripts/test");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        this
    }

    pub fn give_to_server(&self, path: &Path) {
        if fs::metadata(path).unwrap().uid() == 0 {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn command(&self, name: &str) -> Command {
        let owner = fs::metadata(self.folder.path()).unwrap();
        let mut command = Command::new(program(name));
        command.current_dir(self.folder.path()).uid(owner.uid()).gid(owner.gid());
        command
    }

    pub fn start(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string(), "-c", "TimeZone=UTC"]);
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        self.server = Some(command.stderr(File::create(self.folder.path().join("log")).unwrap()).spawn().unwrap());
        eventually("PostgreSQL", || self.try_sql("SELECT 1").ok());
    }

    /// It writes nothing more, so it must recover when it starts again.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            _ = kill(Pid::from_raw(server.id() as i32), Signal::SIGQUIT);
            _ = server.wait();
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://shop:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    /// The value of `--connection`.
    pub fn connection(&self) -> String {
        format!("shop={}", self.url())
    }

    pub fn client(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.args(["-d", &self.url()]);
        command
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        let output = self.client("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql]).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap().trim_end().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).unwrap()
    }

    /// Waits until a query gives this, as `psql -At` prints it.
    pub fn await_answer(&self, sql: &str, expected: &str) {
        eventually(&format!("{sql} to give {expected}"), || self.try_sql(sql).ok().filter(|answer| answer == expected));
    }

    /// Waits until a table has these rows, in the order of its first column.
    pub fn await_rows(&self, table: &str, expected: &[Value]) {
        let query = format!("SELECT coalesce(json_agg(t), '[]') FROM (SELECT * FROM {table} ORDER BY 1) AS t");
        let rows = || serde_json::from_str::<Vec<Value>>(&self.try_sql(&query).ok()?).ok();
        eventually(&format!("the rows of {table}"), || rows().filter(|rows| rows == expected));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            eprintln!("--- PostgreSQL\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
    }
}
