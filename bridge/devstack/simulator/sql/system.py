"""The parts of `information_schema` that the bridge reads."""

from collections.abc import Callable, Iterator

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.columns import SIZED, Column, Type
from bridge.devstack.simulator.storage import PRECISIONS, Schema
from bridge.devstack.simulator.values import Row

Rows = Callable[[Cluster], Iterator[Row]]


def _cluster(cluster: Cluster) -> Iterator[Row]:
    yield (cluster.cluster_id,)


def _topics(cluster: Cluster) -> Iterator[Row]:
    for topic in cluster.topics.values():
        yield topic.name, topic.database.name, topic.sql, "yes" if topic.with_meta else "no", topic.kind


def _databases(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        yield database.name, PRECISIONS[database.precision], database.wal_retention_s


def _vgroups(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        yield from ((vgroup, database.name) for vgroup in database.wals)


def _stables(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        yield from ((name, database.name) for name in database.stables)


def _tables(cluster: Cluster) -> Iterator[Row]:
    for database in cluster.databases.values():
        yield from ((t.name, database.name, t.stable, t.wal.vgroup) for t in database.tables.values())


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
    "ins_topics": _table(_topics, "topic_name db_name sql meta type"),
    "ins_databases": _table(_databases, "name precision wal_retention_period", wal_retention_period=Type.INT),
    "ins_vgroups": _table(_vgroups, "vgroup_id db_name", vgroup_id=Type.INT),
    "ins_stables": _table(_stables, "stable_name db_name"),
    "ins_tables": _table(_tables, "table_name db_name stable_name vgroup_id", vgroup_id=Type.INT),
    "ins_columns": _table(_columns, "table_name db_name col_name col_type col_id", col_id=Type.SMALLINT),
}
