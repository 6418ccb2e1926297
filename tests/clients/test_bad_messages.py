"""A message that breaks the protocol harms only its own connection."""

import os
import socket
import struct
from contextlib import suppress

import pytest
from answers import value
from endpoint import Endpoint
from psycopg import Connection

PATIENCE_SECONDS = 10
VERSION_3 = struct.pack("!i", 3 << 16)


def length(count: int) -> bytes:
    return struct.pack("!i", count)


def message(kind: bytes, body: bytes) -> bytes:
    return kind + length(len(body) + 4) + body


STARTUP = message(b"", VERSION_3 + b"user\0postgres\0\0")
PARSE = message(b"P", b"\0SELECT $1::int\0\0\0")
BEFORE_LOGIN = {
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "too short": length(3) + VERSION_3,
    "negative length": length(-1) + VERSION_3,
    "oversized": length(2**31 - 1) + VERSION_3,
    "unknown version": message(b"", length(9 << 16) + b"user\0postgres\0\0"),
    "unterminated": message(b"", VERSION_3 + b"user\0postgres"),
    "query for a password": STARTUP + message(b"Q", b"SELECT 1\0"),
    "oversized password": STARTUP + b"p" + length(100_000_000),
    "bad SCRAM": STARTUP + message(b"p", b"SCRAM-SHA-256\0" + length(3) + b"bad"),
}
BAD_FRAMES = {
    "unknown kind": message(b"?", b""),
    "too short": b"Q" + length(2),
    "negative length": b"Q" + length(-1),
    "oversized": b"Q" + length(2**31 - 1),
}
BAD_BODIES = {
    "query not in UTF-8": message(b"Q", b"SELECT '\xff'\0"),
    "parse without its types": message(b"P", b"\0SELECT 1\0\x7f\xff"),
    "empty bind": message(b"B", b""),
    "parameter past the end": PARSE + message(b"B", b"\0\0\0\0\0\1" + length(1000) + b"1"),
    "too few parameters": PARSE + message(b"B", b"\0\0\0\0\0\0\0\0") + message(b"E", b"\0" + length(0)),
    "short binary parameter": PARSE
    + message(b"B", b"\0\0\0\1\0\1\0\1" + length(3) + b"abc\0\0")
    + message(b"E", bytes(5)),
    "empty describe": message(b"D", b""),
    "execute without its count": message(b"E", b"\0"),
}


def answer_until_closed(client: socket.socket, data: bytes) -> bytes:
    client.settimeout(PATIENCE_SECONDS)
    answer = b""
    with suppress(ConnectionError):
        client.sendall(data)
        while part := client.recv(65536):
            answer += part
    return answer


def answer_after_login(endpoint: Endpoint, data: bytes) -> bytes:
    connection = endpoint.connect(sslmode="disable")
    with socket.socket(fileno=os.dup(connection.fileno())) as client:
        answer = answer_until_closed(client, data)
    connection.close()
    return answer


def check_unharmed(endpoint: Endpoint, bystander: Connection) -> None:
    assert value(bystander, "SELECT count(*) FROM orders") == 300
    with endpoint.connect() as newcomer:
        assert value(newcomer, "SELECT 1") == 1


@pytest.mark.parametrize("name", BEFORE_LOGIN)
def test_bad_login(ours: Endpoint, connection: Connection, name: str) -> None:
    with socket.create_connection(("127.0.0.1", ours.port)) as client:
        answer = answer_until_closed(client, BEFORE_LOGIN[name])
    authenticated = message(b"R", length(0))
    assert authenticated not in answer
    check_unharmed(ours, connection)


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_bad_frame(ours: Endpoint, connection: Connection, name: str) -> None:
    answer_after_login(ours, BAD_FRAMES[name])
    check_unharmed(ours, connection)


@pytest.mark.parametrize("name", BAD_BODIES)
def test_bad_body(ours: Endpoint, connection: Connection, name: str) -> None:
    """The next message can still be found, so the server may give an error and go on."""
    answer = answer_after_login(ours, BAD_BODIES[name] + message(b"S", b"") + message(b"X", b""))
    assert not answer or b"SERROR\0" in answer or b"SFATAL\0" in answer
    check_unharmed(ours, connection)
