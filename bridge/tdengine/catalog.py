"""Every question that the bridge asks TDengine in SQL."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bridge.blocks.cells import rows_of
from bridge.blocks.columns import PRECISIONS, Column, Description, Type
from bridge.blocks.scan import Scan, scan_block, scan_result
from bridge.errors import RetryError, StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.errors import MissingError
from bridge.tdengine.sql import Block, SqlConnection, identifier, literal, literal_list, literal_lists
from bridge.tdengine.topic_sql import TopicSql

# A cell's offset and length prefix.
_CELL_BYTES = 8
# A BLOB declares no length. At its limit of 4 MB, a chunk of history would hold a handful of rows.
_BLOB_BYTES = 1 << 18
# TDengine's client plans each name of an IN list for each vgroup. Listing twenty tables costs less than that.
_MANY_TABLES = 200
_LISTED_A_NAME = 20
_MAX_LISTED = 50_000
# Three replicas, and one more during a move.
_VNODES = [f"v{number}_{part}" for number in (1, 2, 3, 4) for part in ("dnode", "status")]


@dataclass(frozen=True, slots=True)
class QueryTopic(Topic):
    time_column: str | None = None
    """The primary timestamp of the table that it reads."""


class Catalog:
    """Safe to share between threads. It connects on first use, and again after a failure."""

    def __init__(self, connect: Callable[[], SqlConnection]) -> None:
        self._connect = connect
        self._connection: SqlConnection | None = None
        self._lock = threading.Lock()

    def blocks(self, sql: str) -> list[Block]:
        with self._lock:
            if self._connection is None:
                self._connection = self._connect()
            try:
                return self._connection.query(sql)
            except MissingError:
                raise
            except RetryError:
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

    def _system(self, table: str, columns: Sequence[str], **equal: str) -> list[tuple[Any, ...]]:
        sql = f"SELECT {', '.join(map(identifier, columns))} FROM information_schema.{table}"
        if equal:
            sql += " WHERE " + " AND ".join(f"{identifier(k)} = {literal(v)}" for k, v in equal.items())
        return self.rows(sql)

    def probe(self) -> None:
        """Raises unless the server answers."""
        self._system("ins_cluster", ["id"])

    def topic(self, name: str) -> Topic:
        found = self._system("ins_topics", ["db_name", "sql", "meta", "type"], topic_name=name)
        if not found:
            raise StopError(
                f"The TMQ topic {name!r} does not exist: it was dropped or never made. "
                "Create it with CREATE TOPIC, or correct `tmq_topic`."
            )
        database, sql, meta, kind = found[0]
        if meta not in ("yes", "no"):
            raise StopError(f"The TMQ topic {name!r} is ONLY META and has no rows. Create it WITH META.")
        cluster = self._system("ins_cluster", ["id"])
        settings = self._system("ins_databases", ["precision", "wal_retention_period"], name=database)
        vgroups = sorted(self._system("ins_vgroups", ["vgroup_id", *_VNODES], db_name=database))
        if not (cluster and settings and vgroups):
            raise RetryError(f"TDengine does not list the database {database!r} or its vgroups yet")
        parsed = TopicSql.parse(sql)
        table = None if kind == "db" else parsed.table
        # The catalog garbles a name that holds a backtick.
        if kind == "stable" and (
            table is None
            or parsed.table_alias is not None
            or ("`" in sql and table not in self.stables(database))
        ):
            raise StopError(
                f"TDengine's catalog does not tell which supertable the topic {name!r} reads. "
                "Mirror it through a database topic, with `stables`."
            )
        make: Callable[..., Topic] = Topic
        if kind == "column":
            source = self.describe(database, table) if table else None
            make = partial(QueryTopic, time_column=source.columns[0].name if source else None)
        return make(
            name=name,
            kind="query" if kind == "column" else "stable" if kind == "stable" else "database",
            cluster=str(cluster[0][0]),
            database=database,
            table=table,
            sql=sql,
            with_meta=meta == "yes",
            precision=PRECISIONS.index(settings[0][0]),
            vgroups=tuple(row[0] for row in vgroups),
            wal_retention_s=settings[0][1],
            aliases=parsed.aliases,
            leaders=_leaders(vgroups),
        )

    def group_vgroups(self, topic: str, group: str) -> set[int]:
        found = self._system("ins_subscriptions", ["vgroup_id"], topic_name=topic, consumer_group=group)
        return {vgroup for (vgroup,) in found}

    def drop_group(self, topic: str, group: str, force: bool) -> None:
        """Without `force`, only one that has no member."""
        self.blocks(
            f"DROP CONSUMER GROUP IF EXISTS {'FORCE ' * force}{identifier(group)} ON {identifier(topic)}"
        )

    def selected_names(self, topic: str) -> list[str]:
        """A query topic's columns, which were fixed when it was made."""
        found = self._system("ins_topics", ["schema"], topic_name=topic)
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
        try:
            rows = self.rows(f"DESCRIBE {identifier(database, table)}")
        except MissingError:
            return None
        return Description(
            columns=tuple(Column.parse(row[0], row[1]) for row in rows if row[3] != "TAG"),
            tags=tuple(Column.parse(row[0], row[1]) for row in rows if row[3] == "TAG"),
            composite_key=any(row[3] in ("COMPOSITE KEY", "PRIMARY KEY") for row in rows),
            row_bytes=sum(_CELL_BYTES + _width(Column.parse(row[0], row[1]).type, row[2]) for row in rows),
        )

    def columns_by_id(self, database: str, table: str) -> dict[int, Column]:
        rows = self._system(
            "ins_columns", ["col_id", "col_name", "col_type"], db_name=database, table_name=table
        )
        return {id_: Column.parse(name, type_) for id_, name, type_ in rows}

    def stables(self, database: str) -> list[str]:
        return [name for (name,) in self._system("ins_stables", ["stable_name"], db_name=database)]

    def stables_of(self, database: str, tables: list[str]) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for names in literal_lists(tables):
            found.update(
                self.rows(
                    "SELECT `table_name`, `stable_name` FROM information_schema.ins_tables "
                    f"WHERE `db_name` = {literal(database)} AND `table_name` IN {names}"
                )
            )
        return found

    def tags(self, database: str, stable: str, tags: Sequence[str], tables: list[str]) -> list[Scan] | None:
        columns = ", ".join(["tbname", *map(identifier, tags)])
        select, scans = f"SELECT TAGS {columns} FROM {identifier(database, stable)}", []
        try:
            if len(tables) >= _MANY_TABLES:
                scans = self._each_block(f"{select} LIMIT {min(_LISTED_A_NAME * len(tables), _MAX_LISTED)}")
                listed = {name for scan in scans for name in scan.column(0)}
                tables = [table for table in tables if table.encode() not in listed]
            for names in literal_lists(tables):
                scans += self._each_block(f"{select} WHERE tbname IN {names}")
        except MissingError:
            return None
        return scans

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


def _width(type_: Type, length: int) -> int:
    if type_ in (Type.BLOB, Type.MEDIUMBLOB):
        return _BLOB_BYTES
    return length * (4 if type_ in (Type.NCHAR, Type.JSON) else 1)


def _leaders(vgroups: list[tuple[Any, ...]]) -> tuple[int, ...] | None:
    # A leader that has just died is listed beside its successor.
    found = [[row[at] for at in range(1, len(row), 2) if row[at + 1] == "leader"] for row in vgroups]
    return tuple(nodes[0] for nodes in found) if all(len(nodes) == 1 for nodes in found) else None
