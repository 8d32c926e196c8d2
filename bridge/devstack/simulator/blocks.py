"""Writes raw blocks, the form that rows have in TMQ payloads and in SQL results."""

import json
import struct
from collections.abc import Sequence
from typing import Any

from bridge.devstack.simulator.columns import DECIMALS, PACKED, Column, Type
from bridge.devstack.simulator.encoding import content, internal_json
from bridge.devstack.simulator.values import Row

_HEAD = struct.Struct("<iiiiIQ")


class Layout:
    """Writes blocks of one list of columns."""

    def __init__(self, columns: Sequence[Column], *, tmq: bool) -> None:
        self._types = [column.type for column in columns]
        self._tmq = tmq
        self._fields = b"".join(map(_field, columns))

    def block(self, rows: Sequence[Row]) -> bytes:
        columns = zip(self._types, zip(*rows, strict=True), strict=True)
        parts = [self._column(kind, values) for kind, values in columns]
        lengths = struct.pack(f"<{len(parts)}i", *[len(data) for _, data in parts])
        body = b"".join([self._fields, lengths, *[nulls + data for nulls, data in parts], b"\0"])
        version = 2 if self._tmq else 1
        return _HEAD.pack(version, _HEAD.size + len(body), len(rows), len(parts), 1 << 31, 0) + body

    def _column(self, kind: Type, values: Sequence[Any]) -> tuple[bytes, bytes]:
        if kind not in PACKED and kind not in (Type.DECIMAL, Type.NULL):
            return self._variable(kind, values)
        bitmap = bytearray((len(values) + 7) // 8)
        if None in values:
            for row, value in enumerate(values):
                bitmap[row // 8] |= (value is None) << (7 - row % 8)
            values = [0 if value is None else value for value in values]
        if kind in PACKED:
            return bytes(bitmap), struct.pack(f"<{len(values)}{PACKED[kind][0]}", *values)
        size = 16 if kind == Type.DECIMAL else 0
        return bytes(bitmap), b"".join(value.to_bytes(size, "little", signed=True) for value in values)

    def _variable(self, kind: Type, values: Sequence[Any]) -> tuple[bytes, bytes]:
        offsets, data = [], bytearray()
        for value in values:
            offsets.append(-1 if value is None else len(data))
            if value is None:
                continue
            if kind == Type.JSON and self._tmq:
                data += internal_json(value)
            else:
                cell = json_text(value).encode() if kind == Type.JSON else content(value)
                data += len(cell).to_bytes(4 if kind == Type.BLOB else 2, "little") + cell
        return struct.pack(f"<{len(offsets)}i", *offsets), bytes(data)


def json_text(tag: Any) -> str:
    if not isinstance(tag, dict):
        return f"{tag:.9f}" if isinstance(tag, float) else json.dumps(tag, ensure_ascii=False)
    members = {key: plain_number(value) for key, value in sorted(tag.items())}
    return json.dumps(members, ensure_ascii=False, separators=(",", ":"))


def plain_number(value: Any) -> Any:
    """The server prints a whole double of up to 15 digits as an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def _field(column: Column) -> bytes:
    if column.type in DECIMALS:
        return bytes([column.type, column.scale, column.precision, 0, column.width])
    return struct.pack("<Bi", column.type, column.width)
