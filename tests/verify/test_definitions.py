"""The parts that need no service: names, times, and a topic's SQL."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.config.mapping import MappingSettings
from bridge.records.names import avro_name
from bridge.tdengine.topic_sql import TopicSql
from bridge.verify import values
from bridge.verify.names import field_name
from bridge.verify.scope import Column

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.text("_x0A9 é😀-", min_size=1) | st.sampled_from(["tbname", "_unset", "_x0041_"]))
def test_field_names_agree_with_the_bridge(label):
    assert field_name(label) == avro_name(label, reserved=label in ("tbname", "_unset"))


@seeded
@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2))
def test_any_time_is_read_back_from_its_text(ticks, precision):
    read = values.from_json(Column("t", "t", "TIMESTAMP", ""), MappingSettings(tmq_topic="t"), precision)

    assert read(values.time_text(ticks, precision)) == ticks


def test_times_are_spelled_in_the_database_s_precision():
    assert values.time_text(-1, 0) == "1969-12-31T23:59:59.999Z"
    assert values.time_text(1_709_210_096_000_000_001, 2) == "2024-02-29T12:34:56.000000001Z"
    assert values.time_text(253_402_300_800_000, 0) == "+010000-01-01T00:00:00.000Z"


def test_nan_is_itself_and_zeros_keep_their_sign():
    assert values.same(float("nan"), -float("nan"))
    assert not any(values.same(*pair) for pair in [(0.0, -0.0), (1, True), (1, 1.0), ("a", b"a"), (None, "")])


def test_a_select_list_is_split_outside_brackets_strings_and_comments():
    definition = TopicSql.parse(
        "create topic `as` as select x.ts, /* a, */ concat(s, ', from') as `A b`, cast(v as int) n, x.* "
        "from db.`M 1` x where s = 'where' -- and no more\n;"
    )

    assert (definition.table, definition.table_alias, definition.where) == ("M 1", "x", "s = 'where'")
    bare = [item.without_alias(n) for item, n in zip(definition.items, ["ts", "A b", "n", ""], strict=True)]
    assert [(item.text, item.column) for item in bare[:3]] == [
        ("x.ts", "ts"),
        ("concat(s, ', from')", None),
        ("cast(v as int)", None),
    ]
    assert [item.column == "*" for item in bare] == [False, False, False, True]


@pytest.mark.parametrize(
    "sql",
    ["", "create topic t as", "create topic t as stable db.S `1`1`", "create topic t as stable db.`s`x`"],
)
def test_sql_that_names_no_table_is_refused(sql):
    assert not TopicSql.parse(sql).has_plain_source


def test_a_last_operand_is_not_taken_for_an_alias():
    (item,) = TopicSql.parse("create topic t as select 1 + `V` from m").items

    assert item.without_alias("1 + `v`") == item and "V" in item.names


def test_each_star_stands_for_an_equal_share_of_the_topic_s_columns():
    parsed = TopicSql.parse("create topic t as select *, v + 1, m.* from m")

    items = parsed.expanded_items(["ts", "v", "v + 1", "ts", "v"])

    assert [item.text for item in items] == ["`ts`", "`v`", "v + 1", "`ts`", "`v`"]
    assert parsed.expanded_items(["ts", "v", "v + 1", "ts"]) is None
