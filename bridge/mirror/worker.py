"""Mirrors one vgroup: acquire, then convert and commit, until the queue closes."""

import logging
import math
from contextlib import suppress
from typing import Any

from bridge.errors import BridgeError, ReacquireError, RetryError, StopError, TimedOutError
from bridge.mirror.acquire import acquire, first_checkpoint
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.loop import Backoff, Loop, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converters, Output, Ports, Sink, Topic, WalRange
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.transaction import PendingTransaction

log = logging.getLogger(__name__)

_MAX_TIMEOUTS = 5
_FRESH_S = 2
# The first look may follow a poll from before the fence.
_CONFIRMATIONS = 2


class Worker(Loop):
    def __init__(
        self, policy: Policy, ports: Ports, topic: Topic, converters: Converters, queue: VgroupQueue
    ) -> None:
        super().__init__(f"{policy.name}/{queue.vgroup}", queue.wake)
        self.queue = queue
        self.backoff = Backoff(self.name, ports.clock)
        self.stored: Committed | None = None
        """The last checkpoint that it read or committed."""
        self.rows = 0
        self._policy = policy
        self._ports = ports
        self._topic = topic
        self._converters = converters
        self._sink: Sink | None = None
        self._pending: PendingTransaction | None = None
        self._announced = self._heeded = 0
        self._confirmed_at = 0
        self._acquire_at = self._committed_at = self._gathering_at = self._copy_at = -math.inf
        self._timeouts = 0

    @property
    def running(self) -> bool:
        return self._pending is not None

    def announce(self, sequence: int) -> None:
        """A store has this sequence number. A higher one than ours comes from a command or a new owner."""
        if sequence > self._announced:
            self._announced = sequence
            if self._is_outdated():
                self.wake.set()

    def step(self) -> float:
        if self.queue.closed:
            self._finish()
            return 0
        if self._is_outdated():
            self._heeded = self._announced
            self._release(0)
        try:
            if self._pending is not None:
                return self._mirror(self._pending)
            return self._acquire()
        except ReacquireError as error:
            return self._stand_down(error)
        except RetryError as error:
            return self.backoff.note(error)
        except Exception as error:
            return self._stop(error if isinstance(error, StopError) else unexpected(error))

    def _is_outdated(self) -> bool:
        return self._announced > max(self._heeded, self.stored.checkpoint.sequence if self.stored else 0)

    def _acquire(self) -> float:
        queue, policy = self.queue, self._policy
        wait_s = self._acquire_at - self._ports.clock.monotonic()
        if isinstance(self.backoff.error, RetryError):
            wait_s = max(wait_s, self.backoff.wait_s)
        if wait_s > 0:
            return min(wait_s, policy.idle_checkpoint_s)
        if queue.confirmations < self._confirmed_at or queue.wal is None:
            return policy.poll_s
        # Any try may fence the rightful owner, so each needs its own confirmation.
        self._release(0)
        self._heeded = self._announced
        lease = acquire(self._ports.log, self._ports.offsets, self._topic, queue.vgroup, self.stored)
        self._sink = lease.sink
        if lease.stored is None:
            wal = WalRange(queue.wal.begin, max(queue.wal.begin, queue.first_end or 0))
            stored = self._write(Output(), first_checkpoint(policy, lease, queue.vgroup, wal))
        else:
            stored = self._keep(lease.stored)
        checkpoint = stored.checkpoint
        # A number from a store that was since lost would hide lower ones. The watches repeat what holds.
        self._announced = self._heeded = 0
        self.backoff.clear()
        if checkpoint.state == "paused":
            log.info("%s is paused at %d", self.name, checkpoint.offset)
            self._release(math.inf)
            return 0
        log.info("%s %s at %d", self.name, "resumes" if lease.stored else "starts", checkpoint.offset)
        self._pending = PendingTransaction(policy, self._topic, self._converters, queue.vgroup, checkpoint)
        queue.read_from(checkpoint.offset, checkpoint.cut)
        return 0

    def _mirror(self, pending: PendingTransaction) -> float:
        now = self._ports.clock.monotonic()
        commit_in_s = self._commit_at(pending) - now
        item = self.queue.first()
        # Rows that are ready join an overdue commit, so that a backlog makes large transactions.
        if commit_in_s > 0:
            self._gathering_at = now
        elif item is None or self.backoff.error or self._is_large(pending, now):
            self._commit(pending, state="running", reason=None)
            return 0
        if wait_s := self.backoff.wait_s:
            return min(wait_s, commit_in_s)
        if item is not None:
            pending.add(item, self._unread_since(pending) or 0)
            self.queue.pop()
        elif pending.backfill and now >= self._copy_at:
            # Only with an empty queue, so that the live stream keeps its place in the WAL.
            rate = pending.backfill.rows_per_s or math.inf
            self._copy_at = now + pending.copy(pending.backfill) / rate
        else:
            return min(
                commit_in_s, self._copy_at - now if pending.backfill else self._policy.idle_checkpoint_s
            )
        self.backoff.clear()
        return 0

    def _is_large(self, pending: PendingTransaction, now: float) -> bool:
        policy = self._policy
        return pending.output.size >= policy.commit_bytes or now - self._gathering_at >= policy.gather_s

    def _commit_at(self, pending: PendingTransaction) -> float:
        policy, last = self._policy, self._last
        if pending.output.size >= policy.commit_bytes:
            return -math.inf
        if pending.output.batches or pending.backfill != last.backfill:
            hold_s = policy.backlog_commit_s if self._is_behind(pending) else 0
            return self._committed_at + max(policy.commit_interval_s, hold_s)
        if (pending.offset, pending.cut) == (last.offset, last.cut):
            return math.inf
        retention_s = self._topic.wal_retention_s if self._topic.wal_retention_s > 0 else math.inf
        return self._committed_at + min(policy.idle_checkpoint_s, max(retention_s / 4, 1))

    def _is_behind(self, pending: PendingTransaction) -> bool:
        if pending.backfill and pending.output.rows == pending.output.history_rows:
            return True
        if self.queue.wal is None or pending.offset >= self.queue.wal.end:
            return False
        written_after = self.queue.timeline.likely_after(pending.offset)
        return written_after is None or self._ports.clock.time() - written_after > _FRESH_S

    @property
    def _last(self) -> Checkpoint:
        if self.stored is None:
            raise AssertionError("a pending transaction has a checkpoint")
        return self.stored.checkpoint

    def _unread_since(self, pending: PendingTransaction) -> float | None:
        offset = pending.offset - 1 if pending.cut else pending.offset
        times = self.queue.timeline.surely_after(offset), self._last.written_after
        return max(filter(None, times), default=None)

    def _commit(self, pending: PendingTransaction, **changes: Any) -> None:
        last = self._last
        checkpoint = last.next(
            offset=pending.offset,
            cut=pending.cut,
            backfill=pending.backfill,
            written_after=self._unread_since(pending),
            **changes,
        )
        self._write(pending.output, checkpoint)
        pending.output = Output()
        self.queue.timeline.forget_before(checkpoint.offset)
        if last.backfill and not checkpoint.backfill:
            log.info("%s has copied its stored rows", self.name)

    def _write(self, output: Output, checkpoint: Checkpoint) -> Committed:
        sink, self._sink = self._sink, None
        if sink is None:
            raise ReacquireError("The producer is closed")
        self._committed_at = self._ports.clock.monotonic()
        try:
            with self._ports.observer.transaction(self.queue.vgroup, output, checkpoint.offset):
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

    def _keep(self, stored: Committed) -> Committed:
        if self.stored is not None and stored.checkpoint.offset != self.stored.checkpoint.offset:
            self._timeouts = 0
        self.stored = stored
        # The mapping's watch reports an outage, and writes again.
        with suppress(BridgeError):
            self._ports.offsets.save(self.queue.vgroup, stored)
        return stored

    def _stand_down(self, error: ReacquireError) -> float:
        self._timeouts += isinstance(error, TimedOutError)
        if self._timeouts < _MAX_TIMEOUTS:
            self._release(max(self._policy.stand_down_s, self.backoff.note(error)))
            return 0
        self._timeouts = 0
        stop = StopError(
            f"{_MAX_TIMEOUTS} transactions in a row timed out at one offset. Check Kafka's partitions, "
            "raise `kafka.transaction_timeout_s`, or lower `commit_bytes`."
        )
        # Each try holds up Kafka's readers, but an outage must not need a person.
        self._release(self.backoff.note(stop, 4 * self._policy.retry_stop_s))
        return 0

    def _stop(self, error: StopError) -> float:
        pending = self._pending
        if pending is not None and self._sink is not None:
            try:
                # A fenced worker sees gaps that are none. This commit shows that the vgroup is still ours.
                self._commit(pending, state="stopped", reason=str(error))
            except ReacquireError as failure:
                return self._stand_down(failure)
            except BridgeError as failure:
                error = StopError(f"{error} {failure}")
        self.backoff.note(error, 0)
        self._release(self._policy.retry_stop_s if pending is None else math.inf)
        return 0

    def _finish(self) -> None:
        pending = self._pending
        if pending is not None and self._commit_at(pending) < math.inf:
            # Another process may own the vgroup by now, and then it reads these rows itself.
            with suppress(BridgeError):
                self._commit(pending, state="running", reason=None)
        self._release(math.inf)
        self.done = True

    def _release(self, wait_s: float) -> None:
        self._acquire_at = self._ports.clock.monotonic() + wait_s
        self._confirmed_at = self.queue.confirmations + _CONFIRMATIONS
        if self._pending is not None:
            self.queue.read_from(None)
            self._pending.close()
        if self._sink is not None:
            self._sink.close()
        self._sink = self._pending = None
