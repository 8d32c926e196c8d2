"""A query topic whose every message is one block, so that an insert for two tables is cut."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bridge.mirror.ports import WalRange
from bridge.mirror.queue import CutNotFound, Gap, Idle
from bridge.tdengine.catalog import Catalog
from tests.mirror.scenes import VGROUP, assert_exact, await_stop, running, spring
from tests.mirror.test_reading import TOPIC, Script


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


def bring_cut(tmq, after_s=0.1):
    """One poll, which brings the message [6, 7) with a cut after its only block."""
    poll, blocks = tmq.poll, SimpleNamespace(cut="mark", follows_loss=False, after=lambda mark: b"")
    tmq.poll = lambda timeout_s: replace(poll(timeout_s), blocks=blocks)
    tmq.step(6, 7, position=7, after_s=after_s)
    tmq.poll = poll


def assert_reads_the_entry_again(tmq):
    """The reader has gone back to the cut entry, and passes on what follows the mark."""
    assert tmq.seeks[-1] == 6
    poll, blocks = tmq.poll, SimpleNamespace(cut=None, follows_loss=False, after={"mark": b"rest"}.get)
    tmq.poll = lambda timeout_s: replace(poll(timeout_s), payload=b"taken, rest", blocks=blocks)
    tmq.step(6, 9, position=9, after_s=0.1)
    assert [(item.end, item.payload) for item in tmq.items()] == [(9, b"rest")]


@pytest.fixture
def before_cut():
    tmq = Script(replace(TOPIC, kind="query"))
    tmq.step()
    tmq.follow(6)
    return tmq


@pytest.fixture
def after_cut(before_cut):
    bring_cut(before_cut)
    assert len(before_cut.items()) == 1
    return before_cut


def test_what_the_vnode_has_kept_does_not_follow_a_rewind(after_cut):
    after_cut.queue.read_from(3)

    after_cut.step()
    after_cut.step()

    assert after_cut.seeks == [after_cut.wal.end - 1, 3]


def test_what_the_vnode_has_kept_is_not_taken_when_its_carrier_is_answered_from_a_later_entry(after_cut):
    after_cut.queue.read_from(100)
    after_cut.step()
    # The first message after a request to read again is dropped in any case.
    bring_cut(after_cut)
    after_cut.step()
    assert after_cut.seeks[-1] == 99
    after_cut.seeks.clear()
    after_cut.wal = WalRange(100, 102)

    # The reply to the request for 99, after a rebalance has made the client forget the next seek.
    after_cut.step(100, 102, position=102)

    assert after_cut.seeks == [100, 100]
    assert after_cut.items() == []
    after_cut.step(100, 102, position=102)
    assert [item.end for item in after_cut.items()] == [102]


@pytest.mark.parametrize(("after_s", "taken"), [(0.5, 1), (2, 0)])
def test_the_rest_of_an_insert_is_not_lost_with_a_restart_of_the_vnode(after_cut, after_s, taken):
    after_cut.step(7, 9, position=9, after_s=after_s)

    assert len(after_cut.items()) == taken
    assert after_cut.seeks[-1:] == ([] if taken else [6])


def test_a_cut_is_as_old_as_its_wait_in_the_client(before_cut):
    bring_cut(before_cut, after_s=3)

    before_cut.step(7, 9, position=9, after_s=0.1)

    assert [item.end for item in before_cut.items()] == [7]


def test_reading_a_cut_for_a_new_owner_does_not_show_that_its_insert_has_ended(after_cut):
    after_cut.queue.read_from(7, "mark")
    # The first of these messages is dropped, since it may be older than the request.
    for _ in range(4):
        after_cut.step(after_s=0.1)
        after_cut.step(after_s=0.1)
        bring_cut(after_cut)
        # As after a rebalance.
        after_cut.step(position=0, after_s=0.1)
    after_cut.step(after_s=0.1)
    bring_cut(after_cut)

    after_cut.step(7, 9, position=9, after_s=2)

    assert after_cut.items() == []
    assert_reads_the_entry_again(after_cut)


def read_twice_more(tmq, last_after_s=0.1):
    """Each time, the rest does not come."""
    for after_s in (0.1, last_after_s):
        tmq.step(after_s=2)
        tmq.step(after_s=0.1)
        bring_cut(tmq, after_s)


def test_a_cut_is_forgotten_only_after_silence_since_the_request_for_its_rest(after_cut):
    read_twice_more(after_cut, last_after_s=20)

    after_cut.step(after_s=0.005)
    after_cut.step(after_s=0.005)
    assert after_cut.items() == []
    after_cut.step(after_s=11)

    assert after_cut.items() == [Idle(7)]


def test_a_cut_is_not_forgotten_over_a_rebalance(after_cut):
    read_twice_more(after_cut)
    wal, after_cut.wal = after_cut.wal, None
    after_cut.step()
    after_cut.step(after_s=11)

    after_cut.wal = wal
    after_cut.step(position=9)
    after_cut.step()

    assert after_cut.items() == []
    assert_reads_the_entry_again(after_cut)


def test_a_seek_does_not_wait_for_a_pause_between_large_inserts(after_cut):
    after_cut.queue.read_from(3)

    after_cut.step()
    carrying_s = after_cut.poll_s
    after_cut.step()

    assert carrying_s <= 0.01 < after_cut.poll_s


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


@pytest.mark.parametrize("kind", ["stable", "database"])
def test_a_cut_cannot_be_found_on_a_topic_that_is_no_query(kind):
    tmq = Script(replace(TOPIC, kind=kind))
    tmq.queue.read_from(7, "mark")

    tmq.step(7, 9, position=9)
    tmq.step(9, 12, position=12)

    assert tmq.items() == [CutNotFound(7)]
    # The operator chooses to repeat the entry.
    tmq.follow(7)


def test_a_query_topic_that_is_made_again_as_a_supertable_topic_stops_at_its_cut(world):
    crash_inside_an_insert(world)
    plant, before = world.plant, world.kafka.last(VGROUP).checkpoint
    plant.model.execute("DROP TOPIC FORCE readings")
    plant.model.execute("CREATE TOPIC readings AS STABLE db.meters")
    plant.topic = Catalog(plant.model.connect).topic("readings")
    plant.write(VGROUP)

    world.start()

    await_stop(world, "the place to go on from cannot be found")
    after = world.kafka.last(VGROUP).checkpoint
    assert (after.state, after.offset, after.cut) == ("stopped", before.offset, before.cut)
    world.command(VGROUP, offset=before.offset - 1, state="running")
    world.catch_up()
    assert world.judge.live == [0, 1, 1, 2, 3]


def test_a_gap_begins_at_the_cut_entry(after_cut):
    after_cut.wal = WalRange(50, 100)

    after_cut.step()

    assert after_cut.items() == [Gap(6, 50)]


def test_a_gap_takes_in_the_rest_of_a_cut_insert(make_world):
    world = make_world(kind="query", on_gap="skip", model={"max_rows": 1, "vary": False}, commit_bytes=1)
    running(world)
    world.run(15)
    world.plant.write(VGROUP, tables=2)
    world.plant.write(VGROUP)
    spring(world, "kafka.committed", world.kill)
    assert world.judge.rest(VGROUP, world.kafka.last(VGROUP).checkpoint)

    world.plant.expire(VGROUP)
    world.start()
    world.catch_up()

    assert world.judge.live == [0, 1]
    assert world.judge.gaps == [(VGROUP, world.plant.writes[2].offset, world.plant.wals[VGROUP].begin)]


def test_a_reply_that_a_rebalance_discards_repeats_nothing(make_world):
    world = make_world(kind="query", model={"max_rows": 2, "vary": False})
    running(world)
    world.plant.model.rebalance()
    world.run(0.3)

    world.plant.write(VGROUP, rows=2, tables=2)

    assert_exact(world)


def test_a_topic_that_is_written_faster_than_it_is_read_falls_behind_and_keeps_going(make_world):
    world = make_world(kind="query", model={"max_rows": 1})

    def outrun(_process):
        world.plant.write(VGROUP, tables=2)
        world.plant.write(VGROUP, tables=2)
        world.traps["tmq.message"] = outrun

    running(world)
    outrun(None)
    # A command makes the worker ask for its position again.
    world.command(VGROUP)
    spring(world, "kafka.has_read", lambda _process: None)
    world.run(2)
    before = len(world.judge.live)
    world.until(lambda: len(world.judge.live) > before + 20, step_s=0.05)

    del world.traps["tmq.message"]
    # The simulation takes a quarter of a second for each of the backlog's messages.
    world.until(lambda: len(world.judge.live) == len(world.plant.writes), limit_s=200)
    assert_exact(world)


def test_a_reply_from_before_a_request_to_read_again_is_not_taken_for_the_new_reading(before_cut):
    before_cut.queue.read_from(6)

    # After a rebalance, the old reply moves the position like any other.
    before_cut.step(6, 7, position=7)

    assert (before_cut.items(), before_cut.seeks[-1]) == ([], 6)
