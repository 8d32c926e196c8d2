"""The state of a vgroup as far as the services tell it, without a report from its owner."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

from bridge.errors import StopError
from bridge.mirror import troubles
from bridge.mirror.acquire import check_belongs
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import Identity
from bridge.mirror.ports import WalRange
from bridge.mirror.status import StoredMapping, first_copy, headroom_s, incomplete_tables, shown
from bridge.mirror.troubles import State, Trouble
from bridge.mirror.wording import for_mapping
from bridge.status.states import VgroupState


@dataclass(frozen=True, slots=True)
class Inspection:
    """What a command finds out beyond the checkpoints. A replica's page goes without it."""

    read_at: float | None = None
    offsets: Mapping[int, int] = field(default_factory=dict)
    """Redis's plain positions, which count where there is no checkpoint."""
    wal: Mapping[int, WalRange] = field(default_factory=dict)
    wal_read_after: float | None = None
    """A Unix time at which no vgroup had passed the end that `wal` has for it."""
    audit: AuditStatus | None = None
    """Only if it is off or cannot run."""
    obstacle: str | None = None
    """Why a replica could not have its own TMQ topics."""
    upcoming: str | None = None
    """What the first run will create."""


def stored_vgroup(
    stored: StoredMapping, inspection: Inspection, vgroup: int, idle: State, unix_time: float
) -> tuple[VgroupState, Trouble | None]:
    """Also gives a stop or a pause. Without either, the vgroup has the state `idle`."""
    audit = asdict(inspection.audit) if inspection.audit else None
    state = VgroupState(
        vgroup, None, idle, offset=inspection.offsets.get(vgroup), audit=audit, read_at=inspection.read_at
    )
    if (committed := stored.checkpoints.get(vgroup)) is None:
        return state, None
    checkpoint, topic = committed.checkpoint, stored.topic
    holes = shown(checkpoint.holes)
    copy = first_copy(holes)
    state = replace(
        state,
        offset=checkpoint.offset,
        holes=[asdict(hole) for hole in holes],
        backfill=asdict(copy) if copy else None,
        incomplete=incomplete_tables(holes),
    )
    halt = None
    if checkpoint.state == "stopped":
        halt = troubles.stopped(stored.name, checkpoint.reason or "")
    elif checkpoint.state == "paused":
        halt = troubles.paused(stored.name)
    if topic is not None:
        try:
            identity = Identity(topic.cluster, topic.database, checkpoint.identity.kafka_cluster)
            check_belongs({vgroup: committed}, identity, topic)
        except StopError as error:
            halt = troubles.of_error(for_mapping(stored.name, error))
        else:
            state = _with_wal(state, inspection, topic.wal_retention_s, checkpoint.written_after, unix_time)
    if halt is None:
        return state, None
    return replace(state, state=halt.state or idle, reason=halt.reason), replace(halt, vgroups=(vgroup,))


def _with_wal(
    state: VgroupState,
    inspection: Inspection,
    retention_s: int,
    written_after: float | None,
    unix_time: float,
) -> VgroupState:
    wal, offset = inspection.wal.get(state.vgroup), state.offset or 0
    if wal is None:
        # An idle vgroup's checkpoint is old too. So without the WAL's range, its age is no sign of expiry.
        left_s = headroom_s(retention_s, written_after, unix_time)
        return replace(state, wal_headroom_s=left_s if left_s and left_s > 0 else None)
    lag = max(wal.end - offset, 0)
    if offset < wal.begin:
        return replace(state, lag=lag, wal_expired=True, wal_headroom_s=0)
    left_s = headroom_s(retention_s, written_after if lag else inspection.wal_read_after, unix_time)
    return replace(state, lag=lag, wal_headroom_s=left_s)
