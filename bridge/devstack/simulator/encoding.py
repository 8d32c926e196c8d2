"""TDengine's variable-length numbers, strings and tag objects."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from bridge.devstack.simulator.columns import PACKED, Type
from bridge.devstack.simulator.values import to_bytes


def unsigned(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def signed(number: int) -> bytes:
    return unsigned(number * 2 if number >= 0 else -number * 2 - 1)


def counted(data: bytes) -> bytes:
    return unsigned(len(data)) + data


def string(text: str) -> bytes:
    return counted(to_bytes(text) + b"\0")


def content(value: str | bytes) -> bytes:
    return value.encode("utf-32-le") if isinstance(value, str) else value


def tag_entry(key: bytes, kind: Type, value: Any) -> bytes:
    if kind == Type.NULL:
        return key + bytes(3)
    body = struct.pack("<" + PACKED[kind][0], value) if kind in PACKED else counted(content(value))
    return key + bytes([kind]) + body


def tag_object(entries: Sequence[bytes], flags: int = 0) -> bytes:
    body = b"".join(entries)
    starts = list(accumulate(map(len, entries), initial=0))[:-1]
    wide = len(body) > 127
    index = struct.pack(f"<{len(starts)}{'h' if wide else 'B'}", *starts)
    head = struct.pack("<Bhhi", flags | 0x20 * wide, 9 + len(index) + len(body), len(entries), 1)
    return head + index + body


def internal_json(value: Any) -> bytes:
    """A JSON tag, or one of its members, as a TMQ payload holds it."""
    if isinstance(value, dict):
        return tag_object([tag_entry(string(k), _json_type(v), v) for k, v in sorted(value.items())], 0x40)
    kind = _json_type(value)
    if kind == Type.NCHAR:
        return struct.pack("<BH", kind, len(value) * 4) + content(value)
    return bytes([kind]) + (struct.pack("<" + PACKED[kind][0], value) if kind in PACKED else b"")


def _json_type(value: Any) -> Type:
    return {bool: Type.BOOL, float: Type.DOUBLE, str: Type.NCHAR}.get(type(value), Type.NULL)
