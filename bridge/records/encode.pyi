from collections.abc import Iterator

from bridge.blocks.columns import Layout
from bridge.blocks.scan import Scan
from bridge.mirror.ports import Record
from bridge.records.families import Family
from bridge.records.steps import Fault, Recipe

class Table:
    """A table's family, and its tags as raw cells in the order of `family.tags`."""

    family: Family

    def __init__(self, family: Family, tags: list[bytes | None]) -> None: ...
    def cells(self) -> list[bytes | None]: ...

class Plan:
    """A compiled recipe."""

    recipe: Recipe

    def __init__(self, recipe: Recipe) -> None: ...

class Records:
    bad_rows: list[tuple[int, int, Fault, int]]
    """Block, row, fault, and the record's size or the failed step's index among the key's and the value's."""
    size: int
    topics: list[str]
    keyless: bool
    """Some may have no key."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Record: ...
    def __iter__(self) -> Iterator[Record]: ...

def pairs(scan: Scan, tables: list[Table]) -> list[tuple[Family, Layout]]:
    """What `encode` needs plans for, in order of appearance. `tables` has one entry a block."""

def encode(
    scan: Scan, tables: list[Table], plans: dict[tuple[Family, Layout], Plan | None], now_ms: int
) -> Records:
    """Blocks whose plan is None are left out."""
