//! What a query expands to, and what the base tables hold.

use arrow::util::display::array_value_to_string;
use sqlparser::parser::Parser;

use super::definitions::CATALOG;
use super::{base_table, expand};
use crate::sql::syntax::grammar::Grammar;
use crate::sql::{STACK_BYTES, Session, Streams, compile};
use crate::topology::{Diagnostics, read};

const TOPOLOGY: &str = "
application: shop
sources:
  secrets: {kind: table, key: id, columns: {id: int}}
  orders:
    kind: table
    key: id
    columns: {id: bigint, user: text, Total: 'decimal(12,2)', tags: array<text>, extra: 'struct<a int>'}
    indexes: [[user, Total]]
";

fn on_planning_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// The text, and whether it depends on the session.
fn outcome(sql: &str) -> Option<(String, bool)> {
    on_planning_stack(|| {
        let mut query = Parser::new(&Grammar).try_with_sql(sql).unwrap().parse_query().unwrap();
        let session = Session { user: "ada".to_owned(), ..Session::default() };
        let reads_session = expand(&mut query, &session).ok()?;
        Some((query.to_string(), reads_session))
    })
}

fn expanded(sql: &str) -> String {
    outcome(sql).unwrap_or_else(|| panic!("{sql} was refused")).0
}

/// A column of a base table, for a client that may read only `orders`.
fn values(table: &str, column: &str) -> Vec<String> {
    on_planning_stack(|| {
        let mut diagnostics = Diagnostics::default();
        let topology = read(TOPOLOGY, &|_| None, &mut diagnostics);
        let plan = compile(&topology, TOPOLOGY, Streams::Captured, &mut diagnostics).unwrap();
        let readable: Vec<_> = plan.relations.iter_enumerated().filter(|(_, table)| table.name == "orders").collect();
        let (columns, arrays) = base_table(table, &readable).unwrap();
        let array = &arrays[columns.iter().position(|known| known.name == column).unwrap()];
        (0..array.len()).map(|row| array_value_to_string(array.as_ref(), row).unwrap()).collect()
    })
}

#[test]
fn ordinary_queries_are_unchanged() {
    for sql in [
        "SELECT version, user, current_schema, indkey[1], lower(name) FROM tables WHERE id = $1",
        "SELECT public.address.city FROM customers AS public",
        "WITH pg_class AS (SELECT 1 AS a) SELECT a FROM pg_class",
        "SELECT n FROM generate_series(1, 3) AS s (n)",
    ] {
        assert_eq!(outcome(sql), Some((sql.to_owned(), false)));
    }
}

#[test]
fn spellings_become_ours() {
    for (written, ours) in [
        ("SELECT public.t.a, public.t.* FROM shop.public.t", "SELECT t.a, t.* FROM t"),
        ("SELECT a FROM public.pg_class", "SELECT a FROM pg_class"),
        ("SELECT a FROM other.t", r#"SELECT a FROM "other.t" AS t"#),
        ("SELECT pg_catalog.lower(a) OPERATOR(pg_catalog.~) 'b' COLLATE pg_catalog.default", "SELECT lower(a) ~ 'b'"),
        (r#"SELECT a::oid, b::"char", c::pg_catalog.int2[]"#, "SELECT a::BIGINT, b::VARCHAR(1), c::INT2[]"),
        ("SELECT 1 WHERE a = 'pg_catalog.pg_class'::regclass", "SELECT 1 WHERE a = 1259"),
        ("SELECT s FROM lower('A') AS s", r#"SELECT s FROM (SELECT "lower"('A') AS s) AS s"#),
        ("SELECT word FROM pg_catalog.pg_get_keywords()", r#"SELECT word FROM "(pg_get_keywords)" AS pg_get_keywords"#),
        (
            "WITH t AS (SELECT 1) SELECT * FROM t, public.t AS u",
            r#"WITH "t (cte)" AS (SELECT 1) SELECT * FROM "t (cte)" AS t, t AS u"#,
        ),
    ] {
        assert_eq!(expanded(written), ours);
    }
}

#[test]
fn every_definition_expands_to_names_without_schemas() {
    let views = CATALOG.views.keys().map(|name| format!("SELECT * FROM {name} AS t"));
    let mut queries: Vec<String> = views.collect();
    for (name, overloads) in &CATALOG.macros {
        for overload in overloads {
            queries.push(format!("SELECT \"{name}\"({})", vec!["a"; overload.parameters.len()].join(", ")));
        }
    }
    for sql in queries {
        let text = expanded(&sql);
        assert_ne!(text, sql);
        assert!(!text.contains("FROM pg_") && !text.contains("FROM information_schema"), "{text}");
    }
}

#[test]
fn a_cte_does_not_change_a_view() {
    let text = expanded("WITH pg_namespace AS (SELECT 1) SELECT * FROM information_schema.schemata");
    assert!(text.contains("(2200, 'public')"), "{text}");
}

#[test]
fn an_argument_may_have_a_parameters_name() {
    assert_eq!(
        expanded("SELECT generate_subscripts(dimension, elements)"),
        "SELECT generate_series(1, coalesce(array_length(dimension, elements), 0))"
    );
}

#[test]
fn a_vector_is_shown_with_spaces_and_counts_from_zero() {
    let text = expanded("SELECT i.indkey, i.indkey[0] FROM pg_index AS i");
    assert!(text.starts_with(r#"SELECT "array_to_string"(i.indkey, ' ') AS indkey, i.indkey[(0) + 1] "#), "{text}");
}

#[test]
fn the_session_is_reported_through_a_view() {
    let (text, reads_session) = outcome("SELECT rolname FROM pg_roles").unwrap();
    assert!(reads_session && text.contains("'ada'"), "{text}");
}

#[test]
fn calls_within_calls_are_bounded() {
    let call = (0..20).fold("a".to_owned(), |inner, _| format!("quote_ident({inner})"));
    assert_eq!(outcome(&format!("SELECT {call}")), None);
}

#[test]
fn base_tables_have_what_the_client_may_read() {
    assert_eq!(values("(classes)", "relkind"), ["r", "i", "i"]);
    assert_eq!(values("(attributes)", "udt_name")[..5], ["int8", "text", "numeric", "_text", "jsonb"]);
    assert_eq!(values("(attributes)", "atttypmod")[2], "786438");
    assert_eq!(values("(indexes)", "indkey"), ["[1]", "[2, 3]"]);
    assert!(values("(indexes)", "indexdef")[1].ends_with(r#"ON public.orders USING btree ("user", "Total")"#));
    assert!(!values("(objects)", "(key)").contains(&"secrets".to_owned()));
}
