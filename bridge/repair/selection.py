"""The statements that read one family's stored rows, and the layout of their answers."""

from collections.abc import Sequence
from dataclasses import replace

from bridge.blocks.cells import value_of
from bridge.blocks.columns import Column, DamagedError, Description, Layout, Type
from bridge.blocks.scan import Scan
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.records.context import MappingContext
from bridge.repair.clauses import aliased, between
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.errors import MissingError
from bridge.tdengine.sql import identifier, literal_list
from bridge.tdengine.topic_sql import TopicSql
from bridge.tdengine.topics import QueryTopic

_TBNAME = Column("tbname", Type.VARCHAR)
_MAX_VARBINARY = 65517


def check_copyable(topic: Topic) -> None:
    """A reader must be able to tell which stored row a record stands for, since it can come twice."""
    if topic.kind != "query":
        return
    if isinstance(topic, QueryTopic) and topic.zone_problem:
        raise StopError(
            f"The history of the query topic {topic.name!r} cannot be copied: {topic.zone_problem}."
        )
    selected = {item.column for item in TopicSql.parse(topic.sql).items}
    time = (topic.time_column if isinstance(topic, QueryTopic) else None) or "_rowts"
    missing = []
    if "tbname" not in selected:
        missing.append("tbname")
    if selected.isdisjoint({"*", "_rowts", "_c0", time}):
        missing.append(time)
    if missing:
        raise StopError(
            f"The history of the query topic {topic.name!r} cannot be copied: "
            f"without {' and '.join(missing)}, a row that comes twice looks like two rows. "
            "Create the topic again with tbname and the timestamp in its select list."
        )


class Selection:
    """Reads a family's rows with their tags beside them, so that a table costs no look-up and no cache.

    It holds for one description, and raises MissingError if an answer contradicts that. It belongs to one
    repair, and so to that vgroup's worker thread.
    """

    def __init__(
        self,
        context: MappingContext,
        catalog: Catalog,
        table: str,
        description: Description,
        names: Sequence[str],
    ) -> None:
        """`table` is a supertable or a single table. `names` are a query topic's columns."""
        topic, parsed = context.topic, TopicSql.parse(context.topic.sql)
        self.table = table
        self.description = description
        self._catalog = catalog
        self._precision = topic.precision
        self._time = identifier(description.columns[0].name)
        self._source = aliased(topic.database, table, parsed)
        self._filter = [f"({parsed.where})"] if parsed.where else []
        self._layout: Layout | None = None
        if topic.kind == "query":
            if (items := parsed.expanded_items(names)) is None:
                raise StopError(
                    f"The topic has {len(names)} columns, which do not fit its select list as the bridge "
                    "reads it. Create the topic again with each column named."
                )
            self.family = context.chooser.family(topic.name, description)
            self._names = list(names)
            # SQL prints a member's number with nine decimals, and the whole tag exactly.
            self._members = {at: item.member[1] for at, item in enumerate(items) if item.member}
            self._items = [identifier(item.member[0]) if item.member else item.text for item in items]
            self._items += [identifier(column.name) for column in description.key]
            self._time_at = len(items)
        else:
            self.family = context.chooser.family(table, description)
            self._names = [column.name for column in (*description.columns, *self.family.tags)]
            self._members = {}
            self._items = list(map(identifier, self._names))
            self._time_at = 0
        self._items.append("tbname")

    def of_tables(self, tables: list[str], since: int, until: int, limit: int) -> Scan:
        """Reads in no order, or the server would sort all rows to give the first. Both bounds count."""
        return self._read(self._items, self._where(tables, since, until), f"LIMIT {limit}")

    def by_time(self, table: str, since: int, until: int, limit: int) -> Scan:
        # By position, since a topic may give a column's name to something else.
        order = f"ORDER BY {self._time_at + 1} LIMIT {limit}"
        return self._read(self._items, self._where([table], since, until), order)

    def by_key(self, table: str, time: int, after: int | str | None, limit: int) -> Scan:
        """The rows of one timestamp, by their composite key."""
        key, where = self._key(), self._where([table], time, time)
        if after is not None:
            where.append(f"{key} > {_key_literal(after)}")
        order = f"ORDER BY {len(self._items) + 1} LIMIT {limit}"
        return self._read([*self._items, key, "tbname"], where, order)

    def of_rows(self, table: str, times: list[int], keys: list[int | str]) -> Scan:
        """Reads the named rows. `keys` has one for each time, if the table has a composite key."""
        named = f"{self._time} IN ({', '.join(map(str, times))})"
        if keys:
            pairs = zip(times, map(_key_literal, keys), strict=True)
            named = " OR ".join(f"({self._time} = {time} AND {self._key()} = {key})" for time, key in pairs)
        where = [*self._where([table], min(times), max(times)), f"({named})"]
        return self._read(self._items, where, f"ORDER BY {self._time_at + 1}")

    def has_key_like(self, key: int | str) -> bool:
        """False after the table was made again with another key."""
        is_text = self.description.key[-1].type is Type.VARCHAR
        return self.description.composite_key and is_text == isinstance(key, str)

    def last_time(self, table: str, since: int, until: int) -> int:
        where = " AND ".join(self._where([table], since, until))
        scan = self._catalog.scan(
            f"SELECT {self._time} FROM {self._source} WHERE {where} ORDER BY 1 DESC LIMIT 1"
        )
        return int(value_of(self.description.key[0], _key_cell(scan, 0, 0))) if scan.rows else since

    def times(self, scan: Scan) -> list[bytes | None]:
        return scan.column(self._time_at)

    def time_at(self, scan: Scan, row: int) -> int:
        return int(value_of(self.description.key[0], _key_cell(scan, row, self._time_at)))

    def key_at(self, scan: Scan, row: int) -> int | str:
        column, cell = self.description.key[-1], _key_cell(scan, row, self._time_at + 1)
        return cell.hex() if column.type is Type.VARCHAR else int(value_of(column, cell))

    def _key(self) -> str:
        key = identifier(self.description.key[-1].name)
        if self.description.key[-1].type is not Type.VARCHAR:
            return key
        # As bytes, since a key need not be text that a statement can hold.
        return f"CAST({key} AS VARBINARY({min(self.description.row_bytes, _MAX_VARBINARY)}))"

    def _where(self, tables: list[str], since: int, until: int) -> list[str]:
        # Even one table is read through its supertable, so that a namesake under another one is not.
        return [f"tbname IN {literal_list(tables)}", *between(self._time, since, until)]

    def _read(self, items: list[str], where: list[str], tail: str) -> Scan:
        scan = self._catalog.scan(
            f"SELECT {', '.join(items)} FROM {self._source} WHERE {' AND '.join(where + self._filter)} {tail}"
        )
        if not scan.rows:
            return scan
        found = scan.layouts[0].columns
        if len(found) != len(items) or {found[-1].type, found[len(self._items) - 1].type} != {Type.VARCHAR}:
            raise DamagedError("an answer lacks columns that were selected")
        columns = tuple(replace(column, name=name) for name, column in zip(self._names, found, strict=False))
        if not self.family.is_query:
            if columns != (*self.description.columns, *self.family.tags):
                raise MissingError(f"A column of {self.table!r} changed its type while its history was read")
            columns += (_TBNAME,)
        # Plans are found by a layout's identity.
        if self._layout is None or self._layout.columns != columns:
            self._layout = Layout(columns, (), self._precision, stored=True, members=self._members)
        return scan.labelled(self._layout)


def _key_literal(key: int | str) -> str:
    return str(key) if isinstance(key, int) else f"'\\x{key}'"


def _key_cell(scan: Scan, row: int, column: int) -> bytes:
    (cell,) = scan.head(row + 1).column(column, row)
    if cell is None:
        raise DamagedError("a row's primary key is NULL")
    return cell
