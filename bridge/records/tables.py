"""One vgroup's tables: which family each is of, and its tags. Looked up in batches, and cached."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from bridge.blocks.columns import Column, DamagedError, Description, Layout, Type
from bridge.blocks.scan import Scan
from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.mirror.ports import Topic
from bridge.records import json_tag
from bridge.records.encode import Table
from bridge.records.families import Family, needed_tags
from bridge.records.index import NameIndex
from bridge.records.ports import TableCatalog

_MAX_CHECKED = 10_000
_LEFT_OUT = Table(Family("", mirrored=False), [])


class Tables:
    def __init__(
        self,
        mapping: MappingSettings,
        topic: Topic,
        catalog: TableCatalog,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._mapping = mapping
        self._topic = topic
        self._catalog = catalog
        self._clock = clock
        self._tables: NameIndex[Table] = NameIndex()
        self._families: dict[str, Family] = {}
        self._decimals: dict[str, dict[int, Column]] = {}
        self._fresh: set[str] = set()
        self._checked: set[tuple[str, Layout]] = set()
        self._expires = clock() + mapping.tag_refresh_s

    def of(self, scan: Scan) -> list[Table]:
        """Each block's table."""
        self._fresh.clear()
        if self._clock() >= self._expires:
            self.clear()
        if self._topic.kind == "query":
            return [Table(self._family(self._topic.name), [])] * len(scan)
        if len(scan) and scan.table(0) is None:
            raise DamagedError("its blocks name no table")
        tables, unknown = self._tables.find(scan)
        if unknown:
            names = scan.tables()
            blocks = {names[block]: block for block in unknown}
            found = self._look_up({name: scan.layout(block) for name, block in blocks.items()})
            tables = [table or found[name] for table, name in zip(tables, names, strict=True)]
        return cast(list[Table], tables)

    def have_changed(self, pairs: list[tuple[Family, Layout]]) -> bool:
        """Asks the catalog again about a new layout. After a change, nothing that was cached is used."""
        if self._topic.kind == "query":
            return False
        for family in {family for family, layout in pairs if (family.name, layout) not in self._checked}:
            if family.mirrored and family.name not in self._fresh:
                now = self._describe(family.name)
                if (now.description, now.decimals) != (family.description, family.decimals):
                    self.clear()
                    return True
        if len(self._checked) > _MAX_CHECKED:
            self._checked.clear()
        self._checked.update((family.name, layout) for family, layout in pairs)
        return False

    def forget(self, table: str) -> None:
        self._tables.discard(table.encode(errors="replace"))
        if table in self._families:
            self.clear()

    def clear(self) -> None:
        self._tables.clear()
        self._families.clear()
        self._expires = self._clock() + self._mapping.tag_refresh_s

    def _look_up(self, layouts: dict[bytes, Layout]) -> dict[bytes, Table]:
        names = {name.decode(errors="replace"): name for name in layouts}
        wanted = [name for name in names if self._mapping.tables.allows(name)]
        stables = dict.fromkeys(wanted, self._topic.table)
        if self._topic.kind == "database" and wanted:
            stables = self._catalog.stables_of(self._topic.database, wanted)
        members = defaultdict(list)
        for name in wanted:
            known = name in stables
            members[(stables[name] or name) if known else self._guess(name, layouts[names[name]])].append(
                name
            )
        found: dict[str, Table] = {}
        for family, tables in members.items():
            found |= self._with_tags(family, tables)
        result = {name: found.get(name.decode(errors="replace"), _LEFT_OUT) for name in layouts}
        if len(self._tables) + len(result) > self._mapping.tag_cache_tables:
            self._tables.clear()
        if len(result) <= self._mapping.tag_cache_tables:
            for key, table in result.items():
                if not table.family.lacks_tags:
                    self._tables.put(key, table)
        return result

    def _guess(self, table: str, layout: Layout) -> str:
        """A dropped table's supertable, if only one has the columns that it wrote."""
        if table in self._families:
            return table
        written = {(column.name, column.type) for column in layout.columns}
        if "" not in self._fresh:
            self._fresh.add("")
            for stable in self._catalog.stables(self._topic.database):
                self._family(stable)
        fitting = [
            family.name
            for family in self._families.values()
            if family.description.tags and written <= {(c.name, c.type) for c in family.description.columns}
        ]
        return fitting[0] if len(fitting) == 1 else table

    def _with_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        if not self._mapping.stables.allows(name):
            return {}
        for _ in range(3):
            family = self._family(name)
            if not family.tags:
                return dict.fromkeys(tables, Table(family, []))
            scans = self._catalog.tags(self._topic.database, name, [tag.name for tag in family.tags], tables)
            if scans is not None and all(_has_types(scan, family.tags) for scan in scans):
                dropped = Table(replace(family, lacks_tags=True), [None] * len(family.tags))
                return dict.fromkeys(tables, dropped) | dict(_tagged(family, scans, tables))
            self.clear()
        raise RetryError(f"The tags of {name!r} keep changing while they are looked up")

    def _family(self, name: str) -> Family:
        if name not in self._families:
            self._families[name] = self._describe(name)
        return self._families[name]

    def _describe(self, name: str) -> Family:
        self._fresh.add(name)
        table = self._topic.table if self._topic.kind == "query" else name
        description = (table and self._catalog.describe(self._topic.database, table)) or Description((), ())
        if self._topic.kind == "query":
            return Family(name, description, is_query=True)
        if any(column.is_decimal for column in description.columns):
            columns = self._catalog.columns_by_id(self._topic.database, name)
            # Dropped columns stay, for the rows that were written before the drop.
            self._decimals[name] = self._decimals.get(name, {}) | {
                i: c for i, c in columns.items() if c.is_decimal
            }
        tags = needed_tags(self._mapping, description)
        return Family(name, description, tags, self._decimals.get(name, {}))


def _has_types(scan: Scan, tags: tuple[Column, ...]) -> bool:
    return [column.type for column in scan.layout(0).columns] == [Type.VARCHAR, *(tag.type for tag in tags)]


def _tagged(family: Family, scans: list[Scan], tables: list[str]) -> Iterable[tuple[str, Table]]:
    # A JSON tag is its table's only tag.
    is_json = family.tags[0].type is Type.JSON
    wanted: dict[bytes | None, str] = {table.encode(): table for table in tables}
    for scan in scans:
        for row, name in enumerate(scan.column(0)):
            if name in wanted:
                tags = scan.cells(0, row, 1)[0][1:]
                yield wanted[name], Table(family, [json_tag.from_text(tags[0])] if is_json else tags)
