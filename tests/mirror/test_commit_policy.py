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
        (Uncommitted(has_errand=True), -math.inf),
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
