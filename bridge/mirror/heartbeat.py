"""Finds out up to when a vgroup's mirror is complete, and says when the next heartbeat is due."""

import math

from bridge.mirror.barrier import Barrier
from bridge.mirror.ports import Clock
from bridge.mirror.queue import VgroupQueue

# The barrier is raised this long before a heartbeat, so that a vgroup which keeps up has just passed it.
_LEAD_S = 0.75


class HeartbeatTimer:
    """Lives for one acquire, on the worker's thread."""

    def __init__(self, queue: VgroupQueue, interval_s: float, clock: Clock) -> None:
        self.complete_until: float | None = None
        """Each row that the WAL had at this Unix time is committed, or is in the pending transaction."""
        self._queue = queue
        self._interval_s = interval_s
        self._clock = clock
        self._raised: tuple[float, Barrier] | None = None
        self._ask_at = clock.monotonic()
        self._beat_at = self._ask_at + _LEAD_S

    def follow(self, offset: int, cut: str | None) -> None:
        """Takes the position of the pending transaction."""
        if self._clock.monotonic() >= self._ask_at:
            self._ask_at = math.inf
            # The time is read first, so that the WAL's end in the answer is at least as new.
            self._raised = self._raised or (self._clock.time(), Barrier(self._queue))
        if self._raised and self._raised[1].follow(offset, cut):
            self.complete_until, self._raised = self._raised[0], None

    @property
    def is_due(self) -> bool:
        return self._clock.monotonic() >= self._beat_at

    @property
    def wait_s(self) -> float:
        return min(self._ask_at, self._beat_at) - self._clock.monotonic()

    def sent(self) -> None:
        self._beat_at = self._clock.monotonic() + self._interval_s
        self._ask_at = self._beat_at - _LEAD_S
