"""Lets a vgroup's rows from a query topic through to its worker, once they are known to be complete.

SET TAG hides a table from a query topic only while the vnode applies it. So no new group is needed: what was
still held at the report is read again.

| State      | At a tag change                    | Leaves for                                          |
|------------|------------------------------------|-----------------------------------------------------|
| Rereading  | Reads again                        | Tolerating, if that gets nowhere for too long       |
| Tolerating | Names the table as incomplete      | Rereading, once no tag has been set for a while     |

DROP TABLE does need a new group. An older one still looks for the table, and a request that meets one of its
blocks fails. The client hides that and asks again. If the message would have been whole, every try fails. If
it is cut, or follows a cut, a try can succeed, with other tables' blocks missing or repeated.

| Group   | Means                                        | Leaves for                                        |
|---------|----------------------------------------------|---------------------------------------------------|
| Spoiled | Nothing is read. A vgroup begins here        | Sound, with a new group                           |
| Sound   | No table was dropped since it was made       | Stale, at a drop                                  |
| Stale   | Before a drop, only whole messages are taken | Spoiled, at a cut or a silence before that drop   |
"""

from dataclasses import dataclass

from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.policy import Policy
from bridge.mirror.queue import DroppedUnread, Incomplete, ReadRequest, VgroupQueue, cut_of
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.gate import Need
from bridge.mirror.safe.holding import PendingReads
from bridge.mirror.safe.outlet import Outlet

# A vnode that works answers a seek within this time.
_SILENCE_S = 1
# The position of a vgroup with no matching rows moves on within three periods of `Policy.release_s`.
_STANDSTILL_PERIODS = 4


@dataclass(frozen=True, slots=True)
class Rereading:
    reading_since: float
    spoiled_since: float | None = None
    """Since then, no reading has lasted long enough to be of use."""


@dataclass(frozen=True, slots=True)
class Tolerating:
    changed_at: float


@dataclass(frozen=True, slots=True)
class Spoiled:
    pass


@dataclass(frozen=True, slots=True)
class Sound:
    pass


@dataclass(slots=True)
class Stale:
    drop_before: int
    """Every table that was dropped since the group was made has its rows before this offset."""
    moved_at: float
    """When the position last moved, or could not for want of room."""
    answered_at: float
    """The same, or when the vnode was last known to have answered after the latest drop."""


class QueryGate:
    """A `Gate`. It delivers a read that overlapped a tag change only after naming the table incomplete."""

    holds_ranges = False

    def __init__(self, queue: VgroupQueue, policy: Policy) -> None:
        self.pending = PendingReads()
        self.outlet = Outlet(queue)
        self._policy = policy
        self._tags: Rereading | Tolerating = Rereading(0)
        self._group: Spoiled | Sound | Stale = Spoiled()

    @property
    def has_room(self) -> bool:
        return self.outlet.queue.fill + self.pending.size / self._policy.queue_bytes < 1

    def need(self, now: float) -> Need:
        if isinstance(self._group, Spoiled):
            return Need.NEW_GROUP
        return Need.ANY_GROUP if self.outlet.position.cut and self.has_room else Need.NOTHING

    def replace_group(self, now: float) -> None:
        self._group = Sound()
        self.attach(None, now)

    def attach(self, queue: VgroupQueue | None, now: float) -> None:
        self.pending.queue = queue
        self._read_again()

    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        self._follow_worker()
        offset, cut = self.outlet.position.offset, self.outlet.position.cut
        if changes.dropped and offset is not None and (cut or offset < watched_to - 1):
            self.outlet.warn(DroppedUnread(changes.dropped))
        if changes.dropped or ALL_TABLES in changes.retagged:
            self._heed_drop(watched_to, now)
        if changes.retagged and offset is not None:
            self._heed_tag_change(changes.retagged, now)

    def step(self, watched_to: int, now: float) -> None:
        self._follow_worker()
        if isinstance(self._tags, Tolerating) and now - self._tags.changed_at >= self._policy.calm_s:
            self._tags = Rereading(now)
        if self.has_room:
            self.pending.fetch()
        position = self.outlet.position
        for read in self.pending.confirmed(watched_to):
            if self._is_before_drop and (cut_of(read.item) or self.outlet.position.cut):
                self._spoil()
            else:
                self.outlet.deliver(read.item)
        if isinstance(self._group, Stale):
            self._check_progress(self._group, self.outlet.position is not position, now)

    def _heed_tag_change(self, tables: frozenset[str], now: float) -> None:
        match self._tags:
            case Rereading(reading_since, spoiled_since):
                if spoiled_since is None or now - reading_since >= self._policy.short_reading_s:
                    spoiled_since = now
                is_hopeless = now - spoiled_since >= self._policy.query_patience_s
                self._tags = Tolerating(now) if is_hopeless else Rereading(now, spoiled_since)
                self._read_again()
            case Tolerating():
                self._tags = Tolerating(now)
                self.outlet.warn(Incomplete(tables))

    def _heed_drop(self, watched_to: int, now: float) -> None:
        match self._group:
            case Sound():
                self._group = Stale(watched_to, now, now)
            case Stale() as stale:
                stale.drop_before = watched_to
        if self.pending.awaited is None:
            # A vnode with no matching rows is silent too, but the seek makes it answer.
            self._read_again()

    def _check_progress(self, stale: Stale, has_moved: bool, now: float) -> None:
        if has_moved or not (self._is_before_drop and self.has_room) or self.pending.awaited is not None:
            stale.moved_at = stale.answered_at = now
        elif self._wal_end >= stale.drop_before and not self.outlet.position.cut:
            stale.answered_at = now
        standstill_s = _STANDSTILL_PERIODS * self._policy.release_s
        if now - stale.answered_at > _SILENCE_S or now - stale.moved_at > standstill_s:
            self._spoil()

    def _spoil(self) -> None:
        self._group = Spoiled()
        self._read_again()

    def _follow_worker(self) -> None:
        if self.outlet.take_new_request():
            self._read_again()

    def _read_again(self) -> None:
        is_spoiled = isinstance(self._group, Spoiled)
        self.pending.restart(ReadRequest(None) if is_spoiled else self.outlet.position)

    @property
    def _is_before_drop(self) -> bool:
        offset = self.outlet.position.offset
        return isinstance(self._group, Stale) and offset is not None and offset < self._group.drop_before

    @property
    def _wal_end(self) -> int:
        """As of the vnode's last reply to the private group."""
        queue = self.pending.queue
        return queue.wal.end if queue is not None and queue.wal is not None else 0
