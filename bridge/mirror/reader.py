"""The one loop of a mapping that makes TMQ calls. It keeps a subscription alive."""

import logging
from collections.abc import Callable
from dataclasses import replace

from bridge.errors import BridgeError, ResubscribeError, StopError, UnreachableError
from bridge.mirror.loop import Backoff, Loop, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Ports, Topic, Unprotected
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.subscription import Subscription

log = logging.getLogger(__name__)


class Reader(Loop):
    def __init__(
        self, policy: Policy, ports: Ports, assigned: Callable[[VgroupQueue, Topic, Converters], None]
    ) -> None:
        super().__init__(f"{policy.name}/reader")
        self.backoff = Backoff(policy.name, ports.clock)
        self.subscription: Subscription | None = None
        self._policy = policy
        self._ports = ports
        self._assigned = assigned
        self._outdated: Subscription | None = None
        self._unreachable = False
        """TMQ has just failed to reach a vnode."""

    def reconsider(self, subscription: Subscription, topic: Topic | None) -> None:
        """Given what the catalog said while `subscription` was open. None: the topic is gone."""
        if topic is None or not _is_same(topic, subscription.topic):
            self._outdated = subscription
        else:
            subscription.topic = topic

    def step(self) -> float:
        if self.closing:
            self._unsubscribe()
            self.done = True
            return 0
        if wait_s := self.backoff.wait_s:
            return wait_s
        try:
            if self.subscription is None:
                self._subscribe()
                return 0
            return self._read(self.subscription)
        except Exception as error:
            self._unsubscribe()
            cause = error if isinstance(error, BridgeError) else unexpected(error)
            return self.backoff.note(
                cause, self._policy.retry_stop_s if isinstance(cause, StopError) else None
            )

    def _read(self, subscription: Subscription) -> float:
        if subscription is self._outdated:
            raise ResubscribeError(f"The topic {subscription.topic.name!r} has changed")
        try:
            wait_s = subscription.step()
        except UnreachableError:
            self._unreachable = True
            raise
        if subscription.established:
            self.backoff.clear()
        return wait_s

    def _subscribe(self) -> None:
        upstream = self._ports.upstream
        unreachable, self._unreachable = self._unreachable, False
        topic = upstream.topic()
        route = Unprotected(topic.name, "")
        if unreachable and topic.leaders:
            # No outage explains it. A group keeps the addresses that its vgroups had when it was made.
            log.warning("%s makes its consumer group anew, to learn where the vgroups are", self._policy.name)
            upstream.drop_group(topic, route)
        converters = self._ports.converters(topic, route)
        self.subscription = Subscription(
            upstream.join(topic, route),
            topic,
            self._policy,
            self._ports.clock,
            self.wake,
            lambda queue: self._assigned(queue, topic, converters),
            self._rebalanced,
        )
        # The identity in a checkpoint must be that of the server that the consumer has reached.
        self.reconsider(self.subscription, upstream.topic())

    def _rebalanced(self, vgroups: list[int]) -> None:
        log.info("%s has vgroups: %s", self._policy.name, ", ".join(map(str, vgroups)) or "none")
        self._ports.observer.rebalanced()

    def _unsubscribe(self) -> None:
        subscription, self.subscription = self.subscription, None
        if subscription is not None:
            subscription.close()


def _is_same(one: Topic, other: Topic) -> bool:
    return replace(one, wal_retention_s=other.wal_retention_s, leaders=other.leaders) == other
