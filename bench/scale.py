"""How the cost of mirroring a whole database grows with its tables, its supertables and the replicas."""

import time
from dataclasses import replace
from statistics import median

from bench.measure import Cost, print_row, print_target, spread
from bench.shapes import FLEET, Shape
from bench.stage import Stage
from bench.steady import RATES, VGROUPS, steady_loads
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess

_MANY_TABLES = Shape("many tables", 150_000, 150_000, FLEET.columns, 1, whole_database=True)
_MOST_CPU = 12
_MANY_STABLES = Shape("many supertables", 10_000, 2000, FLEET.columns, 1, stables=200, whole_database=True)
_FEW_STABLES = replace(_MANY_STABLES, stables=10)
_MOST_TIME = 3


def tables(stage: Stage) -> bool:
    large = _MANY_TABLES.scaled(rows=stage.scale, tables=stage.scale)
    small = large.scaled(rows=0.1, tables=0.1)
    few, many = _backlog_costs(stage, small), _backlog_costs(stage, large)
    met = []
    for whose, field in (("server", "server_cpu_s"), ("bridge", "cpu_s")):
        before, after = ([getattr(cost, field) for cost in costs] for costs in (few, many))
        measure = f"The {whose}'s CPU, {large.tables:,} tables of one row against {small.tables:,}"
        ratios = [b / a for a, b in zip(before, after, strict=True)]
        detail = f"{median(after):.2f} s against {median(before):.2f} s"
        met.append(print_target(measure, ratios, _MOST_CPU, "times", detail))
    return all(met)


def _backlog_costs(stage: Stage, shape: Shape) -> list[Cost]:
    costs = []
    with stage.database(shape, 1) as database, Admin(stage.url) as admin:
        # The server would otherwise write its buffers to disk on the bridge's account.
        admin.execute(f"FLUSH DATABASE {database.name}")
        time.sleep(3)
        for _ in range(stage.repeats):
            with stage.topic() as topic:
                costs.append(stage.mirror(database, topic, stage.url))
    return costs


def supertables(stage: Stage) -> bool:
    few, many = _first_starts_s(stage, _FEW_STABLES), _first_starts_s(stage, _MANY_STABLES)
    measure = f"First start, 32 vgroups, {_MANY_STABLES.stables} supertables against {_FEW_STABLES.stables}"
    ratios = [b / a for a, b in zip(few, many, strict=True)]
    detail = f"{median(many):.1f} s against {median(few):.1f} s"
    return print_target(measure, ratios, _MOST_TIME, "times the time", detail)


def _first_starts_s(stage: Stage, shape: Shape) -> list[float]:
    """From the start of the process, which makes its TMQ topics and a Kafka topic for each supertable."""
    seconds = []
    with stage.database(shape, 32) as database, Admin(stage.url) as admin:
        for _ in range(stage.repeats):
            with stage.topic() as site:
                config = stage.config(database, site, stage.url, kafka_topic=f"{site}.{{stable}}")
                started = time.monotonic()
                with BridgeProcess(config) as bridge:
                    _await_rows(bridge, shape.rows)
                    seconds.append(time.monotonic() - started)
                    bridge.terminate()
                topics = [topic for topic in stage.reader.topics() if topic.startswith(f"{site}.")]
                stage.check(shape, topics, shape.rows)
            admin.drop_topics(database.name)
    return seconds


def _await_rows(bridge: BridgeProcess, rows: int) -> None:
    def arrived() -> bool:
        # Each look at the metrics of 32 vgroups takes time from the bridge.
        time.sleep(0.25)
        return bridge.metric("tmq_bridge_rows_total") >= rows

    bridge.process.wait_until(arrived, 900)


def sharing(stage: Stage) -> None:
    """Each replica subscribes to all vgroups with a private group, of which it reads only its own."""
    runs = [(steady_loads(stage, 1), steady_loads(stage, 2)) for _ in range(stage.repeats)]
    for rate in RATES:
        pairs = [(one[rate], two[rate]) for one, two in runs]
        figure = (
            f"{spread(two.server / one.server for one, two in pairs)} times the server's CPU; "
            f"{spread(two.bridge / one.bridge for one, two in pairs)} times the bridge's; "
            f"p99 {median(two.p99_ms for _, two in pairs):.0f} ms"
        )
        print_row([f"Two replicas against one, {rate}, {VGROUPS} vgroups", figure])
