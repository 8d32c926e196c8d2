"""Mirrors one vgroup: acquire, then convert and commit, until the lane closes."""

import logging
import math
from contextlib import suppress
from typing import Any

from bridge.mirror.acquire import acquire, first_checkpoint
from bridge.mirror.checkpoint import Checkpoint, Stored
from bridge.mirror.draft import Draft
from bridge.mirror.errors import BridgeError, ReacquireError, RetryError, StopError, TimedOutError
from bridge.mirror.lane import Lane
from bridge.mirror.loop import Loop, Trouble, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Output, Ports, Sink, Topic, WalRange

log = logging.getLogger(__name__)

_MAX_TIMEOUTS = 5
_FRESH_S = 2
# The first look may follow a poll from before the fence.
_CONFIRMATIONS = 2


class Worker(Loop):
    def __init__(
        self, policy: Policy, ports: Ports, topic: Topic, converters: Converters, lane: Lane
    ) -> None:
        super().__init__(f"{policy.name}/{lane.vgroup}", lane.wake)
        self.lane = lane
        self.trouble = Trouble(self.name, ports.clock)
        self.stored: Stored | None = None
        """The last checkpoint that it read or committed."""
        self.rows = 0
        self._policy = policy
        self._ports = ports
        self._topic = topic
        self._converters = converters
        self._sink: Sink | None = None
        self._draft: Draft | None = None
        self._announced = self._heeded = 0
        self._confirmed_at = 0
        self._acquire_at = self._committed_at = self._gathering_at = self._copy_at = -math.inf
        self._timeouts = 0

    @property
    def running(self) -> bool:
        return self._draft is not None

    def announce(self, sequence: int) -> None:
        """A store has this sequence number. A higher one than ours comes from a command or a new owner."""
        if sequence > self._announced:
            self._announced = sequence
            if self._is_outdated():
                self.wake.set()

    def step(self) -> float:
        if self.lane.closed:
            self._finish()
            return 0
        if self._is_outdated():
            self._heeded = self._announced
            self._release(0)
        try:
            if self._draft is not None:
                return self._mirror(self._draft)
            return self._acquire()
        except ReacquireError as error:
            return self._stand_down(error)
        except RetryError as error:
            return self.trouble.note(error)
        except Exception as error:
            return self._stop(error if isinstance(error, StopError) else unexpected(error))

    def _is_outdated(self) -> bool:
        return self._announced > max(self._heeded, self.stored.checkpoint.sequence if self.stored else 0)

    def _acquire(self) -> float:
        lane, policy = self.lane, self._policy
        wait_s = self._acquire_at - self._ports.clock.monotonic()
        if isinstance(self.trouble.error, RetryError):
            wait_s = max(wait_s, self.trouble.wait_s)
        if wait_s > 0:
            return min(wait_s, policy.idle_checkpoint_s)
        if lane.confirmations < self._confirmed_at or lane.wal is None:
            return policy.poll_s
        # Any try may fence the rightful owner, so each needs its own confirmation.
        self._release(0)
        self._heeded = self._announced
        lease = acquire(self._ports.log, self._ports.offsets, self._topic, lane.vgroup, self.stored)
        self._sink = lease.sink
        if lease.stored is None:
            wal = WalRange(lane.wal.begin, max(lane.wal.begin, lane.first_end or 0))
            stored = self._write(Output(), first_checkpoint(policy, lease, lane.vgroup, wal))
        else:
            stored = self._keep(lease.stored)
        checkpoint = stored.checkpoint
        # A number from a store that was since lost would hide lower ones. The watches repeat what holds.
        self._announced = self._heeded = 0
        self.trouble.clear()
        if checkpoint.state == "paused":
            log.info("%s is paused at %d", self.name, checkpoint.offset)
            self._release(math.inf)
            return 0
        log.info("%s %s at %d", self.name, "resumes" if lease.stored else "starts", checkpoint.offset)
        self._draft = Draft(policy, self._topic, self._converters, lane.vgroup, checkpoint)
        lane.read_from(checkpoint.offset, checkpoint.cut)
        return 0

    def _mirror(self, draft: Draft) -> float:
        now = self._ports.clock.monotonic()
        commit_in_s = self._commit_at(draft) - now
        item = self.lane.first()
        # Rows that are ready join an overdue commit, so that a backlog makes large transactions.
        if commit_in_s > 0:
            self._gathering_at = now
        elif item is None or self.trouble.error or self._is_large(draft, now):
            self._commit(draft, state="running", reason=None)
            return 0
        if wait_s := self.trouble.wait_s:
            return min(wait_s, commit_in_s)
        if item is not None:
            draft.add(item, self._unread_since(draft) or 0)
            self.lane.pop()
        elif draft.backfill and now >= self._copy_at:
            # Only with an empty lane, so that the live stream keeps its place in the WAL.
            rate = draft.backfill.rows_per_s or math.inf
            self._copy_at = now + draft.copy(draft.backfill) / rate
        else:
            return min(commit_in_s, self._copy_at - now if draft.backfill else self._policy.idle_checkpoint_s)
        self.trouble.clear()
        return 0

    def _is_large(self, draft: Draft, now: float) -> bool:
        policy = self._policy
        return draft.output.size >= policy.commit_bytes or now - self._gathering_at >= policy.gather_s

    def _commit_at(self, draft: Draft) -> float:
        policy, last = self._policy, self._last
        if draft.output.size >= policy.commit_bytes:
            return -math.inf
        if draft.output.batches or draft.backfill != last.backfill:
            hold_s = policy.backlog_commit_s if self._is_behind(draft) else 0
            return self._committed_at + max(policy.commit_interval_s, hold_s)
        if (draft.offset, draft.cut) == (last.offset, last.cut):
            return math.inf
        retention_s = self._topic.wal_retention_s if self._topic.wal_retention_s > 0 else math.inf
        return self._committed_at + min(policy.idle_checkpoint_s, max(retention_s / 4, 1))

    def _is_behind(self, draft: Draft) -> bool:
        if draft.backfill and draft.output.rows == draft.output.history_rows:
            return True
        if self.lane.wal is None or draft.offset >= self.lane.wal.end:
            return False
        written_after = self.lane.timeline.likely_after(draft.offset)
        return written_after is None or self._ports.clock.time() - written_after > _FRESH_S

    @property
    def _last(self) -> Checkpoint:
        if self.stored is None:
            raise AssertionError("a draft has a checkpoint")
        return self.stored.checkpoint

    def _unread_since(self, draft: Draft) -> float | None:
        offset = draft.offset - 1 if draft.cut else draft.offset
        times = self.lane.timeline.surely_after(offset), self._last.written_after
        return max(filter(None, times), default=None)

    def _commit(self, draft: Draft, **changes: Any) -> None:
        last = self._last
        checkpoint = last.next(
            offset=draft.offset,
            cut=draft.cut,
            backfill=draft.backfill,
            written_after=self._unread_since(draft),
            **changes,
        )
        self._write(draft.output, checkpoint)
        draft.output = Output()
        self.lane.timeline.forget_before(checkpoint.offset)
        if last.backfill and not checkpoint.backfill:
            log.info("%s has copied its stored rows", self.name)

    def _write(self, output: Output, checkpoint: Checkpoint) -> Stored:
        sink, self._sink = self._sink, None
        if sink is None:
            raise ReacquireError("The producer is closed")
        self._committed_at = self._ports.clock.monotonic()
        try:
            with self._ports.observer.transaction(self.lane.vgroup, output, checkpoint.offset):
                stored = sink.commit(output.batches, checkpoint)
        except BaseException as error:
            # Whatever went wrong, only a new producer can tell whether the transaction was committed.
            sink.close()
            if isinstance(error, RetryError):
                raise ReacquireError(str(error)) from None
            raise
        self._sink = sink
        self._timeouts = 0
        self.rows += output.rows
        return self._keep(stored)

    def _keep(self, stored: Stored) -> Stored:
        if self.stored is not None and stored.checkpoint.offset != self.stored.checkpoint.offset:
            self._timeouts = 0
        self.stored = stored
        # The mapping's watch reports an outage, and writes again.
        with suppress(BridgeError):
            self._ports.offsets.save(self.lane.vgroup, stored)
        return stored

    def _stand_down(self, error: ReacquireError) -> float:
        self._timeouts += isinstance(error, TimedOutError)
        if self._timeouts < _MAX_TIMEOUTS:
            self._release(max(self._policy.stand_down_s, self.trouble.note(error)))
            return 0
        self._timeouts = 0
        stop = StopError(
            f"{_MAX_TIMEOUTS} transactions in a row timed out at one offset. Check Kafka's partitions, "
            "raise `kafka.transaction_timeout_s`, or lower `commit_bytes`."
        )
        # Each try holds up Kafka's readers, but an outage must not need a person.
        self._release(self.trouble.note(stop, 4 * self._policy.retry_stop_s))
        return 0

    def _stop(self, error: StopError) -> float:
        draft = self._draft
        if draft is not None and self._sink is not None:
            try:
                # A fenced worker sees gaps that are none. This commit shows that the vgroup is still ours.
                self._commit(draft, state="stopped", reason=str(error))
            except ReacquireError as failure:
                return self._stand_down(failure)
            except BridgeError as failure:
                error = StopError(f"{error} {failure}")
        self.trouble.note(error, 0)
        self._release(self._policy.retry_stop_s if draft is None else math.inf)
        return 0

    def _finish(self) -> None:
        draft = self._draft
        if draft is not None and self._commit_at(draft) < math.inf:
            # Another process may own the vgroup by now, and then it reads these rows itself.
            with suppress(BridgeError):
                self._commit(draft, state="running", reason=None)
        self._release(math.inf)
        self.done = True

    def _release(self, wait_s: float) -> None:
        self._acquire_at = self._ports.clock.monotonic() + wait_s
        self._confirmed_at = self.lane.confirmations + _CONFIRMATIONS
        if self._draft is not None:
            self.lane.read_from(None)
            self._draft.close()
        if self._sink is not None:
            self._sink.close()
        self._sink = self._draft = None
