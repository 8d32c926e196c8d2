"""Reads the stored rows of given tables and timestamps, in chunks with few rows and few journal entries."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from bridge.mirror.ports import TableRange
from bridge.repair.index import JournalIndex
from bridge.repair.judging import SqlAnswer
from bridge.repair.stored import StoredRows

# These bound the memory of one chunk, and the size of its transaction.
MAX_ROWS = 20_000
_MAX_BYTES = 16 << 20
_MAX_TABLES = 500
_MAX_STATEMENTS = 16
# One statement has one range of time. So tables share it only if theirs begin and end within this much.
_NEAR_S = 600

_RangeBatch = list[TableRange]
"""What one statement reads."""


class RangeReader:
    """Reads one comparison's ranges in chunks, on that vgroup's worker thread."""

    def __init__(self, stored: StoredRows, index: JournalIndex, ranges: Iterable[TableRange]) -> None:
        self._stored = stored
        pieces = (piece for whole in ranges for piece in _pieces(whole, index))
        self._work = deque(_batches(pieces, _NEAR_S * stored.ticks_a_second))
        self._in_hand = 0
        """How many of the first batches the last `read` has covered."""

    def read(self) -> list[SqlAnswer]:
        answers, room = list[SqlAnswer](), 1.0
        self._in_hand = 0
        for _ in range(_MAX_STATEMENTS):
            if self._in_hand == len(self._work) or room <= 0:
                break
            batch = self._work[self._in_hand]
            if (selection := self._stored.selection(batch[0].source)) is None:
                self._in_hand += 1
                continue
            first, last = min(each.first for each in batch), max(each.last for each in batch)
            limit = max(1, min(MAX_ROWS, _MAX_BYTES // selection.description.row_bytes))
            can_split = len(batch) > 1 or first < last
            names = [each.table.decode() for each in batch]
            scan = selection.of_tables(names, first, last, limit + 1 if can_split else 2**31)
            if scan.rows > limit and can_split:
                self._split(batch, [selection.time_at(scan, row) for row in (0, limit)])
                continue
            # A table may have been made again under another supertable, and have its rows there.
            members = self._stored.members(selection, [each.table for each in batch])
            spans = {each.table: (each.first, each.last) for each in batch if each.table in members}
            answers.append(SqlAnswer(selection, scan, spans))
            self._in_hand += 1
            room -= max(scan.rows / limit, sum(each.rows for each in batch) / MAX_ROWS)
        return answers

    def advance(self) -> bool:
        """Moves past what was last read, and tells whether that was all."""
        for _ in range(self._in_hand):
            self._work.popleft()
        self._in_hand = 0
        return not self._work

    def _split(self, batch: _RangeBatch, times: list[int]) -> None:
        """Replaces the batch by smaller ones. A single table is split between two times of its rows."""
        if len(batch) > 1:
            parts = [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        else:
            middle = (min(times) + max(times) + 1) // 2
            cuts = [middle, middle + 1] if min(times) == max(times) else [middle]
            parts = [[piece] for piece in _cut(replace(batch[0], rows=batch[0].rows // 2), cuts)]
        del self._work[self._in_hand]
        for part in reversed(parts):
            self._work.insert(self._in_hand, part)


def _pieces(whole: TableRange, index: JournalIndex) -> Iterator[TableRange]:
    """Cuts a range wherever the journal has had a chunk's worth of entries for it."""
    start, entries = whole.first, 0
    for last, count in index.counts(whole.table, whole.first, whole.last):
        entries += count
        if 2 * entries > MAX_ROWS and start <= last < whole.last:
            yield replace(whole, first=start, last=last, rows=entries)
            start, entries = last + 1, 0
    yield replace(whole, first=start, rows=max(entries, whole.rows if start == whole.first else 1))


def _cut(whole: TableRange, starts: list[int]) -> list[TableRange]:
    bounds = pairwise([whole.first, *starts, whole.last + 1])
    return [replace(whole, first=first, last=end - 1) for first, end in bounds if first < end]


def _batches(ranges: Iterable[TableRange], near: int) -> Iterator[_RangeBatch]:
    batch: dict[bytes, TableRange] = {}
    rows = 0
    for each in sorted(ranges, key=lambda each: (each.source, each.first)):
        head = next(iter(batch.values()), each)
        is_near = each.first - head.first <= near and abs(each.last - head.last) <= near
        is_full = len(batch) >= _MAX_TABLES or rows + each.rows > MAX_ROWS
        if batch and (is_full or not is_near or each.source != head.source or each.table in batch):
            yield list(batch.values())
            batch, rows = {}, 0
        batch[each.table] = each
        rows += each.rows
    if batch:
        yield list(batch.values())
