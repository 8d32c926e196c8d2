"""Decimals where the catalog has no column ids, and the tag changes of 3.4.1."""

import json
from decimal import Decimal

import pytest

from bridge.mirror.safe.changes import table_changes
from bridge.records.events import changes_of, event_of
from tests.records.support import insert, meters, pick

MONEY = "CREATE STABLE m (ts TIMESTAMP, v INT, d DECIMAL(9, 1), e DECIMAL(9, 4)) TAGS (g INT)"

oldest = pytest.mark.dialect(lists_column_ids=False)
batching = pytest.mark.dialect(batches_tags=True)


@oldest
def test_a_decimal_keeps_its_scale_when_an_earlier_column_is_dropped(tdengine):
    mirror = meters(tdengine, insert("d1", (0, "1, '1.5', '2.0625'")), table=MONEY)
    tdengine.execute("ALTER STABLE m DROP COLUMN v")

    assert pick(mirror.values(1), "d", "e") == [(Decimal("1.5"), Decimal("2.0625"))]


@oldest
def test_a_decimal_does_not_take_the_scale_of_a_later_column_with_its_name_and_place(tdengine):
    mirror = meters(tdengine, insert("d1", (0, "1, '1.5', '2.0625'")), table=MONEY)
    tdengine.execute(
        "ALTER STABLE m DROP COLUMN e",
        "ALTER STABLE m ADD COLUMN e DECIMAL(9, 2)",
        insert("d1", (1, "1, '1.5', '3.25'")),
    )

    assert pick(mirror.values(2), "e", "e_unscaled") == [(None, 20625), (Decimal("3.25"), None)]


def retagged(tdengine, statement, definition="STABLE m"):
    """The events of the statement, and the tags of the next rows of `a` and `b`."""
    rows = [insert(table, (0, "1, 'x'"), stable=None) for table in "ab"]
    first = ["CREATE TABLE a USING m TAGS (1) b USING m TAGS (2)", *rows]
    mirror = meters(tdengine, *first, definition=definition, with_meta=True, meta_topic="events")
    records = []
    while not any(record.key == b"b" and record.topic != "events" for record in records):
        records = mirror.live(1)
    tdengine.execute(statement, *rows)
    records = mirror.live(1)
    while records[-1].topic == "events" or records[-1].key != b"b":
        records += mirror.live(1)
    events = [record.value for record in records if record.topic == "events"]
    return (
        [(e["kind"], e["table"], e["table_type"], [tag["value"] for tag in e["tags"]]) for e in events],
        [record.value["g"] for record in records if record.topic != "events"],
    )


@batching
def test_one_statement_on_several_tables_gives_each_its_event_and_its_new_tags(tdengine):
    events, tags = retagged(tdengine, "ALTER TABLE a SET TAG g = 100 b SET TAG g = NULL")

    assert events == [("set_tag", "a", "child", ["100"]), ("set_tag", "b", "child", [None])]
    assert tags == [100, None]


@batching
def test_a_tag_that_is_set_through_the_supertable_reaches_the_rows_of_its_tables(tdengine):
    events, tags = retagged(tdengine, "ALTER TABLE USING m SET TAG g = 100 WHERE g = 2")

    assert events == [("set_tag", "m", "super", ["100"])]
    assert tags == [1, 100]


def event(**entry):
    (change,) = changes_of(json.dumps({"type": "alter"} | entry).encode())
    return event_of(change, tuple)


def test_a_tag_that_is_set_by_a_regular_expression_claims_no_value():
    tags = [{"colName": "site", "regexp": "a.*", "replacement": "b"}]

    found = event(tableType="super", tableName="m", alterType=20, tags=tags)

    assert (found["kind"], found["tags"], json.loads(found["json"])["tags"]) == ("set_tag", [], tags)


def test_a_batch_that_cannot_be_described_may_be_of_any_table():
    entry = {"type": "alter", "tableType": "child", "tableName": "", "alterType": 19}

    assert event(**entry)["table"] is None
    assert table_changes(json.dumps(entry).encode()).retagged == {"*"}


def test_a_decimals_packed_type_is_not_given_as_its_length():
    found = event(tableType="super", tableName="m", alterType=5, colName="d", colType=21, colLength=134220290)

    assert found["columns"] == [{"name": "d", "type": "DECIMAL", "length": None, "value": None}]
