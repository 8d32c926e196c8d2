"""Which supertable each of a vgroup's tables is under. Blocks, and most events, name only the table."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from enum import Enum, auto

from bridge.records.context import MappingContext

# A name here takes about a quarter of the memory of a cached table with its tags.
_NAMES_A_CACHED_TABLE = 4
# From this many unknown tables on, more are likely to follow, so the vgroup is listed again.
_MANY_TABLES = 200
# Up to this many tables, asking whether each still exists is cheaper than one search of the vgroup.
_FEW_TABLES = 20


class _Listing(Enum):
    DUE = auto()
    TAKEN = auto()
    """The directory has every table that exists."""
    TOO_LONG = auto()
    """The vgroup has more tables than there is room for, so the rest are asked for by name."""


class Directory:
    """Gives a table's supertable, or None for a normal table, as of the message that is being converted.

    TDengine has no index for this question, and reads all of a vgroup's tables to answer it for one. So the
    vgroup is listed once, and the caller keeps the list current by reporting events in the WAL's order.
    Only the vgroup's worker thread uses it.
    """

    def __init__(self, context: MappingContext, vgroup: int) -> None:
        self._catalog = context.catalog
        self._database = context.topic.database
        self._vgroup = vgroup
        self._has_events = context.reads_database
        self.capacity = _NAMES_A_CACHED_TABLE * context.mapping.tag_cache_tables
        self._stables: dict[str, str | None] = {}
        self._unconfirmed: set[str] = set()
        self._supertables: set[str] = set()
        self._listing = _Listing.DUE
        self.dropped_later: Set[str] = frozenset()
        """These tables were dropped after the present message. The catalog knows only their successors."""
        self.learnt_at = 0.0
        """The Unix time at which it last took an entry from the catalog, which is ahead of the reader."""

    def list_tables(self) -> None:
        if self._listing is _Listing.DUE:
            self._list()

    def stables_of(self, tables: Collection[str]) -> dict[str, str | None]:
        """Gives each table's supertable, unless it was dropped before anything was known of it."""
        found = self._recall(tables)
        unknown = [table for table in tables if table not in found and table not in self.dropped_later]
        claimed = self._unconfirmed.intersection(found).difference(self.dropped_later)
        if unknown := unknown + self._doubtful(claimed, found):
            found |= self._adopt(self._search(unknown))
        self._unconfirmed -= claimed
        return found

    def possible_families(self, tables: Collection[str], are_dropped: bool) -> dict[str, set[str]]:
        """For each name, the supertable that it was last known under, and the one that it is under now.

        The caller asks about changes ahead of the reader, so either may be meant. A normal table or a
        supertable stands for itself.
        """
        self.list_tables()
        known, now = self._recall(tables), {}
        # With events, a drop is reported in the WAL's order, and the catalog could only tell of a successor.
        if not (are_dropped and self._has_events):
            unknown = [table for table in tables if not (table in known or table in self._supertables)]
            now = self._search(unknown + self._doubtful(set(known), known))
        # Where events keep the directory current, they will bring these too, in their turn.
        if not self._has_events:
            self._adopt(now)
        return {
            table: {found[table] or table for found in (known, now) if table in found}
            | ({table} & self._supertables)
            for table in tables
        }

    def known_stable(self, table: str) -> str | None:
        """Gives a child table's supertable if that is known. It asks no server."""
        return self._stables.get(table)

    def is_normal(self, table: str) -> bool:
        """Whether it is known as a normal table. Having tags does not tell, from 3.4.2 on."""
        return table in self._stables and self._stables[table] is None

    def children(self, stable: str) -> list[str]:
        """The vgroup's tables under this supertable, or as many as there is room for."""
        self.list_tables()
        return [table for table, parent in self._stables.items() if parent == stable]

    def all_tables(self) -> Mapping[str, str | None] | None:
        """Each table's supertable. None if there is no room for them all."""
        self.list_tables()
        return self._stables if self._listing is _Listing.TAKEN else None

    def inserted(self, table: str, stable: str | None) -> None:
        """An insert made this table. TMQ reports that only if it did."""
        self._unconfirmed.discard(table)
        self._remember(table, stable)

    def created(self, table: str, stable: str | None) -> None:
        """Notes a CREATE TABLE, which TMQ reports even if it did nothing because the name was taken."""
        if table in self._stables:
            is_certain = self._stables[table] == stable
        else:
            is_certain = self._listing is _Listing.TAKEN
        self._remember(table, stable)
        if not is_certain:
            self._unconfirmed.add(table)

    def forget(self, table: str) -> None:
        self._stables.pop(table, None)
        self._unconfirmed.discard(table)

    def stable_changed(self, stable: str, dropped: bool) -> None:
        if not dropped:
            self._supertables.add(stable)
            return
        self._supertables.discard(stable)
        for table in [table for table, parent in self._stables.items() if parent == stable]:
            self.forget(table)

    def clear(self) -> None:
        self._stables.clear()
        self._unconfirmed.clear()
        self._supertables.clear()
        self._listing = _Listing.DUE

    def _recall(self, tables: Collection[str]) -> dict[str, str | None]:
        return {table: self._stables[table] for table in tables if table in self._stables}

    def _remember(self, table: str, stable: str | None) -> None:
        if len(self._stables) >= self.capacity and table not in self._stables:
            self._stables.clear()
            self._unconfirmed.clear()
            self._listing = _Listing.TOO_LONG
        self._stables[table] = stable

    def _doubtful(self, tables: set[str], stables: dict[str, str | None]) -> list[str]:
        """Picks the tables that are not under these supertables. A supertable finds its own by an index."""
        claims = defaultdict(list)
        for table in tables:
            claims[stables[table]].append(table)
        doubtful = []
        for table in claims.pop(None, ()):
            description = self._catalog.describe(self._database, table)
            if description and description.tags:
                doubtful.append(table)
        for stable, claimed in claims.items():
            present = self._catalog.children(self._database, stable or "", claimed)
            doubtful += [table for table in claimed if table not in present]
        return doubtful

    def _search(self, tables: list[str]) -> dict[str, str | None]:
        """Where these tables are now."""
        if self._listing is _Listing.DUE or (self._listing is _Listing.TAKEN and len(tables) >= _MANY_TABLES):
            listed = self._list()
            if len(listed) < self.capacity:
                return {table: listed[table] for table in tables if table in listed}
        if len(tables) <= _FEW_TABLES:
            tables = [table for table in tables if self._catalog.describe(self._database, table)]
        return self._catalog.stables_of(self._database, self._vgroup, tables)

    def _adopt(self, found: dict[str, str | None]) -> dict[str, str | None]:
        for table, stable in found.items():
            self._remember(table, stable)
            self.learnt_at = time.time()
        return found

    def _list(self) -> dict[str, str | None]:
        listed = self._catalog.tables_in(self._database, self._vgroup, self.capacity)
        self.learnt_at = time.time()
        self._supertables.update(self._catalog.stables(self._database))
        # The catalog may be ahead of the reader, so what is known already takes precedence.
        for table, stable in listed.items():
            is_new = table not in self._stables and table not in self.dropped_later
            if is_new and len(self._stables) < self.capacity:
                self._stables[table] = stable
        self._listing = _Listing.TAKEN if len(self._stables) < self.capacity else _Listing.TOO_LONG
        return listed
