"""`OffsetStore`, on the simulation's fake and on a real Redis."""

import random

import pytest

from bridge.config.services import RedisSettings
from bridge.errors import RetryError
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.ports import RedisState
from bridge.offsets.connection import Connection
from bridge.offsets.store import RedisOffsets
from tests.mirror.sim.redis import FakeOffsets, Store
from tests.mirror.sim.scheduler import Process, Scheduler


class Fake:
    def __init__(self):
        scheduler = Scheduler(random.Random(0))
        self._store = Store(scheduler)
        self.offsets = FakeOffsets(self._store, Process(scheduler, "test"))

    def go_down(self):
        self._store.down_until = float("inf")

    def come_back(self):
        self._store.down_until = 0


class Real:
    def __init__(self, redis, proxy, name):
        port = redis.client().get_connection_kwargs()["port"]
        url = redis.url.replace(f":{port}", f":{proxy.forward(port)}")
        self.offsets = RedisOffsets(Connection(RedisSettings(url=url)), "readings", name)
        self.go_down, self.come_back = proxy.refuse, proxy.heal


@pytest.fixture(params=["fake", "real"])
def store(request):
    return (
        Fake() if request.param == "fake" else Real(*map(request.getfixturevalue, ("redis", "proxy", "name")))
    )


def stored(offset, sequence):
    return Committed(Checkpoint(Identity("1", "db", "k"), offset, (2, 3), sequence), location=3 * sequence)


def test_it_keeps_offset_and_checkpoint_for_each_vgroup(store):
    assert store.offsets.load() == RedisState()
    store.offsets.save(2, stored(10, 1))
    store.offsets.save(3, stored(2**60, 5))
    assert store.offsets.load() == RedisState({2: stored(10, 1), 3: stored(2**60, 5)}, {2: 10, 3: 2**60})


def test_a_late_write_does_not_undo_a_rewind(store):
    store.offsets.save(2, stored(5, 10))
    store.offsets.save(2, stored(90, 9))
    assert store.offsets.load() == RedisState({2: stored(5, 10)}, {2: 5})


@pytest.mark.parametrize("sequence", [9, 10])
def test_an_equal_or_higher_sequence_number_may_lower_the_offset(store, sequence):
    store.offsets.save(2, stored(90, 9))
    store.offsets.save(2, stored(5, sequence))
    assert store.offsets.load().offsets == {2: 5}


def test_forget_removes_one_vgroup(store):
    store.offsets.save(2, stored(10, 1))
    store.offsets.save(3, stored(20, 1))
    store.offsets.forget(2)
    assert store.offsets.load() == RedisState({3: stored(20, 1)}, {3: 20})


def test_an_outage_is_to_be_retried(store):
    store.offsets.save(2, stored(10, 1))
    store.go_down()
    with pytest.raises(RetryError):
        store.offsets.save(2, stored(20, 2))
    with pytest.raises(RetryError):
        store.offsets.load()
    store.come_back()
    assert store.offsets.load().offsets == {2: 10}
    store.offsets.save(2, stored(20, 2))
    assert store.offsets.load().offsets == {2: 20}
