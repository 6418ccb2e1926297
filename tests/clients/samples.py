"""Rows of every type: an ordinary one, one of NULLs, the least and greatest values, and awkward ones."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf, nan

from tables import Table

# Each column's type, and its values in rows 1, 3, 4 and 5.
SCALARS = {
    "flag": ("boolean", [True, False, True, False]),
    "small": ("int", [42, -(2**31), 2**31 - 1, 0]),
    "big": ("bigint", [9_007_199_254_740_993, -(2**63), 2**63 - 1, 0]),
    "ratio": ("double", [0.1, -inf, 1.7976931348623157e308, nan]),
    "tiny": ("double", [1e15, 5e-324, inf, 0.00001]),
    "price": ("decimal(12,2)", [Decimal(each) for each in ["12.50", "-9999999999.99", "10000.00", "0.00"]]),
    "wide": ("decimal(38,18)", [Decimal(each) for each in ["1.5", "-1e-18", "9" * 20 + "." + "9" * 18, "0.0001"]]),
    "label": ("text", ["plain", "", "é漢🙂 'a' \"b\" \\ {c,d}\t\n", "NULL"]),
    "data": ("bytes", [b"abc", b"", bytes(range(256)), b"\\x00'"]),
    "day": ("date", [date(2026, 1, 31), date.min, date.max, date(1999, 12, 31)]),
    "clock": ("time", [time(10, 30), time.min, time.max, time(0, 0, 1, 500_000)]),
    "at": (
        "timestamp",
        [
            datetime(2026, 1, 31, 10, 30, tzinfo=UTC),
            datetime.min.replace(tzinfo=UTC),
            datetime.max.replace(tzinfo=UTC),
            datetime(1969, 12, 31, 23, 59, 59, 120_000, tzinfo=UTC),
        ],
    ),
}
ARRAYS = {
    f"{name}_list": (f"{declared}[]", [values[:1], [], [*values, None], [None]])
    for name, (declared, values) in SCALARS.items()
}
DOCUMENTS = {
    "pair": (
        "struct<k int, name text>",
        [{"k": 1, "name": "a"}, {"k": None, "name": None}, {"k": -1, "name": 'é"\\\n'}, {"k": 0, "name": ""}],
    ),
    "counts": ("map<text,int>", [{"a": 1, "b": 2}, {}, {"": 0, 'é"': -1}, {"a": None}]),
    "grid": ("int[][]", [[[1, 2], [3]], [], [[], None, [None]], [[0]]]),
    "pairs": ("array<struct<k int>>", [[{"k": 1}], [], [None, {"k": None}], [{"k": 0}]]),
}
COLUMNS = SCALARS | ARRAYS | DOCUMENTS

SAMPLES = Table(
    "samples",
    {"id": "int"} | {name: declared for name, (declared, _) in COLUMNS.items()},
    key=("id",),
    rows=[{"id": 2}]
    + [
        {"id": key} | {name: values[place] for name, (_, values) in COLUMNS.items()}
        for place, key in enumerate([1, 3, 4, 5])
    ],
)
# The only table that tests change. Each uses keys of its own.
NOTES = Table("notes", {"id": "int", "body": "text"}, key=("id",))
