"""Queries of the kinds that people and their tools write give what PostgreSQL gives, or a clear refusal."""

from pathlib import Path

import psycopg
import pytest
from comparison import difference

LINES = Path(__file__).with_name("written.sql").read_text().splitlines()


@pytest.mark.parametrize("query", [line for line in LINES if line and not line.startswith("--")])
def test_written_query(connection: psycopg.Connection, reference: psycopg.Connection, query: str) -> None:
    actual, expected = (server.execute(query.encode()).fetchall() for server in (connection, reference))
    assert not difference(actual, expected, is_ordered=query.endswith(";"))


def test_parameter_takes_its_type_from_a_union(connection: psycopg.Connection) -> None:
    with psycopg.RawCursor(connection) as cursor:
        assert cursor.execute("SELECT 2 UNION SELECT $1 ORDER BY 1", ["10"]).fetchall() == [(2,), (10,)]


@pytest.mark.parametrize(
    ("query", "sqlstate"),
    [
        ("SELECT ntile(customer) OVER (ORDER BY id) FROM orders", "0A000"),
        ("SELECT (SELECT FROM orders LIMIT 1)", "42601"),
    ],
)
def test_refusal(connection: psycopg.Connection, query: str, sqlstate: str) -> None:
    with pytest.raises(psycopg.Error) as refusal:
        connection.execute(query.encode())
    assert refusal.value.sqlstate == sqlstate
