"""The trials with changing tables excuse some missing rows. They must excuse no others."""

from types import SimpleNamespace

import pytest

from bridge.devstack.bridge_process import release_env
from bridge.devstack.meters import COLUMNS, Verdict
from bridge.devstack.process import ServiceError
from chaos.lives import STABLES, Lives
from chaos.tables import objections


def record(life, number, stable=None, **changes):
    columns = dict(zip(COLUMNS, life.values(number), strict=True))
    value = {"tbname": life.table, **columns, "location": life.location(0), "feeder": life.serial} | changes
    return SimpleNamespace(topic=f"m.{stable or life.stable}", key=b"c0_0", value=value, headers={})


@pytest.fixture
def remade():
    """A table that had three rows, was dropped, and has two more under another supertable."""
    lives = Lives("db")
    first, second = lives.begin("c0_0", "meters"), lives.begin("c0_0", "other")
    first.write(len, 3)
    first.drop(len)
    second.write(len, 2)
    return lives, first, second


@pytest.mark.parametrize(
    ("of_first", "of_second", "faults", "cut_short"),
    [
        ([0, 1, 2], [0, 1], {}, 0),
        ([0], [0, 1], {}, 2),
        ([], [0, 1], {}, 3),
        ([0, 2], [0, 1], {"lost": 1}, 0),
        ([0, 1, 2], [0], {"lost": 1}, 0),
        ([0, 1, 1], [0, 1], {"repeated": 1}, 1),
        ([1, 0, 2], [0, 1], {"out_of_order": 1}, 0),
        ([0, 1, 2, 3], [0, 1], {"altered": 1}, 0),
    ],
)
def test_only_the_last_rows_of_a_dropped_table_may_be_missing(remade, of_first, of_second, faults, cut_short):
    lives, first, second = remade
    records = [record(first, n) for n in of_first] + [record(second, n) for n in of_second]

    found = lives.judge(records, STABLES)

    assert found.verdict == Verdict(5, len(records), **faults)
    assert found.cut_short.total() == cut_short


@pytest.mark.parametrize(
    "changes",
    [{"stable": "meters"}, {"location": "life 0, bay 0", "feeder": 0}, {"location": None, "feeder": None}],
)
def test_a_table_that_was_made_again_must_have_its_new_topic_and_tags(remade, changes):
    lives, _, second = remade

    assert lives.judge([record(second, 0, **changes), record(second, 1)], STABLES).verdict.altered == 1


def test_a_dropped_table_may_lack_its_tags_but_not_borrow_those_of_its_successor(remade):
    lives, first, second = remade
    untagged = record(first, 0, location=None, feeder=None, _unset="location,feeder")
    borrowed = record(first, 1, location=second.location(0), feeder=second.serial)

    found = lives.judge([untagged, borrowed], ["meters"])

    assert (found.untagged, found.verdict) == (1, Verdict(3, 2, altered=1))


def test_a_supertable_topic_must_not_carry_another_supertables_rows(remade):
    lives, _, second = remade

    assert lives.judge([record(second, 0, stable="meters")], ["meters"]).verdict.altered == 1


@pytest.mark.parametrize(
    ("fault", "may_be_repaired", "objection"),
    [
        (None, [], None),
        ("out_of_order", ["d0"], None),
        ("out_of_order", ["d1"], "out of order"),
        ("lost", ["d0"], "lost"),
        ("repeated", ["d0"], "repeated"),
    ],
)
def test_a_table_must_be_whole_and_only_its_repair_may_be_out_of_order(fault, may_be_repaired, objection):
    verdict = Verdict()
    if fault:
        verdict.blame(fault, "d0", 0)

    found = objections(verdict, set(may_be_repaired))

    assert objection in found[0] if objection else found == []


def test_a_release_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(ServiceError, match="not a built checkout"):
        release_env(tmp_path)
