"""What a quiet day costs: 1,000 rows a second against another release, and at the lowest latency."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.latency import delays_ms, p99
from bench.measure import against, cpu_s, memory_mb, print_row, print_target, ratios, spread
from bench.shapes import FLEET, Shape
from bench.stage import Database, Stage, await_running
from bridge.devstack.bridge_process import BridgeProcess, release_env

LOW_LATENCY: dict[str, Any] = {"commit_interval_ms": 0}

_SHAPE = Shape("quiet", 0, 1000, FLEET.columns, 1)
_ROWS, _PERIOD_S = 10, 0.01
_SECONDS = 15
_WARM_UP_S = 2
_first_rows = itertools.count(0, 10**6)


@dataclass(frozen=True, slots=True)
class Load:
    """In cores. The server's includes the inserts, and the broker's one consumer."""

    bridge: float
    broker: float
    server: float
    p99_ms: float
    commits_per_s: float
    peak_mb: float


def quiet(stage: Stage) -> bool:
    with stage.database(_SHAPE, 32, filled=False) as database:
        # A new broker spends its first minute on compiling, which would count against one side.
        load(stage, database, release=stage.release)
        many = [
            (load(stage, database), load(stage, database, release=stage.release))
            for _ in range(stage.repeats)
        ]
    with stage.database(_SHAPE, 2, filled=False) as database:
        few, prompt = [], []
        for _ in range(stage.repeats):
            default = load(stage, database)
            few.append((default, load(stage, database, release=stage.release)))
            prompt.append((load(stage, database, **LOW_LATENCY), default))
    met = []
    for case, turns, most in (("32 vgroups", many, 1 / 3), ("2 vgroups", few, 0.7)):
        for whose in ("bridge", "broker"):
            pairs = _pairs(turns, whose)
            measure = f"The {whose}'s CPU, 1,000 rows a second, {case}"
            met.append(print_target(measure, ratios(pairs), most, "times the release", against(pairs, ".1%")))
        print_row([f"The server's CPU, {case}", _compared(turns, "server", ".1%")])
        print_row([f"Transactions a second, {case}", _compared(turns, "commits_per_s", ".0f")])
        print_row([f"Peak MB, {case}", _compared(turns, "peak_mb", ".0f")])
    pairs = _pairs(many, "p99_ms")
    met.append(
        print_target("p99, 32 vgroups", [ours for ours, _ in pairs], 1000, "ms", against(pairs, ".0f"))
    )
    for measure, turns, most, unit in (
        ("p99, 2 vgroups", few, 1, "times the release"),
        ("p99 with the setting for low latency, 2 vgroups", prompt, 0.25, "times the default"),
    ):
        pairs = _pairs(turns, "p99_ms")
        met.append(print_target(measure, ratios(pairs), most, unit, f"{against(pairs, '.0f')} ms"))
    print_row(["Transactions a second with that setting", _compared(prompt, "commits_per_s", ".0f")])
    for whose in ("bridge", "broker", "server"):
        print_row([f"The {whose}'s CPU with that setting", _compared(prompt, whose, ".1%")])
    return all(met)


def load(stage: Stage, database: Database, release: Path | None = None, **mapping: Any) -> Load:
    with stage.topic() as topic:
        config = stage.config(database, topic, stage.url, start="latest", **mapping)
        with BridgeProcess(config, env=release_env(release)) as bridge:

            def write(seconds: float) -> list[float]:
                inserts = round(seconds / _PERIOD_S)
                return delays_ms(stage, database, topic, next(_first_rows), _ROWS, _PERIOD_S, inserts)

            def clocks() -> list[float]:
                return [cpu_s(bridge.process.pid), stage.broker_cpu_s(), stage.server_cpu_s()]

            await_running([bridge], database.vgroups)
            # The first rows pay for the schema and the tags.
            write(_WARM_UP_S)
            commits, before = bridge.metric("tmq_bridge_commits_total"), clocks()
            # The planned time, since a slow bridge would otherwise spread its cost over more seconds.
            seconds = _SECONDS * stage.scale
            delays = write(seconds)
            used = [(end - start) / seconds for start, end in zip(before, clocks(), strict=True)]
            commits = bridge.metric("tmq_bridge_commits_total") - commits
            peak_mb = memory_mb(bridge.process.pid)
            bridge.terminate()
    return Load(used[0], used[1], used[2], p99(delays), commits / seconds, peak_mb)


def _pairs(turns: list[tuple[Load, Load]], name: str) -> list[list[float]]:
    return [[getattr(side, name) for side in turn] for turn in turns]


def _compared(turns: list[tuple[Load, Load]], name: str, form: str) -> str:
    pairs = _pairs(turns, name)
    return f"{spread(ratios(pairs))} times; {against(pairs, form)}"
