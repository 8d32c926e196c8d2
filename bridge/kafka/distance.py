"""Larger batches for a distant Kafka, where a partition takes one batch for each round trip.

A broker limits a batch's size after compression, and librdkafka before it. Rows shrink to far less than a
quarter, if only because they repeat their header. So batches may be four times a topic's limit.
"""

import math
import time
from typing import Any

from bridge.config.services import KafkaSettings
from bridge.kafka.clients import DEFAULT_MAX_BYTES
from bridge.kafka.cluster import Cluster

_FACTOR = 4
_DISTANT_S = 0.02
_PAUSE_S = 3600
# `linger.ms` grows with the sizes, since a batch that leaves before it is full costs another round trip.
_LIMITS = (
    "batch.size",
    "batch.num.messages",
    "linger.ms",
    "message.max.bytes",
    "queue.buffering.max.messages",
    "queue.buffering.max.kbytes",
)


class LargeBatches:
    """Decides whether a mapping's next producer makes them. Its worker threads share it."""

    def __init__(self, cluster: Cluster, kafka: KafkaSettings) -> None:
        self._cluster = cluster
        self._is_chosen = not kafka.properties.keys().isdisjoint(
            [*_LIMITS, "compression.type", "compression.codec", "queue.buffering.max.ms"]
        )
        self._paused_until = -math.inf

    def factor(self, batch_bytes: int) -> int:
        """On the limits of a producer whose topics take batches of this size."""
        if self._is_chosen or batch_bytes < DEFAULT_MAX_BYTES or time.monotonic() < self._paused_until:
            return 1
        return _FACTOR if _DISTANT_S < self._cluster.round_trip_s < math.inf else 1

    def pause(self) -> None:
        """A transaction has failed. Its rows may not have shrunk enough, and not every service says so."""
        self._paused_until = time.monotonic() + _PAUSE_S


def enlarged(properties: dict[str, Any], factor: int) -> dict[str, Any]:
    if factor == 1:
        return properties
    return properties | {key: factor * properties.get(key, DEFAULT_MAX_BYTES) for key in _LIMITS}
