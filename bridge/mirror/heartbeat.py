"""Finds out up to when a vgroup's mirror is complete, and says when the next heartbeat is due."""

import math

from bridge.mirror.barrier import Barrier
from bridge.mirror.holes import Holes, own_holes
from bridge.mirror.ports import Clock
from bridge.mirror.queue import VgroupQueue

# The barrier is raised this long before a heartbeat, so that a vgroup which keeps up has just passed it.
_LEAD_S = 0.75


class HeartbeatTimer:
    """Lives for one acquire, on the worker's thread.

    A heartbeat tells the offsets of the rows that it claims, and those are known only after their commit.
    """

    def __init__(self, queue: VgroupQueue, interval_s: float, clock: Clock) -> None:
        self.complete_until: float | None = None
        """Each row that the WAL had at this Unix time is committed, or lies in a hole that is."""
        self._queue = queue
        self._interval_s = interval_s
        self._clock = clock
        self._raised: tuple[float, Barrier] | None = None
        self._pending_until: float | None = None
        """What `complete_until` becomes with the next commit."""
        self._ask_at = clock.monotonic()
        self._beat_at = self._ask_at + _LEAD_S

    def follow(self, offset: int, cut: str | None, has_news: bool) -> None:
        """Takes the position of the pending transaction, and whether that has any record or new hole."""
        if self._clock.monotonic() >= self._ask_at:
            self._ask_at = math.inf
            # The time is read first, so that the WAL's end in the answer is at least as new.
            self._raised = self._raised or (self._clock.time(), Barrier(self._queue))
        if self._raised and self._raised[1].follow(offset, cut):
            self._pending_until, self._raised = self._raised[0], None
        if self._pending_until is not None and not has_news:
            self.complete_until, self._pending_until = self._pending_until, None

    @property
    def is_due(self) -> bool:
        return self._clock.monotonic() >= self._next_beat_at

    @property
    def wait_s(self) -> float:
        return min(self._ask_at, self._next_beat_at) - self._clock.monotonic()

    def sent(self) -> None:
        self._beat_at = self._clock.monotonic() + self._interval_s
        self._ask_at = self._beat_at - _LEAD_S

    @property
    def _next_beat_at(self) -> float:
        """It waits for the commit that lets it claim more."""
        return self._beat_at if self._pending_until is None else math.inf


def incomplete_stables(holes: Holes) -> tuple[str, ...] | None:
    """The supertables and normal tables that may lack rows, or None if any may."""
    holes = own_holes(holes)
    if not all(hole.stables for hole in holes):
        return None
    return tuple(sorted({stable for hole in holes for stable in hole.stables}))
