"""Finds out the state of a site for a command, which may run on any machine."""

import time
from collections.abc import Sequence
from contextlib import suppress

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, RetryError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.ports import Topic
from bridge.mirror.status import StoredMapping
from bridge.mirror.troubles import of_error
from bridge.offsets.replicas import ReplicaStatuses
from bridge.operations.status.snapshots import MappingSnapshot, take_snapshots
from bridge.service.wiring import Services
from bridge.status.live import Live
from bridge.status.site import mapping_state, site_state
from bridge.status.states import SiteState
from bridge.status.stored import Inspection


class SiteMonitor:
    """`refresh` is slow, and may run on another thread. `state` adds the replicas' reports from Redis."""

    def __init__(self, services: Services, mappings: Sequence[MappingSettings]) -> None:
        self._services = services
        self._mappings = mappings
        self._statuses = ReplicaStatuses(services.redis, services.settings.name)
        self._found: tuple[list[tuple[StoredMapping, Inspection]], list[str]] = [], []

    def refresh(self) -> None:
        live = Live()
        with suppress(RetryError):
            live = Live(self._statuses.read())

        def needs_wal(name: str, topic: Topic) -> bool:
            return not live.vgroups(name).keys() >= set(topic.vgroups)

        snapshots, problems = take_snapshots(self._services, self._mappings, needs_wal, self._outages(live))
        self._found = [(self._stored(each), _inspection(each)) for each in snapshots], problems

    def state(self) -> SiteState:
        found, problems = self._found
        try:
            live = Live(self._statuses.read())
        except BridgeError as error:
            live, problems = Live(has_redis=False), list(dict.fromkeys([*problems, of_error(error).reason]))
        mappings = [mapping_state(stored, inspection, live, time.time()) for stored, inspection in found]
        return site_state(self._services.settings.name, live, mappings, problems)

    def _outages(self, live: Live) -> set[str]:
        """The services that no replica reaches. Asking them would only delay that news by a time-out."""
        each = [
            {trouble["kind"] for trouble in report.get("troubles", ()) if not trouble["vgroups"]}
            for mapping in self._mappings
            for report in live.mappings(mapping.name)
        ]
        return set.intersection(*each) if each else set()

    def _stored(self, snapshot: MappingSnapshot) -> StoredMapping:
        dead_letter_topic = self._services.settings.dead_letter_topic(snapshot.mapping)
        return StoredMapping(snapshot.mapping.name, snapshot.topic, snapshot.stored.latest, dead_letter_topic)


def _inspection(snapshot: MappingSnapshot) -> Inspection:
    wal, protection, audit = snapshot.wal, snapshot.protection, None
    if snapshot.mapping.audit.mode == "off":
        audit = AuditStatus("off")
    elif snapshot.audit_obstacle:
        audit = AuditStatus("unavailable", snapshot.audit_obstacle)
    return Inspection(
        read_at=time.time(),
        offsets=snapshot.stored.redis.offsets,
        wal=wal.ranges if wal else {},
        wal_read_after=wal.read_after if wal else None,
        audit=audit,
        obstacle=protection.text if protection and protection.state == "cannot run" else None,
        upcoming=protection.text if protection and protection.state == "at first run" else None,
    )
