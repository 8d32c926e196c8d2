"""Topics, filters, keys, headers and Kafka's timestamp."""

import time

import pytest

from bridge.errors import StopError
from bridge.output.destinations import Limits
from tests.records.recordings import Recording
from tests.records.support import T0, Kafka, insert, meters


def plant(**settings):
    """Rows of d1 under m, of e1 under ev (two), and of the normal table plain."""
    return Recording("database").records(**settings)


@pytest.mark.parametrize(
    ("template", "topics"),
    [
        (None, ["t.m", "t.ev", "t.ev", "t.plain"]),
        ("{name}-{database}.{stable}", ["plant-rec.m", "plant-rec.ev", "plant-rec.ev", "plant-rec.plain"]),
        ("all", ["all"] * 4),
    ],
)
def test_the_template_names_the_topic_and_the_family_the_record(template, topics):
    records = plant(**{"kafka_topic": template} if template else {})

    assert [record.topic for record in records] == topics
    assert [record.schema["name"] for record in records] == ["m", "ev", "ev", "plain"]


def test_the_record_name_is_a_setting():
    schema = plant(record_name="acme.iot.{stable}_v1")[0].schema

    assert (schema["namespace"], schema["name"]) == ("acme.iot", "m_v1")


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({"tables": {"include": "?1"}}, [b"d1", b"e1", b"e1"]),
        ({"tables": {"exclude": ["e*", "d1"]}}, [b"plain"]),
        ({"stables": {"include": ["m", "plain"]}}, [b"d1", b"plain"]),
        ({"stables": {"exclude": "plain"}, "tables": {"exclude": "d1"}}, [b"e1", b"e1"]),
    ],
)
def test_patterns_choose_tables(settings, keys):
    kafka = Kafka()

    records = plant(kafka=kafka, **settings)

    assert [record.key for record in records] == keys
    assert {topic for topic, _ in kafka.versions} == {record.topic for record in records}


def test_columns_are_chosen_and_renamed_and_the_timestamp_stays():
    columns = {"include": ["v", "c*", "loc"], "exclude": "cur", "rename": {"v": "volts", "loc": "place"}}

    records = Recording("partial-stable").records(columns=columns)

    assert records[0].value == {"tbname": "d1", "ts": T0, "volts": 220, "place": "x", "_unset": None}
    assert [record.value["_unset"] for record in records] == [None, None, "volts"]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({}, b"d1"),
        ({"key": "none"}, None),
        ({"key": ["site", "tbname"], "fields": {"site": 'é"'}}, '["é\\"","d1"]'.encode()),
        ({"key": ["ts", "cur", "note", "g"]}, b'["2023-11-14T22:13:20.000Z",1.5,null,1]'),
        ({"key": ["place"], "columns": {"rename": {"loc": "place"}}, "tags": False}, b'["x"]'),
    ],
)
@pytest.mark.parametrize("format_", ["avro", "json"])
def test_keys(settings, key, format_):
    assert Recording("partial-stable").records(format=format_, **settings)[0].key == key


def test_a_constant_is_in_every_record():
    assert {record.value["site"] for record in plant(fields={"site": "温" * 100})} == {"温" * 100}


def test_the_source_header_can_be_switched_off():
    recording = Recording("database")
    vgroup = recording.mirror().topic.vgroups[0]

    assert recording.records()[0].headers == {"tmq.source": f"plant/t/{vgroup}/0-9"}
    assert recording.records(source_header=False)[0].headers == {}


@pytest.mark.parametrize("name", ["precision-us", "precision-ns"])
def test_the_rows_time_as_the_kafka_timestamp(name):
    assert Recording(name).records(kafka_timestamp="row")[0].timestamp == T0 + 123
    assert Recording(name).records()[0].timestamp == 0


def test_a_time_that_the_broker_would_refuse_gives_way_to_the_time_of_producing(tdengine):
    now, day = int(time.time() * 1000), 86_400_000
    rows = [(now + days * day - T0, "1, 'a'") for days in (-3, 0, 3)]
    kafka = Kafka(Limits(max_age_ms=day, max_lead_ms=day))
    mirror = meters(tdengine, insert("d1", *rows), kafka=kafka, kafka_timestamp="row")

    assert [record.timestamp for record in mirror.live(3)] == [0, now, 0]


@pytest.mark.parametrize(
    ("name", "settings", "error"),
    [
        (
            "partial-stable",
            {"key": ["volts"]},
            "`key` names 'volts', which 'm' lacks. Choose from: tbname, ts",
        ),
        ("query-expressions", {"kafka_timestamp": "row"}, "needs the primary timestamp"),
        ("partial-query", {"tables": {"exclude": "d1"}}, "filter in the topic's WHERE clause"),
        ("partial-stable", {"meta_topic": "events"}, "Create the TMQ topic WITH META"),
    ],
)
def test_a_setting_that_the_topic_cannot_meet(name, settings, error):
    with pytest.raises(StopError, match=error):
        Recording(name).records(**settings)
