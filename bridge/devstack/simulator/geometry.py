"""Well-known text to well-known binary, for points, lines and polygons."""

import re
import struct


def to_wkb(text: str) -> bytes:
    found = re.fullmatch(r"\s*(point|linestring|polygon)\s*\((.*)\)\s*", text.lower(), re.DOTALL)
    if not found:
        raise ValueError(text)
    shape, body = found.groups()
    if shape == "point":
        return struct.pack("<BI", 1, 1) + _point(body)
    if shape == "linestring":
        return struct.pack("<BI", 1, 2) + _line(body)
    rings = re.findall(r"\(([^()]*)\)", body)
    return struct.pack("<BII", 1, 3, len(rings)) + b"".join(map(_line, rings))


def _point(text: str) -> bytes:
    x, y = map(float, text.split())
    return struct.pack("<dd", x, y)


def _line(text: str) -> bytes:
    points = text.split(",")
    return struct.pack("<I", len(points)) + b"".join(map(_point, points))
