"""The instructions that `encode` runs for each row."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from bridge.blocks.columns import Layout, Type


class Origin(IntEnum):
    COLUMN = 0
    TAG = 1
    TABLE = 2
    LITERAL = 3


class Spelling(IntEnum):
    """How values are written. The C enum in encode.pyx has the same numbers."""

    AVRO = 0
    JSON = 1
    PLAIN = 2
    """No record format: a value's own bytes, for a key that is the table's name."""


class Fault(IntEnum):
    NOT_TEXT = 1
    MISSING = 2
    TOO_LARGE = 3


@dataclass(frozen=True, slots=True)
class Step:
    origin: Origin
    index: int = 0
    type: Type = Type.VARCHAR
    """How to spell the cell. It may differ from the column's type, if their widths agree."""
    scale: int = 0
    """Of a decimal; for a timestamp, the database's precision."""
    nullable: bool = True
    literal: bytes = b""
    to_utf8: Callable[[bytes], bytes | None] | None = None
    name: str = ""
    """The column's name, for errors."""


@dataclass(frozen=True, slots=True)
class Program:
    spelling: Spelling
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, spelling: Spelling, parts: list[Step | bytes]) -> "Program":
        steps: list[Step] = []
        for part in parts:
            if isinstance(part, Step):
                steps.append(part)
            else:
                before = steps.pop().literal if steps and steps[-1].origin is Origin.LITERAL else b""
                steps.append(Step(Origin.LITERAL, literal=before + part))
        return cls(spelling, tuple(steps))


@dataclass(frozen=True, slots=True)
class Recipe:
    """How the rows of one layout and family become records."""

    layout: Layout
    topic: str
    key: Program | None
    value: Program
    max_bytes: int
    time_column: int | None
    """The column that gives the Kafka timestamp, if the row's age or lead is within these limits."""
    max_age_ms: int
    max_lead_ms: int

    def step(self, index: int) -> Step:
        return ((self.key.steps if self.key else ()) + self.value.steps)[index]
