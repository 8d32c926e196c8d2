"""Reads Kafka topics as a read_committed consumer, up to their ends of a given moment."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from bridge.config.settings import Settings
from bridge.errors import RetryError
from bridge.kafka.clients import connection_properties, consumer_properties
from bridge.kafka.errors import create, translate
from bridge.verify.row_loader import runs

Place = tuple[str, int]
Offsets = dict[Place, int]

_TIMEOUT_S = 15
# An open transaction hides what follows it until the broker aborts it, which it checks every 10 s.
_ABORT_DELAY_S = 45
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)


class Topics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._refusal: KafkaError | None = None
        properties = connection_properties(settings.kafka) | {"error_cb": self._note}
        self._admin = create(AdminClient, properties, settings.kafka)

    def ends(self, topics: Iterable[str]) -> Offsets:
        """Gives each partition's end, past open transactions too. A topic that does not exist has none."""
        return self._offsets(self._places(topics), OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def starts(self, places: Iterable[Place]) -> Offsets:
        return self._offsets(places, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def read(self, starts: Offsets, ends: Offsets) -> Iterator[Message]:
        """Reads each partition in order. One that `starts` lacks is read from its beginning."""
        return chain.from_iterable(self.read_runs(starts, ends))

    def read_runs(self, starts: Offsets, ends: Offsets) -> Iterator[list[Message]]:
        """Reads as `read` does, in runs that have consecutive offsets and the same headers."""
        left = {place: end for place, end in ends.items() if starts.get(place, 0) < end}
        if not left:
            return
        kafka = self._settings.kafka
        patience_s = kafka.transaction_timeout_s + _ABORT_DELAY_S
        with (
            self._doing("reading records"),
            closing(create(Consumer, consumer_properties(self._settings), kafka)) as consumer,
        ):
            consumer.assign([TopicPartition(*place, starts.get(place, 0)) for place in left])
            deadline = time.monotonic() + patience_s
            while left:
                moved = False
                for run in runs(consumer.consume(1000, 0.02)):
                    message = run[0]
                    error = message.error()
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    place = (message.topic() or "", message.partition() or 0)
                    # Markers and aborted records take offsets unseen: the end event tells the position.
                    wanted = left.get(place, 0) - (message.offset() or 0)
                    if wanted > 0 and not error:
                        moved = True
                        yield run[:wanted]
                    if wanted < len(run) and left.pop(place, 0):
                        consumer.pause([TopicPartition(*place)])
                if moved:
                    deadline = time.monotonic() + patience_s
                elif left and time.monotonic() > deadline:
                    topic, partition = next(iter(left))
                    raise RetryError(
                        f"Partition {partition} of {topic} gave nothing for {patience_s:.0f} s. Check "
                        "Kafka, and whether a producer keeps a transaction open there, then verify again."
                    )

    def expired_until_ms(self, ends: Offsets, sample: int) -> dict[str, float]:
        """For each topic that has lost its first records, the latest time among the oldest that remain."""
        horizons: dict[str, float] = {}
        for place, start in self.starts(ends).items():
            if start:
                oldest = islice(self.read({place: start}, {place: ends[place]}), sample)
                latest = max((message.timestamp()[1] for message in oldest), default=time.time() * 1000)
                horizons[place[0]] = max(horizons.get(place[0], 0), latest)
        return horizons

    def _places(self, topics: Iterable[str]) -> list[Place]:
        places = []
        with self._doing("listing topics"):
            listed = self._admin.list_topics(timeout=_TIMEOUT_S).topics
        for name in topics:
            with self._doing(f"listing the topic {name}"):
                # A topic that the user may not read is not listed either, but must not pass for empty.
                topic = listed.get(name) or self._admin.list_topics(name, timeout=_TIMEOUT_S).topics[name]
                if topic.error and topic.error.code() not in _NO_TOPIC:
                    raise KafkaException(topic.error)
                places += [(name, partition) for partition in topic.partitions]
        return places

    def _offsets(self, places: Iterable[Place], spec: OffsetSpec) -> Offsets:
        wanted = {TopicPartition(*place): spec for place in places}
        deadline = time.monotonic() + _TIMEOUT_S
        with self._doing("listing offsets"):
            while wanted:
                answers = self._admin.list_offsets(
                    wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=_TIMEOUT_S
                )
                try:
                    return {(at.topic, at.partition): a.result().offset for at, a in answers.items()}
                except KafkaException:
                    # A new partition is listed a moment before its leader serves it.
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)
        return {}

    def _note(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._refusal = error

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            # A refused login shows in a call only as a time-out.
            self._admin.poll(0)
            raise translate(self._refusal or error.args[0], what, self._settings.kafka) from None
