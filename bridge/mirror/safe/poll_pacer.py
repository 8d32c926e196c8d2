"""Paces a reading that has caught up, so that one message brings many small inserts.

TMQ answers a poll with whatever has been written since the last one. Polled without a pause, it sends each
insert alone, and a message costs far more than a row. The rows would gain nothing by it, since they wait for
the tag watch and for their commit. So the reader takes one message of each vgroup, and then rests.
"""

import math
from collections.abc import Set
from dataclasses import dataclass

from bridge.mirror.policy import Policy

# Long enough for a vnode nearby to answer. A later reply is found in the next round.
_BRIEF_POLL_S = 0.005


@dataclass(frozen=True, slots=True)
class Waiting:
    """Polls until a message comes after which no vgroup is behind. That begins a round."""


@dataclass(frozen=True, slots=True)
class Draining:
    """Polls briefly until each vgroup has sent a message, a poll is empty, or the round is over."""

    until: float
    unheard: set[int]


@dataclass(frozen=True, slots=True)
class Resting:
    """Does not poll until the next round is due, or a vgroup is behind."""

    until: float


class PollPacer:
    """Decides when to poll, and has no say in which rows are delivered."""

    def __init__(self, policy: Policy) -> None:
        self.state: Waiting | Draining | Resting = Waiting()
        # A round adds its period to a row's delay, so it follows what the user has chosen for commits.
        interval_s = policy.commit_interval_s
        self._period_s = min(interval_s, max(policy.confirm_s, interval_s / 4), policy.look_s)

    @property
    def longest_poll_s(self) -> float:
        return _BRIEF_POLL_S if isinstance(self.state, Draining) else math.inf

    def rest_s(self, now: float, is_behind: bool) -> float:
        """How long to wait before the next poll."""
        if isinstance(self.state, Resting):
            if not is_behind and now < self.state.until:
                return self.state.until - now
            self.state = Waiting()
        return 0

    def polled(self, now: float, sender: int | None, vgroups: Set[int], is_behind: bool) -> None:
        """`sender` is the vgroup of the poll's message, if it had one."""
        if isinstance(self.state, Waiting) and sender is not None and not is_behind:
            self.state = Draining(now + self._period_s, set(vgroups))
        if isinstance(state := self.state, Draining):
            state.unheard.discard(sender)
            if sender is None or not state.unheard or now >= state.until:
                self.state = Resting(state.until)
