"""Lets all inserts of a family share one plan, whichever columns each of them names.

A block has only the columns that its insert wrote, and a wide table can be written in millions of ways. A
plan takes as long to make as thousands of rows take to encode. So it is made once, for the columns that the
table declares, and each block only says where its own columns belong among those.
"""

from dataclasses import replace
from functools import lru_cache

from bridge.blocks.columns import Column, Layout, Type
from bridge.records.families import Family

_DECIMALS = frozenset([Type.DECIMAL, Type.DECIMAL64])


@lru_cache(maxsize=1024)
def declared_layout(columns: tuple[Column, ...], precision: int) -> Layout:
    """Gives the same layout for the same columns, since slots are found by a layout's identity."""
    return Layout(columns, (), precision)


@lru_cache(maxsize=256)
def declared_places(family: Family, layout: Layout) -> tuple[int, ...] | None:
    """For each column of a TMQ block, its place among the family's columns.

    None if the block needs a plan of its own, as when it has a column that was dropped since.
    """
    if layout.stored or family.is_query or family.filled:
        return None
    declared, place_of, places = family.description.columns, family.description.places.get, []
    for column, id_ in zip(layout.columns, layout.ids, strict=True):
        place = place_of(column.name)
        if place is None or declared[place].type is not column.type:
            return None
        if column.type in _DECIMALS and declared[place] != _with_scale(family, column, id_):
            return None
        places.append(place)
    # A column that is left out may have had the name of one that is mirrored now.
    if family.choice.left_out and any(
        family.shows(layout, at) != family.choice.allows(column.name)
        for at, column in enumerate(layout.columns)
    ):
        return None
    return tuple(places) if places[0] == 0 else None


def written_columns(family: Family, layout: Layout) -> tuple[Column, ...]:
    """Gives the columns of a supertable or database topic's block, with each decimal's true scale."""
    if layout.stored:
        return layout.columns[: -1 - len(family.tags)]
    if not layout.ids:
        return layout.columns
    return tuple(_with_scale(family, *pair) for pair in zip(layout.columns, layout.ids, strict=True))


def _with_scale(family: Family, column: Column, id_: int) -> Column:
    if not column.is_decimal:
        return column
    known = family.decimals.get(id_)
    if known is not None and known.type is column.type:
        known = replace(known, name=column.name)
        # Where the block can be believed and disagrees, it was written to an earlier table of this name.
        if id_ > family.unmoved_columns or known == column:
            return known
    return Column(column.name, column.type)
