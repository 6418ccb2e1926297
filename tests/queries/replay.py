"""Runs queries as views, over tables whose rows are inserted, updated and deleted before they settle."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from shop_tables import DOMAINS, TABLES
from tables import Row, Table, to_json

TASKS = 3
SOURCES = [table for table in TABLES if not table.sql]
# `replay` reads a file to its end before the next, so each of these is retracted by a later commit.
STAGES = 3
REFUSAL = re.compile(r"^error: ((?:(?!^error: |^warning: ).)*?)\n *--> views\.yaml:(\d+):", re.MULTILINE | re.DOTALL)
DEAD_LETTER = re.compile(r"^.*?: view v(\d+): (.*)", re.MULTILINE)


@dataclass
class Answer:
    """The values are as JSON has them."""

    rows: list[list[Any]] = field(default_factory=list)
    failure: str = ""


def mistaken(table: Table, random: Random) -> Iterator[Row]:
    """Most of its rows, some of them with a wrong value."""
    for row in table.rows:
        column = random.choice([column for column in row if column not in table.key])
        if random.random() < 0.8:
            yield row | {column: random.choice([row[column], random.choice(DOMAINS[table.name][column].values)])}


def events(table: Table, before: list[Row], after: list[Row]) -> Iterator[str]:
    """Debezium's, since only those can delete a row in `replay`."""
    old, new = ({table.record_key(row): row for row in rows} for rows in (before, after))
    yield from (f'{{"op": "d", "before": {to_json(row)}}}\n' for key, row in old.items() if key not in new)
    yield from (f'{{"op": "u", "after": {to_json(row)}}}\n' for key, row in new.items() if old.get(key) != row)


def write_inputs(folder: Path, random: Random) -> list[str]:
    """Gives the arguments that name them."""
    for table in SOURCES:
        stages = [[], table.earlier_rows, list(mistaken(table, random)), table.rows]
        for stage in range(STAGES):
            (folder / f"{table.name}.{stage}").write_text("".join(events(table, *stages[stage : stage + 2])))
    return [f"{table.name}={table.name}.{stage}" for stage in range(STAGES) for table in SOURCES]


def topology_head() -> list[str]:
    lines = ["application: queries", f"tasks: {TASKS}", "sources:"]
    for table in SOURCES:
        source = {"kind": "table", "format": "debezium-json", "decimal_encoding": "text"}
        lines.append(f"  {table.name}: {json.dumps(source | {'key': table.key, 'columns': table.columns})}")
    return [*lines, "views:", *(f"  {table.name}: {table.sql}" for table in TABLES if table.sql)]


def replay(folder: Path, queries: dict[int, str], random: Random) -> dict[int, Answer]:
    inputs, head = write_inputs(folder, random), topology_head()
    answers = {number: Answer() for number in queries}
    pending = [list(queries)]
    while pending:
        numbers = pending.pop()
        views = [f"  v{number}: {json.dumps(queries[number], ensure_ascii=False)}" for number in numbers]
        (folder / "views.yaml").write_text("\n".join(head + views) + "\n")
        command = [os.environ["VIEWSTREAM_TEST_BINARY"], "replay", "views.yaml", *inputs, "--output=jsonl"]
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
        if done.returncode == 0:
            read_output(done, answers)
        elif refused := {numbers[int(line) - len(head) - 1]: text for text, line in REFUSAL.findall(done.stderr)}:
            answers |= {number: Answer(failure=text) for number, text in refused.items()}
            pending.append([number for number in numbers if number not in refused])
        elif len(numbers) > 1:
            pending += [numbers[::2], numbers[1::2]]
        else:
            answers[numbers[0]].failure = f"exit status {done.returncode}: {done.stderr[-600:]}"
    return answers


def read_output(done: subprocess.CompletedProcess[str], answers: dict[int, Answer]) -> None:
    for line in filter(None, done.stdout.split("\n")):
        printed = json.loads(line, parse_float=Decimal)
        if view := re.fullmatch(r"v(\d+)", printed["view"]):
            answers[int(view[1])].rows.append(list(printed["row"].values()))
    for number, reason in DEAD_LETTER.findall(done.stderr):
        answers[int(number)].failure = f"a dead letter: {reason}"
