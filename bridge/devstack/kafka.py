"""Apache Kafka in KRaft mode, each broker also a controller."""

import base64
import logging
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from bridge.devstack import maven
from bridge.devstack.process import LOOPBACK, Process, free_port, is_listening, program, run
from bridge.devstack.service import Service

DEFAULT_VERSION = "4.1.1"

# Refused connections are expected while a broker starts, and librdkafka would print each one.
_quiet = logging.Logger(__name__, logging.CRITICAL + 1)


@dataclass
class _Broker:
    folder: Path
    ports: dict[str, int]
    advertised_ports: dict[str, int] = field(default_factory=dict)
    process: Process | None = None

    @property
    def config(self) -> Path:
        return self.folder / "server.properties"


class Kafka(Service):
    """A cluster whose brokers are numbered from 0. `properties` override the broker settings."""

    # The security protocol of each listener, by its name.
    _listeners: Mapping[str, str] = {"CONTROLLER": "PLAINTEXT", "PLAIN": "PLAINTEXT"}

    def __init__(
        self,
        version: str | None = None,
        brokers: int = 1,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        self.version = version or os.environ.get("KAFKA_VERSION") or DEFAULT_VERSION
        self._size = brokers
        self._overrides = dict(properties or {})
        self._brokers: list[_Broker] = []

    @property
    def bootstrap_servers(self) -> str:
        return self._addresses("PLAIN")

    @property
    def admin_properties(self) -> dict[str, Any]:
        """librdkafka settings of a client that may do anything."""
        return {"bootstrap.servers": self._addresses("PLAIN")}

    @property
    def pids(self) -> list[int]:
        """Of the brokers that run."""
        return [broker.process.pid for broker in self._brokers if broker.process]

    def fetch(self) -> Path:
        """The folder of this version's jars, downloaded on first use."""
        return maven.jars(f"org.apache.kafka:kafka_2.13:{self.version}", "org.slf4j:slf4j-simple:1.7.36")

    def admin(self) -> AdminClient:
        """A new client. Keep a reference to it while waiting for its futures."""
        return AdminClient(self.admin_properties | {"reconnect.backoff.max.ms": 200}, logger=_quiet)

    def kill(self, index: int = 0) -> None:
        """SIGKILL a broker. Its data stays."""
        broker = self._brokers[index]
        if broker.process:
            broker.process.kill()
            broker.process = None

    def start(self, *indexes: int) -> None:
        """Start these brokers, or all that are down, with the data and ports they had."""
        starting = []
        for index in indexes or range(self._size):
            broker = self._brokers[index]
            if broker.process is None:
                broker.process = Process(
                    self._java("kafka.Kafka", broker.config), broker.folder / "kafka.log"
                )
                starting.append((index, broker.process))
        for index, process in starting:
            self._await_broker(index, process)

    def _open(self) -> None:
        self._jars = self.fetch()
        for index in range(self._size):
            broker = _Broker(self.folder / str(index), {name: free_port() for name in self._listeners})
            broker.folder.mkdir()
            broker.advertised_ports = {
                name: self._advertised_port(name, port)
                for name, port in broker.ports.items()
                if name != "CONTROLLER"
            }
            self._brokers.append(broker)
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        for index, broker in enumerate(self._brokers):
            settings = self._settings(index) | self._overrides
            broker.config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
            arguments = ("format", f"--cluster-id={cluster_id}", f"--config={broker.config}")
            run(self._java("kafka.tools.StorageTool", *arguments), broker.folder / "format.log")
        self.start()

    def _close(self) -> None:
        for index in range(len(self._brokers)):
            self.kill(index)

    def _settings(self, index: int) -> dict[str, object]:
        broker = self._brokers[index]
        replicas = min(self._size, 3)
        voters = (f"{i}@{LOOPBACK}:{voter.ports['CONTROLLER']}" for i, voter in enumerate(self._brokers))
        return {
            "node.id": index,
            "process.roles": "broker,controller",
            "log.dirs": broker.folder / "data",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "listeners": _listener_list(broker.ports),
            "advertised.listeners": _listener_list(broker.advertised_ports),
            "listener.security.protocol.map": ",".join(map(":".join, self._listeners.items())),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": min(replicas, 2),
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.num.partitions": 2,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(replicas, 2),
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            # A killed broker cannot register again until its last session has run out.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 5000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            # Kafka counts retention from a record's timestamp. It would delete records with the time
            # of an old row at its next check, which can come before they are read.
            "log.retention.ms": -1,
        }

    def _java(self, main_class: str, *arguments: str | Path) -> list[str | Path]:
        options = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        options += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={self.folder}"]
        return [program("java"), *options, "-cp", self._jars / "*", main_class, *arguments]

    def _addresses(self, listener: str) -> str:
        return ",".join(f"{LOOPBACK}:{broker.advertised_ports[listener]}" for broker in self._brokers)

    def _advertised_port(self, listener: str, port: int) -> int:
        """The port that clients are told to use for a listener. A subclass can put a proxy there."""
        return port

    def _await_broker(self, index: int, process: Process) -> None:
        ports = self._brokers[index].ports.values()
        process.wait_until(lambda: all(map(is_listening, ports)))
        admin = self.admin()

        def is_member() -> bool:
            try:
                return index in admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        process.wait_until(is_member)


def _listener_list(ports: Mapping[str, int]) -> str:
    return ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in ports.items())
