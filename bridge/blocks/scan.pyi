from bridge.blocks.columns import Layout

class Scan:
    """The blocks of a payload. Everything that reads one raises DamagedError rather than leave it."""

    layouts: list[Layout]
    """The distinct ones, in order of appearance."""
    rows: int
    packed_json: bool
    """JSON cells have the server's own form, as in TMQ, and not text, as in SQL results."""

    def __len__(self) -> int: ...
    def layout(self, block: int) -> Layout: ...
    def table(self, block: int) -> bytes | None:
        """A query topic or an SQL result names the table of no block, and others that of each."""

    def tables(self) -> list[bytes]: ...
    def row_count(self, block: int) -> int: ...
    def cells(self, block: int, first: int, count: int) -> list[list[bytes | None]]:
        """Rows of raw values, without length prefixes."""

    def column(self, index: int, skip: int = 0) -> list[bytes | None]:
        """One column of all blocks, without its first `skip` rows."""

    def payload_from(self, block: int) -> bytes:
        """The payload without the blocks before this one, or nothing if none is left."""

    def head(self, rows: int) -> Scan: ...
    def split(self, layouts: set[Layout]) -> Scan:
        """Each row of these layouts becomes a block of its own. Its blocks must name their tables."""

    def labelled(self, layout: Layout) -> Scan:
        """An SQL result, with names for its leading columns."""

def scan_payload(payload: bytes) -> Scan: ...
def scan_result(blocks: list[bytes], precision: int) -> Scan:
    """An SQL result. Its columns have no names."""

def scan_block(block: bytes, precision: int) -> Scan: ...
