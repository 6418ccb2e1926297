"""The console in headless Chromium, watched for errors, injected markup and requests to elsewhere."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, BrowserContext, Locator, Route, expect, sync_playwright
from processes import Json
from shop import TOKEN

PATIENCE_MS = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Console:
    """One tab."""

    def __init__(self, context: BrowserContext, url: str, screenshots: Path | None) -> None:
        self.page, self.url, self.screenshots = context.new_page(), url, screenshots
        self.faults: list[str] = []
        self.requests: list[str] = []
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
        self.page.on("request", lambda sent: self.requests.append(sent.url))
        # Chromium reports here what the policy has blocked. It also reports each 4xx, which is no fault.
        self.page.on("console", lambda said: said.text.startswith("Failed to load") or self.faults.append(said.text))

    def sign_in(self, token: str = TOKEN, link: str = "") -> "Console":
        self.page.goto(link or self.url)
        self.submit("Token", token)
        expect(self.page.locator("#application")).not_to_be_empty()
        return self

    def another_tab(self, url: str = "") -> "Console":
        tab = Console(self.page.context, url or self.url, self.screenshots)
        tab.faults = self.faults
        return tab

    def shared(self) -> "Console":
        """What somebody else gets from this tab's address."""
        return self.another_tab().sign_in(link=self.page.url)

    def open(self, place: str) -> None:
        self.page.goto(f"{self.url}/#/{place}")

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def submit(self, label: str, text: str) -> None:
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True)

    def region(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name, exact=True)

    def shows(self, text: str) -> None:
        expect(self.page.locator("body")).to_contain_text(text, use_inner_text=True)

    def lacks(self, text: str) -> None:
        expect(self.page.locator("body")).not_to_contain_text(text, use_inner_text=True)

    def column(self, number: int, table: str = "Rows") -> Locator:
        return self.region(table).locator(f"td:nth-child({number})")

    def relation(self, name: str) -> Locator:
        return self.page.locator(".relation", has=self.link(name))

    def trend(self, name: str) -> Locator:
        return self.page.get_by_role("figure", name=name, exact=True)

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

    def check_is_sound(self) -> None:
        assert self.page.locator("main :is(img, script, iframe, u)").count() == 0, "data has become markup"
        assert not self.faults, self.faults
        elsewhere = [url for url in self.requests if not url.startswith(f"{self.url}/")]
        assert not elsewhere, elsewhere

    def inspect(self, name: str) -> None:
        self.check_is_sound()
        for scheme in ["dark", "light"] if self.screenshots else []:
            self.page.emulate_media(color_scheme=scheme)
            self.page.screenshot(path=self.screenshots / f"{name}-{scheme}.png")


@contextmanager
def open_browser() -> Iterator[Browser]:
    executable = os.environ.get("VIEWSTREAM_CHROMIUM") or shutil.which("chromium")
    assert executable, "put chromium on the PATH, or set VIEWSTREAM_CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable, args=QUIET) as browser:
        yield browser


@contextmanager
def open_console(browser: Browser, url: str, screenshots: Path | None) -> Iterator[Console]:
    """Signed in, in a profile of its own."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        console = Console(context, url, screenshots).sign_in()
        yield console
        console.check_is_sound()
