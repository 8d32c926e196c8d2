"""When a commit is due. The times are plain numbers, since the policy reads no clock."""

import math
from dataclasses import replace

import pytest

from bridge.mirror.commit_policy import CommitPolicy, Uncommitted
from bridge.mirror.policy import Policy

POLICY = Policy(
    "m", commit_interval_s=2, backlog_commit_s=5, idle_checkpoint_s=60, gather_s=1, commit_bytes=1000
)
ROWS = Uncommitted(size=10, has_news=True, has_moved=True)
FULL = replace(ROWS, size=1000)
MOVED = Uncommitted(has_moved=True)


def committed_at_100(policy=POLICY, wal_retention_s=3600):
    commits = CommitPolicy(policy, wal_retention_s)
    commits.committing(100)
    return commits


@pytest.mark.parametrize(
    ("uncommitted", "due_at"),
    [
        (Uncommitted(), math.inf),
        (MOVED, 160),
        (ROWS, 102),
        (Uncommitted(has_news=True), 102),
        (replace(ROWS, is_backlog=True), 105),
        (replace(FULL, is_backlog=True), -math.inf),
        (Uncommitted(has_request=True), -math.inf),
    ],
    ids=[
        "nothing",
        "a position",
        "rows",
        "news without rows",
        "a backlog",
        "a full transaction",
        "an errand",
    ],
)
def test_what_is_uncommitted_decides_when_a_commit_is_due(uncommitted, due_at):
    assert committed_at_100().due_at(uncommitted) == due_at


def test_only_a_transaction_of_rows_uses_up_the_share_that_other_vgroups_leave():
    commits = committed_at_100()
    commits.shared_interval_s = 10
    assert commits.due_at(ROWS) == 110

    commits.committing(105, has_rows=False)

    assert commits.due_at(ROWS) == 110


def test_the_first_rows_do_not_wait():
    assert CommitPolicy(POLICY, 3600).should_commit(0, ROWS, more_is_ready=False)


def test_a_backlog_is_committed_no_sooner_than_the_users_interval():
    commits = committed_at_100(replace(POLICY, commit_interval_s=30))

    assert commits.due_at(replace(ROWS, is_backlog=True)) == 130


@pytest.mark.parametrize(("wal_retention_s", "due_at"), [(40, 110), (2, 101), (0, 160), (-1, 160)])
def test_a_position_is_stored_well_before_the_wal_expires(wal_retention_s, due_at):
    assert committed_at_100(wal_retention_s=wal_retention_s).due_at(MOVED) == due_at


def test_rows_are_committed_when_the_interval_ends():
    commits = committed_at_100()

    assert not commits.should_commit(101.9, ROWS, more_is_ready=False)
    assert commits.should_commit(102, ROWS, more_is_ready=False)


def test_messages_that_are_ready_join_a_due_commit_for_a_while():
    commits = committed_at_100()
    # The last commit has taken far longer than the interval.
    assert not commits.should_commit(110, Uncommitted(), more_is_ready=True)

    assert not commits.should_commit(110.9, ROWS, more_is_ready=True)
    assert commits.should_commit(111, ROWS, more_is_ready=True)


def test_nothing_joins_a_full_transaction():
    commits = committed_at_100()
    assert not commits.should_commit(100, ROWS, more_is_ready=True)

    assert commits.should_commit(100, FULL, more_is_ready=True)


def full_sizes(seconds_for, policy, vgroups=1):
    """Those of a backlog's transactions, when one of `size` bytes takes `seconds_for(size)`."""
    commits, now, sizes = CommitPolicy(policy, 3600, vgroups), 0, []
    for _ in range(6):
        size = next(n for n in range(0, 10**5, 100) if commits.due_at(Uncommitted(size=n)) == -math.inf)
        commits.committing(now)
        now += seconds_for(size)
        commits.committed(now, size)
        sizes.append(size)
    return sizes


GROWING = replace(POLICY, distant_commit_bytes=8000, distant_commit_s=5)


@pytest.mark.parametrize(
    ("seconds_for", "policy", "vgroups", "sizes"),
    [
        (lambda size: size / 10_000, GROWING, 1, [1000] * 6),
        (lambda size: 0.5 + size / 2000, GROWING, 1, [1000, 4000, *[8000] * 4]),
        (lambda size: 0.5 + size / 2000, GROWING, 4, [1000, *[2000] * 5]),
        (lambda size: 0.5 + size / 2000, POLICY, 1, [1000] * 6),
        (lambda size: size / 500, GROWING, 1, [1000, *[2500] * 5]),
        (lambda size: 1 + size / 20_000, GROWING, 1, [1000, 4000, *[8000] * 4]),
        (lambda size: size / 100, GROWING, 1, [1000] * 6),
    ],
    ids=[
        "nearby",
        "distant",
        "vgroups share the memory",
        "a chosen size",
        "a narrow link",
        "large batches",
        "a narrower one",
    ],
)
def test_transactions_grow_only_where_that_saves_round_trips(seconds_for, policy, vgroups, sizes):
    assert full_sizes(seconds_for, policy, vgroups) == sizes


def test_a_grown_transaction_gets_time_to_fill_and_a_failed_one_is_tried_smaller():
    commits = committed_at_100(GROWING)
    commits.committed(102, 1000)
    assert commits.due_at(replace(FULL, is_backlog=True)) == 107

    commits.committing(107)

    assert commits.due_at(replace(FULL, is_backlog=True)) == -math.inf
