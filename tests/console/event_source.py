"""A browser's own EventSource gets each row of a stream once, through a kill of the instance."""

import json
import subprocess

from browser import PATIENCE_MS
from playwright.sync_api import Browser
from processes import eventually, fetch
from shop import HERE, Shop

FOLLOW = """() => {
  window.seen = [];
  const source = new EventSource("/v1/views/numbers/changes");
  source.addEventListener("insert", (event) => window.seen.push(JSON.parse(event.data).n));
  return new Promise((resolve) => source.addEventListener("ready", () => resolve()));
}"""


def check_event_source_resumes(browser: Browser, shop: Shop) -> None:
    address = f"127.0.0.1:{shop.processes.port()}"
    flags = [f"--brokers={shop.brokers}", f"--listen={address}", f"--state-dir={shop.processes.folder / 'counter'}"]

    def start(name: str) -> subprocess.Popen[bytes]:
        return shop.processes.start(name, shop.binary, "run", HERE / "counter.yaml", *flags)

    def send(*numbers: int) -> None:
        for number in numbers:
            shop.producer.produce("counted", json.dumps({"n": number}))
        assert shop.producer.flush(60) == 0

    shop.create_topics(counted=1)
    instance = start("counter")
    eventually("the instance", lambda: fetch(f"http://{address}/v1/status?fresh=true"))
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"http://{address}/healthz")
        page.evaluate(FOLLOW)
        send(1, 2)
        page.wait_for_function("window.seen.length >= 2")
        instance.kill()
        instance.wait()
        send(3, 4)
        instance = start("counter-again")
        page.wait_for_function("window.seen.length >= 4")
        send(5)
        page.wait_for_function("window.seen.includes(5)")
        assert page.evaluate("window.seen") == [1, 2, 3, 4, 5]
    instance.terminate()
    instance.wait()
