"""Agrees on each record's schema with all other workers, through what has been published."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bridge.errors import RetryError, StopError
from bridge.output.schemas import Schema, SchemaStore
from bridge.output.sharing import NamedLocks
from bridge.records.fields import Field, fields_of, fold, grow, match, schema_of
from bridge.records.namesakes import type_conflicts

log = logging.getLogger(__name__)

_ROUNDS = 5


@dataclass(frozen=True, slots=True)
class Published:
    fields: tuple[Field, ...]
    frame: bytes


class Publisher:
    """Gives a published schema that has all the wanted fields, and publishes a wider one if there is none.

    A mapping's worker threads share it. They wait for each other only when they ask for the same record.
    What it caches belongs to a Kafka topic and record name, and stays true when a table is made again.
    """

    def __init__(self, store: SchemaStore) -> None:
        self._store = store
        self._known: dict[tuple[str, str], Published] = {}
        self._locks = NamedLocks()
        self._warned: set[str] = set()

    def covering(self, topic: str, record: str, wanted: Sequence[Field]) -> Published:
        with self._locks.of((topic, record)):
            known = self._known.get((topic, record))
            if known is None or len(match(known.fields, wanted)) < len(set(wanted)):
                known = self._known[topic, record] = self._settle(topic, record, wanted)
                self._warn(type_conflicts(topic, record, known.fields))
        _check_required(topic, record, known.fields, wanted)
        return known

    def fields(self, topic: str, record: str) -> Sequence[Field]:
        """Gives those of a published schema, or none if there is none yet."""
        if known := self._known.get((topic, record)):
            return known.fields
        return fold(fields_of(version.schema) for version in self._store.history(topic, record))

    def fixed(self, topic: str, record: str, schema: Schema) -> bytes:
        """The frame of a schema that does not grow."""
        with self._locks.of((topic, record)):
            if (known := self._known.get((topic, record))) is None:
                frame = self._store.publish(topic, record, schema).frame
                known = self._known[topic, record] = Published((), frame)
            return known.frame

    def forget(self) -> None:
        """Each schema will be read from the store again."""
        self._known.clear()

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)

    def _settle(self, topic: str, record: str, wanted: Sequence[Field]) -> Published:
        # Another replica may publish at the same time. A schema is used only after it has been read back from
        # the store, so all replicas agree on the one that came first.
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
