//! The JSON Schema of topologies, against the reader and against Python's validator.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::commands::{run, run_on};
use crate::harness::App;

/// Like no key or choice, so that the reader's hint lists them all.
const NONSENSE: &str = "zzzzzzzzzzzz";

/// What Python's `jsonschema` says against these YAML files, a line for each that it refuses.
pub fn refusals(schema: &str, files: &[PathBuf]) -> String {
    let schema_file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&schema_file, schema).unwrap();
    let mut python = Command::new("python3");
    python.args(["-B", "tests/interop/json_schema.py"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = python.arg(schema_file.path()).args(files).output().unwrap();
    assert!(
        output.status.success(),
        "scripts/test installs what this needs\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The error with which `validate` answers nonsense under `key`, in the mapping at `place` of a valid topology.
fn error_for(place: &str, key: &str) -> String {
    let mut topology = json!({
        "application": "a",
        "sources": {"s": {"format": "debezium-json", "key": "k", "columns": {"k": "int"}}},
        "views": {"v": {"sql": "SELECT k FROM s", "topic": "v"}},
        "tests": [{"partitions": 64, "steps": [
            {"send": "s", "value": null}, {"advance": "1s"}, {"restart": true}, {"published": {"v": [{}]}},
        ]}],
    });
    topology.pointer_mut(place).unwrap()[key] = json!(NONSENSE);
    let (_, _, errors) = run_on("validate", &format!("{topology:#}"), &[]);
    let quotes_it = |error: &&str| error.lines().next().is_some_and(|title| title.contains(NONSENSE));
    errors.split("\n\n").find(quotes_it).unwrap_or_default().to_owned()
}

/// The rest of the first hint that starts so.
fn hint<'a>(error: &'a str, start: &str) -> Option<&'a str> {
    error.split_once(&format!("= help: {start}"))?.1.lines().next()
}

fn listed(error: &str) -> BTreeSet<String> {
    hint(error, "use one of ").into_iter().flat_map(|list| list.split(", ")).map(str::to_owned).collect()
}

fn words(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().map(|word| word.to_string().replace('"', ""))
}

#[test]
fn its_keys_choices_and_ranges_are_the_readers() {
    let schema: Value = serde_json::from_str(&run(&["schema"]).1).unwrap();
    let source = &schema["properties"]["sources"]["additionalProperties"];
    let test = &schema["properties"]["tests"]["items"];
    let steps = &test["properties"]["steps"]["items"]["anyOf"];
    for (place, mapping) in [
        ("", &schema),
        ("/sources/s", source),
        ("/views/v", &schema["properties"]["views"]["additionalProperties"]["anyOf"][0]),
        ("/tests/0", test),
        ("/tests/0/steps/0", &steps[0]),
        ("/tests/0/steps/1", &steps[1]),
        ("/tests/0/steps/2", &steps[2]),
        ("/tests/0/steps/3", &steps[3]),
        ("/tests/0/steps/3/published/v/0", &steps[3]["properties"]["published"]["additionalProperties"]["items"]),
    ] {
        let keys = mapping["properties"].as_object().unwrap();
        assert_eq!(listed(&error_for(place, NONSENSE)), keys.keys().cloned().collect(), "the keys at {place}");
        for (key, form) in keys {
            assert!(form["description"].as_str().is_some_and(|text| text.ends_with('.')), "{place}/{key}");
            let error = error_for(place, key);
            // Other errors list the topology's own names.
            let choices = if error.starts_with("error: unknown value") { listed(&error) } else { BTreeSet::new() };
            assert_eq!(choices, words(&form["anyOf"][0]["enum"]).collect(), "the choices of {place}/{key}");
            let range = form.get("minimum").map(|least| format!("{least} to {}", form["maximum"]));
            assert_eq!(hint(&error, "give a whole number from "), range.as_deref(), "{place}/{key}");
        }
    }

    let examples = words(&source["properties"]["columns"]["additionalProperties"]["examples"]);
    let types = examples.map(|example| example.split(['(', '<']).next().unwrap().to_owned());
    assert_eq!(listed(&error_for("/sources/s/columns", "c")), types.collect());

    let idle_step =
        format!("application: a\nsources: {{s: {{columns: {{k: int}}}}}}\ntests: [{{steps: [{{{NONSENSE}: 1}}]}}]");
    let actions = listed(&run_on("validate", &idle_step, &[]).2);
    let is_known = |action| steps.as_array().unwrap().iter().any(|step| step["properties"].get(action).is_some());
    assert!(!actions.is_empty() && actions.iter().all(is_known), "{actions:?}");
}

#[test]
fn it_accepts_every_example_and_case() {
    let folders = ["topologies", "tests/cases"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let files: Vec<PathBuf> = files.filter(|path| path.is_file()).collect();
    assert!(files.len() > 20);
    assert_eq!(refusals(&run(&["schema"]).1, &files), "");
}

#[test]
fn it_agrees_with_the_reader_on_odd_spellings_and_on_mistakes() {
    let source = |more: &str| format!("application: a\nsources: {{s: {{columns: {{k: int}}, {more}}}}}\n");
    let top = |more: &str| source("") + more;
    let step = |step: &str| top(&format!("tests: [{{steps: [{step}]}}]"));
    let cases = [
        (true, source("kind: TABLE, key: [k], ttl: 1h 30m, idle_after: Never, advance_when_idle: 'False'")),
        (true, source("topic: 2026, idle_after: 0, key: []")),
        (true, source("topic: '${NO_SUCH_VARIABLE:-t}'")),
        (true, top("tasks: '4'\nviews:\ntests:")),
        (
            true,
            top("views: {7: {sql: SELECT k FROM s, topic: t, topic_config: {retention.ms: -1, preallocate: true}}}"),
        ),
        (true, top("tests: [{name: 1, clock: 2026-01-01T00:00:00Z, steps: [{send: s, raw: 5, time: 0}, {expect: }]}]")),
        (false, "sources: {s: {columns: {k: int}}}".to_owned()),
        (false, "application: a\nsources: {}".to_owned()),
        (false, "application: a\nsources: {s: {topic: t}}".to_owned()),
        (false, source("colums: {}")),
        (false, source("kind: tables")),
        (false, source("idle_after: soon")),
        (false, source("advance_when_idle: yes")),
        (false, top("tasks: 0")),
        (false, top("tasks: many")),
        (false, top("views: {a.b: SELECT k FROM s}")),
        (false, top("views: {v: {topic: t}}")),
        (false, top("views: {v: {sql: SELECT k FROM s, topic: t, format: protobuf}}")),
        (false, step("")),
        (false, step("{}")),
        (false, step("{send: s}")),
        (false, step("{send: s, value: {}, raw: x}")),
        (false, step("{advance: 5}")),
        (false, step("{advance: 5m, restart: true}")),
    ];
    let apps = cases.each_ref().map(|(_, topology)| App::new(topology));
    let refused = refusals(&run(&["schema"]).1, &apps.each_ref().map(App::file));
    for ((is_valid, topology), app) in cases.iter().zip(&apps) {
        let file = app.file().display().to_string();
        let (code, _, errors) = run(&["validate", &file]);
        assert_eq!((code == 0, !refused.contains(&file)), (*is_valid, *is_valid), "{topology}\n{errors}{refused}");
    }
}
