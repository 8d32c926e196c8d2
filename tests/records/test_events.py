"""DDL and deletes of a WITH META topic."""

import json

import pytest

from bridge.blocks.columns import DamagedError
from bridge.mirror.ports import Message
from bridge.records.events import changes_of, event_of
from tests.records.recordings import Recording
from tests.records.support import T0, insert, meters, pick


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_events_and_rows_tell_their_order(format_):
    records = Recording("with-meta").records(meta_topic="events", format=format_)

    assert [(r.value.get("kind", "row"), r.key) for r in records] == [
        ("create", b"m"),
        ("create", b"d1"),
        ("row", b"d1"),
        ("create", b"d2"),
        ("set_tag", b"d1"),
        ("row", b"d1"),
        ("delete", b"d1"),
        ("alter", b"m"),
        ("drop", b"d2"),
    ]
    delete = records[6].value
    assert [int(delete["from_time"]), int(delete["to_time"]), delete["precision"]] == [T0, T0, "ms"]
    for at, event in enumerate(records):
        if event.topic == "events":
            ends = [(r, int(r.headers["tmq.source"].rpartition("-")[2])) for r in records if r.topic == "t"]
            earlier = [row for row, end in ends if end <= int(event.value["offset"])]
            assert earlier == [row for row in records[:at] if row.topic == "t"]


def test_without_a_meta_topic_only_rows_are_sent():
    assert [record.topic for record in Recording("with-meta").records()] == ["t", "t"]


def test_each_change_is_typed(tdengine):
    mirror = meters(tdengine, definition="DATABASE {database}", with_meta=True, meta_topic="events")
    tdengine.execute(
        "CREATE TABLE a USING m TAGS (1) b USING m TAGS (2)",
        "CREATE TABLE p (ts TIMESTAMP, v INT UNSIGNED)",
        "ALTER TABLE p RENAME COLUMN v w",
        "ALTER STABLE m MODIFY COLUMN note VARCHAR(32)",
        "ALTER STABLE m DROP COLUMN v",
        "ALTER STABLE m ADD TAG loc NCHAR(4)",
        "ALTER STABLE m RENAME TAG g grp",
        "ALTER TABLE a SET TAG loc = '北京'",
        "ALTER TABLE a SET TAG loc = NULL",
        "DROP TABLE a, b",
    )

    def brief(event):
        members = [tuple(filter(None, column.values())) for column in event["columns"] + event["tags"]]
        return event["change"] or event["kind"], event["table"], event["stable"] or event["new_name"], members

    assert list(map(brief, mirror.values(13)[1:])) == [
        ("create", "a", "m", [("g", "INT", "1")]),
        ("create", "b", "m", [("g", "INT", "2")]),
        ("create", "p", None, [("ts", "TIMESTAMP"), ("v", "INT UNSIGNED")]),
        ("rename_column", "p", "w", [("v",)]),
        ("widen_column", "m", None, [("note", "VARCHAR", 32)]),
        ("drop_column", "m", None, [("v",)]),
        ("add_tag", "m", None, [("loc", "NCHAR", 4)]),
        ("rename_tag", "m", "grp", [("g",)]),
        ("set_tag", "a", None, [("loc", "北京")]),
        ("set_tag", "a", None, [("loc",)]),
        ("drop", "a", None, []),
        ("drop", "b", None, []),
    ]


def test_rows_after_a_delete_arrive(tdengine):
    mirror = meters(
        tdengine, insert("d1", (0, "1, 'a'")), "DELETE FROM d1", insert("d1", (0, "2, 'b'")), with_meta=True
    )

    assert pick(mirror.values(2), "v") == [1, 2]


@pytest.mark.parametrize(("table", "column", "start"), [(180, 9, T0), (190, 9, T0), (190, 35, None)])
def test_a_delete_whose_text_was_cut_gives_no_cut_number(table, column, start):
    time = "c" * column
    sql = f"delete from `{'t' * table}` where `{time}` >= {T0} and `{time}` <= {T0}"[:255]

    (change,) = changes_of(json.dumps({"type": "delete", "sql": sql}).encode())
    event = event_of(change, tuple)

    assert (event["table"], event["from_time"], event["to_time"]) == ("t" * table, start, None)


@pytest.mark.parametrize("meta", [b"{", b"[]", b'{"type": "delete"}', b'{"metas": [1]}'])
def test_an_unreadable_event_stops_the_mapping(meta):
    with pytest.raises(DamagedError, match="cannot be read"):
        changes_of(meta)


THREE_TAGS = "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (a VARCHAR(8), b NCHAR(8), c INT)"
A, B, C = {"name": "a", "type": 8}, {"name": "b", "type": 10}, {"name": "c", "type": 4}


def created(*tags):
    return {"type": "create", "tableType": "child", "tableName": "x", "using": "m", "tags": list(tags)}


def several_set(*values):
    tags = [{"colName": n} | ({} if v is None else {"colValue": v, "colValueNull": False}) for n, v in values]
    return {"type": "alter", "tableName": "x", "alterType": 15, "tags": tags}


# A statement, the description that TDengine 3.3.7.5 gives for it, and the tags that the event may claim.
TAG_CASES = [
    ("CREATE TABLE y USING m TAGS ('', '', 1)", created(A | {"value": '""'}, B), {}),
    (
        "CREATE TABLE y USING m TAGS ('', NULL, 1)",
        created(A | {"value": '""'}, C | {"value": 1}),
        {"a": "", "c": "1"},
    ),
    (
        "CREATE TABLE y USING m (c, a) TAGS (1, 'p')",
        created(A | {"name": "c", "value": '"p"'}, C | {"name": "a", "value": 1}),
        {"a": "p", "c": "1"},
    ),
    (
        "ALTER TABLE x SET TAG b = ''",
        {"type": "alter", "tableName": "x", "alterType": 4, "colName": "b"},
        {"b": ""},
    ),
    ("ALTER TABLE x SET TAG a = 'q', b = '', c = 5", several_set(("a", '"q"'), ("b", None)), {}),
    ("ALTER TABLE x SET TAG c = 1234567, a = 'z'", several_set(("c", "123456"), ("a", '"z"')), {}),
    (
        "ALTER TABLE x SET TAG c = 123, a = 'z'",
        several_set(("c", "123"), ("a", '"z"')),
        {"c": "123", "a": "z"},
    ),
]


def claimed(event):
    return {tag["name"]: tag["value"] for tag in event["tags"]}


def with_three_tags(tdengine):
    first = "CREATE TABLE x USING m TAGS ('a', 'b', 0)"
    return meters(tdengine, first, table=THREE_TAGS, with_meta=True, meta_topic="events")


def test_an_event_has_all_its_tags_right_or_claims_none(tdengine):
    mirror = with_three_tags(tdengine)

    for _, description, expected in TAG_CASES:
        (event,) = mirror.convert(
            Message(mirror.topic.vgroups[0], 5, 6, meta=json.dumps(description).encode())
        )
        assert claimed(event.value) == expected


@pytest.mark.real_tdengine
def test_the_tags_of_a_real_servers_events(tdengine):
    mirror = with_three_tags(tdengine)
    tdengine.execute(*(sql.replace(" y ", f" y{n} ") for n, (sql, _, _) in enumerate(TAG_CASES)))

    assert list(map(claimed, mirror.values(2 + len(TAG_CASES))[2:])) == [case[2] for case in TAG_CASES]
