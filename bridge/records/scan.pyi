from bridge.records.columns import Layout

class Scan:
    """The blocks of a payload. Everything that reads one raises DamagedError rather than leave it."""

    layouts: list[Layout]
    """The distinct ones, in order of appearance."""
    tables: list[bytes]
    """Each block's table; empty for a query topic or an SQL result."""
    rows: int
    packed_json: bool
    """JSON cells have the server's own form, as in TMQ, and not text, as in SQL results."""

    def __len__(self) -> int: ...
    def layout(self, block: int) -> Layout: ...
    def row_count(self, block: int) -> int: ...
    def cells(self, block: int, first: int, count: int) -> list[list[bytes | None]]:
        """Rows of raw values, without length prefixes."""

def scan_payload(payload: bytes) -> Scan: ...
def scan_block(block: bytes, precision: int) -> Scan:
    """One block of an SQL result. Its columns have no names."""
