"""A table, described once for both viewstream and PostgreSQL."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

Row = dict[str, Any]
RENAMED = {"double": "float8", "bytes": "bytea", "timestamp": "timestamptz"}


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    indexes: tuple[tuple[str, ...], ...] = ()
    rows: list[Row] = field(default_factory=list)
    # Sent before `rows`. Each is then replaced or deleted, so it must leave no trace.
    earlier_rows: list[Row] = field(default_factory=list)
    # A view has this in place of its columns and rows.
    sql: str = ""

    def declaration(self, application: str) -> dict[str, Any]:
        indexes = {"indexes": self.indexes} if self.indexes else {}
        if self.sql:
            return {"sql": self.sql} | indexes
        source = {"kind": "table", "topic": self.topic(application), "key": self.key, "key_format": "json"}
        return source | {"columns": self.columns} | indexes

    def topic(self, application: str) -> str:
        return f"{application}.{self.name}"

    def record_key(self, row: Row) -> str:
        return to_json({name: row[name] for name in self.key})

    def create_in(self, postgres: psycopg.Connection) -> None:
        if self.sql:
            postgres.execute(f"CREATE TABLE {self.name} AS {self.sql}")
        else:
            types = {name: postgres_type(declared) for name, declared in self.columns.items()}
            columns = ", ".join(f"{name} {each}" for name, each in types.items())
            postgres.execute(f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY ({', '.join(self.key)}))")
            with postgres.cursor().copy(f"COPY {self.name} FROM STDIN") as copy:
                for row in self.rows:
                    copy.write_row([postgres_value(row.get(name), each) for name, each in types.items()])
        for index in self.indexes:
            postgres.execute(f"CREATE INDEX ON {self.name} ({', '.join(index)})")


def postgres_type(declared: str) -> str:
    if "<" in declared or declared.endswith("[][]"):
        return "jsonb"
    element = declared.removesuffix("[]")
    return RENAMED.get(element, element) + declared.removeprefix(element)


def postgres_value(value: Any, type_name: str) -> Any:
    return Jsonb(value) if type_name == "jsonb" and value is not None else value


def to_json(row: Row) -> str:
    def spell(value: Any) -> Any:
        if isinstance(value, list):
            return [spell(each) for each in value]
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if isinstance(value, float):
            return json.dumps(value)
        return value

    return json.dumps({name: spell(value) for name, value in row.items()}, default=str)
