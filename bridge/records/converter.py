"""Turns one vgroup's messages into records: scan, resolve, encode."""

import io
import json
import logging
import time
from dataclasses import dataclass

import fastavro

from bridge.config.mapping import MappingSettings
from bridge.mirror.errors import StopError
from bridge.mirror.ports import Batch, Message, Output, Topic
from bridge.records import events
from bridge.records.columns import PRECISIONS, Layout
from bridge.records.dead_letters import BadRow, letters
from bridge.records.encode import Plan, Table, encode, pairs
from bridge.records.families import Family
from bridge.records.planner import Planner
from bridge.records.ports import Destinations, TableCatalog
from bridge.records.publisher import Publisher
from bridge.records.scan import Scan, scan_payload
from bridge.records.tables import Tables

log = logging.getLogger(__name__)

_MAX_PLANS = 2048
_SHARE_WINDOW_ROWS = 10_000
_EVENT_SCHEMA = fastavro.parse_schema(events.SCHEMA)

Plans = dict[tuple[Family, Layout], Plan | None]


@dataclass(frozen=True, slots=True)
class Conversion:
    """What a mapping's converters share."""

    site: str
    mapping: MappingSettings
    topic: Topic
    dead_letter_topic: str
    catalog: TableCatalog
    destinations: Destinations
    publisher: Publisher

    def __post_init__(self) -> None:
        if self.topic.kind == "query" and not (
            self.mapping.tables.allows_all and self.mapping.stables.allows_all
        ):
            raise StopError(
                f"{self.topic.name!r} is a query topic, whose blocks name no table. "
                "Remove `tables` and `stables`, and filter in the topic's WHERE clause."
            )
        if self.mapping.meta_topic and not self.topic.with_meta:
            raise StopError(
                f"`meta_topic` is set, but {self.topic.name!r} has no events. "
                "Create the TMQ topic WITH META, or remove the setting."
            )


class RowConverter:
    def __init__(self, shared: Conversion, vgroup: int) -> None:
        self._shared = shared
        self._mapping = shared.mapping
        self._vgroup = vgroup
        self._tables = Tables(shared.mapping, shared.topic, shared.catalog)
        self._planner = Planner(
            shared.site, shared.mapping, shared.topic, shared.destinations, shared.publisher
        )
        self._plans: Plans = {}
        self._window_rows = self._window_bad = 0

    def convert(self, message: Message) -> Output:
        output = Output()
        source = self._source(message.start, message.end)
        if message.meta:
            self._add_events(output, message, source)
        if message.payload:
            self._add_rows(output, scan_payload(message.payload), source)
        return output

    def gap(self, start: int, end: int) -> Output:
        # The skipped range may have changed any table.
        self._tables.clear()
        source = self._source(start, end)
        document = {"kind": "gap", "reason": "the WAL expired unread", "start": start, "end": end}
        return Output(self._letters(source, source, document), gaps=1)

    def _source(self, start: int, end: int) -> str:
        return f"{self._shared.site}/{self._shared.topic.name}/{self._vgroup}/{start}-{end}"

    def _add_rows(self, output: Output, scan: Scan, source: str) -> None:
        tables, plans = self._resolve(scan)
        records = encode(scan, tables, plans, time.time_ns() // 1_000_000)
        bad_rows = [
            BadRow(scan, block, row, tables[block], plan.recipe, fault, detail)
            for block, row, fault, detail in records.bad_rows
            if (plan := plans[tables[block].family, scan.layout(block)])
        ]
        if bad_rows:
            self._check_tolerated(bad_rows, len(records), source)
        for bad in bad_rows:
            document = bad.document()
            output.batches += self._letters(f"{source}/{bad.block}/{bad.row}", source, document)
            output.size += len(str(document))
        if records:
            headers: list[tuple[str, str | bytes | None]] = [("tmq.source", source.encode())]
            output.batches.append(Batch(records, headers if self._mapping.source_header else []))
        output.rows += len(records)
        output.size += records.size
        output.dead_letters += len(bad_rows)
        self._window_rows += len(records) + len(bad_rows)
        self._window_bad += len(bad_rows)
        if self._window_rows >= _SHARE_WINDOW_ROWS:
            self._window_rows = self._window_bad = 0

    def _resolve(self, scan: Scan) -> tuple[list[Table], Plans]:
        tables = self._tables.of(scan)
        needed = pairs(scan, tables)
        # A new set of columns is the only sign of a schema change on a topic without events.
        if self._tables.have_changed({pair[0] for pair in needed if pair not in self._plans}):
            tables = self._tables.of(scan)
            needed = pairs(scan, tables)
        if len(self._plans) > _MAX_PLANS:
            self._plans.clear()
        for pair in needed:
            if pair not in self._plans:
                self._plans[pair] = self._planner.plan(*pair)
        return tables, {pair: self._plans[pair] for pair in needed}

    def _check_tolerated(self, bad_rows: list[BadRow], good: int, source: str) -> None:
        first = bad_rows[0]
        where = f"A row of table {first.table_name!r}" if first.table_name else "A row"
        what = f"{where} in {source} cannot be mirrored: {first.reason}. {first.remedy}"
        if self._mapping.on_bad_row == "stop":
            raise StopError(f"{what}, or set `on_bad_row: dead_letter`.")
        bad, rows = self._window_bad + len(bad_rows), self._window_rows + good + len(bad_rows)
        if bad > self._mapping.max_dead_letter_share * max(rows, _SHARE_WINDOW_ROWS):
            raise StopError(f"{bad:,} of {rows:,} rows are bad. {what}, or raise `max_dead_letter_share`.")
        if not self._window_bad:
            log.warning("%s. It goes to %s.", what, self._shared.dead_letter_topic)

    def _letters(self, key: str, source: str, document: dict[str, object]) -> list[Batch]:
        topic = self._shared.dead_letter_topic
        limit = self._shared.destinations.for_notes(topic).max_bytes
        return letters(topic, limit, key, source, {"database": self._shared.topic.database, **document})

    def _add_events(self, output: Output, message: Message, source: str) -> None:
        found = events.events_of(message.meta)
        for event in found:
            if event["kind"] != "delete":
                self._tables.forget(event["table"] or "")
            if event["kind"] == "drop" and event["table_type"] == "super":
                self._tables.clear()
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
