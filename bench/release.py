"""This code against another release. They take turns, so that a change in the machine's load meets both."""

from statistics import median

from bench.measure import Cost, print_row, print_target, spread
from bench.shapes import BULK, FLEET
from bench.stage import Database, Stage
from bench.steady import RATES, VGROUPS, Load, steady_loads

_MOST_CPU = 1.25
_MOST_P99_MS = 500


def steady(stage: Stage) -> bool:
    runs = [(steady_loads(stage), steady_loads(stage, release=stage.release)) for _ in range(stage.repeats)]
    met = []
    for rate in RATES:
        ours, theirs = [run[0][rate] for run in runs], [run[1][rate] for run in runs]
        ratios = [a.total / b.total for a, b in zip(ours, theirs, strict=True)]
        case, shares = f"{rate}, {VGROUPS} vgroups", f"{_shares(ours)}, against {_shares(theirs)}"
        delays = f"the release has {median(load.p99_ms for load in theirs):.0f} ms"
        met += [
            print_target(
                f"CPU of server plus bridge, {case}", ratios, _MOST_CPU, "times the release", shares
            ),
            print_target(f"p99 latency, {case}", [load.p99_ms for load in ours], _MOST_P99_MS, "ms", delays),
        ]
    return all(met)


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
