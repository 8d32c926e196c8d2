"""Lets a vgroup's rows from a database topic through to its worker, once they are known to be complete.

docs/safe-reading.md has its states.
"""

import math
from collections.abc import Set
from dataclasses import replace
from enum import Enum, auto

from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message
from bridge.mirror.queue import DroppedUnread, Idle, Incomplete, ReadRequest, VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.drops import DropWatch
from bridge.mirror.safe.gate import Gate, Read
from bridge.mirror.safe.held_ranges import HeldRange, HeldRanges
from bridge.mirror.safe.restless import RestlessTables

# A paused vgroup's group is not replaced, so the names could otherwise pile up for days.
_MAX_HIDDEN = 100_000
_FEW_HIDDEN = 100
# All vgroups' first readings together may hold this many times `queue_bytes`, and each at least once that.
_HELD_QUEUES = 8
# What one vgroup may hold with the patches, also in times `queue_bytes`.
_PATCHED_QUEUES = 16
# A reply states a WAL end that includes the entries which the vnode is still applying.
_ENTRIES_IN_FLIGHT = 2
# A patch that has read nothing for this long no longer makes the other vgroups wait for their next group.
_SILENCE_S = 2


class State(Enum):
    PARKED = auto()
    PASSING = auto()
    HOLDING = auto()
    PATCHING = auto()


class DatabaseGate(Gate):
    """Delivers a table's rows of a range only from a group that cannot have hidden that table.

    The exception is a table that it has given up, and each such delivery follows an `Incomplete` item.
    """

    def __init__(self, queue: VgroupQueue, policy: Policy, vgroups: int) -> None:
        """`vgroups` is the number that the database has."""
        super().__init__(queue, policy)
        self._held_limit = policy.queue_bytes * max(_HELD_QUEUES / vgroups, 1)
        self._held = HeldRanges()
        self._read_to = 0
        """The end of the last range that is held or delivered."""
        self._patch_to = 0
        """The end of the ranges that the present group has yet to begin patching, or 0."""
        self._drops = DropWatch()
        self._hidden: set[str] = set()
        """The tables whose tags were set since the present group was ordered."""
        self._hidden_next: set[str] | None = None
        """The same for the group that is ordered, if there is one."""
        self._given_up: set[str] = set()
        self._restless = RestlessTables(policy)
        self._has_read_enough = False
        """The present group has reached the WAL's end, or has gathered as much as the next can patch."""
        self._last_read_at = math.inf
        self._is_silent = False
        """Nothing has been read for a while, because of the vnode or for want of room."""
        self._first_read_at = math.inf
        self._passing_until = -math.inf
        """Between these two times, the present group has been of use by itself."""

    @property
    def state(self) -> State:
        if self.position.offset is None or self.rows is None:
            return State.PARKED
        if self._held.is_patching:
            return State.PATCHING
        return State.PASSING if self._is_excused(self._hidden) and not self._held.ranges else State.HOLDING

    @property
    def needs_group(self) -> bool:
        if self.state is State.PARKED:
            return False
        return not self._is_excused(self._hidden) or bool(self._restless.rested(self._given_up))

    @property
    def is_busy(self) -> bool:
        # The next group completes only what is held when it is ordered.
        if self._has_read_enough:
            return False
        if self.state is State.PATCHING:
            return self.is_patching
        return self._is_in_doubt and not self._was_of_use and (self.has_room or self.awaited > 0)

    @property
    def is_patching(self) -> bool:
        if self.state is not State.PATCHING or self._is_silent:
            return False
        # A few tables are best caught by a group that is ordered right after their tags were set.
        return len(self._hidden) >= _FEW_HIDDEN or self._held.can_gain(self._hidden)

    @property
    def is_in_first_range(self) -> bool:
        return self.is_patching and not self._held.has_passed_range

    @property
    def is_waiting(self) -> bool:
        return super().is_waiting and self.state is not State.PASSING

    @property
    def reads_in_vain(self) -> bool:
        is_holding = self.state is State.HOLDING and not self._patch_to
        return is_holding and not self._is_excused(self._hidden_next or set())

    @property
    def holds_ranges(self) -> bool:
        return bool(self._held.ranges)

    def wants_patch(self, is_young: bool) -> bool:
        # A vgroup that is behind gains more from the speed of a plain group, if such a group lasts at all.
        is_frequent = is_young and self._has_read_enough
        return self._is_in_doubt and (is_frequent or not self._was_of_use)

    @property
    def has_room(self) -> bool:
        # While patching, the held ranges do not count: they can be delivered only if more is read.
        return super().has_room and (self._held.is_patching or self._held.size < self._held_limit)

    def group_ordered(self) -> None:
        # The ranges so far keep the present set, of which the new group hides nothing that is not set again.
        self._hidden, self._hidden_next = set(self._hidden), set()

    def change_group(self) -> None:
        assert self._hidden_next is not None
        self._hidden, self._hidden_next = self._hidden_next, None
        self.rows = None
        self._read_from(ReadRequest(None))

    def attach(self, rows: VgroupQueue, entry_by_entry: bool) -> None:
        self.rows, self._has_read_enough = rows, False
        self._first_read_at, self._passing_until = math.inf, -math.inf
        self._last_read_at, self._is_silent = math.inf, False
        if entry_by_entry:
            was_cut_short = self._held.is_patching
            self._held.end_patching()
            self._patch_to = self._read_to if self._held.ranges else 0
            self._read_on()
            # Reading on would only add to ranges that the groups do not get through.
            if was_cut_short:
                self._begin_patching()
        else:
            self._start_over()

    def give_up_hidden(self) -> None:
        self._given_up |= self._hidden

    def tables_changed(self, changes: TableChanges, watched_to: int, now: float) -> None:
        self.queue.note_drops(changes.dropped, watched_to)
        if len(self._hidden) < _FEW_HIDDEN:
            # The ranges so far need not wait for these tables. A large set is shared, to save memory.
            self._hidden = set(self._hidden)
        for hidden in (self._hidden, self._hidden_next):
            if hidden is not None:
                hidden.update(changes.retagged if len(hidden) < _MAX_HIDDEN else [ALL_TABLES])
        self._given_up |= self._restless.note(changes.retagged, now)

    def step(self, watched_to: int, now: float) -> None:
        if self._take_new_request():
            self._drops = DropWatch()
            self._start_over()
        self._restless.forget_rested(now)
        # A table that has rested is taken back with the first group that does not hide it.
        self._given_up -= self._restless.rested(self._given_up - self._hidden)
        self._last_read_at = min(self._last_read_at, now)
        for read in self._confirmed_reads(watched_to):
            self._first_read_at = min(self._first_read_at, now)
            self._last_read_at = now
            self._take(read)
            self._deliver_complete()
        self._deliver_complete()
        self._is_silent = not self.awaited and now - self._last_read_at >= _SILENCE_S
        if self.state is State.PASSING:
            self._passing_until = now
        elif not self._was_of_use and now - self._first_read_at >= self._policy.busy_group_s / 2:
            self._has_read_enough = True
        if self._patch_to and self.rows is not None and self.rows.wal is not None:
            self._has_read_enough |= self._read_to + _ENTRIES_IN_FLIGHT >= self.rows.wal.end
            if not self._should_read_on:
                self._begin_patching()

    @property
    def _should_read_on(self) -> bool:
        """Whether to put the patch off, so that the next group can be ordered first and be made during it."""
        is_to_be_ordered = self._hidden_next is None and not self._is_excused(self._hidden)
        return is_to_be_ordered and not self._has_read_enough and self._held.size < self._held_limit

    def _begin_patching(self) -> None:
        self._held.begin_patching(self._patch_to)
        self._patch_to = 0
        if self._held.is_patching:
            self._read_from(self.position)

    def _take(self, read: Read) -> None:
        item, start = read.item, self._read_to
        if self._held.is_patching:
            if not isinstance(item, Message | Idle):
                # The WAL has expired under the held ranges, so what they have is all that there will be.
                while self._held.ranges:
                    self._deliver_range(self._held.pop())
                self._start_over()
                return
            self._held.patch(read, self._hidden)
            if self._held.exceeds(_PATCHED_QUEUES * self._policy.queue_bytes):
                # This group shows the rows that take the room, so it makes a better first reading.
                self._start_over()
                return
            if item.end < start and not self._held.is_patching:
                self._read_on()
            if item.end <= start:
                return
            # The item that ends the patching reaches beyond the held ranges. Its rows then all lie beyond.
            if isinstance(item, Message):
                read = replace(read, item=replace(item, start=max(item.start, start)))
        self._held.add(HeldRange(start, read, self._hidden if read.may_lack_rows(start) else frozenset()))
        self._read_to = item.end
        self._has_read_enough |= item.end + _ENTRIES_IN_FLIGHT >= read.wal_end

    def _deliver_complete(self) -> None:
        while self._held.ranges:
            first = self._held.ranges[0]
            if first.tries >= self._policy.patch_tries:
                self._given_up |= first.missing
            if not self._is_excused(first.missing):
                return
            self._deliver_range(self._held.pop())

    def _deliver_range(self, held: HeldRange) -> None:
        read = held.whole()
        if held.missing:
            self.warn(Incomplete(frozenset(held.missing)))
        if dropped := self._drops.unread_drops(held.start, read):
            self.warn(DroppedUnread(dropped))
        self._deliver(read.item)

    def _start_over(self) -> None:
        """Forgets all that is not delivered, and reads it again."""
        self._held, self._read_to, self._patch_to = HeldRanges(), self.position.offset or 0, 0
        self._read_from(self.position)

    def _read_on(self) -> None:
        """Has the group read what follows the held ranges."""
        self._read_from(ReadRequest(self._read_to) if self._held.ranges else self.position)

    @property
    def _is_in_doubt(self) -> bool:
        return self.state in (State.HOLDING, State.PATCHING)

    @property
    def _was_of_use(self) -> bool:
        return self._passing_until - self._first_read_at >= self._policy.short_reading_s

    def _is_excused(self, missing: Set[str]) -> bool:
        """Whether a range may be delivered without these tables."""
        return missing <= self._given_up or (ALL_TABLES in self._given_up and ALL_TABLES in self._hidden)
