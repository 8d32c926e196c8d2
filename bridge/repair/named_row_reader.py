"""Reads the rows that a cursor names, as they are stored now, and none of their neighbours."""

from collections import deque

from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Clock
from bridge.repair import named_rows
from bridge.repair.judging import Range, SqlAnswer
from bridge.repair.named_rows import TableRows
from bridge.repair.selection import Selection
from bridge.repair.table_reader import CHUNK_S, ChunkEnd, TableReader
from bridge.repair.verdicts import RowFinding

_MAX_TIMES = 2000
# Each is a condition of its own, and a key can take 128 kB in a statement of 1 MB at most.
_MAX_KEYS = 100
_MAX_KEY_CHARACTERS = 500_000


class NamedRowReader:
    """Reads a hole of `verify` in chunks. It belongs to one repair, and so to its worker's thread."""

    def __init__(self, tables: TableReader, clock: Clock) -> None:
        self.sizes = tables.sizes
        self._select = tables.select
        self._clock = clock
        self._most = _MAX_TIMES

    def read(self, hole: Hole) -> tuple[list[SqlAnswer], ChunkEnd]:
        left, answers = deque(named_rows.loads(hole.cursor)), list[SqlAnswer]()
        before, deadline, room = sum(map(len, left)), self._clock.monotonic() + CHUNK_S, 1.0
        while left and room > 0.5 and self._clock.monotonic() <= deadline:
            rows = left.popleft()
            selection = self._select(rows.stable, rows.table)
            if selection is None or not (rows.cause == "extra" or _has_same_key(selection, rows)):
                # The table was dropped, and its rows went with it.
                continue
            limit = self.sizes.rows(selection.description, hole.rows_per_s)
            count = min(self._fitting(rows), limit)
            answers.append(self._answer(selection, rows[:count]))
            room -= answers[-1].scan.rows / limit
            if rest := rows[count:]:
                left.appendleft(rest)
        if not left:
            return answers, ChunkEnd(None, 1)
        return answers, ChunkEnd(named_rows.dumps(left), 1 - (1 - hole.share) * sum(map(len, left)) / before)

    def _fitting(self, rows: TableRows) -> int:
        """How many of the first rows one statement can name."""
        if not rows.keys:
            return self._most
        longest = max(len(str(key)) for key in rows.keys[:_MAX_KEYS])
        return min(self._most, _MAX_KEYS, _MAX_KEY_CHARACTERS // (longest + 1))

    def _answer(self, selection: Selection, rows: TableRows) -> SqlAnswer:
        try:
            scan = selection.of_rows(rows.table, rows.times, rows.keys)
        except RetryError:
            # The server reads all that lies between the rows, so it may have timed out.
            self._most = 1
            raise
        self._most = min(2 * self._most, _MAX_TIMES)
        if rows.cause == "extra":
            # A delete takes every composite key of its timestamp, so the answer has the rows that stay.
            covers = [Range(rows.table.encode(), time, time) for time in rows.times]
            return SqlAnswer(selection, scan, covers=covers)
        return SqlAnswer(
            selection, scan, finding=RowFinding.MISSING if rows.cause == "missing" else RowFinding.DIFFERENT
        )


def _has_same_key(selection: Selection, rows: TableRows) -> bool:
    return selection.has_key_like(rows.keys[0]) if rows.keys else not selection.description.composite_key
