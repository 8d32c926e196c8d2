"""Expired WAL, and keeping a quiet vgroup's position inside it."""

import pytest

from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring

EXPIRED = "expired before it was read"


def lose_a_row(world):
    world.plant.write(VGROUP)
    world.plant.expire(VGROUP)
    world.plant.write(VGROUP)


@pytest.mark.parametrize("kind", ["stable", "query"])
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "at start"])
def test_expired_wal_stops_the_mapping(make_world, kind, restarts):
    world = make_world(kind=kind, model={"vary": False})
    process = running(world)
    if restarts:
        world.kill(process)
        world.start()
    lose_a_row(world)
    await_stop(world, EXPIRED)
    assert world.judge.live == [0]
    assert world.kafka.last(VGROUP).checkpoint.state == "stopped"


@pytest.mark.parametrize(("on_gap", "copied"), [("skip", []), ("backfill", [0, 1, 2])])
def test_a_gap_that_is_allowed_is_recorded(make_world, on_gap, copied):
    world = make_world(on_gap=on_gap, model={"vary": False})
    running(world)
    lose_a_row(world)
    world.catch_up()
    assert (world.judge.live, world.judge.history, len(world.judge.gaps)) == ([0, 2], copied, 1)


def test_a_fenced_worker_does_not_stop_for_a_gap(make_world):
    world = make_world(model={"vary": False}, recheck_s=600)
    process = running(world)
    world.run(3)
    process.deaf_until = world.scheduler.now + 2
    lose_a_row(world)
    # The position moves past the gap, and the worker does not hear of it.
    world.redis.delays.append(30)
    world.command(VGROUP, offset=world.plant.wals[VGROUP].begin)
    world.catch_up()
    assert (world.judge.live, world.judge.stops) == ([0, 2], [])


def test_the_window_of_a_gap_covers_the_time_without_replies(make_world):
    world = make_world(on_gap="backfill", gap_window_s=0, model={"vary": False})
    process = running(world)
    for _ in range(5):
        world.run(2)
        world.plant.write(VGROUP)
    world.catch_up()
    process.deaf_until = world.scheduler.now + 8
    lose_a_row(world)
    world.catch_up()
    assert 6 in world.judge.history
    assert 0 not in world.judge.history


@pytest.mark.parametrize("kind", ["stable", "filter"])
def test_a_quiet_position_stays_inside_the_wal(make_world, kind):
    world = make_world(kind=kind)
    process = running(world)
    ends = []
    for second in range(60):
        world.plant.write_unseen(VGROUP)
        ends.append(world.plant.wals[VGROUP].end)
        if second >= 20:
            world.plant.expire(VGROUP, ends[second - 20])
        if second == 10:
            world.plant.model.rebalance()
        world.run(1)
    world.kill(process)
    running(world)
    assert_exact(world)


def test_a_query_topics_position_does_not_pass_rows_that_are_slow_to_come(make_world):
    world = make_world(kind="filter", model={"vary": False})
    world.plant.write(VGROUP)
    world.start().deaf_until = 30
    assert_exact(world)


def test_a_position_beyond_the_wal_stops_the_mapping(world):
    world.command(VGROUP, offset=1000)
    world.run(1)
    world.start()
    await_stop(world, "lies beyond the WAL's end")


def test_a_full_queue_does_not_hold_up_the_other_vgroups(make_world):
    world = make_world(vgroups=2, queue_bytes=500, model={"max_rows": 1})
    running(world)
    slow, other = world.vgroups
    for _ in range(20):
        world.plant.write(slow)
    spring(world, "convert", lambda _: world.scheduler.sleep(20))
    world.run(2)
    world.plant.write(other)
    world.run(3)
    assert world.judge.live[2:] == [22]
    (mirror,) = world.mirrors.values()
    assert max(worker.queue.fill for worker in mirror.workers()) < 2
    assert_exact(world)


def test_a_query_topics_position_passes_rejected_rows_while_tags_keep_changing(make_world):
    # As on a real server, tags change more often than a held request is released.
    world = make_world(kind="filter", short_reading_s=0.1)
    running(world)
    world.plant.write_unseen(VGROUP)
    end = world.plant.wals[VGROUP].end
    for _ in range(20):
        world.plant.set_tag(world.plant.tables[VGROUP][0])
        world.run(0.7)
    checkpoint = world.kafka.last(VGROUP).checkpoint
    assert (checkpoint.offset >= end, checkpoint.holes) == (True, ())
