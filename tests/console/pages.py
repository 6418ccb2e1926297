"""What a user does in the console. Each check goes on from where the one before it stopped."""

import re
import signal

from browser import Console
from playwright.sync_api import expect
from processes import Json, eventually
from shop import DEAD_LETTERS, ORDERS_A_SECOND, STORES, TOKEN, Shop

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><u>"
AWKWARD_KEY = 'a/b?c#d%2F "e\\", {f}: ['
BIG_INTEGER, BIG_DECIMAL = 9223372036854775807, "1234567890123456789012345678.90"


def check_token(console: Console, _: Shop) -> None:
    policy = console.page.goto(console.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    expect(console.page.get_by_label("Token")).to_be_focused()
    console.submit("Token", "wrong")
    console.shows("That token was refused")
    console.inspect("token")
    console.submit("Token", TOKEN)
    expect(console.page).to_have_title("shop · viewstream")
    console.page.reload()
    console.shows("Records a second")


def check_empty_states(console: Console, _: Shop) -> None:
    for place, text in [
        ("dead-letters", "No dead letters"),
        ("views/unit_prices", "Waiting for new rows"),
        ("views/%3Cu%3E", "There is no view “<u>”"),
        ("views/sales_by_store", "No rows yet"),
    ]:
        console.open(place)
        console.shows(text)
    console.inspect("empty")


def check_topology(console: Console, shop: Shop) -> None:
    def rate(name: str) -> float:
        return float(console.relation(name).locator("b").first.inner_text().replace("–", "0"))

    console.open("topology")
    expect(console.page.locator(".relation")).to_have_count(9)
    expect(console.page.locator(".canvas path")).to_have_count(8)
    expect(console.relation("net_sales")).to_contain_text("reads sales_by_store, refunds_by_store")
    shop.send("customers", {"country": "NO"}, key="ann")
    # The instance that serves the page reads none of these.
    with shop.steady_orders(shop.partition_read_elsewhere()):
        eventually("the cluster's rate", lambda: 0.7 < rate("orders") / ORDERS_A_SECOND < 1.2)
        assert rate("sales_by_store") > 0 and rate("refunds") == 0
        console.inspect("topology")
    eventually("the rate to fall", lambda: rate("orders") == 0)

    console.relation("sales_by_store").press("Enter")
    expect(console.column(1)).to_have_text(STORES)


def check_rows(console: Console, shop: Shop) -> None:
    order = {"order_id": BIG_INTEGER, "amount": BIG_DECIMAL}
    shop.send("orders", *[order | {"store": store} for store in [MARKUP, AWKWARD_KEY, ".."]])
    shop.send("orders", *[{"store": f"s{number:02}", "amount": number} for number in range(60)], partition=0)
    for key in [MARKUP, AWKWARD_KEY, ".."]:
        console.submit("store", key)
        expect(console.page.locator("td")).to_have_text([key, "1", BIG_DECIMAL, str(BIG_INTEGER)])
    console.submit("store", "nowhere")
    console.shows("No row has this key")

    console.page.get_by_role("button", name="Back to the list").click()
    first_page = ["..", MARKUP, AWKWARD_KEY, *STORES, *[f"s{number:02}" for number in range(44)]]
    expect(console.column(1)).to_have_text(first_page)
    console.inspect("rows")
    console.page.get_by_role("button", name="Next").press("Enter")
    expect(console.column(1)).to_have_text([f"s{number}" for number in range(44, 60)])
    console.page.keyboard.press("Shift+Tab")
    console.page.keyboard.press("Enter")
    expect(console.column(1)).to_have_text(first_page)

    console.submit("Where", "store LIKE 's%' AND total > 57")
    expect(console.column(3)).to_have_text(["58.00", "59.00"])
    console.submit("Where", '"<u>" = 1')
    expect(console.page.locator("main .bad")).to_contain_text(re.compile("`where` is not valid.*<u>"))
    console.inspect("bad-filter")

    console.open("views/prices_by_country")
    console.page.get_by_label("country", exact=True).fill("NO")
    console.submit("store", "oslo")
    expect(console.column(2)).to_have_text(["oslo"])


def check_live_rows(console: Console, shop: Shop) -> None:
    console.open("views/customers")
    console.page.get_by_label("Live").press("Space")
    console.shows("Live: 1 row")
    for country, expected in [(MARKUP, [MARKUP, "NO"]), ("PT", ["PT", "NO"]), (None, ["NO"])]:
        shop.send("customers", country and {"country": country}, key=MARKUP)
        expect(console.column(2)).to_have_text(expected)
        console.inspect("live-table")

    # This table has no key, so equal rows are counted.
    console.open("views/countries")
    expect(console.column(1)).to_have_text(["NO"])
    console.page.get_by_label("Live").check()
    for customer, expected in [({"country": "NO"}, ["NO", "NO"]), (None, ["NO"])]:
        shop.send("customers", customer, key="bob")
        expect(console.column(1)).to_have_text(expected)

    console.open("views/unit_prices")
    console.shows("Waiting for new rows")
    shop.send("orders", *[{"store": "oslo"}] * 250, {"store": MARKUP, "tags": [BIG_INTEGER, 1]}, partition=0)
    console.shows("the latest 200 of 251 rows")
    expect(console.column(5).first).to_have_text(f"[{BIG_INTEGER},1]")
    console.inspect("live-stream")


def check_dead_letters(console: Console, shop: Shop) -> None:
    console.open("dead-letters")
    console.shows("No dead letters")
    shop.send("orders", {"store": "oslo", "amount": 1, "quantity": 0}, partition=0)
    shop.send("orders", {"amount": MARKUP}, key=MARKUP, partition=0)
    console.shows("2 new dead letters")
    console.page.get_by_role("button", name="Refresh").click()
    letters = console.page.get_by_role("article")
    expect(letters.get_by_role("heading")).to_contain_text(["<img src=x onerror=alert(1)>", "division by zero"])
    expect(letters.first.locator("pre")).to_have_text([MARKUP, f'{{"amount": "{MARKUP}"}}'])
    expect(letters.last).to_contain_text("view unit_prices")
    console.inspect("dead-letters")
    console.open("topology")
    expect(console.relation("unit_prices")).to_contain_text("1 dead letter")


def check_progress(console: Console, _: Shop) -> None:
    def restore(status: Json) -> None:
        status["tasks"][1] |= {"state": "restoring", "restore": {"remaining": 2500, "total": 10_000}}
        status["topology"] = {"epoch": 4, "is_own": False}

    def backfill(answer: Json) -> None:
        progress = {"remaining": 30, "total": 40, "scanning": ["customers"]}
        for view in answer["views"]:
            view |= {"status": "backfilling", "backfill": progress, "missing_history": ["orders"]}

    console.open("cluster")
    expect(console.column(3, "Tasks")).to_have_text(["running", "running"])
    with console.amending("/v1/status", restore):
        expect(console.column(4, "Tasks")).to_have_text(["–", "2,500 of 10,000 offsets left"])
        console.shows("still runs the previous topology")
        console.inspect("cluster")
    with console.amending("/v1/views", backfill):
        console.open("views")
        console.shows("30 of 40 offsets left")
        console.shows("The first records of orders were gone")
        console.inspect("backfill")


def check_refused_dead_letters(console: Console, _: Shop) -> None:
    console.open("dead-letters")
    console.shows(f"needs Read on the topic {DEAD_LETTERS}")
    console.inspect("refused")


def check_outages(console: Console, shop: Shop) -> None:
    console.open("views/customers")
    expect(console.column(1)).to_have_text(["ann"])
    console.page.get_by_label("Live").check()
    console.shows("Live: 1 row")
    shop.other_instance.send_signal(signal.SIGSTOP)
    console.shows("Rates leave out")
    shop.other_instance.send_signal(signal.SIGCONT)

    # The subscription ends when the task moves, and the console makes another.
    shop.other_instance.terminate()
    assert shop.other_instance.wait() == 0
    for partition, customer in enumerate(["cy", "di"]):
        shop.send("customers", {"country": "GH"}, key=customer, partition=partition)
    expect(console.column(1)).to_have_text(["ann", "cy", "di"])

    shop.instance.kill()
    console.shows("What is shown may be out of date")
    console.inspect("outage")
