"""Bridges, an operator and the three services, put together for a test or a seed to act on."""

import logging
import random
from contextlib import contextmanager, suppress
from dataclasses import replace

from bridge.errors import RetryError, StopError
from bridge.mirror import commands
from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.holes import COPIED, Hole, of_cause
from bridge.mirror.mapping import Mirror
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Ports
from tests.mirror.sim.converters import Converters, Schemas
from tests.mirror.sim.copy_judge import CopyJudge
from tests.mirror.sim.journal import Journal
from tests.mirror.sim.judge import OPERATOR, Judge
from tests.mirror.sim.kafka import Broker, FakeLog
from tests.mirror.sim.plant import Plant
from tests.mirror.sim.redis import FakeOffsets, Store
from tests.mirror.sim.scheduler import Process, Scheduler
from tests.mirror.sim.table_lists import TableLists
from tests.mirror.sim.upstream import FakeUpstream

TRANSACTION_TIMEOUT_S = 2
# Slow intervals are shortened, and polls lengthened, so that a run takes few steps.
_POLICY = Policy(
    "readings",
    poll_s=0.25,
    idle_checkpoint_s=1,
    blind_s=2,
    stand_down_s=0.3,
    retry_stop_s=2,
    recheck_s=4,
    confirm_s=0.2,
    busy_group_s=2,
    patch_tries=3,
    patience_s=3,
    calm_s=2,
)


class _Telemetry:
    unread_drops = 0

    @contextmanager
    def transaction(self, vgroup, output, offset):
        yield
        self.unread_drops += output.unread_drops

    def rebalanced(self):
        """Nothing counts these."""


class World:
    def __init__(
        self,
        seed=0,
        kind="stable",
        vgroups=1,
        avro=False,
        audit=False,
        changelog=False,
        model=None,
        trace=None,
        **policy,
    ):
        """With `avro` it runs the real converter and repairer, and with `audit` the real audit as well."""
        self.chance = random.Random(seed)
        self.scheduler = scheduler = Scheduler(self.chance)
        scheduler.trace = trace
        self.traps = scheduler.traps
        self.policy = replace(_POLICY, **policy)
        self.plant = Plant(scheduler, kind, vgroups, **model or {})
        self.vgroups = list(self.plant.wals)
        self.schemas = Schemas(scheduler) if avro or audit else None
        self.journal = Journal(scheduler) if audit else None
        self.table_lists = TableLists() if changelog else None
        judged = self.plant, self.policy, self.schemas
        self.judge = CopyJudge(*judged) if changelog else Judge(*judged, audit)
        self.kafka = Broker(scheduler, TRANSACTION_TIMEOUT_S, self._committed)
        self.kafka.on_time_out = self.judge.timed_out
        self.redis = Store(scheduler)
        self.telemetry = _Telemetry()
        self.mirrors = {}
        """By process, until that is killed or told to end."""
        self.leaving = {}
        self.commands = []
        self._started = 0

    def __enter__(self):
        log = logging.getLogger("bridge")
        self._logging = log.level, log.propagate
        log.addHandler(self.judge)
        log.setLevel(logging.ERROR)
        log.propagate = False
        return self

    def __exit__(self, *_):
        self.scheduler.close()
        log = logging.getLogger("bridge")
        log.removeHandler(self.judge)
        log.setLevel(self._logging[0])
        log.propagate = self._logging[1]

    def start(self):
        self._started += 1
        process = Process(self.scheduler, f"bridge-{self._started}")
        converters = Converters(self.plant, process, self.schemas, self.journal, self.table_lists)
        upstream = FakeUpstream(self.plant, process)
        services = upstream, lambda *_: converters, *self._stores(process), self.telemetry
        ports = Ports(*services, self.scheduler, process.in_parallel)
        self.mirrors[process] = Mirror(self.policy, ports, process.start, converters.auditor())
        return process

    def kill(self, process):
        process.kill()
        self.mirrors.pop(process, None)
        self.leaving.pop(process, None)

    def terminate(self, process):
        self.scheduler.note(process.name, "is told to end")
        self.leaving[process] = self.mirrors.pop(process)
        self.leaving[process].close()

    def backfill(self, vgroup, **request):
        self.command(vgroup, copy=Hole("backfill", **request))

    def command(self, vgroup, force=False, copy=None, **changes):
        """Starts an operator's command. One that the bridge refuses changes nothing."""
        process, name = Process(self.scheduler, OPERATOR), f"command-{len(self.commands)}"
        self.scheduler.note(OPERATOR, f"{name} for vgroup {vgroup}: {force=} {copy=} {changes}")

        def change(lease):
            first = Checkpoint(lease.identity, self.plant.wals[vgroup].begin, lease.founders)
            moved = {"cut": None} if "offset" in changes else {}
            last = lease.stored.checkpoint if lease.stored else first
            # The command refuses a second copy of this kind.
            if copy and not of_cause(last.holes, "backfill", "history"):
                last = replace(last, holes=(*last.holes, replace(copy, sequence=last.sequence + 1)))
            return replace(last, **changes, **moved)

        def body():
            with suppress(RetryError, StopError):
                commands.amend(*self._stores(process), self.plant.topic, vgroup, change, name, force)

        self.commands.append(self.scheduler.spawn(process, body))

    def run(self, seconds):
        self.scheduler.run(seconds)
        assert not self.judge.faults, self.judge.faults[0]

    def until(self, condition, step_s=0.25, limit_s=60):
        deadline = self.scheduler.now + limit_s
        while not condition():
            assert self.scheduler.now < deadline, f"no progress: {self._standing()}"
            self.run(step_s)

    def statuses(self):
        return [mirror.survey() for mirror in self.mirrors.values()]

    def is_audited(self, vgroup):
        """Whether the audit has its floors, and so covers a row that is written now."""
        audits = [v.audit.state for status in self.statuses() for v in status.vgroups if v.vgroup == vgroup]
        return "running" in audits and vgroup not in self.judge.skipping

    def has_reached(self, ends):
        for vgroup, end in ends.items():
            stored = self.kafka.last(vgroup)
            if not stored or stored.checkpoint.offset < end or of_cause(stored.checkpoint.holes, *COPIED):
                return False
            if self.redis.checkpoints.get(vgroup) != stored or self.judge.rest(vgroup, stored.checkpoint):
                return False
        return all(map(self._is_well, self.statuses()))

    def _is_well(self, status):
        """Degraded only by what the scene itself has caused: tables that were given up."""
        causes = {f"Vgroup {v.vgroup}: {v.reason}" for v in status.vgroups if v.incomplete}
        has_started = status.database_vgroups and all(
            v.state == "running" or v.incomplete for v in status.vgroups
        )
        return status.state == "running" or (
            status.state == "degraded" and status.reason in causes and has_started
        )

    def catch_up(self):
        """Waits until Kafka and Redis are past the last row, and gives the judge the last word."""
        self.until(lambda: self.has_reached(self.plant.row_ends()))
        self.judge.conclude()
        self.run(0)

    def _committed(self, transaction):
        if self.journal:
            records = (record for records, _ in transaction.batches for record in records)
            self.journal.append(value for topic, _, value, _ in records if topic == Journal.name)
        if self.table_lists:
            self.table_lists.committed(record for records, _ in transaction.batches for record in records)
        self.judge.committed(transaction)

    def _standing(self):
        committed = {vgroup: (c.offset, c.state, c.holes) for vgroup, c in self.judge.checkpoints.items()}
        bridges = [(s.state, s.reason, [(v.vgroup, v.state) for v in s.vgroups]) for s in self.statuses()]
        return f"committed {committed}, bridges {bridges}"

    def _stores(self, process):
        return FakeLog(self.kafka, process), FakeOffsets(self.redis, process)
