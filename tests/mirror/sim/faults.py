"""What a seed can do to a world. Each public method is one kind of fault."""

from bridge.devstack.simulator.losses import losing
from bridge.errors import RetryError
from tests.mirror.sim.kafka import COMMIT_STEPS, LATE_STEPS

_FALLIBLE = (
    *(
        "tmq.subscribe",
        "tmq.private",
        "sql.unmirrored",
        "tmq.poll",
        "tmq.message",
        "tmq.assignment",
        "tmq.positions",
        "tmq.seek",
        "tmq.sought",
    ),
    *("kafka.cluster", "kafka.open", "kafka.read", "kafka.has_read", *COMMIT_STEPS),
    *("redis.load", "redis.save", "redis.saved", "convert", "sql.chunk", "sql.has_read"),
    *("sql", "sql.answered", "journal.end", "journal.read"),
)
_POINTS = (*_FALLIBLE, "kafka.close", "tmq.close")
_READS = (
    "tmq.poll",
    "tmq.message",
    "tmq.assignment",
    "tmq.positions",
    "tmq.seek",
    "tmq.sought",
    "tmq.sought",
)


class Faults:
    def __init__(self, world):
        self._world = world
        self._chance = world.chance
        self._scheduler = world.scheduler
        self._model = world.plant.model

    def crash(self):
        def spring(process):
            if process in self._world.mirrors:
                self._scheduler.later(self._span(), self._world.start)
            self._world.kill(process)

        self._trap(_POINTS, spring)

    def freeze(self):
        self._trap(_POINTS, lambda process: process.freeze(self._span()))

    def slow_call(self):
        self._trap(_POINTS, lambda _: self._scheduler.sleep(self._span()))

    def failed_call(self):
        def spring(_):
            raise RetryError("The connection broke")

        self._trap(_FALLIBLE, spring)

    def restart(self):
        if self._world.mirrors:
            self._world.terminate(self._chance.choice(list(self._world.mirrors)))
            self._scheduler.later(self._span() / 2, self._world.start)

    def scale(self):
        if len(self._world.mirrors) > 1:
            self._world.terminate(self._chance.choice(list(self._world.mirrors)))
        else:
            self._world.start()

    def rebalance(self):
        self._trap(_READS, lambda _: self._model.rebalance(shuffle=self._chance.random() < 0.5))

    def evict(self):
        self._trap(_READS, lambda process: self._model.evict(process.source))

    def silent_vnodes(self):
        self._trap(_READS, lambda process: setattr(process, "deaf_until", self._soon()))

    def tdengine_down(self):
        if self._model.running:
            self._model.down()
            # A real vnode needs seconds to restart, and the reader of a query topic relies on that.
            self._scheduler.later(1.1 + self._span() / 4, self._model.up)

    def move_vgroup(self):
        self._trap(_READS, lambda _: self._world.plant.move(self._vgroup()))

    def expire_read_wal(self):
        vgroup = self._vgroup()
        if checkpoint := self._world.judge.checkpoints.get(vgroup):
            self._world.plant.expire(vgroup, checkpoint.offset - bool(checkpoint.cut))

    def expire_any_wal(self):
        vgroup = self._vgroup()
        self._world.judge.fair_stops.append("expired before it was read")
        self._trap(_READS, lambda _: self._world.plant.expire(vgroup, self._offset(vgroup) + 2))

    def alter_table(self):
        if self._model.running:
            self._world.plant.alter()

    def reject_insert(self):
        if self._model.running:
            self._world.plant.wals[self._vgroup()].reject()

    def create_tables(self):
        def create():
            if self._chance.random() < 0.5:
                self._world.plant.create_other_table()
            else:
                self._world.plant.add_table()

        self._repeat(create, 0.1)

    def set_tag(self):
        self._trap(_READS, lambda _: self._set_tag(self._table()))

    def set_many_tags(self):
        self._repeat(lambda: self._set_tag(self._table()), 0.3)

    def keep_setting_one_tag(self):
        table = self._table()
        self._repeat(lambda: self._set_tag(table), 0.1)

    def kafka_down(self):
        self._world.kafka.down_until = self._soon()

    def unknown_outcome(self):
        self._world.kafka.unanswered.append(self._chance.choice((None, 0, self._span())))

    def late_commit(self):
        self._world.kafka.repeated.append(self._chance.choice(LATE_STEPS))

    def late_init(self):
        """An InitProducerId request names no epoch, so a late one fences whoever owns the vgroup by then."""
        vgroup = self._vgroup()
        self._trap(COMMIT_STEPS, lambda _: self._world.kafka.fence(vgroup))

    def lose_checkpoints(self):
        world = self._world
        # Losing both stores looks like a first start, so Redis must have something, and keep it.
        if len(world.redis.checkpoints) == len(world.vgroups):
            world.judge.uncertain = True
            # An import can go back to WAL that has expired since it was read.
            world.judge.fair_stops += "Kafka's checkpoint topic lacks", "expired before it was read"
            world.kafka.lose_checkpoints()

    def redis_down(self):
        self._world.redis.down_until = self._soon()

    def late_redis_write(self):
        self._world.redis.delays.append(self._span())

    def flush_redis(self):
        self._trap(("redis.load", "redis.saved"), lambda _: self._world.redis.checkpoints.clear())

    def roll_redis_back(self):
        snapshot = dict(self._world.redis.checkpoints)
        self._scheduler.later(self._span(), lambda: self._world.redis.checkpoints.update(snapshot))

    def pause(self):
        vgroup = self._vgroup()
        self._world.command(vgroup, state="paused")
        self._scheduler.later(self._span(), lambda: self._world.command(vgroup, state="running"))

    def set_offset(self):
        vgroup = self._vgroup()
        self._world.command(vgroup, offset=self._offset(vgroup), written_after=None)

    def backfill(self):
        self._world.backfill(self._vgroup(), rows_per_s=self._chance.choice((None, 20)))

    def registry_down(self):
        if self._world.schemas:
            self._world.schemas.down_until = self._soon()

    def lose_a_row(self):
        """TDengine stores it, and TMQ never shows it. Only the audit can notice, once it has its floors."""
        world, vgroup = self._world, self._vgroup()
        if self._model.running and world.is_audited(vgroup):
            with losing(self._model, "db"):
                world.plant.write(vgroup)
            world.judge.lost_silently(world.plant.writes[-1])

    def _set_tag(self, table):
        if self._model.running:
            self._world.plant.set_tag(table)

    def _table(self):
        return self._chance.choice(self._world.plant.tables[self._vgroup()])

    def _repeat(self, action, period_s):
        for turn in range(int(self._span() / period_s)):
            self._scheduler.later(turn * period_s, lambda: self._model.running and action())

    def _trap(self, points, spring):
        self._world.traps[self._chance.choice(points)] = spring

    def _span(self):
        """Some end before the session and the transaction time out, and some after."""
        return self._chance.random() * 3

    def _soon(self):
        return self._scheduler.now + self._span()

    def _vgroup(self):
        return self._chance.choice(self._world.vgroups)

    def _offset(self, vgroup):
        wal = self._world.plant.wals[vgroup]
        return self._chance.randint(wal.begin, wal.end)


KINDS = tuple(name for name in vars(Faults) if not name.startswith("_"))
TABLE_CHANGES = ("create_tables", "set_tag", "set_many_tags", "keep_setting_one_tag")
"""Those by which TMQ hides rows, which only a protected route withstands."""
