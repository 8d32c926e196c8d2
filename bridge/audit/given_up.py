"""Repairs the tables that the reader has given up, and closes their holes once their tags have rested.

TMQ may have hidden any write of such a table. So its rows are compared one by one, and never by sums.
"""

import math
from collections import Counter

from bridge.audit.checks import Checker
from bridge.audit.floors import Counts, floor_of, hole_of, unlisted_growth
from bridge.audit.journal_reader import Floors
from bridge.audit.worker_client import Steps
from bridge.mirror.holes import Holes
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import TableChecksums
from bridge.repair.stored import Tables


def repair_recent_rows(checker: Checker, holes: Holes) -> Steps[None]:
    """Compares just the rows with recent timestamps, which is cheap enough to do every few seconds."""
    journal = checker.journal
    yield from checker.worker.read_on()
    first, since = journal.state.oldest_minute * journal.minute_ticks, journal.totals(math.inf)[2]
    ranges = checker.above_floors(checker.tables_of(holes), _floors(checker), first, LATEST)
    yield from checker.compare(ranges, since, doubts_tmq=True)


def repair_all_rows(checker: Checker, holes: Holes) -> Counts:
    """Closes each hole whose tables then lack nothing, unless the reader has added to it meanwhile."""
    yield from checker.worker.read_on()
    tables, floors = checker.tables_of(holes), _floors(checker)
    ranges = checker.above_floors(tables, floors, EARLIEST, LATEST)
    left = yield from checker.compare(ranges, checker.journal.state.start, doubts_tmq=True)
    lacking_names = {table.decode() for table in left}
    whole = tuple(
        hole
        for hole in checker.holes("tags")
        if hole in holes and lacking_names.isdisjoint(hole.tables or lacking_names)
    )
    if whole:
        tables = checker.tables_of(whole)
        lacking = yield from unlisted_growth(checker.worker, checker.journal, checker.stored, tables, floors)
        doubted = yield from _written_below_floor(checker, tables, floors)
        yield from checker.worker.save(closes=whole, opens=hole_of("unverified", lacking, doubted))
    return left


def _floors(checker: Checker) -> Floors:
    """Gives none while history is being copied or listed, since Kafka is then owed every stored row."""
    history = checker.journal.state.history
    is_owed_all = history == "copied" or (history == "begun" and checker.holes("history"))
    return {} if is_owed_all else checker.journal.floors()


def _written_below_floor(checker: Checker, tables: Tables, floors: Floors) -> Counts:
    """Counts the writes below each table's floor. An overwrite there can hide a lost row from a count."""
    sums, floored = (
        TableChecksums(),
        {t: at for each in tables.values() for t, at in each.items() if t in floors},
    )
    if not floored:
        return Counter()
    for table, created in floored.items():
        sums.want(table, EARLIEST, floor_of(floors, table, created))
    yield from checker.subtract_journal(sums, checker.journal.state.counted_at)
    return Counter(sums.written())
