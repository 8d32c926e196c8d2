"""What a mapping tells about itself. The field names are those of `/status`."""

from dataclasses import dataclass, replace
from typing import Literal

from bridge.errors import BridgeError, StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.holes import COPIED, Hole, Holes, of_cause
from bridge.mirror.wording import HELD_UP, holes_advice
from bridge.mirror.worker import Worker

State = Literal["stopped", "degraded", "starting", "running", "paused"]
STATES: tuple[State, ...] = ("stopped", "degraded", "starting", "running", "paused")
"""In the order in which one vgroup's state decides that of the whole."""


@dataclass(frozen=True, slots=True)
class VgroupStatus:
    vgroup: int
    state: State
    reason: str | None
    offset: int | None
    lag: int | None
    """In WAL versions, which are not rows."""
    rows_per_s: float
    wal_headroom_s: float | None
    """The least time for which TDengine still keeps the oldest unread entry."""
    holes: Holes = ()
    """What Kafka may lack. The next two fields, and the audit's `unrepaired_rows`, sum them up."""
    backfill: Hole | None = None
    """The first one whose stored rows are being copied."""
    incomplete: tuple[str, ...] = ()
    """The tables of the others. `*` stands for those that are too many to name."""
    audit: AuditStatus | None = None


@dataclass(frozen=True, slots=True)
class MappingStatus:
    name: str
    state: State
    reason: str | None
    vgroups: tuple[VgroupStatus, ...]
    """Those that this process owns."""
    database_vgroups: int | None = None
    """How many the database has. None until TDengine has said."""
    unprotected: str | None = None
    """The reason again, if the mapping has stopped for lack of the bridge's own TMQ topics."""


def state_of(error: BridgeError) -> State:
    return "stopped" if isinstance(error, StopError) else "degraded"


def headroom_s(retention_s: int, written_after: float | None, unix_time: float) -> float | None:
    if written_after is None or retention_s < 0:
        return None
    return min(written_after + retention_s - unix_time, retention_s)


def vgroup_status(
    mapping: str, worker: Worker, retention_s: int, rows_per_s: float, unix_time: float, audit: AuditStatus
) -> VgroupStatus:
    error, queue = worker.backoff.error, worker.queue
    checkpoint = worker.stored.checkpoint if worker.stored else None
    state: State = "running" if worker.running else "starting"
    holes = shown(checkpoint.holes) if checkpoint else ()
    reason = holes_advice(mapping, holes)
    if error is not None:
        state, reason = state_of(error), str(error)
    elif checkpoint is not None and checkpoint.state == "paused":
        state = "paused"
    elif worker.repair_error is not None:
        state, reason = "degraded", f"Its stored rows cannot be read for now. {worker.repair_error}"
    elif reason:
        state = "degraded"
    elif queue.is_held_up:
        state, reason = "degraded", HELD_UP
    written_after = (
        (queue.timeline.likely_after(checkpoint.offset) or checkpoint.written_after) if checkpoint else None
    )
    return VgroupStatus(
        vgroup=queue.vgroup,
        state=state,
        reason=reason,
        offset=checkpoint.offset if checkpoint else None,
        lag=max(queue.wal.end - checkpoint.offset, 0) if checkpoint and queue.wal else None,
        rows_per_s=rows_per_s,
        wal_headroom_s=headroom_s(retention_s, written_after, unix_time),
        holes=holes,
        backfill=first_copy(holes),
        incomplete=incomplete_tables(holes),
        audit=replace(audit, unrepaired_rows=sum(h.lacking for h in of_cause(holes, "audit", "unverified"))),
    )


def shown(holes: Holes) -> Holes:
    """Leaves out the cursors and filters, which can be long and mean nothing to a reader."""
    return tuple(replace(hole, cursor="", within=None, outside=None) for hole in holes)


def first_copy(holes: Holes) -> Hole | None:
    return next(iter(of_cause(holes, *COPIED)), None)


def incomplete_tables(holes: Holes) -> tuple[str, ...]:
    waiting = (hole for hole in holes if hole.cause not in COPIED)
    return tuple(dict.fromkeys(table for hole in waiting for table in hole.tables or [ALL_TABLES]))
