"""Values of every type cross the wire as the very bytes that PostgreSQL sends, and come back as parameters."""

import json
from collections.abc import Callable
from typing import Any

import psycopg
import pytest
from answers import rows
from psycopg import Connection
from samples import ARRAYS, COLUMNS, SCALARS

JSONB = psycopg.postgres.types["jsonb"].oid
FORMATS = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


def on_the_wire(connection: Connection, query: str, arguments: list[Any] | None, binary: bool) -> list[Any]:
    """The first column's name, type and values. The spaces in JSON, and the order of its keys, are free."""
    result = connection.execute(query, arguments, binary=binary).pgresult
    values: list[Any] = [result.get_value(row, 0) for row in range(result.ntuples)]
    if result.ftype(0) == JSONB:
        version = 1 if binary else 0
        values = [each and (each[:version], json.loads(each[version:])) for each in values]
    return [result.fname(0), result.ftype(0), result.fformat(0), *values]


@pytest.fixture
def check_same(connection: Connection, reference: Connection) -> Callable[..., None]:
    def check(query: str, arguments: list[Any] | None = None, binary: bool = False) -> None:
        expected = on_the_wire(reference, query, arguments, binary)
        assert on_the_wire(connection, query, arguments, binary) == expected, (query, arguments)

    return check


@FORMATS
@pytest.mark.parametrize("column", COLUMNS)
def test_result(check_same: Callable[..., None], column: str, binary: bool) -> None:
    check_same(f"SELECT {column} FROM samples ORDER BY id", binary=binary)


@FORMATS
@pytest.mark.parametrize(
    "expression",
    [
        "at AT TIME ZONE 'Europe/Oslo'",
        "at - TIMESTAMPTZ '2026-03-01 12:00:00.5Z'",
        "INTERVAL '1 year 2 months -3 days 04:05:06'",
        "count(*)",
        "small > 1",
        "NULL",
        "'text'",
    ],
)
def test_computed_result(check_same: Callable[..., None], expression: str, binary: bool) -> None:
    check_same(f"SELECT {expression} FROM samples WHERE id = 1", binary=binary)


@FORMATS
@pytest.mark.parametrize("column", SCALARS | ARRAYS)
def test_parameter(check_same: Callable[..., None], column: str, binary: bool) -> None:
    placeholder = "%b" if binary else "%t"
    declared, values = COLUMNS[column]
    # The driver gives a list of integers the smallest type that holds them, and other lists may have none.
    cast = f"::{declared}" if declared in ("int[]", "bigint[]") else ""
    for value in [*values, None]:
        query = f"SELECT id FROM samples WHERE {column} IS NOT DISTINCT FROM {placeholder}{cast} ORDER BY id"
        check_same(query, [value])


def test_description(connection: Connection, reference: Connection) -> None:
    def describe(server: Connection) -> list[Any]:
        description = server.execute(f"SELECT {', '.join(SCALARS)} FROM samples WHERE false").description
        return [(each.name, each.type_code, each.internal_size, each.precision, each.scale) for each in description]

    assert describe(connection) == describe(reference)


def test_types_of_parameters_are_inferred(connection: Connection, reference: Connection) -> None:
    def infer(server: Connection) -> list[int]:
        tests = [f"{column} = ${number}" for number, column in enumerate(SCALARS, 1)]
        tests.append(f"id = ANY(${len(tests) + 1})")
        query = f"SELECT id FROM samples WHERE {' AND '.join(tests)} LIMIT ${len(tests) + 1}"
        assert not server.pgconn.prepare(b"", query.encode()).error_message
        described = server.pgconn.describe_prepared(b"")
        return [described.param_type(place) for place in range(described.nparams)]

    assert infer(connection) == infer(reference)


def test_many_rows(connection: Connection, reference: Connection) -> None:
    query = "SELECT a.id, b.customer FROM orders a, customers b ORDER BY 1, 2"
    assert rows(connection, query) == rows(reference, query)
