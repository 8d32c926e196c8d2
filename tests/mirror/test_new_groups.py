"""When a private group is replaced, who waits for it, and when a table is given up instead."""

from itertools import cycle

import pytest

from bridge.errors import RetryError
from bridge.mirror.queue import Incomplete
from bridge.mirror.safe.gate import Gate
from tests.mirror.scenes import VGROUP, assert_exact, keep, mirrored, running, spring, status, write, written


@pytest.fixture
def world(make_world):
    """Runs with the product's own intervals, and groups that take as long as real ones."""
    policy = {"patience_s": 10, "calm_s": 10, "patch_tries": 10, "busy_group_s": 8}
    world = make_world(vgroups=2, model={"new_group_s": 1.6}, **policy)
    running(world)
    return world


@pytest.fixture
def given_up(monkeypatch):
    """The tables that any gate has called incomplete."""
    tables, warn = set(), Gate.warn

    def note(gate, item):
        tables.update(item.tables if isinstance(item, Incomplete) else ())
        warn(gate, item)

    monkeypatch.setattr(Gate, "warn", note)
    return tables


def groups(world):
    """The numbers of the private groups that exist. The first is 0."""
    return [int(name.split(".")[-1]) for topic, name in world.plant.model.groups if topic == "all_rows"]


def longest_wait_s(world, table, change, seconds, period_s=1):
    """Writes to the table five times a second, beside the changes. Gives how long any of its rows waited."""
    world.catch_up()
    longest = 0
    for turn in range(round(seconds / 0.2)):
        if turn % round(period_s / 0.2) == 0:
            change()
        write(world, table)
        world.run(0.2)
        longest = max(longest, len(written(world, table)) - len(mirrored(world, table)))
    return longest * 0.2


def set_tag(world, table):
    """Of a table under any supertable."""
    world.plant.model.execute(f"ALTER TABLE db.{table} SET TAG site = 2")


def refuse_groups(world):
    def refuse(_):
        world.traps["tmq.private"] = refuse
        raise RetryError("Conflict transaction not completed")

    world.traps["tmq.private"] = refuse


def test_tags_of_a_table_that_is_not_mirrored_cost_no_group_and_no_wait(world):
    world.plant.create_other_table()
    (other,) = [name for name in world.plant.model.database("db").tables if name.startswith("o")]

    wait_s = longest_wait_s(world, world.plant.tables[VGROUP][0], lambda: set_tag(world, other), 10)

    assert wait_s < 1 and groups(world) == [0]


def test_a_name_that_passes_to_a_mirrored_table_counts_from_then_on(world):
    name = world.plant.tables[VGROUP][0] + "x"
    while world.plant.model.database("db").wal_of(name).vgroup != VGROUP:
        name += "x"
    world.plant.create_other_table()
    world.plant.model.execute(f"CREATE TABLE db.{name} USING db.others TAGS (1)")
    set_tag(world, name)
    world.run(2)
    world.plant.drop(name)

    write(world, name)
    world.plant.set_tag(name)

    assert_exact(world)


def test_a_table_counts_as_mirrored_while_the_catalog_does_not_answer(world):
    def fail(_):
        raise RetryError("The connection broke")

    table = world.plant.tables[VGROUP][0]
    write(world, table)
    world.plant.set_tag(table)
    spring(world, "sql.unmirrored", fail)

    assert_exact(world)


def test_a_slow_catalog_is_seldom_asked_about_tables_that_turn_out_to_be_mirrored(world):
    asked = []

    def answer_slowly(_):
        asked.append(world.scheduler.now)
        world.traps["sql.unmirrored"] = answer_slowly
        world.scheduler.sleep(0.1)

    world.traps["sql.unmirrored"] = answer_slowly
    for number in range(40):
        world.plant.model.execute(f"CREATE TABLE db.gateway{number} USING db.meters TAGS (1)")
        set_tag(world, f"gateway{number}")
        world.run(0.25)

    assert 2 <= len(asked) <= 6


@pytest.mark.parametrize("period_s", [0.2, 1, 2])
def test_a_restless_table_is_given_up_and_then_costs_no_group_and_no_wait(world, given_up, period_s):
    hot, calm = world.plant.tables[VGROUP][:2]
    longest_wait_s(world, calm, lambda: world.plant.set_tag(hot), 24, period_s)
    before = groups(world)

    wait_s = longest_wait_s(world, calm, lambda: world.plant.set_tag(hot), 20, period_s)

    assert (given_up, groups(world)) == ({hot}, before)
    assert wait_s < 1


def test_a_table_that_has_rested_is_taken_back_and_nobody_waits_for_that(world, given_up):
    hot, calm = world.plant.tables[VGROUP][:2]
    longest_wait_s(world, calm, lambda: world.plant.set_tag(hot), 24)

    assert longest_wait_s(world, calm, lambda: None, 15) < 1.5
    given_up.clear()
    write(world, hot)
    world.plant.set_tag(hot)
    world.until(lambda: written(world, hot)[-1] in world.judge.live)
    assert not given_up


def test_bursts_of_tag_changes_with_pauses_between_them_keep_a_tables_order(world, given_up):
    table = world.plant.tables[VGROUP][0]
    for _ in range(10):
        keep(world, lambda: (write(world, table), world.plant.set_tag(table)), 0.6, period_s=0.1)
        keep(world, lambda: write(world, table), 4)

    assert_exact(world)
    assert not given_up


def test_a_gateway_is_kept_up_with_although_one_connection_could_not(world, given_up):
    # A message takes 5 ms here. Each `set_tag` gives two, and the watch and two groups read them.
    changes_a_second = 25
    table = world.plant.tables[VGROUP][0]
    names = cycle([world.plant.add_table() for _ in range(40 * changes_a_second)])

    def tag_some():
        for _ in range(changes_a_second // 5):
            world.plant.set_tag(next(names))

    assert longest_wait_s(world, table, tag_some, 40, period_s=0.2) < 12
    assert_exact(world)
    assert not given_up


def test_a_range_that_takes_longer_to_patch_than_a_group_lasts_is_completed(make_world, given_up):
    policy = {"patience_s": 10, "calm_s": 10, "patch_tries": 10, "busy_group_s": 2}
    world = make_world(vgroups=1, model={"new_group_s": 1.6, "max_rows": 4096}, **policy)
    names = [world.plant.add_table() for _ in range(100)]
    table = world.plant.tables[VGROUP][0]
    for _ in range(1500):
        write(world, table)
    world.start()

    keep(world, lambda: world.plant.set_tag(names.pop()), 30, period_s=0.4)

    assert mirrored(world, table) == written(world, table)
    assert not given_up


def test_other_vgroups_flow_while_a_group_is_made(world):
    world.traps["tmq.made"] = lambda _: world.scheduler.sleep(5)
    tagged = world.plant.tables[VGROUP + 1][0]

    wait_s = longest_wait_s(world, world.plant.tables[VGROUP][0], lambda: world.plant.set_tag(tagged), 10, 10)

    assert wait_s < 1.5 and groups(world) == [1]


def test_the_old_group_reads_on_without_the_tagged_table_while_new_ones_are_refused(world, given_up):
    tagged, other = world.plant.tables[VGROUP][:2]
    world.traps["tmq.subscribe"] = lambda _: None
    refuse_groups(world)
    world.plant.set_tag(tagged)
    keep(world, lambda: write(world, other), 9)
    assert not given_up

    keep(world, lambda: write(world, other), 3)
    assert longest_wait_s(world, other, lambda: None, 30) < 1
    assert (given_up, groups(world)) == ({tagged}, [0])

    del world.traps["tmq.private"]
    world.until(lambda: groups(world) == [1])
    assert "tmq.subscribe" in world.traps


def test_a_gained_vgroup_is_degraded_while_it_gets_no_group(world):
    leaver = running(world)
    world.run(10)
    refuse_groups(world)
    world.terminate(leaver)

    world.until(lambda: status(world).state == "degraded")
    assert "wait for a safe reading" in status(world).reason
    del world.traps["tmq.private"]
    world.until(lambda: status(world).state == "running")


def test_no_group_is_dropped_until_supertables_have_not_changed_for_a_minute(world):
    world.plant.alter()
    for table in world.plant.tables[VGROUP][:2]:
        world.plant.set_tag(table)
        world.run(5)
    assert groups(world) == [0, 1, 2]

    world.run(55)
    assert len(groups(world)) == 1


def test_groups_that_cannot_be_dropped_are_made_ever_more_seldom(world, given_up):
    names = iter([world.plant.add_table() for _ in range(400)])

    def turn():
        world.plant.write(VGROUP, tables=20)
        world.plant.set_tag(next(names))

    for _ in range(6):
        world.plant.alter()
        made = len(groups(world))
        keep(world, turn, 30, period_s=0.5)

    assert 2 <= len(groups(world)) - made <= 4
    assert_exact(world)
    assert not given_up


def test_a_group_that_is_still_being_made_at_the_end_is_dropped(world):
    ((process, mirror),) = world.mirrors.items()
    world.plant.set_tag(world.plant.tables[VGROUP][0])
    spring(world, "tmq.private", lambda _: None)

    world.terminate(process)
    world.until(lambda: mirror.done, step_s=0.01)

    assert groups(world) == []


def test_a_drop_while_a_query_topics_group_is_made_counts_against_it(make_world):
    world = make_world(kind="query", model={"new_group_s": 1.6})
    doomed, other = world.plant.tables[VGROUP]
    world.start()
    # The watch reports the drop before the group is in use.
    spring(world, "tmq.made", lambda process: process.scheduler.sleep(3))
    write(world, doomed)
    write(world, other)
    world.plant.drop(doomed)

    world.until(lambda: mirrored(world, other))


def test_a_query_topic_that_drops_keep_from_moving_is_degraded_until_they_end(make_world):
    world = make_world(kind="query")
    doomed, other = world.plant.tables[VGROUP]
    names = [name for name in (world.plant.add_table() for _ in range(100)) if name != other]
    for name in (doomed, *names):
        write(world, name)
    world.start()

    keep(world, lambda: world.plant.drop(names.pop()), 15, period_s=0.15)

    assert "wait for a safe reading" in status(world).reason
    world.until(lambda: status(world).state == "running")


def test_a_run_of_drops_is_counted_whole_and_logged_in_few_warnings(make_world, monkeypatch):
    world, warnings = make_world(), []
    monkeypatch.setattr("bridge.mirror.transaction.log.warning", lambda text, *_: warnings.append(text))
    running(world)
    names = [world.plant.add_table() for _ in range(50)]
    for name in names:
        write(world, name)
    world.catch_up()

    write(world, world.plant.tables[VGROUP][0])
    for name in names:
        world.plant.drop(name)

    world.until(lambda: world.telemetry.unread_drops == len(names))
    assert 0 < len(warnings) < 10
