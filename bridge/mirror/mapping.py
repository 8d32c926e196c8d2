"""One mapping in one process: its loops, and its status."""

from collections.abc import Callable

from bridge.mirror.audit import Audit
from bridge.mirror.loop import Loop
from bridge.mirror.monitor import MappingMonitor
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Ports, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.reader import Reader
from bridge.mirror.status import MappingStatus, StoredMapping
from bridge.mirror.watch import KafkaProbe, KafkaWatch, RedisWatch, TDengineProbe, Watches
from bridge.mirror.worker import Worker


class Mirror:
    """Starts a mapping's reader and watches, and a worker for each vgroup that the reader is given.

    The process's main thread calls its public methods. `start` makes a loop run, on a thread of its own or
    under a test's scheduler.
    """

    def __init__(
        self, policy: Policy, ports: Ports, start: Callable[[Loop], None], audit: Audit | None = None
    ) -> None:
        self.name = policy.name
        self._policy = policy
        self._ports = ports
        self._start = start
        self._audit = audit
        self._workers: list[Worker] = []
        self._reader = Reader(policy, ports, self._assign)
        watches = Watches(
            TDengineProbe(policy, ports, self._reader),
            KafkaProbe(policy, ports, self.workers),
            RedisWatch(policy, ports, self.workers),
            KafkaWatch(policy, ports, self.workers),
        )
        self._monitor = MappingMonitor(policy, ports.clock, self._reader, watches)
        self._watches = watches.tdengine_probe, watches.redis, watches.kafka
        # `done` waits neither for the audit nor for Kafka's probe. Either may be in a long call, and has
        # nothing to finish.
        self._loops = (self._reader, *self._watches, watches.kafka_probe, *([audit.loop] if audit else []))
        for loop in (self._reader.private_groups, *self._loops):
            start(loop)

    def workers(self) -> list[Worker]:
        return [worker for worker in self._workers if not worker.queue.closed]

    def close(self) -> None:
        """Asks each loop to end. Workers commit what they hold, and the reader leaves the group."""
        for worker in self._workers:
            worker.queue.close()
        for loop in self._loops:
            loop.closing = True
            loop.wake.set()

    @property
    def done(self) -> bool:
        loops = self._reader, self._reader.private_groups, *self._watches, *self._workers
        return all(loop.done for loop in loops)

    def survey(self) -> MappingStatus:
        """Called by one thread, about once a second."""
        return self._monitor.look(self.workers())

    @property
    def stored(self) -> StoredMapping:
        return self._monitor.stored

    def _assign(self, queue: VgroupQueue, topic: Topic, converters: Converters) -> None:
        worker = Worker(self._policy, self._ports, topic, converters, queue, self._audit)
        self._workers = [*(other for other in self._workers if not other.done), worker]
        self._start(worker)
