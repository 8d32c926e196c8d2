"""Works out the state of one mapping in this process, from what its loops know."""

import logging
from collections import deque
from collections.abc import Sequence

from bridge.errors import NoOwnTopicsError
from bridge.mirror import troubles
from bridge.mirror.past_repairs import KEPT_REPAIRS, PastRepair
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Clock, Topic
from bridge.mirror.reader import Reader
from bridge.mirror.status import FormerVgroup, MappingStatus, StoredMapping, VgroupStatus
from bridge.mirror.troubles import Trouble
from bridge.mirror.vgroup_monitor import Evidence, VgroupMonitor
from bridge.mirror.watch import Watches
from bridge.mirror.worker import Worker

log = logging.getLogger(__name__)


class MappingMonitor:
    """It calls no service, so that it can tell of one that hangs. One thread uses it, about once a second."""

    def __init__(self, policy: Policy, clock: Clock, reader: Reader, watches: Watches) -> None:
        self._policy = policy
        self._clock = clock
        self._reader = reader
        self._watches = watches
        self._topic: Topic | None = None
        self._monitors: dict[Worker, VgroupMonitor] = {}
        self._former: list[VgroupMonitor] = []
        self._repairs: deque[PastRepair] = deque(maxlen=KEPT_REPAIRS)
        self._warned: set[Worker] = set()

    @property
    def stored(self) -> StoredMapping:
        checkpoints = dict(self._watches.redis.checkpoints)
        return StoredMapping(self._policy.name, self._topic, checkpoints, self._policy.dead_letter_topic)

    def look(self, workers: Sequence[Worker]) -> MappingStatus:
        policy, reading = self._policy, self._reader.reading
        now, unix_time = self._clock.monotonic(), self._clock.time()
        topic = self._topic = reading.topic if reading else self._topic
        is_established = reading is not None and reading.established
        self._follow(workers if topic else (), is_established)

        outages = self._outages(now, is_subscribed=reading is not None)
        found = self._failures()
        if not (is_established or self._reader.backoff.error):
            found.append(troubles.SUBSCRIBING)
        statuses: dict[Worker, VgroupStatus] = {}
        former: list[FormerVgroup] = []
        if topic:
            evidence = Evidence(now, unix_time, topic, now - self._reader.answered_at, outages)
            for worker, monitor in self._monitors.items():
                statuses[worker], own = monitor.look(evidence)
                found += own
            former += filter(
                None, (each.as_former(topic.wal_retention_s, unix_time) for each in self._former)
            )
            self._warn_of_expiry(topic, statuses)
        vgroups = sorted(statuses.values(), key=lambda status: status.vgroup)
        found += troubles.of_holes(
            policy.name, policy.dead_letter_topic, {v.vgroup: v.holes for v in vgroups}
        )

        # Every loop meets an outage, each in its own words. The probe's words stand for them all.
        found = [trouble for trouble in found if all(trouble.kind != outage.kind for outage in outages)]
        retention_s = topic.wal_retention_s if topic else None
        headrooms = {v.vgroup: v.wal_headroom_s for v in former} | {
            v.vgroup: v.wal_headroom_s for v in vgroups
        }
        every = tuple(
            troubles.with_safety(each, retention_s, [headrooms[v] for v in each.vgroups or headrooms])
            for each in troubles.grouped([*outages, *found])
        )
        state = troubles.worst([*(each.state for each in every), *(v.state for v in vgroups)])
        error = self._reader.backoff.error
        return MappingStatus(
            policy.name,
            state,
            troubles.main_reason(state, every),
            tuple(vgroups),
            database_vgroups=len(topic.vgroups) if topic else None,
            unprotected=str(error) if isinstance(error, NoOwnTopicsError) else None,
            troubles=every,
            former_vgroups=tuple(former),
            database=topic.database if topic else None,
            wal_retention_s=retention_s,
            repairs=tuple(self._repairs),
        )

    def _follow(self, workers: Sequence[Worker], is_established: bool) -> None:
        """Keeps a monitor for each worker, and the last ones for as long as there is no subscription."""
        before = self._monitors
        self._monitors = {w: before.get(w) or VgroupMonitor(self._policy, w) for w in workers}
        self._former = [] if is_established or workers else list(before.values()) or self._former
        for worker in before | self._monitors:
            while worker.repairs:
                self._repairs.append(worker.repairs.popleft())

    def _outages(self, now: float, is_subscribed: bool) -> list[Trouble]:
        """Of the services whose last answer is too old. One failed question alone is no outage."""
        limit_s, watches, found = self._policy.silence_s, self._watches, []
        if is_subscribed and now - self._reader.answered_at > limit_s:
            error = watches.tdengine_probe.backoff.error
            silence = troubles.silent("tdengine", "TDengine", limit_s)
            found.append(troubles.of_error(error, "tdengine") if error else silence)
        if now - watches.kafka_probe.answered_at > limit_s:
            error = watches.kafka_probe.backoff.error
            silence = troubles.silent("kafka", "Kafka", limit_s)
            found.append(troubles.of_error(error, "kafka") if error else silence)
        return found

    def _failures(self) -> list[Trouble]:
        found = []
        if error := self._reader.backoff.error:
            found.append(troubles.of_error(error))
        if error := self._watches.kafka.backoff.error:
            found.append(troubles.of_error(error, "kafka"))
        if error := self._watches.redis.backoff.error:
            found.append(troubles.of_error(error, "redis"))
        return found

    def _warn_of_expiry(self, topic: Topic, statuses: dict[Worker, VgroupStatus]) -> None:
        halted = {worker for worker, status in statuses.items() if status.state in ("stopped", "paused")}
        for worker in halted - self._warned:
            left_s = statuses[worker].wal_headroom_s
            if left_s is None or left_s > 0:
                log.warning("%s: %s", worker.name, troubles.expiry_advice(topic, left_s))
        self._warned = halted
