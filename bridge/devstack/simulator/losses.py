"""Copies the server bugs by which TMQ leaves out the rows of tables that exist."""

import random

from bridge.devstack.simulator.groups import Group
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
