"""The audit's sums, and the events of newer TDengine versions, have no left-out value either."""

import json

import pytest

from bridge.blocks.columns import Column, Type
from bridge.records.digest import weight
from bridge.records.event_privacy import without_left_out
from bridge.records.events import changes_of, event_of
from bridge.repair.stored import StoredRows
from tests.columns.test_renames import PUMP, leaks, plant, read, row, rows
from tests.records.support import T0, insert


def test_the_audit_sums_only_what_the_journal_has_digested(tdengine):
    context = plant(tdengine, row(0)).context

    _, weights = StoredRows(context, tdengine.catalog()).sums("m", T0, T0, None)

    assert weights == [weight(Column("v", Type.INT))]


@pytest.mark.dialect(tags_normal_tables=True)
def test_a_normal_table_s_tag_stays_out(simulator):
    table = f"{PUMP} TAGS (farm VARCHAR(16) = 'north', owner VARCHAR(16) = 'SECRET')"
    changes = insert("pump", (0, "1, 'SECRET'"), stable=""), "ALTER TABLE pump SET TAG owner = 'SECRET2'"
    mirror = plant(simulator, *changes, table=table)

    records = read(mirror) + mirror.history()

    assert leaks(records) == []
    assert [value["farm"] for value in rows(records, "pump")] == ["north"] * 2


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "alter", "tableType": "super", "tableName": "m", "alterType": 20, "where": "owner='SECRET'"},
        {"type": "delete", "sql": "delete from `m` where `ts` >= 1 and `operator` = 'SECRET'"},
    ],
)
def test_an_event_loses_a_condition_that_may_hold_a_value(tdengine, entry):
    context = plant(tdengine).context
    (change,) = changes_of(json.dumps(entry).encode())
    family = context.chooser.family("m", context.catalog.describe(context.topic.database, "m"))

    assert "SECRET" in str(event_of(change, tuple))
    assert "SECRET" not in str(event_of(without_left_out(context, change, lambda: family), tuple))
