"""Short reads by a key or an index, which one instance answers without the executor."""

from collections.abc import Iterator
from typing import Any

import psycopg
import pytest
from answers import plan, rows
from application import Application
from processes import Processes
from psycopg import Connection
from shop_tables import CUSTOMER, DAY, INSTANT, NAME, ORDER, STATUS, TABLES, WEIGHT
from tables import Table

# Its index has a column of its key.
MANY = Table(
    "many",
    {"part": "int", "id": "int", "kind": "int", "other": "int"},
    ("part", "id"),
    (("part", "kind"),),
    [{"part": 1, "id": number, "kind": number // 600, "other": number % 2} for number in range(610)],
)
DIRECT = "Can be read directly"


@pytest.fixture(scope="module")
def one_instance(processes: Processes) -> Iterator[Application]:
    application = Application(processes.within("direct"), [*TABLES, MANY], instances=1)
    yield application
    application.stop()


@pytest.fixture(scope="module")
def alone(one_instance: Application) -> Iterator[Connection]:
    with one_instance.endpoints[0].connect() as connection:
        yield connection


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("SELECT * FROM orders WHERE id = %s", [*ORDER.values[:40], -1, 2**40]),
        ("SELECT total, id, total FROM orders WHERE %s = customer", CUSTOMER.values),
        ("SELECT id FROM orders WHERE placed = %s", INSTANT.values),
        ("SELECT * FROM items WHERE id = %s ORDER BY line DESC", ORDER.values[:40]),
        ("SELECT * FROM items WHERE line = 1 AND id = %s", ORDER.values[:40]),
        ("SELECT id, line FROM items WHERE weight = %s", [*WEIGHT.values, -0.0]),
        ("SELECT * FROM stock WHERE name = %s", NAME.values),
        ("SELECT * FROM stock WHERE day = %s", DAY.values),
        ("SELECT id, total FROM orders WHERE status = %s ORDER BY total, id LIMIT 3", STATUS.values),
        ("SELECT * FROM orders ORDER BY placed DESC, id DESC LIMIT %s", [0, 1, 10, 1000]),
        ("SELECT * FROM totals WHERE customer = %s", CUSTOMER.values),
    ],
)
def test_direct(alone: Connection, reference: Connection, query: str, values: list[Any]) -> None:
    assert DIRECT in plan(alone, psycopg.ClientCursor(alone).mogrify(query, [values[1]]))
    for value in [*values, None]:
        ours, theirs = (rows(each, query, value) for each in (alone, reference))
        assert ours == theirs if "ORDER BY" in query else sorted(ours, key=str) == sorted(theirs, key=str), value


@pytest.mark.parametrize(
    "rest",
    [
        "WHERE id = 7 AND status = 'paid'",
        "WHERE customer = 7 AND customer = 8",
        "WHERE customer = 7 AND total > 50",
        "WHERE customer = 7 ORDER BY total, id",
        "WHERE customer = 7 ORDER BY id LIMIT 2 OFFSET 1",
        "WHERE id = 7.5",
        "WHERE total = 1.25",
    ],
)
def test_not_direct(alone: Connection, reference: Connection, rest: str) -> None:
    query = f"SELECT * FROM orders {rest}"
    assert DIRECT not in plan(alone, query)
    assert sorted(rows(alone, query), key=str) == sorted(rows(reference, query), key=str)


def test_many_rows_are_left_to_the_executor(alone: Connection) -> None:
    for kind, count in [(1, 10), (0, 600), (1, 10)]:
        rows = alone.execute("SELECT * FROM many WHERE part = 1 AND kind = %s", [kind], prepare=True).fetchall()
        assert len(rows) == count


def test_a_column_that_comes_twice_in_an_entry_counts_once(alone: Connection) -> None:
    query = "SELECT * FROM many WHERE part = 1 AND kind = 1"
    assert len(rows(alone, f"{query} AND other = 1")) == 5
    assert rows(alone, f"{query} AND kind = 0") == []
    assert DIRECT in plan(alone, query)


def test_top_rows_follow_the_limit_and_each_commit(one_instance: Application, alone: Connection) -> None:
    query = "SELECT part, id FROM many ORDER BY part DESC, id DESC LIMIT %s"
    assert DIRECT in plan(alone, query % 1)

    def top(limit: int) -> list[tuple[Any, ...]]:
        return alone.execute(query, [limit], prepare=True).fetchall()

    assert [top(1), top(1), top(2)] == [[(1, 609)], [(1, 609)], [(1, 609), (1, 608)]]
    one_instance.send(MANY, {"part": 2, "id": 0, "kind": 0, "other": 0})
    one_instance.catch_up()
    assert top(2) == [(2, 0), (1, 609)]
