"""Which supertable each of a vgroup's tables is under. Blocks, and most events, name only the table."""

from collections import defaultdict
from collections.abc import Collection
from enum import Enum, auto

from bridge.records.conversion import Conversion

# A name here takes about a quarter of the memory of a cached table with its tags.
_NAMES_A_CACHED_TABLE = 4
# From this many unknown tables on, more are likely to follow, so the vgroup is listed again.
_MANY_TABLES = 200
# Up to this many tables, asking whether each still exists is cheaper than one search of the vgroup.
_FEW_TABLES = 20


class _Listing(Enum):
    DUE = auto()
    TAKEN = auto()
    TOO_LONG = auto()


class Directory:
    """Gives a table's supertable, or None for a normal table, as of the message that is being converted.

    TDengine has no index for this question, and reads all of a vgroup's tables to answer it for one. So the
    vgroup is listed once, and the caller keeps the list current by reporting events in the WAL's order.
    Only the vgroup's worker thread uses it.
    """

    def __init__(self, shared: Conversion, vgroup: int) -> None:
        self._catalog = shared.catalog
        self._database = shared.topic.database
        self._vgroup = vgroup
        self.capacity = _NAMES_A_CACHED_TABLE * shared.mapping.tag_cache_tables
        self._stables: dict[str, str | None] = {}
        self._unconfirmed: set[str] = set()
        self._listing = _Listing.DUE

    def stables_of(self, tables: Collection[str]) -> dict[str, str | None]:
        """A table is left out if it was dropped before anything was known of it."""
        found = self._recall(tables)
        unknown = [table for table in tables if table not in found]
        claimed = self._unconfirmed.intersection(found)
        if unknown := unknown + self._doubtful(claimed, found):
            found |= self._search(unknown)
        self._unconfirmed -= claimed
        return found

    def children(self, stable: str) -> list[str]:
        """The vgroup's tables under this supertable, or as many as there is room for."""
        if self._listing is _Listing.DUE:
            self._list()
        return [table for table, parent in self._stables.items() if parent == stable]

    def inserted(self, table: str, stable: str | None) -> None:
        """An insert made this table. TMQ reports that only if it did."""
        self._unconfirmed.discard(table)
        self._remember(table, stable)

    def created(self, table: str, stable: str | None) -> None:
        """TMQ reports a CREATE TABLE even if it did nothing because the name was taken."""
        if table not in self._stables or self._stables[table] != stable:
            self._remember(table, stable)
            self._unconfirmed.add(table)

    def forget(self, table: str) -> None:
        self._stables.pop(table, None)
        self._unconfirmed.discard(table)

    def forget_children(self, stable: str) -> None:
        for table in [table for table, parent in self._stables.items() if parent == stable]:
            self.forget(table)

    def clear(self) -> None:
        self._stables.clear()
        self._unconfirmed.clear()
        self._listing = _Listing.DUE

    def _recall(self, tables: Collection[str]) -> dict[str, str | None]:
        return {table: self._stables[table] for table in tables if table in self._stables}

    def _remember(self, table: str, stable: str | None) -> None:
        if len(self._stables) >= self.capacity and table not in self._stables:
            self._stables.clear()
            self._unconfirmed.clear()
        self._stables[table] = stable

    def _doubtful(self, tables: set[str], stables: dict[str, str | None]) -> list[str]:
        """Those that are not where their CREATE TABLE put them. A supertable finds its tables by an index."""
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
        if self._listing is _Listing.DUE or (self._listing is _Listing.TAKEN and len(tables) >= _MANY_TABLES):
            listed = self._list()
            if self._listing is _Listing.TAKEN:
                return self._adopt({table: listed[table] for table in tables if table in listed})
        if len(tables) <= _FEW_TABLES:
            tables = [table for table in tables if self._catalog.describe(self._database, table)]
        return self._adopt(self._catalog.stables_of(self._database, self._vgroup, tables))

    def _adopt(self, found: dict[str, str | None]) -> dict[str, str | None]:
        for table, stable in found.items():
            self._remember(table, stable)
        return found

    def _list(self) -> dict[str, str | None]:
        listed = self._catalog.tables_in(self._database, self._vgroup, self.capacity)
        self._listing = _Listing.TAKEN if len(listed) < self.capacity else _Listing.TOO_LONG
        # The catalog may be ahead of the reader, so what is known already takes precedence.
        for table, stable in listed.items():
            if len(self._stables) < self.capacity:
                self._stables.setdefault(table, stable)
        return listed
