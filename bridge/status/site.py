"""Joins what the replicas report with the stored state of the vgroups that none of them reports."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from bridge.mirror import troubles
from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import Hole
from bridge.mirror.past_repairs import KEPT_REPAIRS, PastRepair
from bridge.mirror.status import StoredMapping
from bridge.mirror.troubles import State, Trouble
from bridge.status.live import Live, Report
from bridge.status.states import MappingState, Replica, SiteState, VgroupState
from bridge.status.stored import Inspection, stored_vgroup

_WELL: tuple[State, ...] = ("starting", "running", "paused")
_ALWAYS_KNOWN = ("owner", "state", "reason", "audit")
_FIGURES = tuple(field.name for field in fields(VgroupState))

Part = TypeVar("Part", AuditStatus, Hole, PastRepair)


def site_state(name: str, live: Live, mappings: list[MappingState], problems: list[str]) -> SiteState:
    replicas = [
        Replica(report["owner"], report["version"], report["state"], report["config_error"])
        for report in sorted(live.replicas, key=lambda report: report["owner"])
    ]
    ok = (
        not problems
        and all(mapping.state in _WELL for mapping in mappings)
        and not any(replica.config_error for replica in replicas)
    )
    return SiteState(name, ok, replicas, mappings, problems)


def mapping_state(
    stored: StoredMapping, inspection: Inspection, live: Live, unix_time: float
) -> MappingState:
    name, topic = stored.name, stored.topic
    claims, reports = live.vgroups(name), live.mappings(name)
    database = topic.database if topic else _reported(reports, "database")
    retention_s = topic.wal_retention_s if topic else _reported(reports, "wal_retention_s")
    is_starting = any(report["state"] == "starting" for report in reports)
    idle: State = "starting" if is_starting else "unowned" if live.has_redis else "unknown"
    former = {v["vgroup"]: v for report in reports for v in report.get("former_vgroups", ())}

    vgroups, found = [], list(_reported_troubles(reports, claims))
    numbers = {*(topic.vgroups if topic else ()), *stored.checkpoints, *inspection.offsets, *claims}
    for number in sorted(numbers):
        vgroup, halt = stored_vgroup(stored, inspection, number, idle, unix_time)
        if number in claims:
            vgroups.append(_claimed(claims[number], vgroup))
        else:
            vgroups.append(_with_former(vgroup, former.get(number)))
            found += [halt] if halt else []
    # An owner tells of its own WAL. With none, there must be a sign that some is unread.
    unread = [v for v in vgroups if v.owner is None and (v.lag or (v.lag is None and v.vgroup in former))]
    expiring = tuple(v.vgroup for v in unread if troubles.wal_is_low(retention_s, v.wal_headroom_s))
    if expiring and database and retention_s:
        found.append(replace(troubles.low_wal(database, retention_s), vgroups=expiring))
    # The replica that has had to give a vgroup up says why.
    found += _of_absent_owners([v for v in vgroups if v.vgroup not in former], reports)
    found += _of_holes_and_audits(stored, vgroups)
    obstacle = None if reports else inspection.obstacle
    found += [Trouble("stop", obstacle)] if obstacle else []

    every = [_with_safety(trouble, vgroups, retention_s) for trouble in troubles.grouped(found)]
    states = [*(trouble.state for trouble in every), *(vgroup.state for vgroup in vgroups)]
    state = troubles.worst(states, default="running" if reports else idle)
    is_halted = any(v.state in ("stopped", "paused", "unowned") and v.offset is not None for v in vgroups)
    advice = None if reports else inspection.upcoming
    if is_halted and database and retention_s is not None and retention_s >= 0:
        advice = troubles.keep_wal_longer(database, retention_s)
    repairs = [_from_report(PastRepair, repair) for report in reports for repair in report.get("repairs", ())]
    return MappingState(
        name,
        state,
        troubles.main_reason(state, every),
        advice,
        vgroups,
        obstacle or _reported(reports, "unprotected"),
        every,
        sorted(repairs, key=lambda repair: -repair.time)[:KEPT_REPAIRS],
        retention_s,
    )


def _from_report(kind: type[Part], report: Report) -> Part:
    """Passes over unknown fields, since a replica that an upgrade has replaced first may report more."""
    return kind(**{field.name: report[field.name] for field in fields(kind) if field.name in report})


def _reported(reports: Sequence[Report], key: str) -> Any:
    return next((report[key] for report in reports if report.get(key) is not None), None)


def _reported_troubles(reports: Sequence[Report], claims: dict[int, Report]) -> Iterator[Trouble]:
    """Leaves out vgroups that another replica has taken, and holes, which are told for all at once."""
    for report in reports:
        owner = report["owner"]
        for trouble in report.get("troubles", ()):
            own = tuple(vgroup for vgroup in trouble["vgroups"] if claims[vgroup]["owner"] == owner)
            if trouble["kind"] not in ("hole", "dead_letters") and (own or not trouble["vgroups"]):
                yield Trouble(trouble["kind"], trouble["reason"], own, (owner,))


def _claimed(claim: Report, stored: VgroupState) -> VgroupState:
    """Gives what the owner reports. A worker that could not acquire knows no position and no holes."""
    if claim["offset"] is None:
        return replace(stored, **{key: claim[key] for key in _ALWAYS_KNOWN if key in claim})
    return replace(stored, wal_expired=False, read_at=None, **{k: claim[k] for k in _FIGURES if k in claim})


def _with_former(vgroup: VgroupState, former: Report | None) -> VgroupState:
    """Its last owner knows better than the checkpoint up to when there was nothing to read."""
    if former is None or vgroup.lag is not None or former["wal_headroom_s"] is None:
        return vgroup
    if vgroup.offset is not None and vgroup.offset < former["offset"]:
        return vgroup
    return replace(vgroup, wal_headroom_s=max(former["wal_headroom_s"], vgroup.wal_headroom_s or -math.inf))


def _of_absent_owners(vgroups: list[VgroupState], reports: Sequence[Report]) -> Iterator[Trouble]:
    if unseen := tuple(v.vgroup for v in vgroups if v.state == "unknown"):
        yield replace(troubles.UNSEEN, vgroups=unseen)
    # Replicas that cannot subscribe say why, and one more of them would not help.
    is_explained = reports and all(r["state"] != "running" and not r["vgroups"] for r in reports)
    if not is_explained and (unowned := tuple(v.vgroup for v in vgroups if v.state == "unowned")):
        yield replace(troubles.UNOWNED, vgroups=unowned)


def _of_holes_and_audits(stored: StoredMapping, vgroups: list[VgroupState]) -> Iterator[Trouble]:
    holes = {
        v.vgroup: tuple(_from_report(Hole, hole | {"tables": tuple(hole["tables"])}) for hole in v.holes)
        for v in vgroups
    }
    yield from troubles.of_holes(stored.name, stored.dead_letter_topic, holes)
    for vgroup in vgroups:
        if vgroup.audit and (
            trouble := troubles.of_audit(_from_report(AuditStatus, vgroup.audit), vgroup.state)
        ):
            yield replace(trouble, vgroups=(vgroup.vgroup,))


def _with_safety(trouble: Trouble, vgroups: list[VgroupState], retention_s: int | None) -> Trouble:
    if trouble.vgroups:
        concerned = [v for v in vgroups if v.vgroup in trouble.vgroups]
    else:
        concerned = [v for v in vgroups if v.owner is None or v.owner in trouble.replicas]
    if vgroups and not concerned:
        return replace(trouble, safety=troubles.OTHERS_MIRROR)
    return troubles.with_safety(trouble, retention_s, [v.wal_headroom_s for v in concerned])
