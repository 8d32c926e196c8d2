"""The one loop of a mapping that makes TMQ calls. It keeps a subscription alive."""

from collections.abc import Callable
from dataclasses import replace

from bridge.mirror.errors import BridgeError, ResubscribeError, StopError
from bridge.mirror.lane import Lane
from bridge.mirror.loop import Loop, Trouble, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Ports, Topic
from bridge.mirror.subscription import Subscription


class Reader(Loop):
    def __init__(
        self, policy: Policy, ports: Ports, assigned: Callable[[Lane, Topic, Converters], None]
    ) -> None:
        super().__init__(f"{policy.name}/reader")
        self.trouble = Trouble(policy.name, ports.clock)
        self.subscription: Subscription | None = None
        self._policy = policy
        self._ports = ports
        self._assigned = assigned
        self._outdated: Subscription | None = None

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
        if wait_s := self.trouble.wait_s:
            return wait_s
        try:
            if self.subscription is None:
                self._subscribe()
                return 0
            if self.subscription is self._outdated:
                raise ResubscribeError(f"The topic {self.subscription.topic.name!r} has changed")
            wait_s = self.subscription.step()
            if self.subscription.established:
                self.trouble.clear()
            return wait_s
        except Exception as error:
            self._unsubscribe()
            cause = error if isinstance(error, BridgeError) else unexpected(error)
            return self.trouble.note(
                cause, self._policy.retry_stop_s if isinstance(cause, StopError) else None
            )

    def _subscribe(self) -> None:
        upstream = self._ports.upstream
        topic = upstream.topic()
        converters = upstream.converters(topic)
        self.subscription = Subscription(
            upstream.subscribe(topic),
            topic,
            self._policy,
            self._ports,
            self.wake,
            lambda lane: self._assigned(lane, topic, converters),
        )
        # The identity in a checkpoint must be that of the server that the consumer has reached.
        self.reconsider(self.subscription, upstream.topic())

    def _unsubscribe(self) -> None:
        subscription, self.subscription = self.subscription, None
        if subscription is not None:
            subscription.close()


def _is_same(one: Topic, other: Topic) -> bool:
    return replace(one, wal_retention_s=other.wal_retention_s) == other
