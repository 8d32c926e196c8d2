"""Applies a changelog's records as they are committed, and holds the copy against the stored rows."""

from collections import Counter

from bridge.tdengine.catalog import Catalog
from tests.mirror.sim.converters import EVENTS, GAPS
from tests.mirror.sim.journal import Journal
from tests.mirror.sim.judge import Judge
from tests.mirror.sim.table_lists import TableLists
from tests.support.copy import Copy, stored_rows


class CopyJudge(Judge):
    """Whenever a vgroup commits the WAL's end with no hole open, its part of the copy must be exact.

    Only what TMQ has lost or made up without a sign may take until the audit has found it.
    """

    def __init__(self, plant, policy, schemas):
        super().__init__(plant, policy, schemas, is_audited=True)
        self.tally = Counter()
        self._copy = Copy()
        self._doubted = set()

    def committed(self, transaction):
        vgroup, checkpoint = transaction.vgroup, transaction.checkpoint
        self.checkpoints[vgroup] = checkpoint
        for records, headers in transaction.batches:
            for topic, key, value, _ in records:
                if topic == GAPS and b'"gap"' in value:
                    self.tally["gaps"] += 1
                    self.skipping.add(vgroup)
                elif topic not in (GAPS, EVENTS, Journal.name, TableLists.name):
                    self._apply(topic, key, self._schemas.decode(value), headers)
        is_at_end = checkpoint.offset >= self._plant.wals[vgroup].end and checkpoint.sequence > 1
        if is_at_end and not checkpoint.holes and self._plant.model.running and vgroup not in self._doubted:
            self._require_exact(vgroup)

    def lost_silently(self, write):
        self.doubt_silently(write.vgroup)

    def doubt_silently(self, vgroup):
        self._doubted.add(vgroup)

    @property
    def awaits_audit(self):
        return any(map(self._difference, self._doubted))

    def conclude(self):
        for vgroup in self._plant.wals:
            self._require_exact(vgroup)

    def _apply(self, topic, key, record, headers):
        self._require(key.decode() == record["tbname"], f"{record} has the key {key}")
        times = {name: round(record[name].timestamp() * 1000) for name in ("ts", "_until") if record[name]}
        self._copy.apply(topic, record | times)
        origin = headers.get("tmq.repair") or b"copy" * ("tmq.backfill" in headers) or b"live"
        is_tags = times["ts"] > times.get("_until", times["ts"])
        self.tally["new tags" if is_tags else f"{origin.decode()} {record['_op']}s"] += 1

    def _require_exact(self, vgroup):
        self.tally["comparisons"] += 1
        wrong = self._difference(vgroup)
        self._require(not wrong, f"the copy and the stored rows of vgroup {vgroup} differ: {wrong}")

    def _difference(self, vgroup):
        model, families = self._plant.model, None if self._plant.kind == "database" else ["meters"]
        copied, stored = self._copy.rows(), stored_rows(Catalog(model.connect), "db", families)
        # The column `note` returns with another type, and so in another field.
        for row in copied.values():
            if "note_bigint" in row and "note" not in row:
                row["note"] = row.pop("note_bigint")
        own = (key for key in copied | stored if model.database("db").wal_of(key[0]).vgroup == vgroup)
        return {key: (copied.get(key), stored.get(key)) for key in own if copied.get(key) != stored.get(key)}
