"""Reads the keys of what a topic has gained."""

from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition

from bridge.config.settings import Settings
from bridge.kafka.clients import consumer_properties
from bridge.kafka.cluster import Cluster
from bridge.kafka.errors import create, translate
from bridge.kafka.reading import read_until

Ends = Mapping[tuple[str, int], int]


def ends_of(cluster: Cluster, topic: str) -> Ends:
    """Gives the end of each partition, or nothing if the topic does not exist."""
    return cluster.ends(cluster.partitions([topic]))


def keys_since(cluster: Cluster, settings: Settings, topic: str, before: Ends) -> set[bytes]:
    """Gives the keys of the committed records, once the transactions that are open now have ended."""
    ends = {n: end for (_, n), end in ends_of(cluster, topic).items() if end > before.get((topic, n), 0)}
    if not ends:
        return set()
    silence_s = settings.kafka.transaction_timeout_s + 15
    try:
        with closing(create(Consumer, consumer_properties(settings), settings.kafka)) as consumer:
            consumer.assign([TopicPartition(topic, n, before.get((topic, n), 0)) for n in ends])
            return {message.key() or b"" for message in read_until(consumer, topic, ends, silence_s)}
    except KafkaException as failure:
        raise translate(failure.args[0], f"reading {topic}", settings.kafka) from None
