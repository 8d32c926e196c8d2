"""What a worker's next transaction will hold."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bridge.errors import RetryError, StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import ALL_TABLES, Checkpoint
from bridge.mirror.heartbeat import incomplete_stables
from bridge.mirror.holes import MAX_TABLES, Hole, Holes, after_copy, of_cause, with_hole
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Chunk, Converters, Heartbeat, Message, Output, Topic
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
from bridge.mirror.wording import HIDDEN, listed

log = logging.getLogger(__name__)

# What a converted message takes in memory besides its records and its entries in the journal.
_PART_BYTES = 600


class PendingTransaction:
    """The records of the next transaction, and the position and holes that its checkpoint will state.

    It lives for one acquire, on the worker's thread. A call that raises leaves it as it was, so the same item
    can be added again.
    """

    def __init__(
        self, policy: Policy, topic: Topic, converters: Converters, vgroup: int, checkpoint: Checkpoint
    ) -> None:
        self.output = Output()
        self.offset = checkpoint.offset
        self.cut = checkpoint.cut
        self.holes = checkpoint.holes
        """The last checkpoint's, as far as they are still open. The new ones are in `output`."""
        self._policy = policy
        self._topic = topic
        self._converters = converters
        self._vgroup = vgroup
        self._converter = converters.converter(vgroup)
        self._converter.list_tables()
        self._changelog = self._converter.changelog
        self._unread_drops: list[str] = []
        self._overhead = 0
        self._parts: list[Output] = []
        """What `output` is the sum of. The converter may still rewrite them."""
        self._stitched: list[Output] = []
        """Those of the first parts of a stitched item, while a later part waits for a retry."""
        self._dropped: frozenset[str] = frozenset()

    @property
    def look_ups(self) -> int:
        """It must not be committed before `confirm` has brought these to 0."""
        return self._converter.look_ups

    @property
    def owes_tags(self) -> bool:
        """It must not be committed before `add_tags` has made this false."""
        return bool(self._changelog and self._changelog.owes_tags)

    @property
    def size(self) -> int:
        """The bytes that it holds. Rows that a filter rejects give no record, and yet take room."""
        return self.output.size + self._overhead

    @property
    def final_journal(self) -> list[bytes]:
        """Its entries for the journal, or none while a look-up may still change them."""
        return [] if self.look_ups else self.output.journal

    def add(self, item: QueueItem, unread_since: float, dropped_later: frozenset[str]) -> None:
        """`unread_since` is a Unix time before which no unread entry was written, or 0."""
        self._revise(dropped_later)
        match item:
            case Incomplete():
                self._open_tags_hole(item.tables)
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

    def has_hole(self, hole: Hole) -> bool:
        return any(each.without_progress == hole for each in self.holes)

    def has_news(self, committed: Holes) -> bool:
        """Whether it has records, or other holes than these of the last checkpoint."""
        output = self.output
        if output.batches or output.unread_drops or self.look_ups or output.holes or self.owes_tags:
            return True
        return self.holes != committed or any(hole.journal_from is None for hole in self.holes)

    def add_chunk(self, chunk: Chunk, hole: Hole | None) -> None:
        """Adds a repair's chunk. `hole` is the one that it belongs to, without its progress."""
        if self._changelog:
            self._extend(self._changelog.copied(chunk.families))
        self._extend(chunk.output)
        if chunk.events:
            self._extend(chunk.events(self.offset))
        if hole is None:
            return
        holes = (chunk.rest if each.without_progress == hole else each for each in self.holes)
        self.holes = tuple(filter(None, holes))
        if chunk.rest is None:
            self.holes = after_copy(self.holes, hole)
            if hole.cause in ("history", "backfill", "gap", "export"):
                log.info("%s/%s has copied its stored rows", self._policy.name, self._vgroup)

    def add_tags(self) -> None:
        if self._changelog:
            self._extend(self._changelog.tags())

    def must_compare_tables(self, now: float) -> bool:
        return bool(self._changelog and now >= self._changelog.compare_at)

    def compare_tables(self, now: float) -> None:
        if self._changelog:
            self._extend(self._changelog.compare_tables(now))

    def change_holes(self, closes: Holes, opens: Holes) -> None:
        self.holes = tuple(hole for hole in self.holes if hole not in closes)
        self._extend(Output(holes=list(opens)))

    def next_holes(self, sequence: int, journal_end: Callable[[], int]) -> Holes:
        """The holes of the checkpoint that commits it."""
        holes = tuple(self._with_stables(hole) if hole.journal_from is None else hole for hole in self.holes)
        new = [replace(self._with_stables(hole), sequence=sequence) for hole in self.output.holes]
        if any(hole.journal_from is None for hole in (*holes, *new)):
            end = journal_end()
            holes = tuple(_from_journal(hole, end) for hole in holes)
            new = [_from_journal(hole, end) for hole in new]
        for hole in new:
            holes = with_hole(holes, hole)
        return holes

    def add_heartbeat(self, time: float, until: float | None, committed: Holes, audit: AuditStatus) -> None:
        """Adds a heartbeat. It vouches for a supertable only once the end of its holes is committed."""
        holes = committed + self.holes + of_cause(tuple(self.output.holes), "audit", "unverified")
        incomplete = incomplete_stables(holes)
        if incomplete is None or (incomplete and self._topic.kind != "database"):
            until, incomplete = None, ()
        beat = Heartbeat(self._vgroup, self.offset, time, until, audit.audited_until, incomplete)
        self._extend(self._converters.heartbeat(beat))

    def warn_of_drops(self) -> None:
        """Logs one warning for the whole transaction, since a clean-up can drop thousands of tables."""
        if tables := self._unread_drops:
            self._unread_drops = []
            log.warning(
                "%s/%s had not read the WAL up to the drop of %s. TMQ hides a dropped table's unread rows, "
                "so some recent ones may be missing in Kafka. Wait for a lag of 0 before a drop.",
                *(self._policy.name, self._vgroup, listed(tables)),
            )

    def committed(self, checkpoint: Checkpoint) -> None:
        self.output, self._parts, self._overhead = Output(), [], 0
        self.holes = checkpoint.holes

    def _with_stables(self, hole: Hole) -> Hole:
        """Only heartbeats need them, and without them a heartbeat just claims less."""
        if self._policy.heartbeat_s and self._topic.kind == "database" and not hole.stables:
            with suppress(RetryError):
                stables = self._converter.stables_of(hole, self._policy.table_filter)
                return replace(hole, stables=stables if len(stables) <= MAX_TABLES else ())
        return hole

    def _extend(self, part: Output) -> None:
        if self.look_ups or part != Output():
            self._parts.append(part)
            self.output.extend(part)
            self._overhead += _PART_BYTES + sum(map(len, part.journal))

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
                    "from a backup, or lost writes. Go on with `tmq-bridge offsets set MAPPING latest`."
                )
            case CutNotFound():
                raise StopError(
                    f"Part of the insert at offset {item.end - 1} is mirrored, and the place to go on from "
                    "cannot be found in it: a table was dropped or has left the filter, the topic was made "
                    "again with another definition, or it selects no `tbname` and timestamp. With "
                    f"`tmq-bridge offsets set MAPPING {item.end - 1} --vgroup {self._vgroup}`, repeat that "
                    f"part. With the offset {item.end}, skip the rest."
                )

    def _open_tags_hole(self, tables: frozenset[str]) -> None:
        # The audit may have compared these tables already, so they need a new hole even if they have one.
        opened = of_cause((*self.holes, *self.output.holes), "tags")
        named = {table for hole in opened for table in hole.tables or [ALL_TABLES]}
        unnamed = tables - named
        new = (
            sorted(unnamed if ALL_TABLES in tables else self._converter.mirrored(unnamed)) if unnamed else []
        )
        if new and ALL_TABLES not in named:
            log.warning(
                "%s/%s repairs %s from the stored rows: %s",
                *(self._policy.name, self._vgroup, listed(new), HIDDEN),
            )
        if doubted := sorted(tables & named | set(new)):
            hole = Hole("tags", () if ALL_TABLES in doubted else tuple(doubted), journal_from=0)
            if hole not in self.output.holes:
                self._extend(Output(holes=[hole]))

    def _count_drops(self, tables: tuple[str, ...], unread_since: float) -> None:
        if mirrored := self._converter.mirrored(tables, dropped_after=unread_since):
            self._extend(Output(unread_drops=len(mirrored)))
            self._unread_drops += mirrored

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
            from_time, rate = self._heal_from(unread_since), policy.history_rows_per_s
            output.holes.append(Hole("gap", from_time=from_time, journal_from=0, rows_per_s=rate))
        then = "copies the stored rows" if policy.on_gap == "backfill" else "goes on without its rows"
        log.warning("%s. %s/%s %s.", lost, policy.name, self._vgroup, then)
        return output

    def _heal_from(self, unread_since: float) -> int | None:
        if self._policy.gap_window_s is None or not unread_since:
            return None
        per_second: int = 1000 ** (self._topic.precision + 1)
        return int(unread_since - self._policy.gap_window_s) * per_second


def _from_journal(hole: Hole, end: int) -> Hole:
    return replace(hole, journal_from=end) if hole.journal_from is None else hole
