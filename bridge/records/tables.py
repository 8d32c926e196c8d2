"""One vgroup's tables: which family each is of, and its tags. Looked up in batches, and cached."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from bridge.blocks.columns import Column, DamagedError, Layout, Type
from bridge.blocks.scan import Scan
from bridge.errors import RetryError
from bridge.records import json_tag
from bridge.records.context import MappingContext
from bridge.records.declared import declared_places
from bridge.records.directory import Directory
from bridge.records.encode import Table, pairs
from bridge.records.families import Family
from bridge.records.family_cache import FamilyCache
from bridge.records.index import NameIndex
from bridge.records.membership import Membership

log = logging.getLogger(__name__)

_MAX_CHECKED = 10_000

LEFT_OUT = Table(Family("", mirrored=False), [])
"""The table of a block whose rows get neither records nor entries in the journal."""


class Tables:
    """Gives each block of a vgroup its family and tags. Only the vgroup's worker thread uses it.

    Nothing cached under a name may outlive the table that had the name. The caller reports events with
    `forget`.
    """

    def __init__(
        self,
        context: MappingContext,
        directory: Directory,
        membership: Membership,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._context = context
        self._mapping = context.mapping
        self._topic = context.topic
        self._catalog = context.catalog
        self._directory = directory
        self._membership = membership
        self._clock = clock
        self._tables: NameIndex[Table] = NameIndex()
        self._retagged: dict[str, str] = {}
        """The tables that a change of tags has taken out of the cache, each with its supertable."""
        self._families = FamilyCache(context, directory)
        self.looked_up: list[str] = []
        """The tables that were taken to be those that now have their names. The caller empties the list."""
        self.has_news = False
        """A block's table was not in the cache. The caller resets it."""
        self.guessed: set[str] = set()
        """The dropped tables of the last scan whose family was told only by their columns."""
        self._checked: set[tuple[Family, Layout]] = set()
        """The layouts that have been compared with the catalog."""
        self._expires = clock() + context.mapping.tag_refresh_s

    def of(self, scan: Scan, counts: Callable[[str], bool] | None = None) -> list[Table]:
        """Each block's table. Those that do not count are not looked up, and their family is not mirrored.

        The tags of a table that was dropped since are not looked up, as a later table may have its name.
        """
        self._families.begin_scan()
        self.guessed.clear()
        if self._clock() >= self._expires:
            # Normal tables have no tags, and each of their changes has an event. Each would cost a statement,
            # and thousands of them would hold up the rows for seconds.
            self.clear(keep_normal=self._context.reads_database)
        if self._topic.kind == "query":
            return [Table(self._families.get(self._topic.name), [])] * len(scan)
        if len(scan) and scan.table(0) is None:
            raise DamagedError("its blocks name no table")
        tables = self._find(scan, counts)
        if unchecked := self._unchecked(scan, tables):
            if any(map(self._families.is_outdated, {family for family, _ in unchecked if family.mirrored})):
                self.clear()
                tables = self._find(scan, counts)
            if self._learn_decimals(scan, tables):
                self.clear()
                tables = self._find(scan, counts)
            if len(self._checked) > _MAX_CHECKED:
                self._checked.clear()
            self._checked.update(self._unchecked(scan, tables))
        return tables

    def family(self, name: str) -> Family:
        """Gives the family of a supertable or normal table. Its description is empty if there is none."""
        return self._families.get_between_scans(name)

    def with_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        """Looks up the present tags of a family's tables. It leaves out those that are gone, or have none."""
        return self._with_tags(name, tables) if self.family(name).tags else {}

    def forget(self, name: str, dropped: bool) -> None:
        """Forgets a table or supertable after any change of it."""
        self._tables.discard(name.encode(errors="replace"))
        self._retagged.pop(name, None)
        self._families.forget(name, dropped)
        if name in self._families:
            # It is a supertable, whose family all its tables have.
            self.clear()

    def forget_tags(self, name: str) -> None:
        """Forgets a table after a SET TAG. If it was in use, the next look-up of any table includes it."""
        was_in_use = name in self._retagged or name.encode(errors="replace") in self._tables
        self.forget(name, dropped=False)
        stable = self._directory.known_stable(name)
        if (
            was_in_use
            and stable
            and self._membership.has_family(stable)
            and self._mapping.tables.allows(name)
        ):
            self._retagged[name] = stable

    def clear(self, keep_normal: bool = False) -> None:
        """Has every table and family looked up again. `keep_normal` spares the normal tables' families."""
        self._tables.clear()
        self._retagged.clear()
        self._families.clear(keep_normal)
        self._checked.clear()
        if not self._context.reads_database:
            self._directory.clear()
        self._expires = self._clock() + self._mapping.tag_refresh_s

    def reset(self) -> None:
        """Forgets everything after events were missed, when any name may have passed to another table."""
        self.clear()
        self._families.forget_decimals()

    def _find(self, scan: Scan, counts: Callable[[str], bool] | None) -> list[Table]:
        tables, unknown = self._tables.find(scan)
        if unknown and self._retagged:
            self._look_up_retagged()
            tables, unknown = self._tables.find(scan)
        if not (unknown or counts):
            return cast(list[Table], tables)
        names = scan.tables()
        if counts:
            skipped = {name for name in set(names) if not counts(name.decode(errors="replace"))}
            tables = [LEFT_OUT if name in skipped else t for t, name in zip(tables, names, strict=True)]
        blocks = {names[block]: block for block in unknown if tables[block] is None}
        found = self._look_up({name: scan.layout(block) for name, block in blocks.items()})
        return [table or found[name] for table, name in zip(tables, names, strict=True)]

    def _unchecked(self, scan: Scan, tables: list[Table]) -> list[tuple[Family, Layout]]:
        """Gives the layouts with columns not seen before, which may show that a family is out of date.

        Events report every ALTER, so a new choice among a family's columns is no sign of a change.
        """
        return [
            (family, layout)
            for family, layout in pairs(scan, tables)
            if (family, layout) not in self._checked
            if family.lacks_ids or (family.mirrored and not declared_places(family, layout))
        ]

    def _learn_decimals(self, scan: Scan, tables: list[Table]) -> bool:
        """Whether a scale was learnt for a family whose catalog has no column ids."""
        has_learnt = False
        for family, layout in pairs(scan, tables):
            if family.lacks_ids and (family, layout) not in self._checked:
                has_learnt |= self._families.learn_decimals(family, layout, scan, tables)
        return has_learnt

    def _look_up_retagged(self) -> None:
        """Caches all retagged tables at once, since TDengine may scan a whole supertable to find a few."""
        by_stable, dropped = defaultdict(list), self._directory.dropped_later
        for table, stable in self._retagged.items():
            if table not in dropped and stable not in dropped:
                by_stable[stable].append(table)
        self._retagged.clear()
        for stable, tables in by_stable.items():
            self.looked_up += [stable, *tables]
            tagged = self._with_tags(stable, tables)
            for table in self._membership.admitted(list(tagged)):
                self._tables.put(table.encode(), tagged[table])

    def _look_up(self, layouts: dict[bytes, Layout]) -> dict[bytes, Table]:
        self.has_news |= bool(layouts)
        names = {name: name.decode(errors="replace") for name in layouts}
        wanted = {text: layouts[name] for name, text in names.items() if self._mapping.tables.allows(text)}
        found, dropped = self._resolve(wanted)
        result = {name: found.get(text, LEFT_OUT) for name, text in names.items()}
        if len(self._tables) + len(result) > self._mapping.tag_cache_tables:
            self._tables.clear()
        if len(result) <= self._mapping.tag_cache_tables:
            for name, text in names.items():
                if text not in dropped:
                    self._tables.put(name, result[name])
        return result

    def _resolve(self, layouts: dict[str, Layout]) -> tuple[dict[str, Table], set[str]]:
        """Every table, and the names of those that have been dropped since they wrote these blocks."""
        stables = self._directory.stables_of(layouts)
        groups: dict[tuple[str | None, Layout], list[str]] = defaultdict(list)
        for table, layout in layouts.items():
            groups[(stables[table] or table) if table in stables else None, layout].append(table)
        found: dict[str, Table] = {}
        present: dict[str, list[str]] = defaultdict(list)
        gone: dict[str, list[str]] = defaultdict(list)
        for (name, layout), tables in groups.items():
            if name is not None and not self._membership.has_family(name):
                found |= dict.fromkeys(tables, LEFT_OUT)
            elif name is not None and (name in tables or not self._families.is_namesake(name, layout)):
                present[name] += tables
            else:
                for table in tables:
                    gone[self._guess(table, layout)].append(table)
                    self.guessed.add(table)
        for name, tables in present.items():
            dropped = self._directory.dropped_later
            existing = set() if name in dropped else set(tables).difference(dropped)
            if existing:
                self.looked_up += [name, *existing]
            admitted = self._membership.admitted(tables)
            tagged = self._with_tags(name, [table for table in admitted if table in existing])
            if len(admitted) < len(tables):
                # They keep their family, so that the audit's journal gets their rows.
                found |= dict.fromkeys(tables, Table(replace(self._families.get(name), mirrored=False), []))
            found |= tagged
            gone[name] += [table for table in admitted if table not in tagged]
        for name, tables in gone.items():
            if tables:
                found |= self._without_tags(name, tables)
        return found, {table for tables in gone.values() for table in tables}

    def _guess(self, table: str, layout: Layout) -> str:
        """A dropped table's supertable, if only one has the columns that it wrote."""
        if table in self._families:
            return table
        fitting = self._families.stables_with(layout)
        if len(fitting) == 1:
            return fitting[0]
        if not self._membership.has_family(table) and any(map(self._membership.has_family, fitting)):
            self._membership.left_out.add(table)
            log.warning(
                "Rows of the table %r are left out: it was dropped before its supertable was looked up, and "
                "several supertables have its columns",
                table,
            )
        return table

    def _without_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        found = dict.fromkeys(tables, LEFT_OUT)
        if self._membership.has_family(name):
            family = self._families.get(name)
            if family.tags:
                family = replace(family, lacks_tags=True)
            found |= dict.fromkeys(
                self._membership.admitted(tables), Table(family, [None] * len(family.tags))
            )
        return found

    def _with_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        """Looks up the tags of these tables, and leaves out those that the supertable no longer has."""
        for _ in range(3):
            family = self._families.get(name)
            if not family.tags:
                return dict.fromkeys(tables, Table(family, []))
            scans = self._catalog.tags(
                self._topic.database,
                name,
                [tag.name for tag in family.tags],
                tables,
                len(self._topic.vgroups),
            )
            if scans is not None and all(_has_types(scan, family.tags) for scan in scans):
                return dict(_tagged(family, scans, tables))
            self.clear()
        raise RetryError(f"The tags of {name!r} keep changing while they are looked up")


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
