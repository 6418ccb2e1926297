"""A table's rows: by key, by page and by a condition."""

import re

from browser import Console
from playwright.sync_api import expect
from shop import AWKWARD_KEY, BIG_DECIMAL, BIG_INTEGER, MARKUP, STORES, Shop

FIRST_PAGE = ["..", MARKUP, AWKWARD_KEY, *STORES, *[f"s{number:03}" for number in range(44)]]


def stores(first: int, end: int) -> list[str]:
    return [f"s{number:03}" for number in range(first, end)]


def check_keys(console: Console, shop: Shop) -> None:
    order = {"order_id": BIG_INTEGER, "amount": BIG_DECIMAL}
    shop.send("orders", *[order | {"store": store} for store in [MARKUP, AWKWARD_KEY, ".."]])
    shop.send("orders", *[{"store": f"s{number:03}", "amount": number} for number in range(110)], partition=0)
    console.open("views/sales_by_store/rows")
    for key in [MARKUP, AWKWARD_KEY, ".."]:
        console.submit("store", key)
        expect(console.page.locator("td")).to_have_text([key, "1", BIG_DECIMAL, str(BIG_INTEGER)])
    for key in ["nowhere", ""]:
        console.submit("store", key)
        console.shows("No row has this key")
        console.link("Back to the list").click()
        expect(console.column(1)).to_have_text(FIRST_PAGE)
    console.inspect("rows")

    console.open("views/prices_by_country/rows")
    console.field("country").fill("NO")
    console.submit("store", "oslo")
    expect(console.column(2)).to_have_text(["oslo"])


def check_pages(console: Console, _: Shop) -> None:
    console.open("views/sales_by_store/rows")
    console.column(1).nth(49).scroll_into_view_if_needed()
    expect(console.column(1).first).not_to_be_in_viewport()
    console.button("Next").press("Enter")
    expect(console.column(1)).to_have_text(stores(44, 94))
    expect(console.column(1).first).to_be_in_viewport(ratio=1)

    console.page.keyboard.press("Enter")
    expect(console.column(1)).to_have_text(stores(94, 110))
    expect(console.button("Next")).to_be_disabled()
    console.page.keyboard.press("Shift+Tab")
    console.page.keyboard.press("Enter")
    console.shows("Page 2, 50 rows")
    console.button("First").click()
    expect(console.column(1)).to_have_text(FIRST_PAGE)


def check_where(console: Console, _: Shop) -> None:
    condition = "store LIKE 's%' AND total > 107"
    console.open("views/sales_by_store/rows")
    console.submit("Where", condition)
    expect(console.column(3)).to_have_text(["108.00", "109.00"])

    # The field shows the condition in force, or says that it does not.
    console.field("Where").fill("total < 0")
    console.shows("Not applied yet")
    console.shows(f"2 rows where {condition}")
    console.inspect("unapplied")
    console.field("Live").check()
    expect(console.field("Where")).to_have_value(condition)
    console.lacks("Not applied yet")
    console.submit("store", "oslo")
    expect(console.column(1)).to_have_text(["oslo"])
    expect(console.field("Where")).to_have_value("")

    console.submit("Where", '"<u>" = 1')
    expect(console.page.locator("#page .bad")).to_contain_text(re.compile("`where` is not valid.*<u>"))
    expect(console.column(1)).to_have_count(0)
    expect(console.field("store")).to_have_value("")
    console.inspect("bad-filter")
    for key in ["oslo", ".."]:
        console.open(f"views/sales_by_store/rows?key={key}&where=total+<+0")
        console.page.reload()
        console.shows("No row matches")


def check_addresses(console: Console, _: Shop) -> None:
    condition = "store LIKE 's%' AND store <> '?#&=+'"

    def is_second_page(tab: Console, is_live: bool) -> None:
        expect(tab.column(1)).to_have_text(stores(50, 100))
        expect(tab.field("Where")).to_have_value(condition)
        expect(tab.field("Live")).to_be_checked(checked=is_live)
        tab.shows("Page 2")

    console.open("views/sales_by_store/rows")
    console.submit("Where", condition)
    expect(console.column(1)).to_have_text(stores(0, 50))
    console.button("Next").click()
    console.field("Live").check()
    console.page.reload()
    is_second_page(console, is_live=True)
    is_second_page(console.shared(), is_live=True)

    console.submit("store", AWKWARD_KEY)
    other = console.shared()
    expect(other.column(1)).to_have_text([AWKWARD_KEY])
    expect(other.field("store")).to_have_value(AWKWARD_KEY)

    console.page.go_back()
    is_second_page(console, is_live=True)
    console.page.go_back()
    is_second_page(console, is_live=False)
    console.button("Previous").click()
    expect(console.column(1)).to_have_text(stores(0, 50))
