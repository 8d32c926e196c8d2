"""Compares some tables of one vgroup over a range of time. passes.py and sweeps.py choose which, and when."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from bridge.audit.floors import Counts, floor_of
from bridge.audit.ledger import RECENT_S, Floors
from bridge.audit.link import Link
from bridge.audit.settling import Purpose, Settling, Suspect
from bridge.audit.stored import StoredRows, Tables
from bridge.records.digest import ANY_TABLE
from bridge.records.journal import Balance

# Rows with timestamps near the present are still arriving, so their sums never agree.
_COOLING_S = 15
HOT_AHEAD_S = 60
_TABLES_A_SUM = 1000


def cold_minute(unix_time: float) -> int:
    """The first minute whose timestamps a check at this time leaves for a later one."""
    return int(unix_time - _COOLING_S) // 60


class VgroupAudit:
    """Lives as long as its desk, and is used on the audit's thread.

    A check first compares sums, and fetches rows only where those differ. It returns, by table, the rows that
    Kafka still lacks, and can raise NewBeginningError. The journal has no entry for it before `since`.
    """

    def __init__(self, vgroup: int, link: Link, stored: StoredRows, purpose: Purpose | None = None) -> None:
        mapping = stored.shared.mapping
        self.vgroup = vgroup
        self.link = link
        self.ledger = link.ledger
        self.stored = stored
        self.name = f"{mapping.name}/{vgroup}"
        self._purpose = purpose or (Purpose.REPAIR if mapping.audit.mode == "repair" else Purpose.REPORT)

    def tables(self) -> Tables:
        return self.stored.tables([self.vgroup])[self.vgroup]

    def ticks(self, unix_time: float) -> int:
        return int(unix_time * 1000) * self.stored.ticks_a_second // 1000

    def check(
        self,
        tables: Tables,
        floors: Floors,
        first: int,
        last: int,
        since: int,
    ) -> Counts:
        """One statement has one lower bound, so tables with close floors are summed from the highest of them.

        The sliver of each table between its own floor and that bound is compared row by row.
        """
        balance, bounds, slivers = Balance(), dict[bytes, int](), dict[bytes, Suspect]()
        for source, created in tables.items():
            lows = sorted((max(first, floor_of(floors, t, at) + 1), t) for t, at in created.items())
            for batch in _close_together([low for low in lows if low[0] <= last], self.ledger.minute_ticks):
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
        if unsettled := self.unsettled(balance, tables, first, last, since):
            read_to = self.ledger.state.position
            self.link.catch_up()
            unsettled = self.unsettled(balance, tables, first, last, read_to)
        suspects = slivers | {
            s.table: replace(s, first=bounds[s.table]) for s in unsettled if s.table in bounds
        }
        return (yield from self.settle(list(suspects.values()), since))

    def unsettled(self, balance: Balance, tables: Tables, first: int, last: int, since: int) -> list[Suspect]:
        """Subtracts the journal from the stored sums in `balance`, and gives the tables that need a look."""
        for record in self.ledger.records(since):
            balance.subtract_journal(record.body)
        rows, by_keys = balance.unsettled(), balance.unsettled(by_values=False)
        new_from_ms = 1000 * (time.time() - 2 * RECENT_S)

        def is_suspect(names: tuple[bytes, ...], created: int) -> bool:
            # A table that was made again may have lost just those rows that its namesake had sent.
            if created >= new_from_ms and not balance.dropped.isdisjoint(names):
                return True
            return names[0] in (rows if balance.altered.isdisjoint(names) else by_keys)

        return [
            Suspect(source, table, first, last, rows.get(table, 1))
            for source, created in tables.items()
            for table in (created if balance.dropped else created.keys() & rows.keys())
            if is_suspect((table, source.encode(), ANY_TABLE), created[table])
        ]

    def settle(self, suspects: list[Suspect], since: int) -> Counts:
        settling = Settling(self.name, self.vgroup, self.link, self.stored, self._purpose, since)
        yield from settling.run(suspects)
        return settling.left


def _close_together(lows: list[tuple[int, bytes]], width: int) -> Iterator[list[tuple[int, bytes]]]:
    batch: list[tuple[int, bytes]] = []
    for low in lows:
        if batch and (len(batch) >= _TABLES_A_SUM or low[0] - batch[0][0] > width):
            yield batch
            batch = []
        batch.append(low)
    if batch:
        yield batch
