"""Tables are created, tagged and dropped while TMQ is read. The judge fails a test at any row not named."""

import logging

import pytest

from bridge.errors import RetryError
from bridge.mirror.status import incomplete_tables
from tests.mirror.scenes import (
    VGROUP,
    assert_exact,
    await_stop,
    keep,
    mirrored,
    running,
    spring,
    status,
    write,
    written,
)
from tests.mirror.sim.converters import PlainConverter

KINDS = ["stable", "meta", "database", "query"]


@pytest.fixture
def safe_world(make_world):
    def make(kind="stable", vgroups=1, model=None, **policy):
        return make_world(kind=kind, vgroups=vgroups, model={"races": 1} | (model or {}), **policy)

    return make


def give_up(world, hot):
    def turn():
        world.plant.write(VGROUP, tables=2)
        world.plant.set_tag(hot)

    # A query topic needs no new group, so only faster changes spoil its every reading.
    keep(world, turn, 10, period_s=0.02 if world.plant.kind == "query" else 0.2)
    return turn


@pytest.mark.parametrize("kind", KINDS)
def test_a_tag_that_is_set_right_after_an_insert_hides_no_row(safe_world, kind):
    world = safe_world(kind)
    running(world)
    table = world.plant.tables[VGROUP][0]
    for _ in range(10):
        world.plant.write(VGROUP, tables=2)
        world.plant.set_tag(table)
        world.run(3)
    assert_exact(world)
    assert status(world).state == "running"


@pytest.mark.parametrize("kind", KINDS)
def test_a_tag_that_is_set_far_ahead_of_the_reading_hides_no_row(safe_world, kind):
    world = safe_world(kind, model={"max_rows": 1, "vary": False})
    for _ in range(100):
        world.plant.write(VGROUP, tables=2)
    world.start()
    spring(world, "convert", lambda _: None)
    for table in world.plant.tables[VGROUP]:
        spring(world, "tmq.message", lambda _, table=table: world.plant.set_tag(table))
    assert_exact(world)
    assert not incomplete_tables(world.judge.checkpoints[VGROUP].holes)


def test_new_tables_of_another_supertable_hide_no_rows(safe_world):
    world = safe_world()
    running(world)

    keep(world, lambda: (world.plant.write(VGROUP), world.plant.create_other_table()), 3)

    assert_exact(world)


def test_a_mapping_stays_running_while_its_group_is_replaced(safe_world):
    world = safe_world()
    running(world)
    groups, states = next(world.plant.private_groups), set()

    world.plant.set_tag(world.plant.tables[VGROUP][0])
    keep(world, lambda: states.add(status(world).state), 5, period_s=0.05)

    assert next(world.plant.private_groups) > groups + 1
    assert states == {"running"}


def test_a_refused_private_group_is_asked_for_again_without_leaving_the_shared_one(safe_world):
    world = safe_world()
    running(world)

    def refuse(_):
        raise RetryError("Conflict transaction not completed")

    world.traps |= {"tmq.private": refuse, "tmq.subscribe": lambda _: None}
    world.plant.set_tag(world.plant.tables[VGROUP][0])
    world.plant.write(VGROUP, tables=2)

    assert_exact(world)
    assert world.traps.keys() == {"tmq.subscribe"}


def test_a_tag_that_is_set_while_the_group_is_being_made_counts_against_it(safe_world):
    world = safe_world()
    table = world.plant.tables[VGROUP][0]
    write(world, table)
    world.start()
    # The watch reports it before the group is in use.
    spring(world, "tmq.made", lambda _: (world.plant.set_tag(table), world.scheduler.sleep(2)))
    assert_exact(world)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gained_vgroup_is_not_read_by_a_group_from_before_its_watch(safe_world, kind):
    world = safe_world(kind, vgroups=2)
    running(world)
    leaver = running(world)
    world.run(10)
    (lost,) = world.mirrors[leaver].survey().vgroups
    for table in world.plant.tables[lost.vgroup]:
        world.plant.set_tag(table)
    world.terminate(leaver)
    world.plant.write(lost.vgroup, tables=2)
    assert_exact(world)


@pytest.mark.parametrize("kind", ["stable", "meta"])
@pytest.mark.parametrize("avro", [False, True])
def test_a_storm_of_tag_changes_on_ever_other_tables_holds_up_none_and_loses_nothing(make_world, kind, avro):
    world = make_world(kind=kind, avro=avro)
    running(world)
    names = [world.plant.add_table() for _ in range(200)]
    tagged = iter(names)
    keep(world, lambda: (world.plant.write(VGROUP, tables=60), world.plant.set_tag(next(tagged))), 16)

    assert len(world.judge.live) > len(world.plant.writes) / 2
    assert_exact(world)
    assert status(world).state == "running"


def test_a_range_is_patched_with_its_own_rows_and_no_later_ones(safe_world):
    """A group that hides a table ends its messages at other offsets than one that shows it."""
    world = safe_world(model={"vary": False, "max_rows": 5}, commit_bytes=1)
    hot, _ = world.plant.tables[VGROUP]
    for _ in range(100):
        world.plant.write(VGROUP, tables=2)
    world.start()
    for _ in range(2):
        spring(world, "tmq.made", lambda _: world.plant.set_tag(hot))
    assert_exact(world)


def test_a_small_range_that_hid_many_rows_is_not_patched_in_one_piece(safe_world):
    world = safe_world(model={"vary": False}, queue_bytes=1000, commit_bytes=1)
    hot, _ = world.plant.tables[VGROUP]
    for _ in range(300):
        write(world, hot)
    world.start()
    for _ in range(2):
        spring(world, "tmq.made", lambda _: world.plant.set_tag(hot))
    world.until(lambda: world.judge.live, step_s=0.01)
    assert len(world.judge.live) < 50
    assert_exact(world)


def test_a_worker_that_is_behind_is_told_of_the_drops_ahead_of_it(safe_world, monkeypatch):
    world, told = safe_world(), []
    running(world)
    convert = PlainConverter.convert
    monkeypatch.setattr(PlainConverter, "convert", lambda self, m: told.append(m) or convert(self, m))
    table, other = world.plant.tables[VGROUP]
    write(world, other)
    spring(world, "convert", lambda _: world.scheduler.sleep(2))
    write(world, table)
    world.run(0.5)
    world.plant.drop(table)
    write(world, table)
    world.catch_up()

    assert [message.dropped_later for message in told if message.payload] == [set(), {table}, set()]


@pytest.mark.parametrize("is_dropped", [True, False])
def test_no_look_up_is_committed_before_the_drops_that_preceded_it_are_known(make_world, is_dropped):
    world = make_world(kind="stable", avro=True, model={"races": 1})
    running(world)
    table, plant = "late", world.plant

    def pass_the_name_on(_):
        if is_dropped:
            plant.drop(table)
            plant.model.execute(f"CREATE TABLE db.{table} USING db.meters TAGS (2)")

    write(world, table)
    spring(world, "convert", pass_the_name_on)
    world.until(lambda: mirrored(world, table))

    assert world.judge.last_decoded["site"] == (None if is_dropped else 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_whose_tags_never_rest_is_named_and_the_others_flow(safe_world, kind):
    world = safe_world(kind)
    running(world)
    hot, calm = world.plant.tables[VGROUP]
    give_up(world, hot)

    assert mirrored(world, calm)[:30] == written(world, calm)[:30]
    assert status(world).state == "degraded"
    assert status(world).vgroups[0].incomplete == (hot,)
    assert f"Rows of {hot!r} may be missing" in status(world).reason


@pytest.mark.parametrize("kind", ["stable", "query"])
def test_a_named_table_flows_again_when_its_tags_rest_and_stays_named_through_a_crash(safe_world, kind):
    world = safe_world(kind)
    process = running(world)
    hot, _ = world.plant.tables[VGROUP]
    give_up(world, hot)
    world.run(5)
    write(world, hot)
    world.catch_up()
    assert mirrored(world, hot)[-1] == written(world, hot)[-1]

    world.kill(process)
    running(world)
    assert (status(world).state, status(world).vgroups[0].incomplete) == ("degraded", (hot,))


@pytest.mark.parametrize("tags_rest", [True, False])
def test_a_backfill_clears_a_name_only_if_the_table_has_lost_nothing_since_it_began(safe_world, tags_rest):
    world = safe_world()
    running(world)
    hot, _ = world.plant.tables[VGROUP]
    turn = give_up(world, hot)
    if tags_rest:
        world.run(5)
    world.backfill(VGROUP, rows_per_s=5)
    if not tags_rest:
        keep(world, turn, 2)
    world.until(lambda: world.judge.history)
    world.catch_up()

    assert incomplete_tables(world.judge.checkpoints[VGROUP].holes) == (() if tags_rest else (hot,))


def test_one_vgroups_tag_changes_do_not_starve_another(safe_world):
    world = safe_world(vgroups=2)
    running(world)
    hot = world.plant.tables[VGROUP][0]
    before = len(world.judge.live)
    keep(world, lambda: (world.plant.set_tag(hot), world.plant.write(VGROUP + 1)), 10)
    assert len(world.judge.live) - before > 35


@pytest.mark.parametrize("kind", ["stable", "query"])
def test_a_rejected_insert_at_the_wals_end_does_not_hold_the_rows_before_it(safe_world, kind):
    world = safe_world(kind)
    running(world)
    world.plant.write(VGROUP)
    world.plant.wals[VGROUP].reject()
    assert_exact(world)


def test_a_change_that_tmq_cannot_describe_counts_as_a_tag_change(safe_world):
    world = safe_world()
    running(world)
    table = world.plant.tables[VGROUP][0]
    write(world, table)
    world.plant.set_tag(table)
    *_, (_, (change,)) = world.plant.wals[VGROUP].read(0)
    change.event.update(alterType=99, tableName="")
    assert_exact(world)


def test_tag_changes_that_expire_under_the_watch_spoil_the_group(safe_world):
    world = safe_world(on_gap="skip")
    running(world)
    table = world.plant.tables[VGROUP][0]
    world.plant.set_tag(table)
    world.plant.expire(VGROUP)
    write(world, table)
    world.catch_up()
    assert mirrored(world, table)[-1] == written(world, table)[-1]


def test_a_replaced_private_group_is_dropped(safe_world):
    world = safe_world()
    running(world)
    for table in world.plant.tables[VGROUP]:
        world.plant.set_tag(table)
        world.run(3)
    world.run(10)
    (group,) = [group for topic, group in world.plant.model.groups if topic == "all_rows"]
    assert group != "site.readings.0"


@pytest.mark.parametrize("unread", ["at a start", "while running", "none"])
@pytest.mark.parametrize("kind", ["stable", "query"])
def test_a_drop_is_reported_if_rows_before_it_may_have_been_unread(safe_world, caplog, kind, unread):
    world = safe_world(kind)
    logging.getLogger("bridge").setLevel(logging.WARNING)
    logging.getLogger("bridge").addHandler(caplog.handler)
    process = running(world)
    table = world.plant.add_table()
    write(world, table)
    world.catch_up()
    world.run(3)
    if unread == "at a start":
        world.kill(process)
    if unread != "none":
        world.plant.model.execute(f"INSERT INTO db.{table} VALUES (now, 'unread', 1)")
    world.plant.model.execute(f"DROP TABLE db.{table}")
    if unread == "at a start":
        world.start()
    world.run(10)
    logging.getLogger("bridge").removeHandler(caplog.handler)

    assert world.telemetry.unread_drops == (unread != "none")
    assert (f"the drop of {table!r}" in caplog.text) == (unread != "none")


def test_without_its_own_topics_a_mapping_stops_and_loses_nothing_once_it_has_them(safe_world):
    world = safe_world()
    world.plant.has_own_topics = False
    world.start()
    table = world.plant.tables[VGROUP][0]
    write(world, table)
    world.plant.set_tag(table)

    await_stop(world, "without its own topics")
    assert status(world).unprotected == status(world).reason
    assert not world.judge.live

    world.plant.has_own_topics = True
    assert_exact(world)
    assert status(world).unprotected is None


def assert_exact_but_for_drops(world):
    world.catch_up()
    kept = set(range(len(world.plant.writes))) - world.plant.dropped
    assert sorted(set(world.judge.live) & kept) == sorted(kept)


def test_a_drop_with_unread_rows_does_not_stall_a_query_topic(safe_world):
    world = safe_world("query")
    running(world)
    doomed, other = world.plant.tables[VGROUP]
    write(world, doomed)
    write(world, other)
    world.plant.drop(doomed)
    world.run(5)
    assert mirrored(world, other) == written(world, other)


def test_a_drop_ahead_of_a_query_topics_cut_messages_loses_and_repeats_no_other_row(safe_world):
    world = safe_world("query", model={"max_rows": 3})
    for _ in range(10):
        world.plant.add_table()
    for _ in range(20):
        world.plant.write(VGROUP, tables=12)
    doomed = world.plant.add_table()
    for _ in range(20):
        world.plant.write(VGROUP, tables=13)
    world.start()
    spring(world, "convert", lambda _: world.plant.drop(doomed))
    assert_exact_but_for_drops(world)


def test_drops_do_not_cost_a_query_topic_that_keeps_up_its_group(safe_world):
    world = safe_world("query")
    running(world)

    def turn():
        world.plant.write(VGROUP)
        world.plant.model.execute("CREATE TABLE db.brief USING db.meters TAGS (1)")
        world.plant.drop("brief")

    keep(world, turn, 5, period_s=0.25)
    assert_exact(world)
    assert ("readings", "site.readings.0") in world.plant.model.groups
