"""Each vgroup's stored position, beside its WAL. The field names are those of `offsets show --json`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bridge.config.mapping import MappingSettings
from bridge.mirror.checkpoint import State
from bridge.operations.status.snapshots import MappingSnapshot, take_snapshots
from bridge.service.wiring import Services


@dataclass(frozen=True, slots=True)
class VgroupPosition:
    vgroup: int
    state: State | None
    offset: int | None
    kafka_offset: int | None
    redis_offset: int | None
    wal_begin: int | None
    wal_end: int | None


@dataclass(frozen=True, slots=True)
class MappingPositions:
    name: str
    vgroups: list[VgroupPosition]


@dataclass(frozen=True, slots=True)
class Positions:
    mappings: list[MappingPositions]
    problems: list[str]
    notes: list[str]


def read_positions(services: Services, mappings: Sequence[MappingSettings]) -> Positions:
    snapshots, problems = take_snapshots(services, mappings, lambda *_: True)
    found = [MappingPositions(s.mapping.name, [_position(s, v) for v in s.vgroups]) for s in snapshots]
    notes = [
        f"{s.mapping.name} has no TMQ topic yet to tell its WAL. {s.protection.text}"
        for s in snapshots
        if s.protection and s.wal is None and not problems
    ]
    return Positions(found, problems, notes)


def _position(snapshot: MappingSnapshot, vgroup: int) -> VgroupPosition:
    positions = snapshot.stored
    checkpoint, in_kafka = positions.checkpoint(vgroup), positions.kafka.get(vgroup)
    wal = snapshot.wal.ranges.get(vgroup) if snapshot.wal else None
    return VgroupPosition(
        vgroup=vgroup,
        state=checkpoint.state if checkpoint else None,
        offset=positions.position(vgroup),
        kafka_offset=in_kafka.checkpoint.offset if in_kafka else None,
        redis_offset=positions.redis.offsets.get(vgroup),
        wal_begin=wal.begin if wal else None,
        wal_end=wal.end if wal else None,
    )
