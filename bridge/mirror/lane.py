"""What passes between a mapping's reader and the worker of one vgroup."""

import threading
from collections import deque
from dataclasses import dataclass

from bridge.mirror.ports import Message, WalRange

_MAX_SAMPLES = 1024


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


Item = Message | Idle | Gap | Overrun


@dataclass(frozen=True, slots=True, eq=False)
class Order:
    """Where the worker wants to read from; None for not at all. A new order voids what was queued."""

    offset: int | None


class Lane:
    """Lives for one assignment of a vgroup. Its items cover the WAL from the order's offset, with no hole."""

    def __init__(self, vgroup: int, capacity: int, reader_wake: threading.Event) -> None:
        self.vgroup = vgroup
        self.wake = threading.Event()
        self.order = Order(None)
        self.wal: WalRange | None = None
        """The last range known."""
        self.first_end: int | None = None
        self.confirmations = 0
        """Counts the error-free polls after which TMQ still listed the vgroup as ours."""
        self.closed = False
        self._capacity = capacity
        self._reader_wake = reader_wake
        self._items: deque[Item] = deque()
        self._size = 0
        self._ends: deque[tuple[int, float]] = deque()
        self._lock = threading.Lock()

    @property
    def fill(self) -> float:
        return self._size / self._capacity

    def read_from(self, offset: int | None) -> None:
        with self._lock:
            self._items.clear()
            self._size = 0
            self.order = Order(offset)
        self._reader_wake.set()

    def first(self) -> Item | None:
        return self._items[0] if self._items else None

    def pop(self) -> None:
        with self._lock:
            self._size -= _size_of(self._items.popleft())
        self._reader_wake.set()

    def put(self, order: Order, item: Item) -> None:
        with self._lock:
            if order is not self.order:
                return
            # The worker may be handling the first item, so that one is never replaced.
            if isinstance(item, Idle) and len(self._items) > 1 and isinstance(self._items[-1], Idle):
                self._size -= _size_of(self._items.pop())
            self._items.append(item)
            self._size += _size_of(item)
        self.wake.set()

    def close(self) -> None:
        self.closed = True
        self.wake.set()

    def saw(self, wal: WalRange, unix_time: float) -> None:
        self.wal = wal
        if self.first_end is None:
            self.first_end = wal.end
        with self._lock:
            while self._ends and self._ends[-1][0] >= wal.end:
                self._ends.pop()
            self._ends.append((wal.end, unix_time))
            if len(self._ends) > _MAX_SAMPLES:
                self._thin()

    def written_after(self, offset: int) -> float | None:
        """The last time at which the WAL was seen not to have passed `offset`."""
        with self._lock:
            while len(self._ends) > 1 and self._ends[1][0] <= offset:
                self._ends.popleft()
            return self._ends[0][1] if self._ends and self._ends[0][0] <= offset else None

    def _thin(self) -> None:
        step_s = max(self._ends[-1][1] - self._ends[0][1], 1) / (_MAX_SAMPLES / 2)
        firsts = {sample[1] // step_s: sample for sample in reversed(self._ends)}
        self._ends = deque(sorted(firsts.values()))


def _size_of(item: Item) -> int:
    # Even an empty item takes room.
    return 200 + (len(item.payload) + len(item.meta) if isinstance(item, Message) else 0)
