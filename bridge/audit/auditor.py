"""The one loop of a mapping's audit. It gives each vgroup its turn, and starts their passes together."""

import logging
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from bridge.audit.checks import Checker
from bridge.audit.journal_reader import JournalReader
from bridge.audit.passes import SharedQueries
from bridge.audit.vgroup import LOOK_S, VgroupAudit
from bridge.audit.worker_client import WorkerClient
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import Checkpoint, JournalPlace
from bridge.mirror.loop import Loop
from bridge.mirror.mailbox import AuditMailbox, Step
from bridge.mirror.ports import Batch, Clock, Converters, Purpose, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.records.context import MappingContext
from bridge.repair.index import Journal
from bridge.repair.stored import StoredRows, obstacle
from bridge.tdengine.catalog import Catalog

log = logging.getLogger(__name__)


class JournalStore(Protocol):
    """One mapping's journal in Kafka."""

    def ensure(self, vgroup: int, vgroups: int, checkpoint: Checkpoint) -> JournalPlace:
        """Raises unless a transaction can write to it, since a refusal there would stop the rows too."""

    def batch(self, vgroup: int, scope: int, step: Step) -> Batch: ...

    def open(self, vgroup: int) -> Journal:
        """Gives a reader for the audit's thread. All of those share one connection."""


class Auditor(Loop):
    """An `Audit`. `step` runs on a thread of its own, with a connection to TDengine of its own."""

    def __init__(
        self,
        mapping: MappingSettings,
        journal: JournalStore,
        catalog: Catalog,
        worker_catalog: Catalog,
        context_of: Callable[[Converters], MappingContext],
        add_wal_entry: Callable[[Topic], None],
        clock: Clock,
    ) -> None:
        """`open_mailbox` uses `worker_catalog`, since the audit's own connection may be in a long query."""
        super().__init__(f"{mapping.name}/audit")
        self._mapping = mapping
        self._journal = journal
        self._catalog = catalog
        self._worker_catalog = worker_catalog
        self._context_of = context_of
        self._add_wal_entry = add_wal_entry
        self._clock = clock
        self._vgroups: dict[int, VgroupAudit] = {}
        self._obstacles: dict[int, str] = {}
        self._reading: Journal | None = None
        """Any of the vgroups' readers, for closing the connection that they share."""

    @property
    def loop(self) -> Loop:
        return self

    def open_mailbox(
        self, converters: Converters, queue: VgroupQueue, checkpoint: Checkpoint
    ) -> AuditMailbox | None:
        context, vgroup, clock = self._context_of(converters), queue.vgroup, self._clock
        if (place := self._place(context, vgroup, checkpoint)) is None:
            return None
        self._obstacles.pop(vgroup, None)
        mailbox = AuditMailbox(
            queue, checkpoint, place, partial(self._batch, vgroup, _scope(context)), self.wake
        )
        stored, self._reading = StoredRows(context, self._catalog), self._journal.open(vgroup)
        journal = JournalReader(self._reading, stored.ticks_a_second, clock)
        add_wal_entry = partial(self._add_wal_entry, context.topic) if context.topic.kind == "query" else None
        worker = WorkerClient(mailbox, journal, clock, add_wal_entry)
        purpose = Purpose.REPAIR if self._mapping.audit.mode == "repair" else Purpose.REPORT
        checker = Checker(f"{self._mapping.name}/{vgroup}", vgroup, worker, journal, stored, clock, purpose)
        self._vgroups[vgroup] = VgroupAudit(checker, self._mapping.audit)
        self.wake.set()
        return mailbox

    def status(self, vgroup: int) -> AuditStatus:
        if reason := self._obstacles.get(vgroup):
            return AuditStatus("unavailable", reason)
        return audit.status() if (audit := self._vgroups.get(vgroup)) else AuditStatus("starting")

    def step(self) -> float:
        if self.closing:
            self._catalog.close()
            if self._reading:
                self._reading.close()
            self.done = True
            return 0
        audits = [audit for audit in list(self._vgroups.values()) if not audit.is_closed]
        ready, now = [audit for audit in audits if audit.is_between_passes], self._clock.time()
        if any(audit.queries is None and audit.pass_due_at <= now for audit in ready):
            positions = {audit.checker.vgroup: audit.checker.journal.state.position for audit in ready}
            queries = SharedQueries(ready[0].checker.stored, positions, now)
            for audit in ready:
                audit.queries = queries
        return min([LOOK_S, self._mapping.audit.interval_s / 10, *(audit.step() for audit in audits)])

    def _batch(self, vgroup: int, scope: int, step: Step) -> Batch:
        return self._journal.batch(vgroup, scope, replace(step, gap_copies_all=self._mapping.changelog))

    def _place(self, context: MappingContext, vgroup: int, checkpoint: Checkpoint) -> JournalPlace | None:
        """Gives None, and keeps the reason for `status`, if the vgroup cannot be audited."""
        try:
            if (reason := obstacle(context, self._worker_catalog)) is None:
                return self._journal.ensure(vgroup, len(context.topic.vgroups), checkpoint)
        except StopError as error:
            reason = f"{error} Then restart the bridge, or set `audit.mode: off`."
        if reason not in self._obstacles.values():
            log.warning("%s cannot be audited. %s", self._mapping.name, reason)
        self._obstacles[vgroup] = reason
        return None


def _scope(context: MappingContext) -> int:
    """Changes whenever the mapping mirrors other rows or columns than before, which begins the audit anew."""
    mapping, topic = context.mapping, context.topic
    parts = topic.cluster, topic.database, topic.kind, "" if topic.kind == "database" else topic.sql
    patterns = [(each.include, each.exclude) for each in (mapping.tables, mapping.stables)]
    # The digests cover only the mirrored columns. Release 0.2.0 digested the others too.
    if not mapping.columns.allows_all:
        patterns.append((mapping.columns.include, mapping.columns.exclude))
    return zlib.crc32(repr((*parts, patterns)).encode())
