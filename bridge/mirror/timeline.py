"""When a vgroup's WAL reached which end, so that an offset can be given an age."""

import threading
from bisect import bisect_right

_MAX_SAMPLES = 1024


class Timeline:
    """Safe to share between threads."""

    def __init__(self, subscribed_at: float) -> None:
        # Each end, and the last Unix time at which the client showed it.
        self._ends: list[tuple[int, float]] = []
        self._subscribed_at = subscribed_at
        self._lock = threading.Lock()

    def add(self, end: int, unix_time: float) -> None:
        with self._lock:
            while self._ends and self._ends[-1][0] >= end:
                self._ends.pop()
            self._ends.append((end, unix_time))
            if len(self._ends) > _MAX_SAMPLES:
                self._thin()

    def forget_before(self, offset: int) -> None:
        with self._lock:
            del self._ends[: max(self._count_up_to(offset) - 3, 0)]

    def likely_after(self, offset: int) -> float | None:
        """The last time at which the WAL seemed not to have passed `offset`. Too late if replies stalled."""
        with self._lock:
            count = self._count_up_to(offset)
            return self._ends[count - 1][1] if count else None

    def surely_after(self, offset: int) -> float | None:
        """A time at which the WAL had not passed `offset`, however long a reply took to be seen."""
        with self._lock:
            count = self._count_up_to(offset)
            # An end was asked for once the end before it had come, which was after the last look at a third.
            return self._ends[count - 3][1] if count >= 3 else self._subscribed_at if count else None

    def _count_up_to(self, offset: int) -> int:
        return bisect_right(self._ends, offset, key=lambda sample: sample[0])

    def _thin(self) -> None:
        step_s = max(self._ends[-1][1] - self._ends[0][1], 1) / (_MAX_SAMPLES / 2)
        self._ends = sorted({sample[1] // step_s: sample for sample in reversed(self._ends)}.values())
