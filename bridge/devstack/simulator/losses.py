"""Copies the server bugs by which TMQ leaves out rows that are stored, or delivers rows that are not."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.groups import Group
from bridge.devstack.simulator.sql.rows import insert, parse_values, submit
from bridge.devstack.simulator.sql.statement import Statement
from bridge.devstack.simulator.storage import Change, Table, Wal, Write
from bridge.devstack.simulator.topics import Hidden


def hidden_from(group: Group, wal: Wal, sent_at: int, races: float, chance: random.Random) -> Hidden:
    """What a request misses. `sent_at` is the WAL's end when it was sent.

    The vnode changes a group's set of tables when it applies a statement, even while it scans for a request.
    A database topic drops a table whose tag is set for good. A supertable topic empties its set at each
    create and SET TAG, and fills it again. A query topic takes a retagged table out for a moment.
    """
    if group.topic.kind == "db" or not races:
        return lambda table, _: table in group.hidden
    missed_before: dict[Table, int] = {}
    for offset, entry in wal.read(sent_at):
        for item in entry or ():
            retagged = item.retagged if isinstance(item, Change) else None
            if group.topic.kind == "column":
                at_risk = [retagged] if retagged else []
            else:
                at_risk = list(group.topic.database.tables.values()) if retagged or _creates(item) else []
            missed_before |= {table: offset for table in at_risk if chance.random() < races}
    return lambda table, offset: offset < missed_before.get(table, 0)


def _creates(item: Write | Change) -> bool:
    return item.creation is not None if isinstance(item, Write) else item.event["type"] == "create"


@contextmanager
def losing(
    cluster: Cluster, database: str, chosen: Callable[[str, int], bool] = lambda _table, _time: True
) -> Iterator[None]:
    """Meanwhile, rows chosen by table name and timestamp are stored, and no topic ever shows them.

    A real server does this to some rows when several clients make one table at once.
    """
    with cluster.locked():
        cluster.database(database).loses = chosen
    try:
        yield
    finally:
        with cluster.locked():
            cluster.database(database).loses = None


def stale_insert(cluster: Cluster, database: str, sql: str) -> Callable[[], None]:
    """An insert by a client whose catalog cache dates from now. Calling the result sends it.

    If one of its tables has since been dropped or has other columns, the vnode rejects it, and yet TMQ
    delivers it once another entry follows. The client then tries again with a fresh catalog, which either
    repeats the rows or raises `StatementError`.
    """

    def read() -> Statement:
        statement = Statement(sql, cluster, database)
        statement.expect("insert into")
        return statement

    def send() -> None:
        with cluster.locked(wake=True):
            if not submit(targets, cluster.wall_ns() // 10**6):
                insert(read())

    with cluster.locked():
        targets = parse_values(read())
    return send
