"""Turns one vgroup's messages into records: scan, resolve, encode."""

import io
import json
import logging
from collections.abc import Collection

import fastavro

from bridge.blocks.columns import PRECISIONS
from bridge.blocks.scan import Scan, scan_payload
from bridge.errors import RetryError
from bridge.mirror.ports import Batch, Message, Output
from bridge.records import events
from bridge.records.conversion import Conversion
from bridge.records.emitter import Emitter
from bridge.records.encode import pairs
from bridge.records.fill import Filler
from bridge.records.tables import Tables

log = logging.getLogger(__name__)

_HIDDEN = (
    "A tag of table %r changed at %s, and TDengine 3.3.7.5 now leaves that table's rows out of this database "
    "topic. Run DROP CONSUMER GROUP FORCE for the mapping's group, then `tmq-bridge backfill --table`."
)
_EVENT_SCHEMA = fastavro.parse_schema(events.SCHEMA)


class RowConverter:
    def __init__(self, shared: Conversion, vgroup: int) -> None:
        self._shared = shared
        self._mapping = shared.mapping
        self._vgroup = vgroup
        self._tables = Tables(shared.mapping, shared.topic, shared.catalog)
        self._emitter = Emitter(shared)
        self._filler = Filler(shared.topic.database, shared.catalog)

    def convert(self, message: Message) -> Output:
        output = Output()
        source = self._source(message.start, message.end)
        if message.meta:
            self._add_events(output, message, source)
        if message.payload:
            output.extend(self._rows(scan_payload(message.payload), source))
        return output

    def gap(self, start: int, end: int) -> Output:
        # The skipped range may have changed any table.
        self._tables.clear()
        source = self._source(start, end)
        document = {"kind": "gap", "reason": "the WAL expired unread", "start": start, "end": end}
        return Output(self._emitter.letters(source, source, document), gaps=1)

    def mirrored(self, tables: Collection[str]) -> list[str]:
        return [table for table in tables if self._mapping.tables.allows(table)]

    def _source(self, start: int, end: int) -> str:
        return f"{self._shared.site}/{self._shared.topic.name}/{self._vgroup}/{start}-{end}"

    def _rows(self, scan: Scan, source: str) -> Output:
        tables = self._tables.of(scan)
        # A new set of columns is the only sign of a schema change on a topic without events.
        if self._tables.have_changed(pairs(scan, tables)):
            tables = self._tables.of(scan)
        if self._mapping.on_partial == "keep":
            return self._emitter.emit(scan, tables, source)
        for _ in range(3):
            if filled := self._filler.fill(scan, tables):
                return self._emitter.emit(*filled, source)
            self._tables.clear()
            tables = self._tables.of(scan)
        raise RetryError("A table's columns keep changing while its partial inserts are completed")

    def _add_events(self, output: Output, message: Message, source: str) -> None:
        found = events.events_of(message.meta)
        for event in found:
            if event["kind"] != "delete":
                self._tables.forget(event["table"] or "")
            if event["kind"] == "drop" and event["table_type"] == "super":
                self._tables.clear()
            if event["kind"] == "set_tag" and self._shared.topic.kind == "database":
                log.error(_HIDDEN, event["table"], source)
        if not (topic := self._mapping.meta_topic):
            return
        self._shared.destinations.for_notes(topic)
        place = {
            "site": self._shared.site,
            "database": self._shared.topic.database,
            "vgroup": self._vgroup,
            "offset": message.start,
            "precision": PRECISIONS[self._shared.topic.precision],
        }
        records = [
            (topic, (e["table"] or "").encode(), self._event_value(topic, place | e), 0) for e in found
        ]
        output.batches.append(Batch(records, [("tmq.source", source)]))
        output.size += sum(len(record[2]) for record in records)

    def _event_value(self, topic: str, event: events.Event) -> bytes:
        if self._mapping.format == "json":
            wide = {
                key: str(event[key]) for key in ("offset", "from_time", "to_time") if event[key] is not None
            }
            return json.dumps(event | wide, ensure_ascii=False, separators=(",", ":")).encode()
        out = io.BytesIO()
        out.write(self._shared.publisher.fixed(topic, events.RECORD, events.SCHEMA))
        fastavro.schemaless_writer(out, _EVENT_SCHEMA, event)
        return out.getvalue()
