"""psycopg2, SQLAlchemy and pandas see what they see in PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pandas
import psycopg2
import pytest
import sqlalchemy
from endpoint import Endpoint
from pandas.testing import assert_frame_equal
from samples import SCALARS

Engines = tuple[sqlalchemy.Engine, sqlalchemy.Engine]


def psycopg2_rows(endpoint: Endpoint, query: str, *arguments: Any, name: str | None = None) -> list[str]:
    """Each value is given as text, so that NaN equals itself."""

    def show(value: Any) -> Any:
        if isinstance(value, list):
            return [show(each) for each in value]
        if isinstance(value, dict):
            return sorted(value.items())
        return bytes(value) if isinstance(value, memoryview) else value

    with closing(psycopg2.connect(**endpoint.settings())) as connection, connection, connection.cursor(name) as cursor:
        cursor.itersize = 70
        cursor.execute(query, arguments)
        return [repr(show(value)) for row in cursor for value in row]


def test_psycopg2_reads_every_type(ours: Endpoint, theirs: Endpoint) -> None:
    query = "SELECT * FROM samples ORDER BY id"
    assert psycopg2_rows(ours, query) == psycopg2_rows(theirs, query)


@pytest.mark.parametrize("column", SCALARS)
def test_psycopg2_parameters(ours: Endpoint, theirs: Endpoint, column: str) -> None:
    """It writes them into the query, as literals with casts."""
    query = f"SELECT id FROM samples WHERE {column} = %s OR {column} IN %s OR {column} = ANY(%s) ORDER BY id"
    ordinary, _, _, awkward = SCALARS[column][1]
    arguments = ordinary, (awkward, None), [ordinary]
    assert psycopg2_rows(ours, query, *arguments) == psycopg2_rows(theirs, query, *arguments)


def test_psycopg2_named_cursor(ours: Endpoint, theirs: Endpoint) -> None:
    query = "SELECT * FROM orders ORDER BY id"
    assert psycopg2_rows(ours, query, name="pages") == psycopg2_rows(theirs, query)


@pytest.fixture(scope="module", params=["psycopg", "psycopg2"])
def engines(ours: Endpoint, theirs: Endpoint, request: pytest.FixtureRequest) -> Iterator[Engines]:
    url = f"postgresql+{request.param}://"
    actual, expected = (sqlalchemy.create_engine(url, connect_args=each.settings()) for each in (ours, theirs))
    yield actual, expected
    actual.dispose()
    expected.dispose()


def test_sqlalchemy_lists_tables(engines: Engines) -> None:
    actual, expected = map(sqlalchemy.inspect, engines)
    assert actual.default_schema_name == "public"
    assert "public" in actual.get_schema_names()
    assert sorted(actual.get_table_names()) == sorted(expected.get_table_names())
    assert actual.get_view_names() == []
    assert (actual.has_table("orders"), actual.has_table("nowhere")) == (True, False)


@pytest.mark.parametrize("table", ["samples", "items", "copies"])
def test_sqlalchemy_reflects(engines: Engines, table: str) -> None:
    def reflect(engine: sqlalchemy.Engine) -> dict[str, Any]:
        found = sqlalchemy.Table(table, sqlalchemy.MetaData(), autoload_with=engine)
        return {
            "columns": [(column.name, repr(column.type)) for column in found.columns],
            "key": found.primary_key.columns.keys(),
            "indexes": {index.name: (index.columns.keys(), index.unique) for index in found.indexes},
            "foreign keys": found.foreign_keys,
        }

    actual, expected = map(reflect, engines)
    assert actual == expected


def test_sqlalchemy_query_into_pandas(engines: Engines) -> None:
    def read(engine: sqlalchemy.Engine) -> pandas.DataFrame:
        metadata = sqlalchemy.MetaData()
        metadata.reflect(engine)
        orders, customers = metadata.tables["orders"], metadata.tables["customers"]
        query = (
            sqlalchemy.select(customers.c.name, sqlalchemy.func.count(), sqlalchemy.func.sum(orders.c.total))
            .join_from(orders, customers, orders.c.customer == customers.c.customer)
            .where(orders.c.status.in_(["new", "paid"]), orders.c.total > 10)
            .group_by(customers.c.name)
            .order_by(customers.c.name.desc())
            .limit(12)
        )
        return pandas.read_sql(query, engine)

    assert_frame_equal(*map(read, engines))


def test_pandas_reads_a_table(engines: Engines) -> None:
    assert_frame_equal(*(pandas.read_sql_table("orders", engine, index_col="id").sort_index() for engine in engines))


def test_pandas_reads_every_type(engines: Engines) -> None:
    query = sqlalchemy.text("SELECT * FROM samples WHERE id <= :last ORDER BY id")
    assert_frame_equal(*(pandas.read_sql(query, engine, params={"last": 2}) for engine in engines))
