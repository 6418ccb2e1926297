"""`/v1/dead-letters` gives the true tail of the topic, whatever is in it."""

import base64

from confluent_kafka import Producer
from processes import eventually, request
from shop import DEAD_LETTERS, TOKEN, Shop


def values(shop: Shop, limit: int) -> list[str]:
    answer = shop.get(f"/v1/dead-letters?limit={limit}")
    assert answer["complete"]
    return [letter["value"]["data"] for letter in answer["dead_letters"]]


def check_tail(shop: Shop) -> None:
    shop.send("orders", *[f"bad {number}".encode() for number in range(30)], partition=0)
    assert values(shop, 3) == ["bad 29", "bad 28", "bad 27"]

    # The record's own header must not pass for ours.
    shop.send("orders", ("é" * 5000).encode(), key=b"\xff\x00", partition=0, headers={"view": "forged"})
    [letter] = shop.get("/v1/dead-letters?limit=1")["dead_letters"]
    assert (letter["source"], letter["partition"], letter["view"]) == ("orders", 0, None)
    assert letter["value"] == {"encoding": "utf-8", "data": "é" * 2048, "bytes": 10_000, "truncated": True}
    assert (letter["key"]["encoding"], base64.b64decode(letter["key"]["data"])) == ("base64", b"\xff\x00")

    # A transaction that is open hides the end of the topic; once aborted, it is a long gap.
    before = values(shop, 2)
    crashed = Producer(shop.settings | {"transactional.id": "crashed"})
    crashed.init_transactions()
    crashed.begin_transaction()
    for _ in range(40):
        crashed.produce(DEAD_LETTERS, b"never committed")
    crashed.flush()
    assert shop.get("/v1/dead-letters?limit=2")["complete"] is False
    crashed.abort_transaction()
    assert values(shop, 2) == before

    for query in ["limit=0", "limit=x", "limt=1"]:
        assert request(f"{shop.url}/v1/dead-letters?{query}", token=TOKEN)[0] == 400, query


def check_without_read_access(shop: Shop) -> None:
    def is_refused() -> bool:
        status, text = request(f"{shop.url}/v1/dead-letters", token=TOKEN)
        return status == 503 and f"needs Read on the topic {DEAD_LETTERS}" in text

    shop.allow_only_writes(DEAD_LETTERS)
    eventually("the refusal", is_refused)
    for partition in range(2):
        shop.send("orders", b"bad", {"store": "after the refusal"}, partition=partition)
    assert shop.get("/v1/views/sales_by_store/rows/after%20the%20refusal")["orders"] == 2
