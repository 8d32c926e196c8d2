"""Decides when a reading's private group is replaced, and replaces it.

A new group is ordered when a vgroup needs one and none is busy with the present one. The present one is read
until the new one is ready, and its patching is done.
"""

import logging
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from bridge.errors import BridgeError, ResubscribeError, RetryError, UnreachableError
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Route, Source, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.safe.gate import Gate
from bridge.mirror.safe.private_groups import Order, PrivateGroups
from bridge.mirror.subscription import Subscription

log = logging.getLogger(__name__)

_RETRY_S = 0.5
# TDengine makes groups every two seconds, so an earlier order would not be filled sooner. It would only have
# more tag changes counted against it.
_SHORTEST_USE_S = 1

Subscribe = Callable[[Source, Callable[[VgroupQueue], None]], Subscription]
"""Makes the subscription of a source, which calls the function with the queue of each vgroup."""


@dataclass(slots=True)
class _Group:
    order: Order
    gates: dict[int, Gate]
    """By vgroup, those whose tag changes were watched when it was ordered. Only they can trust it."""
    since: float
    """When it was ordered, or when it came into use."""
    unattached: list[VgroupQueue] = field(default_factory=list)
    """The queues that its subscription has made, and that no gate has been given yet."""


class Replacement:
    """Holds the private group in use, and the one that is ordered. Used on the reader's thread."""

    def __init__(self, route: Route, policy: Policy, groups: PrivateGroups, subscribe: Subscribe) -> None:
        self.rows: Subscription | None = None
        """The subscription of the group in use."""
        self._route = route
        self._policy = policy
        self._groups = groups
        self._subscribe = subscribe
        self._present: _Group | None = None
        self._ordered: _Group | None = None
        self._wanted_since = math.inf
        """The time of the first order since the last that was filled."""
        self._patched_at = -math.inf
        self._has_warned = False

    @property
    def has_arrived(self) -> bool:
        """Whether the group that is ordered is ready, and nothing is left to patch with the present one."""
        group = self._ordered
        if group is None or isinstance(group.order.outcome, BridgeError | None):
            return False
        return not any(gate.is_patching and not gate.queue.closed for gate in group.gates.values())

    def attach_gates(self) -> None:
        group = self._present
        while group and group.unattached:
            queue = group.unattached.pop(0)
            if (gate := group.gates.get(queue.vgroup)) and not gate.queue.closed:
                gate.attach(queue, group.order.entry_by_entry)

    def step(self, topic: Topic, gates: Collection[Gate], is_watch_stuck: bool, now: float) -> None:
        """`gates` are those of the vgroups whose watch has begun."""
        if any(gate.holds_ranges for gate in gates):
            self._patched_at = now
        is_overdue = now - self._wanted_since >= self._policy.patience_s
        if not gates:
            self.close()
        elif self._ordered is None:
            # A vnode does not show an entry that it has rejected until another one follows. The watch then
            # stands still in front of it, and a new group's subscription is an entry that follows.
            if is_watch_stuck or self._is_due(gates, now):
                self._order(topic, gates, now)
        elif isinstance(outcome := self._ordered.order.outcome, BridgeError):
            self._heed_refusal(outcome, is_overdue)
            if now - self._ordered.since >= _RETRY_S:
                self._order(topic, gates, now)
        elif outcome is not None:
            is_overdue = False
            is_late = now - self._ordered.since >= self._policy.busy_group_s
            # One range can take longer than that, and would then never be completed.
            if self.has_arrived or (is_late and not any(gate.is_in_first_range for gate in gates)):
                self._use(self._ordered, outcome, now)
        if is_overdue:
            for gate in gates:
                gate.give_up_hidden()

    def close(self) -> None:
        for group in (self._present, self._ordered):
            if group is not None:
                self._groups.retire(group.order)
        self.rows = self._present = self._ordered = None
        self._wanted_since = math.inf

    def _is_due(self, gates: Collection[Gate], now: float) -> bool:
        present = self._present
        if present is None or self.rows is None or not {*gates} <= {*present.gates.values()}:
            return True
        age_s = now - present.since
        # Reading entry by entry is slow for small inserts.
        is_needlessly_slow = present.order.entry_by_entry and now - self._patched_at > self._policy.calm_s
        is_needed = is_needlessly_slow or self.rows.is_outrun or any(gate.needs_group for gate in gates)
        if not is_needed or age_s < _SHORTEST_USE_S + self._groups.pause_s:
            return False
        # A busy vgroup's vnode may have fallen silent, so the others do not wait for it without end.
        return age_s >= self._policy.busy_group_s or not any(gate.is_busy for gate in gates)

    def _order(self, topic: Topic, gates: Collection[Gate], now: float) -> None:
        is_young = self._present is not None and now - self._present.since < self._policy.calm_s
        entry_by_entry = any(gate.wants_patch(is_young) for gate in gates)
        for gate in gates:
            gate.group_ordered()
        order = self._groups.order(topic, self._route, entry_by_entry)
        self._ordered = _Group(order, {gate.queue.vgroup: gate for gate in gates}, now)
        self._wanted_since = min(self._wanted_since, now)

    def _heed_refusal(self, error: BridgeError, is_overdue: bool) -> None:
        """Raises unless the reading can go on, and a later order may succeed.

        TDengine refuses a subscription while it changes the database, or moves any vgroup. Ending the reading
        for that would stop the group in use, and make every replica rebalance.
        """
        ends_reading = isinstance(error, ResubscribeError | UnreachableError)
        if ends_reading or not isinstance(error, RetryError) or (is_overdue and self._present is None):
            raise error
        if is_overdue and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s gets no new consumer group, and reads on with its old one: %s", self._policy.name, error
            )

    def _use(self, group: _Group, source: Source, now: float) -> None:
        log.debug("%s reads its rows through a new consumer group", self._policy.name)
        if self._present is not None:
            self._groups.retire(self._present.order)
        for gate in group.gates.values():
            gate.change_group()
        group.since = self._patched_at = now
        self._present, self._ordered, self._wanted_since, self._has_warned = group, None, math.inf, False
        self.rows = self._subscribe(source, group.unattached.append)
