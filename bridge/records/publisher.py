"""Agrees on each record's schema with all other workers, through what has been published."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from bridge.errors import RetryError, StopError
from bridge.output.schemas import Schema, SchemaStore
from bridge.records.fields import Field, fields_of, fold, grow, match, schema_of

_ROUNDS = 5


@dataclass(frozen=True, slots=True)
class Published:
    fields: tuple[Field, ...]
    frame: bytes


class Publisher:
    """Shared by a mapping's workers."""

    def __init__(self, store: SchemaStore) -> None:
        self._store = store
        self._known: dict[tuple[str, str], Published] = {}
        self._lock = threading.Lock()

    def covering(self, topic: str, record: str, wanted: Sequence[Field]) -> Published:
        with self._lock:
            known = self._known.get((topic, record))
            if known is None or len(match(known.fields, wanted)) < len(set(wanted)):
                known = self._known[topic, record] = self._settle(topic, record, wanted)
        _check_required(topic, record, known.fields, wanted)
        return known

    def fixed(self, topic: str, record: str, schema: Schema) -> bytes:
        """The frame of a schema that does not grow."""
        with self._lock:
            if (topic, record) not in self._known:
                self._known[topic, record] = Published((), self._store.publish(topic, record, schema).frame)
            return self._known[topic, record].frame

    def forget(self) -> None:
        with self._lock:
            self._known.clear()

    def _settle(self, topic: str, record: str, wanted: Sequence[Field]) -> Published:
        # A schema is used only once it has been read back, so one that lost a race frames no record.
        for _ in range(_ROUNDS):
            history = [Published(fields_of(v.schema), v.frame) for v in self._store.history(topic, record)]
            fields = grow(fold(version.fields for version in history), wanted)
            _check_required(topic, record, fields, wanted)
            for version in reversed(history):
                if set(version.fields) == set(fields):
                    return version
            self._store.publish(topic, record, schema_of(record, fields))
        raise RetryError(
            f"The schema of {record} in {topic} keeps changing, or does not read back as written"
        )


def _check_required(topic: str, record: str, fields: Sequence[Field], wanted: Sequence[Field]) -> None:
    filled = set(match(fields, wanted).values())
    for field in fields:
        if not field.nullable and field not in filled:
            raise StopError(
                f"The schema of {record} in the Kafka topic {topic} requires the field `{field.name}` as "
                f"{field.avro}, and these rows have none: their timestamp has another name or precision, or "
                "the mapping's settings have changed. Give the mapping another `kafka_topic` or "
                "`record_name`."
            )
