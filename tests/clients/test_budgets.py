"""A query can be stopped, has budgets of time and memory, and does not hold up the others."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from select import select

from answers import ENDLESS, refusal, rows, value
from application import Application
from endpoint import Endpoint
from psycopg import Connection
from psycopg.pq import DiagnosticField
from samples import NOTES

# Well under the instances' --query-timeout, which would also stop a query.
SOON_SECONDS = 10


@contextmanager
def endless_query(connection: Connection) -> Iterator[None]:
    """It runs throughout the block, and is then cancelled."""
    client = connection.pgconn
    client.send_query(ENDLESS.encode())
    try:
        yield
    finally:
        connection.cancel_safe()
    deadline = time.monotonic() + SOON_SECONDS
    while client.is_busy():
        assert time.monotonic() < deadline, "the query was not cancelled"
        select([client.socket], [], [], 0.1)
        client.consume_input()
    assert client.get_result().error_field(DiagnosticField.SQLSTATE) == b"57014"
    assert client.get_result() is None


def test_cancel(connection: Connection) -> None:
    with endless_query(connection):
        time.sleep(0.5)
    assert value(connection, "SELECT count(*) FROM items") == 400


def test_cancel_when_idle_does_not_hit_the_next_query(connection: Connection) -> None:
    connection.cancel_safe()
    time.sleep(0.1)
    assert value(connection, "SELECT count(*) FROM items") == 400


def test_statement_timeout(connection: Connection) -> None:
    connection.execute("SET statement_timeout = '300ms'")
    began = time.monotonic()
    assert refusal(connection, ENDLESS).sqlstate == "57014"
    assert 0.25 < time.monotonic() - began < SOON_SECONDS
    connection.execute("RESET statement_timeout")
    assert value(connection, "SELECT count(*) FROM items") == 400


def test_memory_budget(connection: Connection) -> None:
    def sort(count: int) -> str:
        return f"SELECT n || repeat('x', 1000) FROM generate_series(1, {count}) AS numbers(n) ORDER BY 1"

    # The second time shows that the first gave its memory back.
    for _ in range(2):
        assert refusal(connection, sort(300_000)).sqlstate == "53200"
        assert len(rows(connection, sort(3000))) == 3000


def test_long_queries_hold_up_neither_reads_nor_processing(
    shop: Application, ours: Endpoint, connection: Connection
) -> None:
    with ExitStack() as stack:
        others = [stack.enter_context(ours.connect()) for _ in range(4)]
        for other in others:
            stack.enter_context(endless_query(other))
        time.sleep(0.5)
        began = time.monotonic()
        for _ in range(20):
            assert value(connection, "SELECT label FROM samples WHERE id = %s", 1) == "plain"
        shop.send(NOTES, {"id": 500, "body": "meanwhile"})
        connection.execute("SET viewstream.fresh = on")
        assert value(connection, "SELECT body FROM notes WHERE id = 500") == "meanwhile"
        assert time.monotonic() - began < SOON_SECONDS
