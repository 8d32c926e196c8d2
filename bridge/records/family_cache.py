"""One vgroup's supertables and normal tables, as the catalog describes them."""

from dataclasses import replace
from functools import partial
from itertools import count

from cachetools import LRUCache

from bridge.blocks.columns import Column, Description, Layout
from bridge.blocks.scan import Scan
from bridge.records.context import MappingContext
from bridge.records.decimal_names import match_decimals
from bridge.records.directory import Directory
from bridge.records.encode import Table
from bridge.records.families import Family

_MAX_WITH_DECIMALS = 10_000


class FamilyCache:
    """Gives the same `Family` for a name until it is forgotten. It belongs to one vgroup's `Tables`."""

    def __init__(self, context: MappingContext, directory: Directory) -> None:
        self._context = context
        self._topic = context.topic
        self._catalog = context.catalog
        self._directory = directory
        self._families: dict[str, Family] = {}
        self._seen_columns: LRUCache[str, dict[int, Column]] = LRUCache(_MAX_WITH_DECIMALS)
        """By id, for families with decimals. Dropped columns stay, for rows written before the drop."""
        self._fresh: set[str] = set()
        """The families that were described for the present scan."""
        self._has_all_stables = False
        """The supertables were listed for the present scan, and the cache still has them."""
        self._since = context.descriptions.now()
        """Another vgroup's description will do if it was asked for after this moment."""

    def __contains__(self, name: str) -> bool:
        return name in self._families

    def begin_scan(self) -> None:
        self._fresh.clear()
        self._has_all_stables = False
        self._since = self._context.descriptions.now()

    def get(self, name: str) -> Family:
        if name not in self._families:
            self._families[name] = self._describe(name)
        return self._families[name]

    def get_between_scans(self, name: str) -> Family:
        """As `get`, but takes no description that another vgroup asked for before this call."""
        self._since = self._context.descriptions.now()
        return self.get(name)

    def forget(self, name: str, dropped: bool) -> None:
        """Forgets a normal table. A supertable stays until `clear`, since its tables must go with it."""
        if dropped:
            self._seen_columns.pop(name, None)
        if name in self._families and self._is_normal(name):
            del self._families[name]

    def clear(self, keep_normal: bool) -> None:
        kept = {
            name: self._families[name] for name in self._families if keep_normal and self._is_normal(name)
        }
        self._families = kept if len(kept) <= self._context.mapping.tag_cache_tables else {}
        self._has_all_stables = False
        self._since = self._context.descriptions.now()

    def forget_decimals(self) -> None:
        self._seen_columns.clear()

    def is_outdated(self, family: Family) -> bool:
        """Compares a family with the catalog, unless it was described for the present scan."""
        if family.name in self._fresh:
            return False
        return self._describe(family.name).content != replace(family, lacks_tags=False).content

    def learn_decimals(self, family: Family, layout: Layout, scan: Scan, tables: list[Table]) -> bool:
        """Whether these blocks tell a scale that the family lacks. After `clear`, it has that one too."""
        blocks = [
            at for at, table in enumerate(tables) if (table.family, scan.layout(at)) == (family, layout)
        ]
        if found := match_decimals(self._catalog, self._topic.database, family, layout, scan, blocks):
            self._seen_columns[family.name] = self._seen_columns.get(family.name, {}) | found
        return bool(found)

    def is_namesake(self, name: str, layout: Layout) -> bool:
        """Whether a table that is now under this supertable wrote these columns while under another.

        A supertable may have dropped a column since, but it never gives a column's id to another. From 3.4.3
        on it may have renamed one, which leaves only the types to tell by.
        """
        family = self.get(name)
        if not family.description.tags or _fits(family, layout):
            return False
        now = self._catalog.columns_by_id(self._topic.database, name) or {}
        both = [(now[id_], then) for id_, then in zip(layout.ids, layout.columns, strict=True) if id_ in now]
        if any(column.type is not then.type for column, then in both):
            return True
        has_other_names = any(column.name != then.name for column, then in both)
        return has_other_names and not self._catalog.dialect().may_rename_stable_columns

    def stables_with(self, layout: Layout) -> list[str]:
        """Gives the supertables that have all these columns."""
        if not self._has_all_stables:
            self._has_all_stables = True
            for stable in self._catalog.stables(self._topic.database):
                self.get(stable)
        families = (f for f in self._families.values() if not self._directory.is_normal(f.name))
        return [f.name for f in families if f.description.tags and _fits(f, layout)]

    def _is_normal(self, name: str) -> bool:
        description = self._families[name].description
        return bool(description.columns) and not description.tags and self._directory.is_normal(name)

    def _describe(self, name: str) -> Family:
        self._fresh.add(name)
        description = None
        if table := self._topic.table if self._topic.kind == "query" else name:
            ask = partial(self._catalog.describe, self._topic.database, table)
            description = self._context.descriptions.get(table, self._since, ask)
        family = self._context.chooser.family(name, description or Description((), ()))
        if family.is_query:
            return family
        if name in self._seen_columns or any(column.is_decimal for column in family.description.columns):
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
