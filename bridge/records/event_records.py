"""Turns events into records of the mapping's `meta_topic`."""

import io
import json
from collections.abc import Iterable

import fastavro

from bridge.blocks.columns import PRECISIONS
from bridge.mirror.ports import Batch, Output
from bridge.records import events
from bridge.records.conversion import Conversion

_SCHEMA = fastavro.parse_schema(events.SCHEMA)


class EventRecords:
    """Making it sees to the topic and the schema, so that `of` asks no server."""

    def __init__(self, shared: Conversion, topic: str) -> None:
        self._shared = shared
        self._topic = topic
        shared.destinations.for_notes(topic)
        is_avro = shared.mapping.format == "avro"
        self._frame = shared.publisher.fixed(topic, events.RECORD, events.SCHEMA) if is_avro else None

    def of(self, found: Iterable[events.Event], vgroup: int, offset: int, source: str) -> Output:
        shared = self._shared
        place = {
            "site": shared.site,
            "database": shared.topic.database,
            "vgroup": vgroup,
            "offset": offset,
            "precision": PRECISIONS[shared.topic.precision],
        }
        records = [(self._topic, self._key(event), self._value(place | event), 0) for event in found]
        size = sum(len(record[2]) for record in records)
        return Output([Batch(records, [("tmq.source", source)])], size=size)

    def _key(self, event: events.Event) -> bytes:
        shared = self._shared
        names = {"name": shared.site, "database": shared.topic.database, "table": event["table"] or ""}
        return shared.mapping.meta_key.format_map(names).encode()

    def _value(self, event: events.Event) -> bytes:
        if self._frame is None:
            wide = {
                key: str(event[key]) for key in ("offset", "from_time", "to_time") if event[key] is not None
            }
            return json.dumps(event | wide, ensure_ascii=False, separators=(",", ":")).encode()
        out = io.BytesIO()
        out.write(self._frame)
        fastavro.schemaless_writer(out, _SCHEMA, event)
        return out.getvalue()


def event_records(
    shared: Conversion, topic: str, found: Iterable[events.Event], vgroup: int, offset: int, source: str
) -> Output:
    return EventRecords(shared, topic).of(found, vgroup, offset, source)
