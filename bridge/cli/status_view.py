"""How `status` looks."""

import time
from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group
from rich.text import Text

from bridge.cli.output import STYLES, styled, table
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.holes import Hole
from bridge.mirror.wording import duration, holes_advice
from bridge.operations.audit import UNAUDITED
from bridge.operations.status.site import MappingState, SiteState, VgroupState
from bridge.operations.wording import listed

# These columns appear only when some vgroup has a value for them.
_OPTIONAL = ("Backfill", ">Incomplete", ">Audited", ">Repaired", ">Unrepaired", ">Surplus")
_HEADERS = ("Mapping", ">Vgroup", "Owner", "State", ">Position", ">Lag", ">Rows/s", ">WAL left", *_OPTIONAL)
_NEAR_S = 900
# The alert TmqBridgeAuditBehind has the same bound.
_BEHIND_S = 300


def view(site: SiteState) -> Group:
    rows = [row for mapping in site.mappings for row in _rows(mapping)]
    shown = [at for at, name in enumerate(_HEADERS) if name not in _OPTIONAL or any(row[at] for row in rows)]
    grid = table((_HEADERS[at] for at in shown), ([row[at] for at in shown] for row in rows))
    notes = [note for mapping in site.mappings for note in _notes(mapping)]
    notes += [
        Text(f"{replica.owner} has refused a new configuration: {replica.config_error}", "yellow")
        for replica in site.replicas
        if replica.config_error
    ]
    notes += [Text(problem, "red") for problem in site.problems]
    return Group(_title(site), Text(), grid, *([Text(), *notes] if notes else []))


def _title(site: SiteState) -> Text:
    if site.replicas:
        versions = ", ".join(sorted({replica.version for replica in site.replicas}))
        running = f"{len(site.replicas)} replica{'s' * (len(site.replicas) > 1)}, version {versions}"
    else:
        running = "no bridge reports to Redis"
    return Text.assemble((site.name, "bold"), f": {running}")


def _rows(mapping: MappingState) -> Iterator[tuple[str | Text | int | None, ...]]:
    if not mapping.vgroups:
        yield mapping.name, None, None, styled(mapping.state), None, None, None, None, *[""] * len(_OPTIONAL)
    for v in mapping.vgroups:
        rate = None if v.rows_per_s is None else f"{v.rows_per_s:,.0f}"
        copy = f"{v.backfill['share']:.0%}, {v.backfill['rows']:,} rows" if v.backfill else ""
        incomplete = "many" if ALL_TABLES in v.incomplete else len(v.incomplete) or ""
        position = v.offset, v.lag, rate, _headroom(v)
        yield mapping.name, v.vgroup, v.owner, styled(v.state), *position, copy, incomplete, *_audit(v)


def _audit(vgroup: VgroupState) -> list[str | Text]:
    """How far it has come, and what it has found."""
    if (audit := vgroup.audit) is None:
        return [""] * 4
    if (until := audit["audited_until"]) is not None:
        reach = f"to {duration(time.time() - until)} ago"
    else:
        reach = "not yet" if audit["state"] in ("starting", "running") else audit["state"]
    counts = audit["missing_rows"] + audit["different_rows"], audit["unrepaired_rows"], audit["surplus_rows"]
    style = STYLES["degraded"] if _audit_trouble(vgroup) else ""
    return [Text(reach, style), *(f"{count:,}" if count else "" for count in counts)]


def _audit_trouble(vgroup: VgroupState) -> str | None:
    if (audit := vgroup.audit) is None:
        return None
    if audit["state"] == "unavailable":
        return f"{UNAUDITED} {audit['reason']}"
    if vgroup.state in ("paused", "stopped"):
        # The audit rests meanwhile.
        return None
    if audit["state"] == "failing":
        return f"The audit has failed, and will try again: {audit['reason']}"
    if (audit["overdue_s"] or 0) > _BEHIND_S:
        return f"The audit is {duration(audit['overdue_s'])} behind its schedule."
    return None


def _headroom(vgroup: VgroupState) -> Text | None:
    if vgroup.wal_expired:
        return Text("expired", STYLES["stopped"])
    left_s = vgroup.wal_headroom_s
    return None if left_s is None else Text(duration(left_s), "red" if left_s < _NEAR_S else "")


def _notes(mapping: MappingState) -> Iterator[Text]:
    reasons: dict[str, list[int]] = defaultdict(list)
    for vgroup in mapping.vgroups:
        # A vgroup's reason names its holes, unless it has an error to tell.
        advice = holes_advice(mapping.name, tuple(Hole(**hole) for hole in vgroup.holes))
        for reason in dict.fromkeys(filter(None, [vgroup.reason, advice, _audit_trouble(vgroup)])):
            reasons[reason].append(vgroup.vgroup)
    style = STYLES["stopped" if mapping.state == "stopped" else "degraded"]
    if mapping.reason and not mapping.reason.endswith(tuple(reasons)):
        yield Text.assemble((f"{mapping.name} is {mapping.state}: ", style), mapping.reason)
    for reason, vgroups in reasons.items():
        yield Text.assemble((f"{mapping.name}, {listed(vgroups)}: ", style), reason)
    if mapping.advice:
        yield Text(f"{mapping.name}: {mapping.advice}")
