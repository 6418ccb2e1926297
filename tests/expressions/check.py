"""Compares viewstream with PostgreSQL on random expressions over edge values. See docs/testing.md."""

import argparse
import os
import re
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random

import viewstream
from forms import AGGREGATES, SCALARS
from generate import Generator, forms_named
from grammar import Expression, Form, Level
from postgres import Postgres, throwaway_postgres
from values import make_rows
from verdicts import Judge, Kind, Verdict, describe_inputs

# Starting a process costs about as much as fifty views. Larger batches would see fewer different rows.
BATCH = 250
MOST_LOUD = 0.03
# From this many expressions on, every form must have been compared.
LONG_RUN = 100_000
EXAMPLES = 2
AGGREGATE_CALL = re.compile(r"\b(count|sum|avg|min|max|bool_and|bool_or)\(", re.IGNORECASE)
TRANSCENDENTAL_CALL = re.compile(r"(cbrt|exp|ln|log|log10|pow|power|cot|atan2|a?(sin|cos|tan)h?)\(", re.IGNORECASE)


@dataclass
class Findings:
    counts: Counter[Kind] = field(default_factory=Counter)
    compared: set[str] = field(default_factory=set)
    failures: list[Verdict] = field(default_factory=list)
    loud: list[Verdict] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        self.counts += other.counts
        self.compared |= other.compared
        self.failures += other.failures
        self.loud += other.loud


def check_batch(binary: Path, postgres: Postgres, forms: list[Form], seed: int, count: int, first: int) -> Findings:
    random = Random(f"{seed}/{first}")
    judge = Judge(binary, postgres, make_rows(random))
    generator = Generator(random, forms)
    verdicts = judge.verdicts([generator.expression() for _ in range(min(BATCH, count - first))])
    return Findings(
        Counter(verdict.kind for verdict in verdicts),
        {part.form.template for verdict in verdicts if verdict.was_compared for part in verdict.expression.walk()},
        judge.shrink([verdict for verdict in verdicts if verdict.is_failure]),
        [verdict for verdict in verdicts if verdict.kind == Kind.LOUD],
    )


def outermost_form(verdict: Verdict) -> str:
    expression = verdict.expression
    # The cast is only there to show the value, so the fault is as likely in what it wraps.
    if expression.form.template in ("{interval}::text", "{json}::text"):
        return f"({expression.arguments[0].form.template})::text"
    return expression.form.template


def general_message(verdict: Verdict) -> str:
    """The message without the expression that it starts with, and without its particular values."""
    message = re.sub(r"`[^`]*`|(?<!\w)'[^']*'|\"[^\"]*\"", "_", verdict.message).split("\n")[0]
    return re.sub(r"-?\b\d[\d.]*", "N", message.split(": ", 1)[-1])[:120]


def print_groups(verdicts: list[Verdict], name_of: Callable[[Verdict], str], most: int) -> None:
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[f"{verdict.kind.value} {name_of(verdict)}"].append(verdict)
    for name, group in sorted(groups.items(), key=lambda item: -len(item[1]))[:most]:
        print(f"{name} ({len(group)})")
        examples = {str(verdict.expression): verdict for verdict in group}
        for sql in sorted(examples, key=len)[:EXAMPLES]:
            print("    " + sql.replace("\n", "\\n"))
            if examples[sql].inputs:
                print(f"        where {examples[sql].inputs}")
            print("        " + examples[sql].message.replace("\n", " ")[:450])
    if len(groups) > most:
        print(f"... and {len(groups) - most} more groups, which --groups shows")


def check(binary: Path, postgres: Postgres, forms: list[Form], seed: int, count: int, groups: int | None) -> bool:
    findings = Findings()
    pool = ProcessPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        for batch in pool.map(partial(check_batch, binary, postgres, forms, seed, count), range(0, count, BATCH)):
            findings.add(batch)
    finally:
        pool.shutdown(cancel_futures=True)
    is_too_loud = len(findings.loud) > MOST_LOUD * count
    print_groups(findings.loud, general_message, groups or (40 if is_too_loud or count >= LONG_RUN else 5))
    print_groups(findings.failures, outermost_form, groups or count)
    missed = sorted({form.template for form in forms} - findings.compared)
    if count >= LONG_RUN:
        print("".join(f"NEVER COMPARED {template}\n" for template in missed), end="")
    counts = ", ".join(f"{findings.counts[kind]} {kind.value}" for kind in Kind)
    print(f"{count} expressions of seed {seed}: {counts}; {len(missed)} of {len(forms)} forms never compared")
    print(f"{len(findings.loud) / count:.1%} are LOUD, and at most {MOST_LOUD:.0%} may be")
    return not (findings.failures or is_too_loud or (missed and count >= LONG_RUN))


def check_one(binary: Path, postgres: Postgres, seed: int, sql: str) -> bool:
    kind = "approx" if TRANSCENDENTAL_CALL.match(sql) else "given"
    expression = Expression(Form(kind, sql, Level.OR, is_aggregate=bool(AGGREGATE_CALL.search(sql))), text=sql)
    random = Random(seed)
    lines = {}
    passed = True
    for rows in (make_rows(random) for _ in range(8)):
        [expected] = postgres.evaluate([expression], rows)
        [answer] = viewstream.evaluate(binary, [expression], rows)
        for key in dict.fromkeys(int(str(row[expression.key])) for row in rows):
            ours = repr(answer.values[key]) if key in answer.values else f"fails ({answer.failure(key)})"
            theirs = repr(expected.values[key]) if key in expected.values else "fails"
            lines[describe_inputs(expression, rows, key)] = f"ours {ours}, PostgreSQL's {theirs}"
        [verdict] = Judge(binary, postgres, rows).verdicts([expression])
        passed = not verdict.is_failure and verdict.kind != Kind.LOUD
        if not passed:
            break
    for inputs, results in lines.items():
        print(f"{inputs}: {results}" if inputs else results)
    print(verdict.kind.value, verdict.inputs, verdict.message)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--count", type=int, default=1500, help="how many expressions")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", metavar="NAME", help="the function, operator or keyword of the outermost form")
    parser.add_argument("--expression", metavar="SQL", help="show both answers to this one, row by row")
    parser.add_argument("--groups", type=int, metavar="N", help="how many groups of each verdict to print")
    options = parser.parse_args()
    forms = forms_named(options.only) if options.only else SCALARS + AGGREGATES
    if not forms:
        parser.error(f"no form in forms.py has `{options.only}`")
    if options.count < 1:
        parser.error("--count must be at least 1")
    if not options.binary.is_file():
        parser.error(f"there is no binary at {options.binary}")
    binary = options.binary.resolve()
    # So that PostgreSQL is stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with throwaway_postgres() as postgres:
        if options.expression:
            passed = check_one(binary, postgres, options.seed, options.expression)
        else:
            passed = check(binary, postgres, forms, options.seed, options.count, options.groups)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
