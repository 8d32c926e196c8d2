"""Moves a query topic's position over rows that its filter rejects.

A vnode holds back a request for which it finds no row. The position then stands still, until the WAL
expires under it. A seek to that same position makes the vnode release the request, and its reply states the
WAL's end. A reply that comes at once, with a new end and no message, must be to a held request. That request
was held because it had read the whole WAL, so the topic has nothing before that end.

| State      | Event                                                     | Next state                     |
|------------|-----------------------------------------------------------|--------------------------------|
| Waiting    | A period passes                                           | Released, after a seek         |
| Released   | A new end, beyond the position, comes promptly            | Confirming                     |
| Released   | A period passes                                           | Released, after another seek   |
| Released   | The same position is requested again, so the cursor seeks | Released, from that seek       |
| Confirming | A period passes, for the first time                       | Confirming, after another seek |
| Confirming | A period passes, for the second time                      | Waiting; the cursor skips on   |
| any        | A message, a new vgroup, or the cursor loses its place    | Waiting                        |

A safe reading requests the same position again after each tag change. That voids nothing in any state, or
frequent tag changes would keep the position from ever moving.
"""

from dataclasses import dataclass, replace

from bridge.mirror.cursor import VgroupCursor
from bridge.mirror.ports import Source, WalRange

_PROMPT_S = 0.5
# Rows that were being written at the time of the seek have this many periods to arrive.
_QUIET_PERIODS = 2


@dataclass(frozen=True, slots=True)
class Waiting:
    """The cursor has stood still since this time."""

    since: float


@dataclass(frozen=True, slots=True)
class Released:
    """A seek at this time has released the request, if one was held."""

    since: float
    end_before: int
    """The WAL's end as the client knew it before that seek."""


@dataclass(frozen=True, slots=True)
class Confirming:
    """The WAL seems to hold nothing for the topic before `end`. A message would still disprove that."""

    since: float
    """The time of the last seek."""
    end: int
    quiet_periods: int = 0


class HeldRequest:
    """Releases one vgroup's held request now and then, and moves its cursor on, on the reader's thread."""

    def __init__(self, cursor: VgroupCursor, source: Source, period_s: float, now: float) -> None:
        self.state: Waiting | Released | Confirming = Waiting(now)
        self._offset = cursor.state.offset
        """Where the cursor stands. The state is void once it has moved."""
        self._request = cursor.queue.request
        self._cursor = cursor
        self._source = source
        self._period_s = period_s

    def restart(self, now: float) -> None:
        """Forgets what it has seen. Any message calls for this, since even a stale one brings a new end."""
        self.state, self._offset = Waiting(now), self._cursor.state.offset

    def awaits_reply(self, now: float) -> bool:
        return not isinstance(self.state, Waiting) and now - self.state.since <= _PROMPT_S

    def before_poll(self, now: float) -> None:
        """Before the cursor's own `before_poll`, which seeks if there is a new request."""
        queue = self._cursor.queue
        is_new, self._request = queue.request is not self._request, queue.request
        # The cursor's seek releases the held request, just as `_release` would, and uses up its reply. So the
        # wait for that reply begins now.
        if is_new and isinstance(self.state, Released) and self._request.offset == self._offset:
            wal = (self._source.assignment() or {}).get(queue.vgroup)
            self.state = Released(now, wal.end) if wal else Waiting(now)

    def step(self, now: float) -> None:
        """After the cursor has been told the WAL's range and a position, with no message."""
        state, offset, wal = self.state, self._cursor.reading_at, self._cursor.wal
        if offset is None or offset != self._offset or wal is None:
            self.restart(now)
        elif self.awaits_reply(now):
            if isinstance(state, Released) and wal.end != state.end_before and wal.end > offset:
                self.state = Confirming(state.since, wal.end)
        elif now - state.since >= self._period_s:
            self._release(offset, wal, now)

    def _release(self, offset: int, wal: WalRange, now: float) -> None:
        if not self._source.seek(self._cursor.queue.vgroup, offset):
            self.restart(now)
            return
        match self.state:
            case Waiting() | Released():
                self.state = Released(now, wal.end)
            case Confirming(quiet_periods=periods) as state if periods + 1 < _QUIET_PERIODS:
                self.state = replace(state, since=now, quiet_periods=periods + 1)
            case Confirming(end=end):
                self._cursor.skip_to(end)
                self.restart(now)
