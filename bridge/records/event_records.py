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


def event_records(
    shared: Conversion, topic: str, found: Iterable[events.Event], vgroup: int, offset: int, source: str
) -> Output:
    shared.destinations.for_notes(topic)
    place = {
        "site": shared.site,
        "database": shared.topic.database,
        "vgroup": vgroup,
        "offset": offset,
        "precision": PRECISIONS[shared.topic.precision],
    }
    records = [(topic, (e["table"] or "").encode(), _value(shared, topic, place | e), 0) for e in found]
    return Output([Batch(records, [("tmq.source", source)])], size=sum(len(record[2]) for record in records))


def _value(shared: Conversion, topic: str, event: events.Event) -> bytes:
    if shared.mapping.format != "avro":
        wide = {key: str(event[key]) for key in ("offset", "from_time", "to_time") if event[key] is not None}
        return json.dumps(event | wide, ensure_ascii=False, separators=(",", ":")).encode()
    out = io.BytesIO()
    out.write(shared.publisher.fixed(topic, events.RECORD, events.SCHEMA))
    fastavro.schemaless_writer(out, _SCHEMA, event)
    return out.getvalue()
