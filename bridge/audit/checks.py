"""Compares some tables of one vgroup over a range of time. passes.py and sweeps.py choose which, and when."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from bridge.audit.floor_table import Floors
from bridge.audit.journal_reader import RECENT_S, JournalReader
from bridge.audit.worker_client import Counts, WorkerClient
from bridge.mirror.holes import Cause, Holes, of_cause
from bridge.mirror.ports import Clock, Comparison, Purpose, TableRange
from bridge.records.digest import ANY_TABLE
from bridge.records.journal import TableChecksums
from bridge.repair.stored import StoredRows, Tables

# Rows with timestamps near the present are still arriving, so their sums never agree.
_COOLING_S = 15
HOT_AHEAD_S = 60
_TABLES_A_SUM = 1000
ROWS_A_SUM = 2_000_000


def cold_minute(unix_time: float) -> int:
    """The first minute whose timestamps a check at this time leaves for a later one."""
    return int(unix_time - _COOLING_S) // 60


class _Batch(NamedTuple):
    """Tables of one supertable. It has no object for each, since they can be a million."""

    source: str
    tables: list[bytes]
    lows: "array[int]"
    """The first timestamp to check of each."""


@dataclass(frozen=True, slots=True)
class Checker:
    """Checks one vgroup's tables, on the audit's thread, for as long as its mailbox lives.

    A check first compares sums, and has the repairer compare rows only where those differ. It returns, by
    table, the rows that Kafka still lacks. The journal has no entry for it before the offset `since`.
    """

    name: str
    vgroup: int
    worker: WorkerClient
    journal: JournalReader
    stored: StoredRows
    clock: Clock
    purpose: Purpose

    def journalling(self, purpose: Purpose) -> "Checker":
        """Gives one that only journals rows, and that sees the tables outside a tag filter too."""
        return replace(self, stored=self.stored.without_tag_filter(), purpose=purpose)

    def holes(self, *causes: Cause) -> Holes:
        return of_cause(self.worker.mailbox.checkpoint.holes, *causes)

    def tables(self) -> Tables:
        return self.stored.tables([self.vgroup])[self.vgroup]

    def tables_of(self, holes: Holes) -> Tables:
        names = [table for hole in holes for table in hole.tables]
        if not all(hole.tables for hole in holes):
            return self.tables()
        return self.stored.tables([self.vgroup], names)[self.vgroup] if names else {}

    def floors(self) -> Floors:
        """Gives none while the journal lists every stored row, as for a day after a copy of history."""
        # A copy leaves out the tables that a tag filter rejects, and they may pass it later.
        has_all_rows = self.journal.state.history == "copied" and not self.stored.has_tag_filter
        return Floors() if has_all_rows else self.journal.floors()

    def ticks(self, unix_time: float) -> int:
        return int(unix_time * 1000) * self.stored.ticks_a_second // 1000

    def above_floors(self, tables: Tables, floors: Floors, first: int, last: int) -> list[TableRange]:
        """Gives each table's part of a range, less what KEEP may have removed."""
        return [
            TableRange(batch.source, table, low, last)
            for batch in self._batches(tables, floors, first, last)
            for table, low in zip(batch.tables, batch.lows, strict=True)
        ]

    def _batches(self, tables: Tables, floors: Floors, first: int, last: int) -> Iterator[_Batch]:
        first = max(first, self.stored.kept_from(self.clock.time())) if tables else first
        for source, created in tables.items():
            names, lows = list[bytes](), array("q")
            for table, at in created.items():
                if (low := max(first, floors.time_of(table, at) + 1)) <= last:
                    names.append(table)
                    lows.append(low)
            yield from _close_together(_Batch(source, names, lows), self.journal.minute_ticks)

    def check(self, tables: Tables, floors: Floors, first: int, last: int, since: int) -> Counts:
        """Compares the tables' rows above their floors, from `first` to `last`.

        One statement has one lower bound, so tables with close floors are summed from the highest of them.
        The part of each table between its own floor and that bound is compared row by row.
        """
        # No floor covers future timestamps, so rows that a copy of history has yet to reach would look lost.
        if first > self.ticks(self.clock.time()) and self.holes("history") and not self.purpose.only_journals:
            return Counter()
        if not (batches := list(self._batches(tables, floors, first, last))):
            return Counter()
        sums = TableChecksums(hour := 60 * self.journal.minute_ticks)
        for batch in batches:
            for table in batch.tables:
                sums.want(table, batch.lows[-1], last)

        # The journal comes first, since it tells how many rows a statement will have to sum.
        yield from self.worker.read_on()
        read_to = yield from self.journal.subtract_from(sums, since)
        by_hour = sums.written_by_span()
        for batch, rows in zip(batches, _written(batches, sums), strict=True):
            share = rows / max(sum(by_hour.values()), 1)
            for start, end in _slices(batch.lows[-1], last, by_hour, hour, share):
                sums.add_stored(*self.stored.sums(batch.source, start, end, batch.tables))
                yield 0
        if self.mismatched(sums, tables):
            yield from self.worker.catch_up()
            yield from self.journal.subtract_from(sums, read_to)
        mismatched = self.mismatched(sums, tables)
        suspects = [
            TableRange(batch.source, table, low, last, mismatched[table])
            if table in mismatched
            else TableRange(batch.source, table, low, batch.lows[-1] - 1)
            for batch in batches
            for table, low in zip(batch.tables, batch.lows, strict=True)
            if table in mismatched or low < batch.lows[-1]
        ]
        return (yield from self.compare(suspects, since))

    def mismatched(self, sums: TableChecksums, tables: Tables) -> dict[bytes, int]:
        """Gives the tables whose rows must be compared one by one, each with an estimate of their number."""
        rows, by_keys = sums.unsettled(), sums.unsettled(by_values=False)
        new_from_ms = 1000 * (self.clock.time() - 2 * RECENT_S)

        def is_suspect(source: str, table: bytes, created: int) -> bool:
            names = table, source.encode(), ANY_TABLE
            # A table that was made again may have lost just those rows that its namesake had sent.
            if created >= new_from_ms and not sums.dropped.isdisjoint(names):
                return True
            return table in (rows if sums.altered.isdisjoint(names) else by_keys)

        return {
            table: rows.get(table, 1)
            for source, created in tables.items()
            for table in (created if sums.dropped else created.keys() & rows.keys())
            if is_suspect(source, table, created[table])
        }

    def compare(self, ranges: list[TableRange], since: int, doubts_tmq: bool = False) -> Counts:
        since, offset = max(since, self.journal.state.start), self.worker.mailbox.checkpoint.offset
        return self.worker.compare(Comparison(ranges, since, self.purpose, offset, doubts_tmq))


def _close_together(whole: _Batch, width: int) -> Iterator[_Batch]:
    """Divides a supertable's tables into those that one statement sums, in ascending order of `lows`."""
    batch = _Batch(whole.source, [], array("q"))
    for at in sorted(range(len(whole.tables)), key=whole.lows.__getitem__):
        if batch.tables and (len(batch.tables) >= _TABLES_A_SUM or whole.lows[at] - batch.lows[0] > width):
            yield batch
            batch = _Batch(whole.source, [], array("q"))
        batch.tables.append(whole.tables[at])
        batch.lows.append(whole.lows[at])
    if batch.tables:
        yield batch


def _written(batches: list[_Batch], sums: TableChecksums) -> list[int]:
    """How many rows the journal has listed for each."""
    written = sums.written()
    return [sum(written.get(table, 0) for table in batch.tables) for batch in batches]


def _slices(
    first: int, last: int, rows: Mapping[int, int], span: int, share: float
) -> Iterator[tuple[int, int]]:
    """Cuts a range into those that one statement should sum. It has this share of each span's rows."""
    held = 0.0
    for number, count in sorted(rows.items()):
        # A span with too many rows is cut evenly.
        parts = int(count * share) // ROWS_A_SUM + 1
        for part in range(parts):
            start = number * span + part * span // parts
            if held + count * share / parts > ROWS_A_SUM and first < start <= last:
                yield first, start - 1
                first, held = start, 0
            held += count * share / parts
    yield first, last
