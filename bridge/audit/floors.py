"""Below a table's floor the journal does not list the rows, so only their number can be checked."""

from collections import Counter
from collections.abc import Generator

from bridge.audit.ledger import Floors
from bridge.audit.link import Link
from bridge.audit.stored import StoredRows, Tables
from bridge.records.digest import EARLIEST, Kind
from bridge.records.journal import Balance

# Replicas may differ a little on when a table was created.
_SAME_TABLE_MS = 1000

Counts = Generator[None, None, Counter[bytes]]
"""Yields wherever other work may come in between, and returns a number of rows for each table."""


def floor_of(floors: Floors, table: bytes, created: int) -> int:
    """A later table of the same name has none."""
    floor = floors.get(table)
    return floor.time if floor and created <= floor.created + _SAME_TABLE_MS else EARLIEST


def stored_counts(stored: StoredRows, tables: Tables, floors: Floors, first: int, last: int) -> Counts:
    """Of the tables that have a floor."""
    counts = Counter[bytes]()
    for source, created in tables.items():
        if floored := [table for table, at in created.items() if floor_of(floors, table, at) > EARLIEST]:
            found = stored.counts(source, first, last, floored)
            counts.update({table: found.get(table, 0) for table in floored})
            yield
    return counts


def unaccounted(link: Link, stored: StoredRows, tables: Tables, floors: Floors) -> Counts:
    """By how many rows each table has grown since its floor was set, beyond those that were mirrored.

    Overwrites and deletes can hide a loss from this, but cannot feign one.
    """
    state, wanted = link.ledger.state, Balance()
    if not stored.gets_every_row:
        return Counter()
    counts = yield from stored_counts(stored, tables, floors, state.counted_from, state.counted_to)
    grown = +Counter({table: rows - floors[table].rows for table, rows in counts.items()})
    for table in grown:
        wanted.want(table, EARLIEST, state.counted_to)
    since = state.counted_at
    for reading in (link.read_on, link.catch_up):
        if grown:
            reading()
            for record in link.ledger.records(since):
                entries = wanted.entries(record.body)
                grown.subtract(entry[1] for entry in entries if entry[0] in (Kind.LIVE, Kind.STORED))
            grown, since = +grown, state.position
    return grown
