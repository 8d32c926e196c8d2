"""Offsets and live status, on a real Redis."""

import pytest

from bridge.errors import StopError
from bridge.mirror.checkpoint import Committed
from bridge.mirror.ports import RedisState
from bridge.offsets.replicas import ReplicaStatuses
from bridge.offsets.store import RedisOffsets
from tests.kafka.test_log import FIRST


def test_a_lower_sequence_number_never_overwrites_a_higher_one(services, redis, name):
    offsets = RedisOffsets(services.redis, "t", name)
    ahead = Committed(FIRST.next(offset=2**62 + 1), 7)
    rewound = Committed(ahead.checkpoint.next(offset=3), 9)

    offsets.save(2, ahead)
    offsets.save(2, Committed(FIRST, 5))
    assert offsets.load() == RedisState({2: ahead}, {2: 2**62 + 1})

    offsets.save(2, rewound)
    assert redis.client().hgetall(f"tmq-bridge:offset:t:{name}") == {"2": "3"}
    offsets.forget(2)
    assert redis.client().keys(f"*{name}*") == []


def test_a_foreign_entry_is_reported_and_left_alone(services, redis, name):
    offsets, key = RedisOffsets(services.redis, "t", name), f"tmq-bridge:checkpoint:t:{name}"
    redis.client().hset(key, "2", "not ours")

    offsets.save(2, Committed(FIRST, 5))

    with pytest.raises(StopError, match=key):
        offsets.load()
    assert redis.client().hgetall(key) == {"2": "not ours"}


def test_the_board_lists_live_members_alone(services, redis, name):
    statuses = ReplicaStatuses(services.redis, name)
    for owner in ("dead", "leaving", "live"):
        statuses.post(owner, {"owner": owner})
    assert redis.client().ttl(f"tmq-bridge:status:{name}:dead") > 0

    redis.client().delete(f"tmq-bridge:status:{name}:dead")
    statuses.withdraw("leaving")

    assert statuses.read() == [{"owner": "live"}]
    assert redis.client().smembers(f"tmq-bridge:members:{name}") == {"live"}
