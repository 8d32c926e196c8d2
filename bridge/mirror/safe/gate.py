"""What a safe reading asks of the part that decides for one vgroup."""

from enum import Enum, auto
from typing import Protocol

from bridge.mirror.queue import VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.holding import PendingReads
from bridge.mirror.safe.outlet import Outlet


class Need(Enum):
    """What a vgroup wants of the private group, which all vgroups of a process share."""

    NOTHING = auto()
    """It has nothing to read, so the group can be replaced at no cost."""
    ANY_GROUP = auto()
    """It is reading, and would only lose time if the group were replaced."""
    THIS_GROUP = auto()
    """It is in the middle of work that it would have to begin again."""
    NEW_GROUP = auto()
    """It cannot go on until the group is replaced."""


class Gate(Protocol):
    """Stands between a private group's queue and the worker's queue. Used on the reader's thread."""

    pending: PendingReads
    outlet: Outlet

    def need(self, now: float) -> Need: ...

    @property
    def has_room(self) -> bool:
        """Whether it and the worker's queue together hold less than `queue_bytes`."""

    @property
    def holds_ranges(self) -> bool:
        """Whether the next group must read entry by entry."""

    def replace_group(self, now: float) -> None:
        """The group ends, and a new one will be made, which no tag change reported so far can harm."""

    def attach(self, queue: VgroupQueue | None, now: float) -> None:
        """The private group's queue for the vgroup, or None while there is none."""

    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        """A report of the tag watch, on entries before the offset `watched_to`."""

    def step(self, watched_to: int, now: float) -> None:
        """Moves items on. Every tag change before the offset `watched_to` has been reported."""
