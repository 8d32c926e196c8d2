"""Schemas only grow."""

from decimal import Decimal
from itertools import pairwise

import pytest

from bridge.errors import RetryError, StopError
from bridge.records.fields import Field, schema_of
from bridge.records.publisher import Publisher
from tests.records.support import Kafka, Mirror, field_types, insert, meters, pick

CHANGES = [
    ([], "1, 'a'", {"v": 1, "note": "a"}),
    (["ADD COLUMN extra DOUBLE"], "2, 'b', 0.5", {"v": 2, "note": "b", "extra": 0.5}),
    (["MODIFY COLUMN note VARCHAR(40)"], f"3, '{'c' * 40}', NULL", {"v": 3, "note": "c" * 40}),
    (["DROP COLUMN note"], "4, 1.5", {"v": 4, "extra": 1.5}),
    (["ADD COLUMN note BIGINT"], "5, NULL, 42", {"v": 5, "note_bigint": 42}),
    (["DROP COLUMN note", "ADD COLUMN note TIMESTAMP"], "6, NULL, 43", {"v": 6, "note_timestamp": 43}),
    (["DROP COLUMN note", "ADD COLUMN note VARCHAR(4)"], "7, NULL, 'back'", {"v": 7, "note": "back"}),
]
WRITTEN = [written for _, _, written in CHANGES]


def apply(server, at):
    changes, values, _ = CHANGES[at]
    server.execute(*(f"ALTER STABLE m {change}" for change in changes), insert("d1", (at, values)))


def written(values):
    rest = ("tbname", "ts", "g", "_unset")
    return [{k: v for k, v in value.items() if v is not None and k not in rest} for value in values]


def assert_only_grows(schemas):
    for older, newer in pairwise(schemas):
        assert newer["fields"][: len(older["fields"])] == older["fields"]
        added = [field for field in newer["fields"] if field not in older["fields"]]
        assert added
        assert all((field["type"][0], field["default"]) == ("null", None) for field in added)


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_column_changes_one_by_one_and_a_replay_after_them(tdengine, format_):
    mirror, values = meters(tdengine, format=format_, timestamps="long"), []
    for at in range(len(CHANGES)):
        apply(tdengine, at)
        values += mirror.values(1)

    wide = ("note_bigint", "note_timestamp") if format_ == "json" else ()
    wanted = [{k: str(v) if k in wide else v for k, v in row.items()} for row in WRITTEN]
    assert written(values) == wanted
    assert len(mirror.kafka.schemas) == 4
    assert_only_grows(mirror.kafka.schemas)
    replay = Mirror(tdengine, mirror.topic.name, mirror.kafka, format=format_, timestamps="long")
    assert written(replay.values(len(CHANGES))) == wanted
    assert len(mirror.kafka.schemas) == 4


def test_a_new_field_follows_the_order_that_the_first_release_published_last():
    def fields(*names):
        return [
            Field.of(name, "int", {"kind": "tag" if name == "g" else "column"} | {"name": name})
            for name in names
        ]

    kafka = Kafka()
    for names in (("v", "g"), ("v", "w", "g")):
        kafka.publish("t", "r", schema_of("r", fields(*names)))

    same, wider = (Publisher(kafka).covering("t", "r", fields(*names)) for names in ("vwg", "vwxg"))

    assert [[field.name for field in each.fields] for each in (same, wider)] == [[*"vwg"], [*"vwgx"]]
    assert len(kafka.schemas) == 3


def test_column_changes_that_were_all_made_before_reading(tdengine):
    mirror = meters(tdengine)
    for at in range(len(CHANGES)):
        apply(tdengine, at)

    assert written(mirror.values(len(CHANGES))) == WRITTEN
    assert_only_grows(mirror.kafka.schemas)


def test_tag_changes(tdengine):
    mirror = meters(tdengine, insert("d1", (0, "1, 'a'")))
    values = mirror.values(1)

    for changes in (
        ["STABLE m ADD TAG loc VARCHAR(2)", "TABLE d1 SET TAG loc = 'ab'"],
        ["STABLE m MODIFY TAG loc VARCHAR(9)", "TABLE d1 SET TAG loc = 'abcdefghi'"],
        ["STABLE m RENAME TAG g grp"],
        ["STABLE m DROP TAG loc"],
        ["STABLE m ADD TAG loc BOOL", "TABLE d1 SET TAG loc = true"],
    ):
        tdengine.execute(*(f"ALTER {change}" for change in changes), insert("d1", (0, "1, 'a'"), stable=None))
        mirror.resubscribe()
        values += mirror.values(1)

    assert pick(values, "g", "grp", "loc", "loc_bool") == [
        (1, None, None, None),
        (1, None, "ab", None),
        (1, None, "abcdefghi", None),
        (None, 1, "abcdefghi", None),
        (None, 1, None, None),
        (None, 1, None, True),
    ]
    assert_only_grows(mirror.kafka.schemas)


@pytest.mark.parametrize("again", [[], ["ALTER STABLE m ADD TAG loc BIGINT"]])
def test_a_tag_that_changed_unseen_is_noticed_at_the_next_look_up(tdengine, again):
    table = "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT, loc TINYINT)"
    mirror = meters(tdengine, insert("d1", (0, "1"), tags="1, 2"), table=table)
    mirror.live(1)
    tdengine.execute(
        "ALTER STABLE m DROP TAG loc", *again, insert("d2", (0, "1"), tags="3" + ", 4" * len(again))
    )

    assert pick(mirror.values(1), "g", "loc", "loc_bigint") == [(3, None, 4 if again else None)]


def test_a_renamed_column_is_a_new_field(tdengine):
    table = "CREATE TABLE p (ts TIMESTAMP, v INT)"
    mirror = meters(
        tdengine, insert("p", (0, "1"), stable=None), table=table, definition="DATABASE {database}"
    )
    values = mirror.values(1)
    tdengine.execute("ALTER TABLE p RENAME COLUMN v volts", insert("p", (1, "2"), stable=None))

    assert pick(values + mirror.values(1), "v", "volts", "_unset") == [(1, None, None), (None, 2, None)]


def test_a_decimal_with_another_scale_is_a_new_field(tdengine):
    table = "CREATE STABLE m (ts TIMESTAMP, v INT, d DECIMAL(9, 1)) TAGS (g INT)"
    mirror = meters(tdengine, insert("d1", (0, "1, '1.5'")), table=table)
    values = mirror.values(1)
    tdengine.execute(insert("d1", (1, "1, '2.5'")), "ALTER STABLE m DROP COLUMN d")
    tdengine.execute("ALTER STABLE m ADD COLUMN d DECIMAL(9, 3)", insert("d1", (2, "1, '0.125'")))

    assert pick(values + mirror.values(2), "d", "d_decimal_9_3") == [
        (Decimal("1.5"), None),
        (Decimal("2.5"), None),
        (None, Decimal("0.125")),
    ]
    # Nothing tells a new process the scale of a dropped column, and it does not guess one.
    replay = Mirror(tdengine, mirror.topic.name, mirror.kafka).values(3)
    assert pick(replay, "d", "d_unscaled") == [(None, 15), (None, 25), (None, None)]


def test_partial_inserts_make_no_new_schema(tdengine):
    mirror = meters(tdengine, insert("d1", (0, "'a'"), columns="note"), insert("d1", (1, "1"), columns="v"))

    assert pick(mirror.values(2), "_unset") == ["v", "note"]
    (schema,) = mirror.kafka.schemas
    assert list(field_types(schema)) == ["tbname", "ts", "v", "note", "g", "_unset"]


def test_another_precision_in_the_same_record_stops_the_mapping(tdengine):
    first = meters(tdengine, insert("d1", (0, "1, 'a'")), kafka_topic="shared")
    first.live(1)
    tdengine.database(precision="us")
    tdengine.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    second = Mirror(tdengine, tdengine.topic("STABLE m"), first.kafka, kafka_topic="shared")
    tdengine.execute("INSERT INTO d1 USING m TAGS (1) VALUES (now, 1)")

    with pytest.raises(StopError, match=r"requires the field `ts`.*another `kafka_topic`"):
        second.live(1)
    assert len(first.kafka.schemas) == 1


def column(name, avro):
    return Field.of(name, avro, {"kind": "column", "name": name, "type": avro.upper()})


class Raced(Kafka):
    """A rival's schema lands between the first publisher's read and its write."""

    def __init__(self, rival):
        super().__init__()
        self.rival = rival
        self.rivals_result = None

    def publish(self, topic, record, schema):
        if rival := self.rival:
            self.rival = None
            self.rivals_result = Publisher(self).covering(topic, record, rival)
        return super().publish(topic, record, schema)


def types_of(published):
    return {field.name: field.avro.strip('"') for field in published.fields}


def test_racing_publishers_end_with_the_fields_of_both():
    store = Raced([column("a", "int")])

    ours = Publisher(store).covering("t", "r", [column("b", "int")])

    assert types_of(ours) == {"a": "int", "b": "int"}
    assert list(field_types(store.schemas[-1])) == ["a", "b"]


def test_of_two_types_that_race_for_a_name_the_first_keeps_it():
    store = Raced([column("v", "int")])

    ours = Publisher(store).covering("t", "r", [column("v", "string")])

    assert types_of(store.rivals_result) == {"v": "int"}
    assert types_of(ours) == {"v": "int", "v_string": "string"}
    assert Publisher(store).covering("t", "r", [column("v", "int")]) == ours


def test_a_field_that_someone_else_declared_is_used_or_kept():
    store = Kafka()
    store.publish("t", "r", schema_of("r", [Field.of("v", "int", {}), Field.of("theirs", "long", {})]))

    published = Publisher(store).covering("t", "r", [column("v", "int")])

    assert (types_of(published), len(store.schemas)) == ({"v": "int", "theirs": "long"}, 1)


def test_a_store_that_forgets_is_retried_and_not_trusted():
    store = Kafka()
    store.history = lambda topic, record: []

    with pytest.raises(RetryError, match="does not read back"):
        Publisher(store).covering("t", "r", [column("v", "int")])
