"""Tells where a query topic's message may end in the middle of a WAL entry, and finds that place again."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from bridge.mirror.ports import Message, Source, WalRange
from bridge.records.columns import DamagedError, Type
from bridge.records.scan import scan_payload

MESSAGE_ROWS = 4096
# With no time limit, only a message of that many rows is cut. Fewer rows are still sent at once.
QUERY_CONFIG = {"min.poll.rows": str(MESSAGE_ROWS), "fetch.max.wait.ms": "600000"}


class QueryBlocks:
    def __init__(self, payload: bytes, message_rows: int) -> None:
        self._scan = scan = scan_payload(payload)
        self.cut = self._mark(len(scan) - 1) if scan.rows >= message_rows else None

    def after(self, mark: str) -> bytes | None:
        try:
            found = next((block for block in range(len(self._scan)) if self._mark(block) == mark), None)
        except DamagedError:
            return None
        return None if found is None else self._scan.payload_from(found + 1)

    def _mark(self, block: int) -> str:
        """Stored in checkpoints, so it must not change. A block holds one insert's rows of one table."""
        scan, rows = self._scan, self._scan.row_count(block)
        columns = scan.layout(block).columns
        tables = [i for i, column in enumerate(columns) if column.name == "tbname"]
        times = [
            i for i, c in enumerate(columns) if c.type is Type.TIMESTAMP and not c.name.startswith("now")
        ]
        # A tag may have another value when it is read again.
        telling = [tables[0], times[0]] if tables and times else range(len(columns))
        digest = hashlib.sha256(b"%d" % rows)
        for cells in scan.cells(block, 0, 1) + scan.cells(block, rows - 1, 1):
            for cell in (cells[i] for i in telling):
                digest.update(b"-" if cell is None else b" %d:%b" % (len(cell), cell))
        return digest.hexdigest()[:24]


class QuerySource:
    """A `Source` whose messages have their `blocks`."""

    def __init__(self, source: Source, message_rows: int = MESSAGE_ROWS) -> None:
        self._source = source
        self._message_rows = message_rows

    def poll(self, timeout_s: float) -> Message | None:
        message = self._source.poll(timeout_s)
        try:
            return message and replace(message, blocks=QueryBlocks(message.payload, self._message_rows))
        except DamagedError:
            return message

    def assignment(self) -> dict[int, WalRange | None] | None:
        return self._source.assignment()

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.positions(vgroups)

    def seek(self, vgroup: int, offset: int) -> bool:
        return self._source.seek(vgroup, offset)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.committed(vgroups)

    def close(self) -> None:
        self._source.close()
