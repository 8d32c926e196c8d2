"""Each table's floor, in a fifth of the memory that a dict would take. A vgroup can have a million tables."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bridge.records.digest import EARLIEST

# Replicas may differ a little on when a table was created.
_SAME_TABLE_MS = 1000


class Floor(NamedTuple):
    time: int
    """The table's rows up to this timestamp are not compared one by one."""
    created: int
    """The table's time of creation, which tells it from a later table of its name."""
    rows: int = 0
    """How many it had at the state's last count."""


class Floors:
    """By table name. Add them all before asking for one, since a question after an `add` sorts them."""

    def __init__(self) -> None:
        self._names = bytearray()
        self._bounds = array("Q", [0])
        """Where each name begins, and where the last one ends."""
        self._times, self._created, self._rows = array("q"), array("q"), array("q")
        self._hashes, self._places = array("q"), array("I")
        """The names' hashes in ascending order, and the place of each."""

    def __len__(self) -> int:
        return len(self._times)

    @property
    def highest(self) -> int | None:
        return max(self._times, default=None)

    def add(self, table: bytes, floor: Floor) -> None:
        """Adds the floor of a table that has none yet."""
        self._names += table
        self._bounds.append(len(self._names))
        self._times.append(floor.time)
        self._created.append(floor.created)
        self._rows.append(floor.rows)

    def get(self, table: bytes) -> Floor | None:
        if len(self._hashes) < len(self._times):
            self._sort()
        hashes, wanted = self._hashes, hash(table)
        at = bisect_left(hashes, wanted)
        while at < len(hashes) and hashes[at] == wanted:
            if self._name(place := self._places[at]) == table:
                return self._floor(place)
            at += 1
        return None

    def time_of(self, table: bytes, created: int) -> int:
        """Gives a table's floor, or the earliest time if it has none or only a dropped namesake's."""
        floor = self.get(table)
        return floor.time if floor and created <= floor.created + _SAME_TABLE_MS else EARLIEST

    def items(self) -> Iterator[tuple[bytes, Floor]]:
        return ((self._name(place), self._floor(place)) for place in range(len(self)))

    def set_rows(self, counts: Mapping[bytes, int]) -> None:
        """A table that is not counted has none."""
        self._rows = array("q", (counts.get(self._name(place), 0) for place in range(len(self))))

    def _name(self, place: int) -> bytes:
        return bytes(self._names[self._bounds[place] : self._bounds[place + 1]])

    def _floor(self, place: int) -> Floor:
        return Floor(self._times[place], self._created[place], self._rows[place])

    def _sort(self) -> None:
        hashes = array("q", (hash(self._name(place)) for place in range(len(self))))
        self._places = array("I", sorted(range(len(self)), key=hashes.__getitem__))
        self._hashes = array("q", map(hashes.__getitem__, self._places))
