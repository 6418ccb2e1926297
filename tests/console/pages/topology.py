"""The first page: the graph, and the plots above it."""

import re
from pathlib import Path

from browser import Console
from playwright.sync_api import expect
from processes import eventually, fetch
from shop import LONG_NAME, ORDERS_A_SECOND, TOKEN, Shop


def rate(console: Console, name: str) -> float:
    return float(console.relation(name).locator("b").first.inner_text().replace("–", "0").replace(",", ""))


def check_graph(console: Console, shop: Shop) -> None:
    expect(console.page.locator(".relation")).to_have_count(12)
    expect(console.page.locator(".canvas path")).to_have_count(9)
    expect(console.relation("net_sales")).to_contain_text("reads sales_by_store, refunds_by_store")
    shop.send("customers", {"country": "NO"}, key="ann")
    # The instance that serves the page reads none of these.
    with shop.steady_orders(shop.partition_read_elsewhere()):
        eventually("the cluster's rate", lambda: 0.7 < rate(console, "orders") / ORDERS_A_SECOND < 1.2)
        assert rate(console, "sales_by_store") > 0 and rate(console, "refunds") == 0
        expect(console.trend("CPU").locator("b")).to_have_text(re.compile(r"[1-9].*%"))
        console.inspect("topology")
    eventually("the rate to fall", lambda: rate(console, "orders") == 0)
    expect(console.trend("Lag").locator("b")).to_have_text("0")
    expect(console.trend("Freshness").locator("b")).to_have_text("0 ms")

    console.relation("orders").click()
    expect(console.page.get_by_role("heading", level=1)).to_have_text("orders")


def check_history(console: Console, shop: Shop) -> None:
    plot = console.trend("Rate").get_by_role("img")
    with shop.steady_orders(0):
        expect(plot).to_have_accessible_name(re.compile(r"At most [1-9][\d,]{2,} since"))
    expect(console.trend("Rate").locator("b")).to_have_text("0")
    before = plot.get_attribute("aria-label")
    console.page.reload()
    expect(plot).to_have_accessible_name(before)
    console.open("views/orders")
    console.shows("read from orders")
    expect(plot).to_have_accessible_name(before)
    console.open("views/stock")
    expect(plot).to_have_accessible_name(re.compile("At most 0 since"))


def check_long_names(console: Console, _: Shop) -> None:
    is_cut = "node => node.scrollWidth > node.clientWidth"
    assert console.link(LONG_NAME).evaluate(is_cut)
    expect(console.link(LONG_NAME)).to_have_attribute("title", LONG_NAME)
    console.open("views")
    console.shows("Views and sources")
    assert not console.link(LONG_NAME).evaluate(is_cut)


def check_large_graph(console: Console, shop: Shop) -> None:
    shop.create_topics(person=1, auction=1, bid=1, side_input=1)
    instance, url = shop.start("nexmark", Path("topologies/nexmark.yaml"))
    eventually("Nexmark to run", lambda: fetch(f"{url}/v1/status", token=TOKEN)["state"] == "running")
    console = console.another_tab(url).sign_in()
    boxes = console.page.locator(".relation")
    expect(boxes).to_have_count(27)
    for source in ["person", "auction", "bid"]:
        expect(console.relation(source)).to_be_in_viewport(ratio=1)
    console.inspect("large")

    console.field("Fit to window").check()
    for _ in ["as it is", "reloaded"]:
        expect(boxes).to_have_count(27)
        for box in boxes.all():
            expect(box).to_be_in_viewport(ratio=0.99)
        console.page.reload()
    expect(boxes).to_have_count(27)
    console.inspect("large-fitted")

    console.field("Find").fill("Q3")
    expect(boxes.locator(".name")).to_have_text(["person", "auction", "q3"])
    console.page.reload()
    expect(boxes.locator(".name")).to_have_text(["person", "auction", "q3"])
    console.field("Find").fill("<u>")
    console.shows("No name matches")
    console.check_is_sound()
    instance.kill()
