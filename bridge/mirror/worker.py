"""Mirrors one vgroup: acquires it, then converts and commits what is read, until the queue closes.

docs/architecture.md has the table of its states.
"""

import logging
import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import assert_never

from bridge.errors import BridgeError, ReacquireError, RetryError, StopError, TimedOutError
from bridge.mirror.acquire import Lease, acquire, first_checkpoint
from bridge.mirror.audit import Audit, AuditStatus
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.commit_policy import CommitPolicy, Uncommitted
from bridge.mirror.heartbeat import HeartbeatTimer
from bridge.mirror.loop import Backoff, Loop, unexpected
from bridge.mirror.mailbox import AuditMailbox
from bridge.mirror.past_repairs import KEPT_REPAIRS, PastRepair, repairs_of
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Batch, Converters, Output, Ports, Sink, Topic, WalRange
from bridge.mirror.queue import QueueItem, VgroupQueue
from bridge.mirror.repairs import Repairs
from bridge.mirror.resuming import filter_of, with_filter, with_journal
from bridge.mirror.transaction import PendingTransaction
from bridge.mirror.wording import for_mapping

log = logging.getLogger(__name__)

_MAX_TIMEOUTS = 5
# Rows that were written longer ago than this count as a backlog.
_FRESH_S = 2
# The first confirmation after a fence may stem from a poll before it, so a second one is needed.
_CONFIRMATIONS = 2


@dataclass(frozen=True, slots=True)
class Acquiring:
    """It has no producer, and tries to acquire the vgroup once both of these are reached."""

    not_before: float
    confirmations: int
    """What `queue.confirmations` must reach, which shows that TMQ still gives this process the vgroup.

    Two workers that acquired without asking TMQ would fence each other for ever.
    """


@dataclass(slots=True)
class Mirroring:
    """It holds the vgroup's producer, and has asked the reader for everything after its checkpoint."""

    sink: Sink
    last: Checkpoint
    """The last one committed, but with the present filter and journal."""
    pending: PendingTransaction
    repairs: Repairs
    mailbox: AuditMailbox | None
    """None if the vgroup is not audited."""
    heartbeats: HeartbeatTimer | None
    """None if the mapping sends no heartbeats."""
    failure: StopError | None = None
    """It takes no more items, and stops for this reason once it has committed those that it has."""


@dataclass(frozen=True, slots=True)
class Paused:
    """An operator has paused the vgroup. It waits for the next command."""


@dataclass(frozen=True, slots=True)
class Stopped:
    """It cannot get past its position, for the reason in `backoff`. A command makes it try again.

    So does a restart or a rebalance: of a checkpoint's states, only `paused` holds for a new worker.
    """


@dataclass(frozen=True, slots=True)
class Finished:
    """Its queue is closed, and its loop has ended."""


WorkerState = Acquiring | Mirroring | Paused | Stopped | Finished


class Worker(Loop):
    """Puts each item of one vgroup's queue into Kafka exactly once, and in order.

    Records and the checkpoint that follows them are committed in one transaction. After any doubt about a
    transaction, the worker discards all that it holds, and starts again from the checkpoint in Kafka.

    `step` runs on the worker's own thread. Other threads may call `announce`, and read the public attributes.
    """

    def __init__(
        self,
        policy: Policy,
        ports: Ports,
        topic: Topic,
        converters: Converters,
        queue: VgroupQueue,
        audit: Audit | None,
    ) -> None:
        super().__init__(f"{policy.name}/{queue.vgroup}", queue.wake)
        self.queue = queue
        self.backoff = Backoff(self.name, ports.clock)
        self.state: WorkerState = Acquiring(not_before=-math.inf, confirmations=0)
        self.stored: Committed | None = None
        """The last checkpoint that it read or committed."""
        self.rows = 0
        self.commit_expected_by = math.inf
        """The monotonic time after which the commit that is under way counts as hanging."""
        self.repairs: deque[PastRepair] = deque(maxlen=KEPT_REPAIRS)
        """The thread that gathers the status takes them out."""
        self._policy = policy
        self._ports = ports
        self._topic = topic
        self._converters = converters
        self._audit = audit
        self._commit_policy = CommitPolicy(policy, topic.wal_retention_s, len(topic.vgroups))
        self._announced = 0
        """The highest sequence number that a watch has found in a store."""
        self._heeded = 0
        """The highest of those for which it has already begun to acquire again."""
        self._timeouts = 0
        """The transactions in a row that have timed out at the stored offset."""
        self._last_commit_s = 0.0

    @property
    def running(self) -> bool:
        return isinstance(self.state, Mirroring)

    @property
    def repair_error(self) -> BridgeError | None:
        return state.repairs.error if isinstance(state := self.state, Mirroring) else None

    @property
    def audit_status(self) -> AuditStatus:
        return self._audit.status(self.queue.vgroup) if self._audit else AuditStatus("off")

    def announce(self, sequence: int) -> None:
        """A store has this sequence number. A higher one than ours comes from a command or a new owner."""
        if sequence > self._announced:
            self._announced = sequence
            if self._is_outdated():
                self.wake.set()

    def step(self) -> float:
        if self.queue.closed:
            self._finish()
        elif self._is_outdated():
            self._heeded = self._announced
            self._acquire_after(0)
        try:
            match state := self.state:
                case Acquiring():
                    return self._acquire(state)
                case Mirroring():
                    return self._mirror(state)
                case Paused() | Stopped():
                    return self._policy.idle_checkpoint_s
                case Finished():
                    return 0
                case _:
                    assert_never(state)
        except RetryError as error:
            return self.backoff.note(error)
        except ReacquireError as error:
            self._stand_down(error)
        except Exception as error:
            self._stop(_as_stop(self._policy.name, error))
        return 0

    def _is_outdated(self) -> bool:
        return self._announced > max(self._heeded, self.stored.checkpoint.sequence if self.stored else 0)

    # Acquiring

    def _acquire(self, state: Acquiring) -> float:
        queue, policy = self.queue, self._policy
        # 1. Wait out the last failure.
        wait_s = state.not_before - self._ports.clock.monotonic()
        if isinstance(self.backoff.error, RetryError):
            wait_s = max(wait_s, self.backoff.wait_s)
        if wait_s > 0:
            return min(wait_s, policy.idle_checkpoint_s)

        # 2. Wait until TMQ confirms that the vgroup is ours. Even a try that fails may fence the rightful
        #    owner, so the next try will need confirmations of its own.
        if queue.confirmations < state.confirmations or queue.wal is None:
            return policy.poll_s
        self._acquire_after(0)
        self._heeded = self._announced

        # 3. Fence the last owner, and read its checkpoint.
        lease = acquire(self._ports.kafka, self._ports.redis, self._topic, queue.vgroup, self.stored)
        try:
            # 4. At the very first start, commit where to begin, so that a restart does not choose anew.
            stored = lease.stored or self._commit_first(lease)
            self._remember(stored)
            # If a store was lost, sequence numbers have begun again, and an old, high announcement would
            # hide the new, lower ones. Forgetting is harmless, since the watches announce again and again.
            self._announced = self._heeded = 0
            self.backoff.clear()

            # 5. Go on as the checkpoint says.
            self._resume(lease, stored.checkpoint)
        finally:
            if not self.running:
                lease.sink.close()
        return 0

    def _commit_first(self, lease: Lease) -> Committed:
        begin = self.queue.wal.begin if self.queue.wal else 0
        # `start: latest` means the end when the vgroup was assigned, however long acquiring has taken.
        wal = WalRange(begin, max(begin, self.queue.first_end or 0))
        checkpoint = first_checkpoint(self._policy, lease, self.queue.vgroup, wal)
        checkpoint = replace(checkpoint, table_filter=filter_of(self._policy, self._topic))
        return self._transact(lease.sink, Output(), checkpoint, [], size=0)

    def _resume(self, lease: Lease, checkpoint: Checkpoint) -> None:
        if checkpoint.state == "paused":
            log.info("%s is paused at %d", self.name, checkpoint.offset)
            self.state = Paused()
            return
        log.info("%s %s at %d", self.name, "resumes" if lease.stored else "starts", checkpoint.offset)
        queue, policy, topic, clock = self.queue, self._policy, self._topic, self._ports.clock
        pending = PendingTransaction(policy, topic, self._converters, queue.vgroup, checkpoint)
        mailbox = self._audit.open_mailbox(self._converters, queue, checkpoint) if self._audit else None
        repairer = self._converters.repairer(queue.vgroup, has_journal=mailbox is not None)
        repairs = Repairs(policy, topic, repairer, queue, mailbox, checkpoint, clock)
        heartbeats = HeartbeatTimer(queue, policy.heartbeat_s, clock) if policy.heartbeat_s else None
        # The next transaction commits the present filter and journal with the holes that follow from them.
        present = with_filter(checkpoint, filter_of(policy, topic), policy)
        if mailbox:
            present = with_journal(present, mailbox.journal, self.name)
        pending.holes, last = present.holes, replace(present, holes=checkpoint.holes)
        self.state = Mirroring(lease.sink, last, pending, repairs, mailbox, heartbeats)
        queue.read_from(checkpoint.offset, checkpoint.cut)

    # Mirroring

    def _mirror(self, state: Mirroring) -> float:
        """Does one thing: commits, confirms look-ups, adds a heartbeat or an item, repairs, or waits."""
        now, pending, queue = self._ports.clock.monotonic(), state.pending, self.queue
        if state.mailbox and not state.failure:
            for request in state.mailbox.take(pending.offset, pending.cut):
                pending.change_holes(request.closes, request.opens)
        if heartbeats := state.heartbeats:
            heartbeats.follow(pending.offset, pending.cut, pending.has_news(state.last.holes))
        self._commit_policy.shared_interval_s = queue.commit_interval_s
        item, uncommitted = queue.first(), self._uncommitted(state)
        more_is_ready = item is not None and not self.backoff.error
        is_due = state.failure or self._commit_policy.should_commit(now, uncommitted, more_is_ready)
        if is_due and not (pending.look_ups or pending.owes_tags):
            self._commit_and_stop(state, state.failure) if state.failure else self._commit(state)
            return 0
        commit_in_s = math.inf if is_due else self._commit_policy.due_at(uncommitted) - now
        if wait_s := self.backoff.wait_s:
            return min(wait_s, commit_in_s)
        idle_s = min(commit_in_s, heartbeats.wait_s) if heartbeats else commit_in_s
        try:
            if pending.look_ups and queue.confirmed_barriers == queue.barriers:
                pending.confirm(queue.dropped_later)
            elif is_due and pending.owes_tags:
                pending.add_tags()
            elif is_due:
                return self._policy.poll_s
            elif pending.must_compare_tables(now):
                pending.compare_tables(now)
            elif heartbeats and heartbeats.is_due:
                until, unix_time = heartbeats.complete_until, self._ports.clock.time()
                pending.add_heartbeat(unix_time, until, state.last.holes, self.audit_status)
                heartbeats.sent()
            elif state.repairs.can_finish(pending):
                state.repairs.finish(pending)
            elif item is not None:
                self._add(state, item)
            else:
                # Stored rows come last, because they can wait, while unread WAL expires.
                self.backoff.clear()
                return min(idle_s, self._policy.idle_checkpoint_s, state.repairs.read(pending, state.last))
        except (RetryError, ReacquireError):
            raise
        except Exception as error:
            if state.failure:
                # What is pending cannot be confirmed, so it stops at its last checkpoint.
                raise
            state.failure = _as_stop(self._policy.name, error)
        else:
            self.backoff.clear()
        return 0

    def _add(self, state: Mirroring, item: QueueItem) -> None:
        look_ups = state.pending.look_ups
        try:
            state.pending.add(item, self._unread_since(state) or 0, self.queue.dropped_later)
        finally:
            # A conversion that fails has cached its look-ups all the same.
            if state.pending.look_ups > look_ups:
                self.queue.raise_barrier()
        self.queue.pop()

    def _uncommitted(self, state: Mirroring) -> Uncommitted:
        pending, last, output = state.pending, state.last, state.pending.output
        if state.mailbox and state.mailbox.has_taken:
            return Uncommitted(pending.size, has_request=True)
        has_news = pending.has_news(last.holes)
        has_moved = (pending.offset, pending.cut) != (last.offset, last.cut) or bool(output.journal)
        if self.stored and self.stored.checkpoint.table_filter != last.table_filter:
            has_moved = True
        return Uncommitted(pending.size, has_news, has_moved, has_news and self._is_backlog(pending))

    def _is_backlog(self, pending: PendingTransaction) -> bool:
        if pending.output.rows == pending.output.history_rows and any(hole.cursor for hole in pending.holes):
            return True
        if self.queue.wal is None or pending.offset >= self.queue.wal.end:
            return False
        written_after = self.queue.timeline.likely_after(pending.offset)
        return written_after is None or self._ports.clock.time() - written_after > _FRESH_S

    def _unread_since(self, state: Mirroring) -> float | None:
        """A Unix time before which no unread entry was written. An entry that is cut counts as unread."""
        offset = state.pending.offset - 1 if state.pending.cut else state.pending.offset
        times = self.queue.timeline.surely_after(offset), state.last.written_after
        return max(filter(None, times), default=None)

    def _commit(self, state: Mirroring, stop: StopError | None = None) -> None:
        """If this raises, the producer is of no further use, and the caller must leave `Mirroring`."""
        pending, last = state.pending, state.last
        pending.warn_of_drops()
        # 1. Make the checkpoint that follows the pending records.
        try:
            holes = pending.next_holes(last.sequence + 1, state.repairs.journal_end)
        except RetryError as error:
            raise ReacquireError(str(error)) from None
        checkpoint = last.next(
            offset=pending.offset,
            cut=pending.cut,
            holes=holes,
            written_after=self._unread_since(state),
            state="stopped" if stop else "running",
            reason=str(stop) if stop else None,
        )
        # 2. Write both in one Kafka transaction. After a crash before its end, consumers see neither, and
        #    the next owner reads the rows again. After a crash from then on, it finds the new checkpoint.
        #    The audit's journal is written in the same transaction, so it lists exactly what Kafka has.
        journal = [state.mailbox.seal(pending.output, checkpoint)] if state.mailbox else []
        stored = self._transact(state.sink, pending.output, checkpoint, journal, pending.size)
        # 3. Copy the checkpoint to Redis. A crash before this does no harm, since Kafka's is the one used.
        self._remember(stored)
        unix_time = self._ports.clock.time()
        self.repairs += repairs_of(unix_time, self.queue.vgroup, last.holes, holes, pending.output)
        # 4. Begin the next transaction.
        state.last = stored.checkpoint
        if state.mailbox:
            state.mailbox.committed(pending.output, stored.checkpoint)
        state.repairs.committed(pending.output.journal)
        pending.committed(stored.checkpoint)
        self.queue.timeline.forget_before(checkpoint.offset)

    def _transact(
        self, sink: Sink, output: Output, checkpoint: Checkpoint, journal: list[Batch], size: int
    ) -> Committed:
        began_at = self._ports.clock.monotonic()
        self._commit_policy.committing(began_at, has_rows=output.rows > 0)
        # Over a narrow link every commit is slow. After a time-out, only a success shows that Kafka is back.
        patience_s = 0 if self._timeouts else max(self._policy.silence_s, 2 * self._last_commit_s)
        self.commit_expected_by = began_at + patience_s
        try:
            with self._ports.observer.transaction(self.queue.vgroup, output, checkpoint.offset):
                stored = sink.commit(output.with_headers(self._policy.headers) + journal, checkpoint)
        except RetryError as error:
            # The transaction may have been committed all the same. Only acquiring again can tell.
            raise ReacquireError(str(error)) from None
        finally:
            self.commit_expected_by = math.inf
        self._last_commit_s = self._ports.clock.monotonic() - began_at
        self._commit_policy.committed(self._ports.clock.monotonic(), size)
        self._timeouts = 0
        self.rows += output.rows
        return stored

    def _remember(self, stored: Committed) -> None:
        if self.stored is not None and stored.checkpoint.offset != self.stored.checkpoint.offset:
            self._timeouts = 0
        self.stored = stored
        # If Redis is down, the mapping's `RedisWatch` reports that, and writes the checkpoint later.
        with suppress(BridgeError):
            self._ports.redis.save(self.queue.vgroup, stored)

    # Leaving a state

    def _stand_down(self, error: ReacquireError) -> None:
        self._timeouts += isinstance(error, TimedOutError)
        if self._timeouts < _MAX_TIMEOUTS:
            self._acquire_after(max(self._policy.stand_down_s, self.backoff.note(error)))
            return
        self._timeouts = 0
        stop = StopError(
            f"{_MAX_TIMEOUTS} transactions in a row timed out at one offset. Check Kafka's partitions, "
            "raise `kafka.transaction_timeout_s`, or lower `commit_bytes`."
        )
        # An open transaction holds up Kafka's consumers, so tries become rare. They do not end, because
        # the cause may be an outage that passes by itself.
        self._acquire_after(self.backoff.note(stop, 4 * self._policy.retry_stop_s))

    def _commit_and_stop(self, state: Mirroring, error: StopError) -> None:
        # A worker that was fenced without noticing has an old position, and may see a gap where the new
        # owner has none. Its commit then raises `ReacquireError`, so that it does not stop for nothing.
        try:
            self._commit(state, stop=error)
        except StopError as failure:
            error = StopError(f"{error} {failure}")
        self._stop(error)

    def _stop(self, error: StopError) -> None:
        self.backoff.note(error, 0)
        if isinstance(self.state, Mirroring):
            self._release()
            self.state = Stopped()
        else:
            # What prevents acquiring lies outside the rows, and may be mended without a command.
            self._acquire_after(self._policy.retry_stop_s)

    def _finish(self) -> None:
        state = self.state
        if (
            isinstance(state, Mirroring)
            and not (state.pending.look_ups or state.pending.owes_tags)
            and self._commit_policy.due_at(self._uncommitted(state)) < math.inf
        ):
            # Another process may own the vgroup by now. Then this commit fails, and that one reads the rows.
            with suppress(BridgeError):
                self._commit(state)
        self._release()
        self.state = Finished()
        self.done = True

    def _acquire_after(self, wait_s: float) -> None:
        self._release()
        not_before = self._ports.clock.monotonic() + wait_s
        self.state = Acquiring(not_before, self.queue.confirmations + _CONFIRMATIONS)

    def _release(self) -> None:
        """On leaving `Mirroring`: discards whatever was read or converted and is not committed."""
        if isinstance(state := self.state, Mirroring):
            self.queue.read_from(None)
            if state.mailbox:
                state.mailbox.close()
            state.repairs.close()
            state.sink.close()


def _as_stop(mapping: str, error: Exception) -> StopError:
    return for_mapping(mapping, error) if isinstance(error, StopError) else unexpected(error)
