"""`POST /v1/sql`, and the `sql` command that uses it."""

import csv
import io
import json
import subprocess
from typing import Any

import pytest
from answers import ENDLESS
from application import Application
from processes import Json, request
from samples import NOTES

QUERY = "SELECT id, price, label FROM samples WHERE id IN (1, 2, 4) ORDER BY id"
AWKWARD = "é漢🙂 'a' \"b\" \\ {c,d}\t\n"
ROWS = [
    {"id": 1, "price": 12.5, "label": "plain"},
    {"id": 2, "price": None, "label": None},
    {"id": 4, "price": 10000, "label": AWKWARD},
]


def post(shop: Application, sql: str, token: str = "", search: str = "", **body: Any) -> tuple[int, Json]:
    status, text = request(f"{shop.url}/v1/sql{search}", {"sql": sql} | body, token or shop.token)
    return status, json.loads(text)


def command(shop: Application, *arguments: str) -> subprocess.CompletedProcess[str]:
    line = [shop.binary, "sql", f"--url={shop.url}", f"--token={shop.token}", *arguments]
    return subprocess.run(line, capture_output=True, encoding="utf-8", timeout=60, check=False)


def printed(shop: Application, *arguments: str) -> str:
    done = command(shop, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_columns_and_rows(shop: Application) -> None:
    types = {"id": "int", "price": "decimal(12,2)", "label": "text"}
    columns = [{"name": name, "type": each} for name, each in types.items()]
    assert post(shop, QUERY) == (200, {"columns": columns, "rows": ROWS})
    assert post(shop, f"{QUERY} LIMIT 0") == (200, {"columns": columns, "rows": []})


def test_values_are_spelled_as_in_a_listing(shop: Application) -> None:
    _, answer = post(shop, "SELECT * FROM samples ORDER BY id")
    assert answer["rows"] == shop.get("/v1/views/samples/rows")["rows"]


@pytest.mark.parametrize(
    ("condition", "parameters", "ids"),
    [
        ("big = $1", [9_007_199_254_740_993], [1]),
        ("price = $2 AND flag = $1", [True, 12.5], [1]),
        ("label = $1", [AWKWARD], [4]),
        ("label = $1", ["' OR true --"], []),
        ("at = $1", ["2026-01-31T11:30:00+01:00"], [1]),
        ("label IS NOT DISTINCT FROM $1", [None], [2]),
        ("id = ANY($1)", [[5, 3, None]], [3, 5]),
        ("label = ANY($1)", [["NULL", AWKWARD]], [4, 5]),
    ],
)
def test_parameters(shop: Application, condition: str, parameters: list[Json], ids: list[int]) -> None:
    status, answer = post(shop, f"SELECT id FROM samples WHERE {condition} ORDER BY id", parameters=parameters)
    assert (status, answer.get("rows")) == (200, [{"id": each} for each in ids]), answer


@pytest.mark.parametrize(
    ("sql", "body"),
    [
        ("SELEC 1", {}),
        ("SELECT nothing_here FROM orders", {}),
        ("SELECT 1 / small FROM samples ORDER BY 1", {}),
        ("DELETE FROM orders", {}),
        ("SELECT 1; SELECT 2", {}),
        ("SELECT * FROM orders WHERE id = $1", {}),
        ("SELECT * FROM orders WHERE id = $1", {"parameters": ["seven"]}),
        ("SELECT 1", {"parameters": [1]}),
    ],
)
def test_errors(shop: Application, sql: str, body: Json) -> None:
    status, problem = post(shop, sql, **body)
    assert (status, problem.get("status")) == (400, 400), problem
    assert problem["detail"]


def test_timeout(shop: Application) -> None:
    assert post(shop, ENDLESS, timeout="300ms")[0] == 504


def test_fresh(shop: Application) -> None:
    query = "SELECT body FROM notes WHERE id = 600"
    shop.send(NOTES, {"id": 600, "body": "in the address"})
    assert post(shop, query, search="?fresh=true")[1]["rows"] == [{"body": "in the address"}]
    shop.send(NOTES, {"id": 600, "body": "in the body"})
    assert post(shop, query, fresh=True)[1]["rows"] == [{"body": "in the body"}]
    shop.send(NOTES, {"id": 600, "body": "a flag"})
    assert json.loads(printed(shop, query, "--fresh", "--output=jsonl")) == {"body": "a flag"}


def test_tokens(shop: Application) -> None:
    token = shop.grant("samples")
    assert post(shop, QUERY, token)[1]["rows"] == ROWS
    assert post(shop, "SELECT * FROM samples WHERE id IN (SELECT id FROM orders)", token)[0] == 403
    assert post(shop, QUERY, "wrong")[0] == 401


def test_command_prints_a_table(shop: Application) -> None:
    text = printed(shop, "SELECT price, label, id FROM samples WHERE id = 1")
    words = [word for word in text.split() if any(letter.isalnum() for letter in word)]
    assert words[:6] == ["price", "label", "id", "12.50", "plain", "1"]


def test_command_prints_json_lines(shop: Application) -> None:
    assert [json.loads(line) for line in printed(shop, QUERY, "--output=jsonl").splitlines()] == ROWS


def test_command_prints_csv(shop: Application) -> None:
    records = list(csv.reader(io.StringIO(printed(shop, QUERY, "--output=csv"))))
    assert records == [["id", "price", "label"], ["1", "12.50", "plain"], ["2", "", ""], ["4", "10000.00", AWKWARD]]


def test_command_fails_with_the_cause(shop: Application) -> None:
    done = command(shop, "SELECT nothing_here FROM orders")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert "nothing_here" in done.stderr
