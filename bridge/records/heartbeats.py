"""Turns a heartbeat into a record of the mapping's `heartbeat_topic`."""

import logging
from collections.abc import Callable
from typing import Any

import fastavro

from bridge.errors import BridgeError
from bridge.mirror.ports import Batch, EndOffset, Heartbeat, Output
from bridge.output.schemas import Schema
from bridge.records.context import MappingContext
from bridge.records.documents import avro_value, json_text, optional_field

log = logging.getLogger(__name__)

# The key, and Kafka's framing of a record and its batch.
_OVERHEAD_BYTES = 400
_TIME = {"type": "long", "logicalType": "timestamp-millis"}
_END_OFFSET = {
    "type": "record",
    "name": "EndOffset",
    "fields": [
        {"name": "topic", "type": "string"},
        {"name": "partition", "type": "int"},
        {"name": "offset", "type": "long", "doc": "The rows lie before it."},
    ],
}
_SCHEMA: Schema = {
    "type": "record",
    "name": "Heartbeat",
    "namespace": "tmq",
    "fields": [
        {"name": "site", "type": "string", "doc": "The bridge's name."},
        {"name": "mapping", "type": "string"},
        {"name": "database", "type": "string"},
        {"name": "vgroup", "type": "int"},
        {"name": "vgroups", "type": "int", "doc": "How many the database has."},
        {"name": "offset", "type": "long", "doc": "The next WAL version to read."},
        {"name": "time", "type": _TIME},
        optional_field(
            "complete_until", _TIME, "TMQ's rows that were written before this time are committed."
        ),
        optional_field(
            "audited_until",
            _TIME,
            "Recent rows with timestamps up to this one were compared with the stored rows.",
        ),
        optional_field(
            "end_offsets",
            {"type": "array", "items": _END_OFFSET},
            "A consumer that has read this far has those rows. Null if they are not known.",
        ),
        {
            "name": "incomplete",
            "type": {"type": "array", "items": "string"},
            "default": [],
            "doc": "The supertables and normal tables for whose sake complete_until is null.",
        },
        optional_field(
            "others_complete_until", _TIME, "As complete_until, for those that are not incomplete."
        ),
    ],
}
_PARSED = fastavro.parse_schema(_SCHEMA)


class HeartbeatRecords:
    """Encodes heartbeats for all of a mapping's workers. `end_offsets` answers on the worker's thread."""

    def __init__(self, context: MappingContext, end_offsets: Callable[[int], list[EndOffset]]) -> None:
        self._context = context
        self._topic = context.mapping.heartbeat_topic or ""
        self._end_offsets = end_offsets
        self._warned: set[int] = set()
        """The vgroups whose last heartbeat had to go without its offsets."""

    def of(self, beat: Heartbeat) -> Output:
        """Gives the record, without its offsets if need be, since a heartbeat must not hold up the rows."""
        context = self._context
        room = context.destinations.for_notes(self._topic).max_bytes - _OVERHEAD_BYTES
        try:
            ends = self._end_offsets(beat.vgroup)
        except BridgeError as error:
            value = self._without_offsets(beat, str(error))
        else:
            if len(value := self._value(beat, ends)) <= room:
                self._warned.discard(beat.vgroup)
            else:
                value = self._without_offsets(
                    beat,
                    f"Those of {len(ends):,} partitions take {len(value):,} bytes. Raise max.message.bytes "
                    f"of the topic {self._topic}, and `message.max.bytes` in `kafka.properties`",
                )
        key = f"{context.site}/{context.mapping.name}/{beat.vgroup}".encode()
        return Output([Batch([(self._topic, key, value, 0)], [])], size=len(value))

    def _without_offsets(self, beat: Heartbeat, reason: str) -> bytes:
        if beat.vgroup not in self._warned:
            self._warned.add(beat.vgroup)
            name = self._context.mapping.name
            log.warning("The heartbeats of %s/%d have no end_offsets. %s", name, beat.vgroup, reason)
        return self._value(beat, None)

    def _value(self, beat: Heartbeat, ends: list[EndOffset] | None) -> bytes:
        context = self._context
        fields: dict[str, Any] = {
            "site": context.site,
            "mapping": context.mapping.name,
            "database": context.topic.database,
            "vgroup": beat.vgroup,
            "vgroups": len(context.topic.vgroups),
            "offset": beat.offset,
            "time": _milliseconds(beat.time),
            "complete_until": None if beat.incomplete else _milliseconds(beat.complete_until),
            "audited_until": _milliseconds(beat.audited_until),
            "end_offsets": None if ends is None else [end._asdict() for end in ends],
            "incomplete": list(beat.incomplete),
            "others_complete_until": _milliseconds(beat.complete_until),
        }
        if context.mapping.format != "avro":
            return json_text(fields)
        return avro_value(context.publisher.fixed(self._topic, "tmq.Heartbeat", _SCHEMA), _PARSED, fields)


def _milliseconds(unix_time: float | None) -> int | None:
    return None if unix_time is None else int(unix_time * 1000)
