"""The Kafka topic that holds a mapping's audit journal."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import ReacquireError, RetryError, StopError
from bridge.kafka.clients import connection_properties, consumer_properties
from bridge.kafka.cluster import Cluster, TopicInfo
from bridge.kafka.creation import journal_request
from bridge.kafka.errors import create, translate
from bridge.kafka.journal_format import (
    RECORD_BYTES,
    JournalExpiredError,
    JournalRecord,
    position_of,
    record_of,
    values_of,
)
from bridge.kafka.reading import read_until
from bridge.kafka.topics import DataTopics, ensure
from bridge.mirror.checkpoint import Checkpoint, JournalPlace
from bridge.mirror.mailbox import Step
from bridge.mirror.ports import Batch

_LEAST_LIMIT = 2 * RECORD_BYTES
_SILENCE_S = 15
_PROBE_S = 10
_SEARCHED_RECORDS = 200


class JournalTopic:
    """Each vgroup keeps to the partition that its checkpoint names. Any thread may call it."""

    def __init__(
        self, cluster: Cluster, settings: Settings, mapping: MappingSettings, topics: DataTopics
    ) -> None:
        self.name = settings.journal_topic(mapping)
        self._cluster = cluster
        self._settings = settings
        self._topics = topics
        self._probed_id: str | None = None
        self._places: dict[int, JournalPlace] = {}
        self._lost_ids: set[str] = set()
        self._lock = threading.Lock()
        self._audits_consumer = _KeptConsumer(settings)

    def ensure(self, vgroup: int, vgroups: int, checkpoint: Checkpoint) -> JournalPlace:
        """Raises unless a transaction can write to it, since a refusal there would stop the rows too."""
        kafka = self._settings.kafka
        with self._lock:
            request = journal_request(self.name, vgroups, kafka.replication_factor)
            info = ensure(self._cluster, self._settings, request)
            check_journal_limit(self.name, self._topics.for_notes(self.name).max_bytes)
            if info.id != self._probed_id:
                self._probe(vgroup % info.partitions)
                self._probed_id = info.id
            self._lost_ids.discard(info.id)
        place = checkpoint.journal
        if place is None or place.topic_id != info.id:
            place = self._choose(vgroup, info, checkpoint)
        self._places[vgroup] = place
        return place

    def batch(self, vgroup: int, scope: int, step: Step) -> Batch:
        """The sink sends it to the partition that the step's checkpoint names."""
        if self._places[vgroup].topic_id in self._lost_ids:
            raise _deleted(self.name)
        return Batch([(self.name, None, value, 0) for value in values_of(vgroup, scope, step)], [])

    def open(self, vgroup: int) -> "JournalPartition":
        """Gives a reader for the audit's thread. All of those share one connection."""
        return self._partition(self._places[vgroup], vgroup, self._audits_consumer)

    def open_alone(self, vgroup: int) -> "JournalPartition":
        return self._partition(self._places[vgroup], vgroup, _KeptConsumer(self._settings))

    def _partition(self, place: JournalPlace, vgroup: int, consumer: "_KeptConsumer") -> "JournalPartition":
        return JournalPartition(self._cluster, consumer, place, vgroup, self._lost_ids.add)

    def _choose(self, vgroup: int, info: TopicInfo, checkpoint: Checkpoint) -> JournalPlace:
        """Looks for a journal of release 0.2.0, which chose by the number of partitions at the time."""
        partitions = dict.fromkeys(vgroup % count for count in range(info.partitions, 0, -1))
        places = [JournalPlace(self.name, info.id, partition) for partition in partitions]
        if checkpoint.journal is None and checkpoint.sequence > 1 and len(places) > 1:
            with closing(_KeptConsumer(self._settings)) as consumer:
                for place in places:
                    journal = self._partition(place, vgroup, consumer)
                    start, end = journal.start(), journal.end()
                    last_records = list(journal.read(max(start, end - _SEARCHED_RECORDS), end))
                    if any(record.end == position_of(checkpoint) for record in last_records):
                        return place
        return places[0]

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


class JournalPartition:
    """Reads one vgroup's records. One thread uses it, and must end one reading before it begins the next."""

    def __init__(
        self,
        cluster: Cluster,
        consumer: "_KeptConsumer",
        place: JournalPlace,
        vgroup: int,
        note_loss: Callable[[str], None],
    ) -> None:
        """`note_loss` is given the topic's id once Kafka no longer has it."""
        self._cluster = cluster
        self._consumer = consumer
        self._topic, self._topic_id, self._partition = place.topic, place.topic_id, place.partition
        self._vgroup = vgroup
        self._note_loss = note_loss

    def start(self) -> int:
        self._check_topic()
        return self._cluster.start(self._topic, self._partition)

    def end(self) -> int:
        self._check_topic()
        # The stable end can lie before a transaction whose commit has just been acknowledged.
        return self._cluster.end(self._topic, stable=False, partition=self._partition)

    def read(self, start: int, end: int) -> Generator[JournalRecord]:
        if start >= end:
            return
        with closing(self._consumer.read(self._topic, self._partition, start, end)) as messages:
            for message in messages:
                offset, (_, written_ms) = message.offset() or 0, message.timestamp()
                if record := record_of(self._vgroup, offset, written_ms / 1000, message.value() or b""):
                    yield record

    def close(self) -> None:
        self._consumer.close()

    def _check_topic(self) -> None:
        """In a topic that was made again, the rows that Kafka has would look missing."""
        if self._cluster.topic_ids([self._topic]).get(self._topic) != self._topic_id:
            self._note_loss(self._topic_id)
            raise _deleted(self._topic)


class _KeptConsumer:
    """Connects on first use, and stays connected, since that takes longer than most readings."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._consumer: Consumer | None = None

    def close(self) -> None:
        if consumer := self._consumer:
            self._consumer = None
            consumer.close()

    def read(self, topic: str, partition: int, start: int, end: int) -> Generator[Message]:
        kafka = self._settings.kafka
        # Reading on from a later offset would make rows that Kafka has look missing.
        properties = consumer_properties(self._settings) | {"auto.offset.reset": "error"}
        consumer = self._consumer = self._consumer or create(Consumer, properties, kafka)
        try:
            consumer.assign([TopicPartition(topic, partition, start)])
            yield from read_until(consumer, topic, {partition: end}, _SILENCE_S + kafka.transaction_timeout_s)
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise JournalExpiredError(f"The topic {topic} has lost records that are needed") from None
            self.close()
            raise translate(error, f"reading {topic}", kafka) from None
        finally:
            if self._consumer:
                consumer.unassign()


def _deleted(topic: str) -> ReacquireError:
    """Acquiring again makes the topic, and opens the hole for what the old one knew."""
    return ReacquireError(f"The Kafka topic {topic}, which held the audit's journal, was deleted")


def check_journal_limit(topic: str, max_bytes: int) -> None:
    if max_bytes < _LEAST_LIMIT:
        raise StopError(
            f"The Kafka topic {topic} takes too small records. Raise its `max.message.bytes`, "
            f"and `message.max.bytes` in `kafka.properties`, to {_LEAST_LIMIT} or more."
        )
