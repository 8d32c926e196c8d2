"""What a worker's next transaction will hold."""

import logging
from dataclasses import replace

from bridge.errors import StopError
from bridge.mirror.checkpoint import Backfill, Checkpoint
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Copier, Message, Output, Topic
from bridge.mirror.queue import CutNotFound, Gap, Idle, Overrun, QueueItem

log = logging.getLogger(__name__)


class PendingTransaction:
    """Lives for one acquire. A call that raises leaves it as it was."""

    def __init__(
        self, policy: Policy, topic: Topic, converters: Converters, vgroup: int, checkpoint: Checkpoint
    ) -> None:
        self.output = Output()
        self.offset = checkpoint.offset
        self.cut = checkpoint.cut
        self.backfill = checkpoint.backfill
        self._policy = policy
        self._topic = topic
        self._converters = converters
        self._vgroup = vgroup
        self._converter = converters.converter(vgroup)
        self._copier: Copier | None = None

    def add(self, item: QueueItem, unread_since: float) -> None:
        """`unread_since` is a Unix time before which no unread entry was written, or 0."""
        match item:
            case Message():
                self.output.extend(self._converter.convert(item))
            case Gap():
                self._bridge(item, unread_since)
            case Overrun():
                raise StopError(
                    f"Its position {self.offset} lies beyond the WAL's end {item.end}: TDengine was restored "
                    "from a backup, or lost writes. Choose a position with `tmq-bridge offsets set`."
                )
            case CutNotFound():
                raise StopError(
                    f"Part of the insert at offset {item.end - 1} is mirrored, and the place to go on from "
                    "cannot be found in it: a table was dropped or has left the filter, or the topic selects "
                    f"no `tbname` and timestamp. With `tmq-bridge offsets set`, choose {item.end - 1} to "
                    f"repeat that part, or {item.end} to skip the rest."
                )
            case Idle():
                pass
        self.offset = item.end
        self.cut = item.blocks.cut if isinstance(item, Message) and item.blocks else None

    def copy(self, backfill: Backfill) -> int:
        """Adds a chunk of stored rows, and returns their number."""
        if self._copier is None:
            self._copier = self._converters.copier(self._vgroup)
        chunk = self._copier.chunk(backfill)
        self.output.extend(chunk.output)
        self.output.history_rows += chunk.output.rows
        if chunk.cursor is None:
            self.backfill = None
            self.close()
        else:
            rows = backfill.rows + chunk.output.rows
            self.backfill = replace(backfill, cursor=chunk.cursor, rows=rows, share=chunk.share)
        return chunk.output.rows

    def close(self) -> None:
        if self._copier is not None:
            self._copier.close()
            self._copier = None

    def _bridge(self, gap: Gap, unread_since: float) -> None:
        policy = self._policy
        lost = f"The WAL from {gap.start} to {gap.end} expired before it was read"
        if policy.on_gap == "stop":
            raise StopError(
                f"{lost}. Set `on_gap: backfill` to copy the stored rows instead, or `on_gap: skip` to go "
                "on without them. A longer WAL_RETENTION_PERIOD prevents this, unless the vgroup has moved "
                "to another node."
            )
        self.output.extend(self._converter.gap(gap.start, gap.end))
        if policy.on_gap == "backfill":
            self.backfill = Backfill(self._heal_from(unread_since), rows_per_s=policy.history_rows_per_s)
        then = "copies the stored rows" if policy.on_gap == "backfill" else "goes on without its rows"
        log.warning("%s. %s/%s %s.", lost, policy.name, self._vgroup, then)

    def _heal_from(self, unread_since: float) -> int | None:
        if self._policy.gap_window_s is None or not unread_since:
            return None
        per_second: int = 1000 ** (self._topic.precision + 1)
        from_time = int(unread_since - self._policy.gap_window_s) * per_second
        if self.backfill is None:
            return from_time
        # The copy that is under way starts over, as part of this one.
        return None if self.backfill.from_time is None else min(from_time, self.backfill.from_time)
