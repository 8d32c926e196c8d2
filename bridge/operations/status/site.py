"""The state of a site: what its replicas report, and stored state where none does.

The field names are those of `status --json`.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.mirror.acquire import check_belongs
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import Identity
from bridge.mirror.mapping import expiry_advice
from bridge.mirror.ports import Topic
from bridge.mirror.status import first_copy, headroom_s, incomplete_tables, shown
from bridge.mirror.wording import for_mapping, holes_advice
from bridge.offsets.replicas import ReplicaStatuses
from bridge.operations.status.live import Live, Report
from bridge.operations.status.snapshots import MappingSnapshot, take_snapshots
from bridge.service.wiring import Services

State = Literal["stopped", "degraded", "unknown", "unowned", "starting", "running", "paused"]
STATES: tuple[State, ...] = ("stopped", "degraded", "unknown", "unowned", "starting", "running", "paused")
"""In the order in which one vgroup's state decides that of the whole."""


@dataclass(frozen=True, slots=True)
class VgroupState:
    vgroup: int
    owner: str | None
    state: State
    reason: str | None = None
    offset: int | None = None
    lag: int | None = None
    rows_per_s: float | None = None
    wal_headroom_s: float | None = None
    wal_expired: bool = False
    """Known only for a vgroup with no owner. An owner stops, or does as `on_gap` says."""
    holes: Sequence[dict[str, Any]] = ()
    """The fields of each `Hole`."""
    backfill: dict[str, Any] | None = None
    incomplete: Sequence[str] = ()
    """The tables that may lack rows in Kafka. `*` stands for those that are too many to name."""
    audit: dict[str, Any] | None = None
    """The fields of an `AuditStatus`. With no owner, it is known only if the audit is off or cannot run."""


@dataclass(frozen=True, slots=True)
class MappingState:
    name: str
    state: State
    reason: str | None
    advice: str | None
    """If nothing reads the WAL: how long it lasts, or what the first run will create."""
    vgroups: list[VgroupState]
    unprotected: str | None
    """The reason again, if the mapping has stopped for lack of the bridge's own TMQ topics."""


@dataclass(frozen=True, slots=True)
class Replica:
    owner: str
    version: str
    state: State
    config_error: str | None


@dataclass(frozen=True, slots=True)
class SiteState:
    name: str
    ok: bool
    replicas: list[Replica]
    mappings: list[MappingState]
    problems: list[str]


class SiteMonitor:
    """`refresh` is slow, and may run on another thread. `state` adds the replicas' reports from Redis."""

    def __init__(self, services: Services, mappings: Sequence[MappingSettings]) -> None:
        self._services = services
        self._mappings = mappings
        self._statuses = ReplicaStatuses(services.redis, services.settings.name)
        self._snapshots: tuple[list[MappingSnapshot], list[str]] = [], []

    def refresh(self) -> None:
        live = Live()
        with suppress(RetryError):
            live = Live(self._statuses.read())

        def needs_wal(name: str, topic: Topic) -> bool:
            return not live.vgroups(name).keys() >= set(topic.vgroups)

        self._snapshots = take_snapshots(self._services, self._mappings, needs_wal)

    def state(self) -> SiteState:
        found, problems = self._snapshots
        live: Live | None = None
        try:
            live = Live(self._statuses.read())
        except BridgeError as error:
            problems = list(dict.fromkeys([*problems, str(error)]))
        mappings = [_mapping(snapshot, live, time.time()) for snapshot in found]
        replicas = [
            Replica(report["owner"], report["version"], report["state"], report["config_error"])
            for report in sorted(live.replicas if live else (), key=lambda report: report["owner"])
        ]
        ok = (
            not problems
            and all(mapping.state in ("starting", "running", "paused") for mapping in mappings)
            and not any(replica.config_error for replica in replicas)
        )
        return SiteState(self._services.settings.name, ok, replicas, mappings, problems)


def _mapping(snapshot: MappingSnapshot, live: Live | None, unix_time: float) -> MappingState:
    name = snapshot.mapping.name
    claims, reports = (live.vgroups(name), live.mappings(name)) if live else ({}, [])
    is_starting = any(report["state"] == "starting" for report in reports)
    idle: State = "unknown" if live is None else "starting" if is_starting else "unowned"
    stored = (
        replace(_stored(snapshot, vgroup, idle, unix_time), audit=_foreseen_audit(snapshot))
        for vgroup in sorted({*snapshot.vgroups, *claims})
    )
    vgroups = [_claimed(claims[v.vgroup], v) if v.vgroup in claims else v for v in stored]
    states: list[tuple[State, str | None]] = [(report["state"], report["reason"]) for report in reports]
    states += [(v.state, v.reason and f"Vgroup {v.vgroup}: {v.reason}") for v in vgroups]
    # A replica that has no vgroup calls the mapping running, even when it is paused.
    states = [pair for pair in states if pair[0] != "running" or any(v.state == "running" for v in vgroups)]
    states = states or [(idle, None)]
    # Rows that may be missing make a mapping degraded, also while it is paused or no replica runs it.
    states += [("degraded", f"Vgroup {v.vgroup}: {v.reason}") for v in vgroups if v.incomplete]
    protection = None if reports else snapshot.protection
    foreseen = protection.text if protection and protection.state == "cannot run" else None
    if foreseen:
        states.append(("stopped", foreseen))
    state, reason = min(states, key=lambda pair: STATES.index(pair[0]))
    halted = [v for v in vgroups if v.state in ("stopped", "paused", "unowned") and v.offset is not None]
    upcoming = protection.text if protection and protection.state == "at first run" else None
    advice = _advice(snapshot.topic, halted) or upcoming
    unprotected = foreseen or next(filter(None, (report.get("unprotected") for report in reports)), None)
    return MappingState(name, state, reason, advice, vgroups, unprotected)


def _claimed(claim: Report, stored: VgroupState) -> VgroupState:
    """Gives what the owner reports. A worker that could not acquire knows no position and no holes."""
    keys = ("owner", "state", "reason", "audit") if claim["offset"] is None else asdict(stored)
    live = {key: claim[key] for key in keys if key in claim}
    return replace(stored, wal_expired=False, **live)


def _foreseen_audit(snapshot: MappingSnapshot) -> dict[str, Any] | None:
    if snapshot.mapping.audit.mode == "off":
        return asdict(AuditStatus("off"))
    return asdict(AuditStatus("unavailable", snapshot.audit_obstacle)) if snapshot.audit_obstacle else None


def _stored(snapshot: MappingSnapshot, vgroup: int, idle: State, unix_time: float) -> VgroupState:
    topic, checkpoint = snapshot.topic, snapshot.stored.checkpoint(vgroup)
    if checkpoint is None:
        return VgroupState(vgroup, None, idle, offset=snapshot.stored.position(vgroup))
    holes = shown(checkpoint.holes)
    copy = first_copy(holes)
    state = VgroupState(
        vgroup,
        None,
        idle if checkpoint.state == "running" else checkpoint.state,
        checkpoint.reason or holes_advice(snapshot.mapping.name, holes),
        checkpoint.offset,
        holes=[asdict(hole) for hole in holes],
        backfill=asdict(copy) if copy else None,
        incomplete=incomplete_tables(holes),
    )
    if topic is None:
        return state
    try:
        identity = Identity(topic.cluster, topic.database, checkpoint.identity.kafka_cluster)
        check_belongs({vgroup: snapshot.stored.latest[vgroup]}, identity, topic)
    except StopError as error:
        return replace(state, state="stopped", reason=str(for_mapping(snapshot.mapping.name, error)))
    written_after = checkpoint.written_after
    if snapshot.wal and (wal := snapshot.wal.ranges.get(vgroup)):
        state = replace(
            state, lag=max(wal.end - checkpoint.offset, 0), wal_expired=checkpoint.offset < wal.begin
        )
        written_after = written_after if state.lag else snapshot.wal.read_after
    left_s = headroom_s(topic.wal_retention_s, written_after, unix_time)
    return replace(state, wal_headroom_s=0 if state.wal_expired else left_s)


def _advice(topic: Topic | None, halted: list[VgroupState]) -> str | None:
    if topic is None or not halted:
        return None
    if any(vgroup.wal_expired for vgroup in halted):
        return "Unread WAL has expired. With `on_gap: backfill`, the bridge copies the stored rows instead."
    known = [max(v.wal_headroom_s, 0) for v in halted if v.wal_headroom_s is not None]
    return expiry_advice(topic, min(known) if len(known) == len(halted) else None)
