"""Raw cells as Python values: for the catalog's answers and for dead letters, never for the stream."""

import struct
from decimal import Decimal
from typing import Any

from bridge.blocks.columns import Column, Type
from bridge.blocks.scan import Scan

_TEXT = {Type.VARCHAR, Type.JSON}
_SIGNED = {Type.TINYINT, Type.SMALLINT, Type.INT, Type.BIGINT, Type.TIMESTAMP}
_UNSIGNED = {Type.TINYINT_UNSIGNED, Type.SMALLINT_UNSIGNED, Type.INT_UNSIGNED, Type.BIGINT_UNSIGNED}


def value_of(column: Column, cell: bytes | None, errors: str = "strict") -> Any:
    if cell is None:
        return None
    if column.type in _TEXT:
        return cell.decode(errors=errors)
    if column.type in _SIGNED or column.type in _UNSIGNED:
        return int.from_bytes(cell, "little", signed=column.type in _SIGNED)
    if column.is_decimal:
        return Decimal(f"{int.from_bytes(cell, 'little', signed=True)}e-{column.scale}")
    match column.type:
        case Type.BOOL:
            return cell != b"\0"
        case Type.FLOAT | Type.DOUBLE:
            return struct.unpack("<f" if column.type is Type.FLOAT else "<d", cell)[0]
        case Type.NCHAR:
            return cell.decode("utf-32-le", errors)
    return cell


def rows_of(scan: Scan) -> list[tuple[Any, ...]]:
    return [
        tuple(
            value_of(column, cell, "backslashreplace")
            for column, cell in zip(scan.layout(block).columns, cells, strict=True)
        )
        for block in range(len(scan))
        for cells in scan.cells(block, 0, scan.row_count(block))
    ]
