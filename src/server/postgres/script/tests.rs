use super::parse;
use crate::server::postgres::command::{Command, Sql};

fn sql(text: &str, offset: usize) -> Sql {
    Sql { text: text.to_owned(), offset, is_explain: false }
}

fn set(key: &str, value: Option<&str>, is_local: bool) -> Command {
    Command::Set { key: key.to_owned(), value: value.map(str::to_owned), is_local }
}

fn fetch(name: &str, count: u64, is_move: bool) -> Command {
    Command::Fetch { name: name.to_owned(), count, is_move }
}

#[test]
fn only_a_bare_semicolon_ends_a_statement() {
    let commands = parse("select 'é;' /* ; */;;\n-- ;\nVALUES ($$;$$)").unwrap();
    assert_eq!(commands, [Command::Query(sql("select 'é;' /* ; */", 0)), Command::Query(sql("VALUES ($$;$$)", 27))]);
    assert_eq!(parse(" SELECT 1;\n").unwrap(), [Command::Query(sql(" SELECT 1", 0))]);
    for empty in ["", " ; ", "-- ping"] {
        assert!(parse(empty).unwrap().is_empty(), "{empty}");
    }
}

#[test]
fn commands_are_read_as_drivers_write_them() {
    let cases = [
        ("begin", Command::Begin { tag: "BEGIN", isolation: None }),
        (
            "START TRANSACTION READ ONLY, ISOLATION LEVEL REPEATABLE READ NOT DEFERRABLE",
            Command::Begin { tag: "START TRANSACTION", isolation: Some("repeatable read") },
        ),
        ("END WORK AND CHAIN", Command::End { is_commit: true, chains: true }),
        ("ABORT", Command::End { is_commit: false, chains: false }),
        ("ROLLBACK TO SAVEPOINT \"A\"", Command::RollbackTo("A".to_owned())),
        ("RELEASE A", Command::Release("a".to_owned())),
        ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", Command::SetTransaction { isolation: Some("serializable") }),
        ("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", Command::Nothing("SET")),
        (
            "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
            set("default_transaction_isolation", Some("read uncommitted"), false),
        ),
        ("SET LOCAL fresh = ON", set("viewstream.fresh", Some("on"), true)),
        ("set viewstream.after to 'a:0:1'", set("viewstream.after", Some("a:0:1"), false)),
        ("SET SESSION DateStyle TO ISO, MDY", set("datestyle", Some("iso, mdy"), false)),
        ("SET search_path = \"$user\", public", set("search_path", Some("\"$user\", public"), false)),
        ("SET extra_float_digits = -3", set("extra_float_digits", Some("-3"), false)),
        ("SET statement_timeout TO DEFAULT", set("statement_timeout", None, false)),
        ("SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE", set("timezone", Some("+00:00"), false)),
        ("SET NAMES 'utf8'", set("client_encoding", Some("utf8"), false)),
        ("SET ROLE NONE", set("role", Some("none"), false)),
        ("SET SESSION AUTHORIZATION DEFAULT", set("session_authorization", None, false)),
        ("RESET ALL", Command::Reset(None)),
        ("show transaction isolation level", Command::Show(Some("transaction_isolation".to_owned()))),
        ("SHOW \"TimeZone\"", Command::Show(Some("timezone".to_owned()))),
        (
            "DECLARE c BINARY NO SCROLL CURSOR WITH HOLD FOR TABLE t",
            Command::Declare { name: "c".to_owned(), is_binary: true, is_held: true, query: sql("TABLE t", 48) },
        ),
        ("FETCH c", fetch("c", 1, false)),
        ("FETCH FORWARD 100 FROM \"C\"", fetch("C", 100, false)),
        ("MOVE ALL IN c", fetch("c", u64::MAX, true)),
        ("CLOSE ALL", Command::Close(None)),
        ("DEALLOCATE _pg3_0", Command::Deallocate(Some("_pg3_0".to_owned()))),
        ("DISCARD ALL", Command::DiscardAll),
        ("UNLISTEN *", Command::Nothing("UNLISTEN")),
        ("EXPLAIN TABLE t", Command::Query(Sql { is_explain: true, ..sql("EXPLAIN TABLE t", 0) })),
    ];
    for (text, command) in cases {
        assert_eq!(parse(text).unwrap(), [command], "{text}");
    }
}

#[test]
fn an_error_has_its_code_and_its_place() {
    let cases = [
        ("BEGIN; COMMIT now", "42601", Some(15)),
        ("BEGIN ISOLATION LEVEL", "42601", Some(22)),
        ("SET a 1", "42601", Some(7)),
        ("SET a = 'é';\nSET b = 'c", "42601", Some(22)),
        ("DECLARE c CURSOR FOR", "42601", Some(21)),
        ("DECLARE c SCROLL CURSOR FOR TABLE t", "0A000", None),
        ("FETCH -1 FROM c", "55000", None),
        ("FETCH 1.5 FROM c", "42601", Some(7)),
    ];
    for (text, code, position) in cases {
        let error = parse(text).unwrap_err();
        assert_eq!((error.code, error.position), (code, position), "{text}");
    }
}
