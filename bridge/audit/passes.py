"""A pass: the frequent check of recent timestamps, of new tables, and of those that are in doubt."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import cache

from bridge.audit.floors import Counts, floor_of, unaccounted
from bridge.audit.ledger import RECENT_S, Floors, bounded
from bridge.audit.stored import Tables
from bridge.audit.vgroup import HOT_AHEAD_S, VgroupAudit, cold_minute
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import Balance


class Pass:
    """One vgroup's part of it, on the audit's thread.

    The caller adds the stored sums from `first` to `last` to `balance`, since one query serves all vgroups.
    """

    def __init__(self, audit: VgroupAudit, tables: Tables, started: float) -> None:
        self.tables = tables
        self.first = audit.ledger.state.oldest_minute * audit.ledger.minute_ticks
        self.last = cold_minute(started) * audit.ledger.minute_ticks - 1
        self.balance = Balance()
        for created in tables.values():
            for table in created:
                self.balance.want(table, self.first, self.last)
        self._audit = audit
        self._ledger = audit.ledger
        self._started = started
        self._floors: Callable[[], Floors] = cache(audit.ledger.floors)

    def finish(self) -> Iterator[None]:
        audit, state = self._audit, self._ledger.state
        # A tag filter may hide a newer table from the listing, although the journal has its rows.
        if not audit.stored.has_tag_filter:
            newest = max((max(created.values()) for created in self.tables.values()), default=0)
            self._ledger.listed(newest, state.position)
        left = yield from self._check_recent()
        left |= yield from self._check_new_tables()

        audit.link.desk.doubted = set()
        incomplete = set(audit.link.desk.checkpoint.incomplete)
        state.named_before = [table for table in state.named_before if table in incomplete]
        whole: set[str] = set()
        if doubted := incomplete | state.unrepaired.keys():
            tables = self.tables if ALL_TABLES in doubted else _only(self.tables, doubted)
            left |= yield from audit.check(tables, self._floors(), EARLIEST, LATEST, state.start)
            whole = (yield from self._proven_whole(incomplete, tables, left)) if incomplete else set()

        state.unrepaired = bounded(left)
        self._ledger.passed(self._started)
        audit.link.save(completes=frozenset(whole))

    def _check_recent(self) -> Counts:
        audit, state, minute = self._audit, self._ledger.state, cold_minute(self._started)
        for reading in (audit.link.read_on, audit.link.catch_up):
            reading()
            keys, values, since = self._ledger.totals(minute)
            if (keys, values) == self.balance.total():
                return Counter()
        if state.highest_floor is not None and state.highest_floor >= self.first:
            return (yield from audit.check(self.tables, self._floors(), self.first, self.last, since))
        suspects = audit.unsettled(self.balance, self.tables, self.first, self.last, since)
        return (yield from audit.settle(suspects, since))

    def _check_new_tables(self) -> Counts:
        audit, state, left = self._audit, self._ledger.state, Counter[bytes]()
        ahead = audit.ticks(self._started + HOT_AHEAD_S)
        new_from = min(state.passed_at or state.began_at, self._started) - RECENT_S
        new: Tables = {}
        odd: Tables = {}  # Those with timestamps that are not recent.
        for source, created in self.tables.items():
            if found := {table: at for table, at in created.items() if at >= 1000 * new_from}:
                outside = audit.stored.with_rows_outside(source, self.first, ahead, list(found))
                new[source], odd[source] = found, {table: found[table] for table in outside}
                yield
        # The totals of the recent minutes can agree only because they have a dropped namesake's rows.
        if new and state.dropped_at >= new_from - RECENT_S:
            since = self._ledger.totals(cold_minute(self._started))[2]
            left += yield from audit.check(new, self._floors(), self.first, self.last, since)
        if times := [at for created in odd.values() for at in created.values()]:
            since = self._ledger.offset_before(min(times))
            for first, last in (EARLIEST, self.first - 1), (ahead + 1, LATEST):
                left += yield from audit.check(odd, self._floors(), first, last, since)
        return left

    def _proven_whole(
        self, incomplete: set[str], tables: Tables, left: Counter[bytes]
    ) -> Generator[None, None, set[str]]:
        """The names that the checkpoint can give up, after a check of all these tables' rows."""
        audit = self._audit
        lacking = yield from unaccounted(audit.link, audit.stored, tables, self._floors())
        unproven = {table.decode() for table in (*left, *lacking, *self._written_below_floor(tables))}
        unproven.update(self._ledger.state.named_before)
        if ALL_TABLES in unproven:
            return set()
        # The name for all further tables may stand for an unproven one.
        return incomplete - unproven - {ALL_TABLES} if unproven else incomplete

    def _written_below_floor(self, tables: Tables) -> set[bytes]:
        """Their overwrites could hide a lost row from the count."""
        state, floors, balance = self._ledger.state, self._floors(), Balance()
        floored = {t: at for created in tables.values() for t, at in created.items() if t in floors}
        for table, created in floored.items():
            balance.want(table, EARLIEST, floor_of(floors, table, created))
        for record in self._ledger.records(state.counted_at) if floored else ():
            balance.subtract_journal(record.body)
        return set(balance.unsettled())


def _only(tables: Tables, names: set[str]) -> Tables:
    wanted = {name.encode() for name in names}
    return {source: {t: created[t] for t in created.keys() & wanted} for source, created in tables.items()}
