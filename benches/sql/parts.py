"""The parts of the benchmark. Each starts its own servers, and prints one table."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median

import postgres
from client import Client
from orders import INDEXES, Orders
from reads import Read, compare
from report import Report
from viewstream import Application, Setup, throwaway_application

GROWTH = 10
MAX_SLOWDOWN = 2
WARM_UP_SECONDS = 1


@dataclass(frozen=True)
class Pair:
    """Both databases, with the same rows."""

    orders: Orders
    application: Application
    postgres: Client


@dataclass(frozen=True)
class Benchmark:
    setup: Setup
    report: Report
    reads: list[Read]
    rows: int
    clients: int
    seconds: int
    runs: int

    def basic(self) -> None:
        with self._pair(self.rows) as pair:
            self.report.table(f"{self.rows:,} rows", "Read", "viewstream", "PostgreSQL", "Lead", "Goal")
            for read in self.reads:
                ours, theirs = self._alternate(*self._warmed(read, pair))
                verdict = self.report.verdict(f"{read.goal:g}", ours / theirs >= read.goal)
                self.report.row(*comparison(read, ours, theirs), verdict)

    def cluster(self) -> None:
        with self._pair(self.rows, instances=3) as pair:
            self.report.table(f"{self.rows:,} rows on three instances", "Read", "viewstream", "PostgreSQL", "Lead")
            for read in self.reads:
                self.report.row(*comparison(read, *self._alternate(*self._warmed(read, pair))))

    def growth(self) -> None:
        with self._pair(self.rows) as small, self._pair(self.rows * GROWTH) as large:
            title = f"From {small.orders.rows:,} to {large.orders.rows:,} rows"
            self.report.table(title, "Read", "viewstream", "Slowdown", "PostgreSQL", "Slowdown", "Goal")
            for read in filter(lambda read: read.column, self.reads):
                rates = self._alternate(*self._warmed(read, small), *self._warmed(read, large))
                ours, theirs, ours_later, theirs_later = rates
                verdict = self.report.verdict(f"{MAX_SLOWDOWN} at most", ours / ours_later <= MAX_SLOWDOWN)
                cells = [*slowdown(read, ours, ours_later), *slowdown(read, theirs, theirs_later)]
                self.report.row(read.name, *cells, verdict)

    def ingest(self) -> None:
        with self._pair(self.rows) as pair:
            application = pair.application
            headings = ["Read", "viewstream", "PostgreSQL, at rest", "Lead", "Updates a second"]
            self.report.table(f"{self.rows:,} rows, under full ingest", *headings)
            backlog = Backlog(application, self.rows // 4)
            for read in self.reads:
                measure_ours, measure_theirs = self._warmed(read, pair)
                ingest_rates: list[float] = []
                ours, theirs = self._alternate(partial(backlog.during, measure_ours, ingest_rates), measure_theirs)
                self.report.row(*comparison(read, ours, theirs), f"{median(ingest_rates):,.0f}")
            self._load_and_compare(pair)

    def index_cost(self) -> None:
        runs = [(self._ingest_rates([]), self._ingest_rates(["total"])) for _ in range(self.runs)]
        self.report.table("Records per CPU-second", "Records", "No index", "One index", "Share that is left")
        for name in ["inserts", "updates"]:
            plain = median(rates[name] for rates, _ in runs)
            indexed = median(rates[name] for _, rates in runs)
            self.report.row(f"{self.rows:,} {name}", f"{plain:,.0f}", f"{indexed:,.0f}", f"{indexed / plain:.2f}")

    def _ingest_rates(self, indexes: list[str]) -> dict[str, float]:
        """Records per CPU-second, with the compaction that they cause."""
        rates = {}
        with throwaway_application(self.setup, Orders(self.rows), indexes, 1) as application:
            for name in ["inserts", "updates"]:
                application.send(self.rows)
                before = application.cpu_seconds()
                application.catch_up()
                application.settle()
                rates[name] = self.rows / (application.cpu_seconds() - before)
            if application.client.psql("SELECT count(*) FROM orders WHERE total >= 0") != [str(self.rows)]:
                raise RuntimeError(f"viewstream does not have {self.rows} rows")
        return rates

    @contextmanager
    def _pair(self, rows: int, instances: int = 1) -> Iterator[Pair]:
        orders = Orders(rows)
        with (
            throwaway_application(self.setup, orders, INDEXES, instances) as application,
            postgres.throwaway_postgres(self.setup.memory_mib) as theirs,
        ):
            pair = Pair(orders, application, theirs)
            application.send(rows)
            self._load_and_compare(pair)
            yield pair

    def _load_and_compare(self, pair: Pair) -> None:
        """Gives PostgreSQL the rows that viewstream should have by now."""
        orders, application = pair.orders, pair.application
        postgres.load(pair.postgres, orders.records(range(application.sent - orders.rows, application.sent)))
        application.catch_up()
        application.settle()
        for read in self.reads:
            compare(read, orders, application.client, pair.postgres)

    def _warmed(self, read: Read, pair: Pair) -> list[Callable[[], float]]:
        """Warms up viewstream and PostgreSQL, and gives what measures the rate of each."""
        script = f"{read.script(pair.orders)};"
        # With one client, a scan has all the cores.
        clients = 1 if read.is_scan else self.clients
        databases = [pair.application.client, pair.postgres]
        for database in databases:
            database.pgbench(script, clients, f"--time={WARM_UP_SECONDS}")
        return [partial(database.pgbench, script, clients, f"--time={self.seconds}") for database in databases]

    def _alternate(self, *measures: Callable[[], float]) -> list[float]:
        """The median of each. They take turns, so that a change in the machine's speed affects all alike."""
        runs = [[measure() for measure in measures] for _ in range(self.runs)]
        return [median(rates) for rates in zip(*runs, strict=True)]


@dataclass
class Backlog:
    """Enough updates to keep an application busy throughout a measurement."""

    application: Application
    records: int

    def during(self, measure: Callable[[], float], ingest_rates: list[float]) -> float:
        """Gives the measurement, and adds the records a second meanwhile to `ingest_rates`."""
        application = self.application
        while True:
            before = application.sent
            application.send(self.records)
            began = time.monotonic()
            rate = measure()
            taken, elapsed = application.records_in() - before, time.monotonic() - began
            application.catch_up()
            application.settle()
            if taken < self.records:
                ingest_rates.append(taken / elapsed)
                return rate
            self.records *= 2


def shown(read: Read, rate: float) -> str:
    return f"{1000 / rate:,.1f} ms" if read.is_scan else f"{rate:,.0f}/s"


def comparison(read: Read, ours: float, theirs: float) -> list[str]:
    return [read.name, shown(read, ours), shown(read, theirs), f"{ours / theirs:.2f}"]


def slowdown(read: Read, before: float, after: float) -> list[str]:
    return [f"{shown(read, before)}, then {shown(read, after)}", f"{before / after:.2f}"]


PARTS: dict[str, Callable[[Benchmark], None]] = {
    "basic": Benchmark.basic,
    "growth": Benchmark.growth,
    "ingest": Benchmark.ingest,
    "cluster": Benchmark.cluster,
    "index-cost": Benchmark.index_cost,
}
