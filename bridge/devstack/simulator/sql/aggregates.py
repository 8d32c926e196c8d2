"""Aggregates: of all rows or of each table's, over all time or for each window."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.columns import DECIMALS, PACKED, Column, Type
from bridge.devstack.simulator.expressions import Cells, Expression, Expressions, wrapped
from bridge.devstack.simulator.storage import Schema
from bridge.devstack.simulator.tokens import Tokens

_WSTART = -2
_FUNCTIONS = ("count", "sum", "min", "max", "first", "last")
_NUMBERS = PACKED.keys() - DECIMALS - {Type.TIMESTAMP, Type.BOOL}
# Days and longer units begin at midnight in the client's zone.
_UNITS_NS = {"b": 1, "u": 10**3, "a": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}


@dataclass(frozen=True, slots=True)
class _Call:
    function: str
    argument: Expression
    reduce: Callable[[list[Any]], Any]
    """Takes the values that are not NULL, in the order of time."""

    def result(self, rows: Sequence[Cells]) -> Any:
        values = [value for value in map(self.argument.value, rows) if value is not None]
        return self.reduce(values) if values or self.function == "count" else None


class Aggregates(Expressions):
    """Parses expressions that may have aggregate functions. Each result becomes a cell of its group."""

    def __init__(self, tokens: Tokens, schema: Schema) -> None:
        super().__init__(tokens, schema)
        self.calls: dict[int, _Call] = {}
        """By the id of the cell that holds the result."""
        self.by_table = False
        self._window: int | None = None

    def grouping(self, precision: int) -> None:
        """Reads `[PARTITION BY tbname] [INTERVAL(n)]`."""
        tokens = self._tokens
        self.by_table = tokens.take("partition by tbname")
        if self.calls and tokens.take("interval ("):
            found = re.fullmatch(r"(\d+)([buasmh]?)", tokens.next())
            tick_ns = 1000 ** (2 - precision)
            self._window = int(found[1]) * _UNITS_NS.get(found[2], tick_ns) // tick_ns if found else 0
            if not self._window:
                raise tokens.refusal()
            tokens.expect(")")
        elif _WSTART in self.used:
            raise StatementError(0x2658, "_WSTART can only be used in window query")

    def groups(self, shared: Cells, rows: Iterable[Cells]) -> Iterator[Cells]:
        """One partition's results. With no row it has none, unless it is counted and has no windows."""
        time = self._schema.columns[0].id
        windows: dict[int, list[Cells]] = defaultdict(list)
        if not self._window and any(call.function == "count" for call in self.calls.values()):
            windows[0] = []
        needs_order = self._window or any(c.function in ("first", "last") for c in self.calls.values())
        for row in sorted(rows, key=lambda row: row[time]) if needs_order else rows:
            windows[row[time] // self._window * self._window if self._window else 0].append(row)
        for start, members in windows.items():
            yield {**shared, _WSTART: start} | {at: call.result(members) for at, call in self.calls.items()}

    def _operand(self) -> Expression:
        tokens = self._tokens
        if tokens.take("_wstart"):
            return self._cell(Column("_wstart", Type.TIMESTAMP, id=_WSTART))
        function = tokens.peek()
        if function not in _FUNCTIONS or not tokens.take(f"{function} ("):
            return super()._operand()
        outside = set(self.used)
        if function == "count" and tokens.take("*"):
            argument = Expression(Column("", Type.BOOL), lambda _: True)
        else:
            argument = self._arithmetic()
        tokens.expect(")")
        # What is left in `used` is what the select list names outside its functions.
        self.used = outside
        column, reduce = _reducer(function, argument.column)
        at = _WSTART - 1 - len(self.calls)
        self.calls[at] = _Call(function, argument, reduce)
        return Expression(column, lambda cells: cells[at])


def _reducer(function: str, column: Column) -> tuple[Column, Callable[[list[Any]], Any]]:
    same = Column("", column.type, column.length, column.precision, column.scale)
    if function == "count":
        return Column("", Type.BIGINT), len
    if function in ("first", "last"):
        return same, lambda values: values[0 if function == "first" else -1]
    # So the server refuses MIN(ts). It would take a decimal or text, which the simulator does not.
    if column.type not in _NUMBERS:
        raise StatementError(0x2802, f"Invalid parameter data type : {function}")
    if function != "sum":
        return same, min if function == "min" else max
    if column.type in (Type.FLOAT, Type.DOUBLE):
        return Column("", Type.DOUBLE), sum
    if PACKED[column.type][0].isupper():
        return Column("", Type.BIGINT_UNSIGNED), lambda values: sum(values) % 2**64
    return Column("", Type.BIGINT), lambda values: wrapped(sum(values))
