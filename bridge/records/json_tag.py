"""JSON tags as text. TMQ hands them over in the server's own form, and SQL as text."""

import json
import struct
from functools import lru_cache
from typing import Any

from bridge.records.columns import DamagedError, Type

_OBJECT, _WIDE_INDEX = 0x40, 0x20
_OBJECT_HEADER = struct.Struct("<BHHi")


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
    return None if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def from_text(cell: bytes | None) -> bytes | None:
    return None if cell == b"null" else cell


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
            (number,) = struct.unpack_from("<d", cell, at + 1)
            # The server keeps every number as a double, and prints whole ones without a point.
            return int(number) if number.is_integer() and abs(number) < 1e15 else number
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
