"""A standalone worker of Kafka Connect."""

import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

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
    """`plugins` are folders of jars, and `connectors` are files of properties. `options` are the JVM's."""

    def __init__(
        self,
        folder: Path,
        brokers: str,
        plugins: Sequence[Path],
        connectors: Sequence[Path],
        options: Sequence[str] = (),
    ) -> None:
        runtime = maven.jars(f"org.apache.kafka:connect-runtime:{VERSION}", "org.slf4j:slf4j-simple:1.7.36")
        settings = {
            "bootstrap.servers": brokers,
            "listeners": f"http://{LOOPBACK}:{free_port()}",
            "key.converter": STRINGS,
            "value.converter": STRINGS,
            "offset.storage.file.filename": str(folder / "offsets"),
            # Plug-ins are on the class path and named by their class, which spares a slow scan of every jar.
            "plugin.discovery": "service_load",
        }
        path = os.pathsep.join(str(jars.resolve() / "*") for jars in (runtime, *plugins))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        own = write_properties(folder / "worker.properties", settings)
        super().__init__(java(folder, *options, "-cp", path, main, own, *connectors), folder / "connect.log")

    def __enter__(self) -> Self:
        return self

    def failures(self, connector: str) -> list[str]:
        """An exception for each task that has logged one. A source may log it and stay `RUNNING`."""
        pattern = rf"^\[task-thread-{re.escape(connector)}-(\d+)\] ERROR .*\n(\S*Exception.*)"
        return list(dict(re.findall(pattern, self.log.read_text(errors="replace"), re.MULTILINE)).values())

    def stop(self) -> None:
        """In good order, so that a source delivers what it has read."""
        self.send_signal(signal.SIGTERM)
        self.wait(120)
