"""The application under test: two instances with a token, on a Kafka that enforces ACLs."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka import admin as kafka
from processes import Json, Processes, eventually, fetch

TOKEN = "s3cret"
DEAD_LETTERS = "shop-dead-letters"
STORES = ["accra", "lisbon", "oslo"]
ORDERS_A_SECOND = 200


def start_kafka(processes: Processes) -> str:
    broker, controller = (f"127.0.0.1:{processes.port()}" for _ in range(2))
    settings = f"""
        node.id=1 controller.quorum.voters=1@{controller} listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer allow.everyone.if.no.acl.found=true
        offsets.topic.num.partitions=1 offsets.topic.replication.factor=1 transaction.state.log.num.partitions=1
        transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1"""
    processes.start("kafka", "scripts/kafka", "node", processes.folder / "kafka", *settings.split())
    return broker


class Shop:
    def __init__(self, binary: Path, processes: Processes) -> None:
        brokers = start_kafka(processes)
        self.settings = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin, self.producer = kafka.AdminClient(self.settings), Producer(self.settings)
        topics = [kafka.NewTopic("orders", 2), kafka.NewTopic("customers", 2)]
        for created in self.admin.create_topics(topics, request_timeout=120).values():
            created.result()

        addresses = [f"127.0.0.1:{processes.port()}" for _ in range(2)]
        self.url, self.other_url = (f"http://{address}" for address in addresses)
        run = [binary, "run", Path(__file__).with_name("topology.yaml"), f"--brokers={brokers}", f"--token={TOKEN}"]
        self.instance, self.other_instance = (
            processes.start(name, *run, f"--listen={address}", f"--state-dir={processes.folder / name}", "--threads=1")
            for name, address in zip(["first", "second"], addresses, strict=True)
        )
        eventually("a running task at each instance", self.is_shared)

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

    def partition_read_elsewhere(self) -> int:
        """A partition of the orders that the instance at `url` does not read."""
        status = self.get("/v1/status")
        [other] = [member for member in status["members"] if member["address"] == self.other_url]
        return next(found["partition"] for found in status["partitions"] if found["task"] in other["active"])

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
