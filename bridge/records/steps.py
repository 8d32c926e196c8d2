"""The instructions that `encode` runs for each row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from bridge.blocks.columns import Layout, Type

# The C enums in encode.pyx have the same numbers as these three.


class Origin(IntEnum):
    COLUMN = 0
    TAG = 1
    TABLE = 2
    LITERAL = 3
    UNSET = 4
    """The text of `_unset`, which depends on the columns that a block has."""
    FIELDS_BEGIN = 5
    FIELDS_END = 6
    """These two surround a line's fields. If a row has none, the literal of the second stands in."""


class Spelling(IntEnum):
    """How a value is written."""

    AVRO = 0
    PLAIN = 1
    """A value's own bytes, for a key that is the table's name."""
    JSON = 2
    JSON_NUMBERS = 3
    """With 64-bit integers and decimals as numbers."""
    CONNECT = 4
    """The same, and a NaN is refused, since Kafka Connect would read the usual string as 0."""
    TDENGINE_JSON = 5
    """Like JSON_NUMBERS, with floats as Java prints them."""
    INFLUX_TAG = 6
    INFLUX_UNFIT_TAG = 7
    """A field that stands in for a tag whose value line protocol cannot carry. Otherwise nothing."""
    INFLUX_FIELD = 8
    TDENGINE_TAG = 9
    TDENGINE_UNFIT_TAG = 10
    TDENGINE_FIELD = 11


class Fault(IntEnum):
    NOT_TEXT = 1
    MISSING = 2
    TOO_LARGE = 3
    NOT_FINITE = 4
    TIME_TOO_FINE = 5
    TIME_OUT_OF_RANGE = 6


@dataclass(frozen=True, slots=True)
class Step:
    origin: Origin
    index: int = 0
    type: Type = Type.VARCHAR
    """How to spell the cell. It may differ from the column's type, if their widths agree."""
    scale: int = 0
    """Of a decimal; for a timestamp, the precision that is written."""
    nullable: bool = True
    literal: bytes = b""
    """In line protocol, a cell has one too: its name, which is left out with a NULL."""
    to_utf8: Callable[[bytes], bytes | None] | None = None
    name: str = ""
    """The column's name, for errors."""
    spelling: Spelling = Spelling.PLAIN
    shift: int = 0
    """A timestamp is multiplied by 1,000 so many times, or divided if this is negative."""
    truncates: bool = False
    """That division may drop digits."""
    listed: tuple[tuple[bytes, int | None], ...] = ()
    """For `_unset`: each field's name, and the column without which it is listed. None lists it always."""

    def spelled(self, spelling: Spelling) -> "Step":
        return replace(self, spelling=spelling)

    def counted(self) -> "Step":
        """A timestamp as a plain count. Any other step stays."""
        return replace(self, type=Type.BIGINT, scale=0) if self.type is Type.TIMESTAMP else self


Program = tuple[Step, ...]


def program_of(parts: Iterable[Step | bytes]) -> Program:
    """Neighbouring bytes become one literal."""
    steps: list[Step] = []
    for part in parts:
        if isinstance(part, Step):
            steps.append(part)
        else:
            before = steps.pop().literal if steps and steps[-1].origin is Origin.LITERAL else b""
            steps.append(Step(Origin.LITERAL, literal=before + part))
    return tuple(steps)


@dataclass(frozen=True, slots=True)
class Recipe:
    """How the rows of one family become records."""

    layout: Layout
    """The columns that its steps read. A block may lack some, which then count as NULL and as unset."""
    topic: str
    key: Program
    """Empty for no key."""
    value: Program
    max_bytes: int
    time_column: int | None
    """The column that gives the Kafka timestamp, if the row's age or lead is within these limits."""
    max_age_ms: int
    max_lead_ms: int

    def step(self, index: int) -> Step:
        return (self.key + self.value)[index]
