"""Finds the tables and the range of a DELETE in its WAL entry.

TMQ's JSON has only the name in the statement and a range. That claims too much when the statement chose a
supertable's tables by their tags, or found no row.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

from bridge.blocks.columns import DamagedError
from bridge.records.context import MappingContext
from bridge.records.directory import Directory
from bridge.records.events import DELETE, INEXACT_DELETE, Change

_HEADER_BYTES = 8
# The time of the delete, its origin, and from 3.4 on whether it overwrites the rows on disk.
_KNOWN_TAIL_BYTES = 10


@dataclass(frozen=True, slots=True)
class Deletion:
    """One vgroup's share of a statement. docs/tmq.md has the layout."""

    stable_uid: int
    """0 for a normal table."""
    uids: tuple[int, ...]
    first: int
    last: int
    rows: int
    named: str
    """The table or supertable in the statement."""
    time_column: str
    is_exact: bool
    """Whether it removed every row of these tables in the range."""


def deletion_of(raw: bytes) -> Deletion:
    stream = BytesIO(raw[_HEADER_BYTES:])

    def numbers(count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", stream.read(8 * count))

    def varint() -> int:
        number = shift = 0
        while (byte := stream.read(1)[0]) & 0x80:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | byte << shift

    def text() -> str:
        (data,) = struct.unpack(f"{(size := varint())}s", stream.read(size))
        return bytes(data).removesuffix(b"\0").decode(errors="replace")

    try:
        (stable_uid,) = numbers(1)
        # The counts are signed, so their lowest bit is the sign.
        uids = numbers(varint() >> 1)
        first, last = numbers(2)
        rows, named, time_column = varint() >> 1, text(), text()
    except (struct.error, IndexError, OverflowError):
        raise DamagedError("the entry of a delete is cut short") from None
    # A field that this release does not know may narrow the delete, unless that is of a single timestamp.
    has_more = any(stream.read()[_KNOWN_TAIL_BYTES:])
    is_exact = not has_more or (len(uids) == 1 and first == last)
    return Deletion(stable_uid, uids, first, last, rows, named, time_column, is_exact)


class Deletes:
    """Turns a delete into a change for each table that it touched. Only the vgroup's worker thread uses it.

    A uid never passes to another table, so no name that is cached here goes out of date.
    """

    def __init__(self, context: MappingContext, vgroup: int, directory: Directory) -> None:
        self._catalog = context.catalog
        self._database = context.topic.database
        self._vgroup = vgroup
        self._directory = directory
        self._capacity = directory.capacity
        self._stables: dict[int, str | None] = {}
        self._tables: dict[int, str | None] = {}
        """By uid. In both, None stands for one that was dropped before it was looked up."""

    def by_table(self, described: Change, raw: bytes) -> list[Change]:
        """`described` is what TMQ's JSON says."""
        if not raw:
            return [self._from_text(described)]
        deletion = deletion_of(raw)
        if not deletion.rows:
            return []
        if not deletion.stable_uid:
            return [_change(deletion, deletion.named, None)]
        stable = self._stable(deletion.stable_uid)
        if len(deletion.uids) == 1 and stable != deletion.named:
            if stable:
                return [_change(deletion, deletion.named, stable)]
            # The supertable is gone. The directory can tell a child's name from the supertable's, but what
            # it knows besides may be of a later table.
            if self._directory.stables_of([deletion.named]).get(deletion.named):
                return [_change(deletion, deletion.named, None)._replace(table_type=None)]
        names = self._names(stable, deletion.uids) if stable else [None]
        changes = [_change(deletion, name, stable) for name in names if name is not None]
        if None in names:
            times = deletion.first, deletion.last
            changes.append(Change(INEXACT_DELETE, None, "child", stable, {"type": "delete"}, times))
        return changes

    def _from_text(self, described: Change) -> Change:
        change = described._replace(kind=INEXACT_DELETE, entry={"type": "delete"})
        name = described.table or ""
        if name in self._catalog.stables(self._database):
            return change._replace(table_type="super")
        stables = self._directory.stables_of([name])
        if name not in stables:
            return change
        return change._replace(table_type="child" if stables[name] else "normal", stable=stables[name])

    def _stable(self, uid: int) -> str | None:
        if uid not in self._stables:
            self._stables = {uid: None} | self._catalog.stable_names(self._database)
        return self._stables[uid]

    def _names(self, stable: str, uids: Sequence[int]) -> list[str | None]:
        if any(uid not in self._tables for uid in uids):
            # TDengine reads all of a vgroup's tables to find one uid, so the others are kept for later.
            listed = self._catalog.child_names(self._database, self._vgroup, stable, self._capacity)
            missing = [uid for uid in uids if uid not in listed]
            if missing and len(listed) == self._capacity:
                listed |= self._catalog.table_names(self._database, self._vgroup, missing)
            if len(self._tables) > self._capacity:
                self._tables.clear()
            self._tables = dict.fromkeys(missing) | self._tables | listed
        return [self._tables[uid] for uid in uids]


def _change(deletion: Deletion, table: str, stable: str | None) -> Change:
    times, table_type = (deletion.first, deletion.last), "child" if stable else "normal"
    if not deletion.is_exact:
        return Change(INEXACT_DELETE, table, table_type, stable, {"type": "delete"}, times)
    # A consumer may run this statement, so it must name the one table too.
    name, time = table.replace("`", "``"), deletion.time_column.replace("`", "``")
    sql = f"delete from `{name}` where `{time}` >= {deletion.first} and `{time}` <= {deletion.last}"
    return Change(DELETE, table, table_type, stable, {"type": "delete", "sql": sql}, times)
