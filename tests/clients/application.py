"""An application under test: its topics and records, its tokens, and its instances."""

import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from endpoint import Endpoint
from processes import Json, Processes, eventually, fetch, run
from tables import Row, Table, to_json

PARTITIONS = 3


class Application:
    def __init__(self, processes: Processes, tables: list[Table], instances: int, tls: bool = False) -> None:
        self.processes, self.tables = processes, tables
        # The broker may have served earlier runs.
        self.name = f"clients-{secrets.token_hex(4)}"
        self.token = secrets.token_hex(16)
        self.binary, self.brokers = os.environ["VIEWSTREAM_TEST_BINARY"], os.environ["VIEWSTREAM_TEST_BROKERS"]
        self.producer = Producer({"bootstrap.servers": self.brokers, "log_level": 0, "enable.idempotence": True})
        self.http_ports = [processes.port() for _ in range(instances)]
        self.endpoints = [Endpoint(processes.port(), self.token) for _ in range(instances)]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.http_ports[0]}"
        self.tls_flags = make_certificates(processes.folder) if tls else []
        self.authority = processes.folder / "ca.pem"
        self.tls = ssl.create_default_context(cafile=self.authority) if tls else None
        self.instances: list[subprocess.Popen[bytes]] = []
        self.grants: dict[str, Json] = {}
        self.write_access()
        self.create_topics()
        self.start()
        self.load()

    def create_topics(self) -> None:
        admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 0})
        topics = [NewTopic(table.topic(self.name), PARTITIONS) for table in self.tables if not table.sql]
        for created in admin.create_topics(topics, request_timeout=120).values():
            created.result()

    def topology(self) -> Json:
        return {
            "application": self.name,
            "on_error": "fail",
            "sources": {table.name: table.declaration(self.name) for table in self.tables if not table.sql},
            "views": {table.name: table.declaration(self.name) for table in self.tables if table.sql},
        }

    def flags(self, number: int) -> list[str]:
        return [
            f"--brokers={self.brokers}",
            f"--token={self.token}",
            f"--state-dir={self.processes.folder / f'state-{number}'}",
            f"--listen=127.0.0.1:{self.http_ports[number]}",
            f"--pg-listen=127.0.0.1:{self.endpoints[number].port}",
            f"--access={self.processes.folder / 'access.yaml'}",
            "--threads=1",
            "--query-memory=64MiB",
            "--query-timeout=30s",
            *self.tls_flags,
        ]

    def start(self) -> None:
        file = self.processes.folder / "topology.yaml"
        file.write_text(json.dumps(self.topology(), indent=2))
        self.instances = [
            self.processes.start(f"instance-{number}", self.binary, "run", file, *self.flags(number))
            for number in range(len(self.endpoints))
        ]
        eventually("the tasks to be shared out", self.is_settled)

    def stop(self) -> None:
        for instance in self.instances:
            instance.terminate()
            instance.wait(60)

    def is_settled(self) -> bool:
        for number, instance in enumerate(self.instances):
            if instance.poll() is not None:
                raise RuntimeError((self.processes.folder / f"instance-{number}.log").read_text())
        status = self.get("/v1/status")
        busy = [member for member in status["members"] if member["active"]]
        return status["state"] == "running" and len(busy) == len(self.instances)

    def load(self) -> None:
        for table in self.tables:
            self.send(table, *table.earlier_rows)
        self.catch_up()
        for table in self.tables:
            kept = {table.record_key(row) for row in table.rows}
            for key in {table.record_key(row) for row in table.earlier_rows} - kept:
                self.producer.produce(table.topic(self.name), None, key)
            self.send(table, *table.rows)
        self.catch_up()

    def send(self, table: Table, *rows: Row) -> None:
        """Returns once Kafka has them."""
        for row in rows:
            self.producer.produce(table.topic(self.name), to_json(row), table.record_key(row))
        assert self.producer.flush(60) == 0

    def catch_up(self) -> None:
        eventually("the views to catch up", lambda: self.is_settled() and self.get("/v1/status?fresh=true"))

    def get(self, path: str) -> Json:
        return fetch(self.url + path, token=self.token, tls=self.tls)

    def grant(self, *readable: str) -> str:
        """Gives a new token, once the first instance takes it."""
        token = secrets.token_hex(16)
        self.grants[token] = {"token": token, "read": readable}
        self.write_access()
        eventually("the new token to work", lambda: fetch(f"{self.url}/v1/views", token=token, tls=self.tls))
        return token

    def revoke(self, token: str) -> None:
        del self.grants[token]
        self.write_access()

    def write_access(self) -> None:
        tokens = {f"reader-{number}": grant for number, grant in enumerate(self.grants.values())}
        draft = self.processes.folder / "access.draft"
        draft.write_text(json.dumps({"tokens": tokens}))
        draft.replace(draft.with_suffix(".yaml"))


def make_certificates(folder: Path) -> list[str]:
    """Makes an authority, and its certificate for 127.0.0.1. Gives the flags that name them."""
    authority, authority_key, certificate, key = (folder / f"{name}.pem" for name in ["ca", "ca-key", "cert", "key"])
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    may_sign = ["-addext", "keyUsage=critical,keyCertSign"]
    run(*new, "-subj", "/CN=authority", "-keyout", authority_key, "-out", authority, *may_sign)
    signed = ["-CA", authority, "-CAkey", authority_key]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    run(*new, "-subj", "/CN=instance", "-keyout", key, "-out", certificate, *signed, *extensions)
    return [f"--tls-cert={certificate}", f"--tls-key={key}", f"--tls-ca={authority}"]
