"""TDengine's types, and the columns of a table or a block."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Self

from bridge.errors import StopError


class Type(IntEnum):
    """The codes of the raw block format."""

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
    MEDIUMBLOB = 19
    GEOMETRY = 20
    DECIMAL64 = 21


PRECISIONS = ("ms", "us", "ns")

_TYPE_TEXT = re.compile(r"([A-Z ]+?)\s*(?:\((\d+)(?:,\s*(\d+))?\))?")
_DECIMAL64_DIGITS = 18


@dataclass(frozen=True, slots=True)
class Column:
    """A column or tag. Widths are left out: widening changes no record."""

    name: str
    type: Type
    digits: int = 0
    """Of a decimal; 0 if they and the scale are unknown."""
    scale: int = 0

    @classmethod
    @lru_cache(maxsize=8192)
    def parse(cls, name: str, text: str) -> Self:
        """From the catalog's spelling, such as `DECIMAL(10, 2)`."""
        match = _TYPE_TEXT.fullmatch(text.upper())
        word = match[1].replace(" ", "_") if match else ""
        type_ = Type.VARCHAR if word == "BINARY" else Type.__members__.get(word)
        if match is None or type_ is None:
            raise StopError(
                f"Column {name!r} has the type {text}, unknown to this release. Upgrade the bridge."
            )
        if type_ is not Type.DECIMAL:
            return cls(name, type_)
        digits = int(match[2] or 0)
        return cls(name, Type.DECIMAL64 if digits <= _DECIMAL64_DIGITS else type_, digits, int(match[3] or 0))

    @property
    def is_decimal(self) -> bool:
        return self.type in (Type.DECIMAL, Type.DECIMAL64)

    @property
    def type_text(self) -> str:
        if self.is_decimal:
            return f"DECIMAL({self.digits},{self.scale})" if self.digits else "UNSCALED"
        return self.type.name.replace("_", " ")


@dataclass(frozen=True, slots=True)
class Description:
    """A table as the catalog has it now."""

    columns: tuple[Column, ...]
    tags: tuple[Column, ...]
    composite_key: bool = False
    """The second column is part of the primary key."""
    row_bytes: int = field(default=0, compare=False)
    """The most that one row and its tags can take in a block."""
    lossy: frozenset[str] = frozenset()
    """The columns with `COMPRESS 'tsz'`, whose values TDengine may round when it writes them to disk."""
    places: Mapping[str, int] = field(init=False, compare=False, repr=False)
    """Each column's index, by its name."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "places", {column.name: at for at, column in enumerate(self.columns)})

    @property
    def key(self) -> tuple[Column, ...]:
        return self.columns[: 1 + self.composite_key]


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """The columns of a block: those that its insert wrote. Equal layouts are mostly one object."""

    columns: tuple[Column, ...]
    ids: tuple[int, ...]
    """Empty if the columns are not from a TMQ block."""
    precision: int
    stored: bool = False
    """An SQL result: the columns, the family's tags, and the table's name as the block's last column.

    For a query topic, `columns` lists only what the topic selects.
    """
    members: Mapping[int, str] = field(default_factory=dict)
    """By index, the stored columns that hold a whole JSON tag and stand for one member of it."""


class DamagedError(StopError):
    """Bytes from TDengine contradict their own lengths or offsets."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"A payload from TDengine is damaged: {what}. "
            "Check the network and the server's WAL, then run `tmq-bridge resume MAPPING` to read it again."
        )
