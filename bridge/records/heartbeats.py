"""Turns a heartbeat into a record of the mapping's `heartbeat_topic`."""

import io
from typing import Any

import fastavro

from bridge.mirror.ports import Batch, Heartbeat, Output
from bridge.output.schemas import Schema
from bridge.records.conversion import Conversion
from bridge.records.objects import json_text

_TIME = {"type": "long", "logicalType": "timestamp-millis"}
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
        {
            "name": "complete_until",
            "type": ["null", _TIME],
            "default": None,
            "doc": "TMQ's rows that were written before this time are committed.",
        },
        {
            "name": "audited_until",
            "type": ["null", _TIME],
            "default": None,
            "doc": "Recent rows with timestamps up to this one were compared with the stored rows.",
        },
    ],
}
_PARSED = fastavro.parse_schema(_SCHEMA)


def heartbeat_record(shared: Conversion, topic: str, beat: Heartbeat) -> Output:
    shared.destinations.for_notes(topic)
    fields: dict[str, Any] = {
        "site": shared.site,
        "mapping": shared.mapping.name,
        "database": shared.topic.database,
        "vgroup": beat.vgroup,
        "vgroups": len(shared.topic.vgroups),
        "offset": beat.offset,
        "time": _milliseconds(beat.time),
        "complete_until": _milliseconds(beat.complete_until),
        "audited_until": _milliseconds(beat.audited_until),
    }
    if shared.mapping.format == "avro":
        out = io.BytesIO()
        out.write(shared.publisher.fixed(topic, "tmq.Heartbeat", _SCHEMA))
        fastavro.schemaless_writer(out, _PARSED, fields)
        value = out.getvalue()
    else:
        value = json_text(fields)
    key = f"{shared.site}/{shared.mapping.name}/{beat.vgroup}".encode()
    return Output([Batch([(topic, key, value, 0)], [])], size=len(value))


def _milliseconds(unix_time: float | None) -> int | None:
    return None if unix_time is None else int(unix_time * 1000)
