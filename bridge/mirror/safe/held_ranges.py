"""Puts a WAL range together from several readings, for tags that change faster than a group can be made.

Each reading is complete for all tables but those that its group hides. So the first reading is kept, and a
later group reads the range again to *patch* it with the tables that the first may lack.

A set of tables with `ALL_TABLES` in it stands for every table.
"""

from collections import deque
from collections.abc import Set
from dataclasses import dataclass, field, replace

from bridge.blocks.columns import DamagedError
from bridge.blocks.scan import scan_payload
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.ports import Message
from bridge.mirror.queue import Stitched, size_of
from bridge.mirror.safe.gate import Read


@dataclass(slots=True)
class HeldRange:
    """What the readings so far gave for the WAL range from `start` to the first one's end."""

    start: int
    first: Read
    missing: Set[str]
    """The tables that may have been hidden from every reading. Neighbouring ranges share one set."""
    tries: int = 0
    """The later readings that have passed it while it held up the others."""
    patches: list[Message] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.first.item.end

    @property
    def size(self) -> int:
        return size_of(self.first.item) + sum(map(size_of, self.patches))

    def patch(self, messages: list[Message], hidden: Set[str], wal_end: int) -> None:
        """Takes a later reading of the whole range, from which the tables in `hidden` may be missing."""
        if ALL_TABLES in hidden:
            return
        lacks_all = ALL_TABLES in self.missing
        for message in messages:
            tables = _tables_in(message)
            if tables is None:
                # The worker stops at it, and says why.
                self.patches.append(message)
            elif found := frozenset(
                t for t in tables if (lacks_all or t in self.missing) and t not in hidden
            ):
                self.patches.append(replace(message, start=max(message.start, self.start), only=found))
        self.missing = frozenset(hidden if lacks_all else self.missing & hidden)
        self.first = replace(self.first, wal_end=wal_end)

    def whole(self) -> Read:
        if not self.patches:
            return self.first
        parts = list(self.patches)
        # The first reading goes last, since it may be a table change, which ends the range.
        if isinstance(item := self.first.item, Message):
            patched = frozenset(table for patch in self.patches for table in patch.only or ())
            parts.append(replace(item, without=patched))
        return replace(self.first, item=Stitched(tuple(parts), self.end))


class HeldRanges:
    """One vgroup's adjacent ranges that wait for a later reading. Used on the reader's thread."""

    def __init__(self) -> None:
        self.size = 0
        self.ranges: deque[HeldRange] = deque()
        self.has_passed_range = False
        """The present reading has reached the end of one."""
        self._unpatched: deque[HeldRange] = deque()
        """The ranges that the present reading has still to pass."""
        self._messages: list[Message] = []
        """What that reading has given so far for the first of them."""
        self._messages_size = 0
        self._last_missing: Set[str] = frozenset()

    @property
    def is_patching(self) -> bool:
        return bool(self._unpatched)

    def add(self, held: HeldRange) -> None:
        self.ranges.append(held)
        self.size += held.size

    def pop(self) -> HeldRange:
        self.size -= self.ranges[0].size
        return self.ranges.popleft()

    def begin_patching(self, end: int) -> None:
        """A later reading begins, of the ranges before the offset `end`."""
        self._unpatched = deque(held for held in self.ranges if held.end <= end)
        self.has_passed_range = False

    def end_patching(self) -> None:
        self._unpatched, self._messages, self._messages_size = deque(), [], 0

    def patch(self, read: Read, hidden: Set[str]) -> None:
        """Takes the later reading's next item.

        Such a reading has one WAL entry's rows in each message, that of its last entry. This is what tells
        the range of each row: the messages of two readings do not otherwise end at the same offsets.
        """
        item = read.item
        rows = item if isinstance(item, Message) and item.payload else None
        while self._unpatched and item.end >= self._unpatched[0].end:
            held = self._unpatched.popleft()
            self.has_passed_range = True
            if rows and rows.end == held.end:
                self._messages.append(rows)
            # A range that lacked nothing, or only tables that were given up, may have been delivered.
            if self.ranges and held.start >= self.ranges[0].start and held.missing:
                self._patch_range(held, hidden, read.wal_end)
            self._messages, self._messages_size = [], 0
        if rows and self._unpatched and rows.end > self._unpatched[0].start:
            self._messages.append(rows)
            self._messages_size += size_of(rows)

    def can_gain(self, hidden: Set[str]) -> bool:
        """Whether the rest of the present reading can still supply a missing table."""
        return any(not held.missing <= hidden for held in self._unpatched)

    def exceeds(self, size: int) -> bool:
        """Whether patches have made it too large. A range whose rows were hidden can turn out any size."""
        # One WAL entry must get through, however large it is.
        return len(self.ranges) + len(self._messages) > 2 and self.size + self._messages_size > size

    def _patch_range(self, held: HeldRange, hidden: Set[str], wal_end: int) -> None:
        if held is self.ranges[0]:
            held.tries += 1
        self.size -= held.size
        held.patch(self._messages, hidden, wal_end)
        self.size += held.size
        # Thousands of ranges can lack the same thousands of tables.
        if held.missing == self._last_missing:
            held.missing = self._last_missing
        self._last_missing = held.missing


def _tables_in(message: Message) -> list[str] | None:
    """The names in its blocks, or None if it is damaged."""
    try:
        return [name.decode(errors="replace") for name in scan_payload(message.payload).tables()]
    except DamagedError:
        return None
