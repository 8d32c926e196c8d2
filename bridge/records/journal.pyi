from bridge.blocks.columns import Layout
from bridge.blocks.scan import Scan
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
        columns: list[tuple[int, int, int]],
    ) -> None:
        """`name_column` is None if each block names its table, and -1 for the last column.

        `columns` has each value's column, its weight in the checksum or 0, and its seed in the digest.
        """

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
        checksum: int = 0,
        count: int = 1,
        layout: int = 0,
    ) -> None: ...
    def relabel(self, chunk: bytes, layout: int) -> None:
        """Adds a chunk's entries, and gives those of stored rows this layout."""

    def chunks(self) -> list[bytes]:
        """Each is about 32 KiB at most. Chunks that are joined end to end form a chunk again."""

class TableChecksums:
    """For each wanted table, its stored rows less its journalled ones, as sums. One thread uses it.

    Like every function here that reads a chunk, it raises ValueError if that is damaged.
    """

    altered: set[bytes]
    """The names under which the journal had a change of columns. Their earlier digests say nothing."""
    dropped: set[bytes]
    """The names under which it had a drop."""

    def __init__(self, span: int = 0) -> None:
        """With a `span`, it also counts the journalled rows in each range of so many timestamps."""

    def want(self, name: bytes, first: int, last: int) -> None:
        """Only entries from `first` to `last` count for this table."""

    def add_stored(self, scan: Scan, weights: list[int]) -> None:
        """The answer to `digest.aggregates`, for a range of time that the caller has matched to `want`."""

    def subtract_journal(self, chunk: bytes) -> None: ...
    def total(self) -> tuple[int, int]:
        """Of keys and of values, over all tables. It can be compared with sums of `totals_by_span`."""

    def unsettled(self, by_values: bool = True) -> dict[bytes, int]:
        """The tables whose sums are not 0, each with the larger of its two numbers of rows."""

    def written(self) -> dict[bytes, int]:
        """By table, how many rows the journal has listed, overwritten ones too."""

    def written_by_span(self) -> dict[int, int]:
        """The same over all tables, by timestamp divided by `span`."""

def entries(chunk: bytes) -> list[tuple[int, bytes, int, int, int, int | None, int, int]]:
    """Each has the fields of a `digest.Entry`."""

def totals_by_span(chunk: bytes, width: int) -> tuple[dict[int, tuple[int, int]], bool]:
    """The totals of keys and values by timestamp divided by `width`, and whether it has a drop."""

def raise_to_latest(chunk: bytes, latest: dict[bytes, int], limit: int) -> None:
    """Raises each table's entry in `latest` to its greatest timestamp up to `limit`."""

def pick(scan: Scan, rows: list[int]) -> Scan:
    """Gives a scan of just these rows, which must be in ascending order."""
