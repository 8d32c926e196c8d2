"""What the audit knows of one vgroup's journal, and how it keeps that in the journal itself."""

import json
import secrets
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Literal

from bridge.audit.floor_table import Floor, Floors
from bridge.errors import BridgeError
from bridge.kafka.journal_format import Flag, JournalExpiredError, JournalRecord
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.holes import Cause, Hole, Holes
from bridge.mirror.ports import Clock
from bridge.records.journal import TableChecksums, totals_by_span
from bridge.repair.index import Journal

RECENT_S = 600
"""A timestamp counts as recent if it lay no further back than this when its row was written."""
_MINUTES_AHEAD = 2 * 24 * 60
_FLOORS_A_NOTE = 500
_FIRST_SEARCH = 4096
_LISTINGS = 32
# Each step of a reading costs a new fetch, and holds up the other vgroups' audits.
_STEP_BYTES = 32 << 20
# A new leader's clock may be behind the last one's.
_CLOCKS_APART_MS = 60_000
_KEYS, _VALUES = 2**64, 2**32

Phase = Literal["needs floors", "auditing"]


class NewBeginningError(BridgeError):
    """The journal has a break, so what came before it says nothing about the stored rows."""


@dataclass(slots=True)
class Minute:
    """The totals of the entries whose timestamps lie in one minute."""

    keys: int
    values: int
    first_offset: int


@dataclass(slots=True)
class SavedState:
    """The audit's state, as it is saved. Offsets are the journal's, and times are Unix times."""

    start: int
    """From here on, the journal has every row that was mirrored and lies above its table's floor."""
    phase: Phase
    began_at: float
    oldest_minute: int
    """The next pass covers the timestamps from this minute on."""
    position: int = 0
    """The next offset to read."""
    last_step: tuple[int, int] | None = None
    """The scope and the end of the last transaction read."""
    floors: tuple[int, int] | None = None
    """An offset before the notes that have them, and those notes' id. None if no table has one."""
    highest_floor: int | None = None
    counted_from: int = 0
    counted_to: int = 0
    counted_at: int = 0
    """The timestamps between which the floors' rows were counted, and an offset from before that count."""
    minutes: dict[int, Minute] = field(default_factory=dict)
    far_from: int | None = None
    """The first offset with a timestamp that was too far ahead to get a `Minute`."""
    far_minute: int = 0
    """The earliest minute of such a timestamp."""
    listings: list[tuple[int, int]] = field(default_factory=list)
    """For the last passes: when the newest table was created, and an offset from before the listing."""
    dropped_at: float = 0
    """When the journal last got a drop."""
    passed_at: float | None = None
    swept_at: float | None = None
    history: Literal["none", "begun", "copied"] = "none"
    """How far a copy of all stored rows has come, if the journal from `start` on lists it whole."""
    missing_rows: int = 0
    different_rows: int = 0
    surplus_rows: int = 0


class JournalReader:
    """Reads one vgroup's journal, and keeps its `SavedState` current. Used on the audit's thread."""

    def __init__(self, journal: Journal, ticks_a_second: int, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self.minute_ticks = 60 * ticks_a_second
        self.beginnings = 0
        """Counts the breaks that it has met."""
        self.state = _beginning(0, "needs floors", clock.time())
        self.holes_to_open: Holes = ()
        """Holes that must be committed with the state, which no longer has what led to them."""

    def open(self) -> None:
        """Makes sure that `read_on` goes on from a part of the journal that Kafka still has."""
        low, end = self._journal.start(), self._journal.end()
        if not (self.state.position or self.beginnings):
            self.state = self._last_saved(low, end) or self.state
        if not low <= self.state.position <= end:
            self.state.position = low
        if self.state.start < low:
            self.give_up()

    def give_up(self) -> None:
        """Begins again because a part of the journal is gone. The rows until now will never be audited."""
        self._begin_again(self.state.position, self._clock.time(), "needs floors")
        self.holes_to_open += (Hole("unverified"),)

    def read_on(self) -> Generator[float]:
        """Reads to the end of the last transaction that is committed now."""
        end = self._journal.end()
        while self.state.position < end:
            self.state.position = self._read_part(self.state.position, end, self._take)
            yield 0

    def subtract_from(self, sums: TableChecksums, start: int) -> Generator[float, None, int]:
        """Subtracts the entries from `start` to where `read_on` has read. Gives that end."""

        def subtract(record: JournalRecord) -> None:
            if not record.flags & Flag.NOTE:
                sums.subtract_journal(record.body)

        at = max(start, self.state.start)
        while at < self.state.position:
            at = self._read_part(at, self.state.position, subtract)
            yield 0
        return at

    def older_than(self, unix_time: float, take: Callable[[bytes], None]) -> Generator[float, None, int]:
        """Hands over the chunks that were written before then, and gives the offset after the last."""
        at = self.state.start
        while at < self.state.position:
            room = _STEP_BYTES
            with closing(self._journal.read(at, self.state.position)) as records:
                for record in records:
                    if record.written_at > unix_time:
                        return at
                    if not record.flags & Flag.NOTE:
                        take(record.body)
                    at, room = record.offset + 1, room - len(record.body)
                    if room <= 0:
                        break
                else:
                    return at
            yield 0
        return at

    def totals(self, end_minute: float) -> tuple[int, int]:
        """Gives the totals of keys and checksums of the recent minutes before this one."""
        minutes = [minute for number, minute in self.state.minutes.items() if number < end_minute]
        return sum(each.keys for each in minutes) % _KEYS, sum(each.values for each in minutes) % _VALUES

    def offset_before_minutes(self, end_minute: float) -> int:
        """An offset that precedes every entry of the recent minutes before this one."""
        state = self.state
        offsets = [minute.first_offset for number, minute in state.minutes.items() if number < end_minute]
        if state.far_from is not None and state.far_minute < end_minute:
            offsets.append(state.far_from)
        return min([state.position, *offsets])

    def listed(self, newest: int, offset: int) -> None:
        """Notes that a listing after this offset had no table that was created later than `newest`."""
        earlier = [(created, before) for created, before in self.state.listings if created < newest]
        self.state.listings = [*earlier[1 - _LISTINGS :], (newest, offset)]

    def offset_before_table(self, created: int) -> int:
        """An offset that precedes every entry of a table created at this time, by TDengine's clock."""
        offsets = (offset for newest, offset in self.state.listings if newest + _CLOCKS_APART_MS < created)
        return max(offsets, default=self.state.start)

    def passed(self, at: float) -> None:
        state = self.state
        state.passed_at, state.oldest_minute = at, max(state.oldest_minute, _oldest_minute(at))
        state.minutes = {number: m for number, m in state.minutes.items() if number >= state.oldest_minute}

    def floors(self) -> Floors:
        floors = Floors()
        if self.state.floors is None:
            return floors
        start, wanted = self.state.floors
        for note in self._notes(start, self.state.position):
            if note.get("id") == wanted:
                for name, *floor in note["floors"]:
                    floors.add(name.encode(), Floor(*floor))
                if len(floors) == note["tables"]:
                    return floors
        raise JournalExpiredError("The journal has lost the audit's floors")

    def notes_of(self, floors: Floors) -> tuple[tuple[int, int] | None, list[bytes]]:
        """Gives what the state is to have as `floors`, once these notes are committed."""
        new_id, notes = secrets.randbits(52), []
        rows = ((name.decode(), *known) for name, known in floors.items())
        while part := list(islice(rows, _FLOORS_A_NOTE)):
            notes.append(_packed({"id": new_id, "tables": len(floors), "floors": part}))
        return (self.state.position, new_id) if floors else None, notes

    def note(self) -> bytes:
        return _packed({"state": asdict(self.state)})

    def _read_part(self, start: int, end: int, take: Callable[[JournalRecord], None]) -> int:
        """Gives the offset at which to go on."""
        room = _STEP_BYTES
        with closing(self._journal.read(start, end)) as records:
            for record in records:
                take(record)
                if (room := room - len(record.body)) <= 0:
                    return record.offset + 1
        return end

    def _begin_again(self, start: int, at: float, phase: Phase) -> None:
        old = self.state
        new = self.state = _beginning(start, phase, at)
        new.position, new.last_step = old.position, old.last_step
        new.missing_rows, new.different_rows = old.missing_rows, old.different_rows
        new.surplus_rows = old.surplus_rows
        self.beginnings += 1

    def _last_saved(self, low: int, end: int) -> SavedState | None:
        """Reads ever longer pieces from the journal's end."""
        size = _FIRST_SEARCH
        while end > low:
            start = max(low, end - size)
            if saved := [note["state"] for note in self._notes(start, end) if "state" in note]:
                return self._state_of(saved[-1])
            end, size = start, 4 * size
        return None

    def _state_of(self, fields: dict[str, Any]) -> SavedState:
        """Reads a saved state. With format 1 it had the rows that Kafka lacks, which become holes."""
        causes: dict[str, Cause] = {"unrepaired": "audit", "unaccounted": "unverified"}
        lacking = [(cause, fields.pop(name, {})) for name, cause in causes.items()]
        lacking.append(("unverified", dict.fromkeys(fields.pop("named_before", ()), 0)))
        for cause, rows in lacking:
            if rows:
                tables = () if ALL_TABLES in rows else tuple(rows)
                self.holes_to_open += (Hole(cause, tables, lacking=sum(rows.values())),)
        minutes = {int(number): Minute(**totals) for number, totals in fields["minutes"].items()}
        fields["minutes"] = minutes
        return SavedState(**fields)

    def _notes(self, start: int, end: int) -> Iterator[dict[str, Any]]:
        for record in self._journal.read(start, end):
            if record.flags & Flag.NOTE:
                yield json.loads(zlib.decompress(record.body))

    def _take(self, record: JournalRecord) -> None:
        follows = tuple(self.state.last_step or ()) == (record.scope, record.start)
        if record.flags & Flag.GAP or (record.flags & Flag.FIRST and not follows):
            # By the record's time, so that restarts before the first pass do not put that pass off.
            at = min(record.written_at, self._clock.time())
            # A mirror that reads the WAL from the vgroup's creation owes every row, and needs no floors.
            is_whole = record.start == 0 and not record.flags & Flag.GAP
            self._begin_again(record.offset, at, "auditing" if is_whole else "needs floors")
            self.state.history = "begun" if record.flags & Flag.HISTORY else "none"
        state = self.state
        if record.flags & Flag.HISTORY_COPIED and state.history == "begun":
            state.history = "copied"
        state.position = record.offset + 1
        if not record.flags & Flag.NOTE:
            self._add(record)
        if record.flags & Flag.LAST:
            state.last_step = record.scope, record.end
            state.missing_rows += record.missing_rows
            state.different_rows += record.different_rows
            state.surplus_rows += record.surplus_rows

    def _add(self, record: JournalRecord) -> None:
        state = self.state
        totals, has_drop = totals_by_span(record.body, self.minute_ticks)
        if has_drop:
            state.dropped_at = record.written_at
        horizon = self._clock.time() // 60 + _MINUTES_AHEAD
        for number, (keys, values) in totals.items():
            if number > horizon:
                if state.far_from is None:
                    state.far_from, state.far_minute = record.offset, number
                state.far_minute = min(state.far_minute, number)
            elif number >= state.oldest_minute:
                minute = state.minutes.setdefault(number, Minute(0, 0, record.offset))
                minute.keys = (minute.keys + keys) % _KEYS
                minute.values = (minute.values + values) % _VALUES


def _beginning(start: int, phase: Phase, at: float) -> SavedState:
    return SavedState(start, phase, at, _oldest_minute(at))


def _oldest_minute(unix_time: float) -> int:
    return int(unix_time - RECENT_S) // 60


def _packed(note: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(note, separators=(",", ":")).encode())
