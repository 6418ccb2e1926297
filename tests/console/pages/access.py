"""Signing in and out, and what a limited token sees."""

from browser import Console
from playwright.sync_api import expect
from shop import LIMITED_TOKEN, TOKEN, Shop


def check_token(console: Console, _: Shop) -> None:
    console.open("cluster")
    console.button("Forget token").click()
    expect(console.field("Token")).to_be_focused()
    console.submit("Token", "wrong")
    console.shows("That token was refused")
    console.inspect("token")
    console.submit("Token", TOKEN)
    expect(console.page).to_have_title("Cluster · shop")
    console.page.reload()
    console.shows("serves this page")


def check_limited_token(console: Console, _: Shop) -> None:
    def stored() -> str:
        return console.page.evaluate("JSON.stringify(sessionStorage)")

    assert "unit_prices" in stored()
    console.button("Forget token").click()
    console.submit("Token", LIMITED_TOKEN)
    expect(console.page.locator(".relation .name")).to_have_text(["sales_by_store", "net_sales"])
    assert "unit_prices" not in stored() and TOKEN not in stored()

    console.open("views/net_sales")
    expect(console.region("Inputs").get_by_role("link")).to_have_text(["sales_by_store"])
    console.shows("Rows, estimated")
    expect(console.region("Plan").or_(console.region("SQL"))).to_have_count(0)
    console.inspect("limited")
    # It may append to this one, but not read it.
    console.open("views/refunds/events")
    console.shows("There is no view or source “refunds”")

    console.open("sql")
    console.field("Query").press_sequentially("SELECT * FROM s")
    expect(console.page.get_by_role("option").filter(has_text="table")).to_have_text(["sales_by_storetable"])
    for place in ["sql?query=SELECT+*+FROM+customers", "dead-letters"]:
        console.open(place)
        expect(console.page.locator("#page .notice.bad")).to_contain_text("token")
