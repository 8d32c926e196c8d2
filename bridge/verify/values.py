"""Brings a value from SQL, Avro or JSON into one form, in which equal values are identical."""

import base64
import json
import re
import struct
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from bridge.config.mapping import MappingSettings
from bridge.verify.scope import Column

Convert = Callable[[Any], Any]
"""Never given a NULL. None in its place means that the value has its form already."""

_BINARY = ("VARBINARY", "BLOB", "MEDIUMBLOB", "GEOMETRY")
_WIDE = ("BIGINT", "BIGINT UNSIGNED")
_SINGLE = struct.Struct("<f")
_MOMENT = re.compile(r"([-+]?\d+)-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)")
_EPOCH = date(1970, 1, 1).toordinal()
# The calendar repeats after 400 years, which takes `date` to any year that a timestamp can have.
_ERA_YEARS, _ERA_DAYS = 400, 146_097


class UnreadableError(Exception):
    """A value is not what its encoding says."""


def from_sql(column: Column, mapping: MappingSettings) -> Convert | None:
    if column.type == "VARCHAR":
        return None if mapping.charset == "bytes" else partial(_text, mapping.charset)
    return _shared(column)


def from_avro(column: Column) -> Convert | None:
    return int if column.type == "BIGINT UNSIGNED" else _shared(column)


def from_json(column: Column, mapping: MappingSettings, precision: int) -> Convert | None:
    if column.type == "TIMESTAMP":
        return int if mapping.timestamps == "long" else partial(_ticks, precision)
    if column.type in _BINARY or (column.type == "VARCHAR" and mapping.charset == "bytes"):
        return partial(base64.b64decode, validate=True)
    if column.type in _WIDE:
        return int
    return {"FLOAT": _single, "DOUBLE": float}.get(column.type) or _shared(column)


def same(one: Any, other: Any) -> bool:
    """NaN equals NaN, and neither 0.0 and -0.0 nor 1 and True are equal."""
    return type(one) is type(other) and (repr(one) == repr(other) if type(one) is float else one == other)


def time_text(ticks: int, precision: int) -> str:
    digits = 3 + 3 * precision
    seconds, fraction = divmod(ticks, 10**digits)
    days, second = divmod(seconds, 86_400)
    eras, days = divmod(days, _ERA_DAYS)
    day = date.fromordinal(_EPOCH + days)
    year = day.year + eras * _ERA_YEARS
    return (
        f"{year:{'04d' if 0 <= year <= 9999 else '+07d'}}-{day:%m-%d}"
        f"T{second // 3600:02d}:{second // 60 % 60:02d}:{second % 60:02d}.{fraction:0{digits}d}Z"
    )


def _shared(column: Column) -> Convert | None:
    return _decimal if column.type.startswith("DECIMAL") else _json if column.type == "JSON" else None


def _text(charset: str, data: bytes) -> str | bytes:
    try:
        return data.decode(charset)
    except UnicodeError:
        return data


def _single(number: float | str) -> float:
    return float(_SINGLE.unpack(_SINGLE.pack(float(number)))[0])


def _decimal(number: Decimal | str) -> str:
    text = format(Decimal(number), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


@lru_cache(maxsize=4096)
def _json(text: str) -> str | None:
    """SQL prints a lone number with 9 decimals, and one in an object with as few as 15 digits."""
    value = json.loads(text, strict=False, parse_int=float)
    if isinstance(value, float):
        value = round(value, 9)
    elif isinstance(value, dict):
        value = {k: float(f"{v:.15g}") if isinstance(v, float) else v for k, v in value.items()} or None
    return None if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)


def _ticks(precision: int, text: str) -> int:
    moment, _, fraction = text.partition(".")
    digits = 3 + 3 * precision
    if fraction[digits:] != "Z":
        raise ValueError(text)
    return _seconds(moment) * int(10**digits) + int(fraction[:digits])


@lru_cache(maxsize=4096)
def _seconds(moment: str) -> int:
    if not (found := _MOMENT.fullmatch(moment)):
        raise ValueError(moment)
    year, month, day, hour, minute, second = map(int, found.groups())
    eras, year = divmod(year - 2000, _ERA_YEARS)
    days = date(2000 + year, month, day).toordinal() - _EPOCH + eras * _ERA_DAYS
    return days * 86_400 + hour * 3600 + minute * 60 + second
