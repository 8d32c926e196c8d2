"""Decodes a value that is plain JSON, or Avro in either framing, and finds its schema."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import fastavro

from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.verify.avro import FlatReader
from bridge.verify.topics import Offsets, Topics
from bridge.verify.values import UnreadableError

_FRAME_BYTES = {b"\x00": 5, b"\xc3": 10}


@dataclass(frozen=True, slots=True, eq=False)
class WriterSchema:
    """The schema that a value was written with."""

    record: str | None
    """The Avro record's name. None in any other format."""
    fields: dict[str, dict[str, Any]]
    parsed: Any = None
    flat: FlatReader | None = None
    measurement: str | None = None
    """Set only in line protocol."""


class Formats:
    def __init__(self, settings: Settings, topics: Topics) -> None:
        self._settings = settings
        self._topics = topics
        self._writers: dict[tuple[str, Any], WriterSchema | None] = {}
        self._published: dict[bytes | None, bytes | None] = {}
        self._read_to: Offsets = {}

    def decode(
        self, topic: str, data: bytes, parse_float: Callable[[str], Any] | None = None
    ) -> tuple[WriterSchema, dict[str, Any]]:
        size = _FRAME_BYTES.get(data[:1])
        if size is None:
            return self._json(topic, data, parse_float)
        key = topic, data[:size]
        if key not in self._writers:
            self._writers[key] = self._writer(*key)
        if not (writer := self._writers[key]):
            raise UnreadableError("its schema is not published")
        if writer.flat and (record := writer.flat.read(data)) is not None:
            return writer, record
        body = io.BytesIO(data)
        body.seek(size)
        try:
            value: Any = fastavro.schemaless_reader(body, writer.parsed, None)
        except Exception:  # fastavro lets out whatever damaged bytes happen to cause.
            raise UnreadableError("it does not fit its schema") from None
        if body.tell() != len(data):
            raise UnreadableError("it is longer than its schema allows")
        return writer, value

    def _json(
        self, topic: str, data: bytes, parse_float: Callable[[str], Any] | None
    ) -> tuple[WriterSchema, dict[str, Any]]:
        try:
            value = json.loads(data.decode(), parse_float=parse_float)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise UnreadableError("it is neither Avro nor a JSON object")
        return self.json_writer(topic, value), value

    def json_writer(self, topic: str, value: dict[str, Any]) -> WriterSchema:
        key = topic, tuple(value)
        if not (writer := self._writers.get(key)):
            writer = self._writers[key] = WriterSchema(None, self._json_fields(topic, list(value)))
        return writer

    def _json_fields(self, topic: str, names: list[str]) -> dict[str, dict[str, Any]]:
        """The schemas topic says which column each name stands for, unless several of its schemas fit."""
        self._read_schemas()
        fitting = []
        for key, text in self._published.items():
            if key and key.rpartition(b":")[0] == topic.encode():
                with suppress(ValueError, LookupError, TypeError):
                    fields = {field["name"]: field for field in json.loads(text or b"")["fields"]}
                    if list(fields) == names:
                        fitting.append(fields)
        if fitting and all(fields == fitting[0] for fields in fitting):
            return fitting[0]
        return {name: {} for name in names}

    def _writer(self, topic: str, frame: bytes) -> WriterSchema | None:
        text = self._from_registry(frame) if frame[0] == 0 else self._from_topic(topic, frame)
        try:
            schema = json.loads(text or "")
            parsed: Any = fastavro.parse_schema(json.loads(text or "", object_hook=_plain_timestamp))
            fields = {field["name"]: field for field in schema["fields"]}
            return WriterSchema(parsed["name"], fields, parsed, _flat_reader(frame, parsed))
        except Exception:  # Anyone can publish a schema, and it need not be an Avro record.
            return None

    def _from_registry(self, frame: bytes) -> str | None:
        registry = self._settings.schema_registry
        if registry is None:
            return None
        # The client is slow to import, and many sites have no registry.
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        from bridge.kafka.registry import registry_client

        try:
            with registry_client(registry) as client:
                return str(client.get_schema(int.from_bytes(frame[1:])).schema_str)
        except SchemaRegistryError as error:
            if error.error_code == 40403:
                return None
            problem = f"answered {error.http_status_code}"
        except Exception as error:  # The client lets its HTTP library's errors through.
            problem = f"is unreachable ({type(error).__name__})"
        raise StopError(
            f"The schema registry at {registry.url} {problem}. "
            "Check it and `schema_registry`, then verify again."
        )

    def _from_topic(self, topic: str, frame: bytes) -> bytes | None:
        key = f"{topic}:{frame[2:].hex()}".encode()
        if key not in self._published:
            self._read_schemas()
        return self._published.get(key)

    def _read_schemas(self) -> None:
        ends = self._topics.ends([self._settings.schemas_topic])
        for message in self._topics.read(self._read_to, ends):
            self._published.setdefault(message.key(), message.value())
        self._read_to = ends


def _flat_reader(frame: bytes, schema: Any) -> FlatReader | None:
    try:
        return FlatReader(frame, schema)
    except ValueError:
        return None


def _plain_timestamp(node: dict[str, Any]) -> dict[str, Any]:
    """A datetime holds neither nanoseconds nor every year that a timestamp can have."""
    return {k: v for k, v in node.items() if k != "logicalType" or not str(v).startswith("timestamp-")}
