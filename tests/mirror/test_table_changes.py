import json

import pytest

from bridge.mirror.safe.changes import TableChanges, table_changes


def alter(kind, table="d1", table_type="child"):
    return {"type": "alter", "tableType": table_type, "tableName": table, "alterType": kind}


def changes(*entries):
    return table_changes(json.dumps({"metas": entries}).encode())


def test_a_batch_gives_each_tag_change_and_drop():
    drops = [{"type": "drop", "tableNameList": ["a", "b"]}, {"type": "drop", "tableName": "m"}]
    found = changes(alter(4), alter(15, "d2"), alter(5, "m", "super"), {"type": "create"}, *drops)
    assert found == TableChanges(frozenset({"d1", "d2"}), ("a", "b", "m"), has_supertable=True)


def test_a_single_change_needs_no_batch():
    assert table_changes(json.dumps(alter(4)).encode()) == TableChanges(frozenset({"d1"}), ())


@pytest.mark.parametrize("entry", [alter(19, ""), alter(20, "m", "super"), {"type": "alter"}, {}, None])
def test_a_change_that_names_no_child_table_may_be_of_any(entry):
    assert changes(entry).retagged == {"*"}


@pytest.mark.parametrize(
    "meta", [b"", b"null", b"{", json.dumps(alter(4, "@")).encode().replace(b"@", b"\xff")]
)
def test_so_may_one_that_cannot_be_read(meta):
    assert table_changes(meta).retagged == {"*"}
