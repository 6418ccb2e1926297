"""The servers that the tests share. Each starts when a test first needs it. Run by scripts/clients."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import psycopg
import pytest
from application import Application
from endpoint import Endpoint
from postgres import throwaway_postgres
from processes import Processes
from relay import relay
from samples import NOTES, SAMPLES
from shop_tables import TABLES

ALL_TABLES = [*TABLES, SAMPLES, NOTES]
LOGS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--count", type=int, default=400, help="how many random queries to compare")
    parser.addoption("--seed", type=int, default=1, help="the seed of the random queries")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[LOGS] = []
    # These could send a client to another server, or change what it is told.
    for name in list(os.environ):
        if name.startswith(("PG", "VIEWSTREAM_")) and not name.startswith("VIEWSTREAM_TEST_"):
            del os.environ[name]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, exitstatus: int, config: pytest.Config) -> None:
    if exitstatus:
        for line in config.stash[LOGS]:
            terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def processes(pytestconfig: pytest.Config) -> Iterator[Processes]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="viewstream-")))
        yield Processes(stack, folder)
        for log in sorted(folder.glob("*/*.log")):
            lines = log.read_text().splitlines()
            panics = [f"{line} {cause}" for line, cause in pairwise(lines) if "panicked at" in line]
            pytestconfig.stash[LOGS] += [f"--- the end of {log.relative_to(folder)}", *panics[:10], *lines[-10:]]
        panicked = [log for log in folder.glob("*/*.log") if "panicked at" in log.read_text()]
        assert not panicked


@pytest.fixture(scope="session")
def shop(processes: Processes) -> Application:
    return Application(processes.within("shop"), ALL_TABLES, instances=3)


@pytest.fixture(scope="session")
def ours(shop: Application) -> Endpoint:
    return shop.endpoints[0]


@pytest.fixture(scope="session")
def reference() -> Iterator[psycopg.Connection]:
    """To PostgreSQL, with the same tables."""
    with (
        throwaway_postgres() as postgres,
        psycopg.connect(host=postgres.socket_folder, user="postgres", autocommit=True) as connection,
    ):
        for table in ALL_TABLES:
            table.create_in(connection)
        connection.execute("ANALYZE")
        yield connection


@pytest.fixture(scope="session")
def theirs(reference: psycopg.Connection) -> Iterator[Endpoint]:
    """The same PostgreSQL on a port, which JDBC needs. Any local user can reach that, so it takes a password."""
    password, folder = secrets.token_hex(16), Path(reference.info.host)
    reference.execute(f"ALTER USER postgres PASSWORD '{password}'")
    (folder / "data/pg_hba.conf").write_text("local all all scram-sha-256\n")
    reference.execute("SELECT pg_reload_conf()")
    with relay(str(folder / ".s.PGSQL.5432")) as port:
        yield Endpoint(port, password)


@pytest.fixture
def connection(ours: Endpoint) -> Iterator[psycopg.Connection]:
    with ours.connect() as connection:
        yield connection
