//! The commands that need no broker.

use std::fs;
use std::process::Command;

use crate::harness::{App, viewstream};

/// The exit code, standard output and standard error.
pub fn run(arguments: &[&str]) -> (i32, String, String) {
    let output = viewstream().args(arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub fn run_on(command: &str, topology: &str, more: &[&str]) -> (i32, String, String) {
    run(&[&[command, App::new(topology).file().to_str().unwrap()], more].concat())
}

#[test]
fn the_examples_and_the_cases_pass() {
    let (code, out, errors) = run(&["test", "topologies", "tests/cases"]);
    assert!(code == 0 && out.ends_with(" passed, 0 failed\n") && out.lines().count() > 15, "{out}{errors}");
}

#[test]
fn each_example_replays_as_its_comment_says() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/topologies"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file())
    {
        let text = fs::read_to_string(entry.path()).unwrap();
        let command = text.lines().find_map(|line| line.strip_prefix("#   viewstream ")).unwrap();
        let (code, out, errors) = run(&command.split(' ').collect::<Vec<_>>());
        assert!(
            code == 0 && errors.is_empty() && out.contains(" rows)") && !out.contains("(0 rows)"),
            "{command}: {out}{errors}"
        );
    }
}

#[test]
fn a_wrong_expectation_fails_with_its_line_and_the_difference() {
    let example = include_str!("../../topologies/page_views.yaml");
    for (right, wrong, message) in [
        (
            "&rows [{user_id: u1, views: 2}",
            "&rows [{user_id: u1, views: 3}",
            "missing:    {\"user_id\":\"u1\",\"views\":3}",
        ),
        ("- {key: u1, value: {user_id: u1, views: 1}}", "", "published for the key u1"),
        (
            "{restart: true}",
            "{dead_letters: 1}",
            ":23: the replayed table equals the first\n     dead letters: expected 1, got 0",
        ),
    ] {
        let (code, out, _) = run_on("test", &example.replace(right, wrong), &[]);
        assert!(code == 1 && out.contains(message) && out.ends_with("0 passed, 1 failed\n"), "{out}");
    }
}

#[test]
fn validate_reports_every_error_at_its_place_whatever_the_line_ends() {
    let topology = include_str!("../errors.yaml");
    // A line `#   ^ text` expects an error with that text at the caret's column, on the line above.
    let marks = topology.lines().enumerate().filter(|(_, line)| line.starts_with('#') && line.contains(" ^ "));
    let expected: Vec<_> = marks
        .map(|(above, line)| (format!(":{above}:{}\n", line.find('^').unwrap() + 1), line.split_once("^ ").unwrap().1))
        .collect();
    for text in [topology.to_owned(), format!("\u{feff}{}", topology.replace('\n', "\r\n"))] {
        let (code, _, errors) = run_on("validate", &text, &[]);
        for (place, message) in &expected {
            let is_it =
                |report: &str| report.contains(place) && report.contains(message) && report.contains("= help: ");
            assert!(errors.split("\n\n").any(is_it), "no {message} at {place}{errors}");
        }
        assert!(code == 2 && errors.ends_with(&format!("has {} errors\n", expected.len())), "{errors}");
    }
}

#[test]
fn validate_says_how_to_bound_state_that_grows_for_ever() {
    let sources = "{s: {time: at, columns: {v: int, at: timestamp}}, t: {kind: table, key: v, columns: {v: int}}}";
    let windows = "SELECT count(*), window_start FROM TUMBLE(s, at, INTERVAL '1 hour') GROUP BY window_start";
    let pairs = "SELECT a.v FROM s a JOIN s b ON a.v = b.v AND b.at BETWEEN a.at AND a.at + INTERVAL '1 hour'";
    let firsts = "SELECT v FROM s QUALIFY row_number() OVER (PARTITION BY v) = 1";
    for (sql, settings, hint) in [
        (windows, "", Some("add `grace`, so that they close, and `retention`")),
        (windows, "grace: 1m, retention: 1d", None),
        (windows, "grace: 1m, emit: final", Some("add `retention`")),
        (&format!("{windows} ORDER BY 1 LIMIT 3"), "grace: 1m, retention: 1d", Some("no longer belong to a window")),
        ("SELECT s.v FROM s JOIN t ON s.v = t.v WHERE at > now() - INTERVAL '1 hour'", "", None),
        (pairs, "", Some("add `grace`")),
        (pairs, "grace: 1m", None),
        (firsts, "", Some("add `ttl`")),
        (firsts, "ttl: 1d", None),
        ("SELECT s.v FROM s JOIN t ON t.v = s.v", "", Some("FOR SYSTEM_TIME AS OF PROCTIME()")),
    ] {
        let topology = format!("application: a\nsources: {sources}\nviews: {{out: {{sql: \"{sql}\", {settings}}}}}");
        let (code, _, warnings) = run_on("validate", &topology, &[]);
        assert_eq!((code, warnings.contains("for ever")), (0, hint.is_some()), "{sql}: {warnings}");
        assert!(hint.is_none_or(|hint| warnings.contains(hint)), "{sql}: {warnings}");
    }
}

#[test]
fn validate_warns_of_what_is_rarely_meant() {
    let table = |topic: &str| format!("{{topic: {topic}, kind: table, key: v, columns: {{v: int}}}}");
    let sources = format!("{{s: {{columns: {{v: int, at: timestamp}}}}, same: {}, other: {}}}", table("s"), table("t"));
    for (sql, warning) in [
        ("SELECT s.v FROM s JOIN other FOR SYSTEM_TIME AS OF PROCTIME() AS t ON t.v = s.v", None),
        ("SELECT s.v FROM s JOIN same FOR SYSTEM_TIME AS OF PROCTIME() AS t ON t.v = s.v", Some("a backlog of `s`")),
        ("SELECT CAST(at AT TIME ZONE 'Asia/Tokyo' AS date) AS day FROM s", None),
        ("SELECT date_trunc('day', at, 'Asia/Tokyo')::date AS day FROM s", Some("at AT TIME ZONE 'Asia/Tokyo'")),
    ] {
        let topology = format!("application: a\nsources: {sources}\nviews: {{out: {{sql: \"{sql}\", topic: out}}}}");
        let (code, _, warnings) = run_on("validate", &topology, &[]);
        assert_eq!((code, warnings.contains("warning")), (0, warning.is_some()), "{sql}: {warnings}");
        assert!(warning.is_none_or(|warning| warnings.contains(warning)), "{sql}: {warnings}");
    }
}

#[test]
fn a_view_cannot_feed_itself() {
    let topology = "application: a\nsources: {s: {columns: {v: int}}}\nviews: {v: {sql: SELECT v FROM s, topic: s}}";
    let (code, _, errors) = run_on("validate", topology, &[]);
    assert!(code == 2 && errors.contains("feeds this view itself") && errors.contains(":3:42"), "{errors}");
}

#[test]
fn extreme_topologies_are_refused_quickly() {
    let view = |sql: String| format!("application: a\nsources: {{s: {{columns: {{v: int}}}}}}\nviews:\n  v: {sql}\n");
    let ctes: String =
        (0..40).map(|n| format!(", c{} AS (SELECT v FROM c{n} UNION ALL SELECT v FROM c{n})", n + 1)).collect();
    let aliases: String = (0..30).map(|n| format!("k{}: &a{} [*a{n}, *a{n}, *a{n}]\n", n + 1, n + 1)).collect();
    for topology in [
        view(format!("SELECT {}v{} FROM s", "(".repeat(5000), ")".repeat(5000))),
        view(format!("SELECT v{} FROM s", " + v".repeat(20_000))),
        view(format!("SELECT v FROM s{}", " UNION ALL SELECT v FROM s".repeat(5000))),
        view(format!("WITH c0 AS (SELECT v FROM s){ctes} SELECT v FROM c40")),
        format!("k0: &a0 [x]\n{aliases}"),
        "[".repeat(100_000),
        String::new(),
    ] {
        let (code, _, errors) = run_on("validate", &topology, &[]);
        assert!(code == 2 && !errors.contains("panicked"), "{errors:.2000}");
    }
}

#[test]
fn replay_reports_bad_lines_and_keeps_their_neighbours() {
    let topology = "application: a\nsources: {s: {columns: {v: int}}}\nviews: {tens: SELECT 10 / v AS n FROM s}";
    let app = App::new(topology);
    let path = app.folder.path().join("in.jsonl");
    fs::write(&path, "\u{feff}{\"v\": 1}\r\n\r\n{\"v\": \r\n{\"v\": 0}\r\n{\"V\": \"5\"}").unwrap();
    let arguments = [&format!("s={}", path.display()), "--view", "tens", "--output", "jsonl"];
    let (code, out, errors) = run_on("replay", topology, &arguments);
    assert_eq!((code, out.as_str()), (0, "{\"n\":10}\n{\"n\":2}\n"));
    assert!(
        errors.contains("in.jsonl:3: invalid JSON")
            && errors.contains("in.jsonl:4: view tens: 10 / v: division by zero"),
        "{errors}"
    );
    let (code, _, errors) = run_on("replay", &format!("on_error: fail\n{topology}"), &arguments);
    assert!(code == 1 && errors.contains("in.jsonl:3: "), "{errors}");
}

#[test]
fn explain_shows_keys_stores_and_topics() {
    let (_, text, _) = run(&["explain", "topologies/order_status.yaml"]);
    assert!(
        ["keyed by (order_id)", "order-status-vs-order_status-changelog", "group order-status: Read"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    assert!(run(&["explain", "topologies/order_status.yaml", "--output", "mermaid"]).1.contains("n0 --> n1"));
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    // Calls the function that the script has registered, as bash does at a tab.
    let press_tab = r#"
        source <("$0" completions bash)
        [[ $(complete -p viewstream) =~ -F\ ([^ ]+) ]]
        COMP_WORDS=(viewstream "$@") COMP_CWORD=$#
        "${BASH_REMATCH[1]}" viewstream "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}"
    "#;
    for (typed, offered) in
        [("val", "validate\n"), ("run --stand", "--standbys\n"), ("explain shop.yaml --output m", "mermaid\n")]
    {
        let mut bash = Command::new("bash");
        let output =
            bash.args(["-c", press_tab]).arg(viewstream().get_program()).args(typed.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), offered, "{}", String::from_utf8_lossy(&output.stderr));
    }
}
