"""Reads a hole's stored rows in bounded chunks: small tables by the thousand, large ones by time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bridge.blocks.columns import DamagedError, Description
from bridge.blocks.scan import Scan
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.records.digest import EARLIEST, LATEST
from bridge.repair.chunked import Means
from bridge.repair.cursor import Cursor, Rest
from bridge.repair.judging import Range, SqlAnswer
from bridge.repair.listing import Listing
from bridge.repair.selection import Selection, check_copyable
from bridge.repair.sizes import Sizes
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.errors import MissingError

# The live stream waits for a chunk, so it takes no further statement after this many or this long.
_MAX_STATEMENTS = 64
CHUNK_S = 0.1
_ATTEMPTS = 3


class ChunkEnd(NamedTuple):
    cursor: str | None
    """Where the next chunk starts, or None after the last one."""
    share: float
    bad_names: tuple[str, ...] = ()
    """The tables that were passed over on the way there."""


class TableReader:
    """Reads one hole table by table, on that vgroup's worker thread.

    The hole's cursor holds all its progress. What it keeps between chunks only saves work, and each table is
    described again before its rows are read.
    """

    def __init__(self, means: Means, catalog: Catalog) -> None:
        self.sizes = Sizes(means.context.mapping.commit_bytes)
        self._context = means.context
        self._vgroup = means.vgroup
        self._clock = means.clock
        self._catalog = catalog
        self._selection: Selection | None = None
        self._names: Sequence[str] = ()
        self._listings: dict[str, Listing] = {}
        """The last chunk's listing, under the cursor after it. A chunk that is read again needs another."""

    def read(self, hole: Hole) -> tuple[list[SqlAnswer], ChunkEnd]:
        check_copyable(self._context.topic)
        cursor = start = Cursor.loads(hole.cursor)
        listing = self._listings.get(hole.cursor) or Listing(
            self._context.mapping, self._context.topic, self._catalog, self._vgroup, hole, cursor
        )
        self._listings.clear()
        answers, before, room = list[SqlAnswer](), _remaining(listing, cursor), 1.0
        deadline = self._clock.monotonic() + CHUNK_S
        for _ in range(_MAX_STATEMENTS):
            if not _remaining(listing, cursor):
                break
            cursor, filled = self._step(hole, listing, cursor, answers)
            room -= filled
            if room <= 0.5 or (cursor != start and self._clock.monotonic() > deadline):
                break
        after = _remaining(listing, cursor)
        bad_names, listing.bad_names = tuple(listing.bad_names), []
        if not after:
            return answers, ChunkEnd(None, 1, bad_names)
        self._listings[cursor.dumps()] = listing
        return answers, ChunkEnd(cursor.dumps(), 1 - (1 - hole.share) * min(after / before, 1), bad_names)

    def select(self, stable: str | None, table: str) -> Selection | None:
        """Describes the table's supertable, or the normal table. Gives None if that was dropped.

        Before every statement, since a record that lacked a new column would erase its value downstream.
        """
        topic = self._context.topic
        if topic.kind == "query" and not self._names:
            self._names = self._catalog.selected_names(topic.name)
        name = topic.table or stable or table
        description = self._catalog.describe(topic.database, name)
        if description is None or (topic.table is None and self._is_other_kind(stable, table, description)):
            return None
        last = self._selection
        # Descriptions that differ only in widths are equal, but the widths decide how many rows fit a chunk.
        has_same_widths = last and last.description.row_bytes == description.row_bytes
        if last and last.table == name and last.description == description and has_same_widths:
            return last
        self.sizes.start_family()
        self._selection = Selection(self._context, self._catalog, name, description, self._names)
        return self._selection

    def _is_other_kind(self, stable: str | None, table: str, description: Description) -> bool:
        """Whether the listed supertable or normal table has given its name to a table of another kind."""
        if stable:
            return not description.tags
        if not description.tags:
            return False
        # From 3.4.2 on a normal table can have tags too.
        return self._catalog.stables_of(self._context.topic.database, self._vgroup, [table]) != {table: None}

    def _step(
        self, hole: Hole, listing: Listing, cursor: Cursor, answers: list[SqlAnswer]
    ) -> tuple[Cursor, float]:
        """Adds one statement's rows. Gives the cursor after them, and the share of a chunk that they fill."""
        if cursor.rest:
            stable, tables = cursor.stable, [cursor.table]
        else:
            stable, tables = listing.peek(self.sizes.tables)
            tables = self.sizes.together(tables)
        started, attempts = self._clock.monotonic(), _ATTEMPTS
        scan = rest = None
        limit, filled = 0, 0.0
        while selection := self.select(stable, tables[0]):
            limit = self.sizes.rows(selection.description, hole.rows_per_s)
            try:
                scan, rest = _read(selection, tables, cursor.rest, hole, limit)
                break
            except RetryError as error:
                attempts -= 1
                if not (attempts and isinstance(error, MissingError)):
                    # It may have timed out for being too wide.
                    self.sizes.tables = 1
                    raise
        if selection and scan is not None:
            if scan.rows > limit:
                self.sizes.overflowed(scan, len(tables))
                return cursor, 0
            if rest or cursor.rest:
                self.sizes.tables = 1
            else:
                self.sizes.fitted(len(tables), scan.rows, limit, self._clock.monotonic() - started)
            answers.append(SqlAnswer(selection, scan, covers=_covered(tables, hole, cursor.rest, rest)))
            filled = scan.rows / limit
        if not cursor.rest:
            listing.drop(len(tables))
        return Cursor(stable, tables[-1], rest), filled


def times_of(hole: Hole) -> tuple[int, int]:
    """The hole's first and last timestamp."""
    first = EARLIEST if hole.from_time is None else max(hole.from_time, EARLIEST)
    last = LATEST if hole.to_time is None else min(hole.to_time - 1, LATEST)
    return first, last


def _remaining(listing: Listing, cursor: Cursor) -> float:
    return listing.remaining + (cursor.rest.share if cursor.rest else 0)


def _covered(tables: list[str], hole: Hole, before: Rest | None, after: Rest | None) -> list[Range]:
    """Gives what lies between two positions. A timestamp that is read in parts counts with its first one."""
    first, end = times_of(hole)
    last = end
    if before:
        first, last = before.next + (before.key is not None), before.last
    if after:
        last = after.next - (after.key is None)
    ranges = [(first, last)]
    if after and not before:
        # The table has no row beyond `last` now, and no later chunk looks there.
        ranges.append((after.last + 1, end))
    # An empty range still makes the answer's rows replace their earlier records.
    return [Range(table.encode(), min(a, LATEST), max(b, EARLIEST)) for table in tables for a, b in ranges]


def _read(
    selection: Selection, tables: list[str], rest: Rest | None, hole: Hole, limit: int
) -> tuple[Scan, Rest | None]:
    """The next rows, and what remains of the table. More than `limit` only if several tables do not fit.

    One row more than wanted is asked for: its absence is the only proof that none remain.
    """
    since, until = times_of(hole)
    if len(tables) > 1:
        return selection.of_tables(tables, since, until, limit + 1), None
    (table,) = tables
    if rest and rest.key is not None and selection.has_key_like(rest.key):
        return _read_one_time(selection, table, rest, limit)
    scan = selection.by_time(table, rest.next if rest else since, rest.last if rest else until, limit + 1)
    if scan.rows <= limit:
        return scan, None
    boundary = selection.time_at(scan, limit)
    if rest is None:
        rest = Rest(selection.time_at(scan, 0), boundary, selection.last_time(table, boundary, until))
    if not rest.next <= boundary <= rest.last or boundary < rest.first:
        raise DamagedError("its rows are not in the order of time")
    rest = replace(rest, next=boundary, key=None)
    whole = limit
    if selection.description.composite_key:
        # Rows of one timestamp come in no promised order, so they stay together.
        times = selection.times(scan)
        whole = times.index(times[-1])
    return (scan.head(whole), rest) if whole else _read_one_time(selection, table, rest, limit)


def _read_one_time(selection: Selection, table: str, rest: Rest, limit: int) -> tuple[Scan, Rest | None]:
    """Reads on by the composite key, in a timestamp with more rows than a chunk holds."""
    scan = selection.by_key(table, rest.next, rest.key, limit + 1)
    if scan.rows > limit:
        return scan.head(limit), replace(rest, key=selection.key_at(scan, limit - 1))
    return scan, replace(rest, next=rest.next + 1, key=None) if rest.next < rest.last else None
