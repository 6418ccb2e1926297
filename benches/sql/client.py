"""PostgreSQL's own psql and pgbench, which drive both databases."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# The user's PG* and VIEWSTREAM_* variables could change a server, or which one is asked.
ENVIRONMENT = {
    "PATH": os.defpath,
    "LC_ALL": "C.UTF-8",
    "PGHOST": "127.0.0.1",
    "PGUSER": "postgres",
    "PGSSLMODE": "disable",
    "PGGSSENCMODE": "disable",
}


@cache
def programs() -> Path:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not installed:
        raise SystemExit("There is no PostgreSQL in /usr/lib/postgresql. scripts/bench installs it.")
    return installed[-1].parent


@dataclass(frozen=True)
class Client:
    name: str
    port: int

    def command(self, program: str, *arguments: str) -> list[str]:
        return [str(programs() / program), f"--port={self.port}", *arguments]

    def psql(self, script: str) -> list[str]:
        return self._run("psql", script, "-XqAt", "--set=ON_ERROR_STOP=1").splitlines()

    def pgbench(self, script: str, clients: int, length: str) -> float:
        """Gives the statements a second. `length` is pgbench's --time or --transactions."""
        jobs = min(clients, os.cpu_count() or 1)
        flags = ["--protocol=prepared", "--no-vacuum", f"--client={clients}", f"--jobs={jobs}", length]
        report = self._run("pgbench", script, *flags, "--file=-")
        # pgbench counts a serialization failure and goes on, where other errors end it.
        if re.search(r"^number of failed transactions: [1-9]", report, re.MULTILINE):
            raise RuntimeError(f"statements failed on {self.name}:\n{report}")
        [rate] = re.findall(r"^tps = ([\d.]+) \((?:without|excluding)", report, re.MULTILINE)
        return float(rate)

    def _run(self, program: str, script: str, *arguments: str) -> str:
        command = self.command(program, *arguments)
        done = subprocess.run(command, input=script, env=ENVIRONMENT, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{program} failed on {self.name}:\n{script}\n{done.stderr}")
        return done.stdout
