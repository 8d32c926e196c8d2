"""The audit's journal in memory."""

from bridge.kafka.journal_format import JournalExpiredError, record_of, values_of
from bridge.mirror.checkpoint import JournalPlace
from bridge.mirror.ports import Batch


class Journal:
    """A `JournalStore` with one partition. Whoever commits a transaction appends its records."""

    name = "journal"

    def __init__(self, clock):
        self.values = []
        self.times = []
        self.low = 0
        self.read_records = 0
        self.place = JournalPlace(self.name, "first", 0)
        self._clock = clock

    def append(self, values):
        self.values += values
        self.times += [self._clock.time()] * (len(self.values) - len(self.times))

    def make_again(self):
        self.values, self.times, self.low = [], [], 0
        self.place = JournalPlace(self.name, self.place.topic_id + " again", 0)

    def ensure(self, vgroup, vgroups, checkpoint):
        return self.place

    def batch(self, vgroup, scope, step):
        return Batch([(self.name, None, value, 0) for value in values_of(vgroup, scope, step)], [])

    def open(self, vgroup, call=lambda point: None):
        """`call` is told of each call to Kafka."""
        return _Reader(self, vgroup, call)


class _Reader:
    def __init__(self, journal, vgroup, call):
        self._journal = journal
        self._vgroup = vgroup
        self._call = call

    def start(self):
        self._call("journal.start")
        return self._journal.low

    def end(self):
        self._call("journal.end")
        return len(self._journal.values)

    def read(self, start, end):
        journal = self._journal
        if start < end:
            self._call("journal.read")
        if start < min(end, journal.low):
            raise JournalExpiredError("The journal has lost records that are needed")
        for offset in range(start, end):
            journal.read_records += 1
            if record := record_of(self._vgroup, offset, journal.times[offset], journal.values[offset]):
                yield record

    def close(self):
        """There is no connection."""
