"""A mapping's checkpoints as Kafka and Redis hold them. Reading them creates nothing and fences nobody."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.errors import StopError
from bridge.kafka.log import entries
from bridge.kafka.state_topic import StateTopic
from bridge.mirror.acquire import check_agree, newest
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.ports import OffsetStore, RedisState


@dataclass(frozen=True, slots=True)
class StoredPositions:
    kafka: Mapping[int, Committed] = field(default_factory=dict)
    redis: RedisState = field(default_factory=RedisState)

    @property
    def latest(self) -> dict[int, Committed]:
        vgroups = sorted({*self.kafka, *self.redis.checkpoints})
        found = {v: newest(self.kafka.get(v), self.redis.checkpoints.get(v)) for v in vgroups}
        return {vgroup: stored for vgroup, stored in found.items() if stored}

    @property
    def vgroups(self) -> set[int]:
        return {*self.kafka, *self.redis.checkpoints, *self.redis.offsets}

    def checkpoint(self, vgroup: int) -> Checkpoint | None:
        stored = newest(self.kafka.get(vgroup), self.redis.checkpoints.get(vgroup))
        return stored.checkpoint if stored else None

    def position(self, vgroup: int) -> int | None:
        checkpoint = self.checkpoint(vgroup)
        return checkpoint.offset if checkpoint else self.redis.offsets.get(vgroup)

    def check_agree(self, vgroup: int) -> None:
        redis = self.redis
        check_agree(vgroup, self.kafka.get(vgroup), redis.checkpoints.get(vgroup), redis.offsets.get(vgroup))

    def is_lost(self, vgroup: int) -> bool:
        """Whether Kafka lacks the position that Redis has."""
        try:
            self.check_agree(vgroup)
        except StopError:
            return True
        return False


def read_kafka(topic: StateTopic, settled: bool = False) -> dict[str, dict[int, Committed]]:
    """By mapping. `settled` waits for open transactions, which may hide later checkpoints."""
    found: dict[str, dict[int, Committed]] = defaultdict(dict)
    if topic.exists():
        if settled:
            topic.settled_end()
        for (mapping, vgroup), (offset, value) in entries(topic).items():
            checkpoint = Checkpoint.loads(value, f"the topic {topic.name} at offset {offset}")
            found[mapping][vgroup] = Committed(checkpoint, offset)
    return dict(found)


def read_stored_positions(checkpoints: StateTopic, offsets: OffsetStore, mapping: str) -> StoredPositions:
    # Redis is read first. Otherwise a commit in between would make it look ahead of Kafka, which is a fault.
    saved = offsets.load()
    return StoredPositions(read_kafka(checkpoints, settled=True).get(mapping, {}), saved)
