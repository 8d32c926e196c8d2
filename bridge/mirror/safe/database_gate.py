"""Lets a vgroup's rows from a database topic through to its worker, once they are known to be complete.

| State      | Event                                                          | Next state               |
|------------|----------------------------------------------------------------|--------------------------|
| any        | The worker asks for an offset, or for nothing                  | Passing, or Parked       |
| Passing    | A tag is set                                                   | Spoiled, or Collecting   |
| Spoiled    | A new group                                                    | Passing                  |
| Collecting | A new group                                                    | Patching                 |
| Patching   | It has passed the last held range, or holds too much           | Collecting               |
| Patching   | The WAL has expired under the held ranges: it gives up on them | Passing                  |
| holding    | No range is held any more, and no table is in doubt            | Passing                  |
| not Parked | A change that names no table                                   | Spoiled                  |

Passing delivers each read once the tag watch has passed it. Spoiled has forgotten its reads, and waits.
The two "holding" states keep each read with the tables that it may lack, and take those from a later group.

A tag change leads to Collecting only if the last readings were spoiled almost at once, since reading again
from scratch would then never get anywhere.
"""

import math
from dataclasses import dataclass, replace

from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message
from bridge.mirror.queue import DroppedUnread, Idle, Incomplete, ReadRequest, VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.drops import DropWatch
from bridge.mirror.safe.gate import Need
from bridge.mirror.safe.holding import PendingReads, Read, may_lack_rows
from bridge.mirror.safe.outlet import Outlet
from bridge.mirror.safe.stitching import HeldRanges

_SHORT_READINGS = 2
# A paused vgroup's group is not replaced, so the names could otherwise pile up for days.
_MAX_HIDDEN = 100_000
# Each later reading can add as much as the first one holds, which is up to `queue_bytes`.
_PATCHED_QUEUES = 16


@dataclass(frozen=True, slots=True)
class Parked:
    pass


@dataclass(frozen=True, slots=True)
class Passing:
    pass


@dataclass(frozen=True, slots=True)
class Spoiled:
    pass


@dataclass(frozen=True, slots=True)
class Collecting:
    held: HeldRanges
    since: float


@dataclass(frozen=True, slots=True)
class Patching:
    held: HeldRanges
    end: int
    """That of the last held range."""


State = Parked | Passing | Spoiled | Collecting | Patching


class DatabaseGate:
    """A `Gate`. It delivers a table's rows of a range only from a group that cannot have hidden that table.

    The exception is a table that it has given up, and each such delivery follows an `Incomplete` item.
    """

    def __init__(self, queue: VgroupQueue, policy: Policy) -> None:
        self.pending = PendingReads()
        self.outlet = Outlet(queue)
        self._policy = policy
        self._state: State = Parked()
        self._drops = DropWatch()
        self._hidden = {ALL_TABLES}
        """The tables whose tags were set since the group was made. Any, for a group older than the watch."""
        self._given_up: dict[str, float] = {}
        """By table, the time of its last tag change."""
        self._reading_since = math.inf
        self._short_readings = 0
        """How many groups in a row were spoiled before they had been of use."""

    @property
    def holds_ranges(self) -> bool:
        return isinstance(self._state, Collecting | Patching) and bool(self._state.held)

    @property
    def has_room(self) -> bool:
        # While patching, the held ranges do not count: they can be delivered only if more is read.
        held = self._state.held.size if isinstance(self._state, Collecting) else 0
        return self.outlet.queue.fill + (self.pending.size + held) / self._policy.queue_bytes < 1

    def need(self, now: float) -> Need:
        match self._state:
            case Parked():
                # A vgroup that was just gained gets its group while the worker acquires it.
                return Need.NEW_GROUP if ALL_TABLES in self._hidden else Need.NOTHING
            case Passing():
                return Need.NOTHING if self._has_caught_up else Need.ANY_GROUP
            case Spoiled():
                return Need.NEW_GROUP
            case Collecting(held, since):
                has_all = held.last.end >= held.last.first.wal_end if held else self._has_caught_up
                is_full = not self.has_room and self.pending.awaited is None
                has_enough = bool(held) and (is_full or now - since >= self._policy.collect_s)
                return Need.NEW_GROUP if has_all or has_enough else self._need_while_busy
            case Patching(held):
                return self._need_while_busy if held.can_gain(self._hidden) else Need.NEW_GROUP

    def replace_group(self, now: float) -> None:
        match self._state:
            case Collecting(held) | Patching(held):
                held.end_reading(self._hidden)
                self._deliver_complete(held, now)
                self._state = Patching(held, held.last.end) if held else Passing()
            case Spoiled():
                self._state = Passing()
        self._hidden = set()
        self.attach(None, now)

    def attach(self, queue: VgroupQueue | None, now: float) -> None:
        self.pending.queue = queue
        self._reading_since = math.inf if queue is None else now
        self._read_again()

    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        self.outlet.queue.note_drops(changes.dropped, watched_to)
        self._hidden |= changes.retagged
        if len(self._hidden) > _MAX_HIDDEN:
            self._hidden = {ALL_TABLES}
        self._given_up |= dict.fromkeys(self._given_up.keys() & changes.retagged, now)

    def step(self, watched_to: int, now: float) -> None:
        if self.outlet.take_new_request():
            self._drops = DropWatch()
            self._enter(Parked() if self.outlet.position.offset is None else Passing())
        if self._given_up:
            self._given_up = {t: at for t, at in self._given_up.items() if now - at < self._policy.calm_s}
        self._heed_tag_changes(now)
        if self.has_room:
            self.pending.fetch()
        for read in self.pending.confirmed(watched_to):
            self._take(read, now)
            self._heed_tag_changes(now)

    def _heed_tag_changes(self, now: float) -> None:
        match self._state:
            case Passing() | Collecting() | Patching() if ALL_TABLES in self._hidden:
                # No table is known to be complete, so nothing that this group reads can be used.
                self._enter(Spoiled())
            case Passing() if not self._hidden <= self._given_up.keys():
                was_short = now - self._reading_since < self._policy.short_reading_s
                self._short_readings = self._short_readings + 1 if was_short else 0
                if self._short_readings < _SHORT_READINGS:
                    self._enter(Spoiled())
                else:
                    self._state = Collecting(HeldRanges(), now)
            case Collecting(held) if not held and self._hidden <= self._given_up.keys():
                self._state = Passing()

    def _take(self, read: Read, now: float) -> None:
        match self._state:
            case Passing():
                self._deliver(read, frozenset(self._hidden if may_lack_rows(self._position, read) else ()))
            case Collecting(held):
                held.add(held.last.end if held else self._position, read, self._hidden)
                self._deliver_complete(held, now)
            case Patching(held, end) if isinstance(read.item, Message | Idle):
                has_ended = held.patch(read, self._hidden)
                self._deliver_complete(held, now)
                if has_ended:
                    self._state = Collecting(held, now)
                    self._take_rest(read, end, now)
                elif held.exceeds(_PATCHED_QUEUES * self._policy.queue_bytes):
                    # This group shows the rows that take the room, so it makes a better first reading.
                    self._enter(Collecting(HeldRanges(), now))
            case Patching(held):
                # The WAL has expired under the held ranges, so what they have is all that there will be.
                self._given_up |= dict.fromkeys(held.missing(), now)
                self._deliver_complete(held, now)
                self._enter(Passing())

    def _take_rest(self, read: Read, start: int, now: float) -> None:
        """The item that ends the patching may reach beyond the held ranges. Its rows then all lie beyond."""
        item = read.item
        if item.end <= start:
            return
        rest = replace(item, start=max(item.start, start)) if isinstance(item, Message) else item
        self._take(replace(read, item=rest), now)

    def _deliver_complete(self, held: HeldRanges, now: float) -> None:
        while True:
            for complete in held.complete(self._given_up.keys()):
                self._deliver(complete.whole(), complete.missing)
            if not held or held.first.tries < self._policy.patch_tries:
                return
            self._given_up |= dict.fromkeys(held.first.missing, now)

    def _deliver(self, read: Read, missing: frozenset[str]) -> None:
        if missing:
            self.outlet.warn(Incomplete(missing))
        if dropped := self._drops.unread_drops(self._position, read):
            self.outlet.warn(DroppedUnread(dropped))
        self.outlet.deliver(read.item)

    def _enter(self, state: State) -> None:
        """Forgets all that is not delivered."""
        self._state = state
        self._read_again()

    def _read_again(self) -> None:
        match self._state:
            case Parked() | Spoiled():
                self.pending.restart(ReadRequest(None))
            case Passing():
                self.pending.restart(self.outlet.position)
            case Collecting(held):
                self.pending.restart(ReadRequest(held.last.end) if held else self.outlet.position)
            case Patching(held):
                held.begin_reading()
                self.pending.restart(self.outlet.position)

    @property
    def _need_while_busy(self) -> Need:
        # A worker that takes nothing must not keep the other vgroups from a new group.
        return Need.THIS_GROUP if self.outlet.queue.fill < 1 else Need.NOTHING

    @property
    def _position(self) -> int:
        return self.outlet.position.offset or 0

    @property
    def _has_caught_up(self) -> bool:
        queue = self.pending.queue
        return queue is not None and queue.wal is not None and self._position >= queue.wal.end
