"""A pass: the frequent check of recent timestamps, of new tables, and of those that lack rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache

from bridge.audit.checks import HOT_AHEAD_S, Checker, cold_minute
from bridge.audit.floor_table import Floors
from bridge.audit.floors import hole_of
from bridge.audit.given_up import repair_all_rows
from bridge.audit.journal_reader import RECENT_S
from bridge.audit.worker_client import Counts, Steps
from bridge.blocks.scan import Scan
from bridge.mirror.ports import TableRange
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import TableChecksums
from bridge.repair.stored import StoredRows, Tables


class SharedQueries:
    """What the vgroups' passes of one moment ask just once. SQL cannot be asked for one vgroup's rows."""

    def __init__(self, stored: StoredRows, positions: Mapping[int, int], started: float) -> None:
        self.started = started
        self.positions = positions
        """By vgroup, an offset of its journal from before the tables were listed."""
        self._stored = stored
        self._tables: dict[int, Tables] | None = None
        self._sums: dict[tuple[str, int, int], tuple[Scan, list[int]]] = {}

    def take_tables(self, vgroup: int) -> Tables:
        if self._tables is None:
            self._tables = self._stored.tables(list(self.positions))
        return self._tables.pop(vgroup)

    def sums(self, source: str, first: int, last: int) -> tuple[Scan, list[int]]:
        if (source, first, last) not in self._sums:
            self._sums[source, first, last] = self._stored.sums(source, first, last, None)
        return self._sums[source, first, last]


class Pass:
    """One vgroup's pass, on the audit's thread."""

    def __init__(self, checker: Checker, queries: SharedQueries) -> None:
        self._checker = checker
        self._journal = journal = checker.journal
        self._started = queries.started
        self._queries: SharedQueries | None = queries
        self._tables = queries.take_tables(checker.vgroup)
        self._listed_after = queries.positions[checker.vgroup]
        self._first = journal.state.oldest_minute * journal.minute_ticks
        self._end_minute = cold_minute(queries.started)
        self._last = self._end_minute * journal.minute_ticks - 1
        self._floors: Callable[[], Floors] = cache(checker.floors)

    def run(self) -> Steps[None]:
        checker, state = self._checker, self._journal.state
        # A tag filter may hide a newer table from the listing, although the journal has its rows.
        if not checker.stored.has_tag_filter:
            newest = max((max(created.values()) for created in self._tables.values()), default=0)
            self._journal.listed(newest, self._listed_after)
        left = yield from self._check_recent()
        left |= yield from self._check_new_tables()
        if given_up := checker.holes("tags"):
            left |= yield from repair_all_rows(checker, given_up)
        if found_before := checker.holes("audit"):
            tables = checker.tables_of(found_before)
            left |= yield from checker.check(tables, self._floors(), EARLIEST, LATEST, state.start)
        self._journal.passed(self._started)
        yield from checker.worker.save(closes=found_before, opens=hole_of("audit", left))

    def _stored_sums(self) -> Steps[TableChecksums]:
        # The answers hold every vgroup's tables, so they are let go of before this one waits for its worker.
        queries, self._queries = self._queries, None
        assert queries is not None
        sums = TableChecksums()
        for source, created in self._tables.items():
            for table in created:
                sums.want(table, self._first, self._last)
            sums.add_stored(*queries.sums(source, self._first, self._last))
            yield 0
        return sums

    def _check_recent(self) -> Counts:
        checker, state, first, last = self._checker, self._journal.state, self._first, self._last
        sums = yield from self._stored_sums()
        for reading in (checker.worker.read_on, checker.worker.catch_up):
            yield from reading()
            if self._journal.totals(self._end_minute) == sums.total():
                return Counter()
        since = self._journal.offset_before_minutes(self._end_minute)
        if state.highest_floor is not None and state.highest_floor >= first:
            return (yield from checker.check(self._tables, self._floors(), first, last, since))
        yield from self._journal.subtract_from(sums, since)
        mismatched = checker.mismatched(sums, self._tables)
        ranges = [
            TableRange(source, table, first, last, mismatched[table])
            for source, created in self._tables.items()
            for table in sorted(created.keys() & mismatched.keys())
        ]
        return (yield from checker.compare(ranges, since))

    def _check_new_tables(self) -> Counts:
        checker, state, left = self._checker, self._journal.state, Counter[bytes]()
        ahead = checker.ticks(self._started + HOT_AHEAD_S)
        new_from = min(state.passed_at or state.began_at, self._started) - RECENT_S
        new: Tables = {}
        odd: Tables = {}  # Those with timestamps that are not recent.
        for source, created in self._tables.items():
            if found := {table: at for table, at in created.items() if at >= 1000 * new_from}:
                outside = checker.stored.with_rows_outside(source, self._first, ahead, list(found))
                new[source], odd[source] = found, {table: found[table] for table in outside}
                yield 0
        # A dropped table's entries can make the recent totals agree while its new namesake lacks those rows.
        if new and state.dropped_at >= new_from - RECENT_S:
            since = self._journal.offset_before_minutes(self._end_minute)
            left += yield from checker.check(new, self._floors(), self._first, self._last, since)
        if times := [at for created in odd.values() for at in created.values()]:
            since = self._journal.offset_before_table(min(times))
            for first, last in (EARLIEST, self._first - 1), (ahead + 1, LATEST):
                left += yield from checker.check(odd, self._floors(), first, last, since)
        return left
