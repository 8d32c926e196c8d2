"""A changelog's copy stays exact where TMQ does not tell of a change, and when stored rows race live ones."""

import time
from itertools import count

import pytest

from bridge.devstack.simulator.codes import StatementError
from bridge.devstack.simulator.losses import stale_insert
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from tests.changelog.plant import PAIRS, InlineChangelog
from tests.records.support import METERS


def once(action):
    done = []
    return lambda: done or done.append(action())


@pytest.fixture
def filled(inline):
    for table in ("d1", "d2", "d3"):
        inline.insert(table, *range(inline.now, inline.now + 10))
    inline.catch_up()
    return inline


def test_deletes_drops_and_tags_within_a_gap(filled):
    inline, now = filled, filled.now
    inline.sql(f"DELETE FROM d1 WHERE ts < {now + 3}", f"DELETE FROM d1 WHERE ts > {now + 7}")
    inline.insert("d1", now + 1, v=9)
    inline.sql("DROP TABLE d2", "DROP TABLE d3", "ALTER TABLE d1 SET TAG g = 5")
    inline.insert("d3", now + 50, g=3)
    inline.pass_gap()
    inline.repair_holes()
    inline.is_exact()
    assert len(inline.copy) == 7


@pytest.mark.parametrize("rows_of_a_time", [1, 3, 40])
def test_a_table_of_many_chunks_is_replaced_through_crashes(model, rows_of_a_time):
    inline = InlineChangelog(model, PAIRS, commit_bytes=400)
    now, keys = inline.now, range(rows_of_a_time)
    values = " ".join(f"({now + 2 * at}, {k}, 0)" for at in range(120 // rows_of_a_time + 6) for k in keys)
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) VALUES {values}")
    inline.catch_up()
    last = now + 2 * (120 // rows_of_a_time + 5)
    inline.sql(*(f"DELETE FROM d1 WHERE ts = {at}" for at in (now, now + 4, now + 8, last)))
    inline.pass_gap()
    inline.commit()

    chunks = 0
    while inline.holes:
        inline.restart()
        inline.repair_holes(chunks=1)
        chunks += 1
        # Nobody waits for the whole table.
        assert len(inline.copy) >= 120 - rows_of_a_time
    assert chunks > 3
    inline.is_exact()


def test_rows_that_are_written_while_a_chunk_waits_are_not_deleted(filled):
    inline, now = filled, filled.now
    inline.sql("DELETE FROM d1")
    inline.pass_gap()

    def write():
        inline.insert("d1", now + 4, now + 99, v=1)
        inline.insert("d2", now + 4, v=2)

    inline.after_reading = once(write)
    inline.repair_holes()
    inline.is_exact()
    assert inline.copy["d2", now + 4, None]["v"] == 2


@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        (PAIRS, "VALUES ({0}, 1, 0) ({0}, 2, 0)", "VALUES ({0}, 1, 5)"),
        (METERS, "VALUES ({0}, 0, 'n')", "(ts, v) VALUES ({0}, 5)"),
    ],
    ids=["composite key", "partial insert"],
)
def test_a_write_while_a_chunk_waits_keeps_nothing_that_was_deleted_at_its_time(model, table, old, new):
    inline = InlineChangelog(model, table)
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) {old.format(inline.now)}")
    inline.catch_up()
    inline.sql("DELETE FROM d1")
    inline.pass_gap()
    inline.after_reading = once(lambda: inline.sql(f"INSERT INTO d1 {new.format(inline.now)}"))
    inline.repair_holes()
    inline.is_exact()


def test_a_replacement_ends_beside_a_writer_that_appends_composite_keys(model):
    inline = InlineChangelog(model, PAIRS)
    times = count(inline.now)
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) VALUES ({next(times)}, 1, 0)")
    inline.catch_up()
    inline.restart(Hole("backfill"))
    inline.after_reading = lambda: inline.sql(f"INSERT INTO d1 VALUES ({next(times)}, 1, 0)")
    inline.repair_holes(chunks=5)
    inline.is_exact()


def test_a_time_that_is_written_during_each_reading_is_left_to_a_person(model):
    inline = InlineChangelog(model, PAIRS)
    keys = count()
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) VALUES ({inline.now}, {next(keys)}, 0)")
    inline.catch_up()
    inline.restart(Hole("backfill"))
    inline.after_reading = lambda: inline.sql(f"INSERT INTO d1 VALUES ({inline.now}, {next(keys)}, 0)")
    inline.repair_holes(chunks=5)
    assert inline.holes == [("unverified", ("d1",), 1)]


def test_a_name_that_passes_to_another_supertable_during_a_replacement_keeps_its_rows(model):
    inline = InlineChangelog(model, commit_bytes=100)
    for table in ("d1", "d2"):
        inline.insert(table, *range(inline.now, inline.now + 30))
    inline.catch_up()
    inline.restart(Hole("backfill"))
    inline.repair_holes(chunks=1)
    inline.sql("DROP TABLE d2", "CREATE STABLE other (ts TIMESTAMP, w INT) TAGS (g INT)")
    inline.sql(f"INSERT INTO d2 USING other TAGS (1) VALUES ({inline.now}, 1)")
    inline.catch_up()
    inline.is_exact()


def test_a_chunk_with_old_tags_is_followed_by_the_new_ones(filled):
    def retag():
        filled.sql("ALTER TABLE d1 SET TAG g = 8")
        filled.read()
        filled.commit()

    filled.restart(Hole("backfill"))
    filled.after_reading = once(retag)
    filled.repair_holes()
    filled.is_exact()


def test_new_tags_are_not_repeated_with_each_chunk_of_a_later_copy(model):
    inline = InlineChangelog(model, commit_bytes=400)
    inline.insert("d1", *range(inline.now, inline.now + 100))
    inline.catch_up()
    inline.sql("ALTER TABLE d1 SET TAG g = 8", "ALTER STABLE m DROP COLUMN note")
    inline.catch_up()
    inline.is_exact()
    is_tags = [first > last for _, first, last in inline.deletes]
    assert is_tags.count(False) > 5
    assert is_tags.count(True) <= 2


def test_rows_that_keep_has_removed_stay_in_the_copy(inline):
    old = inline.now - 5 * 86_400_000
    inline.insert("d1", old, inline.now)
    inline.catch_up()
    inline.sql(f"DELETE FROM d1 WHERE ts = {old}")
    inline.server.sim.database(inline.database).keep = "3d"
    inline.pass_gap()
    inline.repair_holes()
    assert inline.deletes
    assert sorted(key[1] for key in inline.copy) == [old, inline.now]


@pytest.mark.parametrize(
    "statements",
    [
        ["ALTER STABLE m DROP COLUMN note"],
        ["ALTER STABLE m DROP COLUMN note", "ALTER STABLE m ADD COLUMN note VARCHAR(16)"],
        ["ALTER STABLE m RENAME TAG g feeder"],
        ["ALTER STABLE m ADD TAG h INT", "ALTER STABLE m DROP TAG g"],
    ],
)
def test_a_change_of_columns_or_tags_reaches_the_old_rows(filled, statements):
    filled.sql(*statements)
    filled.catch_up()
    filled.is_exact()


def test_a_dropped_column_replaces_rows_at_the_rate_of_history_unless_it_was_left_out(model):
    inline = InlineChangelog(model, columns={"exclude": ["note"]}, history_rows_per_s=50)
    inline.insert("d1", inline.now)
    for column, rates in ("note", []), ("v", [50]):
        inline.sql(f"ALTER STABLE m ADD COLUMN after_{column} INT", f"ALTER STABLE m DROP COLUMN {column}")
        inline.read()
        inline.commit()
        assert [hole.rows_per_s for hole in inline.checkpoint.holes] == rates


def rejected(inline, values):
    """Logs these values for d1, and stores none of them."""
    inline.sql("CREATE TABLE gone USING m TAGS (1)")
    send = stale_insert(
        inline.server.sim, inline.database, f"INSERT INTO gone VALUES {values} d1 VALUES {values}"
    )
    inline.sql("DROP TABLE gone")
    with pytest.raises(StatementError):
        send()


@pytest.mark.parametrize("has_create_since", [False, True])
def test_the_audit_deletes_a_row_that_was_logged_and_rejected(filled, has_create_since):
    inline = filled
    rejected(inline, f"({inline.now + 77}, 1, 'never')")
    inline.sql(f"CREATE TABLE IF NOT EXISTS {'d1' if has_create_since else 'd9'} USING m TAGS (1)")
    inline.catch_up()
    assert ("d1", inline.now + 77, None) in inline.copy

    for _ in range(2):
        inline.run_pass()
    inline.is_exact()
    assert [each for each in inline.deletes if each[0] == "d1"] == [("d1", inline.now + 77, inline.now + 77)]


def test_the_delete_of_a_rejected_row_spares_the_other_composite_keys(model):
    inline = InlineChangelog(model, PAIRS)
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) VALUES ({inline.now}, 1, 1) ({inline.now}, 2, 2)")
    rejected(inline, f"({inline.now}, 3, 3)")
    inline.sql("CREATE TABLE d9 USING m TAGS (1)")
    inline.catch_up()
    assert len(inline.copy) == 3
    inline.run_pass()
    inline.is_exact()


def test_the_audit_undoes_a_rejected_overwrite_of_some_columns(filled):
    inline = filled
    inline.sql("CREATE TABLE gone USING m TAGS (1)")
    values = f"(ts, v) VALUES ({inline.now}, 666)"
    send = stale_insert(inline.server.sim, inline.database, f"INSERT INTO gone {values} d1 {values}")
    inline.sql("DROP TABLE gone")
    with pytest.raises(StatementError):
        send()
    inline.insert("d2", inline.now + 20)
    inline.catch_up()
    assert inline.copy["d1", inline.now, None]["v"] == 666

    inline.run_pass()
    inline.is_exact()
    sent = len(inline.changes)
    inline.run_pass()
    assert len(inline.changes) == sent


def test_a_deleted_value_that_returns_reaches_the_copy(inline):
    """A flush can merge a later insert of other columns with the deleted row."""
    inline.sql(f"INSERT INTO d1 USING m TAGS (1) (ts, v) VALUES ({inline.now}, 1)", "DELETE FROM d1")
    inline.sql(f"INSERT INTO d1 (ts, note) VALUES ({inline.now}, 'later')")
    with inline.losing():
        inline.sql(f"INSERT INTO d1 (ts, v) VALUES ({inline.now}, 1)")
    inline.catch_up()
    assert "v" not in inline.copy["d1", inline.now, None]
    inline.run_pass()
    inline.is_exact()


def test_the_audit_needs_no_floors_after_a_gap_is_replaced(filled):
    inline = filled
    inline.insert("d1", inline.now + 10)
    inline.pass_gap()
    inline.repair_holes()
    inline.run_pass()
    with inline.losing():
        inline.insert("d1", inline.now, v=5)
    inline.catch_up()
    inline.run_pass()
    inline.is_exact()


@pytest.mark.parametrize("has_lookalike", [False, True])
def test_rows_that_were_fetched_before_their_supertable_was_dropped_go_with_it(inline, has_lookalike):
    inline.sql(
        "CREATE STABLE valves (ts TIMESTAMP, open INT) TAGS (g INT)", "CREATE TABLE v1 USING valves TAGS (1)"
    )
    inline.catch_up()
    inline.sql(f"INSERT INTO v1 VALUES ({inline.now}, 1)")
    fetched = list(inline._messages())
    inline.sql(
        "DROP STABLE valves", *["CREATE STABLE doors (ts TIMESTAMP, open INT) TAGS (g INT)"] * has_lookalike
    )
    inline.restart()
    inline.compare_tables()
    for message in fetched:
        inline._deliver(message)
    inline.commit()
    assert len(inline.copy) == 1

    inline.catch_up()
    assert inline.copy == {}


def expire_by_ttl(inline, table):
    """No event tells of it."""
    inline.sql(f"DROP TABLE {table}")
    inline.skip()


def test_a_table_whose_ttl_has_expired_is_deleted(filled):
    expire_by_ttl(filled, "d2")
    filled.repair_holes()
    filled.is_exact()
    assert "d2" not in filled.table_lists.read(filled.vgroup)


@pytest.mark.parametrize("age_hours", [0, 22])
def test_a_table_that_is_made_again_after_its_ttl_is_replaced(filled, age_hours):
    inline = filled
    inline.age(3600 * age_hours)
    inline.compare_tables()
    expire_by_ttl(inline, "d2")
    inline.insert("d2", inline.now + 500)
    inline.server.sim.database(inline.database).tables["d2"].created_ms += (24 - age_hours) * 3_600_000
    inline.catch_up()
    inline.is_exact()


def test_a_table_that_one_listing_leaves_out_is_not_deleted(filled, monkeypatch):
    monkeypatch.setattr(filled.mirror.catalog, "created_tables", lambda *_: {}, raising=False)
    filled.worker.state.pending.compare_tables(time.monotonic())
    filled.commit()
    assert filled.deletes == []


def test_a_listing_that_fails_holds_up_rows_only_after_a_start_or_a_gap(filled, monkeypatch):
    def refuse(*_):
        raise RetryError("TDengine: timed out")

    monkeypatch.setattr(filled.mirror.catalog, "created_tables", refuse, raising=False)
    pending, next_day = filled.worker.state.pending, time.monotonic() + 86_400
    pending.compare_tables(next_day)
    assert not pending.must_compare_tables(next_day)
    assert pending.must_compare_tables(next_day + 60)

    filled.pass_gap()
    with pytest.raises(RetryError):
        pending.compare_tables(next_day)


def test_a_drop_outlasts_a_retry_at_the_registry(filled, monkeypatch):
    inline, history = filled, filled.mirror.kafka.history
    inline.mirror.context.publisher.forget()
    inline.sql("DROP TABLE d1")
    (message,) = inline._messages()

    def refuse(*_):
        monkeypatch.setattr(inline.mirror.kafka, "history", history)
        raise RetryError("The schema registry is unreachable")

    monkeypatch.setattr(inline.mirror.kafka, "history", refuse)
    with pytest.raises(RetryError):
        inline._deliver(message)
    inline.worker._add(inline.worker.state, message)
    inline.commit()
    inline.is_exact()
