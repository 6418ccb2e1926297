"""Drivers for other languages see what they see in PostgreSQL.

Each program connects as the PG* variables say, and prints lines of a name, a tab and what it saw.
For a case that fails, that begins with FAILED.
"""

import os
from pathlib import Path

import pytest
from endpoint import Endpoint
from processes import run

HERE = Path(__file__).parent
INSTALLED = Path(os.environ["VIEWSTREAM_TEST_DRIVERS"])
PROGRAMS = {
    "jdbc": ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{INSTALLED}/jdbc/*:{INSTALLED}/jdbc", "Jdbc"],
    "node": ["node", HERE / "node_postgres.cjs"],
    "pgx": [INSTALLED / "pgx"],
}


def observe(driver: str, endpoint: Endpoint) -> dict[str, str]:
    output = run(*PROGRAMS[driver], env=endpoint.environment() | {"NODE_PATH": str(INSTALLED / "node/node_modules")})
    return dict(line.split("\t", 1) for line in output.split("\n") if line)


@pytest.mark.parametrize("driver", PROGRAMS)
def test_driver(ours: Endpoint, theirs: Endpoint, subtests: pytest.Subtests, driver: str) -> None:
    actual, expected = observe(driver, ours), observe(driver, theirs)
    assert expected
    for case, seen in expected.items():
        with subtests.test(case):
            assert not seen.startswith("FAILED"), f"with PostgreSQL: {seen}"
            if actual.get(case) != seen:
                pytest.fail(f"viewstream: {actual.get(case)}\nPostgreSQL: {seen}", pytrace=False)
