"""A mapping's schemas and first records. The field names are those of `preview --json`."""

import base64
import io
import json
import math
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import fastavro

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, StopError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Output, Topic
from bridge.operations.coverage import MAX_FAMILIES, family_names
from bridge.operations.positions.wal import WalInspector
from bridge.operations.preview.dry_run import DryRun, Outline
from bridge.operations.protection import Protection, foresee
from bridge.records.converter import RowConverter
from bridge.repair.chunked import Means
from bridge.repair.holes import HoleRepair
from bridge.repair.selection import check_copyable
from bridge.service.wiring import Wiring
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.own_topics import rows_topic
from bridge.tdengine.topics import can_subscribe

# A query topic with no rows sends no reply at all.
_QUIET_S = 3
_SEARCH_S = 20
# Otherwise each table that was created is a message of its own, and the search may end before the first row.
_BATCHED = {"msg.enable.batchmeta": "1"}
_NO_TOPIC = (
    "There is no TMQ topic yet to read the WAL through, so any records here are of stored rows. "
    "Live records have the same keys and values, and no tmq.backfill header."
)

Outputs = Generator[Output, None, None]


@dataclass(frozen=True, slots=True)
class Record:
    topic: str
    key: str | None
    headers: dict[str, str]
    value: Any


@dataclass(frozen=True, slots=True)
class Preview:
    schemas: list[Outline]
    records: list[Record]
    notes: list[str]


def preview(wiring: Wiring, rows: int) -> Preview:
    topic, notes = wiring.topic(), []
    names = family_names(wiring.catalog, wiring.mapping, topic)
    if len(names) > MAX_FAMILIES:
        notes.append(f"These are the schemas of the first {MAX_FAMILIES} of {len(names):,} tables.")
    protection = foresee(wiring, topic)
    tmq_topic = _rows_source(wiring.catalog, wiring.mapping, topic, protection)
    try:
        dry_run = DryRun(wiring, topic)
        outlines = list(map(dry_run.outline, names[:MAX_FAMILIES]))
    except BridgeError as error:
        # If Kafka or the registry was the cause, this succeeds. A fault of the mapping is raised again.
        dry_run = DryRun(wiring, topic, alone=True)
        outlines = list(map(dry_run.outline, names[:MAX_FAMILIES]))
        notes.append(f"{str(error).rstrip('.')}. This is how it would look in an empty Kafka.")
        if not wiring.mapping.columns.allows_all:
            notes.append("No record is shown, since Kafka has the former names of what `columns` leaves out.")
            return Preview(outlines, [], notes)
    inspector = WalInspector(wiring.settings, wiring.mapping, wiring.catalog, topic)
    records = _first(rows, _from_wal(inspector, tmq_topic, dry_run), dry_run) if tmq_topic else []
    if rows and not records:
        records = _first(rows, _from_storage(wiring.catalog, topic, dry_run), dry_run)
        stored = ", so these are stored ones, which only `start: history` or `backfill` copies"
        notes.append(f"No rows were found in the WAL{stored if records else ''}." if tmq_topic else _NO_TOPIC)
    if protection.state == "cannot run" or not tmq_topic:
        notes.append(protection.text)
    return Preview(outlines, records, notes)


def _rows_source(
    catalog: Catalog, mapping: MappingSettings, topic: Topic, protection: Protection
) -> str | None:
    """The TMQ topic from which `run` takes the rows, or else the user's. None if neither exists yet."""
    own = rows_topic(topic.database)
    if mapping.tmq_topic is None or not can_subscribe(mapping.tmq_topic):
        return own.name if own.exists(catalog) else None
    return own.name if protection.state == "protected" and topic.kind != "query" else topic.name


def _first(count: int, outputs: Outputs, dry_run: DryRun) -> list[Record]:
    records = (
        Record(
            topic,
            None if key is None else _text(key),
            {name: _text(header or "") for name, header in batch.headers},
            _decode(value, dry_run),
        )
        for output in outputs
        for batch in output.with_headers(list(dry_run.context.mapping.headers.items()))
        for topic, key, value, _ in batch.records
    )
    with closing(outputs):
        return list(islice(records, count))


def _from_wal(inspector: WalInspector, tmq_topic: str, dry_run: DryRun) -> Outputs:
    topic = dry_run.context.topic
    is_batched = dry_run.context.reads_database and not dry_run.context.mapping.meta_topic
    converters = {vgroup: RowConverter(dry_run.context, vgroup) for vgroup in topic.vgroups}
    with inspector.subscribe(tmq_topic, _BATCHED if is_batched else {}) as (source, wal):
        started = moved_at = time.monotonic()
        positions: dict[int, int] = {}
        while time.monotonic() < min(started + _SEARCH_S, moved_at + _QUIET_S):
            if message := source.poll(0.2):
                yield converters[message.vgroup].convert(message)
            before, positions = positions, source.positions(topic.vgroups)
            if message or positions != before:
                moved_at = time.monotonic()
            if not message and all(positions.get(v, -1) >= r.end for v, r in wal.ranges.items()):
                return


def _from_storage(catalog: Catalog, topic: Topic, dry_run: DryRun) -> Outputs:
    try:
        check_copyable(topic)
    except StopError:
        return
    deadline = time.monotonic() + _SEARCH_S
    for vgroup in topic.vgroups:
        means = Means(dry_run.context, vgroup, lambda: catalog, None, time)
        # A rate keeps the chunks small.
        repair, is_last = HoleRepair(means, Hole("history", rows_per_s=1000)), False
        while not is_last and time.monotonic() < deadline:
            if repair.read([]) and (chunk := repair.finish([])):
                is_last = chunk.is_last
                yield chunk.output


def _decode(value: bytes, dry_run: DryRun) -> Any:
    for frame, schema in dry_run.frames.items():
        if value.startswith(frame):
            plain = json.loads(json.dumps(schema), object_hook=_without_timestamp_type)
            return _printable(fastavro.schemaless_reader(io.BytesIO(value[len(frame) :]), plain, None))
    with suppress(ValueError):
        return json.loads(value, parse_float=_exact_number)
    # It is line protocol, or one part of a large dead letter.
    return _text(value)


def _exact_number(digits: str) -> float | str:
    """A decimal with more digits than a float has is shown as text."""
    return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits


def _without_timestamp_type(node: dict[str, Any]) -> dict[str, Any]:
    # A datetime holds neither nanoseconds nor every year that a long does.
    return {k: v for k, v in node.items() if not (k == "logicalType" and str(v).startswith("timestamp-"))}


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _printable(item) for name, item in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return format(value, "f")
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _text(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode(errors="backslashreplace")
