"""Encodes the records of a changelog that hold no row: deletes, and a table's new tags."""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache

from bridge.blocks.columns import Layout, Type
from bridge.blocks.scan import scan_result
from bridge.errors import StopError
from bridge.mirror.ports import Batch, Output
from bridge.records.context import MappingContext
from bridge.records.dead_letters import Headers
from bridge.records.encode import Fitted, Plan, Table, encode
from bridge.records.families import Family
from bridge.records.planner import Planner

# No row lies outside these years, and the date types of Python, Java and SQL can all hold them.
_ALL_TIME_S = [int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (1000, 9999)]
_MAX_PLANS = 2048
# The encoder makes a record of each row of a block. These records take all their values from their `Table`,
# so each gets this block of one row and one column.
_ONE_ROW = struct.pack("<4iIQBiiBq", 1, 46, 1, 1, 0, 0, Type.TIMESTAMP, 8, 8, 0, 0)


class Delete(NamedTuple):
    family: str
    table: str
    first: int | None = None
    last: int | None = None
    """Both bounds are included, and in the database's precision. None is no bound."""


class DeleteEncoder:
    """Encodes with the schema that a table's rows were published with, so the table need not exist.

    A table whose family has no schema has never had a record, and gets none. One thread uses it.
    """

    def __init__(self, context: MappingContext) -> None:
        self._mapping = context.mapping
        self._precision = context.topic.precision
        self._unit = context.mapping.written_precision(context.topic.precision)
        self._planner = Planner(context)
        self._plans: LRUCache[Family, Plan] = LRUCache(_MAX_PLANS)
        self._named = lru_cache(_MAX_PLANS)(Family)
        first, last = (seconds * 1000 ** (self._unit + 1) for seconds in _ALL_TIME_S)
        # Some readers take the least 64-bit number for a missing time.
        self._all_time = max(first, 1 - 2**63), min(last, 2**63 - 1)

    def deletes(self, deletes: Iterable[Delete], source: str, marks: Headers | None = None) -> Output:
        """`marks` are further headers."""
        tables = []
        for delete in deletes:
            first, last = self._written_range(delete.first, delete.last)
            if first <= last:
                tables.append(self._table(self._named(delete.family), delete.table, [], first, last))
        output, refused = self._encode(tables, source, marks or [])
        if refused:
            raise StopError(
                f"The delete of table {refused[0]!r} is too large for its Kafka topic. "
                "Raise the topic's `max.message.bytes`."
            )
        return output

    def tags(self, tagged: Mapping[str, Table], source: str) -> tuple[Output, list[str]]:
        """Gives each table a delete of no time, which has its tags, and names those whose tags are bad."""
        last, first = self._all_time
        tables = [self._table(t.family, name, t.cells(), first, last) for name, t in tagged.items()]
        return self._encode(tables, source, [])

    def _written_range(self, first: int | None, last: int | None) -> tuple[int, int]:
        """Rounds inwards, since a row with finer digits than the records' unit has no record."""
        least, most = self._all_time
        times, by = 1000**self._unit, 1000**self._precision
        return (
            least if first is None else max(-(-first * times // by), least),
            most if last is None else min(last * times // by, most),
        )

    def _table(self, family: Family, name: str, tags: list[bytes | None], first: int, last: int) -> Table:
        """Gives the cells in the order that `Slots.of_delete` reads them."""
        if self._mapping.has_table_topics:
            family = replace(family, table=name)
        return Table(family, [*tags, name.encode(), struct.pack("<q", first), struct.pack("<q", last)])

    def _encode(self, tables: list[Table], source: str, marks: Headers) -> tuple[Output, list[str]]:
        if not tables:
            return Output(), []
        scan = scan_result([_ONE_ROW] * len(tables), self._precision)
        (layout,) = scan.layouts
        plans: dict[tuple[Family, Layout], Fitted | None] = {}
        for family in dict.fromkeys(table.family for table in tables):
            plan = self._plans.get(family) or self._planner.plan_delete(family, layout)
            plans[family, layout] = Fitted(plan, layout, [0]) if plan else None
            if plan:
                self._plans[family] = plan
        records = encode(scan, tables, plans, 0)
        refused = [(tables[block].cells()[-3] or b"").decode() for block, *_ in records.bad_rows]
        named: Headers = [("tmq.source", source.encode())] if self._mapping.source_header else []
        return Output([Batch(records, named + marks)] if records else [], size=records.size), refused
