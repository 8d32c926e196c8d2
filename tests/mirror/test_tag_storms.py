"""Seeded storms of tag changes, in which each item that a gate delivers is held against the writers' log.

python -m tests.mirror.test_tag_storms SEEDS runs more of them.
"""

import random
import re
import sys
from functools import partial
from unittest.mock import patch

from bridge.errors import RetryError
from bridge.mirror.ports import Message
from bridge.mirror.queue import Incomplete, Stitched
from bridge.mirror.safe.gate import Gate
from tests.mirror.sim.world import World

_STORM_S = 20


class Contract:
    """An item has each table's rows of its range, in order, unless the item before it names the table."""

    def __init__(self, world):
        self.stitched = 0
        self._world = world
        self._named = {}
        self._warn, self._deliver = Gate.warn, Gate._deliver

    def warn(self, gate, item):
        if isinstance(item, Incomplete):
            self._named[gate] = item.tables
        self._warn(gate, item)

    def deliver(self, gate, item):
        plant, named = self._world.plant, self._named.pop(gate, ())
        self.stitched += isinstance(item, Stitched)
        parts = item.parts if isinstance(item, Stitched) else [item] if isinstance(item, Message) else []
        found = [
            (part, plant.writes[int(n)]) for part in parts for n in re.findall(rb"row#(\d+);", part.payload)
        ]
        sent = [write for part, write in found if part.counts(write.table)]
        due = plant.between(gate.queue.vgroup, gate.position.offset, item.end)
        due = [write for write in due if write in sent or not {write.table, "*"} & {*named}]
        if sorted(sent, key=lambda write: write.table) != sorted(due, key=lambda write: write.table):
            self._world.judge.faults.append(f"{item} has {sent}, and not {due}")
        self._deliver(gate, item)


def storm(seed):
    """Returns how many items were put together from several readings."""
    pick = random.Random(-seed - 1).choice
    model = {"new_group_s": pick((0, 0.4, 2)), "races": 0.5, "stale": pick((None, True, False))}
    kind = pick(("stable", "meta", "database", "query"))
    if kind != "query":
        model["max_rows"] = pick((1, 3, 4096))
    with World(seed, kind, pick((1, 2, 3)), model=model, queue_bytes=pick((2000, 1 << 20))) as world:
        contract = Contract(world)
        with (
            patch.object(Gate, "warn", lambda gate, item: contract.warn(gate, item)),
            patch.object(Gate, "_deliver", lambda gate, item: contract.deliver(gate, item)),
        ):
            _disturb(world)
            ends = world.plant.row_ends()
            last = world.kafka.last
            world.until(lambda: all(last(v) and last(v).checkpoint.offset >= end for v, end in ends.items()))
    return contract.stitched


def _disturb(world):
    chance, plant = world.chance, world.plant
    for _ in range(chance.choice((0, 10, 60))):
        plant.add_table()
    tables = [table for names in plant.tables.values() for table in names]

    def refuse(_):
        raise RetryError("Conflict transaction not completed")

    def set_unnamed_tag():
        plant.set_tag(table := chance.choice(tables))
        *_, (_, (change,)) = plant.model.database("db").wal_of(table).read(0)
        change.event.update(alterType=99, tableName="")

    events = {
        lambda: plant.write(chance.choice(world.vgroups), tables=2): 80,
        lambda: plant.set_tag(chance.choice(tables)): chance.choice((5, 20, 60)),
        partial(plant.set_tag, tables[0]): chance.choice((0, 5, 40)),
        set_unnamed_tag: chance.choice((0, 0, 3)),
        plant.create_other_table: chance.choice((0, 2)),
        lambda: world.traps.update({"tmq.private": refuse}): chance.choice((0, 10)),
        lambda: plant.model.rebalance(shuffle=True): chance.choice((0, 3)),
        world.start: chance.choice((1, 2)),
    }
    for event, times in events.items():
        for _ in range(times):
            world.scheduler.later(chance.random() * _STORM_S, event)
    world.start()
    world.run(_STORM_S)


def test_each_item_is_whole_but_for_the_tables_that_it_is_said_to_lack():
    assert sum(map(storm, range(12))) > 20


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        try:
            storm(number)
        except AssertionError as error:
            print(f"seed {number}: {error}")
