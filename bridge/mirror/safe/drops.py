"""Notices a table that was dropped while some of its rows may have been unread."""

from bridge.mirror.ports import Message
from bridge.mirror.queue import Stitched
from bridge.mirror.safe.changes import table_changes
from bridge.mirror.safe.gate import Read


class DropWatch:
    """Sees what a database topic WITH META delivers for one vgroup, in order, on the reader's thread.

    TMQ leaves out a dropped table's rows without a trace. All that can be known is whether some entry before
    the drop, which may have been an insert into that table, was read when the drop had already happened.
    """

    def __init__(self) -> None:
        self._latest_wal_end: int | None = None
        """The WAL's end as of the latest read of an entry that may be an insert."""

    def unread_drops(self, start: int, read: Read) -> tuple[str, ...]:
        """`start` is the position before the read."""
        item = read.item
        last = item.parts[-1] if isinstance(item, Stitched) else item
        # What came before the first read was read by an earlier owner, at an unknown time.
        if self._latest_wal_end is None or read.may_lack_rows(start):
            self._latest_wal_end = max(read.wal_end, self._latest_wal_end or 0)
        if isinstance(last, Message) and not last.payload and self._latest_wal_end >= item.end:
            return table_changes(last.meta).dropped
        return ()
