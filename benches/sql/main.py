"""Ad hoc SQL beside a throwaway PostgreSQL, with the same rows and indexes. It fails if it misses a goal."""

import argparse
import signal
import sys
from pathlib import Path

from orders import ROWS_PER_CUSTOMER
from parts import PARTS, Benchmark
from reads import READS
from report import Report
from viewstream import Setup

# With fewer, some store has no order.
MIN_ROWS = 1000


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench sql", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} or all (default: basic)")
    parser.add_argument("--binary", type=Path, help="a release build of viewstream (default: builds one)")
    parser.add_argument("--brokers", help="a running Kafka (default: starts one)")
    parser.add_argument("--read", action="append", choices=READS, help="only this read; may be repeated")
    for flag, default, meaning in [
        ("--rows", 1_000_000, "in the table"),
        ("--memory", 512, "MiB for viewstream's --memory, and for shared_buffers"),
        ("--clients", 8, "connections, for all but the scans"),
        ("--seconds", 2, "in each run"),
        ("--runs", 3, "of each read on each database"),
    ]:
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - {*PARTS, "all"}:
        parser.error(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS)} and all")
    if arguments.rows < MIN_ROWS or arguments.rows % ROWS_PER_CUSTOMER:
        parser.error(f"--rows must be at least {MIN_ROWS}, and a multiple of {ROWS_PER_CUSTOMER}")
    if not arguments.binary or not arguments.brokers:
        parser.error("give --binary and --brokers, or run this through scripts/bench")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    report = Report()
    benchmark = Benchmark(
        setup=Setup(arguments.binary.resolve(), arguments.brokers, arguments.memory),
        report=report,
        reads=[READS[name] for name in arguments.read or READS],
        rows=arguments.rows,
        clients=arguments.clients,
        seconds=arguments.seconds,
        runs=arguments.runs,
    )
    for part in PARTS if "all" in arguments.parts else arguments.parts or ["basic"]:
        PARTS[part](benchmark)
    if report.missed:
        sys.exit(f"\nGoals missed: {report.missed}")


if __name__ == "__main__":
    main()
