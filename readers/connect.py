"""A standalone worker of Kafka Connect."""

import json
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import javaproperties

from bridge.devstack import maven
from bridge.devstack.process import LOOPBACK, Process, free_port
from readers.java import java

VERSION = "3.7.2"
STRINGS = "org.apache.kafka.connect.storage.StringConverter"


def write_properties(path: Path, keys: Mapping[str, str]) -> Path:
    path.write_text(javaproperties.dumps(keys))
    return path


class Worker(Process):
    """`plugins` are folders of jars, and `connectors` are files of properties."""

    def __init__(
        self, folder: Path, brokers: str, plugins: Sequence[Path], connectors: Sequence[Path]
    ) -> None:
        runtime = maven.jars(f"org.apache.kafka:connect-runtime:{VERSION}", "org.slf4j:slf4j-simple:1.7.36")
        self._port = free_port()
        settings = {
            "bootstrap.servers": brokers,
            "listeners": f"http://{LOOPBACK}:{self._port}",
            "key.converter": STRINGS,
            "value.converter": STRINGS,
            "offset.storage.file.filename": str(folder / "offsets"),
            # Plug-ins are on the class path and named by their class, which spares a slow scan of every jar.
            "plugin.discovery": "service_load",
        }
        path = os.pathsep.join(str(jars.resolve() / "*") for jars in (runtime, *plugins))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        own = write_properties(folder / "worker.properties", settings)
        super().__init__(java(folder, "-cp", path, main, own, *connectors), folder / "connect.log")

    def failures(self, connector: str) -> list[str]:
        """The stack trace of each task that has failed."""
        with closing(HTTPConnection(LOOPBACK, self._port, timeout=30)) as connection:
            try:
                connection.request("GET", f"/connectors/{connector}/status")
                tasks = json.load(connection.getresponse()).get("tasks", [])
            except (OSError, ValueError):
                # It is still starting.
                return []
        return [task["trace"] for task in tasks if task["state"] == "FAILED"]

    def stop(self) -> None:
        """In good order, so that a source delivers what it has read."""
        self.send_signal(signal.SIGTERM)
        self.wait(120)
