"""When a reader that has caught up polls. The times are plain numbers, since the pacer reads no clock."""

import math

import pytest

from bridge.mirror.policy import Policy
from bridge.mirror.safe.poll_pacer import PollPacer


def after_round(busy, **policy):
    pacer = PollPacer(Policy("m", **policy))
    pacer.heard(0, range(busy))
    pacer.share_commits(0)
    pacer.rest_after(0)
    return pacer


@pytest.mark.parametrize(("busy", "rest_s"), [(1, 0.15), (6, 0.15), (20, 0.5), (100, 0.7)])
def test_busy_vgroups_share_the_transactions_of_a_second(busy, rest_s):
    pacer = after_round(busy, commits_per_s=40)

    assert pacer.rest_s(0, is_behind=False) == pytest.approx(rest_s)
    assert 0.1 <= pacer.commit_interval_s < rest_s


def test_vgroups_that_have_fallen_quiet_give_their_share_back():
    pacer = after_round(32, commits_per_s=40)

    pacer.heard(2, [0])
    pacer.share_commits(2)

    assert pacer.commit_interval_s == 0.1


def test_a_rest_ends_in_time_or_when_a_vgroup_has_to_read():
    assert after_round(2).rest_s(0.16, is_behind=False) == 0
    assert after_round(2).rest_s(0, is_behind=True) == 0


@pytest.mark.parametrize(
    ("interval_s", "rest_s", "wait_s"),
    [(0, 0.015, 0.01), (0.02, 0.03, 0.02), (0.3, 0.45, math.inf), (60, 0.7, math.inf)],
)
def test_a_chosen_commit_interval_sets_the_pace_of_any_number_of_vgroups(interval_s, rest_s, wait_s):
    pacer = after_round(32, commit_interval_s=interval_s)

    assert pacer.rest_s(0, is_behind=False) == pytest.approx(rest_s)
    assert (pacer.commit_interval_s, pacer.longest_wait_s) == (interval_s, wait_s)
