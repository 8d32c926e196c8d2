"""A fake of Kafka: epochs, open transactions, the last stable offset, time-outs and late requests."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from bridge.errors import ReacquireError, RetryError, TimedOutError
from bridge.kafka.epochs import RenewingSink
from bridge.mirror.checkpoint import Committed

COMMIT_STEPS = ("kafka.begin", "kafka.rows", "kafka.checkpoint", "kafka.commit", "kafka.committed")
LATE_STEPS = ("kafka.rows", "kafka.checkpoint", "kafka.commit")
"""Those at which a transaction is open, so that a late request can end it."""


@dataclass(eq=False, slots=True)
class Transaction:
    vgroup: int
    author: str
    deadline: float
    state: str = "open"
    """Then `aborted`, or `prepared` and at last `committed`."""
    batches: list = field(default_factory=list)
    checkpoint: object = None


class Broker:
    def __init__(self, scheduler, timeout_s, on_commit):
        self.scheduler = scheduler
        self.timeout_s = timeout_s
        self.id = "kafka-1"
        self.down_until = 0.0
        self.epochs = Counter()
        self.entries = []
        """The checkpoint topic: the transaction that wrote each offset."""
        self.pending = {}
        self.on_time_out = lambda: None
        self.unanswered = []
        """For the next commits: None, or after how long each completes though its client has given up."""
        self.repeated = []
        """For the next commits, which are sent twice: the later step at which the first copy arrives."""
        self.late = {}
        """The epoch of each such copy that is on its way, by vgroup and step."""
        self._on_commit = on_commit

    def require_up(self):
        if self.scheduler.now < self.down_until:
            raise RetryError("Kafka is unreachable")

    def begin(self, vgroup, author):
        transaction = self.pending[vgroup] = Transaction(vgroup, author, self.scheduler.now + self.timeout_s)
        return transaction

    def append(self, transaction, checkpoint):
        transaction.checkpoint = checkpoint
        self.entries.append(transaction)
        return len(self.entries) - 1

    def end(self, transaction, state):
        if self.pending.get(transaction.vgroup) is transaction:
            del self.pending[transaction.vgroup]
            transaction.state = state
            if state == "committed":
                self._on_commit(transaction)

    def fence(self, vgroup):
        self.epochs[vgroup] += 1
        if last := self.pending.get(vgroup):
            self.end(last, "committed" if last.state == "prepared" else "aborted")
        return self.epochs[vgroup]

    def deliver_late_commit(self, vgroup, step):
        """Like a real broker, it checks the request's epoch, and cannot tell which transaction was meant."""
        if self.late.pop((vgroup, step), None) == self.epochs[vgroup] and vgroup in self.pending:
            self.end(self.pending[vgroup], "committed")

    def expire(self):
        for transaction in list(self.pending.values()):
            if transaction.state == "open" and self.scheduler.now > transaction.deadline:
                self.fence(transaction.vgroup)

    def stable_end(self):
        self.expire()
        waiting = [self.entries.index(t) for t in self.pending.values() if t in self.entries]
        return min(waiting, default=len(self.entries))

    def last(self, vgroup, end=None):
        for location in reversed(range(len(self.entries[:end]))):
            entry = self.entries[location]
            if entry.vgroup == vgroup and entry.state == "committed":
                return entry.checkpoint and Committed(entry.checkpoint, location)
        return None

    def lose_checkpoints(self):
        self.entries = []


class FakeLog:
    def __init__(self, broker, process):
        self._broker = broker
        self._process = process

    def cluster(self):
        self._call("kafka.cluster")
        return self._broker.id

    def probe(self, has_checkpoints):
        self._call("kafka.probe")

    def open_sink(self, vgroup):
        return RenewingSink(str(vgroup), partial(self._open_epoch, vgroup), partial(self.read, vgroup))

    def peek(self):
        self._call("kafka.peek")
        end = self._broker.stable_end()
        found = {vgroup: self._broker.last(vgroup, end) for vgroup in self._broker.epochs}
        return {vgroup: stored for vgroup, stored in found.items() if stored}

    def read(self, vgroup, hint):
        broker = self._broker
        self._call("kafka.read", vgroup)
        end = len(broker.entries)
        while broker.stable_end() < min(end, len(broker.entries)):
            broker.scheduler.sleep(0.2)
        stored = broker.last(vgroup, end)
        self._call("kafka.has_read", stored)
        return stored

    def _open_epoch(self, vgroup):
        self._call("kafka.open", vgroup)
        return FakeSink(self._broker, self._process, vgroup)

    def _call(self, point, detail=""):
        self._process.at(point, detail)
        self._broker.require_up()


class FakeSink:
    def __init__(self, broker, process, vgroup):
        self.ended_once = False
        self._broker = broker
        self._process = process
        self._vgroup = vgroup
        self._epoch = broker.fence(vgroup)
        self._transaction = None

    def commit(self, batches, checkpoint):
        broker = self._broker
        self._step("kafka.begin")
        transaction = self._transaction = broker.begin(self._vgroup, self._process.name)
        for batch in batches:
            transaction.batches.append((list(batch.records), dict(batch.headers)))
            self._step("kafka.rows")
        self._step("kafka.checkpoint", checkpoint)
        location = broker.append(transaction, checkpoint)
        self._step("kafka.commit")
        if broker.unanswered:
            if (delay_s := broker.unanswered.pop(0)) is not None:
                transaction.state = "prepared"
                broker.scheduler.later(delay_s, lambda: broker.end(transaction, "committed"))
            # A client cannot abort once it has asked to commit.
            self._transaction = None
            self._time_out()
        self.ended_once = not broker.repeated
        if broker.repeated:
            broker.late[self._vgroup, broker.repeated.pop(0)] = self._epoch
        broker.end(transaction, "committed")
        self._transaction = None
        self._process.at("kafka.committed")
        return Committed(checkpoint, location)

    def forget(self, batches=()):
        self.commit(batches, None)

    def close(self):
        self._process.at("kafka.close")
        self._epoch = None
        if self._transaction and self._broker.scheduler.now >= self._broker.down_until:
            self._broker.end(self._transaction, "aborted")

    def _step(self, point, detail=""):
        broker = self._broker
        self._process.at(point, detail)
        broker.expire()
        broker.deliver_late_commit(self._vgroup, point)
        now = broker.scheduler.now
        if now < broker.down_until or (self._transaction and now > self._transaction.deadline):
            self._time_out()
        if self._epoch != broker.epochs[self._vgroup]:
            raise ReacquireError("Fenced")

    def _time_out(self):
        self._epoch = None
        self._broker.on_time_out()
        raise TimedOutError("A transaction timed out")
