"""A fake of Redis, which can be down, lose or roll back its data, and apply a write late."""

from bridge.errors import RetryError
from bridge.mirror.ports import RedisState


class Store:
    def __init__(self, scheduler):
        self.scheduler = scheduler
        self.checkpoints = {}
        self.down_until = 0.0
        self.delays = []
        """For the next writes: how long after its client has given up each is applied."""

    def write(self, vgroup, stored):
        held = self.checkpoints.get(vgroup)
        if held is None or held.checkpoint.sequence <= stored.checkpoint.sequence:
            self.checkpoints[vgroup] = stored


class FakeOffsets:
    def __init__(self, store, process):
        self._store = store
        self._process = process

    def load(self):
        self._call("redis.load")
        held = dict(self._store.checkpoints)
        return RedisState(held, {vgroup: stored.checkpoint.offset for vgroup, stored in held.items()})

    def save(self, vgroup, stored):
        store = self._store
        self._call("redis.save", stored)
        if store.delays:
            store.scheduler.later(store.delays.pop(0), lambda: store.write(vgroup, stored))
            raise RetryError("Redis does not answer")
        store.write(vgroup, stored)
        self._process.at("redis.saved")

    def forget(self, vgroup):
        self._call("redis.forget")
        self._store.checkpoints.pop(vgroup, None)

    def _call(self, point, detail=""):
        self._process.at(point, detail)
        if self._store.scheduler.now < self._store.down_until:
            raise RetryError("Redis is unreachable")
