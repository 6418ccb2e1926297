"""Short ways to ask a server something with psycopg."""

from typing import Any

import psycopg
import pytest

# It has 25 billion rows to try.
ENDLESS = "SELECT count(*) FROM items a, items b, items c, items d WHERE a.line + b.line + c.line + d.line = 3"


def rows(connection: psycopg.Connection, query: str, *arguments: Any) -> list[tuple[Any, ...]]:
    return connection.execute(query, arguments or None).fetchall()


def value(connection: psycopg.Connection, query: str, *arguments: Any) -> Any:
    [(only,)] = rows(connection, query, *arguments)
    return only


def refusal(connection: psycopg.Connection, query: str, *arguments: Any) -> psycopg.Error:
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(query, arguments or None)
    return raised.value


def plan(connection: psycopg.Connection, query: str) -> str:
    return "\n".join(line for (line,) in rows(connection, f"EXPLAIN {query}"))
