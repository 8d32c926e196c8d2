"""A supertable topic's mapping that reads the whole database, and chooses the tables itself."""

import json
import time
from dataclasses import replace

import pytest

from bridge.blocks.columns import DamagedError
from bridge.mirror.ports import Message
from tests.records.support import METERS, Mirror, insert, meters, pick

ROW = (0, "1, 'a'")
OTHER = METERS.replace(" m ", " other ")
PLAIN = "CREATE TABLE plain (ts TIMESTAMP, v INT, note VARCHAR(16))"
FILTERED = "STABLE m WHERE g = 1 OR g = 3"


def until_end(mirror):
    """The records of all that has been written, up to a table that every topic here has."""
    name = f"end{len(mirror.server.vgroups(mirror.topic.database))}x{sum(mirror.catalog.calls.values())}"
    mirror.server.execute(insert(name, ROW))
    records, messages = [], mirror.messages()
    while not any(record.value.get("tbname") == name for record in records):
        records += mirror.convert(next(messages))
    return [record for record in records if record.key != name.encode()]


def brief(records):
    return [(record.value.get("kind", "row"), record.key.decode()) for record in records]


def converter(mirror):
    return mirror.converters[mirror.topic.vgroups[0]]


@pytest.mark.parametrize("tags", [True, False])
@pytest.mark.parametrize(("definition", "tables"), [("STABLE m", "abcd"), (FILTERED, "ac")])
def test_the_records_are_those_of_the_topic_itself(tdengine, definition, tables, tags):
    direct = meters(
        tdengine,
        OTHER,
        PLAIN,
        insert("a", ROW),
        insert("o", ROW, stable="other"),
        insert("b", ROW, tags=2),
        insert("plain", ROW, stable=None),
        "CREATE TABLE c USING m TAGS (3) d USING m TAGS (NULL) p USING other TAGS (1)",
        *(insert(table, ROW, stable=None) for table in "cdp"),
        definition=definition,
        tags=tags,
    )
    direct.reads = direct.topic.name
    through_database = Mirror(tdengine, direct.topic.name, tags=tags)

    def essence(records):
        return [
            (r.topic, r.key, r.value, r.schema, r.headers["tmq.source"].rpartition("/")[0]) for r in records
        ]

    expected = until_end(direct)
    assert [record.key.decode() for record in expected] == list(tables)
    assert essence(until_end(through_database)[:-1]) == essence(expected)


def test_the_filter_is_judged_again_after_a_tag_is_set(tdengine):
    mirror = meters(tdengine, insert("a", ROW), insert("b", ROW, tags=2), definition=FILTERED)
    assert brief(until_end(mirror)) == [("row", "a")]
    tdengine.execute(
        "ALTER TABLE a SET TAG g = 2", "ALTER TABLE b SET TAG g = 1", insert("a", ROW), insert("b", ROW)
    )

    # A new group, since the old one no longer delivers these two tables.
    mirror.resubscribe()

    assert [(r.key, r.value["g"]) for r in until_end(mirror) if r.key in (b"a", b"b")] == [(b"b", 1)]


def test_events_are_those_of_the_tables_that_pass_the_filter(tdengine):
    mirror = meters(
        tdengine,
        OTHER,
        PLAIN,
        "CREATE TABLE a USING m TAGS (1) b USING m TAGS (2) c USING m TAGS (1) d USING m TAGS (2)",
        insert("e", ROW, tags=2),
        insert("o", ROW, stable="other"),
        definition=FILTERED,
        with_meta=True,
        meta_topic="events",
    )
    assert sorted(brief(until_end(mirror))) == [("create", "a"), ("create", "c"), ("create", "m")]

    tdengine.execute(
        *(
            f"ALTER TABLE {table} SET TAG g = {g}"
            for table, g in [("c", 2), ("c", 4), ("d", 3), ("e", 4), ("o", 3)]
        )
    )
    assert brief(until_end(mirror)) == [("set_tag", "c"), ("set_tag", "d")]

    tdengine.execute("DROP TABLE a, b, c, o, plain", "DROP STABLE other", "ALTER STABLE m ADD TAG h INT")
    tdengine.execute("ALTER STABLE m DROP TAG h")
    assert brief(until_end(mirror)) == [("drop", "a"), ("alter", "m"), ("alter", "m")]


def test_events_of_tables_made_before_the_reading_began(tdengine):
    rows = [insert("a", ROW), insert("o", ROW, stable="other"), insert("plain", ROW, stable=None)]
    mirror = meters(tdengine, OTHER, PLAIN, *rows, with_meta=True, meta_topic="events")
    until_end(mirror)
    mirror.restart()
    until_end(mirror)

    tdengine.execute(
        *(f"DELETE FROM {table}" for table in ("o", "a", "plain")),
        *rows,
        "DELETE FROM other",
        "ALTER TABLE plain ADD COLUMN w INT",
    )
    assert brief(until_end(mirror)) == [("delete", "a"), ("row", "a")]
    tdengine.execute("DROP TABLE o, plain, a")
    assert brief(until_end(mirror)) == [("drop", "a")]


@pytest.mark.parametrize("definition", ["STABLE m", FILTERED])
def test_the_drop_of_a_table_that_was_never_known_is_sent(tdengine, definition):
    mirror = meters(tdengine, definition=definition, with_meta=True, meta_topic="events")
    meta = json.dumps({"metas": [{"type": "drop", "tableNameList": ["x"]}]}).encode()

    assert brief(mirror.convert(Message(mirror.topic.vgroups[0], 5, 6, meta=meta))) == [("drop", "x")]


def test_patterns_choose_rows_and_not_events(tdengine):
    mirror = meters(
        tdengine,
        insert("a", ROW),
        with_meta=True,
        meta_topic="events",
        tables={"exclude": "a"},
    )

    assert brief(until_end(mirror)) == [("create", "m"), ("create", "a")]


def test_a_create_that_did_nothing_moves_no_table(tdengine):
    mirror = meters(tdengine, OTHER, insert("a", ROW))
    until_end(mirror)
    meta = json.dumps({"type": "create", "tableType": "child", "tableName": "a", "using": "other"}).encode()

    mirror.convert(Message(mirror.topic.vgroups[0], 5, 6, meta=meta))
    tdengine.execute(insert("a", ROW, stable=None))

    assert brief(until_end(mirror)) == [("row", "a")]


def test_only_the_tables_that_count_are_looked_up_and_sent(tdengine):
    both = insert("a", ROW) + insert("b", ROW).removeprefix("INSERT INTO")
    mirror = meters(tdengine, both, with_meta=True, meta_topic="events")
    message = next(message for message in mirror.messages() if message.payload)

    assert mirror.convert(replace(message, only=frozenset())) == []
    assert mirror.catalog.calls["tags"] == 0
    assert brief(mirror.convert(replace(message, only=frozenset("a")))) == [("create", "a"), ("row", "a")]
    assert brief(mirror.convert(replace(message, without=frozenset("a")))) == [("create", "b"), ("row", "b")]
    assert len(mirror.convert(replace(message, meta=b""))) == 2
    assert brief(mirror.convert(replace(message, meta=b"", without=frozenset("b")))) == [("row", "a")]


@pytest.mark.parametrize(
    ("definition", "settings", "expected"),
    [
        ("DATABASE {database}", {}, "a b c o plain never"),
        ("DATABASE {database}", {"stables": {"exclude": "m"}, "tables": {"exclude": "pl*"}}, "o never"),
        ("STABLE m", {}, "a b c never"),
        (FILTERED, {}, "a c never"),
    ],
)
def test_which_tables_may_be_mirrored(tdengine, definition, settings, expected):
    rows = [
        insert("a", ROW),
        insert("b", ROW, tags=2),
        insert("c", ROW, tags=2),
        insert("o", ROW, stable="other"),
    ]
    mirror = meters(tdengine, OTHER, PLAIN, *rows, definition=definition, **settings)
    for message in mirror.messages():
        mirror.convert(message)
        if b'"o"' in message.meta:
            break
    tdengine.execute("DROP TABLE a, b, o, plain")

    assert converter(mirror).mirrored(["a", "b", "c", "o", "plain", "never"]) == expected.split()


@pytest.mark.dialect(shows_dropped_children=False)
def test_a_drop_is_not_judged_by_a_later_table_of_that_name(tdengine):
    mirror = meters(tdengine, OTHER, insert("a", ROW))
    before_the_drop = time.time()
    tdengine.execute("DROP TABLE a", insert("a", ROW, stable="other"))

    assert converter(mirror).mirrored(["a"], dropped_after=before_the_drop) == ["a"]
    assert converter(mirror).mirrored(["a"], dropped_after=time.time()) == []


def test_a_dropped_table_that_was_never_known_may_have_been_mirrored(tdengine):
    mirror = meters(tdengine, OTHER)
    converter(mirror).list_tables()
    before_the_drop = time.time()
    tdengine.execute(insert("a", ROW), "DROP TABLE a", insert("a", ROW, stable="other"))

    assert converter(mirror).mirrored(["a"], dropped_after=before_the_drop) == ["a"]


def test_rows_of_a_table_that_was_dropped_later_do_not_get_its_successors_tags(tdengine):
    mirror = meters(tdengine, insert("a", ROW))
    rows = next(message for message in mirror.messages() if message.payload)
    tdengine.execute("DROP TABLE a", insert("a", ROW, tags=2))

    (record,) = mirror.convert(replace(rows, dropped_later=frozenset("a")))

    assert (record.value["g"], record.value["_unset"]) == (None, "g")


def test_an_unreadable_event_stops_only_a_mapping_that_sends_events(tdengine):
    mirror = meters(tdengine, insert("a", ROW), with_meta=True)
    rows = replace(next(message for message in mirror.messages() if message.payload), meta=b"")
    mirror.convert(rows)
    tdengine.execute("ALTER TABLE a SET TAG g = 2")

    assert pick([record.value for record in mirror.convert(replace(rows, meta=b"{"))], "g") == [2]
    with pytest.raises(DamagedError):
        Mirror(tdengine, mirror.topic.name, meta_topic="events").convert(replace(rows, meta=b"{"))
