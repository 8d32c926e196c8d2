"""The model's clock, seed and hooks. How it behaves as a source is in the contract suite."""

import threading
from types import SimpleNamespace

import pytest

from bridge.devstack.simulator import Model
from bridge.errors import ResubscribeError
from bridge.mirror.ports import WalRange
from tests.source.reading import read_through, values, write


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


def build(clock=None, vgroups=1, inserts=3, **options):
    model = Model(clock=clock and (lambda: clock.now), **options)
    for sql in (
        f"CREATE DATABASE d VGROUPS {vgroups}",
        "USE d",
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
    ):
        model.execute(sql)
    model.execute("CREATE TOPIC t AS STABLE m")
    for number in range(inserts):
        write(model, [number], f"d{number}")
    return model


def drain(source):
    # A poll can be spent on the empty replies to earlier requests.
    return [message for _ in range(3) for message in iter(lambda: source.poll(60), None)]


def test_the_seed_decides_the_run(clock):
    def run(seed):
        return drain(build(clock, vgroups=3, inserts=60, seed=seed).subscribe("t", "g"))

    assert run(1) == run(1) != run(2)
    assert sorted(values(*run(1))) == sorted(values(*run(2))) == list(range(60))


def test_a_message_ends_with_the_entry_that_reaches_max_rows(clock):
    model = build(clock, max_rows=2, vary=False)
    write(model, range(3, 9))

    assert [values(m) for m in drain(model.subscribe("t", "g"))] == [[0, 1], [2, 3, 4, 5, 6, 7, 8]]


@pytest.mark.parametrize("stale", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_stale_message_can_be_forced_or_forbidden(clock, stale, seed):
    model = build(clock, seed=seed, stale=stale)
    source = model.subscribe("t", "g")
    drain(source)
    write(model, [3])

    assert source.seek(2, 0)

    assert values(*drain(source)) == [3] * stale + [0, 1, 2, 3]
    assert model.stale_served == stale


def test_a_forced_stale_message_needs_no_earlier_poll_but_never_follows_a_message(clock):
    model = build(clock, stale=True, vary=False, max_rows=1)
    source = model.subscribe("t", "g")
    source.assignment()

    assert source.seek(2, 4)
    assert (values(source.poll(0)), source.positions([2])) == ([0], {2: 4})
    assert source.seek(2, 3)
    assert values(*drain(source)) == [1, 2]


def test_a_rebalance_lets_a_stale_reply_move_the_position(clock):
    model = build(clock, vary=False)
    source = model.subscribe("t", "g")
    drain(source)
    write(model, [3])
    assert source.seek(2, 0)

    model.rebalance()

    message = source.poll(0)
    assert (values(message), source.positions([2])) == ([3], {2: message.end})


def test_after_a_rebalance_the_range_is_unknown_until_the_vnode_replies(clock):
    model = build(clock, vary=False)
    model.execute("CREATE TOPIC q AS SELECT ts, v FROM m")
    source = model.subscribe("q", "g")
    drain(source)

    model.rebalance()

    assert source.poll(0) is None
    assert (source.assignment(), source.positions([2]), source.seek(2, 0)) == ({2: None}, {}, False)
    write(model, [3])
    assert values(*drain(source)) == [3]
    assert source.assignment() == model.wal("d")


def test_a_frozen_consumer_keeps_its_vgroup_for_a_session(clock):
    model = build(clock, vgroups=2)
    frozen, other = (model.subscribe("t", "g", session_timeout_s=6) for _ in range(2))
    frozen.freeze()

    clock.now = 6
    drain(other)
    assert len(other.assignment()) == 1
    clock.now = 6.1
    drain(other)
    assert len(other.assignment()) == 2

    frozen.thaw()
    with pytest.raises(ResubscribeError):
        drain(frozen)


def test_a_consumer_that_does_not_poll_is_dropped(clock):
    source = build(clock).subscribe("t", "g", max_poll_interval_s=3)
    for clock.now in (3, 6):
        drain(source)

    clock.now = 9.1

    with pytest.raises(ResubscribeError):
        drain(source)


def test_one_consumer_can_be_evicted(clock):
    model = build(clock, vgroups=2)
    evicted, other = model.subscribe("t", "g"), model.subscribe("t", "g")

    model.evict(evicted)

    assert sorted(values(*drain(other))) == [0, 1, 2]
    with pytest.raises(ResubscribeError):
        drain(evicted)


def test_a_part_of_the_wal_can_expire(clock):
    model = build(clock)

    model.expire_wal("d", vgroup=2, before=4)

    assert model.wal("d") == {2: WalRange(4, 5)}
    assert values(*drain(model.subscribe("t", "g"))) == [2]


def test_only_the_next_payload_is_damaged(clock):
    model = build(clock, vary=False)
    source = model.subscribe("t", "g")
    model.damage_next()

    damaged = source.poll(0)
    assert source.seek(2, 0)
    sound = source.poll(0)

    assert values(sound) == [0, 1, 2]
    assert sound.payload.startswith(damaged.payload) and damaged.payload != sound.payload


def test_a_waiting_poll_gets_what_other_threads_write():
    model = build(inserts=0)
    source = model.subscribe("t", "g")

    def write_all():
        for number in range(300):
            write(model, [number])

    writer = threading.Thread(target=write_all)
    writer.start()
    messages = read_through(source, 299)
    writer.join()

    assert values(*messages) == list(range(300))
