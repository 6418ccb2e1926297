"""The console in headless Chromium, watched for errors, injected markup and requests to elsewhere."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, Route, expect, sync_playwright
from processes import Json

PATIENCE_MS = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Console:
    def __init__(self, page: Page, url: str, screenshots: Path | None) -> None:
        self.page, self.url, self.screenshots = page, url, screenshots
        self.faults: list[str] = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(f"{url}/") or self.faults.append(f"asked for {sent.url}"))
        # Chromium reports here what the policy has blocked. It also reports each 4xx, which is no fault.
        page.on("console", lambda said: said.text.startswith("Failed to load") or self.faults.append(said.text))

    def open(self, place: str) -> None:
        self.page.goto(f"{self.url}/#/{place}")

    def submit(self, label: str, text: str) -> None:
        field = self.page.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")

    def shows(self, text: str) -> None:
        expect(self.page.locator("body")).to_contain_text(text, use_inner_text=True)

    def column(self, number: int, table: str = "Rows") -> Locator:
        return self.page.get_by_role("region", name=table, exact=True).locator(f"td:nth-child({number})")

    def relation(self, name: str) -> Locator:
        return self.page.locator(
            ".relation", has=self.page.get_by_text(name, exact=True).and_(self.page.locator("strong"))
        )

    @contextmanager
    def amending(self, path: str, amend: Callable[[Json], None]) -> Iterator[None]:
        """Edits the server's answers, to hold still a state that passes too quickly to be seen."""

        def handle(route: Route) -> None:
            answer = route.fetch().json()
            amend(answer)
            route.fulfill(json=answer)

        self.page.route(lambda url: url.split("?")[0] == self.url + path, handle)
        yield
        self.page.unroute_all(behavior="ignoreErrors")

    def inspect(self, name: str) -> None:
        assert self.page.locator("main :is(img, script, iframe, u)").count() == 0, "data has become markup"
        assert not self.faults, self.faults
        for scheme in ["dark", "light"] if self.screenshots else []:
            self.page.emulate_media(color_scheme=scheme)
            self.page.screenshot(path=self.screenshots / f"{name}-{scheme}.png")


@contextmanager
def open_console(url: str, screenshots: Path | None) -> Iterator[Console]:
    executable = os.environ.get("VIEWSTREAM_CHROMIUM") or shutil.which("chromium")
    assert executable, "put chromium on the PATH, or set VIEWSTREAM_CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable, args=QUIET) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(PATIENCE_MS)
        yield Console(page, url, screenshots)
