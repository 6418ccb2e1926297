"""The table's columns, and the edge values that rows and literals are drawn from."""

import base64
import json
from dataclasses import dataclass
from decimal import Decimal
from random import Random

ROWS = 12
ROWS_IN_BUCKET = 3
DOCUMENT_MARK = "the document"
Cell = str | int | bool | list[int | None] | list[str | None] | None
Row = dict[str, Cell]


def words(text: str) -> list[str]:
    return text.split()


def split(text: str) -> list[str]:
    return text.split("|")


FEW = words("-3 -1 0 1 1 1 2 2 2 3 3 4 5 7 10 12")
INTS = words("0 1 -1 2 -2 3 5 7 -7 10 15 25 -25 31 32 64 65 100 233 255 1000 -1234 8364")
BIGS = [*INTS, "2147483648", "-3000000000", "1700000000"]
DECIMALS = words("0 0.00 1 1.0 -1 0.5 -0.5 1.5 1.50 2.5 -2.5 0.1 0.05 0.25 3.14 -7.75 10 99.99 100.00 1234.56")
FINE_DECIMALS = [*DECIMALS, "0.0001", "1.005", "-2.675", "0.3333", "9999.9995"]
FLOATS = [*FINE_DECIMALS, "1e-7", "0.30000000000000004", "123456.789", "3.5", "0.49999999999999994"]
EXTREME_FLOATS = words("NaN Infinity -Infinity 1e15 1e21 1e308 5e-324 9007199254740993 2147483647.5")
PROSE = split(
    "| |a|A|abc|ABC|abcabc|aab|hello world|Hello, World|  padded  |a,b,,c|it's|a_b%c|a.b*c|back\\slash|x1 y22 z333"
    "|one\ntwo\n|tab\there\t|éàü Éa|straße|İstanbul ǆ|ΟΔΟΣ σς|日本語 ٣|a😀b|e\u0301a|o'neil mc-donald 3rd|42|NULL"
    '|say "hi"|{a}|\u00a0a\u00a0'
)
PIECES = split("|a|a|b|c|ab|abc|A| |,|l|o|é|😀|xy|%|.|\n|ba |NULL")
DATES = words(
    "1969-12-31 1970-01-01 1999-12-31 2000-02-29 2000-12-31 2001-01-01 2021-01-03 2023-02-28 2024-01-31 2024-02-29 "
    "2024-03-10 2024-03-31 2024-10-27 2024-11-03 2024-12-30 2026-05-31 2026-08-15"
)
EXTREME_DATES = words("0001-01-01 0099-06-15 1582-10-10 1900-03-01 2262-04-12 2500-07-01 9999-12-31")
TIMES = words("00:00:00 00:00:00.000001 01:30:00 02:30:00 12:00:00 10:20:30.5 13:05:09.123456 23:59:59.4995")
CLOCK_CHANGES = split(
    "2024-03-10 07:00:00|2024-03-10 06:59:59.999999|2024-03-10 02:30:00|2024-11-03 05:30:00|2024-11-03 06:30:00"
    "|2024-11-03 01:30:00|2024-03-31 01:00:00|2024-10-27 01:30:00|2018-11-04 03:00:00|2011-12-30 10:00:00"
    "|1969-12-31 23:59:59.5|1999-12-31 23:59:59.999999"
)
STAMPS = [f"{date} {TIMES[index % len(TIMES)]}" for index, date in enumerate(DATES * 2)] + CLOCK_CHANGES * 2
EXTREME_STAMPS = [f"{date} {time}" for date in EXTREME_DATES for time in ("00:00:00", "23:59:59.999999")]
ZONES = words(
    "UTC America/New_York America/New_York Europe/London Europe/Berlin Asia/Kolkata Asia/Kathmandu Asia/Tokyo "
    "Australia/Lord_Howe America/Sao_Paulo Pacific/Apia europe/paris"
)
INTERVALS = split(
    "0 seconds|1 day|-1 day|24 hours|1 month|30 days|-1 month|1 year|1 year 2 months 3 days 04:05:06.789|90 minutes"
    "|1.5 days|1.5 months|0.5 seconds|1 microsecond|2 weeks|1 month -1 day|-1 day +2 hours|36:00:00|-00:00:01.5"
    "|3 days ago|P1Y2M3DT4H|1-2|100 hours|400 days|14 mons|2 h 5 min|1 day 01:00"
)
NUMBER_TEXTS = [*INTS, *split("1.5|2.50|-0.5|.5|5.| 42 |+7|007|1e3|1.5E-2|-0||abc|1,000|32768|2147483648")]
DATE_TEXTS = [*DATES, *STAMPS[:12], *split("2024-2-3| 2024-02-03 |2024-02-03T04:05:06|2024-02-03 04:05|2023-02-29")]
DATE_TEXTS += split("20240203|2024/02/03|Feb 3 2024|2024-02-03 24:00:00|2024-02-03 04:05:06.1234567")
LIKES = split("%|_||a%|%c|%b%|a_c|A%|___|%\\%%|a\\_b%|a!_b%|%!%%|%é%|%É%|h%o%d|one_two%|a.b%|%\\\\%|a_b|%SS%|%σ")
REGEXES = split("a|^a|c$|b+|[a-c]+|\\d+|\\s|(a)(b)?|.|^$|\\w+|o.t|l*|,")
BYTES = ["", "00", "61", "616263", "ff00fe", "c3a9", "5c27", "0a207f80", "41" * 60]
INT_ARRAYS: list[list[int | None]] = [[], [1], [1, 2, 3], [3, 1, 2, 1], [None], [1, None, 2], [0, -1], [2, 2], [1, 2]]
TEXT_ARRAYS: list[list[str | None]] = [[], ["a"], ["a", "b", "a"], [None, "a"], ["", " ", "NULL"], ["1", "22"]]
TEXT_ARRAYS += [["é", 'a"b', "x,y", "\\"], ["abc", None, "A"]]
DOCUMENTS = split(
    'true|1|1.50|-0|1e2|"a"|""|[]|{}|[1, 2, 3]|["a", "b", null]|[[1], {"a": 1}, 1.0]|{"a": 1}|{"a": 1.0, "a": 2}'
    '|{"b": null, "aa": [1, {"a": null}], "a": {"b": "x"}}|{"a": {"b": [10, 20]}, "é": "\\u00e9\\n\\""}'
    '| { "0" : "zero", "a" : [ ] } |{"a": [{"b": 1}, {"b": 2}], "b": false}|12345678901234567890.5'
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    ours: str
    theirs: str
    usual: tuple[Cell, ...]
    extreme: tuple[Cell, ...] = ()


def decimal_column(name: str, precision: int, scale: int, usual: list[str]) -> Column:
    greatest = "9" * (precision - scale) + ("." + "9" * scale if scale else "")
    least = f"{Decimal(1).scaleb(-scale):f}"
    declared = f"decimal({precision},{scale})"
    return Column(name, "num", declared, declared, tuple(usual), (greatest, f"-{greatest}", least))


def text_column(name: str, kind: str, usual: list[str]) -> Column:
    return Column(name, kind, "text", "text", tuple(usual))


COLUMNS = [
    Column("n", "few", "int", "int", tuple(FEW)),
    Column("i", "int", "int", "int", tuple(INTS), ("2147483647", "-2147483648", "32768", "46341")),
    Column("j", "int", "int", "int", tuple(INTS)),
    Column("b", "big", "bigint", "bigint", tuple(BIGS), (str(2**63 - 1), str(-(2**63)), str(2**53 + 1))),
    decimal_column("d2", 10, 2, DECIMALS),
    decimal_column("d4", 12, 4, FINE_DECIMALS),
    decimal_column("d18", 38, 18, [*FINE_DECIMALS, "0.333333333333333333", "1.000000000000000001"]),
    decimal_column("d0", 20, 0, BIGS),
    Column("f", "float", "double", "float8", tuple(FLOATS), tuple(EXTREME_FLOATS)),
    Column("g", "float", "double", "float8", tuple(FLOATS), ("NaN", "Infinity")),
    text_column("s", "text", PROSE),
    text_column("s2", "text", PROSE),
    text_column("piece", "piece", PIECES),
    text_column("digits", "number_text", NUMBER_TEXTS),
    text_column("dated", "date_text", DATE_TEXTS),
    text_column("wildcards", "like", LIKES),
    text_column("re", "regex", REGEXES),
    text_column("z", "zone", ZONES),
    Column("bin", "bytes", "bytes", "bytea", tuple(BYTES)),
    Column("p", "bool", "boolean", "boolean", (True, False)),
    Column("p2", "bool", "boolean", "boolean", (True, False)),
    Column("dt", "date", "date", "date", tuple(DATES), tuple(EXTREME_DATES)),
    Column("tm", "time", "time", "time", tuple(TIMES), ("23:59:59.999999",)),
    Column("ts", "ts", "timestamp", "timestamptz", tuple(STAMPS), tuple(EXTREME_STAMPS)),
    Column("ts2", "ts", "timestamp", "timestamptz", tuple(STAMPS)),
    Column("ia", "ints", "array<int>", "int[]", tuple(INT_ARRAYS)),
    Column("doc", "json", "json", "jsonb", tuple(DOCUMENTS)),
    Column("span", "interval", "interval", "interval", tuple(INTERVALS)),
    Column("sa", "texts", "array<text>", "text[]", tuple(TEXT_ARRAYS)),
]


def make_rows(random: Random) -> list[Row]:
    # In every batch, extremes would make most arithmetic overflow in some row.
    extreme_share = random.choice([0, 0, 0.05, 0.2])

    def cell(column: Column) -> Cell:
        if random.random() < 0.1:
            return None
        return random.choice(column.extreme if column.extreme and random.random() < extreme_share else column.usual)

    return [
        {"id": index, "bucket": index // ROWS_IN_BUCKET, **{column.name: cell(column) for column in COLUMNS}}
        for index in range(ROWS)
    ]


def our_record(row: Row) -> str:
    record = dict(row)
    for column in COLUMNS:
        cell = row[column.name]
        if isinstance(cell, str) and column.kind == "bytes":
            record[column.name] = base64.b64encode(bytes.fromhex(cell)).decode()
        if isinstance(cell, str) and column.kind == "ts":
            record[column.name] = cell.replace(" ", "T") + "Z"
    # As it is spelled, and not as Python would spell it.
    return json.dumps(record | {"doc": DOCUMENT_MARK}).replace(json.dumps(DOCUMENT_MARK), str(row["doc"] or "null"))


def their_record(row: Row) -> Row:
    return row if row["bin"] is None else {**row, "bin": f"\\x{row['bin']}"}


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
