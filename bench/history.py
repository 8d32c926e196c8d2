"""A copy of stored rows, against a backlog of the same rows in the WAL. They take turns."""

from dataclasses import replace

from bench.measure import Cost, against, figures, print_gain, ratios
from bench.shapes import BULK, FLEET, Shape
from bench.stage import Database, Stage

_LEAST_RATE = 0.5


def history(stage: Stage) -> bool:
    return False not in [_compare(stage, shape) for shape in (BULK.scaled(rows=3), FLEET)]


def history_extremes(stage: Stage) -> bool:
    one_table = replace(BULK, name="one table", tables=1, rows=10_000_000, rows_a_block=10_000)
    many_tables = Shape("100,000 tables", 500_000, 100_000, FLEET.columns, 1)
    return False not in [_compare(stage, shape) for shape in (one_table, many_tables)]


def _compare(stage: Stage, shape: Shape) -> bool:
    with stage.database(shape.scaled(rows=stage.scale), 1) as database:
        turns = [
            [_cost(stage, database, start) for start in ("history", "earliest")] for _ in range(stage.repeats)
        ]
    rates, cpu, peaks = (figures(turns, name) for name in ("rows_per_s", "cpu_us", "peak_mb"))
    detail = f"{against(rates, ',.0f')}; {against(cpu, '.2f')} µs a row; peak {against(peaks, '.0f')} MB"
    case = f"Rows/s of a copy of history, {shape.name}"
    return print_gain(case, ratios(rates), _LEAST_RATE, "times a backlog's", detail)


def _cost(stage: Stage, database: Database, start: str) -> Cost:
    with stage.topic() as topic:
        cost = stage.flowing_mirror(database, topic, start=start)
        stage.check(database.shape, [topic], database.shape.rows)
        return cost
