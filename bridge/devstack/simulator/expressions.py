"""Select lists and conditions: columns, `tbname`, constants, JSON members, casts and operators."""

import operator
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from bridge.devstack.simulator.columns import DECIMALS, PACKED, Column, Type
from bridge.devstack.simulator.storage import Schema
from bridge.devstack.simulator.tokens import Tokens, is_text, unquote
from bridge.devstack.simulator.values import to_bytes

Cells = Mapping[int, Any]
"""A row's columns and tags by id, with the table's name under `TBNAME`. A missing one is NULL."""
Condition = Callable[[Cells], bool]

TBNAME = -1

_PRECEDENCE = (("&",), ("+", "-"), ("*", "/", "%"))
"""From the operator that binds least."""
_ON_DOUBLES: dict[str, Callable[[float, float], float | None]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else None,
    # The server's remainder is not exact beyond 2**53.
    "%": lambda a, b: a - _truncated(a / b) * b if b else None,
}
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, slots=True)
class Expression:
    column: Column
    value: Callable[[Cells], Any]

    def comparable(self, cells: Cells) -> Any:
        value = self.value(cells)
        if value is not None and self.column.type in DECIMALS:
            return float(Decimal(value).scaleb(-self.column.scale))
        return to_bytes(value) if isinstance(value, str) else value


class Expressions:
    """Parses expressions over one table, and notes the columns that they use."""

    def __init__(self, tokens: Tokens, schema: Schema) -> None:
        self._tokens = tokens
        self._schema = schema
        self.used: set[int] = set()
        self._mentions: list[int] = []
        self._table_tests: list[Condition] = []

    def select_list(self, *, star_has_tags: bool) -> list[Expression]:
        def item() -> list[Expression]:
            if not self._tokens.take("*"):
                return [self._named()]
            return [self._cell(c) for c in self._schema.columns + self._schema.tags * star_has_tags]

        return [expression for items in self._tokens.listed(item) for expression in items]

    def where(self) -> Condition:
        if not self._tokens.take("where"):
            return lambda _: True
        return self._any(self._table_tests)

    def admits(self, table: Cells) -> bool:
        """Whether a table passes those parts of the WHERE clause that test only its name and tags."""
        return all(test(table) for test in self._table_tests)

    def _named(self) -> Expression:
        tokens, start = self._tokens, self._tokens.at
        expression = self._arithmetic()
        name = expression.column.name or tokens.text_since(start)
        if tokens.take("as") or tokens.peek() not in (",", "from"):
            name = tokens.name()
        return replace(expression, column=replace(expression.column, name=name))

    def _arithmetic(self, level: int = 0) -> Expression:
        if level == len(_PRECEDENCE):
            return self._operand()
        left = self._arithmetic(level + 1)
        while self._tokens.peek() in _PRECEDENCE[level]:
            left = self._combined(left, self._tokens.next(), self._arithmetic(level + 1))
        return left

    def _combined(self, left: Expression, sign: str, right: Expression) -> Expression:
        """`&` gives a BIGINT. Every other operator works on doubles, whatever its operands are."""
        types = {left.column.type, right.column.type}
        if types - (PACKED.keys() - DECIMALS) or (Type.TIMESTAMP in types and sign in "+-"):
            raise self._tokens.refusal()

        def value(cells: Cells) -> float | None:
            a, b = left.value(cells), right.value(cells)
            if a is None or b is None:
                return None
            return _bigint(a) & _bigint(b) if sign == "&" else _ON_DOUBLES[sign](float(a), float(b))

        return Expression(Column("", Type.BIGINT if sign == "&" else Type.DOUBLE), value)

    def _operand(self) -> Expression:
        tokens = self._tokens
        word = tokens.peek()
        if word in ("null", "true", "false") or is_text(word) or word.lstrip("+-")[:1].isdigit():
            column, constant = self._constant()
            return Expression(column, lambda _: constant)
        if tokens.take("("):
            inner = self._arithmetic()
            tokens.expect(")")
            return inner
        if tokens.take("tbname"):
            return self._cell(Column("tbname", Type.VARCHAR, 270, id=TBNAME))
        if tokens.take("cast ("):
            return self._cast()
        if tokens.take("crc32 ("):
            return self._crc32()
        if tokens.take("case when"):
            return self._case()
        column = self._schema.find(tokens.name())
        whole = self._cell(column)
        if column.type != Type.JSON or not tokens.take("->"):
            return whole
        key = unquote(tokens.next())
        return Expression(Column("", Type.JSON), lambda cells: (whole.value(cells) or {}).get(key))

    def _case(self) -> Expression:
        """One condition, and a constant if it fails."""
        holds = self._any()
        self._tokens.expect("then")
        if_so = self._arithmetic()
        self._tokens.expect("else")
        _, if_not = self._constant()
        self._tokens.expect("end")
        return Expression(if_so.column, lambda cells: if_so.value(cells) if holds(cells) else if_not)

    def _crc32(self) -> Expression:
        inner = self._arithmetic()
        self._tokens.expect(")")
        if inner.column.type not in (Type.VARCHAR, Type.NCHAR):
            raise self._tokens.refusal()

        def value(cells: Cells) -> int | None:
            text = inner.value(cells)
            return (
                None
                if text is None
                else zlib.crc32(text.encode("utf-32-le") if isinstance(text, str) else text)
            )

        return Expression(Column("", Type.INT_UNSIGNED), value)

    def _cast(self) -> Expression:
        """To BIGINT, or from text to its bytes."""
        tokens = self._tokens
        inner = self._arithmetic()
        if inner.column.type in {*PACKED, *DECIMALS, Type.VARCHAR, Type.NCHAR} and tokens.take("as bigint )"):
            return Expression(Column("", Type.BIGINT), lambda cells: _cast(inner.column, inner.value(cells)))
        if inner.column.type not in (Type.VARCHAR, Type.NULL) or not tokens.take("as varbinary ("):
            raise tokens.refusal()
        length = tokens.integer()
        tokens.expect(") )")
        return Expression(
            Column("", Type.VARBINARY, length), lambda cells: (v := inner.value(cells)) and v[:length]
        )

    def _constant(self) -> tuple[Column, Any]:
        token = self._tokens.next()
        word = token.lower()
        if is_text(token):
            text = to_bytes(unquote(token))
            return Column("", Type.VARCHAR, len(text)), text
        if word == "null":
            return Column("", Type.NULL), None
        if word in ("true", "false"):
            return Column("", Type.BOOL), word == "true"
        if word.lstrip("+-").isdigit():
            return Column("", Type.BIGINT), int(word)
        try:
            return Column("", Type.DOUBLE), float(word)
        except ValueError:
            raise self._tokens.refusal() from None

    def _cell(self, column: Column) -> Expression:
        self.used.add(column.id)
        self._mentions.append(column.id)
        return Expression(column, lambda cells: cells.get(column.id))

    def _any(self, table_tests: list[Condition] | None = None) -> Condition:
        """`table_tests` is given the tests that every row must pass, and that need no row."""
        found: list[Condition] = []
        parts = [self._all(found)]
        while self._tokens.take("or"):
            parts.append(self._all([]))
        if len(parts) > 1:
            return lambda cells: any(part(cells) for part in parts)
        if table_tests is not None:
            table_tests += found
        return parts[0]

    def _all(self, table_tests: list[Condition]) -> Condition:
        parts: list[Condition] = []
        while not parts or self._tokens.take("and"):
            before = len(self._mentions)
            parts.append(self._test())
            if {column.id for column in self._schema.columns}.isdisjoint(self._mentions[before:]):
                table_tests.append(parts[-1])
        return parts[0] if len(parts) == 1 else lambda cells: all(part(cells) for part in parts)

    def _test(self) -> Condition:
        tokens = self._tokens
        if tokens.take("("):
            inner = self._any()
            tokens.expect(")")
            return inner
        left = self._arithmetic()
        if tokens.take("is null"):
            return lambda cells: left.value(cells) is None
        if tokens.take("is not null"):
            return lambda cells: left.value(cells) is not None
        if tokens.take("in"):
            allowed = {value for _, value in tokens.bracketed(self._constant)} - {None}
            return lambda cells: left.comparable(cells) in allowed
        if tokens.peek() not in _COMPARISONS:
            raise tokens.refusal()
        compare = _COMPARISONS[tokens.next()]
        if left.column.type == Type.TIMESTAMP and is_text(tokens.peek()):
            ticks = tokens.time()
            right = Expression(left.column, lambda _: ticks)
        else:
            right = self._arithmetic()
        types = {left.column.type, right.column.type}
        # The real server would cast one side.
        if Type.JSON not in types and len({t in PACKED or t in DECIMALS for t in types}) > 1:
            raise tokens.refusal()

        def test(cells: Cells) -> bool:
            a, b = left.comparable(cells), right.comparable(cells)
            if a is None or b is None or isinstance(a, bytes) != isinstance(b, bytes):
                return False
            return bool(compare(a, b))

        return test


def wrapped(number: int) -> int:
    """As a BIGINT holds it after an overflow."""
    return (number + 2**63) % 2**64 - 2**63


def _truncated(number: float) -> int:
    """As x86 turns a double into 64 bits."""
    return int(number) if -(2**63) <= number < 2**63 else -(2**63)


def _bigint(number: float) -> int:
    return _truncated(number) if isinstance(number, float) else wrapped(int(number))


def _cast(column: Column, value: Any) -> int | None:
    if value is None:
        return None
    if column.type in DECIMALS:
        return wrapped(int(Decimal(f"{value}e-{column.scale}").to_integral_value(ROUND_HALF_UP)))
    if isinstance(value, str | bytes):
        digits = re.match(rb"\s*[-+]?\d+", to_bytes(value) if isinstance(value, str) else value)
        return max(-(2**63), min(int(digits[0]), 2**63 - 1)) if digits else 0
    return _bigint(value)
