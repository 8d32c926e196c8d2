"""However holes are merged or closed, no row that lay in one is forgotten."""

import random
from dataclasses import replace

import pytest

from bridge.mirror.holes import MAX_TABLES, Hole, after_copy, with_hole

TABLES = [f"d{number}" for number in range(2 * MAX_TABLES)]


def holds(hole, table, time):
    is_in_span = (hole.from_time or 0) <= time < (hole.to_time or 100)
    return is_in_span and (not hole.tables or table in hole.tables)


@pytest.mark.parametrize("cause", ["delete", "tags", "bad_row", "gap", "unverified"])
def test_holes_stay_few_and_small_and_hold_every_row_that_was_in_one(cause):
    chance, holes, rows = random.Random(cause), (), []
    for _ in range(300):
        tables, first = chance.sample(TABLES, chance.randint(1, 5)), chance.randint(1, 90)
        span = (None, None) if cause == "tags" else (first, first + 5)
        holes = with_hole(holes, Hole(cause, tuple(tables), *span))
        rows += [(table, first) for table in tables]
        assert all(any(holds(hole, *row) for hole in holes) for row in rows[-50:] + rows[:50])
        assert len(holes) <= 16
        assert max(len(hole.tables) for hole in holes) <= MAX_TABLES


def test_a_hole_that_grows_is_repaired_from_its_start():
    begun = Hole("gap", from_time=5, cursor="d7", rows=9, share=0.5)

    assert with_hole((begun,), Hole("gap", from_time=7)) == (Hole("gap", from_time=5),)


WAITING = Hole("unverified", ("d1", "x"), 10, 20, sequence=3)


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ({}, ()),
        ({"tables": ("*",)}, ()),
        ({"tables": ("d?",)}, ("x",)),
        ({"from_time": 10, "to_time": 20}, ()),
        ({"from_time": 11}, ("d1", "x")),
        ({"to_time": 19}, ("d1", "x")),
        ({"tags": (("site", "a"),)}, ("d1", "x")),
        ({"sequence": 3}, ("d1", "x")),
        ({"cause": "delete"}, ("d1", "x")),
    ],
)
def test_a_copy_closes_what_it_has_covered_of_an_older_hole(changes, left):
    holes = after_copy((WAITING,), replace(Hole("backfill", sequence=4), **changes))

    assert holes == ((replace(WAITING, tables=left),) if left else ())
