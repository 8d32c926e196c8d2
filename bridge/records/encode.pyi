from collections.abc import Sequence

from bridge.blocks.columns import Layout
from bridge.blocks.scan import Scan
from bridge.output.records import Records
from bridge.records.families import Family
from bridge.records.steps import Fault, Recipe

class Table:
    """A table's family, and its tags as raw cells in the order of `family.tags`.

    It never changes, so any thread may read it. When a tag is set, a new one takes its place.
    """

    family: Family

    def __init__(self, family: Family, tags: list[bytes | None]) -> None: ...
    def cells(self) -> list[bytes | None]: ...

class Plan:
    """A recipe in the form that `encode` runs: the steps that turn one row into a record.

    It never changes, so any thread may use it.
    """

    recipe: Recipe

    def __init__(self, recipe: Recipe) -> None: ...

class Fitted:
    """A plan for the blocks of one layout. `places` says which of the plan's columns each of theirs is."""

    plan: Plan

    def __init__(self, plan: Plan, layout: Layout, places: Sequence[int]) -> None: ...

class Encoded(Records):
    """The records that `encode` made, and the rows of which it could make none."""

    bad_rows: list[tuple[int, int, Fault, int]]
    """The block, the row, the fault and a detail.

    For a record that is too large, the detail is its size. Otherwise it is the index of the step that
    failed, counting the key's steps first and then the value's.
    """

def pairs(scan: Scan, tables: list[Table]) -> list[tuple[Family, Layout]]:
    """What `encode` needs plans for, in order of appearance. `tables` has one entry for each block."""

def encode(
    scan: Scan, tables: list[Table], plans: dict[tuple[Family, Layout], Fitted | None], now_ms: int
) -> Encoded:
    """Turns each row into a record or into an entry of `bad_rows`, in the order of the blocks.

    Blocks whose plan is None are left out. A value that lies outside its column raises DamagedError.

    Thread: any. It does no I/O, changes none of its arguments, and releases the GIL while it reads rows.
    """
