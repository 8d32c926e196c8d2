"""This code against another release. They take turns, so that a change in the machine's load meets both."""

import time
from pathlib import Path
from statistics import median

from bench.measure import Cost, against, figures, print_gain, print_row, print_target, ratios, spread
from bench.shapes import BULK, FLEET
from bench.stage import Database, Stage
from bench.steady import RATES, VGROUPS, Load, steady_loads
from bridge.devstack.bridge_process import BridgeProcess, release_env

_MOST_CPU = 1.25
_MOST_P99_MS = 500
_ONE_WAY_S = 0.1
_LEAST_FAR_RATE = 2
_MOST_START = 0.5


def steady(stage: Stage) -> bool:
    runs = [(steady_loads(stage), steady_loads(stage, release=stage.release)) for _ in range(stage.repeats)]
    met = []
    for rate in RATES:
        ours, theirs = [run[0][rate] for run in runs], [run[1][rate] for run in runs]
        totals = [a.total / b.total for a, b in zip(ours, theirs, strict=True)]
        case, shares = f"{rate}, {VGROUPS} vgroups", f"{_shares(ours)}, against {_shares(theirs)}"
        delays = f"the release has {median(load.p99_ms for load in theirs):.0f} ms"
        met += [
            print_target(
                f"CPU of server plus bridge, {case}", totals, _MOST_CPU, "times the release", shares
            ),
            print_target(f"p99 latency, {case}", [load.p99_ms for load in ours], _MOST_P99_MS, "ms", delays),
        ]
    return all(met)


def distance(stage: Stage) -> bool:
    with stage.database(BULK.scaled(rows=2 * stage.scale), 1) as database:
        stage.proxy.delay_s = _ONE_WAY_S
        turns = [[_far(stage, database, one) for one in (None, stage.release)] for _ in range(stage.repeats)]
        stage.proxy.delay_s = 0
    rates, peaks = (figures(turns, name) for name in ("rows_per_s", "peak_mb"))
    case = f"Rows/s with Kafka at a round trip of {2000 * _ONE_WAY_S:.0f} ms, bulk, 1 vgroup"
    detail = f"{against(rates, ',.0f')}; peak {against(peaks, '.0f')} MB"
    return print_gain(case, ratios(rates), _LEAST_FAR_RATE, "times the release", detail)


def _far(stage: Stage, database: Database, release: Path | None) -> Cost:
    with stage.topic() as topic:
        cost = stage.flowing_mirror(database, topic, far=True, release=release)
        stage.check(database.shape, [topic], database.shape.rows)
        return cost


def start(stage: Stage) -> bool:
    with stage.database(BULK.scaled(rows=0.01), 1) as database:
        # The first turn only warms the broker and the registry, which would otherwise count against one side.
        _, *pairs = [
            [_first_row_s(stage, database, one) for one in (None, stage.release)]
            for _ in range(1 + 3 * stage.repeats)
        ]
    case, detail = "From the command to the first row, at a first start", f"{against(pairs, '.1f')} s"
    return print_target(case, ratios(pairs), _MOST_START, "times the release", detail)


def _first_row_s(stage: Stage, database: Database, release: Path | None) -> float:
    with stage.topic() as topic:
        config, started = stage.config(database, topic, stage.url), time.monotonic()
        with BridgeProcess(config, env=release_env(release)) as bridge:
            bridge.process.wait_until(lambda: stage.reader.count_offsets(topic) > 0)
            seconds = time.monotonic() - started
            bridge.terminate()
        return seconds


def _shares(loads: list[Load]) -> str:
    server, bridge = median(load.server for load in loads), median(load.bridge for load in loads)
    return f"server {server:.1%} and bridge {bridge:.1%} of a core"


def backlog(stage: Stage) -> None:
    for shape in (BULK, FLEET):
        with stage.database(shape.scaled(rows=stage.scale), VGROUPS) as database:
            pairs = [_both(stage, database) for _ in range(stage.repeats)]
        speeds = " against ".join(f"{median(pair[i].rows_per_s for pair in pairs):,.0f}" for i in (0, 1))
        figure = (
            f"{spread(a.rows_per_s / b.rows_per_s for a, b in pairs)} times the rows/s ({speeds}); "
            f"{spread(a.cpu_s / b.cpu_s for a, b in pairs)} times the bridge's CPU; "
            f"{spread(a.server_cpu_s / b.server_cpu_s for a, b in pairs)} times the server's"
        )
        print_row([f"A backlog against the release, {shape.name}, {VGROUPS} vgroups", figure])


def _both(stage: Stage, database: Database) -> list[Cost]:
    costs = []
    for release in (None, stage.release):
        with stage.topic() as topic:
            costs.append(stage.mirror(database, topic, stage.url, release=release))
    return costs
