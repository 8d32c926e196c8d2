"""SQL as both transports offer it, and the quoting that keeps names and values text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Block:
    """A part of a result, in TDengine's raw block format."""

    data: bytes
    precision: int


class SqlConnection(Protocol):
    def query(self, sql: str) -> list[Block]:
        """The whole result: a failure after some rows raises too."""

    def close(self) -> None: ...


def identifier(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def literal_lists(texts: list[str], size: int = 2000) -> Iterator[str]:
    """`IN` lists. 2,000 of the longest names, escaped, stay under TDengine's 1 MB limit on a statement."""
    for first in range(0, len(texts), size):
        yield "(" + ", ".join(map(literal, texts[first : first + size])) + ")"
