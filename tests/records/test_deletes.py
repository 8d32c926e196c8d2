"""A delete's events remove what TDengine removed, and nothing else."""

import json
import random
from dataclasses import replace

import pytest

from bridge.blocks.columns import DamagedError
from bridge.records.deletes import deletion_of
from tests.records.support import T0, insert, meters, pick
from tests.records.test_membership import FILTERED, OTHER, PLAIN, until_end

ROWS = [(at, "1, 'a'") for at in range(3)]
DATABASE = "DATABASE {database}"


def farm(tdengine, *statements, definition=DATABASE, **settings):
    """`a` and `b` have the tag 1, `c` and `d` the tag 2. All that was written so far has been read."""
    rows = [insert(table, *ROWS, tags=g) for table, g in zip("abcd", (1, 1, 2, 2), strict=True)]
    settings = {"with_meta": True, "meta_topic": "events"} | settings
    mirror = meters(tdengine, *rows, *statements, definition=definition, **settings)
    until_end(mirror)
    return mirror


def told(mirror, *statements):
    mirror.server.execute(*statements)
    events = [r.value for r in until_end(mirror) if r.topic == "events" and r.value["kind"] != "create"]
    return pick(events, "kind", "table", "table_type", "stable", "from_time", "to_time")


def test_a_delete_by_tag_gives_an_event_for_each_of_its_tables(tdengine):
    mirror = farm(tdengine)
    tdengine.execute(f"DELETE FROM m WHERE g = 2 AND ts > {T0}")

    records = sorted(until_end(mirror), key=lambda record: record.key)

    assert [record.key for record in records] == [b"c", b"d"]
    assert pick([r.value for r in records], "kind", "table_type", "stable", "from_time", "to_time") == 2 * [
        ("delete", "child", "m", T0 + 1, T0 + 2)
    ]
    sql = json.loads(records[0].value["json"])["sql"]
    assert sql == f"delete from `c` where `ts` >= {T0 + 1} and `ts` <= {T0 + 2}"


def test_a_delete_from_one_table_has_its_type_and_supertable(tdengine):
    mirror = farm(tdengine, PLAIN, insert("plain", *ROWS, stable=None))

    assert told(mirror, "DELETE FROM a", f"DELETE FROM plain WHERE ts = {T0}") == [
        ("delete", "a", "child", "m", T0, T0 + 2),
        ("delete", "plain", "normal", None, T0, T0),
    ]
    assert mirror.catalog.calls["child_names"] == 0


def test_a_delete_that_found_no_row_gives_no_event(tdengine):
    nothing = ["m WHERE g = 9", "a WHERE g = 2", f"m WHERE ts < {T0}"]

    assert told(farm(tdengine), *(f"DELETE FROM {rest}" for rest in nothing)) == []


def test_a_table_that_was_made_again_since_is_not_taken_for_the_one_that_lost_rows(tdengine):
    statements = ["DELETE FROM m WHERE g = 2", "DROP TABLE c", insert("c", *ROWS)]

    assert told(farm(tdengine), *statements) == [
        ("delete", "d", "child", "m", T0, T0 + 2),
        ("inexact_delete", None, "child", "m", T0, T0 + 2),
        ("drop", "c", None, None, None, None),
    ]


def test_a_supertable_that_was_dropped_since_gets_no_delete(tdengine):
    rows = [insert(table, *ROWS, tags=g, stable="other") for table, g in [("o", 1), ("p", 2)]]
    statements = ["DELETE FROM other WHERE g = 1", "DELETE FROM p", "DROP STABLE other", OTHER]

    assert [event[:2] for event in told(farm(tdengine, OTHER, *rows), *statements)] == [
        ("inexact_delete", None),
        ("delete", "p"),
        ("drop", "other"),
    ]


def test_a_topics_filter_chooses_among_the_tables_of_a_delete(tdengine):
    mirror = farm(tdengine, OTHER, insert("o", *ROWS, stable="other"), definition=FILTERED)

    tables = {event[1] for event in told(mirror, "DELETE FROM m", "DELETE FROM other")}

    assert {table for table in tables if not table.startswith("end")} == {"a", "b"}


def test_a_delete_whose_text_is_cut_has_its_whole_range(tdengine):
    name, time = "t" * 190, "c" * 60
    table = f"CREATE TABLE {name} ({time} TIMESTAMP, v INT, note VARCHAR(16))"
    mirror = farm(tdengine, table, insert(name, *ROWS, stable=None))

    assert told(mirror, f"DELETE FROM {name} WHERE {time} = {T0 + 1}") == [
        ("delete", name, "normal", None, T0 + 1, T0 + 1)
    ]


def test_the_tables_of_many_deletes_are_listed_once(tdengine):
    mirror = farm(tdengine)

    assert len(told(mirror, *(f"DELETE FROM m WHERE g = 2 AND ts = {T0 + at}" for at in range(3)))) == 6
    assert (mirror.catalog.calls["child_names"], mirror.catalog.calls["stable_names"]) == (1, 1)


def test_a_delete_from_more_tables_than_the_cache_holds(tdengine):
    names = [f"x{number}" for number in range(30)]
    mirror = farm(tdengine, *(insert(name, *ROWS, tags=7) for name in names), tag_cache_tables=1)

    assert sorted(event[1] for event in told(mirror, "DELETE FROM m WHERE g = 7")) == sorted(names)


def delete_message(mirror, statement):
    mirror.server.execute(statement)
    return next(message for message in mirror.messages() if message.raw_delete)


def test_a_delete_with_a_field_of_a_later_release_is_inexact(tdengine):
    mirror = farm(tdengine)
    message = delete_message(mirror, "DELETE FROM m WHERE g = 2")

    def kinds(tail):
        records = mirror.convert(replace(message, raw_delete=message.raw_delete + tail))
        return sorted((r.value["kind"], r.value["table"], "sql" in r.value["json"]) for r in records)

    assert kinds(b"\1") == kinds(bytes(9)) == [("delete", "c", True), ("delete", "d", True)]
    assert kinds(b"\0\2") == [("inexact_delete", "c", False), ("inexact_delete", "d", False)]


def test_a_delete_without_its_entry_is_inexact(tdengine):
    mirror = farm(tdengine)
    message = delete_message(mirror, "DELETE FROM m WHERE g = 2")

    (record,) = mirror.convert(replace(message, raw_delete=b""))

    assert pick([record.value], "kind", "table", "table_type") == [("inexact_delete", "m", "super")]


def test_an_entry_that_is_cut_short_is_damaged(tdengine):
    raw = delete_message(farm(tdengine), "DELETE FROM m").raw_delete

    for size in range(1, raw.index(b"ts\0") + 3):
        with pytest.raises(DamagedError, match="cut short"):
            deletion_of(raw[:size])


@pytest.mark.parametrize("seed", range(3))
def test_applying_the_events_leaves_the_stored_rows(tdengine, seed):
    """The bridge is some statements behind, so it meets deletes from tables that have been dropped since."""
    chance, copy = random.Random(seed), set()
    mirror = meters(tdengine, definition=DATABASE, with_meta=True, meta_topic="events")

    def statement():
        table, first = f"t{chance.randrange(6)}", T0 + chance.randrange(8)
        span = f"ts >= {first} AND ts <= {first + chance.randrange(4)}"
        row = insert(table, *((at, "1, 'a'") for at in sorted(chance.sample(range(10), 4))), tags=first % 3)
        return chance.choice(
            [
                [row],
                [row],
                [f"DELETE FROM m WHERE g = {chance.randrange(4)} AND {span}"],
                [row, f"DELETE FROM {table} WHERE {span}"],
                [f"DROP TABLE IF EXISTS {table}"],
            ]
        )

    for _ in range(6):
        tdengine.execute(*(sql for _ in range(8) for sql in statement()))
        for record in until_end(mirror):
            value = record.value
            if record.topic != "events":
                copy.add((value["tbname"], value["ts"]))
            elif value["kind"] in ("delete", "drop"):
                first, last = value["from_time"] or 0, value["to_time"] or 2 * T0
                named = {row for row in copy if value["table"] in (row[0], "m")}
                copy -= {row for row in named if first <= row[1] <= last}
        stored = mirror.catalog.rows(f"SELECT tbname, CAST(ts AS BIGINT) FROM {mirror.topic.database}.m")
        assert copy == {row for row in stored if row[0].startswith("t")}
