"""One mapping's checkpoints in Kafka, and the producers that write them."""

import threading
from collections import Counter
from functools import partial
from weakref import WeakValueDictionary

from bridge.config.settings import Settings
from bridge.errors import RetryError
from bridge.kafka.cluster import Cluster
from bridge.kafka.end_offsets import TrackingSink
from bridge.kafka.epochs import RenewingSink
from bridge.kafka.sink import KafkaSink
from bridge.kafka.state_topic import LastValue, StateTopic
from bridge.kafka.topics import DataTopics
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.ports import EndOffset, Sink


class KafkaLog:
    """Reads a mapping's checkpoints from the checkpoint topic, and opens the sinks that write them.

    Threads: the mapping's workers share it, and each calls `open_sink` and `read` for its own vgroup.
    """

    def __init__(
        self, cluster: Cluster, settings: Settings, mapping: str, checkpoints: StateTopic, topics: DataTopics
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._mapping = mapping
        self._checkpoints = checkpoints
        self._topics = topics
        self._refusals: Counter[int] = Counter()
        self._tracked: WeakValueDictionary[tuple[int, int], TrackingSink] = WeakValueDictionary()
        """By thread and vgroup, since a worker may outlast the start of its successor."""

    def cluster(self) -> str:
        cluster_id = self._cluster.id()
        self._checkpoints.ensure()
        return cluster_id

    def probe(self, has_checkpoints: bool) -> None:
        if not has_checkpoints:
            self._cluster.id()
            return
        try:
            self._checkpoints.stable_end()
        except RetryError:
            # With every broker down, that error only misses a leader. This call then raises a better one.
            self._cluster.id()
            raise

    def open_sink(self, vgroup: int) -> Sink:
        # A topic's limits may be what stopped the last producer, and may have been raised since.
        self._topics.forget()
        open_epoch = partial(
            KafkaSink, self._settings, self._mapping, vgroup, self._key(vgroup), self._topics, self._refusals
        )
        sink = RenewingSink(f"{self._mapping}/{vgroup}", open_epoch, partial(self.read, vgroup))
        self._topics.deletions.expire()
        tracked = TrackingSink(sink, self._cluster, self._topics.deletions, self._topics.fitting)
        self._tracked[threading.get_ident(), vgroup] = tracked
        return tracked

    def end_offsets(self, vgroup: int) -> list[EndOffset]:
        """For the thread that has the vgroup's sink. All its committed rows lie before them."""
        return self._tracked[threading.get_ident(), vgroup].end_offsets()

    def peek(self) -> dict[int, Committed]:
        """Each vgroup's checkpoint, without waiting for open transactions. It may be out of date."""
        return {
            vgroup: self._stored(*entry)
            for (mapping, vgroup), entry in entries(self._checkpoints).items()
            if mapping == self._mapping
        }

    def read(self, vgroup: int, hint: Committed | None) -> Committed | None:
        """The vgroup's last checkpoint. Call it after `open_sink`, so that no other producer can add one.

        It waits for open transactions. `hint` is Redis's copy, and says where in the topic to begin.
        """
        key, end = self._key(vgroup), self._checkpoints.settled_end()
        # A wrong hint does no harm. A record of this key that is found between the hint and the end is the
        # latest one, and if none is found, the whole topic is consulted.
        last = None
        for offset, found, value in self._checkpoints.scan(hint.location, end) if hint else ():
            if found == key:
                last = offset, value
        if last is not None:
            offset, value = last
            return None if value is None else self._stored(offset, value)
        entry = self._checkpoints.view(end).get(key)
        return self._stored(*entry) if entry else None

    def _key(self, vgroup: int) -> bytes:
        return f"{self._mapping}/{vgroup}".encode()

    def _stored(self, offset: int, value: bytes) -> Committed:
        return Committed(
            Checkpoint.loads(value, f"the topic {self._checkpoints.name} at offset {offset}"), offset
        )


def entries(checkpoints: StateTopic) -> dict[tuple[str, int], LastValue]:
    """Gives each checkpoint by mapping and vgroup, without waiting for open transactions."""
    found = {}
    for key, entry in checkpoints.view(checkpoints.stable_end()).items():
        mapping, _, vgroup = key.decode(errors="replace").rpartition("/")
        if vgroup.isdecimal():
            found[mapping, int(vgroup)] = entry
    return found
