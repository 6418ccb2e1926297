"""The SQL editor, and a query's results."""

import re

from browser import Console
from playwright.sync_api import expect
from shop import BIG_DECIMAL, BIG_INTEGER, MARKUP, STORES, Shop

# Whether a canvas has a pixel of the light scheme's first colour.
IS_DRAWN = """canvas => {
  const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  return pixels.includes(0xff6c750b);
}"""


def write(console: Console, sql: str) -> None:
    console.field("Query").press("ControlOrMeta+a")
    console.page.keyboard.insert_text(sql)


def run(console: Console, sql: str) -> None:
    write(console, sql)
    console.page.keyboard.press("ControlOrMeta+Enter")


def check_results(console: Console, _: Shop) -> None:
    sql = f"SELECT store AS \"<u>\", total, last_order, NULL AS n FROM sales_by_store WHERE store = '{MARKUP}'"
    row = [MARKUP, BIG_DECIMAL, str(BIG_INTEGER), "NULL"]
    console.link("SQL").click()
    run(console, sql)
    expect(console.page.locator("td")).to_have_text(row)
    expect(console.page.locator("th").first).to_contain_text("<u>")
    console.inspect("sql")
    expect(console.shared().page.locator("td")).to_have_text(row)

    write(console, "SELECT 1 WHERE false")
    console.shows("Edited since it was run")
    console.page.reload()
    expect(console.field("Query")).to_have_text("SELECT 1 WHERE false")
    expect(console.page.locator("td")).to_have_text(row)
    console.button("Run").click()
    console.shows("No rows")
    console.page.go_back()
    expect(console.field("Query")).to_have_text(sql)
    expect(console.page.locator("td")).to_have_text(row)

    run(console, "SELECT * FROM generate_series(1, 1000)")
    console.shows("1,000 rows in")
    run(console, "SELECT a.*, b.store, c.store, d.store FROM " + ", ".join(f"sales_by_store {t}" for t in "abcd"))
    console.shows("Only the first 1,000 rows are shown")
    expect(console.column(1)).to_have_count(1000)


def check_completion(console: Console, _: Shop) -> None:
    def complete(typed: str, offered: str) -> None:
        console.field("Query").press_sequentially(typed)
        option = console.page.get_by_role("option").first
        expect(option).to_contain_text(offered)
        console.inspect("completion")
        option.click()

    console.open("sql")
    complete("SELECT s.store FROM sales_b", "sales_by_store")
    complete(" s WHERE s.la", "last_order")
    complete(" < 1000000 AND tot", "total")
    console.field("Query").press_sequentially(" > 0")
    expect(console.field("Query")).to_have_text(
        "SELECT s.store FROM sales_by_store s WHERE s.last_order < 1000000 AND total > 0"
    )
    console.button("Run").click()
    expect(console.column(1)).to_have_count(len(STORES))


def check_errors(console: Console, _: Shop) -> None:
    mistake, message = console.page.locator(".mistake"), console.page.locator("#page .notice.bad")
    console.open("sql")
    # The server counts each of these faces as one character, and JavaScript as two.
    run(console, "SELECT '😀😀' AS faces,\n  '😀' AS face, totl\nFROM sales_by_store")
    expect(message).to_contain_text(re.compile("^Line 2, column 16: .*totl"))
    expect(mistake).to_have_text("totl")
    console.inspect("sql-error")
    console.page.keyboard.type(" ")
    expect(mistake).to_have_count(0)

    run(console, "SELECT store FROM sales_by_store WHERE ")
    expect(mistake).to_have_text("WHERE")
    run(console, 'SELECT "<u>, at character 1" FROM sales_by_store')
    expect(message).to_contain_text(re.compile("^Line 1, column 8: .*<u>, at character 1"))
    run(console, "SELECT 1 / (orders - orders) FROM sales_by_store")
    expect(message).to_contain_text("division by zero")


def check_charts(console: Console, _: Shop) -> None:
    canvas, legend = console.page.locator(".chart canvas"), console.page.locator(".u-legend")

    def is_drawn() -> None:
        console.page.wait_for_function(IS_DRAWN, arg=canvas.element_handle())

    console.open("sql")
    run(console, f"SELECT store, total AS \"<u>\", last_order FROM sales_by_store WHERE store = '{MARKUP}'")
    console.link("Chart").click()
    is_drawn()
    console.page.locator(".u-over").hover()
    expect(legend.locator(".u-value")).to_have_text([MARKUP, BIG_DECIMAL, str(BIG_INTEGER)])
    console.field("Values").select_option("<u>")
    expect(console.shared().page.locator(".u-label")).to_have_text(["store", "<u>"])

    run(console, "SELECT store, total, total / 2 - 10 AS half FROM sales_by_store WHERE store LIKE 's02%'")
    expect(legend).to_contain_text("half")
    is_drawn()
    console.inspect("bars")
    times = "timestamp '2026-03-01' + n * interval '1 hour' AS at"
    run(console, f"SELECT {times}, n * n AS square FROM generate_series(0, 48) AS t(n) ORDER BY n DESC")
    expect(legend).to_contain_text("square")
    is_drawn()
    console.page.locator(".u-over").hover()
    expect(legend.locator(".u-value")).to_have_text([re.compile("^2026-03-02T00:00:00"), "576"])
    console.inspect("lines")
    run(console, "SELECT store FROM sales_by_store")
    console.shows("Nothing to draw")


def check_cancel(console: Console, _: Shop) -> None:
    tables = ", ".join(f"sales_by_store {alias}" for alias in "abcde")
    console.open("sql")
    run(console, f"SELECT max(a.store || b.store || c.store || d.store || e.store) FROM {tables}")
    console.shows("Running…")
    with console.page.expect_event("requestfailed", lambda sent: "/v1/sql" in sent.url):
        console.button("Cancel").click()
    console.shows("Cancelled.")
