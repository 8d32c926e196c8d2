from bridge.blocks.columns import Layout
from bridge.blocks.scan import Scan
from bridge.records.digest import Entry
from bridge.records.encode import Table
from bridge.records.families import Family

class Digester:
    """Says where the rows of one layout have their table, key and values. It never changes."""

    def __init__(
        self,
        kind: int,
        layout: int,
        time_column: int,
        key_column: int | None,
        name_column: int | None,
        weights: dict[int, int],
    ) -> None:
        """`name_column` is None if each block names its table, and -1 for the last column."""

class Writer:
    """Collects entries, in order. One thread uses it."""

    def rows(
        self, scan: Scan, tables: list[Table], digesters: dict[tuple[Family, Layout], Digester | None]
    ) -> None: ...
    def entry(
        self,
        kind: int,
        name: bytes,
        time: int = 0,
        key: int = 0,
        value: int = 0,
        count: int = 1,
        layout: int = 0,
    ) -> None: ...
    def chunks(self) -> list[bytes]:
        """Each is about 32 KiB at most. Chunks that are joined end to end form a chunk again."""

class Balance:
    """For each wanted table, its stored rows less its journalled ones, as sums. One thread uses it.

    Like every function here that reads a chunk, it raises ValueError if that is damaged.
    """

    altered: set[bytes]
    """The names under which the journal had a change of columns. Their earlier digests say nothing."""
    dropped: set[bytes]
    """The names under which it had a drop."""

    def want(self, name: bytes, first: int, last: int) -> None:
        """Only entries from `first` to `last` count for this table."""

    def add_stored(self, scan: Scan, weights: list[int]) -> None:
        """The answer to `digest.aggregates`, for a range of time that the caller has matched to `want`."""

    def subtract_journal(self, chunk: bytes) -> None: ...
    def total(self) -> tuple[int, int]:
        """Of keys and of values, over all tables. It can be compared with sums of `totals_by_span`."""

    def unsettled(self, by_values: bool = True) -> dict[bytes, int]:
        """The tables whose sums are not 0, each with the larger of its two numbers of rows."""

    def entries(self, chunk: bytes) -> list[Entry]:
        """Those that count, the other changes under wanted names, and every change of columns."""

def entries(chunk: bytes) -> list[Entry]: ...
def totals_by_span(chunk: bytes, width: int) -> tuple[dict[int, tuple[int, int]], bool]:
    """The totals of keys and values by timestamp divided by `width`, and whether it has a drop."""

def raise_to_latest(chunk: bytes, latest: dict[bytes, int], limit: int) -> None:
    """Raises each table's entry in `latest` to its greatest timestamp up to `limit`."""

def pick(scan: Scan, rows: list[int]) -> Scan:
    """These rows, in ascending order, each as a block of its own."""
