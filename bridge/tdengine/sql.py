"""SQL as both transports offer it, and the quoting that keeps names and values text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

TIME_ZONE_OPTION = 1
"""TSDB_OPTION_CONNECTION_TIMEZONE, in the client library and in taosAdapter."""

MAX_NAMES = 2000
"""This many of the longest table names, escaped, stay under TDengine's 1 MB limit on a statement."""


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


def literal_list(texts: list[str]) -> str:
    return "(" + ", ".join(map(literal, texts)) + ")"


def literal_lists(texts: list[str], size: int = MAX_NAMES) -> Iterator[str]:
    for first in range(0, len(texts), size):
        yield literal_list(texts[first : first + size])
