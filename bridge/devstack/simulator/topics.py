"""Topics, and what a vnode answers when one is read from an offset."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bridge.devstack.simulator.columns import DECIMALS, Column
from bridge.devstack.simulator.events import batched, merged
from bridge.devstack.simulator.expressions import TBNAME, Cells, Condition, Expression
from bridge.devstack.simulator.payload import Part, data_payload
from bridge.devstack.simulator.storage import Change, Creation, Database, Entry, Schema, Table, Wal, Write
from bridge.devstack.simulator.values import Row, to_bytes

DATA, META = 1, 2

Hidden = Callable[[Table, int], bool]
"""Whether a scan misses this table's rows at this offset."""


@dataclass(frozen=True, slots=True)
class Reply:
    vgroup: int
    start: int
    end: int
    wal: tuple[int, int]
    payload: bytes = b""
    event: dict[str, Any] | None = None
    raw_delete: bytes = b""

    @property
    def kind(self) -> int:
        """The message type, or 0 for a reply that only moves the position."""
        return DATA * bool(self.payload) + META * bool(self.event)


@dataclass(slots=True)
class Scanner:
    """What a vnode keeps between one group's requests for a query topic."""

    offset: int | None = None
    kept: list[Write] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Topic:
    name: str
    kind: Literal["column", "stable", "db"]
    database: Database
    sql: str
    with_meta: bool = False
    schema: Schema | None = None
    table: Table | None = None
    """Set if a query reads one table and no supertable."""
    select: Sequence[Expression] = ()
    where: Condition | None = None
    used: set[int] = field(default_factory=set)
    only_meta: bool = False
    shows_dropped_children: bool = False

    def read(self, wal: Wal, start: int, max_rows: int, max_entries: int | None, hidden: Hidden) -> Reply:
        """Whole entries, until either limit is reached. Changes and rows never share a reply."""
        parts: list[Part] = []
        created: list[Creation] = []
        span = wal.begin, wal.end
        end, rows, entries = max(start, wal.applied_end), 0, 0
        for offset, entry in wal.read(start):
            changes = [item.event for item in entry or () if isinstance(item, Change) and self._shows(item)]
            writes = self._writes(offset, entry, hidden)
            if self.only_meta:
                changes = [event for event in changes if event["type"] != "delete"]
                if made := [write.creation.event for write in writes if write.creation]:
                    changes = [batched([merged(made)])]
                writes = []
            if changes and any(isinstance(item, Change) and item.in_transaction for item in entry or ()):
                changes = [batched(changes)]
            if changes and parts:
                end = offset
                break
            if changes:
                raw = b"".join(item.raw for item in entry or () if isinstance(item, Change))
                return Reply(wal.vgroup, offset, offset + 1, span, event=merged(changes), raw_delete=raw)
            found = [part for part in map(self._part, writes) if part.rows]
            parts += found
            created += [write.creation for write in writes if write.creation and self.with_meta]
            rows += sum(len(part.rows) for part in found)
            entries += bool(found)
            if found and (rows >= max_rows or entries == max_entries):
                end = offset + 1
                break
        if not parts:
            return Reply(wal.vgroup, start, end, span)
        payload = data_payload(start, end, self.database.precision, parts, [c.record for c in created])
        event = merged([c.event for c in created]) if created else None
        return Reply(wal.vgroup, start, end, span, payload, event)

    def read_learning(
        self, wal: Wal, start: int, max_rows: int, max_entries: int | None, known: set[str]
    ) -> Reply:
        """As `read`, but it shows only the `known` tables, to which it adds those whose creation it reads."""
        created: dict[str, int] = {}
        for offset, entry in wal.read(start):
            for item in entry or ():
                event = item.event if isinstance(item, Change) else item.creation and item.creation.event
                if event and event["type"] == "create":
                    created.setdefault(event["tableName"], offset)

        def hidden(table: Table, offset: int) -> bool:
            return table.name not in known and offset < created.get(table.name, math.inf)

        reply = self.read(wal, start, max_rows, max_entries, hidden)
        known.update(name for name, offset in created.items() if offset < reply.end)
        return reply

    def read_merging(self, wal: Wal, start: int, max_rows: int, hidden: Hidden, made_at: int) -> Reply | None:
        """A query topic's reply as one block of whole entries. It fails where `read_cutting` does."""
        start = max(start, wal.begin)
        end = max(start, wal.applied_end)
        rows: list[Row] = []
        for offset, entry in wal.read(start):
            for write in entry or ():
                if isinstance(write, Write) and self._covers(write.table, made_at):
                    if write.table.dropped:
                        return None
                    rows += () if hidden(write.table, offset) else self._part(write).rows
            if len(rows) >= max_rows:
                end = offset + 1
                break
        part = Part(tuple(expression.column for expression in self.select), rows, None)
        payload = data_payload(start, end, self.database.precision, [part], []) if rows else b""
        return Reply(wal.vgroup, start, end, (wal.begin, wal.end), payload)

    def read_cutting(
        self, wal: Wal, start: int, scanner: Scanner, max_rows: int, hidden: Hidden, made_at: int
    ) -> Reply | None:
        """A query topic's reply ends with the block that reaches the limit, even inside an entry.

        It copies a server bug: the request fails, and gives None, at a block of a table that was dropped
        since the group was made at the offset `made_at`. The entry's other blocks stay kept.
        """
        span, start = (wal.begin, wal.end), max(start, wal.begin)
        if start >= wal.end and start != scanner.offset:
            return Reply(wal.vgroup, start, start, span)
        entries, parts, rows, end = iter(wal.read(start)), [], 0, start
        while rows < max_rows:
            if scanner.kept:
                write = scanner.kept.pop(0)
                if write.table.dropped:
                    scanner.offset = end
                    return None
                parts += [part] if (part := self._part(write)).rows else []
                rows += len(part.rows)
            elif found := next(entries, None):
                offset, entry = found
                writes = [w for w in entry or () if isinstance(w, Write) and not hidden(w.table, offset)]
                end, scanner.kept = offset + 1, [w for w in writes if self._covers(w.table, made_at)]
            else:
                end = max(end, wal.applied_end)
                break
        scanner.offset = end
        payload = data_payload(start, end, self.database.precision, parts, []) if parts else b""
        return Reply(wal.vgroup, start, end, span, payload)

    def _writes(self, offset: int, entry: Entry, hidden: Hidden) -> list[Write]:
        writes = (item for item in entry or () if isinstance(item, Write))
        return [write for write in writes if self._covers(write.table) and not hidden(write.table, offset)]

    def _shows(self, change: Change) -> bool:
        return self.with_meta and self.schema in (None, change.schema)

    def _covers(self, table: Table, as_of: float = math.inf) -> bool:
        is_gone = table.dropped_at is not None and table.dropped_at < as_of
        if self.shows_dropped_children and self.database.stables.get(table.schema.name) is table.schema:
            is_gone = False
        if is_gone or self.schema not in (None, table.schema) or self.table not in (None, table):
            return False
        return self.kind != "stable" or self.where is None or self.where(table_cells(table))

    def _part(self, write: Write) -> Part:
        if self.kind != "column":
            return Part(_as_labelled(write), write.rows, write.table.name)
        ids, shared = [column.id for column in write.columns], table_cells(write.table)
        rows = [
            tuple(expression.value(cells) for expression in self.select)
            for cells in (dict(zip(ids, row, strict=True)) | dict(shared) for row in write.rows)
            if self.where is None or self.where(cells)
        ]
        return Part(tuple(expression.column for expression in self.select), rows, None)


def table_cells(table: Table) -> Cells:
    return {TBNAME: to_bytes(table.name), **table.tags}


def _as_labelled(write: Write) -> tuple[Column, ...]:
    """Copies a server bug: a decimal is labelled like the column that has its former place today."""
    today = write.table.schema.columns
    if write.schema is today:
        return write.columns

    def label(column: Column) -> Column:
        at = write.schema.index(column)
        precision, scale = (today[at].precision, today[at].scale) if at < len(today) else (0, 0)
        return replace(column, precision=precision, scale=scale)

    return tuple(label(c) if c.type in DECIMALS else c for c in write.columns)
