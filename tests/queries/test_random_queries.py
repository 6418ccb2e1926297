"""Random queries give what PostgreSQL gives over the same rows, whichever instance is asked."""

from collections.abc import Callable, Iterator

import psycopg
import pytest
from application import Application
from comparison import Rows, difference
from queries import Query, generate

Connections = Callable[[int], psycopg.Connection]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    metafunc.parametrize("number", range(metafunc.config.getoption("count")))


@pytest.fixture(scope="module")
def connections(shop: Application) -> Iterator[Connections]:
    """One to each instance. If a query breaks it, the next gets another."""
    opened: dict[int, psycopg.Connection] = {}

    def connection(number: int) -> psycopg.Connection:
        place = number % len(shop.endpoints)
        if place not in opened or opened[place].closed:
            opened[place] = shop.endpoints[place].connect()
        return opened[place]

    yield connection
    for each in opened.values():
        each.close()


def answer(connection: psycopg.Connection, query: Query, binary: bool) -> Rows:
    with psycopg.RawCursor(connection) as cursor:
        return cursor.execute(query.sql, query.arguments, binary=binary).fetchall()


def test_random_query(
    number: int, connections: Connections, reference: psycopg.Connection, pytestconfig: pytest.Config
) -> None:
    seed = pytestconfig.getoption("seed")
    query, binary = generate(seed, number), number % 2 == 1
    server = "PostgreSQL"
    try:
        expected = answer(reference, query, binary)
        server = "viewstream"
        problem = difference(answer(connections(number), query, binary), expected, query.is_ordered)
    except psycopg.Error as error:
        problem = f"{server} refused it with {error.sqlstate}: {error}"
    if problem:
        again = f"scripts/clients --seed {seed} --count {number + 1} -k 'random_query[{number}]'"
        pytest.fail(f"{problem}\n\n{query.sql}\n\nparameters: {query.arguments}\nagain: {again}", pytrace=False)
