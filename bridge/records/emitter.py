"""Encodes blocks whose tables are known, and deals with the rows that cannot be encoded."""

import logging
import time
from functools import lru_cache
from typing import Any

from bridge.blocks.columns import Layout
from bridge.blocks.scan import Scan
from bridge.errors import StopError
from bridge.mirror.ports import Batch, Output
from bridge.records.bad_rows import holes_of
from bridge.records.context import MappingContext
from bridge.records.dead_letters import BadRow, Headers, letters
from bridge.records.digest import digester
from bridge.records.encode import Table, encode, pairs
from bridge.records.families import Family
from bridge.records.journal import Writer
from bridge.records.plans import Plans
from bridge.records.table_routes import TableRoutes

log = logging.getLogger(__name__)

_MAX_PLANS = 2048
_MAX_DIGESTERS = 512
_SHARE_WINDOW_ROWS = 10_000


class Emitter:
    """Gives each row of a mirrored family as one record or one dead letter, or raises.

    It belongs to one converter or copier, and so to that vgroup's worker thread.
    """

    def __init__(
        self, context: MappingContext, marks: Headers | None = None, retries_bad_rows: bool = False
    ) -> None:
        """`marks` are further headers for every record.

        With `retries_bad_rows`, its rows were dead letters before. One that is still bad gives only a hole.
        """
        self._retries_bad_rows = retries_bad_rows
        self._context = context
        self._mapping = context.mapping
        self._marks = marks or []
        table_topics = context.mapping.max_table_topics if context.mapping.has_table_topics else 0
        self._plans = Plans(context, _MAX_PLANS + table_topics)
        self._routes = TableRoutes(context.topic, _MAX_PLANS + table_topics) if table_topics else None
        self._digester = lru_cache(_MAX_DIGESTERS)(digester)
        self._window_rows = self._window_bad = 0

    def emit(
        self, scan: Scan, tables: list[Table], source: str, place: str | None = None, again: bool = False
    ) -> Output:
        """Encodes a scan. `place` tells its dead letters from all others, where `source` does not.

        With `again`, these rows have been counted towards `max_dead_letter_share` already.
        """
        needed = pairs(scan, tables)
        journal = self._journal(scan, tables, needed) if self._context.keeps_journal else []
        if self._routes:
            scan, tables = self._routes.routed(scan, tables)
            needed = pairs(scan, tables)
        plans = self._plans.of(needed)
        records = encode(scan, tables, plans, time.time_ns() // 1_000_000)
        bad_rows = [
            BadRow(scan, block, row, tables[block], fitted.plan.recipe, fault, detail)
            for block, row, fault, detail in records.bad_rows
            if (fitted := plans[tables[block].family, scan.layout(block)])
        ]
        output = Output(rows=len(records), size=records.size, journal=journal)
        if bad_rows:
            output.extend(self._holes(bad_rows, tables, needed))
        if self._retries_bad_rows:
            bad_rows = []
        elif bad_rows:
            self._check_tolerated(bad_rows, len(records), source, again)
        output.dead_letters = len(bad_rows)
        for bad in bad_rows:
            parts = self.letters(f"{place or source}/{bad.block}/{bad.row}", source, bad.document())
            output.batches += parts
            output.size += sum(len(record[2]) for part in parts for record in part.records)
        if records:
            named: Headers = [("tmq.source", source.encode())] if self._mapping.source_header else []
            output.batches.append(Batch(records, named + self._marks))
        if not again:
            self._window_rows += len(records) + len(bad_rows)
            self._window_bad += len(bad_rows)
        if self._window_rows >= _SHARE_WINDOW_ROWS:
            self._window_rows = self._window_bad = 0
        return output

    def plan_ahead(self, needed: list[tuple[Family, Layout]]) -> None:
        """Has the topics and schemas of several scans made side by side."""
        if not self._routes:
            self._plans.of(needed)

    def letters(self, key: str, source: str, document: dict[str, Any]) -> list[Batch]:
        topic = self._context.dead_letter_topic
        return letters(
            topic,
            self._context.destinations.for_notes(topic).max_bytes,
            key,
            [("tmq.source", source), *self._marks],
            {"source": source, "database": self._context.topic.database, **document},
        )

    def _journal(self, scan: Scan, tables: list[Table], needed: list[tuple[Family, Layout]]) -> list[bytes]:
        """Lists the rows, with dead letters and those outside a tag filter, which the audit then spares."""
        writer = Writer()
        writer.rows(scan, tables, {pair: self._digester(*pair) for pair in needed})
        return writer.chunks()

    def _holes(
        self, bad_rows: list[BadRow], tables: list[Table], needed: list[tuple[Family, Layout]]
    ) -> Output:
        output = holes_of(bad_rows, tables, {pair: self._digester(*pair) for pair in needed})
        return output if self._context.keeps_journal else Output(holes=output.holes)

    def _check_tolerated(self, bad_rows: list[BadRow], good: int, source: str, again: bool) -> None:
        first = bad_rows[0]
        where = f"A row of table {first.table_name!r}" if first.table_name else "A row"
        what = f"{where} in {source} cannot be mirrored: {first.reason}. {first.remedy}"
        if self._mapping.on_bad_row == "stop":
            raise StopError(f"{what}, or set `on_bad_row: dead_letter`.")
        if again:
            return
        bad, rows = self._window_bad + len(bad_rows), self._window_rows + good + len(bad_rows)
        if bad > self._mapping.max_dead_letter_share * max(rows, _SHARE_WINDOW_ROWS):
            raise StopError(f"{bad:,} of {rows:,} rows are bad. {what}, or raise `max_dead_letter_share`.")
        if not self._window_bad:
            log.warning("%s. It goes to %s.", what, self._context.dead_letter_topic)
