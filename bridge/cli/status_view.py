"""How `status` looks."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group
from rich.text import Text

from bridge.cli.output import STYLES, duration, styled, table
from bridge.operations.positions.editor import listed
from bridge.operations.status.site import MappingState, SiteState, VgroupState

_HEADERS = ("Mapping", ">Vgroup", "Owner", "State", ">Position", ">Lag", ">Rows/s", ">WAL left")
_NEAR_S = 900


def view(site: SiteState) -> Group:
    is_copying = any(vgroup.backfill for mapping in site.mappings for vgroup in mapping.vgroups)
    headers = (*_HEADERS, "Backfill") if is_copying else _HEADERS
    rows = (row[: len(headers)] for mapping in site.mappings for row in _rows(mapping))
    notes = [note for mapping in site.mappings for note in _notes(mapping)]
    notes += [
        Text(f"{replica.owner} has refused a new configuration: {replica.config_error}", "yellow")
        for replica in site.replicas
        if replica.config_error
    ]
    notes += [Text(problem, "red") for problem in site.problems]
    return Group(_title(site), Text(), table(headers, rows), *([Text(), *notes] if notes else []))


def _title(site: SiteState) -> Text:
    if site.replicas:
        versions = ", ".join(sorted({replica.version for replica in site.replicas}))
        running = f"{len(site.replicas)} replica{'s' * (len(site.replicas) > 1)}, version {versions}"
    else:
        running = "no bridge reports to Redis"
    return Text.assemble((site.name, "bold"), f": {running}")


def _rows(mapping: MappingState) -> Iterator[tuple[str | Text | int | None, ...]]:
    if not mapping.vgroups:
        yield mapping.name, None, None, styled(mapping.state), None, None, None, None, ""
    for v in mapping.vgroups:
        rate = None if v.rows_per_s is None else f"{v.rows_per_s:,.0f}"
        copy = f"{v.backfill['share']:.0%}, {v.backfill['rows']:,} rows" if v.backfill else ""
        yield mapping.name, v.vgroup, v.owner, styled(v.state), v.offset, v.lag, rate, _headroom(v), copy


def _headroom(vgroup: VgroupState) -> Text | None:
    if vgroup.wal_expired:
        return Text("expired", STYLES["stopped"])
    left_s = vgroup.wal_headroom_s
    return None if left_s is None else Text(duration(left_s), "red" if left_s < _NEAR_S else "")


def _notes(mapping: MappingState) -> Iterator[Text]:
    reasons: dict[str, list[int]] = defaultdict(list)
    for vgroup in mapping.vgroups:
        if vgroup.reason:
            reasons[vgroup.reason].append(vgroup.vgroup)
    style = STYLES["stopped" if mapping.state == "stopped" else "degraded"]
    if mapping.reason and not mapping.reason.endswith(tuple(reasons)):
        yield Text.assemble((f"{mapping.name} is {mapping.state}: ", style), mapping.reason)
    for reason, vgroups in reasons.items():
        yield Text.assemble((f"{mapping.name}, {listed(vgroups)}: ", style), reason)
    if mapping.advice:
        yield Text(f"{mapping.name}: {mapping.advice}")
