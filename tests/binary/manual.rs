//! README.md and docs/: their examples run, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::commands::{run, run_on};
use crate::harness::{App, Instance, eventually, viewstream};
use crate::schema::refusals;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SOURCES: &str = include_str!("../manual.yaml");
const ADDRESS: &str = "http://127.0.0.1:8080";
const PSQL: &str = "psql -h 127.0.0.1 -p 5433 ";

/// With none of the user's own settings. `$0` is the binary.
const PROGRAMS: &str = r#"
viewstream() { "$0" "$@"; }
curl() { command curl -sS --noproxy '*' "$@"; }
psql() { command psql --no-psqlrc "$@"; }
"#;

/// Commands of `console` blocks that are not run.
const NOT_RUN: [&str; 2] = [
    // It never ends. following.rs checks these events.
    "curl -N http://127.0.0.1:8080/v1/views/balances/changes",
    // Its answer is from a topology that the manual does not give.
    "curl 'http://127.0.0.1:8080/v1/dead-letters?limit=1'",
];

pub struct Page {
    path: PathBuf,
    prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub place: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let mut prose = String::new();
        let mut blocks = Vec::new();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                prose.extend([line, "\n"]);
                continue;
            };
            let indent = line.len() - line.trim_start().len();
            let inside = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```");
            let text = inside.flat_map(|line| [line.get(indent..).unwrap_or_default(), "\n"]).collect();
            blocks.push(Block { place: format!("{}:{number}", path.display()), language: language.to_owned(), text });
        }
        Self { path, prose, blocks }
    }

    fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0)
    }

    /// As GitHub makes them from headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|heading| {
            let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
        })
    }
}

/// The README is the first.
fn pages() -> Vec<Page> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
        .map(|name| Path::new(ROOT).join(name))
        .into_iter()
        .chain(docs)
        .map(Page::read)
        .collect()
}

/// The commands of a `console` block, each with what it prints.
pub fn transcript(text: &str) -> Vec<(String, String)> {
    let text = format!("\n{}", text.replace("\\\n", ""));
    assert!(text.starts_with("\n$ "), "a console block starts with a command: {text}");
    let entries = text.split("\n$ ").skip(1).map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
    let entries = entries.filter(|(command, _)| !NOT_RUN.contains(command));
    entries.map(|(command, shown)| (command.to_owned(), shown.to_owned())).collect()
}

fn shell(command: &str) -> String {
    let script = format!("{PROGRAMS}{command}");
    let mut bash = Command::new("bash");
    let output = bash.args(["-c", &script]).arg(viewstream().get_program()).current_dir(ROOT).output().unwrap();
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

/// White space does not count, and `...` stands for anything.
pub fn assert_shown(place: &str, shown: &str, printed: &str) {
    let [pattern, text] = [shown, printed].map(|text| format!("^{}$", text.replace(char::is_whitespace, "")));
    let rest = pattern.split("...").try_fold(text.as_str(), |rest, part| Some(rest.split_once(part)?.1));
    assert_eq!(rest, Some(""), "{place} shows\n{shown}\nbut it prints\n{printed}");
}

fn check_topology(place: &str, topology: &str) {
    let (code, _, errors) = run_on("validate", topology, &[]);
    assert!(code == 0 && errors.is_empty(), "{place}\n{errors}");
    let (code, out, errors) = run_on("test", topology, &[]);
    assert_eq!(code, 0, "{place}\n{out}{errors}");
}

fn check_chart_values(place: &str, values: &str) {
    let mut schema: Value = serde_json::from_str(include_str!("../../helm/values.schema.json")).unwrap();
    // Helm fills in the rest from the chart.
    schema["required"] = json!([]);
    assert_eq!(refusals(&schema.to_string(), &[App::new(values).file()]), "", "{place}");
}

/// These need a cluster or change the machine, so it is only checked that their scripts and flags exist.
fn check_commands(place: &str, text: &str) {
    for line in text.replace("\\\n", "").lines() {
        // What is quoted is one word to the shell.
        let plain = line.split('"').step_by(2).collect::<Vec<_>>().join("x");
        let words: Vec<&str> = plain.split_whitespace().take_while(|word| !["#", ">", "|"].contains(word)).collect();
        match words[..] {
            ["viewstream", ref arguments @ ..] => {
                let (code, _, errors) = run(&[arguments, &["--help"]].concat());
                assert_eq!(code, 0, "{place}: {line}\n{errors}");
            }
            [script, ..] if script.starts_with("scripts/") => {
                assert!(Path::new(ROOT).join(script).is_file(), "{place}: {line}");
            }
            _ => {}
        }
    }
}

fn needs_no_server(command: &str) -> bool {
    let starts = ["replay", "test", "validate", "explain"].map(|name| format!("viewstream {name} "));
    starts.iter().any(|start| command.starts_with(start)) && !command.contains("--brokers")
}

fn is_request(command: &str) -> bool {
    let is_http = command.starts_with("curl ") && command.contains(ADDRESS);
    is_http || command.starts_with(PSQL) || command.starts_with("viewstream sql ")
}

/// The request, to this instance in place of the demo's.
fn redirect(command: &str, instance: &Instance) -> String {
    let port = eventually("the PostgreSQL port", || {
        Some(instance.log().split_once("PostgreSQL protocol at 127.0.0.1:")?.1.split_once('\n')?.0.to_owned())
    });
    let command = command.replace(ADDRESS, &instance.url).replace(PSQL, &format!("psql -h 127.0.0.1 -p {port} "));
    format!("export VIEWSTREAM_URL={}; {command}", instance.url)
}

#[test]
fn every_example_is_checked() {
    for Block { place, language, text } in pages().into_iter().flat_map(|page| page.blocks) {
        let first_key = text.lines().find(|line| !line.starts_with('#')).and_then(|line| line.split(':').next());
        match (language.as_str(), first_key.unwrap_or_default()) {
            // These build on the blocks before them, and tutorial.rs runs them in order.
            ("console", _) | ("yaml", "tests") if place.contains("tutorial.md") => {}
            ("yaml", "application") => check_topology(&place, &text),
            ("yaml", "sources") => check_topology(&place, &format!("application: manual\n{text}")),
            ("yaml", "views") => check_topology(&place, &format!("{SOURCES}{text}")),
            ("yaml", _) if place.contains("kubernetes.md") => check_chart_values(&place, &text),
            ("sql", _) => {
                let topology = format!("{SOURCES}views:\n  example: |\n    {}", text.replace('\n', "\n    "));
                // A query alone has no place for the settings that warnings ask for.
                let (code, _, errors) = run_on("validate", &topology, &[]);
                assert_eq!(code, 0, "{place}\n{errors}");
            }
            ("console", _) => {
                for (command, shown) in transcript(&text).iter().filter(|(command, _)| !is_request(command)) {
                    assert!(needs_no_server(command), "{place}: nothing runs `{command}`; see NOT_RUN");
                    assert_shown(&place, shown, &shell(command));
                }
            }
            ("sh", _) => check_commands(&place, &text),
            ("json", _) => assert!(serde_json::from_str::<Value>(&text).is_ok(), "{place}"),
            // Diagrams, and the languages of other programs.
            ("text" | "properties", _) => {}
            _ => panic!("{place}: nothing checks this block; YAML must start with `application`, `sources` or `views`"),
        }
    }
}

#[test]
fn requests_get_the_answers_that_are_shown() {
    let sales = include_str!("../../topologies/sales_per_store.yaml").replace("application: sales", "application: APP");
    let sales =
        App::new(&sales.replace("time: at", "time: at\n    topic: APP-orders").replace("sales-by", "APP-sales-by"));
    sales.create_topic("orders", 4);
    let orders = include_str!("../../topologies/data/orders.jsonl");
    sales.send("orders", orders.lines().map(|order| (None, Some(order.to_owned()))));
    let bank = crate::journal::bank(1);
    let flags = ["--pg-listen", "127.0.0.1:0"];
    let sales_instance = sales.start("a", &flags);
    let bank_instance = bank.start("a", &flags);
    assert_eq!((sales_instance.rows("sales_by_store").len(), bank_instance.rows("balances").len()), (3, 0));

    let mut requests = 0;
    let is_of_these = |block: &&Block| block.language == "console" && !block.place.contains("tutorial.md");
    for block in pages().iter().flat_map(|page| &page.blocks).filter(is_of_these) {
        for (command, shown) in transcript(&block.text).iter().filter(|(command, _)| is_request(command)) {
            let is_banking = command.contains("/ledger") || command.contains("/balances");
            let (app, instance) = if is_banking { (&bank, &bank_instance) } else { (&sales, &sales_instance) };
            let printed = shell(&redirect(command, instance));
            assert_shown(&block.place, shown, &printed.replace(&app.topic(""), ""));
            requests += 1;
        }
    }
    assert!(requests > 5);
}

#[test]
fn links_lead_somewhere_and_the_readme_has_one_to_each_page() {
    let pages = pages();
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !Page::read(target).anchors().any(|known| known == anchor) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in &pages[1..] {
        assert!(pages[0].links().any(|link| Path::new(ROOT).join(link) == page.path), "{}", page.path.display());
    }
}
