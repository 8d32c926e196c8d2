"""What TDengine 3.4.2 and 3.4.3 add: tags of normal tables, renames, transactions and deletes by value."""

import time
from dataclasses import replace

import pytest

from bridge.mirror.safe.changes import table_changes
from tests.records.support import T0, insert, meters, pick
from tests.records.test_deletes import farm, told
from tests.records.test_membership import OTHER, PLAIN, ROW, brief, converter, until_end

DATABASE = "DATABASE {database}"
TAGGED = "CREATE TABLE p (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT = 7)"

renaming = pytest.mark.dialect(renames_stable_columns=True)
tagging = pytest.mark.dialect(tags_normal_tables=True)
showing_drops = pytest.mark.dialect(shows_dropped_children=True)


@renaming
@pytest.mark.parametrize("definition", [DATABASE, "STABLE m"])
def test_rows_from_before_a_supertables_rename_keep_their_supertable_and_tags(tdengine, definition):
    statements = [insert("a", ROW), "ALTER STABLE m RENAME COLUMN v w", insert("a", (1, "2, 'b'"))]
    mirror = meters(tdengine, *statements, definition=definition)

    rows = [(r.schema["name"], r.value["g"], r.value["v"], r.value["w"]) for r in mirror.live(2)]

    assert rows == [("m", 1, 1, None), ("m", 1, None, 2)]


@renaming
def test_a_column_that_takes_a_dropped_ones_name_is_not_taken_for_it(tdengine):
    alters = ["ALTER STABLE m DROP COLUMN note", "ALTER STABLE m RENAME COLUMN v note"]
    mirror = meters(tdengine, *alters, insert("a", (0, "5")))

    assert pick(mirror.values(1), "note") == [5]


@tagging
def test_a_normal_tables_tags_are_in_its_live_and_its_copied_rows(tdengine):
    mirror = meters(tdengine, TAGGED, insert("p", ROW, stable=None), definition=DATABASE)
    (first,) = mirror.live(1)
    tdengine.execute("ALTER TABLE p SET TAG g = 8", insert("p", (1, "1, 'a'"), stable=None))

    records = [first, *mirror.live(1), *mirror.history()]

    assert [(r.schema["name"], r.value["g"]) for r in records] == [("p", 7), ("p", 8), ("p", 8), ("p", 8)]


@tagging
def test_a_normal_table_with_tags_is_not_taken_for_a_supertable(tdengine):
    rows = [
        insert("p", ROW, stable=None),
        "ALTER TABLE p DROP COLUMN v",
        "ALTER TABLE p RENAME COLUMN note v",
    ]
    mirror = meters(tdengine, TAGGED, *rows, definition=DATABASE)

    assert [(r.schema["name"], r.value["g"]) for r in mirror.live(1)] == [("p", 7)]


@tagging
@showing_drops
def test_rows_of_a_dropped_child_find_their_supertable_beside_a_normal_table_with_tags(tdengine):
    first = [TAGGED, "CREATE TABLE a USING m TAGS (1)", insert("p", ROW, stable=None)]
    mirror = meters(
        tdengine,
        *first,
        insert("a", ROW, stable=None),
        "DROP TABLE a",
        definition=DATABASE,
    )
    # Without the event of its creation, the table's supertable has to be told from its columns.
    records, messages = [], (message for message in mirror.messages() if message.payload)
    while len(records) < 2:
        records += mirror.convert(next(messages))

    assert [(record.key, record.schema["name"]) for record in records] == [(b"p", "p"), (b"a", "m")]


@showing_drops
def test_only_the_drop_of_what_is_no_child_table_may_have_hidden_rows(tdengine):
    mirror = meters(tdengine, PLAIN, OTHER, insert("a", ROW), definition=DATABASE)
    until_end(mirror)
    tdengine.execute(insert("a", (1, "1, 'a'")), "DROP TABLE a, plain", "DROP STABLE other")

    at_risk = converter(mirror).mirrored(["a", "plain", "other", "unknown"], dropped_after=time.time())

    assert at_risk == ["plain", "other", "unknown"]
    assert brief(until_end(mirror)) == [("row", "a")]


@pytest.mark.dialect(deletes_by_value="row by row")
def test_a_delete_by_value_claims_only_its_rows(tdengine):
    mirror = farm(tdengine, insert("a", (0, "300, 'a'"), (2, "300, 'a'")), insert("c", (1, "300, 'a'")))

    assert sorted(told(mirror, "DELETE FROM m WHERE v > 250")) == [
        ("delete", "a", "child", "m", T0, T0),
        ("delete", "a", "child", "m", T0 + 2, T0 + 2),
        ("delete", "c", "child", "m", T0 + 1, T0 + 1),
    ]


@pytest.mark.dialect(deletes_by_value="row by row")
def test_a_delete_by_value_in_one_entry_is_inexact(simulator):
    simulator.sim.dialect = replace(simulator.dialect, deletes_by_value="in one entry")
    mirror = farm(simulator, insert("a", (0, "300, 'a'"), (2, "300, 'a'")))

    assert told(mirror, "DELETE FROM a WHERE v > 250") == [("inexact_delete", "a", "child", "m", T0, T0 + 2)]


@showing_drops
def test_a_transactions_changes_come_in_their_order(simulator):
    mirror = farm(simulator, OTHER)
    changes = ["DROP TABLE a", "CREATE TABLE a USING other TAGS (5)", "ALTER TABLE b SET TAG g = 6"]
    simulator.sim.transaction(mirror.topic.database, *changes)
    message = next(mirror.messages())
    simulator.execute(*(insert(table, ROW, stable=None) for table in "ab"))

    seen = table_changes(message.meta)

    assert (seen.dropped, seen.retagged) == (("a",), {"b"})
    assert brief(mirror.convert(message)) == [("drop", "a"), ("create", "a"), ("set_tag", "b")]
    assert [(r.schema["name"], r.value["g"]) for r in until_end(mirror)] == [("other", 5), ("m", 6)]
