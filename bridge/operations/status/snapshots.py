"""What TDengine, Kafka and Redis hold about each mapping. What a service that is down holds is left out."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError
from bridge.mirror.ports import RedisState, Topic
from bridge.mirror.troubles import of_error
from bridge.operations.audit import audit_obstacle
from bridge.operations.positions.stored import StoredPositions, read_kafka
from bridge.operations.positions.wal import WalInspector, WalRanges
from bridge.operations.protection import Protection, foresee
from bridge.service.wiring import Services, Wiring

_AT_ONCE = 16

T = TypeVar("T")


@dataclass(slots=True)
class MappingSnapshot:
    mapping: MappingSettings
    topic: Topic | None = None
    protection: Protection | None = None
    audit_obstacle: str | None = None
    wal: WalRanges | None = None
    stored: StoredPositions = field(default_factory=StoredPositions)

    @property
    def vgroups(self) -> list[int]:
        return sorted({*(self.topic.vgroups if self.topic else ()), *self.stored.vgroups})


def take_snapshots(
    services: Services,
    mappings: Sequence[MappingSettings],
    needs_wal: Callable[[str, Topic], bool],
    down: Collection[str] = (),
) -> tuple[list[MappingSnapshot], list[str]]:
    """Gives a snapshot of each mapping, and the errors that it met.

    All services are asked at once, so an outage costs one time-out.
    `down` may have "tdengine" and "kafka", which are then not asked.
    """
    settings, problems = services.settings, []

    def outcome(future: Future[T]) -> T | None:
        try:
            return future.result()
        except BridgeError as error:
            problems.append(of_error(error).reason)
            return None

    def ask_tdengine(snapshot: MappingSnapshot) -> None:
        if "tdengine" in down:
            return
        mapping = snapshot.mapping
        with closing(Wiring(services, mapping)) as wiring:
            snapshot.topic = topic = wiring.topic()
            snapshot.protection = foresee(wiring, topic)
            if needs_wal(mapping.name, topic):
                snapshot.wal = WalInspector(settings, mapping, wiring.catalog, topic).read()
                snapshot.audit_obstacle = audit_obstacle(wiring, topic)

    snapshots = [MappingSnapshot(mapping) for mapping in mappings]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        kafka = None if "kafka" in down else pool.submit(read_kafka, services.checkpoints)
        redis = [pool.submit(Wiring(services, mapping).offsets.load) for mapping in mappings]
        tdengine = [pool.submit(ask_tdengine, snapshot) for snapshot in snapshots]
    checkpoints = (outcome(kafka) if kafka else None) or {}
    for snapshot, saved, asked in zip(snapshots, redis, tdengine, strict=True):
        outcome(asked)
        snapshot.stored = StoredPositions(
            checkpoints.get(snapshot.mapping.name, {}), outcome(saved) or RedisState()
        )
    return snapshots, list(dict.fromkeys(problems))
