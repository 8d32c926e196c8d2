"""Below a table's floor the journal does not list the rows, so only their number can be checked."""

from collections import Counter
from collections.abc import Iterable

from bridge.audit.checks import Checker
from bridge.audit.floor_table import Floors
from bridge.audit.worker_client import Counts
from bridge.mirror.holes import Cause, Hole, Holes
from bridge.records.digest import EARLIEST
from bridge.records.journal import TableChecksums
from bridge.repair.stored import StoredRows, Tables


def stored_counts(stored: StoredRows, tables: Tables, floors: Floors, first: int, last: int) -> Counts:
    """Counts the rows of the tables that have a floor. It leaves out those with none."""
    counts = Counter[bytes]()
    for source, created in tables.items():
        if floored := [table for table, at in created.items() if floors.time_of(table, at) > EARLIEST]:
            for table, rows in stored.counts(source, first, last, floored):
                if table in created and floors.time_of(table, created[table]) > EARLIEST:
                    counts[table] += rows
            yield 0
    return counts


def unlisted_growth(checker: Checker, tables: Tables, floors: Floors) -> Counts:
    """Gives by how many rows each table has grown since its floor was set, beyond those that were mirrored.

    Overwrites and deletes can hide a loss from this, but cannot feign one.
    """
    stored, state, listed = checker.stored, checker.journal.state, TableChecksums()
    if not stored.gets_every_row:
        return Counter()
    counts = yield from stored_counts(stored, tables, floors, state.counted_from, state.counted_to)
    grown = left = Counter(
        {
            table: rows - floor.rows
            for table, rows in counts.items()
            if (floor := floors.get(table)) and rows > floor.rows
        }
    )
    del counts
    for table in grown:
        listed.want(table, EARLIEST, state.counted_to)
    since = state.counted_at
    for reading in (checker.worker.read_on, checker.worker.catch_up):
        if left:
            yield from reading()
            since = yield from checker.journal.subtract_from(listed, since)
            left = grown - Counter(listed.written())
    return left


def hole_of(cause: Cause, rows: Counter[bytes], doubted: Iterable[bytes] = ()) -> Holes:
    """Gives a hole for tables that lack so many rows, and for those that only may. With no table, none."""
    tables = tuple(sorted(table.decode() for table in {*rows, *doubted}))
    return (Hole(cause, tables, lacking=rows.total(), journal_from=0),) if tables else ()
