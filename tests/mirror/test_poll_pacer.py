"""When a reader that has caught up polls. The times are plain numbers, since the rounds read no clock."""

import math

import pytest

from bridge.mirror.policy import Policy
from bridge.mirror.safe.poll_pacer import PollPacer

VGROUPS = {2, 3}


def after(*senders, is_behind=False, **policy):
    rounds = PollPacer(Policy("m", **policy))
    for sender in senders:
        rounds.polled(0, sender, VGROUPS, is_behind)
    return rounds


@pytest.mark.parametrize(
    ("senders", "rest_s"),
    [([None], 0), ([2], 0), ([2, 2], 0), ([2, 3], 0.1), ([2, None], 0.1)],
    ids=["quiet", "one of two", "one twice", "both", "the other has nothing"],
)
def test_it_rests_once_each_vgroup_has_had_its_turn(senders, rest_s):
    assert after(*senders).rest_s(0, is_behind=False) == rest_s


def test_a_backlog_is_read_without_a_rest():
    rounds = after(2, 3, None, is_behind=True)

    assert (rounds.rest_s(0, is_behind=False), rounds.longest_poll_s) == (0, math.inf)


def test_a_rest_ends_in_time_or_when_a_vgroup_has_to_read():
    assert after(2, 3).rest_s(0.1, is_behind=False) == 0
    assert after(2, 3).rest_s(0, is_behind=True) == 0


@pytest.mark.parametrize(("interval_s", "rest_s"), [(0, 0), (0.02, 0.02), (0.3, 0.1), (1, 0.25), (60, 0.5)])
def test_the_rest_follows_the_commit_interval(interval_s, rest_s):
    assert after(2, 3, commit_interval_s=interval_s).rest_s(0, is_behind=False) == rest_s
