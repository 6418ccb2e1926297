"""A throwaway application with the orders as a table source: its topic, and its instances."""

import json
import os
import re
import secrets
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from client import ENVIRONMENT, Client
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from orders import COLUMNS, Orders

T = TypeVar("T")
PARTITIONS = 4
PATIENCE_SECONDS = 1800
SETTLING_SECONDS = 120
# Below this share of a core, an instance has finished compacting.
IDLE_LOAD = 0.1
PRODUCER = {
    "compression.type": "lz4",
    "linger.ms": 50,
    "partitioner": "murmur2_random",
    # The most that a broker allows by default.
    "transaction.timeout.ms": 900_000,
}


@dataclass(frozen=True)
class Setup:
    binary: Path
    brokers: str
    memory_mib: int


class Instance:
    def __init__(self, stack: ExitStack, setup: Setup, topology: Path, name: str) -> None:
        self.log = topology.with_name(f"{name}.log")
        flags = [f"--brokers={setup.brokers}", f"--memory={setup.memory_mib}MiB"]
        flags += [f"--state-dir={topology.with_name(name)}", "--listen=127.0.0.1:0", "--pg-listen=127.0.0.1:0"]
        command = [str(setup.binary), "run", str(topology), *flags]
        with self.log.open("w") as log:
            self.process = stack.enter_context(subprocess.Popen(command, stderr=log, env=ENVIRONMENT))
        stack.callback(self.process.kill)
        self.url = self._announced(r"is serving at (http://[\d.:]+)")
        self.port = int(self._announced(r"PostgreSQL protocol at 127\.0\.0\.1:(\d+)"))

    def eventually(self, what: str, check: Callable[[], T | None]) -> T:
        """Tries until `check` gives something true."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if found := check():
                    return found
            except OSError:
                pass
            time.sleep(0.2)
        raise RuntimeError(f"gave up waiting for {what}; the log ends:\n{self.log.read_text()[-2000:]}")

    def get(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + path, timeout=60) as answer:
            return answer.read().decode()

    def records_in(self) -> int:
        counts = re.findall(r"^viewstream_records_in_total\{.*\} (\S+)", self.get("/metrics"), re.MULTILINE)
        return sum(int(float(count)) for count in counts)

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _announced(self, pattern: str) -> str:
        return self.eventually("its address", lambda: re.search(pattern, self.log.read_text()))[1]


class Application:
    def __init__(self, orders: Orders, topic: str, producer: Producer, instances: list[Instance]) -> None:
        self.orders, self.topic, self.producer, self.instances = orders, topic, producer, instances
        self.client = Client("viewstream", instances[0].port)
        self.sent = 0

    def send(self, count: int) -> None:
        """In one transaction, so that the records become a backlog all at once, and no producer competes with them."""
        self.producer.begin_transaction()
        for key, customer, store, total, at, note in self.orders.records(range(self.sent, self.sent + count)):
            value = f'{{"customer":{customer},"store":"{store}","total":{total},"placed_at":"{at}","note":"{note}"}}'
            while True:
                try:
                    self.producer.produce(self.topic, value, str(key))
                    break
                except BufferError:
                    self.producer.poll(0.05)
        self.producer.commit_transaction()
        self.sent += count

    def records_in(self) -> int:
        return sum(instance.records_in() for instance in self.instances)

    def cpu_seconds(self) -> float:
        return sum(instance.cpu_seconds() for instance in self.instances)

    def await_tasks(self) -> None:
        """Until every instance has its share of them."""

        def are_shared() -> bool:
            status = json.loads(self.instances[0].get("/v1/status"))
            has_work = sum(bool(member["active"]) for member in status["members"])
            states = [task["state"] for task in status["tasks"]]
            return has_work == len(self.instances) and states == ["running"] * PARTITIONS

        self.instances[0].eventually("the tasks", are_shared)

    def catch_up(self) -> None:
        first = self.instances[0]
        first.eventually("the records to be read", lambda: self.records_in() >= self.sent)
        first.eventually("the records to be shown", lambda: first.get("/v1/status?fresh=true"))

    def settle(self) -> None:
        """Waits for compaction, which would take the cores from whichever database is measured next."""
        for _ in range(SETTLING_SECONDS):
            before = self.cpu_seconds()
            time.sleep(1)
            if self.cpu_seconds() - before < IDLE_LOAD * len(self.instances):
                return
        raise RuntimeError(f"viewstream is still busy {SETTLING_SECONDS} s after its input has ended")


@contextmanager
def throwaway_application(setup: Setup, orders: Orders, indexes: Sequence[str], count: int) -> Iterator[Application]:
    """Starts `count` instances, with no rows yet."""
    name = f"bench-sql-{secrets.token_hex(6)}"
    topic = f"{name}-orders"
    source = {"kind": "table", "topic": topic, "key": "id", "columns": COLUMNS}
    indexed = {"indexes": [[column] for column in indexes]} if indexes else {}
    with ExitStack() as stack:
        topology = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="viewstream-")), "topology.yaml")
        topology.write_text(json.dumps({"application": name, "sources": {"orders": source | indexed}}))
        admin = AdminClient({"bootstrap.servers": setup.brokers})
        admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
        stack.callback(delete_topics, admin, f"{name}-")
        # librdkafka logs an error while the broker is still making its topic for transactions.
        producer = Producer({"bootstrap.servers": setup.brokers, "transactional.id": name, "log_level": 2} | PRODUCER)
        producer.init_transactions()
        instances = [Instance(stack, setup, topology, f"instance-{number}") for number in range(count)]
        application = Application(orders, topic, producer, instances)
        application.await_tasks()
        yield application


def delete_topics(admin: AdminClient, prefix: str) -> None:
    """The broker may be the user's, and stay."""
    topics = [topic for topic in admin.list_topics(timeout=60).topics if topic.startswith(prefix)]
    for deletion in admin.delete_topics(topics).values():
        deletion.result()
