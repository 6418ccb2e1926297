"""The application under test: two instances with a token, on a Kafka that enforces ACLs."""

import json
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

from confluent_kafka import Producer
from confluent_kafka import admin as kafka
from processes import Json, Processes, eventually, fetch

TOKEN, LIMITED_TOKEN = "s3cret", "limited"
DEAD_LETTERS = "shop-dead-letters"
STORES = ["accra", "lisbon", "oslo"]
ORDERS_A_SECOND = 200
LONG_NAME = "visits_by_minute_for_as_long_as_they_are_of_any_interest_to_anyone"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><u>"
AWKWARD_KEY = 'a/b?c#d%2F "e\\", {f}: [&g=+'
BIG_INTEGER, BIG_DECIMAL = 9223372036854775807, "1234567890123456789012345678.90"
HERE = Path(__file__).parent


@contextmanager
def frozen(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Its connections stay open, and say nothing."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def start_kafka(processes: Processes) -> tuple[subprocess.Popen[bytes], str]:
    broker, controller = (f"127.0.0.1:{processes.port()}" for _ in range(2))
    settings = f"""
        node.id=1 controller.quorum.voters=1@{controller} listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer allow.everyone.if.no.acl.found=true
        offsets.topic.num.partitions=1 offsets.topic.replication.factor=1 transaction.state.log.num.partitions=1
        transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1"""
    return processes.start("kafka", "scripts/kafka", "node", processes.folder / "kafka", *settings.split()), broker


class Shop:
    def __init__(self, binary: Path, processes: Processes) -> None:
        self.binary, self.processes = binary, processes
        self.kafka, self.brokers = start_kafka(processes)
        self.settings = {"bootstrap.servers": self.brokers, "log_level": 0}
        self.admin, self.producer = kafka.AdminClient(self.settings), Producer(self.settings)
        self.create_topics(orders=2, customers=2, stock=1, visits=1)
        self.instance, self.url = self.start("first", HERE / "topology.yaml")
        self.other_instance, self.other_url = self.start("second", HERE / "topology.yaml")
        eventually("a running task at each instance", self.is_shared)

    def create_topics(self, **partitions: int) -> None:
        topics = [kafka.NewTopic(name, number) for name, number in partitions.items()]
        for created in self.admin.create_topics(topics, request_timeout=120).values():
            created.result()

    def start(self, name: str, topology: Path, *more_flags: str) -> tuple[subprocess.Popen[bytes], str]:
        """An instance, and its URL."""
        address = f"127.0.0.1:{self.processes.port()}"
        flags = [f"--brokers={self.brokers}", f"--listen={address}", f"--state-dir={self.processes.folder / name}"]
        flags += [f"--token={TOKEN}", f"--access={HERE / 'access.yaml'}", "--threads=1", *more_flags]
        return self.processes.start(name, self.binary, "run", topology, *flags), f"http://{address}"

    def is_shared(self) -> bool:
        status = self.get("/v1/status")
        return status["state"] == "running" and [len(member["active"]) for member in status["members"]] == [1, 1]

    def get(self, path: str) -> Json:
        return fetch(self.url + path, token=TOKEN)

    def send(self, topic: str, *values: Json, **record: Json) -> None:
        """Returns once the views have them. Bytes and `None` go as they are."""
        for value in values:
            self.producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, **record)
        assert self.producer.flush(60) == 0
        self.get("/v1/status?fresh=true")

    def set_stock(self, units: dict[int, int | None]) -> None:
        """By item. `None` deletes it."""
        for item, number in units.items():
            self.producer.produce("stock", None if number is None else json.dumps({"units": number}), key=str(item))
        self.send("stock")

    def refund(self, store: str, *amounts: Json) -> None:
        events = [{"value": {"amount": amount}} for amount in amounts]
        fetch(f"{self.url}/v1/journals/refunds/streams/{quote(store, safe='')}", {"events": events}, token=TOKEN)

    def partition_read_elsewhere(self) -> int:
        """A partition of the orders that the instance at `url` does not read."""
        status = self.get("/v1/status")
        [other] = [member for member in status["members"] if member["address"] == self.other_url]
        orders = [found for found in status["partitions"] if found["source"] == "orders"]
        return next(found["partition"] for found in orders if found["task"] in other["active"])

    @contextmanager
    def steady_orders(self, partition: int) -> Iterator[None]:
        def produce() -> None:
            numbers = count()
            while not done.wait(0.1):
                for _, number in zip(range(ORDERS_A_SECOND // 10), numbers, strict=False):
                    order = {"order_id": number, "store": STORES[number % 3], "customer": "ann", "amount": 12.5}
                    self.producer.produce("orders", json.dumps(order | {"quantity": 2}), partition=partition)

        done, thread = threading.Event(), threading.Thread(target=produce)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def allow_only_writes(self, topic: str) -> None:
        """Once a topic has an ACL, all that it does not allow is denied."""
        resource = kafka.ResourceType.TOPIC, topic, kafka.ResourcePatternType.LITERAL
        rule = kafka.AclBinding(*resource, "User:*", "*", kafka.AclOperation.WRITE, kafka.AclPermissionType.ALLOW)
        self.admin.create_acls([rule])[rule].result()
