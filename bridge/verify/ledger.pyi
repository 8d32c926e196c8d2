from collections.abc import Callable, Set
from typing import Any

class Ledger:
    """Finds the few rows that need a closer look, in fixed memory. For one thread.

    A row's table and time choose one of four million buckets. A stored row adds its 64-bit hash to the
    bucket's sum, and a faultless record takes its own away. So a bucket whose sum is 0 has one equal record
    for each stored row and nothing else, but for a chance of one in 2**64.
    """

    stored: int
    """How many stored rows it was given."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        """`write` is given all entries, in chunks, and keeps them for `open_entries`."""

    def add(
        self,
        side: int,
        table_id: int,
        ticks: int,
        row: list[Any],
        shape: int = 0,
        faults: list[Any] | None = None,
        offset: int = 0,
        origin: bytes | None = None,
    ) -> None:
        """`row` has the timestamp, any composite key, the columns and the tags. The rest is of a record."""

    def flush(self) -> None: ...
    def open_buckets(self) -> tuple[int, int]:
        """Opens each bucket whose sum is not 0, for good.

        Returns how many were open, and how many are new.
        """

    def open_records(
        self, chunk: bytes, table_ids: Set[int], is_wanted: Callable[[int, int, int], bool]
    ) -> int:
        """After `open_buckets`, opens the buckets of some records of these tables. Returns how many are new.

        `is_wanted` is given a record's table, time and offset.
        """

    def open_entries(
        self, chunk: bytes, is_new: bool
    ) -> list[tuple[int, int, int, list[Any], int, list[Any], int, bytes]]:
        """What `add` was given for the buckets just opened and, from a new chunk, for all open ones."""
