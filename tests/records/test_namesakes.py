"""A name passes to another table, and nothing that was known of the first one may be used for the second."""

from dataclasses import replace
from decimal import Decimal

import pytest

from bridge.devstack.simulator.dialects import DIALECTS
from tests.records.support import METERS, insert, meters, pick

DATABASE = "DATABASE {database}"
ROW = (0, "1, 'a'")
ALIKE = METERS.replace(" m ", " n ")
UNLIKE = "CREATE STABLE n (ts TIMESTAMP, w INT, note VARCHAR(16)) TAGS (g INT)"
PLAIN = "CREATE TABLE x (ts TIMESTAMP, v INT, note VARCHAR(16))"


def next_row(mirror):
    (record,) = mirror.live(1)
    return record.schema["name"], record.value.get("g")


def read_rows(mirror):
    """The messages up to the first with rows, not yet converted."""
    messages = []
    for message in mirror.messages():
        messages.append(message)
        if message.payload:
            break
    return messages


def converted(mirror, messages):
    return [record for message in messages for record in mirror.convert(message)]


def converter_of(mirror):
    (converter,) = mirror.converters.values()
    return converter


def money(kind, scale):
    return f"CREATE {kind} (ts TIMESTAMP, d DECIMAL(10, {scale}))" + " TAGS (g INT)" * kind.startswith(
        "STABLE"
    )


def test_events_end_all_that_was_known_of_a_table(tdengine):
    mirror = meters(tdengine, ALIKE, insert("x", ROW), definition=DATABASE)
    seen = [next_row(mirror)]

    for statements in (
        ["DROP TABLE x", "CREATE TABLE x USING m TAGS (2)"],
        ["DROP TABLE x", "CREATE TABLE x USING n TAGS (3)"],
        ["DROP STABLE n", PLAIN],
        ["DROP TABLE x", "CREATE TABLE x USING m TAGS (4)"],
        ["DROP STABLE m", METERS, "CREATE TABLE x USING m TAGS (5)"],
    ):
        tdengine.execute(*statements, insert("x", ROW, stable=None))
        seen.append(next_row(mirror))

    assert seen == [("m", 1), ("m", 2), ("n", 3), ("x", None), ("m", 4), ("m", 5)]


@pytest.mark.parametrize(("known_from", "family"), [("its event", "m"), ("a listing", "m"), ("nothing", "x")])
def test_rows_of_a_dropped_table_do_not_go_to_its_successors_supertable(tdengine, known_from, family):
    made = "CREATE TABLE x USING m TAGS (1)", insert("x", ROW, stable=None)
    mirror = meters(tdengine, ALIKE, *made, definition=DATABASE)
    if known_from == "a listing":
        converter_of(mirror).list_tables()
    messages = read_rows(mirror)
    tdengine.execute("DROP TABLE x", "CREATE TABLE x USING n TAGS (2)")
    if known_from != "its event":
        messages = messages[-1:]

    (record,) = converted(mirror, [replace(message, dropped_later=frozenset("x")) for message in messages])

    assert (record.schema["name"], record.value.get("g")) == (family, None)


@pytest.mark.parametrize("settings", [{}, {"on_partial": "fill"}])
@pytest.mark.parametrize(
    ("dropped", "statements"),
    [("x", ["DROP TABLE x"]), ("m", ["DROP STABLE m", METERS])],
    ids=["table", "stable"],
)
def test_rows_lose_a_successors_tags_when_the_drop_is_reported_after_the_look_up(
    tdengine, dropped, statements, settings
):
    rows = insert("x", ROW), insert("y", ROW, tags=7).removeprefix("INSERT INTO")
    mirror = meters(tdengine, " ".join(rows), definition=DATABASE, **settings)
    converter, messages = converter_of(mirror), read_rows(mirror)
    tdengine.execute(*statements, "CREATE TABLE x USING m TAGS (2)")
    outputs = [converter.convert(message) for message in messages]
    assert converter.look_ups == 1

    def tags():
        return {record.key: record.value["g"] for output in outputs for record in mirror.kafka.read(output)}

    assert tags()[b"x"] == 2
    converter.revise(frozenset([dropped]))
    assert tags() == {b"x": None, b"y": 7 if dropped == "x" else None}


def test_a_confirmed_look_up_outlasts_a_later_drop(tdengine):
    mirror = meters(tdengine, insert("x", ROW))
    converter = converter_of(mirror)
    mirror.live(1)
    converter.confirm()
    tdengine.execute(insert("y", ROW, tags=7) + insert("x", (1, "1, 'a'")).removeprefix("INSERT INTO"))
    outputs = [converter.convert(message) for message in read_rows(mirror)]

    converter.revise(frozenset("x"))

    assert {r.key: r.value["g"] for output in outputs for r in mirror.kafka.read(output)} == {
        b"x": 1,
        b"y": 7,
    }


def test_a_successors_tags_do_not_decide_the_filter_in_silence(tdengine, caplog):
    mirror = meters(tdengine, insert("x", ROW), definition="STABLE m WHERE g = 1")
    converter, messages = converter_of(mirror), read_rows(mirror)
    tdengine.execute("DROP TABLE x", "CREATE TABLE x USING m TAGS (2)")
    outputs = [converter.convert(message) for message in messages]

    converter.revise(frozenset("x"))

    assert sum(output.unread_drops for output in outputs) == 1
    assert "such as 'x', are left out" in caplog.text


def test_a_name_leaves_and_enters_a_supertable_topic(tdengine):
    mirror = meters(tdengine, ALIKE, insert("x", ROW))
    assert next_row(mirror) == ("m", 1)

    tdengine.execute("DROP TABLE x", insert("x", ROW, stable="n", tags=2), insert("y", ROW, tags=3))
    assert next_row(mirror) == ("m", 3)
    tdengine.execute("DROP TABLE x", insert("x", ROW, tags=4))
    assert next_row(mirror) == ("m", 4)


@pytest.mark.parametrize("settings", [{}, {"tags": False}, {"stables": {"exclude": "m"}}])
def test_without_events_other_columns_show_that_a_table_has_moved(tdengine, settings):
    rows = [insert("x", ROW), insert("y", ROW), insert("z", ROW, stable="n")]
    mirror = meters(tdengine, UNLIKE, *rows, definition=DATABASE, **settings)
    mirror.live(1 if "stables" in settings else 3)

    for table in "xy":
        tdengine.execute(f"DROP TABLE {table}", insert(table, ROW, stable="n", tags=2))
        assert next_row(mirror) == ("n", None if "tags" in settings else 2)


def test_without_events_a_listed_table_that_has_moved_is_found(tdengine):
    first = ["CREATE TABLE x USING m TAGS (1)", insert("y", ROW)]
    mirror = meters(tdengine, ALIKE, *first, definition=DATABASE)
    mirror.live(1)

    tdengine.execute("DROP TABLE x", insert("x", ROW, stable="n", tags=2))

    assert next_row(mirror) == ("n", 2)


@pytest.mark.parametrize("other", [ALIKE, UNLIKE])
def test_rows_that_were_read_before_the_drop_stay_with_their_supertable(tdengine, other):
    mirror = meters(tdengine, other, insert("x", ROW), definition=DATABASE)
    behind = read_rows(mirror)
    tdengine.execute("DROP TABLE x", insert("x", ROW, stable="n", tags=2))

    (record,) = converted(mirror, behind)

    assert (record.schema["name"], record.value["g"], record.value["_unset"]) == ("m", None, "g")
    assert next_row(mirror) == ("n", 2)


@pytest.mark.parametrize("kind", ["STABLE s", "TABLE x"])
def test_a_decimal_has_the_scale_of_the_table_that_it_was_written_to(tdengine, kind):
    mirror, seen = meters(tdengine, definition=DATABASE), []

    for scale in (2, 4, 2, 4):
        tdengine.execute(
            money(kind, scale), insert("x", (0, "12.34"), stable="s" if "STABLE" in kind else None)
        )
        (record,) = mirror.live(1)
        seen += [value for value in record.value.values() if isinstance(value, Decimal)]
        tdengine.execute(f"DROP {kind}")

    assert list(map(str, seen)) == ["12.34", "12.3400", "12.34", "12.3400"]


def test_a_decimal_read_before_the_drop_does_not_take_the_new_scale(tdengine):
    mirror = meters(
        tdengine, money("STABLE s", 2), insert("x", (0, "12.34"), stable="s"), definition=DATABASE
    )
    behind = read_rows(mirror)
    tdengine.execute("DROP STABLE s", money("STABLE s", 4), "CREATE TABLE x USING s TAGS (1)")

    assert pick([record.value for record in converted(mirror, behind)], "d", "d_unscaled") == [(None, 1234)]


@pytest.mark.parametrize("definition", ["STABLE m", "SELECT tbname, ts, v FROM m"])
def test_a_table_that_has_moved_into_the_mapping_may_be_mirrored(tdengine, definition):
    first = [ALIKE, insert("x", ROW, stable="n")]
    mirror = meters(tdengine, *first, definition=definition)
    (converter,) = mirror.converters.values()
    assert converter.mirrored(["x", "n", "m"]) == ["m"]

    tdengine.execute("DROP STABLE n")
    assert converter.mirrored(["x", "n"]) == []
    tdengine.execute(insert("x", ROW))
    assert converter.mirrored(["x"]) == ["x"]


@pytest.mark.parametrize(("other", "sent"), [(UNLIKE, [b"x"]), (ALIKE, [])])
def test_rows_of_a_table_dropped_before_any_look_up_are_sent_or_named(tdengine, caplog, other, sent):
    first = [other, "CREATE TABLE x USING m TAGS (1)", insert("x", ROW, stable=None)]
    mirror = meters(tdengine, *first)
    rows = read_rows(mirror)[-1]
    tdengine.execute("DROP TABLE x")

    assert [record.key for record in mirror.convert(rows)] == sent
    assert ("Rows of the table 'x' are left out" in caplog.text) == (not sent)


def test_rows_with_a_column_that_is_gone_need_no_column_ids_in_the_catalog(simulator):
    simulator.sim.dialect = DIALECTS["3.3.6"]
    mirror = meters(simulator, insert("x", ROW))
    messages = read_rows(mirror)
    simulator.execute("ALTER STABLE m DROP COLUMN note")

    (record,) = converted(mirror, messages)

    assert (record.value["note"], record.value["g"]) == ("a", 1)
