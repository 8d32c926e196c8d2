"""Notices that a topic of rows was deleted, which would otherwise be made again with only the new rows."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from bridge.errors import BridgeError, StopError
from bridge.kafka.cluster import Cluster, TopicInfo

_LOOK_S = 60
# Another replica may have recorded a topic since the ids were read.
_FRESH_S = 10


def deletion_advice(mapping: str, topic: str) -> str:
    return (
        f"The Kafka topic {topic} was deleted, and with it the rows that were sent. Send all stored rows "
        f"again with `tmq-bridge backfill {mapping}`, or go on without them with "
        f"`tmq-bridge holes {mapping} --accept deleted_topic`."
    )


class Deletions:
    """Keeps the id of each topic that a mapping has sent rows to. A topic that is made again has a new id.

    The ids are in the checkpoint topic, whose values `read` gives. The mapping's next transaction writes each
    change, so a topic is on record no later than its first rows. The mapping's worker threads share this.
    """

    def __init__(self, cluster: Cluster, mapping: str, read: Callable[[], Mapping[bytes, bytes]]) -> None:
        self.unwritten: dict[bytes, bytes | None] = {}
        """The records for the next transaction. The sink takes out those that it has committed."""
        self._cluster = cluster
        self._mapping = mapping
        self._read = read
        self._ids: dict[str, str] = {}
        self._suspects: set[str] = set()
        self._read_at = -math.inf
        self._next_look = time.monotonic() + _LOOK_S
        # Its holder may be waiting for open transactions, so the sink's calls do not take it.
        self._lock = threading.Lock()

    def expire(self) -> None:
        """Has the ids read again, since a command or the vgroup's last owner may have changed them."""
        with self._lock:
            self._read_at = -math.inf

    def admit(self, topic: str, describe: Callable[[], TopicInfo]) -> TopicInfo:
        """Stops if the topic was deleted, and otherwise records it. `describe` creates a missing one."""
        with self._lock:
            is_stale = topic not in self._ids and time.monotonic() - self._read_at > _FRESH_S
            if is_stale or self._read_at == -math.inf:
                self._load()
        info = describe()
        with self._lock:
            if topic not in self._ids:
                self._ids[topic] = info.id
                self.unwritten[self._key(topic)] = json.dumps({"id": info.id}).encode()
        if self._ids.get(topic) == info.id:
            return info
        return self.confirm(topic) or info

    def confirm(self, topic: str) -> TopicInfo | None:
        """Stops if a recorded topic was deleted, and otherwise describes it. None for any other topic."""
        if (recorded := self._ids.get(topic)) is None:
            return None
        info = self._cluster.await_topic(topic)
        if info is None or info.id != recorded:
            raise StopError(deletion_advice(self._mapping, topic))
        self._suspects = self._suspects - {topic}
        return info

    def suspects(self, fresh: bool = False) -> set[str]:
        """The topics that seem to be deleted. Unless `fresh`, it asks Kafka only once a minute."""
        if fresh or time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_S
            # The transactions themselves report an outage.
            with suppress(BridgeError):
                self._suspects = set(self.deleted(dict(self._ids)))
        return self._suspects

    def topics(self) -> set[str]:
        """Gives the topics on record, which include all that the vgroups' earlier owners have written to."""
        with self._lock:
            if self._read_at == -math.inf:
                self._load()
            return set(self._ids)

    def recorded(self) -> dict[str, str]:
        """Reads the ids, for a command."""
        self._load()
        return self._ids

    def deleted(self, ids: Mapping[str, str]) -> list[str]:
        found = self._cluster.topic_ids(list(ids))
        return sorted(topic for topic in ids if found.get(topic) != ids[topic])

    def forget(self, topics: Iterable[str]) -> None:
        """Has a command's transaction take these topics off the record."""
        self.unwritten |= dict.fromkeys(map(self._key, topics))

    def _load(self) -> None:
        # The unwritten ones are taken first, since a transaction may commit them during the reading.
        unwritten, ids = dict(self.unwritten), {}
        for key, value in (unwritten | dict(self._read())).items():
            match key.decode(errors="replace").split("/"):
                case [self._mapping, topic, "id"] if value:
                    ids[topic] = json.loads(value)["id"]
        self._ids, self._read_at = ids, time.monotonic()

    def _key(self, topic: str) -> bytes:
        return f"{self._mapping}/{topic}/id".encode()
