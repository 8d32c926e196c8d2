"""One vgroup's transactional producer."""

import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from bridge.config.settings import Settings
from bridge.errors import BridgeError, FencedError, ReacquireError, StopError, TimedOutError
from bridge.kafka.clients import producer_properties
from bridge.kafka.distance import enlarged
from bridge.kafka.errors import create, translate
from bridge.kafka.feed import Feed
from bridge.kafka.schedule import Schedule
from bridge.kafka.slow_path import log_slow_path
from bridge.kafka.topics import DataTopics
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.ports import Batch
from bridge.output.records import Records

_INIT_TIMEOUT_S = 20
_BY_KEY = -1
# These errors may only mean that a topic's limits have changed since they were read. So the limits are read
# again and the transaction is retried. The mapping stops after `_MAX_REFUSALS` such failures in a row.
_LIMITS = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_TIMESTAMP}
_MAX_REFUSALS = 3
_NAMED_TOPICS = 5


class KafkaSink:
    """Writes one vgroup's rows and its checkpoint to Kafka in one transaction, so both appear or neither.

    Making a sink fences every earlier producer of the vgroup, and settles the transaction that it left open.
    If `commit` raises, the transaction may or may not have been committed. The caller must then close this
    sink, make a new one, and read the checkpoint from Kafka to learn which.

    `key` is the checkpoint's key. `refusals` counts, for each vgroup, the transactions in a row that failed
    on a topic's limits. The caller keeps it, because each such failure ends a sink.

    It is an `Epoch` of a `RenewingSink`, without which a late request could end the wrong transaction.

    Thread: the one that made it, which is the vgroup's worker or an operator's command.
    """

    def __init__(
        self,
        settings: Settings,
        mapping: str,
        vgroup: int,
        key: bytes,
        topics: DataTopics,
        refusals: Counter[int],
    ) -> None:
        self.ended_once = False
        self._kafka = settings.kafka
        self._checkpoint_topic = settings.checkpoint_topic
        self._vgroup = vgroup
        self._key = key
        self._topics = topics
        self._refusals = refusals
        self._partitions: dict[str, int] = {}
        self._open = False
        self._started = 0.0
        properties = producer_properties(self._kafka)
        properties |= {
            "transactional.id": f"{settings.transactional_id_prefix}.{mapping}.{vgroup}",
            "transaction.timeout.ms": round(self._kafka.transaction_timeout_s * 1000),
            "batch.size": min(int(properties.get("batch.size", 1_000_000)), topics.batch_bytes),
        }
        self._factor = topics.large_batches.factor(topics.batch_bytes)
        self._schedule = Schedule(
            properties, topics.last_seen_partitions, self._factor, topics.last_seen_batch_bytes
        )
        properties = enlarged(properties, self._factor)
        self._feed: Feed | None = Feed(lambda all_: create(Producer, all_, self._kafka), properties)
        log_slow_path()
        try:
            self._feed.producer.init_transactions(_INIT_TIMEOUT_S)
        except KafkaException as error:
            self.close()
            raise translate(
                error.args[0], f"starting {properties['transactional.id']}", self._kafka
            ) from None

    def commit(self, batches: Sequence[Batch], checkpoint: Checkpoint) -> Committed:
        """Returns once Kafka has committed, with the checkpoint's offset in the checkpoint topic."""
        if journal := checkpoint.journal:
            self._partitions[journal.topic] = journal.partition
        return Committed(checkpoint, self._transact(batches, checkpoint.dumps()))

    def forget(self, batches: Sequence[Batch] = ()) -> None:
        """Deletes the vgroup's checkpoint, by committing a tombstone for its key."""
        self._transact(batches, None)

    def close(self) -> None:
        """Tries to abort an open transaction, and drops what is still queued. Safe to repeat."""
        feed, self._feed = self._feed, None
        if feed is not None:
            producer = feed.producer
            # A producer's threads end only when it is freed. confluent-kafka leaks each error that it
            # raises, and with it the exception that was being handled at the time. That exception's frames
            # refer to the producer, so they are cleared before the calls below can raise.
            if handled := sys.exception():
                traceback.clear_frames(handled.__traceback__)
            if self._open:
                with suppress(KafkaException):
                    producer.abort_transaction(1)
            with suppress(KafkaException):
                producer.purge(blocking=False)
                producer.poll(0)

    def _transact(self, batches: Sequence[Batch], value: bytes | None) -> int:
        feed = self._feed
        if feed is None:
            raise ReacquireError("The producer is closed")
        self._stop_at_deleted_topic(batches, fresh=False)
        producer = feed.producer
        locations: list[int] = []
        topic_ids = dict(self._topics.deletions.unwritten)
        self._started = time.monotonic()
        try:
            producer.begin_transaction()
            self._open = True
            for number, wave in enumerate(self._schedule.waves(batches)):
                if number:
                    producer.flush(max(self._left_s(), 0))
                for batch, span in wave:
                    self._send(feed, batch, span)
            for key, topic_id in topic_ids.items():
                self._insist(producer, (self._checkpoint_topic, topic_id, key, 0))
            self._insist(
                producer,
                (self._checkpoint_topic, value, self._key, 0),
                on_delivery=lambda _, message: locations.append(message.offset() or 0),
            )
            producer.commit_transaction(max(self._left_s(), 0) + 5)
        except KafkaException as error:
            failed = error.args[0]
        else:
            self._open = False
            self.ended_once = feed.take_end_txns() == 1
            self._refusals[self._vgroup] = 0
            for key in topic_ids:
                self._topics.deletions.unwritten.pop(key, None)
            return max([0, *locations])
        # `_failure` can make confluent-kafka raise again. Inside the `except` block, that would leak the
        # producer, as the comment in `close` explains.
        failure = self._failure(failed)
        if self._factor > 1 and not isinstance(failure, FencedError):
            self._topics.large_batches.pause()
        # For a deleted topic, Kafka's error is often a time-out, and names another topic of the transaction.
        self._stop_at_deleted_topic(batches, fresh=True)
        raise failure

    def _send(self, feed: Feed, batch: Batch, span: range) -> None:
        records, headers = batch.records, batch.headers or None
        left: Iterable[int] = span
        if feed.direct and isinstance(records, Records):
            left = self._refused(feed, records, batch, span)
        for topic, key, value, timestamp in map(records.__getitem__, left):
            if batch.is_state:
                self._insist(feed.producer, (topic, value or None, key, 0))
                continue
            partition = _BY_KEY if key is not None else self._own_partition(topic)
            self._insist(feed.producer, (topic, value, key, partition, None, None, timestamp, headers))
        feed.producer.poll(0)

    def _refused(self, feed: Feed, records: Records, batch: Batch, span: range) -> Iterator[int]:
        """Produces the span through the feed, and yields the index of each record that the feed refuses.

        The caller must give that record to `Producer.produce` before it asks for the next index. That keeps
        the order, waits if the queue is full, and raises the reason for any other refusal.
        """
        partitions = [self._own_partition(topic) if records.keyless else _BY_KEY for topic in records.topics]
        index = span.start
        while (index := feed.send(records, index, span.stop, batch.headers, partitions)) < span.stop:
            yield index
            index += 1

    def _insist(self, producer: Producer, arguments: tuple[Any, ...], **options: Any) -> None:
        """Produces one record. While the queue is full it waits, until the transaction's time is up."""
        while True:
            try:
                return producer.produce(*arguments, **options)
            except BufferError:
                if self._left_s() < 0:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None
                # Without a flush, librdkafka would wait for `linger.ms` before it sends the full queue.
                producer.flush(0.01)

    def _own_partition(self, topic: str) -> int:
        """Where this vgroup's records without a key go. Using one partition keeps them in order."""
        if topic not in self._partitions:
            self._partitions[topic] = self._vgroup % self._topics.partitions(topic)
        return self._partitions[topic]

    def _left_s(self) -> float:
        return self._started + self._kafka.transaction_timeout_s - time.monotonic()

    def _stop_at_deleted_topic(self, batches: Sequence[Batch], fresh: bool) -> None:
        deletions = self._topics.deletions
        if suspects := deletions.suspects(fresh):
            rows = (batch.records for batch in batches if isinstance(batch.records, Records))
            for topic in sorted(suspects.intersection(topic for records in rows for topic in records.topics)):
                deletions.confirm(topic)

    def _failure(self, error: KafkaError) -> BridgeError:
        self._topics.forget()
        error = self._first_cause(error)
        doing = "in a transaction"
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            # Kafka's error does not always name the topic, so name those that it may be about.
            doing += f" on {', '.join([self._checkpoint_topic, *self._topics.names[-_NAMED_TOPICS:]])}"
        cause = translate(error, doing, self._kafka)
        if isinstance(cause, StopError):
            return cause
        if error.code() in _LIMITS:
            self._refusals[self._vgroup] += 1
            if self._refusals[self._vgroup] >= _MAX_REFUSALS:
                self._refusals[self._vgroup] = 0
                return StopError(f"{cause}. Raise the topic's limits on the size and time of a record.")
        # A broker gives the same error for a transaction that it has timed out as for a fenced producer.
        # Only the time that has passed tells them apart.
        if self._left_s() <= 0.1 or error.code() in (KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT):
            return TimedOutError(f"A transaction timed out. {cause}")
        if error.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED):
            return FencedError("A command or another replica has fenced its producer. Nothing is lost")
        return ReacquireError(str(cause))

    def _first_cause(self, error: KafkaError) -> KafkaError:
        """Finds the failure behind an error that says only that the producer's state is wrong, or fatal.

        librdkafka repeats the original error when it is asked to begin another transaction.
        """
        if error.code() in (KafkaError._STATE, KafkaError._FATAL) and self._feed is not None:
            try:
                self._feed.producer.begin_transaction()
            except KafkaException as failure:
                cause: KafkaError = failure.args[0]
                return cause if cause.txn_requires_abort() or cause.fatal() else error
        return error
