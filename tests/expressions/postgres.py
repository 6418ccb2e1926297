"""A throwaway PostgreSQL on a private socket, and its answers to many expressions in one round trip."""

import json
import os
import pwd
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grammar import Expression
from values import COLUMNS, Row, quote, their_record
from viewstream import Value, read_json

SETTINGS = ["listen_addresses=", "TimeZone=UTC", "fsync=off", "jit=off", "log_min_messages=fatal"]

# A query reads the rows whose key is in $1. It is run for one key at a time only if it fails for all at once.
FUNCTION = """
-- PostgreSQL's own gives its result the "C" collation, in which only ASCII has letter case.
CREATE FUNCTION pg_temp.convert_from(bytea, text) RETURNS text LANGUAGE sql
  RETURN convert_from($1, $2::name) COLLATE "default";
CREATE FUNCTION pg_temp.answer(query text, keys int[]) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  wrapped text := 'SELECT min(pg_typeof(v)::text), json_agg(json_build_array(k, v)) FROM (' || query || ') AS r';
  result_type text; pairs json; parts json[] := '{}'; each_key int; problem text;
BEGIN
  BEGIN
    EXECUTE wrapped INTO result_type, pairs USING keys;
    RETURN json_build_array(result_type, ARRAY[pairs], NULL);
  EXCEPTION
    WHEN syntax_error_or_access_rule_violation THEN RETURN json_build_array(NULL, parts, SQLERRM);
    WHEN OTHERS THEN problem := SQLERRM;
  END;
  FOREACH each_key IN ARRAY keys LOOP
    BEGIN
      EXECUTE wrapped INTO result_type, pairs USING ARRAY[each_key];
      parts := parts || pairs;
    EXCEPTION WHEN OTHERS THEN NULL;
    END;
  END LOOP;
  RETURN json_build_array(result_type, parts, problem);
END $$;
"""


@dataclass(frozen=True)
class Expected:
    type: str
    # By key. A row that fails is absent.
    values: dict[int, Value]
    error: str


@dataclass(frozen=True)
class Postgres:
    programs: Path
    socket_folder: str

    def psql(self, script: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.programs / "psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", self.socket_folder]
        command += ["-U", "postgres"]
        return subprocess.run(
            command, input=script, capture_output=True, encoding="utf-8", env=environment(), check=False
        )

    def evaluate(self, expressions: list[Expression], rows: list[Row]) -> list[Expected]:
        columns = ", ".join(f"{column.name} {column.theirs}" for column in COLUMNS)
        records = quote(json.dumps([their_record(row) for row in rows]))
        script = [
            f"{FUNCTION} CREATE TEMP TABLE t (id int, bucket int, {columns});",
            f"INSERT INTO t SELECT * FROM json_populate_recordset(NULL::t, {records});",
            # PostgreSQL gets each document in a string.
            "UPDATE t SET doc = (doc #>> '{}')::jsonb;",
        ]
        calls = []
        for expression in expressions:
            query = expression.query(f"(SELECT * FROM t WHERE {expression.key} = ANY($1)) AS t", " OFFSET 0")
            query = query.replace("convert_from(", "pg_temp.convert_from(")
            calls.append({"query": query, "keys": list(dict.fromkeys(row[expression.key] for row in rows))})
        script.append("SELECT json_agg(pg_temp.answer(query, keys))")
        script.append(f"FROM json_to_recordset({quote(json.dumps(calls))}) AS calls(query text, keys int[]);")
        done = self.psql("\n".join(script))
        if done.returncode:
            raise RuntimeError(f"psql failed: {done.stderr}")
        return [
            Expected(type_name or "", {int(key): value for part in parts for key, value in part}, error or "")
            for type_name, parts, error in read_json(done.stdout.strip() or "[]")
        ]


def environment() -> dict[str, str]:
    """The user's PG* variables could change the server, the zone or the formats."""
    return {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "PGCLIENTENCODING": "UTF8"}


@contextmanager
def throwaway_postgres() -> Iterator[Postgres]:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not installed:
        raise SystemExit("There is no PostgreSQL in /usr/lib/postgresql. scripts/expressions installs it.")
    programs = installed[-1].parent
    with tempfile.TemporaryDirectory(prefix="viewstream-postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder, "env": environment(), "stdout": subprocess.DEVNULL}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            account = pwd.getpwnam("postgres")
            os.chown(folder, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        initdb = [str(programs / "initdb"), "--no-sync", "--locale=C.UTF-8", "--auth=trust", "-U", "postgres", "data"]
        subprocess.run(initdb, check=True, **options)
        command = [str(programs / "postgres"), "-D", "data", "-k", folder, *(f"--{each}" for each in SETTINGS)]
        log = Path(folder, "log")
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **options) as server:
            try:
                postgres = Postgres(programs, folder)
                deadline = time.monotonic() + 60
                while postgres.psql("SELECT 1").returncode:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit(f"PostgreSQL did not start: {log.read_text()}")
                    time.sleep(0.1)
                yield postgres
            finally:
                server.send_signal(signal.SIGINT)
