"""Judges whether Kafka has a row, from the stored row and its entries in the journal. It makes no call."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from bridge.records.digest import ANY_TABLE, Kind, Mark, deleted_times_of

_CHECKSUMS = 2**32
_UNSETTLING = Kind.DELETED, Kind.DROPPED, Kind.ALTERED


class RowKey(NamedTuple):
    table: bytes
    time: int
    composite: int
    """A hash of the composite key, or 0."""


class StoredRow(NamedTuple):
    number: int
    """Its place in the answer that it came with."""
    checksum: int
    digest: int


class ListedEntry(NamedTuple):
    """One entry of the journal for a key."""

    kind: int
    checksum: int
    digest: int | None
    rows: int
    layout: int
    epoch: int


class RowFinding(Enum):
    EQUAL = auto()
    """Kafka's records give the stored values."""
    MISSING = auto()
    """The row is stored, and Kafka has not got it since its table was made."""
    DIFFERENT = auto()
    """Kafka's last record of it does not have the stored values."""
    IN_PARTS = auto()
    """Kafka got it as inserts of different columns, whose digests do not tell if they give the stored row."""
    DOUBTED = auto()
    """Kafka got all of it, but a delete or a change of columns has come since. Only TMQ vouches for it."""
    DEAD_LETTER = auto()
    SURPLUS = auto()
    """Kafka got it, it is not stored, and nothing has removed it."""
    EXPIRED = auto()
    """Like SURPLUS, but its table's name was created since. A TTL may have removed it, with no event."""
    REMOVED = auto()
    """Kafka got it, and a delete or a drop has removed it."""


@dataclass(frozen=True, slots=True)
class RowVerdict:
    key: RowKey
    stored: StoredRow | None
    finding: RowFinding
    listed_rows: int
    listed_checksum: int
    """With `listed_rows`, the total of the key's entries."""
    has_same_columns: bool
    """No column was dropped or renamed since its last entry, so checksums can be compared."""
    is_overtaken: bool
    """The key was written or removed after the stored row was read, so that row may be out of date."""
    is_whole: bool
    """The key's last record names every column, and so leaves nothing of an earlier one."""

    @property
    def sums_agree(self) -> bool:
        rows, checksum = (1, self.stored.checksum) if self.stored else (0, 0)
        is_comparable = self.has_same_columns or not self.stored
        return self.listed_rows == rows and not (
            is_comparable and (checksum - self.listed_checksum) % _CHECKSUMS
        )


class _DeleteEpochs:
    """For each timestamp, the epoch of the last delete that covers it."""

    def __init__(self) -> None:
        self._starts: list[float] = [-math.inf]
        self._epochs = [0]
        """Each holds from its start to the next one."""

    def add(self, times: range, epoch: int) -> None:
        if times.start < times.stop:
            first, end = bisect_left(self._starts, times.start), bisect_right(self._starts, times.stop)
            self._epochs[first:end] = epoch, self._epochs[end - 1]
            self._starts[first:end] = times.start, times.stop

    def epoch_at(self, time: int) -> int:
        return self._epochs[bisect_right(self._starts, time) - 1]


class Changes:
    """The journal's deletes, drops, creates and alterations, each with its epoch."""

    def __init__(self) -> None:
        self._deletes: dict[bytes, _DeleteEpochs] = defaultdict(_DeleteEpochs)
        self._latest: dict[tuple[int, bytes], int] = {}

    def add(self, kind: int, name: bytes, time: int, key: int, epoch: int) -> None:
        self._latest[kind, name] = epoch
        if kind == Kind.DELETED:
            self._deletes[name].add(deleted_times_of(time, key), epoch)

    def latest(self, table: bytes, stable: bytes, kinds: Sequence[Kind] = _UNSETTLING) -> int:
        """The epoch of the last such change that can concern the table, or 0."""
        return max(self._latest.get((kind, name), 0) for kind in kinds for name in (table, stable, ANY_TABLE))

    def has(self, kind: Kind, key: RowKey, stable: bytes, after: int) -> bool:
        """Whether a change of this kind, later than the epoch `after`, concerns the key."""
        if self.latest(key.table, stable, [kind]) <= after:
            return False
        if kind is not Kind.DELETED:
            return True
        deletes = filter(None, map(self._deletes.get, (key.table, stable, ANY_TABLE)))
        return any(each.epoch_at(key.time) > after for each in deletes)


@dataclass(slots=True)
class _History:
    """What a key's entries come to."""

    rows: int = 0
    checksum: int = 0
    last: ListedEntry | None = None
    """The key's last row. None if it has none since the audit last saw that it is not stored."""
    by_layout: dict[int, ListedEntry] = field(default_factory=dict)
    """The last row for each set of columns that its inserts wrote."""
    is_dead_letter: bool = False

    def add(self, entry: ListedEntry) -> None:
        self.rows += entry.rows
        self.checksum += entry.checksum
        if entry.kind != Kind.CORRECTION:
            self.last = self.by_layout[entry.layout] = entry
            self.is_dead_letter &= not _has_all_columns(entry)
        elif entry.layout == Mark.ABSENT:
            self.last = None
        elif entry.layout == Mark.DEAD_LETTER:
            self.is_dead_letter = True

    def gives(self, stored: StoredRow) -> bool:
        """Whether its last row is the stored one, or its inserts of separate columns are together."""
        if self.last is None:
            return False
        return _adds_up(stored, [self.last]) or _adds_up(stored, list(self.by_layout.values()))


def judge(
    key: RowKey,
    stored: StoredRow | None,
    entries: Sequence[ListedEntry],
    changes: Changes,
    stable: bytes,
    read_in: int,
    has_lossy_columns: bool = False,
) -> RowVerdict:
    """Judges a key by all its entries in the journal. Its stored row was read in the epoch `read_in`."""
    history, had_row = _History(), False
    for entry in entries:
        if stored and entry.epoch >= read_in:
            had_row |= history.gives(stored)
        history.add(entry)
    last = history.last

    def has_since(kind: Kind) -> bool:
        return changes.has(kind, key, stable, last.epoch if last else 0)

    is_rewritten = bool(entries) and entries[-1].epoch >= read_in
    is_changed = any(changes.has(kind, key, stable, read_in) for kind in _UNSETTLING)
    if stored is None:
        if last is None or history.rows <= 0 or has_since(Kind.DELETED) or has_since(Kind.DROPPED):
            finding = RowFinding.REMOVED
        else:
            finding = RowFinding.EXPIRED if has_since(Kind.CREATED) else RowFinding.SURPLUS
    elif last is None or has_since(Kind.DROPPED):
        finding = RowFinding.MISSING
    elif history.is_dead_letter:
        finding = RowFinding.DEAD_LETTER
    elif last.epoch >= read_in and _has_all_columns(last) and not is_changed:
        # Kafka has a whole row that is at least as new as the one that was read.
        finding = RowFinding.EQUAL
    elif had_row and not any(changes.has(kind, key, stable, entries[0].epoch) for kind in _UNSETTLING):
        # Kafka had the row as it was read, and has got each write since.
        finding = RowFinding.EQUAL
    elif history.gives(stored):
        # A value that was deleted can return at a flush, if a later insert does not name its column.
        parts = [last] if _adds_up(stored, [last]) else history.by_layout.values()
        is_deleted = changes.has(Kind.DELETED, key, stable, min(part.epoch for part in parts))
        finding = RowFinding.DOUBTED if is_deleted else RowFinding.EQUAL
    elif has_lossy_columns and last.digest is None:
        # Format 1 of the journal summed the lossy columns too, so its checksum cannot be compared.
        finding = RowFinding.IN_PARTS
    elif has_since(Kind.ALTERED):
        finding = RowFinding.DOUBTED if _has_all_columns(last) else RowFinding.IN_PARTS
    else:
        # An insert keeps the values that it does not name, so it is known to be the whole row only if every
        # earlier one named the same columns. Deleted ones count too: their values can return at a flush.
        is_whole = _has_all_columns(last) or len(history.by_layout) == 1
        finding = RowFinding.DIFFERENT if is_whole else RowFinding.IN_PARTS
    return RowVerdict(
        key,
        stored,
        finding,
        history.rows,
        history.checksum,
        has_same_columns=not has_since(Kind.ALTERED),
        is_overtaken=is_rewritten or is_changed,
        is_whole=last is not None and _has_all_columns(last),
    )


def _has_all_columns(entry: ListedEntry) -> bool:
    return entry.kind == Kind.STORED or entry.layout == Mark.ALL_COLUMNS


def _adds_up(stored: StoredRow, parts: list[ListedEntry]) -> bool:
    """Whether inserts of separate columns give the stored row. Format 1 of the journal has only checksums."""
    if (stored.checksum - sum(part.checksum for part in parts)) % _CHECKSUMS:
        return False
    digests = [part.digest for part in parts if part.digest is not None]
    return len(digests) < len(parts) or (stored.digest - sum(digests)) % _CHECKSUMS == 0
