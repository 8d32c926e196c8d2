"""A commit's request is sent twice, and the first copy arrives during a later transaction."""

import pytest

from bridge.kafka.epochs import RenewingSink
from tests.mirror.scenes import VGROUP, assert_exact, running, spring
from tests.mirror.sim.kafka import LATE_STEPS
from tests.mirror.sim.seeds import run_seed


def repeat_a_commit(world, step):
    world.kafka.repeated.append(step)
    world.plant.write(VGROUP)
    assert_exact(world)
    assert world.kafka.late


@pytest.mark.parametrize("step", LATE_STEPS)
def test_the_next_transaction_has_a_new_epoch_and_the_mapping_keeps_running(make_world, step):
    world = make_world(idle_checkpoint_s=60)
    running(world)
    repeat_a_commit(world, step)
    for rows in range(3, 6):
        world.plant.write(VGROUP)
        world.until(lambda rows=rows: is_running(world) and len(world.judge.live) == rows, step_s=0.01)
    assert_exact(world)
    assert (world.kafka.epochs[VGROUP], world.kafka.late) == (2, {})


def is_running(world):
    assert [status.state for status in world.statuses()] == ["running"]
    return True


def test_an_owner_that_freezes_before_its_new_epoch_repeats_no_row(make_world):
    world = make_world(idle_checkpoint_s=60)
    running(world)
    repeat_a_commit(world, "kafka.rows")
    world.plant.write(VGROUP)
    spring(world, "kafka.open", lambda process: process.freeze(10))
    world.start()
    world.until(lambda: len(world.judge.live) == 3)
    world.run(10)
    assert_exact(world)


def test_the_seeds_notice_a_sink_that_keeps_its_epoch(monkeypatch):
    def is_torn(seed):
        try:
            run_seed(seed)
        except AssertionError as error:
            return "without their checkpoint" in str(error)
        return False

    monkeypatch.setattr(RenewingSink, "_safe_epoch", lambda sink: sink._epoch)
    assert any(map(is_torn, range(100)))
