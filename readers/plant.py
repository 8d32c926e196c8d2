"""The services that the readers share, and a database that the bridge mirrors for each."""

import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException, Producer

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, write_config
from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from chaos.rig import say, wait_for
from readers import rows
from testbed.kafka import Kafka
from testbed.registry import Registry

ABORTED = rows.EARLY[0] | {"tbname": "ghost"}
"""The row of an aborted transaction. Its table's name is as long as the original's, so Avro stays valid."""


@dataclass(frozen=True)
class Plant:
    url: str
    brokers: str
    redis_url: str
    registry_url: str
    logs: Path

    def folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.logs))

    def execute(self, database: str, *statements: str) -> None:
        with Admin(self.url) as admin:
            for sql in (f"USE {database}", *statements):
                admin.execute(sql)

    def values(self, topic: str) -> list[bytes]:
        """Those that are committed by now."""
        try:
            messages = Reader({"bootstrap.servers": self.brokers}).messages(topic, settled=False)
            return [message.value() or b"" for message in messages]
        except KafkaException:
            # A new topic has no leader for a moment.
            return []

    def await_values(self, topic: str, count: int) -> list[bytes]:
        wait_for(lambda: len(self.values(topic)) >= count, f"{count} records in {topic}")
        return self.values(topic)

    @contextmanager
    def database(self, precision: str = "ms", vgroups: int = 1) -> Iterator[str]:
        name = f"readers_{uuid.uuid4().hex[:8]}"
        with Admin(self.url) as admin:
            admin.execute(f"CREATE DATABASE {name} VGROUPS {vgroups} BUFFER 16 PRECISION '{precision}'")
        try:
            yield name
        finally:
            with Admin(self.url) as admin:
                admin.drop_database(name)

    def bridge(self, database: str, mappings: Mapping[str, Mapping[str, Any]]) -> BridgeProcess:
        """Each mapping writes to `<database>-<its name>.<supertable>`."""
        settings = {
            "name": database,
            "tdengine": {"url": self.url},
            "kafka": {"bootstrap_servers": self.brokers},
            "redis": {"url": self.redis_url},
            "schema_registry": {"url": self.registry_url},
            "mappings": [
                {"database": database, "name": name, "kafka_topic": topic(database, name, "{stable}"), **keys}
                for name, keys in mappings.items()
            ],
        }
        return BridgeProcess(write_config(self.folder("bridge") / "bridge.yaml", settings))

    @contextmanager
    def mirrored(self, mappings: Mapping[str, Mapping[str, Any]], micros: int | None = None) -> Iterator[str]:
        """Gives a database whose bridge still runs. With `micros`, it is in microseconds.

        Each topic of `meters` has one partition: the early rows, `ABORTED`, and after ADD COLUMN the last.
        """
        with self.database("ms" if micros is None else "us") as database:
            early = (rows.insert("meters", row, micros=micros) for row in rows.EARLY)
            self.execute(database, rows.create("meters"), *early)
            topics = [topic(database, name) for name in mappings]
            with self.bridge(database, mappings) as bridge:
                for name in topics:
                    self._abort(name, self.await_values(name, len(rows.EARLY))[0])
                added = (f"ALTER STABLE meters ADD COLUMN {name} {kind}" for name, kind in rows.ADDED.items())
                last = rows.insert("meters", rows.LAST, rows.COLUMNS | rows.ADDED, micros)
                self.execute(database, *added, last)
                for name in topics:
                    self.await_values(name, len(rows.ROWS))
                try:
                    yield database
                finally:
                    # So that it leaves its TMQ groups, and the database can be dropped at once.
                    bridge.terminate()

    def _abort(self, name: str, first: bytes) -> None:
        """Leaves in the topic what a killed bridge leaves."""
        producer = Producer({"bootstrap.servers": self.brokers, "transactional.id": name, "log_level": 0})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(name, first.replace(rows.EARLY[0]["tbname"].encode(), ABORTED["tbname"].encode()))
        producer.flush(60)
        producer.abort_transaction(60)


def topic(database: str, mapping: str, stable: str = "meters") -> str:
    return f"{database}-{mapping}.{stable}"


@contextmanager
def open_plant(url: str) -> Iterator[Plant]:
    logs = Path(tempfile.mkdtemp(prefix="tmq-bridge-readers-"))
    say(f"Logs are in {logs}")
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka())
        redis = stack.enter_context(Redis())
        registry = stack.enter_context(Registry())
        yield Plant(url, kafka.bootstrap_servers, redis.url, registry.url, logs)
