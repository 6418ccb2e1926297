"""Run by scripts/deployment: python3 check.py VIEWSTREAM BROKERS FOLDER_OF_THE_OLDEST_KUBERNETES"""

import json
import re
import signal
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

import chart
import pacing
import security
from cluster import NAMESPACE, Cluster
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from kubelet import Kubelet
from monitoring import Prometheus
from pod import Pod
from processes import Processes, eventually, run

PARTITIONS = 4
STORES = 20
ROWS = "/v1/views/sales_by_store/rows"


@contextmanager
def step(name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    print(f"ok: {name} ({time.monotonic() - began:.0f} s)", flush=True)


def check_packaging() -> None:
    """As much as can be told without a container engine."""
    package = tomllib.loads(Path("Cargo.toml").read_text())["package"]
    versions = re.findall(r"^(?:version|appVersion): (.+)", Path("helm/Chart.yaml").read_text(), re.MULTILINE)
    assert versions == [package["version"]] * 2, "helm/Chart.yaml and Cargo.toml differ in version"
    assert f"FROM rust:{package['rust-version']}-" in Path("Dockerfile").read_text()
    run("docker-compose", "--file=compose.yaml", "config", "--quiet")
    run("actionlint", *Path(".github/workflows").iterdir())


def check_before_kafka(binary: Path, pod: Pod) -> None:
    """A pod that waits must be left alive, and be sent no requests."""
    pod.start(binary)
    eventually("the startup probe", lambda: pod.passes("startupProbe"))
    assert pod.passes("livenessProbe") and not pod.passes("readinessProbe")
    assert pod.stop() == 0


def start(binary: Path, pod: Pod) -> None:
    pod.start(binary)
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        eventually(f"the {probe} of {pod.name}", lambda probe=probe: pod.passes(probe))


def check_host_names(pod: Pod) -> None:
    """With no token, a pod answers to the names that the cluster and the values give it, and to no other."""
    service, headless = pod.name.removesuffix("-0"), pod.spec["subdomain"]
    for name in [service, headless, f"{pod.name}.{headless}"]:
        for end in ["", f".{NAMESPACE}", f".{NAMESPACE}.svc", f".{NAMESPACE}.svc.cluster.local"]:
            assert pod.request(ROWS, host=f"{name}{end}:8080")[0] == 200, name + end
    for name in ["views.example.com", "shop.views.example.org"]:
        assert pod.request(ROWS, host=name)[0] == 200, name
    for name in ["other.example.com", f"{service}.{NAMESPACE}.example.com"]:
        for path in ["/healthz", "/readyz", "/metrics"]:
            assert pod.request(path, host=name)[0] == 200, (name, path)
        assert pod.request(ROWS, host=name)[0] == 403, f"{name} was not refused"


def await_sharing(pods: list[Pod]) -> None:
    """Each must know the other by its advertised address, and read its rows with the token."""

    def is_shared(pod: Pod) -> bool:
        status = pod.fetch("/v1/status", chart.TOKEN)
        assert {member["address"] for member in status["members"] if member["active"]} == {pod.url for pod in pods}
        assert sum(task["state"] == "standby" for task in status["tasks"]) == PARTITIONS, status
        return len(pod.fetch(ROWS, chart.TOKEN)["rows"]) == STORES

    for pod in pods:
        eventually(f"{pod.name} to share the tasks", lambda pod=pod: is_shared(pod))


@contextmanager
def traffic(brokers: str, pods: list[Pod]) -> Iterator[None]:
    """Orders, some of them bad, and reads. A rate needs them to go on while Prometheus scrapes."""
    producer, done = Producer({"bootstrap.servers": brokers}), threading.Event()

    def send() -> None:
        while not done.wait(0.25):
            for store in range(STORES):
                producer.produce("orders", json.dumps({"store": str(store), "amount": 1}), partition=store % PARTITIONS)
            producer.produce("orders", "{}")
            for pod in pods:
                with suppress(HTTPException, OSError):
                    pod.request(f"{ROWS}/0", chart.TOKEN)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        producer.flush(10)


def check_pods(cluster: Cluster, processes: Processes, binary: Path, hosts: dict[str, str]) -> None:
    with step("probes while Kafka is away"):
        closed = f"127.0.0.1:{processes.port()}"
        check_before_kafka(binary, Pod(cluster, processes, cluster.pods("minimal", 2)[0], {"kafka:9092": closed}))
    with step("one pod with no token"):
        alone = Pod(cluster, processes, cluster.pods("ephemeral", 1)[0], hosts)
        start(binary, alone)
        eventually("an empty view", lambda: alone.fetch(ROWS)["rows"] == [])
        check_host_names(alone)
        assert alone.stop() == 0

    authority = security.Authority(processes.folder)
    security.write_secrets(cluster, authority)
    # No server has this socket, so the sink reports that it fails.
    database = f"postgres:///shop?host={processes.folder}"
    cluster.write_secret("database", {"url": database, "uri": f"{database}&user=spare"})
    pods = [Pod(cluster, processes, pod, hosts) for pod in cluster.pods("full", 2)]
    assert pods[0].environment["VIEWSTREAM_CONNECTION"] == f"shop={database}\nspare={database}&user=spare"
    assert "socket.receive.buffer.bytes=2000000" in pods[0].environment["VIEWSTREAM_X"].splitlines()
    with traffic(hosts["kafka:9092"], pods):
        with step("two pods that share the work, over TLS"):
            for pod in pods:
                start(binary, pod)
            await_sharing(pods)
            assert pods[0].request(ROWS)[0] == 401
            assert pods[0].request(ROWS, chart.TOKEN, host="other.example.com")[0] == 200
        with step("psql over TLS, and the access file"):
            security.check_clients(binary, pods[0], STORES)
        with step("a renewed certificate and token"):
            security.check_renewal(cluster, authority, pods)
        with step("a rolling restart"):
            for pod in reversed(pods):
                assert pod.stop() == 0
                start(binary, pod)
                await_sharing(pods)
        with step("promtool check metrics, and scrapes"):
            prometheus = Prometheus(cluster, processes, "full-viewstream", pods)
            prometheus.check_scrapes()
        with step("data for every query of the dashboard"):
            prometheus.check_dashboard()
        with step("the release's alerts, on real series"):
            prometheus.check_alerts()


def check(processes: Processes, binary: Path, brokers: str, oldest: Path) -> None:
    with step("the alerts' tests"):
        run("promtool", "check", "rules", "--lint-fatal", "helm/files/alerts.yaml")
        run("promtool", "test", "rules", "tests/deployment/alerts.yaml")
    with step("versions, the compose file and the workflow"):
        check_packaging()
    with step("control planes of a recent Kubernetes, and of the oldest that the chart allows"):
        old_processes = processes.within("oldest")
        cluster, old_cluster = Cluster(processes), Cluster(old_processes, oldest)
        [allowed] = re.findall(r'^kubeVersion: ">=(\d+\.\d+\.)', Path("helm/Chart.yaml").read_text(), re.MULTILINE)
        assert old_cluster.version.startswith(f"v{allowed}"), old_cluster.version
    with step("helm lint, and values that are refused"):
        chart.check_values(cluster)
        chart.check_sql_values(cluster)
        chart.check_tls_values(cluster)
        chart.check_backup_values(cluster)
    with step("installs, under the restricted pod security standard"):
        chart.install(cluster)
    with step("upgrades and a rollback"):
        chart.check_rollouts(cluster)

    # Nothing listens on that port. The topologies are of JSON, so the registry is never asked.
    hosts = {"kafka:9092": brokers, "registry:8081": f"127.0.0.1:{processes.port()}"}
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("orders", PARTITIONS)])["orders"].result()
    with (
        Kubelet(cluster, processes, pacing.RELEASE, binary, hosts) as kubelet,
        Kubelet(old_cluster, old_processes, pacing.RELEASE, binary, hosts) as old_kubelet,
    ):
        # These pods take half a minute to be ready, which the other checks fill.
        pacing.deploy(cluster, "first")
        pacing.deploy(old_cluster, "first")
        check_pods(cluster, processes, binary, hosts)
        with step("one pod at a time, with one pause after each"):
            pacing.upgrade(old_kubelet)
            pacing.upgrade(kubelet)
            pacing.check(old_kubelet)
            pacing.check(kubelet)


def main() -> None:
    binary, brokers, oldest = sys.argv[1:]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        processes = Processes(stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="viewstream-"))))
        try:
            check(processes, Path(binary), brokers, Path(oldest))
        except Exception:
            processes.show_logs()
            raise


if __name__ == "__main__":
    main()
