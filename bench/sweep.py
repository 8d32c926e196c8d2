"""What a sweep and the journal cost against mirroring, and the memory for a backlog that is filtered out."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.measure import cpu_s, memory_mb, print_row, print_target
from bench.shapes import BULK, FIRST_MS, Shape
from bench.stage import Database, Stage, WrongOutputError, await_running
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess

_PLANT = Shape("plant", 300_000, 1000, BULK.columns, 100, whole_database=True)
_MOST_GROWTH = 12
_MOST_JOURNAL = 0.1
_REJECTED_ROWS = 20_000_000
_MOST_MB = 250


@dataclass(frozen=True, slots=True)
class _Costs:
    mirror_s: float
    sweep_s: float
    """These two are the bridge's CPU."""
    journal_share: float


def sweep(stage: Stage) -> bool:
    rewritten, expired = [], []
    for factor in (1, 10):
        shape = _PLANT.scaled(rows=factor * stage.scale)
        with stage.database(shape, 1) as database:
            rewritten.append(_costs(stage, database, _rewrite))
        with stage.database(shape, 1, filled=False, options="DURATION 8h KEEP 2d") as database:
            _write_36_hours(stage, database)
            expired.append(_costs(stage, database, _keep_one_day))
    share = rewritten[-1].journal_share
    met = [
        _print_sweeps(f"one row rewritten in each of {shape.tables:,} tables", shape, *rewritten),
        _print_sweeps("36 hours of rows under KEEP 1d", shape, *expired),
        print_target("The journal against the rows' topic", [share], _MOST_JOURNAL, "times", "on disk"),
    ]
    return all(met)


def _print_sweeps(case: str, shape: Shape, few: _Costs, many: _Costs) -> bool:
    is_cheap = print_target(
        f"A sweep's CPU against mirroring, {case}",
        [many.sweep_s / many.mirror_s],
        1,
        "times",
        f"{many.sweep_s:.1f} s against {many.mirror_s:.1f} s, for {shape.rows:,} rows",
    )
    is_linear = print_target(
        "The same sweep with ten times the rows",
        [many.sweep_s / few.sweep_s],
        _MOST_GROWTH,
        "times",
        f"{many.sweep_s:.1f} s against {few.sweep_s:.1f} s",
    )
    return is_cheap and is_linear


def filtered(stage: Stage) -> bool:
    """Mirrors a backlog of which a topic's tag filter rejects all but the last row."""
    with stage.database(BULK.scaled(rows=0.1, tables=0.01), 1) as database, stage.topic() as topic:
        name, copies = database.name, round(_REJECTED_ROWS * stage.scale / database.shape.rows)
        with Admin(stage.url) as admin:
            admin.drop_topic(name)
            admin.execute(f"CREATE TOPIC {name} AS STABLE {name}.m WHERE feeder = -1")
            for number in range(1, copies):
                admin.execute(f"CREATE TABLE {name}.d{number} USING {name}.m TAGS ('hall', {number})")
                admin.execute(f"INSERT INTO {name}.d{number} SELECT * FROM {name}.d0")
            admin.execute(f"INSERT INTO {name}.wanted USING {name}.m TAGS ('hall', -1) (ts) VALUES (NOW)")
        with BridgeProcess(stage.config(database, topic, stage.url)) as bridge:
            bridge.process.wait_until(lambda: stage.reader.count_offsets(topic) > 0, 1800)
            peak_mb = memory_mb(bridge.process.pid)
    return print_target(
        f"Peak memory, {copies * database.shape.rows:,} rows rejected", [peak_mb], _MOST_MB, "MB", ""
    )


def _costs(stage: Stage, database: Database, change: Callable[[Admin, Database], int]) -> _Costs:
    """`change` comes between mirroring and the sweep, and gives the number of rows that it has written."""
    with stage.topic() as topic:
        with BridgeProcess(stage.config(database, topic, stage.url, audit={"interval_s": 86_400})) as bridge:
            bridge.process.wait_until(lambda: "has vgroups" in bridge.log.read_text())
            mirror_s = stage.drain([bridge], topic, database.shape.rows).cpu_s
            share = _bytes_on_disk(stage, f"tmq-bridge.{topic}.audit.m") / _bytes_on_disk(stage, topic)
            with Admin(stage.url) as admin:
                rows = database.shape.rows + change(admin, database)
            bridge.process.wait_until(lambda: bridge.metric("tmq_bridge_rows_total") >= rows)
            bridge.terminate()
        return _Costs(mirror_s, _first_sweep_s(stage, database, topic), share)


def _rewrite(admin: Admin, database: Database) -> int:
    shape = database.shape
    for table in range(shape.tables):
        admin.execute(f"INSERT INTO {database.name}.d{table} VALUES {(FIRST_MS, *shape.values(table, 1))}")
    return shape.tables


def _write_36_hours(stage: Stage, database: Database) -> None:
    shape, span_ms = database.shape, 36 * 3_600_000
    each = shape.rows // shape.tables
    first, step = time.time_ns() // 10**6 - FIRST_MS - span_ms, span_ms // each
    numbers = range(first, first + each * step, step)
    with Admin(stage.url) as admin:
        for start in range(0, each, shape.rows_a_block):
            for table in range(shape.tables):
                block = numbers[start : start + shape.rows_a_block]
                admin.execute(f"INSERT INTO {shape.clause(database.name, table, block)}")


def _keep_one_day(admin: Admin, database: Database) -> int:
    admin.execute(f"ALTER DATABASE {database.name} KEEP 1d")
    return 0


def _first_sweep_s(stage: Stage, database: Database, topic: str) -> float:
    """The tables are new, so the pass before the sweep already compares their rows. Both are counted."""
    with BridgeProcess(stage.config(database, topic, stage.url, audit={"interval_s": 5})) as bridge:
        bridge.process.wait_until(lambda: "has vgroups" in bridge.log.read_text())
        before_s, started = cpu_s(bridge.process.pid), time.time()
        await_running([bridge], database.vgroups)

        def has_swept() -> bool:
            time.sleep(0.3)
            (audit,) = (vgroup["audit"] for vgroup in bridge.vgroups())
            if any(map(audit.get, ("missing_rows", "different_rows", "surplus_rows", "reason"))):
                raise WrongOutputError(f"The audit has repaired rows, or fails: {audit}")
            return bool((audit["swept_at"] or 0) > started)

        bridge.process.wait_until(has_swept, 1800)
        print_row(
            [
                f"Peak memory of that sweep, {database.shape.rows:,} rows",
                f"{memory_mb(bridge.process.pid):.0f} MB",
            ]
        )
        return cpu_s(bridge.process.pid) - before_s


def _bytes_on_disk(stage: Stage, topic: str) -> int:
    return sum(segment.stat().st_size for segment in stage.kafka.folder.glob(f"**/{topic}-*/*.log"))
