"""The reads that are timed, and the check that both databases answer them alike."""

import random
from dataclasses import dataclass

from client import Client
from orders import ROWS_PER_CUSTOMER, STORES, Orders

SAMPLES = 20


@dataclass(frozen=True)
class Read:
    name: str
    sql: str
    rows: int
    # The least that viewstream's rate may be, as a share of PostgreSQL's.
    goal: float
    is_scan: bool = False
    # The column that must equal the parameter `:wanted`, if it has that.
    column: str = ""

    def choices(self, orders: Orders) -> int:
        return orders.rows // self.rows if self.column else 1

    def script(self, orders: Orders) -> str:
        """For pgbench, and without the statement's end."""
        choice = f"\\set wanted random(0, {self.choices(orders) - 1})\n" if self.column else ""
        return choice + self.sql

    def answers(self, orders: Orders, client: Client) -> list[str]:
        choices = self.choices(orders)
        samples = random.Random(1).sample(range(choices), min(choices, SAMPLES))
        lines = client.psql("".join(f"\\set wanted {wanted}\n{self.sql};\n" for wanted in samples))
        if len(lines) != len(samples) * self.rows:
            raise RuntimeError(f"{client.name} gave {len(lines)} rows for {len(samples)} of {self.sql}")
        if self.column:
            # psql prepares nothing, so pgbench checks that a bound parameter finds its row too.
            check = f"\\if :{self.column} != :wanted\n\\set wrong_row 1 / 0\n\\endif\n"
            client.pgbench(f"{self.script(orders)} \\aset\n{check}", 1, f"--transactions={SAMPLES}")
        return lines if "ORDER BY" in self.sql else sorted(lines)


READS = {
    "key": Read("By key", "SELECT * FROM orders WHERE id = :wanted", 1, 1, column="id"),
    "index": Read(
        "By index, 10 rows", "SELECT * FROM orders WHERE customer = :wanted", ROWS_PER_CUSTOMER, 0.5, column="customer"
    ),
    "top": Read("Top 10", "SELECT * FROM orders ORDER BY total DESC LIMIT 10", 10, 0.5),
    "count": Read("Count", "SELECT count(*) FROM orders", 1, 1, is_scan=True),
    "sum": Read("Sum by store", "SELECT store, sum(total) FROM orders GROUP BY store", STORES, 1, is_scan=True),
}


def compare(read: Read, orders: Orders, ours: Client, theirs: Client) -> None:
    for our_row, their_row in zip(read.answers(orders, ours), read.answers(orders, theirs), strict=True):
        if our_row != their_row:
            raise RuntimeError(f"{read.sql} differs:\n{ours.name}: {our_row}\n{theirs.name}: {their_row}")
