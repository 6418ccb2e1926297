"""Rows that are kept up to date, and changes as they come."""

import re

from browser import Console
from playwright.sync_api import expect
from shop import BIG_INTEGER, LONG_NAME, MARKUP, Shop


def check_changed_rows(console: Console, shop: Shop) -> None:
    console.open("views/customers/rows")
    console.field("Live").press("Space")
    console.shows("Live: 1 row")
    for country, expected in [(MARKUP, [MARKUP, "NO"]), ("PT", ["PT", "NO"]), (None, ["NO"])]:
        shop.send("customers", country and {"country": country}, key=MARKUP)
        expect(console.column(2)).to_have_text(expected)
        console.inspect("live-table")

    # This table has no key, so it can have equal rows.
    console.open("views/countries/rows?live=1")
    expect(console.column(1)).to_have_text(["NO"])
    for customer, expected in [({"country": "NO"}, ["NO", "NO"]), (None, ["NO"])]:
        shop.send("customers", customer, key="bob")
        expect(console.column(1)).to_have_text(expected)


def check_order_and_deletes(console: Console, shop: Shop) -> None:
    console.open("views/stock/rows?live=1")
    console.shows("Live: 0 rows")
    shop.set_stock(dict.fromkeys(range(-30, 200), 1))
    expect(console.column(1)).to_have_text([str(item) for item in range(-30, 20)])
    shop.set_stock(dict.fromkeys(range(200)))
    expect(console.column(1)).to_have_text([str(item) for item in range(-30, 0)])
    console.shows("Live: 30 rows")


def check_expired_windows(console: Console, shop: Shop) -> None:
    console.open(f"views/{LONG_NAME}/rows?live=1")
    for time in ["2026-03-01T09:00:00Z", "2026-03-01T10:00:00Z"]:
        shop.send("visits", {"at": time})
        expect(console.column(1)).to_have_text([time])


def check_changes(console: Console, shop: Shop) -> None:
    console.open("views/stock/changes?where=item+>+0")
    console.shows("Waiting for changes")
    for units in [{7: 1, -1: 5}, {7: 2}, {7: None}]:
        shop.set_stock(units)
    expect(console.column(2)).to_have_text(["delete", "update", "insert"])
    expect(console.column(4)).to_have_text(["2", "2", "1"])
    console.inspect("changes")

    console.open("views/unit_prices/changes")
    console.shows("Waiting for new rows")
    shop.send("orders", *[{"store": "oslo"}] * 250, {"store": MARKUP, "tags": [BIG_INTEGER, 1]}, partition=0)
    console.shows("The latest 200 of 251 rows")
    expect(console.column(6).first).to_have_text(f"[{BIG_INTEGER},1]")
    console.inspect("live-stream")


def check_pause(console: Console, shop: Shop) -> None:
    console.open("views/unit_prices/changes")
    console.shows("Waiting for new rows")
    shop.send("orders", {"store": "oslo"})
    expect(console.column(3)).to_have_text(["oslo"])
    console.button("Pause").click()
    console.shared().shows("Paused")
    shop.send("orders", {"store": "accra"})
    console.button("Resume").click()
    console.shows("Some may be missing")
    shop.send("orders", {"store": "lisbon"})
    expect(console.column(3)).to_have_text(["lisbon", "oslo"])


def check_many_tabs(console: Console, shop: Shop) -> None:
    def open_tab(place: str, text: str) -> Console:
        tab = console.another_tab().sign_in(link=f"{shop.url}/#/{place}")
        tab.shows(text)
        return tab

    streams = [open_tab("views/unit_prices/changes", "Waiting for new rows") for _ in range(7)]
    for tab in streams[:4]:
        tab.shows("Paused, because 3 newer tabs")
    streams[0].button("Resume").click()
    streams[0].shows("Some may be missing")
    streams[4].shows("Paused, because")
    shop.send("orders", {"store": "oslo"})
    for tab in [streams[0], *streams[5:]]:
        expect(tab.column(3)).to_have_text(["oslo"])
    for tab in streams[1:5]:
        tab.page.close()

    tables = [open_tab("views/stock/rows?live=1", "Live: 30 rows") for _ in range(6)]
    shop.set_stock({-30: 99})
    for tab in tables:
        expect(tab.column(2).first).to_have_text("99")
        expect(tab.page).to_have_title(re.compile("^stock"))
