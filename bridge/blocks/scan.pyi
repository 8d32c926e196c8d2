from bridge.blocks.columns import Layout

class Scan:
    """The raw blocks of one TMQ payload or SQL result, located but not decoded.

    It points into the payload and keeps it alive, so no row is copied. The bounds of each block were checked
    when it was made. Whatever then reads a value raises DamagedError if that lies outside its column.

    Thread: any. It never changes: `head`, `split` and `labelled` return a new one.
    """

    layouts: list[Layout]
    """The distinct layouts of its blocks, in order of appearance."""
    rows: int
    packed_json: bool
    """JSON cells have the server's own form, as in TMQ, and not text, as in SQL results."""

    def __len__(self) -> int: ...
    def layout(self, block: int) -> Layout: ...
    def table(self, block: int) -> bytes | None:
        """The name of the block's table. None for every block of a query topic or of an SQL result."""

    def tables(self) -> list[bytes]: ...
    def row_count(self, block: int) -> int: ...
    def cells(self, block: int, first: int, count: int) -> list[list[bytes | None]]:
        """Rows of raw values, without length prefixes."""

    def column(self, index: int, skip: int = 0) -> list[bytes | None]:
        """One column of all blocks, without its first `skip` rows."""

    def payload_from(self, block: int) -> bytes:
        """The payload without the blocks before this one, or nothing if none is left."""

    def head(self, rows: int) -> Scan:
        """Only the first `rows` rows."""

    def split(self, layouts: set[Layout]) -> Scan:
        """Each row of these layouts becomes a block of its own. Its blocks must name their tables."""

    def labelled(self, layout: Layout) -> Scan:
        """An SQL result, with names for its leading columns."""

def scan_payload(payload: bytes) -> Scan: ...
def scan_result(blocks: list[bytes], precision: int) -> Scan:
    """An SQL result. Its columns have no names."""

def scan_block(block: bytes, precision: int) -> Scan: ...
