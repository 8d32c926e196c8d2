"""How the bridge's CPU grows with ten times the tables of each kind, and with ten times the drops.

Each run is a first start with the defaults, so it copies history and has no registry. Live rows flow too.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.measure import cpu_s, memory_mb, print_target
from bench.shapes import FIRST_MS, statements
from bench.stage import Stage, WrongOutputError
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, write_config

_MOST_CPU = 12
_CHART_MB = 512 * 2**20 / 1e6
_VGROUPS = 2
_LIVE_S = 0.1
# Together they are faster than the bridge can follow.
_DROPPERS = 8
_COLUMNS = "(ts TIMESTAMP, v INT)"


@dataclass(frozen=True, slots=True)
class Run:
    cpu_s: float
    peak_mb: float
    wait_s: float
    """The longest that a live row took to reach the producer."""


class Plant:
    """A database whose table `live` gets a row every tenth of a second while a bridge runs."""

    def __init__(self, stage: Stage, admin: Admin, name: str) -> None:
        self.name = name
        self.rows = 0
        """Those written to the other tables."""
        self.execute = admin.execute
        self._stage = stage
        self._live_rows = 0

    def create(self, count: int, stables: int) -> None:
        """The tables `t0` and so on. With no supertables, they are normal ones."""
        for number in range(stables):
            self.execute(f"CREATE STABLE {self.name}.s{number} {_COLUMNS} TAGS (hall VARCHAR(24), n INT)")
        if not stables:
            for number in range(count):
                self.execute(f"CREATE TABLE {self.name}.t{number} {_COLUMNS}")
            return
        clauses = (
            f"{self.name}.t{n} USING {self.name}.s{n % stables} TAGS ('hall {n % 40}', {n})"
            for n in range(count)
        )
        for sql in statements("CREATE TABLE", clauses):
            self.execute(sql)

    def write(self, count: int) -> None:
        """A new row for each of so many tables."""
        clauses = (f"{self.name}.t{n} VALUES ({FIRST_MS + self.rows}, {n})" for n in range(count))
        for sql in statements("INSERT INTO", clauses):
            self.execute(sql)
        self.rows += count

    def drop(self, numbers: range) -> None:
        with Admin(self._stage.url) as admin:
            for number in numbers:
                admin.execute(f"DROP TABLE {self.name}.t{number}")

    def configure(self, **mapping: Any) -> Path:
        stage = self._stage
        settings = {
            "name": self.name,
            "tdengine": {"url": stage.url},
            "kafka": {"bootstrap_servers": stage.kafka.bootstrap_servers},
            "redis": {"url": stage.redis.url},
            "mappings": [{"name": "m", "database": self.name, **mapping}],
        }
        return write_config(stage.folder / f"{self.name}.yaml", settings)

    @contextmanager
    def mirrored(self, **mapping: Any) -> Iterator[BridgeProcess]:
        done = threading.Event()
        writer = threading.Thread(target=self._write_live, args=(done,))
        with BridgeProcess(self.configure(**mapping)) as bridge:
            bridge.process.wait_until(lambda: " starts at " in bridge.log.read_text(), 600)
            writer.start()
            try:
                yield bridge
            finally:
                done.set()
                writer.join()
            self.await_rows(bridge)
            bridge.terminate()

    def await_rows(self, bridge: BridgeProcess) -> None:
        """Until Kafka has what is written now, and no copy is under way."""
        live_rows = self._live_rows

        def arrived() -> bool:
            # Each look takes time from the bridge.
            time.sleep(0.5)
            if any(vgroup["backfill"] for vgroup in bridge.vgroups()):
                return False
            rows = bridge.metric("tmq_bridge_rows_total")
            return rows >= self.rows + max(live_rows, self._live_rows - 3)

        bridge.process.wait_until(arrived, 3600)

    def longest_wait_s(self) -> float:
        """Also checks that Kafka has as many records as rows were written."""
        reader, waits, count = self._stage.reader, [], 0
        topics = [topic for topic in reader.topics() if topic.partition(".")[0] == self.name]
        for message in reader.messages(*topics):
            count += 1
            if message.key() == b"live":
                waits.append(message.timestamp()[1] / 1000)
        if count != self.rows + self._live_rows:
            raise WrongOutputError(f"{count:,} records for {self.rows + self._live_rows:,} rows")
        self._stage.delete_topics(topics)
        return max(sent - written for sent, written in zip(waits, self._written_at, strict=True))

    def _write_live(self, done: threading.Event) -> None:
        self._written_at: list[float] = []
        with Admin(self._stage.url) as admin:
            while not done.wait(_LIVE_S):
                admin.execute(f"INSERT INTO {self.name}.live VALUES (NOW, 1)")
                self._written_at.append(time.time())
                self._live_rows += 1


@contextmanager
def _plant(stage: Stage) -> Iterator[Plant]:
    name = f"bench_{uuid.uuid4().hex[:8]}"
    with Admin(stage.url) as admin:
        admin.execute(f"CREATE DATABASE {name} VGROUPS {_VGROUPS} BUFFER 128")
        try:
            admin.execute(f"CREATE TABLE {name}.live {_COLUMNS}")
            yield Plant(stage, admin, name)
        finally:
            admin.drop_database(name, name)


def _first_start(stage: Stage, count: int, stables: int, **mapping: Any) -> Run:
    """Covers each table's stored row and a live one, and the audit's floors, a pass and a sweep."""
    with _plant(stage) as plant:
        plant.create(count, stables)
        plant.write(count)
        with plant.mirrored(**mapping) as bridge:
            pid, started = bridge.process.pid, time.monotonic()
            before_s = cpu_s(pid)
            plant.await_rows(bridge)
            plant.write(count)
            plant.await_rows(bridge)
            _await_audit(bridge, lambda audit: bool(audit["swept_at"]))
            # This makes a pass due now, and a sweep right after it.
            interval_s, reloaded_at = min(time.monotonic() - started, 150), time.time()
            plant.configure(**mapping, audit={"interval_s": interval_s, "sweep_period_s": 1})
            _await_audit(bridge, lambda audit: (audit["swept_at"] or 0) > reloaded_at and audit["passed_at"])
            used_s, peak_mb = cpu_s(pid) - before_s, memory_mb(pid)
        return Run(used_s, peak_mb, plant.longest_wait_s())


def _await_audit(bridge: BridgeProcess, is_done: Callable[[dict[str, Any]], bool]) -> None:
    def are_done() -> bool:
        time.sleep(0.5)
        return sum(bool(v["audit"] and is_done(v["audit"])) for v in bridge.vgroups()) == _VGROUPS

    bridge.process.wait_until(are_done, 3600)


def _drops(stage: Stage, count: int, stables: int, **mapping: Any) -> Run:
    """Of tables that were read to their end, with one statement each."""
    with _plant(stage) as plant:
        plant.create(count, stables)
        with plant.mirrored(**mapping) as bridge:
            plant.write(count)
            plant.await_rows(bridge)
            pid = bridge.process.pid
            before_s = cpu_s(pid)
            with ThreadPoolExecutor(_DROPPERS) as pool:
                list(pool.map(plant.drop, (range(first, count, _DROPPERS) for first in range(_DROPPERS))))
            plant.await_rows(bridge)
            used_s, peak_mb = cpu_s(pid) - before_s, memory_mb(pid)
        return Run(used_s, peak_mb, plant.longest_wait_s())


def _tenfold(stage: Stage, what: str, most: int, run: Callable[[int], Run]) -> bool:
    count = max(round(most * stage.scale / 10), 1) * 10
    few, many = zip(*((run(count // 10), run(count)) for _ in range(stage.repeats)), strict=True)
    measure = f"{count:,} {what} against {count // 10:,}"
    detail = (
        f"{median(r.cpu_s for r in many):.1f} s against {median(r.cpu_s for r in few):.1f} s; "
        f"live rows waited up to {max(r.wait_s for r in many):.1f} s"
    )
    ratios = [large.cpu_s / small.cpu_s for small, large in zip(few, many, strict=True)]
    is_linear = print_target(f"CPU, {measure}", ratios, _MOST_CPU, "times", detail)
    shares = [large.peak_mb / _CHART_MB for large in many]
    detail = f"{median(r.peak_mb for r in many):.0f} against {median(r.peak_mb for r in few):.0f} MB"
    return print_target(f"Peak memory, {measure}", shares, 1, "of the chart's limit", detail) and is_linear


def normal(stage: Stage) -> bool:
    def run(count: int) -> Run:
        return _first_start(stage, count, 0, kafka_topic="{topic}")

    return _tenfold(stage, "normal tables in one topic", 10_000, run)


def topics(stage: Stage) -> bool:
    def run(count: int) -> Run:
        return _first_start(stage, count, 0, max_table_topics=count + 1)

    return _tenfold(stage, "normal tables with a topic each", 10_000, run)


def stables(stage: Stage) -> bool:
    def run(count: int) -> Run:
        return _first_start(stage, count, count, max_table_topics=count + 1)

    return _tenfold(stage, "supertables with a topic each", 2000, run)


def children(stage: Stage) -> bool:
    return _tenfold(stage, "child tables", 500_000, lambda count: _first_start(stage, count, 1))


def cleanup(stage: Stage) -> bool:
    return _tenfold(stage, "single drops", 20_000, lambda count: _drops(stage, count, 1))
