"""The page of dead letters."""

from browser import Console
from dead_letters import check_without_read_access
from playwright.sync_api import expect
from shop import DEAD_LETTERS, MARKUP, Shop


def check_news(console: Console, shop: Shop) -> None:
    console.open("dead-letters")
    console.shows("No dead letters")
    shop.send("orders", {"store": "oslo", "amount": 1, "quantity": 0}, partition=0)
    shop.send("orders", {"amount": MARKUP}, key=MARKUP, partition=0)
    console.shows("2 new dead letters")
    console.button("Refresh").click()
    letters = console.page.get_by_role("article")
    expect(letters.get_by_role("heading")).to_contain_text(["<img src=x onerror=alert(1)>", "division by zero"])
    expect(letters.first.locator("pre")).to_have_text([MARKUP, f'{{"amount": "{MARKUP}"}}'])
    console.lacks("new dead letter")
    console.inspect("dead-letters")


def check_older_and_filtered(console: Console, shop: Shop) -> None:
    letters = console.page.get_by_role("article")
    shop.send("visits", *[f"bad {number}".encode() for number in range(120)])
    console.relation("unit_prices").get_by_role("link", name="1 dead letter").click()
    expect(letters.get_by_role("heading")).to_contain_text(["division by zero"])
    expect(letters).to_have_count(1)
    expect(console.field("View")).to_have_value("unit_prices")

    console.field("View").select_option("")
    console.field("Source").select_option("visits")
    for newest, oldest in [(119, 70), (69, 20), (19, 0)]:
        if newest < 119:
            letters.last.scroll_into_view_if_needed()
            console.button("Older").click()
        values = [f"bad {number}" for number in range(newest, oldest - 1, -1)]
        expect(letters.locator("pre")).to_have_text(values)
        expect(letters.first).to_be_in_viewport()
    expect(console.shared().page.locator("pre")).to_have_text(values)
    console.field("Source").select_option("stock")
    console.shows("No dead letter matches")


def check_refusal(console: Console, shop: Shop) -> None:
    check_without_read_access(shop)
    console.open("dead-letters")
    console.shows(f"needs Read on the topic {DEAD_LETTERS}")
    console.inspect("refused")
