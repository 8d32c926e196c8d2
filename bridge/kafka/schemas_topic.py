"""Schemas in a compacted topic, for values in Avro's single-object encoding."""

import json
import threading
import time
from collections import defaultdict

from fastavro.schema import fingerprint, to_parsing_canonical_form

from bridge.kafka.state_topic import StateTopic
from bridge.output.schemas import Schema, Version, full_name
from bridge.output.sharing import SharedAnswers

_MARKER = b"\xc3\x01"
# Compaction removes a tombstone after a day. An index that was older than that could miss a deletion.
_INDEX_LIFE_S = 3600


def framed(schema: Schema) -> Version:
    return Version(
        schema, _MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))
    )


class _Index:
    """The topic up to `position`. A fingerprint ignores logical types, so racing schemas can share a key.

    The first of them counts.
    """

    def __init__(self, topic_id: str) -> None:
        self.topic_id = topic_id
        self.position = 0
        self.expires = time.monotonic() + _INDEX_LIFE_S
        self.values: dict[bytes, bytes] = {}
        self.overwritten: set[bytes] = set()
        """The keys whose last value is not their first."""
        self.keys: dict[tuple[bytes, str | None], list[bytes]] = defaultdict(list)
        """By Kafka topic and record name, in order of appearance."""

    def add(self, key: bytes, value: bytes | None) -> None:
        first = self.values.get(key)
        self.overwritten.discard(key)
        if first is None and value is not None:
            self.values[key] = value
            self.keys[_subject(key, value)].append(key)
        elif first is not None and value is None:
            self.keys[_subject(key, first)].remove(key)
            del self.values[key]
        elif value != first:
            self.overwritten.add(key)


def _subject(key: bytes, value: bytes) -> tuple[bytes, str | None]:
    try:
        record = full_name(json.loads(value))
    except ValueError:
        record = None
    return key.rpartition(b":")[0], record


class SchemasTopic:
    """A `SchemaStore` that is safe to share between threads, which share its readings and writings too.

    With `read_only`, asking for the history changes nothing.
    """

    def __init__(self, topic: StateTopic, read_only: bool = False) -> None:
        self._topic = topic
        self._read_only = read_only
        self._index = _Index("")
        self._readings: SharedAnswers[None] = SharedAnswers(1)
        self._unwritten: dict[bytes, bytes] = {}
        self._lock = threading.Lock()
        """Guards the index and `_unwritten`. Its holder makes no call."""
        self._writing = threading.Lock()

    def history(self, topic: str, record: str) -> list[Version]:
        self._readings.get(self._topic.name, self._readings.now(), self._read)
        with self._lock:
            index = self._index
            values = {key: index.values[key] for key in index.keys.get((topic.encode(), record), ())}
            overwritten = index.overwritten.intersection(values)
        for key in () if self._read_only else overwritten:
            self._write(key, values[key])
        return [framed(json.loads(value)) for value in values.values()]

    def publish(self, topic: str, record: str, schema: Schema) -> Version:
        version = framed(schema)
        if all(known.frame != version.frame for known in self.history(topic, record)):
            key = f"{topic}:{version.frame.removeprefix(_MARKER).hex()}"
            self._write(key.encode(), json.dumps(schema, ensure_ascii=False, separators=(",", ":")).encode())
        return version

    def _read(self) -> None:
        topic, index = self._topic, self._index
        if not self._read_only:
            topic.ensure()
        end = topic.settled_end() if not self._read_only or topic.exists() else 0
        if index.topic_id != topic.id or end < index.position or time.monotonic() > index.expires:
            index = _Index(topic.id)
        news = list(topic.scan(index.position, end))
        with self._lock:
            for _, key, value in news:
                index.add(key, value)
            index.position, self._index = end, index

    def _write(self, key: bytes, value: bytes) -> None:
        """Each writing needs a producer of its own, so it takes along all that is waiting."""
        with self._lock:
            self._unwritten.setdefault(key, value)
        with self._writing:
            with self._lock:
                waiting = dict(self._unwritten)
            if key in waiting:
                self._topic.write(waiting)
                with self._lock:
                    for written in waiting:
                        del self._unwritten[written]
