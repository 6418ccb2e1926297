"""Queries, kept as views while their tables change, end with the rows that PostgreSQL gives."""

from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any

import psycopg
import pytest
from comparison import difference
from queries import generate_view
from replay import Answer, replay

LINES = Path(__file__).with_name("written_views.sql").read_text().splitlines()
WRITTEN = [line for line in LINES if line and not line.startswith("--")]
# The views of one topology.
BATCH = 25
READERS: dict[str, Callable[[Any], Any]] = {
    "date": date.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "float8": float,
}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "number" in metafunc.fixturenames:
        metafunc.parametrize("number", range(metafunc.config.getoption("count")))


@pytest.fixture(scope="module")
def answers(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Callable[[int], dict[int, Answer]]:
    seed, folder = pytestconfig.getoption("seed"), tmp_path_factory.mktemp("views")

    @lru_cache(1)
    def of_batch(batch: int) -> dict[int, Answer]:
        numbers = range(batch * BATCH, (batch + 1) * BATCH)
        return replay(folder, {number: generate_view(seed, number) for number in numbers}, Random(f"{seed}/{batch}"))

    return of_batch


def typed(value: Any, column: psycopg.Column) -> Any:
    return READERS[column.type_display](value) if value is not None and column.type_display in READERS else value


def problem_of(query: str, answer: Answer, reference: psycopg.Connection) -> str:
    cursor = reference.execute(query.encode())
    rows = [tuple(typed(*pair) for pair in zip(row, cursor.description, strict=True)) for row in answer.rows]
    return answer.failure or difference(rows, cursor.fetchall(), is_ordered=False)


@pytest.mark.timeout(600, func_only=True)
def test_random_view(
    number: int, answers: Callable[[int], dict[int, Answer]], reference: psycopg.Connection, pytestconfig: pytest.Config
) -> None:
    seed = pytestconfig.getoption("seed")
    query = generate_view(seed, number)
    if problem := problem_of(query, answers(number // BATCH)[number], reference):
        again = f"scripts/clients --seed {seed} --count {number + 1} -k 'random_view[{number}]'"
        pytest.fail(f"{problem}\n\n{query}\n\nagain: {again}", pytrace=False)


@pytest.mark.parametrize("query", WRITTEN)
def test_written_view(query: str, reference: psycopg.Connection, tmp_path: Path) -> None:
    assert not problem_of(query, replay(tmp_path, {0: query}, Random(1))[0], reference)
