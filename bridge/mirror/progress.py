"""Judges whether a vgroup keeps up with its WAL, and whether its copy advances.

Each judge is handed the figures about once a second, for as long as nothing else holds the vgroup up.
"""

from collections import deque

from bridge.mirror.holes import Hole, Holes

# A wait for a new consumer group has its own reason, which the reader gives after 20 s.
_STANDSTILL_S = 25
# A writer that sends a batch each minute makes the lag rise and fall, so only whole minutes are compared.
_TREND_S = 60
# Rows that have waited for less than this are not late, however their number changes.
_LATE_S = 30
_COPY_STANDSTILL_S = 60
_LEAST_ESTIMATE_S = 5


class LagTrend:
    def __init__(self) -> None:
        self.stands_still = False
        """There is unread WAL, and the position has not moved for a while."""
        self.grows = False
        """Rows are late, and the last minute's lowest lag is above that of the minute before."""
        self.is_late = False
        self.is_settled = False
        """It has had a minute's figures."""
        self._lags: deque[tuple[float, int]] = deque()
        self._waiting: tuple[int, float] | None = None
        """A position that has unread WAL after it, and since when."""

    def add(self, now: float, position: int, lag: int, waited_s: float | None, may_rest: bool) -> None:
        """`waited_s` is the age of the oldest unread entry. With `may_rest`, a standstill is normal."""
        if lag == 0 or may_rest:
            self._waiting = None
        elif self._waiting is None or self._waiting[0] != position:
            self._waiting = position, now
        self.stands_still = self._waiting is not None and now - self._waiting[1] >= _STANDSTILL_S

        lags = self._lags
        if self.stands_still:
            # The catch-up that follows must not be compared with the time before.
            lags.clear()
        lags.append((now, lag))
        while now - lags[0][0] > 2 * _TREND_S:
            lags.popleft()
        earlier = [lag for at, lag in lags if now - at >= _TREND_S]
        recent = [lag for at, lag in lags if now - at < _TREND_S]
        self.is_settled = bool(earlier)
        self.is_late = lag > 0 and (waited_s is None or waited_s > _LATE_S)
        self.grows = self.is_late and self.is_settled and min(recent) > min(earlier)


class CopyProgress:
    def __init__(self) -> None:
        self.stands_still = False
        self.left_s: float | None = None
        """An estimate for the first copy, from its pace so far."""
        self._last: tuple[Holes, float] | None = None
        """The copies, and since when they have been as they are."""
        self._first_seen: tuple[Hole, float] | None = None

    def add(self, now: float, copies: Holes, is_outranked: bool) -> None:
        """`is_outranked` says that a backlog of live rows goes first, so that a copy is meant to wait."""
        if not copies:
            self.stands_still, self.left_s, self._last, self._first_seen = False, None, None, None
            return
        if self._last is None or self._last[0] != copies or is_outranked:
            self._last = copies, now
        self.stands_still = now - self._last[1] >= _COPY_STANDSTILL_S

        copy = copies[0]
        if self._first_seen is None or self._first_seen[0].without_progress != copy.without_progress:
            self._first_seen = copy, now
        done, took_s = copy.share - self._first_seen[0].share, now - self._first_seen[1]
        can_tell = done > 0 and took_s >= _LEAST_ESTIMATE_S and not (self.stands_still or is_outranked)
        self.left_s = (1 - copy.share) * took_s / done if can_tell else None
