"""The rows that `verify --repair` has found lacking. A hole's cursor lists those still to be sent."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from typing import Literal, NamedTuple, Self, get_args

from bridge.errors import StopError
from bridge.mirror.holes import MAX_TABLES, Hole
from bridge.repair.cursor import UNREADABLE, Cursor

# Every commit writes the cursor to Kafka and Redis, and every status holds it.
MAX_CURSOR_BYTES = 128 << 10

Cause = Literal["missing", "different", "extra"]
"""The first two are values of the header `tmq.repair`. An extra row is deleted from a changelog."""
CompositeKey = int | str
"""A composite key. A VARCHAR one is in hex."""


class NamedRow(NamedTuple):
    stable: str | None
    table: str
    cause: Cause
    time: int
    key: CompositeKey | None


@dataclass(frozen=True, slots=True)
class TableRows:
    stable: str | None
    table: str
    cause: Cause
    times: list[int]
    keys: list[CompositeKey]
    """One for each time, or none if the table has no composite key."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, times=self.times[part], keys=self.keys[part])


def hole_of(rows: Sequence[NamedRow], rows_per_s: float | None) -> Hole:
    times, cursor = [row.time for row in rows], dumps(_by_table(rows))
    stables = {row.stable or row.table for row in rows}
    hole = Hole(
        "verify", (), min(times), max(times) + 1, lacking=len(rows), rows_per_s=rows_per_s, cursor=cursor
    )
    return replace(hole, stables=tuple(sorted(stables))) if len(stables) <= MAX_TABLES else hole


def fitting(rows: Sequence[NamedRow]) -> int:
    """How many of the leading rows one cursor can hold. One row always fits."""
    count = min(len(rows), MAX_CURSOR_BYTES // 2)
    while (size := len(dumps(_by_table(rows[:count])))) > MAX_CURSOR_BYTES and count > 1:
        count = max(1, count * MAX_CURSOR_BYTES * 9 // (size * 10))
    return count


def dumps(tables: Iterable[TableRows]) -> str:
    """Gives the cursor. Each time is written as the step from the one before, which is far shorter."""
    rows = [(t.stable, t.table, t.cause, [b - a for a, b in pairwise([0, *t.times])], t.keys) for t in tables]
    return json.dumps(json.loads(Cursor().dumps()) | {"rows": rows}, separators=(",", ":"))


def loads(text: str) -> list[TableRows]:
    Cursor.loads(text)
    try:
        return [_checked(*entry) for entry in json.loads(text)["rows"]]
    except (ValueError, TypeError, KeyError):
        raise StopError(UNREADABLE) from None


def _by_table(rows: Iterable[NamedRow]) -> Iterable[TableRows]:
    for (stable, table, cause), group in groupby(rows, lambda row: (row.stable, row.table, row.cause)):
        alike = list(group)
        keys = [row.key for row in alike if row.key is not None]
        yield TableRows(stable, table, cause, [row.time for row in alike], keys)


def _checked(
    stable: str | None, table: str, cause: Cause, steps: list[int], keys: list[CompositeKey]
) -> TableRows:
    """The times and the keys go into SQL unquoted."""
    if not (isinstance(stable, str | None) and isinstance(table, str) and isinstance(keys, list)):
        raise TypeError
    if cause not in get_args(Cause) or set(map(type, steps)) != {int} or len(keys) not in (0, len(steps)):
        raise ValueError
    keys = [key if type(key) is int else bytes.fromhex(key).hex() for key in keys]  # type: ignore[arg-type]
    return TableRows(stable, table, cause, list(accumulate(steps)), keys)
