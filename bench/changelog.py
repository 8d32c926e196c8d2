"""What a changelog costs: the bridge's CPU for a row, against the same backlog without it."""

from bench.measure import against, print_target, ratios
from bench.shapes import BULK, FLEET
from bench.stage import Database, Stage

_MOST_CPU = 1.1


def changelog(stage: Stage) -> bool:
    met = []
    for shape in (BULK, FLEET):
        with stage.database(shape.scaled(rows=stage.scale), 1) as database:
            turns = [
                [_cpu_us(stage, database, is_on) for is_on in (True, False)] for _ in range(stage.repeats)
            ]
        measure, detail = f"CPU of a changelog, {shape.name}", f"{against(turns, '.2f')} µs a row"
        met.append(print_target(measure, ratios(turns), _MOST_CPU, "times the usual", detail))
    return all(met)


def _cpu_us(stage: Stage, database: Database, is_on: bool) -> float:
    with stage.topic() as topic:
        return stage.mirror(database, topic, stage.url, changelog=is_on).cpu_us
