"""A throwaway PostgreSQL on loopback, set up for reads."""

import os
import pwd
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from client import ENVIRONMENT, Client, programs
from orders import COLUMNS, INDEXES, Order

SETTINGS = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "TimeZone=UTC",
    # As is usual for data that is in memory.
    "random_page_cost=1.1",
    "work_mem=64MB",
    # Compiling costs more than it saves in queries this short.
    "jit=off",
    # These only shorten the loading.
    "fsync=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "maintenance_work_mem=512MB",
]
START_SECONDS = 60


@contextmanager
def throwaway_postgres(memory_mib: int) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="viewstream-postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            account = pwd.getpwnam("postgres")
            os.chown(folder, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        # In the C locale text is ordered by its bytes, as in viewstream, which is also the fastest order.
        flags = ["--no-sync", "--locale=C", "--encoding=UTF8", "--auth=trust", "--username=postgres"]
        subprocess.run([programs() / "initdb", *flags, "data"], check=True, **options)

        client, log = Client("PostgreSQL", free_port()), Path(folder, "log")
        settings = [*SETTINGS, f"shared_buffers={memory_mib}MB", f"port={client.port}"]
        command = [str(programs() / "postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **options) as server:
            try:
                deadline = time.monotonic() + START_SECONDS
                while "ready to accept connections" not in log.read_text():
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
                    time.sleep(0.1)
                yield client
            finally:
                server.send_signal(signal.SIGINT)


def free_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


def load(client: Client, records: Iterable[Order]) -> None:
    """Replaces the table. It leaves no work for the background, or for the first reads."""
    columns = ", ".join(f"{name} {kind.replace('timestamp', 'timestamptz')}" for name, kind in COLUMNS.items())
    copy = f"DROP TABLE IF EXISTS orders; CREATE TABLE orders ({columns}); COPY orders FROM STDIN (FREEZE)"
    command = client.command("psql", "-Xq", "--command=SET client_min_messages = warning", f"--command={copy}")
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=ENVIRONMENT, text=True) as psql:
        assert psql.stdin
        psql.stdin.writelines("\t".join(map(str, record)) + "\n" for record in records)
    if psql.returncode:
        raise RuntimeError("PostgreSQL did not take the rows")
    indexes = "".join(f"CREATE INDEX ON orders ({column});" for column in INDEXES)
    client.psql(f"ALTER TABLE orders ADD PRIMARY KEY (id); {indexes} VACUUM ANALYZE orders; CHECKPOINT;")
