"""Keys and indexes are used where they can be."""

from dataclasses import replace

import pytest
from answers import plan, rows
from application import Application
from processes import Processes, eventually
from psycopg import Connection
from shop_tables import TABLES


@pytest.mark.parametrize(
    ("query", "scan"),
    [
        ("orders WHERE id = 7", "orders: by key (id)"),
        ("orders WHERE id IN (7, 8)", "orders: by key (id)"),
        ("items WHERE line = 1 AND id = 7", "items: by key (id, line)"),
        ("orders WHERE id BETWEEN 7 AND 20", "orders: by key range (id)"),
        ("stock WHERE name LIKE 'ab%'", "stock: by key range (name"),
        ("orders WHERE customer = 7", "orders: by index (customer)"),
        ("orders WHERE status = 'paid' AND total > 50", "orders: by index (status, total)"),
        ("orders ORDER BY placed DESC LIMIT 10", "orders: by index (placed)"),
        ("totals WHERE total > 100", "totals: by index (total)"),
        ("orders WHERE (customer, id) > (5, 3)", "orders: by index (customer)"),
        ("items WHERE (id, line) IN ((1, 1), (2, 2))", "items: by key (id, line)"),
        ("(SELECT id FROM orders UNION ALL SELECT id FROM items) q WHERE id = 3", "orders: by key (id)"),
        ("orders o LEFT JOIN customers c ON c.customer = o.customer WHERE c.customer = 5", "customers: by key"),
        ("orders o LEFT JOIN totals USING (customer) ORDER BY o.placed LIMIT 10", "orders: by index (placed)"),
        ("orders WHERE total > 50", "orders: all rows"),
        ("copies WHERE status = 'paid'", "copies: all rows"),
    ],
)
def test_explain(connection: Connection, query: str, scan: str) -> None:
    assert f"Scan {scan}" in plan(connection, f"SELECT * FROM {query}")


@pytest.mark.parametrize(
    ("query", "is_index_only"),
    [
        ("SELECT count(*) FROM orders", True),
        ("SELECT customer, count(*), max(id) FROM orders GROUP BY customer", True),
        ("SELECT id, total, status FROM orders WHERE status = 'paid' AND total > 50", True),
        ("SELECT placed, id FROM orders ORDER BY placed DESC, id DESC LIMIT 10", True),
        ("SELECT count(*), sum(total) FROM totals", True),
        ("SELECT customer, total FROM orders WHERE customer = 7", False),
    ],
)
def test_index_only(connection: Connection, reference: Connection, query: str, is_index_only: bool) -> None:
    assert ("reading only the index" in plan(connection, query)) == is_index_only
    assert sorted(rows(connection, query), key=str) == sorted(rows(reference, query), key=str)


def test_index_added_by_a_restart(processes: Processes, reference: Connection) -> None:
    query = "SELECT * FROM orders WHERE customer BETWEEN 3 AND 9"
    orders = next(table for table in TABLES if table.name == "orders")
    application = Application(processes.within("indexed"), [replace(orders, indexes=())], instances=1)
    with application.endpoints[0].connect() as connection:
        assert "all rows" in plan(connection, query)
    application.stop()

    application.tables = [orders]
    application.start()
    application.catch_up()
    with application.endpoints[0].connect() as connection:
        eventually("the index to be used", lambda: "by index (customer)" in plan(connection, query))
        assert sorted(rows(connection, query)) == sorted(rows(reference, query))
    application.stop()
