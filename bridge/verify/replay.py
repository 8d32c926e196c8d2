"""Applies one row's records in order, as a consumer would."""

from collections.abc import Iterable, Sequence
from typing import Any

from bridge.verify.events import Removal
from bridge.verify.row_store import Entry, Shape, Side, unpack


class Replay:
    def __init__(self, entries: Iterable[Entry], shapes: Sequence[Shape], removals: list[Removal]) -> None:
        self.stored: Entry | None = None
        self.last: Entry | None = None
        """The last record, unless an event has removed it."""
        self.cells: dict[int, Any] = {}
        """By place, for the columns that some record has written."""
        self.inherited: frozenset[int] = frozenset()
        """The places that the last record did not write."""
        self.records = 0
        self.late = any(removal.late for removal in removals)
        self.dead_letter = self.repeated = self.maybe_repeated = False
        self.scattered = self.has_former_columns = False
        for entry in entries:
            if entry.side == Side.STORED:
                self.stored = entry
            elif entry.side == Side.DEAD_LETTER:
                self.dead_letter = True
            else:
                self._note(entry)
                if not any(_precedes(entry, removal) for removal in removals):
                    self._apply(entry, shapes[entry.shape])

    def _note(self, record: Entry) -> None:
        self.records += 1
        self.late |= record.late
        # Each backfill copies the row again, on request.
        if not record.has_twin or record.copied:
            return
        start, end = record.wal_start, record.wal_end
        if start is None or end is None or record.twin_end is None:
            self.maybe_repeated = True
        elif start < record.twin_end:
            same_reading = (start, end, record.delivery) == (
                record.twin_start,
                record.twin_end,
                record.twin_delivery,
            )
            # A range of several WAL entries can hold a row twice, since a writer may send it again. A single
            # entry cannot.
            if same_reading and end - start > 1:
                self.maybe_repeated = True
            else:
                self.repeated = True

    def _apply(self, record: Entry, shape: Shape) -> None:
        self.scattered |= self.last is not None and self.last.partition_id != record.partition_id
        self.has_former_columns |= shape.has_former_columns
        self.last, self.inherited = record, shape.unwritten
        self.cells.update(cell for cell in enumerate(unpack(record.cells)) if cell[0] not in shape.unwritten)


def _precedes(record: Entry, removal: Removal) -> bool:
    return record.vgroup == removal.vgroup and record.wal_end is not None and record.wal_end <= removal.offset
