"""What the audit and its comparisons ask TDengine about the stored rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from bridge.blocks.columns import Description
from bridge.blocks.scan import Scan, scan_result
from bridge.records.context import MappingContext
from bridge.records.digest import aggregates, summed_columns, weight
from bridge.records.names import is_utf8
from bridge.repair.clauses import aliased, between, tables_of_topic
from bridge.repair.selection import Selection
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.errors import MissingError
from bridge.tdengine.sql import MAX_NAMES, identifier, literal, literal_list
from bridge.tdengine.topic_sql import TopicSql
from bridge.tdengine.topics import QueryTopic

Tables = dict[str, dict[bytes, int]]
"""By the supertable or table that a query names: its tables, each with its time of creation in ms."""

_UNIT_S = {"m": 60, "h": 3600, "d": 86_400}
# Rows leave by whole files, and the two clocks may differ.
_KEEP_MARGIN_S = 3600
# TDengine also counts each table that has no row in the range, which for 500,000 takes a minute. It has no
# empty windows, so with one of a year it answers in a second, and a table has a result for each year.
_WITHOUT_EMPTY_TABLES = " INTERVAL(8760h)"


def obstacle(context: MappingContext, catalog: Catalog) -> str | None:
    """Why the mapping's records cannot be compared with stored rows, if they cannot."""
    topic = context.topic
    if topic.kind != "query":
        return None
    if isinstance(topic, QueryTopic) and topic.zone_problem:
        return f"The query topic cannot be run as a query: {topic.zone_problem}."
    remedy = "Create the topic again without that, or use a `database` mapping."
    if (description := catalog.describe(topic.database, topic.table) if topic.table else None) is None:
        return "The catalog does not tell which table the query topic reads. Use a `database` mapping."
    own_names = set(catalog.selected_names(topic.name)) - topic.aliases
    if lacking := [name for name in ("tbname", *(c.name for c in description.key)) if name not in own_names]:
        return f"The query topic does not select {' and '.join(lacking)} unrenamed. Create it again so."
    where = TopicSql.parse(topic.sql).where or ""
    for word in ("now", "today", "rand", *(tag.name for tag in description.tags)):
        if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", where, re.IGNORECASE):
            return (
                f"The query topic's filter has {word!r}, so a row that it left out may pass later. {remedy}"
            )
    return None


class StoredRows:
    """Lists, counts and sums a mapping's stored rows, for one thread. A range includes both its ends.

    A supertable that is dropped meanwhile has no rows. A change of its columns raises a RetryError.
    """

    def __init__(self, context: MappingContext, catalog: Catalog) -> None:
        self.context = context
        self.ticks_a_second: int = 1000 ** (context.topic.precision + 1)
        self._catalog = catalog
        self._topic = context.topic
        self._sql = TopicSql.parse(context.topic.sql)

    def without_tag_filter(self) -> "StoredRows":
        """Gives one that also sees the tables outside the filter, since they may enter it later."""
        if not self.has_tag_filter:
            return self
        return StoredRows(replace(self.context, topic=replace(self._topic, sql="")), self._catalog)

    def tables(self, vgroups: Collection[int], names: list[str] | None = None) -> dict[int, Tables]:
        """Lists the tables that the mapping mirrors now, or just those of them that have these names."""
        topic, mapping = self._topic, self.context.mapping
        where = [f"`db_name` = {literal(topic.database)}", *tables_of_topic(topic)]
        if names:
            where.append(f"`table_name` IN {literal_list(names)}")
        passing = self._passing() if self.has_tag_filter else None
        # The server lists every vgroup's tables whichever are asked for, so one statement takes them all.
        scan = self._catalog.scan(
            "SELECT `table_name`, `stable_name`, `create_time`, `vgroup_id` "
            f"FROM information_schema.ins_tables WHERE {' AND '.join(where)} "
            f"AND `vgroup_id` IN ({', '.join(map(str, vgroups))})"
        )
        found: dict[int, dict[bytes, dict[bytes, int]]] = {vgroup: defaultdict(dict) for vgroup in vgroups}
        for name, stable, created, vgroup in _cells(scan):
            if name and (passing is None or name in passing) and self._allows(name):
                found[_number(vgroup)][stable or name][name] = _number(created)
        return {
            vgroup: {
                topic.table or source.decode(): tables
                for source, tables in by_source.items()
                if is_utf8(source) and mapping.stables.allows(source.decode())
            }
            for vgroup, by_source in found.items()
        }

    def sums(self, source: str, first: int, last: int, tables: list[bytes] | None) -> tuple[Scan, list[int]]:
        """Sums by table, for `TableChecksums.add_stored`. With no `tables`, those of every vgroup."""
        if (description := self._describe(source)) is None:
            return scan_result([], 0), []
        family = self.context.chooser.family(source, description)
        columns = [] if family.is_query else summed_columns(family)
        time = identifier(description.columns[0].name)
        items = ["COUNT(*)", f"SUM(CAST({time} AS BIGINT))"]
        items += [item for column in columns for item in aggregates(column, identifier(column.name))]
        where = [*between(time, first, last), *self._filter(), *_among(tables)]
        window = "" if tables else _WITHOUT_EMPTY_TABLES
        return self._by_table(source, items, where, window), [weight(column) for column in columns]

    def with_rows_outside(self, source: str, first: int, last: int, tables: list[bytes]) -> Iterator[bytes]:
        if description := self._describe(source):
            time = identifier(description.columns[0].name)
            for at in range(0, len(tables), MAX_NAMES):
                where = [f"({time} < {first} OR {time} > {last})", *_among(tables[at : at + MAX_NAMES])]
                yield from (table for table, _ in self._numbers(source, "COUNT(*)", where, leave_out=0))

    def latest(self, source: str, limit: int) -> Iterable[tuple[bytes, int]]:
        """Each table's greatest timestamp up to `limit`, whatever the topic's filter says."""
        if (description := self._describe(source)) is None:
            return ()
        time = identifier(description.columns[0].name)
        return self._numbers(source, f"LAST({time})", [f"{time} <= {limit}"], leave_out=None)

    def counts(self, source: str, first: int, last: int, tables: list[bytes]) -> Iterable[tuple[bytes, int]]:
        """Counts at least these tables, whatever the topic's filter says. A count may come in parts."""
        if (description := self._describe(source)) is None:
            return ()
        where = between(identifier(description.columns[0].name), first, last)
        if len(tables) > MAX_NAMES:
            return self._numbers(source, "COUNT(*)", where, leave_out=0, window=_WITHOUT_EMPTY_TABLES)
        return self._numbers(source, "COUNT(*)", where + _among(tables), leave_out=0)

    def members(self, selection: Selection, tables: list[bytes]) -> set[bytes | None]:
        """Gives those of the tables that the selection's supertable has now."""
        if not (tables and selection.description.tags):
            return set(tables)
        source = identifier(self._topic.database, selection.table)
        return set(
            self._catalog.scan(f"SELECT TAGS tbname FROM {source} WHERE {_among(tables)[0]}").column(0)
        )

    def exists(self, table: bytes) -> bool:
        return self._describe(table.decode()) is not None

    def selection(self, source: str) -> Selection | None:
        if (description := self._describe(source)) is None:
            return None
        names = self._catalog.selected_names(self._topic.name) if self._topic.kind == "query" else ()
        return Selection(self.context, self._catalog, source, description, names)

    def kept_from(self, unix_time: float) -> int:
        """The database's KEEP has removed no row with this timestamp or a later one."""
        found = self._catalog.system("ins_databases", ["keep"], name=self._topic.database)
        if not found:
            raise MissingError(f"The database {self._topic.database!r} was dropped")
        longest = found[0][0].rpartition(",")[2]
        keep_s = int(longest.rstrip("mhd")) * _UNIT_S.get(longest[-1], _UNIT_S["d"])
        return int(unix_time - keep_s + _KEEP_MARGIN_S) * self.ticks_a_second

    @property
    def has_tag_filter(self) -> bool:
        return self._topic.kind == "stable" and bool(self._sql.where)

    @property
    def gets_every_row(self) -> bool:
        """Whether the journal also has the rows that the topic's filter leaves out."""
        return self._topic.kind != "query" or not self._sql.where

    @property
    def has_every_removal(self) -> bool:
        """Whether a record with no stored row behind it proves that the row was never stored."""
        return self._topic.kind != "query" and not self._sql.where

    def _allows(self, table: bytes) -> bool:
        patterns = self.context.mapping.tables
        # No statement can name a table whose name is not text.
        return is_utf8(table) and (patterns.allows_all or patterns.allows(table.decode()))

    def _passing(self) -> set[bytes | None]:
        source = identifier(self._topic.database, self._topic.table or "")
        return set(self._catalog.scan(f"SELECT TAGS tbname FROM {source} WHERE {self._sql.where}").column(0))

    def _describe(self, source: str) -> Description | None:
        return self._catalog.describe(self._topic.database, source)

    def _filter(self) -> list[str]:
        return [f"({self._sql.where})"] if self._sql.where else []

    def _numbers(
        self, source: str, item: str, where: list[str], leave_out: int | None, window: str = ""
    ) -> Iterator[tuple[bytes, int]]:
        """A block at a time, since the answer has the tables of every vgroup."""
        for name, cell in _cells(self._by_table(source, [item], where, window)):
            if name and cell and (number := _number(cell)) != leave_out:
                yield name, number

    def _by_table(self, source: str, items: list[str], where: list[str], window: str) -> Scan:
        table = aliased(self._topic.database, source, self._sql)
        condition = f"WHERE {' AND '.join(where)} " if where else ""
        return self._catalog.scan(
            f"SELECT tbname, {', '.join(items)} FROM {table} {condition}PARTITION BY tbname{window}"
        )


def _cells(scan: Scan) -> Iterator[Sequence[bytes | None]]:
    return (row for block in range(len(scan)) for row in scan.cells(block, 0, scan.row_count(block)))


def _among(tables: list[bytes] | None) -> list[str]:
    return [] if tables is None else [f"tbname IN {literal_list([table.decode() for table in tables])}"]


def _number(cell: bytes | None) -> int:
    return int.from_bytes(cell or b"", "little", signed=True)
