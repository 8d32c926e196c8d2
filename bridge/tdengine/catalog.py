"""Every question that the bridge asks TDengine in SQL."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from bridge.blocks.cells import rows_of
from bridge.blocks.columns import Column, Description, Type
from bridge.blocks.scan import Scan, scan_block, scan_result
from bridge.errors import RetryError, StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.dialect import OLDEST, Dialect
from bridge.tdengine.errors import (
    DisconnectedError,
    LoginError,
    LostTagError,
    MissingColumnError,
    MissingError,
    NotInCatalogError,
)
from bridge.tdengine.sql import Block, SqlConnection, identifier, literal, literal_list, literal_lists
from bridge.tdengine.topic_sql import TopicSql
from bridge.tdengine.topics import describe_topic

# A cell's offset and length prefix.
_CELL_BYTES = 8
# A BLOB declares no length. At its limit of 4 MB, a chunk of history would hold a handful of rows.
_BLOB_BYTES = 1 << 18
# TDengine's client plans each name of an IN list for each vgroup, though only one has the table. Listing five
# tables costs about as much as one such plan.
_LISTED_A_PLAN = 5
_MANY_PLANS = 200
_MAX_LISTED = 50_000
_MAX_UIDS = 20_000


class Declaration(NamedTuple):
    """One line of DESCRIBE."""

    column: Column
    type_name: str
    length: int
    note: str
    is_lossy: bool

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_tag(self) -> bool:
        return self.note == "TAG"

    @property
    def is_key(self) -> bool:
        return self.note in ("COMPOSITE KEY", "PRIMARY KEY")


def description_of(declared: list[Declaration]) -> Description:
    return Description(
        columns=tuple(each.column for each in declared if not each.is_tag),
        tags=tuple(each.column for each in declared if each.is_tag),
        composite_key=any(each.is_key for each in declared),
        row_bytes=sum(_CELL_BYTES + _width(each.column.type, each.length) for each in declared),
        lossy=frozenset(each.name for each in declared if each.is_lossy),
    )


class Catalog:
    """Asks the server each time: no answer is cached. It connects on first use, and again after a failure.

    Safe to share between threads, whose statements take turns on one connection.
    """

    def __init__(self, connect: Callable[[], SqlConnection]) -> None:
        self._connect = connect
        self._connection: SqlConnection | None = None
        self._lock = threading.Lock()
        self._least_tables: dict[tuple[str, str], int] = {}
        """For supertables that were too large to list. An entry that is out of date costs only time."""

    def blocks(self, sql: str) -> list[Block]:
        """The statement may be sent twice."""
        with self._lock:
            if self._connection is not None:
                # A connection may have ended long ago, or its password may have been rotated since.
                with suppress(DisconnectedError, LoginError):
                    return self._query(self._connection, sql)
            self._connection = self._connect()
            return self._query(self._connection, sql)

    def _query(self, connection: SqlConnection, sql: str) -> list[Block]:
        try:
            return connection.query(sql)
        except MissingError:
            raise
        except (RetryError, LoginError):
            self._disconnect()
            raise

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [row for scan in self._each_block(sql) for row in rows_of(scan)]

    def _each_block(self, sql: str) -> list[Scan]:
        return [scan_block(block.data, block.precision) for block in self.blocks(sql)]

    def scan(self, sql: str) -> Scan:
        blocks = self.blocks(sql)
        return scan_result([block.data for block in blocks], blocks[0].precision if blocks else 0)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def system(self, table: str, columns: Sequence[str], **equal: str) -> list[tuple[Any, ...]]:
        sql = f"SELECT {', '.join(map(identifier, columns))} FROM information_schema.{table}"
        if equal:
            sql += " WHERE " + " AND ".join(f"{identifier(k)} = {literal(v)}" for k, v in equal.items())
        try:
            return self.rows(sql)
        except MissingColumnError as error:
            raise NotInCatalogError(
                f"The bridge cannot read {table} in TDengine's catalog. {error}. Give the user SYSINFO 1. "
                f"If it has that, upgrade TDengine to {OLDEST} or later, or else the bridge."
            ) from None

    def dialect(self) -> Dialect:
        ((version,),) = self.rows("SELECT SERVER_VERSION()")
        return Dialect.of(version)

    def probe(self) -> None:
        """Raises unless the server answers."""
        self.system("ins_cluster", ["id"])

    def topic(self, name: str) -> Topic:
        return describe_topic(self, name)

    def tag_filter(self, topic: Topic) -> str | None:
        return TopicSql.parse(topic.sql).where

    def groups(self, topic: str) -> dict[str, bool]:
        """Whether each of the topic's consumer groups has a member."""
        found: dict[str, bool] = {}
        for group, member in self.system(
            "ins_subscriptions", ["consumer_group", "consumer_id"], topic_name=topic
        ):
            found[group] = found.get(group, False) or bool(member)
        return found

    def group_vgroups(self, topic: str, group: str) -> set[int]:
        found = self.system("ins_subscriptions", ["vgroup_id"], topic_name=topic, consumer_group=group)
        return {vgroup for (vgroup,) in found}

    def drop_group(self, topic: str, group: str, force: bool) -> None:
        """Without `force`, only one that has no member."""
        self.blocks(
            f"DROP CONSUMER GROUP IF EXISTS {'FORCE ' * force}{identifier(group)} ON {identifier(topic)}"
        )

    def selected_names(self, topic: str) -> list[str]:
        """A query topic's columns, which were fixed when it was made."""
        found = self.system("ins_topics", ["schema"], topic_name=topic)
        if not found:
            raise MissingError(f"The TMQ topic {topic!r} was dropped")
        try:
            return [column["name"] for column in json.loads(found[0][0])]
        except ValueError:
            raise StopError(
                f"TDengine cannot list the columns of topic {topic!r}: they are too many. "
                "Select fewer, or use a supertable topic."
            ) from None

    def describe(self, database: str, table: str) -> Description | None:
        declared = self.declarations(database, table)
        return description_of(declared) if declared else None

    def declarations(self, database: str, table: str) -> list[Declaration]:
        """Empty if there is no such table."""
        try:
            rows = self.rows(f"DESCRIBE {identifier(database, table)}")
        except MissingError:
            return []
        return [
            Declaration(Column.parse(row[0], row[1]), row[1], row[2], row[3], "tsz" in row[4:])
            for row in rows
        ]

    def columns_by_id(self, database: str, table: str) -> dict[int, Column] | None:
        """TDengine 3.3.6 lists no ids. There it is None, unless they are the columns' places."""
        try:
            rows = self.system(
                "ins_columns", ["col_id", "col_name", "col_type"], db_name=database, table_name=table
            )
        except NotInCatalogError:
            return self._columns_if_unaltered(database, table)
        return {id_: Column.parse(name, type_) for id_, name, type_ in rows}

    def _columns_if_unaltered(self, database: str, stable: str) -> dict[int, Column] | None:
        # The times are asked for last, so that they show an ALTER that the description has seen.
        description = self.describe(database, stable)
        times = self.system(
            "ins_stables", ["create_time", "last_update"], db_name=database, stable_name=stable
        )
        if description and any(created == updated for created, updated in times):
            return dict(enumerate(description.columns, 1))
        return None

    def stables(self, database: str) -> list[str]:
        return [name for (name,) in self.system("ins_stables", ["stable_name"], db_name=database)]

    def tables_in(self, database: str, vgroup: int, limit: int) -> dict[str, str | None]:
        return self._stables_by_table(database, vgroup, f"LIMIT {limit}")

    def stables_of(self, database: str, vgroup: int, tables: list[str]) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for names in literal_lists(tables):
            found |= self._stables_by_table(database, vgroup, f"AND `table_name` IN {names}")
        return found

    def _stables_by_table(self, database: str, vgroup: int, tail: str) -> dict[str, str | None]:
        scan = self.scan(
            "SELECT `table_name`, `stable_name` FROM information_schema.ins_tables "
            f"WHERE `db_name` = {literal(database)} AND `vgroup_id` = {vgroup} {tail}"
        )
        stables = scan.column(1)
        decoded = {stable: _text(stable) if stable else None for stable in set(stables)}
        return {_text(name): decoded[stable] for name, stable in zip(scan.column(0), stables, strict=True)}

    def created_tables(self, database: str, vgroup: int) -> dict[str, tuple[str, int]]:
        scan = self.scan(
            "SELECT `table_name`, `stable_name`, `create_time` FROM information_schema.ins_tables "
            f"WHERE `db_name` = {literal(database)} AND `vgroup_id` = {vgroup} "
            "AND `type` IN ('CHILD_TABLE', 'NORMAL_TABLE')"
        )
        rows, text = zip(*map(scan.column, range(3)), strict=True), cache(_text)
        return {
            _text(name): (text(stable or name), int.from_bytes(created or b"", "little"))
            for name, stable, created in rows
        }

    def lacks_database(self, database: str) -> bool:
        """Whether TDengine says so. The catalog also leaves out a database that the user may not see."""
        try:
            self.blocks(f"USE {identifier(database)}")
        except MissingError:
            return True
        return False

    def stable_names(self, database: str) -> dict[int, str]:
        return dict(self.system("ins_stables", ["uid", "stable_name"], db_name=database))

    def child_names(self, database: str, vgroup: int, stable: str, limit: int) -> dict[int, str]:
        return self._names_by_uid(database, vgroup, f"`stable_name` = {literal(stable)} LIMIT {limit}")

    def table_names(self, database: str, vgroup: int, uids: list[int]) -> dict[int, str]:
        found: dict[int, str] = {}
        for first in range(0, len(uids), _MAX_UIDS):
            listed = ", ".join(map(str, uids[first : first + _MAX_UIDS]))
            found |= self._names_by_uid(database, vgroup, f"`uid` IN ({listed})")
        return found

    def _names_by_uid(self, database: str, vgroup: int, condition: str) -> dict[int, str]:
        scan = self.scan(
            "SELECT `uid`, `table_name` FROM information_schema.ins_tables "
            f"WHERE `db_name` = {literal(database)} AND `vgroup_id` = {vgroup} AND {condition}"
        )
        uids = (int.from_bytes(uid or b"", "little", signed=True) for uid in scan.column(0))
        return dict(zip(uids, map(_text, scan.column(1)), strict=True))

    def children(self, database: str, stable: str, tables: list[str], where: str | None = None) -> set[str]:
        select = f"SELECT TAGS tbname FROM {identifier(database, stable)} WHERE tbname IN"
        # A bare condition would make the server read its tag index, and list every table that matches.
        condition = f" AND CASE WHEN {where} THEN 1 ELSE 0 END = 1" if where else ""
        try:
            scans = [self.scan(f"{select} {names}{condition}") for names in literal_lists(tables)]
        except MissingError as error:
            if isinstance(error, MissingColumnError):
                raise LostTagError(
                    f"The topic's filter `{where}` names a tag that {stable!r} no longer has. Create the "
                    "topic again with another filter, or add the tag again and resume the mapping."
                ) from None
            # With a condition, no table has been judged, and an empty answer would say that none meets it.
            if where:
                raise
            return set()
        return {_text(name) for scan in scans for name in scan.column(0)}

    def tags(
        self, database: str, stable: str, tags: Sequence[str], tables: list[str], vgroups: int = 1
    ) -> list[Scan] | None:
        columns = ", ".join(["tbname", *map(identifier, tags)])
        if tables == [stable]:
            return self._own_tags(f"SELECT {columns} FROM {identifier(database, stable)} LIMIT 1")
        select, scans = f"SELECT TAGS {columns} FROM {identifier(database, stable)}", []
        try:
            idle_plans = len(tables) * (vgroups - 1)
            limit = min(_LISTED_A_PLAN * idle_plans, _MAX_LISTED)
            if idle_plans >= _MANY_PLANS and limit > self._least_tables.get((database, stable), 0):
                scans = self._each_block(f"{select} LIMIT {limit}")
                if sum(scan.rows for scan in scans) == limit:
                    self._least_tables[database, stable] = limit
                listed = {name for scan in scans for name in scan.column(0)}
                tables = [table for table in tables if table.encode() not in listed]
            for names in literal_lists(tables):
                scans += self._each_block(f"{select} WHERE tbname IN {names}")
        except MissingError:
            return None
        return scans

    def _own_tags(self, sql: str) -> list[Scan] | None:
        """Of a normal table. TDengine promises them only beside a row, so an empty table shows none."""
        try:
            return self._each_block(sql)
        except MissingError:
            return None

    def stored(
        self, database: str, table: str, columns: Sequence[str], tables: list[str], times: list[int]
    ) -> Scan | None:
        time = identifier(columns[0])
        try:
            # The range spares the server a scan: it tests an IN list row by row.
            return self.scan(
                f"SELECT {', '.join(map(identifier, columns))}, tbname FROM {identifier(database, table)} "
                f"WHERE tbname IN {literal_list(tables)} AND {time} >= {min(times)} "
                f"AND {time} <= {max(times)} AND {time} IN ({', '.join(map(str, times))})"
            )
        except MissingError:
            return None


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _width(type_: Type, length: int) -> int:
    if type_ in (Type.BLOB, Type.MEDIUMBLOB):
        return _BLOB_BYTES
    return length * (4 if type_ in (Type.NCHAR, Type.JSON) else 1)
