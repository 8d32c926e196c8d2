"""Brings a value from SQL, Avro, JSON or line protocol into one form, in which equal values are identical."""

import base64
import json
import re
import struct
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Self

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


class Tag(str):
    """The value of a tag in line protocol."""


class Quoted(str):
    """The value of a string field in line protocol."""

    kind: str
    """The letter in front of its quotes, if any."""

    def __new__(cls, kind: str, text: str) -> Self:
        quoted = super().__new__(cls, text)
        quoted.kind = kind
        return quoted


def from_sql(column: Column, mapping: MappingSettings) -> Convert | None:
    if column.type == "VARCHAR":
        return None if mapping.charset == "bytes" else partial(_text, mapping.charset)
    return _shared(column)


def from_avro(column: Column, mapping: MappingSettings, precision: int) -> Convert | None:
    if column.type == "TIMESTAMP" and (unit := mapping.written_precision(precision)) != precision:
        return partial(_stored_ticks, unit, precision)
    return int if column.type == "BIGINT UNSIGNED" else _shared(column)


def from_line(column: Column, mapping: MappingSettings, precision: int) -> Convert:
    is_tdengine = mapping.format == "tdengine-line"
    if _is_binary(column, mapping):
        return lambda text: bytes.fromhex(text.removeprefix("\\x"))
    if column.type in ("VARCHAR", "NCHAR", "JSON"):
        return partial(_line_text, is_tdengine and column.type == "VARCHAR", _shared(column) or str)
    if column.type == "BOOL":
        return lambda text: bool(("false", "true").index(text))
    if column.type == "TIMESTAMP":
        unit = mapping.written_precision(precision)
        return lambda text: _stored_ticks(unit, precision, int(text.removesuffix("i")))
    convert: Convert = {"FLOAT": _single, "DOUBLE": float}.get(column.type) or _shared(column) or int
    return partial(_line_number, _suffix(column.type, is_tdengine), convert)


def from_json(column: Column, mapping: MappingSettings, precision: int) -> Convert | None:
    if column.type == "TIMESTAMP":
        return partial(_json_time, mapping.written_precision(precision), precision, mapping.timestamps)
    if _is_binary(column, mapping):
        return partial(base64.b64decode, validate=True)
    if column.type in _WIDE:
        return int
    return {"FLOAT": _single, "DOUBLE": float}.get(column.type) or _shared(column)


def stored_range(
    first: int | str, last: int | str, mapping: MappingSettings, precision: int
) -> tuple[int, int]:
    """Gives the timestamps, in the database's precision, that lie between two times of a record."""
    unit = mapping.written_precision(precision)
    start, end = (_json_time(unit, unit, mapping.timestamps, time) for time in (first, last))
    return -(-start * 1000**precision // 1000**unit), end * 1000**precision // 1000**unit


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


def _is_binary(column: Column, mapping: MappingSettings) -> bool:
    return column.type in _BINARY or (column.type == "VARCHAR" and mapping.charset == "bytes")


def _line_text(has_quoted_tags: bool, convert: Convert, text: str) -> Any:
    if has_quoted_tags and isinstance(text, Tag):
        if len(text) < 2 or text[0] != '"' or text[-1] != '"':
            return f"{text} (not quoted)"
        text = text[1:-1]
    return convert(str(text))


def _suffix(type_: str, is_tdengine: bool) -> str:
    """Gives what follows a number in line protocol. Only TDengine's dialect tells the width."""
    if "INT" not in type_:
        return {"FLOAT": "f32", "DOUBLE": "f64"}.get(type_, "") if is_tdengine else ""
    letter = "u" if type_.endswith("UNSIGNED") else "i"
    width = "64" if type_ in _WIDE else "32"
    return letter + width if is_tdengine else letter


def _line_number(suffix: str, convert: Convert, text: str) -> Any:
    if isinstance(text, Tag):
        return convert(text)
    if isinstance(text, Quoted) or not text.endswith(suffix):
        raise ValueError(text)
    return convert(text.removesuffix(suffix))


def _json_time(unit: int, precision: int, style: str, time: int | str) -> int:
    ticks = int(time) if style == "long" or isinstance(time, int) else _ticks(unit, time)
    return ticks if unit == precision else _stored_ticks(unit, precision, ticks)


def _stored_ticks(unit: int, precision: int, ticks: int) -> int:
    """Converts from the record's unit into the database's precision."""
    stored, rest = divmod(ticks * int(1000**precision), int(1000**unit))
    if rest:
        raise ValueError(ticks)
    return stored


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
