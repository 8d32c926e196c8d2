"""Names that Avro or Kafka forbids."""

import re
from itertools import product

import pytest

from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.records.names import avro_name, kafka_topic, record_name
from bridge.tdengine.topic_sql import SelectItem, TopicSql
from tests.records.recordings import Recording
from tests.records.support import T0, insert, meters

PIECES = ["_", "x", "0020", "_x0020_", "002D", " ", "-", ".", "1", "温", "🌡", "\u1f32"]
NAMES = {"".join(parts) for size in range(1, 5) for parts in product(PIECES, repeat=size)}
TOPIC = Topic("t", "database", "1", "db", None, "", False, 0, (2,), 3600)
MAPPING = MappingSettings(tmq_topic="t")


def test_field_names_are_legal_and_distinct():
    legal = {avro_name(name) for name in NAMES}

    assert len(legal) == len(NAMES)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in legal)


def test_topic_names_are_legal_and_distinct():
    names = NAMES | {"温" * 60 + end for end in "ab"}

    legal = {kafka_topic("site", MAPPING, TOPIC, name) for name in names}

    assert len(legal) == len(names)
    assert all(re.fullmatch(r"t\.[A-Za-z0-9_-]{1,247}", name) for name in legal)


def test_a_record_is_not_named_like_a_primitive():
    assert [record_name(MAPPING, name) for name in ("meters", "int")] == [
        "tdengine.meters",
        "tdengine._x0069_nt",
    ]


def test_a_field_keeps_its_own_name_as_a_property():
    (record,) = Recording("odd-names").records()

    names = {field["name"]: field.get("tdengine.name") for field in record.schema["fields"]}
    assert record.schema["name"] == "Odd_x0020_Name"
    assert names.items() >= {"_x0031_st": "1st", "a_x002D_b": "a-b", "a_b": "a_b", "Aa": "Aa"}.items()


def test_a_column_cannot_take_the_place_of_the_bridges_own_fields(tdengine):
    table = "CREATE STABLE m (ts TIMESTAMP, `_unset` INT, site INT) TAGS (g INT)"
    mirror = meters(tdengine, insert("d1", (0, "5, 6")), table=table, fields={"site": "a"})

    assert mirror.values(1) == [
        {"tbname": "d1", "ts": T0, "_x005F_unset": 5, "site_int": 6, "g": 1, "site": "a", "_unset": None}
    ]


@pytest.mark.parametrize(
    ("sql", "table", "alias", "where"),
    [
        ("create topic t as database d", None, None, None),
        ("create topic t with meta as stable d.`A``b` where g = 'a from b';", "A`b", None, "g = 'a from b'"),
        ("CREATE TOPIC t AS SELECT a.v FROM M AS a /* where */ WHERE v>1e-3 -- it's", "m", "a", "v>1e-3"),
        ("create topic t as select trim(' ' from n) from m where (a or\nb)", "m", None, "(a or b)"),
    ],
)
def test_a_topics_sql_gives_its_table_and_filter(sql, table, alias, where):
    parsed = TopicSql.parse(sql)

    assert (parsed.table, parsed.table_alias, parsed.where) == (table, alias, where)


def test_a_topics_sql_gives_its_select_list():
    parsed = TopicSql.parse("create topic t as select m.*, `Ts` as a, m.v b, f(a, ',') c, j->'k' from m")

    assert parsed.items[:4] == (
        SelectItem("m.*", "*"),
        SelectItem("`Ts` as a", "Ts", alias="a"),
        SelectItem("m.v b", "v", alias="b"),
        SelectItem("f(a, ',') c", alias="c"),
    )
    assert parsed.items[4].member == ("j", "k")
