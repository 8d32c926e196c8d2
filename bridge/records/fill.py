"""Completes partial inserts with the stored values of the columns that they did not write."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from bridge.blocks.columns import Column, Layout
from bridge.blocks.scan import Scan
from bridge.records.declared import written_columns
from bridge.records.encode import Table, pairs
from bridge.records.families import Family
from bridge.records.ports import TableCatalog

# A look-up names tables and times, and its answer may hold every combination of them.
_MAX_COMBINATIONS = 20_000
_MAX_ANSWER_BYTES = 64 << 20
_MAX_LISTED = 2000

Key = tuple[bytes | None, ...]
"""A row's table, timestamp and composite key, as raw cells."""


class Filler:
    """Reads the values that are stored now, which may be newer than the insert. It caches none of them.

    Only the vgroup's worker thread uses it.
    """

    def __init__(self, database: str, catalog: TableCatalog) -> None:
        self._database = database
        self._catalog = catalog

    def fill(self, scan: Scan, tables: list[Table]) -> tuple[Scan, list[Table]] | None:
        """The same rows, each partial one as a block whose `Table` holds its stored values.

        A row that is no longer stored stays partial. None if a family's description is out of date.
        """
        partial = {pair: full for pair in pairs(scan, tables) if (full := _completed(*pair))}
        if not partial:
            return scan, tables
        by_name = dict(zip(scan.tables(), tables, strict=True))
        scan = scan.split({layout for _, layout in partial})
        names = scan.tables()
        tables = [by_name[name] for name in names]
        wanted: dict[Family, dict[Key, list[int]]] = defaultdict(lambda: defaultdict(list))
        for block, (name, table) in enumerate(zip(names, tables, strict=True)):
            if (table.family, scan.layout(block)) in partial:
                key = scan.cells(block, 0, 1)[0][: len(table.family.description.key)]
                wanted[table.family][name, *key].append(block)
        for family, blocks in wanted.items():
            unwritten = {
                column for (of, _), full in partial.items() if of is family for column in full.filled
            }
            stored = self._look_up(family, unwritten, blocks)
            if stored is None:
                return None
            for found, row in stored.items():
                for block in blocks[found]:
                    full = partial[family, scan.layout(block)]
                    tables[block] = Table(full, tables[block].cells() + [row[c.name] for c in full.filled])
        return scan, tables

    def _look_up(
        self, family: Family, unwritten: set[Column], wanted: dict[Key, list[int]]
    ) -> dict[Key, dict[str, bytes | None]] | None:
        description = family.description
        width = len(description.key)
        columns = [*description.key, *(c for c in description.columns[width:] if c in unwritten)]
        names, unnamed = [c.name for c in columns], tuple(replace(c, name="") for c in columns)
        stored = {}
        most = min(_MAX_COMBINATIONS, _MAX_ANSWER_BYTES // description.row_bytes)
        for tables, times in _batches(wanted, most):
            scan = self._catalog.stored(self._database, family.name, names, tables, times)
            if scan is None or any(layout.columns[:-1] != unnamed for layout in scan.layouts):
                return None
            for block in range(len(scan)):
                for cells in scan.cells(block, 0, scan.row_count(block)):
                    if (key := (cells[-1], *cells[:width])) in wanted:
                        stored[key] = dict(zip(names, cells, strict=False))
        return stored


@lru_cache(maxsize=2048)
def _completed(family: Family, layout: Layout) -> Family | None:
    """Gives the family with the columns that this layout lacks as `filled`, or None if none can be filled.

    It is cached, since plans are found by a family's identity.
    """
    written, key = written_columns(family, layout), family.description.key
    unwritten = tuple(column for column in family.description.columns[len(key) :] if column not in written)
    # If the primary key differs, these rows were written to an earlier table of that name.
    same_key = [column.type for column in written[: len(key)]] == [column.type for column in key]
    can_fill = same_key and family.mirrored and not family.lacks_tags
    return replace(family, filled=unwritten) if unwritten and can_fill else None


def _batches(wanted: dict[Key, list[int]], most: int) -> Iterator[tuple[list[str], list[int]]]:
    tables: set[str] = set()
    times: set[int] = set()
    rows = {(int.from_bytes(at or b"", "little", signed=True), name or b"") for name, at, *_ in wanted}
    for time, name in sorted(rows):
        table = name.decode(errors="replace")
        width, height = len(tables) + (table not in tables), len(times) + (time not in times)
        if tables and (width * height > most or max(width, height) > _MAX_LISTED):
            yield sorted(tables), sorted(times)
            tables, times = set(), set()
        tables.add(table)
        times.add(time)
    yield sorted(tables), sorted(times)
