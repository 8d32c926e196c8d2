"""Reads the keys of what a topic has gained."""

from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from bridge.config.settings import Settings
from bridge.errors import RetryError
from bridge.kafka.clients import consumer_properties
from bridge.kafka.cluster import Cluster
from bridge.kafka.errors import create, translate

Ends = Mapping[tuple[str, int], int]
# Reading needs no group, and the end of a partition tells how far markers have taken it.
_HARMLESS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError._PARTITION_EOF)


def ends_of(cluster: Cluster, topic: str) -> Ends:
    """Empty if it does not exist."""
    return cluster.ends(cluster.partitions([topic]))


def keys_since(cluster: Cluster, settings: Settings, topic: str, before: Ends) -> set[bytes]:
    """Of the committed records, once the transactions that are open now have ended."""
    ends = {place: end for place, end in ends_of(cluster, topic).items() if end > before.get(place, 0)}
    keys: set[bytes] = set()
    if not ends:
        return keys
    try:
        with closing(create(Consumer, consumer_properties(settings), settings.kafka)) as consumer:
            consumer.assign([TopicPartition(*place, before.get(place, 0)) for place in ends])
            while ends:
                if (message := consumer.poll(settings.kafka.transaction_timeout_s + 15)) is None:
                    raise RetryError(f"Kafka did not deliver the topic {topic} to its end")
                error, place = message.error(), (topic, message.partition() or 0)
                if error and error.code() not in _HARMLESS:
                    raise KafkaException(error)
                if not error:
                    keys.add(message.key() or b"")
                if (message.offset() or 0) >= ends.get(place, 0):
                    ends.pop(place, None)
    except KafkaException as failure:
        raise translate(failure.args[0], f"reading {topic}", settings.kafka) from None
    return keys
