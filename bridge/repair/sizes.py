"""How much to ask for at once: no statement is known to be small before it has been answered."""

from collections import Counter

from bridge.blocks.columns import Description
from bridge.blocks.scan import Scan
from bridge.tdengine.sql import MAX_NAMES

MAX_ROWS = 100_000
# If every value were as long as its column allows.
_MAX_ANSWER_BYTES = 64 << 20
_GROWTH = 8
_SLOW_S = 1


class Sizes:
    """Learns how many tables and rows one statement should ask for. Only one repair's thread uses it."""

    def __init__(self, chunk_bytes: int) -> None:
        self._chunk_bytes = chunk_bytes
        self._record_bytes = 0.0
        self._large: set[str] = set()
        self.tables = 16

    def rows(self, description: Description, rows_per_s: float | None) -> int:
        return max(
            1,
            min(
                int(min(rows_per_s or MAX_ROWS, MAX_ROWS)),
                _MAX_ANSWER_BYTES // description.row_bytes,
                int(self._chunk_bytes / (self._record_bytes or description.row_bytes)),
            ),
        )

    def together(self, tables: list[str]) -> list[str]:
        """The leading tables that are worth one statement. A table that is known to be large goes alone."""
        if self._large.isdisjoint(tables):
            return tables
        at = next(at for at, table in enumerate(tables) if table in self._large)
        if not at:
            self._large.remove(tables[0])
        return tables[: at or 1]

    def start_family(self) -> None:
        self._record_bytes = 0
        self._large.clear()

    def encoded(self, rows: int, size: int) -> None:
        if rows:
            self._record_bytes = size / rows

    def fitted(self, tables: int, rows: int, limit: int, seconds: float) -> None:
        """Learns from a statement that has read so many tables whole."""
        # A filter that few rows pass makes a statement slow while its answer stays small.
        most = tables // 2 if seconds > _SLOW_S else min(MAX_NAMES, max(self.tables, _GROWTH * tables))
        self.tables = max(1, min(most, tables * limit * 3 // 4 // rows if rows else most))

    def overflowed(self, scan: Scan, tables: int) -> None:
        """Learns from an answer for several tables that was cut off."""
        counts = Counter(scan.column(-1))
        large = {
            (name or b"").decode(errors="replace") for name, count in counts.items() if 4 * count > scan.rows
        }
        self._large |= large
        self.tables = max(1, tables // 2 if large else min(tables - 1, len(counts) * 3 // 4))
