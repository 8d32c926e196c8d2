"""What the audit knows of one vgroup's journal, and how it keeps that in the journal itself."""

import json
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

from bridge.errors import BridgeError
from bridge.kafka.journal import JournalExpiredError, JournalTopic
from bridge.kafka.journal_format import Flag, JournalRecord
from bridge.mirror.checkpoint import ALL_TABLES, MAX_INCOMPLETE
from bridge.records.digest import EARLIEST, Kind
from bridge.records.journal import Balance, totals_by_span

RECENT_S = 600
"""A timestamp counts as recent if it lay no further back than this when its row was written."""
_MINUTES_AHEAD = 2 * 24 * 60
_FLOORS_A_NOTE = 500
_FIRST_SEARCH = 4096
_LISTINGS = 32
# A new leader's clock may be behind the last one's.
_CLOCKS_APART_MS = 60_000
_KEYS, _VALUES = 2**64, 2**32


class Floor(NamedTuple):
    time: int
    """The table's rows up to this timestamp are not compared one by one."""
    created: int
    """The table's time of creation, which tells it from a later table of its name."""
    rows: int = 0
    """How many it had at the state's last count, less those that Kafka was known to lack."""


Floors = dict[bytes, Floor]


class NewBeginningError(BridgeError):
    """The journal has a hole, so what came before it says nothing about the stored rows."""


@dataclass(slots=True)
class Minute:
    """The totals of the entries whose timestamps lie in one minute."""

    keys: int
    values: int
    first_offset: int


@dataclass(slots=True)
class State:
    """Format 1 of the audit's state. Offsets are the journal's, and times are Unix times."""

    start: int
    """From here on, the journal has every row that was mirrored and lies above its table's floor."""
    phase: Literal["needs floors", "auditing"]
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
    listings: list[tuple[int, int]] = field(default_factory=list)
    """For the last passes: when the newest table was created, and an offset from before the listing."""
    dropped_at: float = 0
    """When the journal last got a drop."""
    passed_at: float | None = None
    swept_at: float | None = None
    named_before: list[str] = field(default_factory=list)
    """Tables that were incomplete when the floors were taken. The audit cannot make these whole."""
    unrepaired: dict[str, int] = field(default_factory=dict)
    """By table, the rows that the audit has found and not sent, mostly because it only reports."""
    unaccounted: dict[str, int] = field(default_factory=dict)
    """By table, the rows that Kafka lacks below the floor, where the audit cannot tell which they are."""
    missing_rows: int = 0
    different_rows: int = 0
    surplus_rows: int = 0

    @property
    def lacking(self) -> Counter[str]:
        """By table, the rows that Kafka is known to lack. A row can be both unrepaired and unaccounted."""
        return Counter(self.unrepaired) | Counter(self.unaccounted)


class Ledger:
    """Reads one vgroup's journal, and keeps its `State` current. Used on the audit's thread."""

    def __init__(self, topic: JournalTopic, vgroup: int, ticks_a_second: int) -> None:
        self._topic = topic
        self._vgroup = vgroup
        self.minute_ticks = 60 * ticks_a_second
        self.beginnings = 0
        """Counts the holes that it has met."""
        self.state = _beginning(0, "needs floors", time.time())

    def open(self) -> None:
        """Makes sure that `read_to` goes on from a part of the journal that Kafka still has."""
        low, end = self._topic.bounds(self._vgroup)
        if not (self.state.position or self.beginnings):
            self.state = self._last_saved(low, end) or self.state
        if not low <= self.state.position <= end:
            self.state.position = low
        if self.state.start < low:
            self.forget()

    def forget(self) -> None:
        """For when a part of the journal is gone. Only the rows from now on are audited."""
        self._begin_again(self.state.position, time.time(), is_whole=False)

    def read_to(self, errand: int | None) -> None:
        """Reads on to the end of the transaction that has committed this errand, or else of the last one."""
        end = self._topic.bounds(self._vgroup)[1] if errand is None else None
        with closing(self._topic.read(self._vgroup, self.state.position, end)) as records:
            for record in records:
                self._take(record)
                if record.errand == errand and record.flags & Flag.LAST:
                    return

    def records(self, start: int) -> Iterator[JournalRecord]:
        """Those with entries, from `start` up to where `read_to` has read."""
        records = self._topic.read(self._vgroup, max(start, self.state.start), self.state.position)
        return (record for record in records if not record.flags & Flag.NOTE)

    def totals(self, end_minute: int) -> tuple[int, int, int]:
        """Of keys and values from the oldest minute on, and an offset before which no entry lies there."""
        state = self.state
        minutes = [minute for number, minute in state.minutes.items() if number < end_minute]
        offsets = [state.position, state.far_from, *(minute.first_offset for minute in minutes)]
        return (
            sum(minute.keys for minute in minutes) % _KEYS,
            sum(minute.values for minute in minutes) % _VALUES,
            min(offset for offset in offsets if offset is not None),
        )

    def listed(self, newest: int, offset: int) -> None:
        earlier = [listing for listing in self.state.listings if listing[0] < newest]
        self.state.listings = [*earlier[1 - _LISTINGS :], (newest, offset)]

    def offset_before(self, created: int) -> int:
        """An offset that precedes every entry of a table created at this time, by TDengine's clock."""
        offsets = (offset for newest, offset in self.state.listings if newest + _CLOCKS_APART_MS < created)
        return max(offsets, default=self.state.start)

    def passed(self, at: float) -> None:
        state = self.state
        state.passed_at, state.oldest_minute = at, max(state.oldest_minute, _oldest_minute(at))
        state.minutes = {number: m for number, m in state.minutes.items() if number >= state.oldest_minute}

    def floors(self) -> Floors:
        if self.state.floors is None:
            return {}
        start, wanted = self.state.floors
        floors: Floors = {}
        for note in self._notes(start, self.state.position):
            if note.get("id") == wanted:
                floors |= {name.encode(): Floor(*floor) for name, *floor in note["floors"]}
                if len(floors) == note["tables"]:
                    return floors
        raise JournalExpiredError(f"The topic {self._topic.name} has lost records that the audit needs")

    def notes_of(self, floors: Floors) -> list[bytes]:
        """Makes these the state's floors. The notes must be committed with or before the state's own."""
        state, new_id = self.state, secrets.randbits(52)
        state.floors = (state.position, new_id) if floors else None
        state.highest_floor = max((floor.time for floor in floors.values()), default=None)
        rows, notes = ((name.decode(), *known) for name, known in floors.items()), []
        while part := list(islice(rows, _FLOORS_A_NOTE)):
            notes.append(_packed({"id": new_id, "tables": len(floors), "floors": part}))
        return notes

    def note(self) -> bytes:
        return _packed({"state": asdict(self.state)})

    def _begin_again(self, start: int, at: float, is_whole: bool) -> None:
        """`is_whole` says that the mirror reads the WAL from the vgroup's creation, and so owes every row."""
        old = self.state
        new = self.state = _beginning(start, "auditing" if is_whole else "needs floors", at)
        new.position, new.last_step = old.position, old.last_step
        new.missing_rows, new.different_rows = old.missing_rows, old.different_rows
        new.surplus_rows = old.surplus_rows
        if not is_whole:
            # The new floors will lie above the rows that are known to be lost.
            new.unaccounted, new.counted_to = dict(old.lacking), old.counted_to
        self.beginnings += 1

    def _last_saved(self, low: int, end: int) -> State | None:
        """Reads ever longer pieces from the journal's end."""
        size = _FIRST_SEARCH
        while end > low:
            start = max(low, end - size)
            if saved := [note["state"] for note in self._notes(start, end) if "state" in note]:
                minutes = {int(number): Minute(**totals) for number, totals in saved[-1]["minutes"].items()}
                return State(**saved[-1] | {"minutes": minutes})
            end, size = start, 4 * size
        return None

    def _notes(self, start: int, end: int) -> Iterator[dict[str, Any]]:
        for record in self._topic.read(self._vgroup, start, end):
            if record.flags & Flag.NOTE:
                yield json.loads(zlib.decompress(record.body))

    def _take(self, record: JournalRecord) -> None:
        follows = tuple(self.state.last_step or ()) == (record.scope, record.start)
        if record.flags & Flag.GAP or (record.flags & Flag.FIRST and not follows):
            # By the record's time, so that restarts before the first pass do not put that pass off.
            at = min(record.written_at, time.time())
            self._begin_again(record.offset, at, record.start == 0 and not record.flags & Flag.GAP)
        state = self.state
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
        horizon = time.time() // 60 + _MINUTES_AHEAD
        for number, (keys, values) in totals.items():
            if number > horizon:
                state.far_from = record.offset if state.far_from is None else state.far_from
            elif number >= state.oldest_minute:
                minute = state.minutes.setdefault(number, Minute(0, 0, record.offset))
                minute.keys = (minute.keys + keys) % _KEYS
                minute.values = (minute.values + values) % _VALUES
        if state.unaccounted:
            self._account_for(record.body)

    def _account_for(self, chunk: bytes) -> None:
        """Rows that `verify --repair` or a backfill sends are taken to be the lacking ones."""
        state, wanted = self.state, Balance()
        for table in state.unaccounted:
            wanted.want(table.encode(), EARLIEST, state.counted_to)
        sent = Counter(entry[1].decode() for entry in wanted.entries(chunk) if entry[0] == Kind.STORED)
        state.unaccounted = dict(Counter(state.unaccounted) - sent)


def _beginning(start: int, phase: Literal["needs floors", "auditing"], at: float) -> State:
    return State(start, phase, at, _oldest_minute(at))


def _oldest_minute(unix_time: float) -> int:
    return int(unix_time - RECENT_S) // 60


def _packed(note: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(note, separators=(",", ":")).encode())


def bounded(rows: Counter[bytes]) -> dict[str, int]:
    """For the state. The tables with the fewest rows share one name, so that it cannot grow without end."""
    named = {table.decode(): count for table, count in (+rows).most_common(MAX_INCOMPLETE)}
    named.pop(ALL_TABLES, None)
    rest = (+rows).total() - sum(named.values())
    return named | ({ALL_TABLES: rest} if rest else {})


def by_name(rows: Mapping[str, int]) -> Counter[bytes]:
    return Counter({table.encode(): count for table, count in rows.items()})
