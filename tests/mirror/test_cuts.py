"""A query topic whose every message is one block, so that an insert for two tables is cut."""

import pytest

from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring


@pytest.fixture
def world(make_world):
    return make_world(kind="query", model={"max_rows": 1}, commit_bytes=1)


def crash_inside_an_insert(world):
    process = running(world)
    world.plant.write(VGROUP, tables=2)
    spring(world, "kafka.committed", world.kill)
    assert not process.alive
    assert world.judge.rest(VGROUP, world.kafka.last(VGROUP).checkpoint)


def test_a_restart_goes_on_in_the_middle_of_an_insert(world):
    crash_inside_an_insert(world)

    world.start()

    assert_exact(world)


def test_what_the_vnode_has_kept_does_not_follow_a_rewind(world):
    running(world)
    world.command(VGROUP, state="paused")
    world.run(3)
    for _ in range(3):
        world.plant.write(VGROUP, tables=2)

    world.kill(*world.mirrors)
    world.command(VGROUP, state="running")
    world.run(3)
    world.start()

    assert_exact(world)


def test_the_rest_of_an_insert_is_not_lost_with_a_restart_of_the_vnode(world):
    running(world)
    model = world.plant.model

    def restart_unnoticed(process):
        process.deaf_until = world.scheduler.now + 1.2
        model.down()
        model.up()

    world.plant.write(VGROUP, tables=2)
    world.plant.write(VGROUP)
    spring(world, "tmq.message", restart_unnoticed)

    assert_exact(world)


def test_a_cut_at_the_end_of_an_insert_is_forgotten_before_its_wal_expires(world):
    running(world)
    assert world.kafka.last(VGROUP).checkpoint.cut

    world.until(lambda: not world.kafka.last(VGROUP).checkpoint.cut)

    assert_exact(world)


def test_a_cut_whose_table_was_dropped_stops_it(world):
    crash_inside_an_insert(world)
    world.plant.model.execute(f"DROP TABLE db.{world.plant.writes[world.judge.live[-1]].table}")

    world.plant.write(VGROUP, over=world.plant.writes[-1])

    world.start()

    await_stop(world, "the place to go on from cannot be found")
