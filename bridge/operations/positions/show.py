"""Each vgroup's stored position, beside its WAL. The field names are those of `offsets show --json`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bridge.config.mapping import MappingSettings
from bridge.mirror.checkpoint import State
from bridge.operations.status.facts import Facts, gather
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


def read_positions(services: Services, mappings: Sequence[MappingSettings]) -> Positions:
    found, problems = gather(services, mappings, lambda *_: True)
    return Positions(
        [MappingPositions(f.mapping.name, [_position(f, v) for v in f.vgroups]) for f in found], problems
    )


def _position(facts: Facts, vgroup: int) -> VgroupPosition:
    positions = facts.positions
    checkpoint, in_kafka = positions.checkpoint(vgroup), positions.kafka.get(vgroup)
    wal = facts.wal.ranges.get(vgroup) if facts.wal else None
    return VgroupPosition(
        vgroup=vgroup,
        state=checkpoint.state if checkpoint else None,
        offset=positions.position(vgroup),
        kafka_offset=in_kafka.checkpoint.offset if in_kafka else None,
        redis_offset=positions.redis.offsets.get(vgroup),
        wal_begin=wal.begin if wal else None,
        wal_end=wal.end if wal else None,
    )
