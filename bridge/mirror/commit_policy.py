"""Decides when a worker commits."""

import math
from dataclasses import dataclass

from bridge.mirror.policy import Policy

# A Kafka nearby takes `commit_bytes` in a fraction of this. The time grows more slowly than the size.
_SLOW_S = 0.4
_GROWTH = 4


@dataclass(frozen=True, slots=True)
class Uncommitted:
    """What a worker holds beyond its last checkpoint."""

    size: int = 0
    """The bytes of its records, and of what else it keeps until the commit."""
    has_news: bool = False
    """There are records, or something else to store as promptly, such as a new hole."""
    has_moved: bool = False
    """The position is no longer that of the checkpoint."""
    is_backlog: bool = False
    """Its rows are old, so nobody is waiting for them."""
    has_request: bool = False
    """The audit waits for this commit. It needs several in a row, which a long interval would make late."""


class CommitPolicy:
    """Weighs the delay of rows against the cost of transactions, for one worker and on that worker's thread.

    It reads no clock and makes no call. Each `now` is a monotonic time that the caller hands in.
    """

    def __init__(self, policy: Policy, wal_retention_s: int, vgroups: int = 1) -> None:
        self.shared_interval_s = 0.0
        """The least time between transactions of rows, so that one for the audit makes no row wait longer."""
        self._policy = policy
        self._full_bytes: float = policy.commit_bytes
        self._most_bytes = max(policy.commit_bytes, policy.distant_commit_bytes / vgroups)
        # A position is stored well before the WAL can expire under the stored one.
        retention_s = wal_retention_s if wal_retention_s > 0 else math.inf
        self._idle_s = min(policy.idle_checkpoint_s, max(retention_s / 4, 1))
        self._committed_at = self._backlog_from = self._rows_at = -math.inf
        self._last_early_at = -math.inf
        """The last time at which `should_commit` found that no commit was due yet."""

    def due_at(self, uncommitted: Uncommitted) -> float:
        """The time from which a commit is due. It is infinite if there is nothing to commit."""
        policy = self._policy
        if uncommitted.size >= self._full_bytes or uncommitted.has_request:
            return -math.inf
        if uncommitted.has_news and uncommitted.is_backlog:
            return self._backlog_from + max(policy.commit_interval_s, policy.backlog_commit_s)
        if uncommitted.has_news:
            return max(self._committed_at + policy.commit_interval_s, self._rows_at + self.shared_interval_s)
        if uncommitted.has_moved:
            return self._committed_at + self._idle_s
        return math.inf

    def should_commit(self, now: float, uncommitted: Uncommitted, more_is_ready: bool) -> bool:
        """`more_is_ready` says that the worker could add another message at once.

        Such messages may join a commit that is due, for a short while. Otherwise, whenever a commit took
        longer than the interval, each message of a backlog would get a transaction of its own.
        """
        if now < self.due_at(uncommitted):
            self._last_early_at = now
            return False
        if not more_is_ready or uncommitted.size >= self._full_bytes:
            return True
        return now - self._last_early_at >= self._policy.gather_s

    def committing(self, now: float, has_rows: bool = True) -> None:
        """A transaction begins. The intervals count from here."""
        self._committed_at = self._backlog_from = now
        if has_rows:
            self._rows_at = now
        # If it fails, the next try is of the ordinary size.
        self._full_bytes = self._policy.commit_bytes

    def committed(self, now: float, size: int) -> None:
        """Each transaction takes a few round trips whatever its size, so a distant Kafka gets larger ones.

        A narrow link is slow too, but there a larger one only takes longer. So the time bounds the growth.
        """
        policy, took_s = self._policy, now - self._committed_at
        if size >= policy.commit_bytes and took_s > _SLOW_S * math.sqrt(size / policy.commit_bytes):
            wanted = size * min(_GROWTH, policy.distant_commit_s / took_s)
            self._full_bytes = max(min(wanted, self._most_bytes), policy.commit_bytes)
        if self._full_bytes > policy.commit_bytes:
            # The commit has used up the interval, and the next one needs time to fill.
            self._backlog_from = now
