"""The bridge's CPU for a row in each format, against `json`. The formats take turns on one backlog."""

from statistics import median

from bench.measure import print_target
from bench.shapes import BULK
from bench.stage import Database, Stage, WrongOutputError

_MOST_CPU = 1.5
_FORMATS = ("line", "tdengine-line", "tdengine-json", "connect-json")


def formats(stage: Stage) -> bool:
    with stage.database(BULK.scaled(rows=stage.scale), 1) as database:
        turns = [
            {name: _cpu_us(stage, database, name) for name in ("json", *_FORMATS)}
            for _ in range(stage.repeats)
        ]
    met = []
    for name in _FORMATS:
        detail = " against ".join(f"{median(turn[n] for turn in turns):.2f}" for n in (name, "json"))
        ratios = [turn[name] / turn["json"] for turn in turns]
        met.append(print_target(f"CPU of `{name}`", ratios, _MOST_CPU, "times `json`", f"{detail} µs a row"))
    return all(met)


def _cpu_us(stage: Stage, database: Database, name: str) -> float:
    with stage.topic() as topic:
        cost = stage.unchecked_mirror(database, topic, stage.url, format=name)
        if (count := sum(1 for _ in stage.reader.messages(topic))) != cost.rows:
            raise WrongOutputError(f"{count:,} records for {cost.rows:,} rows in `{name}`")
    return cost.cpu_us
