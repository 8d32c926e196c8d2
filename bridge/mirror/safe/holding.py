"""Holds back what was read until the tag watch has seen every change that can have touched it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from bridge.mirror.ports import Message
from bridge.mirror.queue import (
    DroppedUnread,
    Idle,
    Incomplete,
    ReadRequest,
    Stitched,
    VgroupQueue,
    WalItem,
    size_of,
)


@dataclass(frozen=True, slots=True)
class Read:
    item: WalItem
    wal_end: int
    """The WAL's end when the vnode had finished its reply, or later.

    A statement is in the WAL before it is applied, so each one that can have hidden a row lies before this.
    """


def may_lack_rows(start: int, read: Read) -> bool:
    """Whether the range from `start` to the read's end can have an insert that TMQ has hidden."""
    item = read.item
    is_one_change = isinstance(item, Message) and not item.payload and item.end == start + 1
    return isinstance(item, Message | Idle | Stitched) and not is_one_change


class PendingReads:
    """What a private group has read for one vgroup, in order. Used on the reader's thread."""

    def __init__(self) -> None:
        self.size = 0
        self.queue: VgroupQueue | None = None
        """The private group's queue for the vgroup. None while there is no such group."""
        self._reads: deque[Read] = deque()

    @property
    def awaited(self) -> int | None:
        """The offset that the tag watch must reach for the oldest read to be confirmed."""
        return self._reads[0].wal_end if self._reads else None

    def restart(self, position: ReadRequest) -> None:
        """Forgets what is held, and has the group read from there."""
        self._reads.clear()
        self.size = 0
        if self.queue is not None:
            self.queue.read_from(position.offset, position.cut)

    def fetch(self) -> None:
        queue = self.queue
        while queue is not None and queue.wal is not None and (item := queue.first()) is not None:
            if isinstance(item, Incomplete | DroppedUnread):
                raise AssertionError("a subscription queues only what moves the position")
            queue.pop()
            self._reads.append(Read(item, queue.wal.end))
            self.size += size_of(item)

    def confirmed(self, watched_to: int) -> Iterator[Read]:
        """The reads for which every overlapping tag change has been reported, if there was any."""
        while self._reads and self._reads[0].wal_end <= watched_to:
            read = self._reads.popleft()
            self.size -= size_of(read.item)
            yield read
