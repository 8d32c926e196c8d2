"""Converters, real and plain, the repairers that go with them, and how the judge reads what they make."""

import io
import json
import re
from dataclasses import replace
from functools import partial

import fastavro

from bridge.audit.auditor import Auditor
from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.mirror.holes import NO_JOURNAL
from bridge.mirror.ports import Batch, Chunk, Output
from bridge.output.destinations import Limits
from bridge.output.schemas import Version
from bridge.records.context import MappingContext
from bridge.records.converter import RowConverter
from bridge.records.publisher import Publisher
from bridge.repair.chunked import Means
from bridge.repair.repairer import SqlRepairer
from bridge.tdengine.catalog import Catalog

GAPS = "dead-letters"
_MARK = re.compile(rb"row#(\d+);")
EVENTS = "events"
_CHUNK_ROWS = 4


def _output(serials, headers):
    records = [("readings", None, b"%d" % serial, 0) for serial in serials]
    return Output([Batch(records, headers)] if records else [], rows=len(records), size=50 * len(records))


class PlainConverter:
    """Finds the rows' marks in the payload, which costs far less than decoding it."""

    def __init__(self, plant):
        self._writes = plant.writes
        self.look_ups = 0
        self.changelog = None

    def list_tables(self):
        """It knows the tables from the writers' log."""

    def convert(self, message):
        serials = map(int, _MARK.findall(message.payload))
        return _output([serial for serial in serials if message.counts(self._writes[serial].table)], [])

    def mirrored(self, tables, dropped_after=None):
        return list(tables)

    def stables_of(self, hole, now):
        return ()

    def gap(self, start, end):
        record = GAPS, None, json.dumps({"start": start, "end": end}).encode(), 0
        return Output([Batch([record], [])], gaps=1)


class PlainRepairer:
    """A `Repairer` for a mapping with no audit. It takes the stored rows from the writers' log."""

    def __init__(self, plant, process, vgroup):
        self._where = plant, process, vgroup

    def journal_end(self):
        return NO_JOURNAL

    def begin(self, hole):
        return _PlainRepair(*self._where, hole)


class _PlainRepair:
    def __init__(self, plant, process, vgroup, hole):
        self._plant = plant
        self._process = process
        self._vgroup = vgroup
        self._hole = hole
        self._rows = []

    def read(self, pending):
        self._process.at("sql.chunk")
        if not self._plant.model.running:
            raise RetryError("TDengine is unreachable")
        first = int(self._hole.cursor or self._hole.from_time or 0)
        self._rows = [write for write in self._plant.stored(self._vgroup).values() if write.time_ms >= first]
        self._process.at("sql.has_read")
        return True

    def finish(self, pending):
        sent, later = self._rows[:_CHUNK_ROWS], self._rows[_CHUNK_ROWS:]
        output = _output([write.serial for write in sent], [("tmq.backfill", "1")])
        output.history_rows = output.rows
        if not later:
            return Chunk(output, None, is_last=True)
        self._hole = replace(self._hole, cursor=str(later[0].time_ms), rows=self._hole.rows + len(sent))
        return Chunk(output, self._hole, is_last=False)

    def committed(self, journal):
        """There is no journal."""

    def close(self):
        """There is nothing to release."""


class Schemas:
    """A `SchemaStore` and `Destinations` for the real converter, and a reader of its records."""

    def __init__(self, clock):
        self.down_until = 0
        self._clock = clock
        self._versions = []
        self._parsed = []

    def history(self, topic, record):
        self._require_up()
        return [version for subject, version in self._versions if subject == (topic, record)]

    def publish(self, topic, record, schema):
        self._require_up()
        self._versions.append(((topic, record), Version(schema, bytes([0, len(self._versions)]))))
        self._parsed.append(fastavro.parse_schema(schema))
        return self._versions[-1][1]

    def for_rows(self, topic):
        return Limits()

    for_notes = for_rows

    def decode(self, value):
        return fastavro.schemaless_reader(io.BytesIO(value[2:]), self._parsed[value[1]])

    def _require_up(self):
        if self._clock.now < self.down_until:
            raise RetryError("The schema registry is unreachable")


class _YieldingCatalog(Catalog):
    """Lets other threads run around each statement."""

    def __init__(self, model, process):
        super().__init__(model.connect)
        self._process = process

    def blocks(self, sql):
        self._process.at("sql", sql)
        answer = super().blocks(sql)
        self._process.at("sql.answered")
        return answer


class Converters:
    """With `schemas`, they are the real converter and repairer. With a `journal`, there is the audit too."""

    def __init__(self, plant, process, schemas, journal, table_lists=None):
        self._plant = plant
        self._process = process
        self._journal = journal
        # Small transactions make a copy take several chunks.
        self._mapping = MappingSettings(
            tmq_topic="readings",
            meta_topic=EVENTS if plant.topic.with_meta else None,
            commit_bytes=200,
            changelog=table_lists is not None,
            audit={"interval_s": 3, "sweep_period_s": 10},
        )
        self.context = schemas and MappingContext(
            site="site",
            mapping=self._mapping,
            topic=plant.topic,
            dead_letter_topic=GAPS,
            catalog=Catalog(plant.model.connect),
            destinations=schemas,
            publisher=Publisher(schemas),
            keeps_journal=journal is not None,
            table_lists=table_lists,
        )

    def converter(self, vgroup):
        converter = RowConverter(self.context, vgroup) if self.context else PlainConverter(self._plant)
        return _YieldingConverter(converter, self._process)

    def repairer(self, vgroup, has_journal):
        if not self.context:
            return PlainRepairer(self._plant, self._process, vgroup)
        open_journal = partial(self.open, vgroup) if has_journal else None
        return SqlRepairer(Means(self.context, vgroup, self._catalog, open_journal, self._process.scheduler))

    def heartbeat(self, beat):
        self._plant.claims += [beat] * (beat.complete_until is not None)
        return Output()

    def auditor(self):
        if self._journal is None:
            return None
        catalogs, clock = (self._catalog(), self.context.catalog), self._process.scheduler
        return Auditor(self._mapping, self, *catalogs, lambda _: self.context, self._add_wal_entry, clock)

    def ensure(self, vgroup, vgroups, checkpoint):
        """With the next two, this makes it the `JournalStore` as its process sees it."""
        return self._journal.ensure(vgroup, vgroups, checkpoint)

    def batch(self, vgroup, scope, step):
        return self._journal.batch(vgroup, scope, step)

    def open(self, vgroup):
        return self._journal.open(vgroup, self._process.at)

    def _catalog(self):
        return _YieldingCatalog(self._plant.model, self._process)

    def _add_wal_entry(self, topic):
        for wal in self._plant.wals.values():
            wal.append()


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
