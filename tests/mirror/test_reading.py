"""What the reader makes of TMQ's answers, in timings too narrow to leave to chance."""

import threading
from dataclasses import replace

import pytest

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message, Topic, WalRange
from bridge.mirror.queue import Gap, Idle
from bridge.mirror.subscription import Subscription

VGROUP = 2
TOPIC = Topic("readings", "stable", "cluster", "db", "meters", "", False, 0, (VGROUP,), 3600)


class Script:
    """A `Source` that answers as it is told, the `Clock`, and the queue that a subscription makes of it."""

    def __init__(self, topic=TOPIC, **policy):
        self.wal = WalRange(0, 100)
        self.position = 0
        self.seeks = []
        self.now = 0
        self._message = None
        queues = []
        self.subscription = Subscription(
            self, topic, Policy("m", **policy), self, threading.Event(), queues.append, lambda _: None
        )
        self.step()
        (self.queue,) = queues

    def follow(self, offset):
        """Leaves the reader at `offset`, with no request in flight."""
        self.queue.read_from(offset - 1)
        if self.subscription.topic.kind == "query":
            # Its first message after a request is dropped, and read again.
            self.step(offset - 1, offset, position=offset)
        self.step(offset - 1, offset, position=offset)
        assert self.items() == [Message(VGROUP, offset - 1, offset)]
        self.seeks.clear()

    def step(self, *span, position=None, after_s=1):
        """One poll, which brings the message of that range, and moves the client's position."""
        self._message, self._moves_to = Message(VGROUP, *span) if span else None, position
        self.now += after_s
        return self.subscription.step()

    def items(self):
        found = []
        while (item := self.queue.first()) is not None:
            found.append(item)
            self.queue.pop()
        return found

    def poll(self, timeout_s):
        self.poll_s = timeout_s
        self.position = self.position if self._moves_to is None else self._moves_to
        message, self._message = self._message, None
        return message

    def assignment(self):
        return {VGROUP: self.wal}

    def positions(self, vgroups):
        return dict.fromkeys(vgroups, self.position)

    def seek(self, vgroup, offset):
        self.seeks.append(offset)
        self.position = offset
        return True

    def committed(self, vgroups):
        return {}

    def monotonic(self):
        return self.now

    time = monotonic


@pytest.fixture
def tmq():
    return Script()


def test_a_message_that_does_not_end_at_the_position_is_dropped(tmq):
    tmq.follow(6)
    tmq.step(14, 18)
    tmq.step(6, 10, position=10)
    assert tmq.items() == [Message(VGROUP, 6, 10)]


def run_of_changes(tmq, ends, position):
    changes = [Message(VGROUP, end - 1, end, meta=b"{}") for end in ends]
    polls = iter([*changes, None])
    tmq.poll, tmq.position = lambda _: next(polls), position
    tmq.step()
    return changes


def test_a_run_of_changes_takes_one_look(tmq):
    tmq.follow(6)
    looks = tmq.queue.confirmations
    changes = run_of_changes(tmq, [7, 8, 12], position=12)
    assert (tmq.items(), tmq.queue.confirmations) == (changes, looks + 1)


def test_a_run_of_changes_that_has_not_moved_the_client_is_dropped(tmq):
    tmq.follow(6)
    run_of_changes(tmq, [15], position=6)
    assert tmq.items() == []


def test_wal_that_expires_under_a_run_of_changes_is_a_gap(tmq):
    tmq.follow(6)
    tmq.wal = WalRange(20, 100)
    run_of_changes(tmq, [7, 22], position=22)
    assert tmq.items() == [Gap(6, 20)]


def test_a_message_from_before_the_position_is_dropped_and_it_seeks_again(tmq):
    tmq.follow(40)
    tmq.step(0, 50, position=50)
    assert (tmq.items(), tmq.seeks) == ([], [40])


def test_a_position_that_falls_back_is_sought_again(tmq):
    tmq.follow(40)
    tmq.step(position=10)
    tmq.step()
    assert (tmq.items(), tmq.seeks) == ([], [40])


def test_a_jump_with_no_seek_before_it_is_no_gap(tmq):
    tmq.follow(6)
    tmq.step(14, 18, position=18)
    tmq.step(position=30)
    assert tmq.items() == [Message(VGROUP, 14, 18), Idle(30)]


@pytest.mark.parametrize("parks", [False, True], ids=["directly", "by way of the end"])
def test_a_stale_message_is_dropped_though_the_client_forgot_the_seek(tmq, parks):
    tmq.follow(20)
    if parks:
        tmq.queue.read_from(None)
        tmq.step()
    tmq.queue.read_from(5)
    tmq.step(20, 30, position=30)
    assert (tmq.items(), tmq.seeks[-1]) == ([], 5)
    tmq.step(8, 12, position=12)
    assert tmq.items() == [Message(VGROUP, 8, 12)]


def test_an_idle_jump_after_a_seek_counts_on_its_third_sighting(tmq):
    tmq.follow(20)
    tmq.queue.read_from(5)
    tmq.step(position=30)
    tmq.step(position=30)
    assert tmq.items() == []
    tmq.step(position=30)
    assert (tmq.items(), tmq.seeks) == ([Idle(30)], [5, 5, 5])


@pytest.mark.parametrize("span", [(8, 60), ()], ids=["message", "idle position"])
def test_the_position_before_a_poll_is_held_against_the_beginning_after_it(tmq, span):
    tmq.follow(8)
    tmq.wal = WalRange(50, 100)
    tmq.step(*span, position=60)
    assert tmq.items() == [Gap(8, 50)]


@pytest.mark.parametrize("span", [(8, 60), ()], ids=["message", "idle position"])
def test_nothing_is_accepted_while_the_beginning_is_unknown(tmq, span):
    tmq.follow(8)
    tmq.wal = None
    tmq.step(*span, position=60)
    assert tmq.items() == []
    tmq.wal = WalRange(50, 100)
    tmq.step()
    assert tmq.items() == [Gap(8, 50)]


def test_wal_that_expires_between_two_calls_is_a_gap(tmq):
    def position_of_a_regained_vgroup(vgroups):
        tmq.wal = WalRange(50, 100)
        return dict.fromkeys(vgroups, tmq.wal.begin)

    tmq.follow(8)
    tmq.positions = position_of_a_regained_vgroup
    tmq.step()
    assert tmq.items() == [Gap(8, 50)]


def test_a_seek_empties_the_queue(tmq):
    tmq.follow(6)
    tmq.step(6, 10, position=10)
    tmq.queue.read_from(2)
    assert (tmq.items(), tmq.queue.fill) == ([], 0)


def test_what_was_read_for_an_earlier_request_is_not_queued(tmq):
    tmq.follow(6)
    earlier = tmq.queue.request
    tmq.queue.read_from(2)
    tmq.queue.put(earlier, Message(VGROUP, 6, 10))
    assert tmq.items() == []


def test_a_parked_vgroup_is_moved_only_if_the_client_falls_behind(tmq):
    tmq.step()
    assert tmq.seeks == [100]
    for end in (105, 110):
        tmq.wal = WalRange(0, end)
        tmq.step(end - 5, end, position=end)
    assert tmq.seeks == [100]
    tmq.wal = WalRange(0, 200)
    tmq.step(110, 115, position=115)
    assert (tmq.items(), tmq.seeks) == ([], [100, 200])


def test_a_tiny_queue_that_is_emptied_after_each_step_costs_no_seek_and_no_wait():
    tmq = Script(queue_bytes=1)
    tmq.follow(6)
    for start in range(6, 10):
        assert tmq.step(start, start + 1, position=start + 1) == 0
        assert tmq.items() == [Message(VGROUP, start, start + 1)]
    assert tmq.seeks == []


def test_a_queue_that_stays_full_gets_no_more():
    tmq = Script(queue_bytes=1)
    tmq.follow(6)
    tmq.step(6, 7, position=7)
    tmq.step(7, 8, position=8)
    assert (tmq.items(), tmq.seeks[0]) == ([Message(VGROUP, 6, 7)], tmq.wal.end)


def test_polls_are_long_only_while_nothing_comes(tmq):
    tmq.follow(6)
    tmq.step(6, 10, position=10, after_s=10)
    assert tmq.poll_s == Policy("m").quiet_poll_s
    tmq.step()
    assert tmq.poll_s == Policy("m").poll_s


@pytest.fixture
def released():
    """A query topic at offset 6, whose held request has just been released by a seek."""
    tmq = Script(replace(TOPIC, kind="query"))
    tmq.step()  # Its request carries off what the vnode may have kept.
    tmq.follow(6)
    tmq.step()
    tmq.step(after_s=31)
    assert tmq.seeks == [6]
    tmq.wal = WalRange(0, 110)
    return tmq


def assert_moves_on_at_a_prompt_reply(tmq):
    """What it has not believed so far has not left it stuck."""
    tmq.step(after_s=31)
    tmq.wal = WalRange(0, 120)
    for after_s in (0.1, 31, 31):
        tmq.step(after_s=after_s)
    assert tmq.items() == [Idle(120)]


def test_a_prompt_reply_moves_a_query_topic_on_after_two_quiet_rounds(released):
    released.step(after_s=0.1)
    released.step(after_s=31)
    assert released.items() == []
    released.step(after_s=31)
    assert released.items() == [Idle(110)]


def test_a_slow_reply_does_not_move_a_query_topic_on(released):
    for _ in range(5):
        released.step(after_s=31)
        released.step(after_s=0.1)
    assert released.items() == []
    assert_moves_on_at_a_prompt_reply(released)


def test_a_range_that_comes_with_a_new_vgroup_is_not_taken_for_a_released_reply(released):
    released.subscription.topic = replace(released.subscription.topic, vgroups=(VGROUP, 3))
    released.assignment = lambda: {VGROUP: released.wal, 3: WalRange(0, 7)}
    released.seek = lambda vgroup, offset: True
    released.step(after_s=0.1)
    for _ in range(3):
        released.step(after_s=31)
    assert released.items() == []
    assert_moves_on_at_a_prompt_reply(released)


def test_a_stale_message_voids_what_a_release_has_shown(released):
    released.step(after_s=0.1)
    released.step(6, 50)
    for _ in range(3):
        released.step(after_s=31)
    assert released.items() == []
    assert_moves_on_at_a_prompt_reply(released)


def ask_again(tmq, after_s=3):
    """As after a tag change. That is in the WAL, and the reply to the cursor's seek tells the new end."""
    tmq.queue.read_from(6)
    end, poll = tmq.wal.end, tmq.poll

    def poll_with_new_end(timeout_s):
        tmq.wal = WalRange(0, end + 1)
        return poll(timeout_s)

    tmq.poll = poll_with_new_end
    tmq.step(after_s=after_s)
    tmq.poll = poll


def test_requests_for_the_same_position_do_not_void_what_a_release_has_shown(released):
    released.step(after_s=0.1)
    for _ in range(19):
        ask_again(released)
        assert released.items() == []
    ask_again(released, after_s=4)
    assert released.items() == [Idle(110)]


def test_a_query_topic_moves_on_though_only_such_requests_ever_bring_a_new_end():
    tmq = Script(replace(TOPIC, kind="query"))
    tmq.step()
    tmq.follow(6)
    items = []
    for _ in range(35):
        ask_again(tmq)
        tmq.step(after_s=0.6)
        items += tmq.items()
        if items:
            break
    assert [type(item) for item in items] == [Idle]
    assert 100 < items[0].end < tmq.wal.end


def test_a_request_for_another_position_voids_what_a_release_has_shown(released):
    released.step(after_s=0.1)
    released.queue.read_from(3)
    for _ in range(3):
        released.step(after_s=31)
    assert released.items() == []
    assert_moves_on_at_a_prompt_reply(released)
