"""`running` needs fresh evidence. Times are those of the virtual clock, with a look every second."""

from dataclasses import asdict, replace

import pytest

from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.mirror.progress import CopyProgress, LagTrend
from bridge.status.live import Live
from bridge.status.site import mapping_state
from bridge.status.stored import Inspection
from tests.mirror.scenes import VGROUP, assert_exact, running, spring, status

# Of the ten seconds, the rest is for the way through Redis to a page.
WITHIN_S = 8


def looks(world, seconds, writes=0):
    seen = []
    for _ in range(seconds):
        for _ in range(writes):
            world.plant.write(VGROUP)
        world.run(1)
        seen.append(status(world))
    return seen


def kinds(mapping):
    return [trouble.kind for trouble in mapping.troubles]


def keep_wal(world, seconds):
    world.plant.model.execute(f"ALTER DATABASE db WAL_RETENTION_PERIOD {seconds}")
    world.plant.topic = replace(world.plant.topic, wal_retention_s=seconds)


@pytest.fixture
def world(make_world):
    world = make_world(model={"vary": False})
    keep_wal(world, 3600)
    running(world)
    return world


def slow_down(world, seconds):
    """Each conversion takes this long from now on."""

    def convert(_):
        world.traps["convert"] = convert
        world.scheduler.sleep(seconds)

    world.traps["convert"] = convert


@pytest.mark.parametrize("writes", [0, 1], ids=["idle", "under writes"])
@pytest.mark.parametrize("hangs", [False, True], ids=["refuses", "hangs"])
def test_kafka_is_away(world, hangs, writes):
    world.kafka.down_until = world.scheduler.now + 20
    if hangs:
        world.traps["kafka.probe"] = lambda _: world.scheduler.sleep(20)

    for mapping in looks(world, 18, writes)[WITHIN_S - 1 :]:
        assert (mapping.state, mapping.vgroups[0].state) == ("degraded", "degraded")
        (outage,) = (trouble for trouble in mapping.troubles if trouble.kind == "kafka")
        assert "Start Kafka" in outage.reason and "safe in TDengine's WAL for 59 min" in outage.safety
    assert_exact(world)


def test_one_failed_probe_is_no_outage(world):
    def refuse(_):
        world.kafka.down_until = world.scheduler.now + 0.5

    world.traps["kafka.probe"] = refuse

    assert {mapping.state for mapping in looks(world, 15)} == {"running"}
    assert not world.traps


def test_a_commit_hangs_while_the_probe_is_answered(world):
    world.plant.write(VGROUP)
    spring(world, "kafka.begin", lambda _: world.scheduler.sleep(15))

    assert "does not finish a commit" in looks(world, WITHIN_S)[-1].reason
    assert_exact(world)


@pytest.mark.parametrize("point", ["tmq.topic", "tmq.poll"], ids=["catalog", "TMQ"])
def test_while_a_link_to_tdengine_hangs_no_figure_reads_as_current(world, point):
    spring(world, point, lambda _: world.scheduler.sleep(40))

    seen = looks(world, 30)

    assert {(m.state, m.vgroups[0].state, m.vgroups[0].lag) for m in seen[WITHIN_S - 1 :]} == {
        ("degraded", "degraded", None)
    }
    assert seen[-1].vgroups[0].wal_headroom_s <= 3600 - 30
    assert_exact(world)


def test_the_wal_left_counts_on_after_tdengine_has_ended_the_subscription(world):
    def refuse(_):
        world.plant.model.down()
        raise RetryError("TDengine at ws://plant is unreachable")

    # So long idle that the checkpoint alone would give far less.
    looks(world, 100)
    spring(world, "tmq.poll", refuse)

    mapping = looks(world, 30)[-1]

    (mirror,) = world.mirrors.values()
    report = {"owner": "a", "time": 0, "mappings": [asdict(mapping)]}
    site = mapping_state(mirror.stored, Inspection(), Live([report]), world.scheduler.time())
    (vgroup,) = site.vgroups
    assert (site.state, kinds(site), vgroup.state, vgroup.lag) == ("degraded", ["tdengine"], "unowned", None)
    assert 3600 - 35 < vgroup.wal_headroom_s <= 3600 - 30


def test_each_of_three_outages_is_told(world):
    world.plant.model.down()
    world.kafka.down_until = world.redis.down_until = world.scheduler.now + 30

    mapping = looks(world, WITHIN_S)[-1]

    assert kinds(mapping) == ["tdengine", "kafka", "redis"]
    assert all(trouble.safety and "Start " in trouble.reason for trouble in mapping.troubles)


def test_a_vgroup_with_no_leader_is_not_running(make_world):
    world = make_world(vgroups=2)
    running(world)
    world.plant.topic = replace(world.plant.topic, leaders=None, leaderless=(VGROUP,))

    lost, other = looks(world, 4)[-1].vgroups

    assert (lost.state, lost.lag, other.state) == ("degraded", None, "running")
    assert "no leader" in lost.reason


def test_a_position_that_stands_still_before_unread_wal(world):
    world.plant.write(VGROUP)
    spring(world, "convert", lambda _: world.scheduler.sleep(40))

    assert "stands still" in looks(world, 30)[-1].reason
    assert_exact(world)


def test_a_lag_that_keeps_growing_and_the_catch_up_after_it(make_world):
    world = make_world(model={"vary": False, "max_rows": 1})
    keep_wal(world, 3600)
    running(world)
    slow_down(world, 1)

    seen = looks(world, 100, writes=3)

    assert {mapping.state for mapping in seen[:30]} == {"running"}
    assert all("keeps growing" in mapping.reason for mapping in seen[65:])
    slow_down(world, 0.05)
    assert looks(world, 30, writes=3)[-1].state == "running"


def test_a_long_catch_up_after_an_outage_is_running_throughout(make_world):
    world = make_world(model={"vary": False, "max_rows": 1})
    keep_wal(world, 3600)
    running(world)
    world.kafka.down_until = world.scheduler.now + 70
    looks(world, 70, writes=3)
    slow_down(world, 0.4)

    seen = looks(world, 130, writes=1)[WITHIN_S:]

    assert {mapping.state for mapping in seen} == {"running"}
    assert seen[-1].vgroups[0].lag > 10


def test_a_catch_up_between_batches_is_no_growth():
    trend = LagTrend()
    for second in range(600):
        # A batch of 900 comes each minute, in which 1,200 are mirrored.
        position, end = 20 * second, 20_000 + 900 * (second // 60)
        trend.add(second, position, end - position, waited_s=500, may_rest=False)
        assert not trend.grows


def test_wal_that_runs_out_under_a_pause(world):
    keep_wal(world, 100)
    world.command(VGROUP, state="paused")
    world.until(lambda: status(world).state == "paused")
    assert kinds(looks(world, 20, writes=1)[-1]) == ["pause"]

    mapping = looks(world, 35)[-1]

    assert (mapping.state, mapping.vgroups[0].state, kinds(mapping)) == (
        "degraded",
        "paused",
        ["wal", "pause"],
    )
    assert mapping.reason.endswith("ALTER DATABASE `db` WAL_RETENTION_PERIOD 86400")


def test_a_slow_copy_is_running_and_is_remembered_as_a_repair(world):
    world.plant.write(VGROUP, 199)
    world.catch_up()
    world.backfill(VGROUP, rows_per_s=2)
    world.until(lambda: status(world).vgroups[0].backfill)

    assert {mapping.state for mapping in looks(world, 70)} == {"running"}
    world.catch_up()
    assert [(repair.cause, repair.rows) for repair in status(world).repairs] == [("backfill", 200)]


def test_the_time_left_follows_from_the_pace_since_the_copy_was_taken_over():
    progress = CopyProgress()
    for second in range(21):
        progress.add(second, (Hole("history", share=0.5 + second / 100),), is_outranked=False)

    assert progress.left_s == pytest.approx(30)


def test_a_copy_that_does_not_advance(world):
    world.plant.write(VGROUP, 19)
    world.catch_up()
    world.backfill(VGROUP, rows_per_s=0.01)

    mapping = looks(world, 75)[-1]

    assert (mapping.state, kinds(mapping), mapping.vgroups[0].backfill_left_s) == ("degraded", ["copy"], None)
