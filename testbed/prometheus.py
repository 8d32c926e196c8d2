"""A Prometheus that scrapes local ports every second."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from bridge.devstack.process import LOOPBACK, Process, ServiceError, free_port, is_listening
from bridge.devstack.service import Service
from testbed.programs import find


class Prometheus(Service):
    """`labels` go on each target, and can hold `job`."""

    def __init__(self, targets: Sequence[int], labels: Mapping[str, str], rules: Sequence[Path] = ()) -> None:
        self._port = free_port()
        self._process: Process | None = None
        group = {"targets": [f"{LOOPBACK}:{port}" for port in targets], "labels": dict(labels)}
        self._config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(file) for file in rules],
            "scrape_configs": [{"job_name": "local", "static_configs": [group]}],
        }

    def api(self, path: str, parameters: Mapping[str, str] | None = None) -> Any:
        code, body = self._get(f"/api/v1/{path}?{urlencode(parameters or {})}")
        if code != 200:
            raise ServiceError(f"Prometheus refused {path} {parameters}: {body}")
        return json.loads(body)["data"]

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """Each series' labels and present value."""
        result = self.api("query", {"query": expression})["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def _open(self) -> None:
        (self.folder / "prometheus.yml").write_text(json.dumps(self._config))
        flags = [
            f"--config.file={self.folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={LOOPBACK}:{self._port}",
        ]
        self._process = Process([find("prometheus"), *flags], self.folder / "prometheus.log")
        self._process.wait_until(lambda: is_listening(self._port) and self._get("/-/ready")[0] == 200)

    def _close(self) -> None:
        if self._process:
            self._process.kill()

    def _get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(LOOPBACK, self._port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
