"""Applies one row's records in order, as a consumer would."""

from collections.abc import Iterable, Sequence
from typing import Any

from bridge.verify.events import Removal
from bridge.verify.row_store import RowEntry, SendReason, Shape, Side, unpack
from bridge.verify.values import same

_REPAIRS = (SendReason.WAS_MISSING, SendReason.WAS_DIFFERENT)


class Replay:
    def __init__(self, entries: Iterable[RowEntry], shapes: Sequence[Shape], removals: list[Removal]) -> None:
        self.stored: RowEntry | None = None
        self.last: RowEntry | None = None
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
                self._note_repair(entry, shapes[entry.shape], bool(removals))
                if not any(_precedes(entry, removal) for removal in removals):
                    self._apply(entry, shapes[entry.shape])

    def _note(self, record: RowEntry) -> None:
        self.records += 1
        self.late |= record.late
        # Each backfill copies the row again, on request.
        if not record.has_twin or record.purpose != SendReason.LIVE:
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

    def _note_repair(self, record: RowEntry, shape: Shape, was_removed: bool) -> None:
        """A repair has no WAL range to judge it by. It is a repeat if a consumer has the row already."""
        last = self.last
        if last is None or record.purpose == SendReason.COPY:
            return
        if record.purpose not in _REPAIRS and last.purpose not in _REPAIRS:
            return
        cells = enumerate(unpack(record.cells))
        if not all(at in shape.unwritten or same(cell, self.cells.get(at)) for at, cell in cells):
            return
        if record.purpose == SendReason.WAS_DIFFERENT and (record.tags, record.fault) != (
            last.tags,
            last.fault,
        ):
            return
        # After a repair, the row's writer may have sent it again. A delete may lie between any two records.
        if record.purpose == SendReason.LIVE or was_removed:
            self.maybe_repeated = True
        else:
            self.repeated = True

    def _apply(self, record: RowEntry, shape: Shape) -> None:
        self.scattered |= self.last is not None and self.last.partition_id != record.partition_id
        self.has_former_columns |= shape.has_former_columns
        self.last, self.inherited = record, shape.unwritten
        self.cells.update(cell for cell in enumerate(unpack(record.cells)) if cell[0] not in shape.unwritten)


def _precedes(record: RowEntry, removal: Removal) -> bool:
    if removal.partition_id is not None:
        return record.partition_id == removal.partition_id and record.offset < removal.offset
    return record.vgroup == removal.vgroup and record.wal_end is not None and record.wal_end <= removal.offset
