"""Repairs the tables that the reader has given up, and closes their holes once their tags have rested.

TMQ may have hidden any write of such a table. So its rows are compared one by one, and never by sums.
"""

from dataclasses import replace

from bridge.audit.checks import Checker
from bridge.audit.floor_table import Floors
from bridge.audit.floors import hole_of, unlisted_growth
from bridge.audit.worker_client import Counts, Steps
from bridge.mirror.holes import Holes
from bridge.records.digest import EARLIEST, LATEST

_AHEAD_S = 86_400


def repair_recent_rows(checker: Checker, holes: Holes) -> Steps[None]:
    """Compares just the rows with recent timestamps, which is cheap enough to do every few seconds."""
    journal = checker.journal
    yield from checker.worker.read_on()
    end_minute = int(checker.clock.time() + _AHEAD_S) // 60
    first, last = journal.state.oldest_minute * journal.minute_ticks, end_minute * journal.minute_ticks - 1
    ranges = checker.above_floors(checker.tables_of(holes), _floors(checker), first, last)
    yield from checker.compare(ranges, journal.offset_before_minutes(end_minute), doubts_tmq=True)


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
        lacking = yield from unlisted_growth(checker, tables, floors)
        # TMQ may have hidden an overwrite below a floor, where the journal has nothing to compare it with.
        found = {t: floors.time_of(t, at) for created in tables.values() for t, at in created.items()}
        doubted = {table: floor for table, floor in found.items() if floor > EARLIEST}
        opens = tuple(
            replace(hole, to_time=max(doubted.values()) + 1)
            for hole in hole_of("unverified", lacking, doubted)
        )
        yield from checker.worker.save(closes=whole, opens=opens)
    return left


def _floors(checker: Checker) -> Floors:
    """Gives none while history is being copied or listed, since Kafka is then owed every stored row."""
    history = checker.journal.state.history
    is_owed_all = history == "copied" or (history == "begun" and checker.holes("history"))
    return Floors() if is_owed_all else checker.journal.floors()
