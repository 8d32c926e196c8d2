"""One vgroup's tables: which family each is of, and its tags. Looked up in batches, and cached."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import cast

from cachetools import LRUCache

from bridge.blocks.columns import Column, DamagedError, Description, Layout, Type
from bridge.blocks.scan import Scan
from bridge.errors import RetryError
from bridge.records import json_tag
from bridge.records.context import MappingContext
from bridge.records.decimal_names import match_decimals
from bridge.records.declared import declared_places
from bridge.records.directory import Directory
from bridge.records.encode import Table, pairs
from bridge.records.families import Family
from bridge.records.index import NameIndex
from bridge.records.membership import Membership

log = logging.getLogger(__name__)

_MAX_CHECKED = 10_000
_MAX_WITH_DECIMALS = 10_000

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
        self._families: dict[str, Family] = {}
        self._seen_columns: LRUCache[str, dict[int, Column]] = LRUCache(_MAX_WITH_DECIMALS)
        """By id, for families with decimals. Dropped columns stay, for rows written before the drop."""
        self._fresh: set[str] = set()
        """The families that were described for the present scan."""
        self.looked_up: list[str] = []
        """The tables that were taken to be those that now have their names. The caller empties the list."""
        self.has_news = False
        """A block's table was not in the cache. The caller resets it."""
        self.guessed: set[str] = set()
        """The dropped tables of the last scan whose family was told only by their columns."""
        self._since = context.descriptions.now()
        """Another vgroup's description will do if it was asked for after this moment."""
        self._checked: set[tuple[Family, Layout]] = set()
        self._expires = clock() + context.mapping.tag_refresh_s

    def of(self, scan: Scan, counts: Callable[[str], bool] | None = None) -> list[Table]:
        """Each block's table. Those that do not count are not looked up, and their family is not mirrored.

        The tags of a table that was dropped since are not looked up, as a later table may have its name.
        """
        self._fresh.clear()
        self.guessed.clear()
        self._since = self._context.descriptions.now()
        if self._clock() >= self._expires:
            self._refresh()
        if self._topic.kind == "query":
            return [Table(self._family(self._topic.name), [])] * len(scan)
        if len(scan) and scan.table(0) is None:
            raise DamagedError("its blocks name no table")
        tables = self._find(scan, counts)
        if unchecked := self._unchecked(scan, tables):
            if self._forget_outdated(unchecked):
                tables = self._find(scan, counts)
            if self._match_decimals(scan, tables):
                self.clear()
                tables = self._find(scan, counts)
            if len(self._checked) > _MAX_CHECKED:
                self._checked.clear()
            self._checked.update(self._unchecked(scan, tables))
        return tables

    def family(self, name: str) -> Family:
        """Of a supertable or normal table. Its description is empty if there is none."""
        self._since = self._context.descriptions.now()
        return self._family(name)

    def with_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        """Looks up the present tags of a family's tables. It leaves out those that are gone, or have none."""
        return self._with_tags(name, tables) if self.family(name).tags else {}

    def forget(self, name: str, dropped: bool) -> None:
        """After any change of the table or supertable with this name."""
        self._tables.discard(name.encode(errors="replace"))
        self._retagged.pop(name, None)
        if dropped:
            self._seen_columns.pop(name, None)
        if name in self._families and self._is_normal(name):
            # No other table has its family.
            del self._families[name]
        elif name in self._families:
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

    def clear(self) -> None:
        """Every table and family will be looked up again."""
        self._tables.clear()
        self._retagged.clear()
        self._families.clear()
        self._checked.clear()
        self._since = self._context.descriptions.now()
        if not self._context.reads_database:
            self._directory.clear()
        self._expires = self._clock() + self._mapping.tag_refresh_s

    def reset(self) -> None:
        """After events were missed, when any name may have passed to another table."""
        self.clear()
        self._seen_columns.clear()

    def _refresh(self) -> None:
        """Keeps the normal tables, which have no tags, and whose every change has an event.

        Each would cost a statement, and thousands of them would hold up the rows for seconds.
        """
        kept = {name: family for name, family in self._families.items() if self._is_normal(name)}
        self.clear()
        if self._context.reads_database and len(kept) <= self._mapping.tag_cache_tables:
            self._families |= kept

    def _is_normal(self, name: str) -> bool:
        description = self._families[name].description
        return bool(description.columns) and not description.tags and self._directory.is_normal(name)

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
        """Events report every ALTER, so a new choice among a family's columns is no sign of a change."""
        return [
            (family, layout)
            for family, layout in pairs(scan, tables)
            if (family, layout) not in self._checked
            if family.lacks_ids or (family.mirrored and not declared_places(family, layout))
        ]

    def _forget_outdated(self, new: list[tuple[Family, Layout]]) -> bool:
        """Checks the cache against the catalog when a family's blocks have columns not seen before."""
        for family in {family for family, _ in new if family.mirrored and family.name not in self._fresh}:
            now = self._describe(family.name)
            if now.content != replace(family, lacks_tags=False).content:
                self.clear()
                return True
        return False

    def _match_decimals(self, scan: Scan, tables: list[Table]) -> bool:
        """Whether a scale was learnt for a family whose catalog has no column ids."""
        has_learnt = False
        for family, layout in pairs(scan, tables):
            if family.lacks_ids and (family, layout) not in self._checked:
                blocks = [
                    at for at, t in enumerate(tables) if (t.family, scan.layout(at)) == (family, layout)
                ]
                if found := match_decimals(self._catalog, self._topic.database, family, layout, scan, blocks):
                    self._seen_columns[family.name] = self._seen_columns.get(family.name, {}) | found
                    has_learnt = True
        return has_learnt

    def _look_up_retagged(self) -> None:
        """Caches them all again at once, since TDengine may scan a whole supertable to find a few tables."""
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
            elif name is not None and (name in tables or not self._is_namesake(name, layout)):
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
                found |= dict.fromkeys(tables, Table(replace(self._family(name), mirrored=False), []))
            found |= tagged
            gone[name] += [table for table in admitted if table not in tagged]
        for name, tables in gone.items():
            if tables:
                found |= self._without_tags(name, tables)
        return found, {table for tables in gone.values() for table in tables}

    def _is_namesake(self, name: str, layout: Layout) -> bool:
        """Whether a table that is now under this supertable wrote these columns while under another.

        A supertable may have dropped a column since, but it never gives a column's id to another. From 3.4.3
        on it may have renamed one, which leaves only the types to tell by.
        """
        family = self._family(name)
        if not family.description.tags or _fits(family, layout):
            return False
        now = self._catalog.columns_by_id(self._topic.database, name) or {}
        both = [(now[id_], then) for id_, then in zip(layout.ids, layout.columns, strict=True) if id_ in now]
        if any(column.type is not then.type for column, then in both):
            return True
        has_other_names = any(column.name != then.name for column, then in both)
        return has_other_names and not self._catalog.dialect().may_rename_stable_columns

    def _guess(self, table: str, layout: Layout) -> str:
        """A dropped table's supertable, if only one has the columns that it wrote."""
        if table in self._families:
            return table
        # The empty name records that all supertables have been described for this scan.
        if "" not in self._fresh:
            self._fresh.add("")
            for stable in self._catalog.stables(self._topic.database):
                self._family(stable)
        families = (f for f in self._families.values() if not self._directory.is_normal(f.name))
        fitting = [f.name for f in families if f.description.tags and _fits(f, layout)]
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
            family = self._family(name)
            if family.tags:
                family = replace(family, lacks_tags=True)
            found |= dict.fromkeys(
                self._membership.admitted(tables), Table(family, [None] * len(family.tags))
            )
        return found

    def _with_tags(self, name: str, tables: list[str]) -> dict[str, Table]:
        """Leaves out the tables that the supertable no longer has."""
        for _ in range(3):
            family = self._family(name)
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

    def _family(self, name: str) -> Family:
        if name not in self._families:
            self._families[name] = self._describe(name)
        return self._families[name]

    def _describe(self, name: str) -> Family:
        self._fresh.add(name)
        table = self._topic.table if self._topic.kind == "query" else name
        ask = partial(self._catalog.describe, self._topic.database, table or "")
        description = (table and self._context.descriptions.get(table, self._since, ask)) or Description(
            (), ()
        )
        family = self._context.chooser.family(name, description)
        if family.is_query:
            return family
        if name in self._seen_columns or any(column.is_decimal for column in description.columns):
            return self._with_decimals(family)
        return family

    def _with_decimals(self, family: Family) -> Family:
        seen = self._seen_columns.get(family.name, {})
        now = self._catalog.columns_by_id(self._topic.database, family.name)
        if now is None:
            return replace(family, decimals=seen, lacks_ids=True)
        # A column's type never changes, so another type under its id means another table.
        if any(replace(seen[i], name="") != replace(now[i], name="") for i in seen.keys() & now.keys()):
            seen = {}
        seen = self._seen_columns[family.name] = seen | now
        return replace(
            family,
            decimals={id_: column for id_, column in seen.items() if column.is_decimal},
            unmoved_columns=next(id_ for id_ in count(1) if id_ not in now) - 1,
        )


def _fits(family: Family, layout: Layout) -> bool:
    declared, places = family.description.columns, family.description.places
    return all(c.name in places and declared[places[c.name]].type is c.type for c in layout.columns)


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
