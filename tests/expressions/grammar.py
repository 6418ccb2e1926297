"""Reads a table of forms, and writes trees of them as SQL with only the parentheses that PostgreSQL needs."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

SLOT = re.compile(r"\{(\w+)\}")
ALTERNATIVES = re.compile(r"\{([^{}]*;[^{}]*)\}")
# `ts` is timestamptz, `local` a timestamp with no zone, `big` bigint, `num` numeric, and `ints` and `texts` arrays.
TYPES = [
    "int",
    "big",
    "num",
    "float",
    "text",
    "bytes",
    "bool",
    "date",
    "time",
    "ts",
    "local",
    "interval",
    "ints",
    "texts",
    "json",
]
# Numbers whose last digits may differ.
APPROXIMATE = ("approx", "power")


class Level(IntEnum):
    """PostgreSQL's precedence, loosest first."""

    OR = 1
    AND = 2
    NOT = 3
    IS = 4
    COMPARISON = 5
    LIKE = 6
    OTHER = 7
    SUM = 8
    PRODUCT = 9
    POWER = 10
    ZONE = 11
    SIGN = 12
    CAST = 13
    CALL = 14
    NAME = 15


NOT_ASSOCIATIVE = (Level.IS, Level.COMPARISON, Level.LIKE)


@dataclass(frozen=True)
class Form:
    type: str
    template: str
    level: Level
    weight: float = 1.0
    is_aggregate: bool = False

    @property
    def slots(self) -> list[str]:
        return SLOT.findall(self.template)

    def needed_level(self, position: int) -> int:
        """The loosest operator that needs no parentheses in the slot at this position of the template."""
        before = self.template[:position]
        is_enclosed = before.count("(") + before.count("[") > before.count(")") + before.count("]")
        if is_enclosed or before.startswith("CASE"):
            return Level.OR
        if position == 0 and self.level == Level.CALL:
            return Level.NAME
        if position == 0 and self.level not in NOT_ASSOCIATIVE:
            return self.level
        return self.level if self.level in (Level.NOT, Level.SIGN) else self.level + 1


def read_forms(level: Level, table: str, is_aggregate: bool = False) -> list[Form]:
    """Each line is `RESULT: TEMPLATE`. `{int}` is an argument, `{a;b}` either text, and `T` each of the types."""
    forms = []
    for line in table.strip().splitlines():
        result, template = (part.strip() for part in line.split(":", 1))
        parts = ALTERNATIVES.split(template)
        choices = [part.split(";") if index % 2 else [part] for index, part in enumerate(parts)]
        variants = [
            (each if result == "T" else result, "".join(chosen).replace("{T}", f"{{{each}}}"))
            for chosen in itertools.product(*choices)
            for each in (TYPES if "{T}" in template else [result])
        ]
        # A line with many variants is chosen more often, but must not crowd out the rest.
        forms += [Form(*variant, level, len(variants) ** -0.5, is_aggregate) for variant in variants]
    return forms


@dataclass(frozen=True)
class Expression:
    form: Form
    arguments: tuple["Expression", ...] = ()
    # A leaf's SQL. With an argument, the name of the subquery's column that holds that argument.
    text: str = ""
    has_parentheses: bool = False

    def sql(self, needed_level: int = Level.OR) -> str:
        arguments = iter(self.arguments)
        sql = self.text or SLOT.sub(
            lambda slot: next(arguments).sql(self.form.needed_level(slot.start())), self.form.template
        )
        return f"({sql})" if self.has_parentheses or self.form.level < needed_level else sql

    def walk(self) -> Iterator["Expression"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @property
    def key(self) -> str:
        """The column that identifies a row of the result."""
        return "bucket" if any(part.form.is_aggregate for part in self.walk()) else "id"

    def query(self, source: str = "t", fence: str = "") -> str:
        """`fence` ends the subquery, if there is one."""
        columns = [f"{part.arguments[0].sql()} AS {part.text}" for part in self.walk() if part.text and part.arguments]
        if columns:
            source = f"(SELECT *, {', '.join(columns)} FROM {source}{fence}) AS q"
        if self.key == "bucket":
            return f"SELECT bucket AS k, {self.sql()} AS v FROM {source} GROUP BY bucket"
        return f"SELECT id AS k, {self.sql()} AS v FROM {source}"

    def __str__(self) -> str:
        has_subquery = any(part.text and part.arguments for part in self.walk())
        return self.query() if has_subquery else self.sql()
