"""What the console says when something is wrong."""

import re

from browser import Console
from playwright.sync_api import expect
from processes import Json, eventually, fetch
from shop import HERE, MARKUP, TOKEN, Shop, frozen


def is_in_state(console: Console, state: str) -> None:
    expect(console.page.locator("#state")).to_have_text(state)


def check_progress(console: Console, _: Shop) -> None:
    def restore(status: Json) -> None:
        status["tasks"][1] |= {"state": "restoring", "restore": {"remaining": 2500, "total": 10_000}}
        status["round"] |= {"age_ms": 15_000, "waits_for": [{"task": 1, "reason": "input"}]}
        status |= {"state": "restoring", "topology": {"epoch": 4, "is_own": False}}

    console.open("cluster")
    expect(console.column(3, "Tasks")).to_have_text(["running", "running"])
    with console.amending("/v1/status", restore):
        expect(console.column(4, "Tasks")).to_have_text(["–", "2,500 of 10,000 offsets left"])
        console.shows("Restoring tasks: #1")
        console.shows("has yet to finish taking its input")
        console.shows("still runs the previous topology")
        console.inspect("cluster")


def check_retrying_sink(console: Console, shop: Shop) -> None:
    nothing_listens = f"--connection=depot=postgres://viewstream@127.0.0.1:{shop.processes.port()}/depot"
    instance, url = shop.start("warehouse", HERE / "sink.yaml", nothing_listens)
    eventually("the sink to fail", lambda: fetch(f"{url}/v1/status", token=TOKEN)["sinks"][0]["state"] == "retrying")
    console = console.another_tab(url).sign_in()
    expect(console.region("Trouble")).to_contain_text(re.compile("The sink of shelves is retrying: .*refused"))
    expect(console.relation("shelves")).to_contain_text("sink retrying")
    is_in_state(console, "degraded")
    console.open("views/shelves")
    expect(console.region("Sink")).to_contain_text("retrying")
    console.open("cluster")
    expect(console.column(2, "Sinks")).to_have_text(["depot"])
    console.inspect("retrying-sink")
    instance.kill()


def check_refused_sink(console: Console, _: Shop) -> None:
    sink = {"view": "net_sales", "connection": "warehouse", "table": "net", "lag_ms": 4200}
    sink |= {"state": "refused", "reason": MARKUP}
    with (
        console.amending("/v1/status", lambda status: status.update(sinks=[sink])),
        console.amending("/v1/views/net_sales", lambda view: view.update(sink=sink)),
    ):
        console.shows(f"The sink of net_sales is refused: {MARKUP}")
        is_in_state(console, "degraded")
        console.page.locator("#trouble").get_by_role("link").click()
        expect(console.region("Sink").locator("dd")).to_have_text(["refused", "warehouse", "net", "4.2 s", MARKUP])
        console.inspect("sink")
        sink |= {"state": "following", "reason": None}
        is_in_state(console, "running")


def check_unreachable_instance(console: Console, shop: Shop) -> None:
    with frozen(shop.other_instance):
        console.shows(f"cannot be reached at {shop.other_url}")
        expect(console.page.locator("#state .good")).to_have_count(0)
        console.inspect("unreachable")
    eventually("each instance to have a task again", shop.is_shared)
    is_in_state(console, "running")


def check_stopped_instance(console: Console, shop: Shop) -> None:
    # These are counted by the instance that stops, so the sum of the counters falls.
    shop.send("orders", *[b"bad"] * 5, partition=shop.partition_read_elsewhere())
    console.open("dead-letters")
    console.page.reload()
    console.shows("Page 1")
    changes, rows = (console.another_tab().sign_in() for _ in range(2))
    changes.open("views/customers/changes")
    changes.shows("Waiting for changes")
    rows.open("views/customers/rows?live=1")
    rows.shows("Live: 1 row")

    shop.other_instance.terminate()
    assert shop.other_instance.wait() == 0
    changes.shows("Some may be missing")
    for partition, customer in enumerate(["cy", "di"]):
        shop.send("customers", {"country": "GH"}, key=customer, partition=partition)
    expect(changes.column(3)).to_have_text(["di", "cy"])
    expect(rows.column(1)).to_have_text(["ann", "cy", "di"])
    shop.send("orders", b"bad")
    expect(console.page.get_by_text("new dead letter")).to_have_text("1 new dead letter")


def check_dead_connection(console: Console, shop: Shop) -> None:
    changes, rows = (console.another_tab().sign_in() for _ in range(2))
    changes.open("views/unit_prices/changes")
    changes.shows("Waiting for new rows")
    rows.open("views/customers/rows?live=1")
    rows.shows("Live: 3 rows")
    with frozen(shop.instance):
        changes.shows("Not following, and trying again")
        rows.shows("These rows may be out of date")
        console.shows("This instance does not answer. What is shown is from")
        is_in_state(console, "no answer")
        expect(console.trend("Rate").locator("b")).to_have_text("unknown")
        console.inspect("no-answer")
    changes.shows("Some may be missing")
    rows.shows("Live: 3 rows")
    is_in_state(console, "running")


def check_kafka_down(console: Console, shop: Shop) -> None:
    expect(console.trend("Lag").locator("b")).to_have_text(re.compile(r"^\d+$"))
    shop.kafka.kill()
    expect(console.page.locator("#trouble")).to_contain_text(re.compile("Stalled: .*Kafka"))
    expect(console.page).to_have_title("(stalled) Topology · shop")
    expect(console.trend("Lag").locator("b")).to_have_text("unknown")
    console.inspect("stalled")
    for place, text in [("views/sales_by_store", "GROUP BY"), ("cluster", "serves this page")]:
        console.open(place)
        console.shows(text)
        expect(console.page.locator(".good")).to_have_count(0)
    expect(console.column(5, "Tasks")).to_have_text(["unknown", "unknown"])
