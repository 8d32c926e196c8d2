"""When a vgroup's WAL reached which end, so that an offset can be given an age."""

import threading
from bisect import bisect_right

_MAX_SAMPLES = 1024


class Timeline:
    """Samples of one vgroup's WAL end. The reader's thread adds them, and any thread may ask."""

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
        """Keeps the three samples up to `offset` that `surely_after` needs."""
        with self._lock:
            del self._ends[: max(self._count_up_to(offset) - 3, 0)]

    def likely_after(self, offset: int) -> float | None:
        """The last time at which the client showed an end no higher than `offset`.

        The client knows the end only as of the vnode's last reply, so this is too late if replies stalled.
        """
        with self._lock:
            count = self._count_up_to(offset)
            return self._ends[count - 1][1] if count else None

    def surely_after(self, offset: int) -> float | None:
        """A time at which the WAL had not passed `offset`, however long a reply took to be seen."""
        with self._lock:
            count = self._count_up_to(offset)
            # Take the last three ends up to `offset`: A, B and C. The client has one request in flight, so it
            # sent the one that brought C after B had come. B came after the client last showed A. So at
            # that time the vnode had yet to report C, and its WAL was no longer than that.
            return self._ends[count - 3][1] if count >= 3 else self._subscribed_at if count else None

    def _count_up_to(self, offset: int) -> int:
        return bisect_right(self._ends, offset, key=lambda sample: sample[0])

    def _thin(self) -> None:
        """Halves the samples, evenly over time. Of close ones the earliest stays, so no age gets too low."""
        step_s = max(self._ends[-1][1] - self._ends[0][1], 1) / (_MAX_SAMPLES / 2)
        self._ends = sorted({sample[1] // step_s: sample for sample in reversed(self._ends)}.values())
