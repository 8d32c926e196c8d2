"""The consumer group that a mapping's replicas share, and when to make it anew."""

import logging
import math
from contextlib import suppress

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
        self._member: tuple[Source, Route] | None = None
        self._dropped_at = -math.inf
        self._pause_s = _FIRST_PAUSE_S

    def join(self, topic: Topic, route: Route) -> Source:
        source = self._upstream.join(topic, route)
        self._member = source, route
        return source

    def renew_addresses(self) -> None:
        """Called when TMQ has failed to reach a vnode, and before the source from `join` is closed."""
        quiet_s = self._clock.monotonic() - self._dropped_at
        if self._member is None or quiet_s < self._pause_s:
            return
        source, route = self._member
        # In an outage this raises, or shows a vgroup with no leader. No new address would help then.
        topic = self._upstream.topic()
        if not topic.leaders:
            return
        _refuse_foreign_offsets(source, topic)
        log.warning("%s makes its consumer group anew, to learn where the vgroups are", self._policy.name)
        self._upstream.drop_group(topic, route)
        self._dropped_at = self._clock.monotonic()
        is_new_cause = quiet_s > 2 * _LONGEST_PAUSE_S
        self._pause_s = _FIRST_PAUSE_S if is_new_cause else min(2 * self._pause_s, _LONGEST_PAUSE_S)


def _refuse_foreign_offsets(source: Source, topic: Topic) -> None:
    """The bridge never commits, so an offset is another program's, and the drop would erase it."""
    for vgroup in topic.vgroups:
        with suppress(UnreachableError):
            if source.committed([vgroup]):
                raise StopError(
                    f"The mapping's consumer group cannot reach a vgroup of {topic.database!r}. It has "
                    "committed offsets, so another program uses it and the bridge will not drop it. "
                    "Give the mapping another `name`."
                )
