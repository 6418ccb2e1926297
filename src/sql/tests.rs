//! SQL at its limits and past them, what its refusals say, and which patterns count as corrected.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};

use super::{RowFilter, STACK_BYTES, Streams, compile};
use crate::plan::Plan;
use crate::row::{Column, Type};
use crate::topology::{Diagnostics, read};

const COLUMNS: &str = "{n: bigint, s: text, at: timestamp, ss: array<text>, st: 'struct<ts timestamp>'}";

fn on_planning_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

fn plan(query: &str) -> Result<Plan, String> {
    let text = format!("application: a\nsources: {{t: {{columns: {COLUMNS}}}}}\nviews:\n  v: |\n    {query}\n");
    let mut diagnostics = Diagnostics::default();
    let topology = read(&text, &|_| None, &mut diagnostics);
    compile(&topology, &text, Streams::Captured, &mut diagnostics)
        .ok_or_else(|| diagnostics.render("topology", &text, false))
}

fn refusal(query: &str) -> Option<String> {
    on_planning_stack(|| plan(query).err())
}

fn assert_refused(query: &str, words: &str) {
    let report = refusal(query).unwrap_or_default();
    assert!(report.contains(words), "{query:.100}: {report}");
}

fn select(expression: &str) -> String {
    format!("SELECT {expression} AS v FROM t")
}

/// Puts `innermost` in the place of the template's `$`, and the result there again.
fn nested(template: &str, innermost: &str, depth: usize) -> String {
    (0..depth).fold(innermost.to_owned(), |inner, _| template.replace('$', &inner))
}

fn alternatives(count: usize) -> String {
    Vec::from_iter((0..count).map(|value| format!("n = {value}"))).join(" OR ")
}

#[test]
fn expressions_at_the_limits_are_planned() {
    for expression in [
        nested("$ + 1", "n", 499),
        alternatives(499),
        nested("$::text::bigint", "n", 249),
        nested("$[]", "s::text", 32),
        nested("CASE WHEN ($, INTERVAL '1 day') OVERLAPS (at, at) THEN at END", "at", 7),
    ] {
        assert_eq!(refusal(&select(&expression)), None);
    }
}

#[test]
fn expressions_past_the_limits_are_refused() {
    let too_deep = "nested more than 500 deep";
    let constants = Vec::from_iter((0..60).map(|less| format!("length(s || repeat('x', 16000000 - {less}))")));
    for (expression, words) in [
        (nested("$ + 1", "n", 500), too_deep),
        (format!("ss{}", "[1:2]".repeat(3000)), too_deep),
        (format!("st{}", ".ts".repeat(20_000)), too_deep),
        (format!("num_nulls(n{})", ", n".repeat(8000)), too_deep),
        (format!("array_concat(ss{})", ", ss".repeat(8000)), too_deep),
        (format!("n{} # 1", " + 1".repeat(20_000)), too_deep),
        (nested("$[]", "s::text", 33), "nested more than 32 deep"),
        (format!("s::text{}", "[]".repeat(24_000)), "nested more than 32 deep"),
        (nested("CASE WHEN ($, INTERVAL '1 day') OVERLAPS (at, at) THEN at END", "at", 12), "200000 parts"),
        (nested("CASE WHEN struct($, INTERVAL '1 day') OVERLAPS (at, at) THEN at END", "at", 18), "200000 parts"),
        (nested("coalesce($, s)", &format!("s || '{}'", "x".repeat(1 << 20)), 12), "200000 parts"),
        (constants.join(" + "), "constants come to over 64 MiB"),
    ] {
        assert_refused(&select(&expression), words);
    }
    assert_refused(&format!("SELECT n FROM t ORDER BY n{}", " + 1".repeat(20_000)), too_deep);
    assert_refused(&nested("SELECT {'a': n, 'b': n} AS n FROM ($) x", "SELECT n FROM t", 22), "over 10000 parts");
}

#[test]
fn each_topology_has_its_own_budget_for_constants() {
    let query = select("length(s || repeat('x', 16000000)) + length(s || repeat('y', 16000000))");
    assert!((0..3).all(|_| plan(&query).is_ok()));
}

#[test]
fn a_filter_has_the_same_limits() {
    on_planning_stack(|| {
        let columns = [Column::new("n", Type::BigInt)];
        let filter = RowFilter::compile(&alternatives(499), &columns).unwrap();
        let numbers: ArrayRef = Arc::new(Int64Array::from(vec![498, 499]));
        let matches = filter.predicate.evaluate(&[numbers], 2).unwrap();
        assert_eq!(Vec::from_iter(matches.as_boolean()), [Some(true), Some(false)]);

        let deep_cast = format!("n::text::text{} IS NULL", "[]".repeat(3000));
        for (text, words) in [(alternatives(500), "500 deep"), (deep_cast, "32 deep")] {
            let report = RowFilter::compile(&text, &columns).err().unwrap();
            assert!(report.contains(words), "{report}");
        }
    });
}

#[test]
fn refusals_speak_of_what_was_written() {
    assert_refused(&select("ss || 'a'"), "`array_append(array, 'text')`");
    assert_refused(&select("array_concat(ss, 1)"), "`array_concat` cannot take");
    assert_refused(&select("date_format(at, 'yyyy-MM-dd HH:mm')"), "HH24:MI");
    assert_refused(&select("rowtime"), "`_timestamp`");
    assert_refused("SELECT n FROM t PARTITION BY s", "give the view a `key`");
    assert_refused(&select("MAP {1: 2}"), "keys must be text");
    assert_refused(&select("range(0, 5, 0)"), "step can't be 0");
    assert_refused("SELECT count(*) AS c, at - st.ts AS late FROM t GROUP BY n", "`at` must appear in GROUP BY");
}

#[test]
fn a_pattern_is_corrected_only_where_its_result_can_differ() {
    for (call, is_corrected) in [
        ("regexp_like(s, '^[a-z]+$')", false),
        ("regexp_like(s, 'a|ab')", false),
        ("regexp_like(s, 'a.b')", true),
        ("regexp_like(s, 'a', 'm')", true),
        ("regexp_like(s, s)", true),
        ("regexp_replace(s, '[^0-9]', '', 'g')", false),
        ("regexp_replace(s, ' +$', '')", false),
        ("regexp_replace(s, '[0-9]*', '-', 'g')", true),
        ("regexp_replace(s, 'a|ab', '')", true),
        ("regexp_replace(s, 'a', '$0')", true),
        ("regexp_replace(s, 'a', s)", true),
        ("regexp_match(s, '1')", false),
        ("regexp_match(s, '(1)(3)?')", true),
        ("regexp_count(s, '1')", false),
        ("regexp_count(s, '$')", true),
        ("regexp_count(s, '^1', 2)", true),
    ] {
        let layouts = plan(&format!("SELECT count(*) AS c FROM t GROUP BY {call}")).unwrap().layouts();
        assert_eq!(!layouts["v"].functions.is_empty(), is_corrected, "{call}");
    }
}
