"""Moves a query topic's position over rows that its filter rejects.

The vnode holds back a request that finds no row, so the position stands still until the WAL expires under it.
A seek releases that request, and its reply states the WAL's end. Only a held request is answered at once
with a new end and no message, and it was held because it had read everything.
"""

from bridge.mirror.ports import Source
from bridge.mirror.track import Track

_PROMPT_S = 0.5
# Rows that were being written at the nudge have this many rounds to arrive.
_QUIET_ROUNDS = 2


class Nudge:
    def __init__(self, track: Track, source: Source, period_s: float, now: float) -> None:
        self._track = track
        self._source = source
        self._period_s = period_s
        self.restart(now)

    def restart(self, now: float) -> None:
        """Also when a message has come, even a stale one."""
        self._at = now
        self._position = self._track.next
        self._end_before: int | None = None
        self._candidate: int | None = None
        self._rounds = 0

    def awaits_reply(self, now: float) -> bool:
        return self._end_before is not None and now - self._at <= _PROMPT_S

    def step(self, now: float) -> None:
        """After each look at the vgroup's WAL and position."""
        track = self._track
        if not track.following or track.wal is None or track.next is None or track.next != self._position:
            self.restart(now)
        elif self.awaits_reply(now):
            if self._candidate is None and track.wal.end != self._end_before and track.wal.end > track.next:
                self._candidate, self._rounds = track.wal.end, 0
        elif now - self._at >= self._period_s:
            if not self._source.seek(track.queue.vgroup, track.next):
                self.restart(now)
                return
            self._at, self._end_before = now, track.wal.end
            self._rounds += 1
            if self._candidate is not None and self._rounds >= _QUIET_ROUNDS:
                track.skip_to(self._candidate)
                self.restart(now)
