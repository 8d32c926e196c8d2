"""What the journal says of a row's values, and the journal's other entries.

A row has two hashes. Each is a sum over its values that are not NULL, so inserts of separate columns add up.

- The *checksum* adds a weight for the column's name times a number for the value. The checksums of many rows
  add up to what a few SQL aggregates give for them, so it is cheap to compare. It does not see every value.
- The *digest* sees every bit of every mirrored column, and takes the stored row to compare.

journal.pyx computes both from blocks.
"""

import zlib
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from bridge.blocks.columns import Column, Layout, Type
from bridge.blocks.scan import Scan
from bridge.records import events
from bridge.records.encode import Table
from bridge.records.families import Family
from bridge.records.journal import Digester, Writer

EARLIEST, LATEST = -(2**63), 2**63 - 1
ANY_TABLE = b""

# Each column costs the server two aggregates a row. A lost row is found whatever its width.
_MAX_COLUMNS = 32
_FLOATS = (Type.FLOAT, Type.DOUBLE)
_TEXTS = (Type.VARCHAR, Type.NCHAR)
_ONLY_COUNTED = (Type.DECIMAL, Type.DECIMAL64, Type.VARBINARY, Type.GEOMETRY)
_ALTERS_VALUES = ("drop_column", "rename_column", "compress_column", "other")
_LEFT_OUT = (Type.BLOB, Type.MEDIUMBLOB, Type.JSON)


class Kind(IntEnum):
    """What an entry of the journal stands for."""

    LIVE = 0
    """A row from TMQ. Its hashes cover only the columns that the insert wrote."""
    STORED = 1
    """A whole row from SQL."""
    CORRECTION = 2
    """Cancels what the audit has explained, such as an overwritten row, so that the sums agree again."""
    DELETED = 3
    """The table or supertable may have lost its rows from this entry's timestamp to the one in its key."""
    ALTERED = 4
    """A column of the table or supertable was dropped, renamed or given another compression."""
    DROPPED = 5
    CREATED = 6
    """Often a create that did nothing. But it is also the only sign that a namesake has expired by TTL."""


class Mark(IntEnum):
    """What an entry can have as its layout, which is otherwise a number for the columns that it wrote."""

    ABSENT = 1
    """Of a correction: the audit has seen that its row is not stored."""
    DEAD_LETTER = 2
    """Of a correction: the row before it went to the dead letters."""
    ALL_COLUMNS = 0xFFFD
    COPIED = 0xFFFE
    """Of a stored row that a copy has sent."""
    EXCUSED = 0xFFFF
    """Of a stored row that the audit has listed without sending it."""


class Entry(NamedTuple):
    kind: int
    table: bytes
    time: int
    key: int
    """A hash of the composite key, or 0."""
    checksum: int
    digest: int | None
    rows: int
    layout: int


def summed_columns(family: Family) -> list[Column]:
    """Gives the checksum's columns. It and the row's record would give away a number that is not mirrored."""
    columns = family.description.columns[1 : 1 + _MAX_COLUMNS]
    return [column for column in columns if column.type not in _LEFT_OUT and _is_compared(family, column)]


def _is_compared(family: Family, column: Column) -> bool:
    return family.choice.allows(column.name) and column.name not in family.description.lossy


def weight(column: Column) -> int:
    return zlib.crc32(column.name.encode()) | 1


def aggregates(column: Column, quoted: str) -> list[str]:
    """How many values the column has, and the sum of their numbers."""
    if column.type in _ONLY_COUNTED:
        total = f"COUNT({quoted}) & 0"
    elif column.type in _FLOATS:
        # A cast that overflows gives 0 in the bits that count on x86, but not on arm64.
        total = f"SUM(CASE WHEN {quoted} < {2**47} THEN CAST({quoted} * 65536 AS BIGINT) ELSE 0 END)"
    elif column.type in _TEXTS:
        total = f"SUM(CRC32({quoted}))"
    elif column.type in (Type.BOOL, Type.TIMESTAMP):
        total = f"SUM(CAST({quoted} AS BIGINT))"
    else:
        total = f"SUM({quoted})"
    return [f"COUNT({quoted})", total]


def digester(family: Family, layout: Layout) -> Digester | None:
    """Gives the digester for a layout, or None for rows that the audit does not look for."""
    if not family.name:
        return None
    description, kind = family.description, Kind.STORED if layout.stored else Kind.LIVE
    places = {column.name: at for at, column in reversed(list(enumerate(layout.columns)))}
    if family.is_query:
        key = [places.get(column.name) for column in description.key]
        if not key or key[0] is None or None in key or "tbname" not in places:
            return None
        # It shows an unwritten column as NULL, so its values cannot be summed beside the stored ones.
        selected = [(places[name], 0, seed) for name, _, _, seed in _hashed(family) if name in places]
        return Digester(
            kind, Mark.ALL_COLUMNS, key[0], key[1] if key[1:] else None, places["tbname"], selected
        )
    written = [
        (places[name], factor, seed)
        for name, type_, factor, seed in _hashed(family)
        if name in places
        and layout.columns[places[name]].type is type_
        and family.shows(layout, places[name])
    ]
    key_column = 1 if description.composite_key and len(layout.columns) > 1 else None
    # Two inserts that wrote the same columns get the same number here.
    number = sum(seed for _, _, seed in written) % Mark.ALL_COLUMNS
    if len(written) == len(_hashed(family)):
        number = Mark.ALL_COLUMNS
    return Digester(kind, number, 0, key_column, -1 if layout.stored else None, written)


@lru_cache(maxsize=256)
def _hashed(family: Family) -> list[tuple[str, Type, int, int]]:
    """Each mirrored column's name and type, its weight in the checksum or 0, and its seed in the digest."""
    summed = {column.name for column in summed_columns(family)}
    return [
        (column.name, column.type, weight(column) if column.name in summed else 0, weight(column))
        for column in family.description.columns[1:]
        if _is_compared(family, column)
    ]


def stored_entries(scan: Scan, family: Family) -> list[bytes]:
    """Gives the chunks that list an answer's rows, in their order."""
    writer = Writer()
    digesters = {(family, layout): digester(family, layout) for layout in scan.layouts}
    writer.rows(scan, [Table(family, [])] * len(scan), digesters)
    return writer.chunks()


def relabelled(chunks: list[bytes], mark: Mark) -> list[bytes]:
    """Gives these chunks with the mark on each stored row."""
    writer = Writer()
    for chunk in chunks:
        writer.relabel(chunk, mark)
    return writer.chunks()


def note_change(writer: Writer, change: events.Change | None) -> None:
    """Adds the entries for one event. None stands for an event that cannot be read."""
    if change and change.is_delete:
        # Tables without a name have been dropped since, which their own entries tell.
        if change.table is not None:
            _note_delete(writer, change.table.encode(), *change.times)
    elif change is None or change.table is None:
        writer.entry(Kind.ALTERED, ANY_TABLE)
        _note_delete(writer, ANY_TABLE, None, None)
    elif change.kind in ("create", "drop"):
        writer.entry(Kind.CREATED if change.kind == "create" else Kind.DROPPED, change.table.encode())
    elif change.kind == "alter" and events.alteration(change) in _ALTERS_VALUES:
        writer.entry(Kind.ALTERED, change.table.encode())


def deleted_times_of(time: int, key: int) -> range:
    """Gives the timestamps that a `DELETED` entry covers."""
    return range(time, key + EARLIEST + 1)


def _note_delete(writer: Writer, name: bytes, first: int | None, last: int | None) -> None:
    first, last = EARLIEST if first is None else first, LATEST if last is None else last
    writer.entry(Kind.DELETED, name, first, last - EARLIEST)
