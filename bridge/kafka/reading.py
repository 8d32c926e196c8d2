"""Reads a topic up to given offsets."""

from collections.abc import Iterator, Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from bridge.errors import RetryError


def read_until(
    consumer: Consumer, topic: str, ends: Mapping[int, int], silence_s: float
) -> Iterator[Message]:
    """Gives the records before the end of each assigned partition. It raises rather than end early."""
    unfinished = set(ends)
    while unfinished:
        if (message := consumer.poll(silence_s)) is None:
            raise RetryError(f"Kafka did not deliver the topic {topic} to its end")
        error, partition = message.error(), message.partition() or 0
        # librdkafka looks for the group's coordinator, which reading has no use for.
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            continue
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        # Transaction markers take up offsets but are not delivered, so the last record may lie well before
        # the end. Then only the partition's EOF tells that the end is reached.
        if (message.offset() or 0) >= ends[partition]:
            unfinished.discard(partition)
        elif not error:
            yield message
