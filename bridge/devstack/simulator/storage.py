"""Databases, their tables, and the write-ahead log of each vgroup."""

import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import Column
from bridge.devstack.simulator.values import Row, to_bytes

PRECISIONS = ("ms", "us", "ns")


@dataclass(eq=False, slots=True)
class Schema:
    """The columns of a supertable or a normal table. A change replaces the tuple, so old rows keep theirs."""

    name: str
    uid: int
    columns: tuple[Column, ...]
    tags: tuple[Column, ...]
    next_id: int
    version: int = 1
    virtual: bool = False
    """Only reported: the simulator has no virtual child tables."""
    is_super: bool = False

    def find(self, name: str, among: tuple[Column, ...] | None = None) -> Column:
        for column in self.columns + self.tags if among is None else among:
            if column.name == name:
                return column
        raise Code.NO_COLUMN(name)


@dataclass(eq=False, slots=True)
class Table:
    name: str
    uid: int
    schema: Schema
    wal: "Wal"
    tags: dict[int, Any] = field(default_factory=dict)
    """By column id."""
    rows: dict[Row, tuple[tuple[Column, ...], Row]] = field(default_factory=dict)
    """By timestamp and composite key: the columns ever written, and their values."""
    dropped_at: int | None = None
    """The offset of its drop."""
    created_ms: int = field(default_factory=lambda: time.time_ns() // 1_000_000)

    @property
    def dropped(self) -> bool:
        return self.dropped_at is not None

    @property
    def stable(self) -> str | None:
        return self.schema.name if self.schema.is_super else None

    def store(self, key: Row, columns: tuple[Column, ...], row: Row) -> None:
        """Columns that are not written keep their values."""
        if key in self.rows:
            cells = dict(zip(*self.rows[key], strict=True))
            ids = {column.id for column in columns}
            kept = tuple(column for column in cells if column.id not in ids)
            columns, row = columns + kept, row + tuple(cells[column] for column in kept)
        self.rows[key] = columns, row

    def stored(self) -> Iterator[dict[int, Any]]:
        """Each row's values by column id, in the order of their keys."""
        for key in sorted(self.rows):
            yield {column.id: value for column, value in zip(*self.rows[key], strict=True)}


@dataclass(frozen=True, slots=True)
class Creation:
    """A child table that an insert made, with its tags at that time."""

    event: dict[str, Any]
    record: bytes


@dataclass(frozen=True, slots=True)
class Write:
    """Rows of one table that supply the same columns."""

    table: Table
    columns: tuple[Column, ...]
    rows: list[Row]
    creation: Creation | None = None
    schema: tuple[Column, ...] = ()
    """All the table's columns at the time."""


@dataclass(frozen=True, slots=True)
class Change:
    """DDL or a delete, as JSON meta."""

    schema: Schema
    event: dict[str, Any]
    retagged: Table | None = None
    raw: bytes = b""
    """Only a delete has one."""
    in_transaction: bool = False


Entry = list[Write] | list[Change] | None
"""None is an entry that no topic shows, such as a subscription or a commit."""


class Wal:
    def __init__(self, vgroup: int) -> None:
        self.vgroup = vgroup
        self.node = 1
        self.begin = 0
        # A new vnode's first entry is that of its election.
        self._entries: list[Entry] = [None]
        self.applied_end = 1
        """TMQ reads up to here. It stays in front of a rejected entry until another one follows."""

    @property
    def end(self) -> int:
        return self.begin + len(self._entries)

    def append(self, entry: Entry = None) -> None:
        self._entries.append(entry)
        self.applied_end = self.end

    def reject(self, entry: Entry = None) -> None:
        self._entries.append(entry)

    def read(self, start: int) -> Iterator[tuple[int, Entry]]:
        for offset in range(max(start, self.begin), self.applied_end):
            yield offset, self._entries[offset - self.begin]

    def hold_back(self, start: int) -> None:
        """Moves the changes from `start` on to one new entry, as the commit of a transaction shows them."""
        entries = self._entries[start - self.begin :]
        changes = [item for entry in entries for item in entry or () if isinstance(item, Change)]
        self._entries[start - self.begin :] = [None] * len(entries)
        if changes:
            self.append([replace(change, in_transaction=True) for change in changes])

    def expire(self, before: int) -> None:
        before = min(max(before, self.begin), self.end)
        del self._entries[: before - self.begin]
        self.begin = before


@dataclass(eq=False, slots=True)
class Database:
    name: str
    precision: int
    wal_retention_s: int
    wals: dict[int, Wal]
    keep: str = "3650d"
    """Only reported: no row expires."""
    stables: dict[str, Schema] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    loses: Callable[[str, int], bool] | None = None
    """Chooses, by table name and timestamp, rows that are stored and that no topic shows."""

    def wal_of(self, table: str) -> Wal:
        return list(self.wals.values())[zlib.crc32(to_bytes(table)) % len(self.wals)]

    def table(self, name: str) -> Table:
        if name not in self.tables:
            raise Code.NO_TABLE(name)
        return self.tables[name]

    def stable(self, name: str) -> Schema:
        if name not in self.stables:
            raise Code.NO_TABLE(name)
        return self.stables[name]

    def schema(self, name: str) -> Schema:
        return self.stables.get(name) or self.table(name).schema

    def tables_under(self, name: str) -> list[Table]:
        """A supertable's children, or the one table of that name."""
        if name in self.stables:
            return [table for table in self.tables.values() if table.schema is self.stables[name]]
        return [self.table(name)]

    def broadcast(self, change: Change | None = None) -> None:
        for wal in self.wals.values():
            wal.append([change] if change else None)
