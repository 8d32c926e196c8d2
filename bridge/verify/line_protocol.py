"""Parses line protocol, in InfluxDB's dialect and in TDengine's."""

import re
from dataclasses import dataclass

from bridge.verify.values import Quoted, Tag, UnreadableError

_NAME = r"(?:\\[,= ]|[^,= ])+"
_MEASUREMENT = re.compile(r"(?:\\[, ]|[^, ])+")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_FIELD = re.compile(rf'({_NAME})=(?:([LB]?)"((?:\\.|[^"\\])*)"|([^, "]+))([, ])', re.DOTALL)
_TIME = re.compile(r"-?\d+")
_IN_NAME = re.compile(r"\\([,= ])")
_IN_STRING = re.compile(r'\\(["\\])')


@dataclass(frozen=True, slots=True)
class Point:
    measurement: str
    values: dict[str, str]
    """Tags and fields. A number keeps its suffix."""
    time: str


def parse(data: bytes) -> Point:
    try:
        line = data.decode()
    except UnicodeError:
        raise UnreadableError("it is not UTF-8") from None
    if not (measurement := _MEASUREMENT.match(line)):
        raise UnreadableError("it is no line protocol")
    values: dict[str, str] = {}
    at = measurement.end()
    while tag := _TAG.match(line, at):
        values[_plain(tag[1])], at = Tag(_plain(tag[2])), tag.end()
    separator, at = "," if line[at : at + 1] == " " else "", at + 1
    while separator == "," and (field := _FIELD.match(line, at)):
        name, kind, text, number, separator = field.groups()
        values[_plain(name)], at = number or Quoted(kind, _IN_STRING.sub(r"\1", text)), field.end()
    if separator != " " or not _TIME.fullmatch(line, at):
        raise UnreadableError("it is no line protocol")
    return Point(_plain(measurement[0]), values, line[at:])


def _plain(name: str) -> str:
    return _IN_NAME.sub(r"\1", name) if "\\" in name else name
