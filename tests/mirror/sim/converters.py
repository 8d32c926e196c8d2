"""Converters, real and plain, a plain copier, and how the judge reads what they make."""

import io
import json
import re

import fastavro

from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.mirror.ports import Batch, Chunk, Output
from bridge.output.destinations import Limits
from bridge.output.schemas import Version
from bridge.records.conversion import Conversion
from bridge.records.converter import RowConverter
from bridge.records.publisher import Publisher
from bridge.tdengine.catalog import Catalog

GAPS = "dead-letters"
_MARK = re.compile(rb"row#(\d+);")
_MAPPING = MappingSettings(tmq_topic="readings")
_CHUNK_ROWS = 4


def _output(serials, headers):
    records = [("readings", None, b"%d" % serial, 0) for serial in serials]
    return Output([Batch(records, headers)] if records else [], rows=len(records), size=50 * len(records))


class PlainConverter:
    """Finds the rows' marks in the payload, which costs far less than decoding it."""

    def __init__(self, plant):
        self._writes = plant.writes
        self.look_ups = 0

    def list_tables(self):
        """It knows the tables from the writers' log."""

    def convert(self, message):
        serials = map(int, _MARK.findall(message.payload))
        return _output([serial for serial in serials if message.counts(self._writes[serial].table)], [])

    def mirrored(self, tables, dropped_after=None):
        return list(tables)

    def gap(self, start, end):
        record = GAPS, None, json.dumps({"start": start, "end": end}).encode(), 0
        return Output([Batch([record], [])], gaps=1)


class PlainCopier:
    def __init__(self, plant, process, vgroup):
        self._plant = plant
        self._process = process
        self._vgroup = vgroup

    def chunk(self, backfill):
        self._process.at("sql.chunk")
        if not self._plant.model.running:
            raise RetryError("TDengine is unreachable")
        first = int(backfill.cursor or backfill.from_time or 0)
        rows = [write for write in self._plant.stored(self._vgroup).values() if write.time_ms >= first]
        cursor = str(rows[_CHUNK_ROWS].time_ms) if len(rows) > _CHUNK_ROWS else None
        output = _output([write.serial for write in rows[:_CHUNK_ROWS]], [("tmq.backfill", "1")])
        self._process.at("sql.has_read")
        return Chunk(output, cursor, 0)

    def close(self):
        """There is nothing to release."""


class Schemas:
    """A `SchemaStore` and `Destinations` for the real converter, and a reader of its records."""

    def __init__(self):
        self._versions = []
        self._parsed = []

    def history(self, topic, record):
        return list(self._versions)

    def publish(self, topic, record, schema):
        self._versions.append(Version(schema, bytes([0, len(self._versions)])))
        self._parsed.append(fastavro.parse_schema(schema))
        return self._versions[-1]

    def for_rows(self, topic):
        return Limits()

    for_notes = for_rows

    def decode(self, value):
        return fastavro.schemaless_reader(io.BytesIO(value[2:]), self._parsed[value[1]])


class Converters:
    """With `schemas`, live rows go through the real `RowConverter`."""

    def __init__(self, plant, process, schemas):
        self._plant = plant
        self._process = process
        self._shared = schemas and Conversion(
            site="site",
            mapping=_MAPPING,
            topic=plant.topic,
            dead_letter_topic=GAPS,
            catalog=Catalog(plant.model.connect),
            destinations=schemas,
            publisher=Publisher(schemas),
            reads_database=plant.topic.kind != "query",
        )

    def converter(self, vgroup):
        converter = RowConverter(self._shared, vgroup) if self._shared else PlainConverter(self._plant)
        return _YieldingConverter(converter, self._process)

    def copier(self, vgroup):
        return PlainCopier(self._plant, self._process, vgroup)

    def heartbeat(self, beat):
        self._plant.claims += [beat] * (beat.complete_until is not None)
        return Output()


class _YieldingConverter:
    def __init__(self, converter, process):
        self._converter = converter
        self._process = process

    def __getattr__(self, name):
        return getattr(self._converter, name)

    def convert(self, message):
        self._process.at("convert", (message.vgroup, message.start, message.end))
        return self._converter.convert(message)

    def gap(self, start, end):
        self._process.at("convert", ("gap", start, end))
        return self._converter.gap(start, end)

    def mirrored(self, tables, **when):
        self._process.at("convert", ("mirrored", tables))
        return self._converter.mirrored(tables, **when)
