"""Literals of each type and kind, patterns among them."""

from collections.abc import Callable
from random import Random

import values
from values import quote, split, words

TIME_FIELDS = words("hour minute second milliseconds microseconds epoch")
DATE_FIELDS = words("day month quarter year decade century millennium week dow isodow doy isoyear julian")
UNITS = "microseconds milliseconds second minute hour day week month quarter year decade century millennium DAY"
TIME_CODES = words("HH HH12 HH24 MI SS MS US FF3 SSSS AM pm FMHH24 FMMI")
DATE_CODES = words(
    "YYYY YYY YY Y,YYY IYYY IW ID IDDD MM Mon MON mon Month FMMonth DD DDD D Dy DY Day FMDay DDth FMDDTH W WW Q CC J "
    'RM BC TZ OF TZH "at" yyyy dd'
)

# Written as they are.
BARE = {
    "few": values.FEW,
    "int": [*values.INTS * 3, "2147483647", "-2147483648"],
    "big": ["2147483648", "-3000000000", "5::bigint", "0::bigint", "10::bigint", "9007199254740993"],
    "num": [*(text for text in values.FINE_DECIMALS if "." in text), ".5", "5.", "10000000000000000000"],
    "fixed": ["1.50", "0.125", "-2.5"],
    "factor": words("0 1 2 3 -1 -2 7 0.5 1.5 2.25 -0.5 0.1 1.5::float8"),
    "year": words("1 1969 2000 2023 2024 2024 2262 9999"),
    "bool": ["TRUE", "FALSE"],
    "field": TIME_FIELDS + DATE_FIELDS,
    "time_field": TIME_FIELDS,
    "stride": [f"INTERVAL '{text}'" for text in split("15 minutes|1 hour|1 day|7 days|1.5 seconds|1 day 1 hour")],
    "text_and_pattern": [
        ", ".join(map(quote, pair.split("=")))
        for pair in split(
            "2024-02-29=YYYY-MM-DD|05 Dec 2000=DD Mon YYYY|20240203=YYYYMMDD|3/4/69=MM/DD/YY|3/4/70=FMMM/FMDD/YY"
            "|2024-060=YYYY-DDD|2020-53-7=IYYY-IW-ID|march 2024=Month YYYY|2024=YYYY|2024/2/3=YYYY-MM-DD"
            "|2024-02-03 12:05 AM=YYYY-MM-DD HH12:MI AM|2024-02-03 04:05:06.7=YYYY-MM-DD HH24:MI:SS.MS"
            "|2024-02-03 04:05:06.123456=YYYY-MM-DD HH24:MI:SS.US|2024-02-03 04 +05:30=YYYY-MM-DD HH24 TZH:TZM"
            '|2024-02-03T04=YYYY-MM-DD"T"HH24|2460000=J| 2024  02 03=YYYY MM DD|9999-12-31=YYYY-MM-DD'
        )
    ],
}

# Written in quotes. Those of a type may also be given that type.
QUOTED = {
    "few": values.FEW,
    "int": values.INTS,
    "big": values.BIGS,
    "num": values.FINE_DECIMALS,
    "float": values.FLOATS * 4 + values.EXTREME_FLOATS,
    "bool": split("t|f|true|no"),
    "text": values.PROSE,
    "bytes": [*(f"\\x{digits}" for digits in values.BYTES), "abc", "a\\000b"],
    "date": values.DATES * 5 + values.EXTREME_DATES,
    "time": values.TIMES,
    "ts": values.STAMPS * 3 + values.DATES + values.EXTREME_STAMPS[2:-2],
    "local": values.STAMPS * 3 + values.DATES + values.EXTREME_STAMPS[2:-2],
    "interval": values.INTERVALS,
    "ints": split("{}|{1}|{1,2,3}|{2,NULL}|{ 3 , 1 }"),
    "texts": split('{}|{a}|{a,b}|{a,NULL}|{"x,y","",NULL,"NULL"}'),
    "json": [*values.DOCUMENTS, "null"],
    "key": split("a|a|a|b|aa|é|0|1|-1|"),
    "steps": split("{}|{a}|{b}|{a,b}|{a,b,1}|{0}|{-1}|{5}|{aa,1,a}|{a,0,b}|{a,c}|{1,a}"),
    "json_path": split('$|$.a|$.a.b|$[0]|$[last]|$[*]|$.*|$.a[*].b|$."é"|strict $.a|lax $.a.b[1]'),
    "piece": values.PIECES,
    "zone": values.ZONES,
    "unit": UNITS.split(),
    "like": values.LIKES,
    "number_text": values.NUMBER_TEXTS,
    "date_text": values.DATE_TEXTS,
    "zoned_text": [
        stamp + offset for stamp in values.CLOCK_CHANGES for offset in split("Z|+02|-05:30| +0100| UTC| Asia/Tokyo")
    ],
    "time_text": [*values.TIMES, *split("4:05|04:05 PM|12:00 AM|040506|01:02:03.1234567")],
    "bool_text": split("t|f|TRUE|false|yes|no|on|off|1|0| y |tr|N"),
    "bytes_text": split("\\x|\\x61FF|\\x61 62|a\\\\b|\\101|é"),
    "encoded": split("|61|6162Ff|YQ==|YWJj|YW Jj|abcd|a\\000b|00 ff"),
    "flags": split("|i|i|c|n|m|s|p|w|x|q|in|ic"),
    "replacement": split("|X|<\\&>|\\1|\\2\\1|[\\1x]|$1|\\\\|é|\\0"),
    "format": split("%s %s|%s|%2$s-%1$s|%L, %L|%I.%s|%5s/%-5s/|100%% %s|%1$s %s"),
    "number_pattern": split(
        "999|9999.99|FM9999.99|FM990.00|0000|9,999.9|9G999D99|S999|999S|999MI|999PR|SG999|FM999th|RN|9.99EEEE|99V9|.99"
        "|FM999,999,999,990.0099"
    ),
}
QUOTED |= {f"{kind}_text": QUOTED[kind] for kind in ("interval", "ints", "texts", "json")}

TYPED = {
    "float": ["{}::float8", "CAST({} AS double precision)"],
    "text": ["{}", "{}", "{}::text"],
    "bytes": ["{}::bytea"],
    "date": ["DATE {}", "{}::date"],
    "time": ["TIME {}", "{}::time"],
    "ts": ["TIMESTAMPTZ {}", "{}::timestamptz", "TIMESTAMP WITH TIME ZONE {}"],
    "local": ["TIMESTAMP {}", "{}::timestamp"],
    "interval": ["INTERVAL {}", "INTERVAL {}", "{}::interval"],
    "ints": ["{}::int[]"],
    "texts": ["{}::text[]"],
    "json": ["{}::jsonb", "CAST({} AS jsonb)"],
}
QUALIFIED_INTERVALS = split("'2' DAY|'-3' HOUR|'1.5' SECOND|'14' MONTH|'1' YEAR|'90' MINUTE|'1-2' YEAR TO MONTH")
TYPED_NULLS = {"big": "bigint", "num": "numeric", "float": "float8", "bytes": "bytea", "ts": "timestamptz"}
TYPED_NULLS |= {name: name for name in ("int", "text", "bool", "date", "time", "interval")}

ATOMS = [*"aaabbclo.., Aé", *words(r"\d \w \s \W \S \. [a-c] [^a] [[:alpha:]] [[:upper:]] [^\s] \n")]
QUANTIFIERS = ["", "", "", "", "", "*", "+", "+", "?", "{2}", "{1,2}", "*?", "+?"]


def regex(random: Random, depth: int = 1) -> str:
    def term() -> str:
        if depth and random.random() < 0.25:
            return f"({random.choice(['', '', '?:'])}{regex(random, depth - 1)}){random.choice(QUANTIFIERS)}"
        return random.choice(ATOMS) + random.choice(QUANTIFIERS)

    branches = ["".join(term() for _ in range(random.choice([1, 1, 2, 3]))) for _ in range(random.choice([1, 1, 1, 2]))]
    if not depth:
        return "|".join(branches)
    start = random.choice([""] * 15 + ["^", "^", "^", "(?i)", "\\m", "\\y"])
    return start + "|".join(branches) + random.choice([""] * 12 + ["$", "$", "\\M"])


def similar(random: Random) -> str:
    parts = words("% % % _ a b c abc (a|b) [a-c]+ . a* b? l{2} \\% !% \\d")
    return "".join(random.choices(parts, k=random.randint(1, 3)))


def pattern(random: Random, codes: list[str]) -> str:
    return random.choice(" -:/").join(random.choices(codes, k=random.randint(1, 3)))


GENERATED: dict[str, Callable[[Random], str]] = {
    "regex": regex,
    "similar": similar,
    "time_pattern": lambda random: pattern(random, TIME_CODES),
    "date_pattern": lambda random: pattern(random, TIME_CODES + DATE_CODES),
}


def literal(random: Random, kind: str, may_be_untyped: bool) -> str:
    if kind in GENERATED:
        return quote(GENERATED[kind](random))
    if kind not in QUOTED:
        return random.choice(BARE[kind])
    chance = random.random()
    if may_be_untyped and chance < 0.04:
        return "NULL"
    if may_be_untyped and chance < 0.14:
        return quote(random.choice(QUOTED[kind]))
    if kind in TYPED_NULLS and chance > 0.97:
        return f"NULL::{TYPED_NULLS[kind]}"
    if kind == "interval" and chance > 0.85:
        return f"INTERVAL {random.choice(QUALIFIED_INTERVALS)}"
    if kind in BARE:
        return random.choice(BARE[kind])
    return random.choice(TYPED.get(kind, ["{}"])).format(quote(random.choice(QUOTED[kind])))
