"""Judges each key of some tables, from its stored row and its entries in the journal. It makes no call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from bridge.records.digest import ABSENT, ANY_TABLE, Entry, Kind, deleted_times_of

Key = tuple[bytes, int, int]
"""A table, a timestamp, and a hash of the composite key or 0."""


class Finding(Enum):
    MISSING = auto()
    """It is stored, and Kafka has not got it since its table was made."""
    DIFFERENT = auto()
    """Kafka's last record of it does not have the stored values."""
    SURPLUS = auto()
    """Kafka got it, it is not stored, and nothing has removed it."""
    REMOVED = auto()
    """Kafka got it, and a delete or a drop has removed it."""
    REWRITTEN = auto()
    """Only the sums disagree, because it was written twice or in parts."""


@dataclass(frozen=True, slots=True)
class Verdict:
    key: Key
    finding: Finding
    rows: int
    value: int
    """These two make the correction that, with the repair if there is one, lets the sums agree."""


@dataclass(slots=True)
class _History:
    """What the journal has for one key."""

    rows: int = 0
    values: int = 0
    last_at: int = -1
    """The place of its last row among all entries. -1 if it has none since it was last seen absent."""
    last_value: int = 0
    layouts: set[int] = field(default_factory=set)
    """One for each set of columns that its rows wrote."""
    is_whole: bool = False
    """Whether the last row has every value that the stored row should have."""


class Changes:
    """The entries that are no rows, by their place in a list. A supertable's concern all its tables."""

    def __init__(self, stables: Mapping[bytes, bytes]) -> None:
        self._stables = stables
        self._deletes: dict[bytes, dict[range, int]] = defaultdict(dict)
        self._last_at: dict[tuple[int, bytes], int] = {}

    def add(self, at: int, entry: Entry) -> None:
        if entry[0] == Kind.DELETED:
            self._deletes[entry[1]][deleted_times_of(entry[2], entry[3])] = at
        else:
            self._last_at[entry[0], entry[1]] = at

    def has(self, kind: Kind, key: Key, after: int = -1) -> bool:
        """Whether an entry of this kind, placed later than `after`, concerns the key."""
        names = key[0], self._stables[key[0]], ANY_TABLE
        if kind is not Kind.DELETED:
            return any(self._last_at.get((kind, name), -1) > after for name in names)
        deletes = (delete for name in names for delete in self._deletes.get(name, {}).items())
        return any(at > after and key[1] in times for times, at in deletes)


def touched(keys: Iterable[Key], entries: Iterable[Entry], stables: Mapping[bytes, bytes]) -> set[Key]:
    """Those of the keys whose stored rows these entries may have changed."""
    written, changes = set(), Changes(stables)
    for entry in entries:
        if is_row(entry):
            written.add(entry[1:4])
        else:
            changes.add(0, entry)
    kinds = Kind.DELETED, Kind.DROPPED, Kind.ALTERED
    return {key for key in keys if key in written or any(changes.has(kind, key) for kind in kinds)}


def is_row(entry: Entry) -> bool:
    """Or a row's correction."""
    return entry[0] <= Kind.CORRECTION


def judge(
    stored: Mapping[Key, int], entries: Iterable[Entry], stables: Mapping[bytes, bytes]
) -> Iterator[Verdict]:
    """`stored` has each row's digest, and `entries` all of the journal for the same tables and times.

    The caller must drop the verdicts on keys that were written after it began to read the stored rows.
    """
    histories: dict[Key, _History] = defaultdict(_History)
    changes = Changes(stables)
    for at, entry in enumerate(entries):
        if is_row(entry):
            _extend(histories[entry[1:4]], at, entry)
        else:
            changes.add(at, entry)
    for key, value in stored.items():
        history = histories.pop(key, None) or _History()
        can_compare = not changes.has(Kind.ALTERED, key, history.last_at)
        if history.last_at < 0 or changes.has(Kind.DROPPED, key, history.last_at):
            yield Verdict(key, Finding.MISSING, -history.rows, -history.values)
        elif can_compare and history.is_whole and history.last_value != value:
            yield Verdict(key, Finding.DIFFERENT, -history.rows, -history.values)
        elif history.rows != 1 or (can_compare and (value - history.values) % 2**32):
            yield Verdict(key, Finding.REWRITTEN, 1 - history.rows, value - history.values)
    for key, history in histories.items():
        if history.rows or history.values % 2**32:
            kinds = Kind.DELETED, Kind.DROPPED, Kind.CREATED
            is_explained = any(changes.has(kind, key, history.last_at) for kind in kinds)
            is_surplus = history.rows > 0 and history.last_at >= 0 and not is_explained
            finding = Finding.SURPLUS if is_surplus else Finding.REMOVED
            yield Verdict(key, finding, -history.rows, -history.values)


def _extend(history: _History, at: int, entry: Entry) -> None:
    kind, _, _, _, value, count, layout = entry
    history.rows += count
    history.values += value
    if kind != Kind.CORRECTION:
        # An insert keeps the values that it does not name, so it is known to be the whole row only if every
        # earlier one named the same columns. Deleted ones count too: their values can return at a flush.
        history.layouts.add(layout)
        history.is_whole = kind == Kind.STORED or len(history.layouts) == 1
        history.last_at, history.last_value = at, value
    elif layout == ABSENT:
        history.last_at = -1
