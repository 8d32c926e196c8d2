"""Describes the tables that a copy covers, from the catalog and a bounded number at a time."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bridge.blocks.cells import value_of
from bridge.blocks.columns import Column, Type
from bridge.blocks.scan import Scan
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.records.events import Event, new_event
from bridge.records.families import Family, type_word
from bridge.repair.chunked import Means
from bridge.repair.cursor import Cursor
from bridge.repair.listing import Listing
from bridge.repair.table_reader import CHUNK_S
from bridge.tdengine.catalog import Catalog, Declaration, description_of

DESCRIBED = "all"
# Otherwise `Hole.described` is one of these, and then the last supertable's name or a `Cursor`.
_STABLES, _TABLES = "stables:", "tables:"
_TABLES_A_STEP = 2000
_WITH_LENGTH = (Type.VARCHAR, Type.NCHAR, Type.VARBINARY, Type.GEOMETRY)


class Describer:
    """Gives each supertable before its tables. A copy of chosen tables has only the supertables of those.

    `Hole.described` holds all its progress. It belongs to one repair, and so to that vgroup's worker thread.
    """

    def __init__(self, means: Means, catalog: Catalog) -> None:
        self._context = means.context
        self._topic = means.context.topic
        self._vgroup = means.vgroup
        self._clock = means.clock
        self._catalog = catalog
        self._listing: Listing | None = None
        """The last step's, unless that has failed."""

    def step(self, hole: Hole) -> tuple[list[Event], str]:
        """Gives the next events, and the progress that the hole must have at the next step."""
        deadline = self._clock.monotonic() + CHUNK_S
        if _is_whole(hole) and not hole.described.startswith(_TABLES):
            return self._stables(hole.described.removeprefix(_STABLES), deadline)
        cursor, found = Cursor.loads(hole.described.removeprefix(_TABLES)), list[Event]()
        listing = self._listing or Listing(
            self._context.mapping, self._topic, self._catalog, self._vgroup, hole, cursor
        )
        self._listing = None
        while listing.remaining:
            stable, tables = listing.peek(_TABLES_A_STEP)
            if stable is None:
                found += self._declared(tables[0], "normal")
            else:
                if stable != cursor.stable and not _is_whole(hole):
                    found += self._declared(stable, "super")
                found += self._children(stable, tables)
            cursor = Cursor(stable, tables[-1])
            listing.drop(len(tables))
            if len(found) >= _TABLES_A_STEP or self._clock.monotonic() > deadline:
                self._listing = listing
                return found, _TABLES + cursor.dumps()
        return found, DESCRIBED

    def _stables(self, after: str, deadline: float) -> tuple[list[Event], str]:
        found = []
        for name in sorted(name for name in self._catalog.stables(self._topic.database) if name > after):
            if self._topic.table in (None, name) and self._context.mapping.stables.allows(name):
                found += self._declared(name, "super")
                if self._clock.monotonic() > deadline:
                    return found, _STABLES + name
        return found, _TABLES

    def _declared(self, table: str, table_type: str) -> list[Event]:
        """Gives the table's event, unless it was dropped since it was listed."""
        if not (declared := self._catalog.declarations(self._topic.database, table)):
            return []
        choice = self._context.chooser.family(table, description_of(declared)).choice
        shown = [declared[0], *(each for each in declared[1:] if choice.allows(each.name))]
        columns, tags = [each for each in shown if not each.is_tag], [each for each in shown if each.is_tag]
        details = {
            "columns": {each.name: _sql_type(each) for each in columns},
            "tags": {each.name: _sql_type(each) for each in tags},
            "primary_key": [each.name for each in columns if each is declared[0] or each.is_key],
        }
        event = new_event("describe", table, details, table_type=table_type)
        return [event | {"columns": list(map(_declared, columns)), "tags": list(map(_declared, tags))}]

    def _children(self, stable: str, tables: list[str]) -> list[Event]:
        database, catalog = self._topic.database, self._catalog
        if self._topic.kind == "stable" and (where := catalog.tag_filter(self._topic)):
            tables = sorted(catalog.children(database, stable, tables, where))
        description = catalog.describe(database, stable)
        if not (tables and description and description.tags):
            return []
        family = self._context.chooser.family(stable, description)
        self._context.chooser.check(family)
        names = [tag.name for tag in _shown_tags(family)]
        scans = catalog.tags(database, stable, names, tables, len(self._topic.vgroups))
        if scans is None:
            raise RetryError(f"The tags of {stable!r} have changed while its tables were described")
        values = {table: tags for scan in scans for table, tags in _tags(scan, _shown_tags(family))}
        return [
            new_event("describe", table, {}, table_type="child", stable=stable, tags=values[table.encode()])
            for table in tables
            if table.encode() in values
        ]


def _is_whole(hole: Hole) -> bool:
    return not (hole.tables or hole.tags or hole.outside)


def _shown_tags(family: Family) -> list[Column]:
    return [tag for tag in family.description.tags if family.choice.allows(tag.name)]


def _sql_type(declaration: Declaration) -> str:
    has_length = declaration.column.type in _WITH_LENGTH
    return f"{declaration.type_name}({declaration.length})" if has_length else declaration.type_name


def _declared(declaration: Declaration) -> dict[str, Any]:
    type_ = declaration.column.type
    length = declaration.length if type_ in _WITH_LENGTH else None
    return {"name": declaration.name, "type": type_word(type_), "length": length, "value": None}


def _tags(scan: Scan, tags: list[Column]) -> Iterator[tuple[bytes | None, list[dict[str, Any]]]]:
    """Each table's name, and its tags that are not NULL."""
    columns = [
        replace(found, name=tag.name) for tag, found in zip(tags, scan.layout(0).columns[1:], strict=True)
    ]
    for name, *cells in scan.cells(0, 0, scan.rows):
        pairs = zip(columns, cells, strict=True)
        yield name, [_tag(column, cell) for column, cell in pairs if _is_set(column, cell)]


def _is_set(column: Column, cell: bytes | None) -> bool:
    return cell is not None and not (column.type is Type.JSON and cell == b"null")


def _tag(column: Column, cell: bytes | None) -> dict[str, Any]:
    value = value_of(column, cell, "replace")
    if isinstance(value, bytes):
        value = f"\\x{value.hex().upper()}"
    text = json.dumps(value) if isinstance(value, bool | float) else str(value)
    return {"name": column.name, "type": type_word(column.type), "length": None, "value": text}
