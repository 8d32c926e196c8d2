"""Reads Kafka as a downstream user would. It judges the bridge, so it shares no code with it."""

import io
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import fastavro
from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.schema_registry import SchemaRegistryClient
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.types import Schema

_CONFLUENT_MAGIC = b"\x00"
_SINGLE_OBJECT_MAGIC = b"\xc3\x01"


class ReadError(Exception):
    """A topic could not be read to its end, or a value is not what its framing says."""


@dataclass(frozen=True, slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    key: bytes | None
    headers: dict[str, str]
    timestamp: int
    value: Any
    """A dict whose timestamps are plain integers; None for a tombstone."""
    schema: Any
    """The writer's Avro schema as published; None for a JSON value."""


class Reader:
    """A read_committed consumer of whole topics. A topic that does not exist has no records.

    `properties` are librdkafka's connection settings. Confluent framing needs `registry`; single-object
    encoding needs the bridge's `name`, or its `schemas_topic` where that is not the default.
    """

    def __init__(
        self,
        properties: Mapping[str, Any],
        registry: SchemaRegistryClient | None = None,
        name: str | None = None,
        schemas_topic: str | None = None,
        timeout_s: float = 60,
    ) -> None:
        self._properties = {"log_level": 0, **properties}
        self._admin = AdminClient(self._properties)
        self._registry = registry
        self._schemas_topic = schemas_topic or (f"tmq-bridge.{name}.schemas" if name else None)
        self._timeout_s = timeout_s
        self._schemas: dict[tuple[str, bytes], tuple[Any, Schema]] = {}

    def topics(self) -> list[str]:
        return sorted(self._admin.list_topics(timeout=self._timeout_s).topics)

    def read(self, *topics: str, settled: bool = True) -> list[Record]:
        """All of `stream`, by topic, partition and offset."""
        return sorted(self.stream(*topics, settled=settled), key=lambda r: (r.topic, r.partition, r.offset))

    def stream(self, *topics: str, settled: bool = True) -> Iterator[Record]:
        """`messages`, decoded."""
        return map(self._decode, self.messages(*topics, settled=settled))

    def messages(self, *topics: str, settled: bool = True) -> Iterator[Message]:
        """The committed messages that were written before now, each partition's in order.

        An open transaction hides what follows it, so this waits for its outcome. With `settled=False` it
        stops in front of it instead, which suits watching a bridge that runs or has just been killed.
        """
        isolation = IsolationLevel.READ_UNCOMMITTED if settled else IsolationLevel.READ_COMMITTED
        ends = self._ends(topics, isolation)
        if not ends:
            return
        settings = {
            "group.id": "devstack-reader",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
            "check.crcs": True,
        }
        with closing(Consumer(self._properties | settings)) as consumer:
            consumer.assign([TopicPartition(topic, partition, 0) for topic, partition in ends])
            deadline = time.monotonic() + self._timeout_s
            while ends:
                for message in consumer.consume(2000, 0.02):
                    place = (message.topic() or "", message.partition() or 0)
                    error = message.error()
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    # Markers and aborted records take offsets unseen; the end event tells the position.
                    if (message.offset() or 0) >= ends.get(place, 0):
                        ends.pop(place, None)
                    elif not error:
                        yield message
                        deadline = time.monotonic() + self._timeout_s
                if ends and time.monotonic() > deadline:
                    raise ReadError(f"These ends were not reached; is a transaction still open? {ends}")

    def count_offsets(self, topic: str) -> int:
        """The topic's records, committed or not, and the markers of its transactions."""
        return sum(self._ends((topic,), IsolationLevel.READ_UNCOMMITTED).values())

    def _ends(self, topics: tuple[str, ...], isolation: IsolationLevel) -> dict[tuple[str, int], int]:
        deadline = time.monotonic() + self._timeout_s
        while True:
            known = self._admin.list_topics(timeout=self._timeout_s).topics
            wanted = {
                TopicPartition(topic, partition): OffsetSpec.latest()  # type: ignore[no-untyped-call]
                for topic in topics
                if topic in known
                for partition in known[topic].partitions
            }
            if not wanted:
                return {}
            answers = self._admin.list_offsets(
                wanted, isolation_level=isolation, request_timeout=self._timeout_s
            )
            try:
                ends = {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}
            except KafkaException:
                # A new or restarted partition is listed a moment before its leader serves it.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
            else:
                return {place: end for place, end in ends.items() if end}

    def _decode(self, message: Message) -> Record:
        topic = message.topic() or ""
        data = message.value()
        value, schema = (None, None) if data is None else self._decode_value(topic, data)
        headers = dict(message.headers() or ())
        return Record(
            topic=topic,
            partition=message.partition() or 0,
            offset=message.offset() or 0,
            key=message.key(),
            headers={name: raw.decode() if isinstance(raw, bytes) else "" for name, raw in headers.items()},
            timestamp=message.timestamp()[1],
            value=value,
            schema=schema,
        )

    def _decode_value(self, topic: str, data: bytes) -> tuple[Any, Any]:
        if data.startswith(_CONFLUENT_MAGIC):
            frame = data[:5]
        elif data.startswith(_SINGLE_OBJECT_MAGIC):
            frame = data[:10]
        else:
            return json.loads(data.decode(), parse_constant=_refuse_constant), None
        if (topic, frame) not in self._schemas:
            text = self._schema_text(topic, frame)
            parsed = fastavro.parse_schema(json.loads(text, object_hook=_without_timestamp_type))
            self._schemas[topic, frame] = json.loads(text), parsed
        published, parsed = self._schemas[topic, frame]
        body = io.BytesIO(data[len(frame) :])
        value = fastavro.schemaless_reader(body, parsed, None)
        if body.read(1):
            raise ReadError(f"A value in {topic} has bytes after its Avro record: {data.hex()}")
        return value, published

    def _schema_text(self, topic: str, frame: bytes) -> str:
        if frame.startswith(_CONFLUENT_MAGIC):
            if self._registry is None:
                raise ReadError(f"{topic} has Confluent framing: give the reader a registry.")
            return str(self._registry.get_schema(int.from_bytes(frame[1:], "big")).schema_str)
        if self._schemas_topic is None:
            raise ReadError(f"{topic} has single-object encoding: give the reader the bridge's name.")
        digest = frame[2:].hex()
        key = f"{topic}:{digest}"
        published = {message.key(): message.value() for message in self.messages(self._schemas_topic)}
        if not (text := published.get(key.encode())):
            raise ReadError(f"{self._schemas_topic} has no schema keyed {key}.")
        if fingerprint(to_parsing_canonical_form(json.loads(text)), "CRC-64-AVRO") != digest:
            raise ReadError(f"The schema keyed {key} has another fingerprint.")
        return text.decode()


def _without_timestamp_type(node: dict[str, Any]) -> dict[str, Any]:
    # A datetime holds neither nanoseconds nor every year that a long does.
    if str(node.get("logicalType")).startswith("timestamp-"):
        del node["logicalType"]
    return node


def _refuse_constant(constant: str) -> None:
    raise ReadError(f"{constant} is not JSON.")
