"""The servers of a benchmark, its databases, and a measured run of the bridge."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bench.measure import Cost, cpu_s, memory_mb
from bench.shapes import FIRST_MS, Shape
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, release_env, write_config
from bridge.devstack.process import Process
from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from testbed.kafka import Kafka
from testbed.proxy import Proxy
from testbed.registry import Registry

PARTITIONS = 4
_CHECKED_ROWS = 2000


class WrongOutputError(Exception):
    """A contender's figures count only if Kafka got what was written."""


@dataclass(frozen=True, slots=True)
class Database:
    name: str
    """Also that of its TMQ topic, if it has one."""
    shape: Shape
    vgroups: int


class Stage:
    def __init__(
        self,
        stack: ExitStack,
        urls: dict[str, str],
        repeats: int,
        scale: float,
        server_pids: list[int],
        release: Path | None,
        connector: Path | None,
    ) -> None:
        self.urls = urls
        """By transport."""
        self.url = next(iter(urls.values()))
        self.repeats = repeats
        self.scale = scale
        self.release = release
        self.connector = connector
        self._server_pids = server_pids
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tmq-bridge-bench-")))
        self.proxy = stack.enter_context(Proxy())
        self.kafka = stack.enter_context(
            Kafka(proxy=self.proxy, properties={"log.segment.delete.delay.ms": 1000})
        )
        self.redis = stack.enter_context(Redis())
        self.registry = stack.enter_context(Registry())
        self.reader = Reader(self.kafka.admin_properties, self.registry.client())
        self._admin = self.kafka.admin()

    @contextmanager
    def database(
        self, shape: Shape, vgroups: int, filled: bool = True, options: str = ""
    ) -> Iterator[Database]:
        name = f"bench_{uuid.uuid4().hex[:8]}"
        with Admin(self.url) as admin:
            admin.execute(
                f"CREATE DATABASE {name} VGROUPS {vgroups} BUFFER {max(256 // vgroups, 8)} {options}"
            )
            try:
                for sql in shape.definitions(name):
                    admin.execute(sql)
                for sql in shape.inserts(name) if filled else ():
                    admin.execute(sql)
                yield Database(name, shape, vgroups)
            finally:
                admin.drop_database(name, name)

    def server_cpu_s(self) -> float:
        return sum(map(cpu_s, self._server_pids))

    def broker_cpu_s(self) -> float:
        return sum(map(cpu_s, self.kafka.pids))

    @contextmanager
    def topic(self, name: str | None = None) -> Iterator[str]:
        """A new Kafka topic, whose name also serves as that of a site or a group."""
        name = name or f"b{uuid.uuid4().hex[:8]}"
        self.kafka.create_topic(name, PARTITIONS)
        yield name
        self._admin.delete_topics([name])[name].result()

    def delete_topics(self, names: list[str]) -> None:
        for deleted in self._admin.delete_topics(names, request_timeout=600).values():
            deleted.result()

    def config(self, database: Database, topic: str, url: str, far: bool = False, **mapping: Any) -> Path:
        """Defaults, apart from the addresses and the start. `far` goes through the proxy."""
        servers = self.kafka.proxied_bootstrap_servers if far else self.kafka.bootstrap_servers
        source = "database" if database.shape.whole_database else "tmq_topic"
        settings = {
            "name": topic,
            "tdengine": {"url": url},
            "kafka": {"bootstrap_servers": servers},
            "redis": {"url": self.redis.url},
            "schema_registry": {"url": self.registry.url},
            "mappings": [
                {"name": "m", source: database.name, "kafka_topic": topic, "start": "earliest", **mapping}
            ],
        }
        return write_config(self.folder / f"{topic}.yaml", settings)

    def mirror(self, database: Database, topic: str, url: str, **options: Any) -> Cost:
        """For Avro, whose records it also checks."""
        cost = self.unchecked_mirror(database, topic, url, **options)
        self.check(database.shape, [topic], database.shape.rows)
        return cost

    def unchecked_mirror(
        self,
        database: Database,
        topic: str,
        url: str,
        far: bool = False,
        release: Path | None = None,
        **mapping: Any,
    ) -> Cost:
        """From the moment that the bridge has its vgroups, so producers, schemas and tags are included."""
        with BridgeProcess(
            self.config(database, topic, url, far, **mapping), env=release_env(release)
        ) as bridge:
            bridge.process.wait_until(lambda: "has vgroups" in bridge.log.read_text())
            cost = self.drain([bridge], topic, database.shape.rows)
            bridge.terminate()
        return cost

    def drain(
        self, bridges: list[BridgeProcess], topic: str, rows: int, start: Callable[[], object] = lambda: None
    ) -> Cost:
        pids = [bridge.process.pid for bridge in bridges]
        started, before_s, server_s = time.monotonic(), sum(map(cpu_s, pids)), self.server_cpu_s()
        start()
        # Asking the bridge costs it time, so it is asked only near the end.
        bridges[0].process.wait_until(lambda: self.reader.count_offsets(topic) >= rows, 1800)
        bridges[0].process.wait_until(lambda: sum(b.metric("tmq_bridge_rows_total") for b in bridges) >= rows)
        used_s, server_s = sum(map(cpu_s, pids)) - before_s, self.server_cpu_s() - server_s
        return Cost(rows, time.monotonic() - started, used_s, max(map(memory_mb, pids)), server_s)

    def flow(self, process: Process, topic: str, rows: int) -> Cost:
        """From the first rows in the topic to the last, which leaves out how a contender starts."""
        process.wait_until(lambda: self.reader.count_offsets(topic) > 0, 600)
        early, started = self.reader.count_offsets(topic), time.monotonic()
        before_s, server_s = cpu_s(process.pid), self.server_cpu_s()
        process.wait_until(lambda: self.reader.count_offsets(topic) >= rows, 1800)
        if early > rows / 2:
            raise WrongOutputError("Most rows came at once, so nothing was measured. Raise --scale.")
        used_s, server_s = cpu_s(process.pid) - before_s, self.server_cpu_s() - server_s
        return Cost(rows - early, time.monotonic() - started, used_s, memory_mb(process.pid), server_s)

    def flowing_mirror(self, database: Database, topic: str, **options: Any) -> Cost:
        """A `flow` of the bridge, which has committed every row when this returns."""
        rows, env = database.shape.rows, release_env(options.pop("release", None))
        with BridgeProcess(self.config(database, topic, self.url, **options), env=env) as bridge:
            cost = self.flow(bridge.process, topic, rows)
            bridge.process.wait_until(lambda: bridge.metric("tmq_bridge_rows_total") >= rows)
            bridge.terminate()
        return cost

    def check(self, shape: Shape, topics: list[str], rows: int) -> None:
        """The count of all records, and the values of the first ones."""
        count = sum(1 for _ in self.reader.messages(*topics))
        if count != rows:
            raise WrongOutputError(f"{count:,} records for {rows:,} rows of {shape.name}")
        for record in islice(self.reader.stream(*topics), _CHECKED_ROWS):
            wanted = shape.record(int(record.value["tbname"][1:]), record.value["ts"] - FIRST_MS)
            if not wanted.items() <= record.value.items() or record.key != wanted["tbname"].encode():
                raise WrongOutputError(f"{record.value} in place of {wanted}")


def await_running(bridges: list[BridgeProcess], vgroups: int, state: str = "running") -> None:
    def ready() -> bool:
        time.sleep(0.3)
        counts = [sum(vgroup["state"] == state for vgroup in bridge.vgroups()) for bridge in bridges]
        return all(counts) and sum(counts) == vgroups

    bridges[0].process.wait_until(ready)
