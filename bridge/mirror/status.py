"""What a mapping tells about itself. The field names are those of `/status`."""

from dataclasses import dataclass, field, replace

from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import ALL_TABLES, Committed
from bridge.mirror.holes import COPIED, Hole, Holes, of_cause, own_holes
from bridge.mirror.past_repairs import PastRepair
from bridge.mirror.ports import Topic
from bridge.mirror.troubles import State, Trouble

OWN_STATES: tuple[State, ...] = ("stopped", "degraded", "starting", "running", "paused")
"""Those that a replica can give itself. The others take a view of the whole site."""


@dataclass(frozen=True, slots=True)
class VgroupStatus:
    vgroup: int
    state: State
    reason: str | None
    """That of its main trouble. Its mapping's `troubles` has them all."""
    offset: int | None
    lag: int | None
    """In WAL versions, which are not rows. None while TDengine does not answer."""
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
    backfill_left_s: float | None = None
    """An estimate."""


@dataclass(frozen=True, slots=True)
class FormerVgroup:
    """One that the process had until its subscription ended."""

    vgroup: int
    offset: int
    wal_headroom_s: float | None


@dataclass(frozen=True, slots=True)
class MappingStatus:
    name: str
    state: State
    reason: str | None
    """That of its main trouble."""
    vgroups: tuple[VgroupStatus, ...]
    """Those that this process owns."""
    database_vgroups: int | None = None
    """How many the database has. None until TDengine has said."""
    unprotected: str | None = None
    """The reason again, if the mapping has stopped for lack of the bridge's own TMQ topics."""
    troubles: tuple[Trouble, ...] = ()
    former_vgroups: tuple[FormerVgroup, ...] = ()
    """Empty once it has subscribed again."""
    database: str | None = None
    wal_retention_s: int | None = None
    """Negative if the WAL does not expire."""
    repairs: tuple[PastRepair, ...] = ()
    """The last ones that this process has made."""


@dataclass(frozen=True, slots=True)
class StoredMapping:
    """What the services hold about all of a mapping's vgroups, whoever owns them."""

    name: str
    topic: Topic | None = None
    checkpoints: dict[int, Committed] = field(default_factory=dict)
    dead_letter_topic: str | None = None


def headroom_s(retention_s: int, written_after: float | None, unix_time: float) -> float | None:
    if written_after is None or retention_s < 0:
        return None
    return min(written_after + retention_s - unix_time, retention_s)


def shown(holes: Holes) -> Holes:
    """Leaves out the cursors and filters, which can be long and mean nothing to a reader."""
    return tuple(replace(hole, cursor="", described="", within=None, outside=None) for hole in holes)


def first_copy(holes: Holes) -> Hole | None:
    return next(iter(of_cause(own_holes(holes), *COPIED) or of_cause(holes, "export")), None)


def incomplete_tables(holes: Holes) -> tuple[str, ...]:
    waiting = (hole for hole in holes if hole.cause not in COPIED)
    return tuple(dict.fromkeys(table for hole in waiting for table in hole.tables or [ALL_TABLES]))
