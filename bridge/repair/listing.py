"""The tables that a copy has still to read from one vgroup, in the cursor's order, a page at a time."""

from collections import deque
from itertools import groupby
from operator import itemgetter

from bridge.config.mapping import MappingSettings, Patterns
from bridge.config.table_names import exclusion, name_in_patterns
from bridge.errors import StopError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Topic
from bridge.repair.clauses import tables_of_topic
from bridge.repair.cursor import Cursor
from bridge.repair.filters import tables_in
from bridge.repair.tag_choice import with_tags
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import literal, literal_list

# The server reads all of a database's tables for each page, so pages are large.
PAGE_TABLES = 50_000


class Listing:
    """Lists a hole's tables. One made after its page was read is left out: its rows are in the stream.

    It belongs to one repair, and so to that vgroup's worker thread.
    """

    def __init__(
        self,
        mapping: MappingSettings,
        topic: Topic,
        catalog: Catalog,
        vgroup: int,
        hole: Hole,
        after: Cursor,
    ) -> None:
        self._mapping = mapping
        self._topic = topic
        self._hole = hole
        self._catalog = catalog
        self._vgroup = vgroup
        # Only a person gives patterns. Any other hole has names, which the server can look for.
        self._names = () if hole.cause in ("backfill", "export") else hole.tables
        patterns = () if self._names else hole.tables
        self._asked = Patterns.model_construct(include=patterns or ("*",), exclude=())
        self._after: Cursor | None = after
        self._families: deque[tuple[str | None, list[str]]] = deque()
        self.bad_names: list[str] = []
        """The tables and supertables that it has passed over, since no statement can hold their names."""
        self._listed = 0
        self._unlisted = 0
        self._wanted_share = 1.0

    @property
    def remaining(self) -> float:
        """How many tables are left: an estimate while pages are unread."""
        self._fill()
        return self._listed + self._unlisted * self._wanted_share

    def peek(self, most: int) -> tuple[str | None, list[str]]:
        """The next tables that one statement can read, and their supertable. No tables at the end."""
        self._fill()
        if not self._families:
            return None, []
        stable, tables = self._families[0]
        return stable, tables[: 1 if stable is None else most]

    def drop(self, count: int) -> None:
        """Steps over the first tables of the last `peek`."""
        tables = self._families[0][1]
        del tables[:count]
        self._listed -= count
        if not tables:
            self._families.popleft()

    def _fill(self) -> None:
        while not self._families and self._after is not None:
            self._read_page(self._after)

    def _read_page(self, after: Cursor) -> None:
        source = f"FROM information_schema.ins_tables WHERE {self._condition(after)}"
        page = self._catalog.scan(
            f"SELECT `stable_name`, `table_name` {source} ORDER BY 1, 2 LIMIT {PAGE_TABLES}"
        )
        stables, names = page.column(0), page.column(1)
        families, bad_names = [], []
        for raw, rows in groupby(zip(stables, names, strict=True), itemgetter(0)):
            stable = None if raw is None else _decoded(raw)
            tables = self._wanted(stable, [_decoded(name or b"") for _, name in rows])
            if tables and stable and not _is_text(stable):
                bad_names.append(self._pass_over(stable, "stables"))
                continue
            bad_names += (self._pass_over(table, "tables") for table in tables if not _is_text(table))
            if tables := list(filter(_is_text, tables)):
                families.append((stable, self._tagged(stable, self._filtered(stable, tables))))
        # Nothing is kept before the last statement has succeeded, so a failed page is read again whole.
        self._families += (family for family in families if family[1])
        self.bad_names += bad_names
        self._listed += sum(len(tables) for _, tables in families)
        if page.rows < PAGE_TABLES:
            self._after, self._unlisted = None, 0
            return
        self._after = _last_text(stables, names)
        total = self._unlisted or sum(count for (count,) in self._catalog.rows(f"SELECT COUNT(*) {source}"))
        self._unlisted, self._wanted_share = max(total - page.rows, 0), self._listed / page.rows

    def _condition(self, after: Cursor) -> str:
        parts = [f"`db_name` = {literal(self._topic.database)}", f"`vgroup_id` = {self._vgroup}"]
        parts += tables_of_topic(self._topic)
        if self._names:
            names = literal_list(list(self._names))
            parts.append(f"(`stable_name` IN {names} OR `table_name` IN {names})")
        later = f"`table_name` > {literal(after.table)}"
        if after.stable is not None:
            stable = literal(after.stable)
            parts.append(f"(`stable_name` > {stable} OR (`stable_name` = {stable} AND {later}))")
        elif after.table:
            parts.append(f"(`stable_name` IS NOT NULL OR {later})")
        return " AND ".join(parts)

    def _pass_over(self, name: str, key: str) -> str:
        if self._mapping.on_bad_row == "stop":
            raise StopError(
                f"The name of table {name.encode(errors='surrogateescape')!r} is not UTF-8, so no statement "
                f"can ask for its rows. {exclusion(_in_patterns(name), key)}."
            )
        return _in_patterns(name)

    def _tagged(self, stable: str | None, tables: list[str]) -> list[str]:
        if not self._hole.tags:
            return tables
        database = self._topic.database
        return with_tags(self._catalog, database, stable, tables, self._hole.tags) if stable else []

    def _filtered(self, stable: str | None, tables: list[str]) -> list[str]:
        hole, database = self._hole, self._topic.database
        if hole.within:
            tables = tables_in(hole.within, self._catalog, database, stable, tables)
        if hole.outside:
            had = set(tables_in(hole.outside, self._catalog, database, stable, tables))
            tables = [table for table in tables if table not in had]
        return tables

    def _wanted(self, stable: str | None, tables: list[str]) -> list[str]:
        filters = [self._mapping.tables]
        if stable is None:
            filters += [self._mapping.stables, self._asked]
        elif not self._mapping.stables.allows(_in_patterns(stable)):
            return []
        elif not self._asked.allows(stable):
            filters.append(self._asked)
        for patterns in filters:
            if not patterns.allows_all:
                tables = [table for table in tables if patterns.allows(_in_patterns(table))]
        return tables


def _decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _in_patterns(name: str) -> str:
    return name_in_patterns(name.encode(errors="surrogateescape"))


def _is_text(name: str) -> bool:
    return name.isascii() or name == _in_patterns(name)


def _last_text(stables: list[bytes | None], names: list[bytes | None]) -> Cursor:
    """Gives the last table of a full page that a statement can name, after which the next page begins."""
    for stable, name in zip(reversed(stables), reversed(names), strict=True):
        cursor = Cursor(_decoded(stable or b"") or None, _decoded(name or b""))
        if _is_text(cursor.stable or "") and _is_text(cursor.table):
            return cursor
    raise StopError(f"The names of {len(names):,} tables in a row are not UTF-8. Use `start: earliest`.")
