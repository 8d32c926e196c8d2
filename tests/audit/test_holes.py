"""What the repairer sends and leaves alone for each cause of a hole, with every race placed by hand."""

import random

import pytest

from bridge.mirror.holes import NO_JOURNAL, Hole
from bridge.repair import sizes
from bridge.repair.holes import HoleRepair
from tests.audit.inline import ROWS, Inline
from tests.audit.plant import OLD
from tests.audit.test_checks import once
from tests.records.support import DEAD_LETTERS

HISTORY = Hole("history")
NOT_ASCII = "'20°C'"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sizes, "MAX_ROWS", 4)


def start_with_history(inline):
    inline.skip()
    inline.restart(HISTORY)


@pytest.mark.parametrize("seed", range(15))
def test_history_beside_writers_and_through_crashes_sends_each_row_once(inline, small_chunks, seed):
    chance, times = random.Random(seed), iter(random.Random(seed).sample(range(1000), 1000))

    def write():
        start = chance.choice([OLD, inline.now, inline.now + 10**9])
        inline.insert(chance.choice("abcd"), *(start + next(times) for _ in range(chance.randint(1, 3))))

    for _ in range(20):
        write()
    start_with_history(inline)
    inline.before_reading = inline.after_reading = lambda: chance.random() < 0.3 and write()
    while inline.checkpoint.holes:
        inline.repair_holes(chunks=1)
        chance.choice([inline.restart, inline.run_pass, inline.read, inline.read])()
    inline.before_reading = inline.after_reading = lambda: None
    inline.read()
    inline.commit()
    inline.sweep()

    assert inline.mirrored == inline.stored
    assert inline.repairs == []


def test_history_under_a_tag_filter_copies_a_future_row_that_the_audit_has_excused(model, small_chunks):
    inline = Inline(model, definition="STABLE m WHERE g = 1")
    inline.insert("a", *range(OLD, OLD + 400), 4 * 10**12)
    start_with_history(inline)
    inline.open_audit()
    assert inline.checkpoint.holes
    inline.repair_holes()

    assert inline.mirrored == inline.stored


def test_history_completes_a_row_of_which_kafka_has_only_a_partial_insert(inline):
    inline.insert("a", OLD, v=1)
    start_with_history(inline)
    inline.sql(f"INSERT INTO a (ts, v) VALUES ({OLD}, 2) ({OLD + 1}, 3)")
    inline.sql(f"INSERT INTO a (ts, note) VALUES ({OLD + 1}, 'x')")
    inline.repair_holes()

    copied = [
        (r.value["ts"], r.value["v"], r.value["note"]) for r in inline.records if "tmq.backfill" in r.headers
    ]
    assert copied == [(OLD, 2, "n")]


@pytest.mark.parametrize(
    ("statement", "last"),
    [
        (f"INSERT INTO a VALUES ({OLD}, 2, 'n')", [(2, "n")]),
        (f"INSERT INTO a (ts, v) VALUES ({OLD}, 2)", [(2, None), (2, "n")]),
        ("DELETE FROM a", []),
    ],
)
def test_a_copied_row_never_follows_a_newer_write_or_its_delete(inline, statement, last):
    inline.insert("a", OLD, v=1)
    start_with_history(inline)
    once(inline, "after_reading", lambda: inline.sql(statement))
    inline.repair_holes()

    assert ([(r.value["v"], r.value["note"]) for r in inline.records], inline.holes) == (last, [])


def test_a_row_that_changes_at_each_reading_stays_a_hole_and_holds_up_no_other(inline):
    inline.insert("a", OLD, OLD + 1)
    start_with_history(inline)
    values = iter(range(1, 100))
    inline.after_reading = lambda: inline.sql(f"INSERT INTO a (ts, v) VALUES ({OLD}, {next(values)})")
    inline.repair_holes()

    assert [r.value["ts"] for r in inline.records if "tmq.backfill" in r.headers] == [OLD + 1]
    assert inline.holes == [("unverified", ("a",), 1)]


def test_rows_that_are_being_written_in_two_halves_leave_no_hole(inline):
    inline.insert("a", OLD)
    start_with_history(inline)
    times = []

    def first_half():
        times.append(OLD + 1 + len(times))
        inline.sql(f"INSERT INTO a (ts, v) VALUES ({times[-1]}, 1)")

    inline.before_reading = first_half
    inline.after_reading = lambda: inline.sql(f"INSERT INTO a (ts, note) VALUES ({times[-1]}, 'x')")
    inline.repair_holes()

    assert ([r.value["ts"] for r in inline.records if "tmq.backfill" in r.headers], inline.holes) == (
        [OLD],
        [],
    )


def test_with_no_journal_a_live_row_does_not_pass_a_chunk_that_has_its_older_value(model):
    inline = Inline(model, audit="off")
    inline.insert("a", OLD, v=1)
    start_with_history(inline)
    inline.commit()
    # The look-up of this table's tags is not yet confirmed when the worker has nothing else to do.
    inline.sql(f"INSERT INTO a VALUES ({OLD + 1}, 0, 'n')")
    inline.read()
    assert inline.worker.state.pending.look_ups
    inline.worker.step()
    inline.insert("a", OLD, v=2)
    inline.read()
    inline.repair_holes()

    assert [r.value["v"] for r in inline.records if r.value["ts"] == OLD][-1] == 2


def test_a_backfill_sends_what_kafka_had_before_and_not_what_was_mirrored_since(inline):
    inline.insert("a", OLD)
    inline.read()
    inline.commit()
    inline.restart(Hole("backfill"))
    inline.insert("a", OLD + 1)
    inline.read()
    inline.repair_holes()

    assert inline.mirrored == {("a", OLD, 0): 2, ("a", OLD + 1, 0): 1}


def test_a_gap_sends_only_the_rows_that_were_written_in_it(model):
    inline = Inline(model, on_gap="backfill")
    inline.insert("a", OLD, OLD + 1)
    inline.read()
    inline.insert("a", OLD + 1, OLD + 2, v=1)
    inline.pass_gap()
    inline.commit()
    assert inline.holes == [("gap", (), 0)]
    inline.repair_holes()

    assert [(r.value["ts"] - OLD, r.value["v"]) for r in inline.records if r.topic == ROWS] == [
        (0, 0),
        (1, 0),
        (1, 1),
        (2, 1),
    ]
    assert inline.holes == []


def test_the_rows_that_remain_after_an_unknown_delete_come_again_once(inline):
    inline.insert("a", OLD, OLD + 1, OLD + 5)
    inline.insert("b", OLD)
    inline.read()
    inline.commit()
    inline.restart(Hole("delete", ("a",), OLD, OLD + 2))
    inline.repair_holes()

    again = [(r.value["tbname"], r.value["ts"]) for r in inline.records if "tmq.backfill" in r.headers]
    assert again == [("a", OLD), ("a", OLD + 1)]


WIDE = ", ".join(f"c{number} INT" for number in range(36))
UNSUMMED = {
    "price": ("1.10", "1.11"),
    "raw": (r"'\x01'", r"'\x02'"),
    "c35": ("1", "2"),
    "x": ("0.000001", "0.000002"),
}


@pytest.mark.parametrize("column", UNSUMMED)
def test_a_table_that_was_given_up_gets_the_values_that_no_sum_can_see(model, column):
    columns = f"ts TIMESTAMP, v INT, price DECIMAL(10,2), raw VARBINARY(4), x DOUBLE, {WIDE}"
    inline = Inline(model, f"CREATE STABLE m ({columns}) TAGS (g INT)")
    for at in OLD, OLD + 1:
        inline.sql(f"INSERT INTO a USING m TAGS (1) (ts, {column}) VALUES ({at}, {UNSUMMED[column][0]})")
    inline.run_pass()
    with inline.losing():
        inline.sql(f"INSERT INTO a (ts, {column}) VALUES ({OLD}, {UNSUMMED[column][1]})")
    inline.give_up("a")
    assert inline.holes == [("tags", ("a",), 0)]
    inline.repair_given_up()

    assert (inline.repairs, inline.holes) == ([("a", OLD, "different")], [])


def test_recent_rows_of_a_table_that_was_given_up_are_sent_while_its_hole_stays_open(inline):
    inline.insert("a", OLD)
    inline.run_pass()
    with inline.losing():
        inline.insert("a", inline.now + 180_000, OLD + 1)
    inline.give_up("a")
    inline.repair_given_up(recent=True)

    assert (inline.repairs, inline.holes) == ([("a", inline.now + 180_000, "missing")], [("tags", ("a",), 0)])


def test_a_hole_that_the_reader_renews_during_its_repair_stays_open(inline):
    inline.insert("a", OLD)
    inline.insert("b", OLD)
    inline.run_pass()
    inline.give_up("a")
    inline.give_up("b")
    once(inline, "after_reading", lambda: inline.give_up("a"))
    inline.repair_given_up()

    assert inline.holes == [("tags", ("a",), 0)]


@pytest.mark.parametrize(("at", "lacking"), [(OLD, 1), (OLD + 1, 0)])
def test_a_lost_write_below_the_floor_of_a_table_that_was_given_up_needs_verify(inline, at, lacking):
    inline.insert("a", OLD + 1)
    inline.skip()
    inline.run_pass()
    with inline.losing():
        inline.insert("a", at, v=1)
    inline.give_up("a")
    inline.repair_given_up()

    assert (inline.repairs, inline.holes) == ([], [("unverified", ("a",), lacking)])
    assert inline.checkpoint.holes[0].to_time == OLD + 2


def test_after_history_a_table_that_was_given_up_is_repaired_below_its_floor_too(inline):
    inline.insert("a", OLD, OLD + 2)
    start_with_history(inline)
    inline.repair_holes()
    inline.run_pass()
    with inline.losing():
        inline.insert("a", OLD, OLD + 1, v=1)
    inline.give_up("a")
    inline.repair_given_up()

    assert (inline.repairs, inline.holes) == ([("a", OLD, "different"), ("a", OLD + 1, "missing")], [])


def test_a_new_beginning_before_history_is_copied_repeats_no_live_row(inline):
    inline.insert("a", OLD)
    start_with_history(inline)
    inline.insert("a", inline.now)
    inline.read()
    inline.commit()
    inline.insert("b", OLD)
    inline.skip()
    inline.repair_holes()
    inline.run_pass()

    assert inline.mirrored == inline.stored


def test_after_history_the_audit_excuses_no_lost_row_with_a_future_timestamp(inline):
    inline.insert("a", OLD)
    start_with_history(inline)
    inline.repair_holes()
    with inline.losing():
        inline.insert("a", 4 * 10**12)
    inline.give_up("a")
    inline.repair_given_up()

    assert (inline.repairs, inline.holes) == ([("a", 4 * 10**12, "missing")], [])


@pytest.mark.parametrize("at", [OLD, 4 * 10**12])
def test_a_new_beginning_excuses_no_row_of_a_table_that_was_given_up(inline, at):
    with inline.losing():
        inline.insert("a", at)
    inline.give_up("a")
    inline.insert("b", OLD)
    inline.skip()
    inline.run_pass()

    assert inline.holes == [("unverified", ("a",), 0)]


@pytest.fixture
def with_bad_rows(model):
    inline = Inline(model, on_bad_row="dead_letter", charset="ascii")
    inline.insert("a", OLD + 1)
    inline.sql(f"INSERT INTO a VALUES ({OLD}, 1, {NOT_ASCII}) ({OLD + 2}, 2, {NOT_ASCII})")
    inline.read()
    inline.commit()
    assert inline.holes == [("bad_row", ("a",), 2)]
    return inline


def notes(inline):
    return [(r.value["ts"] - OLD, r.value["note"]) for r in inline.records if r.topic == ROWS]


def test_a_bad_row_is_one_dead_letter_and_is_sent_once_when_the_setting_is_mended(with_bad_rows):
    inline = with_bad_rows
    for _ in range(2):
        inline.restart()
        inline.repair_holes()
        inline.sweep()
        assert (notes(inline), inline.holes) == ([(1, "n")], [("bad_row", ("a",), 2)])

    inline.configure()
    for _ in range(2):
        inline.restart()
        inline.repair_holes()
        inline.sweep()
        assert (notes(inline), inline.holes) == ([(1, "n"), (0, "20°C"), (2, "20°C")], [])
    assert sum(record.topic == DEAD_LETTERS for record in inline.records) == 2


def test_a_bad_row_that_is_overwritten_or_deleted_is_no_longer_lacking(with_bad_rows):
    inline = with_bad_rows
    inline.insert("a", OLD)
    inline.sql(f"DELETE FROM a WHERE ts >= {OLD + 2}")
    inline.restart()
    inline.repair_holes()

    assert (notes(inline), inline.holes) == ([(1, "n"), (0, "n")], [])


def test_bad_rows_stay_a_hole_when_the_journal_has_lost_them(with_bad_rows):
    inline = with_bad_rows
    inline.journal.low = len(inline.journal.values)
    inline.configure()
    inline.restart()
    inline.repair_holes()
    assert [(hole.cause, hole.journal_from) for hole in inline.checkpoint.holes] == [("bad_row", NO_JOURNAL)]

    inline.restart(Hole("backfill", ("a",)))
    inline.repair_holes()
    assert (notes(inline)[1:], inline.holes) == ([(0, "20°C"), (1, "n"), (2, "20°C")], [])


def mend(inline):
    inline.configure()
    inline.restart()
    inline.repair_holes()


def test_the_copy_of_a_gap_leaves_the_hole_of_earlier_bad_rows_open(model):
    inline = Inline(model, on_gap="backfill", charset="ascii")
    inline.sql(f"INSERT INTO a USING m TAGS (1) VALUES ({OLD}, 1, {NOT_ASCII})")
    inline.read()
    inline.commit()
    inline.insert("a", OLD + 1)
    inline.pass_gap()
    inline.repair_holes()
    assert inline.holes == [("bad_row", ("a",), 1)]

    mend(inline)
    assert (notes(inline), inline.holes) == ([(1, "n"), (0, "20°C")], [])


def test_a_short_backfill_does_not_close_the_hole_of_rows_that_are_still_bad(model, small_chunks):
    inline = Inline(model, charset="ascii")
    inline.insert("b", *range(OLD, OLD + 40))
    inline.insert("a", *range(OLD - 20, OLD))
    inline.sql(f"INSERT INTO a VALUES ({OLD}, 1, {NOT_ASCII}) b VALUES ({OLD + 40}, 1, {NOT_ASCII})")
    inline.read()
    inline.commit()
    assert inline.holes == [("bad_row", ("a", "b"), 2)]
    # A retry of the bad rows would reach a's before the backfill does, and end long after it.
    inline.restart(Hole("backfill", ("a",)))
    inline.repair_holes()

    mend(inline)
    assert (inline.mirrored.keys(), inline.holes) == (inline.stored.keys(), [])


@pytest.mark.parametrize("cause", ["history", "backfill"])
def test_a_bad_row_of_a_copy_is_sent_once_when_the_setting_is_mended(model, small_chunks, cause):
    inline = Inline(model, charset="ascii")
    inline.insert("a", *range(OLD + 1, OLD + 12))
    inline.sql(f"INSERT INTO a VALUES ({OLD}, 1, {NOT_ASCII})")
    inline.skip()
    inline.restart(Hole(cause))
    inline.repair_holes()
    assert inline.holes == [("bad_row", ("a",), 1)]

    mend(inline)
    assert (inline.mirrored, inline.holes) == (inline.stored, [])


def test_a_retry_that_opens_its_index_again_still_knows_the_bad_rows_of_a_copy(
    model, small_chunks, monkeypatch
):
    inline = Inline(model, charset="ascii")
    for at in range(OLD, OLD + 20):
        inline.sql(f"INSERT INTO a USING m TAGS (1) VALUES ({at}, 1, {NOT_ASCII})")
    start_with_history(inline)
    inline.repair_holes()
    read = HoleRepair.read

    def with_a_new_index(repair, pending):
        repair._close_index()
        return read(repair, pending)

    monkeypatch.setattr(HoleRepair, "read", with_a_new_index)
    mend(inline)
    assert (inline.mirrored, inline.holes) == (inline.stored, [])
