"""Paces a reading that has caught up, so that one message and one transaction bring many small inserts.

TMQ answers a poll with whatever has been written since the last one. Polled without a pause, it sends each
insert alone, and a message or a transaction costs far more than a row. So the reader takes what every vgroup
has in one *round*, hands it to the workers, and rests. The more vgroups are busy, the longer it rests.
"""

import math
from collections.abc import Iterable

from bridge.mirror.policy import Policy

SOONEST_S = 0.01
"""TDengine's client waits this long before it asks a vnode again that had nothing."""

# Rounds are further apart than commits may be, so that a round's rows need not wait for their commit too.
_ROUND_FACTOR = 1.5
# A vgroup counts as busy for this long after a message.
_BUSY_S = 1


class PollPacer:
    """Decides when to poll and how often to commit, and has no say in which rows are delivered."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._heard_at: dict[int, float] = {}
        self._next_round_at = -math.inf
        self.commit_interval_s = policy.commit_interval_s
        """The least time between a vgroup's small transactions."""

    @property
    def period_s(self) -> float:
        """From one round's beginning to the next."""
        # Kafka delays a transaction that begins while it completes the last, so faster rounds gain nothing.
        return min(_ROUND_FACTOR * max(self.commit_interval_s, SOONEST_S), self._policy.round_s)

    @property
    def longest_wait_s(self) -> float:
        """For a poll, and between two polls of the tag watch. Only a short commit interval limits those.

        The client asks each vnode once in a poll, so a row that is written during it waits for the next.
        """
        is_hurried = self._policy.commit_interval_s < self._policy.confirm_s
        return max(self._policy.commit_interval_s, SOONEST_S) if is_hurried else math.inf

    def rest_s(self, now: float, is_behind: bool) -> float:
        """How long to wait before the next poll."""
        return 0 if is_behind else max(self._next_round_at - now, 0)

    def heard(self, now: float, senders: Iterable[int]) -> None:
        for vgroup in senders:
            self._heard_at[vgroup] = now

    def share_commits(self, now: float) -> None:
        """Divides the policy's transactions a second among the vgroups that are busy."""
        policy = self._policy
        busy = sum(now - heard_at <= _BUSY_S for heard_at in self._heard_at.values())
        shared_s = min(busy / policy.commits_per_s, policy.round_s) / _ROUND_FACTOR
        self.commit_interval_s = max(policy.commit_interval_s, shared_s)

    def rest_until(self, time: float) -> None:
        self._next_round_at = time

    def rest_after(self, began_at: float) -> None:
        """A round is over, which began at this time."""
        self._next_round_at = began_at + self.period_s
