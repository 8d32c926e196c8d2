"""The server's whole state, behind one lock."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.dialects import DEFAULT, Dialect
from bridge.devstack.simulator.groups import Group
from bridge.devstack.simulator.storage import Database
from bridge.devstack.simulator.topics import Topic

# What `now` means in SQL when an injected clock reads 0.
_SIMULATED_EPOCH_S = 1_700_000_000


@dataclass(eq=False)
class Cluster:
    seed: int = 0
    clock: Callable[[], float] | None = None
    """Monotonic seconds. With a clock of the caller's, a poll never waits."""
    max_rows: int = 4096
    """A message ends with the WAL entry (for a query topic, the block) that brings it to this many rows."""
    vary: bool = True
    """Whether chance decides where messages end and in which order replies arrive."""
    stale: bool | None = None
    """Whether a stale message follows a seek: whenever one can, never, or as the timing has it."""

    races: float = 0
    """The chance that a request misses a table, if it was in flight while the vnode changed its tables."""
    max_topics: int = 20
    """The server's tmqMaxTopicNum."""
    follower_reads: bool = False
    """The client's enableFollowerRead. Only reported: the simulator has no replicas."""
    dialect: Dialect = DEFAULT
    zone: str = "UTC"
    """The server's time zone, in which TMQ reads a topic's filter. taosAdapter's is UTC."""
    client_has_tzdata: bool = True
    """Without it, taosAdapter takes each zone that a session asks for to be UTC."""

    stale_served: int = field(default=0, init=False)
    running: bool = field(default=True, init=False)

    def __post_init__(self) -> None:
        self.chance = random.Random(self.seed)
        self.cluster_id = self.chance.getrandbits(62)
        self.databases: dict[str, Database] = {}
        self.topics: dict[str, Topic] = {}
        self.groups: dict[tuple[str, str], Group] = {}
        self.damages: list[Callable[[bytes], bytes]] = []
        self.poll_errors: list[Code] = []
        """Each fails one poll of any consumer, and leaves that as it was."""
        self.vgroup_ids = count(2)
        self.uids = count(1)
        self.changed = threading.Condition()

    def now(self) -> float:
        return self.clock() if self.clock else time.monotonic()

    def wall_ns(self) -> int:
        return round((_SIMULATED_EPOCH_S + self.clock()) * 1e6) * 1000 if self.clock else time.time_ns()

    @contextmanager
    def locked(self, *, wake: bool = False) -> Iterator[None]:
        """Sessions run out here, so that the model needs no thread of its own."""
        with self.changed:
            self.expire_sessions()
            try:
                yield
            finally:
                if wake:
                    self.changed.notify_all()

    def expire_sessions(self) -> None:
        now = self.now()
        for group in self.groups.values() if self.running else ():
            for member in [member for member in group.members if member.overdue(now)]:
                group.leave(member)

    def require_running(self) -> None:
        if not self.running:
            raise Code.UNREACHABLE()

    def database(self, name: str) -> Database:
        if name not in self.databases:
            raise Code.NO_DATABASE()
        return self.databases[name]

    def topic(self, name: str) -> Topic:
        if name not in self.topics:
            raise Code.NO_TOPIC()
        return self.topics[name]

    def group(self, topic: str, name: str) -> Group:
        """Made on first use."""
        if (topic, name) not in self.groups:
            if sum(key[0] == topic for key in self.groups) >= 100:
                raise Code.TOO_MANY_GROUPS()
            self.groups[topic, name] = Group(self.topic(topic), name, self.chance)
        return self.groups[topic, name]
