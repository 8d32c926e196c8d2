"""What passes between a mapping's reader and the worker of one vgroup."""

import threading
from collections import OrderedDict, deque
from dataclasses import dataclass

from bridge.mirror.ports import Message, WalRange
from bridge.mirror.timeline import Timeline

# What an item counts for besides its payload, so that empty ones also fill a queue.
_ITEM_BYTES = 200


@dataclass(frozen=True, slots=True)
class Idle:
    """The WAL up to `end` holds nothing more for this topic."""

    end: int


@dataclass(frozen=True, slots=True)
class Gap:
    """This range expired unread."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Overrun:
    """The WAL ends here, before the position."""

    end: int


@dataclass(frozen=True, slots=True)
class CutNotFound:
    """The entry before `end` was taken in part, and the block at which it was cut cannot be found."""

    end: int


@dataclass(frozen=True, slots=True)
class Stitched:
    """The WAL up to `end`, put together from several readings. Each table's rows are from one of them."""

    parts: tuple[Message, ...]
    end: int


@dataclass(frozen=True, slots=True)
class Incomplete:
    """The next items may lack rows of these tables, whose tags change too often for a safe reading."""

    tables: frozenset[str]


@dataclass(frozen=True, slots=True)
class DroppedUnread:
    """These tables were dropped before the WAL up to their drop was read, and TMQ then hides their rows."""

    tables: tuple[str, ...]


WalItem = Message | Idle | Gap | Overrun | CutNotFound | Stitched
"""Moves the position to its `end`."""
QueueItem = WalItem | Incomplete | DroppedUnread


def cut_of(item: WalItem) -> str | None:
    """With `item.end`, the position after the item."""
    return item.blocks.cut if isinstance(item, Message) and item.blocks else None


def size_of(item: QueueItem) -> int:
    if isinstance(item, Stitched):
        return sum(map(size_of, item.parts))
    if isinstance(item, Message):
        return _ITEM_BYTES + len(item.payload) + len(item.meta) + len(item.raw_delete)
    return _ITEM_BYTES


@dataclass(frozen=True, slots=True, eq=False)
class ReadRequest:
    """Where the worker wants to read from; None for not at all. A new request voids what was queued."""

    offset: int | None
    cut: str | None = None


class VgroupQueue:
    """Lives for one assignment of a vgroup. Its items cover the WAL from the request on, with no hole.

    One thread fills it, through `put`, `saw`, `note_drops`, `confirm_barriers` and `close`. The thread that
    takes the items, usually a worker's, calls `read_from`, `first`, `pop` and `raise_barrier`.
    """

    def __init__(self, vgroup: int, capacity: int, reader_wake: threading.Event, timeline: Timeline) -> None:
        self.vgroup = vgroup
        self.timeline = timeline
        self.wake = threading.Event()
        self.request = ReadRequest(None)
        self.wal: WalRange | None = None
        """The last range known."""
        self.first_end: int | None = None
        """The WAL's end when the vgroup was assigned, which is where `start: latest` begins."""
        self.confirmations = 0
        """Counts the error-free polls after which TMQ still listed the vgroup as ours."""
        self.is_held_up = False
        """It has waited long for a consumer group to read it."""
        self.commit_interval_s = 0.0
        """The least time between small transactions that the other vgroups leave to this one."""
        self.barriers = 0
        """Counts the worker's requests for the WAL's present end, as after a look-up of tags in SQL."""
        self.confirmed_barriers = 0
        """Counts those that the tag watch has passed. `dropped_later` has each drop from before them."""
        self.confirmed_to = 0
        """The WAL ended before this offset when the last confirmed barrier was raised."""
        self.closed = False
        self._capacity = capacity
        self._reader_wake = reader_wake
        self._items: deque[QueueItem] = deque()
        self._size = 0
        self._drops: OrderedDict[str, int] = OrderedDict()
        """By table, the offset after its latest drop, for the drops that the worker has not reached."""
        self._dropped_later: frozenset[str] | None = None
        """The names in `_drops`, or None if more have come since they were last asked for."""
        self._lock = threading.Lock()

    @property
    def fill(self) -> float:
        return self._size / self._capacity

    def read_from(self, offset: int | None, cut: str | None = None) -> None:
        with self._lock:
            self._items.clear()
            self._drops.clear()
            self._dropped_later = None
            self._size = 0
            self.request = ReadRequest(offset, cut)
        self._reader_wake.set()

    def first(self) -> QueueItem | None:
        return self._items[0] if self._items else None

    def pop(self) -> None:
        with self._lock:
            may_hold_up_reader = self.fill > 0.5
            item = self._items.popleft()
            self._size -= size_of(item)
            if not isinstance(item, Incomplete | DroppedUnread):
                while self._drops and next(iter(self._drops.values())) <= item.end:
                    self._drops.popitem(last=False)
        if may_hold_up_reader:
            self._reader_wake.set()

    def put(self, request: ReadRequest, item: QueueItem) -> None:
        with self._lock:
            if request is not self.request:
                return
            # The worker may be handling the first item, so that one is never replaced.
            if isinstance(item, Idle) and len(self._items) > 1 and isinstance(self._items[-1], Idle):
                self._size -= size_of(self._items.pop())
            self._items.append(item)
            self._size += size_of(item)
        self.wake.set()

    def note_drops(self, tables: tuple[str, ...], end: int) -> None:
        """These tables were dropped just before the offset `end`, which may be far ahead of the worker."""
        with self._lock:
            if self.request.offset is not None and self.request.offset < end:
                for table in tables:
                    self._drops[table] = end
                    self._drops.move_to_end(table)
                    self._dropped_later = None

    @property
    def dropped_later(self) -> frozenset[str]:
        """The tables that are known to have been dropped at or after the first item.

        Within a run of drops it may still have the earlier ones, which no item of the run is about. Making
        the set anew for each of them would take quadratic time.
        """
        with self._lock:
            known = self._dropped_later
            if known is None or (len(known) > len(self._drops) and not self._is_at_drop()):
                known = self._dropped_later = frozenset(self._drops)
            return known

    def _is_at_drop(self) -> bool:
        item = self.first()
        if isinstance(item, Message) and not item.payload:
            return item.end == next(iter(self._drops.values()), None)
        return isinstance(item, DroppedUnread)

    def raise_barrier(self) -> None:
        self.barriers += 1
        self._reader_wake.set()

    def confirm_barriers(self, count: int, watched_to: int) -> None:
        self.confirmed_to = watched_to
        self.confirmed_barriers = count
        self.wake.set()

    def close(self) -> None:
        self.closed = True
        self.wake.set()

    def saw(self, wal: WalRange, unix_time: float) -> None:
        self.wal = wal
        if self.first_end is None:
            self.first_end = wal.end
        self.timeline.add(wal.end, unix_time)
