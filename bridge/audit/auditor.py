"""The one loop of a mapping's audit. It decides which check of which vgroup runs next.

| A vgroup's state | Event                                              | Next state |
|------------------|----------------------------------------------------|------------|
| Opening          | The worker has caught up, and the journal is read  | Open       |
| Open             | The journal has a hole, or has expired             | Opening    |
| any              | An error, after which it waits                     | Opening    |
| any              | The worker closes its desk                         | none       |

An open vgroup takes its floors if it has none, and then has a pass and a sweep whenever those are due.
"""

import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from bridge.audit.ledger import Ledger, NewBeginningError, State
from bridge.audit.link import Link
from bridge.audit.passes import Pass
from bridge.audit.stored import StoredRows, obstacle
from bridge.audit.sweeps import sweep, take_floors
from bridge.audit.vgroup import VgroupAudit, cold_minute
from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, StopError
from bridge.kafka.journal import JournalExpiredError, JournalTopic
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.desk import Desk, DeskClosedError, Errand
from bridge.mirror.loop import Backoff, Loop, unexpected
from bridge.mirror.ports import Converters, Topic
from bridge.mirror.queue import VgroupQueue
from bridge.records.conversion import Conversion
from bridge.tdengine.catalog import Catalog

log = logging.getLogger(__name__)

_LOOK_S = 1
_RETRY_S = 30


@dataclass(slots=True)
class Opening:
    errand: Errand | None = None
    """The catch-up that it waits for, which may take as long as the vgroup's backlog."""


@dataclass(slots=True)
class Open:
    sweep: Iterator[None] | None = None
    """The taking of floors or the sweep that is under way. Passes come in between its steps."""


@dataclass(slots=True)
class _Audited:
    audit: VgroupAudit
    backoff: Backoff
    stage: Opening | Open = field(default_factory=Opening)

    @property
    def state(self) -> State:
        return self.audit.link.ledger.state


class Auditor(Loop):
    """An `Audit`. `step` runs on a thread of its own, with a connection to TDengine of its own."""

    def __init__(
        self,
        mapping: MappingSettings,
        journal: JournalTopic,
        catalog: Catalog,
        worker_catalog: Catalog,
        conversion_of: Callable[[Converters], Conversion],
        nudge: Callable[[Topic], None],
    ) -> None:
        """`open_desk` uses `worker_catalog`, since the audit's own connection may be in a long query."""
        super().__init__(f"{mapping.name}/audit")
        self._worker_catalog = worker_catalog
        self._mapping = mapping
        self._settings = mapping.audit
        self._journal = journal
        self._catalog = catalog
        self._conversion_of = conversion_of
        self._nudge = nudge
        self._vgroups: dict[int, _Audited] = {}
        self._obstacles: dict[int, str] = {}
        self._pass: Iterator[None] | None = None
        self._sweeps_turn_until = 0.0
        """After a pass, sweeps get as long as it took. Otherwise slow passes would leave them no time."""

    @property
    def loop(self) -> Loop:
        return self

    def open_desk(self, converters: Converters, queue: VgroupQueue, checkpoint: Checkpoint) -> Desk | None:
        shared, vgroup = self._conversion_of(converters), queue.vgroup
        if reason := self._obstacle(shared, vgroup):
            if reason not in self._obstacles.values():
                log.warning("%s cannot be audited. %s", self._mapping.name, reason)
            self._obstacles[vgroup] = reason
            return None
        self._obstacles.pop(vgroup, None)
        desk = Desk(queue, checkpoint, partial(self._journal.batch, vgroup, _scope(shared)))
        stored = StoredRows(shared, self._catalog)
        nudge = partial(self._nudge, shared.topic) if shared.topic.kind == "query" else None
        link = Link(desk, Ledger(self._journal, vgroup, stored.ticks_a_second), nudge)
        backoff = Backoff(f"The audit of {self._mapping.name}/{vgroup}", time)
        self._vgroups[vgroup] = _Audited(VgroupAudit(vgroup, link, stored), backoff)
        self.wake.set()
        return desk

    def status(self, vgroup: int) -> AuditStatus:
        if reason := self._obstacles.get(vgroup):
            return AuditStatus("unavailable", reason)
        if (audited := self._vgroups.get(vgroup)) is None:
            return AuditStatus("starting")
        state, error = audited.state, audited.backoff.error
        # A paused or stopped vgroup has no desk, and its audit begins again with its worker.
        has_desk = not audited.audit.link.desk.is_closed
        is_ready = has_desk and isinstance(audited.stage, Open) and state.phase == "auditing"
        due_at = min(self._pass_due_at(state), self._sweep_due_at(state) + self._settings.sweep_period_s)
        return AuditStatus(
            "failing" if error else "running" if is_ready else "starting",
            str(error) if error else None,
            audited_until=state.passed_at and 60.0 * cold_minute(state.passed_at),
            overdue_s=max(time.time() - due_at, 0) if has_desk else None,
            passed_at=state.passed_at,
            swept_at=state.swept_at,
            missing_rows=state.missing_rows,
            different_rows=state.different_rows,
            surplus_rows=state.surplus_rows,
            unrepaired_rows=state.lacking.total(),
        )

    def step(self) -> float:
        if self.closing:
            self._catalog.close()
            self._journal.close()
            self.done = True
            return 0
        # 1. Go on with a pass. It leaves its vgroups' desks free whenever it yields.
        if self._pass is not None:
            if next(self._pass, self) is self:
                self._pass = None
            return 0
        live = [
            a for a in list(self._vgroups.values()) if not (a.audit.link.desk.is_closed or a.backoff.wait_s)
        ]

        # 2. Open the vgroups that are new.
        for audited in live:
            if isinstance(stage := audited.stage, Opening):
                with self._guard(audited):
                    self._open(audited, stage)

        # 3. Take a step of one vgroup's floors or sweep, unless it is the turn of a pass.
        opened = [audited for audited in live if isinstance(audited.stage, Open)]
        ready = [audited for audited in opened if audited.state.phase == "auditing"]
        is_pass_due = any(self._pass_due_at(audited.state) <= time.time() for audited in ready)
        if not is_pass_due or time.time() < self._sweeps_turn_until:
            for audited in sorted(opened, key=lambda a: (a.state.phase == "auditing", a.state.swept_at or 0)):
                with self._guard(audited):
                    if self._step_sweep(audited):
                        return 0

        # 4. Begin a pass of all vgroups, since one query serves them all.
        if is_pass_due:
            self._pass = self._run_pass(ready)
            return 0
        return min(_LOOK_S, self._settings.interval_s / 10) if len(opened) == len(live) else _LOOK_S / 10

    def _obstacle(self, shared: Conversion, vgroup: int) -> str | None:
        try:
            reason = obstacle(shared, self._worker_catalog)
            if reason is None:
                self._journal.ensure(vgroup, len(shared.topic.vgroups))
        except StopError as error:
            return f"{error} Then restart the bridge, or set `audit.mode: off`."
        return reason

    def _open(self, audited: _Audited, stage: Opening) -> None:
        link = audited.audit.link
        if stage.errand is None:
            stage.errand = link.begin_opening()
        elif stage.errand.done.done():
            stage.errand.done.result()
            link.ledger.open()
            link.ledger.read_to(stage.errand.id)
            audited.stage = Open()

    def _step_sweep(self, audited: _Audited) -> bool:
        """False if it has nothing to do."""
        stage = audited.stage
        assert isinstance(stage, Open)
        if stage.sweep is None and audited.state.phase == "needs floors":
            stage.sweep = take_floors(audited.audit)
        elif stage.sweep is None and self._sweep_due_at(audited.state) <= time.time():
            stage.sweep = sweep(audited.audit)
        if stage.sweep is None:
            return False
        if next(stage.sweep, self) is self:
            stage.sweep = None
            audited.backoff.clear()
        return True

    def _run_pass(self, vgroups: list[_Audited]) -> Iterator[None]:
        started, stored = time.time(), vgroups[0].audit.stored
        with self._guard(*vgroups):
            tables = stored.tables([audited.audit.vgroup for audited in vgroups])
            passes = {a.audit.vgroup: Pass(a.audit, tables.pop(a.audit.vgroup), started) for a in vgroups}
            # SQL cannot be asked for one vgroup's tables, so those with the same range share an answer.
            balances = defaultdict(list)
            for each in passes.values():
                for source in each.tables:
                    balances[source, each.first, each.last].append(each.balance)
            for (source, first, last), sharing in balances.items():
                answer = stored.sums(source, first, last, None)
                for balance in sharing:
                    balance.add_stored(*answer)
                yield
            del balances
        for audited in vgroups:
            with self._guard(audited):
                if isinstance(audited.stage, Open):
                    yield from passes.pop(audited.audit.vgroup).finish()
                    audited.backoff.clear()
            yield
        self._sweeps_turn_until = 2 * time.time() - started

    @contextmanager
    def _guard(self, *vgroups: _Audited) -> Iterator[None]:
        """Ends whatever is under way for these vgroups if the block fails."""
        try:
            yield
        except Exception as error:
            for audited in vgroups:
                audited.stage = Opening()
                self._recover(audited, error)

    def _recover(self, audited: _Audited, error: Exception) -> None:
        ledger = audited.audit.link.ledger
        if isinstance(error, JournalExpiredError):
            log.warning("%s: %s. It begins again, with the rows from now on.", audited.audit.name, error)
            ledger.forget()
        elif not isinstance(error, DeskClosedError | NewBeginningError):
            cause = error if isinstance(error, BridgeError) else unexpected(error)
            audited.backoff.note(cause, min(_RETRY_S, self._settings.interval_s))

    def _pass_due_at(self, state: State) -> float:
        return (state.passed_at or state.began_at) + self._settings.interval_s

    def _sweep_due_at(self, state: State) -> float:
        """The first sweep follows the first pass, since a first start may have read a long backlog."""
        if state.swept_at is None:
            return self._pass_due_at(state) if state.passed_at is None else state.passed_at
        return state.swept_at + self._settings.sweep_period_s


def _scope(shared: Conversion) -> int:
    """Changes whenever the mapping mirrors other rows or columns than before, which begins the audit anew."""
    mapping, topic = shared.mapping, shared.topic
    parts = topic.cluster, topic.database, topic.kind, topic.sql * (topic.kind != "database")
    patterns = [(each.include, each.exclude) for each in (mapping.tables, mapping.stables)]
    # The digests cover only the mirrored columns. Release 0.2.0 digested the others too.
    if not mapping.columns.allows_all:
        patterns.append((mapping.columns.include, mapping.columns.exclude))
    return zlib.crc32(repr((*parts, patterns)).encode())
