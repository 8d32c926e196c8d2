"""The parts of `information_schema` that the bridge reads."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.columns import SIZED, Column, Type
from bridge.devstack.simulator.storage import PRECISIONS, Schema
from bridge.devstack.simulator.values import Row

Rows = Callable[[Cluster], Iterator[Row]]


def _cluster(cluster: Cluster) -> Iterator[Row]:
    yield (cluster.cluster_id,)


def _topics(cluster: Cluster) -> Iterator[Row]:
    for topic in cluster.topics.values():
        selected = [
            {"name": c.name, "type": c.type_name.partition("(")[0], "length": c.length or c.width}
            for c in (item.column for item in topic.select)
        ]
        meta = "yes" if topic.with_meta else "no"
        yield topic.name, topic.database.name, topic.sql, json.dumps(selected or None), meta, topic.kind


def _subscriptions(cluster: Cluster) -> Iterator[Row]:
    for group in cluster.groups.values():
        for vgroup in group.nodes:
            owner = group.owners.get(vgroup)
            yield group.topic.name, group.name, vgroup, owner and hex(id(owner))


def _databases(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        keep = ",".join([database.keep] * 3)
        yield database.name, PRECISIONS[database.precision], keep, database.wal_retention_s, 0


def _vgroups(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        for vgroup, wal in database.wals.items():
            yield vgroup, database.name, wal.node, "leader", f"{wal.end - 1}/{wal.end - 1}", *[None] * 9


def _stables(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        # The two times tell only whether its columns were ever altered.
        yield from (
            (s.name, database.name, s.virtual, 1, s.version, s.uid) for s in database.stables.values()
        )


def _tables(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        for table in database.tables.values():
            kind = "CHILD_TABLE" if table.stable else "NORMAL_TABLE"
            yield table.name, database.name, table.stable, table.wal.vgroup, kind, table.created_ms, table.uid


def _columns(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        for name in [*database.stables, *database.tables]:
            for column in database.schema(name).columns:
                length = f"({column.length})" if column.type in SIZED else ""
                yield name, database.name, column.name, column.type_name + length, column.id


def _table(rows: Rows, names: str, **numbers: Type) -> tuple[Schema, Rows]:
    columns = [
        Column(name, numbers.get(name, Type.VARCHAR), 2048, id=at) for at, name in enumerate(names.split())
    ]
    return Schema("", 0, tuple(columns), (), len(columns)), rows


SYSTEM_TABLES = {
    "ins_cluster": _table(_cluster, "id", id=Type.BIGINT),
    "ins_topics": _table(_topics, "topic_name db_name sql schema meta type"),
    "ins_databases": _table(
        _databases,
        "name precision keep wal_retention_period wal_retention_size",
        wal_retention_period=Type.INT,
        wal_retention_size=Type.BIGINT,
    ),
    "ins_subscriptions": _table(
        _subscriptions, "topic_name consumer_group vgroup_id consumer_id", vgroup_id=Type.INT
    ),
    "ins_vgroups": _table(
        _vgroups,
        "vgroup_id db_name "
        + " ".join(f"v{n}_dnode v{n}_status v{n}_applied/committed" for n in (1, 2, 3, 4)),
        vgroup_id=Type.INT,
        **{f"v{number}_dnode": Type.SMALLINT for number in (1, 2, 3, 4)},
    ),
    "ins_stables": _table(
        _stables,
        "stable_name db_name isvirtual create_time last_update uid",
        uid=Type.BIGINT,
        isvirtual=Type.BOOL,
        create_time=Type.TIMESTAMP,
        last_update=Type.TIMESTAMP,
    ),
    "ins_tables": _table(
        _tables,
        "table_name db_name stable_name vgroup_id type create_time uid",
        uid=Type.BIGINT,
        vgroup_id=Type.INT,
        create_time=Type.TIMESTAMP,
    ),
    "ins_columns": _table(_columns, "table_name db_name col_name col_type col_id", col_id=Type.SMALLINT),
}


def system_table(cluster: Cluster, name: str) -> tuple[Schema, Rows]:
    """With the columns that the server's version has. Each column's id is its place in a row."""
    schema, rows = SYSTEM_TABLES[name]
    columns = (c for c in schema.columns if f"{name}.{c.name}" not in cluster.dialect.absent_columns)
    return replace(schema, columns=tuple(columns)), rows
