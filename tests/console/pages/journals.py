"""A journal's events."""

from browser import Console
from playwright.sync_api import expect
from shop import AWKWARD_KEY, BIG_DECIMAL, MARKUP, Shop


def versions(first: int, last: int) -> list[str]:
    return [str(version) for version in range(first, last + 1)]


def check_events(console: Console, shop: Shop) -> None:
    shop.refund(MARKUP, BIG_DECIMAL)
    shop.refund(AWKWARD_KEY, *range(1, 121))
    shop.refund(MARKUP, -1)
    console.relation("refunds").click()
    console.link("Events").click()
    expect(console.column(2)).to_have_text([MARKUP, *[AWKWARD_KEY] * 49])
    console.inspect("journal")
    console.button("Next").click()
    expect(console.column(1)).to_have_text(versions(50, 99))

    console.link(AWKWARD_KEY).first.click()
    expect(console.column(1)).to_have_text(versions(1, 50))
    for button, first, last in [("Next", 51, 100), ("Last", 71, 120), ("Previous", 21, 70)]:
        console.button(button).click()
        expect(console.column(1)).to_have_text(versions(first, last))
    console.shared().shows("Versions 21 to 70 of 120")

    console.submit("store", MARKUP)
    expect(console.column(3)).to_have_text([BIG_DECIMAL, "-1.00"])
    console.field("Live").check()
    console.shows("Live: Versions 1 to 2 of 2")
    shop.refund(MARKUP, -2)
    expect(console.column(3)).to_have_text([BIG_DECIMAL, "-1.00", "-2.00"])
    console.inspect("entity")
    console.submit("store", "nobody")
    console.shows("This entity has no events")
    console.submit("store", "..")
    console.shows("A browser cannot ask for the key")
