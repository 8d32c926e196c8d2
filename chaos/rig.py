"""A database of meters, the services that mirror it, and writers that never give up."""

import random
import shlex
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from redis import RedisError
from websockets.exceptions import WebSocketException

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin, StatementError
from bridge.devstack.bridge_process import BridgeProcess, command, release_env, write_config
from bridge.devstack.meters import Meters
from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.wal import extra_copies
from testbed.kafka import Kafka

NAME = "trial"
FAILURES = (StatementError, OSError, WebSocketException)
"""How a statement fails while TDengine is down."""

_WRITERS = 2
_OLD_ROWS_AN_INSERT = 10_000
# Longer than the bridge holds rows back while it makes a new consumer group.
_QUIET_S = 10


class TrialError(Exception):
    """The bridge did not do what the trial expects."""


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def outcome(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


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
        future = pool.submit(work, stop)
        try:
            yield
        finally:
            stop.set()
    future.result()


class Rig:
    """One database, and a site with a mapping of each kind on it. Each mapping is named after its kind.

    Everything ends with `stack`, apart from the folder of logs.
    """

    def __init__(
        self,
        stack: ExitStack,
        url: str,
        kafka: Kafka,
        vgroups: int,
        tables: int,
        kinds: list[Kind],
        replicas: int = 1,
    ) -> None:
        self.stack = stack
        self.url = url
        self.tables = tables
        self.kinds = list(dict.fromkeys(kinds))
        self.workers = vgroups * len(self.kinds)
        """How many the replicas have between them: one for each mapping and vgroup."""
        self.writer_locks = [threading.Lock() for _ in range(_WRITERS)]
        """Each writer holds its own during an insert, so whoever holds all knows that none is under way."""
        self.folder = Path(tempfile.mkdtemp(prefix="tmq-bridge-trial-"))
        say(f"Logs are in {self.folder}")
        self.kafka = stack.enter_context(kafka)
        self.redis = stack.enter_context(Redis())
        self.meters = Meters(f"trial_{uuid.uuid4().hex[:8]}", tables)
        database = self.meters.database
        with Admin(url) as admin:
            options = f"VGROUPS {vgroups} REPLICA {replicas} BUFFER 32 WAL_RETENTION_PERIOD 7200"
            admin.execute(f"CREATE DATABASE {database} {options}")
            stack.callback(self._drop)
            self.meters.create(admin.execute)
        self.execute(*(statement for kind in self.kinds for statement in kind.statements(database)))
        with closing(open_catalog(TDengineSettings(url=url))) as catalog:
            found = catalog.system("ins_vgroups", ["vgroup_id"], db_name=database)
            self.vgroup_ids: list[int] = sorted(vgroup for (vgroup,) in found)
        self.mappings = [kind.mapping(database, kind) | {"topic": {"partitions": 6}} for kind in self.kinds]
        self.settings: dict[str, Any] = {
            "name": NAME,
            "tdengine": {"url": url},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": self.redis.url},
            "mappings": self.mappings,
        }

    def _drop(self) -> None:
        database = self.meters.database
        topics = [kind.source(database) for kind in self.kinds if kind.has_topic]
        with Admin(self.url) as admin:
            admin.drop_database(database, *topics)

    def execute(self, *statements: str) -> None:
        with Admin(self.url) as admin:
            for sql in statements:
                admin.execute(sql)

    def write_history(self, rows: int) -> None:
        """Stores about this many rows, which the WAL then no longer has."""
        each = min(rows // self.tables, _OLD_ROWS_AN_INSERT)
        with Admin(self.url) as admin:
            for table in range(self.tables):
                for _ in range(rows // self.tables // each):
                    self.meters.write(admin.execute, each, [table])
        say(f"Wrote {self.meters.written:,} rows")
        self.expire_wal()

    def expire_wal(self) -> None:
        """Removes the WAL so far. A flush removes the aged files that earlier flushes closed."""
        database = self.meters.database
        self.execute(f"ALTER DATABASE {database} WAL_RETENTION_PERIOD 1")
        with Admin(self.url) as admin:
            for _ in range(4):
                self.meters.write(admin.execute, 1)
                admin.execute(f"FLUSH DATABASE {database}")
                time.sleep(3)
        self.execute(f"ALTER DATABASE {database} WAL_RETENTION_PERIOD 7200")

    def tune(self, **keys: Any) -> None:
        """Sets these keys of every mapping, from the next `configure` on."""
        for mapping in self.mappings:
            mapping |= keys

    def configure(self) -> Path:
        return write_config(self.folder / "bridge.yaml", self.settings)

    def bridge(self, url: str | None = None, release: Path | None = None) -> BridgeProcess:
        env = release_env(release) | ({"TMQ_BRIDGE_TDENGINE__URL": url} if url else {})
        return self.stack.enter_context(BridgeProcess(self.configure(), env=env))

    def command(self, *arguments: str, expected: int = 0) -> str:
        started = time.monotonic()
        result = command(self.configure(), *arguments)
        said = f"tmq-bridge {shlex.join(arguments)[:200]}: exit {result.returncode}"
        say(f"{said} in {time.monotonic() - started:.0f} s\n{(result.stdout + result.stderr)[:1500]}")
        if result.returncode != expected:
            raise TrialError(f"{said}, and not {expected}")
        return result.stdout

    def offsets(self) -> dict[tuple[Kind, int], int]:
        """As Redis has them, by mapping and vgroup."""
        offsets: dict[tuple[Kind, int], int] = {}
        with suppress(RedisError), self.redis.client() as client:
            for kind in self.kinds:
                key = f"tmq-bridge:offset:{kind.source(self.meters.database)}:{NAME}.{kind}"
                found: Any = client.hgetall(key)
                offsets |= {(kind, int(vgroup)): int(offset) for vgroup, offset in found.items()}
        return offsets

    def settle(self, bridges: list[BridgeProcess]) -> None:
        """With nobody's help, every replica must come to run its share, and every vgroup to move on."""

        def shared() -> bool:
            owned = [_workers(bridge) for bridge in bridges]
            running = {key for workers in owned for key, v in workers.items() if v["state"] == "running"}
            time.sleep(0.3)
            return all(owned) and len(running) == sum(map(len, owned)) == self.workers

        with _explained(bridges):
            wait_for(shared, "every replica to run its vgroups")
            wait_for(lambda: len(self.offsets()) == self.workers, "Redis to catch up")
            self.await_progress()

    def await_progress(self) -> float:
        before = self.offsets()

        def moved() -> bool:
            now = self.offsets()
            return all(now.get(key, 0) > offset for key, offset in before.items())

        return wait_for(moved, "every vgroup to move on")

    def wait_until_quiet(self, bridges: list[BridgeProcess], timeout_s: float = 600) -> None:
        """With the writers stopped: until every vgroup runs, and none has committed a row for a while."""
        last: tuple[object, float] = None, time.monotonic()

        def quiet() -> bool:
            nonlocal last
            vgroups = [vgroup for bridge in bridges for vgroup in bridge.vgroups()]
            busy = [v for v in vgroups if v["state"] != "running" or v["backfill"] or v["rows_per_s"]]
            offsets = self.offsets()
            if busy or len(vgroups) != self.workers or offsets != last[0]:
                last = offsets, time.monotonic()
            time.sleep(0.5)
            return time.monotonic() - last[1] > _QUIET_S

        with _explained(bridges):
            wait_for(quiet, "the bridge to catch up", timeout_s)

    def extra_copies(self) -> Counter[tuple[int, int]]:
        """For a trial that restarts TDengine, which makes its client send some inserts again."""
        extra = extra_copies(self.url, self.meters.database)
        say(f"TDengine's WAL has {extra.total():,} rows a second time")
        return extra

    def judge(self, extra: Counter[tuple[int, int]] | None = None) -> bool:
        """Prints a line for each mapping, and returns whether all are exact."""
        reader = Reader(self.kafka.admin_properties, name=NAME)
        verdicts = {kind: self.meters.judge(reader.stream(f"{kind}.meters"), extra) for kind in self.kinds}
        for kind, verdict in verdicts.items():
            say(f"{outcome(verdict.exact)} {kind}: {verdict}")
        return all(verdict.exact for verdict in verdicts.values())

    @contextmanager
    def writing(self, seed: int, rows_per_s: float) -> Iterator[None]:
        """The writers share the rate, and each has tables of its own."""
        with ExitStack() as stack:
            for writer in range(_WRITERS):
                chance = random.Random(f"{seed}/{writer}")
                stack.enter_context(running(partial(self._write, writer, chance, rows_per_s / _WRITERS)))
            yield

    def _write(self, writer: int, chance: random.Random, rows_per_s: float, stop: threading.Event) -> None:
        own = range(writer, self.tables, _WRITERS)
        # TMQ cuts a query topic's large inserts into several messages, so one writer makes such inserts.
        rows_an_insert = 20_000 if writer and Kind.QUERY_TOPIC in self.kinds else 500
        due = time.monotonic()
        while not stop.is_set():
            with suppress(*FAILURES), Admin(self.url) as admin:
                while not stop.wait(due - time.monotonic()):
                    # From one row for each of many tables, to many rows for each of a few.
                    rows = chance.choice([1, 10, 50, 100])
                    tables = chance.sample(own, min(rows_an_insert // rows, len(own)))
                    with self.writer_locks[writer]:
                        self.meters.write(admin.execute, rows, tables)
                    due += rows * len(tables) / rows_per_s
            stop.wait(0.5)


def _workers(bridge: BridgeProcess) -> dict[tuple[str, int], dict[str, Any]]:
    return {(name, v["vgroup"]): v for name, mapping in bridge.mappings().items() for v in mapping["vgroups"]}


@contextmanager
def _explained(bridges: list[BridgeProcess]) -> Iterator[None]:
    """Adds each replica's status to a failure, since the replicas end with the trial."""
    try:
        yield
    except TrialError as error:
        statuses = (f"{bridge.log.name}: {bridge.get('/status')[1] or 'no answer'}" for bridge in bridges)
        raise TrialError("\n".join([str(error), *statuses])) from None
