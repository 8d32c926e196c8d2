"""Sends the rows that a cursor names, as they are stored now, and none of their neighbours."""

import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import get_args

from bridge.errors import RetryError
from bridge.history import named_rows
from bridge.history.named_rows import Cause, TableRows
from bridge.history.selection import Selection
from bridge.history.sizes import Sizes
from bridge.mirror.checkpoint import Backfill
from bridge.mirror.ports import Chunk, Output
from bridge.records.conversion import Conversion
from bridge.records.emitter import Emitter
from bridge.records.encode import Table

# The live stream waits for a chunk, so it takes no further step after this long.
_MAX_SECONDS = 0.1
_MAX_TIMES = 2000
# Each is a condition of its own, and a key can take 128 kB in a statement of 1 MB at most.
_MAX_KEYS = 100
_MAX_KEY_CHARACTERS = 500_000


class Repairer:
    """It belongs to one copier, and so to that vgroup's worker thread."""

    def __init__(
        self,
        shared: Conversion,
        source: str,
        sizes: Sizes,
        select: Callable[[str | None, str], Selection | None],
    ) -> None:
        self._mapping = shared.mapping
        self._source = source
        self._sizes = sizes
        self._select = select
        self._emitters = {c: Emitter(shared, [("tmq.repair", c.encode())]) for c in get_args(Cause)}
        self._most = _MAX_TIMES

    def chunk(self, backfill: Backfill) -> Chunk:
        left, output = deque(named_rows.loads(backfill.cursor)), Output()
        before, deadline = sum(map(len, left)), time.monotonic() + _MAX_SECONDS
        while left:
            rows = left.popleft()
            if rest := rows[self._step(rows, backfill.rows_per_s, output) :]:
                left.appendleft(rest)
            if time.monotonic() > deadline or self._is_full(output, backfill.rows_per_s):
                break
        if not left:
            return Chunk(output, None, 1)
        return Chunk(output, named_rows.dumps(left), 1 - (1 - backfill.share) * sum(map(len, left)) / before)

    def _is_full(self, output: Output, rows_per_s: float | None) -> bool:
        return 2 * output.size >= self._mapping.commit_bytes or output.rows >= (rows_per_s or float("inf"))

    def _step(self, rows: TableRows, rows_per_s: float | None, output: Output) -> int:
        """Adds one statement's rows, and gives the number of those that are done with."""
        selection = self._select(rows.stable, rows.table)
        if selection is None or not _has_same_key(selection, rows):
            # The table was dropped, and its rows went with it.
            return len(rows)
        count = min(self._most, self._sizes.rows(selection.description, rows_per_s))
        if rows.keys:
            longest = max(len(str(key)) for key in rows.keys[:_MAX_KEYS])
            count = min(count, _MAX_KEYS, _MAX_KEY_CHARACTERS // (longest + 1))
        part = rows[:count]
        try:
            scan = selection.of_rows(part.table, part.times, part.keys)
        except RetryError:
            # The server reads all that lies between the rows, so it may have timed out.
            self._most = 1
            raise
        self._most = min(2 * self._most, _MAX_TIMES)
        tables, place = [Table(selection.family, [])] * len(scan), f"{self._source}/{uuid.uuid4().hex}"
        sent = self._emitters[rows.cause].emit(scan, tables, self._source, place)
        self._sizes.encoded(scan.rows, sent.size)
        output.extend(sent)
        return len(part)


def _has_same_key(selection: Selection, rows: TableRows) -> bool:
    return selection.has_key_like(rows.keys[0]) if rows.keys else not selection.description.composite_key
