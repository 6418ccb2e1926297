"""What holds for every page."""

from pathlib import Path

from browser import Console
from playwright.sync_api import expect
from processes import request
from shop import LONG_NAME, Shop

FILES = Path("src/server/http/console")


def check_files(console: Console, shop: Shop) -> None:
    for file in FILES.rglob("*.*"):
        if file.name not in ["index.html", "types.js"] and "recipe" not in file.parts:
            assert request(f"{shop.url}/console/{file.relative_to(FILES)}") == (200, file.read_text()), file
    assert request(f"{shop.url}/console/vendor/recipe/package.json")[0] == 404

    def loaded() -> set[str]:
        return {url.rsplit("/", 1)[1] for url in console.requests if "/vendor/" in url}

    console.open("cluster")
    console.requests.clear()
    policy = console.page.reload().headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    console.shows("serves this page")
    assert loaded() == set()
    console.link("Topology").click()
    expect(console.page.locator("canvas")).to_have_count(4)
    assert loaded() == {"uplot.js", "uplot.css"}
    console.link("Licences").click()
    console.shows("== @codemirror/view")
    console.shows("== uplot")


def check_empty_states(console: Console, _: Shop) -> None:
    for place, text in [
        ("dead-letters", "No dead letters"),
        ("views/unit_prices/changes", "Waiting for new rows"),
        ("views/%3Cu%3E", "There is no view or source “<u>”"),
        ("views/%", "There is no view or source “%”"),
        ("views/refunds/events", "No events yet"),
        ("views/SALES_by_store/rows", "They show once their records are committed"),
        ("views/sales_by_store/rows?cursor=zz&page=x", "cursor"),
        ("constructor", "2 instances, 2 of 2 tasks running"),
    ]:
        console.open(place)
        console.shows(text)


def check_keyboard(console: Console, _: Shop) -> None:
    def tab_to(text: str) -> None:
        focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent"
        for _ in range(40):
            console.page.keyboard.press("Tab")
            if console.page.evaluate(focused) == text:
                return
        raise AssertionError(f"Tab does not reach {text}")

    tab_to("Find")
    console.page.keyboard.type("sales_by")
    tab_to("sales_by_store")
    # A refresh must leave the focus where it is.
    for _ in range(2):
        console.page.wait_for_event("response", lambda answer: "/v1/graph" in answer.url)
    console.page.keyboard.press("Enter")
    console.shows("published to sales-by-store")
    tab_to("Rows")
    console.page.keyboard.press("Enter")
    tab_to("store")
    console.page.keyboard.type("oslo\n")
    expect(console.column(1)).to_have_text(["oslo"])

    console.link("Query").press("Enter")
    expect(console.field("Query")).to_be_focused()
    console.page.keyboard.press("Tab")
    expect(console.button("Run")).to_be_focused()


def check_narrow_window(console: Console, _: Shop) -> None:
    console.page.set_viewport_size({"width": 360, "height": 740})
    for name, place, text in [
        ("topology", "topology", "tasks running"),
        ("list", "views", LONG_NAME),
        ("overview", f"views/{LONG_NAME}", "TUMBLE"),
        ("rows", "views/sales_by_store/rows", "Page 1"),
        ("events", "views/refunds/events", "Page 1"),
        ("chart", "sql?query=SELECT+store,+orders+FROM+sales_by_store&chart=1", "Across"),
        ("cluster", "cluster", "serves this page"),
        ("dead-letters", "dead-letters", "Page 1"),
    ]:
        console.open(place)
        console.shows(text)
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360, f"{place} is too wide"
        console.inspect(f"narrow-{name}")
