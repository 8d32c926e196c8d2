"""The journal's entries by table, so that a repair reads the journal once however many chunks it takes."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Protocol

from bridge.errors import RetryError
from bridge.kafka.journal_format import Flag, JournalRecord
from bridge.repair.matching import Sorter
from bridge.repair.verdicts import Changes

# Live rows wait for a step of loading, so it ends after this much. A record counts for 1 kB at least.
_STEP_BYTES = 2 << 20
_RECORD_BYTES = 1 << 10
_HELD_ENTRIES = 100_000


class Journal(Protocol):
    """One vgroup's part of the journal, for one thread. One reading must end before the next begins."""

    def start(self) -> int:
        """The first offset that Kafka still has."""

    def end(self) -> int:
        """An offset after every transaction that has been committed."""

    def read(self, start: int, end: int) -> Generator[JournalRecord]:
        """The committed records. Raises JournalExpiredError if Kafka no longer has them."""

    def close(self) -> None:
        """Releases its connection, which the next call opens again."""


class JournalIndex:
    """Holds the entries that its sorter takes, in a temporary file once they outgrow a few megabytes.

    It is loaded from Kafka, and from then on follows what the worker adds. Only the worker's thread uses it,
    so no transaction is committed during one of its calls.
    """

    def __init__(self, journal: Journal, sorter: Sorter, start: int, end: int | None = None) -> None:
        """With an `end`, it has only that part of the journal."""
        self.changes = Changes()
        self._journal = journal
        self._sorter = sorter
        self._is_following = False
        self._followed = 0
        """How many of the pending transaction's chunks it has."""
        self._own: list[bytes] = []
        self._loading = self._load(start, end)
        with _disk():
            self._runs = sqlite3.connect("")
            self._runs.executescript(
                "PRAGMA journal_mode = OFF;"
                "CREATE TABLE runs (name BLOB, first INTEGER, last INTEGER, count INTEGER, entries BLOB);"
                "CREATE INDEX by_table ON runs (name, last, first, count)"
            )

    def load(self) -> bool:
        """Reads some more of the journal, and tells whether it has all. After an error it is of no use."""
        return next(self._loading, True)

    def follow(self, pending: list[bytes]) -> None:
        """Takes those of the pending transaction's chunks that are new to it."""
        if self._is_following:
            own = set(map(id, self._own))
            for chunk in pending[self._followed :]:
                if id(chunk) not in own:
                    self._add(chunk)
            self._followed = max(self._followed, len(pending))

    def committed(self, chunks: list[bytes]) -> None:
        self.follow(chunks)
        self._followed, self._own = 0, []

    def leave_out(self, chunks: list[bytes]) -> None:
        """Passes over the repair's own entries. It will not come back to those rows, and they are many."""
        self._own += chunks

    def new_epoch(self) -> int:
        """Begins an epoch. Every entry that is added from now on has this one, or a later one."""
        self._sorter.epoch += 1
        return self._sorter.epoch

    def runs(self, table: bytes, first: int, last: int) -> Iterator[bytes]:
        """Gives, in the journal's order, the runs that may have entries from `first` to `last`."""
        with _disk():
            self._flush()
            chosen = "SELECT rowid FROM runs WHERE name = ? AND last >= ? AND first <= ?"
            sql = f"SELECT entries FROM runs WHERE rowid IN ({chosen}) ORDER BY rowid"
            for (entries,) in self._runs.execute(sql, (table, first, last)):
                yield entries

    def counts(self, table: bytes, first: int, last: int) -> list[tuple[int, int]]:
        """Gives the greatest timestamp and number of entries of each run in the range, in time's order."""
        with _disk():
            self._flush()
            sql = "SELECT last, count FROM runs WHERE name = ? AND last >= ? AND first <= ? ORDER BY last"
            return self._runs.execute(sql, (table, first, last)).fetchall()

    def close(self) -> None:
        self._loading.close()
        self._runs.close()

    def _load(self, start: int, end: int | None) -> Generator[bool]:
        with closing(self._journal):
            first_end, room = self._journal.end() if end is None else end, _STEP_BYTES
            for size in self._read(start, first_end):
                room -= max(size, _RECORD_BYTES)
                if room < 0:
                    room = _STEP_BYTES
                    yield False
            if end is None:
                # The worker has committed more between the steps. This part is read without a break.
                for _ in self._read(max(start, first_end), self._journal.end()):
                    pass
                self._is_following = True

    def _read(self, start: int, end: int) -> Iterator[int]:
        with closing(self._journal.read(start, end)) as records:
            for record in records:
                if not record.flags & Flag.NOTE:
                    self._add(record.body)
                yield len(record.body)

    def _add(self, chunk: bytes) -> None:
        for change in self._sorter.add(chunk):
            self.changes.add(*change)
        if self._sorter.held >= _HELD_ENTRIES:
            with _disk():
                self._flush()

    def _flush(self) -> None:
        if self._sorter.held:
            self._runs.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", self._sorter.take())


class IndexLostError(RetryError):
    """The index has missed entries, so the repair needs a new one."""


@contextmanager
def _disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise IndexLostError(
            f"A repair cannot write its temporary file ({error}). It needs 32 bytes for each row that it "
            "looks up in the audit's journal. Point TMPDIR at a directory with more room."
        ) from None
