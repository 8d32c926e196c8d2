"""What a transaction holds, and what follows when one is cut short."""

import pytest

from bridge.errors import RetryError
from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring
from tests.mirror.sim.kafka import COMMIT_STEPS


@pytest.mark.parametrize("step", ["convert", *COMMIT_STEPS, "redis.save", "redis.saved"])
def test_a_crash_at_each_step_of_commit(make_world, step):
    world = make_world(idle_checkpoint_s=60)
    running(world)
    world.plant.write(VGROUP, 3)
    spring(world, step, world.kill)
    is_committed = step in ("kafka.committed", "redis.save", "redis.saved")
    assert len(world.judge.live) == (4 if is_committed else 1)
    running(world)
    assert_exact(world)


def test_the_checkpoint_is_the_end_of_the_message(make_world):
    world = make_world(model={"vary": False})
    for _ in range(5):
        world.plant.write(VGROUP)
    world.start()
    world.until(lambda: world.judge.live, step_s=0.01)
    assert world.judge.checkpoints[VGROUP].offset == world.plant.wals[VGROUP].end


@pytest.mark.parametrize("completes_after_s", [None, 0, 1], ids=["aborted", "committed", "committing"])
def test_an_unknown_outcome_is_settled_by_acquiring(make_world, completes_after_s):
    world = make_world(idle_checkpoint_s=60)
    running(world)
    world.kafka.unanswered.append(completes_after_s)
    world.plant.write(VGROUP)
    assert_exact(world)
    assert world.kafka.epochs[VGROUP] == 2


def test_an_outage_in_mid_commit_is_an_unknown_outcome(make_world):
    def cut(_):
        raise RetryError("The connection broke")

    world = make_world(idle_checkpoint_s=60)
    running(world)
    world.plant.write(VGROUP)
    world.redis.down_until = world.scheduler.now + 2
    spring(world, "kafka.committed", cut)
    assert_exact(world)
    assert world.kafka.epochs[VGROUP] == 2


def test_repeated_time_outs_stop_the_mapping_until_they_end(world):
    running(world)
    world.kafka.unanswered += [None] * 5
    world.plant.write(VGROUP)
    await_stop(world, "kafka.transaction_timeout_s")
    assert_exact(world)


def test_a_backlog_joins_one_transaction_when_commits_are_slow(make_world):
    world = make_world(model={"max_rows": 1}, idle_checkpoint_s=60)
    running(world)
    commits = world.judge.commits
    world.plant.write(VGROUP)
    spring(world, "kafka.commit", lambda _: world.scheduler.sleep(1.5))
    for _ in range(10):
        world.plant.write(VGROUP)
    assert_exact(world)
    assert world.judge.commits == commits + 2


def test_a_backlog_that_comes_slowly_is_committed_once_a_second(make_world):
    def dawdle(_):
        world.scheduler.sleep(0.2)
        world.traps["tmq.message"] = dawdle

    world = make_world(model={"max_rows": 1})
    for _ in range(25):
        world.plant.write(VGROUP)
    world.traps["tmq.message"] = dawdle
    world.start()
    assert_exact(world)
    assert 5 <= world.judge.commits <= 9


@pytest.mark.parametrize("copying", [False, True], ids=["alone", "beside a backfill"])
def test_fresh_rows_are_not_held_back(make_world, copying):
    world = make_world(poll_s=0.05, model={"max_rows": 1, "vary": False})
    world.plant.write(VGROUP, 40)
    running(world)
    if copying:
        world.backfill(VGROUP, rows_per_s=2)
        world.run(3)
    for _ in range(5):
        world.plant.write(VGROUP)
        world.plant.write_unseen(VGROUP)
        world.run(0.3)
        assert len(world.judge.live) == len(world.plant.writes)


def test_transactions_to_a_distant_kafka_grow_though_records_are_only_part_of_their_size(make_world):
    world = make_world(commit_bytes=2000, distant_commit_bytes=16_000, model={"max_rows": 1})
    begin = world.kafka.begin
    world.kafka.begin = lambda *arguments: (world.scheduler.sleep(1), begin(*arguments))[1]
    for _ in range(90):
        world.plant.write(VGROUP)
    world.start()

    assert_exact(world)

    assert world.kafka.last(VGROUP).checkpoint.sequence < 12


def test_a_bridge_that_is_told_to_end_commits_what_it_holds(make_world):
    world = make_world(commit_interval_s=30)
    process = world.start()
    world.plant.write(VGROUP)
    world.run(3)
    assert not world.judge.live
    world.terminate(process)
    world.until(lambda: world.leaving[process].done)
    assert world.judge.live == [0]


def test_mirroring_goes_on_without_redis_which_then_catches_up(make_world):
    world = make_world(idle_checkpoint_s=60)
    running(world)
    world.redis.down_until = world.scheduler.now + 3
    world.plant.write(VGROUP)
    world.run(2)
    assert world.judge.live == [0, 1]
    assert [status.state for status in world.statuses()] == ["degraded"]
    world.run(3)
    assert world.redis.checkpoints[VGROUP] == world.kafka.last(VGROUP)
