"""What the audit costs. Each part takes over ten minutes, because the audit has its real intervals here."""

import time
from dataclasses import dataclass, replace
from typing import Any

from bench.latency import delays_ms, p99
from bench.measure import cpu_s, memory_mb, print_row, print_target
from bench.shapes import FLEET, Shape
from bench.stage import Database, Stage, WrongOutputError, await_running
from bridge.audit.journal_reader import RECENT_S
from bridge.config.mapping import AuditSettings
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess

_PLANT = Shape("plant", 0, 100_000, FLEET.columns, 1, whole_database=True)
_HISTORY = Shape("history", 300_000, 1000, FLEET.columns, 300, whole_database=True)
_VGROUPS = 8
_ROWS, _PERIOD_S = 1000, 0.1
_ROUND_S = 30
_TABLES_AN_INSERT = 250
_INTERVAL_S = AuditSettings().interval_s
_MOST_CPU = 1.15
_MOST_P99 = 1.2
_MOST_MB = 50


@dataclass(frozen=True, slots=True)
class _Cost:
    """In cores, and with the inserts in the server's."""

    server: float
    bridge: float
    peak_mb: float
    p99_ms: float


def audit(stage: Stage) -> bool:
    with stage.database(_PLANT, _VGROUPS, filled=False) as plant:
        on, off = _audited(stage, plant), _unaudited(stage, plant)
    case, met = f"audit on against off, {plant.shape.tables:,} tables", []
    for whose in ("server", "bridge"):
        ours, base = getattr(on, whose), getattr(off, whose)
        detail = f"{ours:.1%} against {base:.1%} of a core"
        met.append(print_target(f"The {whose}'s CPU, {case}", [ours / base], _MOST_CPU, "times", detail))
    detail = f"{on.peak_mb:.0f} MB against {off.peak_mb:.0f} MB"
    met.append(print_target(f"Peak memory, {case}", [on.peak_mb - off.peak_mb], _MOST_MB, "MB more", detail))
    detail = f"{on.p99_ms:.0f} ms against {off.p99_ms:.0f} ms"
    met.append(print_target(f"p99 latency, {case}", [on.p99_ms / off.p99_ms], _MOST_P99, "times", detail))
    return all(met)


def audit_growth(stage: Stage) -> None:
    with (
        stage.database(_HISTORY, 1) as short,
        stage.database(replace(_HISTORY, rows=10 * _HISTORY.rows), 1) as long,
    ):
        # Their tables must no longer be new when they are audited.
        time.sleep(RECENT_S)
        few, many = _with_history(stage, short), _with_history(stage, long)
    ratios = f"{many.server / few.server:.2f} times the server's, {many.bridge / few.bridge:.2f} the bridge's"
    print_row([f"CPU a minute, {long.shape.rows:,} stored rows against {short.shape.rows:,}", ratios])


def _audited(stage: Stage, database: Database) -> _Cost:
    """Over one interval, whose pass has ten full minutes of rows to cover, and no new table."""
    time.sleep(RECENT_S)
    with stage.topic() as topic, _bridge(stage, database, topic) as bridge:
        await_running([bridge], database.vgroups)
        rows = _fill(stage, database)
        bridge.process.wait_until(lambda: bridge.metric("tmq_bridge_rows_total") >= rows, 600)
        # A new process, whose peak memory is not that of a backlog.
        bridge.terminate()
        bridge.restart()
        await_running([bridge], database.vgroups)
        _write(stage, database, topic)
        while not (passed_at := _passed_at(bridge)):
            _write(stage, database, topic)
        cost = _measure(stage, database, topic, bridge, round(_INTERVAL_S / _ROUND_S))
        if not _INTERVAL_S <= _passed_at(bridge) - passed_at < 2 * _INTERVAL_S:
            raise WrongOutputError("The measured interval did not have exactly one pass")
        return cost


def _fill(stage: Stage, database: Database) -> int:
    """As many rows as the last ten minutes would have brought."""
    shape = database.shape
    each = round(RECENT_S * _ROWS / _PERIOD_S / shape.tables)
    step_ms = 1000 * RECENT_S // each
    with Admin(stage.url) as admin:
        for first in range(0, shape.tables, _TABLES_AN_INSERT):
            now = time.time_ns() // 10**6
            values = " ".join(str((now - n * step_ms, *shape.values(first, n))) for n in range(each, 0, -1))
            tables = range(first, min(first + _TABLES_AN_INSERT, shape.tables))
            admin.execute("INSERT INTO " + " ".join(f"{database.name}.d{t} VALUES {values}" for t in tables))
    return each * shape.tables


def _unaudited(stage: Stage, database: Database) -> _Cost:
    with stage.topic() as topic, _bridge(stage, database, topic, audit="off") as bridge:
        await_running([bridge], database.vgroups)
        # The first rows pay for the schema and the tags.
        _write(stage, database, topic)
        return _measure(stage, database, topic, bridge, round(_INTERVAL_S / _ROUND_S))


def _with_history(stage: Stage, database: Database) -> _Cost:
    """Passes and sweeps are far more frequent than by default, so that any growth in their cost shows."""
    often = {"interval_s": 3, "sweep_period_s": 14}
    with stage.topic() as topic, _bridge(stage, database, topic, audit=often) as bridge:
        await_running([bridge], database.vgroups)
        bridge.process.wait_until(lambda: _passed_at(bridge) > 0)
        return _measure(stage, database, topic, bridge, 1)


def _bridge(stage: Stage, database: Database, topic: str, **mapping: Any) -> BridgeProcess:
    return BridgeProcess(stage.config(database, topic, stage.url, start="latest", **mapping))


def _passed_at(bridge: BridgeProcess) -> float:
    audits = [vgroup["audit"] for vgroup in bridge.vgroups()]
    if any(audit["missing_rows"] or audit["different_rows"] or audit["reason"] for audit in audits):
        raise WrongOutputError(f"The audit has repaired rows, or fails: {audits}")
    return min((audit["passed_at"] or 0 for audit in audits), default=0)


def _write(stage: Stage, database: Database, topic: str) -> list[float]:
    return delays_ms(stage, database, topic, None, _ROWS, _PERIOD_S, round(_ROUND_S / _PERIOD_S))


def _measure(stage: Stage, database: Database, topic: str, bridge: BridgeProcess, rounds: int) -> _Cost:
    pid, seconds = bridge.process.pid, rounds * _ROUND_S
    server_s, bridge_s = stage.server_cpu_s(), cpu_s(pid)
    delays = [delay for _ in range(rounds) for delay in _write(stage, database, topic)]
    server_s, bridge_s = stage.server_cpu_s() - server_s, cpu_s(pid) - bridge_s
    return _Cost(server_s / seconds, bridge_s / seconds, memory_mb(pid), p99(delays))
