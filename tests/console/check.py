"""Run by scripts/console: python3 check.py VIEWSTREAM [SCREENSHOTS]"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from browser import open_browser, open_console
from contract import check_openapi
from dead_letters import check_tail
from event_source import check_event_source_resumes
from pages import access, dead_letters, frame, journals, live, relations, rows, sql, topology, trouble
from processes import Processes
from shop import Shop

# Each has a new tab, but finds the application as the ones before it left it.
OF_TWO_INSTANCES = [
    frame.check_files,
    frame.check_empty_states,
    access.check_token,
    topology.check_graph,
    topology.check_history,
    topology.check_long_names,
    topology.check_large_graph,
    rows.check_keys,
    rows.check_pages,
    rows.check_where,
    rows.check_addresses,
    relations.check_overview,
    relations.check_list,
    relations.check_rebuild,
    journals.check_events,
    sql.check_results,
    sql.check_completion,
    sql.check_errors,
    sql.check_charts,
    sql.check_cancel,
    live.check_changed_rows,
    live.check_order_and_deletes,
    live.check_expired_windows,
    live.check_changes,
    live.check_pause,
    live.check_many_tabs,
    dead_letters.check_news,
    dead_letters.check_older_and_filtered,
    access.check_limited_token,
    frame.check_keyboard,
    frame.check_narrow_window,
    trouble.check_progress,
    trouble.check_retrying_sink,
    trouble.check_refused_sink,
]
OF_FAILURES = [
    trouble.check_unreachable_instance,
    trouble.check_stopped_instance,
    trouble.check_dead_connection,
    dead_letters.check_refusal,
    trouble.check_kafka_down,
]


def passes(check: Callable[..., None], *arguments: object) -> None:
    check(*arguments)
    print(f"ok: {check.__name__.removeprefix('check_').replace('_', ' ')}", flush=True)


def check_all(shop: Shop, screenshots: Path | None) -> None:
    with open_browser() as browser:

        def in_tabs(checks: list[Callable[..., None]]) -> None:
            for check in checks:
                with open_console(browser, shop.url, screenshots) as console:
                    passes(check, console, shop)

        in_tabs(OF_TWO_INSTANCES)
        passes(check_tail, shop)
        passes(check_openapi, shop)
        passes(check_event_source_resumes, browser, shop)
        in_tabs(OF_FAILURES)


def main(binary: str, screenshots: str | None = None) -> None:
    with ExitStack() as stack:
        processes = Processes(stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="viewstream-"))))
        try:
            check_all(Shop(Path(binary), processes), Path(screenshots) if screenshots else None)
        except Exception:
            processes.show_logs()
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
