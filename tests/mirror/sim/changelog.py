"""One seed's run of a changelog: the usual storm, and deletes, drops and rejected inserts."""

import random
from collections import Counter
from contextlib import suppress
from functools import partial

from bridge.devstack.simulator.codes import StatementError
from bridge.devstack.simulator.losses import stale_insert
from tests.mirror.sim.faults import KINDS
from tests.mirror.sim.seeds import operate, storm, write
from tests.mirror.sim.world import World

# After these, a person has chosen to skip or repeat a part of the WAL.
_LEFT_OUT = ("set_offset", "lose_checkpoints")
_CHANGES_S = 6


def run_changelog_seed(seed, trace=None):
    """Raises `AssertionError` if the copy is ever wrong while the bridge claims to have caught up."""
    pick = random.Random(-seed - 1).choice
    setting = {
        "kind": pick(("database", "database", "stable")),
        "vgroups": pick((1, 1, 2, 3)),
        "model": {"max_rows": pick((1, 3, 4096)), "new_group_s": pick((0, 0.4, 2)), "races": 0.5},
        "commit_interval_s": pick((0, 0.1, 0.5)),
        "commit_bytes": pick((100, 1 << 20)),
        "queue_bytes": pick((500, 1 << 20)),
    }
    if trace is not None:
        trace.append(str(setting))
    with World(
        seed, audit=True, changelog=True, trace=trace, start="history", on_gap="backfill", **setting
    ) as world:
        changes = _Changes(world)
        for _ in range(world.chance.randint(0, 12)):
            changes.make_one()
        for _ in range(world.chance.randint(10, 40)):
            world.scheduler.later(world.chance.random() * _CHANGES_S, changes.make_one)
        # A gap is where a changelog has the most to mend, so it is drawn more often.
        kinds = [kind for kind in KINDS if kind not in _LEFT_OUT] + ["expire_any_wal"] * 4
        tally = storm(world, kinds)
        _calm(world)
    return tally + changes.made + world.judge.tally


def _calm(world):
    for vgroup in world.vgroups:
        world.plant.write_unseen(vgroup)
    ends = {vgroup: wal.end for vgroup, wal in world.plant.wals.items()}

    def has_settled():
        if any(not thread.dead and thread.process.alive for thread in world.commands) or operate(world):
            return False
        has_holes = any(checkpoint.holes for checkpoint in world.judge.checkpoints.values())
        return not has_holes and world.has_reached(ends) and not world.judge.awaits_audit

    # The audit leaves a timestamp alone for up to 75 s.
    world.until(has_settled, step_s=0.5, limit_s=150)
    world.judge.conclude()
    world.run(0)


class _Changes:
    """Each public method but `make_one` is one kind of statement."""

    def __init__(self, world):
        self.made = Counter()
        self._world = world
        self._plant = world.plant
        self._chance = world.chance

    def make_one(self):
        kind = self._chance.choice([name for name in vars(_Changes) if name[0] != "_" and name != "make_one"])
        if self._plant.model.running:
            # A table may be missing, or have another supertable by now.
            with suppress(StatementError):
                getattr(self, kind)()
                self.made[kind] += 1

    def insert(self):
        write(self._world)

    def partial_insert(self):
        over = self._earlier()
        self._sql(
            f"INSERT INTO db.{over.table} (ts, wanted) VALUES ({over.time_ms}, {self._chance.randrange(99)})"
        )

    def delete_by_table(self):
        row = self._earlier()
        self._sql(f"DELETE FROM db.{row.table} WHERE ts >= {row.time_ms} AND ts < {self._later(row)}")

    def delete_by_tag(self):
        row, site = self._earlier(), self._chance.choice((1, 1, self._chance.randrange(9)))
        self._sql(
            f"DELETE FROM db.meters WHERE site = {site} AND ts >= {row.time_ms} AND ts < {self._later(row)}"
        )

    def drop_table(self):
        self._plant.drop(self._earlier().table)

    def insert_elsewhere(self):
        """A few names go from one supertable to another, or to a normal table."""
        table, kind = f"x{self._chance.randrange(3)}", self._chance.choice(("pumps", "valves", None))
        now = int(self._world.scheduler.time() * 1000) - self._chance.randrange(3)
        if kind is None:
            self._sql(f"CREATE TABLE IF NOT EXISTS db.{table} (ts TIMESTAMP, v INT)")
        else:
            self._sql(f"CREATE STABLE IF NOT EXISTS db.{kind} (ts TIMESTAMP, v INT) TAGS (site INT)")
            self._sql(
                f"CREATE TABLE IF NOT EXISTS db.{table} USING db.{kind} TAGS ({self._chance.randrange(9)})"
            )
        self._sql(f"INSERT INTO db.{table} (ts, v) VALUES ({now}, {self._chance.randrange(99)})")

    def drop_elsewhere(self):
        self._sql(
            self._chance.choice([f"DROP TABLE db.x{self._chance.randrange(3)}", "DROP STABLE db.pumps"])
        )

    def change_tags(self):
        self._sql(
            self._chance.choice(["ALTER STABLE db.valves RENAME TAG site place", "DROP STABLE db.valves"])
        )

    def rejected_insert(self):
        """The vnode logs an insert into two tables, and rejects it since one of them has been dropped."""
        world, row = self._world, self._earlier()
        if not world.is_audited(row.vgroup):
            return
        other = next(table for table in self._plant.tables[row.vgroup] if table != row.table)
        values = f"(ts, wanted) VALUES ({self._plant.fresh_time()}, 7)"
        send = stale_insert(self._plant.model, "db", f"INSERT INTO {other} {values} {row.table} {values}")
        self._plant.drop(other)
        world.judge.doubt_silently(row.vgroup)
        try:
            send()
        finally:
            world.scheduler.later(0.1, partial(self._plant.write_unseen, row.vgroup))

    def _earlier(self):
        if not self._plant.writes:
            self._plant.write(self._chance.choice(self._world.vgroups), 3, tables=2)
        return self._chance.choice(self._plant.writes)

    def _later(self, row):
        return row.time_ms + self._chance.choice((1, 3, 2000))

    def _sql(self, sql):
        self._world.scheduler.note("tdengine", sql)
        self._plant.model.execute(sql)
