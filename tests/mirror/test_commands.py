"""Operator commands beside a running bridge."""

import pytest

from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring


def paused(world):
    world.command(VGROUP, state="paused")
    world.until(lambda: [status.state for status in world.statuses()] == ["paused"])


def test_an_idle_worker_follows_a_rewind(make_world):
    world = make_world(recheck_s=600)
    running(world)
    world.run(5)
    world.command(VGROUP, offset=0)
    world.until(lambda: world.judge.live == [0, 0])


def test_a_pause_holds_through_a_restart(world):
    process = running(world)
    paused(world)
    world.plant.write(VGROUP)
    world.kill(process)
    world.start()
    world.run(10)
    assert world.judge.live == [0]
    world.command(VGROUP, state="running")
    assert_exact(world)


def test_a_resume_that_never_reaches_redis_is_followed(world):
    running(world)
    paused(world)
    world.plant.write(VGROUP)
    world.command(VGROUP, state="running")
    spring(world, "kafka.committed", world.kill)
    assert_exact(world)


def test_a_sequence_number_from_a_lost_store_hides_no_command(world):
    process = running(world)
    for _ in range(5):
        world.command(VGROUP)
        world.run(1)
    world.kill(process)
    world.kafka.lose_checkpoints()
    world.start()
    await_stop(world, "topic lacks")
    world.run(2)
    # The operator starts over.
    world.redis.checkpoints.clear()
    world.judge.checkpoints.clear()
    world.catch_up()
    world.run(3)
    paused(world)


@pytest.mark.parametrize("completes_after_s", [None, 0], ids=["aborted", "committed"])
def test_a_command_with_an_unknown_outcome_is_applied_once(world, completes_after_s):
    world.kafka.unanswered.append(completes_after_s)
    world.command(VGROUP, state="paused")
    world.run(5)
    assert world.judge.commits == 1
    assert world.redis.checkpoints[VGROUP].checkpoint.state == "paused"


def test_a_command_changes_nothing_while_redis_is_down(world):
    world.kill(running(world))
    world.redis.down_until = world.scheduler.now + 5
    world.command(VGROUP, state="paused")
    world.run(5)
    assert world.kafka.last(VGROUP).checkpoint.state == "running"


def test_a_backfill_goes_on_from_its_cursor_after_a_crash(make_world):
    world = make_world(commit_interval_s=0)
    world.plant.write(VGROUP, 20)
    process = running(world)
    world.backfill(VGROUP, rows_per_s=5)
    world.until(lambda: any(hole.rows >= 8 for hole in world.judge.checkpoints[VGROUP].holes))
    world.kill(process)
    world.start()
    world.catch_up()
    assert sorted(world.judge.history) == list(range(21))
