"""One vgroup's audit on a single thread, with a stand-in for its worker and with Kafka in memory."""

import threading
import time
from dataclasses import replace

from bridge.audit.ledger import Ledger, NewBeginningError
from bridge.audit.link import Link
from bridge.audit.passes import Pass
from bridge.audit.stored import StoredRows
from bridge.audit.sweeps import sweep, take_floors
from bridge.audit.vgroup import VgroupAudit
from bridge.devstack.simulator.losses import losing
from bridge.kafka.journal import JournalExpiredError
from bridge.kafka.journal_format import record_of, values_of
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.desk import Desk, place_of
from bridge.mirror.ports import Output
from bridge.mirror.queue import VgroupQueue
from tests.records.support import METERS, Mirror

ROWS = "rows"


class Journal:
    name = "journal"

    def __init__(self):
        self.values = []
        self.times = []
        self.low = 0
        self.read_records = 0

    def bounds(self, vgroup):
        return self.low, len(self.values)

    def read(self, vgroup, start, end=None):
        if start < self.low:
            raise JournalExpiredError
        for offset in range(start, len(self.values) if end is None else end):
            self.read_records += 1
            yield record_of(vgroup, offset, self.times[offset], self.values[offset])


class Inline:
    """The worker reads TMQ only when a test says so, or while it serves an errand."""

    def __init__(self, server, table=METERS, definition=None, **settings):
        self.server = server
        self.sql = server.execute
        self.database = server.database()
        server.execute(table)
        topic = server.topic(f"DATABASE {self.database}", with_meta=True)
        mapped = server.topic(definition) if definition else topic
        self.mirror = Mirror(server, mapped, kafka_topic=ROWS, **settings)
        self.mirror.shared = replace(self.mirror.shared, keeps_journal=True, reads_database=True)
        self.mirror.restart()
        (self.vgroup,) = self.mirror.topic.vgroups
        self.now = (int(time.time()) - 180) * 1000
        """A timestamp that every pass covers for some minutes."""
        self.journal = Journal()
        self.records = []
        self.checkpoint = Checkpoint(Identity("", "", ""), 0, sequence=0, founders=())
        self.before_errand = lambda errand: None
        self._source = server.source(topic)
        self.pending = Output()
        self._offset = 0
        self.restart()

    def restart(self):
        """As after a takeover: only what was committed is left."""
        self._queue = VgroupQueue(self.vgroup, 1, threading.Event(), None)
        self.desk = Desk(self._queue, self.checkpoint, lambda step: values_of(self.vgroup, 0, step))
        submit = self.desk.submit
        self.desk.submit = lambda errand: (self.before_errand(errand), submit(errand), self._serve(errand))[1]
        stored = StoredRows(self.mirror.shared, self.server.catalog())
        self.ledger = Ledger(self.journal, self.vgroup, stored.ticks_a_second)
        self.audit = VgroupAudit(self.vgroup, Link(self.desk, self.ledger, None), stored)
        self._is_open = False

    def losing(self):
        return losing(self.server.sim, self.database)

    def insert(self, table, *times, v=0, g=1):
        values = " ".join(f"({at}, {v}, 'n')" for at in times)
        self.sql(f"INSERT INTO {table} USING m TAGS ({g}) VALUES {values}")

    def read(self):
        while message := self._source.poll(0):
            self.pending.extend(self.mirror.converters[self.vgroup].convert(message))
        self._offset = self.server.sim.wal(self.database)[self.vgroup].end

    def commit(self):
        output, self.pending = self.pending, Output()
        self.checkpoint = replace(self.checkpoint, offset=self._offset)
        values = self.desk.seal(output, self.checkpoint)
        self.journal.values += values
        self.journal.times += [time.time()] * len(values)
        self.records += self.mirror.kafka.read(output)
        self.desk.committed(output, self.checkpoint)

    def skip(self):
        """As `offsets set latest` does."""
        self.read()
        self.pending, self.checkpoint = Output(), replace(self.checkpoint, offset=self._offset)
        self.restart()

    def run_pass(self):
        def steps():
            one = Pass(self.audit, self.audit.tables(), time.time())
            for source in one.tables:
                one.balance.add_stored(*self.audit.stored.sums(source, one.first, one.last, None))
            return one.finish()

        self._run(steps)

    def sweep(self):
        self._run(lambda: sweep(self.audit))

    def age(self, seconds):
        """Makes the tables and the journal that much older."""
        self.journal.times = [at - seconds for at in self.journal.times]
        for table in self.server.sim.database(self.database).tables.values():
            table.created_ms -= 1000 * seconds

    @property
    def repairs(self):
        marked = (record for record in self.records if "tmq.repair" in record.headers)
        return sorted((r.value["tbname"], r.value["ts"], r.headers["tmq.repair"]) for r in marked)

    def _run(self, steps):
        if not self._is_open:
            errand = self.audit.link.begin_opening()
            self.ledger.open()
            self.ledger.read_to(errand.id)
            self._is_open = True
        try:
            if self.ledger.state.phase == "needs floors":
                list(take_floors(self.audit))
            list(steps())
        except NewBeginningError:
            self._run(steps)

    def _serve(self, errand):
        while not errand.done.done():
            if self.desk.take(place_of(self._offset, None), self.pending):
                self.pending.extend(errand.output)
                incomplete = self.desk.still_incomplete(self.checkpoint.incomplete, errand)
                self.checkpoint = replace(self.checkpoint, incomplete=incomplete)
                self.commit()
            elif errand.catches_up:
                end = self.server.sim.wal(self.database)[self.vgroup].end
                if self._queue.confirmed_look_ups == self._queue.look_ups:
                    self.read()
                self._queue.confirm_look_ups(self._queue.look_ups, end)
