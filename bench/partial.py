"""One-row inserts that each name other columns of a wide table, against ones that always name the same."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bench.measure import Cost, against, figures, print_target, ratios
from bench.shapes import FIRST_MS, Shape
from bench.stage import Database, Stage, WrongOutputError

_MOST_CPU = 10
_TABLES = 200
_CHECKED_ROWS = 200


@dataclass(frozen=True, slots=True)
class _Partial(Shape):
    named: int = 1
    """How many columns an insert names."""
    varies: bool = False

    def chosen(self, table: int, number: int) -> list[int]:
        seed = number * self.tables + table if self.varies else 0
        return sorted(random.Random(seed).sample(range(self.columns), self.named))

    def inserts(self, database: str) -> Iterator[str]:
        for number in range(self.rows // self.tables):
            clauses = (self._clause(database, table, number) for table in range(self.tables))
            yield "INSERT INTO " + " ".join(clauses)

    def _clause(self, database: str, table: int, number: int) -> str:
        chosen = self.chosen(table, number)
        names = ", ".join(f"c{column}" for column in chosen)
        values = FIRST_MS + number, *(self.value(table, number, column) for column in chosen)
        return f"{database}.d{table} (ts, {names}) VALUES {values}"


def partial(stage: Stage) -> bool:
    met = []
    # The timestamp and two tags make up TDengine's limit of 4,096.
    for columns, named, rows in ((400, 40, 60_000), (4093, 1, 20_000)):
        varied, same = (
            _Partial("partial", rows, _TABLES, columns, 1, named=named, varies=varies).scaled(
                rows=stage.scale
            )
            for varies in (True, False)
        )
        with stage.database(varied, 1) as first, stage.database(same, 1) as second:
            turns = [(_cost(stage, first, varied), _cost(stage, second, same)) for _ in range(stage.repeats)]
        cpu, peaks = (figures(turns, name) for name in ("cpu_us", "peak_mb"))
        case = f"CPU of inserts that each name another {named} of {columns:,} columns"
        detail = f"{against(cpu, '.0f')} µs a row; peak {against(peaks, '.0f')} MB"
        met.append(print_target(case, ratios(cpu), _MOST_CPU, "times that for the same ones", detail))
    return all(met)


def _cost(stage: Stage, database: Database, shape: _Partial) -> Cost:
    with stage.topic() as topic:
        cost = stage.flowing_mirror(database, topic)
        if (count := sum(1 for _ in stage.reader.messages(topic))) != shape.rows:
            raise WrongOutputError(f"{count:,} records for {shape.rows:,} partial rows")
        for record in islice(stage.reader.stream(topic), _CHECKED_ROWS):
            _check(shape, record.value)
        return cost


def _check(shape: _Partial, value: dict[str, Any]) -> None:
    table, number = int(value["tbname"][1:]), value["ts"] - FIRST_MS
    written = {f"c{column}": shape.value(table, number, column) for column in shape.chosen(table, number)}
    names = list(shape.avro_types())
    wanted = dict.fromkeys(names) | written | {"_unset": ",".join(n for n in names if n not in written)}
    if not wanted.items() <= value.items():
        raise WrongOutputError(f"The record of d{table} at {value['ts']} is not {written}")
