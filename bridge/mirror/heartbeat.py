"""Finds out up to when a vgroup's mirror is complete, and says when the next heartbeat is due.

| Probe      | Event                                               | Next                                |
|------------|-----------------------------------------------------|-------------------------------------|
| none       | A heartbeat is nearly due                           | Asking the vnode for the WAL's end  |
| Asking     | The tag watch has the answer                        | CatchingUp                          |
| CatchingUp | The worker has converted the WAL up to there        | none; complete as of the question   |
"""

import math
from dataclasses import dataclass

from bridge.mirror.desk import place_of
from bridge.mirror.ports import Clock
from bridge.mirror.queue import VgroupQueue

# The question is asked this long before a heartbeat, so that a vgroup which keeps up has a fresh answer.
_LEAD_S = 0.75


@dataclass(frozen=True, slots=True)
class _Asking:
    unix_time: float
    look_ups: int


@dataclass(frozen=True, slots=True)
class _CatchingUp:
    unix_time: float
    offset: int


class Pulse:
    """Lives for one acquire, on the worker's thread."""

    def __init__(self, queue: VgroupQueue, interval_s: float, clock: Clock) -> None:
        self.complete_until: float | None = None
        """Each row that the WAL had at this Unix time is committed, or is in the pending transaction."""
        self._queue = queue
        self._interval_s = interval_s
        self._clock = clock
        self._probe: _Asking | _CatchingUp | None = None
        self._ask_at = clock.monotonic()
        self._beat_at = self._ask_at + _LEAD_S

    def follow(self, place: int) -> None:
        """`place` is the `place_of` the pending transaction's position."""
        queue = self._queue
        if self._clock.monotonic() >= self._ask_at:
            self._ask_at = math.inf
            if self._probe is None:
                # The time is read first, so that the WAL's end in the answer is at least as new.
                self._probe = _Asking(self._clock.time(), queue.look_ups + 1)
                queue.looked_up()
        if isinstance(self._probe, _Asking) and queue.confirmed_look_ups >= self._probe.look_ups:
            self._probe = _CatchingUp(self._probe.unix_time, queue.confirmed_to)
        if isinstance(self._probe, _CatchingUp) and place >= place_of(self._probe.offset, None):
            self.complete_until, self._probe = self._probe.unix_time, None

    @property
    def is_due(self) -> bool:
        return self._clock.monotonic() >= self._beat_at

    @property
    def wait_s(self) -> float:
        return min(self._ask_at, self._beat_at) - self._clock.monotonic()

    def beaten(self) -> None:
        self._beat_at = self._clock.monotonic() + self._interval_s
        self._ask_at = self._beat_at - _LEAD_S
