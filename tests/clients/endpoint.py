"""Where a client connects to, be it viewstream or PostgreSQL."""

import os
from dataclasses import dataclass
from typing import Any

import psycopg


@dataclass(frozen=True)
class Endpoint:
    port: int
    password: str

    def settings(self) -> dict[str, Any]:
        address = {"host": "127.0.0.1", "port": self.port, "connect_timeout": 20}
        return address | {"user": "postgres", "dbname": "postgres", "password": self.password}

    def connect(self, **settings: Any) -> psycopg.Connection:
        return psycopg.connect(**self.settings() | {"autocommit": True} | settings)

    def environment(self) -> dict[str, str]:
        """For a client that is another program."""
        address = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "TZ": "UTC", "LC_ALL": "C.UTF-8"}
        return os.environ | address | {"PGUSER": "postgres", "PGDATABASE": "postgres", "PGPASSWORD": self.password}
