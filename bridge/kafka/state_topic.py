"""Reads and writes a compacted topic that holds the bridge's state. Only its partition 0 is used."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from bridge.config.settings import Settings
from bridge.errors import RetryError
from bridge.kafka.clients import consumer_properties, producer_properties
from bridge.kafka.cluster import Cluster
from bridge.kafka.creation import state_request
from bridge.kafka.errors import create, translate
from bridge.kafka.reading import read_until
from bridge.kafka.topics import check_state_topic, ensure

log = logging.getLogger(__name__)

_SILENCE_S = 15
# A working producer's transaction ends well within this time, so a longer wait is logged.
_NOTICE_S = 2
# Compaction removes a tombstone after a day. A view that was older than that could miss a deletion.
_VIEW_LIFE_S = 60
_WRITE_S = 15
# An idempotent producer takes half a second to start, and a value that is written twice does no harm.
_FEW_RECORDS = {"enable.idempotence": False, "acks": "all", "message.timeout.ms": _WRITE_S * 1000}


class LastValue(NamedTuple):
    """A key's last value, and where in the topic it stands."""

    offset: int
    value: bytes


class StateTopic:
    """Safe to share between threads. It keeps a view of the topic, and reads only what is new since then.

    The view is dropped after a minute, and when the topic is found to have been made again.
    """

    def __init__(self, cluster: Cluster, settings: Settings, name: str) -> None:
        self.name = name
        self._cluster = cluster
        self._settings = settings
        self._lock = threading.Lock()
        self.id = ""
        """As of the last `ensure` or `exists`. A topic that is made again has another."""
        self._view: dict[bytes, LastValue] = {}
        self._position = 0
        self._expires = 0.0

    def ensure(self) -> None:
        request = state_request(self.name, self._settings.kafka.replication_factor)
        info = ensure(self._cluster, self._settings, request)
        check_state_topic(self.name, info)
        self._identify(info.id)

    def exists(self) -> bool:
        if info := self._cluster.topic(self.name):
            self._identify(info.id)
        return info is not None

    def stable_end(self) -> int:
        return self._cluster.end(self.name, stable=True)

    def settled_end(self) -> int:
        """The true end as of now, once every transaction before it has ended."""
        end = self._cluster.end(self.name, stable=False)
        # A broker looks for expired transactions every ten seconds.
        patience_s = self._settings.kafka.transaction_timeout_s + 15
        held_up = f"The topic {self.name} is held up by an open transaction of another producer"
        started, noticed = time.monotonic(), False
        while self.stable_end() < end:
            waited_s = time.monotonic() - started
            if waited_s > patience_s:
                raise RetryError(held_up)
            if waited_s > _NOTICE_S and not noticed:
                log.info("%s. Waiting for it to end or to time out.", held_up)
                noticed = True
            time.sleep(0.05)
        return end

    def values(self) -> dict[bytes, bytes]:
        """Each key's last value, once the open transactions have ended. Empty if there is no topic."""
        view = self.view(self.settled_end()) if self.exists() else {}
        return {key: entry.value for key, entry in view.items()}

    def view(self, end: int) -> dict[bytes, LastValue]:
        """Every key, in order of appearance, as of a stable `end` or later."""
        with self._lock:
            if time.monotonic() > self._expires:
                self._view, self._position = {}, 0
                self._expires = time.monotonic() + _VIEW_LIFE_S
            for offset, key, value in self.scan(self._position, end):
                if value is None:
                    self._view.pop(key, None)
                else:
                    self._view[key] = LastValue(offset, value)
                self._position = offset + 1
            self._position = max(self._position, end)
            return dict(self._view)

    def scan(self, start: int, end: int) -> Iterator[tuple[int, bytes, bytes | None]]:
        """Gives the offset, key and value of each committed record in a range. `end` must be stable."""
        if start >= end:
            return
        kafka = self._settings.kafka
        try:
            with closing(create(Consumer, consumer_properties(self._settings), kafka)) as consumer:
                consumer.assign([TopicPartition(self.name, 0, start)])
                for message in read_until(consumer, self.name, {0: end}, _SILENCE_S):
                    yield message.offset() or 0, message.key() or b"", message.value()
        except KafkaException as error:
            raise translate(error.args[0], f"reading {self.name}", kafka) from None

    def write(self, values: Mapping[bytes, bytes]) -> None:
        """Outside any transaction. When it returns, Kafka has them all."""
        kafka = self._settings.kafka
        producer = create(Producer, producer_properties(kafka) | _FEW_RECORDS, kafka)
        outcomes: list[KafkaError | None] = []
        try:
            for key, value in values.items():
                producer.produce(self.name, value, key, 0, on_delivery=lambda e, _: outcomes.append(e))
            producer.flush(_WRITE_S + 5)
            # Not `==`: comparing a KafkaError with None raises.
            if errors := [outcome for outcome in outcomes if outcome is not None]:
                raise KafkaException(errors[0])
            if len(outcomes) < len(values):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        except KafkaException as error:
            raise translate(error.args[0], f"writing to {self.name}", kafka) from None

    def _identify(self, topic_id: str) -> None:
        if topic_id != self.id:
            with self._lock:
                self.id, self._expires = topic_id, 0
