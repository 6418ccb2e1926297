"""psql's queries, and its commands that describe tables."""

import csv
import io

import pytest
from endpoint import Endpoint
from processes import run
from samples import ARRAYS, SCALARS


def psql(endpoint: Endpoint, script: str, *flags: str) -> str:
    return run("psql", "-Xw", "-v", "ON_ERROR_STOP=1", *flags, stdin=script, env=endpoint.environment())


def records(endpoint: Endpoint, script: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(psql(endpoint, script, "--csv", "--tuples-only"))))


@pytest.mark.parametrize(
    "script",
    [
        f"SELECT {', '.join(SCALARS | ARRAYS)} FROM samples ORDER BY id",
        "SELECT status, count(*), sum(total) FROM orders GROUP BY 1 ORDER BY 1",
        "\\set wanted paid\nSELECT count(*) FROM orders WHERE status = :'wanted'",
        "\\set FETCH_COUNT 40\nSELECT * FROM orders ORDER BY id",
    ],
    ids=["every type", "groups", "a variable", "in pages"],
)
def test_psql_query(ours: Endpoint, theirs: Endpoint, script: str) -> None:
    assert psql(ours, script) == psql(theirs, script)


def test_psql_documents(ours: Endpoint) -> None:
    [record] = records(ours, "SELECT pair, counts, grid FROM samples WHERE id = 1")
    assert [each.replace(" ", "") for each in record] == ['{"k":1,"name":"a"}', '{"a":1,"b":2}', "[[1,2],[3]]"]


@pytest.mark.parametrize("command", ["\\dt", "\\d", "\\dt+", "\\dt public.o*"])
def test_psql_lists_tables(ours: Endpoint, theirs: Endpoint, command: str) -> None:
    assert [each[:3] for each in records(ours, command)] == [each[:3] for each in records(theirs, command)]


def test_psql_lists_indexes(ours: Endpoint, theirs: Endpoint) -> None:
    def indexes(endpoint: Endpoint) -> set[tuple[str, str, str]]:
        return {(name, kind, table) for _, name, kind, _, table in records(endpoint, "\\di")}

    # Only viewstream knows that a view has a key.
    assert indexes(ours) - {("totals_pkey", "index", "totals")} == indexes(theirs)


@pytest.mark.parametrize("table", ["samples", "orders", "copies"])
def test_psql_describes_columns(ours: Endpoint, theirs: Endpoint, table: str) -> None:
    def columns(endpoint: Endpoint) -> list[list[str]]:
        return [each[:2] for each in records(endpoint, f"\\d {table}")]

    assert columns(ours) == columns(theirs)


@pytest.mark.parametrize("command", ["\\d items", "\\d+ items"])
def test_psql_describes_indexes(ours: Endpoint, command: str) -> None:
    text = psql(ours, command)
    assert '"items_pkey" PRIMARY KEY, btree (id, line)' in text
    assert '"items_name_quantity_idx" btree (name, quantity)' in text
