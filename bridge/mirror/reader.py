"""The one loop of a mapping that polls TMQ. It keeps a reading of the topic alive."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from bridge.errors import BridgeError, ResubscribeError, StopError, UnreachableError
from bridge.mirror.loop import Backoff, Loop, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Ports, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.safe.private_groups import PrivateGroups
from bridge.mirror.safe.reading import SafeReading
from bridge.mirror.shared_group import SharedGroup

log = logging.getLogger(__name__)


class Reader(Loop):
    """Subscribes, steps the reading, and after any error closes it and subscribes again.

    Closing a reading closes its queues, which ends their workers. `step` runs on the reader's own thread.
    Other threads may look at `reading` and `answered_at`, and call `reconsider`.
    """

    def __init__(
        self, policy: Policy, ports: Ports, assigned: Callable[[VgroupQueue, Topic, Converters], None]
    ) -> None:
        super().__init__(f"{policy.name}/reader")
        self.backoff = Backoff(policy.name, ports.clock)
        self.reading: SafeReading | None = None
        self.private_groups = PrivateGroups(policy, ports, self.wake)
        """A loop that must run beside this one, and that ends after it."""
        self._policy = policy
        self._ports = ports
        self._assigned = assigned
        self._outdated: SafeReading | None = None
        self._shared_group = SharedGroup(policy, ports)
        self._described_at = self._polled_at = -math.inf

    @property
    def answered_at(self) -> float:
        """Since this monotonic time, both TDengine's catalog and TMQ's client have answered.

        Each has a connection of its own, and either can hang alone.
        """
        return min(self._described_at, self._polled_at)

    def reconsider(self, reading: SafeReading, topic: Topic | None) -> None:
        """Takes what the catalog said while `reading` was open. None ends the reading in any case."""
        if topic is None or not _is_same(topic, reading.topic):
            self._outdated = reading
        else:
            reading.topic = topic
            self._described_at = self._ports.clock.monotonic()

    def step(self) -> float:
        if self.closing:
            self._unsubscribe()
            self.private_groups.closing = self.done = True
            self.private_groups.wake.set()
            return 0
        if wait_s := self.backoff.wait_s:
            return wait_s
        try:
            if self.reading is not None:
                return self._read(self.reading)
            # TDengine refuses a subscription while it drops the last reading's private group.
            if not self.private_groups.is_idle:
                return self._policy.poll_s
            self._subscribe()
            return 0
        except Exception as error:
            cause = error if isinstance(error, BridgeError) else unexpected(error)
            # The cause is noted first, because leaving a server that hangs takes a while.
            wait_s = self.backoff.note(
                cause, self._policy.retry_stop_s if isinstance(cause, StopError) else None
            )
            self._unsubscribe()
            return wait_s

    def _read(self, reading: SafeReading) -> float:
        if reading is self._outdated:
            raise ResubscribeError(f"The topic {reading.topic.name!r} has changed")
        try:
            wait_s = reading.step()
        except UnreachableError:
            self._shared_group.renew_addresses()
            raise
        self._polled_at = self._ports.clock.monotonic()
        if reading.established:
            self.backoff.clear()
        return wait_s

    def _subscribe(self) -> None:
        ports, upstream = self._ports, self._ports.upstream
        try:
            topic = upstream.topic()
        except StopError:
            ports.undescribed()
            raise
        route = upstream.route(topic)
        converters = ports.converters(topic)

        def assigned(queue: VgroupQueue) -> None:
            self._assigned(queue, topic, converters)

        source, groups = self._shared_group.join(topic, route), self.private_groups
        self._described_at = self._polled_at = ports.clock.monotonic()
        self.reading = SafeReading(
            source, groups, topic, route, self._policy, ports, self.wake, assigned, self._rebalanced
        )
        # The identity in a checkpoint must be that of the server that the consumer has reached.
        self.reconsider(self.reading, upstream.topic())

    def _rebalanced(self, vgroups: list[int]) -> None:
        log.info("%s has vgroups: %s", self._policy.name, ", ".join(map(str, vgroups)) or "none")
        self._ports.observer.rebalanced()

    def _unsubscribe(self) -> None:
        reading, self.reading = self.reading, None
        if reading is not None:
            reading.close()


def _is_same(one: Topic, other: Topic) -> bool:
    now = replace(
        one, wal_retention_s=other.wal_retention_s, leaders=other.leaders, leaderless=other.leaderless
    )
    return now == other
