"""Does a kubelet's part: runs a pod's container as a local process.

Its arguments, variables and files all come from the API server. Only paths, hosts and ports are changed.
"""

import math
import re
import ssl
import tempfile
from pathlib import Path

from cluster import CORE, NAMESPACE, Cluster
from processes import Json, Processes, fetch, request


class Pod:
    def __init__(self, cluster: Cluster, processes: Processes, pod: Json, hosts: dict[str, str]) -> None:
        """`hosts` has the loopback address for each HOST:PORT outside the release."""
        self.cluster, self.processes, self.pod = cluster, processes, pod
        self.name, self.spec = pod["metadata"]["name"], pod["spec"]
        [self.container] = self.spec["containers"]
        self.root = processes.folder / self.name
        # By the name of the container's port.
        self.ports = {port["name"]: processes.port() for port in self.container["ports"]}
        self.address = f"127.0.0.1:{self.ports['http']}"

        service = cluster.call(f"{CORE}/services/{self.spec['subdomain']}")["spec"]
        assert service["clusterIP"] == "None" and service["publishNotReadyAddresses"]
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        own_names = ["0.0.0.0", f"{self.spec['hostname']}.{self.spec['subdomain']}.{NAMESPACE}.svc"]
        self.hosts = hosts | {
            f"{name}:{port['containerPort']}": f"127.0.0.1:{self.ports[port['name']]}"
            for name in own_names
            for port in self.container["ports"]
        }

        self.rendered: dict[str, str] = {}
        for variable in self.container["env"]:
            self.rendered[variable["name"]] = self._resolve(variable)
        self.environment = {name: self._localize(value) for name, value in self.rendered.items()}
        for name in ["LISTEN", "PG_LISTEN", "ADVERTISE", "URL", "BROKERS", "SCHEMA_REGISTRY"]:
            address = self.environment.get(f"VIEWSTREAM_{name}", self.address)
            assert re.fullmatch(r"(https://)?127\.0\.0\.1:\d+", address), f"{name} is {address}, an unknown host"
        self.sync_volumes()
        self.authority = self.environment.get("VIEWSTREAM_TLS_CA")
        self.tls = ssl.create_default_context(cafile=self.authority) if self.authority else None
        self.url = f"{'https' if self.tls else 'http'}://{self.address}"

    def sync_volumes(self) -> None:
        for mount in self.container["volumeMounts"]:
            self._mount(mount)

    def request(self, path: str, token: str = "", host: str = "") -> tuple[int, str]:
        return request(self.url + path, token=token, tls=self.tls, host=host)

    def fetch(self, path: str, token: str = "") -> Json:
        return fetch(self.url + path, token=token, tls=self.tls)

    def start(self, binary: Path) -> None:
        arguments = [self._localize(argument) for argument in self.container["args"]]
        self.process = self.processes.start(self.name, binary, *arguments, env=self.environment)

    def stop(self) -> int:
        self.process.terminate()
        grace = self.spec["terminationGracePeriodSeconds"] - self.container["lifecycle"]["preStop"]["sleep"]["seconds"]
        return self.process.wait(grace)

    def passes(self, probe: str) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} has exited with {self.process.returncode}")
        target = self.container[probe]["httpGet"]
        url = f"{target['scheme'].lower()}://127.0.0.1:{self.ports[target['port']]}{target['path']}"
        return request(url, tls=self.tls, timeout=self.container[probe]["timeoutSeconds"])[0] == 200

    def _resolve(self, variable: Json) -> str:
        match variable.get("valueFrom"):
            case None:
                return re.sub(r"\$\((\w+)\)", lambda found: self.rendered[found[1]], variable["value"])
            case {"fieldRef": {"fieldPath": "metadata.name"}}:
                return self.name
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.cluster.secret(name)[key]
            case {"resourceFieldRef": {"resource": "limits.cpu" | "requests.cpu" as resource, "divisor": "1"}}:
                cpu = self.container["resources"][resource.removesuffix(".cpu")]["cpu"]
                return str(math.ceil(int(cpu[:-1]) / 1000)) if cpu.endswith("m") else cpu
        raise AssertionError(f"cannot resolve {variable}")

    def _localize(self, value: str) -> str:
        if value.startswith("/"):
            mounts = [mount["mountPath"] for mount in self.container["volumeMounts"]]
            assert any(Path(value).is_relative_to(mount) for mount in mounts), f"{value} is on no volume"
            return f"{self.root}{value}"
        scheme, slashes, host = value.rpartition("//")
        return scheme + slashes + self.hosts.get(host, host)

    def _mount(self, mount: Json) -> None:
        [volume] = [volume for volume in self.spec["volumes"] if volume["name"] == mount["name"]]
        assert "subPath" not in mount, f"{mount['name']} would never be updated"
        files = {}
        if source := volume.get("configMap"):
            files = self.cluster.call(f"{CORE}/configmaps/{source['name']}")["data"]
        elif source := volume.get("secret"):
            files = self.cluster.secret(source["secretName"])
            files = {item["path"]: files[item["key"]] for item in source.get("items", [])} or files
        folder = Path(self._localize(mount["mountPath"]))
        folder.mkdir(parents=True, exist_ok=True)
        if files:
            project(folder, files)


def project(folder: Path, files: dict[str, str]) -> None:
    """As in a kubelet's volume, each file is a link through `..data`, and an update replaces only that link."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    link = folder / "..data_tmp"
    link.symlink_to(version.name)
    link.replace(folder / "..data")
