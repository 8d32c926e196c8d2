"""Reads one vgroup's stored rows in bounded chunks: small tables by the thousand, large ones by time."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

from bridge.blocks.columns import DamagedError, Description
from bridge.blocks.scan import Scan
from bridge.errors import RetryError
from bridge.history.cursor import Cursor, Rest
from bridge.history.listing import Listing
from bridge.history.repairer import Repairer
from bridge.history.selection import Selection, check_copyable
from bridge.history.sizes import Sizes
from bridge.mirror.checkpoint import Backfill
from bridge.mirror.ports import Chunk, Output
from bridge.records.conversion import Conversion
from bridge.records.emitter import Emitter
from bridge.records.encode import Table
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.errors import MissingError

__all__ = ["SqlCopier", "check_copyable"]

# The live stream waits for a chunk, so it takes no further step after this many or this long.
_MAX_STEPS = 16
_MAX_SECONDS = 0.1
_ATTEMPTS = 3


class SqlCopier:
    """A `Copier`, used by the vgroup's worker thread between messages, with a connection of its own.

    The cursor holds all its progress. What it keeps between chunks only saves work, and each table is
    described again before its rows are read.
    """

    def __init__(self, shared: Conversion, catalog: Catalog, vgroup: int) -> None:
        self._shared = shared
        self._catalog = catalog
        self._vgroup = vgroup
        self._source = f"{shared.site}/{shared.topic.name}/{vgroup}/history"
        self._emitter = Emitter(shared, [("tmq.backfill", b"true")])
        self._sizes = Sizes(shared.mapping.commit_bytes)
        self._repairer = Repairer(shared, self._source, self._sizes, self._select)
        self._selection: Selection | None = None
        self._names: Sequence[str] = ()
        self._listings: dict[object, Listing] = {}
        """At most one, under the cursor and the choice of tables that it goes on from."""

    def chunk(self, backfill: Backfill) -> Chunk:
        if self._shared.topic.kind == "query" and not self._names:
            check_copyable(self._shared.topic)
            self._names = self._catalog.selected_names(self._shared.topic.name)
        if backfill.names_rows:
            return self._repairer.chunk(backfill)
        cursor = start = Cursor.loads(backfill.cursor)
        listing = self._listings.get((backfill.cursor, backfill.tables, backfill.tags)) or Listing(
            self._shared.mapping, self._shared.topic, self._catalog, self._vgroup, backfill, cursor
        )
        self._listings.clear()
        output, before = Output(), _remaining(listing, cursor)
        deadline = time.monotonic() + _MAX_SECONDS
        for _ in range(_MAX_STEPS):
            if not _remaining(listing, cursor):
                break
            cursor, is_full = self._step(backfill, listing, cursor, output)
            if is_full or (cursor != start and time.monotonic() > deadline):
                break
        if not (after := _remaining(listing, cursor)):
            return Chunk(output, None, 1)
        self._listings[cursor.dumps(), backfill.tables, backfill.tags] = listing
        return Chunk(output, cursor.dumps(), 1 - (1 - backfill.share) * min(after / before, 1))

    def close(self) -> None:
        self._catalog.close()

    def _step(
        self, backfill: Backfill, listing: Listing, cursor: Cursor, output: Output
    ) -> tuple[Cursor, bool]:
        """Adds one statement's rows. Gives the cursor after them, and whether they fill a chunk."""
        if cursor.rest:
            stable, tables = cursor.stable, [cursor.table]
        else:
            stable, tables = listing.peek(self._sizes.tables)
            tables = self._sizes.together(tables)
        started, attempts = time.monotonic(), _ATTEMPTS
        scan = rest = None
        limit = 0
        while selection := self._select(stable, tables[0]):
            limit = self._sizes.rows(selection.description, backfill.rows_per_s)
            try:
                scan, rest = _read(selection, tables, cursor.rest, backfill, limit)
                break
            except RetryError as error:
                attempts -= 1
                if not (attempts and isinstance(error, MissingError)):
                    # It may have timed out for being too wide.
                    self._sizes.tables = 1
                    raise
        if selection and scan is not None:
            if scan.rows > limit:
                self._sizes.overflowed(scan, len(tables))
                return cursor, False
            if rest or cursor.rest:
                self._sizes.tables = 1
            else:
                self._sizes.fitted(len(tables), scan.rows, limit, time.monotonic() - started)
            output.extend(self._encode(selection, scan))
        if not cursor.rest:
            listing.drop(len(tables))
        is_full = 2 * (output.rows + output.dead_letters) >= limit > 0
        return Cursor(
            stable, tables[-1], rest
        ), is_full or 2 * output.size >= self._shared.mapping.commit_bytes

    def _select(self, stable: str | None, table: str) -> Selection | None:
        """None if they were dropped.

        Asked before every statement: a record that lacked a new column would erase its value downstream.
        """
        topic = self._shared.topic
        name = topic.table or stable or table
        description = self._catalog.describe(topic.database, name)
        if description is None or (topic.table is None and self._is_other_kind(stable, table, description)):
            return None
        last = self._selection
        # Descriptions that differ only in widths are equal, but the widths decide how many rows fit a chunk.
        if last and (last.table, last.description, last.description.row_bytes) == (
            name,
            description,
            description.row_bytes,
        ):
            return last
        self._sizes.start_family()
        self._selection = Selection(self._shared, self._catalog, name, description, self._names)
        return self._selection

    def _is_other_kind(self, stable: str | None, table: str, description: Description) -> bool:
        """Whether the listed supertable or normal table has given its name to a table of another kind."""
        if stable:
            return not description.tags
        if not description.tags:
            return False
        # From 3.4.2 on a normal table can have tags too.
        return self._catalog.stables_of(self._shared.topic.database, self._vgroup, [table]) != {table: None}

    def _encode(self, selection: Selection, scan: Scan) -> Output:
        tables = [Table(selection.family, [])] * len(scan)
        output = self._emitter.emit(scan, tables, self._source, f"{self._source}/{uuid.uuid4().hex}")
        self._sizes.encoded(scan.rows, output.size)
        return output


def _remaining(listing: Listing, cursor: Cursor) -> float:
    return listing.remaining + (cursor.rest.share if cursor.rest else 0)


def _read(
    selection: Selection, tables: list[str], rest: Rest | None, backfill: Backfill, limit: int
) -> tuple[Scan, Rest | None]:
    """The next rows, and what remains of the table. More than `limit` only if several tables do not fit.

    One row more than wanted is asked for: its absence is the only proof that none remain.
    """
    since, until = backfill.from_time, None if backfill.to_time is None else backfill.to_time - 1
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
    """For a timestamp with more rows than a chunk holds."""
    scan = selection.by_key(table, rest.next, rest.key, limit + 1)
    if scan.rows > limit:
        return scan.head(limit), replace(rest, key=selection.key_at(scan, limit - 1))
    return scan, replace(rest, next=rest.next + 1, key=None) if rest.next < rest.last else None
