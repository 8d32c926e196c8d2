"""What one vgroup's audit sends and leaves alone, with every race placed by hand."""

import random
import time
from collections import Counter
from itertools import islice

import pytest

from bridge.audit import checks
from bridge.audit.passes import Pass
from bridge.audit.sweeps import COVER_S, sweep
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.repair import range_reader
from bridge.repair.stored import StoredRows
from tests.audit.inline import Inline
from tests.audit.plant import OLD
from tests.records.support import DEAD_LETTERS, METERS

DAY_S = 86_400


def once(inline, moment, action):
    def hook():
        setattr(inline, moment, lambda: None)
        action()

    setattr(inline, moment, hook)


def once_before_repair(inline, action):
    once(inline, "after_reading", action)


def once_before_fetch(inline, action):
    once(inline, "before_reading", action)


def test_a_row_that_tdengine_has_rounded_is_not_sent_again(model):
    inline = Inline(model, METERS.replace("v INT", "v DOUBLE COMPRESS 'tsz'"))
    inline.run_pass()
    inline.insert("a", inline.now, v=1.234)
    # The lost row makes the audit compare the table row by row.
    with inline.losing():
        inline.insert("a", inline.now, inline.now + 1, v=1.23)

    inline.run_pass()

    assert inline.repairs == [("a", inline.now + 1, "missing")]


def test_rows_that_are_still_on_their_way_are_not_sent_twice(inline):
    inline.run_pass()
    inline.insert("a", inline.now, OLD)
    # Written after the sums' catch-up, and before the rows are fetched.
    with inline.losing():
        inline.insert("a", inline.now + 1)
    once_before_fetch(inline, lambda: inline.insert("a", inline.now + 2))
    inline.run_pass()

    assert inline.repairs == [("a", inline.now + 1, "missing")]


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_repair_never_follows_a_newer_write_of_its_row(inline, is_committed):
    with inline.losing():
        inline.insert("a", inline.now, inline.now + 1, v=1)

    def overwrite():
        inline.insert("a", inline.now, v=2)
        inline.read()
        if is_committed:
            inline.commit()

    once_before_repair(inline, overwrite)
    inline.run_pass()
    inline.run_pass()

    assert [(r.value["ts"], r.value["v"]) for r in inline.records] == [(inline.now, 2), (inline.now + 1, 1)]


def test_a_repair_never_follows_the_delete_of_its_row(inline):
    with inline.losing():
        inline.insert("a", inline.now)
    once_before_repair(inline, lambda: (inline.sql("DELETE FROM a"), inline.read()))
    inline.run_pass()

    assert inline.records == []


def test_a_row_that_is_deleted_and_then_lost_when_written_again_is_sent(inline):
    inline.insert("a", inline.now)
    inline.sql("DELETE FROM a")
    inline.insert("a", inline.now + 1)
    inline.run_pass()
    with inline.losing():
        inline.insert("a", inline.now)
    inline.run_pass()

    assert inline.repairs == [("a", inline.now, "missing")]


def test_a_deleted_value_that_tdengine_merges_into_a_later_partial_insert_causes_no_repair(inline):
    inline.insert("a", inline.now, v=1)
    inline.sql("DELETE FROM a")
    inline.run_pass()
    inline.sql(f"INSERT INTO a (ts, v) VALUES ({inline.now}, 2)")
    with inline.losing():
        inline.sql(f"INSERT INTO a (ts, note) VALUES ({inline.now}, 'n')")
    inline.run_pass()

    assert inline.repairs == []


def test_a_dropped_column_ends_the_comparison_of_values_for_its_supertable_alone(inline):
    inline.sql("CREATE STABLE other (ts TIMESTAMP, v INT, x INT) TAGS (g INT)")
    inline.sql(f"INSERT INTO o USING other TAGS (1) VALUES ({inline.now}, 1, 1) ({OLD}, 1, 1)")
    inline.insert("a", inline.now, OLD)
    inline.read()
    with inline.losing():
        inline.insert("a", inline.now, OLD, v=9)
        inline.sql(f"INSERT INTO o VALUES ({inline.now + 1}, 1, 1)")
    inline.sql("ALTER STABLE other DROP COLUMN x")
    inline.run_pass()

    different = [("a", OLD, "different"), ("a", inline.now, "different")]
    assert inline.repairs == [*different, ("o", inline.now + 1, "missing")]


def test_a_restart_before_the_first_pass_does_not_put_it_off(inline):
    inline.commit()
    inline.age(100)
    inline.restart()
    inline.run_pass()

    assert inline.state.began_at == inline.journal.times[0]


def test_a_create_that_does_nothing_holds_up_no_repair(inline):
    with inline.losing():
        inline.insert("a", inline.now)
    inline.after_reading = lambda: (
        inline.sql("CREATE TABLE IF NOT EXISTS a USING m TAGS (1)"),
        inline.read(),
    )
    inline.run_pass()

    assert inline.repairs == [("a", inline.now, "missing")]


def test_a_row_that_keeps_being_overtaken_shows_until_it_is_sent(inline):
    with inline.losing():
        inline.insert("a", inline.now)
    alterations = "ALTER STABLE m ADD COLUMN x INT", "ALTER STABLE m DROP COLUMN x"
    inline.after_reading = lambda: (inline.sql(*alterations), inline.read())
    inline.run_pass()
    assert (inline.holes, inline.repairs) == ([("audit", ("a",), 1)], [])

    inline.after_reading = lambda: None
    inline.run_pass()
    assert (inline.holes, inline.repairs) == ([], [("a", inline.now, "missing")])


@pytest.mark.parametrize("drop", ["DROP TABLE a", "DROP STABLE m"])
def test_a_table_that_is_made_again_with_the_same_rows_is_repaired_again(inline, drop):
    inline.insert("a", OLD, inline.now)
    inline.run_pass()
    inline.sql(drop, METERS.replace("STABLE", "STABLE IF NOT EXISTS"))
    with inline.losing():
        inline.insert("a", OLD, inline.now)
    inline.read()
    inline.commit()
    inline.run_pass()
    inline.run_pass()
    inline.sweep()

    assert inline.repairs == [("a", OLD, "missing"), ("a", inline.now, "missing")]


@pytest.mark.parametrize("moment", ["after the listing", "during the reading"])
def test_a_table_that_moves_to_another_supertable_during_a_pass_has_no_surplus_and_no_repair(inline, moment):
    inline.sql(METERS.replace("STABLE m", "STABLE other"))
    inline.insert("a", inline.now)
    inline.insert("a", inline.now)
    inline.read()
    move = "DROP TABLE a", f"INSERT INTO a USING other TAGS (1) VALUES ({inline.now + 1}, 0, '')"
    inline.open_audit()
    listed = Pass(inline.checker, inline.queries())
    if moment == "after the listing":
        inline.sql(*move)
        inline.read()
        inline.commit()
    else:
        once_before_fetch(inline, lambda: inline.sql(*move))
    inline._run(listed.run)
    inline.run_pass()

    assert (inline.state.surplus_rows, inline.repairs) == (0, [])


def test_a_table_that_leaves_the_tag_filter_during_a_pass_is_not_sent_again_when_it_returns(model):
    inline = Inline(model, definition="STABLE m WHERE g = 1")
    inline.insert("a", inline.now)
    inline.insert("a", inline.now)
    inline.read()
    once_before_fetch(inline, lambda: inline.sql("ALTER TABLE a SET TAG g = 2"))
    inline.run_pass()
    inline.sql("ALTER TABLE a SET TAG g = 1")
    inline.run_pass()

    assert inline.repairs == []


def test_a_large_delete_is_corrected_in_bounded_transactions_and_hides_no_loss(inline, monkeypatch):
    monkeypatch.setattr(range_reader, "MAX_ROWS", 5000)
    for start in range(OLD, OLD + 20_000, 1000):
        inline.insert("a", *range(start, start + 1000))
    inline.sql("DELETE FROM a")
    with inline.losing():
        inline.insert("a", OLD - 1)
    readings = []
    inline.after_reading = lambda: readings.append(1)
    inline.run_pass()
    assert inline.repairs == [("a", OLD - 1, "missing")]
    assert 3 <= len(readings) <= 6

    readings.clear()
    inline.sweep()
    assert readings == []


def test_a_sweep_excuses_no_lost_row_of_a_device_whose_clock_is_fast(inline, monkeypatch):
    inline.insert("a", OLD)
    inline.run_pass()
    inline.age(COVER_S + 60)
    now = time.time()
    with inline.losing():
        inline.insert("a", soon := int(now + 30) * 1000)
    inline.sweep()
    monkeypatch.setattr(time, "time", lambda: now + 200)
    inline.run_pass()

    assert inline.repairs == [("a", soon, "missing")]


def test_a_reported_loss_stays_known_when_the_floors_rise_and_when_the_audit_begins_again(model):
    inline = Inline(model, audit="report")
    inline.insert("a", OLD + 1)
    with inline.losing():
        inline.insert("a", OLD)
    inline.run_pass()
    inline.age(COVER_S + 60)
    for step in (inline.sweep, inline.run_pass, inline.sweep, inline.skip, inline.run_pass, inline.sweep):
        inline.insert("b", OLD)
        step()
        assert {hole.tables for hole in inline.checkpoint.holes} == {("a",)}
    assert inline.holes == [("unverified", ("a",), 1)]


def test_rows_that_keep_removes_hide_no_loss_below_a_floor(inline):
    expiring = inline.checker.stored.kept_from(time.time()) + 1000
    inline.insert("a", expiring, OLD + 1)
    inline.skip()
    inline.run_pass()
    rows = inline.server.sim.database(inline.database).tables["a"].rows
    del rows[min(rows)]
    with inline.losing():
        inline.insert("a", OLD)
    inline.sweep()

    assert inline.holes == [("unverified", ("a",), 1)]


def test_a_skipped_row_stays_out_when_its_table_enters_the_tag_filter(model):
    inline = Inline(model, definition="STABLE m WHERE g = 1")
    inline.insert("a", OLD, inline.now + 10**9, g=2)
    inline.skip()
    inline.run_pass()
    inline.sql("ALTER TABLE a SET TAG g = 1")
    inline.sweep()

    assert inline.records == []


def test_a_surplus_record_goes_to_the_dead_letters_once_and_a_deleted_one_never(inline):
    inline.insert("a", inline.now, inline.now + 1, inline.now + 2)
    inline.sql(f"DELETE FROM a WHERE ts >= {inline.now + 2}")
    rows = inline.server.sim.database(inline.database).tables["a"].rows
    del rows[min(rows)]
    inline.run_pass()
    inline.restart()
    inline.sweep()

    (letter,) = (record.value for record in inline.records if record.topic == DEAD_LETTERS)
    assert (letter["kind"], letter["table"], letter["timestamps"]) == ("surplus", "a", [str(inline.now)])


def test_rows_before_a_jump_of_the_position_stay_out_whatever_their_timestamp(inline):
    inline.insert("a", inline.now - 1)
    inline.run_pass()
    inline.insert("a", OLD, inline.now, inline.now + 10**9)
    inline.skip()
    inline.run_pass()
    with inline.losing():
        inline.insert("a", inline.now + 1, inline.now + 10**9 + 1)
    inline.restart()
    inline.sweep()

    assert inline.repairs == [("a", inline.now + 1, "missing"), ("a", inline.now + 10**9 + 1, "missing")]


@pytest.mark.parametrize("moment", ["before", "during a comparison"])
def test_rows_of_a_skipped_gap_stay_out(model, moment):
    inline = Inline(model, on_gap="skip")
    inline.insert("a", inline.now - 1)
    inline.run_pass()

    def skip_a_row():
        inline.insert("a", inline.now)
        inline.pass_gap()
        inline.commit()

    if moment == "before":
        skip_a_row()
    else:
        inline.insert("a", inline.now - 1)
        inline.read()
        inline.commit()
        once_before_fetch(inline, skip_a_row)
        with pytest.raises(RetryError, match="expired during a comparison"):
            inline.run_pass()
    inline.run_pass()
    with inline.losing():
        inline.insert("a", inline.now + 1)
    inline.sweep()

    assert inline.repairs == [("a", inline.now + 1, "missing")]


def test_a_new_table_does_not_inherit_the_floor_of_its_namesake(inline):
    inline.insert("a", inline.now)
    inline.age(DAY_S)
    inline.skip()
    inline.run_pass()
    inline.sql("DROP TABLE a")
    with inline.losing():
        inline.insert("a", OLD)
    inline.run_pass()

    assert inline.repairs == [("a", OLD, "missing")]


def test_a_sweep_lets_the_old_journal_expire_and_the_audit_goes_on(inline):
    inline.insert("a", OLD, OLD + 5, inline.now + 10**9)
    inline.run_pass()
    inline.age(COVER_S + 60)
    old = len(inline.journal.values)
    inline.sweep()
    inline.journal.low = old
    with inline.losing():
        inline.insert("a", OLD + 6)
    inline.restart()
    inline.sweep()

    assert inline.repairs == [("a", OLD + 6, "missing")]


@pytest.mark.parametrize("step", range(12))
def test_a_row_that_is_lost_while_a_sweep_raises_its_floor_is_not_forgotten(inline, step):
    inline.insert("a", OLD, OLD + 5)
    inline.run_pass()
    inline.age(COVER_S + 60)

    def interrupted():
        steps = sweep(inline.checker)
        yield from islice(steps, step)
        with inline.losing():
            inline.insert("a", OLD + 1)
        yield from steps

    inline._run(interrupted)
    inline.sweep()

    assert inline.repairs == [("a", OLD + 1, "missing")] or inline.holes == [("unverified", ("a",), 1)]


def test_a_table_that_is_newer_than_a_shared_listing_is_not_sent_again(inline):
    inline.insert("a", OLD)
    inline.run_pass()
    inline.age(3600)
    queries = inline.queries()
    queries._tables = inline.checker.stored.tables([inline.vgroup])
    inline.insert("b", OLD)
    inline.read()
    inline.commit()
    inline._run(inline.checker.worker.read_on)
    inline._run(Pass(inline.checker, queries).run)
    inline.run_pass()

    assert inline.repairs == []


def test_a_row_from_the_far_future_does_not_make_passes_read_the_old_journal(inline):
    inline.insert("a", 4 * 10**12)
    inline.run_pass()
    inline.sweep()

    journal = inline.checker.journal
    before = journal.offset_before_minutes
    assert before(time.time() // 60) == inline.state.position > before(10**9)


def test_a_loss_below_a_floor_is_counted_until_its_row_is_copied(inline):
    inline.insert("a", OLD + 10)
    inline.insert("b", OLD + 10)
    inline.skip()
    inline.run_pass()
    inline.insert("a", OLD + 1)
    inline.insert("b", OLD + 1, OLD + 10)
    with inline.losing():
        inline.insert("a", OLD + 2)
    for _ in range(2):
        inline.sweep()
        inline.restart()
        inline.run_pass()
        assert (inline.holes, inline.repairs) == ([("unverified", ("a",), 1)], [])

    inline.restart(Hole("backfill", ("a",)))
    inline.repair_holes()
    inline.sweep()
    assert inline.holes == []
    assert inline.mirrored.keys() >= {("a", OLD + 2, 0)}


def test_a_journal_that_has_expired_too_early_causes_no_repair_and_leaves_a_hole(inline):
    inline.insert("a", OLD, inline.now)
    inline.run_pass()
    inline.journal.low = len(inline.journal.values)
    for _ in range(2):
        inline.restart()
        inline.sweep()
        assert (len(inline.records), inline.holes) == (2, [("unverified", (), 0)])


def test_rows_that_keep_has_removed_are_not_compared(model, monkeypatch):
    inline = Inline(model)
    inline.insert("a", OLD, OLD + 1, inline.now)
    inline.run_pass()
    monkeypatch.setattr(StoredRows, "kept_from", lambda *_: OLD + 2)
    rows = inline.server.sim.database(inline.database).tables["a"].rows
    del rows[min(rows)]
    inline.after_reading = pytest.fail
    inline.sweep()


def test_a_comparison_reads_the_journal_once_however_many_chunks_it_takes(inline, monkeypatch):
    monkeypatch.setattr(range_reader, "MAX_ROWS", 16)
    for number in range(40):
        inline.insert(f"t{number}", *range(OLD, OLD + 10))
        inline.read()
        inline.commit()
    inline.run_pass()
    for number in range(40):
        inline.insert(f"t{number}", OLD, v=1)
    with inline.losing():
        inline.insert("t7", OLD + 3, v=2)
    inline.read()
    inline.commit()
    readings, inline.journal.read_records = [], 0
    inline.after_reading = lambda: readings.append(1)
    inline.sweep()

    assert inline.repairs == [("t7", OLD + 3, "different")]
    assert len(readings) >= 20
    assert inline.journal.read_records < 5 * len(inline.journal.values)


def test_no_statement_sums_more_than_a_bounded_number_of_rows(inline, monkeypatch):
    monkeypatch.setattr(checks, "ROWS_A_SUM", 50)
    hours = [OLD + hour * 3_600_000 + n for hour in range(20) for n in range(10)]
    inline.insert("a", *hours)
    inline.run_pass()
    with inline.losing():
        inline.insert("a", hours[100] - 1)
    sums, summed = StoredRows.sums, []

    def counted(self, source, first, last, tables):
        summed.append(sum(first <= at <= last for at in hours))
        return sums(self, source, first, last, tables)

    monkeypatch.setattr(StoredRows, "sums", counted)
    inline.sweep()

    assert (sum(summed), max(summed)) == (200, 50)
    assert inline.repairs == [("a", hours[100] - 1, "missing")]


def test_a_new_table_is_checked_without_the_journal_from_before_its_creation(inline):
    for number in range(200):
        inline.insert("a", OLD + number)
        inline.read()
        inline.commit()
    inline.age(DAY_S)
    inline.run_pass()
    inline.insert("b", OLD)
    with inline.losing():
        inline.insert("b", OLD + 1)
    inline.journal.read_records = 0
    inline.run_pass()

    assert inline.repairs == [("b", OLD + 1, "missing")]
    assert inline.journal.read_records < 50


def test_a_large_loss_is_sent_in_bounded_transactions(inline, monkeypatch):
    monkeypatch.setattr(range_reader, "MAX_ROWS", 16)
    inline.before_reading = inline.commit
    with inline.losing():
        inline.insert("a", *range(OLD, OLD + 200))
        for number in range(30):
            inline.insert(f"t{number}", OLD, OLD + 1)
    inline.run_pass()

    assert len(set(inline.repairs)) == len(inline.records) == 260
    assert max(inline.transactions) <= 2 * 16


@pytest.mark.parametrize("seed", range(25))
def test_exactly_the_lost_rows_are_sent_among_random_writes_deletes_and_restarts(inline, seed):
    chance, lost = random.Random(seed), Counter()
    inline.run_pass()
    for serial in range(1, 60):
        table = chance.choice("abc")
        at = chance.choice([OLD, inline.now, inline.now + 10**9]) + chance.randrange(4)
        match chance.choice(
            ["insert"] * 4 + ["lose", "lose", "delete", "commit", "pass", "sweep", "restart"]
        ):
            case "insert":
                inline.insert(table, at, v=serial)
            case "lose":
                with inline.losing():
                    inline.insert(table, at, v=serial)
                lost[table, at, serial] += 1
            case "delete":
                inline.sql(f"DELETE FROM m WHERE ts >= {at} AND ts <= {at + 1}")
            case "commit":
                inline.read()
                inline.commit()
            case "pass":
                inline.run_pass()
            case "sweep":
                inline.sweep()
            case "restart":
                inline.restart()
    inline.sweep()
    inline.read()
    inline.commit()

    rows = [((r.value["tbname"], r.value["ts"], r.value["v"]), r.headers) for r in inline.records]
    stored = inline.server.catalog().rows(f"SELECT tbname, CAST(ts AS BIGINT), v FROM {inline.database}.m")
    assert set(stored) <= set({row[:2]: row for row, _ in rows}.values())
    assert not Counter(row for row, headers in rows if "tmq.repair" in headers) - lost


@pytest.mark.parametrize("seed", range(10))
def test_random_writes_below_the_floors_feign_no_loss(inline, seed):
    chance = random.Random(seed)
    for table in "ab":
        inline.insert(table, OLD + 3, OLD + 5)
    inline.skip()
    for serial in range(40):
        at = OLD + chance.randrange(9)
        match chance.choice(["insert"] * 5 + ["delete", "drop", "age", "sweep", "sweep"]):
            case "insert":
                inline.insert(chance.choice("ab"), at, v=serial)
            case "delete":
                inline.sql(f"DELETE FROM m WHERE ts >= {at} AND ts <= {at + 1}")
            case "drop":
                inline.sql("DROP TABLE IF EXISTS b")
            case "age":
                inline.journal.times = [at - DAY_S for at in inline.journal.times]
            case "sweep":
                inline.sweep()
                assert (inline.holes, inline.repairs) == ([], [])


def test_rows_that_a_filter_rejects_count_towards_the_size_of_a_transaction(model):
    inline = Inline(model, definition="STABLE m WHERE g = 1")
    inline.insert("outside", *range(OLD, OLD + 1000), g=2)
    inline.read()

    assert inline.worker.state.pending.output.size == 0
    assert inline.worker._uncommitted(inline.worker.state).size > 16 * 1000


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_the_rows_of_history_are_audited_once_they_are_all_copied(inline, is_cancelled):
    inline.insert("a", OLD, OLD + 2, inline.now)
    inline.age(DAY_S)
    inline.skip()
    inline.restart(Hole("history"))
    inline.commit()
    if is_cancelled:
        inline.checkpoint = inline.checkpoint.next(holes=())
        inline.restart()
    inline.run_pass()
    with inline.losing():
        inline.insert("a", OLD + 1, inline.now, v=1)
    inline.sweep()

    repairs = [("a", OLD + 1, "missing"), ("a", inline.now, "different")]
    assert inline.repairs == ([] if is_cancelled else repairs)
    assert inline.holes == ([("unverified", ("a",), 1)] if is_cancelled else [])
