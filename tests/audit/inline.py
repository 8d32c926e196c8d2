"""One vgroup's real worker, repairer and checks on a single thread, with Kafka in memory.

The test plays the reader, and chooses when each check runs. The seeded simulation runs their loops.
"""

import threading
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

from bridge.audit.auditor import Auditor
from bridge.audit.given_up import repair_all_rows, repair_recent_rows
from bridge.audit.journal_reader import NewBeginningError
from bridge.audit.passes import Pass, SharedQueries
from bridge.audit.sweeps import sweep, take_floors
from bridge.devstack.simulator.losses import losing
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Output, Ports, RedisState, WalRange
from bridge.mirror.queue import Gap, Idle, Incomplete, VgroupQueue
from bridge.mirror.timeline import Timeline
from bridge.mirror.worker import Worker
from bridge.records.converter import RowConverter
from bridge.repair.chunked import Means
from bridge.repair.filters import table_filter_of
from bridge.repair.repairer import SqlRepairer
from tests.mirror.sim.journal import Journal
from tests.mirror.sim.table_lists import TableLists
from tests.records.support import METERS, Mirror
from tests.support.tdengine import unique

ROWS = "rows"


class _Services:
    """Stands for Kafka's checkpoints, Redis and the telemetry, none of which fails here."""

    def __init__(self, inline):
        self._inline = inline

    def cluster(self):
        return "kafka"

    def open_sink(self, vgroup):
        return self

    def peek(self):
        return {}

    def read(self, vgroup, hint):
        return Committed(self._inline.checkpoint, 0)

    def commit(self, batches, checkpoint):
        inline = self._inline
        inline.journal.append(
            record[2] for batch in batches for record in batch.records if record[0] == Journal.name
        )
        inline.table_lists.committed(record for batch in batches for record in batch.records)
        rows = [batch for batch in batches if batch.records[0][0] not in (Journal.name, TableLists.name)]
        inline.records += inline.mirror.kafka.read(Output(rows))
        inline.transactions.append(sum(len(batch.records) for batch in rows))
        inline.checkpoint = Checkpoint.loads(checkpoint.dumps(), "the test")
        return Committed(checkpoint, 0)

    def load(self):
        return RedisState()

    def transaction(self, vgroup, output, offset):
        return nullcontext()

    def save(self, vgroup, stored):
        """Nothing reads Redis."""

    def close(self):
        """There is no connection."""


class _Converters:
    def __init__(self, inline):
        self.context = inline.mirror.context
        self._inline = inline

    def converter(self, vgroup):
        return RowConverter(self.context, vgroup)

    def repairer(self, vgroup, has_journal):
        inline = self._inline
        open_journal = (lambda: inline.journal.open(vgroup)) if has_journal else None
        means = Means(self.context, vgroup, inline.server.catalog, open_journal, time)
        repairer = SqlRepairer(means)
        begin = repairer.begin_rows
        repairer.begin_rows = lambda work: self._hooked(begin(work))
        return repairer

    def _hooked(self, repair):
        read_answers, inline = repair.read_answers, self._inline

        def hooked():
            inline.before_reading()
            answers = read_answers()
            inline.has_read = True
            return answers

        repair.read_answers = hooked
        return repair


class Inline:
    """The worker is given what TMQ has only when a test says so, or when it raises a barrier."""

    def __init__(self, server, table=METERS, definition=None, **settings):
        self.server = server
        self.sql = server.execute
        self.database = server.database()
        server.execute(table)
        self._topic = server.topic(f"DATABASE {self.database}", with_meta=True)
        self._mapped = server.topic(definition) if definition else self._topic
        self.table_lists = TableLists()
        self.configure(**settings)
        (self.vgroup,) = self.mirror.topic.vgroups
        self.now = (int(time.time()) - 180) * 1000
        """A timestamp that every pass covers for some minutes."""
        self.journal = Journal(time)
        self.records = []
        self.transactions = []
        """The number of records in each."""
        topic = self.mirror.topic
        self.checkpoint = Checkpoint(Identity(topic.cluster, topic.database, "kafka"), 0, topic.vgroups, 1)
        self.before_reading = self.after_reading = lambda: None
        """These two surround each reading of stored rows by the repairer."""
        self.has_read = False
        self.restart()

    def configure(self, **settings):
        """For the next restart. Kafka keeps its schemas."""
        kafka = {"kafka": self.mirror.kafka} if hasattr(self, "mirror") else {}
        self.mirror = Mirror(self.server, self._mapped, kafka_topic=ROWS, **kafka, **settings)
        lists = self.table_lists if settings.get("changelog") else None
        self.mirror.context = replace(self.mirror.context, keeps_journal=True, table_lists=lists)

    def redefine(self, definition, **settings):
        """Gives the mapping another TMQ topic, and restarts."""
        self._mapped = self.server.topic(definition)
        self.configure(**settings)
        self.restart()

    def restart(self, *holes):
        """As after a takeover: only what was committed is left. A command has opened these holes."""
        if holes:
            opened = (replace(hole, sequence=self.checkpoint.sequence + 1) for hole in holes)
            self.checkpoint = self.checkpoint.next(holes=(*self.checkpoint.holes, *opened))
        mapping, services = self.mirror.context.mapping, _Services(self)
        self._source = self.server.sim.subscribe(self._topic, unique("g"), entry_by_entry=True)
        self._queue = queue = VgroupQueue(self.vgroup, 1, threading.Event(), Timeline(0))
        queue.saw(WalRange(0, self._end), time.time())
        catalog = self.server.catalog()
        auditor = Auditor(mapping, self.journal, catalog, catalog, lambda c: c.context, None, time)
        auditor = None if mapping.audit.mode == "off" else auditor
        policy = Policy("m", on_gap=mapping.on_gap, commit_interval_s=10**12, idle_checkpoint_s=10**12)
        policy = replace(policy, start=mapping.start, table_filter=table_filter_of(mapping))
        ports = Ports(None, None, services, services, services, time)
        self.worker = Worker(policy, ports, self.mirror.topic, _Converters(self), queue, auditor)
        self.worker.step()
        # Its first transaction would be due at once.
        self.worker._commit_policy.committing(time.monotonic())
        self.checker = auditor and auditor._vgroups[self.vgroup].checker
        self._is_open = False

    @property
    def state(self):
        return self.checker.journal.state

    def losing(self):
        return losing(self.server.sim, self.database)

    def insert(self, table, *times, v=0, g=1):
        values = " ".join(f"({at}, {v}, 'n')" for at in times)
        self.sql(f"INSERT INTO {table} USING m TAGS ({g}) VALUES {values}")

    def read(self):
        for message in self._messages():
            self._deliver(message)
        self._deliver(Idle(self._end))

    def commit(self):
        self._confirm()
        self.worker.state.pending.add_tags()
        self.worker._commit(self.worker.state)

    def skip(self):
        """As `offsets set latest` does."""
        self.checkpoint = self.checkpoint.next(offset=self._end)
        self.restart()

    def pass_gap(self):
        """What has been written since the last reading expires unread."""
        list(self._messages())
        self._deliver(Gap(self.worker.state.pending.offset, self._end))

    def give_up(self, *tables):
        """As the reader does when their tags never rest."""
        self._deliver(Incomplete(frozenset(tables)))
        self.read()
        self.commit()

    def open_audit(self):
        self._run(tuple)

    def run_pass(self):
        self._run(lambda: Pass(self.checker, self.queries()).run())

    def queries(self):
        return SharedQueries(self.checker.stored, {self.vgroup: self.state.position}, time.time())

    def sweep(self):
        self._run(lambda: sweep(self.checker))

    def repair_given_up(self, recent=False):
        repair = repair_recent_rows if recent else repair_all_rows
        self._run(lambda: repair(self.checker, self.checker.holes("tags")))

    def repair_holes(self, chunks=10_000):
        """Lets the worker go on until it has nothing more to repair, or has committed so many chunks."""
        self.commit()
        for _ in range(chunks):
            before = self.checkpoint.holes
            while self._step() == 0 or self._is_waiting:
                if self.worker.state.pending.holes != before:
                    break
            self.commit()
            if self.checkpoint.holes == before:
                return

    def age(self, seconds):
        """Makes the tables and the journal that much older."""
        self.journal.times = [at - seconds for at in self.journal.times]
        for table in self.server.sim.database(self.database).tables.values():
            table.created_ms -= 1000 * seconds

    @property
    def repairs(self):
        marked = (
            record for record in self.records if "tmq.repair" in record.headers and record.topic == ROWS
        )
        return sorted((r.value["tbname"], r.value["ts"], r.headers["tmq.repair"]) for r in marked)

    @property
    def holes(self):
        return sorted((hole.cause, hole.tables, hole.lacking) for hole in self.checkpoint.holes)

    @property
    def mirrored(self):
        return Counter(
            (r.value["tbname"], r.value["ts"], r.value["v"]) for r in self.records if r.topic == ROWS
        )

    @property
    def stored(self):
        return Counter(
            self.server.catalog().rows(f"SELECT tbname, CAST(ts AS BIGINT), v FROM {self.database}.m")
        )

    @property
    def _end(self):
        return self.server.sim.wal(self.database)[self.vgroup].end

    @property
    def _is_waiting(self):
        return self.worker.state.repairs._in_hand is not None

    def _messages(self):
        """Those from the worker's position to the WAL's end. Each holds one entry."""
        while self._source.positions([self.vgroup]).get(self.vgroup, 0) < self._end:
            message = self._source.poll(0)
            if message and message.end > self.worker.state.pending.offset:
                yield message

    def _deliver(self, item):
        self._queue.put(self._queue.request, item)
        self.worker._add(self.worker.state, item)

    def _confirm(self):
        self._queue.confirm_barriers(self._queue.barriers, self._end)
        self.worker.state.pending.confirm(frozenset())

    def _step(self):
        wait_s = self.worker.step()
        if error := self.worker.backoff.error or self.worker.repair_error:
            raise error
        if self.has_read:
            self.has_read = False
            self.after_reading()
        if self._queue.barriers > self._queue.confirmed_barriers or self._is_waiting:
            self.read()
            self._confirm()
        return wait_s

    def _run(self, steps):
        try:
            if not self._is_open:
                self._is_open = True
                self._drive(self.checker.worker.open())
            if self.state.phase == "needs floors":
                self._drive(take_floors(self.checker))
            self._drive(steps())
        except NewBeginningError:
            self._run(steps)

    def _drive(self, steps):
        for number, wait_s in enumerate(steps):
            assert number < 10_000, "the check does not end"
            if wait_s:
                self._step()
