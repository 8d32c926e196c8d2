"""Holds each committed transaction against the ledger of writes, as a `read_committed` consumer sees it."""

import json
import logging

from bridge.mirror.holes import of_cause
from tests.mirror.sim.converters import EVENTS, GAPS
from tests.mirror.sim.journal import Journal

OPERATOR = "operator"


class Judge(logging.Handler):
    """Excuses a row that Kafka lacks only while it lies in an open hole, or if a person has left it out.

    As a handler of the bridge's log, it also hears of each stop.
    """

    def __init__(self, plant, policy, schemas, is_audited):
        super().__init__(logging.ERROR)
        self.faults = []
        self.checkpoints = {}
        self.live = []
        """The serial of each row from TMQ, in the order of commit."""
        self.lost = []
        """The writes that are missing from tables that the reader has given up."""
        self.history = []
        self.repaired = []
        self.skipping = set()
        """The vgroups whose position has jumped, so that their audit has begun anew."""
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
        self._is_audited = is_audited
        self._unnoticed = {}
        """By key, the writes that TMQ has lost without a sign, until the audit has sent them."""
        self._silent = set()
        self._stored_serials = set()
        """Those that were sent from the stored rows."""
        self._rewound = set()
        self._hidden_again = set()
        self._time_outs = 0
        self._commands = set()
        self._latest = {}
        self._rests = {}
        """The rows that follow a checkpoint's cut, within its entry."""
        self._owed = {}
        """By key, a write that Kafka lacks, or that a backfill has yet to copy."""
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
        for write in self._owed.values():
            is_owed_here = write.vgroup == vgroup and write.serial not in self._plant.dropped
            if is_owed_here and not any(_holds(hole, write) for hole in new.holes):
                self.faults.append(f"Kafka lacks {write}, which lies in no hole of {new}")
        if old and not (self.uncertain and transaction.author == OPERATOR):
            self._require(new.sequence == old.sequence + 1, f"sequence {new.sequence} after {old.sequence}")

    def lost_silently(self, write):
        self._unnoticed[write.key] = write
        self._silent.add(write.serial)

    @property
    def awaits_audit(self):
        return any(write.key not in self._excused for write in self._unnoticed.values())

    def timed_out(self):
        self._time_outs += 1
        if self._time_outs == 5:
            self.fair_stops.append("transactions in a row timed out")

    def conclude(self):
        """Once the bridge has caught up."""
        self._owed = {key: w for key, w in self._owed.items() if w.serial not in self._plant.dropped}
        self._require(
            not self._owed or any(c.holes for c in self.checkpoints.values()),
            f"Kafka still lacks {sorted(self._owed)}",
        )
        for vgroup in self._plant.wals:
            for key, write in self._plant.stored(vgroup).items():
                current = key in self._excused or key in self._owed or self._latest.get(key) == write.serial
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
        if old and new.offset < old.offset:
            self._rewound.add(vgroup)
        if old and old.cut != new.cut:
            self._excused.update(write.key for write in self.rest(vgroup, old))
        if self.uncertain or not old or (old.offset, old.cut) != (new.offset, new.cut):
            self._skip(vgroup)
        if self.uncertain:
            self._excused |= self._owed.keys()
            self._owed.clear()
        elif of_cause(new.holes, "backfill") and not (old and of_cause(old.holes, "backfill")):
            self._owed |= self._plant.stored(vgroup)

    def _first(self, vgroup, new):
        wal = self._plant.wals[vgroup]
        limit = wal.begin if self._policy.start == "earliest" else wal.end
        self._require(new.offset <= limit, f"vgroup {vgroup} starts at {new.offset}, beyond {limit}")
        self._excuse(vgroup, 0, new.offset)
        if self._policy.start == "history":
            self._owed |= self._plant.stored(vgroup)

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
                elif topic not in (EVENTS, Journal.name):
                    is_stored = "tmq.backfill" in headers or "tmq.repair" in headers
                    write = self._identify(key, value, is_stored)
                    if is_stored:
                        self._sent_from_storage(write, old.holes, "tmq.repair" in headers)
                    else:
                        self._sent_live(write)
                        sent.append(write.serial)
                    self._latest[write.key] = write.serial
                    self._owed.pop(write.key, None)
                    self._unnoticed.pop(write.key, None)
        self.live += sent
        due = [
            w for w in due if w.serial in sent or not (w.serial in plant.dropped or w.serial in self._silent)
        ]
        given_up = of_cause(old.holes + new.holes, "tags")
        if named := [w for w in due if w.serial not in sent and any(_holds(hole, w) for hole in given_up)]:
            # A named table may lack rows, though not those that follow a cut and are still to come.
            last = max(sent, default=-1)
            lost = [w for w in named if not (new.cut and w.offset == new.offset - 1 and w.serial > last)]
            self.lost += lost
            self._hidden_again.update(w.serial for w in lost if vgroup in self._rewound)
            self._owe(lost)
            due = [write for write in due if write not in lost]
        if new.cut and all(write.offset == new.offset - 1 for write in due[len(sent) :]):
            due, self._rests[vgroup, new.offset, new.cut] = due[: len(sent)], due[len(sent) :]
        serials = [write.serial for write in due]
        if plant.tag_changes and plant.topic.kind != "query":
            # A range from several readings keeps each table's order, and not that between tables.
            sent, serials = (sorted(some, key=lambda s: plant.writes[s].table) for some in (sent, serials))
        for table in (table for hole in of_cause(new.holes, "tags") for table in hole.tables):
            self._require(plant.tag_changes[table], f"{span} names {table} for no reason")
        self._require(sent == serials, f"{span} has the rows {sent}, and not {serials}")
        if new.state == "stopped" and "expired" in new.reason:
            needed = new.offset - bool(new.cut)
            self._require(needed < plant.wals[vgroup].begin, f"{span} stops for a gap that is none")

    def _sent_live(self, write):
        # A copy does not wait for a query topic whose position stands still.
        may_repeat = (
            write.vgroup in self.skipping or self._plant.topic.kind == "query" or not self._is_audited
        )
        self._require(may_repeat or write.serial not in self._stored_serials, f"{write} follows its own copy")

    def _sent_from_storage(self, write, holes, is_repair):
        (self.repaired if is_repair else self.history).append(write.serial)
        latest, was_copied = self._latest.get(write.key, -1), write.serial in self._stored_serials
        self._stored_serials.add(write.serial)
        if not self._is_audited or self.uncertain:
            return
        self._require(write.serial >= latest, f"{write} follows a newer write of its row")
        is_doubted = self._plant.alterations and of_cause(holes, "tags", "gap")
        # After a crash, a copy no longer looks up what another one has copied.
        is_copied_again = was_copied and not is_repair and any(hole.cursor for hole in of_cause(holes, "gap"))
        # A rewind asks for its rows again. Those that TMQ then hides can come only from storage.
        is_rewound = is_repair and write.serial in self._hidden_again
        self._hidden_again.discard(write.serial)
        is_asked_for = is_rewound or (not is_repair and of_cause(holes, "backfill"))
        if write.serial == latest and not (is_doubted or is_copied_again or is_asked_for):
            self.faults.append(f"{write} is sent again, though Kafka has it")

    def _skip(self, vgroup):
        self.skipping.add(vgroup)
        self._excused.update(key for key, write in self._unnoticed.items() if write.vgroup == vgroup)

    def rest(self, vgroup, checkpoint):
        return self._rests.get((vgroup, checkpoint.offset, checkpoint.cut), [])

    def _gap(self, vgroup, old, gap):
        start, end = gap["start"], gap["end"]
        self.gaps.append((vgroup, start, end))
        self._require(self._policy.on_gap != "stop", f"the gap {gap} did not stop vgroup {vgroup}")
        needed = old.offset - bool(old.cut)
        self._require(needed <= start < end <= self._plant.wals[vgroup].begin, f"{gap} is no gap")
        lost = self._plant.between(vgroup, start, end)
        self._skip(vgroup)
        if self._policy.on_gap == "skip":
            self._excuse(vgroup, start, end)
        else:
            self._owe(lost)
        return lost

    def _identify(self, key, value, is_stored):
        if value.isdigit():
            return self._plant.writes[int(value)]
        row = self.last_decoded = self._schemas.decode(value)
        write = self._plant.writes[int(row["mark"][4:-1])]
        notes = [cell for name, cell in row.items() if name.startswith("note") and cell is not None]
        found = key.decode(), row["tbname"], round(row["ts"].timestamp() * 1000), notes
        wanted = write.table, write.table, write.time_ms, [] if write.note is None else [write.note]
        if is_stored and self._plant.alterations > 1 and not notes:
            # A stored row no longer has the column that was dropped since.
            found, wanted = found[:3], wanted[:3]
        self._require(found == wanted, f"{write} became {row}")
        return write

    def _owe(self, writes):
        self._owed |= {write.key: write for write in writes if self._latest.get(write.key, -1) < write.serial}

    def _excuse(self, vgroup, start, end):
        self._excused.update(write.key for write in self._plant.between(vgroup, start, end))


def _holds(hole, write):
    return (not hole.tables or write.table in hole.tables) and (hole.from_time or 0) <= write.time_ms
