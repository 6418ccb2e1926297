"""The release `full`, whose certificate and access file are in Secrets, as its clients see it."""

import json
import os
import socket
import ssl
from pathlib import Path

from chart import TOKEN
from cluster import NAMESPACE, Cluster
from pod import Pod
from processes import eventually, run

SERVICE = f"full-viewstream.{NAMESPACE}.svc"
# Those that the manual asks for. Pods here reach each other by address, so it needs that too.
NAMES = f"DNS:{SERVICE},DNS:*.full-viewstream-headless.{NAMESPACE}.svc,IP:127.0.0.1"
READER = "a-token-that-only-reads"
ALLOWED, FORBIDDEN = "sales_by_store", "orders_by_minute"


class Authority:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._make("ca", "-addext", "keyUsage=critical,keyCertSign")

    def issue(self) -> dict[str, str]:
        """A new key and certificate, as the data of a Secret."""
        issuer = ["-CA", self.folder / "ca.crt", "-CAkey", self.folder / "ca.key"]
        self._make("tls", *issuer, "-addext", f"subjectAltName={NAMES}", "-addext", "basicConstraints=CA:FALSE")
        return {name: (self.folder / name).read_text() for name in ["tls.crt", "tls.key", "ca.crt"]}

    def _make(self, name: str, *options: str | Path) -> None:
        files = ["-keyout", self.folder / f"{name}.key", "-out", self.folder / f"{name}.crt"]
        run("openssl", "req", "-x509", "-newkey=rsa:2048", "-nodes", "-subj", f"/CN={name}", *files, *options)


def write_secrets(cluster: Cluster, authority: Authority, reader: str = READER) -> None:
    cluster.write_secret("certificate", authority.issue())
    access = {"tokens": {"reader": {"token": reader, "read": [ALLOWED]}}}
    cluster.write_secret("access", {"access.yaml": json.dumps(access)})


def psql(pod: Pod, password: str, sql: str) -> str:
    """Checks the certificate against the Service's name."""
    server = f"host={SERVICE} hostaddr=127.0.0.1 port={pod.ports['postgres']} user=anyone"
    tls = f"sslmode=verify-full sslrootcert={pod.authority} gssencmode=disable"
    environment = {"PATH": os.environ["PATH"], "PGPASSWORD": password}
    return run("psql", "-XAtw", "-v", "VERBOSITY=verbose", "-c", sql, f"{server} {tls}", env=environment).strip()


def refusal_of(pod: Pod, password: str, sql: str) -> str:
    try:
        rows = psql(pod, password, sql)
    except AssertionError as refusal:
        return str(refusal).partition("\n")[2]
    raise AssertionError(f"{sql} gave {rows}")


def served_certificate(pod: Pod) -> bytes | None:
    """Checks it against the name that the chart advertises to the other pods."""
    assert pod.tls
    name = pod.rendered["VIEWSTREAM_ADVERTISE"].partition(":")[0]
    with (
        socket.create_connection(("127.0.0.1", pod.ports["http"]), timeout=10) as plain,
        pod.tls.wrap_socket(plain, server_hostname=name) as secured,
    ):
        return secured.getpeercert(binary_form=True)


def check_clients(binary: Path, pod: Pod, stores: int) -> None:
    count = f"SELECT count(*) FROM {ALLOWED}"
    for token in [TOKEN, READER]:
        assert psql(pod, token, count) == str(stores)
    assert "password" in refusal_of(pod, "a-wrong-token", count)
    assert "42501" in refusal_of(pod, READER, f"SELECT * FROM {FORBIDDEN}")
    assert pod.request(f"/v1/views/{ALLOWED}/rows", READER)[0] == 200
    assert pod.request(f"/v1/views/{FORBIDDEN}/rows", READER)[0] == 403
    # As under `kubectl exec`.
    assert len(run(binary, "query", ALLOWED, "--output=jsonl", env=pod.environment).splitlines()) == stores


def check_renewal(cluster: Cluster, authority: Authority, pods: list[Pod]) -> None:
    """Changed Secrets take effect with no restart."""
    renewed, rows = "a-renewed-token", f"/v1/views/{ALLOWED}/rows"
    write_secrets(cluster, authority, renewed)
    certificate = ssl.PEM_cert_to_DER_cert(cluster.secret("certificate")["tls.crt"])
    for pod in pods:
        pod.sync_volumes()
        eventually("the new certificate", lambda pod=pod: served_certificate(pod) == certificate)
        eventually("the new token", lambda pod=pod: pod.request(rows, renewed)[0] == 200)
        assert pod.request(rows, READER)[0] == 401
        assert psql(pod, renewed, "SELECT 1") == "1"
