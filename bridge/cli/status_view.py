"""How `status` looks."""

import time
from collections.abc import Iterator

from rich.console import Group
from rich.text import Text

from bridge.cli.output import STYLES, styled, table
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.troubles import wal_is_low
from bridge.mirror.wording import duration, rate
from bridge.operations.wording import listed, plural
from bridge.status.states import MappingState, SiteState, VgroupState

# These columns appear only when some vgroup has a value for them.
_OPTIONAL = ("Backfill", ">Incomplete", ">Audited", ">Repaired", ">Unrepaired", ">Surplus")
_HEADERS = ("Mapping", ">Vgroup", "Owner", "State", ">Position", ">Lag", ">Rows/s", ">WAL left", *_OPTIONAL)
# With `--watch`, the figures of a vgroup that has no owner are seldom read. Older ones show their age.
_FRESH_S = 10


def view(site: SiteState) -> Group:
    rows = [row for mapping in site.mappings for row in _rows(mapping)]
    shown = [at for at, name in enumerate(_HEADERS) if name not in _OPTIONAL or any(row[at] for row in rows)]
    grid = table((_HEADERS[at] for at in shown), ([row[at] for at in shown] for row in rows))
    notes = [note for mapping in site.mappings for note in _notes(mapping, len(site.replicas) > 1)]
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
        running = f"{len(site.replicas)} {plural('replica', len(site.replicas))}, version {versions}"
    else:
        running = "no bridge reports to Redis"
    return Text.assemble((site.name, "bold"), f": {running}")


def _rows(mapping: MappingState) -> Iterator[tuple[str | Text | int | None, ...]]:
    if not mapping.vgroups:
        yield mapping.name, None, None, styled(mapping.state), None, None, None, None, *[""] * len(_OPTIONAL)
    for v in mapping.vgroups:
        rows = None if v.rows_per_s is None else rate(v.rows_per_s)
        copy = f"{v.backfill['share']:.0%}, {v.backfill['rows']:,} rows" if v.backfill else ""
        if v.backfill_left_s is not None:
            copy += f", {duration(v.backfill_left_s)} left"
        incomplete = "many" if ALL_TABLES in v.incomplete else len(v.incomplete) or ""
        position = _with_age(v.offset, v), _with_age(v.lag, v), rows, _headroom(v, mapping.wal_retention_s)
        audit = _audit(v, any(t.kind == "audit" and v.vgroup in t.vgroups for t in mapping.troubles))
        yield mapping.name, v.vgroup, v.owner, styled(v.state), *position, copy, incomplete, *audit


def _with_age(figure: int | None, vgroup: VgroupState) -> str | int | None:
    age_s = time.time() - vgroup.read_at if vgroup.read_at else 0
    return f"{figure} ({duration(age_s)} ago)" if figure is not None and age_s > _FRESH_S else figure


def _audit(vgroup: VgroupState, has_trouble: bool) -> list[str | Text]:
    """Gives the cells that say how far the audit has come, and what it has found."""
    if (audit := vgroup.audit) is None:
        return [""] * 4
    if (until := audit["audited_until"]) is not None:
        reach = f"to {duration(time.time() - until)} ago"
    else:
        reach = "not yet" if audit["state"] in ("starting", "running") else audit["state"]
    counts = audit["missing_rows"] + audit["different_rows"], audit["unrepaired_rows"], audit["surplus_rows"]
    style = STYLES["degraded"] if has_trouble else ""
    return [Text(reach, style), *(f"{count:,}" if count else "" for count in counts)]


def _headroom(vgroup: VgroupState, retention_s: int | None) -> Text | None:
    if vgroup.wal_expired:
        return Text("expired", STYLES["stopped"])
    left_s = vgroup.wal_headroom_s
    return (
        None if left_s is None else Text(duration(left_s), "red" if wal_is_low(retention_s, left_s) else "")
    )


def _notes(mapping: MappingState, has_several_replicas: bool) -> Iterator[Text]:
    for trouble in mapping.troubles:
        who = f"{mapping.name}, {listed(trouble.vgroups)}"
        if not trouble.vgroups:
            where = f" on {', '.join(trouble.replicas)}" if has_several_replicas else ""
            who = f"{mapping.name} is {trouble.state}{where}"
        yield Text.assemble((f"{who}: ", STYLES[trouble.state or "warning"]), trouble.reason)
        yield Text(f"  {trouble.safety}")
    if mapping.advice and not any(mapping.advice in trouble.reason for trouble in mapping.troubles):
        yield Text(f"{mapping.name}: {mapping.advice}")
