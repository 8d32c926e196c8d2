"""Holds each committed transaction against the ledger of writes, as a `read_committed` consumer sees it."""

import json
import logging

from tests.mirror.sim.converters import GAPS

OPERATOR = "operator"


class Judge(logging.Handler):
    """As a handler of the bridge's log, it also hears of each stop."""

    def __init__(self, plant, policy, schemas):
        super().__init__(logging.ERROR)
        self.faults = []
        self.checkpoints = {}
        self.live = []
        """The serial of each row from TMQ, in the order of commit."""
        self.lost = []
        """The writes that are missing from tables that a checkpoint names as incomplete."""
        self.history = []
        self.last_decoded = None
        self.gaps = []
        self.commits = 0
        self.stops = []
        self.fair_stops = []
        """Parts of the messages for which the run has given cause."""
        self.uncertain = False
        """Checkpoints were lost, so an import may take a vgroup back to any earlier one."""
        self._plant = plant
        self._policy = policy
        self._schemas = schemas
        self._time_outs = 0
        self._commands = set()
        self._latest = {}
        self._rests = {}
        """The rows that follow a checkpoint's cut, within its entry."""
        self._owed = set()
        """Rows that a backfill has yet to copy."""
        self._excused = set()
        """Rows of which a write was left out on request."""

    def emit(self, record):
        text = record.getMessage()
        self.stops.append(text)
        if not any(part in text for part in self.fair_stops):
            self.faults.append(f"false stop: {text} {record.exc_info[1] if record.exc_info else ''}")

    def committed(self, transaction):
        vgroup, new = transaction.vgroup, transaction.checkpoint
        if new is None:
            self._require(not transaction.batches, f"vgroup {vgroup} commits rows without their checkpoint")
            return
        old = self.checkpoints.get(vgroup)
        self.checkpoints[vgroup] = new
        self.commits += 1
        if transaction.author == OPERATOR:
            self._command(vgroup, old, new)
        elif old is None:
            self._first(vgroup, new)
        else:
            self._progress(transaction, old, new)
        if old and not (self.uncertain and transaction.author == OPERATOR):
            self._require(new.sequence == old.sequence + 1, f"sequence {new.sequence} after {old.sequence}")

    def timed_out(self):
        self._time_outs += 1
        if self._time_outs == 5:
            self.fair_stops.append("transactions in a row timed out")

    def conclude(self):
        """Once the bridge has caught up."""
        self._require(not self._owed, f"a backfill left out {sorted(self._owed)}")
        for vgroup in self._plant.wals:
            for key, write in self._plant.stored(vgroup).items():
                current = key in self._excused or self._latest.get(key) == write.serial
                self._require(current, f"the last record of {key} is not {write}")

    def _require(self, holds, otherwise):
        if not holds:
            self.faults.append(otherwise)

    def _command(self, vgroup, old, new):
        repeated = new.command in self._commands and old.command == new.command and not self.uncertain
        self._require(not repeated, f"the command {new.command} was applied twice")
        self._commands.add(new.command)
        if new.offset < self._plant.wals[vgroup].begin:
            # WAL that was read expired while a rewind into it was under way.
            self.fair_stops.append("expired before it was read")
        self._excuse(vgroup, old.offset if old else 0, new.offset)
        if old and old.cut != new.cut:
            self._excused.update(write.key for write in self.rest(vgroup, old))
        if self.uncertain:
            self._excused |= self._owed
            self._owed.clear()
        elif new.backfill and new.backfill != (old and old.backfill):
            self._owe(self._plant.stored(vgroup))

    def _first(self, vgroup, new):
        wal = self._plant.wals[vgroup]
        limit = wal.begin if self._policy.start == "earliest" else wal.end
        self._require(new.offset <= limit, f"vgroup {vgroup} starts at {new.offset}, beyond {limit}")
        self._excuse(vgroup, 0, new.offset)
        if self._policy.start == "history":
            self._owe(self._plant.stored(vgroup))

    def _progress(self, transaction, old, new):
        vgroup, plant = transaction.vgroup, self._plant
        span = f"vgroup {vgroup} from {old.offset} to {new.offset}"
        self._require(old.state != "paused", f"{span} while paused")
        self._require(new.offset >= old.offset, f"{span} goes back")
        due, sent = self.rest(vgroup, old) + plant.between(vgroup, old.offset, new.offset), []
        for records, headers in transaction.batches:
            for topic, key, value, _ in records:
                if topic == GAPS:
                    lost = self._gap(vgroup, old, json.loads(value))
                    due = [write for write in due if write not in lost or write.serial in sent]
                    continue
                write = self._identify(key, value)
                self._latest[write.key] = write.serial
                self._owed.discard(write.key)
                (self.history if "tmq.backfill" in headers else sent).append(write.serial)
        self.live += sent
        due = [write for write in due if write.serial in sent or write.serial not in plant.dropped]
        if named := [w for w in due if {w.table, "*"} & {*new.incomplete} and w.serial not in sent]:
            # A named table may lack rows, though not those that follow a cut and are still to come.
            last = max(sent, default=-1)
            lost = [w for w in named if not (new.cut and w.offset == new.offset - 1 and w.serial > last)]
            self.lost += lost
            self._excused.update(write.key for write in lost)
            due = [write for write in due if write not in lost]
        if new.cut and all(write.offset == new.offset - 1 for write in due[len(sent) :]):
            due, self._rests[vgroup, new.offset, new.cut] = due[: len(sent)], due[len(sent) :]
        serials = [write.serial for write in due]
        if plant.tag_changes and plant.topic.kind != "query":
            # A range from several readings keeps each table's order, and not that between tables.
            sent, serials = (sorted(some, key=lambda s: plant.writes[s].table) for some in (sent, serials))
        for table in {*new.incomplete} - {*old.incomplete}:
            self._require(table == "*" or plant.tag_changes[table], f"{span} names {table} for no reason")
        forgotten = {*old.incomplete} - {*new.incomplete} - {*(old.backfill.repairs if old.backfill else ())}
        self._require(not forgotten, f"{span} no longer names {forgotten}")
        self._require(sent == serials, f"{span} has the rows {sent}, and not {serials}")
        if new.state == "stopped" and "expired" in new.reason:
            needed = new.offset - bool(new.cut)
            self._require(needed < plant.wals[vgroup].begin, f"{span} stops for a gap that is none")

    def rest(self, vgroup, checkpoint):
        return self._rests.get((vgroup, checkpoint.offset, checkpoint.cut), [])

    def _gap(self, vgroup, old, gap):
        start, end = gap["start"], gap["end"]
        self.gaps.append((vgroup, start, end))
        self._require(self._policy.on_gap != "stop", f"the gap {gap} did not stop vgroup {vgroup}")
        needed = old.offset - bool(old.cut)
        self._require(needed <= start < end <= self._plant.wals[vgroup].begin, f"{gap} is no gap")
        lost = self._plant.between(vgroup, start, end)
        if self._policy.on_gap == "skip":
            self._excuse(vgroup, start, end)
        else:
            self._owe(write.key for write in lost)
        return lost

    def _identify(self, key, value):
        if value.isdigit():
            return self._plant.writes[int(value)]
        row = self.last_decoded = self._schemas.decode(value)
        write = self._plant.writes[int(row["mark"][4:-1])]
        notes = [cell for name, cell in row.items() if name.startswith("note") and cell is not None]
        found = key.decode(), row["tbname"], round(row["ts"].timestamp() * 1000), notes
        wanted = write.table, write.table, write.time_ms, [] if write.note is None else [write.note]
        self._require(found == wanted, f"{write} became {row}")
        return write

    def _owe(self, keys):
        self._owed.update(keys)

    def _excuse(self, vgroup, start, end):
        self._excused.update(write.key for write in self._plant.between(vgroup, start, end))
