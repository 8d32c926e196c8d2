"""JSON tags as text. TMQ hands them over in the server's own form, and SQL as text."""

import json
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from bridge.blocks.columns import DamagedError, Layout, Type
from bridge.records.documents import json_text
from bridge.records.families import Family

_OBJECT, _WIDE_INDEX = 0x40, 0x20
_OBJECT_HEADER = struct.Struct("<BHHi")


def reader(family: Family, layout: Layout, index: int) -> Callable[[bytes], bytes | None]:
    """For a JSON column of a block. A tag gets the same text from history as from the stream."""
    if not layout.stored:
        return from_packed
    return partial(_respelled, layout.members.get(index)) if family.is_query else from_text


@lru_cache(maxsize=4096)
def from_packed(cell: bytes) -> bytes | None:
    value: Any
    try:
        if cell[0] & _OBJECT:
            value = _object(cell) or None
        elif cell[0] == Type.NCHAR:
            value = cell[3:].decode("utf-32-le")
        else:
            value = _scalar(cell, 0)
    except (IndexError, struct.error):
        raise DamagedError("a JSON tag leaves its cell") from None
    return _text(value)


def from_text(cell: bytes | None) -> bytes | None:
    return None if cell == b"null" else cell


@lru_cache(maxsize=4096)
def _respelled(member: str | None, cell: bytes) -> bytes | None:
    try:
        value = json.loads(cell, strict=False, parse_int=_number, parse_float=_number)
    except json.JSONDecodeError:
        raise DamagedError("a JSON tag is not JSON") from None
    if member is not None:
        value = value.get(member) if isinstance(value, dict) else None
    return _text(None if value == {} else value)


def _text(value: Any) -> bytes | None:
    return None if value is None else json_text(value)


def _number(spelled: str | float) -> int | float:
    """The server keeps every number as a double, and prints whole ones without a point."""
    number = float(spelled)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _object(cell: bytes) -> dict[str, Any]:
    flags, _, count, _ = _OBJECT_HEADER.unpack_from(cell)
    index = struct.Struct(f"<{count}{'H' if flags & _WIDE_INDEX else 'B'}")
    entries = {}
    for position in index.unpack_from(cell, _OBJECT_HEADER.size):
        key, at = _sized(cell, _OBJECT_HEADER.size + index.size + position)
        entries[key[:-1].decode()] = _scalar(cell, at)
    return entries


def _scalar(cell: bytes, at: int) -> Any:
    match cell[at]:
        case Type.NULL:
            return None
        case Type.BOOL:
            return cell[at + 1] != 0
        case Type.DOUBLE:
            return _number(struct.unpack_from("<d", cell, at + 1)[0])
        case Type.NCHAR:
            return _sized(cell, at + 1)[0].decode("utf-32-le")
    raise DamagedError("a JSON tag holds an unknown type")


def _sized(cell: bytes, at: int) -> tuple[bytes, int]:
    size = shift = 0
    while True:
        size |= (cell[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if cell[at - 1] < 0x80:
            break
    if at + size > len(cell):
        raise IndexError
    return cell[at : at + size], at + size
