"""One contract for the registry and for the schemas topic."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from bridge.config.services import RegistrySettings
from bridge.errors import StopError
from bridge.kafka import schemas_topic
from bridge.kafka.registry import Registry
from bridge.kafka.schemas_topic import SchemasTopic
from bridge.output.schemas import full_name
from tests.support.kafka_admin import delete_topic


def schema(name, *fields):
    nullable = [{"name": f, "type": ["null", "long"], "default": None, "tdengine.name": f} for f in fields]
    return {"type": "record", "name": name, "namespace": "tdengine", "fields": nullable}


@pytest.fixture(params=["registry", "topic"])
def store(request, services, settings):
    if request.param == "topic":
        return SchemasTopic(services.schemas)
    return Registry(RegistrySettings(url=request.getfixturevalue("registry").url), "topic_record_name", True)


def test_versions_read_back_in_order_by_topic_and_record(store, name):
    assert store.history(name, "tdengine.a") == []

    first = store.publish(name, "tdengine.a", schema("a", "x"))
    second = store.publish(name, "tdengine.a", schema("a", "x", "y"))
    store.publish(name, "tdengine.b", schema("b", "z"))
    store.publish(f"{name}.other", "tdengine.a", schema("a", "w"))

    assert store.publish(name, "tdengine.a", schema("a", "x")) == first
    assert store.history(name, "tdengine.a") == [first, second]
    assert first.frame != second.frame


def test_a_read_only_store_creates_nothing(services, settings, reader, name):
    assert SchemasTopic(services.schemas, read_only=True).history(name, "tdengine.a") == []
    assert settings.schemas_topic not in reader.topics()


def test_a_registry_url_with_a_wrong_path_stops(registry, name):
    store = Registry(RegistrySettings(url=f"http://127.0.0.1:{registry.port}/wrong"), "topic_name", True)

    with pytest.raises(StopError, match=r"`schema_registry\.url`"):
        store.publish(name, "tdengine.a", schema("a", "x"))


def test_the_topic_is_parsed_once_however_many_tables_ask(services, name, monkeypatch):
    store, parsed = SchemasTopic(services.schemas), []
    monkeypatch.setattr(schemas_topic, "full_name", lambda s: parsed.append(s) or full_name(s))
    records = [f"t{n}" for n in range(40)]

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(lambda r: store.publish(name, f"tdengine.{r}", schema(r, "x")), records))

    assert [store.history(name, f"tdengine.{record}") for record in records] == [[v] for v in versions]
    assert len(parsed) == len(records)


def test_the_first_schema_under_a_key_counts_until_it_is_deleted(services, name):
    store = SchemasTopic(services.schemas)
    first = store.publish(name, "tdengine.a", schema("a", "x"))
    ((key, value),) = services.schemas.values().items()

    services.schemas.write({key: json.dumps(schema("a", "x") | {"doc": "a rival"}).encode()})
    assert store.history(name, "tdengine.a") == [first]
    assert services.schemas.values() == {key: value}

    services.schemas.write({key: None})
    assert store.history(name, "tdengine.a") == []


def test_a_topic_that_is_made_again_has_no_schemas(services, kafka, name):
    store = SchemasTopic(services.schemas)
    store.publish(name, "tdengine.a", schema("a", "x"))
    assert store.history(name, "tdengine.a")

    delete_topic(kafka, services.schemas.name)
    other = SchemasTopic(services.schemas).publish(name, "tdengine.a", schema("a", "y"))

    assert store.history(name, "tdengine.a") == [other]
