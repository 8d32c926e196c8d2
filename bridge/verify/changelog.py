"""What the records of a changelog that hold no row tell: its deletes, and its tables' new tags."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from bridge.verify.events import Removal
from bridge.verify.origins import RecordOrigin
from bridge.verify.row_store import RowEntry
from bridge.verify.scope import Span


class NewTags(NamedTuple):
    tags: list[Any]
    offset: int
    late: bool


class _LastDeletes:
    """One table's deletes in one partition. For each timestamp it keeps the last one that covers it."""

    def __init__(self) -> None:
        self._starts: list[float] = [-math.inf]
        self._last: list[Removal | None] = [None]

    def add(self, removal: Removal) -> None:
        span = removal.span
        first, end = bisect_left(self._starts, span.start), bisect_right(self._starts, span.end)
        self._last[first:end] = removal, self._last[end - 1]
        self._starts[first:end] = span.start, span.end

    def at(self, ticks: int) -> Removal | None:
        return self._last[bisect_right(self._starts, ticks) - 1]


class ChangelogIndex:
    """Takes each partition's records in their order."""

    def __init__(self) -> None:
        self._deletes: dict[str, dict[int, _LastDeletes]] = {}
        self._tags: dict[str, dict[int, NewTags]] = {}

    def add(
        self, table: str, first: int, last: int, tags: list[Any], offset: int, origin: RecordOrigin
    ) -> None:
        partition = origin.partition_id
        if first > last:
            self._tags.setdefault(table, {})[partition] = NewTags(tags, offset, origin.late)
            return
        removal = Removal(Span(first, last + 1), None, offset, origin.late, partition)
        self._deletes.setdefault(table, defaultdict(_LastDeletes))[partition].add(removal)

    def may_change(self, table: str, ticks: int, offset: int) -> bool:
        """Whether a later record may delete the row of this one, or give it other tags."""
        later: list[Removal | NewTags] = [*self.removals(table, ticks), *self._tags.get(table, {}).values()]
        return any(each.offset > offset for each in later)

    @property
    def tables(self) -> set[str]:
        return {*self._deletes, *self._tags}

    def removals(self, table: str, ticks: int) -> list[Removal]:
        found = (deletes.at(ticks) for deletes in self._deletes.get(table, {}).values())
        return [removal for removal in found if removal]

    def tags_after(self, table: str, record: RowEntry) -> NewTags | None:
        """Gives the table's last tags, if they follow this record."""
        found = self._tags.get(table, {}).get(record.partition_id)
        return found if found and found.offset > record.offset else None
