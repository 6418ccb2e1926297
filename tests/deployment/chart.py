"""What Helm and Kubernetes make of the chart."""

import re
from pathlib import Path

from cluster import CORE, NAMESPACE, Cluster
from processes import Json, eventually, request
from ruamel.yaml import YAML

TOPOLOGY = Path("tests/deployment/topology.yaml")
MONITORED = Path("tests/deployment/monitored.yaml")
TOKEN = "a-token"
VALUES = {
    "minimal": ["--values=helm/ci/minimal-values.yaml"],
    "ephemeral": ["--values=helm/ci/ephemeral-values.yaml"],
    "full": ["--values=helm/ci/full-values.yaml", f"--set-file=topology={MONITORED}"],
}
REFUSED = {
    "topology=": "give either topology",
    "existingConfigMap=other": "give either topology",
    "image.repository=": "image.repository is required",
    "kafka.brokers=": "kafka.brokers is required",
    "auth.existingSecret=": "auth.enabled=false",
    "schemaRegistry.caSecret=other": "no url",
    "resources.limits.memory=200Mi": "at least 256Mi",
    "resources.limits.memory=512m": "/resources/limits/memory",
    "service.port=99999": "/service/port",
    "auth.allowedHosts={views.example.com:443}": "/auth/allowedHosts/0",
    "auth.allowedHosts={https://views.example.com}": "/auth/allowedHosts/0",
    "auth.allowedHosts={views.*.com}": "/auth/allowedHosts/0",
    "auth.allowedHosts=views.example.com": "/auth/allowedHosts",
    "clusterDomain=.cluster.local": "/clusterDomain",
    "postgres.port=0": "/postgres/port",
    "postgres.port=8080": "must differ",
    "query.memory=64": "/query/memory",
    "connections.shop.key=url": "/connections/shop",
    "query.timeout=soon": "/query/timeout",
    "tls.key=text": "'key' not allowed",
    "auth.enabled=false,auth.accessSecret=access": "auth.accessSecret needs auth.enabled",
    "auth.accessSecret=access": "auth.accessSecret needs tls.existingSecret",
    "backup.schedule=@daily": "backup.to is required",
    "backup.schedule=@daily,backup.to=daily": "a folder on backup.existingClaim",
    "replicas=3": "'replicas' not allowed",
    "metrics.prometheusRule.enabled=true,metrics.prometheusRule.overrides.Lag.for=1m": "no alert Lag",
}
BUDGETS = {"256Mi": "96MiB", "1.5Gi": "1056MiB", "2G": "1334MiB", "1073741824": "672MiB"}
# The readiness probe's initial delay and path.
READINESS = {
    "replicaCount=2": ["30", "/readyz"],
    "readinessProbe.initialDelaySeconds=0": ["30", "/readyz"],
    "readinessProbe.initialDelaySeconds=5": ["30", "/readyz"],
    "readinessProbe.initialDelaySeconds=90": ["90", "/readyz"],
    "readinessProbe=null": ["30", "/healthz"],
    "replicaCount=1": ["/readyz"],
    "replicaCount=1,readinessProbe.initialDelaySeconds=5": ["5", "/readyz"],
    "replicaCount=1,readinessProbe=null": [],
}


def check_values(cluster: Cluster) -> None:
    def render(setting: str) -> str:
        return cluster.helm("template", "helm", *VALUES["minimal"], f"--set={setting}")

    for values in [[], *VALUES.values()]:
        cluster.helm("lint", "--strict", "helm", *values)
    for setting, reason in REFUSED.items():
        try:
            render(setting)
        except AssertionError as refusal:
            assert reason in str(refusal).partition("\n")[2], refusal
        else:
            raise AssertionError(f"{setting} was accepted")
    for limit, budget in BUDGETS.items():
        assert f"value: {budget}\n" in render(f"resources.limits.memory={limit}"), limit
    for setting, expected in READINESS.items():
        probe = "".join(re.findall(r"readinessProbe:\n((?: {12}.*\n)+)", render(setting)))
        found = re.findall(r"initialDelaySeconds: (.+)", probe) + re.findall(r"path: (.+)", probe)
        assert found == expected, (setting, probe)

    def allowed_hosts(setting: str) -> list[list[str]]:
        values = re.findall(r"name: VIEWSTREAM_ALLOWED_HOSTS\n +value: (.+)", render(setting))
        return [value.strip("'\"").split(",") for value in values]

    def own_names(domain: str) -> list[str]:
        ends = ["", f".{NAMESPACE}", f".{NAMESPACE}.svc", f".{NAMESPACE}.svc.{domain}"]
        return [name + end for name in ["shop", "shop-headless", "*.shop-headless"] for end in ends]

    no_token = "auth.enabled=false,fullnameOverride=shop"
    for setting, expected in {
        "auth.allowedHosts={views.example.com}": [],
        no_token: [own_names("cluster.local")],
        # As under --reuse-values, for a release that has neither.
        f"{no_token},clusterDomain=null,auth.allowedHosts=null": [own_names("cluster.local")],
        f"{no_token},clusterDomain=k8s.test,auth.allowedHosts={{*.a.test,*}}": [
            [*own_names("k8s.test"), "*.a.test", "*"]
        ],
        f"{no_token},extraEnv[0].name=VIEWSTREAM_ALLOWED_HOSTS,extraEnv[0].value=a.test": [["a.test"]],
    }.items():
        assert allowed_hosts(setting) == expected, (setting, allowed_hosts(setting))


def objects(cluster: Cluster, setting: str) -> dict[str, Json]:
    """By kind and name, as in `Service/shop`."""
    settings = f"--set=fullnameOverride=shop,metrics.serviceMonitor.enabled=true,{setting}"
    documents = YAML(typ="safe").load_all(cluster.helm("template", "helm", *VALUES["minimal"], settings))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents if each}


def container_of(rendered: dict[str, Json]) -> Json:
    [container] = rendered["StatefulSet/shop"]["spec"]["template"]["spec"]["containers"]
    return container


def variables_of(rendered: dict[str, Json], start: str) -> dict[str, str]:
    """Those whose names have this start, without it."""
    chosen = [variable for variable in container_of(rendered)["env"] if variable["name"].startswith(start)]
    return {variable["name"].removeprefix(start): variable["value"] for variable in chosen}


def check_sql_values(cluster: Cluster) -> None:
    # With null, as under --reuse-values for a release that has no such values.
    for setting, port in {"postgres.port=6000": 6000, "postgres=null": 5432, "postgres.enabled=false": None}.items():
        rendered = objects(cluster, setting)
        listening = 5432 if port else None
        opened = {each["name"]: each["containerPort"] for each in container_of(rendered)["ports"]}
        assert opened.get("postgres") == listening, setting
        assert variables_of(rendered, "VIEWSTREAM_PG_") == ({"LISTEN": "0.0.0.0:5432"} if port else {}), setting
        for service, expected in {"Service/shop": port, "Service/shop-headless": listening}.items():
            offered = {each["targetPort"]: each["port"] for each in rendered[service]["spec"]["ports"]}
            assert offered.get("postgres") == expected, (setting, service)
    for setting, limits in {
        "query=null": {},
        "query.timeout=1m30s": {"TIMEOUT": "1m30s"},
        "query.memory=1GiB": {"MEMORY": "1GiB"},
    }.items():
        assert variables_of(objects(cluster, setting), "VIEWSTREAM_QUERY_") == limits, setting


def check_tls_values(cluster: Cluster) -> None:
    for setting, files in {
        "tls=null": set(),
        "tls.hasCa=true": set(),
        "tls.existingSecret=certificate": {"CERT", "KEY", "CA"},
        "tls.existingSecret=certificate,tls.hasCa=null,readinessProbe=null": {"CERT", "KEY", "CA"},
        "tls.existingSecret=certificate,tls.hasCa=false,livenessProbe.httpGet.port=8080": {"CERT", "KEY"},
    }.items():
        rendered = objects(cluster, setting)
        assert variables_of(rendered, "VIEWSTREAM_TLS_").keys() == files, setting
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
            scheme = container_of(rendered)[probe]["httpGet"].get("scheme")
            assert scheme == ("HTTPS" if files else None), (setting, probe)
        [endpoint] = rendered["ServiceMonitor/shop"]["spec"]["endpoints"]
        assert endpoint.get("scheme") == ("https" if files else None), setting
        assert ("ca" in endpoint.get("tlsConfig", {})) == ("CA" in files), setting


def check_backup_values(cluster: Cluster) -> None:
    assert "CronJob/shop-backup" not in objects(cluster, "backup=null")
    for setting, folder in {
        "backup.to=s3://bucket/shop/,backup.existingSecret=s3": "s3://bucket/shop/$(JOB_NAME)",
        "backup.to=daily,backup.existingClaim=backups": "/backups/daily/$(JOB_NAME)",
    }.items():
        rendered = objects(cluster, f"backup.schedule=@daily,{setting}")
        job = rendered["CronJob/shop-backup"]["spec"]["jobTemplate"]["spec"]
        assert job["activeDeadlineSeconds"] == 6 * 3600
        pod = job["template"]
        [container] = pod["spec"]["containers"]
        assert container["args"][-2:] == ["--to", folder], setting
        assert [variable["name"] for variable in container["env"]] == ["JOB_NAME", "POD_NAME", "VIEWSTREAM_BROKERS"]
        assert not rendered["Service/shop"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


def install(cluster: Cluster) -> None:
    secrets = {
        "token": {"token": TOKEN},
        "kafka": {"kafka.properties": "security.protocol=plaintext\n"},
        "registry": {"username": "reader", "password": "a:password"},
        "registry-ca": {"ca.crt": cluster.certificate.read_text()},
    }
    for name, data in secrets.items():
        cluster.write_secret(name, data)
    write_topology(cluster, TOPOLOGY.read_text())
    for release, values in VALUES.items():
        cluster.helm("install", release, "helm", *values)

    # Both pods are made though the first is not ready, and each has its claim.
    for pod in cluster.pods("minimal", 2):
        cluster.call(f"{CORE}/persistentvolumeclaims/state-{pod['metadata']['name']}")
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        budget = cluster.call(f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets/minimal-viewstream")
        service = cluster.call(f"{CORE}/services/minimal-viewstream")
        for selector in [budget["spec"]["selector"]["matchLabels"], service["spec"]["selector"]]:
            assert selector.items() <= pod["metadata"]["labels"].items()
    assert cluster.call(f"{CORE}/configmaps/full-viewstream-topology")["data"]["topology.yaml"] == MONITORED.read_text()

    longest = "n" * 53
    cluster.helm("install", longest, "helm", *VALUES["minimal"], "--set=metrics.dashboard.enabled=true")
    cluster.pods(longest, 2)


def write_topology(cluster: Cluster, text: str) -> None:
    request(f"{cluster.url}{CORE}/configmaps/topology", token=cluster.token, tls=cluster.tls, method="DELETE")
    cluster.call(f"{CORE}/configmaps", {"metadata": {"name": "topology"}, "data": {"topology.yaml": text}})


def check_rollouts(cluster: Cluster) -> None:
    """No pod here ever becomes ready, just as with a topology that is refused."""

    def checksums(release: str, count: int) -> list[str]:
        return [checksum(pod) for pod in cluster.pods(release, count)]

    def checksum(pod: Json) -> str:
        return pod["metadata"]["annotations"]["checksum/topology"]

    first, last = checksums("minimal", 2)
    cluster.helm("upgrade", "minimal", "helm", *VALUES["minimal"], f"--set-file=topology={TOPOLOGY}")
    eventually("the last pod to be replaced", lambda: checksums("minimal", 2)[1] != last)
    assert checksums("minimal", 2)[0] == first, "the rollout went past a pod that is not ready"
    cluster.helm("rollback", "minimal")
    eventually("the rollback", lambda: checksums("minimal", 2) == [first, last])

    before = checksums("ephemeral", 1)
    write_topology(cluster, TOPOLOGY.read_text() + "# Changed.\n")
    cluster.helm("upgrade", "ephemeral", "helm", *VALUES["ephemeral"])
    eventually("an existing ConfigMap's change to roll out", lambda: checksums("ephemeral", 1) != before)
