"""Decides what one vgroup's audit does next: repair the tables that were given up, a pass, or a sweep."""

import logging
from contextlib import suppress

from bridge.audit.checks import Checker, cold_minute
from bridge.audit.given_up import repair_all_rows, repair_recent_rows
from bridge.audit.journal_reader import NewBeginningError
from bridge.audit.passes import Pass, SharedQueries
from bridge.audit.sweeps import sweep, take_floors
from bridge.audit.worker_client import Steps
from bridge.config.mapping import AuditSettings
from bridge.errors import BridgeError
from bridge.kafka.journal_format import JournalExpiredError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import Holes
from bridge.mirror.loop import Backoff, unexpected
from bridge.mirror.ports import Purpose

log = logging.getLogger(__name__)

LOOK_S = 1
_RETRY_S = 30
# Between two repairs of the tables that were given up it rests this long, or this many times the last one.
_REST_S = 2
_REST_FACTOR = 3


class VgroupAudit:
    """Audits a vgroup while its mailbox lives. The audit's thread calls `step`, and any thread `status`."""

    def __init__(self, checker: Checker, settings: AuditSettings) -> None:
        self.checker = checker
        self.queries: SharedQueries | None = None
        """Set when a pass is due, and taken when it begins."""
        self.is_between_passes = False
        self._settings = settings
        self._clock = checker.clock
        self._backoff = Backoff(f"The audit of {checker.name}", checker.clock)
        self._is_open = False
        self._work = self._run()
        self._given_up: Holes = ()
        """The holes of changing tags, as they were when the last repair began."""
        self._repair_at = 0.0

    @property
    def is_closed(self) -> bool:
        return self.checker.worker.mailbox.is_closed

    @property
    def pass_due_at(self) -> float:
        state = self.checker.journal.state
        return (state.passed_at or state.began_at) + self._settings.interval_s

    def step(self) -> float:
        """Returns the seconds until it has more to do."""
        if wait_s := self._backoff.wait_s:
            return wait_s
        try:
            return next(self._work)
        except NewBeginningError:
            pass
        except JournalExpiredError as error:
            log.warning(
                "%s: %s. The audit begins again, with the rows from now on.", self.checker.name, error
            )
            self.checker.journal.give_up()
        except Exception as error:
            cause = error if isinstance(error, BridgeError) else unexpected(error)
            self._backoff.note(cause, min(_RETRY_S, self._settings.interval_s))
        self._work, self._is_open, self.is_between_passes, self.queries = self._run(), False, False, None
        return 0

    def status(self) -> AuditStatus:
        state, error = self.checker.journal.state, self._backoff.error
        due_at = min(self.pass_due_at, self._sweep_due_at + self._settings.sweep_period_s)
        # A paused or stopped vgroup has no mailbox, and its audit begins again with its worker.
        return AuditStatus(
            "failing" if error else "running" if self._is_open and not self.is_closed else "starting",
            str(error) if error else None,
            audited_until=state.passed_at and 60.0 * cold_minute(state.passed_at),
            overdue_s=None if self.is_closed else max(self._clock.time() - due_at, 0),
            passed_at=state.passed_at,
            swept_at=state.swept_at,
            missing_rows=state.missing_rows,
            different_rows=state.different_rows,
            surplus_rows=state.surplus_rows,
        )

    @property
    def _sweep_due_at(self) -> float:
        """The first sweep follows the first pass, since a first start may have read a long backlog."""
        state = self.checker.journal.state
        if state.swept_at is None:
            return self.pass_due_at if state.passed_at is None else state.passed_at
        return state.swept_at + self._settings.sweep_period_s

    def _run(self) -> Steps[None]:
        """Does the audit's work for ever. Only a sweep lets the other work come in between its steps."""
        checker, clock = self.checker, self._clock
        with suppress(NewBeginningError):
            yield from checker.worker.open()
        if checker.journal.state.phase == "needs floors":
            yield from take_floors(checker)
        self._is_open = True
        sweeping: Steps[None] | None = None
        sweeps_turn_until = 0.0
        while True:
            yield from self._repair_given_up()
            self.is_between_passes = True
            if self.queries and not (sweeping and clock.monotonic() < sweeps_turn_until):
                started, work = clock.monotonic(), Pass(checker, self.queries).run()
                self.queries, self.is_between_passes = None, False
                yield from work
                self._backoff.clear()
                # After a pass, a sweep gets as long as that took. Otherwise slow passes would leave it none.
                sweeps_turn_until = 2 * clock.monotonic() - started
            if sweeping is None and checker.journal.state.passed_at and self._sweep_due_at <= clock.time():
                sweeping = sweep(checker)
            if (wait_s := next(sweeping, None) if sweeping else None) is None:
                sweeping = None
            yield LOOK_S if wait_s is None else wait_s

    def _repair_given_up(self) -> Steps[None]:
        checker, started = self.checker, self._clock.monotonic()
        holes = checker.holes("tags")
        if not holes or checker.purpose is Purpose.REPORT or started < self._repair_at:
            return
        # The reader renews a hole for as long as it hides that table's rows.
        rested = tuple(hole for hole in holes if hole in self._given_up)
        self._given_up = holes
        if changing := tuple(hole for hole in holes if hole not in rested):
            yield from repair_recent_rows(checker, changing)
        if rested:
            yield from repair_all_rows(checker, rested)
        now = self._clock.monotonic()
        self._repair_at = now + max(_REST_S, _REST_FACTOR * (now - started))
