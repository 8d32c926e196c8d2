"""The checks of one vgroup: which tables and times are compared, and when. docs/audit.md has the reasons."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from bridge.audit.floors import Counts, floor_of, stored_counts, unaccounted
from bridge.audit.ledger import RECENT_S, Floor, Floors
from bridge.audit.link import Link
from bridge.audit.settling import Purpose, Settling, Suspect
from bridge.audit.stored import StoredRows, Tables
from bridge.mirror.checkpoint import ALL_TABLES, MAX_INCOMPLETE
from bridge.mirror.wording import listed
from bridge.records.digest import ANY_TABLE, EARLIEST, LATEST
from bridge.records.journal import Balance, raise_to_latest

log = logging.getLogger(__name__)

COVER_S = 86_400
"""A sweep folds the journal that is older than this into the floors."""
# Rows with timestamps near the present are still arriving, so their sums never agree.
_COOLING_S = 15
_HOT_AHEAD_S = 60
_TABLES_A_SUM = 1000


def cold_minute(unix_time: float) -> int:
    """The first minute whose timestamps a pass at this time leaves for a later one."""
    return int(unix_time - _COOLING_S) // 60


class VgroupAudit:
    """Lives as long as its desk, and is used on the audit's thread.

    Each check first compares sums, and fetches rows only where those differ. It returns, by table, the
    rows that Kafka still lacks, and can raise NewBeginningError.
    """

    def __init__(self, vgroup: int, link: Link, stored: StoredRows) -> None:
        self.vgroup = vgroup
        self.link = link
        self.stored = stored
        self.name = f"{stored.shared.mapping.name}/{vgroup}"
        self._ledger = link.ledger
        self._purpose = Purpose.REPAIR if stored.shared.mapping.audit.mode == "repair" else Purpose.REPORT

    def take_floors(self) -> Iterator[None]:
        """Excuses every row that is stored now, since the user may have chosen to leave it out."""
        now, floors = self._ticks(time.time()), Floors()
        tables = self.stored.tables([self.vgroup], in_filter=False)[self.vgroup]
        for source, created in tables.items():
            latest = self.stored.latest(source, now)
            floors |= {t: Floor(latest[t], created[t]) for t in created.keys() & latest.keys()}
            yield
        self._ledger.state.named_before = list(self.link.desk.checkpoint.incomplete)
        yield from self._excuse_future(tables, floors, now, self._ledger.state.start)
        yield from self._set_floors(floors, tables, self._ledger.state.start, Counter())

    def recent_sums(self, tables: Tables, started: float) -> tuple[Balance, int, int]:
        """An empty balance for the recent minutes, with their first and last timestamp."""
        ticks, balance = self._ledger.minute_ticks, Balance()
        first, last = self._ledger.state.oldest_minute * ticks, cold_minute(started) * ticks - 1
        for created in tables.values():
            for table in created:
                balance.want(table, first, last)
        return balance, first, last

    def finish_pass(
        self, tables: Tables, started: float, balance: Balance, first: int, last: int
    ) -> Iterator[None]:
        """`balance` has the stored sums of the recent minutes."""
        state, floors, left = self._ledger.state, cache(self._ledger.floors), Counter[bytes]()

        # A tag filter may hide a newer table from the listing, although the journal has its rows.
        if not self.stored.has_tag_filter:
            newest = max((max(created.values()) for created in tables.values()), default=0)
            self._ledger.listed(newest, state.position)

        def agrees_after(reading: Callable[[], None]) -> bool:
            reading()
            return self._ledger.totals(cold_minute(started))[:2] == balance.total()

        # 1. Every table's rows with recent timestamps.
        if not (agrees_after(self.link.read_on) or agrees_after(self.link.catch_up)):
            since = self._ledger.totals(cold_minute(started))[2]
            if state.highest_floor is not None and state.highest_floor >= first:
                left |= yield from self._check(tables, floors(), first, last, since)
            else:
                left |= yield from self._settle(self._unsettled(balance, tables, first, last, since), since)

        # 2. New tables' rows with any other timestamp.
        ahead = self._ticks(started + _HOT_AHEAD_S)
        new_from_ms = 1000 * (min(state.passed_at or state.began_at, started) - RECENT_S)
        odd: Tables = {}
        for source, created in tables.items():
            if new := [table for table, at in created.items() if at >= new_from_ms]:
                odd[source] = {
                    t: created[t] for t in self.stored.with_rows_outside(source, first, ahead, new)
                }
                yield
        if times := [at for created in odd.values() for at in created.values()]:
            since = self._ledger.offset_before(min(times))
            left |= yield from self._check(odd, floors(), EARLIEST, first - 1, since)
            left |= yield from self._check(odd, floors(), ahead + 1, LATEST, since)

        # 3. All rows of the tables that are known or suspected to lack some.
        self.link.desk.doubted = set()
        named = {*self.link.desk.checkpoint.incomplete}
        state.named_before = [table for table in state.named_before if table in named]
        if doubted := named | state.unrepaired.keys():
            chosen = tables if ALL_TABLES in doubted else _only(tables, {name.encode() for name in doubted})
            left |= yield from self._check(chosen, floors(), EARLIEST, LATEST, state.start)
            unproven = {t.decode() for t in (*+left, *self._written_below(chosen, floors()))}
            unproven.update(state.named_before)
            named = (
                set() if ALL_TABLES in unproven else named - unproven - ({ALL_TABLES} if unproven else set())
            )

        state.unrepaired = {}
        self._note_unrepaired(left)
        self._ledger.passed(started)
        self.link.save(completes=frozenset(named))

    def sweep(self) -> Iterator[None]:
        """Compares all rows above the floors, and then raises the floors so that the journal can expire."""
        started, state = time.time(), self._ledger.state
        tables, floors = self.stored.tables([self.vgroup])[self.vgroup], self._ledger.floors()
        cold, ahead = cold_minute(started) * self._ledger.minute_ticks, self._ticks(started + _HOT_AHEAD_S)
        left = Counter[bytes]()
        for first, last in (EARLIEST, cold - 1), (ahead + 1, LATEST):
            left += yield from self._check(tables, floors, first, last, state.start)
        self._note_unrepaired(left)
        if lacking := (yield from unaccounted(self.link, self.stored, tables, floors)) - left:
            log.warning(
                "%s: Kafka lacks %s old rows of %s, and the audit cannot tell which they are. "
                "Send them with `tmq-bridge verify --repair`.",
                *(self.name, f"{lacking.total():,}", listed(sorted(_by_text(lacking)))),
            )

        now, start, latest = self._ticks(time.time()), state.start, dict[bytes, int]()
        for record in self._ledger.records(state.start):
            if record.written_at > started - COVER_S:
                break
            raise_to_latest(record.body, latest, now)
            start = record.offset + 1
        tables, raised = self.stored.tables([self.vgroup], in_filter=False)[self.vgroup], Floors()
        for created in tables.values():
            for table, at in created.items():
                if (floor := max(floor_of(floors, table, at), latest.get(table, EARLIEST))) > EARLIEST:
                    raised[table] = Floor(floor, at)
        if start > state.start:
            yield from self._excuse_future(tables, raised, now, start)
        yield from self._set_floors(raised, tables, start, lacking)

    def _excuse_future(self, tables: Tables, floors: Floors, now: int, start: int) -> Counts:
        # A floor never lies in the future, or one wrong timestamp would end its table's audit. So the rows
        # that lie there are journalled, as if they had been sent.
        return self._check(tables, floors, now + 1, LATEST, start, Purpose.EXCUSE)

    def _set_floors(
        self, floors: Floors, tables: Tables, start: int, lacking: Counter[bytes]
    ) -> Iterator[None]:
        state = self._ledger.state
        counted_to, counted_at = cold_minute(time.time()) * self._ledger.minute_ticks - 1, state.position
        counts = yield from stored_counts(self.stored, tables, floors, counted_to)
        floors = {
            table: floor._replace(rows=counts[table] - lacking[table]) for table, floor in floors.items()
        }
        before = replace(state)
        state.start, state.phase, state.swept_at = start, "auditing", time.time()
        state.counted_to, state.counted_at, state.unaccounted = (
            counted_to,
            counted_at,
            _most(_by_text(lacking)),
        )
        try:
            self.link.save(*self._ledger.notes_of(floors))
        except Exception:
            # Unless the ledger has begun again, it must not go on with floors that may not be committed.
            if self._ledger.state is state:
                self._ledger.state = before
            raise

    def _check(
        self,
        tables: Tables,
        floors: Floors,
        first: int,
        last: int,
        since: int,
        purpose: Purpose | None = None,
    ) -> Counts:
        """One statement has one lower bound, so tables with close floors are summed from the highest of them.

        The sliver of each table between its own floor and that bound is compared row by row.
        """
        balance, bounds, slivers = Balance(), dict[bytes, int](), dict[bytes, Suspect]()
        for source, created in tables.items():
            lows = sorted((max(first, floor_of(floors, t, at) + 1), t) for t, at in created.items())
            for batch in _close_together([low for low in lows if low[0] <= last], self._ledger.minute_ticks):
                bound = batch[-1][0]
                for low, table in batch:
                    balance.want(table, bound, last)
                    bounds[table] = low
                    if low < bound:
                        slivers[table] = Suspect(source, table, low, bound - 1, 1)
                balance.add_stored(*self.stored.sums(source, bound, last, [table for _, table in batch]))
                yield
        if not bounds:
            return Counter()
        self.link.read_on()
        if unsettled := self._unsettled(balance, tables, first, last, since):
            read_to = self._ledger.state.position
            self.link.catch_up()
            unsettled = self._unsettled(balance, tables, first, last, read_to)
        suspects = slivers | {s.table: replace(s, first=bounds[s.table]) for s in unsettled}
        return (yield from self._settle(list(suspects.values()), since, purpose))

    def _unsettled(
        self, balance: Balance, tables: Tables, first: int, last: int, since: int
    ) -> list[Suspect]:
        for record in self._ledger.records(since):
            balance.subtract_journal(record.body)
        rows, by_keys = balance.unsettled(), balance.unsettled(by_values=False)
        return [
            Suspect(source, table, first, last, rows[table])
            for source, created in tables.items()
            for table in created.keys() & rows.keys()
            if table in by_keys or balance.altered.isdisjoint((table, source.encode(), ANY_TABLE))
        ]

    def _settle(self, suspects: list[Suspect], since: int, purpose: Purpose | None = None) -> Counts:
        settling = Settling(self.name, self.vgroup, self.link, self.stored, purpose or self._purpose, since)
        yield from settling.run(suspects)
        return settling.left

    def _written_below(self, tables: Tables, floors: Floors) -> set[bytes]:
        """Those that get rows under their floors, where a lost one cannot be told from an excused one."""
        balance = Balance()
        floored = {
            t: floor_of(floors, t, at)
            for created in tables.values()
            for t, at in created.items()
            if t in floors
        }
        for table, floor in floored.items():
            balance.want(table, EARLIEST, floor)
        for record in self._ledger.records(self._ledger.state.start) if floored else ():
            if record.written_at > (self._ledger.state.swept_at or 0):
                balance.subtract_journal(record.body)
        return set(balance.unsettled())

    def _note_unrepaired(self, left: Counter[bytes]) -> None:
        if self._purpose is Purpose.REPORT:
            state = self._ledger.state
            state.unrepaired = _most(Counter(state.unrepaired) + _by_text(left))

    def _ticks(self, unix_time: float) -> int:
        return int(unix_time * 1000) * self.stored.ticks_a_second // 1000


def _most(rows: Counter[str]) -> dict[str, int]:
    """The state is bounded, so the tables with the fewest rows share one name."""
    named = {table: n for table, n in rows.most_common(MAX_INCOMPLETE) if table != ALL_TABLES}
    rest = rows.total() - sum(named.values())
    return named | ({ALL_TABLES: rest} if rest else {})


def _by_text(rows: Counter[bytes]) -> Counter[str]:
    return Counter({table.decode(): count for table, count in rows.items()})


def _only(tables: Tables, names: set[bytes]) -> Tables:
    return {source: {t: created[t] for t in created.keys() & names} for source, created in tables.items()}


def _close_together(lows: list[tuple[int, bytes]], width: int) -> Iterator[list[tuple[int, bytes]]]:
    batch: list[tuple[int, bytes]] = []
    for low in lows:
        if batch and (len(batch) >= _TABLES_A_SUM or low[0] - batch[0][0] > width):
            yield batch
            batch = []
        batch.append(low)
    if batch:
        yield batch
