"""Lets a vgroup's rows from a query topic through to its worker, once they are known to be complete.

SET TAG hides a table from a query topic only while the vnode applies it. So no new group is needed: what was
unconfirmed at the report is read again.

| State      | At a tag change                    | Leaves for                                          |
|------------|------------------------------------|-----------------------------------------------------|
| Unwatched  | Nothing                            | Passing, with a group that is newer than the watch  |
| Passing    | Reads again                        | Tolerating, if that gets nowhere for too long       |
| Tolerating | Names the table as incomplete      | Passing, once no tag has been set for a while       |
"""

from dataclasses import dataclass

from bridge.mirror.policy import Policy
from bridge.mirror.queue import DroppedUnread, Incomplete, ReadRequest, VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.gate import Need
from bridge.mirror.safe.holding import Unconfirmed
from bridge.mirror.safe.outlet import Outlet


@dataclass(frozen=True, slots=True)
class Unwatched:
    pass


@dataclass(frozen=True, slots=True)
class Passing:
    reading_since: float
    spoiled_since: float | None = None
    """Since then, no reading has lasted long enough to be of use."""


@dataclass(frozen=True, slots=True)
class Tolerating:
    changed_at: float


class QueryGate:
    """A `Gate`. It delivers a read that overlapped a tag change only after naming the table incomplete."""

    holds_ranges = False

    def __init__(self, queue: VgroupQueue, policy: Policy) -> None:
        self.unconfirmed = Unconfirmed()
        self._outlet = Outlet(queue)
        self._policy = policy
        self._state: Unwatched | Passing | Tolerating = Unwatched()

    @property
    def has_room(self) -> bool:
        return self._outlet.queue.fill + self.unconfirmed.size / self._policy.queue_bytes < 1

    @property
    def need(self) -> Need:
        return Need.NEW_GROUP if isinstance(self._state, Unwatched) else Need.NOTHING

    def replace_group(self) -> None:
        if isinstance(self._state, Unwatched):
            self._state = Passing(0)

    def attach(self, queue: VgroupQueue | None, now: float) -> None:
        self.unconfirmed.queue = queue
        self._read_again()

    def tables_changed(self, changes: TableChanges, now: float) -> None:
        self._follow_worker()
        if changes.dropped and self._is_behind:
            self._outlet.warn(DroppedUnread(changes.dropped))
        if not changes.retagged or self._outlet.position.offset is None:
            return
        match self._state:
            case Passing(reading_since, spoiled_since):
                if spoiled_since is None or now - reading_since >= self._policy.short_reading_s:
                    spoiled_since = now
                is_hopeless = now - spoiled_since >= self._policy.query_patience_s
                self._state = Tolerating(now) if is_hopeless else Passing(now, spoiled_since)
                self._read_again()
            case Tolerating():
                self._state = Tolerating(now)
                self._outlet.warn(Incomplete(changes.retagged))

    def step(self, watched_to: int, now: float) -> None:
        self._follow_worker()
        if isinstance(self._state, Tolerating) and now - self._state.changed_at >= self._policy.calm_s:
            self._state = Passing(now)
        if self.has_room:
            self.unconfirmed.fetch()
        for read in self.unconfirmed.confirmed(watched_to):
            self._outlet.deliver(read.item)

    def _follow_worker(self) -> None:
        if self._outlet.take_new_request():
            self._read_again()

    def _read_again(self) -> None:
        is_unwatched = isinstance(self._state, Unwatched)
        self.unconfirmed.restart(ReadRequest(None) if is_unwatched else self._outlet.position)

    @property
    def _is_behind(self) -> bool:
        queue, offset = self.unconfirmed.queue, self._outlet.position.offset
        return offset is not None and (queue is None or queue.wal is None or offset < queue.wal.end)
