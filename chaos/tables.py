"""Mirrors fleet inserts on one vgroup while a second client creates tables or sets tags.

Each kind of mapping meets each change, and gets one line. Every hole must close, and each row must arrive
once. Only under the fast changes may the rows of a table whose tags were set come out of order.

Changes: `creates` makes a table of another supertable every 20 ms. `slow-tags` and `fast-tags` set a tag of
one table after another, every 3 s or 20 ms. `slow-tag` and `fast-tag` always take the same table. `burst`
has writes of its own, always live: 500 times, one insert into a table and three changes of its tag.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, release_env, write_config
from bridge.devstack.meters import Meters, Verdict
from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from chaos.kinds import Kind
from chaos.rig import TrialError, outcome, running, say, wait_for
from testbed.kafka import Kafka

_TABLES_AN_INSERT = 10_000
_BURSTS = 500
_MARKER_PERIOD_S = 0.5
_TABLES_SHOWN = 5


class Change(StrEnum):
    NONE = "none"
    CREATES = "creates"
    SLOW_TAGS = "slow-tags"
    SLOW_TAG = "slow-tag"
    FAST_TAGS = "fast-tags"
    FAST_TAG = "fast-tag"
    BURST = "burst"

    @property
    def may_hide_tables(self) -> bool:
        return self in (Change.FAST_TAGS, Change.FAST_TAG, Change.BURST)


class Writes(StrEnum):
    BACKLOG = "backlog"
    LIVE = "live"


@dataclass(frozen=True, slots=True)
class Options:
    url: str
    tables: int
    rows: int
    kills: int
    patience_s: float
    release: Path | None


@dataclass(frozen=True, slots=True)
class _Stage:
    """What all cases share."""

    options: Options
    folder: Path
    kafka: Kafka
    redis: Redis
    env: dict[str, str]


def tables(options: Options, kinds: list[Kind], changes: list[Change], writes: list[Writes]) -> bool:
    env = release_env(options.release)
    cases = dict.fromkeys(
        (Writes.LIVE if change is Change.BURST else how, change, kind)
        for how, change, kind in product(writes, changes, kinds)
    )
    if not cases:
        raise TrialError("The last release has no `database` mapping. Choose another --kind.")
    folder, passed = Path(tempfile.mkdtemp(prefix="tmq-bridge-trial-")), 0
    say(f"Logs, and the faults of each table, are in {folder}")
    with ExitStack() as stack:
        stage = _Stage(options, folder, stack.enter_context(Kafka()), stack.enter_context(Redis()), env)
        backlog = None
        for how, change, kind in cases:
            # Cases can share a backlog: a change hides rows only from the groups that exist at the time.
            if how is Writes.BACKLOG and backlog is None:
                backlog = stack.enter_context(_database(options.url, options.tables))
                backlog.fill(options.url, options.rows)
            size = 1 if change is Change.BURST else options.tables
            shared = backlog if how is Writes.BACKLOG else None
            with nullcontext(shared) if shared else _database(options.url, size) as database:
                passed += _Case(stage, database, kind, change, how).run()
    say(f"{outcome(passed == len(cases))}: {passed} of {len(cases)} cases passed")
    return passed == len(cases)


def objections(verdict: Verdict, may_be_repaired: set[str]) -> list[str]:
    """Why a case fails. Only the rows of a table that may be repaired can be out of order."""
    found = []
    if verdict.lost or verdict.repeated or verdict.altered:
        found.append("rows are lost, repeated or altered")
    if {table for table, faults in verdict.tables.items() if faults["out_of_order"]} - may_be_repaired:
        found.append("rows are out of order")
    return found


class _Database:
    def __init__(self, tables: int) -> None:
        self.name = f"trial_{uuid.uuid4().hex[:8]}"
        self.tables = tables
        self.meters = Meters(self.name, tables)
        self.others = Meters(self.name, 0, stable="other", prefix="o")

    def fill(self, url: str, rows: int) -> None:
        with Admin(url) as admin:
            for _, first in product(range(rows), range(0, self.tables, _TABLES_AN_INSERT)):
                self.meters.write(admin.execute, 1, range(first, min(first + _TABLES_AN_INSERT, self.tables)))


@contextmanager
def _database(url: str, tables: int) -> Iterator[_Database]:
    database = _Database(tables)
    with Admin(url) as admin:
        admin.execute(f"CREATE DATABASE {database.name} VGROUPS 1 WAL_RETENTION_PERIOD 86400")
    try:
        with Admin(url) as admin:
            database.meters.create(admin.execute)
            database.others.create(admin.execute)
        yield database
    finally:
        with Admin(url) as admin:
            admin.drop_database(database.name)


class _Case:
    """A first start of the bridge, under a name and with Kafka topics of its own."""

    def __init__(
        self, stage: _Stage, database: _Database, kind: Kind, change: Change, writes: Writes
    ) -> None:
        self._stage = stage
        self._options = stage.options
        self._database = database
        self._kind = kind
        self._change = change
        self._writes = writes
        self._name = f"{writes}_{change}_{kind}"
        self._topic = f"{self._name}.meters"
        self._changes = 0
        self._retagged: set[str] = set()
        self._killed_at: list[int] = []
        self._markers: list[int] = []
        self._seen = 0

    def run(self) -> bool:
        try:
            with ExitStack() as stack:
                seconds = self._mirror(stack)
        except TrialError as error:
            say(f"FAIL {self._name}: {error}")
            return False
        verdict = self._judge()
        found = objections(verdict, self._retagged if self._change.may_hide_tables else set())
        self._report(verdict, seconds, found)
        return not found

    def _mirror(self, stack: ExitStack) -> float:
        """Returns the seconds until the live rows were in Kafka."""
        stage, database = self._stage, self._database
        admin = stack.enter_context(Admin(self._options.url))
        stack.callback(admin.drop_topics, database.name, self._kind.source(database.name))
        for statement in self._kind.statements(database.name):
            admin.execute(statement)
        # Made now, because a table that was made later would be a change that the case did not ask for.
        self._markers = [database.meters.add_empty(admin.execute) for _ in range(3 + self._options.kills)]
        stage.kafka.create_topic(self._topic)
        settings = {"group.id": "watcher", "isolation.level": "read_committed", "fetch.queue.backoff.ms": 10}
        consumer = stack.enter_context(closing(Consumer(stage.kafka.admin_properties | settings)))
        consumer.assign([TopicPartition(self._topic, 0, 0)])
        bridge = stack.enter_context(BridgeProcess(self._configure(), env=stage.env))
        if self._writes is Writes.LIVE:
            self._await_marker(admin, consumer, bridge)
        started = time.monotonic()
        with running(self._disturb):
            with running(lambda _: self._write()):
                for _ in range(self._options.kills):
                    self._kill(admin, bridge)
            # The changes go on meanwhile, so a bridge that only waits for them to end fails here.
            self._await_marker(admin, consumer, bridge)
            seconds = time.monotonic() - started
        # With the changes over, one row is enough. Further ones would still be on their way at the end.
        self._await_marker(admin, consumer, bridge, repeat=False)
        # A worker reports its commit a moment after Kafka shows it.
        time.sleep(1)
        wait_for(
            lambda: [(v["state"], v.get("holes", [])) for v in bridge.vgroups()] == [("running", [])],
            "the holes to close",
            self._options.patience_s,
        )
        bridge.terminate()
        return seconds

    def _configure(self) -> Path:
        folder = self._stage.folder / self._name
        folder.mkdir()
        settings = {
            "name": self._name,
            "tdengine": {"url": self._options.url, "session_timeout_s": 6},
            "kafka": {"bootstrap_servers": self._stage.kafka.bootstrap_servers},
            "redis": {"url": self._stage.redis.url},
            "mappings": [self._kind.mapping(self._database.name, self._name)],
        }
        return write_config(folder / "bridge.yaml", settings)

    def _write(self) -> None:
        if self._change is Change.BURST:
            with Admin(self._options.url) as admin:
                for _ in range(_BURSTS):
                    self._database.meters.write(admin.execute, 1, [0])
                    for _ in range(3):
                        self._set_tag(admin, 0)
        elif self._writes is Writes.LIVE:
            self._database.fill(self._options.url, self._options.rows)

    def _disturb(self, stop: threading.Event) -> None:
        if self._change in (Change.NONE, Change.BURST):
            return
        period_s = 3 if self._change in (Change.SLOW_TAGS, Change.SLOW_TAG) else 0.02
        with Admin(self._options.url) as admin:
            for number in count():
                due = time.monotonic() + period_s
                if self._change is Change.CREATES:
                    self._database.others.add(admin.execute)
                    self._changes += 1
                elif self._change in (Change.SLOW_TAG, Change.FAST_TAG):
                    self._set_tag(admin, 0)
                else:
                    self._set_tag(admin, number % self._database.tables)
                if stop.wait(due - time.monotonic()):
                    return

    def _set_tag(self, admin: Admin, table: int) -> None:
        self._database.meters.set_tag(admin.execute, table)
        self._retagged.add(self._database.meters.name(table))
        self._changes += 1

    def _kill(self, admin: Admin, bridge: BridgeProcess) -> None:
        """Once this process has committed something. A table of its own makes sure that there is more."""
        meters, rows = self._database.meters, partial(bridge.metric, "tmq_bridge_rows_total")
        table, before = self._markers.pop(), rows()

        def committed() -> bool:
            meters.write(admin.execute, 1, [table])
            return rows() > before

        wait_for(committed, "a commit to follow with a kill", self._options.patience_s)
        self._killed_at.append(int(rows()))
        bridge.restart()

    def _await_marker(
        self, admin: Admin, consumer: Consumer, bridge: BridgeProcess, repeat: bool = True
    ) -> None:
        """Writes to an empty table until one of its rows is in Kafka. The bridge is then past all before it.

        A count of records could not tell a bridge that lost rows from one that is still reading.
        """
        meters, deadline = self._database.meters, time.monotonic() + self._options.patience_s
        table = self._markers.pop()
        meters.write(admin.execute, 1, [table])
        key, due = meters.name(table).encode(), time.monotonic() + _MARKER_PERIOD_S
        while not any(message.key() == key for message in self._consume(consumer)):
            if time.monotonic() > deadline or not bridge.process.running:
                states = [(m["state"], m["reason"]) for m in bridge.mappings().values()]
                raise TrialError(f"It stalled at {self._seen:,} of {meters.written:,} rows: {states}")
            if repeat and time.monotonic() > due:
                meters.write(admin.execute, 1, [table])
                due = time.monotonic() + _MARKER_PERIOD_S

    def _consume(self, consumer: Consumer) -> list[Any]:
        messages = consumer.consume(10_000, 0.05)
        self._seen += len(messages)
        return messages

    def _judge(self) -> Verdict:
        reader = Reader(self._stage.kafka.admin_properties, name=self._name)
        loads = [self._database.meters, *([self._database.others] if self._kind.whole_database else [])]
        return sum((load.judge(reader.stream(f"{self._name}.{load.stable}")) for load in loads), Verdict())

    def _report(self, verdict: Verdict, seconds: float, found: list[str]) -> None:
        kills = f", killed after {self._killed_at} rows" if self._killed_at else ""
        say(
            f"{outcome(not found)} {self._name}: {str(verdict).splitlines()[0]}; "
            f"{seconds:.1f} s, {self._changes:,} changes{kills}" + "".join(f"; {why}" for why in found)
        )
        lines = [f"{table}: {dict(faults)}\n" for table, faults in verdict.tables.items()]
        (self._stage.folder / self._name / "tables.txt").write_text("".join(lines))
        print("".join(f"    {line}" for line in lines[:_TABLES_SHOWN]), end="", flush=True)
