"""Finds out which sites have lately written to some topics of rows."""

import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from bridge.config.settings import Settings
from bridge.kafka.clients import consumer_properties
from bridge.kafka.cluster import Cluster
from bridge.kafka.errors import create

_TAIL_RECORDS = 200
_PARTITIONS = 8
_PATIENCE_S = 3


def recent_sites(cluster: Cluster, settings: Settings, topics: Collection[str]) -> dict[str, set[str]]:
    """By topic, from the `tmq.source` of its last records. A topic that the user may not read has none."""
    sites: dict[str, set[str]] = defaultdict(set)
    infos = {topic: info for topic in topics if (info := cluster.topic(topic))}
    places = {(topic, n) for topic, info in infos.items() for n in range(min(info.partitions, _PARTITIONS))}
    if not places:
        return sites
    deadline = time.monotonic() + _PATIENCE_S
    properties = consumer_properties(settings)
    with closing(create(Consumer, properties, settings.kafka)) as consumer, suppress(KafkaException):
        starts = []
        for topic, partition in places:
            first, end = consumer.get_watermark_offsets(TopicPartition(topic, partition), _PATIENCE_S)
            start = end - _TAIL_RECORDS if end - _TAIL_RECORDS > first else OFFSET_BEGINNING
            starts.append(TopicPartition(topic, partition, start))
        consumer.assign(starts)
        while places and time.monotonic() < deadline:
            for message in consumer.consume(_TAIL_RECORDS, 0.05):
                headers: dict[str, Any] = dict(message.headers() or ())
                if message.error():
                    # This is the partition's end, or a refusal.
                    places.discard((message.topic() or "", message.partition() or 0))
                elif source := headers.get("tmq.source"):
                    sites[message.topic() or ""].add(source.partition(b"/")[0].decode(errors="replace"))
    return sites
