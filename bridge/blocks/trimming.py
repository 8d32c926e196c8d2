"""Takes rows off the front of a payload that has one block. docs/tmq.md has the format."""

import struct

from bridge.blocks.columns import Type
from bridge.blocks.scan import scan_payload

_PREFIX = 18
_HEADER = 28
_VARIABLE = {Type.VARCHAR, Type.NCHAR, Type.JSON, Type.VARBINARY, Type.GEOMETRY, Type.BLOB, Type.MEDIUMBLOB}


def without_first_rows(payload: bytes, count: int) -> bytes:
    """Nothing if no row is left. It is needed once after a server's upgrade, so it need not be fast."""
    rows = scan_payload(payload).row_count(0)
    if count >= rows:
        return b""
    length_at = 5 + int.from_bytes(payload[1:5], "little") + 6
    length, at = _read_uvar(payload, length_at)
    prefix = payload[at : at + 8] + struct.pack(">q", rows - count) + payload[at + 16 : at + _PREFIX]
    trimmed = prefix + _trim_block(payload[at + _PREFIX : at + length], count)
    return payload[:length_at] + _uvar(len(trimmed)) + trimmed + payload[at + length :]


def _trim_block(block: bytes, count: int) -> bytes:
    version, length, rows, columns = struct.unpack_from("<4i", block)
    sizes_at = _HEADER + 5 * columns
    at, sizes = sizes_at + 4 * columns, []
    parts: list[bytes] = []
    for column, size in enumerate(struct.unpack_from(f"<{columns}i", block, sizes_at)):
        is_variable = block[_HEADER + 5 * column] in _VARIABLE
        data_at = at + (4 * rows if is_variable else (rows + 7) // 8)
        index, data, at = block[at:data_at], block[data_at : data_at + size], data_at + size
        if is_variable:
            # The data stays whole, so the other rows' offsets into it still hold.
            index = index[4 * count :]
        else:
            index, data = _shift_bitmap(index, rows, count), data[size // rows * count :]
        sizes.append(len(data))
        parts += index, data
    rest = block[16:sizes_at] + struct.pack(f"<{columns}i", *sizes) + b"".join(parts) + block[at:length]
    return struct.pack("<4i", version, 16 + len(rest), rows - count, columns) + rest


def _shift_bitmap(bitmap: bytes, rows: int, count: int) -> bytes:
    shifted = (int.from_bytes(bitmap) << count) % (1 << 8 * len(bitmap))
    return shifted.to_bytes(len(bitmap))[: (rows - count + 7) // 8]


def _read_uvar(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    end = next(place for place in range(at, len(data)) if data[place] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[at:end])), end


def _uvar(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _uvar(number >> 7)
