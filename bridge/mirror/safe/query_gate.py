"""Lets a vgroup's rows from a query topic through to its worker, once they are known to be complete.

SET TAG hides a table from a query topic only while the vnode applies it. So no new group is needed: what was
still held at the report is read again.

DROP TABLE does need a new group. An older one still looks for the table, and a request that meets one of its
blocks fails. The client hides that and asks again. If the message would have been whole, every try fails. If
it is cut, or follows a cut, a try can succeed, with other tables' blocks missing or repeated.

docs/query-topics.md has its states.
"""

import math
from dataclasses import dataclass, field

from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.policy import Policy
from bridge.mirror.queue import DroppedUnread, Incomplete, ReadRequest, VgroupQueue, cut_of
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.gate import Gate

# A vnode that works answers a seek within this time.
_SILENCE_S = 1
# The position of a vgroup with no matching rows moves on within three periods of `Policy.release_s`.
_STANDSTILL_PERIODS = 4
# Only reading again shows that the tables named so far are no longer in doubt.
_SUSPECTED_S = 2


@dataclass(frozen=True, slots=True)
class Rereading:
    reading_since: float
    spoiled_since: float | None = None
    """Since then, no reading has lasted long enough to be of use."""


@dataclass(slots=True)
class Tolerating:
    changed_at: float
    reading_since: float
    suspects: set[str] = field(default_factory=set)
    """The tables whose tags were set since the reading last began again. Any item may lack their rows."""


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
    moved_at: float = math.inf
    """When the position last moved, or could not for want of room."""
    answered_at: float = math.inf
    """The same, or when the vnode was last known to have answered after the latest drop."""


class QueryGate(Gate):
    """Delivers a read that overlapped a tag change only after naming the table incomplete."""

    def __init__(self, queue: VgroupQueue, policy: Policy) -> None:
        super().__init__(queue, policy)
        self._tags: Rereading | Tolerating = Rereading(0)
        self._group: Spoiled | Sound | Stale = Sound()
        self._next_group: Sound | Stale = Sound()
        """The state in which the group that was last ordered will begin."""
        self._first_end = 0
        """The WAL's end as the group was told it at its start, which is no answer to a request for rows."""

    @property
    def needs_group(self) -> bool:
        return isinstance(self._group, Spoiled)

    @property
    def is_busy(self) -> bool:
        # A new group would have to read the cut entry from its start.
        return not self.needs_group and self.position.cut is not None and self.has_room

    def group_ordered(self) -> None:
        self._next_group = Sound()

    def change_group(self) -> None:
        self._group, self._next_group, self.rows = self._next_group, Sound(), None
        self._read_again()

    def attach(self, rows: VgroupQueue, entry_by_entry: bool) -> None:
        self.rows = rows
        self._first_end = self._wal_end
        self._read_again()

    def give_up_hidden(self) -> None:
        """Does nothing, since a query topic's group hides no table for good."""

    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        self._follow_worker()
        offset, cut = self.position.offset, self.position.cut
        if changes.dropped and offset is not None and (cut or offset < watched_to - 1):
            self.warn(DroppedUnread(changes.dropped))
        if changes.dropped or ALL_TABLES in changes.retagged:
            self._heed_drop(watched_to)
        if changes.retagged and offset is not None:
            self._heed_tag_change(changes.retagged, now)

    def step(self, watched_to: int, now: float) -> None:
        self._follow_worker()
        if isinstance(self._tags, Tolerating) and now - self._tags.changed_at >= self._policy.calm_s:
            self._tags = Rereading(now)
            self._read_again()
        position = self.position
        for read in self._confirmed_reads(watched_to):
            if self._is_before_drop and (cut_of(read.item) or self.position.cut):
                self._spoil()
                continue
            if isinstance(self._tags, Tolerating) and self._tags.suspects:
                self.warn(Incomplete(frozenset(self._tags.suspects)))
            self._deliver(read.item)
        has_moved = self.position is not position
        match self._tags:
            case Tolerating(_, since, suspects) if suspects and has_moved and now - since >= _SUSPECTED_S:
                self._tags.reading_since = now
                self._read_again()
        if isinstance(self._group, Stale):
            self._check_progress(self._group, has_moved, now)

    def _heed_tag_change(self, tables: frozenset[str], now: float) -> None:
        match self._tags:
            case Rereading(reading_since, spoiled_since):
                if spoiled_since is None or now - reading_since >= self._policy.short_reading_s:
                    spoiled_since = now
                is_hopeless = now - spoiled_since >= self._policy.patience_s
                self._tags = Tolerating(now, now) if is_hopeless else Rereading(now, spoiled_since)
                self._read_again()
            case Tolerating() as tolerating:
                tolerating.changed_at = now
                tolerating.suspects |= tables

    def _heed_drop(self, watched_to: int) -> None:
        self._next_group = Stale(watched_to)
        match self._group:
            case Sound():
                self._group = Stale(watched_to)
            case Stale() as stale:
                stale.drop_before = watched_to
        if not self.awaited:
            # A vnode with no matching rows is silent too, but the seek makes it answer.
            self._read_again()

    def _check_progress(self, stale: Stale, has_moved: bool, now: float) -> None:
        may_move = self._is_before_drop and self.has_room and self.rows is not None and not self.awaited
        if has_moved or not may_move or stale.moved_at == math.inf:
            stale.moved_at = stale.answered_at = now
        elif self._wal_end >= max(stale.drop_before, self._first_end + 1) and not self.position.cut:
            stale.answered_at = now
        standstill_s = _STANDSTILL_PERIODS * self._policy.release_s
        if now - stale.answered_at > _SILENCE_S or now - stale.moved_at > standstill_s:
            self._spoil()

    def _spoil(self) -> None:
        self._group = Spoiled()
        self._read_again()

    def _follow_worker(self) -> None:
        if self._take_new_request():
            self._read_again()

    def _read_again(self) -> None:
        if isinstance(self._tags, Tolerating):
            self._tags.suspects.clear()
        self._read_from(ReadRequest(None) if self.needs_group else self.position)

    @property
    def _is_before_drop(self) -> bool:
        offset = self.position.offset
        return isinstance(self._group, Stale) and offset is not None and offset < self._group.drop_before

    @property
    def _wal_end(self) -> int:
        """The WAL's end as of the vnode's last reply to the private group."""
        return self.rows.wal.end if self.rows is not None and self.rows.wal is not None else 0
