from collections.abc import Collection

class Sorter:
    """Collects the entries of rows by table. One thread uses it.

    Sorting loses the order between tables, so each entry keeps its *epoch*: a number that grows at each
    delete, drop, create and alteration. Such a change came after a row if its epoch is higher.
    """

    epoch: int
    held: int
    """The entries since the last `take`."""

    def __init__(
        self, tables: Collection[bytes] | None, first: int, last: int, left_out: Collection[int]
    ) -> None:
        """Takes these tables, or all, from `first` to `last`, less the stored rows with these layouts."""

    def add(self, chunk: bytes) -> list[tuple[int, bytes, int, int, int]]:
        """Gives the chunk's changes: kind, name, timestamp, key and epoch. Raises ValueError if damaged."""

    def take(self) -> list[tuple[bytes, int, int, int, bytes]]:
        """Hands over what it holds in runs: table, least and greatest timestamp, count and entries."""

class Matcher:
    """Sets aside the stored rows that the journal lists exactly once, with the same values."""

    spans: dict[bytes, tuple[int, int]]
    """By table, the first and last timestamp for which it needs the journal's entries."""

    def __init__(self, stored: list[bytes], spans: dict[bytes, tuple[int, int]] | None) -> None:
        """`stored` has an entry for each stored row, and the rows are numbered in that order.

        With `spans`, only rows in those count, and an entry there that has no stored row is kept too.
        """

    def add(self, table: bytes, run: bytes, changed_in: int) -> None:
        """Takes a table's runs in the journal's order. No entry before the epoch `changed_in` matches."""

    def unlisted(self) -> list[int]:
        """The stored rows that have no entry."""

    def unmatched(
        self, with_unlisted: bool
    ) -> list[
        tuple[
            tuple[bytes, int, int],
            tuple[int, int, int] | None,
            list[tuple[int, int, int | None, int, int, int]],
        ]
    ]:
        """Gives each other row as the fields of its `RowKey`, any `StoredRow`, and each `ListedEntry`."""
