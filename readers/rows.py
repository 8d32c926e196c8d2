"""A supertable with each type, and the rows that every reader must give back."""

import struct
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

Row = dict[str, Any]
"""By field name. A time is in milliseconds, and a geometry is its WKB."""

COLUMNS = {
    "ts": "TIMESTAMP",
    "flag": "BOOL",
    "i8": "TINYINT",
    "i16": "SMALLINT",
    "i32": "INT",
    "i64": "BIGINT",
    "u8": "TINYINT UNSIGNED",
    "u16": "SMALLINT UNSIGNED",
    "u32": "INT UNSIGNED",
    "u64": "BIGINT UNSIGNED",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "seen": "TIMESTAMP",
    "note": "VARCHAR(80)",
    "label": "NCHAR(80)",
    "frame": "VARBINARY(20)",
    "place": "GEOMETRY(40)",
    "narrow": "DECIMAL(10,2)",
    "wide": "DECIMAL(38,10)",
}
TAGS = {
    "site": "VARCHAR(40)",
    "area": "NCHAR(40)",
    "unit": "INT",
    "serial": "BIGINT",
    "ratio": "DOUBLE",
    "live": "BOOL",
}
ADDED = {"extra": "INT"}
"""The column that the supertable gains before its last row."""
TYPES = {"tbname": "VARCHAR(192)"} | COLUMNS | TAGS | ADDED

START = 1_790_000_000_123
_POINT = struct.Struct("<BIdd")


def _row(step: int, table: str, tags: Row, **columns: Any) -> Row:
    return dict.fromkeys(TYPES) | {"tbname": table, "ts": START + step} | tags | columns


_LYON = {"site": "Lyon", "area": "北区", "unit": 7, "serial": 2**53 + 1, "ratio": 0.25, "live": True}
_SPACED = {"site": "San Francisco, CA", "area": "a=b é", "unit": -1, "serial": -(2**63), "live": False}
_PLAIN = {
    "flag": True,
    "i8": 1,
    "i16": 2,
    "i32": 3,
    "i64": 2**53 + 1,
    "u8": 5,
    "u16": 6,
    "u32": 7,
    "u64": 8,
    "f32": 10.3,
    "f64": 0.1,
    "seen": START - 1000,
    "note": "ok",
    "label": "温度",
    "frame": b"\x01\x02",
    "place": _POINT.pack(1, 1, 4.75, 45.5),
    "narrow": Decimal("-0.50"),
    "wide": Decimal("1.0000000001"),
}
_LOWEST = {
    **{f"i{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": 0 for bits in (8, 16, 32, 64)},
    "flag": False,
    "f32": -3.4028234e38,
    "f64": -1.7976931348623157e308,
    "seen": 0,
    "note": "",
    "label": "",
    "narrow": Decimal("-99999999.99"),
    "wide": Decimal(f"-{'9' * 28}.{'9' * 10}"),
}
_HIGHEST = {
    **{f"i{bits}": 2 ** (bits - 1) - 1 for bits in (8, 16, 32, 64)},
    **{f"u{bits}": 2**bits - 1 for bits in (8, 16, 32, 64)},
    "f32": 3.4028234e38,
    "f64": 1.7976931348623157e308,
    "frame": b'\x00\xff"\\\n',
    "narrow": Decimal("99999999.99"),
    "wide": Decimal(f"{'9' * 28}.{'9' * 10}"),
}

EARLY = [
    _row(0, "plain", _LYON, **_PLAIN),
    _row(1, "plain", _LYON, **_PLAIN | _LOWEST),
    _row(2, "plain", _LYON, **_PLAIN | _HIGHEST),
    _row(3, "plain", _LYON, **_PLAIN | {"note": 'a "b", c=d é', "label": 'it\'s "温度", 😀'}),
    _row(4, "plain", _LYON, **_PLAIN | {"note": "C:\\new\\", "label": 'a\\"b\\\\c'}),
    _row(5, "plain", _LYON, **_PLAIN | {"note": "one\ntwo", "label": "一\n二"}),
    # A line needs one field.
    _row(6, "plain", _LYON, flag=True),
    _row(7, "spaced", _SPACED, **_PLAIN),
    _row(8, "odd", _LYON | {"site": "", "area": "up\ndown"}, **_PLAIN),
    _row(9, "untagged", {}, **_PLAIN),
]
LAST = _row(10, "plain", _LYON, **_PLAIN, extra=42)
ROWS = [*EARLY, LAST]


def kind(name: str) -> str:
    """A field's type, without its length."""
    return TYPES[name].partition("(")[0]


def create(table: str, columns: Mapping[str, str] = COLUMNS, tags: Mapping[str, str] = TAGS) -> str:
    def listed(fields: Mapping[str, str]) -> str:
        return ", ".join(f"`{name}` {declared}" for name, declared in fields.items())

    return f"CREATE STABLE {table} ({listed(columns)}) TAGS ({listed(tags)})"


def insert(stable: str, row: Row, columns: Mapping[str, str] = COLUMNS, micros: int | None = None) -> str:
    """With `micros`, for a database in microseconds: each time is later by so many."""

    def listed(fields: Mapping[str, str]) -> str:
        return ", ".join(_literal(name, row[name], micros) for name in fields)

    table = f"{stable}_{row['tbname']}" if stable != "meters" else row["tbname"]
    return f"INSERT INTO {table} USING {stable} TAGS ({listed(TAGS)}) VALUES ({listed(columns)})"


def _literal(name: str, value: Any, micros: int | None) -> str:
    if value is None:
        return "NULL"
    match kind(name):
        case "TIMESTAMP" if micros is not None:
            return str(value * 1000 + micros)
        case "VARCHAR" | "NCHAR":
            return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
        case "VARBINARY":
            return f"'\\x{value.hex()}'"
        case "GEOMETRY":
            return "'POINT({} {})'".format(*_POINT.unpack(value)[2:])
    return str(value)
