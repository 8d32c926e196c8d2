"""Notices that a topic of rows was deleted, which would otherwise be made again with only the new rows."""

import threading
import time
from contextlib import suppress

from bridge.errors import BridgeError, StopError
from bridge.kafka.cluster import Cluster, TopicInfo

_LOOK_S = 60


class Deletions:
    """Remembers the id of each topic that a mapping has sent rows to, for as long as this process runs it.

    A topic that is made again has a new id. The mapping's worker threads share this.
    """

    def __init__(self, cluster: Cluster, mapping: str) -> None:
        self._cluster = cluster
        self._mapping = mapping
        self._ids: dict[str, str] = {}
        self._suspects: set[str] = set()
        self._next_look = time.monotonic() + _LOOK_S
        self._has_stopped = False
        self._lock = threading.Lock()

    def remember(self, topic: str, info: TopicInfo) -> None:
        with self._lock:
            self._ids.setdefault(topic, info.id)

    def confirm(self, topic: str) -> TopicInfo | None:
        """Stops if a remembered topic was deleted, and otherwise describes it. None for any other topic."""
        if topic not in self._ids:
            return None
        info = self._cluster.await_topic(topic)
        with self._lock:
            if topic in self._ids and (info is None or info.id != self._ids[topic]):
                self._has_stopped = True
                raise StopError(
                    f"The Kafka topic {topic} was deleted, and with it the rows that were sent. Send the "
                    f"stored rows again with `tmq-bridge backfill {self._mapping}`, or go on without them "
                    f"with `tmq-bridge resume {self._mapping}`."
                )
            self._suspects = self._suspects - {topic}
        return info

    def suspects(self, fresh: bool = False) -> set[str]:
        """The topics that seem to be deleted. Unless `fresh`, it asks Kafka only once a minute."""
        with self._lock:
            if not self._ids or not (fresh or time.monotonic() >= self._next_look):
                return self._suspects
            self._next_look, remembered = time.monotonic() + _LOOK_S, list(self._ids)
        # The transactions themselves report an outage.
        with suppress(BridgeError):
            found = self._cluster.topic_ids(remembered)
            with self._lock:
                self._suspects = {t for t in remembered if t in self._ids and found.get(t) != self._ids[t]}
        return self._suspects

    def heed_command(self, copies_rows: bool) -> None:
        """Accepts the topics as they are now, if an operator has answered the stop or asked for a copy.

        A copy counts by itself, because the stop may have been that of another replica.
        """
        with self._lock:
            if self._has_stopped or copies_rows:
                self._ids, self._suspects, self._has_stopped = {}, set(), False
