"""Small tables with NULLs, ties, composite keys and indexes, and the values that their columns are drawn from."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

from tables import Row, Table


@dataclass(frozen=True, eq=False)
class Domain:
    """Columns of one domain have values in common, so they are worth joining."""

    type: str
    values: list[Any]


CUSTOMER = Domain("int", list(range(-3, 67)))
ORDER = Domain("bigint", list(range(1, 360)))
SMALL = Domain("int", list(range(-2, 7)))
NAME = Domain("text", [a + b for a in ["a", "ab", "B", "é", "z", "a_", "o'"] for b in ["", "a", "b%", " c", "ÿ"]])
STATUS = Domain("text", ["", "new", "paid", "paid late", "Sent"])
PRICE = Domain("decimal(10,2)", [Decimal(cents).scaleb(-2) for cents in range(-500, 9000, 125)])
# Quarters add up exactly in any order.
WEIGHT = Domain("double", [quarters / 4 for quarters in range(-6, 30)])
DAY = Domain("date", [date(2025, 12, 20) + timedelta(days=3 * step) for step in range(25)])
INSTANT = Domain("timestamp", [datetime(2025, 12, 30, tzinfo=UTC) + timedelta(hours=7.5 * step) for step in range(60)])
FLAG = Domain("boolean", [False, True])

DOMAINS = {
    "customers": {"customer": CUSTOMER, "name": NAME, "tier": SMALL, "joined": DAY, "active": FLAG},
    "orders": {"id": ORDER, "customer": CUSTOMER, "status": STATUS, "total": PRICE, "placed": INSTANT},
    "items": {"id": ORDER, "line": SMALL, "name": NAME, "quantity": SMALL, "price": PRICE, "weight": WEIGHT},
    "stock": {"name": NAME, "day": DAY, "quantity": SMALL, "status": STATUS},
    "copies": {"customer": CUSTOMER, "status": STATUS},
    "totals": {"customer": CUSTOMER, "status": STATUS, "orders": SMALL, "total": PRICE},
}


def source(name: str, count: int, key: tuple[str, ...], *indexes: tuple[str, ...]) -> Table:
    random, domains = Random(name), DOMAINS[name]

    def draw(count: int) -> list[Row]:
        rows = {}
        while len(rows) < count:
            row = {column: random.choice(domain.values) for column, domain in domains.items()}
            row |= {column: None for column in domains if column not in key and random.random() < 0.15}
            rows[tuple(row[column] for column in key)] = row
        return list(rows.values())

    columns = {column: domain.type for column, domain in domains.items()}
    return Table(name, columns, key, indexes, rows=draw(count), earlier_rows=draw(count // 3))


TABLES = [
    source("customers", 50, ("customer",), ("name",)),
    source("orders", 300, ("id",), ("customer",), ("status", "total"), ("placed",)),
    source("items", 400, ("id", "line"), ("name", "quantity"), ("weight",)),
    source("stock", 120, ("name", "day"), ("day",)),
    Table("copies", sql="SELECT customer, status FROM orders"),
    Table(
        "totals",
        key=("customer", "status"),
        indexes=(("total",),),
        sql="SELECT customer, status, count(*) AS orders, sum(total) AS total FROM orders GROUP BY customer, status",
    ),
]
