"""The judge of the trials must notice each kind of fault, and excuse only TDengine's own repeats."""

from collections import Counter
from types import SimpleNamespace

import pytest

from bridge.devstack.meters import Meters, Verdict
from chaos.wal import extra_copies


def record(number, **changes):
    columns = {"current": 10 + number / 8, "voltage": 215 + number, "phase": number / 1024}
    value = {"tbname": "d0", "ts": Meters.first_ms + number, **columns, "location": "hall 0", "feeder": 0}
    return SimpleNamespace(key=b"d0", value=value | changes, headers={"tmq.source": "a/t/2/7-9"})


@pytest.mark.parametrize(
    ("records", "fault", "example"),
    [
        ([record(0)], "lost", "lost: reading 1 of d0"),
        ([record(0), record(1), record(1)], "repeated", "repeated: reading 1 of d0, from a/t/2/7-9"),
        ([record(0), record(1, voltage=0)], "altered", "altered: reading 1 of d0, from a/t/2/7-9"),
        ([record(1), record(0)], "out_of_order", "out of order: reading 0 of d0, from a/t/2/7-9"),
    ],
)
def test_each_fault_is_counted_and_named(records, fault, example):
    meters = Meters("db", 1)
    meters.write(len, 2)

    assert meters.judge([record(0), record(1)]).exact
    assert meters.judge(records) == Verdict(2, len(records), **{fault: 1})
    assert not meters.judge(records).exact
    assert str(meters.judge(records)).splitlines()[1:] == [f"  {example}"]


@pytest.mark.parametrize(("copies", "faults"), [(1, {"lost": 1}), (2, {}), (3, {"repeated": 1})])
def test_a_reading_is_owed_as_often_as_the_wal_has_it(copies, faults):
    meters = Meters("db", 1)
    meters.write(len, 2)

    verdict = meters.judge([record(0), record(1), *[record(0)] * (copies - 1)], Counter([(0, 0)]))

    assert verdict == Verdict(2, copies + 1, **faults)


@pytest.mark.parametrize(
    ("changes", "is_exact"),
    [
        ({"location": "hall 0, bay 1"}, True),
        ({"location": "hall 0, bay 2"}, False),
        ({"location": None}, False),
        ({"spare_c0": None, "_unset": "spare_c0"}, True),
        ({"spare_c0": 0}, False),
        ({"spare_c0": None, "_unset": "spare_c0,voltage"}, False),
        ({"surplus": None}, False),
    ],
)
def test_a_record_may_show_only_what_its_table_has_been(changes, is_exact):
    meters = Meters("db", 1)
    meters.write(len, 1)
    meters.set_tag(len, 0)
    meters.alter(len)

    assert meters.judge([record(0, **changes)]).exact == is_exact


def test_faults_are_counted_for_each_table_those_made_later_too():
    meters = Meters("db", 1)
    meters.write(len, 3)
    meters.add(len)

    assert meters.judge([record(0), record(0)]).tables == {
        "d0": {"lost": 2, "repeated": 1},
        "d1": {"lost": 1},
    }


def test_an_insert_that_is_sent_again_is_found_in_the_wal(tdengine):
    meters, statements = Meters(tdengine.database(vgroups=2), 4), []
    meters.create(tdengine.execute)
    Meters(meters.database, 1, stable="other", prefix="o").create(tdengine.execute)
    tdengine.execute(*[f"INSERT INTO {meters.database}.o0 (ts, voltage) VALUES ({Meters.first_ms}, 1)"] * 2)
    meters.write(statements.append, 3)
    meters.write(statements.append, 2, [1])
    tdengine.execute(*statements, statements[1], statements[1])
    meters.set_tag(tdengine.execute, 1)

    extra = extra_copies(tdengine.url, meters.database, quiet_s=3)

    assert extra == {(1, 3): 2, (1, 4): 2}
