"""Random calls of window functions."""

from scalars import INTEGERS, Scalars, Term, texts
from shop_tables import DAY, INSTANT, PRICE, SMALL, WEIGHT

LENGTHS = ["INTERVAL '0 days'", "INTERVAL '15 hours'", "INTERVAL '6 days'", "INTERVAL '1 month'"]


class Windows(Scalars):
    def window_calls(self, terms: list[Term]) -> list[Term]:
        """`terms` are all that the SELECT has besides."""
        calls = [self.by_value(terms) for _ in range(self.pick([0, 1, 1, 2]))]
        # Only rows that look the same may tie for this one, and two such calls could break a tie differently.
        if not calls or self.chance(0.5):
            calls.append(self.by_position(terms))
        return calls

    def over(self, terms: list[Term], order: list[Term], frame: str = "") -> str:
        partition = texts(self.some(terms, 2, least=0))
        clauses = [f"PARTITION BY {', '.join(partition)}"] if partition else []
        clauses += [f"ORDER BY {self.sort_keys(texts(order))}{frame}"] if order else []
        return f" OVER ({' '.join(clauses)})"

    def frame(self, units: str, distances: list[str]) -> str:
        def bounds() -> list[str]:
            return [f"{self.pick(distances)} PRECEDING", "CURRENT ROW", f"{self.pick(distances)} FOLLOWING"]

        starts, ends = ["UNBOUNDED PRECEDING", *bounds()], [*bounds(), "UNBOUNDED FOLLOWING"]
        start = self.pick([0, 0, 1, 1, 1, 2, 3])
        return f" {units} BETWEEN {starts[start]} AND {self.pick(ends[max(start - 1, 0) :])}"

    def by_value(self, terms: list[Term]) -> Term:
        """It gives the same value to rows that tie."""
        order = self.some(terms, 2)
        domain = order[0].domain
        match self.pick(["rank", "share", "default", "default", "groups", "range", "range"]):
            case "rank":
                return Term(self.pick(["rank()", "dense_rank()"]) + self.over(terms, order), SMALL)
            case "share":
                share = self.pick(["percent_rank()", "cume_dist()"]) + self.over(terms, order)
                return Term(f"(floor({share} * 100 + 0.0137) / 4)", WEIGHT)
            case "groups":
                return self.aggregate(terms, self.over(terms, order, self.frame("GROUPS", ["0", "1", "3"])))
            case "range" if domain in (DAY, INSTANT):
                return self.aggregate(terms, self.over(terms, order[:1], self.frame("RANGE", LENGTHS)))
            case "range" if domain.type in INTEGERS or domain in (PRICE, WEIGHT):
                return self.aggregate(terms, self.over(terms, order[:1], self.frame("RANGE", ["0", "1", "5"])))
        return self.aggregate(terms, self.over(terms, self.some(terms, 2, least=0)))

    def by_position(self, terms: list[Term]) -> Term:
        term, total = self.pick(terms), self.random.sample(terms, len(terms))
        plain, framed = self.over(terms, total), self.over(terms, total, self.frame("ROWS", ["0", "1", "2", "5"]))
        shift = self.pick(["", ", 2", ", 0", ", -1", f", 1, {self.literal(self.pick(term.domain.values))}"])
        chosen = self.pick([f"first_value({term.sql})", f"last_value({term.sql})", f"nth_value({term.sql}, 2)"])
        forms = [
            Term(self.pick(["row_number()", "row_number()", "ntile(4)"]) + plain, SMALL),
            Term(f"{self.pick(['lag', 'lead'])}({term.sql}{shift}){plain}", term.domain),
            Term(chosen + framed, term.domain),
            self.aggregate(terms, framed),
        ]
        return self.pick(forms)
