"""Judges each key of some tables, from its stored row and its entries in the journal. It makes no call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from bridge.records.digest import ABSENT, ANY_TABLE, Entry, Kind, removed_times

Key = tuple[bytes, int, int]
"""A table, a timestamp, and a hash of the composite key or 0."""

_CHANGES = Kind.REMOVED, Kind.ALTERED


class Finding(Enum):
    MISSING = auto()
    """It is stored, and Kafka never got it."""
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

    @property
    def correction(self) -> Entry:
        is_absent = self.finding in (Finding.SURPLUS, Finding.REMOVED)
        return Kind.CORRECTION, *self.key, self.value, self.rows, ABSENT if is_absent else 0


@dataclass(slots=True)
class _History:
    """What the journal has for one key."""

    rows: int = 0
    values: int = 0
    last_at: int = -1
    """The place of its last row among all entries. -1 if it has none since it was last seen absent."""
    last_value: int = 0
    layout: int | None = None
    """That of all its rows, if they wrote the same columns."""
    is_whole: bool = False
    """Whether the last row has every value that the stored row should have."""


class Changes:
    """The removals and alterations in a list of entries. A supertable's may concern any of its tables."""

    def __init__(self, stables: Mapping[bytes, bytes]) -> None:
        self._stables = stables
        self._removals: dict[bytes, list[tuple[int, range]]] = defaultdict(list)
        self._altered_at: dict[bytes, int] = {}

    def add(self, at: int, entry: Entry) -> None:
        if entry[0] == Kind.ALTERED:
            self._altered_at[entry[1]] = at
        else:
            self._removals[entry[1]].append((at, removed_times(entry[2], entry[3])))

    def may_remove(self, key: Key, after: int = -1) -> bool:
        removals = (removal for name in self._names(key) for removal in self._removals.get(name, ()))
        return any(at > after and key[1] in times for at, times in removals)

    def alter(self, key: Key, after: int = -1) -> bool:
        return any(self._altered_at.get(name, -1) > after for name in self._names(key))

    def _names(self, key: Key) -> tuple[bytes, ...]:
        return key[0], self._stables[key[0]], ANY_TABLE


def touched(keys: Iterable[Key], entries: Iterable[Entry], stables: Mapping[bytes, bytes]) -> set[Key]:
    """Those of the keys that these entries write, alter or may remove."""
    written, changes = set(), Changes(stables)
    for entry in entries:
        if entry[0] in _CHANGES:
            changes.add(0, entry)
        else:
            written.add(entry[1:4])
    return {key for key in keys if key in written or changes.may_remove(key) or changes.alter(key)}


def judge(
    stored: Mapping[Key, int], entries: Iterable[Entry], stables: Mapping[bytes, bytes]
) -> Iterator[Verdict]:
    """`stored` has each row's digest, and `entries` all of the journal for the same tables and times.

    The caller must drop the verdicts on keys that were written after it began to read the stored rows.
    """
    histories: dict[Key, _History] = defaultdict(_History)
    changes = Changes(stables)
    for at, entry in enumerate(entries):
        if entry[0] in _CHANGES:
            changes.add(at, entry)
        else:
            _extend(histories[entry[1:4]], at, entry)
    for key, value in stored.items():
        history = histories.pop(key, None) or _History()
        can_compare = not changes.alter(key, history.last_at)
        if history.last_at < 0:
            yield Verdict(key, Finding.MISSING, -history.rows, -history.values)
        elif can_compare and history.is_whole and history.last_value != value:
            yield Verdict(key, Finding.DIFFERENT, -history.rows, -history.values)
        elif history.rows != 1 or (can_compare and (value - history.values) % 2**32):
            yield Verdict(key, Finding.REWRITTEN, 1 - history.rows, value - history.values)
    for key, history in histories.items():
        if history.rows or history.values % 2**32:
            is_surplus = (
                history.rows > 0 and history.last_at >= 0 and not changes.may_remove(key, history.last_at)
            )
            finding = Finding.SURPLUS if is_surplus else Finding.REMOVED
            yield Verdict(key, finding, -history.rows, -history.values)


def _extend(history: _History, at: int, entry: Entry) -> None:
    kind, _, _, _, value, count, layout = entry
    history.rows += count
    history.values += value
    if kind != Kind.CORRECTION:
        # An insert keeps the values that it does not name. So it is known to be the whole row only if every
        # earlier one named the same columns.
        history.layout = layout if history.last_at < 0 or history.layout == layout else None
        history.is_whole = kind == Kind.STORED or history.layout is not None
        history.last_at, history.last_value = at, value
    elif layout == ABSENT:
        history.last_at = -1
