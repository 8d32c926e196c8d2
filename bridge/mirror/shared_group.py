"""The consumer group that a mapping's replicas share, and when to make it anew."""

import logging
import math
from contextlib import closing, suppress

from bridge.errors import StopError, UnreachableError
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Ports, Route, Source, Topic

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 5
_LONGEST_PAUSE_S = 600


class SharedGroup:
    """Joins the group, on the reader's thread.

    A group keeps the addresses that its vgroups had when it was made, so after a move it may ask a node that
    is gone. Only dropping the group mends that. A replica whose own network fails sees the same error, and a
    drop stalls all the others, so a process waits twice as long after each drop before the next.
    """

    def __init__(self, policy: Policy, ports: Ports) -> None:
        self._policy = policy
        self._upstream = ports.upstream
        self._clock = ports.clock
        self._addresses_doubted = False
        self._dropped_at = -math.inf
        self._pause_s = _FIRST_PAUSE_S

    def doubt_addresses(self) -> None:
        """TMQ has just failed to reach a vnode."""
        self._addresses_doubted = True

    def forget_doubt(self) -> None:
        """An outage explains the failure."""
        self._addresses_doubted = False

    def join(self, topic: Topic, route: Route) -> Source:
        doubted, self._addresses_doubted = self._addresses_doubted, False
        quiet_s = self._clock.monotonic() - self._dropped_at
        # While a vgroup has no leader, no address would reach it.
        if doubted and topic.leaders and quiet_s >= self._pause_s:
            self._refuse_foreign_offsets(topic, route)
            log.warning("%s makes its consumer group anew, to learn where the vgroups are", self._policy.name)
            self._upstream.drop_group(topic, route)
            self._dropped_at = self._clock.monotonic()
            is_new_cause = quiet_s > 2 * _LONGEST_PAUSE_S
            self._pause_s = _FIRST_PAUSE_S if is_new_cause else min(2 * self._pause_s, _LONGEST_PAUSE_S)
        return self._upstream.join(topic, route)

    def _refuse_foreign_offsets(self, topic: Topic, route: Route) -> None:
        """The bridge never commits, so an offset is another program's, and the drop would erase it."""
        with closing(self._upstream.join(topic, route)) as source:
            for vgroup in topic.vgroups:
                with suppress(UnreachableError):
                    if source.committed([vgroup]):
                        raise StopError(
                            f"The mapping's consumer group cannot reach a vgroup of {topic.database!r}. It "
                            "has committed offsets, so another program uses it and the bridge will not drop "
                            "it. Give the mapping another `name`, or run DROP CONSUMER GROUP."
                        )
