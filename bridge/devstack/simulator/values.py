"""Turns SQL literals into stored values.

NCHAR is stored as text, the other sized types as bytes, a decimal unscaled, and JSON as a dict.
"""

import json
import re
import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import DECIMALS, PACKED, Column, Type
from bridge.devstack.simulator.geometry import to_wkb
from bridge.devstack.simulator.tokens import is_text, unquote

Row = tuple[Any, ...]

_EXACT = Context(prec=100, rounding=ROUND_HALF_UP)
_UNITS_NS = {"b": 1, "u": 10**3, "a": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_UNITS_NS |= {"d": 24 * _UNITS_NS["h"], "w": 168 * _UNITS_NS["h"]}


def to_bytes(text: str) -> bytes:
    """A lone surrogate stands for a raw byte, which is how a test writes a VARCHAR that is not UTF-8."""
    return text.encode(errors="surrogateescape")


@lru_cache(maxsize=1024)
def reader(column: Column, precision: int, now_ns: int) -> Callable[[str], Any]:
    convert = _converter(column, precision, now_ns)

    def read(token: str) -> Any:
        if len(token) == 4 and token.lower() == "null":
            return None
        try:
            return convert(token)
        except (ValueError, ArithmeticError, KeyError):
            raise Code.INVALID_VALUE(f"{token[:40]} is no {column.type_name} for {column.name}") from None

    return read


def _converter(column: Column, precision: int, now_ns: int) -> Callable[[str], Any]:
    kind = column.type
    if kind == Type.TIMESTAMP:
        return lambda token: timestamp(token, precision, now_ns)
    if kind == Type.BOOL:
        return _boolean
    if kind == Type.DOUBLE:
        return lambda token: float(unquote(token))
    if kind == Type.FLOAT:
        return lambda token: struct.unpack("<f", struct.pack("<f", float(unquote(token))))[0]
    if kind in DECIMALS:
        return lambda token: _within(
            _scaled(token, column.scale), 1 - 10**column.precision, 10**column.precision
        )
    if kind in PACKED:
        letter, size = PACKED[kind]
        low = 0 if letter.isupper() else -(256**size) // 2
        high = low + 256**size
        return lambda token: _within(int(token) if token.isdigit() else _scaled(token, 0), low, high)
    if kind == Type.JSON:
        return _json
    return lambda token: _sized(column, token)


def _within(value: int, low: int, high: int) -> int:
    if not low <= value < high:
        raise ValueError(value)
    return value


def _scaled(token: str, scale: int) -> int:
    return int(_EXACT.quantize(_EXACT.scaleb(Decimal(unquote(token)), scale), Decimal(1)))


def _boolean(token: str) -> bool:
    word = unquote(token).lower()
    return word == "true" if word in ("true", "false") else float(word) != 0


def timestamp(token: str, precision: int, now_ns: int, zone: tzinfo = UTC) -> int:
    text = unquote(token)
    if text.lstrip("+-").isdigit():
        return _within(int(text), -(2**63), 2**63)
    if re.fullmatch(r"now([-+]\d+[a-z])*", text.lower()):
        steps = re.findall(r"([-+]\d+)([a-z])", text.lower())
        nanoseconds = now_ns + sum(int(count) * _UNITS_NS[unit] for count, unit in steps)
    else:
        # `datetime` would drop the digits after the sixth.
        fraction = re.search(r"\.(\d+)", text)
        moment = datetime.fromisoformat(text.replace(fraction[0], "") if fraction else text)
        since = moment.replace(tzinfo=moment.tzinfo or zone) - datetime.fromtimestamp(0, UTC)
        nanoseconds = since // timedelta(seconds=1) * 10**9
        nanoseconds += int(fraction[1].ljust(9, "0")[:9]) if fraction else 0
    return nanoseconds // (10**6, 10**3, 1)[precision]


def _json(token: str) -> dict[str, Any] | None:
    value = json.loads(unquote(token).strip() or "null", parse_int=float)
    if value is not None and (
        not isinstance(value, dict) or any(isinstance(item, dict | list) for item in value.values())
    ):
        raise ValueError(token)
    return value or None


def _sized(column: Column, token: str) -> str | bytes:
    if not is_text(token):
        _boolean(token)  # Only numbers and truth values may go without quotes.
    text = unquote(token)
    value: str | bytes
    if column.type == Type.NCHAR:
        value = text
    elif column.type == Type.GEOMETRY:
        value = to_wkb(text)
    elif column.type != Type.VARCHAR and text.startswith("\\x"):
        value = bytes.fromhex(text[2:])
    else:
        value = to_bytes(text)
    if column.type != Type.BLOB and len(value) > column.length:
        raise Code.TOO_LONG(column.name)
    return value
