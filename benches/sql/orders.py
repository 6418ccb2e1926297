"""The rows that both databases hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

COLUMNS = {
    "id": "bigint",
    "customer": "bigint",
    "store": "text",
    "total": "decimal(10,2)",
    "placed_at": "timestamp",
    "note": "text",
}
INDEXES = ("customer", "total")
ROWS_PER_CUSTOMER = 10
STORES = 100
# Multiplying by a prime permutes the numbers below any smaller modulus.
PRIME = 2_654_435_761
# No total comes twice in this many records, so the top ten have no ties.
TOTALS = 999_999_937
START = datetime(2026, 1, 1, tzinfo=UTC)

Order = tuple[int, int, str, str, str, str]


@dataclass(frozen=True)
class Orders:
    """An endless series of records. Any `rows` of them in a row have each id once, so the later ones are updates."""

    rows: int

    @property
    def customers(self) -> int:
        return self.rows // ROWS_PER_CUSTOMER

    def records(self, numbers: range) -> Iterator[Order]:
        times = [(START + timedelta(minutes=minute)).isoformat() for minute in range(10_000)]
        rows, customers = self.rows, self.customers
        for number in numbers:
            scattered = number * PRIME
            key, cents = scattered % rows, scattered % TOTALS
            total = f"{cents // 100}.{cents % 100:02}"
            note = f"paid by card, with receipt {scattered:016x} sent by mail"
            yield key, key % customers, f"store-{key // 7 % STORES}", total, times[number % len(times)], note
