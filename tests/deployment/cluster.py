"""A Kubernetes control plane with no nodes. Its controllers make pods, which stay pending unless a Kubelet runs them."""

import base64
import json
import os
import secrets
import ssl
from pathlib import Path

from processes import Json, Processes, eventually, fetch, request, run

NAMESPACE = "sales"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
MONITORING = f"/apis/monitoring.coreos.com/v1/namespaces/{NAMESPACE}"


class Cluster:
    def __init__(self, processes: Processes, programs: Path = Path()) -> None:
        """Kubernetes comes from the folder `programs`, or else from the PATH."""
        folder = processes.folder
        etcd, peer = (f"http://127.0.0.1:{processes.port()}" for _ in range(2))
        processes.start(
            "etcd",
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        port, key, self.certificate = processes.port(), folder / "key.pem", folder / "certificate.pem"
        subject = ["-subj", "/CN=cluster", "-addext", "subjectAltName=IP:127.0.0.1"]
        run("openssl", "req", "-x509", "-newkey=rsa:2048", "-nodes", *subject, "-keyout", key, "-out", self.certificate)
        self.url, self.token = f"https://127.0.0.1:{port}", secrets.token_hex()
        self.tls = ssl.create_default_context(cafile=self.certificate)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        processes.start(
            "kube-apiserver",
            programs / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        eventually("the API server", lambda: request(f"{self.url}/readyz", None, self.token, self.tls)[0] == 200)
        self.version = self.call("/version")["gitVersion"]

        config = self._write_config(folder / "kubeconfig")
        # Nothing of the user's own Helm or Kubernetes settings may apply.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(config)}
        controllers = ["--controllers=statefulset,serviceaccount", "--leader-elect=false", "--secure-port=0"]
        processes.start("controllers", programs / "kube-controller-manager", f"--kubeconfig={config}", *controllers)
        # A pod that asks for any privilege is then never made.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
        for kind in ["ServiceMonitor", "PrometheusRule"]:
            self._define(kind)
        eventually("the default service account", lambda: self.call(f"{CORE}/serviceaccounts/default"))

    def call(self, path: str, body: Json = None, method: str | None = None) -> Json:
        return fetch(self.url + path, body, self.token, self.tls, method)

    def secret(self, name: str) -> dict[str, str]:
        data = self.call(f"{CORE}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def write_secret(self, name: str, data: dict[str, str]) -> None:
        request(f"{self.url}{CORE}/secrets/{name}", token=self.token, tls=self.tls, method="DELETE")
        self.call(f"{CORE}/secrets", {"metadata": {"name": name}, "stringData": data})

    def helm(self, *arguments: str | Path) -> str:
        return run("helm", "--namespace", NAMESPACE, *arguments, env=self.environment)

    def pods(self, release: str, count: int) -> list[Json]:
        def made() -> list[Json]:
            pods = self.call(f"{CORE}/pods?labelSelector=app.kubernetes.io/instance={release}")["items"]
            assert len(pods) == count, [event["message"] for event in self.call(f"{CORE}/events")["items"][-5:]]
            return pods

        return eventually(f"the pods of {release}", made)

    def _write_config(self, path: Path) -> Path:
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        path.write_text(json.dumps(config))
        return path

    def _define(self, kind: str) -> None:
        """Stands in for one of the Prometheus Operator's definitions, without its schema."""
        plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        eventually(kind, lambda: kind in [found["kind"] for found in self.call(f"/apis/{group}/v1")["resources"]])
