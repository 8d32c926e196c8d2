"""Follows one vgroup's table changes at the end of its WAL."""

from collections.abc import Iterator
from dataclasses import dataclass

from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.ports import Message
from bridge.mirror.queue import Gap, Idle, Overrun, VgroupQueue
from bridge.mirror.safe.changes import TableChanges, table_changes

_UNKNOWN = TableChanges(frozenset([ALL_TABLES]), ())


@dataclass(frozen=True, slots=True)
class PastDrops:
    """Tables that were dropped before the watch began, or that it has reported. They harm no group."""

    tables: tuple[str, ...]


@dataclass(slots=True)
class _Refresh:
    """The watch reads its last entry again, because a vnode's reply without news cannot be seen."""

    barriers: int
    """The number of the worker's barriers that were raised before it began."""
    wal_end: int | None = None
    """The WAL's end as of a reply to it. Every entry that is older than those barriers lies before this."""


class TagWatch:
    """Takes the items of a queue on the changes topic, on the reader's thread.

    Every tag change from the watch's start up to `position` has been yielded by `changes`. The vnode shows an
    entry only once it has applied it, so a consumer group that is made after a report is not harmed by it.
    """

    def __init__(self, queue: VgroupQueue) -> None:
        self.queue = queue
        self.position: int | None = None
        """None until the WAL's end is known, where the watch starts unless it was told an offset."""
        self.confirmed_barriers = 0
        """Every change from before this many of the worker's barriers has been yielded."""
        self._past_before = 0
        self._refresh: _Refresh | None = None

    def refresh(self, barriers: int) -> None:
        """Begins to find out where the WAL ends now, if the worker has raised a new barrier."""
        if self._refresh is None and self.position is not None and barriers > self.confirmed_barriers:
            self._refresh = _Refresh(barriers)
            # A new database's watch starts at 0. TDengine's client accepts a seek to -1, and then fails.
            self.queue.read_from(max(self.position - 1, 0))

    def start_at(self, offset: int) -> None:
        self.position = offset
        self.queue.read_from(offset)

    def rewind(self, offset: int) -> None:
        """Reports the drops from `offset` on once more, as past ones."""
        start = max(offset, self.queue.wal.begin if self.queue.wal else 0)
        if self.position is not None and start < self.position:
            self._past_before = max(self._past_before, self.position)
            self.start_at(start)

    def changes(self) -> Iterator[tuple[TableChanges | PastDrops, int]]:
        """Yields each new change, with the offset before which it lies."""
        if self.position is None and self.queue.wal is not None:
            self.start_at(self.queue.wal.end)
        while (item := self.queue.first()) is not None:
            self.queue.pop()
            if self._refresh and self._refresh.wal_end is None and self.queue.wal:
                self._refresh.wal_end = self.queue.wal.end
            match item:
                case Idle() | Message() | Gap() if item.end <= (self.position or 0):
                    pass
                case Idle():
                    self.position = item.end
                case Message():
                    self.position = item.end
                    changes = table_changes(item.meta)
                    is_past = item.end <= self._past_before
                    yield PastDrops(changes.dropped) if is_past else changes, item.end
                case Gap() | Overrun():
                    # The WAL has expired or was restored under the watch, so it may have missed anything.
                    self.start_at(item.end)
                    yield _UNKNOWN, item.end
        match self._refresh:
            case _Refresh(barriers, int(wal_end)) if wal_end <= (self.position or 0):
                self.confirmed_barriers, self._refresh = barriers, None
