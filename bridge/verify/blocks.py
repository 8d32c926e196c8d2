"""Decodes the blocks of a query's result. It shares no code with `bridge.blocks`, which it is to check.

A block has a header, then each column's type, then each column's size, and then the columns. A column of
fixed width is a bitmap of NULLs and the values. Any other is an offset for each row, and the cells.
"""

import struct
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from bridge.errors import StopError

_HEADER = struct.Struct("<8xii12x")
_TYPE_BYTES = 5
_NULL, _BLOBS, _DECIMAL_BYTES = 0, (18, 19), {17: 16, 21: 8}
_STRUCT_LETTERS = {1: "?", 2: "b", 3: "h", 4: "i", 5: "q", 6: "f", 7: "d", 9: "q"}
_STRUCT_LETTERS |= {11: "B", 12: "H", 13: "I", 14: "Q"}


def _text(cell: bytes) -> str:
    # Only names come as VARCHAR: a value is selected as VARBINARY, since its encoding is the mapping's.
    return cell.decode(errors="replace")


def _nchar(cell: bytes) -> str:
    return cell.decode("utf-32-le", errors="replace")


_CELLS: dict[int, Callable[[bytes], Any]] = {8: _text, 10: _nchar, 15: _text}
_CELLS |= dict.fromkeys((16, 20, *_BLOBS), bytes)


def rows_in(block: bytes) -> Iterator[tuple[Any, ...]]:
    """Gives a timestamp as its count of ticks, and a JSON tag as its text."""
    rows, count = _HEADER.unpack_from(block)
    sizes_at = _HEADER.size + count * _TYPE_BYTES
    at, columns = sizes_at + 4 * count, []
    for index, size in enumerate(struct.unpack_from(f"<{count}i", block, sizes_at)):
        kind, scale = struct.unpack_from("BB", block, _HEADER.size + index * _TYPE_BYTES)
        start = at + (4 * rows if kind in _CELLS else (rows + 7) // 8)
        head, data = block[at:start], block[start : start + size]
        columns.append(
            _variable(kind, head, data) if kind in _CELLS else _fixed(kind, scale, rows, head, data)
        )
        at = start + size
    return zip(*columns, strict=True)


def _fixed(kind: int, scale: int, rows: int, nulls: bytes, data: bytes) -> list[Any]:
    values: list[Any]
    if kind in _STRUCT_LETTERS:
        values = list(struct.unpack_from(f"<{rows}{_STRUCT_LETTERS[kind]}", data))
    elif kind in _DECIMAL_BYTES:
        cells = struct.iter_unpack(f"{_DECIMAL_BYTES[kind]}s", data)
        values = [Decimal(f"{int.from_bytes(cell, 'little', signed=True)}E-{scale}") for (cell,) in cells]
    elif kind == _NULL:
        values = [None] * rows
    else:
        raise StopError(f"TDengine sent a column of type {kind}, unknown to `verify`. Upgrade the bridge.")
    if not any(nulls):
        return values
    return [None if nulls[row // 8] & (0x80 >> row % 8) else value for row, value in enumerate(values)]


def _variable(kind: int, offsets: bytes, data: bytes) -> list[Any]:
    decode, length = _CELLS[kind], struct.Struct("<I" if kind in _BLOBS else "<H")
    read_length, skip = length.unpack_from, length.size
    return [
        None if at < 0 else decode(data[at + skip : at + skip + read_length(data, at)[0]])
        for (at,) in struct.iter_unpack("<i", offsets)
    ]
