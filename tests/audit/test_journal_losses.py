"""The journal is deleted, emptied, left unwritten or given more partitions."""

from contextlib import suppress

import pytest
from confluent_kafka import KafkaException

from bridge.mirror.holes import NO_JOURNAL, Hole
from bridge.repair import sizes
from tests.audit.inline import Inline
from tests.audit.plant import OLD
from tests.audit.test_holes import NOT_ASCII, notes, with_bad_rows  # noqa: F401
from tests.support.kafka_admin import add_partitions, delete_topic
from tests.support.waiting import eventually

OFF = {"mode": "off"}


def journal_offsets(inline):
    return [(hole.cause, hole.journal_from) for hole in inline.checkpoint.holes if hole.cause == "bad_row"]


@pytest.mark.parametrize("loss", ["deleted", "emptied", "deleted while the audit is off"])
def test_a_lost_journal_opens_one_hole_and_repeats_no_row(inline, loss):
    inline.insert("a", OLD, inline.now)
    inline.run_pass()
    if loss == "emptied":
        inline.journal.low = len(inline.journal.values)
    else:
        inline.journal.make_again()
    if "off" in loss:
        inline.configure(audit=OFF)
        inline.restart()
        inline.commit()
        inline.configure()

    inline.restart()
    inline.sweep()
    assert (inline.holes, inline.mirrored) == ([("unverified", (), 0)], inline.stored)

    inline.checkpoint = inline.checkpoint.next(holes=())
    inline.restart()
    inline.sweep()
    assert (inline.holes, inline.mirrored) == ([], inline.stored)


def test_bad_rows_stay_a_hole_when_the_journal_is_made_again(with_bad_rows):  # noqa: F811
    inline = with_bad_rows
    inline.journal.make_again()
    inline.configure()
    for _ in range(2):
        inline.restart()
        inline.repair_holes()
        assert journal_offsets(inline) == [("bad_row", NO_JOURNAL)]

    inline.restart(Hole("backfill"))
    inline.repair_holes()
    assert (notes(inline)[1:], inline.holes) == ([(0, "20°C"), (1, "n"), (2, "20°C")], [])


def test_a_copy_goes_on_in_the_new_journal_and_repeats_no_live_row(inline, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_ROWS", 4)
    for table in "abc":
        inline.insert(table, *range(OLD, OLD + 6))
    for _ in range(20):
        inline.commit()
    inline.skip()
    inline.restart(Hole("history"))
    inline.repair_holes(chunks=1)
    inline.journal.make_again()
    inline.restart()
    inline.insert("c", OLD + 10)
    inline.read()
    inline.repair_holes()

    assert (inline.mirrored, inline.holes) == (inline.stored, [("unverified", (), 0)])


@pytest.mark.parametrize("audited_before", [0, 1, 2])
def test_bad_rows_that_came_while_the_audit_was_off_stay_a_hole(model, audited_before):
    inline = Inline(model)
    inline.insert("a", OLD + 9)
    for number, mode in enumerate(["repair"] * audited_before + ["off", "repair"]):
        inline.configure(charset="ascii", audit={"mode": mode})
        inline.restart()
        inline.sql(f"INSERT INTO a VALUES ({OLD + number}, 1, {NOT_ASCII})")
        inline.read()
        inline.commit()

    inline.configure()
    inline.restart()
    inline.repair_holes()

    (hole,) = inline.checkpoint.holes
    unsent = {row[1] for row in inline.stored - inline.mirrored}
    assert OLD + audited_before in unsent
    assert all(hole.from_time <= at < hole.to_time for at in unsent)
    assert (hole.journal_from, hole.lacking) == (NO_JOURNAL, len(unsent))
    assert max(inline.mirrored.values()) == 1


def test_a_backfill_that_began_with_the_audit_off_sends_every_row(inline):
    inline.insert("a", OLD)
    inline.run_pass()
    inline.configure(audit=OFF)
    inline.restart(Hole("backfill"))
    inline.commit()
    inline.configure()
    inline.restart()
    inline.repair_holes()

    assert (inline.mirrored, inline.holes) == ({("a", OLD, 0): 2}, [])


def journal_topic(plant):
    return f"tmq-bridge.{plant.site.name}.audit.m"


def causes(plant):
    return [[hole["cause"] for hole in vgroup["holes"]] for vgroup in plant.bridge.vgroups()]


def write(plant, at):
    for table in "abcdef":
        plant.insert(table, plant.recent + at)


def test_the_audit_goes_on_where_it_is_when_partitions_are_added(plant, kafka):
    plant.start()
    write(plant, 0)
    plant.passes()
    places = {v: checkpoint["journal"] for v, checkpoint in plant.site.checkpoints().items()}

    add_partitions(kafka, journal_topic(plant), 2 + max(places))
    plant.bridge.restart()
    write(plant, 1)
    plant.passes()

    assert {v: checkpoint["journal"] for v, checkpoint in plant.site.checkpoints().items()} == places
    assert (plant.mirrored(), causes(plant)) == (plant.stored(), [[], []])


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_journal_that_is_deleted_under_a_running_bridge_becomes_a_hole(plant, kafka, is_made_again):
    plant.site.config["kafka"]["transaction_timeout_s"] = 5
    plant.start()
    write(plant, 0)
    plant.passes()

    delete_topic(kafka, journal_topic(plant))
    if is_made_again:
        # The bridge may have been quicker.
        with suppress(KafkaException):
            kafka.create_topic(journal_topic(plant))
    write(plant, 1)

    eventually(lambda: causes(plant) == [["unverified"]] * 2)
    plant.passes()
    assert plant.mirrored() == plant.stored()
