"""Turns events into records of the mapping's `meta_topic`."""

from collections.abc import Iterable

import fastavro

from bridge.blocks.columns import PRECISIONS
from bridge.mirror.ports import Batch, Output
from bridge.records import events
from bridge.records.context import MappingContext
from bridge.records.documents import avro_value, json_text

_SCHEMA = fastavro.parse_schema(events.SCHEMA)


class EventRecords:
    """Encodes events. Its constructor makes the topic and publishes the schema, so `of` asks no server."""

    def __init__(self, context: MappingContext, topic: str) -> None:
        self._context = context
        self._topic = topic
        context.destinations.for_notes(topic)
        is_avro = context.mapping.format == "avro"
        self._frame = context.publisher.fixed(topic, events.RECORD, events.SCHEMA) if is_avro else None

    def of(self, found: Iterable[events.Event], vgroup: int, offset: int, source: str) -> Output:
        context = self._context
        place = {
            "site": context.site,
            "database": context.topic.database,
            "vgroup": vgroup,
            "offset": offset,
            "precision": PRECISIONS[context.topic.precision],
        }
        records = [(self._topic, self._key(event), self._value(place | event), 0) for event in found]
        size = sum(len(record[2]) for record in records)
        return Output([Batch(records, [("tmq.source", source)])], size=size)

    def _key(self, event: events.Event) -> bytes:
        context = self._context
        names = {"name": context.site, "database": context.topic.database, "table": event["table"] or ""}
        return context.mapping.meta_key.format_map(names).encode()

    def _value(self, event: events.Event) -> bytes:
        if self._frame is not None:
            return avro_value(self._frame, _SCHEMA, event)
        wide = {key: str(event[key]) for key in ("offset", "from_time", "to_time") if event[key] is not None}
        return json_text(event | wide)


def event_records(
    context: MappingContext, topic: str, found: Iterable[events.Event], vgroup: int, offset: int, source: str
) -> Output:
    return EventRecords(context, topic).of(found, vgroup, offset, source)
