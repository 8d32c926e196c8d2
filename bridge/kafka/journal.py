"""The Kafka topic that holds a mapping's audit journal."""

import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.kafka.clients import connection_properties, consumer_properties
from bridge.kafka.cluster import Cluster
from bridge.kafka.creation import journal_request
from bridge.kafka.errors import create, translate
from bridge.kafka.journal_format import RECORD_BYTES, JournalRecord, record_of, values_of
from bridge.kafka.topics import DataTopics, ensure
from bridge.mirror.desk import Step
from bridge.mirror.ports import Batch

_LEAST_LIMIT = 2 * RECORD_BYTES
_SILENCE_S = 15
_PROBE_S = 10


class JournalExpiredError(BridgeError):
    """Kafka no longer has the part of the journal that was asked for."""


class JournalTopic:
    """Each vgroup writes to one partition, as with all its records without a key.

    Workers call `ensure` and `batch`. The other methods belong to the audit's thread, which must end one
    reading before it begins the next.
    """

    def __init__(
        self, cluster: Cluster, settings: Settings, mapping: MappingSettings, topics: DataTopics
    ) -> None:
        self.name = settings.journal_topic(mapping)
        self._cluster = cluster
        self._settings = settings
        self._topics = topics
        self._probed_id: str | None = None
        self._lock = threading.Lock()
        self._open_consumer: Consumer | None = None

    def ensure(self, vgroup: int, vgroups: int) -> None:
        """Raises unless a transaction can write to it, since a refusal there would stop the rows too."""
        kafka = self._settings.kafka
        with self._lock:
            request = journal_request(self.name, vgroups, kafka.replication_factor)
            info = ensure(self._cluster, self._settings, request)
            check_journal_limit(self.name, self._topics.for_notes(self.name).max_bytes)
            if info.id != self._probed_id:
                self._probe(vgroup % self._topics.partitions(self.name))
                self._probed_id = info.id

    def batch(self, vgroup: int, scope: int, step: Step) -> Batch:
        return Batch([(self.name, None, value, 0) for value in values_of(vgroup, scope, step)], [])

    def bounds(self, vgroup: int) -> tuple[int, int]:
        with self._consumer(vgroup) as (consumer, partition):
            return consumer.get_watermark_offsets(TopicPartition(self.name, partition), _SILENCE_S)

    def read(self, vgroup: int, start: int, end: int | None = None) -> Generator[JournalRecord]:
        """The vgroup's committed records from `start`. With no `end`, the caller knows which is the last."""
        if end is not None and start >= end:
            return
        silence_s = _SILENCE_S + self._settings.kafka.transaction_timeout_s
        with self._consumer(vgroup) as (consumer, partition):
            consumer.assign([TopicPartition(self.name, partition, start)])
            while (message := consumer.poll(silence_s)) is not None:
                error, offset = message.error(), message.offset() or 0
                if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                    raise JournalExpiredError(f"The topic {self.name} has lost records that the audit needs")
                # librdkafka looks for the group's coordinator, which reading has no use for.
                if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    continue
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if end is not None and offset >= end:
                    return
                value = b"" if error else message.value() or b""
                if record := record_of(vgroup, offset, message.timestamp()[1] / 1000, value):
                    yield record
        raise RetryError(f"Kafka did not deliver the topic {self.name} to its end")

    def close(self) -> None:
        if consumer := self._open_consumer:
            self._open_consumer = None
            consumer.close()

    @contextmanager
    def _consumer(self, vgroup: int) -> Iterator[tuple[Consumer, int]]:
        """It is kept for the next reading, since connecting takes longer than most readings."""
        kafka, partition = self._settings.kafka, vgroup % self._topics.partitions(self.name)
        # Reading on from a later offset would make rows that Kafka has look missing.
        properties = consumer_properties(self._settings) | {"auto.offset.reset": "error"}
        consumer = self._open_consumer = self._open_consumer or create(Consumer, properties, kafka)
        try:
            yield consumer, partition
        except KafkaException as error:
            self.close()
            raise translate(error.args[0], f"reading {self.name}", kafka) from None
        finally:
            if self._open_consumer:
                consumer.unassign()

    def _probe(self, partition: int) -> None:
        kafka, outcomes = self._settings.kafka, list[KafkaError | None]()
        properties = connection_properties(kafka) | {"retry.backoff.ms": 20, "linger.ms": 0}
        producer = create(Producer, properties, kafka)
        try:
            producer.produce(
                self.name, b"", partition=partition, on_delivery=lambda error, _: outcomes.append(error)
            )
            producer.flush(_PROBE_S)
        except KafkaException as error:
            outcomes.append(error.args[0])
        producer.purge(blocking=False)
        if not outcomes:
            raise RetryError(f"Kafka does not take records for the topic {self.name} yet")
        if outcomes[0] is not None:
            raise translate(outcomes[0], f"writing to {self.name}", kafka)


def check_journal_limit(topic: str, max_bytes: int) -> None:
    if max_bytes < _LEAST_LIMIT:
        raise StopError(
            f"The Kafka topic {topic} takes too small records. Raise its `max.message.bytes`, "
            f"and `message.max.bytes` in `kafka.properties`, to {_LEAST_LIMIT} or more."
        )
