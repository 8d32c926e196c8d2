"""A database of meters, the services that mirror it, and a writer that never gives up."""

import random
import shlex
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from redis import RedisError
from websockets.exceptions import WebSocketException

from bridge.config.services import TDengineSettings
from bridge.devstack.admin import Admin, StatementError
from bridge.devstack.bridge_process import BridgeProcess, command, write_config
from bridge.devstack.kafka import Kafka
from bridge.devstack.meters import Meters, Verdict
from bridge.devstack.reader import Record
from bridge.devstack.redis import Redis
from bridge.tdengine.connect import open_catalog
from chaos.wal import extra_copies

NAME = "trial"
TOPIC = "meters"

_FAILURES = (StatementError, OSError, WebSocketException)


class TrialError(Exception):
    """The bridge did not do what the trial expects."""


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def wait_for(ready: Callable[[], object], what: str, timeout_s: float = 180) -> float:
    """Returns the seconds that it took."""
    started = time.monotonic()
    while not ready():
        if time.monotonic() - started > timeout_s:
            raise TrialError(f"After {timeout_s:g} s, still waiting for {what}")
        time.sleep(0.1)
    return time.monotonic() - started


@contextmanager
def running(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """On a thread, until the event that it is given is set. Its failure fails the trial."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work, stop)
        try:
            yield
        finally:
            stop.set()
    outcome.result()


class Rig:
    """Everything ends with `stack`, apart from the folder of logs."""

    def __init__(
        self, stack: ExitStack, url: str, kafka: Kafka, vgroups: int, tables: int, query: bool = False
    ) -> None:
        self.stack = stack
        self.url = url
        self.vgroups = vgroups
        self.tables = tables
        # TMQ cuts a query topic's large inserts into several messages.
        self._rows_an_insert = 20_000 if query else 1000
        self.folder = Path(tempfile.mkdtemp(prefix="tmq-bridge-trial-"))
        say(f"Logs are in {self.folder}")
        self.kafka = stack.enter_context(kafka)
        self.redis = stack.enter_context(Redis())
        self.meters = Meters(f"trial_{uuid.uuid4().hex[:8]}", tables)
        database = self.meters.database
        with Admin(url) as admin:
            admin.execute(f"CREATE DATABASE {database} VGROUPS {vgroups} BUFFER 32 WAL_RETENTION_PERIOD 7200")
            stack.callback(self._drop)
            self.meters.create(admin.execute)
            source = "SELECT tbname, * FROM" if query else "STABLE"
            admin.execute(f"CREATE TOPIC {database} AS {source} {database}.meters")
        with closing(open_catalog(TDengineSettings(url=url))) as catalog:
            self.vgroup_ids = catalog.topic(database).vgroups
        self.mapping: dict[str, Any] = {
            "name": TOPIC,
            "tmq_topic": database,
            "kafka_topic": TOPIC,
            "topic": {"partitions": 6},
        }
        self.settings: dict[str, Any] = {
            "name": NAME,
            "tdengine": {"url": url},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": self.redis.url},
            "mappings": [self.mapping],
        }

    def _drop(self) -> None:
        with Admin(self.url) as admin:
            admin.drop_database(self.meters.database, self.meters.database)

    def execute(self, *statements: str) -> None:
        with Admin(self.url) as admin:
            for sql in statements:
                admin.execute(sql)

    def configure(self) -> Path:
        return write_config(self.folder / "bridge.yaml", self.settings)

    def bridge(self, url: str | None = None) -> BridgeProcess:
        env = {"TMQ_BRIDGE_TDENGINE__URL": url} if url else {}
        return self.stack.enter_context(BridgeProcess(self.configure(), env=env))

    def command(self, *arguments: str, expected: int = 0) -> str:
        started = time.monotonic()
        result = command(self.configure(), *arguments)
        said = f"tmq-bridge {shlex.join(arguments)[:200]}: exit {result.returncode}"
        say(f"{said} in {time.monotonic() - started:.0f} s\n{(result.stdout + result.stderr)[:1500]}")
        if result.returncode != expected:
            raise TrialError(f"{said}, and not {expected}")
        return result.stdout

    def offsets(self) -> dict[int, int]:
        with suppress(RedisError), self.redis.client() as client:
            found: Any = client.hgetall(f"tmq-bridge:offset:{self.meters.database}:{NAME}.{TOPIC}")
            return {int(vgroup): int(offset) for vgroup, offset in found.items()}
        return {}

    def settle(self, bridges: list[BridgeProcess]) -> None:
        """With nobody's help, every replica must come to run its share, and every vgroup to move on."""

        def shared() -> bool:
            owned = [bridge.vgroups() for bridge in bridges]
            running = {v["vgroup"] for vgroups in owned for v in vgroups if v["state"] == "running"}
            time.sleep(0.3)
            return all(owned) and len(running) == sum(map(len, owned)) == self.vgroups

        wait_for(shared, "every replica to run its vgroups")
        wait_for(lambda: len(self.offsets()) == self.vgroups, "Redis to catch up")
        self.await_progress()

    def await_progress(self) -> float:
        before = self.offsets()

        def moved() -> bool:
            now = self.offsets()
            return all(now.get(vgroup, 0) > offset for vgroup, offset in before.items())

        return wait_for(moved, "every vgroup to move on")

    def wait_until_quiet(self, bridges: list[BridgeProcess], timeout_s: float = 600) -> None:
        """With the writers stopped: until every vgroup runs, and none has committed a row for a while."""
        last: tuple[object, float] = None, time.monotonic()

        def quiet() -> bool:
            nonlocal last
            vgroups = [vgroup for bridge in bridges for vgroup in bridge.vgroups()]
            busy = [v for v in vgroups if v["state"] != "running" or v["backfill"] or v["rows_per_s"]]
            offsets = self.offsets()
            if busy or len(vgroups) != self.vgroups or offsets != last[0]:
                last = offsets, time.monotonic()
            time.sleep(0.5)
            return time.monotonic() - last[1] > 5

        wait_for(quiet, "the bridge to catch up", timeout_s)

    def judge(self, records: Iterable[Record]) -> Verdict:
        """For a trial that restarts TDengine, which makes its client send some inserts again."""
        database, topic = self.meters.database, f"{self.meters.database}_wal"
        self.execute(f"CREATE TOPIC {topic} AS STABLE {database}.meters")
        self.stack.callback(self.execute, f"DROP TOPIC FORCE {topic}")
        extra = extra_copies(self.url, topic)
        say(f"TDengine's WAL has {extra.total():,} rows a second time")
        return self.meters.judge(records, extra)

    @contextmanager
    def writing(self, seed: int, rows_per_s: float) -> Iterator[None]:
        with running(partial(self._write, random.Random(seed), rows_per_s)):
            yield

    def _write(self, chance: random.Random, rows_per_s: float, stop: threading.Event) -> None:
        started, before = time.monotonic(), self.meters.written
        while not stop.is_set():
            with suppress(*_FAILURES), Admin(self.url) as admin:
                while not stop.wait(started + (self.meters.written - before) / rows_per_s - time.monotonic()):
                    # From one row for each of many tables, to many rows for each of a few.
                    rows = chance.choice([1, 10, 50, 100])
                    tables = chance.sample(range(self.tables), min(self._rows_an_insert // rows, self.tables))
                    self.meters.write(admin.execute, rows, tables)
            stop.wait(0.5)
