"""Draws well-typed expressions. The same seed gives the same ones."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from random import Random

from forms import AGGREGATES, SCALARS, UNIONS
from grammar import APPROXIMATE, TYPES, Expression, Form, Level
from literals import literal
from values import COLUMNS

NEVER_AS_TEXT = ("ts", "local", *APPROXIMATE)


class Leaves(Enum):
    COLUMNS = auto()
    SUBQUERY = auto()
    AGGREGATES = auto()


def by_type(forms: Iterable[Form]) -> defaultdict[str, list[Form]]:
    found = defaultdict(list)
    for form in forms:
        found[form.type].append(form)
    return found


SCALARS_BY_TYPE = by_type(SCALARS)
AGGREGATES_BY_TYPE = by_type(AGGREGATES)
COLUMN_KINDS = {"fixed": ["num"], "factor": ["few"], "text": ["text", "text", "text", "piece", "number_text"]}


def forms_named(name: str) -> list[Form]:
    """Those that have this function, operator or keyword."""
    word = re.compile(rf"(?<![\w{{]){re.escape(name)}(?![\w}}])", re.IGNORECASE)
    return [form for form in SCALARS + AGGREGATES if name == form.template or word.search(form.template)]


def as_text(expression: Expression) -> Expression:
    return Expression(Form("text", f"{{{expression.form.type}}}::text", Level.CAST), (expression,))


def as_output(expression: Expression) -> Expression:
    return as_text(expression) if expression.form.type in ("interval", "json") else expression


def leaf(kind: str, name: str, sql: str) -> Expression:
    level = Level.SIGN if sql.startswith("-") else Level.CAST if "::" in sql else Level.CALL
    return Expression(Form(kind, name, Level.NAME if sql.isidentifier() and sql.islower() else level), text=sql)


class Generator:
    def __init__(self, random: Random, outermost: list[Form]) -> None:
        self.random = random
        self.outermost = outermost
        self.subquery_columns = 0

    def expression(self) -> Expression:
        self.subquery_columns = 0
        depth = self.random.choices([1, 2, 3, 4], [35, 35, 20, 10])[0]
        leaves = self.random.choices(list(Leaves), [90, 5, 5])[0]
        expression = self.apply(self.choose(self.outermost), depth, leaves)
        if expression.form.type not in NEVER_AS_TEXT and self.random.random() < 0.15:
            return as_text(expression)
        return as_output(expression)

    def choose(self, forms: list[Form]) -> Form:
        return self.random.choices(forms, [form.weight for form in forms])[0]

    def apply(self, form: Form, depth: int, leaves: Leaves) -> Expression:
        if form.is_aggregate:
            leaves = Leaves.COLUMNS
        slots = form.slots
        # With no typed argument, PostgreSQL mostly cannot choose an operator.
        typed = self.random.randrange(len(slots)) if slots and self.random.random() < 0.9 else None
        arguments = [self.argument(slot, depth - 1, leaves, index != typed) for index, slot in enumerate(slots)]
        has_parentheses = form.level < Level.CAST and self.random.random() < 0.1
        return Expression(form, tuple(arguments), has_parentheses=has_parentheses)

    def argument(self, slot: str, depth: int, leaves: Leaves, may_be_untyped: bool) -> Expression:
        kind = self.random.choice(UNIONS.get(slot, [slot]))
        forms = SCALARS_BY_TYPE[kind]
        if kind == "approx":
            return self.apply(self.choose(forms), depth, leaves)
        if forms and depth > 0 and self.random.random() < (0.2 if kind == "few" else 0.65):
            return self.apply(self.choose(forms), depth, leaves)
        if leaves == Leaves.SUBQUERY and kind in TYPES and self.random.random() < 0.7:
            return self.subquery_column(kind)
        if self.random.random() < 0.65:
            if leaves != Leaves.AGGREGATES:
                return self.column(kind, may_be_untyped)
            if AGGREGATES_BY_TYPE[kind]:
                return self.apply(self.choose(AGGREGATES_BY_TYPE[kind]), self.random.randint(1, 2), leaves)
        return self.literal(kind, may_be_untyped)

    def column(self, kind: str, may_be_untyped: bool) -> Expression:
        if kind == "local":
            return Expression(Form(kind, "{ts}::timestamp", Level.CAST), (self.column("ts", False),))
        wanted = self.random.choice(COLUMN_KINDS.get(kind, [kind]))
        names = [column.name for column in COLUMNS if column.kind == wanted]
        # Patterns are mostly generated ones, which only literals have.
        if not names or (kind == "regex" and self.random.random() < 0.7):
            return self.literal(kind, may_be_untyped)
        return leaf(kind, f"a column of {kind}", self.random.choice(names))

    def literal(self, kind: str, may_be_untyped: bool) -> Expression:
        return leaf(kind, f"a literal of {kind}", literal(self.random, kind, may_be_untyped))

    def subquery_column(self, kind: str) -> Expression:
        form = self.choose(SCALARS_BY_TYPE["fixed" if kind == "num" else kind])
        inner = self.apply(form, self.random.randint(1, 2), Leaves.COLUMNS)
        if kind == "float":
            # A column has one zero, and this gives PostgreSQL the same.
            inner = Expression(Form(kind, "{float} + 0", Level.SUM), (inner,))
        self.subquery_columns += 1
        return Expression(Form(kind, f"a subquery's {kind}", Level.NAME), (inner,), f"x{self.subquery_columns}")
