"""What the protocol needs from TDengine, Kafka and Redis.

An offset is a WAL version of one vgroup, and a position is the next offset to read.
Every call may raise the errors of `bridge.errors`, and no other.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol

from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.holes import Hole
from bridge.mirror.parallel import InParallel, in_parallel
from bridge.mirror.table_filter import TableFilter


@dataclass(frozen=True, slots=True)
class Topic:
    """What a mapping mirrors, as the catalog describes it.

    A `database` mapping is described as a database topic WITH META that has the database's name and no SQL.
    """

    name: str
    kind: Literal["query", "stable", "database"]
    cluster: str
    database: str
    table: str | None
    """The supertable or table that it reads, where its SQL tells."""
    sql: str
    with_meta: bool
    precision: int
    """0 for milliseconds, 1 for microseconds, 2 for nanoseconds."""
    vgroups: tuple[int, ...]
    wal_retention_s: int
    aliases: frozenset[str] = frozenset()
    """The names that its select list gives to something else."""
    leaders: tuple[int, ...] | None = None
    """The node that leads each vgroup. None while one of them has no leader."""
    leaderless: tuple[int, ...] = ()
    """The vgroups that have none."""


@dataclass(frozen=True, slots=True)
class Route:
    """The TMQ topics through which a mapping is read, so that no change of tables can hide a row."""

    rows: str
    changes: str
    """An ONLY META topic on the database, which reports each change of a tag."""


class Blocks(Protocol):
    """The blocks of a query topic's message."""

    @property
    def cut(self) -> str | None:
        """The mark of the last one, if more of its WAL entry may follow."""

    @property
    def follows_loss(self) -> bool:
        """The reply before this one may have been discarded, so blocks may be missing or in front."""

    def has(self, mark: str) -> bool: ...

    def after(self, mark: str) -> bytes | None:
        """The payload of those after the one with this mark: empty for none, None if it cannot be told."""


@dataclass(frozen=True, slots=True)
class Message:
    """The WAL range [start, end) of one vgroup."""

    vgroup: int
    start: int
    end: int
    payload: bytes = b""
    """Raw row blocks. Empty in a meta message, which stands for the one entry before `end`."""
    meta: bytes = b""
    """TMQ's JSON for the DDL or delete in this range, if any."""
    blocks: Blocks | None = None
    only: frozenset[str] | None = None
    """If set, just these tables count. Another reading of the same range supplies the others."""
    without: frozenset[str] = frozenset()
    """These tables do not count. Another reading of the same range supplies them."""

    dropped_later: frozenset[str] = frozenset()
    """Tables that were dropped after this message. The catalog may have other tables under their names."""
    raw_delete: bytes = b""
    """The WAL entry of a delete, which tells more than its JSON."""

    def counts(self, table: str) -> bool:
        """Whether to mirror this table's blocks, and the event of an insert here that created it."""
        return table not in self.without and (self.only is None or table in self.only)


@dataclass(frozen=True, slots=True)
class WalRange:
    begin: int
    end: int


class Source(Protocol):
    """One subscribed TMQ consumer, used by one thread. It starts at the WAL's beginning and never commits.

    It shows TMQ as it is: stale messages, skipped WAL and rebalances are the reader's to detect.
    """

    def poll(self, timeout_s: float) -> Message | None: ...

    def assignment(self) -> dict[int, WalRange | None] | None:
        """This consumer's vgroups, each with its WAL as of the last reply, or None while that is unknown.

        The whole answer is None if a vgroup has moved and the client has not caught up with that.
        """

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        """The client's positions. A vgroup that has moved, or whose WAL is unknown, is left out."""

    def seek(self, vgroup: int, offset: int) -> bool:
        """False if the vgroup has moved, its WAL is unknown, or the offset lies outside it."""

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        """The group's own committed offsets, for the vgroups that have one."""

    def close(self) -> None:
        """Leave the group. Never raises."""


Record = tuple[str, bytes | None, bytes, int]
"""Topic, key, value, and a timestamp in milliseconds or 0 for the time of producing."""


class RecordList(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Record: ...
    def __iter__(self) -> Iterator[Record]: ...


@dataclass(frozen=True, slots=True)
class Batch:
    """Records that share their headers."""

    records: RecordList
    headers: list[tuple[str, str | bytes | None]]
    is_state: bool = False
    """They go to partition 0 of a compacted topic, with no headers. An empty value removes its key."""


@dataclass(slots=True)
class Output:
    """What one or more messages put into a transaction."""

    batches: list[Batch] = field(default_factory=list)
    rows: int = 0
    size: int = 0
    dead_letters: int = 0
    gaps: int = 0
    history_rows: int = 0
    """Those of `rows` that come from storage."""
    unread_drops: int = 0
    """Tables that were dropped while they may have had unread rows."""
    journal: list[bytes] = field(default_factory=list)
    """The audit's entries for these rows and events."""
    missing_rows: int = 0
    different_rows: int = 0
    """These two count those of `rows` that the audit sends."""
    surplus_rows: int = 0
    """Earlier records that the audit reports, because their rows are not stored."""
    holes: list[Hole] = field(default_factory=list)
    """The rows that Kafka may lack from this transaction on."""

    def with_headers(self, headers: Sequence[tuple[str, str]]) -> list[Batch]:
        """Its batches as they are sent, with the mapping's constant headers."""
        return [replace(b, headers=[*b.headers, *headers]) for b in self.batches] if headers else self.batches

    def become(self, other: "Output") -> None:
        for part in fields(self):
            setattr(self, part.name, getattr(other, part.name))

    def extend(self, other: "Output") -> None:
        self.batches += other.batches
        self.rows += other.rows
        self.size += other.size
        self.dead_letters += other.dead_letters
        self.gaps += other.gaps
        self.history_rows += other.history_rows
        self.unread_drops += other.unread_drops
        self.journal += other.journal
        self.missing_rows += other.missing_rows
        self.different_rows += other.different_rows
        self.surplus_rows += other.surplus_rows
        self.holes += other.holes


class Changelog(Protocol):
    """The records of a changelog that no single message gives. Used on the worker's thread."""

    compare_at: float
    """The monotonic time at which `compare_tables` is due."""

    @property
    def owes_tags(self) -> bool:
        """Whether `tags` must be called before the position is committed."""

    def tags(self) -> Output:
        """Gives the present tags of the tables whose tags were set, from one look-up for them all."""

    def compare_tables(self, now: float) -> Output:
        """Deletes the tables that have gone without an event."""

    def copied(self, families: Mapping[str, str]) -> Output:
        """Takes note of the tables whose stored rows are being sent. It cannot fail."""


class Converter(Protocol):
    """Turns one vgroup's messages into records. Their topics and schemas exist when a call returns."""

    @property
    def changelog(self) -> Changelog | None:
        """None unless the mapping is one."""

    def list_tables(self) -> None:
        """Called before anything is read, so that every table in a message is listed or has an event."""

    def convert(self, message: Message) -> Output: ...

    @property
    def look_ups(self) -> int:
        """How many messages since `confirm` have had tables looked up by name.

        Such a table may have been dropped just before, and its name given to another.
        """

    def revise(self, dropped: frozenset[str]) -> None:
        """Rewrites the outputs since `confirm`, so that these tables lose what was looked up meanwhile."""

    def confirm(self) -> None:
        """Every drop before the look-ups so far has been passed to `revise`."""

    def gap(self, start: int, end: int) -> Output:
        """The record of a WAL range that expired unread."""

    def mirrored(self, tables: Collection[str], dropped_after: float = math.inf) -> list[str]:
        """These tables, less those that are known to be no part of the mapping.

        For dropped tables, `dropped_after` is a Unix time at which they still existed. What the catalog has
        said of their names since then may be about other tables.
        """

    def stables_of(self, hole: Hole, now: TableFilter) -> tuple[str, ...]:
        """For `Hole.stables`, under the mapping's present filter."""


@dataclass(frozen=True, slots=True)
class TableRange:
    """One table's rows from the timestamp `first` to `last`, both included."""

    source: str
    """The supertable or normal table that a query names for it."""
    table: bytes
    first: int
    last: int
    rows: int = 1
    """An estimate."""


class Purpose(Enum):
    """What a comparison does with a stored row that Kafka lacks."""

    REPAIR = auto()
    REPORT = auto()
    EXCUSE = auto()
    """The row is older than the audit's beginning, so it is journalled without being sent."""
    CARRY_OVER = auto()
    """The row is journalled again, if the part of the journal that is about to be left behind has it."""

    @property
    def only_journals(self) -> bool:
        return self in (Purpose.EXCUSE, Purpose.CARRY_OVER)


@dataclass(frozen=True, slots=True)
class Comparison:
    """Ranges whose stored rows the audit wants compared with the journal, one by one."""

    ranges: list[TableRange]
    since: int
    """The journal has no entry for them before this offset."""
    purpose: Purpose
    offset: int
    """The vgroup's position, for the events that report surplus records."""
    doubts_tmq: bool
    """TMQ may have hidden overwrites, so a row counts as lacking unless its digest shows that it is not."""
    left: Counter[bytes] = field(default_factory=Counter)
    """By table, the rows that Kafka still lacks afterwards. The repairer fills it in."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """One step of a repair."""

    output: Output
    rest: Hole | None
    """What is left of the hole. None once it is closed, and for a comparison."""
    is_last: bool
    events: Callable[[int], Output] | None = None
    """Those that follow its rows, given the position at which it joins the transaction. It cannot fail."""
    families: Mapping[str, str] = field(default_factory=dict)
    """For a changelog: each table that it has rows of, with its supertable or own name."""


class Repair(Protocol):
    """Sends stored rows as the records that the live stream would give. Used on the worker's thread.

    `pending` is the journal's entries of the pending transaction, as far as they are final.
    """

    def read(self, pending: list[bytes]) -> bool:
        """Does a bounded piece of work, and tells whether it now holds the stored rows of a chunk."""

    def finish(self, pending: list[bytes]) -> Chunk | None:
        """Gives those of them that Kafka lacks, or None if they have changed and must be read again."""

    def committed(self, journal: list[bytes]) -> None:
        """Takes the journal's entries of each transaction that is committed."""

    def close(self) -> None:
        """Never raises."""


class Repairer(Protocol):
    """One vgroup's access to the stored rows and to the audit's journal."""

    def journal_end(self) -> int:
        """Gives `NO_JOURNAL` if there is none."""

    def begin(self, work: Hole | Comparison) -> Repair:
        """Makes no call yet."""


class Sink(Protocol):
    """The only live producer of one vgroup. Opening it fences the last one and settles its transaction."""

    def commit(self, batches: Sequence[Batch], checkpoint: Checkpoint) -> Committed:
        """Write the records and then the checkpoint in one transaction."""

    def forget(self, batches: Sequence[Batch] = ()) -> None:
        """Write the records and delete the vgroup's checkpoint in one transaction."""

    def close(self) -> None:
        """Abort what is open, if that is quick. Never raises."""


class CheckpointStore(Protocol):
    """One mapping's side of Kafka."""

    def cluster(self) -> str:
        """Kafka's cluster id, once the checkpoint topic is known to keep checkpoints."""

    def probe(self, has_checkpoints: bool) -> None:
        """Raises unless Kafka answers: with `has_checkpoints`, the very broker that every commit needs."""

    def open_sink(self, vgroup: int) -> Sink: ...

    def peek(self) -> dict[int, Committed]:
        """Every vgroup's checkpoint without waiting for open transactions, so possibly an old one."""

    def read(self, vgroup: int, hint: Committed | None) -> Committed | None:
        """The last committed checkpoint, read to the log's true end: from `hint`, if the log holds that."""


@dataclass(frozen=True, slots=True)
class RedisState:
    """What Redis holds for a mapping."""

    checkpoints: Mapping[int, Committed] = field(default_factory=dict)
    offsets: Mapping[int, int] = field(default_factory=dict)


class OffsetStore(Protocol):
    """One mapping's side of Redis."""

    def load(self) -> RedisState: ...

    def save(self, vgroup: int, stored: Committed) -> None:
        """Write offset and checkpoint at once, unless a higher sequence number is there."""

    def forget(self, vgroup: int) -> None: ...


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a vgroup tells consumers about itself. Its times are Unix times."""

    vgroup: int
    offset: int
    time: float
    complete_until: float | None
    audited_until: float | None
    incomplete: tuple[str, ...] = ()
    """The supertables and normal tables that `complete_until` does not hold for."""


class EndOffset(NamedTuple):
    topic: str
    partition: int
    offset: int


class Converters(Protocol):
    """What one subscription's workers convert with."""

    def converter(self, vgroup: int) -> Converter: ...

    def repairer(self, vgroup: int, has_journal: bool) -> Repairer: ...

    def heartbeat(self, beat: Heartbeat) -> Output:
        """Its record. Called only if the policy has an interval for it, and once its rows are committed."""


class PrivateSource(Source, Protocol):
    """The only member of its consumer group."""

    def drop_group(self) -> None:
        """Called before `close`, or the group stays behind with no member. Never raises."""


class Upstream(Protocol):
    """One mapping's side of TDengine."""

    def topic(self) -> Topic: ...

    def route(self, topic: Topic) -> Route:
        """Creates the TMQ topics that a safe reading needs, or raises `NoOwnTopicsError`."""

    def join(self, topic: Topic, route: Route) -> Source:
        """A member of the replicas' shared group on `changes`, which decides who owns which vgroup."""

    def drop_group(self, topic: Topic, route: Route) -> None:
        """The shared one, with its members, which subscribe again. It holds no position."""

    def open_private(self, topic: Topic, route: Route, entry_by_entry: bool) -> PrivateSource:
        """Makes a group on `rows`. With `entry_by_entry`, all rows of a message are from its last entry."""

    def drop_abandoned(self, topic: Topic, route: Route) -> None:
        """Drops the mapping's private groups that have no member."""

    def unmirrored(self, topic: Topic, tables: Collection[str]) -> set[str]:
        """Those of the tables that are now no part of the mapping, whatever their tags."""


class Clock(Protocol):
    """The `time` module is one."""

    def monotonic(self) -> float: ...

    def time(self) -> float: ...


class Observer(Protocol):
    """One mapping's telemetry."""

    def transaction(self, vgroup: int, output: Output, offset: int) -> AbstractContextManager[None]:
        """Surrounds a commit, which has failed if it raises."""

    def rebalanced(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Ports:
    upstream: Upstream
    converters: Callable[[Topic], Converters]
    kafka: CheckpointStore
    redis: OffsetStore
    observer: Observer
    clock: Clock
    in_parallel: InParallel = in_parallel
    undescribed: Callable[[], None] = lambda: None
    """Called when TDengine cannot describe what the mapping mirrors, whose database may have been dropped."""
