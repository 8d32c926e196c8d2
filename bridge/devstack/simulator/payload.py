"""Writes the raw payload of a data message."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from bridge.devstack.simulator.blocks import Layout
from bridge.devstack.simulator.columns import Column, Type
from bridge.devstack.simulator.encoding import counted, signed, string
from bridge.devstack.simulator.values import Row


class Part(NamedTuple):
    """One block. Those of a query topic have no table."""

    columns: tuple[Column, ...]
    rows: list[Row]
    table: str | None


def data_payload(
    start: int, end: int, precision: int, parts: Sequence[Part], created: Sequence[bytes]
) -> bytes:
    named = parts[0].table is not None
    out = [struct.pack("<BiBqBqi??", 100, 18, 0x11, start, 0x11, end, len(parts), named, True)]
    columns = None
    for part in parts:
        if part.columns != columns:
            columns = part.columns
            layout, schema = Layout(columns, tmq=True), _schema(columns, named)
        head = struct.pack("<q", 1) + struct.pack(">qBB", len(part.rows), 0, precision)
        out += [counted(head + layout.block(part.rows)), schema]
        if part.table is not None:
            out.append(string(part.table))
    if created:
        out += [struct.pack("<i", len(created)), *map(counted, created)]
    else:
        out.append(bytes(8))
    return b"".join(out)


def _schema(columns: Sequence[Column], stored: bool) -> bytes:
    out = signed(len(columns)) + signed(0)
    for number, column in enumerate(columns, 1):
        out += bytes([Type.VARCHAR if column.type == Type.NULL else column.type, column.flags * stored])
        out += signed(column.width) + signed(column.id if stored else number) + string(column.name)
    return out
