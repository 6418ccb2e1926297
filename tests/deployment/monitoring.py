"""A real Prometheus, set up from the release's ServiceMonitor and PrometheusRule as the operator would."""

import json
import math
import re
from urllib.parse import urlencode

from cluster import CORE, MONITORING, NAMESPACE, Cluster
from pod import Pod
from processes import Json, Processes, eventually, fetch, run


class Prometheus:
    def __init__(self, cluster: Cluster, processes: Processes, name: str, pods: list[Pod]) -> None:
        self.cluster, self.name, self.pods = cluster, name, pods
        monitor = cluster.call(f"{MONITORING}/servicemonitors/{name}")["spec"]
        selector = ",".join(f"{key}={value}" for key, value in monitor["selector"]["matchLabels"].items())
        [service] = cluster.call(f"{CORE}/services?labelSelector={selector}")["items"]
        [endpoint] = monitor["endpoints"]
        [port] = [port["targetPort"] for port in service["spec"]["ports"] if port["name"] == endpoint["port"]]
        authority, reference = processes.folder / "scraped-ca.crt", endpoint["tlsConfig"]["ca"]["secret"]
        authority.write_text(cluster.secret(reference["name"])[reference["key"]])
        job = {
            "job_name": service["metadata"]["name"],
            "metrics_path": endpoint["path"],
            "scheme": endpoint["scheme"],
            "tls_config": {"ca_file": str(authority), "server_name": endpoint["tlsConfig"]["serverName"]},
            "static_configs": [
                {
                    "targets": [f"127.0.0.1:{pod.ports[port]}"],
                    "labels": {"namespace": NAMESPACE, "__meta_kubernetes_pod_name": pod.name},
                }
                for pod in pods
            ],
            "relabel_configs": [
                {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
                for step in endpoint["relabelings"]
            ],
        }
        rules, config = processes.folder / "rules.json", processes.folder / "prometheus.json"
        rules.write_text(json.dumps(cluster.call(f"{MONITORING}/prometheusrules/{name}")["spec"]))
        intervals = {"scrape_interval": endpoint["interval"], "evaluation_interval": endpoint["interval"]}
        config.write_text(json.dumps({"global": intervals, "rule_files": [str(rules)], "scrape_configs": [job]}))
        address = f"127.0.0.1:{processes.port()}"
        flags = [f"--web.listen-address={address}", f"--storage.tsdb.path={processes.folder}/tsdb"]
        processes.start("prometheus", "prometheus", f"--config.file={config}", *flags)
        self.url = f"http://{address}/api/v1"

    def values(self, query: str) -> list[float]:
        found = fetch(f"{self.url}/query?{urlencode({'query': query})}")["data"]["result"]
        return [value for series in found if math.isfinite(value := float(series["value"][1]))]

    def check_scrapes(self) -> None:
        for pod in self.pods:
            run("promtool", "check", "metrics", stdin=pod.request("/metrics")[1])
            up = f'up{{job="{self.name}", instance="{pod.name}"}}'
            eventually(up, lambda up=up: self.values(up) == [1])

    def check_dashboard(self) -> None:
        [text] = self.cluster.call(f"{CORE}/configmaps/{self.name}-dashboard")["data"].values()
        dashboard = json.loads(text)
        variables = {"__rate_interval": "1m", "__range": "1h"}

        def expand(query: str) -> str:
            return re.sub(r"\$(\w+)", lambda found: variables[found[1]], query)

        for variable in dashboard["templating"]["list"]:
            if found := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
                url = f"{self.url}/label/{found[2]}/values?{urlencode({'match[]': expand(found[1])})}"
                variables[variable["name"]] = chosen = variable["current"]["value"]
                assert fetch(url)["data"] == [chosen], variable
        queries = [expand(target["expr"]) for panel in dashboard["panels"] for target in panel.get("targets", [])]
        assert queries
        for query in queries:
            eventually(f"data from {query}", lambda query=query: self.values(query))

    def check_alerts(self) -> None:
        """The alerts' own tests make their series up, so this holds their names and labels to real ones."""

        def rules() -> dict[str, Json]:
            [group] = fetch(f"{self.url}/rules")["data"]["groups"]
            return {rule["name"]: rule for rule in group["rules"]}

        [alert] = eventually("the alert for dead letters", lambda: rules()["ViewstreamDeadLetters"]["alerts"])
        assert alert["state"] == "firing" and alert["labels"]["severity"] == "critical", alert
        assert alert["annotations"]["summary"] == f"orders in {self.name} has rejected records.", alert
        assert "ViewstreamRecovering" not in rules()
        eventually("every rule to be evaluated", lambda: all(rule["health"] == "ok" for rule in rules().values()))
        for name, rule in rules().items():
            assert (rule["state"] == "firing") == (name == "ViewstreamDeadLetters"), rule
            for selector in re.findall(r"\w+\{.*?\}", rule["query"]):
                assert f'namespace="{NAMESPACE}"' in selector, selector
                if other := re.match(r'ALERTS\{.*alertname="(\w+)"', selector):
                    assert other[1] in rules(), selector
                else:
                    eventually(selector, lambda selector=selector: self.values(selector))
        for cause in ["kafka", "commit", "disk", "registry"]:
            stalled = f'viewstream_stalled{{cause="{cause}"}}'
            eventually(f"{stalled} to be 0", lambda stalled=stalled: self.values(stalled) == [0] * len(self.pods))
