"""What the gates of both kinds of topic share: holding a read until the tag watch has passed it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message
from bridge.mirror.queue import (
    DroppedUnread,
    Idle,
    Incomplete,
    ReadRequest,
    Stitched,
    VgroupQueue,
    WalItem,
    cut_of,
    size_of,
)
from bridge.mirror.safe.changes import TableChanges


@dataclass(frozen=True, slots=True)
class Read:
    item: WalItem
    wal_end: int
    """The WAL's end when the vnode had finished its reply, or later.

    A statement is in the WAL before it is applied, so each one that can have hidden a row lies before this.
    """

    def may_lack_rows(self, start: int) -> bool:
        """Whether the range from `start` to the item's end can have an insert that TMQ has hidden."""
        item = self.item
        is_one_change = isinstance(item, Message) and not item.payload and item.end == start + 1
        return isinstance(item, Message | Idle | Stitched) and not is_one_change


class Gate(ABC):
    """Moves one vgroup's items from the private group's queue to the worker's, on the reader's thread."""

    def __init__(self, queue: VgroupQueue, policy: Policy) -> None:
        self.queue = queue
        """The worker's queue."""
        self.rows: VgroupQueue | None = None
        """The private group's queue. None while no group was made since the watch began."""
        self.position = ReadRequest(None)
        """Where the worker's next item must start. Its offset is None while the worker wants nothing."""
        self._policy = policy
        self._request = queue.request
        self._unconfirmed: deque[Read] = deque()
        self._unconfirmed_size = 0

    @property
    @abstractmethod
    def needs_group(self) -> bool:
        """Whether only a new group can give it all the rows."""

    @property
    @abstractmethod
    def is_busy(self) -> bool:
        """Whether it has work to finish with the present group before the next is ordered."""

    @property
    def is_patching(self) -> bool:
        """Whether it is completing held ranges, which the next group should not cut short."""
        return False

    @property
    def is_in_first_range(self) -> bool:
        """Whether the next group would have to begin that patch again from the same place."""
        return False

    @property
    def is_waiting(self) -> bool:
        """Whether the worker gets nothing until there is a new group."""
        return self.position.offset is not None and (self.rows is None or self.needs_group)

    @property
    def reads_in_vain(self) -> bool:
        """Whether the group that is ordered will have to read again whatever the present one reads now."""
        return False

    @property
    def holds_ranges(self) -> bool:
        return False

    def wants_patch(self, is_young: bool) -> bool:
        """Whether the next group should read entry by entry, so that what is held need not be discarded.

        `is_young` says that the present group has come only lately, so that changes seem to be frequent.
        """
        return False

    @abstractmethod
    def group_ordered(self) -> None:
        """Notes that a group is about to be made, which every change reported from now on may harm."""

    @abstractmethod
    def change_group(self) -> None:
        """Leaves the present group for the one that was last ordered."""

    @abstractmethod
    def attach(self, rows: VgroupQueue, entry_by_entry: bool) -> None:
        """Begins to read through the present group's queue for the vgroup."""

    @abstractmethod
    def give_up_hidden(self) -> None:
        """Goes on without the tables that the present group hides, because no new group can be had."""

    @abstractmethod
    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        """Takes a report of the tag watch, on entries before the offset `watched_to`."""

    @abstractmethod
    def step(self, watched_to: int, now: float) -> None:
        """Moves items on. Every tag change before the offset `watched_to` has been reported."""

    @property
    def has_room(self) -> bool:
        return self.queue.fill + self._unconfirmed_size / self._policy.queue_bytes < 1

    @property
    def has_news(self) -> bool:
        """Whether the group has read something, or the worker asks for another position."""
        has_rows = self.rows is not None and self.rows.first() is not None
        return has_rows or self.queue.request is not self._request

    @property
    def awaited(self) -> int:
        """The offset that the tag watch must reach to confirm every read, or 0 if none waits."""
        return self._unconfirmed[-1].wal_end if self._unconfirmed else 0

    def collect(self) -> None:
        """Takes what the group has read, as far as there is room, and delivers nothing yet."""
        rows = self.rows
        while rows and rows.wal and (item := rows.first()) is not None and self.has_room:
            if isinstance(item, Incomplete | DroppedUnread):
                raise AssertionError("a subscription queues only what moves the position")
            rows.pop()
            self._unconfirmed.append(Read(item, rows.wal.end))
            self._unconfirmed_size += size_of(item)

    def close(self) -> None:
        self._read_from(ReadRequest(None))
        self.queue.close()

    def warn(self, item: Incomplete | DroppedUnread) -> None:
        self.queue.put(self._request, item)

    def _deliver(self, item: WalItem) -> None:
        self.queue.put(self._request, item)
        self.position = ReadRequest(item.end, cut_of(item))

    def _take_new_request(self) -> bool:
        """Whether the worker has asked for another position, which voids all that is held for it."""
        request = self.queue.request
        if request is self._request:
            return False
        self._request = self.position = request
        return True

    def _read_from(self, position: ReadRequest) -> None:
        """Forgets the reads that wait for the watch, and has the group read from there."""
        self._unconfirmed.clear()
        self._unconfirmed_size = 0
        if self.rows is not None:
            self.rows.read_from(position.offset, position.cut)

    def _confirmed_reads(self, watched_to: int) -> Iterator[Read]:
        """Takes what the group has read, and yields the reads whose every tag change has been reported."""
        self.collect()
        reads = self._unconfirmed
        while reads and reads[0].wal_end <= watched_to:
            read = reads.popleft()
            self._unconfirmed_size -= size_of(read.item)
            yield read
