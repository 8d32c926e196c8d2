"""How cost and memory answer to size, replicas and a stalled Kafka."""

import time
from pathlib import Path
from typing import Any

from bench.measure import Cost, against, memory_mb, print_row, print_target, ratios, spread
from bench.shapes import BULK, FLEET, WIDE
from bench.stage import Database, Stage, await_running
from bridge.devstack.bridge_process import BridgeProcess, command

_MOST_MEMORY = 1.1


def _cost(stage: Stage, database: Database, **options: Any) -> Cost:
    with stage.topic() as topic:
        return stage.mirror(database, topic, stage.url, **options)


def scaling(stage: Stage) -> None:
    """Each pair's larger half is ten times the smaller in one respect."""
    for what, large in (
        ("tables", FLEET.scaled(tables=10)),
        ("columns", WIDE),
    ):
        large = large.scaled(rows=stage.scale)
        halves = []
        for shape in (large.scaled(**{what: 0.1}), large):
            with stage.database(shape, 8) as database:
                halves.append(_cost(stage, database))
        small, big = halves
        peaks = f"peak {small.peak_mb:.0f} MB, then {big.peak_mb:.0f} MB"
        figure = f"{big.cpu_s / small.cpu_s:.1f} times the CPU; {peaks}"
        print_row([f"Ten times the {what}, to {getattr(large, what):,}; 8 vgroups", figure])


def memory(stage: Stage) -> bool:
    met = []
    for vgroups in (1, 8):
        large = BULK.scaled(rows=5 * stage.scale)
        with stage.database(large, vgroups) as big, stage.database(large.scaled(rows=0.1), vgroups) as small:
            pairs = [[_cost(stage, one).peak_mb for one in (big, small)] for _ in range(stage.repeats)]
        case = f"Peak memory, a backlog of {large.rows:,} rows against a tenth, vgroups: {vgroups}"
        met.append(print_target(case, ratios(pairs), _MOST_MEMORY, "times", f"{against(pairs, '.0f')} MB"))
    return all(met)


def stalled(stage: Stage) -> None:
    for shape in (BULK.scaled(rows=3 * stage.scale), WIDE.scaled(rows=stage.scale)):
        with (
            stage.database(shape, 8) as database,
            stage.topic() as topic,
            BridgeProcess(stage.config(database, topic, stage.url, far=True)) as bridge,
        ):
            bridge.process.wait_until(lambda: bridge.metric("tmq_bridge_rows_total") > 0)
            stage.proxy.go_silent()
            sizes = []
            for wait_s in (10, 15, 25):
                time.sleep(wait_s)
                sizes.append(f"{memory_mb(bridge.process.pid, 'VmRSS'):.0f}")
            peak = memory_mb(bridge.process.pid)
            stage.proxy.heal()
            figure = f"peak {peak:.0f} MB; {', '.join(sizes)} MB after 10, 25 and 50 s"
            print_row([f"Kafka stalled, {shape.name}, 8 vgroups", figure])


def replicas(stage: Stage) -> None:
    with stage.database(BULK.scaled(rows=2 * stage.scale), 8) as database:
        ratios = [
            _split(stage, database, 2).cpu_us / _split(stage, database, 1).cpu_us
            for _ in range(stage.repeats)
        ]
    print_row(["Two replicas against one, bulk, 8 vgroups", f"{spread(ratios)} times the CPU a row"])


def _split(stage: Stage, database: Database, count: int) -> Cost:
    """The mapping is paused until each replica has its share."""
    with stage.topic() as topic:
        config = stage.config(database, topic, stage.url)
        _order(config, "pause")
        bridges = [BridgeProcess(config) for _ in range(count)]
        try:
            await_running(bridges, database.vgroups, "paused")
            cost = stage.drain(bridges, topic, database.shape.rows, lambda: _order(config, "resume"))
        finally:
            for bridge in bridges:
                bridge.kill()
        stage.check(database.shape, [topic], database.shape.rows)
        return cost


def _order(config: Path, verb: str) -> None:
    command(config, verb, "m").check_returncode()
