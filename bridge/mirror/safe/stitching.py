"""Puts a WAL range together from several readings, for tags that change faster than a group can be made.

Each reading is complete for all tables but those whose tags were set since its group was made. So the first
reading is kept, and a later group reads the range again for just the tables that the first may lack.
"""

from collections import deque
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace

from bridge.blocks.columns import DamagedError
from bridge.blocks.scan import scan_payload
from bridge.mirror.ports import Message
from bridge.mirror.queue import Stitched, size_of
from bridge.mirror.safe.holding import Read, may_lack_rows

# A name's place in a set. The name itself is shared with the other ranges.
_NAME_BYTES = 64


@dataclass(slots=True)
class HeldRange:
    """What the first reading gave for the WAL range from `start` to its item's end."""

    start: int
    first: Read
    missing: frozenset[str]
    """The tables that may have been hidden from every reading so far."""
    tries: int = 0
    """The later readings that have passed it, or that could have supplied none of those tables."""
    patched: frozenset[str] = frozenset()
    patches: list[Message] = field(default_factory=list)
    """All the rows of the `patched` tables."""

    @property
    def end(self) -> int:
        return self.first.item.end

    @property
    def size(self) -> int:
        names = _NAME_BYTES * (len(self.missing) + len(self.patched))
        return size_of(self.first.item) + sum(map(size_of, self.patches)) + names

    def patch(self, messages: list[Message], hidden: Set[str], wal_end: int) -> None:
        """Takes a later reading of the whole range, from which the tables in `hidden` may be missing."""
        self.tries += 1
        found = self.missing - hidden
        self.patches += [
            replace(message, start=max(message.start, self.start), only=found)
            for message in messages
            if _has_rows_of(message, found)
        ]
        self.missing, self.patched = self.missing - found, self.patched | found
        self.first = replace(self.first, wal_end=wal_end)

    def whole(self) -> Read:
        item = self.first.item
        if not self.patched:
            return self.first
        # The first reading goes last, since it may be a table change, which ends the range.
        own = [replace(item, without=self.patched)] if isinstance(item, Message) else []
        parts = (*self.patches, *own)
        return replace(self.first, item=Stitched(parts, self.end) if parts else item)


class HeldRanges:
    """One vgroup's adjacent ranges that wait for a later reading. Used on the reader's thread."""

    def __init__(self) -> None:
        self.size = 0
        self._ranges: deque[HeldRange] = deque()
        self._unpatched: deque[HeldRange] = deque()
        """Those that the current later reading has still to pass."""
        self._messages: list[Message] = []
        """What it has given so far for the first of them."""
        self._messages_size = 0

    def __bool__(self) -> bool:
        return bool(self._ranges)

    @property
    def first(self) -> HeldRange:
        return self._ranges[0]

    @property
    def last(self) -> HeldRange:
        return self._ranges[-1]

    def add(self, start: int, read: Read, hidden: Set[str]) -> None:
        self._ranges.append(HeldRange(start, read, frozenset(hidden if may_lack_rows(start, read) else ())))
        self.size += self.last.size

    def begin_reading(self) -> None:
        """A new group starts at the first range."""
        self._unpatched, self._messages, self._messages_size = self._ranges.copy(), [], 0

    def end_reading(self, hidden: Set[str]) -> None:
        """The group is replaced. It also counts as a try for each range that it had no need to read."""
        for held in self._unpatched:
            held.tries += held.missing <= hidden
        self._unpatched.clear()

    def can_gain(self, hidden: Set[str]) -> bool:
        """Whether the rest of the current reading can still supply a missing table."""
        return any(not held.missing <= hidden for held in self._unpatched)

    def patch(self, read: Read, hidden: Set[str]) -> bool:
        """Takes the later reading's next item, and tells whether that reading has now passed every range.

        Such a reading has one WAL entry's rows in each message, that of its last entry. This is what tells
        the range of each row: the messages of two readings do not otherwise end at the same offsets.
        """
        item = read.item
        while self._unpatched and item.end >= self._unpatched[0].end:
            held = self._unpatched.popleft()
            if item.end == held.end and isinstance(item, Message):
                self._messages.append(item)
            # A range whose missing tables were all given up may have been delivered meanwhile.
            if self._ranges and held.start >= self.first.start:
                self.size -= held.size
                held.patch(self._messages, hidden, read.wal_end)
                self.size += held.size
            self._messages, self._messages_size = [], 0
        if self._unpatched and isinstance(item, Message) and item.end > self._unpatched[0].start:
            self._messages.append(item)
            self._messages_size += size_of(item)
        return not self._unpatched

    def exceeds(self, size: int) -> bool:
        """A range is small when its rows were hidden, and can turn out to be of any size."""
        # One WAL entry must get through, however large it is.
        return len(self._ranges) + len(self._messages) > 2 and self.size + self._messages_size > size

    def complete(self, given_up: Set[str]) -> Iterator[HeldRange]:
        """Removes the first ranges, as far as they lack only tables that were given up."""
        while self._ranges and self.first.missing <= given_up:
            self.size -= self.first.size
            yield self._ranges.popleft()

    def missing(self) -> set[str]:
        return {table for held in self._ranges for table in held.missing}


def _has_rows_of(message: Message, tables: frozenset[str]) -> bool:
    if not (message.payload and tables):
        return False
    try:
        return any(name.decode(errors="replace") in tables for name in scan_payload(message.payload).tables())
    except DamagedError:
        # The worker stops at it, and says why.
        return True
