"""Errors, transactions, cursors and settings, through psycopg 3."""

from pathlib import Path

import psycopg
import pytest
from answers import refusal, rows, value
from application import Application
from psycopg import Connection
from psycopg.pq import TransactionStatus
from samples import NOTES

ORDERS = "SELECT id, total FROM orders ORDER BY id"


@pytest.mark.parametrize(
    ("query", "sqlstate"),
    [
        ("SELEC 1", "42601"),
        ("SELECT * FROM nowhere", "42P01"),
        ("SELECT nothing_here FROM orders", "42703"),
        ("SELECT no_function(id) FROM orders", "42883"),
        ("SELECT 1 / small FROM samples", "22012"),
        ("SELECT big + big FROM samples", "22003"),
        ("SELECT CAST(label AS int) FROM samples WHERE id = 1", "22P02"),
        ("SELECT CAST(label AS date) FROM samples WHERE id = 1", "22007"),
        ("SELECT (SELECT id FROM orders)", "21000"),
    ],
)
def test_sqlstate(connection: Connection, reference: Connection, query: str, sqlstate: str) -> None:
    assert refusal(reference, query).sqlstate == sqlstate
    assert refusal(connection, query).sqlstate == sqlstate
    assert value(connection, "SELECT 1") == 1


def test_bad_parameter(connection: Connection) -> None:
    assert refusal(connection, "SELECT * FROM orders WHERE id = %s", "seven").sqlstate == "22P02"


def test_unsupported(connection: Connection) -> None:
    assert refusal(connection, "WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r").sqlstate == "0A000"


def test_several_statements_in_one_query(connection: Connection) -> None:
    cursor = connection.execute("SELECT 1; ; SELECT ';' -- ;\n;")
    assert [(each.fetchall(), each.statusmessage) for each in cursor.results()] == [
        ([(1,)], "SELECT 1"),
        ([(";",)], "SELECT 1"),
    ]
    assert connection.execute("").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_failed_transaction(connection: Connection) -> None:
    connection.execute("BEGIN")
    assert connection.info.transaction_status == TransactionStatus.INTRANS
    refusal(connection, "SELECT * FROM nowhere")
    assert connection.info.transaction_status == TransactionStatus.INERROR
    assert refusal(connection, "SELECT 1").sqlstate == "25P02"
    assert refusal(connection, "SELECT %s", 1).sqlstate == "25P02"
    assert connection.execute("COMMIT").statusmessage == "ROLLBACK"
    assert connection.info.transaction_status == TransactionStatus.IDLE
    assert value(connection, "SELECT 1") == 1


def test_savepoints(connection: Connection) -> None:
    with connection.transaction():
        with pytest.raises(psycopg.errors.UndefinedTable), connection.transaction():
            connection.execute("SELECT * FROM nowhere")
        with connection.transaction():
            assert value(connection, "SELECT count(*) FROM orders") == 300
        assert connection.info.transaction_status == TransactionStatus.INTRANS
        assert refusal(connection, "ROLLBACK TO unknown").sqlstate == "3B001"


def test_now_is_fixed_in_a_transaction(connection: Connection) -> None:
    with connection.transaction():
        began = value(connection, "SELECT now()")
        rows(connection, ORDERS)
        assert value(connection, "SELECT now()") == began
    assert value(connection, "SELECT now()") > began


@pytest.mark.parametrize("binary", [False, True])
def test_named_cursor(connection: Connection, reference: Connection, binary: bool) -> None:
    query = "SELECT id, total FROM orders WHERE id > %s ORDER BY id"
    expected = rows(reference, query, 10)
    with connection.transaction(), connection.cursor("pages", binary=binary) as cursor:
        cursor.execute(query, [10])
        assert cursor.fetchone() == expected[0]
        assert cursor.fetchmany(7) == expected[1:8]
        assert value(connection, "SELECT count(*) FROM items") == 400
        assert list(cursor) == expected[8:]
    assert refusal(connection, "FETCH 1 FROM pages").sqlstate == "34000"


def test_prepared_statement(connection: Connection, reference: Connection) -> None:
    query = "SELECT id FROM orders WHERE customer = %s ORDER BY id"
    for customer in range(12):
        assert connection.execute(query, [customer], prepare=True).fetchall() == rows(reference, query, customer)
        if customer == 5:
            connection.execute("DEALLOCATE ALL")


def test_pipeline(connection: Connection, reference: Connection) -> None:
    query = "SELECT count(*) FROM orders WHERE customer = %s"
    with connection.pipeline():
        cursors = [connection.execute(query, [customer]) for customer in range(30)]
    assert [cursor.fetchall() for cursor in cursors] == [rows(reference, query, customer) for customer in range(30)]


def test_pipeline_skips_from_an_error_to_the_next_sync(connection: Connection) -> None:
    client, status = connection.pgconn, psycopg.pq.ExecStatus
    client.nonblocking = 0
    client.enter_pipeline_mode()
    for batch in [[b"SELECT 1", b"SELECT * FROM nowhere", b"SELECT 2"], [b"SELECT 3"]]:
        for query in batch:
            client.send_query_params(query, [])
        client.pipeline_sync()
    # Each query's result is followed by None.
    results = [client.get_result() for _ in range(10)]
    client.exit_pipeline_mode()
    first_batch = [status.TUPLES_OK, status.FATAL_ERROR, status.PIPELINE_ABORTED, status.PIPELINE_SYNC]
    assert [each.status for each in results if each] == [*first_batch, status.TUPLES_OK, status.PIPELINE_SYNC]


def test_settings(connection: Connection) -> None:
    assert connection.info.server_version // 10_000 == 15
    assert value(connection, "SHOW TimeZone") == "UTC"
    connection.execute("SET application_name = 'report'")
    assert value(connection, "SHOW application_name") == "report"
    assert value(connection, "SELECT current_setting('application_name')") == "report"
    assert refusal(connection, "SHOW no_such_setting").sqlstate == "42704"


@pytest.mark.parametrize(("setting", "first_id"), [("fresh", 100), ("viewstream.fresh", 200)])
def test_fresh(shop: Application, connection: Connection, setting: str, first_id: int) -> None:
    connection.execute(f"SET {setting} = on")
    assert value(connection, f"SHOW {setting}") == "on"
    for key in range(first_id, first_id + 3):
        shop.send(NOTES, {"id": key, "body": "new"})
        assert rows(connection, "SELECT body FROM notes WHERE id = %s", key) == [("new",)]


@pytest.mark.parametrize(
    ("level", "first_id", "seen"), [("REPEATABLE READ", 300, "old"), ("READ COMMITTED", 400, "new")]
)
def test_isolation(shop: Application, connection: Connection, level: str, first_id: int, seen: str) -> None:
    # Enough keys for every instance to have some.
    keys = list(range(first_id, first_id + 20))
    query = "SELECT body, count(*) FROM notes WHERE id = ANY(%s) GROUP BY body"
    shop.send(NOTES, *({"id": key, "body": "old"} for key in keys))
    shop.catch_up()
    connection.execute(f"BEGIN ISOLATION LEVEL {level}")
    assert rows(connection, query, keys) == [("old", 20)]
    for body in ["newer", "newest", "new"]:
        shop.send(NOTES, *({"id": key, "body": body} for key in keys))
        shop.catch_up()
    assert rows(connection, query, keys) == [(seen, 20)]
    assert value(connection, "SELECT body FROM notes WHERE id = %s", first_id) == seen
    connection.execute("COMMIT")
    assert rows(connection, query, keys) == [("new", 20)]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO notes VALUES (1, 'a')",
        "UPDATE notes SET body = 'a'",
        "DELETE FROM notes",
        "TRUNCATE notes",
        "CREATE TABLE more (id int)",
        "DROP TABLE notes",
        "SELECT * INTO more FROM notes",
        "WITH gone AS (DELETE FROM notes RETURNING id) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM notes",
    ],
)
def test_writes_are_refused(connection: Connection, statement: str) -> None:
    assert refusal(connection, statement).sqlstate == "25006"


@pytest.mark.parametrize(
    "statement",
    [
        "COPY notes FROM STDIN",
        "COPY notes TO STDOUT",
        "COPY notes FROM '{folder}/present.csv'",
        "COPY notes TO '{folder}/absent.csv'",
        "SELECT pg_read_file('{folder}/present.csv')",
        "SELECT * FROM pg_ls_dir('{folder}')",
        "SELECT * FROM read_csv('{folder}/present.csv')",
        "SELECT * FROM '{folder}/present.csv'",
        'SELECT * FROM "{folder}/present.csv"',
        "CREATE EXTERNAL TABLE more STORED AS CSV LOCATION '{folder}/present.csv'",
    ],
)
def test_files_are_out_of_reach(connection: Connection, tmp_path: Path, statement: str) -> None:
    (tmp_path / "present.csv").write_text("id,body\n1,a\n")
    sqlstate = refusal(connection, statement.format(folder=tmp_path)).sqlstate
    assert sqlstate in ("25006", "0A000", "42601", "42883", "42P01")
    assert [each.name for each in tmp_path.iterdir()] == ["present.csv"]
    assert value(connection, "SELECT 1") == 1
