"""Decides which repair of a vgroup reads its next chunk, and when that chunk may join the transaction.

docs/repair.md has the steps, and what a crash at each of them leaves behind.
"""

import math
from dataclasses import dataclass

from bridge.errors import BridgeError, RetryError
from bridge.mirror.barrier import Barrier
from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.holes import COPIED, NO_JOURNAL, Hole, of_cause
from bridge.mirror.loop import Backoff, unexpected
from bridge.mirror.mailbox import AuditMailbox, AuditRequest
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Clock, Comparison, Repair, Repairer, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.transaction import PendingTransaction

# A bad row may have been overwritten or deleted since. Each try also renews its entry in the journal.
_RETRY_BAD_ROWS_S = 43_200
_LOOK_S = 1
# It must outlast a wait for a consumer group on a busy machine, or a copy would repeat the rows written then.
_STANDSTILL_S = 10


@dataclass(slots=True)
class _Task:
    """One hole or one comparison that is being worked through."""

    subject: Hole | AuditRequest
    repair: Repair
    backoff: Backoff
    due_at: float
    barrier: Barrier | None = None
    """What the chunk that it has last read waits for, if anything."""


class Repairs:
    """Gives the repairs their turns, a chunk at a time. It lives for one acquire, on the worker's thread."""

    def __init__(
        self,
        policy: Policy,
        topic: Topic,
        repairer: Repairer,
        queue: VgroupQueue,
        mailbox: AuditMailbox | None,
        checkpoint: Checkpoint,
        clock: Clock,
    ) -> None:
        self.error: BridgeError | None = None
        """Why a hole's repair does not advance. Any thread may read it."""
        self._name = f"The repair of {policy.name}/{queue.vgroup}"
        self._is_query = topic.kind == "query"
        self._repairer = repairer
        self._queue = queue
        self._mailbox = mailbox
        self._clock = clock
        self._tasks: dict[Hole | AuditRequest, _Task] = {}
        self._in_hand: _Task | None = None
        """The task whose chunk has been read and not yet added."""
        self._standing_at, self._standing_since = checkpoint.offset, clock.monotonic()
        self._bad_rows_to, self._bad_rows_chosen_at = checkpoint.sequence, clock.monotonic()
        """Holes of bad rows are tried again if they are no newer than this sequence number."""

    def journal_end(self) -> int:
        return self._repairer.journal_end()

    def read(self, pending: PendingTransaction, last: Checkpoint) -> float:
        """Takes a step of the repair that has waited longest. Returns the seconds until the next one."""
        if self._in_hand:
            # The queue wakes the worker when the barrier's answer or the rows before it arrive.
            return _LOOK_S
        if pending.look_ups and not self._mailbox:
            # Live rows would pass the chunk while it waits, and no journal would tell that it is out of date.
            return _LOOK_S
        now = self._clock.monotonic()
        self._choose_tasks(pending, last, now)
        if not self._tasks:
            return math.inf
        task = min(self._tasks.values(), key=lambda task: task.due_at)
        if now < task.due_at:
            return task.due_at - now
        task.due_at = now
        try:
            if task.repair.read(pending.final_journal):
                self._raise_barrier(task)
                self._in_hand = task
        except Exception as error:
            self._fail(task, error)
        return 0

    def can_finish(self, pending: PendingTransaction) -> bool:
        """Whether every row that TMQ has for the chunk in hand is committed or pending."""
        # A look-up that is not confirmed may yet change the pending entries of the journal.
        if (task := self._in_hand) is None or pending.look_ups:
            return False
        if task.barrier is None or task.barrier.follow(pending.offset, pending.cut):
            return True
        # A query topic's vnode holds the request while no row matches, for up to a minute and a half. A copy
        # does not wait for that at each chunk, and at worst repeats a row that is written just then.
        return self._is_query and isinstance(task.subject, Hole) and self._stands_still(pending)

    def finish(self, pending: PendingTransaction) -> None:
        """Adds those rows of the chunk in hand that Kafka lacks."""
        assert self._in_hand is not None
        task, self._in_hand = self._in_hand, None
        subject = task.subject
        if isinstance(subject, Hole) and not pending.has_hole(subject):
            return
        try:
            self._check_no_gap(subject, pending)
            chunk = task.repair.finish(pending.final_journal)
        except Exception as error:
            self._fail(task, error)
            return
        if chunk is None:
            return
        task.backoff.clear()
        self._note_errors()
        pending.add_chunk(chunk, subject if isinstance(subject, Hole) else None)
        if isinstance(subject, Hole):
            task.due_at += chunk.output.rows / (subject.rows_per_s or math.inf)
        if chunk.is_last:
            self._end(task)
            if isinstance(subject, AuditRequest):
                subject.state = "taken"

    def committed(self, journal: list[bytes]) -> None:
        for task in list(self._tasks.values()):
            try:
                task.repair.committed(journal)
            except RetryError as error:
                # It no longer knows all that Kafka has, so it must begin again from the journal.
                self._end(task)
                self._fail(task, error)

    def close(self) -> None:
        for task in list(self._tasks.values()):
            self._end(task)

    def _choose_tasks(self, pending: PendingTransaction, last: Checkpoint, now: float) -> None:
        """Keeps a task for each comparison, and for the first hole of each cause that can be repaired."""
        if now - self._bad_rows_chosen_at >= _RETRY_BAD_ROWS_S:
            self._bad_rows_to, self._bad_rows_chosen_at = last.sequence, now
        holes = {hole.cause: hole for hole in reversed(pending.holes) if self._is_due(hole)}
        if of_cause(pending.holes, "backfill"):
            # A try journals the rows that are still bad. The backfill would skip them, and close their hole.
            holes.pop("bad_row", None)
        wanted: dict[Hole | AuditRequest, Hole | Comparison] = {h.without_progress: h for h in holes.values()}
        if self._mailbox:
            wanted.update(self._mailbox.comparisons.items())
        for task in [task for subject, task in self._tasks.items() if subject not in wanted]:
            self._end(task)
        for subject, work in wanted.items():
            if subject not in self._tasks:
                repair = self._repairer.begin(work)
                self._tasks[subject] = _Task(subject, repair, Backoff(self._name, self._clock), now)

    def _is_due(self, hole: Hole) -> bool:
        if hole.journal_from is None:
            return False
        if hole.cause == "bad_row":
            can_tell_rows = self._mailbox is not None and hole.journal_from != NO_JOURNAL
            return can_tell_rows and hole.sequence <= self._bad_rows_to
        return hole.cause in COPIED

    def _raise_barrier(self, task: _Task) -> None:
        # With no journal, there is nothing to compare the rows with. An export's topics have none.
        is_export = isinstance(task.subject, Hole) and task.subject.cause == "export"
        task.barrier = Barrier(self._queue) if self._mailbox and not is_export else None
        if isinstance(task.subject, AuditRequest):
            task.subject.barrier = task.barrier

    def _check_no_gap(self, subject: Hole | AuditRequest, pending: PendingTransaction) -> None:
        """A comparison would take the rows of a gap for lost ones, although `on_gap` decides about those."""
        if not (isinstance(subject, AuditRequest) and self._mailbox):
            return
        if pending.output.gaps or self._mailbox.last_gap > subject.read_to:
            raise RetryError("Unread WAL has expired during a comparison")

    def _stands_still(self, pending: PendingTransaction) -> bool:
        now = self._clock.monotonic()
        if self._standing_at != pending.offset or self._queue.first() is not None or self._queue.is_held_up:
            self._standing_at, self._standing_since = pending.offset, now
        return now - self._standing_since >= _STANDSTILL_S

    def _fail(self, task: _Task, error: Exception) -> None:
        """A comparison's failure is the audit's to report. A hole's never holds up live rows for a retry."""
        if isinstance(task.subject, AuditRequest) and self._mailbox:
            self._mailbox.fail(task.subject, error if isinstance(error, BridgeError) else unexpected(error))
            self._end(task)
        elif isinstance(error, RetryError):
            task.due_at = self._clock.monotonic() + task.backoff.note(error)
            self.error = task.backoff.error
        else:
            raise error

    def _end(self, task: _Task) -> None:
        if self._tasks.pop(task.subject, None):
            task.repair.close()
        if self._in_hand is task:
            self._in_hand = None
        self._note_errors()

    def _note_errors(self) -> None:
        self.error = next((task.backoff.error for task in self._tasks.values() if task.backoff.error), None)
