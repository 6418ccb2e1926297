"""The list of views and sources, and the overview of each."""

import re

from browser import Console
from playwright.sync_api import Locator, expect
from processes import Json
from shop import Shop


def fact(console: Console, label: str) -> Locator:
    return console.page.locator(".facts div", has_text=re.compile(f"^{label}")).locator("dd")


def check_overview(console: Console, shop: Shop) -> None:
    console.open("views/sales_by_store")
    details = shop.get("/v1/views/sales_by_store")
    expect(console.region("SQL")).to_contain_text("max(order_id) AS last_order FROM orders GROUP BY store")
    assert console.region("Plan").locator("pre").text_content() == details["plan"].rstrip()
    expect(console.region("Inputs").get_by_role("link")).to_have_text(["orders"])
    expect(console.region("Readers").get_by_role("link")).to_have_text(["net_sales"])
    expect(fact(console, "Rows")).to_have_text(re.compile(r"^[1-9][\d,]*$"))
    expect(fact(console, "Size")).to_have_text(re.compile(r"^[1-9][\d.,]* (B|KiB|MiB)$"))
    expect(fact(console, "Skew of size")).to_have_text(re.compile(r"^[12]\.\d\d×$"))
    expect(console.column(1, "Tasks")).to_have_text(["#0", "#1"])
    expect(console.column(2, "Columns")).to_have_text(["text", "bigint", "decimal(38,2)", "bigint"])
    console.inspect("overview")

    console.region("Inputs").get_by_role("link").click()
    expect(console.region("Readers").get_by_role("link")).to_have_text(["sales_by_store", "unit_prices"])
    expect(fact(console, "Rows")).to_have_text("not stored")
    expect(console.column(2, "Source partitions")).to_have_text(["0", "1"])
    console.inspect("stream-source")

    console.open("views/refunds")
    expect(console.column(1, "Columns")).to_have_text(["storekey", "amount"])
    console.lacks("not stored")
    console.open("views/customers")
    expect(console.region("Indexes").locator("td")).to_have_text(["customers_country_idx", "country", "built"])
    console.open("views/countries")
    expect(console.region("SQL")).to_contain_text("<img src=x onerror=alert(3)>")


def check_list(console: Console, _: Shop) -> None:
    names = console.column(1, "Views and sources")
    console.link("Views").click()
    expect(names).to_have_count(12)
    console.inspect("list")
    console.field("Find").fill("by_store")
    expect(names).to_have_text(["refunds_by_store", "sales_by_store"])
    console.link("Rows").click()
    expect(names).to_have_text(["sales_by_store", "refunds_by_store"])
    expect(console.shared().column(1, "Views and sources")).to_have_text(["sales_by_store", "refunds_by_store"])


def check_rebuild(console: Console, _: Shop) -> None:
    def rebuild(answer: Json) -> None:
        progress = {"remaining": 30, "total": 40, "scanning": ["customers"]}
        for view in answer["views"]:
            view |= {"next_revision": 2, "backfill": progress, "missing_history": ["orders"]}

    with console.amending("/v1/views", rebuild):
        expect(console.relation("net_sales")).to_contain_text("building revision 2")
        console.open("views/net_sales")
        console.shows("Building revision 2, while this one serves: 30 of 40 offsets left, and reading customers")
        console.shows("The first records of orders were gone")
        console.inspect("rebuild")
