"""Taking a vgroup over: fencing, the two stores, and identity."""

from dataclasses import replace

import pytest

from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring
from tests.mirror.sim.plant import GROUP, SHARED_TOPIC

LACKS = "Kafka's checkpoint topic lacks"


def test_the_last_owner_is_fenced_before_its_checkpoint_is_read(make_world):
    world = make_world(idle_checkpoint_s=60)
    old = running(world)
    world.plant.write(VGROUP)
    spring(world, "kafka.begin", lambda _: old.freeze(8))
    world.run(2)
    world.start()
    # The old owner wakes, with its row in hand, while the new one holds the checkpoint that it has read.
    spring(world, "kafka.has_read", lambda _: world.scheduler.sleep(8))
    world.run(6.1)
    # Otherwise it would win the vgroup back, and the new owner would never use what it has read.
    world.kill(old)
    assert_exact(world)


def test_the_checkpoint_is_read_past_a_neighbours_open_transaction(make_world):
    world = make_world(idle_checkpoint_s=60)
    process = running(world)
    neighbour = world.kafka.begin(99, "another mapping")
    neighbour.deadline += 5
    world.kafka.append(neighbour, None)
    world.plant.write(VGROUP)
    spring(world, "kafka.committed", lambda _: world.kill(process))
    running(world)
    assert_exact(world)


@pytest.mark.parametrize("kept", [0, 1], ids=["lost", "rolled back"])
def test_a_checkpoint_that_only_redis_has_needs_an_import(world, kept):
    world.kill(running(world))
    del world.kafka.entries[kept:]
    world.judge.uncertain = True
    world.plant.write(VGROUP)
    world.start()
    await_stop(world, LACKS)
    world.run(10)
    assert world.judge.live == [0]
    world.command(VGROUP, force=True)
    assert_exact(world)


def test_with_no_checkpoint_in_kafka_it_waits_for_redis(world):
    world.kill(running(world))
    world.kafka.lose_checkpoints()
    world.redis.down_until = world.scheduler.now + 10
    world.start()
    world.run(9)
    assert not world.kafka.entries
    await_stop(world, LACKS)


def test_a_worker_that_outlives_both_stores_does_not_start_over(world):
    running(world)
    world.run(2)

    def lose_both(_):
        world.kafka.lose_checkpoints()
        world.redis.checkpoints.clear()

    world.kafka.fence(VGROUP)
    world.plant.write(VGROUP)
    spring(world, "kafka.open", lose_both)
    await_stop(world, LACKS)
    assert world.judge.live == [0]


@pytest.mark.parametrize("flushed", [False, True], ids=["shared redis", "own redis"])
def test_a_copied_name_stops_before_it_fences(world, flushed):
    world.kill(running(world))
    if flushed:
        world.redis.checkpoints.clear()
    world.plant.topic = replace(world.plant.topic, cluster="another site")
    world.start()
    await_stop(world, "Give each site its own `name`")
    assert world.kafka.epochs[VGROUP] == 1


def test_another_kafka_cluster_stops_it(world):
    world.kill(running(world))
    world.kafka.id = "kafka-2"
    world.start()
    await_stop(world, "Correct `kafka.bootstrap_servers`")


def test_a_vgroup_that_no_longer_exists_stops_it(world):
    world.command(VGROUP, founders=(VGROUP, 99))
    world.run(1)
    world.start()
    await_stop(world, "Vgroup 99 no longer exists")


def test_a_running_bridge_notices_another_cluster(world):
    running(world)
    world.plant.topic = replace(world.plant.topic, cluster="another site")
    await_stop(world, "Give each site its own `name`")


def test_an_old_identity_in_a_restored_redis_does_not_stop_it(world):
    world.kill(running(world))
    snapshot = dict(world.redis.checkpoints)
    world.plant.topic = replace(world.plant.topic, cluster="rebuilt")
    world.command(VGROUP, force=True)
    world.run(1)
    world.redis.checkpoints = snapshot
    running(world)
    assert_exact(world)


def test_a_fenced_worker_waits_until_tmq_confirms_its_vgroup(world):
    running(world)
    world.plant.write(VGROUP)

    def fence_and_hang(_):
        world.kafka.fence(VGROUP)
        world.traps["tmq.poll"] = lambda _: world.scheduler.sleep(10)

    spring(world, "kafka.begin", fence_and_hang)
    world.run(9)
    assert world.kafka.epochs[VGROUP] == 2
    assert_exact(world)


def test_a_group_with_a_committed_offset_is_refused(world):
    world.plant.write(VGROUP)
    world.plant.model.commit(SHARED_TOPIC, GROUP, VGROUP, world.plant.wals[VGROUP].end)
    world.start()
    await_stop(world, "has committed offsets")
    assert not world.kafka.epochs


def test_latest_is_settled_once(make_world):
    world = make_world(start="latest")
    world.plant.write(VGROUP)
    process = world.start()
    world.catch_up()
    world.kill(process)
    world.plant.write(VGROUP)
    world.start()
    world.catch_up()
    assert world.judge.live == [1]


def test_a_later_vgroup_is_read_whole_whatever_start_says(make_world):
    world = make_world(vgroups=2, start="latest")
    world.command(VGROUP, founders=(VGROUP,))
    world.run(1)
    world.plant.write(world.vgroups[1])
    world.start()
    assert_exact(world)


def test_start_none_needs_a_position(make_world):
    world = make_world(start="none")
    world.plant.write(VGROUP)
    world.start()
    await_stop(world, "`start` is none")
    world.command(VGROUP)
    assert_exact(world)
