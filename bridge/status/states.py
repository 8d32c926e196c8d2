"""The state of a site. The field names are those of `status --json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bridge.mirror.past_repairs import PastRepair
from bridge.mirror.troubles import State, Trouble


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
    backfill_left_s: float | None = None
    read_at: float | None = None
    """With no owner: the Unix time at which a command read the position and the lag."""


@dataclass(frozen=True, slots=True)
class MappingState:
    name: str
    state: State
    reason: str | None
    advice: str | None
    """If nothing reads the WAL: how to keep it longer, or what the first run will create."""
    vgroups: list[VgroupState]
    unprotected: str | None
    """The reason again, if the mapping has stopped for lack of the bridge's own TMQ topics."""
    troubles: list[Trouble]
    repairs: list[PastRepair]
    """The last ones of the replicas that run now, newest first."""
    wal_retention_s: int | None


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
