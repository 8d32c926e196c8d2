"""Recognises inserts that TDengine logged and then rejected, where the stream itself proves that."""

import logging
from collections import defaultdict

from bridge.blocks.scan import Scan
from bridge.records import events
from bridge.records.encode import Table, pairs
from bridge.records.tables import LEFT_OUT

log = logging.getLogger(__name__)


class RejectedInserts:
    """A vnode rejects an insert that has a column which its supertable dropped earlier in the WAL.

    A normal table's events prove nothing, since the vnode also logs an ALTER that it goes on to refuse.
    Only the vgroup's worker thread uses it.
    """

    def __init__(self) -> None:
        self._dropped: dict[str, dict[str, int]] = defaultdict(dict)
        """By supertable: the columns that it has dropped, each with the offset of that event."""

    def follow(self, change: events.Change, offset: int) -> None:
        if change.table is None or change.table_type != "super" or change.is_delete:
            return
        what = events.alteration(change) if change.kind == "alter" else "other"
        column = change.entry.get("colName")
        if what == "drop_column" and column:
            self._dropped[change.table][column] = offset
        elif what == "add_column" and column:
            self._dropped.get(change.table, {}).pop(column, None)
        elif what in ("add_column", "rename_column", "other"):
            self._dropped.pop(change.table, None)

    def clear(self) -> None:
        """Forgets the drops after events were missed, when any column may have come back."""
        self._dropped.clear()

    def without(self, scan: Scan, tables: list[Table], start: int, source: str) -> list[Table]:
        """The same tables, but none for the rejected blocks. `start` is the offset of the scan's message."""
        if not self._dropped:
            return tables
        rejected = {
            (family, layout)
            for family, layout in pairs(scan, tables)
            if (dropped := self._dropped.get(family.name)) and family.mirrored
            if any(dropped.get(column.name, start) < start for column in layout.columns)
        }
        if not rejected:
            return tables
        blocks = {at for at, table in enumerate(tables) if (table.family, scan.layout(at)) in rejected}
        log.warning(
            "%d rows of %s are left out: TDengine rejected them for a column that it had dropped",
            sum(map(scan.row_count, blocks)),
            source,
        )
        return [LEFT_OUT if at in blocks else table for at, table in enumerate(tables)]
