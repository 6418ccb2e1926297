"""Random whole queries. Each has only one right answer: whatever depends on an order gets a total one."""

import re
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import Any

from scalars import COMPARISONS, INTEGERS, Term, texts
from shop_tables import CUSTOMER, DOMAINS, FLAG, NAME, SMALL, STATUS, TABLES, Domain
from windows import Windows

# About the most rows that a join should give, and the most pairs that it should have to try.
MOST_ROWS = 1200
MOST_PAIRS = 20_000
VIEW_ROWS = 300
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class Query:
    sql: str
    arguments: list[Any]
    is_ordered: bool


@dataclass(frozen=True)
class Select:
    """Its columns are named c0, c1 and so on."""

    sql: str
    domains: list[Domain]
    size: int
    is_ordered: bool = False


@dataclass(frozen=True)
class From:
    sql: str
    terms: list[Term]
    size: int
    # The columns of a stored table's key, and then those of each index.
    paths: tuple[list[Term], ...] = ()


def generate(seed: int, number: int) -> Query:
    generator = Generator(Random(f"{seed}/{number}"))
    select = generator.statement()
    # Some parameters were made for forms that were not chosen.
    used = list(dict.fromkeys(re.findall(r"\$(\d+)", select.sql)))
    text = re.sub(r"\$(\d+)", lambda found: f"${used.index(found[1]) + 1}", select.sql)
    return Query(text, [generator.arguments[int(each) - 1] for each in used], select.is_ordered)


def generate_view(seed: int, number: int) -> str:
    generator = Generator(Random(f"view/{seed}/{number}"))
    generator.parameter_share = 0
    return generator.with_ctes().sql


def select_of(terms: list[Term], rest: str, size: int, prefix: str = "") -> Select:
    columns = ", ".join(f"{term.sql} AS c{place}" for place, term in enumerate(terms))
    return Select(f"SELECT {prefix}{columns} {rest}", [term.domain for term in terms], size)


class Generator(Windows):
    """`depth` is how many more levels of subqueries there may be."""

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.aliases = (f"t{number}" for number in count(1))
        self.ctes: dict[str, Select] = {}

    def statement(self) -> Select:
        return self.lookup() if self.chance(0.25) else self.with_ctes()

    def with_ctes(self) -> Select:
        for number in range(self.pick([0, 0, 0, 0, 1, 2])):
            self.ctes[f"w{number}"] = self.select(0)
        select = self.select(self.pick([0, 1, 1, 2]))
        ctes = ",\n".join(f"{name} AS ({cte.sql})" for name, cte in self.ctes.items())
        return replace(select, sql=f"WITH {ctes}\n{select.sql}") if ctes else select

    def select(self, depth: int) -> Select:
        forms = [self.plain] * 4 + [self.grouped] * 3 + [self.windowed] * 2 + [self.combined] * 2
        select = self.pick([*forms, self.distinct_on, self.join_using, self.grouping_sets, self.with_ties])(depth)
        return self.ordered(select) if not select.is_ordered and self.chance(0.4) else select

    def ordered(self, select: Select) -> Select:
        keys = [self.pick([f"c{place}", str(place + 1)]) for place in range(len(select.domains))]
        self.random.shuffle(keys)
        return replace(select, sql=f"{select.sql} ORDER BY {self.sort_keys(keys)}{self.limit()}", is_ordered=True)

    def limit(self) -> str:
        rows, skipped = self.pick([0, 1, 1, 3, 3, 10, 10, 10, 40, 40, 1000]), self.pick([0, 1, 2, 5, 30])
        limit, offset = f" LIMIT {self.constant(rows)}", f" OFFSET {self.constant(skipped)}"
        return self.pick(["", "", limit, limit, limit + offset, offset, f"{offset} ROWS FETCH FIRST {rows} ROWS ONLY"])

    def lookup(self) -> Select:
        """Reads one table by a key or an index, or in its order."""
        table = self.table()
        path = self.pick(table.paths or [table.terms])
        where = f" WHERE {self.path_condition(path)}" if self.chance(0.8) else ""
        select = select_of(self.some(table.terms, 6), f"FROM {table.sql}{where}", table.size)
        if where and self.chance(0.5):
            return select
        unique = table.paths[0] if table.paths else table.terms
        keys = list(dict.fromkeys(texts(path[self.pick([0, 0, len(path) - 1]) :] + unique)))
        direction = self.pick(["", " DESC"])
        order = self.sort_keys(keys) if self.chance(0.4) else ", ".join(key + direction for key in keys)
        return replace(select, sql=f"{select.sql} ORDER BY {order}{self.limit()}", is_ordered=True)

    def path_condition(self, path: list[Term]) -> str:
        *leading, last = path[: self.random.randint(1, len(path))]
        tests = [
            self.test_of(term) if self.chance(0.4) else f"{term.sql} = {self.operand(term.domain)}" for term in leading
        ]
        tests += [self.test_of(last) for _ in range(self.pick([1, 1, 1, 2]))]
        self.random.shuffle(tests)
        return " AND ".join(tests)

    def table(self, name: str = "") -> From:
        table = self.pick([table for table in TABLES if name in ("", table.name)])
        alias = next(self.aliases)
        terms = {column: Term(f"{alias}.{column}", domain) for column, domain in DOMAINS[table.name].items()}
        paths = tuple([terms[column] for column in path] for path in (table.key, *table.indexes) if path)
        return From(f"{table.name} AS {alias}", list(terms.values()), len(table.rows) or VIEW_ROWS, paths)

    def named(self, select: Select, cte: str = "") -> From:
        alias = next(self.aliases)
        terms = [Term(f"{alias}.c{place}", domain) for place, domain in enumerate(select.domains)]
        return From(f"{cte or f'({select.sql})'} AS {alias}", terms, select.size)

    def relation(self, depth: int) -> From:
        if self.ctes and self.chance(0.5):
            name = self.pick(list(self.ctes))
            return self.named(self.ctes[name], name)
        if depth and self.chance(0.25):
            return self.named(self.select(depth - 1))
        return self.values() if self.chance(0.05) else self.table()

    def values(self) -> From:
        domains = self.some([SMALL, NAME, STATUS, CUSTOMER], 2)
        rows = [
            [self.literal(self.pick([None, *each.values] if row else each.values)) for each in domains]
            for row in range(4)
        ]
        listed = ", ".join(f"({', '.join(row)})" for row in rows)
        alias, names = next(self.aliases), [f"c{place}" for place in range(len(domains))]
        terms = [Term(f"{alias}.{name}", domain) for name, domain in zip(names, domains, strict=True)]
        return From(f"(VALUES {listed}) AS {alias}({', '.join(names)})", terms, len(rows))

    def at_most(self, relation: From, rows: int) -> From:
        if relation.size <= rows:
            return relation
        rows, order = max(rows, 2), self.sort_keys(texts(relation.terms))
        return self.named(select_of(relation.terms, f"FROM {relation.sql} ORDER BY {order} LIMIT {rows}", rows))

    def join(self, left: From, depth: int) -> From:
        if self.chance(0.15):
            return self.lateral(left)
        if self.chance(0.07):
            return self.unnested(left)
        right, kind = self.relation(depth), self.pick(JOINS)
        pair = self.pair(left.terms, right.terms)
        if pair and self.chance(0.8):
            place, spread = right.terms.index(pair[1]), len(pair[1].domain.values)
            right = self.at_most(right, MOST_ROWS * spread // left.size)
            on = f"{pair[0].sql} = {right.terms[place].sql}"
            if self.chance(0.2) and (second := self.pair(left.terms, right.terms)):
                on += f" AND {second[0].sql} {self.pick(COMPARISONS)} {second[1].sql}"
            if self.chance(0.3):
                on += f" AND {self.condition(left.terms + right.terms)}"
            size = max(left.size, right.size, left.size * right.size // spread)
            return From(f"{left.sql} {kind} {right.sql} ON {on}", left.terms + right.terms, size, left.paths)
        right = self.at_most(right, MOST_ROWS // left.size)
        terms, size = left.terms + right.terms, left.size * right.size
        # PostgreSQL has no full join without an equality.
        if kind == "FULL JOIN":
            return From(f"{left.sql} CROSS JOIN {right.sql}", terms, size)
        on = self.correlation(left.terms, right.terms, equal_share=0)
        if self.chance(0.3):
            on += f" OR {self.condition(terms)}"
        return From(f"{left.sql} {kind} {right.sql} ON {on}", terms, size)

    def correlation(self, outer: list[Term], inner: list[Term], equal_share: float = 0.7) -> str:
        pair = self.pair(inner, outer)
        if not pair:
            return self.condition(outer + inner)
        operator = "=" if self.chance(equal_share) else self.pick([*COMPARISONS, "IS NOT DISTINCT FROM"])
        return f"{pair[0].sql} {operator} {pair[1].sql}"

    def lateral(self, left: From) -> From:
        terms, rest = self.inner(left, 0, correlated_share=1)
        if self.chance(0.4):
            select = select_of([self.aggregate(terms), self.aggregate(terms)], rest, 1)
        else:
            terms = self.some(terms, 3)
            select = select_of(terms, f"{rest} ORDER BY {self.sort_keys(texts(terms))} LIMIT 2", 2)
        right = self.named(select)
        joined = self.pick(["CROSS JOIN LATERAL {}", "LEFT JOIN LATERAL {} ON true", "JOIN LATERAL {} ON true"])
        return From(f"{left.sql} {joined.format(right.sql)}", left.terms + right.terms, left.size * right.size)

    def unnested(self, left: From) -> From:
        term, alias = self.pick(left.terms), next(self.aliases)
        same = [each.sql for each in left.terms if each.domain is term.domain]
        rows = f"unnest(CASE WHEN {self.test_of(term)} THEN ARRAY[{term.sql}, {self.pick(same)}] END)"
        if term.domain.type in INTEGERS:
            rows = self.pick([rows, f"generate_series({term.sql} % 3, 1)"])
        joined = self.pick(["CROSS JOIN {}", "LEFT JOIN {} ON true", f"LEFT JOIN {{}} ON {alias}.n > 1"])
        terms = [Term(f"{alias}.e", term.domain), Term(f"{alias}.n", SMALL)]
        right = joined.replace("{}", f"{rows} WITH ORDINALITY AS {alias}(e, n)")
        return From(f"{left.sql} {right}", left.terms + terms, 2 * left.size)

    def inner(self, outer: From, depth: int, correlated_share: float = 0.65) -> tuple[list[Term], str]:
        """A subquery's columns, and its FROM and WHERE."""
        relation, tests = self.relation(depth), []
        if self.chance(correlated_share):
            relation = self.at_most(relation, 3 * MOST_PAIRS // outer.size)
            tests += [self.correlation(outer.terms, relation.terms) for _ in range(self.pick([1, 1, 1, 2]))]
        if self.chance(0.4):
            tests.append(self.condition(relation.terms))
        if depth and self.chance(0.3):
            tests.append(self.subquery_test(replace(relation, terms=relation.terms + outer.terms[:1]), depth - 1))
        return relation.terms, f"FROM {relation.sql}" + (f" WHERE {' AND '.join(tests)}" if tests else "")

    def subquery_test(self, outer: From, depth: int) -> str:
        terms, rest = self.inner(outer, depth)
        negation, pair = self.pick(["", "NOT "]), self.pair(outer.terms, terms)
        if not pair or self.chance(0.3):
            return f"{negation}EXISTS (SELECT 1 {rest})"
        left, right = pair
        match self.pick(["in", "in", "row", "quantified", "quantified", "scalar"]):
            case "row" if second := self.pair(outer.terms, terms):
                return f"({left.sql}, {second[0].sql}) {negation}IN (SELECT {right.sql}, {second[1].sql} {rest})"
            case "quantified":
                return f"{left.sql} {self.pick(COMPARISONS)} {self.pick(['ANY', 'ALL'])} (SELECT {right.sql} {rest})"
            case "scalar" if right.domain is not FLAG:
                return f"{left.sql} {self.pick(COMPARISONS)} (SELECT {self.pick(['min', 'max'])}({right.sql}) {rest})"
        return f"{left.sql} {negation}IN (SELECT {right.sql} {rest})"

    def subquery_value(self, outer: From, depth: int) -> Term:
        if self.chance(0.25):
            return Term(f"({self.subquery_test(outer, depth)})", FLAG)
        terms, rest = self.inner(outer, depth)
        term = self.pick(terms)
        in_order = f"SELECT {term.sql} {rest} ORDER BY {term.sql}{self.direction()}"
        match self.pick(["first", "array", "aggregate", "aggregate"]):
            case "first":
                return Term(f"({in_order} LIMIT 1{self.pick(['', ' OFFSET 1'])})", term.domain)
            case "array" if term.domain.type in ("text", *INTEGERS):
                return Term(f"array_to_string(ARRAY({in_order}{self.pick(['', ' LIMIT 5'])}), ',', '-')", NAME)
        aggregate = self.aggregate(terms)
        return Term(f"(SELECT {aggregate.sql} {rest})", aggregate.domain)

    def filtered(self, depth: int) -> From:
        """Its text is a whole FROM and WHERE."""
        source, tests = self.relation(depth), []
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            source = self.join(source, depth) if source.size <= MOST_ROWS else source
        if source.paths and self.chance(0.25):
            tests.append(self.path_condition(self.pick(source.paths)))
        elif self.chance(0.4):
            tests.append(self.condition(source.terms))
        if depth and self.chance(0.45):
            test = self.subquery_test(source, depth - 1)
            tests.append(f"({test} OR {self.condition(source.terms)})" if self.chance(0.25) else test)
        return replace(source, sql=f"\nFROM {source.sql}" + (f"\nWHERE {' AND '.join(tests)}" if tests else ""))

    def plain(self, depth: int) -> Select:
        source = self.filtered(depth)
        terms = [self.term(source.terms) for _ in range(self.random.randint(1, 4))]
        if depth and self.chance(0.6):
            terms.append(self.subquery_value(source, depth - 1))
        return select_of(terms, source.sql, source.size, "DISTINCT " if self.chance(0.2) else "")

    def grouped(self, depth: int) -> Select:
        source = self.filtered(depth)
        keys = list(dict.fromkeys(self.term(source.terms) for _ in range(self.pick([0, 1, 1, 2]))))
        aggregates = [self.aggregate(source.terms) for _ in range(self.random.randint(0 if keys else 1, 3))]
        rest = source.sql
        if keys:
            rest += "\nGROUP BY " + ", ".join(self.pick([key.sql, str(place + 1)]) for place, key in enumerate(keys))
        if self.chance(0.3):
            tested = self.pick([*keys, *aggregates, self.aggregate(source.terms)])
            rest += f" HAVING {self.test_of(tested)}"
        if depth and self.chance(0.15):
            terms, inner = self.inner(source, 0, correlated_share=0)
            aggregates.append(Term(f"count(*) - (SELECT count({self.pick(terms).sql}) {inner})", SMALL))
        if keys and self.chance(0.15):
            aggregates.append(Term(f"rank() OVER (ORDER BY count(*){self.direction()})", SMALL))
        return select_of(keys + aggregates, rest, source.size if keys else 1)

    def grouping_sets(self, depth: int) -> Select:
        source = self.filtered(depth)
        keys = self.some(source.terms, 3)
        listed = ", ".join(texts(keys))
        sets = [f"({', '.join(texts(self.some(keys, 2, least=0)))})" for _ in range(2)] + [f"({listed})"]
        forms = [f"ROLLUP ({listed})", f"CUBE ({listed})", f"GROUPING SETS ({', '.join(sets)})"]
        grouping = self.pick([*forms, f"{keys[0].sql}, ROLLUP ({listed})"])
        terms = keys + [self.aggregate(source.terms) for _ in range(self.random.randint(1, 2))]
        if self.chance(0.6):
            terms.append(Term(f"grouping({', '.join(texts(self.some(keys, 3)))})", SMALL))
        return select_of(terms, f"{source.sql}\nGROUP BY {grouping}", 2 * source.size)

    def windowed(self, depth: int) -> Select:
        source = self.filtered(depth)
        terms = self.some(source.terms, 4, least=2)
        return select_of(terms + self.window_calls(terms), source.sql, source.size)

    def with_ties(self, depth: int) -> Select:
        source = self.filtered(depth)
        terms = self.some(source.terms, 3)
        rest = f"{source.sql} ORDER BY {self.sort_keys(texts(terms[:1]))} FETCH FIRST {self.pick([1, 3, 20])} ROWS WITH TIES"
        rows = self.named(select_of(terms, rest, source.size))
        return select_of(rows.terms, f"FROM {rows.sql}", rows.size)

    def distinct_on(self, depth: int) -> Select:
        source = self.filtered(depth)
        terms = self.some(source.terms, 4, least=2)
        prefix = f"DISTINCT ON ({', '.join(texts(terms[: self.pick([1, 1, 2])]))}) "
        rest = f"{source.sql} ORDER BY {self.sort_keys(texts(terms))}{self.limit()}"
        return replace(select_of(self.some(terms, 4), rest, source.size, prefix), is_ordered=True)

    def combined(self, depth: int) -> Select:
        source = self.filtered(depth)
        first = select_of(self.some(source.terms, 2), source.sql, source.size)
        text, size = first.sql, first.size
        for _ in range(self.pick([1, 1, 2])):
            names = [name for name, columns in DOMAINS.items() if first.domains[0] in columns.values()]
            table = self.table(self.pick(names))
            terms = [self.of_domain(table.terms, domain) for domain in first.domains]
            where = f" WHERE {self.condition(table.terms)}" if self.chance(0.6) else ""
            select = select_of(terms, f"FROM {table.sql}{where}", table.size)
            operand = f"({self.ordered(select).sql})" if self.chance(0.2) else select.sql
            text += f"\n{self.pick(['UNION', 'INTERSECT', 'EXCEPT'])}{self.pick(['', ' ALL'])} {operand}"
            size += table.size
        return Select(text, first.domains, size)

    def of_domain(self, terms: list[Term], domain: Domain) -> Term:
        found = [term for term in terms if term.domain is domain]
        return self.pick(found) if found else Term(self.literal(self.pick(domain.values)), domain)

    def join_using(self, _depth: int) -> Select:
        pairs = [("customers", "orders"), ("orders", "items"), ("totals", "copies"), ("stock", "items")]
        first, second = self.random.sample(self.pick(pairs), 2)
        left, right, kind = self.table(first), self.table(second), self.pick(JOINS)
        shared = [column for column in DOMAINS[first] if column in DOMAINS[second]]
        joined = f"{left.sql} {kind} {right.sql} USING ({', '.join(shared)})"
        if self.chance(0.3):
            joined = f"{left.sql} NATURAL {kind} {right.sql}"
        terms = [Term(column, DOMAINS[first][column]) for column in shared] + self.some(left.terms + right.terms, 3)
        where = f" WHERE {self.condition(terms)}" if self.chance(0.5) else ""
        return select_of(terms, f"FROM {joined}{where}", 600)
