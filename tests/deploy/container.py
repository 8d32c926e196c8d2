"""Does a kubelet's part for the bridge's container, as a plain process with its mounts under a folder."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

from bridge.devstack.process import LOOPBACK, Process
from tests.deploy.chart import ROOT, bridge_container, pod_template

ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])


class Container:
    """`secrets` and `config_maps` are those that the user keeps: each name's keys and their text."""

    def __init__(self, folder, objects, secrets=None, config_maps=None):
        self.spec = bridge_container(objects)
        self.log = folder / "log"
        self._folder = folder
        self._command = [Path(sys.executable).with_name(ENTRYPOINT[0]), *ENTRYPOINT[1:]]
        self._mounts = {mount["name"]: mount["mountPath"] for mount in self.spec["volumeMounts"]}
        self.env = {variable["name"]: self._moved(variable["value"]) for variable in self.spec["env"]}
        self.mount(objects, secrets, config_maps)

    def __enter__(self):
        assert self.env["TMQ_BRIDGE_HTTP__HOST"] == LOOPBACK
        self.process = Process([*self._command, *self.spec["args"]], self.log, self.env)
        return self

    def __exit__(self, *_):
        self.process.kill()
        print(self.log.read_text())

    def mount(self, objects, secrets=None, config_maps=None):
        rendered = {item["metadata"]["name"]: item["data"] for item in objects if item["kind"] == "ConfigMap"}
        stores = {"configMap": rendered | (config_maps or {}), "secret": secrets or {}}
        for volume in pod_template(objects)["spec"]["volumes"]:
            if "projected" in volume:
                files = dict(_files(volume["projected"]["sources"], stores))
                _swap(Path(self._moved(self._mounts[volume["name"]])), files)

    def execute(self, *arguments):
        """As `kubectl exec` would."""
        return subprocess.run([*self._command, *arguments], env=self.env, capture_output=True, text=True)

    def get(self, route):
        """The status code, or None if nothing answers."""
        connection = HTTPConnection(LOOPBACK, self.spec["ports"][0]["containerPort"], timeout=30)
        try:
            connection.request("GET", route)
            return connection.getresponse().status
        except ConnectionError:
            return None
        finally:
            connection.close()

    def probe(self, kind):
        request = self.spec[f"{kind}Probe"]["httpGet"]
        assert request["port"] == self.spec["ports"][0]["name"]
        return self.get(request["path"])

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def _moved(self, text):
        is_mounted = any(Path(text).is_relative_to(path) for path in self._mounts.values())
        return f"{self._folder}{text}" if is_mounted else text


def _files(sources, stores):
    for kind, source in (pair for item in sources for pair in item.items()):
        if source["name"] in stores[kind] or not source["optional"]:
            data = stores[kind][source["name"]]
            paths = {item["path"]: item["key"] for item in source.get("items", [])} or {k: k for k in data}
            yield from ((path, data[key]) for path, key in paths.items())


def _swap(folder, files):
    """A kubelet writes a new hidden folder and moves one link, which each visible name goes through."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
