"""Column types, and how SQL declares them."""

from dataclasses import dataclass
from enum import IntEnum

from bridge.devstack.simulator.tokens import Tokens


class Type(IntEnum):
    NULL = 0
    BOOL = 1
    TINYINT = 2
    SMALLINT = 3
    INT = 4
    BIGINT = 5
    FLOAT = 6
    DOUBLE = 7
    VARCHAR = 8
    TIMESTAMP = 9
    NCHAR = 10
    TINYINT_UNSIGNED = 11
    SMALLINT_UNSIGNED = 12
    INT_UNSIGNED = 13
    BIGINT_UNSIGNED = 14
    JSON = 15
    VARBINARY = 16
    DECIMAL = 17
    BLOB = 18
    GEOMETRY = 20
    DECIMAL64 = 21


# The `struct` format and the size of each type that has one.
PACKED = {
    Type.BOOL: ("?", 1),
    Type.TINYINT: ("b", 1),
    Type.SMALLINT: ("h", 2),
    Type.INT: ("i", 4),
    Type.BIGINT: ("q", 8),
    Type.FLOAT: ("f", 4),
    Type.DOUBLE: ("d", 8),
    Type.TIMESTAMP: ("q", 8),
    Type.TINYINT_UNSIGNED: ("B", 1),
    Type.SMALLINT_UNSIGNED: ("H", 2),
    Type.INT_UNSIGNED: ("I", 4),
    Type.BIGINT_UNSIGNED: ("Q", 8),
    Type.DECIMAL64: ("q", 8),
}
SIZED = {Type.VARCHAR, Type.NCHAR, Type.VARBINARY, Type.GEOMETRY}
DECIMALS = {Type.DECIMAL, Type.DECIMAL64}
_OTHER_WIDTHS = {Type.NULL: 2, Type.JSON: 16384, Type.DECIMAL: 16, Type.BLOB: 5}
_DECLARED = {t.name.lower(): t for t in Type if t not in (Type.NULL, Type.DECIMAL64)} | {
    "binary": Type.VARCHAR,
    "integer": Type.INT,
}


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: Type
    length: int = 0
    """As declared: characters of an NCHAR, bytes of the other sized types."""
    precision: int = 0
    scale: int = 0
    id: int = 0
    key: bool = False
    flags: int = 0
    lossy: bool = False
    """Only reported: no value is rounded."""

    @property
    def width(self) -> int:
        if self.type in SIZED:
            return self.length * (4 if self.type == Type.NCHAR else 1) + 2
        return PACKED[self.type][1] if self.type in PACKED else _OTHER_WIDTHS[self.type]

    @property
    def type_name(self) -> str:
        if self.type in DECIMALS:
            return f"DECIMAL({self.precision}, {self.scale})"
        return self.type.name.replace("_", " ")


def parse_column(tokens: Tokens) -> Column:
    name, word = tokens.name(), tokens.peek()
    if word not in _DECLARED:
        raise tokens.refusal()
    tokens.next()
    kind = _DECLARED[word]
    if f"{kind.name}_UNSIGNED" in Type.__members__ and tokens.take("unsigned"):
        kind = Type[f"{kind.name}_UNSIGNED"]
    length = precision = scale = 0
    if kind in SIZED:
        length, *rest = tokens.bracketed(tokens.integer)
        if rest or not 0 < length * (4 if kind == Type.NCHAR else 1) <= 65517:
            raise tokens.refusal()
    elif kind == Type.DECIMAL:
        precision, scale = [*tokens.bracketed(tokens.integer), 0][:2]
        if not (0 <= scale <= precision and 1 <= precision <= 38):
            raise tokens.refusal()
        kind = Type.DECIMAL64 if precision <= 18 else kind
    key = tokens.take("composite key") or tokens.take("primary key")
    return Column(name, kind, length, precision, scale, key=key, lossy=tokens.take("compress 'tsz'"))
