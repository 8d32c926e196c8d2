"""`init --from-connector`."""

import json

import pytest

from bridge.config.load import load_settings
from tests.cli.test_import import ends, numbers

KEYS = {
    "connector.class": "com.taosdata.kafka.connect.source.TDengineSourceConnector",
    "topic.prefix": "plant",
    "subscription.group.id": "connect",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
}
JSON_CONVERTER = {"out.format": "json", "value.converter": "org.apache.kafka.connect.json.JsonConverter"}


@pytest.fixture
def init(tdengine, terminal, tmp_path):
    database = tdengine.database(precision="us")
    scheme, address = tdengine.url.split("://")
    url = f"jdbc:TAOS{'-RS' * (scheme == 'ws')}://{address}/?charset=UTF-8"

    def run(changes, file="source.json", spell=json.dumps, code=0):
        keys = KEYS | {"connection.url": url, "connection.database": database} | changes
        text = spell(keys)
        (tmp_path / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        path = tmp_path / "bridge.yaml"
        said = terminal("init", "--from-connector", tmp_path / file, "--force", "-c", path, code=code)
        return said.err if code else load_settings(path).mappings[0], said.out

    return run


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({}, {"kafka_topic": "plant-{database}-{stable}", "format": "tdengine-line", "start": "none"}),
        ({}, {"timestamp_unit": "ms", "truncate_timestamps": True}),
        ({"data.precision": "us"}, {"timestamp_unit": None, "truncate_timestamps": False}),
        ({"topic.ignore.db": True, "topic.delimiter": "."}, {"kafka_topic": "plant.{stable}"}),
        ({"topic.per.stable": "false"}, {"kafka_topic": "plant-{database}"}),
        ({"read.method": "query"}, {"start": "earliest", "timestamp_unit": "ns"}),
        (JSON_CONVERTER | {"value.converter.schemas.enable": False}, {"format": "tdengine-json"}),
    ],
)
def test_the_mapping_has_the_connectors_topics_format_and_times(init, keys, wanted):
    mapping, _ = init(keys)

    assert {key: getattr(mapping, key) for key in wanted} == wanted


def test_it_says_where_the_records_will_differ(init):
    assert "leaves a NULL out" in init({"out.format": "json"})[1]
    assert "leaves a NULL out" not in init({})[1]


def test_each_way_to_save_the_configuration_gives_the_same_mapping(init):
    def properties(keys):
        lines = ["\ufeff# The plant", *(f"{key} = \\\r\n  {value} " for key, value in keys.items())]
        return "\r\n".join(lines)

    plain, said = init({})

    assert "offsets import --from-group connect" in said
    assert init({}, "source.properties", properties)[0] == plain
    assert init({}, spell=lambda keys: json.dumps({"name": "x", "config": keys}).encode("utf-16"))[0] == plain


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"connector.class": "TDengineSinkConnector"}, "only TDengine's source connector"),
        ({"topic.prefix": None}, "lacks `topic.prefix`"),
        ({"topic.prefix": "a b"}, "no legal topic"),
        ({"transforms": "route"}, "applies none"),
        (JSON_CONVERTER, "wraps the values"),
        ({"out.format": "xml"}, "knows line, json"),
        ({"connection.url": "jdbc:mysql://db?password=hidden"}, "Give --tdengine"),
    ],
)
def test_a_connector_that_the_bridge_cannot_equal_is_refused(init, keys, cause):
    said, _ = init(keys, code=2)

    assert cause in said
    assert "hidden" not in said


def test_a_database_goes_on_from_the_groups_slowest_topic(site):
    theirs = [site.tdengine.topic(f"SELECT * FROM {site.database}.meters") for _ in range(2)]
    for topic in theirs:
        site.write(1)
        site.tdengine.commit(topic, "connect", ends(site))
    site.configure({"start": "none"})
    site.map_database()
    assert "They have: connect" in site("offsets", "import", "--from-group", "other", code=1).err

    assert "lowest offsets" in site("offsets", "import", "--from-group", "connect", "--yes").out

    site.write(1)
    site.run()
    site.mirrored(16)
    assert numbers(site) == [1] * 8 + [2] * 8
