"""Run by scripts/console: python3 check.py VIEWSTREAM [SCREENSHOTS]"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pages
from browser import open_console
from contract import check_openapi
from dead_letters import check_tail, check_without_read_access
from processes import Processes
from shop import Shop


def passes(check: Callable[..., None], *arguments: object) -> None:
    check(*arguments)
    print(f"ok: {check.__name__.removeprefix('check_').replace('_', ' ')}", flush=True)


def check_all(shop: Shop, screenshots: Path | None) -> None:
    with open_console(shop.url, screenshots) as console:
        passes(pages.check_token, console, shop)
        passes(pages.check_empty_states, console, shop)
        passes(pages.check_topology, console, shop)
        passes(pages.check_rows, console, shop)
        passes(pages.check_live_rows, console, shop)
        passes(pages.check_dead_letters, console, shop)
        passes(pages.check_progress, console, shop)
        passes(check_tail, shop)
        passes(check_openapi, shop)
        passes(check_without_read_access, shop)
        passes(pages.check_refused_dead_letters, console, shop)
        passes(pages.check_outages, console, shop)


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
