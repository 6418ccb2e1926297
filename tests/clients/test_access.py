"""TLS, passwords, and tokens that are limited or revoked."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
from answers import refusal, rows, value
from application import Application, make_certificates
from endpoint import Endpoint
from processes import Processes, eventually, fetch
from psycopg import Connection
from relay import relay
from samples import SAMPLES


@pytest.fixture(scope="module")
def secured(processes: Processes) -> Iterator[Application]:
    """It has two instances, so a scan also takes TLS between them."""
    application = Application(processes.within("secured"), [SAMPLES], instances=2, tls=True)
    yield application
    application.stop()


@pytest.fixture(scope="module")
def limited_token(shop: Application) -> str:
    return shop.grant("customers", "totals")


@pytest.fixture
def limited(ours: Endpoint, limited_token: str) -> Iterator[Connection]:
    with ours.connect(password=limited_token) as connection:
        yield connection


def test_tls(secured: Application) -> None:
    for endpoint in secured.endpoints:
        with endpoint.connect(sslmode="verify-full", sslrootcert=secured.authority) as connection:
            assert connection.pgconn.ssl_in_use
            assert value(connection, "SELECT count(*) FROM samples") == 5


def test_tls_for_http(secured: Application) -> None:
    answer = fetch(f"{secured.url}/v1/sql", {"sql": "SELECT count(*) FROM samples"}, secured.token, secured.tls)
    assert answer["rows"] == [{"count": 5}]


def test_tls_with_another_authority(secured: Application, tmp_path: Path) -> None:
    make_certificates(tmp_path)
    with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
        secured.endpoints[0].connect(sslmode="verify-full", sslrootcert=tmp_path / "ca.pem")


def test_tls_is_required(secured: Application) -> None:
    # The driver keeps no SQLSTATE from a refused connection, so it is read off the wire.
    recording = bytearray()
    with relay(secured.endpoints[0].port, recording) as port, pytest.raises(psycopg.OperationalError):
        secured.endpoints[0].connect(port=port, sslmode="disable")
    assert b"\0C28000\0" in recording


def is_refused(endpoint: Endpoint) -> bool:
    recording = bytearray()
    with relay(endpoint.port, recording) as port:
        try:
            endpoint.connect(port=port, sslmode="disable").close()
        except psycopg.OperationalError:
            return b"\0C28P01\0" in recording
    return False


def test_wrong_password(ours: Endpoint) -> None:
    assert is_refused(replace(ours, password=ours.password[:-1]))
    assert is_refused(replace(ours, password=ours.password + "0"))


def test_any_user_and_database(ours: Endpoint) -> None:
    with ours.connect(user="ann", dbname="reports") as connection:
        assert rows(connection, "SELECT current_user, current_database()") == [("ann", "reports")]


def test_password_is_never_on_the_wire(ours: Endpoint) -> None:
    recording = bytearray()
    with relay(ours.port, recording) as port, ours.connect(port=port, sslmode="disable") as connection:
        assert value(connection, "SELECT 'in the clear'") == "in the clear"
    assert b"in the clear" in recording
    assert b"SCRAM-SHA-256" in recording
    assert ours.password.encode() not in recording
    assert base64.b64encode(ours.password.encode()) not in recording


def test_limited_token_reads_its_views(limited: Connection, reference: Connection) -> None:
    query = "SELECT count(*) FROM customers JOIN TOTALS USING (customer)"
    assert value(limited, query) == value(reference, query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM orders",
        "SELECT * FROM public.ORDERS WHERE id = 7",
        "SELECT count(*) FROM orders WHERE false",
        "SELECT no_such_column FROM orders",
        "TABLE orders",
        "SELECT * FROM customers JOIN orders USING (customer)",
        "SELECT * FROM (SELECT * FROM orders) AS customers",
        "SELECT (SELECT max(id) FROM orders)",
        "SELECT * FROM customers WHERE customer IN (SELECT customer FROM orders)",
        "SELECT * FROM customers c, LATERAL (SELECT id FROM orders o WHERE o.customer = c.customer) AS theirs",
        "SELECT customer FROM customers UNION SELECT customer FROM copies",
        "WITH customers AS (SELECT * FROM orders) SELECT * FROM customers",
        "WITH orders AS (SELECT * FROM orders) SELECT * FROM orders",
        "EXPLAIN SELECT * FROM orders",
    ],
)
def test_limited_token_reads_no_others(limited: Connection, query: str) -> None:
    assert refusal(limited, query).sqlstate == "42501"


def test_limited_token_gets_no_plan_of_another_token(connection: Connection, limited: Connection) -> None:
    query = "SELECT * FROM orders WHERE id = %s"
    rows(connection, query, 7)
    assert refusal(limited, query, 7).sqlstate == "42501"


@pytest.mark.parametrize(
    ("query", "shown", "hidden"),
    [
        ("SELECT relname FROM pg_catalog.pg_class", "customers", "orders"),
        ("SELECT relname FROM pg_class", "customers_name_idx", "orders_customer_idx"),
        ("SELECT attname FROM pg_attribute", "tier", "placed"),
        ("SELECT tablename FROM pg_tables", "totals", "orders"),
        ("SELECT tablename FROM pg_indexes", "customers", "orders"),
        ("SELECT table_name FROM information_schema.tables", "totals", "copies"),
        ("SELECT column_name FROM information_schema.columns", "tier", "placed"),
    ],
)
def test_limited_catalog(connection: Connection, limited: Connection, query: str, shown: str, hidden: str) -> None:
    assert {(shown,), (hidden,)} <= set(rows(connection, query))
    assert {(shown,), (hidden,)} & set(rows(limited, query)) == {(shown,)}


def test_limited_hints(limited: Connection) -> None:
    error = refusal(limited, "SELECT * FROM stok")
    assert error.sqlstate in ("42P01", "42501")
    assert "stock" not in str(error)
    assert "placed" not in str(refusal(limited, "SELECT place FROM customers"))


def test_revoked_token(shop: Application, ours: Endpoint) -> None:
    reader, query = replace(ours, password=shop.grant("customers")), "SELECT count(*) FROM customers"
    with reader.connect() as connection:
        assert connection.execute(query, prepare=True).fetchall() == [(50,)]
        shop.revoke(reader.password)
        eventually("the token to be refused", lambda: is_refused(reader))
        with pytest.raises(psycopg.Error) as raised:
            connection.execute(query, prepare=True)
        assert raised.value.sqlstate in ("28000", "28P01", "42501")


def test_open_cursor_after_rights_change(shop: Application, ours: Endpoint) -> None:
    reader = replace(ours, password=shop.grant("customers", "totals"))
    with reader.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute("DECLARE listed CURSOR FOR SELECT customer FROM customers")
        assert len(rows(connection, "FETCH 1 FROM listed")) == 1
        shop.grants[reader.password]["read"] = ["totals"]
        # Both changes come in one file.
        shop.grant("orders")
        assert refusal(connection, "FETCH 1 FROM listed").sqlstate == "42501"
