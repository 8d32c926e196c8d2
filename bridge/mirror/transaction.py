"""What a worker's next transaction will hold."""

import logging
from dataclasses import replace

from bridge.errors import StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import ALL_TABLES, MAX_INCOMPLETE, Backfill, Checkpoint
from bridge.mirror.desk import Errand
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Copier, Heartbeat, Message, Output, Topic
from bridge.mirror.queue import (
    CutNotFound,
    DroppedUnread,
    Gap,
    Idle,
    Incomplete,
    Overrun,
    QueueItem,
    Stitched,
    WalItem,
    cut_of,
)
from bridge.mirror.wording import listed

log = logging.getLogger(__name__)


class PendingTransaction:
    """The records of the next transaction, and the position that its checkpoint will state.

    It lives for one acquire, on the worker's thread. A call that raises leaves it as it was, so the same item
    can be added again.
    """

    def __init__(
        self, policy: Policy, topic: Topic, converters: Converters, vgroup: int, checkpoint: Checkpoint
    ) -> None:
        self.output = Output()
        self.offset = checkpoint.offset
        self.cut = checkpoint.cut
        self.backfill = checkpoint.backfill
        self.incomplete = checkpoint.incomplete
        self._policy = policy
        self._topic = topic
        self._converters = converters
        self._vgroup = vgroup
        self._converter = converters.converter(vgroup)
        self._converter.list_tables()
        self._copier: Copier | None = None
        self._parts: list[Output] = []
        """What `output` is the sum of. The converter may still rewrite them."""
        self._stitched: list[Output] = []
        """Those of the first parts of a stitched item, while a later part waits for a retry."""
        self._dropped: frozenset[str] = frozenset()

    @property
    def look_ups(self) -> int:
        """It must not be committed before `confirm` has brought these to 0."""
        return self._converter.look_ups

    def add(self, item: QueueItem, unread_since: float, dropped_later: frozenset[str]) -> None:
        """`unread_since` is a Unix time before which no unread entry was written, or 0."""
        self._revise(dropped_later)
        match item:
            case Incomplete():
                self._name_incomplete(item.tables)
            case DroppedUnread():
                self._count_drops(item.tables, unread_since)
            case _:
                for part in self._outputs_of(item, unread_since, dropped_later):
                    self._extend(part)
                self.offset, self.cut = item.end, cut_of(item)

    def confirm(self, dropped_later: frozenset[str]) -> None:
        """`dropped_later` has every table that was dropped before its look-up."""
        self._revise(dropped_later)
        self._converter.confirm()

    def add_errand(self, errand: Errand, incomplete: tuple[str, ...]) -> None:
        self._extend(errand.output)
        self.incomplete = incomplete

    def add_heartbeat(self, time: float, complete_until: float | None, audit: AuditStatus) -> None:
        """It claims no completeness while rows are known to be missing, or are still being copied."""
        if self.incomplete or self.backfill or audit.unrepaired_rows:
            complete_until = None
        beat = Heartbeat(self._vgroup, self.offset, time, complete_until, audit.audited_until)
        self._extend(self._converters.heartbeat(beat))

    def committed(self) -> None:
        self.output, self._parts = Output(), []

    def copy(self, backfill: Backfill) -> int:
        """Adds a chunk of stored rows, and returns their number."""
        if self._copier is None:
            self._copier = self._converters.copier(self._vgroup)
        chunk = self._copier.chunk(backfill)
        self._extend(replace(chunk.output, history_rows=chunk.output.rows))
        if chunk.cursor is None:
            self.incomplete = tuple(table for table in self.incomplete if table not in backfill.repairs)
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

    def _extend(self, part: Output) -> None:
        if self.look_ups or part != Output():
            self._parts.append(part)
            self.output.extend(part)

    def _revise(self, dropped_later: frozenset[str]) -> None:
        if self.look_ups and (news := dropped_later - self._dropped):
            self._converter.revise(news)
            self.output = Output()
            for part in self._parts:
                self.output.extend(part)
        self._dropped = dropped_later

    def _outputs_of(self, item: WalItem, unread_since: float, dropped_later: frozenset[str]) -> list[Output]:
        match item:
            case Message():
                message = replace(item, dropped_later=dropped_later) if dropped_later else item
                return [self._converter.convert(message)]
            case Stitched():
                # After an error it goes on, since the caches have followed the parts that were converted.
                for part in item.parts[len(self._stitched) :]:
                    self._stitched.append(self._converter.convert(replace(part, dropped_later=dropped_later)))
                outputs, self._stitched = self._stitched, []
                return outputs
            case Gap():
                return [self._pass_gap(item, unread_since)]
            case Idle():
                return []
            case Overrun():
                raise StopError(
                    f"Its position {self.offset} lies beyond the WAL's end {item.end}: TDengine was restored "
                    "from a backup, or lost writes. Choose a position with `tmq-bridge offsets set`."
                )
            case CutNotFound():
                raise StopError(
                    f"Part of the insert at offset {item.end - 1} is mirrored, and the place to go on from "
                    "cannot be found in it: a table was dropped or has left the filter, the topic was made "
                    "again with another definition, or it selects no `tbname` and timestamp. With "
                    f"`tmq-bridge offsets set`, choose {item.end - 1} to repeat that part, or {item.end} to "
                    "skip the rest."
                )

    def _name_incomplete(self, tables: frozenset[str]) -> None:
        # A copy that is under way may have passed these tables already, so it no longer repairs them.
        if self.backfill and not {ALL_TABLES, *tables}.isdisjoint(self.backfill.repairs):
            repairs = tuple(t for t in self.backfill.repairs if t != ALL_TABLES and t not in tables)
            self.backfill = replace(self.backfill, repairs=repairs)
        unnamed = tables.difference(self.incomplete)
        if not unnamed or ALL_TABLES in self.incomplete:
            return
        if new := sorted(unnamed if ALL_TABLES in unnamed else self._converter.mirrored(unnamed)):
            log.warning(
                "%s/%s may miss rows of %s from offset %d on: their tags change too often for a safe reading",
                *(self._policy.name, self._vgroup, listed(new), self.offset),
            )
            names = (*self.incomplete, *new)
            self.incomplete = names if len(names) <= MAX_INCOMPLETE else (*names[:MAX_INCOMPLETE], ALL_TABLES)

    def _count_drops(self, tables: tuple[str, ...], unread_since: float) -> None:
        if mirrored := self._converter.mirrored(tables, dropped_after=unread_since):
            self._extend(Output(unread_drops=len(mirrored)))
            log.warning(
                "%s/%s had not read the WAL up to the drop of %s. TMQ hides a dropped table's unread rows, "
                "so its last ones may be missing in Kafka. Wait for a lag of 0 before a drop.",
                *(self._policy.name, self._vgroup, listed(mirrored)),
            )

    def _pass_gap(self, gap: Gap, unread_since: float) -> Output:
        policy = self._policy
        lost = f"The WAL from {gap.start} to {gap.end} expired before it was read"
        if policy.on_gap == "stop":
            raise StopError(
                f"{lost}. Set `on_gap: backfill` to copy the stored rows instead, or `on_gap: skip` to go "
                "on without them. A longer WAL_RETENTION_PERIOD prevents this, unless the vgroup has moved "
                "to another node."
            )
        output = self._converter.gap(gap.start, gap.end)
        if policy.on_gap == "backfill":
            from_time = self._heal_from(unread_since)
            # A copy of all stored rows also makes the incomplete tables whole.
            repairs = self.incomplete if from_time is None else ()
            self.backfill = Backfill(from_time, rows_per_s=policy.history_rows_per_s, repairs=repairs)
        then = "copies the stored rows" if policy.on_gap == "backfill" else "goes on without its rows"
        log.warning("%s. %s/%s %s.", lost, policy.name, self._vgroup, then)
        return output

    def _heal_from(self, unread_since: float) -> int | None:
        if self._policy.gap_window_s is None or not unread_since:
            return None
        per_second: int = 1000 ** (self._topic.precision + 1)
        from_time = int(unread_since - self._policy.gap_window_s) * per_second
        if self.backfill is None:
            return from_time
        # The copy that is under way starts over, as part of this one.
        return None if self.backfill.from_time is None else min(from_time, self.backfill.from_time)
