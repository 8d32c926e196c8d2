"""What a sweep and the journal cost against mirroring, and the memory for a backlog that is filtered out."""

import time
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
    costs = []
    for factor in (1, 10):
        with stage.database(_PLANT.scaled(rows=factor * stage.scale), 1) as database:
            costs.append(_costs(stage, database))
    few, many = costs
    case = f"one row rewritten in each of {_PLANT.tables:,} tables"
    detail = f"{many.sweep_s:.1f} s against {many.mirror_s:.1f} s, for {database.shape.rows:,} rows"
    met = [
        print_target(
            f"A sweep's CPU against mirroring, {case}", [many.sweep_s / many.mirror_s], 1, "times", detail
        ),
        print_target(
            "The same sweep with ten times the rows",
            [many.sweep_s / few.sweep_s],
            _MOST_GROWTH,
            "times",
            f"{many.sweep_s:.1f} s against {few.sweep_s:.1f} s",
        ),
        print_target(
            "The journal against the rows' topic", [many.journal_share], _MOST_JOURNAL, "times", "on disk"
        ),
    ]
    return all(met)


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


def _costs(stage: Stage, database: Database) -> _Costs:
    shape = database.shape
    with stage.topic() as topic:
        with BridgeProcess(stage.config(database, topic, stage.url, audit={"interval_s": 86_400})) as bridge:
            bridge.process.wait_until(lambda: "has vgroups" in bridge.log.read_text())
            mirror_s = stage.drain([bridge], topic, shape.rows).cpu_s
            share = _bytes_on_disk(stage, f"tmq-bridge.{topic}.audit.m") / _bytes_on_disk(stage, topic)
            with Admin(stage.url) as admin:
                for table in range(shape.tables):
                    admin.execute(
                        f"INSERT INTO {database.name}.d{table} VALUES {(FIRST_MS, *shape.values(table, 1))}"
                    )
            bridge.process.wait_until(
                lambda: bridge.metric("tmq_bridge_rows_total") >= shape.rows + shape.tables
            )
            bridge.terminate()
        return _Costs(mirror_s, _first_sweep_s(stage, database, topic), share)


def _first_sweep_s(stage: Stage, database: Database, topic: str) -> float:
    """The tables are new, so the pass before the sweep already compares their rows. Both are counted."""
    with BridgeProcess(stage.config(database, topic, stage.url, audit={"interval_s": 5})) as bridge:
        bridge.process.wait_until(lambda: "has vgroups" in bridge.log.read_text())
        before_s, started = cpu_s(bridge.process.pid), time.time()
        await_running([bridge], database.vgroups)

        def has_swept() -> bool:
            time.sleep(0.3)
            (audit,) = (vgroup["audit"] for vgroup in bridge.vgroups())
            if audit["missing_rows"] or audit["different_rows"] or audit["reason"]:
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
