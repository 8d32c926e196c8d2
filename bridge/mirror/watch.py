"""The slow loops of a mapping, which keep its reader and workers off a service that hangs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bridge.errors import BridgeError, RetryError, StopError
from bridge.mirror.checkpoint import Committed
from bridge.mirror.loop import Backoff, Loop
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Ports
from bridge.mirror.reader import Reader
from bridge.mirror.worker import Worker


class RedisWatch(Loop):
    """Tells workers of commands, and brings Redis up to date after an outage or a flush."""

    def __init__(self, policy: Policy, ports: Ports, workers: Callable[[], Sequence[Worker]]) -> None:
        super().__init__(f"{policy.name}/redis")
        self.backoff = Backoff(policy.name, ports.clock)
        self.checkpoints: Mapping[int, Committed] = {}
        """Every vgroup's, as just read. Empty while Redis is down."""
        self._policy = policy
        self._redis = ports.redis
        self._workers = workers

    def step(self) -> float:
        if self.closing:
            self.done = True
            return 0
        try:
            saved = self._redis.load()
            self.checkpoints = saved.checkpoints
            for worker in self._workers():
                vgroup, ours = worker.queue.vgroup, worker.stored
                theirs = saved.checkpoints.get(vgroup)
                sequence = theirs.checkpoint.sequence if theirs else 0
                worker.announce(sequence)
                if ours and (sequence < ours.checkpoint.sequence or vgroup not in saved.offsets):
                    self._redis.save(vgroup, ours)
        except BridgeError as error:
            self.checkpoints = {}
            self.backoff.note(RetryError(str(error)))
        else:
            self.backoff.clear()
        return self._policy.watch_s


class KafkaWatch(Loop):
    """Tells workers of a command whose Redis write was lost. A busy worker learns it by being fenced."""

    def __init__(self, policy: Policy, ports: Ports, workers: Callable[[], Sequence[Worker]]) -> None:
        super().__init__(f"{policy.name}/kafka")
        self.backoff = Backoff(policy.name, ports.clock)
        self._policy = policy
        self._kafka = ports.kafka
        self._workers = workers
        self._seen: dict[Worker, Committed | None] = {}

    def step(self) -> float:
        if self.closing:
            self.done = True
            return 0
        before, self._seen = self._seen, {worker: worker.stored for worker in self._workers()}
        idle = [worker for worker, stored in self._seen.items() if stored and stored == before.get(worker)]
        try:
            found = self._kafka.peek() if idle else {}
        except BridgeError as error:
            return self.backoff.note(RetryError(str(error)))
        self.backoff.clear()
        for worker in idle:
            if stored := found.get(worker.queue.vgroup):
                worker.announce(stored.checkpoint.sequence)
        return self._policy.recheck_s


class KafkaProbe(Loop):
    """Asks Kafka a small question, since a producer notices an outage late, and an idle one never."""

    def __init__(self, policy: Policy, ports: Ports, workers: Callable[[], Sequence[Worker]]) -> None:
        super().__init__(f"{policy.name}/kafka-probe")
        self.backoff = Backoff(policy.name, ports.clock)
        self.answered_at = ports.clock.monotonic()
        self._policy = policy
        self._kafka = ports.kafka
        self._clock = ports.clock
        self._workers = workers

    def step(self) -> float:
        if self.closing:
            self.done = True
            return 0
        asked_at = self._clock.monotonic()
        try:
            self._kafka.probe(has_checkpoints=any(worker.stored for worker in self._workers()))
        except BridgeError as error:
            return self.backoff.note(RetryError(str(error)))
        self.answered_at = self._clock.monotonic()
        self.backoff.clear()
        return _rest_s(self._policy, self.answered_at - asked_at)


class TDengineProbe(Loop):
    """Asks TDengine's catalog about the topic, since polls just stay empty while the server is down.

    It hands each answer to the reader, which so learns when the topic is gone or has changed.
    """

    def __init__(self, policy: Policy, ports: Ports, reader: Reader) -> None:
        super().__init__(f"{policy.name}/probe")
        self.backoff = Backoff(policy.name, ports.clock)
        self._policy = policy
        self._upstream = ports.upstream
        self._clock = ports.clock
        self._reader = reader

    def step(self) -> float:
        if self.closing:
            self.done = True
            return 0
        if (reading := self._reader.reading) is None:
            self.backoff.clear()
            return self._policy.probe_s
        asked_at = self._clock.monotonic()
        try:
            self._reader.reconsider(reading, self._upstream.topic())
        except StopError:
            self._reader.reconsider(reading, None)
        except BridgeError as error:
            self.backoff.note(error)
        else:
            self.backoff.clear()
        return _rest_s(self._policy, self._clock.monotonic() - asked_at)


@dataclass(frozen=True, slots=True)
class Watches:
    tdengine_probe: TDengineProbe
    kafka_probe: KafkaProbe
    redis: RedisWatch
    kafka: KafkaWatch


def _rest_s(policy: Policy, took_s: float) -> float:
    """After a slow answer the next question comes sooner, so that slowness does not pass for silence."""
    return max(policy.probe_s - took_s, policy.probe_s / 4)
