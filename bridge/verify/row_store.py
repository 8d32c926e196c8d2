"""Both sides' rows on disk, paired in bounded memory.

All go through the ledger into one file. Only those that the ledger cannot account for go on into a database.
"""

import marshal
import sqlite3
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, closing, contextmanager
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, NamedTuple, Self

from bridge.errors import StopError
from bridge.verify.ledger import Ledger
from bridge.verify.scope import Family

_BATCH_BYTES = 8 << 20
_ENTRY_BYTES = 400
# SQLite's steps between two looks for a signal.
_STEPS = 100_000
_COLUMNS = (
    "table_id, ticks, row_key, cells, tags, side, shape, fault, record_offset, "
    "partition_id, late, purpose, vgroup, wal_start, wal_end, delivery"
)
_NO_KEY = "-"
_NO_RECORD = (None,) * 10
_ROW = "table_id, ticks, row_key"
_SETUP = f"""
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE entries ({_COLUMNS});
CREATE TABLE changed (table_id INTEGER PRIMARY KEY);
CREATE TABLE open_rows ({_ROW}, is_stored, PRIMARY KEY ({_ROW})) WITHOUT ROWID;
"""
# One stored row and one equal record need no closer look. They only share a bucket with a row that does.
_OPEN = f"""
INSERT INTO open_rows SELECT {_ROW}, sum(side = 0) FROM entries GROUP BY {_ROW}
HAVING table_id IN changed OR NOT (
    count(*) = 2 AND min(side) = 0 AND max(side) = 1 AND count(fault) = 0
    AND min(cells) = max(cells) AND min(tags) = max(tags)
)"""
_CLOSER = f"""
SELECT {_COLUMNS}, row_number() OVER twins > 1,
    lag(wal_start) OVER twins, lag(wal_end) OVER twins, lag(delivery) OVER twins
FROM entries CROSS JOIN open_rows USING ({_ROW})
WINDOW twins AS (PARTITION BY {_ROW}, side, purpose, vgroup, cells ORDER BY wal_start, wal_end, delivery)
ORDER BY {_ROW}, side, partition_id, record_offset"""


class Side(IntEnum):
    STORED = 0
    RECORD = 1
    DEAD_LETTER = 2


class SendReason(IntEnum):
    """Why the bridge sent a record."""

    LIVE = 0
    COPY = 1
    WAS_MISSING = 2
    WAS_DIFFERENT = 3


class RowEntry(NamedTuple):
    table_id: int
    ticks: int
    row_key: str
    cells: str
    tags: str
    side: int
    shape: int
    """The index of a record's `Shape`."""
    fault: str | None
    """What is wrong with a record apart from its columns and tags: packed differences."""
    offset: int
    partition_id: int
    """Numbers a Kafka topic and partition."""
    late: bool
    """Whether the record reached Kafka after the comparison began."""
    purpose: int
    vgroup: int | None
    wal_start: int | None
    wal_end: int | None
    delivery: int
    """Two records of a WAL range that differ in this were not produced from one reading of it."""
    has_twin: bool
    """An earlier record of the row has the same values. The rest is about that one."""
    twin_start: int | None
    twin_end: int | None
    twin_delivery: int | None


class Shape(NamedTuple):
    unwritten: frozenset[int]
    """The places, in a family's columns, of those that a record does not write."""
    has_former_columns: bool


def pack(value: Any) -> bytes:
    # Versions of marshal's format after 2 refer back to objects that occur twice, so equal values could give
    # different bytes.
    return b2a_base64(marshal.dumps(value, 2), newline=False)


def unpack(text: str) -> Any:
    return marshal.loads(a2b_base64(text))


def unpack_key(text: str) -> Any:
    """Gives an entry's composite key, or None if its table has none."""
    return None if text == _NO_KEY else unpack(text)


def origin_text(
    partition_id: int, late: bool, purpose: SendReason, wal: tuple[int, int, int] | None, delivery: int
) -> bytes:
    """The part of an entry that the records of one message share."""
    place = b"%d\t%d\t%d" % wal if wal else b"\t\t"
    return b"%d\t%d\t%d\t%b\t%d" % (partition_id, late, purpose, place, delivery)


class RowStore:
    """Takes stored rows, records and dead letters in any order, and gives back those that do not pair up."""

    def __init__(self) -> None:
        self.tables: list[tuple[Family | None, str]] = []
        self.shapes: list[Shape] = []
        self._table_ids: dict[tuple[Family | None, str], int] = {}
        self._batch: list[tuple[Any, ...]] = []
        self._size = 0
        self.ledger = Ledger(self._keep)
        self._chunk_sizes: list[int] = []
        self._settled_chunks = self._noticed_chunks = 0

    def __enter__(self) -> Self:
        with _on_disk(), ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="tmq-bridge-verify-")))
            self._chunks = stack.enter_context((folder / "rows").open("a+b"))
            self._database = stack.enter_context(closing(sqlite3.connect(folder / "rows.sqlite")))
            self._database.set_progress_handler(lambda: False, _STEPS)
            self._database.executescript(_SETUP)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def table_id(self, family: Family | None, table: str) -> int:
        if (family, table) not in self._table_ids:
            self._table_ids[family, table] = len(self.tables)
            self.tables.append((family, table))
        return self._table_ids[family, table]

    def shape_id(self, shape: Shape) -> int:
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def add_dead_letter(self, table_id: int, ticks: int, key: Any) -> None:
        self.ledger.add(Side.DEAD_LETTER, table_id, ticks, [ticks, key])

    def _keep(self, chunk: bytes) -> None:
        with _on_disk():
            self._chunks.write(chunk)
            self._chunks.flush()
        self._chunk_sizes.append(len(chunk))

    def _load_open_buckets(self, changed: Set[str], may_change: Callable[[str, int, int], bool]) -> None:
        self.ledger.flush()
        were_open, opened = self.ledger.open_buckets()
        if ids := {number for number, (_, table) in enumerate(self.tables) if table in changed}:
            self._chunks.seek(0)
            for size in self._chunk_sizes:
                opened += self.ledger.open_records(
                    self._chunks.read(size), ids, lambda id_, *rest: may_change(self.tables[id_][1], *rest)
                )
        # A bucket that has just opened needs all its entries. One that was open needs only the new ones.
        first = 0 if opened else self._settled_chunks if were_open else len(self._chunk_sizes)
        self._chunks.seek(sum(self._chunk_sizes[:first]))
        for number, size in enumerate(self._chunk_sizes[first:], first):
            for entry in self.ledger.open_entries(self._chunks.read(size), number >= self._settled_chunks):
                self._add(*entry)
        self._settled_chunks = self._noticed_chunks = len(self._chunk_sizes)
        self._flush()

    def _add(
        self,
        side: int,
        table_id: int,
        ticks: int,
        row: list[Any],
        shape: int,
        faults: list[Any],
        offset: int,
        origin: bytes,
    ) -> None:
        family = self.tables[table_id][0]
        first = 2 if family and family.key else 1
        first_tag = first + (len(family.columns) if family else 0)
        key, cells, tags = row[1] if first == 2 else None, row[first:first_tag], row[first_tag:]
        rest: tuple[Any, ...] = _NO_RECORD
        if side == Side.RECORD:
            rest = shape, pack(faults).decode() if faults else None, offset, *_origin(origin)
        texts = _NO_KEY if key is None else pack(key).decode(), pack(cells).decode(), pack(tags).decode()
        self._batch.append((table_id, ticks, *texts, side, *rest))
        self._size += _ENTRY_BYTES + sum(map(len, texts))
        if self._size > _BATCH_BYTES:
            self._flush()

    def settle(self, changed: Set[str], may_change: Callable[[str, int, int], bool]) -> int:
        """Counts the rows that plainly match. `open_entries` has all others.

        `may_change` tells, from a record's table, time and offset, whether a later one may undo it. It is
        asked only about the `changed` tables.
        """
        with _on_disk():
            self._load_open_buckets(changed, may_change)
            with self._database as database:
                database.executescript("DELETE FROM changed; DELETE FROM open_rows")
                ids = ((number,) for number, (_, table) in enumerate(self.tables) if table in changed)
                database.executemany("INSERT INTO changed VALUES (?)", ids)
                database.execute(_OPEN)
            return self.ledger.stored - self._number("SELECT total(is_stored) FROM open_rows")

    def new_records(self) -> Iterator[tuple[str, int, Any]]:
        """Table, time and composite key of the records since `settle` or the last call, for open rows.

        Those of a few other rows come too.
        """
        with _on_disk():
            self.ledger.flush()
            first, self._noticed_chunks = self._noticed_chunks, len(self._chunk_sizes)
            self._chunks.seek(sum(self._chunk_sizes[:first]))
            for size in self._chunk_sizes[first:]:
                for _, table_id, ticks, row, *_ in self.ledger.open_entries(self._chunks.read(size), True):
                    family, table = self.tables[table_id]
                    yield table, ticks, row[1] if family and family.key else None

    def open_count(self) -> int:
        return self._number("SELECT count(*) FROM open_rows")

    def open_entries(self) -> Iterator[RowEntry]:
        """Row by row: what TDengine stores, then its records in their order, then its dead letters."""
        with _on_disk():
            yield from map(RowEntry._make, self._database.execute(_CLOSER))

    def _number(self, sql: str) -> int:
        return int(self._database.execute(sql).fetchone()[0])

    def _flush(self) -> None:
        with _on_disk(), self._database:
            self._database.executemany(f"INSERT INTO entries VALUES ({', '.join('?' * 16)})", self._batch)
        self._batch, self._size = [], 0


@lru_cache(1024)
def _origin(text: bytes) -> tuple[int | None, ...]:
    return tuple(int(number) if number else None for number in text.split(b"\t"))


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_IOERR) & 0xFF
        # A signal's exception ends the statement from within the progress handler, which swallows it.
        if code == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        if code not in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN):
            raise
        raise StopError(
            f"The comparison has no room in {gettempdir()}: {str(error).splitlines()[0]}. "
            "Set TMPDIR to a writable folder with more space, or narrow it with --from and --to."
        ) from None
