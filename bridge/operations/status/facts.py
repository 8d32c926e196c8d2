"""What TDengine, Kafka and Redis hold about each mapping. A service that is down leaves a hole."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError
from bridge.mirror.ports import RedisState, Topic
from bridge.operations.positions.stored import StoredPositions, read_kafka
from bridge.operations.positions.wal import Wal, read_wal
from bridge.service.wiring import Services, Wiring

_AT_ONCE = 16

T = TypeVar("T")


@dataclass(slots=True)
class Facts:
    mapping: MappingSettings
    topic: Topic | None = None
    wal: Wal | None = None
    positions: StoredPositions = field(default_factory=StoredPositions)

    @property
    def vgroups(self) -> list[int]:
        return sorted({*(self.topic.vgroups if self.topic else ()), *self.positions.vgroups})


def gather(
    services: Services, mappings: Sequence[MappingSettings], needs_wal: Callable[[str, Topic], bool]
) -> tuple[list[Facts], list[str]]:
    """And what could not be read. All services are asked at once, so an outage costs one time-out."""
    problems: list[str] = []

    def outcome(future: Future[T]) -> T | None:
        try:
            return future.result()
        except BridgeError as error:
            problems.append(str(error))
            return None

    def ask_tdengine(facts: Facts) -> None:
        with closing(Wiring(services, facts.mapping)) as wiring:
            facts.topic = wiring.topic()
            if needs_wal(facts.mapping.name, facts.topic):
                facts.wal = read_wal(wiring, facts.topic)

    found = [Facts(mapping) for mapping in mappings]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        kafka = pool.submit(read_kafka, services.checkpoints)
        redis = [pool.submit(Wiring(services, mapping).offsets.load) for mapping in mappings]
        tdengine = [pool.submit(ask_tdengine, facts) for facts in found]
    checkpoints = outcome(kafka) or {}
    for facts, saved, asked in zip(found, redis, tdengine, strict=True):
        outcome(asked)
        facts.positions = StoredPositions(
            checkpoints.get(facts.mapping.name, {}), outcome(saved) or RedisState()
        )
    return found, list(dict.fromkeys(problems))
