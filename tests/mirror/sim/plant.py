"""The simulated TDengine, and a ledger of what was written to it."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from bridge.devstack.simulator import Model
from bridge.devstack.simulator.groups import Group
from bridge.tdengine.catalog import Catalog

GROUP = "site.readings"
SHARED_TOPIC = "changes"
RETENTION_S = 20
TOPICS = {
    "stable": "AS STABLE db.meters",
    "database": "AS DATABASE db",
    "meta": "WITH META AS STABLE db.meters",
    "tagged": "WITH META AS STABLE db.meters WHERE site < 9",
    "query": "AS SELECT ts, mark, tbname FROM db.meters",
    "filter": "AS SELECT ts, mark, tbname FROM db.meters WHERE wanted = 1",
}
# The column `note` comes, goes, and returns with another type.
_NOTE_TYPES = (None, "INT", None, "BIGINT")


class Write(NamedTuple):
    serial: int
    vgroup: int
    offset: int
    table: str
    time_ms: int
    note: int | None

    @property
    def key(self):
        return self.table, self.time_ms


class _UnlockedModel(Model):
    """One thread runs a whole seed, and the lock would cost a tenth of its time."""

    def locked(self, *, wake=False):
        self.expire_sessions()
        return nullcontext()


class _PacedGroup(Group):
    """Rebalances at most twice in 2 s, where a real server does so once. The reader relies on a limit."""

    def __init__(self, model, topic, scheduler):
        super().__init__(model.topic(topic), GROUP, model.chance)
        self._scheduler = scheduler
        self._free_at = [0, 0]
        self._is_due = False

    def rebalance(self, *, sticky=True):
        now = self._scheduler.now
        if now >= self._free_at[0]:
            self._free_at = [self._free_at[1], now + 2]
            self._is_due = False
            super().rebalance(sticky=sticky)
            self._scheduler.note("tdengine", "rebalances")
        elif not self._is_due:
            self._is_due = True
            self._scheduler.later(self._free_at[0] - now + 1e-6, lambda: self.rebalance(sticky=sticky))


class Plant:
    def __init__(self, scheduler, kind, vgroups, new_group_s=0.4, **model_options):
        self.kind = kind
        self.has_own_topics = True
        self.new_group_s = new_group_s
        self.private_groups = count()
        self.model = model = _UnlockedModel(
            scheduler.chance.getrandbits(32), scheduler.monotonic, **model_options
        )
        model.execute(f"CREATE DATABASE db VGROUPS {vgroups} WAL_RETENTION_PERIOD {RETENTION_S}")
        model.execute("CREATE STABLE db.meters (ts TIMESTAMP, mark VARCHAR(16), wanted INT) TAGS (site INT)")
        model.execute(f"CREATE TOPIC readings {TOPICS[kind]}")
        model.execute("CREATE TOPIC all_rows WITH META AS DATABASE db")
        model.execute("CREATE TOPIC changes ONLY META AS DATABASE db")
        model.groups[SHARED_TOPIC, GROUP] = _PacedGroup(model, SHARED_TOPIC, scheduler)
        self.topic = Catalog(model.connect).topic("readings")
        self.wals = model.database("db").wals
        self.writes = []
        """Those that the topic shows. A write's serial is its place here."""
        self.written_at = {}
        """The Unix time of each of them, by vgroup and offset."""
        self.claims = []
        """The heartbeats that have claimed to be complete."""
        self.tables = {vgroup: [] for vgroup in self.wals}
        self.tag_changes = Counter()
        self.dropped = set()
        self._names = count(1)
        while min(map(len, self.tables.values())) < 2:
            self.add_table()
        self._scheduler = scheduler
        self.alterations = self._last_ms = 0

    def write(self, vgroup, rows=1, over=None, tables=1):
        """One insert of new rows for some tables, or of a new value for the row of the write `over`."""
        chosen = [over.table] if over else self._scheduler.chance.sample(self.tables[vgroup], tables)
        noted, values = self._note_type is not None, {}
        for table in chosen:
            values[table] = ""
            for serial in range(len(self.writes), len(self.writes) + rows):
                time_ms = over.time_ms if over else self.fresh_time()
                values[table] += f"({time_ms}, 'row#{serial};', 1{f', {serial}' * noted}) "
                note = serial if noted and self.topic.kind != "query" else None
                self.writes.append(Write(serial, vgroup, None, table, time_ms, note))
        self._insert(values)
        self.written_at[vgroup, self.wals[vgroup].end - 1] = self._scheduler.time()
        new = slice(-rows * len(chosen), None)
        self.writes[new] = [write._replace(offset=self.wals[vgroup].end - 1) for write in self.writes[new]]

    def write_unseen(self, vgroup):
        """A WAL entry that the topic does not show."""
        if self.kind == "filter":
            note = ", 0" if self._note_type else ""
            self._insert({self.tables[vgroup][0]: f"({self.fresh_time()}, 'rejected', 0{note})"})
        else:
            self.wals[vgroup].append()

    def add_table(self):
        """One more name to write to. The first insert creates the table."""
        name = f"d{next(self._names)}"
        self.tables[self.model.database("db").wal_of(name).vgroup].append(name)
        return name

    def create_other_table(self):
        """Of another supertable, and with no rows."""
        self.model.execute("CREATE STABLE IF NOT EXISTS db.others (ts TIMESTAMP, v INT) TAGS (site INT)")
        self.model.execute(f"CREATE TABLE db.o{next(self._names)} USING db.others TAGS (1)")

    def drop(self, table):
        """Whatever of it is unread is gone, and the judge no longer asks for it."""
        self._scheduler.note("tdengine", f"drops {table}")
        self.model.execute(f"DROP TABLE IF EXISTS db.{table}")
        self.dropped.update(write.serial for write in self.writes if write.table == table)

    def set_tag(self, table):
        self._scheduler.note("tdengine", f"sets a tag of {table}")
        self.model.execute(f"CREATE TABLE IF NOT EXISTS db.{table} USING db.meters TAGS (1)")
        self.model.execute(f"ALTER TABLE db.{table} SET TAG site = {self._scheduler.chance.randrange(9)}")
        self.tag_changes[table] += 1

    def alter(self):
        self.alterations += 1
        change = f"ADD COLUMN note {self._note_type}" if self._note_type else "DROP COLUMN note"
        self.model.execute(f"ALTER STABLE db.meters {change}")

    def expire(self, vgroup, before=None):
        self.model.expire_wal("db", vgroup, before)
        self._scheduler.note("tdengine", f"the WAL of {vgroup} begins at {self.wals[vgroup].begin}")

    def move(self, vgroup):
        self.model.move("db", vgroup)
        self.topic = replace(self.topic, leaders=tuple(wal.node for wal in self.wals.values()))
        self._scheduler.note("tdengine", f"moves {vgroup} to another node")

    def drop_group(self):
        Catalog(self.model.connect).drop_group(SHARED_TOPIC, GROUP, force=True)
        self.model.groups[SHARED_TOPIC, GROUP] = _PacedGroup(self.model, SHARED_TOPIC, self._scheduler)

    def row_ends(self):
        """The offset after each vgroup's last row."""
        return dict.fromkeys(self.wals, 0) | {
            write.vgroup: write.offset + 1 for write in self.writes if write.serial not in self.dropped
        }

    def between(self, vgroup, start, end):
        return [w for w in self.writes if w.vgroup == vgroup and start <= w.offset < end]

    def stored(self, vgroup):
        """The latest write of each row."""
        return {
            write.key: write
            for write in self.writes
            if write.vgroup == vgroup and write.serial not in self.dropped
        }

    @property
    def _note_type(self):
        return _NOTE_TYPES[self.alterations % len(_NOTE_TYPES)]

    def fresh_time(self):
        self._last_ms = max(self._last_ms + 1, int(self._scheduler.time() * 1000))
        return self._last_ms

    def _insert(self, values):
        self._scheduler.note("tdengine", f"inserts {values}")
        known = self.model.database("db").tables
        clauses = (
            f"db.{t} {'USING db.meters TAGS (1)' * (t not in known)} VALUES {v}" for t, v in values.items()
        )
        self.model.execute(f"INSERT INTO {' '.join(clauses)}")
