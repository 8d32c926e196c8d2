"""Finds the scale of a block's DECIMAL where the catalog has no column ids, as on TDengine 3.3.6.

A block has the column's id and name, and a scale that may be another column's. The catalog has the scale of
the column that has this name today. That is a later column if the name was dropped and added again, and then
the block's rows are stored with NULL in it.
"""

from collections.abc import Iterator
from itertools import islice

from bridge.blocks.columns import Column, Layout
from bridge.blocks.scan import Scan
from bridge.records.families import Family
from bridge.records.ports import TableCatalog

_SAMPLE_ROWS = 50


def match_decimals(
    catalog: TableCatalog, database: str, family: Family, layout: Layout, scan: Scan, blocks: list[int]
) -> dict[int, Column]:
    """By id, what these blocks of one layout add to `family.decimals`, or correct in it."""
    today = {(column.name, column.type): column for column in family.description.columns}
    matched = {}
    for index, (id_, written) in enumerate(zip(layout.ids, layout.columns, strict=True)):
        column = today.get((written.name, written.type))
        if not written.is_decimal or column is None or family.decimals.get(id_) == column:
            continue
        sample = dict(islice(_values(scan, blocks, index), _SAMPLE_ROWS))
        stored = _stored(catalog, database, family, column, sample)
        is_proven = any(sample[row] == value for row, value in stored)
        # The rows may have been overwritten or deleted since. The block's own scale must then agree.
        is_replaced = bool(stored) and all(value is None for _, value in stored)
        if is_proven or (written == column and id_ not in family.decimals and not is_replaced):
            matched[id_] = column
    return matched


_Row = tuple[bytes | None, bytes | None]
"""A table's name and a timestamp."""


def _values(scan: Scan, blocks: list[int], index: int) -> Iterator[tuple[_Row, bytes]]:
    for block in blocks:
        for cells in scan.cells(block, 0, scan.row_count(block)):
            if (value := cells[index]) is not None:
                yield (scan.table(block), cells[0]), value


def _stored(
    catalog: TableCatalog, database: str, family: Family, column: Column, sample: dict[_Row, bytes]
) -> list[tuple[_Row, bytes | None]]:
    if not sample:
        return []
    tables = sorted({(table or b"").decode(errors="replace") for table, _ in sample})
    times = sorted({int.from_bytes(time or b"", "little", signed=True) for _, time in sample})
    names = [family.description.columns[0].name, column.name]
    scan = catalog.stored(database, family.name, names, tables, times)
    if not scan:
        return []
    rows = zip(zip(scan.column(2), scan.column(0), strict=True), scan.column(1), strict=True)
    return [(row, value) for row, value in rows if row in sample]
