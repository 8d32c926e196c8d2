"""One mapping in one process: its loops, and its status."""

import logging
from collections import deque
from collections.abc import Callable

from bridge.errors import NoOwnTopicsError
from bridge.mirror.audit import Audit
from bridge.mirror.loop import Loop
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Ports, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.reader import Reader
from bridge.mirror.status import STATES, MappingStatus, State, VgroupStatus, state_of, vgroup_status
from bridge.mirror.watch import KafkaWatch, Probe, RedisWatch
from bridge.mirror.worker import Worker

log = logging.getLogger(__name__)

_RATE_WINDOW_S = 5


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
        self._counts: deque[tuple[float, dict[Worker, int]]] = deque()
        self._topic: Topic | None = None
        self._warned: set[Worker] = set()
        self._reader = Reader(policy, ports, self._assign)
        self._watches = (
            Probe(policy, ports, self._reader),
            RedisWatch(policy, ports, self.workers),
            KafkaWatch(policy, ports, self.workers),
        )
        # `done` does not wait for the audit, which may be in a long query, and has nothing to finish.
        self._loops = (self._reader, *self._watches, *([audit.loop] if audit else []))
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
        workers, reading = self.workers(), self._reader.reading
        self._topic = reading.topic if reading else self._topic
        retention_s = self._topic.wal_retention_s if self._topic else -1
        rates, unix_time = self._rates(workers), self._ports.clock.time()
        vgroups = {
            worker: vgroup_status(
                self.name, worker, retention_s, rates[worker], unix_time, worker.audit_status
            )
            for worker in workers
        }
        self._warn_of_expiry(vgroups)
        errors = [loop.backoff.error for loop in (self._reader, *self._watches)]
        states: list[tuple[State, str | None]] = [(state_of(error), str(error)) for error in errors if error]
        states += [(v.state, v.reason and f"Vgroup {v.vgroup}: {v.reason}") for v in vgroups.values()]
        if not (reading and reading.established):
            states.append(("starting", None))
        elif not states:
            states.append(("running", None))
        state, reason = min(states, key=lambda pair: STATES.index(pair[0]))
        return MappingStatus(
            self.name,
            state,
            reason,
            tuple(sorted(vgroups.values(), key=lambda v: v.vgroup)),
            database_vgroups=len(self._topic.vgroups) if self._topic else None,
            unprotected=str(errors[0]) if isinstance(errors[0], NoOwnTopicsError) else None,
        )

    def _assign(self, queue: VgroupQueue, topic: Topic, converters: Converters) -> None:
        worker = Worker(self._policy, self._ports, topic, converters, queue, self._audit)
        self._workers = [*(other for other in self._workers if not other.done), worker]
        self._start(worker)

    def _rates(self, workers: list[Worker]) -> dict[Worker, float]:
        now = self._ports.clock.monotonic()
        self._counts.append((now, {worker: worker.rows for worker in workers}))
        while len(self._counts) > 2 and now - self._counts[1][0] >= _RATE_WINDOW_S:
            self._counts.popleft()
        then, counts = self._counts[0]
        return {worker: (worker.rows - counts.get(worker, 0)) / max(now - then, 1) for worker in workers}

    def _warn_of_expiry(self, vgroups: dict[Worker, VgroupStatus]) -> None:
        halted = {worker for worker, status in vgroups.items() if status.state in ("stopped", "paused")}
        for worker in halted - self._warned if self._topic else ():
            left_s = vgroups[worker].wal_headroom_s
            if self._topic and (left_s is None or left_s > 0):
                log.warning("%s: %s", worker.name, expiry_advice(self._topic, left_s))
        self._warned = halted


def expiry_advice(topic: Topic, headroom_s: float | None) -> str:
    if topic.wal_retention_s < 0:
        return "The WAL does not expire."
    lasts = f"{topic.wal_retention_s:,} s from writing" if headroom_s is None else f"{headroom_s:,.0f} s more"
    name = topic.database.replace("`", "``")
    return (
        f"TDengine keeps the unread WAL for {lasts}. To keep it longer: "
        f"ALTER DATABASE `{name}` WAL_RETENTION_PERIOD {max(86400, 2 * topic.wal_retention_s)}"
    )
