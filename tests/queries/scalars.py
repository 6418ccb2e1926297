"""Random values, conditions and aggregates over some columns.

None can fail for a row, and none depends on a deliberate difference from PostgreSQL. tests/expressions covers the rest.
"""

from dataclasses import dataclass
from decimal import Decimal
from random import Random
from typing import Any

from psycopg import sql
from shop_tables import DAY, FLAG, INSTANT, NAME, PRICE, SMALL, WEIGHT, Domain

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
INTEGERS = ("int", "bigint")


@dataclass(frozen=True)
class Term:
    sql: str
    domain: Domain


def texts(terms: list[Term]) -> list[str]:
    return [term.sql for term in terms]


class Scalars:
    def __init__(self, random: Random) -> None:
        self.random, self.pick = random, random.choice
        self.arguments: list[Any] = []
        self.parameter_share = self.pick([0, 0, 0.5, 1])

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def some(self, choices: list[Any], most: int, least: int = 1) -> list[Any]:
        return self.random.sample(choices, min(len(choices), self.random.randint(least, most)))

    def value(self, domain: Domain) -> Any:
        value = self.pick(domain.values)
        # A bound that the column's type cannot hold must not be rounded to a key.
        if domain.type in (*INTEGERS, PRICE.type) and self.chance(0.08):
            return value + self.pick([Decimal("0.5"), Decimal("-0.001"), 2**40, -(2**40)])
        return value

    def literal(self, value: Any) -> str:
        text = sql.Literal(value).as_string().strip()
        return f"({text})" if text.startswith("-") else text

    def constant(self, value: Any) -> str:
        """A literal, or a parameter."""
        if not self.chance(self.parameter_share):
            return self.literal(value)
        self.arguments.append(value)
        return f"${len(self.arguments)}"

    def operand(self, domain: Domain) -> str:
        return self.constant(None if self.chance(0.03) else self.value(domain))

    def direction(self) -> str:
        return self.pick(["", "", " ASC", " DESC", " DESC"]) + self.pick(["", "", " NULLS FIRST", " NULLS LAST"])

    def sort_keys(self, keys: list[str]) -> str:
        return ", ".join(key + self.direction() for key in keys)

    def test_of(self, term: Term) -> str:
        """A condition that a key or an index could serve."""
        column, domain = term.sql, term.domain
        negation = self.pick(["", "", "", "NOT "])
        match self.pick(["compare", "compare", "reversed", "in", "any", "between", "null", "distinct", "own", "own"]):
            case "reversed":
                return f"{self.operand(domain)} {self.pick(COMPARISONS)} {column}"
            case "in":
                values = [self.operand(domain) for _ in range(self.random.randint(1, 5))]
                return f"{column} {negation}IN ({', '.join(values)})"
            case "any":
                values = self.random.choices(domain.values, k=self.random.randint(1, 5))
                array = f"ARRAY[{', '.join(map(self.literal, values))}]" if self.chance(0.4) else self.constant(values)
                return f"{column} {self.pick(['= ANY', '= ANY', '<> ALL', '< ANY'])}({array})"
            case "between":
                low, high = sorted([self.value(domain), self.value(domain)], reverse=self.chance(0.05))
                return f"{column} {negation}BETWEEN {self.constant(low)} AND {self.constant(high)}"
            case "null":
                return f"{column} IS {self.pick(['', 'NOT '])}NULL"
            case "distinct":
                return f"{column} IS {self.pick(['', 'NOT '])}DISTINCT FROM {self.operand(domain)}"
            case "own" if domain.type == "text":
                prefix = self.pick(domain.values)[: self.random.randint(1, 3)]
                pattern = self.pick([f"{prefix}%", f"{prefix}%", prefix.replace("_", "\\_") + "%", f"%{prefix}"])
                return f"{column} {negation}{self.pick(['LIKE', 'LIKE', 'ILIKE'])} {self.constant(pattern)}"
            case "own" if domain is FLAG:
                return self.pick([column, f"NOT {column}", f"{column} IS NOT TRUE"])
        return f"{column} {self.pick(COMPARISONS)} {self.operand(domain)}"

    def pair(self, left: list[Term], right: list[Term]) -> tuple[Term, Term] | None:
        """A term from each side, of one domain."""
        pairs = [(a, b) for a in left for b in right if a.domain is b.domain and a != b]
        return self.pick(pairs) if pairs else None

    def condition(self, terms: list[Term]) -> str:
        match self.pick(["test"] * 6 + ["and", "or", "or", "not", "columns", "computed"]):
            case "and":
                return f"({self.condition(terms)} AND {self.condition(terms)})"
            case "or":
                return f"({self.condition(terms)} OR {self.condition(terms)})"
            case "not":
                return f"NOT ({self.condition(terms)})"
            case "columns" if pair := self.pair(terms, terms):
                return f"{pair[0].sql} {self.pick(COMPARISONS)} {pair[1].sql}"
            case "computed":
                return self.test_of(self.computed(terms))
        return self.test_of(self.pick(terms))

    def computed(self, terms: list[Term]) -> Term:
        term = self.pick(terms)
        column, domain = term.sql, term.domain
        other = self.pick([each.sql for each in terms if each.domain is domain])
        fallback = self.literal(self.pick(domain.values))
        forms = [
            (f"coalesce({column}, {fallback})", domain),
            (f"nullif({column}, {fallback})", domain),
            (f"greatest({column}, {other})", domain),
            (f"CASE WHEN {self.test_of(self.pick(terms))} THEN {column} ELSE {fallback} END", domain),
        ]
        if domain.type in INTEGERS:
            forms += [(f"({column} % 5)", SMALL), (f"({column} + 1)", domain), (f"({column} - {other})", domain)]
        elif domain in (PRICE, WEIGHT):
            forms += [(f"({column} * 2)", domain), (f"abs({column})", domain)]
        elif domain.type == "text":
            forms += [(f"length({column})", SMALL), (f"left({column}, 1)", domain), (f"({column} || 'a')", domain)]
        elif domain is INSTANT:
            forms += [(f"CAST({column} AS date)", DAY), (f"date_trunc('day', {column})", domain)]
        elif domain is DAY:
            forms += [(f"({column} + 3)", domain)]
        return Term(*self.pick(forms))

    def term(self, terms: list[Term]) -> Term:
        return self.computed(terms) if self.chance(0.25) else self.pick(terms)

    def aggregate(self, terms: list[Term], over: str = "") -> Term:
        term = self.term(terms)
        column, domain = term.sql, term.domain
        distinct = "DISTINCT " if not over and self.chance(0.25) else ""
        suffix = (f" FILTER (WHERE {self.condition(terms)})" if self.chance(0.2) else "") + over
        call = f"({distinct}{column}){suffix}"
        forms = [(f"count(*){suffix}", SMALL), (f"count{call}", SMALL)]
        names = ["bool_and", "bool_or"] if domain is FLAG else ["min", "max"]
        forms += [(name + call, domain) for name in names]
        if domain.type in INTEGERS or domain in (PRICE, WEIGHT):
            # The places of an average differ on purpose.
            forms += [(f"sum{call}", domain)] * 2 + [(f"round(CAST(avg{call} AS numeric), 2)", PRICE)]
        if not over and not distinct and self.chance(0.2):
            return self.statistic(term, terms, suffix)
        if not over:
            order = f"ORDER BY {column}{self.direction()}){suffix}"
            if domain.type == "text":
                forms += [(f"string_agg({distinct}{column}, ',' {order}", NAME)]
            if domain.type in ("text", *INTEGERS):
                forms += [(f"array_to_string(array_agg({distinct}{column} {order}, ',', '-')", NAME)]
        return Term(*self.pick(forms))

    def statistic(self, term: Term, terms: list[Term], suffix: str) -> Term:
        column, domain = term.sql, term.domain
        fraction = self.pick([0, 0.25, 0.5, 0.75, 1])
        within = f"WITHIN GROUP (ORDER BY {column}{self.direction()}){suffix}"
        forms = [(f"percentile_disc({fraction}) {within}", domain), (f"mode() {within}", domain)]
        if domain.type in (*INTEGERS, "text"):
            forms += [(f"CAST(jsonb_agg({column} ORDER BY {column}){suffix} AS text)", NAME)]
        if domain.type in INTEGERS or domain in (PRICE, WEIGHT):
            other = self.pick([column] + [each.sql for each in terms if each.domain.type in INTEGERS])
            name = self.pick(["covar_pop", "covar_samp", "corr", "regr_slope", "regr_intercept", "regr_sxy"])
            # Moved off the halves, where PostgreSQL's rounding errors would decide.
            rounded = f"floor({name}({column}, {other}){suffix} * 4 + 0.0137) / 4"
            forms += [(f"percentile_cont({fraction}) {within}", WEIGHT), (f"({rounded})", WEIGHT)]
        return Term(*self.pick(forms))
