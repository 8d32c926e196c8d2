"""The page's short lines on vgroups, copies, the audit and past repairs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bridge.mirror.past_repairs import PastRepair
from bridge.mirror.troubles import STATES
from bridge.mirror.wording import duration
from bridge.status.states import VgroupState


@dataclass(frozen=True, slots=True)
class Copy:
    cause: str
    share: float
    """That of the slowest vgroup, which decides when it ends."""
    text: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def states_of(vgroups: Sequence[VgroupState]) -> str:
    counts = Counter(vgroup.state for vgroup in vgroups)
    return ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])


def copies_of(vgroups: Sequence[VgroupState]) -> Iterator[Copy]:
    copies = [(v.backfill, v.backfill_left_s) for v in vgroups if v.backfill]
    for cause in dict.fromkeys(hole["cause"] for hole, _ in copies):
        holes = [hole for hole, _ in copies if hole["cause"] == cause]
        lefts = [left_s for hole, left_s in copies if hole["cause"] == cause and left_s is not None]
        left = f"about {duration(max(lefts))} left" if len(lefts) == len(holes) else "time left unknown"
        rows = counted(sum(hole["rows"] for hole in holes), "row")
        text = f"{left}. {rows} sent by {counted(len(holes), 'unfinished vgroup')}."
        yield Copy(cause, min(hole["share"] for hole in holes), text)


def audit_reach(vgroups: Sequence[VgroupState], now: float) -> str:
    """How far the audit has come on all of them."""
    audits = [v.audit for v in vgroups if v.audit]
    if not audits or len(audits) < len(vgroups):
        return "unknown"
    for audit in audits:
        if audit["audited_until"] is None:
            return "not yet" if audit["state"] in ("starting", "running") else str(audit["state"])
    return f"to {duration(now - min(audit['audited_until'] for audit in audits))} ago"


def audit_findings(vgroups: Sequence[VgroupState]) -> list[str]:
    audits = [v.audit for v in vgroups if v.audit]
    counts = {
        "repaired": sum(audit["missing_rows"] + audit["different_rows"] for audit in audits),
        "unrepaired": sum(audit["unrepaired_rows"] for audit in audits),
        "surplus": sum(audit["surplus_rows"] for audit in audits),
    }
    return [f"{counted(count, 'row')} {word}" for word, count in counts.items() if count]


def repair_line(repair: PastRepair) -> str:
    if repair.cause is None:
        return f"Vgroup {repair.vgroup}: the audit sent {counted(repair.rows or 0, 'row')}."
    if repair.rows:
        return f"Vgroup {repair.vgroup}: a copy ({repair.cause}) sent {counted(repair.rows, 'row')}."
    return f"Vgroup {repair.vgroup}: a hole ({repair.cause}) was closed."
